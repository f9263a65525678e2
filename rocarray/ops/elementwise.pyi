# Generated from table.py by `python -m rocarray.tools.stubs`.

from rocarray.core.array import ArrayLike, ROCArray

def abs(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The absolute value."""

def acos(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse cosine."""

def acosh(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse hyperbolic cosine."""

def add(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 + x2."""

def asin(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse sine."""

def asinh(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse hyperbolic sine."""

def atan(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse tangent."""

def atan2(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The angle of the point (x2, x1)."""

def atanh(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse hyperbolic tangent."""

def bitwise_and(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 & x2."""

def bitwise_invert(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """~x."""

def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 << x2."""

def bitwise_or(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 | x2."""

def bitwise_right_shift(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 >> x2."""

def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 ^ x2."""

def ceil(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The least whole number that is not below x."""

def conj(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The complex conjugate."""

def copysign(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """abs(x1) with the sign of x2."""

def cos(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The cosine of an angle in radians."""

def cosh(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The hyperbolic cosine."""

def divide(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 / x2. Integers give float64."""

def equal(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 == x2."""

def exp(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """e ** x."""

def expm1(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """exp(x) - 1, accurate near 0."""

def floor(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The greatest whole number that is not above x."""

def floor_divide(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 // x2. An integer divided by 0 gives 0."""

def greater(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 > x2."""

def greater_equal(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 >= x2."""

def hypot(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The distance of (x1, x2) from the origin."""

def imag(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The imaginary part."""

def isfinite(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """Whether x is neither infinite nor NaN."""

def isinf(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """Whether x is infinite."""

def isnan(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """Whether x is NaN."""

def less(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 < x2."""

def less_equal(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 <= x2."""

def log(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The natural logarithm."""

def log10(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The logarithm to base 10."""

def log1p(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """log(1 + x), accurate near 0."""

def log2(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The logarithm to base 2."""

def logaddexp(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """log(exp(x1) + exp(x2)), without overflow."""

def logical_and(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """Whether both are true."""

def logical_not(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """Whether x is false."""

def logical_or(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """Whether either is true."""

def logical_xor(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """Whether just one is true."""

def maximum(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The larger; NaN if either is."""

def minimum(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The smaller; NaN if either is."""

def multiply(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 * x2."""

def negative(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """-x."""

def nextafter(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The number next to x1 in the direction of x2."""

def not_equal(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 != x2."""

def positive(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """+x, which is a copy."""

def pow(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 ** x2. In an integer array of exponents, a negative one gives the truncated power."""

def real(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The real part."""

def reciprocal(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 / x, truncated for integers."""

def remainder(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 % x2, with the sign of x2."""

def round(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The nearest whole number; halves go to the even one."""

def sign(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x / abs(x), or 0."""

def signbit(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """Whether x's sign bit is set, as it is in -0.0."""

def sin(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The sine of an angle in radians."""

def sinh(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The hyperbolic sine."""

def sqrt(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The square root."""

def square(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x * x."""

def subtract(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x1 - x2."""

def tan(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The tangent of an angle in radians."""

def tanh(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The hyperbolic tangent."""

def trunc(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x without its fraction."""
