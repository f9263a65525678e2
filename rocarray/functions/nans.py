"""Reductions that skip NaN. The test for NaN is part of each reduction's kernel.

Where nothing is left of a slice the result is as NumPy's, but there is no warning.
"""

from __future__ import annotations

import math

from rocarray.compiler.reduce import Reducer
from rocarray.core.array import ArrayLike, PythonScalar, ROCArray
from rocarray.core.terms import CAST, Scalar, Term, Value, cast
from rocarray.functions import reductions, variance
from rocarray.functions.arguments import Axes, as_array, common_device
from rocarray.functions.data_types import astype
from rocarray.functions.ordering import compute_like
from rocarray.functions.outputs import into
from rocarray.functions.scans import cumprod, cumsum
from rocarray.functions.trees import select, term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType, DTypeLike
from rocarray.ir.expr import Formula
from rocarray.runtime.tracing import is_followed

__all__ = [
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]

# Turns a float's bits into an integer of the same order, and back. Its two ends are NaNs.
_FLIPPED = "({bits} ^ ({bits} < 0 ? highest<{integer}>() : 0))"


def _loaded(name: str, a: ArrayLike, where: ArrayLike = True) -> tuple[ROCArray, Term]:
    """The array, and the same as one node, which a kernel loads once however often it is used."""
    x = as_array(name, a, common_device(name, a, where))
    return x, Term(CAST, x.dtype, (x,))


def _filled(node: Term, fill: PythonScalar, value: Value | None = None) -> Value:
    """`value`, or else `node`, with `fill` wherever `node` is NaN."""
    value = node if value is None else value
    if dtypes.kind(node.dtype) not in "fc":
        return value
    return select(term("isnan", node), Scalar(fill, value.dtype), value)


def _all_nan(name: str, x: ROCArray, axis: Axes, keepdims: bool) -> ROCArray:
    reducer = Reducer(name, "Min", dtypes.bool_, dtypes.bool_)
    return reductions.reduce_axes(reducer, x, axis, keepdims, value=term("isnan", x))


def nansum(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    initial: PythonScalar | None = None,
    where: ArrayLike = True,
) -> ROCArray:
    """The sum, with NaN counted as 0."""
    x, node = _loaded("nansum", a, where)
    return reductions.total(
        "nansum", x, axis, dtype, out, keepdims, initial, where, _filled(node, 0)
    )


def nanprod(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    initial: PythonScalar | None = None,
    where: ArrayLike = True,
) -> ROCArray:
    """The product, with NaN counted as 1."""
    x, node = _loaded("nanprod", a, where)
    return reductions.total(
        "nanprod", x, axis, dtype, out, keepdims, initial, where, _filled(node, 1)
    )


def _worst(dtype: DType, largest: bool) -> PythonScalar:
    """The value that loses every comparison."""
    kind = dtypes.kind(dtype)
    if kind in "iu":
        return dtypes.integer_range(dtype)[0 if largest else -1]
    end = -math.inf if largest else math.inf
    return not largest if kind == "b" else complex(end, end) if kind == "c" else end


def _extreme(
    name: str,
    a: ArrayLike,
    axis: Axes,
    out: ROCArray | None,
    keepdims: bool,
    initial: PythonScalar | None,
    where: ArrayLike,
) -> ROCArray:
    x, node = _loaded(name, a, where)
    kind, largest = dtypes.kind(x.dtype), name == "nanmax"
    value = _filled(node, _worst(x.dtype, largest))
    if kind not in "fc" or (initial is not None and initial == initial):
        return reductions.extreme(name, x, axis, out, keepdims, initial, where, value)
    # NaN is the answer where nothing is left. As `initial` it is skipped too.
    if kind == "c" or is_followed(x):  # no gradient would pass through the integers below
        initial = None if initial is None else _worst(x.dtype, largest)
        found = reductions.extreme(name, x, axis, None, keepdims, initial, where, value)
        value = select(_all_nan(name, x, axis, keepdims), Scalar(math.nan, x.dtype), found)
        return into(name, out, compute_like(name, found, value))
    # Among integers, NaN can lose even to an infinity, and still be there if nothing else is.
    wide = dtypes.widened(x.dtype)
    integer = dtypes.int64 if wide == dtypes.float64 else dtypes.int32
    spelled, worst = C_TYPES[integer], _worst(integer, largest)
    encode = Formula("order", _FLIPPED.format(bits=f"bit_cast<{spelled}>(x1)", integer=spelled))
    decode = f"bit_cast<{C_TYPES[wide]}>({_FLIPPED.format(bits='x1', integer=spelled)})"
    keys = _filled(node, worst, Term(encode, integer, (node,)))
    initial = None if initial is None else worst
    found = reductions.extreme(name, x, axis, None, keepdims, initial, where, keys)
    value = Term(Formula("from_order", decode), x.dtype, (found,))
    return into(name, out, compute_like(name, found, value))


def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    initial: PythonScalar | None = None,
    where: ArrayLike = True,
) -> ROCArray:
    """The largest element that is not NaN; NaN if all are."""
    return _extreme("nanmax", a, axis, out, keepdims, initial, where)


def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    initial: PythonScalar | None = None,
    where: ArrayLike = True,
) -> ROCArray:
    """The smallest element that is not NaN; NaN if all are."""
    return _extreme("nanmin", a, axis, out, keepdims, initial, where)


def _place(name: str, struct: str, a: ArrayLike, axis: int | None, keepdims: bool) -> ROCArray:
    x, node = _loaded(name, a)
    if reductions.any(_all_nan(name, x, axis, keepdims)):
        raise ValueError(f"{name}: a slice of shape {x.shape} is empty or all NaN")
    value = _filled(node, _worst(x.dtype, struct == "ArgMax"))
    return reductions.place(name, struct, x, axis, keepdims, value)


def nanargmax(
    a: ArrayLike,
    axis: int | None = None,
    out: ROCArray | None = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
) -> ROCArray:
    """The index of `nanmax`. It waits for the device, to raise ValueError if a slice is all NaN."""
    found = _place("nanargmax", "ArgMax", a, axis, keepdims)
    return reductions.index_into("nanargmax", out, found, a, axis, dtype)


def nanargmin(
    a: ArrayLike,
    axis: int | None = None,
    out: ROCArray | None = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
) -> ROCArray:
    """The index of `nanmin`. It waits for the device, to raise ValueError if a slice is all NaN."""
    found = _place("nanargmin", "ArgMin", a, axis, keepdims)
    return reductions.index_into("nanargmin", out, found, a, axis, dtype)


def nanmean(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> ROCArray:
    """The mean of the elements that are not NaN."""
    x, node = _loaded("nanmean", a, where)
    result = reductions.averaged_dtype("nanmean", x, dtype, out)
    value, keep = cast(node, dtypes.widened(result)), variance.counted("nanmean", x, node, where)
    total, count = variance.sum_and_count("nanmean", x, value, axis, keepdims, keep)
    return into("nanmean", out, astype(total / count, result, copy=False))


def nanvar(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> ROCArray:
    """The variance of the elements that are not NaN. It reads the array twice."""
    return variance.spread(
        "nanvar", a, axis, dtype, out, ddof, keepdims, where, mean, correction or 0
    )


def nanstd(
    a: ArrayLike,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> ROCArray:
    """The square root of `nanvar`."""
    return variance.spread(
        "nanstd", a, axis, dtype, out, ddof, keepdims, where, mean, correction or 0
    )


def nancumsum(
    a: ArrayLike,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
) -> ROCArray:
    """The running sum, with NaN counted as 0; of all the elements for no axis."""
    x, node = _loaded("nancumsum", a)
    return cumsum(compute_like("nancumsum", x, _filled(node, 0)), axis, dtype, out)


def nancumprod(
    a: ArrayLike,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
) -> ROCArray:
    """The running product, with NaN counted as 1; of all the elements for no axis."""
    x, node = _loaded("nancumprod", a)
    return cumprod(compute_like("nancumprod", x, _filled(node, 1)), axis, dtype, out)
