"""The incomplete gamma and beta functions against mpmath, for parameters of every size.

`python -m tests.special_sweep COUNT SEED` prints each function's worst point.
"""

import functools
import sys

import mpmath as mp
import numpy as np

import rocarray as xp

#: Each gives the lower tail, and its twin, if it has one, the upper.
TWINS = {
    "gammainc": "gammaincc",
    "chdtr": "chdtrc",
    "betainc": "betaincc",
    "fdtr": "fdtrc",
    "stdtr": None,
}
#: Up to this parameter a series is short enough. Beyond it the density is a smooth bell.
_SERIES = 300
#: This far past its mean, the tail of such a distribution is below every float64.
_FAR = 3000


@functools.cache
def _nodes():
    with mp.workdps(30):
        return mp.calculus.quadrature.GaussLegendre(mp.mp).calc_nodes(4, 100)


def _bell_tails(log_density, at, slope, deviation):
    """Integrates a log-concave density away from its peak, in panels of doubling width."""
    if log_density(at) < -1200:
        tail = mp.mpf(0)
    else:
        step = -mp.sign(slope or 1) / (abs(slope) + 1 / deviation)
        tail = abs(step) * mp.fsum(
            weight * half * mp.exp(log_density(at + step * (middle + half * node)))
            for middle, half in ((2, 2), (10, 6), (40, 24))
            for node, weight in _nodes()
        )
    return (tail, 1 - tail) if slope >= 0 else (1 - tail, tail)


def _with_complement(lower):
    """Both tails, with as many more digits as the subtraction takes."""
    for digits in (0, 90, 340):
        with mp.extradps(digits):
            found = lower()
            if 1 - found > mp.mpf(10) ** (-digits - 15):
                return found, 1 - found
    return found, mp.mpf(0)


def gamma_tails(a, x):
    if a > _SERIES:
        scale = mp.loggamma(a)
        return _bell_tails(lambda t: a * t - mp.exp(t) - scale, mp.log(x), a - x, a**-0.5)
    if x > _FAR:
        return mp.mpf(1), mp.mpf(0)
    return _with_complement(lambda: x**a * mp.exp(-x) / mp.gamma(a + 1) * mp.hyp1f1(1, a + 1, x))


def beta_tails(a, b, odds):
    """At x / (1 - x) = odds."""

    def log_density(t, scale):
        return a * t - (a + b) * mp.log1p(mp.exp(t)) - scale

    def log_beta():
        return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)

    def series():  # DLMF 8.17.8
        terms = [a + b, mp.mpf(1), a + 1]
        total = mp.mp.hypsum(2, 1, "RRR", terms, odds / (1 + odds), maxterms=10**6)
        return mp.exp(log_density(mp.log(odds), log_beta())) / a * total

    if min(a, b) > _SERIES:
        density = functools.partial(log_density, scale=log_beta())
        return _bell_tails(
            density, mp.log(odds), (a - b * odds) / (1 + odds), mp.sqrt(1 / a + 1 / b)
        )
    if odds > 1:
        return beta_tails(b, a, 1 / odds)[::-1]
    if a <= _SERIES and b * odds > 2 * _FAR:
        return mp.mpf(1), mp.mpf(0)
    return _with_complement(series)


def _student_tails(df, t):
    tail = beta_tails(df / 2, mp.mpf(0.5), df / t**2)[0] / 2
    return (tail, 1 - tail) if t < 0 else (1 - tail, tail)


_TAILS = {
    "gammainc": gamma_tails,
    "chdtr": lambda v, x: gamma_tails(v / 2, x / 2),
    "betainc": lambda a, b, x: beta_tails(a, b, x / (1 - x)),
    "fdtr": lambda m, n, x: beta_tails(m / 2, n / 2, m * x / n),
    "stdtr": _student_tails,
}


def _arguments(name, dtype, rng, count):
    """Parameters of any normal size, with x near the mean, in the tails, or anywhere."""
    info = np.finfo(dtype)
    least, most = np.log10(float(info.smallest_normal)), np.log10(float(info.max) / 2)

    def scales(*ranges):
        low, high = np.array(ranges)[rng.integers(len(ranges), size=count)].T
        return 10 ** rng.uniform(low, high)

    def either(*choices):
        return np.choose(rng.integers(len(choices), size=count), choices)

    sizes = [
        (least, most),
        (-12, 0),
        (-1, 3),
        (2, 7),
        (6, 16),
        (least, least + 2),
        (most - 2, most),
    ]
    a, b = (scales(*sizes, *sizes[:5]).astype(dtype).astype(float) for _ in range(2))
    anywhere = scales((least - info.precision, most), (least - info.precision, least), (-3, 3))
    spread = rng.standard_normal(count) * scales((-1, 1))
    if name == "stdtr":
        return a, either(spread, np.sign(spread) * anywhere)
    if name in ("gammainc", "chdtr"):
        return a, either(abs(a + spread * np.sqrt(a + 1)), a * scales((-1, 1)), anywhere)
    ratio = np.exp(spread * np.sqrt(1 / (a + 1) + 1 / (b + 1)))
    odds = either(*[ratio * (a + 1) / (b + 1)] * 2, anywhere)
    if name == "fdtr":
        return a, b, either(ratio, odds * (b / a), anywhere)
    return a, b, odds / (1 + odds)


@functools.cache
def sample(name, dtype, count, seed):
    """The arguments, and the two exact tails."""
    with np.errstate(all="ignore"):
        points = np.array(_arguments(name, dtype, np.random.default_rng(seed), count), dtype).T
    inside = np.isfinite(points).all(axis=1) & (points != 0).all(axis=1)
    points = points[inside & (points[:, -1] < (1 if name == "betainc" else np.inf))]
    tails = []
    for point in points.tolist():
        with mp.workdps(45 + int(np.log10(max(1, *point[:-1])))):
            tails.append([float(each) for each in _TAILS[name](*map(mp.mpf, point))])
    return points, np.array(tails)


def worst_points(dtype, count, seed):
    """For each function, its largest error in the units of docs/special.md, and the arguments."""
    found = {}
    for lower, upper in TWINS.items():
        points, tails = sample(lower, dtype, count, seed)
        for name, exact in zip((lower, upper), tails.T, strict=True):
            if name:
                got = getattr(xp.special, name)(*map(xp.asarray, points.T)).get()
                size = np.maximum(exact, float(np.finfo(dtype).smallest_normal))
                errors = abs(got - exact) / size / (1 - np.log(size)) / np.finfo(dtype).eps
                found[name] = float(errors.max()), points[errors.argmax()].tolist()
    return found


if __name__ == "__main__":
    for precision in (np.float32, np.float64):
        for function, (error, where) in worst_points(precision, *map(int, sys.argv[1:])).items():
            print(f"{precision.__name__} {function:9} {error:9.3g} at {where}", flush=True)
