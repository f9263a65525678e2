"""Which arrays of indices are known to be in range, so that using them again waits for nothing.

A fact is a range of bytes and an extent: it holds for any part of the range, and any longer axis.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, transfer
from rocarray.core.array import ROCArray
from rocarray.core.facts import facts_of
from rocarray.core.primitive import VIEW, bind
from rocarray.core.terms import Position, Scalar, Term, cast
from rocarray.ir.dtypes import int64
from rocarray.ir.expr import Formula
from rocarray.ir.layout import layout_of

#: After this many slices, so many times their bytes are checked, or at least that many.
_SLICES_BEFORE, _AHEAD, _LEAST_AHEAD = 8, 16, 64 << 10
_BAD_PLACE = Formula("bad_place", "x1 >= 0 && x1 < x2 ? x4 : x3")
_FIRST = Reducer("indexing", "Min", int64, int64)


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


def inherit(x: ROCArray, part: ROCArray) -> None:
    """Let a new array of some of x's elements be known to lie where those do."""
    known = facts_of(x._device, x._buffer).get(_key(x))
    if known and known[0] <= x._offset and x._offset + x._layout.nbytes <= known[1]:
        facts_of(x._device, part._buffer)[_key(part)] = (0, part._layout.nbytes, known[2])


def note_positions(x: ROCArray, extent: int) -> None:
    """Record that all of x lies in [0, extent), for operations that refuse a negative index."""
    facts_of(x._device, x._buffer)[note_positions, x._offset, x._layout] = extent


def are_positions(x: ROCArray, extent: int) -> bool:
    known = facts_of(x._device, x._buffer).get((note_positions, x._offset, x._layout))
    return known is not None and known <= extent


def check_ahead(x: ROCArray, extent: int) -> bool:
    """For a loop over slices such as `order[i : i + n]`: check many of them with one wait.

    True if x turns out to be good. A bad index further on only ends what is known.
    """
    device, layout, buffer = x._device, x._layout, x._buffer
    facts = facts_of(device, buffer)
    low, high, known_extent = facts.get(layout.dtype) or (0, 0, None)
    if known_extent != extent or x._offset != high or not (layout.contiguous and layout.size):
        return False
    if high - low < _SLICES_BEFORE * layout.nbytes or buffer.free_list is None:
        return False
    if facts.get(check_ahead):
        return False
    nbytes = min(max(_AHEAD * (high - low), _LEAST_AHEAD), buffer.free_list.size - high)
    count, dtype = nbytes // layout.itemsize, layout.dtype
    ahead = bind(VIEW, (x,), layout_of(dtype, (count,), (1,), False), 0)
    operands = (cast(ahead, int64), Scalar(extent, int64), Position((1,)), Scalar(count, int64))
    good = transfer.item(
        evaluation.reduce(device, _FIRST, Term(_BAD_PLACE, int64, operands), (count,), (0,))
    )
    facts[dtype] = (low, high + good * layout.itemsize, extent)
    facts[check_ahead] = good < count  # it would stop early again
    return bool(good >= layout.size)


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
