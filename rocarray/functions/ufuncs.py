"""`add.at`, `add.reduce`, `add.accumulate` and `add.outer`, for the functions of two arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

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
from rocarray.functions.creation import full
from rocarray.functions.indexing import assigned_value
from rocarray.functions.joining import concat
from rocarray.functions.ordering import compute_in
from rocarray.functions.outputs import into
from rocarray.functions.placing import as_destination
from rocarray.functions.trees import build
from rocarray.functions.views import moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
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
        **options: Any,
    ) -> ROCArray:
        """All the elements along `axis` combined: `add.reduce` is `sum`, with axis 0 by default."""
        operation = f"{self._name}.reduce"
        self._require_any_grouping(operation)
        x = self._operand(operation, array, dtype, out)
        axis = None if not x.ndim and axis in (0, -1) else axis
        if self._name.startswith("logical") and "initial" in options:
            raise TypeError(f"{operation}: it takes no initial; combine that with its result")
        if self._name in _REDUCTIONS:
            options |= {"dtype": dtype} if self._name in _SCANS else {}
            return _REDUCTIONS[self._name](x, axis, out=out, keepdims=keepdims, **options)
        if options:
            raise TypeError(f"{operation}: it takes no {' or '.join(options)}")
        axes = as_axes(operation, axis, x.ndim)
        kept = [
            1 if n in axes else size for n, size in enumerate(x.shape) if keepdims or n not in axes
        ]
        if any(not x.shape[n] for n in axes):
            if (identity := _IDENTITIES[self._name]) is None:
                raise ValueError(f"{operation}: axes {axes} of shape {x.shape} hold no elements")
            return into(operation, out, full(kept, identity, device=x.device).astype(x.dtype))
        order = broadcast_order(x.shape, x._layout)
        x = moveaxis(x, axes, range(len(axes)))
        x = reshape(x, (-1 if x.size else 1, *kept))
        while (half := len(x) // 2) > 0:
            x = concat([self._function(x[:half], x[half : 2 * half]), x[2 * half :]])
        order = order if keepdims else without(order, axes)
        return into(operation, out, compute_in(operation, x.device, x[0, ...], tuple(kept), order))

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


def _check_kind(operation: str, result: DType, a: ROCArray) -> None:
    if dtypes.rank(result) > dtypes.rank(a.dtype):
        raise TypeError(
            f"{operation}: the {result} result cannot be stored in place in a {a.dtype} array; "
            "convert the array or the values with astype first"
        )


def with_methods(name: str, function: Callable[..., ROCArray]) -> Callable[..., ROCArray]:
    """The function of two arguments, with `Methods` as its attributes."""
    methods = Methods(name, function)
    for each in ("accumulate", "at", "outer", "reduce"):
        setattr(function, each, getattr(methods, each))
    return function
