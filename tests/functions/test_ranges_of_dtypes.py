"""No value is rounded, wrapped or overflowed on its way to a result that could hold it."""

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_close, assert_same

HUGE = [2**63 + 1, 1]


def written(write, lib, dtype, values):
    x = lib.zeros(2, dtype)
    result = write(lib, x, values)
    return x if result is None else result


WRITES = {
    "slice": lambda lib, x, values: x.__setitem__(slice(None), values),
    "indices": lambda lib, x, values: x.__setitem__([1, 0], values),
    "mask": lambda lib, x, values: x.__setitem__(x == 0, tuple(values)),
    "flat": lambda lib, x, values: x.flat.__setitem__(slice(None), values),
    "put": lambda lib, x, values: lib.put(x, [1, 0], values),
    "putmask": lambda lib, x, values: lib.putmask(x, x == 0, values),
    "insert": lambda lib, x, values: lib.insert(x, 1, values),
    "insert one": lambda lib, x, values: lib.insert(x, 1, values[0]),
    "beside an array": lambda lib, x, values: lib.asarray([x[0], *values], x.dtype),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_list_goes_straight_to_the_destinations_dtype(write):
    assert_same(written(write, xp, "uint64", HUGE), written(write, np, "uint64", HUGE))
    with pytest.raises(OverflowError, match="-1"):
        written(write, xp, "uint64", [-1, 0])
    with pytest.raises(ValueError, match="NaN"):
        written(write, xp, "uint64", [np.nan, 0])


@pytest.mark.parametrize(
    ("name", "values", "wide", "expected"),
    [
        *((name, np.float16([6e4, 6e4]), "float32", 12e4) for name in ("sum", "nansum")),
        *((name, [2**40, 2**40], "float64", 2**80) for name in ("prod", "nanprod")),
        *((name, np.float16([2048, 1]), "float32", 1024.5) for name in ("mean", "nanmean")),
        *((name, np.float16([-512, 512]), "float32", 2**18) for name in ("var", "nanvar")),
        ("cumsum", np.float16([2048, 1]), "float32", [2048, 2049]),
        ("nancumprod", np.float16([512, 512]), "float32", [512, 2**18]),
        ("median", np.float16([60000, 60032]), "float32", 60016),
        ("ptp", np.int8([-128, 127]), "int64", 255),
    ],
)
def test_a_wider_out_widens_the_accumulator(name, values, wide, expected):
    out = xp.zeros(np.shape(expected), wide)
    assert getattr(xp, name)(xp.asarray(values), out=out) is out
    assert_same(out, np.array(expected, wide))


@pytest.mark.parametrize(
    ("x", "low", "high"),
    [
        (np.int8([1, 2]), np.int64(200), None),
        (np.int8([1, 2]), np.array([-200, 200]), np.array([300, 100])),
        (np.uint64(HUGE), None, np.array([-1, 2])),
        (np.uint64(HUGE), -1, 2**64),
    ],
)
def test_clip_promotes_as_numpys(x, low, high):
    assert_same(xp.clip(xp.asarray(x), low, high), np.clip(x, low, high))


def test_clip_into_a_wider_out_is_numpys():
    out = xp.zeros(2, xp.int64)
    assert_same(xp.clip(np.int8([1, 2]), np.int64(200), out=out), np.array([200, 200]))


def test_a_product_is_right_where_the_products_of_its_parts_overflow(device):
    x = np.tile(np.float32([[0.5, 2], [2, 0.5]]), (1024, 2))
    x[0, 0], x[-1, 1], x[5, 2] = 0, 1.5, -2
    assert_same(xp.prod(xp.asarray(x), axis=0), np.prod(x, axis=0))
    assert_same(xp.prod(xp.asarray(x.T.copy()), axis=1), np.prod(x, axis=0))


def test_a_product_reaches_both_ends_of_its_dtype():
    rows = [[1e300, 1e300, 1e-300], [1e300, 1e300, 0], [1e300, -1e300, 1], [1e-300, 1e-300, 1]]
    rows += [[5e-324, 2.0**537, 2.0**537], [np.inf, 1e-300, 1e-300], [np.inf, 0, 1]]
    expected = [1e300, 0, -np.inf, 0, 1, np.inf, np.nan]
    assert_close(xp.prod(xp.asarray(rows), axis=1), expected, xp.float64, 2)


def test_histogramdd_has_float64_edges_for_a_given_range():
    x = np.float32(np.arange(11) / 10)
    counts, (edges,) = xp.histogramdd(xp.asarray(x), 10, [(0, 1)])
    expected, (exact_edges,) = np.histogramdd(x, 10, [(0, 1)])
    assert_same(counts, expected)
    assert_same(edges, exact_edges)


@pytest.mark.parametrize("name", ["sum", "nansum"])
def test_initial_joins_a_total_before_it_is_rounded(name):
    total = getattr(xp, name)
    assert_same(total(xp.asarray([6e4, 6e4], xp.float16), initial=-6e4), np.float16(6e4))
    assert_same(total(xp.asarray([100, 100], xp.int8), initial=1.5), np.int64(201))


@pytest.mark.parametrize(
    ("subscripts", "operands", "expected"),
    [
        ("ij,j->", [np.full((2048, 2), 64), np.full(2, 2**-7)], 2048),
        ("i,i,i", [[2**-14], [2**-14], [2**14]], 2**-14),
        ("i,i,i", [[2**14], [2**14], [2**-14]], 2**14),
    ],
)
def test_einsum_rounds_half_precision_once(subscripts, operands, expected):
    halves = [xp.asarray(each, xp.float16) for each in operands]
    assert_same(xp.einsum(subscripts, *halves), np.float16(expected))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_what_is_equal_to_a_number_is_close_to_it(dtype):
    x = xp.asarray([0.1, 0.102], getattr(xp, dtype))
    assert xp.isclose(x, 0.1).tolist() == (x == 0.1).tolist() == [True, False]


def test_special_functions_are_finite_where_only_a_step_overflows():
    x, power = xp.asarray([90, 13.5], xp.float32), xp.asarray(34.5, xp.float32)
    assert_close(xp.special.exprel(x[0]), np.exp(90.0) / 90, xp.float32, 4)
    assert_close(xp.special.boxcox(x[1], power), 13.5**34.5 / 34.5, xp.float32, 8 * 87)
    expected = 1e308 ** (1 / 712) * 712 ** (1 / 712)
    assert_close(xp.special.inv_boxcox(xp.asarray(1e308), 712.0), expected, xp.float64, 16)


def test_a_huge_unsigned_index_is_no_row_of_a_quantized_weight():
    weight = xp.nn.quantize(xp.ones((2, 2), xp.float32), "int8")
    with pytest.raises(IndexError, match="out of bounds for axis 0 with size 2"):
        xp.nn.embedding(xp.asarray([2**64 - 1], xp.uint64), weight)


def test_abs_computes_in_the_dtype_that_is_asked_for():
    assert_same(xp.abs(xp.asarray([-32768], xp.int16), dtype=xp.int32), np.int32([32768]))
    huge = xp.asarray([2.0**126 * (3 + 3j)], xp.complex64)
    assert_close(xp.abs(huge, dtype=xp.float64), [2.0**126 * 18**0.5], xp.float64, 2)


def test_lstsq_of_float32_fits_a_line_far_from_the_origin():
    years = np.float32([[year, 1] for year in range(2000, 2020)])
    line, _, rank, _ = xp.linalg.lstsq(xp.asarray(years), xp.arange(20, dtype=xp.float32))
    assert_close(line, [1, -2000], xp.float32, 1)
    assert int(rank) == 2
