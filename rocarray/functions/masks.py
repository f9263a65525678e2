"""The true elements of a mask: their coordinates, and reading and writing an array there."""

from __future__ import annotations

from typing import NamedTuple

from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.core.terms import cast
from rocarray.functions.arguments import as_array
from rocarray.ir import dtypes
from rocarray.primitives.masks import COORDINATES, COUNT_TRUE, PLACE_MASKED, SELECT_MASKED

__all__ = ["nonzero"]


class Counted(NamedTuple):
    """A mask that is ready for the primitives."""

    #: Row-major and aligned.
    mask: ROCArray
    ends: ROCArray
    total: int


def counted(operation: str, x: ROCArray) -> Counted:
    """Count the elements of x that are not zero. It waits for the device."""
    device, layout = x._device, x._layout
    if not (x.dtype == dtypes.bool_ and layout.contiguous and layout.aligned):
        x = evaluation.compute(operation, device, cast(x, dtypes.bool_), x.shape, row_major=True)
    if not layout.size:
        return Counted(x, storage.new_array(operation, device, dtypes.int64, (0,)), 0)
    ends = bind(COUNT_TRUE.named(operation), (x,))
    last = ends if ends.size == 1 else storage.view(ends, (), (), ends.size - 1)
    return Counted(x, ends, last.get().item())


def coordinates(operation: str, x: ROCArray) -> tuple[ROCArray, ...]:
    """`nonzero` of an array that has an axis."""
    mask, ends, total = counted(operation, x)
    rows = bind(COORDINATES.named(operation), (mask, ends), total)
    return tuple(storage.view(rows, (total,), (1,), axis * rows.shape[1]) for axis in range(x.ndim))


def nonzero(x: ArrayLike, /) -> tuple[ROCArray, ...]:
    """The coordinates of the elements that are not zero, in row-major order: int64, by axis.

    It waits for the device, to learn how many there are.
    """
    x = as_array("nonzero", x)
    if not x.ndim:
        raise ValueError("nonzero: a 0-dimensional array has no coordinates; pass x[None]")
    return coordinates("nonzero", x)


def select_masked(operation: str, x: ROCArray, mask: ROCArray) -> ROCArray:
    """The elements of x where a mask of its shape is true."""
    ready, ends, total = counted(operation, mask)
    selected: ROCArray = bind(SELECT_MASKED.named(operation), (x, ready, ends), total)
    return selected


def place_masked(operation: str, x: ROCArray, found: Counted, values: ROCArray) -> None:
    """Store a vector of `found.total` values, of x's dtype, where a mask of x's shape is true."""
    bind(PLACE_MASKED.named(operation), (x, values, found.mask, found.ends))
