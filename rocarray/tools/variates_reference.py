"""What array/variates.hip must draw: the published algorithms, one draw at a time.

Each takes an attempt's bits and gives a draw, or None to reject. They use the plain formulas, and
so serve for moderate parameters only.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rocarray.tools import philox
from rocarray.tools.case import Host


class Bits:
    """One attempt's four blocks, as words of `width` bits, and its half of a shared block."""

    def __init__(self, blocks: Host, width: int, shared: int) -> None:
        self.shared = shared
        self.width, self.halves = width, blocks.reshape(-1).tolist()
        self.words = blocks.reshape(-1).view(f"<u{width // 8}").tolist()

    def uniform(self, place: int) -> float:
        return float((self.words[place] + 0.5) / 2**self.width)

    def short_uniform(self, place: int) -> float:
        return float((self.halves[place] + 0.5) / 2**32)

    def signed(self, place: int) -> float:
        """In [-1/2, 1/2)."""
        return (self.uniform(place) + 0.5) % 1 - 0.5

    def normals(self, whole_turn: bool = False) -> list[float]:
        """Box and Muller's pair. Unless `whole_turn`, the third 32 bits are left for other use."""
        radius, turn = self.words[:2]
        if self.width == 64 and not whole_turn:
            turn = turn >> 32 << 32 | 1 << 31
        nbytes = self.width // 8
        words = np.array([radius, turn], f"u{nbytes}")
        return list(philox.normal(words, np.dtype(f"f{nbytes}")))


def _marsaglia_tsang(shape: float, x: float, u: float, boost: float) -> float | None:
    d = shape + (shape < 1) - 1 / 3
    v = (1 + x / math.sqrt(9 * d)) ** 3
    if v <= 0 or math.log(1 - u) > x * x / 2 + d - d * v + d * math.log(v):
        return None
    return d * v * (boost ** (1 / shape) if shape < 1 else 1.0)


def gamma(bits: Bits, shape: float) -> float | None:
    boost = bits.uniform(3 if bits.width == 32 else 2)
    return _marsaglia_tsang(shape, bits.normals()[0], bits.short_uniform(2), boost)


def beta(bits: Bits, a: float, b: float) -> float | None:
    x, y = (
        _marsaglia_tsang(shape, normal, bits.short_uniform(4 + n), bits.uniform(4 + n))
        for n, (shape, normal) in enumerate(zip((a, b), bits.normals(True), strict=True))
    )
    return None if x is None or y is None else x / (x + y)


def gumbel(bits: Bits, loc: float, scale: float) -> float:
    return loc - scale * math.log(-math.log(bits.uniform(0)))


def vonmises(bits: Bits, mu: float, kappa: float) -> float | None:
    x = bits.normals()[0]
    angle = x * math.pi / math.sqrt(4 * kappa)
    chance = math.exp(kappa * (math.cos(angle) - 1) + x * x / 2)
    if abs(angle) > math.pi or bits.short_uniform(2) > chance:
        return None
    return math.remainder(mu + angle, 2 * math.pi)


def _log_choose(n: float, k: float) -> float:
    if not 0 <= k <= n:
        return -math.inf
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _inverted(bits: Bits, log_chance: Callable[[int], float]) -> int:
    totals = itertools.accumulate(math.exp(log_chance(k)) for k in itertools.count())
    return next(k for k, total in enumerate(totals) if total > bits.shared / 2**64)


def _hormann(
    bits: Bits, a: float, b: float, c: float, height: float, log_chance: Callable[[int], float]
) -> int | None:
    u = bits.signed(0)
    margin = 0.5 - abs(u)
    k = math.floor((2 * a / margin + b) * u + c)
    if k < 0 or math.log(bits.uniform(1) * height / (a / margin**2 + b)) > log_chance(k):
        return None
    return k


def poisson(bits: Bits, mean: float) -> int | None:
    def log_chance(k: int) -> float:
        return k * math.log(mean) - mean - math.lgamma(k + 1)

    if mean < 20:
        return _inverted(bits, log_chance)
    b = 0.931 + 2.53 * math.sqrt(mean)
    return _hormann(
        bits, 0.02483 * b - 0.059, b, mean + 0.43, 1.1239 + 1.1328 / (b - 3.4), log_chance
    )


def binomial(bits: Bits, n: int, p: float) -> int | None:
    """For p up to 1/2."""

    def log_chance(k: int) -> float:
        return _log_choose(n, k) + k * math.log(p) + (n - k) * math.log1p(-p)

    if n * p < 20:
        return _inverted(bits, log_chance)
    deviation = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * deviation
    height = (2.83 + 5.1 / b) * deviation * math.exp(log_chance(math.floor((n + 1) * p)))
    return _hormann(bits, 0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5, height, log_chance)


def hypergeometric(bits: Bits, good: int, bad: int, taken: int) -> int | None:
    """For no more good items than bad ones, and a sample of half of them at most."""

    def log_weight(k: int) -> float:
        return _log_choose(good, k) + _log_choose(bad, taken - k)

    total = good + bad
    mean = taken * good / total
    variance = mean * bad / total * (total - taken) / (total - 1)
    width = math.sqrt(8 / math.e * (variance + 0.5)) + 3 - 2 * math.sqrt(3 / math.e)
    u, mode = bits.uniform(0), (taken + 1) * (good + 1) // (total + 2)
    k = math.floor(mean + 0.5 + width * bits.signed(1) / u)
    return k if 2 * math.log(u) <= log_weight(k) - log_weight(mode) else None


def zipf(bits: Bits, a: float) -> int | None:
    x = math.floor(bits.uniform(0) ** (-1 / (a - 1)))
    t, b = (1 + 1 / x) ** (a - 1), 2 ** (a - 1)
    return x if bits.uniform(1) * x * (t - 1) / (b - 1) <= t / b else None


def draws(
    law: Callable[..., Any], seed: int, size: int, width: int, parameters: Sequence[Any]
) -> Host:
    """A new generator's first `size` draws. Each parameter is a number, or `size` of them."""

    @functools.cache
    def blocks(attempt: int) -> Host:
        parts = [philox.words(seed, 4, 0, 4 * size, 4 * attempt + part) for part in range(4)]
        return np.stack([each.reshape(size, 4) for each in parts], axis=1)

    def bits(element: int, attempt: int) -> Bits:
        shared = blocks(attempt)[element // 2, 1].view("<u8")[element % 2]
        return Bits(blocks(attempt)[element], width, int(shared))

    def draw(element: int, *given: Any) -> Any:
        tries = (law(bits(element, n), *given) for n in itertools.count())
        return next(each for each in tries if each is not None)

    columns = [np.broadcast_to(each, size).tolist() for each in parameters]
    return np.array(list(map(draw, range(size), *columns)))
