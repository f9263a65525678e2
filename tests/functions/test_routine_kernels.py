"""The kernels of histograms, quantiles, interp and convolve, on every device."""

import math

import numpy as np
import pytest

import rocarray as xp
from tests.expressions import assert_like_numpy
from tests.support import assert_close, assert_same, random_array

RNG = np.random.default_rng(0)
EDGES = np.linspace(-3, 3, 71, dtype=np.float32)
ARRAYS = {
    "x": random_array(5003, np.float32),
    "labels": RNG.integers(0, 20000, 5003, np.int32),
    # A rounded guess at the bin goes wrong on either side of an edge.
    "near": np.concatenate([EDGES, np.nextafter(EDGES, 9), np.nextafter(EDGES, -9)]),
    "odd": np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, 3e38], np.float32),
    "uneven": np.array([-np.inf, -1, -0.9, 0, 0, 0.1, 1, np.inf], np.float32),
    "holes": np.where(RNG.random((9, 8)) < np.arange(9)[:, None] / 8, np.nan, RNG.random((9, 8))),
    "z": random_array(300, np.complex128),
}
METHODS = """linear lower higher midpoint nearest inverted_cdf averaged_inverted_cdf hazen weibull
closest_observation interpolated_inverted_cdf median_unbiased normal_unbiased""".split()  # noqa: SIM905


def check(lines, **options):
    assert_like_numpy(lines, **options, **ARRAYS)


def test_counts(device):
    check("""
        xp.bincount(labels), xp.bincount(labels[:0], minlength=3)
        xp.bincount(labels, minlength=30000)
        xp.histogram(x, 1, (0, 1)), xp.histogram(x, 8192, (-4, 4)), xp.histogram(x, 8193, (-4, 4))
        xp.histogram(near, 70, (-3, 3)), xp.histogram(odd, 4, (-1, 1))
        xp.histogram(x, uneven), xp.histogram(odd, uneven)
    """)


@pytest.mark.parametrize("bins", [3, 2048, 2049, 5000])
def test_weights_add_exactly_in_any_order_whatever_the_other_bins_hold(device, bins):
    labels = RNG.integers(0, bins, 6000)
    weights = (RNG.random(6000) * 10.0 ** (labels % 15 * 5 - 40)).astype(np.float32)
    exact = [math.fsum(weights[labels == each].tolist()) for each in range(bins)]

    def totals(order):
        places = xp.asarray(labels[order].astype(np.float32))
        return xp.histogram(places, bins, (0, bins), weights=xp.asarray(weights[order]))[0]

    assert_close(totals(slice(None)), exact, xp.float32, 2)
    assert_same(totals(RNG.permutation(6000)), totals(slice(None)).get())


def test_weights_that_are_not_finite_stay_in_their_bins(device):
    places = xp.asarray([0, 0, 1, 1, 2, 2, 3, 3, 4, 4], dtype=xp.float32)
    weights = np.array([np.inf, 1, -np.inf, 1, np.inf, -np.inf, np.nan, 1, 2, -3], np.float32)
    totals, _ = xp.histogram(places, 6, (0, 6), weights=weights)
    assert_same(totals, np.array([np.inf, -np.inf, np.nan, np.nan, -1, 0], np.float32))


@pytest.mark.slow
def test_histograms_with_every_option():
    check("""
        xp.bincount(labels % 7, x), xp.bincount(x > 0)
        xp.bincount(labels.astype("uint8")[::-2]), xp.bincount([])
        xp.histogram(x), xp.histogram(labels, 7, density=True), xp.histogram(x[:0])
        xp.histogram(x[:1])
        xp.histogram(labels, [0, 5, 9000]), xp.histogram(x, [-1.0, 0.1])
        xp.histogram(x.astype("float16"))
        xp.histogram(x[:300], weights=z), xp.histogram(x, 5, weights=labels)
        xp.histogram(holes, 3, (0, 1))
        xp.histogram(x, "auto"), xp.histogram(x, "fd", (-1, 2)), xp.histogram(labels % 9, "sqrt")
        xp.histogram_bin_edges(x, "scott"), xp.histogram_bin_edges(x, "rice")
        xp.histogram(x, "sturges")
        xp.histogram2d(z.real, z.imag, (3, [-1, 0, 2]))
        xp.histogram2d(z.real, z.imag, [-1, 0, 1], density=True)
        xp.histogramdd(z.real.reshape(100, 3), 2, [None, (0, 1), None], weights=z.imag[:100])
    """)
    with pytest.raises(ValueError, match="holds -1"):
        xp.bincount(xp.asarray([3, -1]))
    with pytest.raises(ValueError, match="must increase"):
        xp.histogram(xp.ones(3), [0, 2, 1])


def test_quantiles_by_every_method(device):
    levels = "[0, 0.1, 0.125, 0.25, 0.3125, 0.5, 0.75, 0.99, 1]"
    check("\n".join(f"xp.nanquantile(holes, {levels}, 1, method={each!r})" for each in METHODS))
    check("""
        xp.median(holes, 1), xp.nanmedian(holes, 1, keepdims=True), xp.percentile(holes, 30, 1)
    """)


@pytest.mark.slow
def test_quantiles_of_other_dtypes_and_axes():
    check("""
        xp.median(x), xp.median(labels[:10]), xp.median(z), xp.median(odd[1:2].repeat(2))
        xp.median(x[:0])
        xp.quantile(x, 0.3), xp.quantile(x, [[0.1], [0.7]])
        xp.quantile(x, abs(x[:3]) / 9, keepdims=True)
        xp.percentile(labels, 40, method="lower"), xp.percentile(labels, [5, 95])
        xp.median(x[:9] > 0)
        xp.nanpercentile(holes, [10, 50], 0)
        xp.median(x[:60].reshape(3, 4, 5), (2, 0), keepdims=True)
        xp.quantile(x, [0, 0.4, 1], weights=labels % 3, method="inverted_cdf")
        xp.quantile(holes, 0.5, 1, weights=labels[:8], method="inverted_cdf")
        xp.nanquantile(holes[:6], [0.2, 1], 1, weights=holes[:6] != 2, method="inverted_cdf")
    """)
    ends = xp.asarray([-128, 127], dtype=xp.int8)
    assert float(xp.quantile(ends, 0.5)) == -0.5
    assert float(xp.median(xp.asarray([1.5e308, 1.7e308]))) == 1.6e308


def test_interp(device):
    check("""
        xp.interp(x, [-1, 0, 0, 0.5, 2], [3, 1, 2, 5, -1]), xp.interp(x[:0], [0], [1])
        xp.interp(odd, [-1.0, 0.5, 1, 2], [inf, inf, 0, inf], -7.0, 7.0)
        xp.interp(odd, [0], [1], -1, 2)
    """)


def test_convolve_and_correlate(device):
    sizes = [(1, 1), (6, 4), (4, 6), (5, 8), (7, 3), (1025, 130), (2100, 2100), (5003, 2050)]
    lines = [
        f"xp.{name}(x[:{n}], x[-{m}:], {mode!r})"
        for name in ("convolve", "correlate")
        for n, m in sizes
        for mode in ("full", "same", "valid")
    ]
    check("\n".join(lines), ulps=64)
    ones = xp.ones(4, dtype=xp.float32)
    taps = np.array([1, np.inf], np.float32)
    assert_same(xp.convolve(ones, taps), np.array([1, *[np.inf] * 4], np.float32))


@pytest.mark.slow
def test_signals_of_other_dtypes():
    check("""
        xp.correlate(z, z[:7], "full"), xp.correlate(z[:4], z[:7], "same")
        xp.convolve(labels, labels[:2500])
        xp.convolve(x > 1, x[:4] < 1), xp.convolve(labels.astype("int8"), [1, 2])
        xp.convolve(3, x[::-2])
        xp.convolve(x.astype("float16"), x[:5].astype("float16"))
        xp.interp(holes.T, [0, 0.3, 1], z[:3])
        xp.interp(labels, [10, 400, -70], [1, 2, 4], period=360)
        xp.interp(0.5, [0, 1], z[:2], left=1j)
    """)
