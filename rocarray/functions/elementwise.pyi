# Generated from primitives/elementwise/ by `python -m rocarray.tools.stubs`.
# fmt: off
# ruff: noqa: E501

from collections.abc import Callable
from typing import Generic, ParamSpec, TypeAlias

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.outputs import Casting
from rocarray.functions.ufuncs import Methods
from rocarray.ir.dtypes import DTypeLike

_P = ParamSpec("_P")
_Out: TypeAlias = ROCArray | None
_DType: TypeAlias = DTypeLike | None

class _Unary(Generic[_P]):
    nin: int
    nout: int
    nargs: int
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> ROCArray: ...

class _Binary(Methods, _Unary[_P]): ...

def _unary(function: Callable[_P, ROCArray]) -> _Unary[_P]: ...
def _binary(function: Callable[_P, ROCArray]) -> _Binary[_P]: ...

@_unary
def abs(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The absolute value."""

@_unary
def acos(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse cosine."""

@_unary
def acosh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse hyperbolic cosine."""

@_binary
def add(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 + x2."""

@_unary
def asin(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse sine."""

@_unary
def asinh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse hyperbolic sine."""

@_unary
def atan(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse tangent."""

@_binary
def atan2(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The angle of the point (x2, x1)."""

@_unary
def atanh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse hyperbolic tangent."""

@_binary
def bitwise_and(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 & x2."""

@_unary
def bitwise_count(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The number of bits that are set in abs(x), as uint8."""

@_unary
def bitwise_invert(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """~x."""

@_binary
def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 << x2."""

@_binary
def bitwise_or(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 | x2."""

@_binary
def bitwise_right_shift(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 >> x2."""

@_binary
def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 ^ x2."""

@_unary
def cbrt(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The cube root."""

@_unary
def ceil(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The least whole number that is not below x."""

@_unary
def conj(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The complex conjugate."""

@_binary
def copysign(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """abs(x1) with the sign of x2."""

@_unary
def cos(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The cosine of an angle in radians."""

@_unary
def cosh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The hyperbolic cosine."""

@_unary
def deg2rad(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """An angle in degrees, as radians."""

@_binary
def divide(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 / x2. Integers give float64."""

@_binary
def equal(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 == x2."""

@_unary
def exp(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """e ** x."""

@_unary
def exp2(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """2 ** x."""

@_unary
def expm1(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """exp(x) - 1, accurate near 0."""

@_unary
def fabs(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The absolute value, as a float."""

@_unary
def floor(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The greatest whole number that is not above x."""

@_binary
def floor_divide(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 // x2. An integer divided by 0 gives 0."""

@_binary
def fmax(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The larger; NaN only if both are."""

@_binary
def fmin(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The smaller; NaN only if both are."""

@_binary
def fmod(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The remainder, with the sign of x1."""

@_binary
def gcd(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The greatest common divisor."""

@_binary
def greater(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 > x2."""

@_binary
def greater_equal(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 >= x2."""

@_binary
def heaviside(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """0 where x1 is negative, x2 where it is 0, and 1 where it is positive."""

@_binary
def hypot(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The distance of (x1, x2) from the origin."""

@_unary
def imag(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """A view of the imaginary parts."""

@_unary
def isfinite(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether x is neither infinite nor NaN."""

@_unary
def isinf(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether x is infinite."""

@_unary
def isnan(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether x is NaN."""

@_binary
def lcm(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The least common multiple."""

@_binary
def less(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 < x2."""

@_binary
def less_equal(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 <= x2."""

@_unary
def log(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The natural logarithm."""

@_unary
def log10(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The logarithm to base 10."""

@_unary
def log1p(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """log(1 + x), accurate near 0."""

@_unary
def log2(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The logarithm to base 2."""

@_binary
def logaddexp(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """log(exp(x1) + exp(x2)), without overflow."""

@_binary
def logaddexp2(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """log2(2 ** x1 + 2 ** x2), without overflow."""

@_binary
def logical_and(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether both are true."""

@_unary
def logical_not(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether x is false."""

@_binary
def logical_or(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether either is true."""

@_binary
def logical_xor(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether just one is true."""

@_binary
def maximum(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The larger; NaN if either is."""

@_binary
def minimum(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The smaller; NaN if either is."""

@_binary
def multiply(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 * x2."""

@_unary
def negative(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """-x."""

@_binary
def nextafter(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The number next to x1 in the direction of x2."""

@_binary
def not_equal(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 != x2."""

@_unary
def positive(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """+x, which is a copy."""

@_binary
def pow(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 ** x2. In an integer array of exponents, a negative one gives the truncated power."""

@_unary
def rad2deg(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """An angle in radians, as degrees."""

@_unary
def real(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """A view of the real parts."""

@_unary
def reciprocal(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """1 / x, truncated for integers."""

@_binary
def remainder(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 % x2, with the sign of x2."""

@_unary
def rint(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The nearest whole number, as a float."""

@_unary
def sign(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x / abs(x), or 0."""

@_unary
def signbit(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether x's sign bit is set, as it is in -0.0."""

@_unary
def sin(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The sine of an angle in radians."""

@_unary
def sinh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The hyperbolic sine."""

@_unary
def sqrt(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The square root."""

@_unary
def square(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x * x."""

@_binary
def subtract(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 - x2."""

@_unary
def tan(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The tangent of an angle in radians."""

@_unary
def tanh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The hyperbolic tangent."""

@_unary
def trunc(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x without its fraction."""
