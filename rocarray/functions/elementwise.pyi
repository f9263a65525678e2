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

class _Ufunc(Methods, Generic[_P]):
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> ROCArray: ...

def _ufunc(function: Callable[_P, ROCArray]) -> _Ufunc[_P]: ...

def abs(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The absolute value."""

def acos(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse cosine."""

def acosh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse hyperbolic cosine."""

@_ufunc
def add(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 + x2."""

def asin(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse sine."""

def asinh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse hyperbolic sine."""

def atan(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse tangent."""

@_ufunc
def atan2(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The angle of the point (x2, x1)."""

def atanh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The inverse hyperbolic tangent."""

@_ufunc
def bitwise_and(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 & x2."""

def bitwise_count(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The number of bits that are set in abs(x), as uint8."""

def bitwise_invert(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """~x."""

@_ufunc
def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 << x2."""

@_ufunc
def bitwise_or(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 | x2."""

@_ufunc
def bitwise_right_shift(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 >> x2."""

@_ufunc
def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 ^ x2."""

def cbrt(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The cube root."""

def ceil(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The least whole number that is not below x."""

def conj(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The complex conjugate."""

@_ufunc
def copysign(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """abs(x1) with the sign of x2."""

def cos(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The cosine of an angle in radians."""

def cosh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The hyperbolic cosine."""

def deg2rad(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """An angle in degrees, as radians."""

@_ufunc
def divide(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 / x2. Integers give float64."""

@_ufunc
def equal(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 == x2."""

def exp(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """e ** x."""

def exp2(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """2 ** x."""

def expm1(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """exp(x) - 1, accurate near 0."""

def fabs(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The absolute value, as a float."""

def floor(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The greatest whole number that is not above x."""

@_ufunc
def floor_divide(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 // x2. An integer divided by 0 gives 0."""

@_ufunc
def fmax(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The larger; NaN only if both are."""

@_ufunc
def fmin(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The smaller; NaN only if both are."""

@_ufunc
def fmod(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The remainder, with the sign of x1."""

@_ufunc
def gcd(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The greatest common divisor."""

@_ufunc
def greater(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 > x2."""

@_ufunc
def greater_equal(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 >= x2."""

@_ufunc
def heaviside(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """0 where x1 is negative, x2 where it is 0, and 1 where it is positive."""

@_ufunc
def hypot(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The distance of (x1, x2) from the origin."""

def imag(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """A view of the imaginary parts."""

def isfinite(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether x is neither infinite nor NaN."""

def isinf(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether x is infinite."""

def isnan(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether x is NaN."""

@_ufunc
def lcm(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The least common multiple."""

@_ufunc
def less(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 < x2."""

@_ufunc
def less_equal(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 <= x2."""

def log(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The natural logarithm."""

def log10(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The logarithm to base 10."""

def log1p(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """log(1 + x), accurate near 0."""

def log2(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The logarithm to base 2."""

@_ufunc
def logaddexp(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """log(exp(x1) + exp(x2)), without overflow."""

@_ufunc
def logaddexp2(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """log2(2 ** x1 + 2 ** x2), without overflow."""

@_ufunc
def logical_and(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether both are true."""

def logical_not(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether x is false."""

@_ufunc
def logical_or(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether either is true."""

@_ufunc
def logical_xor(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether just one is true."""

@_ufunc
def maximum(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The larger; NaN if either is."""

@_ufunc
def minimum(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The smaller; NaN if either is."""

@_ufunc
def multiply(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 * x2."""

def negative(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """-x."""

@_ufunc
def nextafter(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The number next to x1 in the direction of x2."""

@_ufunc
def not_equal(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 != x2."""

def positive(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """+x, which is a copy."""

@_ufunc
def pow(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 ** x2. In an integer array of exponents, a negative one gives the truncated power."""

def rad2deg(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """An angle in radians, as degrees."""

def real(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """A view of the real parts."""

def reciprocal(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """1 / x, truncated for integers."""

@_ufunc
def remainder(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 % x2, with the sign of x2."""

def rint(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The nearest whole number, as a float."""

def sign(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x / abs(x), or 0."""

def signbit(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """Whether x's sign bit is set, as it is in -0.0."""

def sin(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The sine of an angle in radians."""

def sinh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The hyperbolic sine."""

def sqrt(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The square root."""

def square(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x * x."""

@_ufunc
def subtract(x1: ArrayLike, x2: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x1 - x2."""

def tan(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The tangent of an angle in radians."""

def tanh(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """The hyperbolic tangent."""

def trunc(x: ArrayLike, /, out: _Out = None, where: ArrayLike = True, dtype: _DType = None, casting: Casting = "same_kind") -> ROCArray:
    """x without its fraction."""
