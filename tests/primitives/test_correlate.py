"""convolve and correlate, against NumPy on every device."""

import numpy as np
import pytest

import rocarray as xp
from tests.expressions import assert_like_numpy
from tests.support import assert_same, random_array

RNG = np.random.default_rng(0)
ARRAYS = {
    "x": random_array(5003, np.float32),
    "labels": RNG.integers(0, 20000, 5003, np.int32),
    "z": random_array(300, np.complex128),
}


def check(lines, **options):
    assert_like_numpy(lines, **options, **ARRAYS)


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
def test_other_dtypes():
    check("""
        xp.correlate(z, z[:7], "full"), xp.correlate(z[:4], z[:7], "same")
        xp.convolve(labels, labels[:2500])
        xp.convolve(x > 1, x[:4] < 1), xp.convolve(labels.astype("int8"), [1, 2])
        xp.convolve(3, x[::-2])
        xp.convolve(x.astype("float16"), x[:5].astype("float16"))
    """)
