"""The special functions."""

# Generated from primitives/elementwise/ by `python -m rocarray.tools.stubs`.
# fmt: off

from __future__ import annotations

import functools as _functools

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import dispatch as _dispatch
from rocarray.functions.outputs import into as _into
from rocarray.primitives.elementwise import OPS as _OPS

__all__ = [
    "betainc",
    "betaincc",
    "betaln",
    "boxcox",
    "boxcox1p",
    "chdtr",
    "chdtrc",
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfinv",
    "expit",
    "exprel",
    "fdtr",
    "fdtrc",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammaln",
    "gammasgn",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "inv_boxcox",
    "inv_boxcox1p",
    "kl_div",
    "log_expit",
    "log_ndtr",
    "logit",
    "ndtr",
    "ndtri",
    "rel_entr",
    "stdtr",
    "xlog1py",
    "xlogy",
]

_erf = _dispatch.unary(_OPS["erf"])
_erfc = _dispatch.unary(_OPS["erfc"])
_erfcx = _dispatch.unary(_OPS["erfcx"])
_erfinv = _dispatch.unary(_OPS["erfinv"])
_erfcinv = _dispatch.unary(_OPS["erfcinv"])
_ndtr = _dispatch.unary(_OPS["ndtr"])
_log_ndtr = _dispatch.unary(_OPS["log_ndtr"])
_ndtri = _dispatch.unary(_OPS["ndtri"])
_expit = _dispatch.unary(_OPS["expit"])
_log_expit = _dispatch.unary(_OPS["log_expit"])
_logit = _dispatch.unary(_OPS["logit"])
_exprel = _dispatch.unary(_OPS["exprel"])
_xlogy = _dispatch.binary(_OPS["xlogy"])
_xlog1py = _dispatch.binary(_OPS["xlog1py"])
_entr = _dispatch.unary(_OPS["entr"])
_rel_entr = _dispatch.binary(_OPS["rel_entr"])
_kl_div = _dispatch.binary(_OPS["kl_div"])
_boxcox = _dispatch.binary(_OPS["boxcox"])
_boxcox1p = _dispatch.binary(_OPS["boxcox1p"])
_inv_boxcox = _dispatch.binary(_OPS["inv_boxcox"])
_inv_boxcox1p = _dispatch.binary(_OPS["inv_boxcox1p"])
_gamma = _dispatch.unary(_OPS["gamma"])
_gammaln = _dispatch.unary(_OPS["gammaln"])
_gammasgn = _dispatch.unary(_OPS["gammasgn"])
_digamma = _dispatch.unary(_OPS["digamma"])
_i0 = _dispatch.unary(_OPS["i0"])
_i1 = _dispatch.unary(_OPS["i1"])
_i0e = _dispatch.unary(_OPS["i0e"])
_i1e = _dispatch.unary(_OPS["i1e"])
_gammainc = _dispatch.binary(_OPS["gammainc"])
_gammaincc = _dispatch.binary(_OPS["gammaincc"])
_betainc = _functools.partial(_dispatch.call, _OPS["betainc"])
_betaincc = _functools.partial(_dispatch.call, _OPS["betaincc"])
_betaln = _dispatch.binary(_OPS["betaln"])
_chdtr = _dispatch.binary(_OPS["chdtr"])
_chdtrc = _dispatch.binary(_OPS["chdtrc"])
_stdtr = _dispatch.binary(_OPS["stdtr"])
_fdtr = _functools.partial(_dispatch.call, _OPS["fdtr"])
_fdtrc = _functools.partial(_dispatch.call, _OPS["fdtrc"])


def erf(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The error function."""
    return _into("erf", out, _erf(x))


def erfc(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 - erf(x), accurate for large x."""
    return _into("erfc", out, _erfc(x))


def erfcx(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """exp(x ** 2) * erfc(x), which does not underflow."""
    return _into("erfcx", out, _erfcx(x))


def erfinv(y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse of `erf`, from -1 to 1."""
    return _into("erfinv", out, _erfinv(y))


def erfcinv(y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse of `erfc`, from 0 to 2."""
    return _into("erfcinv", out, _erfcinv(y))


def ndtr(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The probability that a standard normal variable is below x."""
    return _into("ndtr", out, _ndtr(x))


def log_ndtr(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """log(ndtr(x)), accurate in both tails."""
    return _into("log_ndtr", out, _log_ndtr(x))


def ndtri(p: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse of `ndtr`."""
    return _into("ndtri", out, _ndtri(p))


def expit(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 / (1 + exp(-x))."""
    return _into("expit", out, _expit(x))


def log_expit(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """log(expit(x)), accurate in both tails."""
    return _into("log_expit", out, _log_expit(x))


def logit(p: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """log(p / (1 - p)), the inverse of `expit`."""
    return _into("logit", out, _logit(p))


def exprel(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """(exp(x) - 1) / x, which is 1 at 0."""
    return _into("exprel", out, _exprel(x))


def xlogy(x: ArrayLike, y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x * log(y), which is 0 where x is."""
    return _into("xlogy", out, _xlogy(x, y))


def xlog1py(x: ArrayLike, y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x * log1p(y), which is 0 where x is."""
    return _into("xlog1py", out, _xlog1py(x, y))


def entr(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """-x * log(x); 0 at 0, and -inf below."""
    return _into("entr", out, _entr(x))


def rel_entr(x: ArrayLike, y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """x * log(x / y); 0 where x is 0, and inf outside the domain."""
    return _into("rel_entr", out, _rel_entr(x, y))


def kl_div(x: ArrayLike, y: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """rel_entr(x, y) - x + y."""
    return _into("kl_div", out, _kl_div(x, y))


def boxcox(x: ArrayLike, lmbda: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """(x ** lmbda - 1) / lmbda, or log(x) where lmbda is 0."""
    return _into("boxcox", out, _boxcox(x, lmbda))


def boxcox1p(x: ArrayLike, lmbda: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """`boxcox` of 1 + x."""
    return _into("boxcox1p", out, _boxcox1p(x, lmbda))


def inv_boxcox(y: ArrayLike, lmbda: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse of `boxcox`."""
    return _into("inv_boxcox", out, _inv_boxcox(y, lmbda))


def inv_boxcox1p(y: ArrayLike, lmbda: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The inverse of `boxcox1p`."""
    return _into("inv_boxcox1p", out, _inv_boxcox1p(y, lmbda))


def gamma(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The gamma function. It is NaN at the negative integers."""
    return _into("gamma", out, _gamma(x))


def gammaln(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """log(abs(gamma(x)))."""
    return _into("gammaln", out, _gammaln(x))


def gammasgn(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The sign of gamma(x)."""
    return _into("gammasgn", out, _gammasgn(x))


def digamma(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The derivative of `gammaln`."""
    return _into("digamma", out, _digamma(x))


def i0(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The modified Bessel function of the first kind, of order 0."""
    return _into("i0", out, _i0(x))


def i1(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The modified Bessel function of the first kind, of order 1."""
    return _into("i1", out, _i1(x))


def i0e(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """exp(-abs(x)) * i0(x)."""
    return _into("i0e", out, _i0e(x))


def i1e(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """exp(-abs(x)) * i1(x)."""
    return _into("i1e", out, _i1e(x))


def gammainc(a: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The regularized lower incomplete gamma function."""
    return _into("gammainc", out, _gammainc(a, x))


def gammaincc(a: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 - gammainc(a, x), accurate where it is small."""
    return _into("gammaincc", out, _gammaincc(a, x))


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The regularized incomplete beta function."""
    return _into("betainc", out, _betainc(a, b, x))


def betaincc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 - betainc(a, b, x), accurate where it is small."""
    return _into("betaincc", out, _betaincc(a, b, x))


def betaln(a: ArrayLike, b: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The logarithm of the absolute value of the beta function."""
    return _into("betaln", out, _betaln(a, b))


def chdtr(v: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The probability that a chi-squared variable with v degrees of freedom is below x."""
    return _into("chdtr", out, _chdtr(v, x))


def chdtrc(v: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 - chdtr(v, x), accurate where it is small."""
    return _into("chdtrc", out, _chdtrc(v, x))


def stdtr(df: ArrayLike, t: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The probability that a variable of Student's distribution is below t."""
    return _into("stdtr", out, _stdtr(df, t))


def fdtr(dfn: ArrayLike, dfd: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The probability that a variable of the F distribution is below x."""
    return _into("fdtr", out, _fdtr(dfn, dfd, x))


def fdtrc(dfn: ArrayLike, dfd: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 - fdtr(dfn, dfd, x), accurate where it is small."""
    return _into("fdtrc", out, _fdtrc(dfn, dfd, x))
