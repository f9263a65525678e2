"""`at`, `reduce`, `reduceat`, `accumulate` and `outer`, for the functions of two arguments."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.core.terms import cast
from rocarray.functions import index_keys, reductions, scans
from rocarray.functions.arguments import (
    Axes,
    as_array,
    as_arrays,
    as_axes,
    as_axis,
    as_input,
    common_device,
)
from rocarray.functions.creation import arange, full
from rocarray.functions.gathering import as_integer_array, repeat
from rocarray.functions.indexing import assigned_value
from rocarray.functions.joining import concat
from rocarray.functions.ordering import compute_in
from rocarray.functions.outputs import as_mask, into, total_into
from rocarray.functions.placing import as_destination
from rocarray.functions.searching import searchsorted
from rocarray.functions.selection import where as choose
from rocarray.functions.trees import build
from rocarray.functions.views import moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.ir.layout import Shape
from rocarray.ir.order import broadcast_order, without
from rocarray.primitives.elementwise import OPS
from rocarray.primitives.scatter_at import SCATTER_AT

_REDUCTIONS: dict[str, Callable[..., ROCArray]] = {
    "add": reductions.sum,
    "multiply": reductions.prod,
    "maximum": reductions.max,
    "minimum": reductions.min,
    "logical_or": reductions.any,
    "logical_and": reductions.all,
}
_BATCH_ELEMENTS = 2**22
_SCANS = {"add": scans.cumsum, "multiply": scans.cumprod}
#: The other functions whose arguments may be grouped in any way, with what no arguments give.
_IDENTITIES: dict[str, float | None] = {
    "bitwise_and": -1,
    "bitwise_or": 0,
    "bitwise_xor": 0,
    "logical_xor": 0,
    "logaddexp": float("-inf"),
    "fmax": None,
    "fmin": None,
}


__all__ = ["ufunc"]


class _IsElementwise(type):
    def __instancecheck__(cls, function: object) -> bool:
        return getattr(function, "__module__", None) == "rocarray" and hasattr(function, "nin")


class ufunc(metaclass=_IsElementwise):
    """For `isinstance`: the elementwise functions, of `nin` arguments and `nout` results."""


class Methods:
    """What a function of two arguments does besides being called, as NumPy's ufuncs do."""

    def __init__(self, name: str, function: Callable[..., ROCArray]) -> None:
        self._name, self._function = name, function

    def _require_any_grouping(self, operation: str) -> None:
        """Only then can the arguments be combined in parallel."""
        if self._name not in _REDUCTIONS and self._name not in _IDENTITIES:
            raise TypeError(
                f"{operation}: rocarray lacks this, because {self._name} depends on the order of "
                f"its arguments; to run it on the host, call numpy.{operation} on "
                "rocarray.asnumpy(x)"
            )

    def _operand(
        self, operation: str, given: ArrayLike, dtype: DTypeLike | None, out: ROCArray | None
    ) -> ROCArray:
        x = as_array(operation, given)
        if dtype is None and self._name in _IDENTITIES:  # the others' own functions look at `out`
            dtype = reductions.common_with(operation, out, x.dtype)
        x = x if dtype is None else x.astype(dtype, copy=False)
        return x.astype(OPS[self._name].argument_dtype(x.dtype), copy=False)

    def outer(self, A: ArrayLike, B: ArrayLike, /, **options: Any) -> ROCArray:
        """The function of each element of A with each of B, in shape `A.shape + B.shape`."""
        a, b = as_arrays(f"{self._name}.outer", A, B)
        return self._function(a[(..., *(None,) * b.ndim)], b, **options)

    def reduce(
        self,
        array: ArrayLike,
        /,
        axis: Axes = 0,
        dtype: DTypeLike | None = None,
        out: ROCArray | None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> ROCArray:
        """All the elements along `axis` combined: `add.reduce` is `sum`, with axis 0 by default."""
        operation = f"{self._name}.reduce"
        self._require_any_grouping(operation)
        x = self._operand(operation, array, dtype, out)
        axis = None if not x.ndim and axis in (0, -1) else axis
        if self._name in _REDUCTIONS and not (
            self._name.startswith("logical") and initial is not None
        ):
            options: dict[str, Any] = {"dtype": dtype} if self._name in _SCANS else {}
            options |= {} if initial is None else {"initial": initial}
            return _REDUCTIONS[self._name](
                x, axis, out=out, keepdims=keepdims, where=where, **options
            )
        identity = (_IDENTITIES | {"logical_or": 0, "logical_and": 1})[self._name]
        if where is not True:
            if identity is None and initial is None:
                raise ValueError(f"{operation}: where needs initial, in case it leaves out all")
            # Those with no identity are extremes, for which `initial` may come any number of times.
            neutral = _number_as(x, initial if identity is None else identity)
            x = choose(as_mask(operation, where, x.device, x.shape), x, neutral)
        axes = as_axes(operation, axis, x.ndim)
        if initial is not None:
            start = _number_as(x, initial)
            found = self._combined(
                operation, x, axes, keepdims, start if identity is None else identity
            )
            return into(operation, out, self._function(start, found))
        return into(operation, out, self._combined(operation, x, axes, keepdims, identity))

    def _combined(
        self, operation: str, x: ROCArray, axes: Shape, keepdims: bool, identity: ArrayLike | None
    ) -> ROCArray:
        """By halves. `identity` is what no elements give."""
        kept = [
            1 if n in axes else size for n, size in enumerate(x.shape) if keepdims or n not in axes
        ]
        if any(not x.shape[n] for n in axes):
            if identity is None:
                raise ValueError(f"{operation}: axes {axes} of shape {x.shape} hold no elements")
            return full(kept, _number_as(x, identity))
        order = broadcast_order(x.shape, x._layout)
        x = moveaxis(x, axes, range(len(axes)))
        x = reshape(x, (-1 if x.size else 1, *kept))
        while (half := len(x) // 2) > 0:
            x = concat([self._function(x[:half], x[half : 2 * half]), x[2 * half :]])
        order = order if keepdims else without(order, axes)
        return compute_in(operation, x.device, x[0, ...], tuple(kept), order)

    def reduceat(
        self,
        array: ArrayLike,
        indices: ArrayLike,
        /,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: ROCArray | None = None,
    ) -> ROCArray:
        """`reduce` from each index up to the next one, or the end. It waits for the device.

        Where the next index is no larger, the result is the element at this one.
        """
        operation = f"{self._name}.reduceat"
        self._require_any_grouping(operation)
        x = as_array(operation, array, common_device(operation, array, indices))
        is_total = self._name in _SCANS
        dtype = reductions.total_dtype(operation, x, dtype, out) if is_total else dtype
        x = self._operand(operation, x, dtype, out)
        axis = as_axis(operation, axis, x.ndim)
        rows = moveaxis(x, axis, 0)
        starts = as_integer_array(operation, "indices", indices, x.device).astype(dtypes.int64)
        if starts.ndim != 1:
            raise ValueError(f"{operation}: indices must be a vector, not of shape {starts.shape}")
        if reductions.any((starts < 0) | (starts >= len(rows))):
            raise IndexError(f"{operation}: indices must be in range({len(rows)}), not {starts}")
        result = rows[starts]
        if starts.size:
            # Each stretch's first element is in the result, and `at` brings the others.
            counts = (scans.diff(starts, append=len(rows)) - 1).clip(0)
            ends = scans.cumsum(counts)
            shifts = starts + 1 + counts - ends
            # Stretches that overlap can cover x many times, so they go in batches.
            batch = max(len(rows), _BATCH_ELEMENTS * len(rows) // max(x.size, 1))
            limits = range(batch, int(ends[-1]), batch)
            cuts = searchsorted(ends, np.array(limits), side="right").tolist() if limits else []
            done = 0
            for first, last in itertools.pairwise([0, *cuts, starts.size]):
                stretches = repeat(arange(first, last, device=x.device), counts[first:last])
                places = arange(done, done + stretches.size, device=x.device) + shifts[stretches]
                self.at(result, stretches, rows[places])
                done += stretches.size
        result = moveaxis(result, 0, axis).copy() if axis else result
        return total_into(operation, out, result)

    def accumulate(
        self,
        array: ArrayLike,
        /,
        axis: int = 0,
        dtype: DTypeLike | None = None,
        out: ROCArray | None = None,
    ) -> ROCArray:
        """Each element combined with all before it along `axis`: `add.accumulate` is `cumsum`."""
        operation = f"{self._name}.accumulate"
        self._require_any_grouping(operation)
        x = self._operand(operation, array, dtype, out)
        axis = as_axis(operation, axis, x.ndim)
        if self._name in _SCANS:
            return _SCANS[self._name](x, axis, dtype, out)
        result = compute_in(operation, x.device, x, x.shape, broadcast_order(x.shape, x._layout))
        rows, reach = moveaxis(result, axis, 0), 1
        while reach < len(rows):
            self._function(rows[:-reach], rows[reach:], rows[reach:])
            reach *= 2
        return into(operation, out, result)

    def at(self, a: ROCArray, indices: Any, b: ArrayLike, /) -> None:
        """`a[indices] = f(a[indices], b)`, applied again each time that an index repeats.

        The values of each place are combined first, in half precision as float32, and the same way
        on every run. It waits for the device, and changes nothing if it raises.
        """
        operation, op = f"{self._name}.at", OPS[self._name]
        if op.name != "subtract":
            self._require_any_grouping(operation)
        a = as_destination(operation, a)
        storage.require_writable(operation, a)
        entries = indices if isinstance(indices, tuple) else (indices,)
        if not any(isinstance(entry, index_keys.ARRAY_ENTRIES) for entry in entries):
            result = self._function(a[entries], b)
            _check_kind(operation, result.dtype, a)
            a[entries] = result
            return
        selection = index_keys.selection_of(operation, index_keys.parse(a, entries))
        device = common_device(operation, a, b)
        dtype = build(op, [a, as_input(operation, b, device)]).args[0].dtype
        _check_kind(operation, dtype, a)
        given = assigned_value(operation, b, dtype, selection.shape, device)
        values = cast(given, dtypes.widened(dtype))
        if not isinstance(values, ROCArray):
            values = evaluation.compute(operation, device, values, getattr(given, "shape", ()))
        arrays = (selection.x, values, *selection.indices)
        bind(SCATTER_AT.named(operation), arrays, selection.picks, op)


def _number_as(x: ROCArray, number: Any) -> ROCArray:
    return as_array("reduce", number, x.device).astype(x.dtype)


def _check_kind(operation: str, result: DType, a: ROCArray) -> None:
    if dtypes.rank(result) > dtypes.rank(a.dtype):
        raise TypeError(
            f"{operation}: the {result} result cannot be stored in place in a {a.dtype} array; "
            "convert the array or the values with astype first"
        )


def with_methods(name: str, function: Callable[..., ROCArray]) -> Callable[..., ROCArray]:
    """The function of two arguments, with `Methods` as its attributes."""
    methods = Methods(name, function)
    for each in ("accumulate", "at", "outer", "reduce", "reduceat"):
        setattr(function, each, getattr(methods, each))
    return function
