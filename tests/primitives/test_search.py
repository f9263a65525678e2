"""searchsorted and isin."""

import bisect

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from tests.primitives.test_sort import awkward, stable_order, widened
from tests.support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered:RuntimeWarning")


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_searching_every_dtype(device, dtype):
    table, queries = awkward((50,), dtype), awkward((3, 400), dtype, seed=1)
    ordered = table[stable_order(table)]
    for side in ("left", "right"):
        expected = np.searchsorted(widened(ordered), widened(queries), side)
        assert_same(xp.searchsorted(xp.asarray(ordered), xp.asarray(queries), side=side), expected)
    present = (widened(queries)[..., None] == widened(table)).any(-1)
    assert_same(xp.isin(xp.asarray(queries), xp.asarray(table)), present)
    assert_same(xp.isin(xp.asarray(queries), xp.asarray(table), invert=True), ~present)


def test_every_place_of_every_small_table(device):
    for length in range(10):
        table, queries = np.arange(length) // 2 * 2, np.arange(-1, length + 1)
        x1, x2 = xp.asarray(table), xp.asarray(queries)
        for side in ("left", "right"):
            assert_same(xp.searchsorted(x1, x2, side=side), np.searchsorted(table, queries, side))
        for invert in (False, True):
            assert_same(xp.isin(x2, x1, invert=invert), np.isin(queries, table, invert=invert))


def test_searching_views_and_empty_queries(device):
    table, queries = np.arange(40)[::-1].copy(), np.arange(24).reshape(4, 6)
    x1, x2 = xp.asarray(table), xp.asarray(queries)
    assert_same(xp.searchsorted(x1[::-3], x2.T), np.searchsorted(table[::-3], queries.T))
    assert_same(xp.isin(x1[::2], x2.T[1:]), np.isin(table[::2], queries.T[1:]))
    assert_same(xp.searchsorted(x1[::-1], x2[:0]), np.empty((0, 6), np.int64))
    assert_same(xp.isin(x2[:0], x1), np.empty((0, 6), bool))


@pytest.mark.parametrize(
    ("first", "second"), [("int64", "uint64"), ("uint64", "int64"), ("int8", "int32")]
)
def test_integers_of_two_dtypes_compare_exactly(device, first, second):
    table, queries = np.sort(awkward((40,), first)), awkward((200,), second, seed=1)
    x1, x2, numbers = xp.asarray(table), xp.asarray(queries), table.tolist()
    for side, place in (("left", bisect.bisect_left), ("right", bisect.bisect_right)):
        expected = [place(numbers, each) for each in queries.tolist()]
        assert xp.searchsorted(x1, x2, side=side).tolist() == expected
    assert xp.isin(x2, x1).tolist() == [each in numbers for each in queries.tolist()]
    inverted = xp.isin(x2, x1, invert=True)
    assert inverted.tolist() == [each not in numbers for each in queries.tolist()]


def test_integers_and_floats_promote(device):
    integers, floats = xp.asarray([1, 2, 3]), xp.asarray([0.5, 2.0, 2.5], dtype=xp.float32)
    assert xp.searchsorted(integers, floats).tolist() == [0, 1, 2]
    assert xp.searchsorted(floats, integers).tolist() == [1, 1, 3]
    assert xp.isin(floats, integers).tolist() == [False, True, False]


def test_scalars(device):
    small = xp.asarray([-128, 2, 2, 127], dtype=xp.int8)
    for query, side, place in [
        (2, "left", 1),
        (2, "right", 3),
        (1.5, "right", 1),
        (-129, "right", 0),
        (2**70, "left", 4),
        (np.int64(258), "left", 4),
    ]:
        assert_same(xp.searchsorted(small, query, side=side), np.int64(place))
    # A Python float takes the array's dtype.
    assert xp.searchsorted(xp.asarray([0.1], dtype=xp.float32), 0.1, side="right").item() == 1
    assert_same(xp.isin(small, 2), [False, True, True, False])
    assert_same(xp.isin(small, 258, invert=True), [True] * 4)
    for query, present in ((2, True), (3, False), (258, False)):
        assert_same(xp.isin(query, small), present)
        assert_same(xp.isin(query, small, invert=True), not present)
    assert_same(xp.isin(2, small[:0]), False)


def test_sorter(device):
    table, queries = awkward((90,), "int32"), awkward((50,), "int32", seed=1)
    sorter = np.argsort(table)
    found = xp.searchsorted(table, queries, side="right", sorter=sorter.astype(np.uint8))
    assert_same(found, np.searchsorted(table, queries, "right", sorter))


def test_bad_arguments(device):
    x = xp.asarray([1, 2, 3])
    with pytest.raises(ValueError, match=r"x1 must be a vector, not of shape \(1, 3\)"):
        xp.searchsorted(x[None], 1)
    with pytest.raises(ValueError, match="side must be 'left' or 'right', not 'middle'"):
        xp.searchsorted(x, 1, side="middle")
    with pytest.raises(ValueError, match=r"sorter must have x1's shape \(3,\), not \(2,\)"):
        xp.searchsorted(x, 1, sorter=x[:2])
    with pytest.raises(TypeError, match="sorter must hold integers, not float64"):
        xp.searchsorted(x, 1, sorter=[0.0, 1.0, 2.0])
    with pytest.raises(IndexError, match="searchsorted: in sorter, index 3 is out of bounds"):
        xp.searchsorted(x, 1, sorter=x)
