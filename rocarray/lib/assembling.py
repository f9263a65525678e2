"""Arrays written out as their pieces: `block`, `r_` and `c_`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, common_device, common_dtype
from rocarray.functions.attributes import iscomplexobj
from rocarray.functions.creation import asarray
from rocarray.functions.joining import concat
from rocarray.functions.ranges import mgrid
from rocarray.functions.spacing import linspace
from rocarray.functions.views import moveaxis
from rocarray.ir import dtypes

__all__ = ["block", "c_", "r_"]


def _leaves(nested: Any, depth: int = 0) -> Iterator[tuple[Any, int]]:
    if isinstance(nested, tuple):
        raise TypeError("block: only lists arrange blocks; write the tuple as a list or an array")
    if not isinstance(nested, list):
        yield nested, depth
    elif not nested:
        raise ValueError("block: a list of blocks cannot be empty")
    else:
        for each in nested:
            yield from _leaves(each, depth + 1)


def block(arrays: Any) -> ROCArray:
    """One array from nested lists of blocks. The innermost lists join along the last axis."""
    given, depths = zip(*_leaves(arrays), strict=True)
    if len(set(depths)) > 1:
        raise ValueError(
            f"block: all blocks must be nested equally deep, not at depths {sorted(set(depths))}"
        )
    device = common_device("block", *given)
    blocks = [as_array("block", each, device) for each in given]
    ndim = max(depths[0], *(x.ndim for x in blocks))
    dtype = common_dtype(list({x.dtype for x in blocks}))
    in_turn = (x[(*[None] * (ndim - x.ndim), ...)].astype(dtype, copy=False) for x in blocks)

    def joined(nested: Any, depth: int) -> ROCArray:
        return (
            concat([joined(each, depth - 1) for each in nested], -depth) if depth else next(in_turn)
        )

    return joined(arrays, depths[0]) if depths[0] else evaluation.copy(blocks[0], "block")


class Concatenator:
    """Joins the arrays, numbers and ranges that it is indexed with."""

    def __init__(self, name: str, doc: str, axis: int, ndmin: int, place: int) -> None:
        self._name, self.__doc__, self._defaults = name, doc, (axis, ndmin, place)

    def __repr__(self) -> str:
        return f"rocarray.{self._name}"

    def __getitem__(self, key: Any) -> ROCArray:
        entries = list(key) if isinstance(key, tuple) else [key]
        has_options = bool(entries) and isinstance(entries[0], str)
        axis, ndmin, place = self._options(entries.pop(0)) if has_options else self._defaults
        with common_device(self._name, *entries):
            inputs = [self._input(each) for each in entries]
            dtype = common_dtype(inputs)
            return concat([_raised(asarray(x, dtype), ndmin, place) for x in inputs], axis)

    def _options(self, text: str) -> tuple[int, ...]:
        parts = text.split(",")
        if len(parts) > 3 or not all(each.strip().removeprefix("-").isdecimal() for each in parts):
            raise ValueError(
                f"{self._name}: a first string gives the axis, then perhaps the least number of "
                f"axes and the place of a shorter array's, as '0,2,0' does; not {text!r}"
            )
        return (*map(int, parts), *self._defaults[len(parts) :])

    def _input(self, entry: Any) -> Any:
        if not isinstance(entry, slice):
            return entry if type(entry) in dtypes.DEFAULTS else as_array(self._name, entry)
        if entry.stop is None:
            raise TypeError(f"{self._name}: the range {entry} needs a stop")
        if iscomplexobj(entry.step):
            return linspace(entry.start or 0, entry.stop, int(np.abs(entry.step)))
        return mgrid[entry]


def _raised(x: ROCArray, ndmin: int, place: int) -> ROCArray:
    """x with `ndmin` axes or more. Its own start at `place`, or end there if that is negative."""
    own, added = x.ndim, max(ndmin, 1) - x.ndim
    if added <= 0:
        return x
    first = place + added + 1 if place < 0 else place
    x = x[(None,) * added]
    return moveaxis(x, range(added, x.ndim), range(first, first + own)) if own else x


r_ = Concatenator(
    "r_", "`r_[x, 0, 1:4, 0:1:5j]`: arrays, numbers and ranges, joined along axis 0.", 0, 1, -1
)
c_ = Concatenator("c_", "`r_` along the last axis, with vectors as columns.", -1, 2, 0)
