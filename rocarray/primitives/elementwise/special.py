"""The rows of `rocarray.special`. docs/special.md says where a bound is wider."""

from __future__ import annotations

import functools
from typing import Any

from rocarray.primitives.elementwise.op import Op


def _in_scipy(name: str, *arguments: Any) -> Any:
    import scipy.special

    return getattr(scipy.special, name)(*arguments)


def _row(
    name: str, arguments: str, code: str, ulps: int, doc: str, header: str = "special.h"
) -> Op:
    names, reference = tuple(arguments.split()), functools.partial(_in_scipy, name)
    return Op(
        name,
        len(names),
        {"f": code},
        reference,
        doc,
        ulps,
        widens="float64",
        header=header,
        namespace="special",
        arguments=names,
    )


_integral = functools.partial(_row, header="special_integrals.h")

# fmt: off
ROWS = (
    _row("erf", "x", "erf(x1)", 4, "The error function."),
    _row("erfc", "x", "erfc(x1)", 8, "1 - erf(x), accurate for large x."),
    _row("erfcx", "x", "erfcx(x1)", 8, "exp(x ** 2) * erfc(x), which does not underflow."),
    _row("erfinv", "y", "erfinv(x1)", 8, "The inverse of `erf`, from -1 to 1."),
    _row("erfcinv", "y", "erfcinv(x1)", 8, "The inverse of `erfc`, from 0 to 2."),
    _row("ndtr", "x", "ndtr(x1)", 8, "The probability that a standard normal variable is below x."),
    _row("log_ndtr", "x", "log_ndtr(x1)", 8, "log(ndtr(x)), accurate in both tails."),
    _row("ndtri", "p", "ndtri(x1)", 8, "The inverse of `ndtr`."),
    _row("expit", "x", "sigmoid(x1)", 4, "1 / (1 + exp(-x))."),
    _row("log_expit", "x", "log_expit(x1)", 4, "log(expit(x)), accurate in both tails."),
    _row("logit", "p", "logit(x1)", 4, "log(p / (1 - p)), the inverse of `expit`."),
    _row("exprel", "x", "exprel(x1)", 4, "(exp(x) - 1) / x, which is 1 at 0."),
    _row("xlogy", "x y", "xlogy(x1, x2)", 4, "x * log(y), which is 0 where x is."),
    _row("xlog1py", "x y", "xlog1py(x1, x2)", 4, "x * log1p(y), which is 0 where x is."),
    _row("entr", "x", "entr(x1)", 4, "-x * log(x); 0 at 0, and -inf below."),
    _row("rel_entr", "x y", "rel_entr(x1, x2)", 4,
         "x * log(x / y); 0 where x is 0, and inf outside the domain."),
    _row("kl_div", "x y", "kl_div(x1, x2)", 8, "rel_entr(x, y) - x + y."),
    _row("boxcox", "x lmbda", "box_cox(log(x1), x2)", 8,
         "(x ** lmbda - 1) / lmbda, or log(x) where lmbda is 0."),
    _row("boxcox1p", "x lmbda", "box_cox(log1p(x1), x2)", 8, "`boxcox` of 1 + x."),
    _row("inv_boxcox", "y lmbda", "exp(box_cox_logarithm(x1, x2))", 8, "The inverse of `boxcox`."),
    _row("inv_boxcox1p", "y lmbda", "expm1(box_cox_logarithm(x1, x2))", 8,
         "The inverse of `boxcox1p`."),
    _row("gamma", "x", "gamma(x1)", 16, "The gamma function. It is NaN at the negative integers."),
    _row("gammaln", "x", "gammaln(x1)", 16, "log(abs(gamma(x)))."),
    _row("gammasgn", "x", "gammasgn(x1)", 4, "The sign of gamma(x)."),
    _row("digamma", "x", "digamma(x1)", 16, "The derivative of `gammaln`."),
    _row("i0", "x", "bessel_i<0, false>(x1)", 8,
         "The modified Bessel function of the first kind, of order 0."),
    _row("i1", "x", "bessel_i<1, false>(x1)", 8,
         "The modified Bessel function of the first kind, of order 1."),
    _row("i0e", "x", "bessel_i<0, true>(x1)", 8, "exp(-abs(x)) * i0(x)."),
    _row("i1e", "x", "bessel_i<1, true>(x1)", 8, "exp(-abs(x)) * i1(x)."),

    _integral("gammainc", "a x", "incomplete_gamma(x1, x2).lower", 32,
              "The regularized lower incomplete gamma function."),
    _integral("gammaincc", "a x", "incomplete_gamma(x1, x2).upper", 32,
              "1 - gammainc(a, x), accurate where it is small."),
    _integral("betainc", "a b x", "incomplete_beta(x1, x2, x3).lower", 64,
              "The regularized incomplete beta function."),
    _integral("betaincc", "a b x", "incomplete_beta(x1, x2, x3).upper", 64,
              "1 - betainc(a, b, x), accurate where it is small."),
    _integral("betaln", "a b", "betaln(x1, x2)", 16,
              "The logarithm of the absolute value of the beta function."),
    _integral("chdtr", "v x", "chi_squared(x1, x2).lower", 32,
              "The probability that a chi-squared variable with v degrees of freedom is below x."),
    _integral("chdtrc", "v x", "chi_squared(x1, x2).upper", 32,
              "1 - chdtr(v, x), accurate where it is small."),
    _integral("stdtr", "df t", "student(x1, x2)", 64,
              "The probability that a variable of Student's distribution is below t."),
    _integral("fdtr", "dfn dfd x", "fisher(x1, x2, x3).lower", 64,
              "The probability that a variable of the F distribution is below x."),
    _integral("fdtrc", "dfn dfd x", "fisher(x1, x2, x3).upper", 64,
              "1 - fdtr(dfn, dfd, x), accurate where it is small."),
)
# fmt: on
