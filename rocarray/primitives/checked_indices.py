"""Which arrays of indices are known to be in range, so that using them again waits for nothing.

A fact is a range of bytes and an extent: it holds for any part of the range, and any longer axis.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from rocarray.core.array import ROCArray
from rocarray.core.facts import facts_of


def _key(x: ROCArray) -> Hashable:
    """The range of an array with gaps says nothing of the elements between its own."""
    return x._layout.dtype if x._layout.contiguous else (x._offset, x._layout)


def are_checked(indices: Sequence[ROCArray], extents: Sequence[int]) -> bool:
    for place, x in enumerate(indices):
        known = facts_of(x._device, x._buffer).get(_key(x))
        if not known or extents[place] < known[2]:
            return False
        if x._offset < known[0] or x._offset + x._layout.nbytes > known[1]:
            return False
    return True


class Check:
    """One that is about to be queued. If the indices are written meanwhile, passing it counts for
    nothing, as in `x[x] = values`."""

    __slots__ = ("_facts", "_indices")

    def __init__(self, indices: Sequence[ROCArray]) -> None:
        self._indices, self._facts = indices, [facts_of(x._device, x._buffer) for x in indices]

    def passed(self, extents: Sequence[int]) -> None:
        for x, facts, extent in zip(self._indices, self._facts, extents, strict=True):
            low, high = x._offset, x._offset + x._layout.nbytes
            known = facts.get(key := _key(x))
            if known and known[2] == extent and known[0] <= high and low <= known[1]:
                low, high = min(low, known[0]), max(high, known[1])
            facts[key] = (low, high, extent)
