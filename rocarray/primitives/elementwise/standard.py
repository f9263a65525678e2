"""The rows of the standard's elementwise functions, and of some of NumPy's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rocarray.primitives.elementwise.op import COMPLEX_MATH, Op

_ANY, _NUMBER, _REAL = "biufc", "iufc", "biuf"


def _math(
    name: str, reference: Callable[..., Any], doc: str, pullback: str | tuple[str, str]
) -> Op:
    """A function of C's math library, and of complex_math.h."""
    code = {"fc": f"{name}(x1)"}
    return _more(
        name, 1, code, reference, doc, 4, libm=name, header=COMPLEX_MATH, pullback=pullback
    )


def _comparison(name: str, symbol: str, reference: Callable[..., Any]) -> Op:
    return Op(name, 2, {_ANY: f"x1 {symbol} x2"}, reference, f"x1 {symbol} x2.", result="bool")


def _rounding(name: str, reference: Callable[..., Any], doc: str) -> Op:
    return Op(name, 1, {"biu": "x1", "f": f"{name}(x1)"}, reference, doc, pullback="0")


def _floor_divide(x1: Any, x2: Any) -> Any:
    """NumPy's, but with the standard's results where an argument is infinite."""
    floored = np.floor_divide(x1, x2)
    if floored.dtype.kind != "f":
        return floored
    return np.where(np.isinf(x1) | np.isinf(x2), np.divide(x1, x2), floored)


def _nextafter(x1: Any, x2: Any) -> Any:
    """NumPy's, which in float16 alone does not step from one zero to the other."""
    return np.where(x1 == x2, x2, np.nextafter(x1, x2))


def _reciprocal(x: Any) -> Any:
    """NumPy's, whose result for an integer 0 depends on the processor."""
    result = np.reciprocal(x)
    return result if x.dtype.kind in "fc" else np.where(x == 0, 0, result).astype(result.dtype)


_predicate = functools.partial(Op, arity=1, result="bool")
_more = functools.partial(Op, widens="float", header="more_real.h")
_logical = functools.partial(Op, widens="bool")

# fmt: off
ROWS = (
    Op("add", 2, {"b": "x1 | x2", _NUMBER: "add(x1, x2)"}, np.add, "x1 + x2.", pullback="g, g"),
    Op("subtract", 2, {_NUMBER: "subtract(x1, x2)"}, np.subtract, "x1 - x2.", pullback="g, -g"),
    Op("multiply", 2, {"b": "x1 & x2", _NUMBER: "multiply(x1, x2)"}, np.multiply, "x1 * x2.",
       pullback="g * x2, g * x1"),
    Op("divide", 2, {"fc": "x1 / x2"}, np.divide, "x1 / x2. Integers give float64.",
       widens="float64", pullback="g / x2, -g * (x1 / x2 / x2)"),
    Op("floor_divide", 2, {"iu": "integer_floor_divide(x1, x2)", "f": "real_floor_divide(x1, x2)"},
       _floor_divide, "x1 // x2. An integer divided by 0 gives 0.", ulps=2, widens="int8",
       pullback="0, 0"),
    Op("remainder", 2, {"iu": "integer_remainder(x1, x2)", "f": "real_remainder(x1, x2)"},
       np.remainder, "x1 % x2, with the sign of x2.", widens="int8",
       pullback="g, -g * floor_divide(x1, x2)"),
    Op("pow", 2, {"iu": "integer_pow(x1, x2)", "fc": "pow(x1, x2)"}, np.power,
       "x1 ** x2. In an integer array of exponents, a negative one gives the truncated power.",
       ulps=4, widens="int8", libm="pow", header=COMPLEX_MATH,
       pullback="where(isnan(d := g * (x2 * x1 ** (x2 - 1))) & (x2 == 0), 0, d), "
                "where((x1 == 0) & (real(x2) >= 0), 0, g * (y * log(x1)))"),
    Op("negative", 1, {"iu": "wrapping_negative(x1)", "fc": "-x1"}, np.negative, "-x.",
       pullback="-g"),
    Op("positive", 1, {_NUMBER: "x1"}, np.positive, "+x, which is a copy.", pullback="g"),
    Op("abs", 1, {"bu": "x1", "i": "x1 < 0 ? wrapping_negative(x1) : x1", "f": "fabs(x1)",
                  "c": "magnitude(x1)"}, np.abs, "The absolute value.", result="real",
       pullback="g * conj(sign(x1))"),
    Op("sign", 1, {"iu": "(x1 > 0) - (x1 < 0)", "f": "is_nan(x1) ? x1 : (x1 > 0) - (x1 < 0)",
                   "c": "direction(x1)"}, np.sign, "x / abs(x), or 0.", header=COMPLEX_MATH,
       pullback=("0", "where(x1 == 0, 0, 1j * imag(g * y) / x1)")),
    Op("square", 1, {_NUMBER: "multiply(x1, x1)"}, np.square, "x * x.", widens="int8",
       pullback="g * (2 * x1)"),
    Op("reciprocal", 1, {"iu": "x1 == 1 || x1 == -1LL && is_signed<decltype(x1)> ? x1 : 0",
                         "fc": "cast<decltype(-x1)>(1) / x1"}, _reciprocal,
       "1 / x, truncated for integers.", widens="int8", pullback="-g * y**2"),
    Op("sqrt", 1, {"fc": "sqrt(x1)"}, np.sqrt, "The square root.", widens="float",
       header=COMPLEX_MATH, pullback="g / (2 * y)"),
    Op("maximum", 2, {_ANY: "maximum(x1, x2)"}, np.maximum, "The larger; NaN if either is.",
       pullback="where(x1 == x2, g / 2, where(x1 < x2, 0, g)), where(x1 == x2, g / 2, where(x2 <"
                " x1, 0, g))"),
    Op("minimum", 2, {_ANY: "minimum(x1, x2)"}, np.minimum, "The smaller; NaN if either is.",
       pullback="where(x1 == x2, g / 2, where(x1 > x2, 0, g)), where(x1 == x2, g / 2, where(x2 >"
                " x1, 0, g))"),

    _math("exp", np.exp, "e ** x.", pullback="g * y"),
    _math("expm1", np.expm1, "exp(x) - 1, accurate near 0.", pullback="g * exp(x1)"),
    _math("log", np.log, "The natural logarithm.", pullback="g / x1"),
    _math("log1p", np.log1p, "log(1 + x), accurate near 0.", pullback="g / (1 + x1)"),
    _math("log2", np.log2, "The logarithm to base 2.", pullback="g / (x1 * LN2)"),
    _math("log10", np.log10, "The logarithm to base 10.", pullback="g / (x1 * LN10)"),
    _math("sin", np.sin, "The sine of an angle in radians.", pullback="g * cos(x1)"),
    _math("cos", np.cos, "The cosine of an angle in radians.", pullback="-g * sin(x1)"),
    _math("tan", np.tan, "The tangent of an angle in radians.", pullback="g * (1 + y**2)"),
    _math("asin", np.arcsin, "The inverse sine.", pullback="g / sqrt((1 - x1) * (1 + x1))"),
    _math("acos", np.arccos, "The inverse cosine.", pullback="-g / sqrt((1 - x1) * (1 + x1))"),
    _math("atan", np.arctan, "The inverse tangent.", pullback="g / (1 + x1**2)"),
    _math("sinh", np.sinh, "The hyperbolic sine.", pullback="g * cosh(x1)"),
    _math("cosh", np.cosh, "The hyperbolic cosine.", pullback="g * sinh(x1)"),
    _math("tanh", np.tanh, "The hyperbolic tangent.", pullback="g * (1 - y**2)"),
    _math("asinh", np.arcsinh, "The inverse hyperbolic sine.",
          pullback=("g / hypot(x1, 1)", "g / sqrt(1 + x1**2)")),
    _math("acosh", np.arccosh, "The inverse hyperbolic cosine.",
          pullback="g / (sqrt(x1 - 1) * sqrt(x1 + 1))"),
    _math("atanh", np.arctanh, "The inverse hyperbolic tangent.",
          pullback="g / ((1 - x1) * (1 + x1))"),
    Op("atan2", 2, {"f": "atan2(x1, x2)"}, np.arctan2, "The angle of the point (x2, x1).",
       ulps=4, widens="float", libm="atan2",
       pullback="where(hypot(x1, x2) == 0, 0, g * (x2 / hypot(x1, x2) / hypot(x1, x2))), "
                "where(hypot(x1, x2) == 0, 0, -g * (x1 / hypot(x1, x2) / hypot(x1, x2)))"),
    Op("hypot", 2, {"f": "hypot(x1, x2)"}, np.hypot, "The distance of (x1, x2) from the origin.",
       ulps=4, widens="float", libm="hypot",
       pullback="where(y == 0, 0, g * (x1 / y)), where(y == 0, 0, g * (x2 / y))"),
    Op("logaddexp", 2, {"f": "log_add_exp(x1, x2)"}, np.logaddexp,
       "log(exp(x1) + exp(x2)), without overflow.", ulps=4, widens="float",
       pullback="g * expit(d := difference(x1, x2)), g * expit(-d)"),

    _rounding("ceil", np.ceil, "The least whole number that is not below x."),
    _rounding("floor", np.floor, "The greatest whole number that is not above x."),
    _rounding("trunc", np.trunc, "x without its fraction."),
    Op("round", 1, {"iu": "x1", "fc": "rint(x1)"},
       lambda x: x if x.dtype.kind in "iu" else np.rint(x),
       "The nearest whole number; halves go to the even one.", widens="float", pullback="0"),
    Op("copysign", 2, {"f": "copysign(x1, x2)"}, np.copysign, "abs(x1) with the sign of x2.",
       widens="float", pullback="g * sign(x1) * copysign(1, x2), 0"),
    Op("nextafter", 2, {"f": "next_after(x1, x2)"}, _nextafter,
       "The number next to x1 in the direction of x2.", widens="float", raw=True, pullback="g, 0"),

    Op("real", 1, {_REAL: "x1", "c": "x1.re"}, np.real, "A view of the real parts.", result="real",
       view=True, pullback="g"),
    Op("imag", 1, {_REAL: "0", "c": "x1.im"}, np.imag, "A view of the imaginary parts.",
       result="real", view=True, pullback=("0", "-1j * g")),
    Op("conj", 1, {"iuf": "x1", "c": "conj(x1)"}, np.conj, "The complex conjugate.", widens="int8",
       pullback="conj(g)"),

    _comparison("equal", "==", np.equal),
    _comparison("not_equal", "!=", np.not_equal),
    _comparison("less", "<", np.less),
    _comparison("less_equal", "<=", np.less_equal),
    _comparison("greater", ">", np.greater),
    _comparison("greater_equal", ">=", np.greater_equal),
    _predicate("isnan", code={_ANY: "is_nan(x1)"}, reference=np.isnan, doc="Whether x is NaN."),
    _predicate("isinf", code={"biu": "false", "fc": "is_inf(x1)"}, reference=np.isinf,
               doc="Whether x is infinite."),
    _predicate("isfinite", code={"biu": "true", "fc": "is_finite(x1)"}, reference=np.isfinite,
               doc="Whether x is neither infinite nor NaN."),
    _predicate("signbit", code={"biu": "x1 < 0", "f": "sign_bit(x1)"}, reference=np.signbit,
               doc="Whether x's sign bit is set, as it is in -0.0."),

    _logical("logical_and", 2, {"b": "x1 & x2"}, np.logical_and, "Whether both are true."),
    _logical("logical_or", 2, {"b": "x1 | x2"}, np.logical_or, "Whether either is true."),
    _logical("logical_xor", 2, {"b": "x1 != x2"}, np.logical_xor, "Whether just one is true."),
    _logical("logical_not", 1, {"b": "!x1"}, np.logical_not, "Whether x is false."),
    Op("bitwise_and", 2, {"biu": "x1 & x2"}, np.bitwise_and, "x1 & x2."),
    Op("bitwise_or", 2, {"biu": "x1 | x2"}, np.bitwise_or, "x1 | x2."),
    Op("bitwise_xor", 2, {"biu": "x1 ^ x2"}, np.bitwise_xor, "x1 ^ x2."),
    Op("bitwise_invert", 1, {"b": "!x1", "iu": "~x1"}, np.invert, "~x."),
    Op("bitwise_left_shift", 2, {"iu": "shift_left(x1, x2)"}, np.left_shift, "x1 << x2.",
       widens="int8"),
    Op("bitwise_right_shift", 2, {"iu": "shift_right(x1, x2)"}, np.right_shift, "x1 >> x2.",
       widens="int8"),

    # NumPy's, beyond the standard.
    Op("rint", 1, {"fc": "rint(x1)"}, np.rint, "The nearest whole number, as a float.",
       widens="float", pullback="0"),
    Op("fabs", 1, {"f": "fabs(x1)"}, np.fabs, "The absolute value, as a float.", widens="float",
       pullback="g * sign(x1)"),
    Op("fmax", 2, {_ANY: "is_nan(x2) || x1 >= x2 ? x1 : x2"}, np.fmax,
       "The larger; NaN only if both are.",
       pullback="where(isnan(x2) | (x1 >= x2), g, 0), where(isnan(x2) | (x1 >= x2), 0, g)"),
    Op("fmin", 2, {_ANY: "is_nan(x2) || x1 <= x2 ? x1 : x2"}, np.fmin,
       "The smaller; NaN only if both are.",
       pullback="where(isnan(x2) | (x1 <= x2), g, 0), where(isnan(x2) | (x1 <= x2), 0, g)"),
    Op("fmod", 2, {"iu": "x2 == 0 || x2 == -1LL && is_signed<decltype(x2)> ? 0 : x1 % x2",
                   "f": "fmod(x1, x2)"}, np.fmod, "The remainder, with the sign of x1.",
       widens="int8", pullback="g, -g * round((x1 - y) / x2)"),
    Op("heaviside", 2, {"f": "is_nan(x1) ? x1 : x1 == 0 ? x2 : x1 > 0"}, np.heaviside,
       "0 where x1 is negative, x2 where it is 0, and 1 where it is positive.", widens="float",
       pullback="0, where(x1 == 0, g, 0)"),
    _more("exp2", 1, {"fc": "exp2(x1)"}, np.exp2, "2 ** x.", ulps=4, header=COMPLEX_MATH,
          pullback="g * (y * LN2)"),
    _more("cbrt", 1, {"f": "cbrt(x1)"}, np.cbrt, "The cube root.", ulps=4,
          pullback="g / (3 * y**2)"),
    _more("logaddexp2", 2, {"f": "log_add_exp2(x1, x2)"}, np.logaddexp2,
          "log2(2 ** x1 + 2 ** x2), without overflow.", ulps=4,
          pullback="g * expit(d := difference(x1, x2) * LN2), g * expit(-d)"),
    _more("deg2rad", 1, {"f": "x1 * decltype(x1)(PI<f64> / 180)"}, np.deg2rad,
          "An angle in degrees, as radians.", ulps=2, pullback="deg2rad(g)"),
    _more("rad2deg", 1, {"f": "x1 * decltype(x1)(180 / PI<f64>)"}, np.rad2deg,
          "An angle in radians, as degrees.", ulps=2, pullback="rad2deg(g)"),
    _more("gcd", 2, {"iu": "common_divisor(x1, x2)"}, np.gcd, "The greatest common divisor.",
          widens="none"),
    _more("lcm", 2, {"iu": "common_multiple(x1, x2)"}, np.lcm, "The least common multiple.",
          widens="none"),
    _more("bitwise_count", 1, {"iu": "set_bits(x1)"}, np.bitwise_count,
          "The number of bits that are set in abs(x), as uint8.", widens="int8", result="uint8"),
)
# fmt: on
