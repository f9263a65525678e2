"""The incomplete gamma and beta functions, and the distributions that they give."""

from __future__ import annotations

import functools

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.special.applying import apply

_apply = functools.partial(apply, header="special_integrals.h")


def gammainc(a: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The regularized lower incomplete gamma function."""
    return _apply("gammainc", "incomplete_gamma(x1, x2).lower", out, a, x)


def gammaincc(a: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 - gammainc(a, x), accurate where it is small."""
    return _apply("gammaincc", "incomplete_gamma(x1, x2).upper", out, a, x)


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The regularized incomplete beta function."""
    return _apply("betainc", "incomplete_beta(x1, x2, x3).lower", out, a, b, x)


def betaincc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 - betainc(a, b, x), accurate where it is small."""
    return _apply("betaincc", "incomplete_beta(x1, x2, x3).upper", out, a, b, x)


def betaln(a: ArrayLike, b: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The logarithm of the absolute value of the beta function."""
    return _apply("betaln", "betaln(x1, x2)", out, a, b)


def chdtr(v: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The probability that a chi-squared variable with v degrees of freedom is below x."""
    return _apply("chdtr", "chi_squared(x1, x2).lower", out, v, x)


def chdtrc(v: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 - chdtr(v, x), accurate where it is small."""
    return _apply("chdtrc", "chi_squared(x1, x2).upper", out, v, x)


def stdtr(df: ArrayLike, t: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The probability that a variable of Student's distribution is below t."""
    return _apply("stdtr", "student(x1, x2)", out, df, t)


def fdtr(dfn: ArrayLike, dfd: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The probability that a variable of the F distribution is below x."""
    return _apply("fdtr", "fisher(x1, x2, x3).lower", out, dfn, dfd, x)


def fdtrc(dfn: ArrayLike, dfd: ArrayLike, x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """1 - fdtr(dfn, dfd, x), accurate where it is small."""
    return _apply("fdtrc", "fisher(x1, x2, x3).upper", out, dfn, dfd, x)
