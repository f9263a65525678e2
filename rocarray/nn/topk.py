"""`topk`: a selection, and then a sort of the few that it leaves."""

from __future__ import annotations

from typing import NamedTuple

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_array, as_axis, as_integer
from rocarray.functions.sorting import argpartition, argsort
from rocarray.functions.views import flip, moveaxis
from rocarray.ir import dtypes
from rocarray.primitives import checked_indices
from rocarray.primitives.gather import gathered
from rocarray.primitives.picks import Picks

_OPERATION = "topk"
#: Rows of up to this length are sorted whole, as `argpartition` would sort them.
_SHORT_ROW = 1024


class TopK(NamedTuple):
    values: ROCArray
    indices: ROCArray


def topk(x: ArrayLike, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> TopK:
    """The k largest or smallest elements along the axis `dim`, and their int64 indices.

    The most extreme comes first, if `sorted`. NaN counts as the largest. Which of equal elements
    are taken is the same on every run. It never waits for the device.

    >>> import rocarray as xp
    >>> values, indices = xp.nn.topk(xp.asarray([3.0, 9.0, 1.0, 4.0]), 2)
    >>> values.tolist(), indices.tolist()
    ([9.0, 4.0], [1, 3])
    """
    x = as_array(_OPERATION, x)
    if dtypes.kind(x.dtype) not in "iuf":
        raise TypeError(f"{_OPERATION}: x is {x.dtype}, and must hold integers or real floats")
    axis, k = as_axis(_OPERATION, dim, x.ndim), as_integer(_OPERATION, "k", k)
    if not 0 <= k <= (length := x.shape[axis]):
        raise ValueError(
            f"{_OPERATION}: k is {k}, and must be from 0 to {length} for axis {axis} of shape "
            f"{x.shape}"
        )
    rows, chosen = moveaxis(x, axis, -1), slice(length - k, None) if largest else slice(k)
    if length <= _SHORT_ROW or k in (0, length):
        indices = argsort(rows)[..., chosen]
    else:
        indices = argpartition(rows, length - k if largest else k - 1)[..., chosen]
        if sorted and k > 1:
            indices = _taken(indices, argsort(_taken(rows, indices, x.ndim - 1)), x.ndim - 1)
    # A copy lets go of the indices that were not chosen.
    indices = moveaxis(flip(indices, axis=-1) if largest else indices, -1, axis)
    indices = evaluation.copy(indices, _OPERATION)
    values = evaluation.contiguous(_OPERATION, _taken(x, indices, axis))
    checked_indices.note_positions(indices, length)
    return TopK(values, indices)


def _taken(x: ROCArray, indices: ROCArray, axis: int) -> ROCArray:
    """`take_along_axis`, for indices that need no check."""
    return gathered(x, (indices,), Picks(_OPERATION, (axis,), (axis,), 0, (True,), along=True))
