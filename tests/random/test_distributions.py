"""Each distribution against SciPy's, with its tails and at extreme parameters."""

import math

import numpy as np
import pytest
from scipy import special, stats

import rocarray as xp
from rocarray.primitives import variates
from tests.random.fits import assert_follows, assert_follows_law, p_value
from tests.support import assert_same

default_rng = xp.random.default_rng
SIZE = 1 << 18

LAWS = {
    "beta": stats.beta,
    "binomial": stats.binom,
    "chisquare": stats.chi2,
    "exponential": lambda scale: stats.expon(scale=scale),
    "f": stats.f,
    "gamma": lambda shape, scale: stats.gamma(shape, scale=scale),
    "geometric": stats.geom,
    "gumbel": stats.gumbel_r,
    "hypergeometric": lambda good, bad, taken: stats.hypergeom(good + bad, good, taken),
    "laplace": stats.laplace,
    "logistic": stats.logistic,
    "lognormal": lambda mean, sigma: stats.lognorm(sigma, scale=math.exp(mean)),
    "logseries": stats.logser,
    "negative_binomial": stats.nbinom,
    "noncentral_chisquare": stats.ncx2,
    "noncentral_f": stats.ncf,
    "normal": stats.norm,
    "pareto": stats.lomax,
    "poisson": stats.poisson,
    "power": stats.powerlaw,
    "rayleigh": lambda scale: stats.rayleigh(scale=scale),
    "standard_cauchy": stats.cauchy,
    "standard_gamma": stats.gamma,
    "standard_t": stats.t,
    "triangular": lambda a, b, c: stats.triang((b - a) / (c - a), a, c - a),
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "vonmises": lambda mu, kappa: stats.vonmises(kappa, mu),
    "wald": lambda mean, scale: stats.invgauss(mean / scale, scale=scale),
    "weibull": stats.weibull_min,
    "zipf": stats.zipf,
}
#: The first of each is an ordinary one. Others lie on both sides of each change of method.
CONTINUOUS = {
    "beta": [(2.5, 4), (0.5, 0.5), (1, 1), (0.3, 7), (7, 0.3), (1e-3, 2e-3), (1e9, 3e9), (2, 1e12)],
    "chisquare": [(3,), (1,), (0.01,), (1e10,)],
    "exponential": [(2.5,)],
    "f": [(5, 7), (1, 1), (0.2, 0.5), (1e6, 3), (1e8, 1e8)],
    "gamma": [(3.5, 2), (0.999, 1), (1, 1e-200), (0.05, 3), (1e-4, 1), (40, 1), (1e14, 1e-3)],
    "gumbel": [(1, 3)],
    "laplace": [(-2, 0.5)],
    "logistic": [(4, 2)],
    "lognormal": [(0.5, 1.5), (-100, 50), (0, 1e-9)],
    "noncentral_chisquare": [(3, 2), (0.2, 0.7), (1, 100), (5, 1e-9), (2, 1e7)],
    "noncentral_f": [(4, 9, 3), (0.5, 1, 80)],
    "normal": [(3, 0.5)],
    "pareto": [(3,), (0.05,), (1e15,)],
    "power": [(2.5,), (0.01,), (1e7,)],
    "rayleigh": [(2,)],
    "standard_cauchy": [()],
    "standard_gamma": [(0.4,), (1.5,)],
    "standard_t": [(4,), (1,), (0.1,), (1e12,)],
    "triangular": [(-1, 0.5, 4), (0, 0, 1), (0, 1, 1), (-1e300, 0, 1e300)],
    "uniform": [(-2, 5)],
    "vonmises": [(0, 2), (0, 0.39), (0, 0.41), (0, 1e-12), (0, 40), (0, 1e7), (0, 1e200)],
    "wald": [(2, 3), (1, 1e-6), (1e-3, 10)],
    "weibull": [(1.5,), (0.02,), (1e6,)],
}
DISCRETE = {
    "binomial": [
        *[(300, 0.3), (1, 0.5), (10, 0.9), (39, 0.5), (40, 0.5), (41, 0.51), (2000, 0.01)],
        *[(10**6, 0.999), (10**15, 1e-14), (10**15, 3e-14), (10**9, 0.4)],
    ],
    "geometric": [(0.3,), (0.999,), (1e-5,), (1e-16,)],
    "hypergeometric": [
        *[(50, 80, 40), (80, 50, 40), (50, 80, 100), (80, 50, 100), (1, 1, 1), (2, 100, 10)],
        *[(5, 5, 5), (3, 10**4, 5000), (10**4, 10**4, 3), (1000, 10**5, 30), (3000, 9000, 6000)],
    ],
    "logseries": [(0.6,), (1e-3,), (0.999,)],
    "negative_binomial": [(5, 0.3), (0.1, 0.01), (2.5, 0.999), (1e6, 0.5), (3, 1e-10)],
    "poisson": [(4.5,), (1e-3,), (19.99,), (20,), (27.7,), (1000.5,), (1e6,)],
    "zipf": [(3,), (2,), (12,)],
}


def listed(table, first_only=False):
    return [(name, each) for name, sets in table.items() for each in sets[: first_only or None]]


def extreme_ones_slow(table):
    ordinary = listed(table, first_only=True)
    return [
        pytest.param(*each, marks=() if each in ordinary else pytest.mark.slow)
        for each in listed(table)
    ]


def cpu_draws(name, given, size=SIZE, **options):
    return getattr(default_rng(1, device="cpu"), name)(*given, size=size, **options).get()


def test_the_fit_refuses_a_small_error_and_a_missing_tail():
    draws = np.random.default_rng(0).gamma(3, size=1 << 18)
    assert p_value(draws, stats.gamma(3).cdf) > 1e-3
    assert p_value(draws, stats.gamma(3.03).cdf) < 1e-6
    assert p_value(draws[draws < stats.gamma(3).isf(3e-4)], stats.gamma(3).cdf) < 1e-6


@pytest.mark.parametrize(("name", "given"), extreme_ones_slow(CONTINUOUS), ids=str)
def test_continuous(name, given):
    within = dict.fromkeys(("chisquare", "gamma", "power"), (1e-300, None))
    within["beta"] = (1e-300, 1 - 1e-12)
    draws, law = cpu_draws(name, given), LAWS[name](*given)
    assert draws.dtype == np.float64
    assert_follows_law(draws, law, within.get(name))


@pytest.mark.parametrize(
    ("name", "given"),
    [*listed(CONTINUOUS, True), ("gamma", (0.2, 1)), ("gamma", (1e5, 1)), ("vonmises", (0, 1e7))],
    ids=str,
)
def test_continuous_in_single_precision(name, given):
    draws = cpu_draws(name, given, dtype=xp.float32)
    assert draws.dtype == np.float32
    assert_follows(draws, LAWS[name](*given).cdf)


@pytest.mark.parametrize(("name", "given"), listed(DISCRETE), ids=str)
def test_discrete(name, given):
    draws = cpu_draws(name, given)
    assert draws.dtype == np.int64
    assert_follows_law(draws, LAWS[name](*given))


@pytest.mark.parametrize(
    ("name", "given", "mean", "variance"),
    [
        ("poisson", (1e12,), 10**12, 1e12),
        ("poisson", (9e18,), 9 * 10**18, 9e18),
        ("binomial", (2**63 - 1, 0.5), 2**62, 2**61),
        ("binomial", (2**62, 0.75), 3 * 2**60, 3 * 2**58),
        ("hypergeometric", (2**61, 2**61, 2**61), 2**60, 2**58),
    ],
)
def test_huge_counts_are_normal_and_random_to_the_last_digit(name, given, mean, variance):
    draws = cpu_draws(name, given)
    assert_follows(draws - mean, stats.norm(scale=math.sqrt(variance)).cdf)
    assert_follows_law(draws % 64, stats.randint(0, 64))


@pytest.mark.parametrize("a", [1.5, 1.05, 1.001])
def test_zipf_is_cut_at_the_largest_int64(a):
    def cdf(k):
        return special.zeta(a, 1) - special.zeta(a, k + 1.0)

    assert_follows(cpu_draws("zipf", (a,)), lambda k: cdf(k) / cdf(2.0**63))


def test_limits_that_scipy_cannot_evaluate():
    coins = cpu_draws("beta", (1e-310, 3e-310))
    assert_follows_law(coins.astype(int), stats.bernoulli(0.25))
    assert set(coins) == {0, 1}
    assert_follows((cpu_draws("noncentral_chisquare", (3, 1e22)) - 1e22) / 2e11, stats.norm.cdf)
    assert_follows((cpu_draws("gamma", (1e22, 1)) - 1e22) / 1e11, stats.norm.cdf)
    assert_follows((cpu_draws("wald", (1, 1e20)) - 1) * 1e10, stats.norm.cdf)
    assert_follows(cpu_draws("vonmises", (1, 0)), stats.uniform(-math.pi, 2 * math.pi).cdf)
    # As p nears 1, P(X <= k) nears (log(k) + Euler's constant) / -log(1 - p), for a small k.
    share = np.mean(cpu_draws("logseries", (1 - 2.0**-50,)) <= 10**6)
    expected = (math.log(10**6) + np.euler_gamma) / (50 * math.log(2))
    assert abs(share - expected) < 2.5 / math.sqrt(SIZE)


@pytest.mark.parametrize("mu", [3, -100, 1e18])
def test_von_mises_wraps(mu):
    draws = cpu_draws("vonmises", (mu, 2))
    assert np.abs(draws).max() <= math.pi
    turned = (draws - math.fmod(mu, 2 * math.pi) + math.pi) % (2 * math.pi) - math.pi
    assert_follows(turned, stats.vonmises(2).cdf)


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("beta", (1e308, 1e308), 0.5),
        ("binomial", (2**63 - 1, 1), 2**63 - 1),
        ("binomial", (7, 0), 0),
        ("binomial", (0, 0.4), 0),
        ("gamma", (0, 2), 0),
        ("gamma", (-0.0, 2), 0),
        ("gamma", (2, 0), 0),
        ("gamma", (math.inf, 1), math.inf),
        ("geometric", (1,), 1),
        ("geometric", (1e-300,), 2**63 - 1),
        ("hypergeometric", (5, 10, 15), 5),
        ("hypergeometric", (5, 0, 3), 3),
        ("hypergeometric", (0, 0, 0), 0),
        ("laplace", (3, 0), 3),
        ("lognormal", (0, 0), 1),
        ("lognormal", (1000, 1), math.inf),
        ("logseries", (0,), 1),
        ("negative_binomial", (4, 1), 0),
        ("poisson", (0,), 0),
        ("rayleigh", (0,), 0),
        ("vonmises", (1, math.inf), 1),
        ("weibull", (0,), 0),
        ("weibull", (math.inf,), 1),
        ("zipf", (1e4,), 1),
        ("zipf", (math.inf,), 1),
    ],
    ids=str,
)
def test_degenerate_parameters(name, given, value):
    assert set(cpu_draws(name, given, 1000).tolist()) == {value}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "given", "dtype"),
    [
        ("gamma", (0.7, 2), xp.float64),
        ("gamma", (0.7, 2), xp.float32),
        ("beta", (0.7, 2), xp.float64),
        ("vonmises", (1, 2), xp.float64),
        ("weibull", (2,), xp.float32),
        ("poisson", (33.3,), xp.int64),
        ("binomial", (100, 0.7), xp.int16),
        ("hypergeometric", (50, 80, 40), xp.uint8),
        ("zipf", (2,), xp.int32),
    ],
    ids=str,
)
def test_every_device_and_launch_shape_gives_the_same_bits(device, monkeypatch, name, given, dtype):
    def draws(size):
        return getattr(default_rng(1), name)(*given, size=size, dtype=dtype)

    expected = cpu_draws(name, given, 20_011, dtype=dtype)
    assert_same(draws(20_011), expected)
    monkeypatch.setattr(variates, "_FULL_GRID", 1)
    monkeypatch.setattr(variates, "grid_size", lambda _target, _blocks: 2)
    assert_same(draws(20_003), expected[:20_003])


@pytest.mark.parametrize("table", [CONTINUOUS, DISCRETE], ids=["continuous", "discrete"])
def test_each_element_draws_by_its_own_parameters(table):
    for name, sets in table.items():
        columns = [np.array(each) for each in zip(*sets, strict=True)]
        shape = (500, len(sets))
        together = cpu_draws(name, columns, shape)
        for place, given in enumerate(sets):
            np.testing.assert_array_equal(
                together[:, place], cpu_draws(name, given, shape)[:, place]
            )


@pytest.mark.parametrize(("name", "given"), [("gamma", (1, 1)), ("poisson", (25,))])
def test_neighbors_and_successive_calls_are_independent(name, given):
    rng = default_rng(2, device="cpu")
    first, second = (getattr(rng, name)(*given, size=SIZE).get() for _ in range(2))
    for other in (second, *(np.roll(first, lag) for lag in (1, 2, 32, 256))):
        assert abs(np.corrcoef(first, other)[0, 1]) < 4.5 / math.sqrt(SIZE)
