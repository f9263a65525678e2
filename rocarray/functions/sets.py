"""The `unique_*` functions: sort, then find the runs of equal elements."""

from __future__ import annotations

from typing import Any, NamedTuple

from rocarray.compiler.indexing import ceil_div
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import reductions
from rocarray.functions.arguments import as_array, as_axis
from rocarray.functions.creation import arange, empty, ones
from rocarray.functions.gathering import take
from rocarray.functions.masks import nonzero, planned
from rocarray.functions.scans import cumsum, diff
from rocarray.functions.sorting import sorted_rows, sorting_indices
from rocarray.functions.trees import term
from rocarray.functions.views import moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.ir.layout import Shape
from rocarray.primitives import runs
from rocarray.primitives.scan import scan_into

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
    operation = "unique_values"
    return _Runs(operation, sorted_rows(operation, reshape(as_array(operation, x), -1))).write()


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """`unique_values`, and how often each occurs in x."""
    operation = "unique_counts"
    found = _Runs(operation, sorted_rows(operation, reshape(as_array(operation, x), -1)))
    bounds = found.new_indices((found.total + 1,))
    return UniqueCountsResult(found.write(bounds=bounds), _lengths(operation, bounds))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """`unique_values`, and the index among them of each element of x, in x's shape."""
    x = as_array("unique_inverse", x)
    found = _traced_runs("unique_inverse", x)
    inverse = found.new_indices(x.shape)
    return UniqueInverseResult(found.write(inverse=inverse), inverse)


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """`unique_values`, where each first occurs in the flattened x, the inverse, and the counts."""
    x = as_array("unique_all", x)
    found = _traced_runs("unique_all", x)
    bounds, firsts, inverse = map(found.new_indices, [(found.total + 1,), (found.total,), x.shape])
    values = found.write(bounds, firsts, inverse)
    return UniqueAllResult(values, firsts, inverse, _lengths("unique_all", bounds))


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


class _Runs:
    """The runs of a sorted, dense vector, counted. `origins` are the indices that sorted it."""

    def __init__(self, operation: str, ordered: ROCArray, origins: ROCArray | None = None) -> None:
        self._operation, self._ordered, self._origins = operation, ordered, origins
        stretches = ceil_div(ordered.size, runs.SPAN)
        self._sums = self.new_indices((stretches,))
        self.total = 0
        if stretches:
            start = planned(ordered.device, runs.plan_count, ordered.dtype, ordered.size)
            start(self._sums._address, storage.read(ordered))
            if stretches > 1:
                scan_into(operation, "sum", self._sums, self._sums, 0)
            self.total = int(self._sums[-1, ...].get())

    def new_indices(self, shape: Shape) -> ROCArray:
        return storage.new_array(self._operation, self._ordered.device, dtypes.int64, shape)

    def write(
        self,
        bounds: ROCArray | None = None,
        firsts: ROCArray | None = None,
        inverse: ROCArray | None = None,
    ) -> ROCArray:
        """Each run's value. It also fills these new arrays, as `RunDetails` of runs.hip says."""
        ordered, device = self._ordered, self._ordered.device
        values = storage.new_array(self._operation, device, ordered.dtype, (self.total,))
        if self.total:
            details = [0 if each is None else each._address for each in (bounds, firsts, inverse)]
            origins = 0 if self._origins is None else storage.read(self._origins)
            inputs = (origins, storage.read(self._sums), storage.read(ordered))
            start = planned(device, runs.plan_write, ordered.dtype, ordered.size, any(details))
            start(values._address, *details, *inputs)
        return values


def _traced_runs(operation: str, x: ROCArray) -> _Runs:
    flat = reshape(x, -1)
    origins = sorting_indices(operation, flat)
    return _Runs(operation, take(flat, origins), origins)


def _lengths(operation: str, bounds: ROCArray) -> ROCArray:
    ends, starts = bounds[1:], bounds[:-1]
    return evaluation.compute(operation, bounds.device, term("subtract", ends, starts), ends.shape)
