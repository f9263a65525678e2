"""Assignment through arrays of integers. test_gather.py tries random keys and bad indices on it."""

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_same, random_array


@pytest.mark.parametrize(
    ("extent", "step", "count"),
    [(1, 1, 150000), (700, 1, 150000), (700, -1, 150000), (700, 4096, 150000), (9000, -64, 8000)],
    ids=["one place", "dense", "backwards", "hashed", "hashed with collisions"],
)
def test_the_last_of_repeated_indices_wins(device, extent, step, count):
    indices = np.random.default_rng(0).integers(0, extent, count)
    x = xp.empty(extent * abs(step), dtype=xp.int32)[::step]
    x[...] = 0
    x[xp.asarray(indices)] = xp.arange(count, dtype=xp.int32)
    last = np.zeros(extent, np.int32)
    np.maximum.at(last, indices, np.arange(count, dtype=np.int32))
    assert_same(x, last)


def test_values_and_indices_may_overlap_the_destination(device):
    order = np.random.default_rng(0).permutation(9000)
    x = xp.asarray(order)
    x[x] = x[::-1]
    expected = np.empty_like(order)
    expected[order] = order[::-1]
    assert_same(x, expected)
    x[[0, 0, 2]] += 1
    expected[[0, 0, 2]] += 1
    assert_same(x, expected)


@pytest.mark.parametrize("row", [(), (4,)], ids=str)
def test_lengths_that_keep_changing(device, row):
    picks = np.random.default_rng(0).integers(-700, 700, 5000)
    host, values = np.zeros((700, *row), np.int32), random_array((5000, *row), np.int32)
    x, indices, given = xp.asarray(host), xp.asarray(picks), xp.asarray(values)
    for count in (1, 2, 255, 511, 512, 513, 1025, 2047, 2048, 2049, 4100, 4999):
        x[indices[:count]] = given[-count:]
        for place, value in zip(picks[:count], values[-count:], strict=True):
            host[place] = value
        assert_same(x, host)


def test_a_few_elements_take_one_launch(device):
    x, indices, values = xp.asarray([0.0] * 5), xp.asarray([4, 1, 4]), xp.asarray([1.0, 2, 3])
    x[indices] = values
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        x[[0, 5, 2]] = values
    x[indices] = values
    with xp.profile() as profile:
        x[indices] = values
    assert len(profile.launches) == 1
    assert_same(x, [0.0, 2, 0, 0, 3])
