"""Whether two layouts share memory, against the sets of their bytes."""

import itertools
import random

import numpy as np
import pytest

from rocarray.ir.layout import Table, layout_of, may_share, overlap, same_elements

DTYPES = [np.dtype(name) for name in ("u1", "i2", "f4", "f8", "c16")]


def starts_of(layout):
    """The first byte of each element, in row-major order."""
    places = itertools.product(*map(range, layout.shape))
    return [sum(map(int.__mul__, place, layout.strides)) * layout.itemsize for place in places]


def bytes_of(layout):
    return {start + byte for start in starts_of(layout) for byte in range(layout.itemsize)}


def random_layout(rng):
    ndim = rng.randrange(4)
    shape = tuple(rng.choice([0, *[1, 2, 3, 4] * 6]) for _ in range(ndim))
    strides = tuple(rng.choice([-1, 1]) * rng.choice([0, 1, 2, 3, 4, 6, 8, 12]) for _ in shape)
    return layout_of(rng.choice(DTYPES), shape, strides)


@pytest.mark.parametrize("seed", range(3))
def test_arrays_that_share_a_byte_may_share(seed):
    rng, interleaved = random.Random(seed), 0
    for _ in range(200):
        first, second = random_layout(rng), random_layout(rng)
        meeting = {a - b for a, b in itertools.product(bytes_of(first), bytes_of(second))}
        for distance in meeting:
            case = (first.shape, first.strides, second.shape, second.strides, distance)
            assert may_share(64, first, 64 + distance, second), case
            assert may_share(distance, second, 0, Table(first)), case
        interleaved += any(
            overlap(0, first, distance, second) and not may_share(0, first, distance, second)
            for distance in range(-40, 40)
        )
    assert interleaved > 10, "the cases no longer reach the rule for arrays that interleave"


def test_the_range_of_a_layout_is_that_of_its_bytes():
    rng = random.Random(3)
    for layout in (random_layout(rng) for _ in range(500)):
        found = bytes_of(layout)
        assert (layout.low, layout.high) == (min(found, default=0), max(found, default=-1) + 1)
        assert layout.repeats or len(found) == layout.nbytes


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.s_[:, 0], np.s_[:, 1]),
        (np.s_[:, :3], np.s_[:, 3:]),
        (np.s_[::2], np.s_[1::2]),
        (np.s_[:, ::2], np.s_[:, 1::2]),
        (np.s_[::-1, 2], np.s_[:, 3:]),
        (np.s_[2, 1:], np.s_[:, 0]),
    ],
    ids=str,
)
def test_the_usual_disjoint_parts_of_a_matrix_are_told_apart(first, second):
    matrix = np.zeros((6, 8))
    assert not np.shares_memory(matrix[first], matrix[second])
    a, b = (
        (x.ctypes.data, layout_of(x.dtype, x.shape, tuple(step // 8 for step in x.strides)))
        for x in (matrix[first], matrix[second])
    )
    assert overlap(*a, *b)
    assert not may_share(*a, *b)
    assert not may_share(*b, *a)


def test_the_same_elements_lie_in_the_same_places():
    dtype = np.dtype("f4")
    for shape in [(3,), (1, 3), (2, 3)]:
        every = itertools.product([-1, 0, 1, 3], repeat=len(shape))
        for first, second in itertools.product(
            [layout_of(dtype, shape, s) for s in every], repeat=2
        ):
            assert same_elements(8, first, 8, second) == (starts_of(first) == starts_of(second))
            assert not same_elements(8, first, 12, second)
