"""The rows of `rocarray.special`. docs/special.md says where a bound is wider."""

from __future__ import annotations

import functools
from typing import Any

from rocarray.primitives.elementwise.op import Op


def _in_scipy(name: str, *arguments: Any) -> Any:
    import scipy.special

    return getattr(scipy.special, name)(*arguments)


def _row(
    name: str,
    arguments: str,
    code: str,
    ulps: int,
    doc: str,
    header: str = "special.h",
    *,
    pullback: str,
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
        pullback=pullback,
    )


_integral = functools.partial(_row, header="special_integrals.h")

# fmt: off
ROWS = (
    _row("erf", "x", "erf(x1)", 4, "The error function.",
         pullback="g * (2 / ROOT_PI * exp(-(x1**2)))"),
    _row("erfc", "x", "erfc(x1)", 8, "1 - erf(x), accurate for large x.",
         pullback="g * (-2 / ROOT_PI * exp(-(x1**2)))"),
    _row("erfcx", "x", "erfcx(x1)", 8, "exp(x ** 2) * erfc(x), which does not underflow.",
         pullback="g * erfcx_slope(x1)"),
    _row("erfinv", "y", "erfinv(x1)", 8, "The inverse of `erf`, from -1 to 1.",
         pullback="g * (ROOT_PI / 2 * exp(y**2))"),
    _row("erfcinv", "y", "erfcinv(x1)", 8, "The inverse of `erfc`, from 0 to 2.",
         pullback="g * (-ROOT_PI / 2 * exp(y**2))"),
    _row("ndtr", "x", "ndtr(x1)", 8, "The probability that a standard normal variable is below x.",
         pullback="g * normal(x1)"),
    _row("log_ndtr", "x", "log_ndtr(x1)", 8, "log(ndtr(x)), accurate in both tails.",
         pullback="g * (2**0.5 / ROOT_PI / erfcx(x1 * -(0.5**0.5)))"),
    _row("ndtri", "p", "ndtri(x1)", 8, "The inverse of `ndtr`.", pullback="g / normal(y)"),
    _row("expit", "x", "sigmoid(x1)", 4, "1 / (1 + exp(-x)).", pullback="g * (y * expit(-x1))"),
    _row("log_expit", "x", "log_expit(x1)", 4, "log(expit(x)), accurate in both tails.",
         pullback="g * expit(-x1)"),
    _row("logit", "p", "logit(x1)", 4, "log(p / (1 - p)), the inverse of `expit`.",
         pullback="g / (x1 * (1 - x1))"),
    _row("exprel", "x", "exprel(x1)", 4, "(exp(x) - 1) / x, which is 1 at 0.",
         pullback="g * exprel_slope(x1)"),
    _row("xlogy", "x y", "xlogy(x1, x2)", 4, "x * log(y), which is 0 where x is.",
         pullback="where((x1 == 0) & (x2 <= 0), 0, g * log(x2)), where((x1 == 0) & (x2 == 0), 0,"
                  " g * (x1 / x2))"),
    _row("xlog1py", "x y", "xlog1py(x1, x2)", 4, "x * log1p(y), which is 0 where x is.",
         pullback="where((x1 == 0) & (x2 <= -1), 0, g * log1p(x2)), where((x1 == 0) & (x2 == "
                  "-1), 0, g * (x1 / (1 + x2)))"),
    _row("entr", "x", "entr(x1)", 4, "-x * log(x); 0 at 0, and -inf below.",
         pullback="-g * (1 + log(x1))"),
    _row("rel_entr", "x y", "rel_entr(x1, x2)", 4,
         "x * log(x / y); 0 where x is 0, and inf outside the domain.",
         pullback="g * (1 + log(x1 / x2)), where((x1 == 0) & (x2 == 0), 0, -g * (x1 / x2))"),
    _row("kl_div", "x y", "kl_div(x1, x2)", 8, "rel_entr(x, y) - x + y.",
         pullback="g * log(x1 / x2), where((x1 == 0) & (x2 == 0), g, g * (1 - x1 / x2))"),
    _row("boxcox", "x lmbda", "box_cox(log(x1), x2)", 8,
         "(x ** lmbda - 1) / lmbda, or log(x) where lmbda is 0.",
         pullback="g * x1 ** (x2 - 1), g * log(x1) ** 2 * exprel_slope(x2 * log(x1))"),
    _row("boxcox1p", "x lmbda", "box_cox(log1p(x1), x2)", 8, "`boxcox` of 1 + x.",
         pullback="g * (1 + x1) ** (x2 - 1), g * log1p(x1) ** 2 * exprel_slope(x2 * log1p(x1))"),
    _row("inv_boxcox", "y lmbda", "exp(box_cox_logarithm(x1, x2))", 8, "The inverse of `boxcox`.",
         pullback="(h := g * y / (1 + x1 * x2)), -h * log(y) ** 2 * exprel_slope(x2 * log(y))"),
    _row("inv_boxcox1p", "y lmbda", "expm1(box_cox_logarithm(x1, x2))", 8,
         "The inverse of `boxcox1p`.",
         pullback="(h := g * (1 + y) / (1 + x1 * x2)), -h * log1p(y) ** 2 * exprel_slope(x2 * "
                  "log1p(y))"),
    _row("gamma", "x", "gamma(x1)", 16, "The gamma function. It is NaN at the negative integers.",
         pullback="g * (y * digamma(x1))"),
    _row("gammaln", "x", "gammaln(x1)", 16, "log(abs(gamma(x))).", pullback="g * digamma(x1)"),
    _row("gammasgn", "x", "gammasgn(x1)", 4, "The sign of gamma(x).", pullback="0"),
    _row("digamma", "x", "digamma(x1)", 16, "The derivative of `gammaln`.",
         pullback="g * trigamma(x1)"),
    _row("i0", "x", "bessel_i<0, false>(x1)", 8,
         "The modified Bessel function of the first kind, of order 0.", pullback="g * i1(x1)"),
    _row("i1", "x", "bessel_i<1, false>(x1)", 8,
         "The modified Bessel function of the first kind, of order 1.",
         pullback="g * where(x1 == 0, 0.5, i0(x1) - y / x1)"),
    _row("i0e", "x", "bessel_i<0, true>(x1)", 8, "exp(-abs(x)) * i0(x).",
         pullback="g * (i1e(x1) - sign(x1) * y)"),
    _row("i1e", "x", "bessel_i<1, true>(x1)", 8, "exp(-abs(x)) * i1(x).",
         pullback="g * where(x1 == 0, 0.5, i0e(x1) - y / x1 - sign(x1) * y)"),

    _integral("gammainc", "a x", "incomplete_gamma(x1, x2).lower", 32,
              "The regularized lower incomplete gamma function.",
              pullback="None, g * exp(xlogy(x1 - 1, x2) - x2 - gammaln(x1))"),
    _integral("gammaincc", "a x", "incomplete_gamma(x1, x2).upper", 32,
              "1 - gammainc(a, x), accurate where it is small.",
              pullback="None, -g * exp(xlogy(x1 - 1, x2) - x2 - gammaln(x1))"),
    _integral("betainc", "a b x", "incomplete_beta(x1, x2, x3).lower", 64,
              "The regularized incomplete beta function.",
              pullback="None, None, g * exp(xlogy(x1 - 1, x3) + xlog1py(x2 - 1, -x3) - "
                       "betaln(x1, x2))"),
    _integral("betaincc", "a b x", "incomplete_beta(x1, x2, x3).upper", 64,
              "1 - betainc(a, b, x), accurate where it is small.",
              pullback="None, None, -g * exp(xlogy(x1 - 1, x3) + xlog1py(x2 - 1, -x3) - "
                       "betaln(x1, x2))"),
    _integral("betaln", "a b", "betaln(x1, x2)", 16,
              "The logarithm of the absolute value of the beta function.",
              pullback="g * (digamma(x1) - digamma(x1 + x2)), g * (digamma(x2) - digamma(x1 + "
                       "x2))"),
    _integral("chdtr", "v x", "chi_squared(x1, x2).lower", 32,
              "The probability that a chi-squared variable with v degrees of freedom is below x.",
              pullback="None, g / 2 * exp(xlogy(x1 / 2 - 1, x2 / 2) - x2 / 2 - gammaln(x1 / 2))"),
    _integral("chdtrc", "v x", "chi_squared(x1, x2).upper", 32,
              "1 - chdtr(v, x), accurate where it is small.",
              pullback="None, -g / 2 * exp(xlogy(x1 / 2 - 1, x2 / 2) - x2 / 2 - gammaln(x1 / 2))"),
    _integral("stdtr", "df t", "student(x1, x2)", 64,
              "The probability that a variable of Student's distribution is below t.",
              pullback="None, g * exp(-(x1 + 1) / 2 * log1p(x2**2 / x1) - betaln(x1 / 2, 0.5)) /"
                       " sqrt(x1)"),
    _integral("fdtr", "dfn dfd x", "fisher(x1, x2, x3).lower", 64,
              "The probability that a variable of the F distribution is below x.",
              pullback="None, None, g * (r := x1 / x2) * exp(xlogy(x1 / 2 - 1, r * x3) - (x1 + "
                       "x2) / 2 * log1p(r * x3) - betaln(x1 / 2, x2 / 2))"),
    _integral("fdtrc", "dfn dfd x", "fisher(x1, x2, x3).upper", 64,
              "1 - fdtr(dfn, dfd, x), accurate where it is small.",
              pullback="None, None, -g * (r := x1 / x2) * exp(xlogy(x1 / 2 - 1, r * x3) - (x1 + "
                       "x2) / 2 * log1p(r * x3) - betaln(x1 / 2, x2 / 2))"),
)
# fmt: on
