"""`as_strided` gives NumPy's view, and never one that leaves its array."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.lib.stride_tricks import as_strided
from tests.support import assert_same


@pytest.mark.parametrize("size", [12, 1 << 20])
@pytest.mark.parametrize(
    ("key", "shape", "strides"),
    [
        (np.s_[:], (10, 3), (8, 8)),
        (np.s_[3:], (4, 5), (-8, 8)),
        (np.s_[2:3], (2, 5), (0, 16)),
        (np.s_[::-2], None, None),
        (np.s_[::2], (3,), None),
        (np.s_[1:], (2, 3), None),
        (np.s_[:], (0, 99), (800, 800)),
    ],
    ids=str,
)
def test_a_view_of_a_deferred_value_is_numpys(size, key, shape, strides):
    expected = np.lib.stride_tricks.as_strided((np.arange(size) * 3)[key], shape, strides)
    assert_same(as_strided((xp.arange(size) * 3)[key], shape, strides) + 1, expected + 1)


def test_a_write_reaches_the_array_unless_elements_overlap():
    x = xp.zeros((3, 3))
    before = x + 1
    as_strided(x[0], (3,), (32,))[...] = 1
    assert_same(x, np.eye(3))
    assert_same(before, np.ones((3, 3)))
    with pytest.raises(ValueError, match="read-only"):
        as_strided(x, (2, 2), (8, 8), writeable=False)[...] = 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((4,), (8,)), "reaches bytes 8 to 40 of an array of 32"),
        (((3,), (-8,)), "reaches bytes -8 to 16"),
        (((2,), (1 << 70,)), "reaches bytes"),
        (((2,), (4,)), "needs a multiple of 8 bytes"),
        (((2, 1), (8,)), "for each axis"),
        (((2,), (8,), False, False), "cannot be made read-only"),
    ],
)
def test_a_view_that_cannot_be_is_refused(arguments, message):
    with pytest.raises(ValueError, match=f"as_strided: .*{message}"):
        as_strided(xp.arange(4)[1:], *arguments)
