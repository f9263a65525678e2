"""Operators, promotion, scalars, and writing in place."""

import itertools
import operator

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from tests.support import assert_close, assert_same, compile_together, random_array

ARITHMETIC = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift".split()  # noqa: SIM905
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
NUMPY_DTYPES = [dtype for dtype in dtypes.ALL if dtype != xp.bfloat16]


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_operators_forwards_reflected_and_in_place(device, name):
    dtype = np.float64 if name == "truediv" else np.int32
    a, b = np.arange(1, 7, dtype=dtype), np.array([2, 1, 4, 4, 3, 7], dtype)
    apply = getattr(operator, name)
    x, y = xp.asarray(a), xp.asarray(b)
    for _ in range(2):  # the second time takes the shortcut
        assert_same(apply(x, y), apply(a, b))
        assert_same(apply(x, 3), apply(a, 3))
        assert_same(apply(3, x), apply(3, a))
    assert_same(apply(b, x), apply(b, a))
    if name in ARITHMETIC:
        assert getattr(operator, f"i{name.rstrip('_')}")(x, y) is x
        assert_same(x, apply(a, b))


def test_unary_operators_and_divmod(device):
    a = np.array([-7, 0, 5], np.int16)
    x = xp.asarray(a)
    for apply in (operator.neg, operator.pos, operator.invert, abs):
        assert_same(apply(x), apply(a))
    for got, expected in zip(divmod(x, 3), divmod(a, 3), strict=True):
        assert_same(got, expected)


def test_promotion_is_numpys():
    for first, second in itertools.product(NUMPY_DTYPES, [*NUMPY_DTYPES, True, 1, 1.0, 1j]):
        assert xp.result_type(first, second) == np.result_type(first, second)
    for trio in itertools.product(NUMPY_DTYPES, repeat=3):
        assert xp.result_type(*trio) == np.result_type(*trio)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (xp.int8, xp.bfloat16),
        (1.5, xp.bfloat16),
        (xp.float16, xp.float32),
        (xp.int16, xp.float32),
        (xp.int64, xp.float64),
        (1j, xp.complex64),
    ],
)
def test_bfloat16_promotes_as_float16_does(other, expected):
    assert xp.result_type(xp.bfloat16, other) == expected


def test_mixed_dtypes_compute_in_the_common_one(device):
    mixes = [("u1", "i1"), ("i4", "f4"), ("?", "f2"), ("f8", "c8"), ("u8", "i8"), ("u2", "u4")]
    hosts = [(random_array(40, first), random_array(40, second)) for first, second in mixes]

    def work():
        return [xp.asarray(a) - xp.asarray(b) for a, b in hosts]

    compile_together(device, work)
    for (a, b), result in zip(hosts, work(), strict=True):
        assert_same(result, a - b)


def test_math_on_integers_gives_numpys_float(device):
    for dtype in (xp.uint8, xp.int16, xp.int64):
        host = np.arange(5, dtype=dtype)
        assert_same(xp.sqrt(xp.asarray(host)), np.sqrt(host))
    assert_same(xp.asarray(host.astype("u1")) / 1000, host / 1000)


def test_numpy_scalars_keep_their_dtype_and_python_ones_do_not(device):
    host = random_array(9, xp.float32)
    x = xp.asarray(host)
    assert_same(x * 0.1, host * 0.1)
    assert_same(np.float64(0.1) * x, np.float64(0.1) * host)
    assert_same(x + 2j, host + 2j)
    assert_same(x * 1e300, host * np.float32(np.inf))


def test_integer_comparisons_are_exact_beyond_the_dtype(device):
    x = xp.asarray([0, 200], dtype=xp.uint8)
    assert_same(x < 100, [True, False])
    assert_same(x < 1000, [True, True])
    assert_same(x < -1, [False, False])
    assert_same(x < 100, [True, False])
    assert_same(operator.lt(-(10**30), x), [True, True])
    signed, unsigned = np.array([2**63 - 1, -1, 5]), np.array([2**63, 2**64 - 1, 5], np.uint64)
    assert_same(xp.asarray(signed) < xp.asarray(unsigned), [True, True, False])
    assert_same(xp.asarray(unsigned) == xp.asarray(signed), [False, False, True])


def test_special_exponents_agree_with_pow(device):
    host = np.array([-np.inf, -2, -0.0, 0, 0.3, 7, np.inf, np.nan], np.float32)
    x = xp.asarray(host)
    for exponent in (2, 3, 0.5, -1, 1.5, -0.5, -1.5, 2.5, 0) * 2:
        with np.errstate(all="ignore"):
            expected = np.power(host.astype(np.float64), np.full(8, exponent))
        assert_close(x**exponent, expected, xp.float32, ulps=4)


def test_scalar_values_share_one_kernel(device):
    x = xp.asarray(np.ones(10, np.float32))
    for factor in (1.5, 3.5):
        assert_same(x * factor, np.full(10, factor, np.float32))
    plans = len(device.plans), len(device.programs)
    assert_same(x * 2.5, np.full(10, 2.5, np.float32))
    assert (len(device.plans), len(device.programs)) == plans


def test_where_and_clip(device):
    host = np.array([[-3, 0, 9], [np.nan, 2, -1]], np.float32)
    x, limits = xp.asarray(host), np.array([-1, 1, 4], np.float32)
    assert_same(xp.where(x > 0, x, 0), np.where(host > 0, host, 0))
    assert_same(xp.where(x[0], 1, x), np.where(host[0], 1, host))
    assert_same(xp.clip(x, xp.asarray(limits), 5), np.clip(host, limits, 5))
    assert_same(xp.clip(x), host)
    pixels = xp.asarray([0, 255], dtype=xp.uint8)
    assert_same(xp.clip(pixels, -5, 1000), pixels.get())
    assert_same(xp.clip(pixels, 0.5, 3), [0.5, 3.0])


@pytest.mark.parametrize("size", [6, 300_001])
def test_output_overlapping_input(device, size):
    host = np.arange(size)
    x = xp.asarray(host)
    for array in (x, host):
        array[1:] += array[:-1]
        array[:-2] = array[2:]
        array[::-1] = array
        array -= array[3]
        array *= array
    assert_same(x, host)


@pytest.mark.parametrize("side", [3, 200])
def test_adding_a_matrix_to_its_own_transpose(device, side):
    host = random_array((side, side), xp.float32)
    m = xp.asarray(host)
    m += m.T
    assert_same(m, host + host.T)


def test_an_update_without_overlap_is_one_launch(device):
    x = xp.ones((4, 50))
    with xp.profile() as profile:
        x[0] += x[1]
    assert len(profile.launches) == 1


def test_operands_of_other_libraries_get_their_turn(device):
    class Other:
        def __radd__(self, _):
            return "theirs"

        __ne__ = __radd__

    x = xp.ones(2)
    assert x + Other() == "theirs"
    assert operator.ne(x, Other()) == "theirs"


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: x + xp.ones(4), ValueError, r"add: shapes \(2, 3\) and \(4,\)"),
        (lambda x: x + 300, OverflowError, "add: Python integer 300 is out of bounds for int8"),
        (lambda x: x**-1, ValueError, "pow: int8 .* negative power -1"),
        (lambda x: (x * 1.0) << 1, TypeError, "bitwise_left_shift: not defined for float64"),
        (lambda x: -(x > 0), TypeError, "negative: not defined for bool"),
        (lambda x: operator.iadd(x, 1.5), TypeError, "add: the float64 result .* int8"),
        (lambda x: operator.iadd(x[0], x), ValueError, r"add: .* \(2, 3\).* \(3,\)"),
        (lambda x: operator.iadd(xp.broadcast_to(x, (2, 2, 3)), 1), ValueError, "read-only"),
        (lambda x: xp.add(x, "1"), TypeError, "add: expected an array or a number, not str"),
        (lambda x: x + x.to_device("cpu:gfx1030"), ValueError, "add: .* different devices"),
    ],
)
def test_bad_operands_are_named_and_change_nothing(device, action, error, message):
    x = xp.ones((2, 3), dtype=xp.int8)
    assert_same(x + x + 1, np.full((2, 3), 3, np.int8))  # leaves shortcuts that must not be taken
    with pytest.raises(error, match=message):
        action(x)
    assert_same(x, np.ones((2, 3), np.int8))


def test_out_takes_the_result_of_an_elementwise_function(device):
    a = np.arange(1, 7, dtype=np.int32)
    x, wide, expected = xp.asarray(a), xp.zeros((2, 6)), np.zeros((2, 6))
    assert xp.add(x, 3, out=wide) is wide
    assert_same(wide, np.add(a, 3, out=expected))
    xp.negative(x[:-1], (x[1:],))
    np.negative(a[:-1], a[1:])
    assert_same(x, a)
    with pytest.raises(TypeError, match="sqrt: the float64 result cannot be stored"):
        xp.sqrt(x, out=x)
    with pytest.raises(ValueError, match=r"add: the result, of shape \(2, 6\), does not fit"):
        xp.add(wide, x, out=wide[0])
    with pytest.raises(TypeError, match="out must be a ROCArray, not ndarray"):
        xp.add(x, x, out=a)
    assert_same(x, a)
