"""bincount and the histograms, against NumPy on every device."""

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
