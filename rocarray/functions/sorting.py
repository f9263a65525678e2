"""`sort` and `argsort`: stable radix sorts on the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.late import method
from rocarray.functions.arguments import as_array, as_axis, as_integers
from rocarray.functions.masks import planned
from rocarray.functions.ordering import arranged
from rocarray.functions.views import pick_axes, reshape
from rocarray.ir import dtypes
from rocarray.ir.order import copy_order, inverse
from rocarray.primitives.sort import (
    DIGIT_BITS,
    RECORD_BITS,
    SHORT_ROW,
    plan_long_rows,
    plan_short_rows,
)

__all__ = ["argpartition", "argsort", "partition", "sort"]


@method
def sort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> ROCArray:
    """A copy of x, sorted along `axis`.

    With no axis it is flattened first. Whatever `kind` and `stable` say, it is stable in both
    directions, and -0 equals +0. NaNs come last in both directions.
    Complex numbers are ordered by real part and then by imaginary part, as in NumPy.
    """
    _check_kind("sort", kind)
    return _along_axis("sort", sorted_rows, x, axis, descending)


@method
def argsort(
    x: ArrayLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> ROCArray:
    """The int64 indices along `axis` that put x in the order of `sort`. It is always stable."""
    _check_kind("argsort", kind)
    return _along_axis("argsort", sorting_indices, x, axis, descending)


def _check_kind(operation: str, kind: object) -> None:
    if kind is not None and not (isinstance(kind, str) and kind[:1].lower() in [*"qmhs"]):
        raise ValueError(
            f"{operation}: kind must be 'quicksort', 'mergesort', 'heapsort' or 'stable', "
            f"not {kind!r}"
        )


def _with_places(operation: str, given: ArrayLike, kth: Any, axis: int | None) -> ROCArray:
    x = as_array(operation, given)
    extent = x.size if axis is None else x.shape[as_axis(operation, axis, x.ndim)]
    if x.size and any(not -extent <= k < extent for k in as_integers(operation, "kth", kth)):
        raise ValueError(f"{operation}: kth {kth} is out of bounds for an axis of size {extent}")
    return x


@method
def partition(a: ArrayLike, /, kth: int | Sequence[int], axis: int | None = -1) -> ROCArray:
    """A copy with the k-th element in its sorted place, and no larger one before it. It sorts."""
    return sort(_with_places("partition", a, kth, axis), axis)


@method
def argpartition(a: ArrayLike, /, kth: int | Sequence[int], axis: int | None = -1) -> ROCArray:
    """The indices along `axis` that put the array in the order of `partition`."""
    return argsort(_with_places("argpartition", a, kth, axis), axis)


def _along_axis(
    operation: str,
    function: Callable[[str, ROCArray, bool], ROCArray],
    x: ArrayLike,
    axis: int | None,
    descending: bool,
) -> ROCArray:
    x = as_array(operation, x)
    if axis is None:
        x, axis = reshape(x, -1), 0
    axis = as_axis(operation, axis, x.ndim)
    if axis == x.ndim - 1 and x._layout.contiguous:
        return function(operation, x, bool(descending))
    # As in NumPy, values lie as a copy of x would, and indices are row-major.
    order = copy_order(x._layout) if function is sorted_rows else range(x.ndim)
    rows = [*(each for each in order if each != axis), axis]
    found = function(operation, pick_axes(x, rows), bool(descending))
    return arranged(operation, pick_axes(found, inverse(rows)), order)


def sorted_rows(operation: str, x: ROCArray, descending: bool = False) -> ROCArray:
    """x sorted along its last axis, as a new row-major array."""
    out = storage.new_array(operation, x.device, x.dtype, x.shape)
    if not x.size:
        return out
    if x.shape[-1] <= SHORT_ROW:
        _sort_short_rows(operation, out, x, descending, indices=False)
        return out
    passes = _passes(x, descending, indices=False)
    counts = storage.scratch(operation, x.device, passes.counts_bytes)
    shifts = range(0, 8 * x.itemsize, DIGIT_BITS)
    # The passes go back and forth between `out` and one spare array, and end in `out`.
    if x._layout.contiguous and len(shifts) == 1:
        spare = out
    else:
        spare = storage.new_array(operation, x.device, x.dtype, x.shape)
    target, other = (out, spare) if len(shifts) % 2 else (spare, out)
    if not x._layout.contiguous:
        evaluation.store(operation, other, x)
        x = other
    for shift in shifts:
        items = storage.read(x)
        passes.count_digits(counts.address, items, shift)
        passes.total(counts.address)
        passes.scatter(storage.write(operation, target), items, counts.address, shift)
        x, target, other = target, other, target
    return out


def sorting_indices(operation: str, x: ROCArray, descending: bool = False) -> ROCArray:
    """The indices that sort x along its last axis, as a new row-major array."""
    out = storage.new_array(operation, x.device, dtypes.int64, x.shape)
    if not x.size:
        return out
    if x.shape[-1] <= SHORT_ROW:
        _sort_short_rows(operation, out, x, descending, indices=True)
        return out
    elements = storage.read(x)
    passes = _passes(x, descending, indices=True)
    counts = storage.scratch(operation, x.device, passes.counts_bytes)
    # A record is as large as an index, so `out` is one of the two arrays that they move between.
    spare = storage.scratch(operation, x.device, out.nbytes)
    records, target = out._address, spare.address
    if x.itemsize % 2:
        records, target = target, records
    key_bits, index_bits = 8 * x.itemsize, passes.index_bits
    word_bits = RECORD_BITS - index_bits
    for first_bit in range(0, key_bits, word_bits):
        passes.make_records[first_bit > 0](counts.address, records, elements, first_bit)
        shifts = range(index_bits, index_bits + min(word_bits, key_bits - first_bit), DIGIT_BITS)
        for shift in shifts:
            if shift != shifts[0]:
                passes.count_digits(counts.address, records, shift)
            passes.total(counts.address)
            kept_bits = index_bits if shift == shifts[-1] else RECORD_BITS
            passes.scatter(target, records, counts.address, shift, (1 << kept_bits) - 1)
            records, target = target, records
    return out


def _sort_short_rows(
    operation: str, out: ROCArray, x: ROCArray, descending: bool, *, indices: bool
) -> None:
    if abs(x._layout.strides[-1]) > 1 and x.ndim > 1 and x.nbytes <= out.nbytes:
        # A block would use one element of each cache line that it reads.
        x = evaluation.contiguous(operation, x)
    start = planned(x.device, plan_short_rows, x._layout, descending, out.nbytes)
    start(*((0, out._address) if indices else (out._address, 0)), storage.read(x))


class _Passes(NamedTuple):
    """`codegen.sort.Passes`, ready to start."""

    count_digits: Callable[..., None]
    total: Callable[..., None]
    scatter: Callable[..., None]
    make_records: list[Callable[..., None]]
    index_bits: int
    counts_bytes: int


def _passes(x: ROCArray, descending: bool, *, indices: bool) -> _Passes:
    device = x.device
    key = (_Passes, x._layout, descending, indices)
    passes: _Passes | None = device.plans.get(key)
    if passes is None:
        plan = plan_long_rows(device.target, x._layout, descending, indices=indices)
        passes = _Passes(
            device.prepare(plan.count_digits),
            device.prepare(plan.total) if plan.total else lambda _counts: None,
            device.prepare(plan.scatter),
            [device.prepare(launch) for launch in plan.make_records],
            plan.index_bits,
            plan.counts_bytes,
        )
        device.remember(key, passes)
    return passes
