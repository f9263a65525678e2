"""The special functions that take a fixed amount of work."""

from __future__ import annotations

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.special.applying import apply


def erf(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The error function."""
    return apply("erf", "erf(x1)", out, x)


def erfc(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 - erf(x), accurate for large x."""
    return apply("erfc", "erfc(x1)", out, x)


def erfcx(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """exp(x ** 2) * erfc(x), which does not underflow."""
    return apply("erfcx", "erfcx(x1)", out, x)


def erfinv(y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse of `erf`, from -1 to 1."""
    return apply("erfinv", "erfinv(x1)", out, y)


def erfcinv(y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse of `erfc`, from 0 to 2."""
    return apply("erfcinv", "erfcinv(x1)", out, y)


def ndtr(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The probability that a standard normal variable is below x."""
    return apply("ndtr", "ndtr(x1)", out, x)


def log_ndtr(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """log(ndtr(x)), accurate in both tails."""
    return apply("log_ndtr", "log_ndtr(x1)", out, x)


def ndtri(p: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse of `ndtr`."""
    return apply("ndtri", "ndtri(x1)", out, p)


def expit(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 / (1 + exp(-x))."""
    return apply("expit", "expit(x1)", out, x)


def log_expit(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """log(expit(x)), accurate in both tails."""
    return apply("log_expit", "log_expit(x1)", out, x)


def logit(p: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """log(p / (1 - p)), the inverse of `expit`."""
    return apply("logit", "logit(x1)", out, p)


def exprel(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """(exp(x) - 1) / x, which is 1 at 0."""
    return apply("exprel", "exprel(x1)", out, x)


def xlogy(x: ArrayLike, y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x * log(y), which is 0 where x is."""
    return apply("xlogy", "xlogy(x1, x2)", out, x, y)


def xlog1py(x: ArrayLike, y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x * log1p(y), which is 0 where x is."""
    return apply("xlog1py", "xlog1py(x1, x2)", out, x, y)


def entr(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """-x * log(x); 0 at 0, and -inf below."""
    return apply("entr", "entr(x1)", out, x)


def rel_entr(x: ArrayLike, y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x * log(x / y); 0 where x is 0, and inf outside the domain."""
    return apply("rel_entr", "rel_entr(x1, x2)", out, x, y)


def kl_div(x: ArrayLike, y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """rel_entr(x, y) - x + y."""
    return apply("kl_div", "kl_div(x1, x2)", out, x, y)


def boxcox(x: ArrayLike, lmbda: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """(x ** lmbda - 1) / lmbda, or log(x) where lmbda is 0."""
    return apply("boxcox", "box_cox(log(x1), x2)", out, x, lmbda)


def boxcox1p(x: ArrayLike, lmbda: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """`boxcox` of 1 + x."""
    return apply("boxcox1p", "box_cox(log1p(x1), x2)", out, x, lmbda)


def inv_boxcox(y: ArrayLike, lmbda: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse of `boxcox`."""
    return apply("inv_boxcox", "exp(box_cox_logarithm(x1, x2))", out, y, lmbda)


def inv_boxcox1p(y: ArrayLike, lmbda: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse of `boxcox1p`."""
    return apply("inv_boxcox1p", "expm1(box_cox_logarithm(x1, x2))", out, y, lmbda)


def gamma(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The gamma function. It is NaN at the negative integers."""
    return apply("gamma", "gamma(x1)", out, x)


def gammaln(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """log(abs(gamma(x)))."""
    return apply("gammaln", "gammaln(x1)", out, x)


def gammasgn(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The sign of gamma(x)."""
    return apply("gammasgn", "gammasgn(x1)", out, x)


def digamma(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The derivative of `gammaln`."""
    return apply("digamma", "digamma(x1)", out, x)


def i0(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The modified Bessel function of the first kind, of order 0."""
    return apply("i0", "bessel_i<0, false>(x1)", out, x)


def i1(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The modified Bessel function of the first kind, of order 1."""
    return apply("i1", "bessel_i<1, false>(x1)", out, x)


def i0e(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """exp(-abs(x)) * i0(x)."""
    return apply("i0e", "bessel_i<0, true>(x1)", out, x)


def i1e(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """exp(-abs(x)) * i1(x)."""
    return apply("i1e", "bessel_i<1, true>(x1)", out, x)
