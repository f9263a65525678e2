"""Reductions that skip NaN. The test for NaN is part of each reduction's kernel.

Where nothing is left of a slice the result is as NumPy's, but there is no warning.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, PythonScalar, ROCArray
from rocarray.core.terms import CAST, Scalar, Term, Value, cast
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import Axes, as_array, as_arrays, as_axes, common_device
from rocarray.functions.common import reduced_shape
from rocarray.functions.data_types import astype
from rocarray.functions.ordering import compute_like
from rocarray.functions.outputs import as_mask, into
from rocarray.functions.scans import cumulative_prod, cumulative_sum
from rocarray.functions.trees import select, term
from rocarray.functions.views import broadcast_to, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType, DTypeLike
from rocarray.ir.expr import Formula

# A sum and its count travel as one complex number, and so need one pass.
_WITH_COUNT = Formula("with_count", "Complex<decltype(+x1)>{x1, 1}")
# Turns a float's bits into an integer of the same order, and back. Its two ends are NaNs.
_FLIPPED = "({bits} ^ ({bits} < 0 ? highest<{integer}>() : 0))"


class _Slices(NamedTuple):
    """An array, the axes to reduce, and the elements that take part."""

    name: str
    x: ROCArray
    axes: tuple[int, ...]
    chosen: ROCArray | None
    #: x as one node, which a kernel loads once however often it is used.
    value: Term

    @classmethod
    def of(cls, name: str, a: ArrayLike, axis: Axes, where: ArrayLike = True) -> _Slices:
        x = as_array(name, a, common_device(name, a, where))
        axes = tuple(sorted(as_axes(name, axis, x.ndim)))
        chosen = None if where is True else as_mask(name, where, x.device, x.shape)
        return cls(name, x, axes, chosen, Term(CAST, x.dtype, (x,)))

    def filled(self, value: Value, fill: PythonScalar) -> Value:
        """`value`, with `fill` in place of what is skipped."""
        other = Scalar(fill, value.dtype)
        if dtypes.kind(self.x.dtype) in "fc":
            value = select(term("isnan", self.value), other, value)
        return value if self.chosen is None else select(self.chosen, value, other)

    def reduce(self, struct: str, value: Value, result: DType | None = None) -> ROCArray:
        wide = dtypes.widened(value.dtype)
        reducer = Reducer(self.name, struct, wide, value.dtype if result is None else result)
        x = self.x
        return evaluation.reduce(
            x.device, reducer, value, x.shape, self.axes, keepdims=True, keep_order=True
        )

    def sum_and_count(self, value: Value) -> tuple[ROCArray, ROCArray]:
        if dtypes.kind(value.dtype) == "c":
            ones = self.filled(Scalar(1, dtypes.real_of(value.dtype)), 0)
            return self.reduce("Sum", self.filled(value, 0)), self.reduce("Sum", ones)
        pairs = Term(_WITH_COUNT, dtypes.complex_of(value.dtype), (value,))
        both = self.reduce("Sum", self.filled(pairs, 0))
        return elementwise.real(both), elementwise.imag(both)

    def finish(self, found: ROCArray, out: ROCArray | None, keepdims: bool) -> ROCArray:
        shape = reduced_shape(self.x.shape, self.axes, keepdims)
        return into(self.name, out, reshape(found, shape))


def _total(
    slices: _Slices, dtype: DTypeLike | None, out: ROCArray | None, initial: ArrayLike | None
) -> ROCArray:
    name = slices.name
    struct, combine, neutral = ("Sum", "add", 0) if name == "nansum" else ("Product", "multiply", 1)
    result = reductions.total_dtype(name, slices.x, dtype, out)
    value = slices.filled(cast(slices.value, result), neutral)
    if name == "nanprod":
        value, initial = reductions.starting_from(
            name, slices.x, slices.axes, value, initial, result
        )
    found = slices.reduce(struct, value, result if initial is None else dtypes.widened(result))
    return reductions.with_initial(name, combine, found, initial, result)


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
    slices = _Slices.of("nansum", a, axis, where)
    return slices.finish(_total(slices, dtype, out, initial), out, keepdims)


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
    slices = _Slices.of("nanprod", a, axis, where)
    return slices.finish(_total(slices, dtype, out, initial), out, keepdims)


def _worst(dtype: DType, largest: bool) -> PythonScalar:
    """The value that loses every comparison."""
    kind = dtypes.kind(dtype)
    if kind in "iu":
        return dtypes.integer_range(dtype)[0 if largest else -1]
    end = -math.inf if largest else math.inf
    return not largest if kind == "b" else complex(end, end) if kind == "c" else end


def _extreme(
    slices: _Slices, struct: str, out: ROCArray | None, initial: PythonScalar | None
) -> ROCArray:
    x, largest = slices.x, struct == "Max"
    if initial is None and (slices.chosen is not None or 0 in (x.shape[n] for n in slices.axes)):
        raise ValueError(
            f"{slices.name}: axes {slices.axes} of shape {x.shape} may hold no elements to choose "
            "from; pass initial"
        )
    if initial is not None and initial != initial:  # NaN is skipped there too
        initial = None
    if dtypes.kind(x.dtype) == "f" and initial is None:
        return _extreme_by_bits(slices, struct)
    dtype = x.dtype if initial is None else reductions.common_with(slices.name, out, x.dtype)
    found = slices.reduce(struct, slices.filled(cast(slices.value, dtype), _worst(dtype, largest)))
    value: Value = found
    if initial is not None:
        value = term("maximum" if largest else "minimum", found, Scalar(initial, dtype))
    elif dtypes.kind(x.dtype) == "c":
        value = select(slices.reduce("Min", term("isnan", x)), Scalar(math.nan, x.dtype), found)
    return (
        found if value is found else evaluation.compute(slices.name, x.device, value, found.shape)
    )


def _extreme_by_bits(slices: _Slices, struct: str) -> ROCArray:
    """Among integers, NaN can lose even to an infinity, and still be there if nothing else is."""
    x, wide = slices.x, dtypes.widened(slices.x.dtype)
    integer = dtypes.int64 if wide == dtypes.float64 else dtypes.int32
    name = C_TYPES[integer]
    encode = Formula("order", _FLIPPED.format(bits=f"bit_cast<{name}>(x1)", integer=name))
    decode = f"bit_cast<{C_TYPES[wide]}>({_FLIPPED.format(bits='x1', integer=name)})"
    keys = slices.filled(Term(encode, integer, (slices.value,)), _worst(integer, struct == "Max"))
    found = slices.reduce(struct, keys)
    value = Term(Formula("from_order", decode), x.dtype, (found,))
    return evaluation.compute(slices.name, x.device, value, found.shape)


def nanmax(
    a: ArrayLike,
    axis: Axes = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    initial: PythonScalar | None = None,
    where: ArrayLike = True,
) -> ROCArray:
    """The largest element that is not NaN; NaN if all are."""
    slices = _Slices.of("nanmax", a, axis, where)
    return slices.finish(_extreme(slices, "Max", out, initial), out, keepdims)


def nanmin(
    a: ArrayLike,
    axis: Axes = None,
    out: ROCArray | None = None,
    keepdims: bool = False,
    initial: PythonScalar | None = None,
    where: ArrayLike = True,
) -> ROCArray:
    """The smallest element that is not NaN; NaN if all are."""
    slices = _Slices.of("nanmin", a, axis, where)
    return slices.finish(_extreme(slices, "Min", out, initial), out, keepdims)


def _place(slices: _Slices, struct: str) -> ROCArray:
    x = slices.x
    if reductions.any(slices.reduce("Min", term("isnan", x))):
        raise ValueError(f"{slices.name}: a slice of shape {x.shape} is empty or all NaN")
    value = slices.filled(slices.value, _worst(x.dtype, struct == "ArgMax"))
    reducer = Reducer(slices.name, struct, dtypes.widened(x.dtype), dtypes.int64, finds_place=True)
    return evaluation.reduce(x.device, reducer, value, x.shape, slices.axes, keepdims=True)


def nanargmax(
    a: ArrayLike, axis: int | None = None, out: ROCArray | None = None, *, keepdims: bool = False
) -> ROCArray:
    """The index of `nanmax`. It waits for the device, to raise ValueError if a slice is all NaN."""
    slices = _Slices.of("nanargmax", a, axis)
    return slices.finish(_place(slices, "ArgMax"), out, keepdims)


def nanargmin(
    a: ArrayLike, axis: int | None = None, out: ROCArray | None = None, *, keepdims: bool = False
) -> ROCArray:
    """The index of `nanmin`. It waits for the device, to raise ValueError if a slice is all NaN."""
    slices = _Slices.of("nanargmin", a, axis)
    return slices.finish(_place(slices, "ArgMin"), out, keepdims)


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
    slices = _Slices.of("nanmean", a, axis, where)
    result = reductions.averaged_dtype("nanmean", slices.x, dtype, out)
    total, count = slices.sum_and_count(cast(slices.value, dtypes.widened(result)))
    return slices.finish(astype(total / count, result, copy=False), out, keepdims)


def _spread(
    slices: _Slices,
    dtype: DTypeLike | None,
    out: ROCArray | None,
    ddof: float,
    mean: ArrayLike | None,
    correction: float | None,
) -> ROCArray:
    name, x = slices.name, slices.x
    if correction is not None and ddof:
        raise ValueError(f"{name}: ddof and correction mean the same; give only one")
    result = reductions.averaged_dtype(name, x, dtype, out)
    wide = dtypes.widened(dtypes.complex_of(result) if dtypes.kind(x.dtype) == "c" else result)
    values, real = cast(slices.value, wide), dtypes.real_of(wide)
    if mean is None:
        centre = elementwise.divide(*slices.sum_and_count(values))
    else:
        centre = broadcast_to(as_arrays(name, x, mean)[1], x.shape)
    offsets = term("subtract", values, cast(centre, wide))
    squared = Formula("square", "real_dot(x1, x1)", header="complex.h")
    squares, count = slices.sum_and_count(Term(squared, real, (offsets,)))
    freedom = term("subtract", count, Scalar(ddof if correction is None else correction, real))
    enough = term("greater", freedom, Scalar(0, real))
    value = select(enough, term("divide", squares, freedom), Scalar(math.nan, real))
    answer = cast(term("sqrt", value) if name == "nanstd" else value, dtypes.real_of(result))
    return evaluation.compute(name, x.device, answer, count.shape)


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
    slices = _Slices.of("nanvar", a, axis, where)
    return slices.finish(_spread(slices, dtype, out, ddof, mean, correction), out, keepdims)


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
    slices = _Slices.of("nanstd", a, axis, where)
    return slices.finish(_spread(slices, dtype, out, ddof, mean, correction), out, keepdims)


def _for_scan(name: str, a: ArrayLike, axis: int | None, fill: int) -> ROCArray:
    slices = _Slices.of(name, a, None)
    x = compute_like(name, slices.x, slices.filled(slices.value, fill))
    return reshape(x, -1) if axis is None else x


def nancumsum(
    a: ArrayLike,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
) -> ROCArray:
    """The running sum, with NaN counted as 0; of all the elements for no axis."""
    x = _for_scan("nancumsum", a, axis, 0)
    return cumulative_sum(x, axis=axis, dtype=dtype, out=out)


def nancumprod(
    a: ArrayLike,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
) -> ROCArray:
    """The running product, with NaN counted as 1; of all the elements for no axis."""
    x = _for_scan("nancumprod", a, axis, 1)
    return cumulative_prod(x, axis=axis, dtype=dtype, out=out)
