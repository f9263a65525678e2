"""Sorting and partitioning along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import Primitive, bind
from rocarray.functions.arguments import as_array, as_axis, as_integers
from rocarray.functions.ordering import arranged
from rocarray.functions.views import pick_axes, reshape
from rocarray.ir.order import copy_order, inverse
from rocarray.primitives.partition import ARGPARTITION, PARTITION
from rocarray.primitives.sort import ARGSORT, SORT

__all__ = ["argpartition", "argsort", "partition", "sort"]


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
    return _along_axis(SORT, *_rows_of("sort", x, axis), bool(descending))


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
    return _along_axis(ARGSORT, *_rows_of("argsort", x, axis), bool(descending))


def _check_kind(operation: str, kind: object) -> None:
    if kind is not None and not (isinstance(kind, str) and kind[:1].lower() in [*"qmhs"]):
        raise ValueError(
            f"{operation}: kind must be 'quicksort', 'mergesort', 'heapsort' or 'stable', "
            f"not {kind!r}"
        )


def _partitioned(primitive: Primitive, given: ArrayLike, kth: Any, axis: int | None) -> ROCArray:
    operation = primitive.name
    x, axis = _rows_of(operation, given, axis)
    extent, places = x.shape[axis], as_integers(operation, "kth", kth)
    if x.size and any(not -extent <= k < extent for k in places):
        raise ValueError(f"{operation}: kth {kth} is out of bounds for an axis of size {extent}")
    return _along_axis(primitive, x, axis, tuple(sorted({k % (extent or 1) for k in places})))


def partition(a: ArrayLike, /, kth: int | Sequence[int], axis: int | None = -1) -> ROCArray:
    """A copy with each k-th element in its sorted place, and no larger one before it.

    Elements compare as in `sort`, with NaNs last. The order between those places is the same on
    every run, but is not NumPy's.
    """
    return _partitioned(PARTITION, a, kth, axis)


def argpartition(a: ArrayLike, /, kth: int | Sequence[int], axis: int | None = -1) -> ROCArray:
    """The indices along `axis` that put the array in the order of `partition`."""
    return _partitioned(ARGPARTITION, a, kth, axis)


def _rows_of(operation: str, given: ArrayLike, axis: int | None) -> tuple[ROCArray, int]:
    x = as_array(operation, given)
    if axis is None or (not x.ndim and operation.startswith("arg")):
        x, axis = reshape(x, -1), axis or 0
    return x, as_axis(operation, axis, x.ndim)


def _along_axis(primitive: Primitive, x: ROCArray, axis: int, parameter: object) -> ROCArray:
    """Apply a primitive that works along the last axis."""
    if axis == x.ndim - 1 and x._layout.contiguous:
        found: ROCArray = bind(primitive, (x,), parameter)
        return found
    # As in NumPy, values lie as a copy of x would, and indices are row-major.
    order = range(x.ndim) if primitive.name.startswith("arg") else copy_order(x._layout)
    rows = [*(each for each in order if each != axis), axis]
    found = bind(primitive, (pick_axes(x, rows),), parameter)
    return arranged(primitive.name, pick_axes(found, inverse(rows)), order)
