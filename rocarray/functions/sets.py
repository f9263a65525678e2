"""The `unique_*` functions: sort, then find the runs of equal elements."""

from __future__ import annotations

from typing import Any, NamedTuple

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import reductions
from rocarray.functions.arguments import as_array, as_axis
from rocarray.functions.creation import arange, empty, ones
from rocarray.functions.gathering import take
from rocarray.functions.masks import nonzero
from rocarray.functions.scans import cumsum, diff
from rocarray.functions.trees import term
from rocarray.functions.views import moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.primitives.sort import sorted_rows, sorting_indices
from rocarray.primitives.unique import COUNT_RUNS, RUNS

__all__ = ["unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAllResult(NamedTuple):
    values: ROCArray
    indices: ROCArray
    inverse_indices: ROCArray
    counts: ROCArray


class UniqueCountsResult(NamedTuple):
    values: ROCArray
    counts: ROCArray


class UniqueInverseResult(NamedTuple):
    values: ROCArray
    inverse_indices: ROCArray


def unique_values(x: ArrayLike, /) -> ROCArray:
    """The distinct elements of x, as a vector in the ascending order of `sort`.

    Every NaN is distinct. The two zeros are one value, and the one that comes first in x is kept.
    Like all the `unique_*` functions, it waits for the device to learn the result's length.
    """
    return _runs("unique_values", as_array("unique_values", x), traced=False, bounded=False)[0]


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """`unique_values`, and how often each occurs in x."""
    operation = "unique_counts"
    values, bounds, _, _ = _runs(operation, as_array(operation, x), traced=False, bounded=True)
    return UniqueCountsResult(values, _lengths(operation, bounds))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """`unique_values`, and the index among them of each element of x, in x's shape."""
    x = as_array("unique_inverse", x)
    values, _, _, inverse = _runs("unique_inverse", x, traced=True, bounded=False)
    return UniqueInverseResult(values, reshape(inverse, x.shape))


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """`unique_values`, where each first occurs in the flattened x, the inverse, and the counts."""
    x = as_array("unique_all", x)
    values, bounds, firsts, inverse = _runs("unique_all", x, traced=True, bounded=True)
    counts = _lengths("unique_all", bounds)
    return UniqueAllResult(values, firsts, reshape(inverse, x.shape), counts)


def unique(
    ar: ArrayLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along `axis`, in ascending order; NaNs count as one.

    If any is asked for, a tuple of them and the fields of `unique_all`. Slices take one sort for
    each of their elements, and those that hold NaN are all distinct, as in NumPy.
    """
    x = as_array("unique", ar)
    axis = None if axis is None else as_axis("unique", axis, x.ndim)
    if axis is not None and x.ndim > 1:
        values, *details = _unique_slices(x, axis)
    else:
        if return_index or return_inverse:
            values, *details = unique_all(x)
        else:
            values, counts = unique_counts(x) if return_counts else (unique_values(x),) * 2
            details = [counts] * 3
        inexact = dtypes.kind(x.dtype) in "fc"
        if equal_nan and inexact and (nans := int(reductions.sum(values != values))) > 1:
            kept = values.size - nans + 1
            firsts, inverse, counts = details
            values, details = values[:kept], [firsts[:kept], inverse, counts[:kept]]
            if return_inverse:
                details[1] = inverse.clip(max=kept - 1)
            if return_counts:
                counts[kept - 1] = nans
    asked = zip(details, (return_index, return_inverse, return_counts), strict=True)
    extras = [detail for detail, wanted in asked if wanted]
    return (values, *extras) if extras else values


def _unique_slices(x: ROCArray, axis: int) -> UniqueAllResult:
    count, device = x.shape[axis], x.device
    rows = reshape(moveaxis(x, axis, 0), (count, x.size // max(count, 1)))
    order = arange(count, device=device)
    for column in reversed(range(rows.shape[1])):
        order = order[sorting_indices("unique", rows[:, column][order])]
    ordered, is_first = rows[order], ones(count, dtypes.bool_, device=device)
    is_first[1:] = reductions.any(ordered[1:] != ordered[:-1], 1)
    (starts,) = nonzero(is_first)
    firsts, inverse = order[starts], empty(count, dtypes.int64, device=device)
    inverse[order] = cumsum(is_first) - 1
    values = moveaxis(take(moveaxis(x, axis, 0), firsts, 0), 0, axis)
    return UniqueAllResult(values, firsts, inverse, diff(starts, append=count))


def _runs(operation: str, x: ROCArray, *, traced: bool, bounded: bool) -> tuple[ROCArray, ...]:
    """The results of `RUNS` for x's elements. It waits for the device."""
    flat = reshape(x, -1)
    origins = sorting_indices(operation, flat) if traced else None
    ordered = sorted_rows(operation, flat) if origins is None else take(flat, origins)
    sums = bind(COUNT_RUNS.named(operation), (ordered,))
    total = int(sums[-1, ...].get()) if sums.size else 0
    return tuple(bind(RUNS.named(operation), (ordered, sums, origins), total, bounded))


def _lengths(operation: str, bounds: ROCArray) -> ROCArray:
    ends, starts = bounds[1:], bounds[:-1]
    return evaluation.compute(operation, bounds.device, term("subtract", ends, starts), ends.shape)
