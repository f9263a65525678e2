"""rocarray.special against mpmath, within the bounds of docs/special.md, and at SciPy's edges."""

import functools
import itertools
import re

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import rocarray as xp
from rocarray.primitives.elementwise import rows_of
from tests import special_sweep, special_tables
from tests.support import ROOT, assert_close, assert_same, compile_together, eps, run_python

ROWS = re.findall(r"(?m)^\| (`.*`) \| (\d+) \|", (ROOT / "docs/special.md").read_text())
SPECIAL = rows_of("special")
BOUNDS = {name: op.ulps for name, op in SPECIAL.items()}
COUNT = 48


def ndtri(p):
    start = float(scipy.special.ndtri(float(p)))
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), start) if p < 0.5 else -ndtri(1 - p)


def gammainc(a, x):
    series = mp.hyp1f1(1, a + 1, x, maxterms=10**6)
    return mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * series


def complement(function):
    """1 - function(), with as many digits as that takes, down to float64's least number."""
    for digits in (50, 120, 360):
        with mp.workdps(digits):
            if (rest := 1 - function()) > mp.mpf(10) ** (25 - digits):
                return rest
    return mp.mpf(0)


def gammaincc(a, x):
    return complement(lambda: gammainc(a, x))


def beta_series(a, b, x):
    """DLMF 8.17.8."""
    series = mp.mp.hypsum(2, 1, "RRR", [a + b, mp.mpf(1), a + 1], x, maxterms=10**6)
    return x**a * (1 - x) ** b / a / mp.beta(a, b) * series


def betainc(a, b, x):
    """On the side where its terms soon fall."""
    if x > (a + 1) / (a + b + 2):
        return 1 - betainc(b, a, 1 - x)
    if x > 0.99:  # too slow; near 1 the mirrored series converges, if digits are spent on it
        return complement(lambda: beta_series(b, a, 1 - x))
    return beta_series(a, b, x)


def stdtr(df, t):
    tail = betainc(df / 2, mp.mpf(0.5), df / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


REFERENCES = {
    "erf": mp.erf,
    "erfc": mp.erfc,
    "erfcx": lambda x: mp.erfc(x) * mp.exp(x * x),
    "erfinv": mp.erfinv,
    "erfcinv": lambda y: -ndtri(y / 2) / mp.sqrt(2),
    "ndtr": mp.ncdf,
    "log_ndtr": lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
    "ndtri": ndtri,
    "expit": lambda x: 1 / (1 + mp.exp(-x)),
    "log_expit": lambda x: -mp.log1p(mp.exp(-x)),
    "logit": lambda p: mp.log(p / (1 - p)),
    "exprel": lambda x: mp.expm1(x) / x,
    "xlogy": lambda x, y: x * mp.log(y),
    "xlog1py": lambda x, y: x * mp.log1p(y),
    "entr": lambda x: -x * mp.log(x),
    "rel_entr": lambda x, y: x * mp.log(x / y),
    "kl_div": lambda x, y: x * mp.log(x / y) - x + y,
    "boxcox": lambda x, power: mp.expm1(power * mp.log(x)) / power,
    "boxcox1p": lambda x, power: mp.expm1(power * mp.log1p(x)) / power,
    "inv_boxcox": lambda y, power: mp.exp(mp.log1p(power * y) / power),
    "inv_boxcox1p": lambda y, power: mp.expm1(mp.log1p(power * y) / power),
    "gamma": mp.gamma,
    "gammaln": lambda x: mp.loggamma(x).real,
    "gammasgn": lambda x: mp.sign(mp.gamma(x)),
    "digamma": mp.digamma,
    "i0": lambda x: mp.besseli(0, x),
    "i1": lambda x: mp.besseli(1, x),
    "i0e": lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
    "i1e": lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
    "betaln": lambda a, b: mp.log(abs(mp.beta(a, b))),
    "gammainc": gammainc,
    "gammaincc": gammaincc,
    "chdtr": lambda v, x: gammainc(v / 2, x / 2),
    "chdtrc": lambda v, x: gammaincc(v / 2, x / 2),
    "betainc": betainc,
    "betaincc": lambda a, b, x: betainc(b, a, 1 - x),
    "stdtr": stdtr,
    "fdtr": lambda m, n, x: betainc(m / 2, n / 2, m * x / (m * x + n)),
    "fdtrc": lambda m, n, x: betainc(n / 2, m / 2, n / (m * x + n)),
}
GAMMAS = ("gammainc", "gammaincc", "chdtr", "chdtrc")
BETAS = ("betainc", "betaincc", "stdtr", "fdtr", "fdtrc")


def arguments(name, dtype, rng, count):
    """Across the domain, with many in the tails and where a function changes its method."""

    def between(low, high):
        return rng.uniform(low, high, count)

    def scales(low, high):
        return 10 ** between(low, high)

    def mixed(*choices):
        return np.choose(np.arange(count) % len(choices), choices)

    tiny, step = np.log10(np.finfo(dtype).smallest_normal), np.log10(eps(dtype))
    sign, spread = np.sign(between(-1, 1)), rng.standard_normal(count) * scales(-1, 1)
    share = mixed(
        between(0, 1), scales(tiny, 0), 1 - scales(step, 0), 0.5 + sign * scales(step, -1)
    )
    if name in ("erfinv", "erfcinv", "ndtri", "logit", "entr"):
        return [share * {"erfinv": sign, "erfcinv": 2}.get(name, 1)]
    if name in ("xlogy", "xlog1py", "rel_entr", "kl_div"):
        x = scales(-9, 9)
        return [x, mixed(scales(-20, 20), x * between(0.2, 5), x * (1 + scales(-6, 0)))]
    if "boxcox" in name:
        power = sign * scales(-9, 0.5)
        return [
            between(-0.8, 3) * scales(-6, 0) * np.minimum(1 / abs(power), 9) * sign
            if "inv" in name
            else scales(-6, 6),
            power,
        ]
    if name == "betaln":
        away_from_poles = -np.floor(scales(-1, 3)) - between(0.1, 0.4)
        a = mixed(scales(-6, 6), scales(-6, 6), away_from_poles)
        return [a, mixed(scales(-1, 3), scales(3, 12), rng.permutation(away_from_poles))]
    if name in GAMMAS:
        a = mixed(scales(-3, 5), scales(0, 3))
        return [
            a,
            mixed(
                abs(a + spread * a**0.5),
                abs(a + spread * a**0.5),
                np.minimum(a, 500) * scales(-2, 1),
                between(0, 3),
            ),
        ]
    if name in BETAS:
        a, b = scales(-0.3, 4), scales(-0.3, 4)
        odds = np.exp(np.clip(spread * (1 / a + 1 / b) ** 0.5, -6, 6))
        if name == "stdtr":
            return [a, spread]
        return [a, b, odds if name.startswith("fdtr") else 1 / (1 + b / a / odds) * (1 - 1e-6)]
    x = sign * mixed(between(0, 3), between(0, 13), between(0, 40), scales(-9, 5))
    return [x, *(scales(-2, 2) for _ in SPECIAL[name].arguments[1:])]


def by_the_row(name, *point):
    """For a function that mpmath has no entry for here."""
    return mp.mpf(float(SPECIAL[name].reference(*map(float, point))))


@functools.cache
def sample(name, dtype):
    inputs = [x.astype(dtype) for x in arguments(name, dtype, np.random.default_rng(7), COUNT)]
    if name in ("gamma", "gammaln", "gammasgn", "digamma"):
        inputs = [inputs[0][inputs[0] % 1 != 0]]
    with mp.workdps(50):
        reference = REFERENCES.get(name, functools.partial(by_the_row, name))
        exact = [reference(*map(mp.mpf, each)) for each in np.array(inputs, float).T]
        high = [float(each) for each in exact]
        low = [float(each - mp.mpf(near)) for each, near in zip(exact, high, strict=True)]
    return inputs, np.array(high), np.array(low)


def errors(name, dtype):
    """In the units of the docs."""
    inputs, high, low = sample(name, dtype)
    result = getattr(xp.special, name)(*map(xp.asarray, inputs))
    assert result.dtype == dtype
    with np.errstate(all="ignore"):
        size = np.maximum(abs(high), np.finfo(dtype).smallest_normal)
        if name == "betaln" or name in ("gammaln", "digamma"):
            size = np.maximum(size, name == "betaln" or inputs[0] < 0)
        elif "boxcox" in name or name in GAMMAS + BETAS:
            size *= 1 + abs(np.log(size))
        found = abs(result.get() - high - low) / size / eps(dtype)
        return np.where(result.get() == high.astype(dtype), 0, found)


def edge_faults(name, dtype):
    edges = [np.nan, -np.inf, -2, -1.5, -1, -0.5, -0.0, 0, 0.5, 1, 2, np.inf]
    inputs = np.array(list(itertools.product(edges, repeat=len(sample(name, dtype)[0]))))
    if name in ("i0", "i1", "betaln"):  # as the docs say
        inputs = inputs[np.isfinite(inputs).all(axis=1)]
    got = getattr(xp.special, name)(*map(xp.asarray, inputs.T.astype(dtype))).get()
    expected = SPECIAL[name].reference(*inputs.T)
    close = np.isclose(got, expected, 256 * eps(dtype), 4 * eps(dtype), equal_nan=True)
    return inputs[~close].tolist()


def test_the_docs_bound_every_function():
    assert {name: int(n) for names, n in ROWS for name in re.findall(r"\w+", names)} == BOUNDS
    assert sorted([*BOUNDS, "psi"]) == sorted(xp.special.__all__)


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.slow)])
def test_accuracy_and_edges(dtype):
    def work():
        for name in BOUNDS:
            getattr(xp.special, name)(*map(xp.asarray, sample(name, dtype)[0]))

    compile_together(xp.Device(), work)
    worst = {name: errors(name, dtype).max() for name in BOUNDS}
    assert {name: error for name, error in worst.items() if not error <= BOUNDS[name]} == {}
    assert {name: faults for name in BOUNDS if (faults := edge_faults(name, dtype))} == {}


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.slow)])
def test_integrals_with_parameters_of_any_size(dtype):
    worst = special_sweep.worst_points(dtype, 60, 0)
    assert sorted(worst) == sorted(GAMMAS + BETAS)
    assert {name: found for name, found in worst.items() if not found[0] <= BOUNDS[name]} == {}


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.slow)])
def test_extremes_that_have_closed_forms(dtype):
    info = np.finfo(dtype)
    most, least, tiny = float(info.max), float(info.smallest_subnormal), 2.0**-100
    cases = [
        ("betainc", (2.0**40, 2.0**40, 0.5), 0.5),
        ("fdtrc", (1e12, 1e12, 1), 0.5),
        ("betaincc", (tiny, 1, 0.25), tiny * np.log(4)),
        ("betainc", (tiny, 3 * tiny, 0.25), 0.75),
        ("stdtr", (1, -(2.0 ** (info.maxexp - 28))), 2.0 ** (28 - info.maxexp) / np.pi),
        ("stdtr", (most, -2), scipy.special.ndtr(-2)),
        ("fdtr", (1, 1, least), 2 / np.pi * np.sqrt(least)),
        ("fdtrc", (2, most, 3), np.exp(-3)),
        ("chdtr", (1, least), np.sqrt(2 / np.pi) * np.sqrt(least)),
        ("betaln", (-least, 0.75), -np.log(least)),
        ("betaln", (0.6 * most, 0.6 * most), -1.2 * np.log(2) * most),
        ("kl_div", (most, most / 6), (np.log(6) - 5 / 6) * most),
        ("betainc", (most, most, 0.5), np.nan),
        ("fdtr", (least, 3 * least, 1), np.nan),
    ]
    for name, point, exact in cases:
        got = getattr(xp.special, name)(*(xp.full(COUNT, each, dtype=dtype) for each in point))
        growth = 1 + abs(np.log(exact)) if name in GAMMAS + BETAS and exact > 0 else 1
        assert_close(got, np.full(COUNT, exact), dtype, BOUNDS[name] * growth)


def test_it_fuses_and_takes_numbers_integers_and_out():
    x = xp.linspace(0.1, 3, 50, dtype=xp.float16)
    with xp.fusion.mode("never"):
        apart = xp.special.gammaincc(2, xp.special.erf(x * 2) + 1).get()
    with xp.fusion.mode("always"), xp.profile() as profile:
        assert_same(xp.special.gammaincc(2, xp.special.erf(x * 2) + 1), apart)
    assert [each.operations[-1] for each in profile.launches] == ["gammaincc"]
    out = xp.empty(3)
    assert xp.special.gamma(xp.asarray([1, 4, 6]), out=out) is out
    assert_close(out, [1.0, 6.0, 120.0], xp.float64, BOUNDS["gamma"])
    with pytest.raises(TypeError, match="real arrays"):
        xp.special.erf(1j)


@pytest.mark.slow
def test_scipy_computes_p_values_without_the_host():
    code = """
        import numpy as np, scipy.stats, rocarray as xp
        host = np.random.default_rng(0).standard_normal((3, 40))
        x = xp.asarray(host)
        with xp.profile() as profile:
            found = scipy.special.stdtr(39, x)
        assert [each.operations[-1] for each in profile.launches] == ["stdtr"]
        assert not profile.transfers
        found, expected = (scipy.stats.ttest_1samp(each, 0.0, axis=1).pvalue for each in (x, host))
        np.testing.assert_allclose(found.get(), expected, 1e-12)
    """
    result = run_python(code, SCIPY_ARRAY_API=1)
    assert result.returncode == 0, result.stderr


@pytest.mark.slow
def test_the_tables_are_current():
    assert special_tables.PATH.read_text() == special_tables.header()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_betalns_poles_cancel_only_where_scipys_do(dtype):
    a, b = np.array([[-5, -5, -(2**30), -5e18, -5e18], [2, 2.5, 1e-9, 0.7, 2e18]], dtype)
    got = xp.special.betaln(xp.asarray(a), xp.asarray(b)).get()
    np.testing.assert_allclose(got, scipy.special.betaln(a, b), rtol=1e-5)
