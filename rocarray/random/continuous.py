"""The continuous distributions."""

from __future__ import annotations

from typing import Any, Literal

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.terms import Term, cast
from rocarray.ir.dtypes import DTypeLike, float64, int64
from rocarray.ir.expr import Formula
from rocarray.ir.layout import Shape
from rocarray.random import distributions
from rocarray.random.call import Call, Draws, Parameter, Size
from rocarray.random.discrete import MAX_POISSON_MEAN

#: x1 plus x2, a Poisson draw of mean x3. Past x4, the largest mean that can be drawn, Poisson's law
#: is normal, and a draw for that mean is stretched.
_MIXED_SHAPE = Formula("mixed_shape", "x1 + (x3 <= x4 ? x2 : x3 * (1 + (x2 - x4) / sqrt(x3 * x4)))")


class Continuous(Draws):
    def random(
        self, size: Size = None, dtype: DTypeLike = float64, out: ROCArray | None = None
    ) -> ROCArray:
        """Uniform floats in [0, 1): multiples of 2^-53, or of 2^-24 in float32."""
        return distributions.plain(self._call("random", dtype, out), "uniform", size, out)

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike = float64, out: ROCArray | None = None
    ) -> ROCArray:
        """Normal floats of mean 0 and variance 1. They reach 9.4, or 6.7 in float32."""
        return distributions.plain(self._call("standard_normal", dtype, out), "normal", size, out)

    def standard_exponential(
        self,
        size: Size = None,
        dtype: DTypeLike = float64,
        method: Literal["zig", "inv"] = "zig",
        out: ROCArray | None = None,
    ) -> ROCArray:
        """Exponential floats of mean 1. Both methods invert the distribution function."""
        if method not in ("zig", "inv"):
            raise ValueError(f"standard_exponential: method must be 'zig' or 'inv', not {method!r}")
        call = self._call("standard_exponential", dtype, out)
        return distributions.plain(call, "exponential", size, out)

    def standard_gamma(
        self,
        shape: Parameter,
        size: Size = None,
        dtype: DTypeLike = float64,
        out: ROCArray | None = None,
    ) -> ROCArray:
        """Gamma floats of scale 1."""
        call = self._call("standard_gamma", dtype, shape, out)
        k = call.non_negative("shape", shape)
        return distributions.standard(call, size, out, lambda x: call.fill(x, "gamma", k, 1.0), k)

    def uniform(
        self,
        low: Parameter = 0.0,
        high: Parameter = 1.0,
        size: Size = None,
        dtype: DTypeLike = float64,
    ) -> ROCArray:
        """`low + (high - low) * random()`. Rounding can make that equal `high`."""
        call = self._call("uniform", dtype, low, high)
        return distributions.uniform(call, low, high, size, rising=not self._is_legacy)

    def normal(
        self,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        size: Size = None,
        dtype: DTypeLike = float64,
    ) -> ROCArray:
        """`loc + scale * standard_normal()`."""
        call = self._call("normal", dtype, loc, scale)
        return distributions.with_scale(call, "normal", loc, scale, size)

    def exponential(
        self, scale: Parameter = 1.0, size: Size = None, dtype: DTypeLike = float64
    ) -> ROCArray:
        """`scale * standard_exponential()`."""
        call = self._call("exponential", dtype, scale)
        return distributions.with_scale(call, "exponential", 0.0, scale, size)

    def gamma(
        self,
        shape: Parameter,
        scale: Parameter = 1.0,
        size: Size = None,
        dtype: DTypeLike = float64,
    ) -> ROCArray:
        """`scale * standard_gamma(shape)`."""
        call = self._call("gamma", dtype, shape, scale)
        k, factor = call.non_negative("shape", shape), call.non_negative("scale", scale)
        return call.reals("gamma", size, k, factor)

    def beta(
        self, a: Parameter, b: Parameter, size: Size = None, dtype: DTypeLike = float64
    ) -> ROCArray:
        """Draws in [0, 1] with a density proportional to x^(a-1) (1-x)^(b-1)."""
        call = self._call("beta", dtype, a, b)
        return call.reals("beta", size, call.positive("a", a), call.positive("b", b))

    def chisquare(self, df: Parameter, size: Size = None, dtype: DTypeLike = float64) -> ROCArray:
        """Chi-square draws with `df` degrees of freedom."""
        call = self._call("chisquare", dtype, df)
        return call.reals("gamma", size, call.positive("df", df) / 2, 2.0)

    def noncentral_chisquare(
        self, df: Parameter, nonc: Parameter, size: Size = None, dtype: DTypeLike = float64
    ) -> ROCArray:
        """Sums of the squares of `df` normal draws, whose squared means add up to `nonc`."""
        call = self._call("noncentral_chisquare", dtype, df, nonc)
        half, shift = call.positive("df", df) / 2, call.non_negative("nonc", nonc)
        mixed = _mixed_shape(call, call.shape(size, (half, shift)), half, shift)
        return call.reals("gamma", size, mixed, 2.0)

    def f(
        self, dfnum: Parameter, dfden: Parameter, size: Size = None, dtype: DTypeLike = float64
    ) -> ROCArray:
        """Ratios of two chi-square draws, each over its degrees of freedom."""
        call = self._call("f", dtype, dfnum, dfden)
        top, bottom = call.positive("dfnum", dfnum) / 2, call.positive("dfden", dfden) / 2
        return call.reals("f", size, top, bottom, top)

    def noncentral_f(
        self,
        dfnum: Parameter,
        dfden: Parameter,
        nonc: Parameter,
        size: Size = None,
        dtype: DTypeLike = float64,
    ) -> ROCArray:
        """`f`, with a noncentral chi-square draw as the numerator."""
        call = self._call("noncentral_f", dtype, dfnum, dfden, nonc)
        top, bottom = call.positive("dfnum", dfnum) / 2, call.positive("dfden", dfden) / 2
        shift = call.non_negative("nonc", nonc)
        mixed = _mixed_shape(call, call.shape(size, (top, bottom, shift)), top, shift)
        return call.reals("f", size, mixed, bottom, top)

    def standard_t(self, df: Parameter, size: Size = None, dtype: DTypeLike = float64) -> ROCArray:
        """Student's t with `df` degrees of freedom."""
        call = self._call("standard_t", dtype, df)
        return call.reals("student", size, 0.5, call.positive("df", df) / 2, 0.5)

    def standard_cauchy(self, size: Size = None, dtype: DTypeLike = float64) -> ROCArray:
        """Cauchy draws of median 0 and scale 1."""
        call = self._call("standard_cauchy", dtype)
        return call.reals("cauchy", size, 0.0)

    def laplace(
        self,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        size: Size = None,
        dtype: DTypeLike = float64,
    ) -> ROCArray:
        """Double exponential draws around `loc`."""
        call = self._call("laplace", dtype, loc, scale)
        return call.reals("laplace", size, call.real("loc", loc), call.non_negative("scale", scale))

    def logistic(
        self,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        size: Size = None,
        dtype: DTypeLike = float64,
    ) -> ROCArray:
        """Logistic draws around `loc`."""
        call = self._call("logistic", dtype, loc, scale)
        return call.reals(
            "logistic", size, call.real("loc", loc), call.non_negative("scale", scale)
        )

    def gumbel(
        self,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        size: Size = None,
        dtype: DTypeLike = float64,
    ) -> ROCArray:
        """Draws from Gumbel's distribution of maxima, whose mode is `loc`."""
        call = self._call("gumbel", dtype, loc, scale)
        return call.reals("gumbel", size, call.real("loc", loc), call.non_negative("scale", scale))

    def lognormal(
        self,
        mean: Parameter = 0.0,
        sigma: Parameter = 1.0,
        size: Size = None,
        dtype: DTypeLike = float64,
    ) -> ROCArray:
        """Draws whose logarithm is normal, with that mean and standard deviation."""
        call = self._call("lognormal", dtype, mean, sigma)
        center, spread = call.real("mean", mean), call.non_negative("sigma", sigma)
        return call.reals("lognormal", size, center, spread)

    def pareto(self, a: Parameter, size: Size = None, dtype: DTypeLike = float64) -> ROCArray:
        """Lomax's draws, from 0 up. Add 1 for the classical Pareto distribution."""
        call = self._call("pareto", dtype, a)
        return call.reals("pareto", size, call.positive("a", a))

    def power(self, a: Parameter, size: Size = None, dtype: DTypeLike = float64) -> ROCArray:
        """Draws in [0, 1] with the density a x^(a-1)."""
        call = self._call("power", dtype, a)
        return call.reals("power", size, call.positive("a", a))

    def rayleigh(
        self, scale: Parameter = 1.0, size: Size = None, dtype: DTypeLike = float64
    ) -> ROCArray:
        """Lengths of vectors of two normal draws, of standard deviation `scale`."""
        call = self._call("rayleigh", dtype, scale)
        return call.reals("rayleigh", size, call.non_negative("scale", scale))

    def weibull(self, a: Parameter, size: Size = None, dtype: DTypeLike = float64) -> ROCArray:
        """Weibull draws of shape `a` and scale 1."""
        call = self._call("weibull", dtype, a)
        return call.reals("weibull", size, call.non_negative("a", a))

    def wald(
        self, mean: Parameter, scale: Parameter, size: Size = None, dtype: DTypeLike = float64
    ) -> ROCArray:
        """Inverse Gaussian draws."""
        call = self._call("wald", dtype, mean, scale)
        return call.reals("wald", size, call.positive("mean", mean), call.positive("scale", scale))

    def vonmises(
        self, mu: Parameter, kappa: Parameter, size: Size = None, dtype: DTypeLike = float64
    ) -> ROCArray:
        """Angles in [-pi, pi] around `mu`, with the concentration `kappa`."""
        call = self._call("vonmises", dtype, mu, kappa)
        center, concentration = call.real("mu", mu), call.non_negative("kappa", kappa)
        return call.reals("vonmises", size, center, concentration)

    def triangular(
        self,
        left: Parameter,
        mode: Parameter,
        right: Parameter,
        size: Size = None,
        dtype: DTypeLike = float64,
    ) -> ROCArray:
        """Draws whose density rises in a line from `left` to `mode`, and falls to `right`."""
        call = self._call("triangular", dtype, left, mode, right)
        a, b, c = call.real("left", left), call.real("mode", mode), call.real("right", right)
        call.shape(size, (a, b, c))
        call.forbid((a > b) | (b > c) | (a == c), "it needs left <= mode <= right and left < right")
        return call.reals("triangular", size, a, b, c)


def _mixed_shape(call: Call, shape: Shape, half_df: Any, nonc: Any) -> ROCArray:
    """Half a noncentral chi-square draw is a gamma draw with this random shape."""
    mean = nonc / 2
    counts = cast(call.draws("poisson", shape, int64, mean), float64)
    x1, x3, x4 = (call.leaf(x, float64) for x in (half_df, mean, MAX_POISSON_MEAN))
    value = Term(_MIXED_SHAPE, float64, (x1, counts, x3, x4))
    return evaluation.compute(call.operation, call.device, value, shape, row_major=True)
