"""NumPy's elementwise functions that are no row of the table. Each is fused like one."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from rocarray.core import evaluation, scalars
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.scalars import finished
from rocarray.core.terms import Scalar, Term, Value
from rocarray.functions import elementwise, trees
from rocarray.functions.arguments import (
    Wrapper,
    as_array,
    as_arrays,
    as_input,
    as_value,
    common_device,
    common_dtype,
    common_shape,
)
from rocarray.functions.arranging import Values
from rocarray.functions.data_types import astype, require_real
from rocarray.functions.ordering import compute_in, compute_like
from rocarray.functions.outputs import into
from rocarray.functions.selection import where
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.expr import Formula
from rocarray.ir.order import plain_order

__all__ = [
    "angle",
    "degrees",
    "fix",
    "float_power",
    "frexp",
    "iscomplex",
    "isneginf",
    "isposinf",
    "isreal",
    "ldexp",
    "modf",
    "nan_to_num",
    "polyval",
    "radians",
    "select",
    "sinc",
]

degrees, radians, fix = elementwise.rad2deg, elementwise.deg2rad, elementwise.trunc


def _computed(
    name: str, code: str, pullback: str, dtype: DType, x: ROCArray, *others: Value
) -> ROCArray:
    value = Term(Formula(name, code, header="more_real.h", pullback=pullback), dtype, (x, *others))
    shape = common_shape(name, [each for each in (x, *others) if isinstance(each, ROCArray)])
    return evaluation.compute(name, x.device, value, shape)


def _real(name: str, given: ArrayLike) -> ROCArray:
    x = as_array(name, given)
    require_real(name, "x", x)
    return x


def _real_floats(name: str, given: ArrayLike) -> ROCArray:
    x = _real(name, given)
    return astype(x, dtypes.floating(x.dtype), copy=False)


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> ROCArray:
    """x with 0 for NaN and the dtype's ends for infinities, or else the given values.

    With `copy=False` it changes x itself and returns it, also if x is a NumPy array.
    """
    name = "nan_to_num"
    original: Any = x
    x = as_array(name, x, common_device(name, x, nan, posinf, neginf))
    on_host = not copy and isinstance(original, np.ndarray)
    if dtypes.kind(x.dtype) not in "fc":
        return compute_like(name, x, x) if copy else original if on_host else x
    real = dtypes.real_of(x.dtype)
    largest = float(dtypes.float_info(real).max)
    given = (nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    inputs = [as_input(name, each, x.device) for each in given]
    part = "(is_nan({0}) ? x2 : is_inf({0}) ? ({0} > 0 ? x3 : x4) : {0})".format
    code = part("x1")
    pullback = "where(isfinite(x1), g, 0), where(isnan(x1), g, 0), " + ", ".join(
        f"where(isinf(x1) & (x1 {side} 0), g, 0)" for side in "><"
    )
    if real != x.dtype:
        code = f"{C_TYPES[x.dtype]}{{{part('x1.re')}, {part('x1.im')}}}"
        parts = ("where(isfinite(real(x1)), real(g), 0)", "where(isfinite(imag(x1)), imag(g), 0)")
        pullback = " + 1j * ".join(parts) + ", None" * 3
    formula = Formula(name, code, pullback=pullback)
    value = Term(formula, x.dtype, (x, *(as_value(each, real) for each in inputs)))
    if (shape := common_shape(name, [x, *inputs])) != x.shape:
        raise ValueError(f"{name}: nan, posinf and neginf must broadcast to {x.shape}, not {shape}")
    if copy:
        return compute_like(name, x, value)
    evaluation.store(name, x, value)
    if on_host:
        original[...] = x.get()
    return original if on_host else x


def isposinf(x: ArrayLike, out: ROCArray | None = None) -> ROCArray:
    """Whether x is +inf."""
    return elementwise.equal(_real("isposinf", x), math.inf, out)


def isneginf(x: ArrayLike, out: ROCArray | None = None) -> ROCArray:
    """Whether x is -inf."""
    return elementwise.equal(_real("isneginf", x), -math.inf, out)


def _has_imaginary(name: str, comparison: str, given: ArrayLike) -> ROCArray:
    x = as_array(name, given)
    part = trees.term("imag", x)
    value = trees.term(comparison, part, Scalar(0, part.dtype))
    if dtypes.kind(x.dtype) == "c":
        return evaluation.compute(name, x.device, value, x.shape)
    return compute_in(
        name, x.device, value, x.shape, plain_order(x._layout) if name == "isreal" else None
    )


def isreal(x: ArrayLike) -> ROCArray:
    """Whether the imaginary part is 0."""
    return _has_imaginary("isreal", "equal", x)


def iscomplex(x: ArrayLike) -> ROCArray:
    """Whether the imaginary part is not 0."""
    return _has_imaginary("iscomplex", "not_equal", x)


def angle(z: ArrayLike, deg: bool = False) -> ROCArray:
    """The angle of a complex number, from -pi to pi, or with `deg` in degrees."""
    z = as_array("angle", z)
    if dtypes.kind(z.dtype) == "c":
        value = trees.term("atan2", trees.term("imag", z), trees.term("real", z))
        found = evaluation.compute("angle", z.device, value, z.shape)
    else:
        found = elementwise.atan2(0, z)
    return degrees(found) if deg else found


def sinc(x: ArrayLike) -> ROCArray:
    """sin(pi x) / (pi x): 1 at 0, and exactly 0 at the other integers."""
    x = as_array("sinc", x)
    if dtypes.kind(x.dtype) == "c":
        # At 0, neither branch may spoil the derivatives.
        t, is_zero = math.pi * x, x == 0
        return finished(where(is_zero, 1 - t * t / 6, elementwise.sin(t) / where(is_zero, 1, t)))
    x = astype(x, dtypes.inexact(x.dtype), copy=False)
    return _computed("sinc", "sinc(x1)", "g * sinc_slope(x1)", x.dtype, x)


def float_power(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 ** x2, in double precision."""
    base, exponent = as_arrays("float_power", x1, x2)
    dtype = dtypes.promote(base.dtype, dtypes.float64)
    return elementwise.pow(astype(base, dtype, copy=False), exponent, out)


def ldexp(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 * 2 ** x2, for integers x2."""
    x, counts = as_arrays("ldexp", x1, x2)
    if dtypes.promote(counts.dtype, dtypes.int64) != dtypes.int64:
        raise TypeError(f"ldexp: x2 must hold integers that fit in int64, not {counts.dtype}")
    x = _real_floats("ldexp", x)
    scaled = _computed("ldexp", "times_power_of_two(x1, x2)", "same(g, x2), 0", x.dtype, x, counts)
    return into("ldexp", out, scaled)


def frexp(x: ArrayLike, /) -> tuple[ROCArray, ROCArray]:
    """A fraction of size from 0.5 up to 1, and the int32 power of 2 that makes x of it."""
    x = _real_floats("frexp", x)
    code, pullback = (
        "times_power_of_two(x1, -binary_exponent(x1))",
        "where(x1 == 0, g, g * (y / x1))",
    )
    fraction = _computed("frexp", code, pullback, x.dtype, x)
    return fraction, _computed("frexp", "binary_exponent(x1)", "0", dtypes.int32, x)


def modf(x: ArrayLike, /) -> tuple[ROCArray, ROCArray]:
    """The fraction and the whole part, both with x's sign."""
    x = _real_floats("modf", x)
    code = "copysign(is_inf(x1) ? 0 : x1 - trunc(x1), x1)"
    return _computed("modf", code, "g", x.dtype, x), fix(x)


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> ROCArray:
    """Each element from the first choice whose condition holds there, or else `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select: there are {len(condlist)} conditions and {len(choicelist)} choices; "
            "give one of each, or more pairs"
        )
    device = common_device("select", *condlist, *choicelist, default)
    *choices, result = (as_input("select", each, device) for each in (*choicelist, default))
    dtype = common_dtype([*choices, result])
    for given, choice in zip(reversed(condlist), reversed(choices), strict=True):
        condition = as_array("select", given, device)
        if condition.dtype != dtypes.bool_:
            raise TypeError(f"select: conditions must hold bools, not {condition.dtype}")
        value = trees.select(condition, as_value(choice, dtype), as_value(result, dtype))
        shape = common_shape("select", [condition, choice, result])
        result = evaluation.compute("select", device, value, shape, row_major=True)
    assert isinstance(result, ROCArray)
    return scalars.mutable(result)


def polyval(p: Values | Wrapper, x: ArrayLike | Wrapper) -> Any:
    """The polynomial with coefficients p, highest power first, at x, which may be a `poly1d`."""
    coefficients, points = as_arrays("polyval", *(getattr(each, "_array", each) for each in (p, x)))
    if not coefficients.ndim:
        raise TypeError("polyval: p must be a sequence, not one number; put that in a list")
    if isinstance(x, Wrapper):
        return functools.reduce(lambda total, each: total * x + each, coefficients, cast(Any, 0))
    total = compute_like("polyval", points, Scalar(0, points.dtype))
    for place in range(len(coefficients)):
        total = total * points + coefficients[place, ...]
    return total
