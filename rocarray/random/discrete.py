"""The discrete distributions."""

from __future__ import annotations

import math

import numpy as np

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike, float64, int64
from rocarray.primitives.variates import SEARCHED_MEAN
from rocarray.random.call import Call, Draws, Parameter, Size
from rocarray.random.source import TABLED

#: NumPy's limit: ten standard deviations under the largest int64.
MAX_POISSON_MEAN = 9.223372006484771e18
#: Two such counts add up to an int64.
MAX_ITEMS = 2**62 - 1
#: From this many draws on, making a table pays. The draws are the same.
_TABLED_SIZE = 1 << 16


class Discrete(Draws):
    def poisson(
        self, lam: Parameter = 1.0, size: Size = None, dtype: DTypeLike = int64
    ) -> ROCArray:
        """Counts of events, with the mean `lam`."""
        call = self._call("poisson", dtype, lam)
        mean = call.double("lam", lam)
        call.require((mean >= 0) & (mean <= MAX_POISSON_MEAN), "lam must be from 0 to 9.2e18")
        if isinstance(mean, float) and _has_table(call, size, mean):
            return _tabled(call, size, (math.exp(-mean), mean, 0, 1), 0, 1)
        return call.counts("poisson", size, mean)

    def binomial(
        self, n: Parameter, p: Parameter, size: Size = None, dtype: DTypeLike = int64
    ) -> ROCArray:
        """Successes in `n` trials, each with the chance `p`."""
        call = self._call("binomial", dtype, n, p)
        trials, chance = call.whole("n", n), call.double("p", p)
        call.require((chance >= 0) & (chance <= 1), "p must be in [0, 1]")
        if isinstance(trials, int) and isinstance(chance, float):
            rarer = min(chance, 1 - chance)
            if _has_table(call, size, trials * rarer):
                ends = (trials, -1) if chance > 0.5 else (0, 1)
                at_zero = math.exp(trials * math.log1p(-rarer))
                return _tabled(call, size, (at_zero, trials, 1, rarer / (1 - rarer)), *ends)
        return call.counts("binomial", size, trials, chance)

    def negative_binomial(
        self, n: Parameter, p: Parameter, size: Size = None, dtype: DTypeLike = int64
    ) -> ROCArray:
        """Failures before `n` successes, each with the chance `p`. `n` need not be whole."""
        call = self._call("negative_binomial", dtype, n, p)
        successes, chance = call.double("n", n), call.double("p", p)
        shape = call.shape(size, (successes, chance))
        call.require(successes > 0, "n must be positive")
        call.require((chance > 0) & (chance <= 1), "p must be in (0, 1]")
        with np.errstate(all="ignore"):
            odds = (1 - chance) / chance
            reach = odds * (successes + 10 * successes**0.5)
        call.forbid(
            reach > MAX_POISSON_MEAN, "n is too large or p too small for a count to fit int64"
        )
        return call.counts("poisson", size, call.draws("gamma", shape, float64, successes, odds))

    def geometric(self, p: Parameter, size: Size = None, dtype: DTypeLike = int64) -> ROCArray:
        """Trials up to and with the first success, each with the chance `p`."""
        call = self._call("geometric", dtype, p)
        chance = call.double("p", p)
        call.require((chance > 0) & (chance <= 1), "p must be in (0, 1]")
        return call.counts("geometric", size, chance)

    def hypergeometric(
        self,
        ngood: Parameter,
        nbad: Parameter,
        nsample: Parameter,
        size: Size = None,
        dtype: DTypeLike = int64,
    ) -> ROCArray:
        """Good items among `nsample` that are taken without replacement."""
        call = self._call("hypergeometric", dtype, ngood, nbad, nsample)
        good, bad = call.whole("ngood", ngood), call.whole("nbad", nbad)
        taken = call.whole("nsample", nsample)
        call.shape(size, (good, bad, taken))
        call.forbid(
            (good > MAX_ITEMS) | (bad > MAX_ITEMS), "ngood and nbad must be less than 2**62"
        )
        call.forbid(taken > good + bad, "nsample must not be more than ngood + nbad")
        if self._is_legacy:
            call.forbid(taken < 1, "nsample must be 1 or more")
        return call.counts("hypergeometric", size, good, bad, taken)

    def logseries(self, p: Parameter, size: Size = None, dtype: DTypeLike = int64) -> ROCArray:
        """Counts k from 1 up, with chances proportional to p^k / k."""
        call = self._call("logseries", dtype, p)
        ratio = call.double("p", p)
        call.require((ratio >= 0) & (ratio < 1), "p must be in [0, 1)")
        return call.counts("logseries", size, ratio)

    def zipf(self, a: Parameter, size: Size = None, dtype: DTypeLike = int64) -> ROCArray:
        """Counts k from 1 to 2^63 - 1, with chances proportional to k^-a."""
        call = self._call("zipf", dtype, a)
        exponent = call.double("a", a)
        call.require(exponent > 1, "a must be greater than 1")
        return call.counts("zipf", size, exponent)


def _has_table(call: Call, size: Size, mean: float) -> bool:
    is_large = math.prod(call.shape(size)) >= _TABLED_SIZE
    return is_large and mean < SEARCHED_MEAN and dtypes.kind(call.dtype) != "f"


def _tabled(call: Call, size: Size, law: tuple[float, ...], first: int, sign: int) -> ROCArray:
    out = storage.new_array(call.operation, call.device, call.dtype, call.shape(size))
    bind(TABLED.named(call.operation), (out,), call.source, law, first, sign)
    return out
