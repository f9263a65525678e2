"""interp, against NumPy on every device."""

import numpy as np
import pytest

from tests.expressions import assert_like_numpy
from tests.support import random_array

RNG = np.random.default_rng(0)
ARRAYS = {
    "x": random_array(5003, np.float32),
    "labels": RNG.integers(0, 20000, 5003, np.int32),
    "odd": np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, 3e38], np.float32),
    "holes": np.where(RNG.random((9, 8)) < np.arange(9)[:, None] / 8, np.nan, RNG.random((9, 8))),
    "z": random_array(300, np.complex128),
}


def check(lines, **options):
    assert_like_numpy(lines, **options, **ARRAYS)


def test_interp(device):
    check("""
        xp.interp(x, [-1, 0, 0, 0.5, 2], [3, 1, 2, 5, -1]), xp.interp(x[:0], [0], [1])
        xp.interp(odd, [-1.0, 0.5, 1, 2], [inf, inf, 0, inf], -7.0, 7.0)
        xp.interp(odd, [0], [1], -1, 2)
    """)


@pytest.mark.slow
def test_other_dtypes():
    check("""
        xp.interp(holes.T, [0, 0.3, 1], z[:3])
        xp.interp(labels, [10, 400, -70], [1, 2, 4], period=360)
        xp.interp(0.5, [0, 1], z[:2], left=1j)
    """)
