"""Reductions over any axes, against NumPy in double precision."""

import itertools

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from tests.support import assert_close, assert_same, compile_together, exact, random_array

ALL = ("sum", "prod", "min", "max", "mean", "var", "std", "argmin", "argmax", "any", "all")
SHAPES = [
    *[(n,) for n in (1, 31, 65, 2047, 2049, 70_001)],
    *[(3000, n) for n in (2, 3, 8)],
    *[(40, n) for n in (63, 64, 129, 1028)],
    (3, 20_000),
    (9001, 4),
]


def check(result, name, host, **options):
    expected = getattr(np, name)(exact(host), **options)
    if dtypes.kind(result.dtype) not in "fc":
        return assert_same(result, expected)
    dtype = host.dtype if dtypes.kind(host.dtype) in "fc" else xp.float64
    dtype = dtypes.real_of(dtype) if name in ("var", "std") else dtype
    ulps = 0 if name in ("min", "max") else 1 if dtype in dtypes.HALVES else 32
    # A sum's error is relative to the size of its terms, which may cancel.
    sizes = np.abs(exact(host).astype(complex))
    scale = np.max(getattr(np, name)(sizes, **options)) if name in ("sum", "mean") else 0
    return assert_close(result, expected, dtype, ulps, scale)


def run_all(device, jobs):
    """Each job is a function's name, a host array, a view of it, and options."""

    def work():
        return [getattr(xp, name)(pick(xp.asarray(a)), **more) for name, a, pick, more in jobs]

    compile_together(device, work)
    for (name, host, pick, options), result in zip(jobs, work(), strict=True):
        check(result, name, pick(host), **options)


def whole(x):
    return x


@pytest.mark.parametrize(("name", "dtype"), [("sum", "i4"), ("argmax", "i1"), ("var", "f4")])
def test_sizes_around_packs_waves_and_splits(device, name, dtype):
    hosts = [random_array(shape, dtype) for shape in SHAPES]
    run_all(device, [(name, a, whole, {"axis": axis}) for a in hosts for axis in range(a.ndim)])


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_every_reduction_of_every_dtype(device, dtype):
    host = random_array((9, 7), dtype)
    run_all(device, [(name, host, whole, {"axis": 1}) for name in ALL])


@pytest.mark.parametrize("shape", [(3, 4, 2, 5), (6, 9, 5, 16)], ids=str)
def test_every_set_of_axes(device, shape):
    host = random_array(shape, xp.int64)
    subsets = [axes for n in range(5) for axes in itertools.combinations(range(4), n)]
    jobs = [("sum", host, whole, {"axis": s, "keepdims": len(s) % 2 == 1}) for s in subsets]
    run_all(device, jobs)


@pytest.mark.parametrize("name", ["sum", "argmin"])
def test_views(device, name):
    host = random_array((72, 96), xp.int16) // 4096  # many ties
    views = (lambda a: a.T, lambda a: a[::-1, ::-1], lambda a: a[1:, 1:], lambda a: a[:, ::2].T)
    run_all(device, [(name, host, v, {"axis": axis}) for v in views for axis in (None, 0, -1)])


def test_a_broadcast_view(device):
    host = random_array((1, 70), xp.int32)
    x = xp.broadcast_to(xp.asarray(host), (50, 70))
    for axis in (None, 0, 1):
        check(xp.sum(x, axis=axis), "sum", np.broadcast_to(host, (50, 70)), axis=axis)


def test_nan_wins_in_an_ordering(device):
    x = xp.asarray([2, 9, np.nan, -4, np.nan], dtype=xp.float32)
    assert int(xp.argmax(x)) == int(xp.argmin(x)) == 2
    assert np.isnan(float(xp.max(x)))
    assert np.isnan(float(xp.min(x)))
    long = xp.zeros(100_000, dtype=xp.float32)
    long[77_777] = long[99_999] = np.nan
    assert int(xp.argmax(long)) == 77_777
    assert np.isnan(float(xp.max(long)))


def test_the_first_of_equal_extremes_even_if_infinite(device):
    assert int(xp.argmax(xp.full(5000, -np.inf, dtype=xp.float32))) == 0
    assert float(xp.max(xp.full(5000, -np.inf, dtype=xp.float32))) == -np.inf


def test_one_among_many_zeros_wherever_it_is(device):
    x = xp.zeros(2**22, dtype=xp.float32)
    for place in (0, 2**21 + 33, 2**22 - 1):
        x[place] = 1
        assert int(xp.argmax(x)) == place
        x[place] = 0


@pytest.mark.parametrize("half", dtypes.HALVES, ids=str)
def test_half_precision_is_summed_in_float32(device, half):
    x = xp.ones(8192, dtype=half)
    assert float(xp.sum(x)) == 8192
    assert float(xp.mean(x * 60000)) == float(half.type(60000))


@pytest.mark.parametrize("shape", [(2**22,), (2**20, 4)], ids=str)
def test_a_long_sum_does_not_drift_and_repeats_exactly(device, shape):
    x = xp.full(shape, 0.1, dtype=xp.float32)
    total = xp.sum(x, axis=0)
    assert_close(total, np.full(shape[1:], shape[0] * float(np.float32(0.1))), xp.float32, ulps=64)
    assert_same(xp.sum(x, axis=0), total.get())


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_variance_survives_a_large_mean(device, axis):
    host = random_array((600, 500), xp.float32) + np.float32(1e4)
    # Summing squares in float32 would lose every digit here.
    check(xp.var(xp.asarray(host), axis=axis), "var", host, axis=axis)


def test_variance_survives_a_first_element_far_from_the_rest(device):
    host = random_array(300_000, xp.float32)
    host[0] = 500
    check(xp.var(xp.asarray(host)), "var", host)


def test_correction_and_dtype(device):
    host = random_array(30, xp.float64)
    x = xp.asarray(host)
    assert_close(xp.std(x, correction=1), np.std(host, ddof=1), xp.float64, ulps=8)
    assert np.isnan(float(xp.var(x, correction=30)))
    assert_same(xp.sum(xp.full(3, 100, dtype=xp.int8), dtype=xp.int8), np.int8(44))
    assert_same(xp.sum(xp.asarray([1.9, 2.9]), dtype=xp.int32), np.int32(3))
    assert_same(xp.count_nonzero(xp.asarray([0, np.nan, -2.0])), np.int64(2))


def test_no_elements(device):
    x = xp.zeros((0, 3))
    assert_same(xp.sum(x, axis=0), np.zeros(3))
    assert_same(xp.prod(x), np.float64(1))
    assert_same(xp.all(x), np.True_)
    assert_same(xp.any(x), np.False_)
    assert_same(xp.mean(x, axis=0), np.full(3, np.nan))
    assert_same(xp.max(x, axis=1), np.zeros(0))
    assert_same(xp.sum(xp.asarray(2.5)), np.float64(2.5))


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: xp.sum(x, axis=2), np.exceptions.AxisError, "sum: axis 2 is out of bounds"),
        (lambda x: xp.var(x, axis=(0, -2)), ValueError, "var: .* twice"),
        (lambda x: xp.argmax(x, axis=(0, 1)), TypeError, "argmax: an axis must be an integer"),
        (lambda x: xp.mean(x, axis=0.5), TypeError, "mean: .* not 0.5"),
        (lambda x: xp.min(x[:0], axis=0), ValueError, r"min: .* \(0, 3\) hold no elements"),
        (lambda x: xp.sum(x, dtype="U3"), TypeError, "sum: 'U3' is not a supported dtype"),
    ],
)
def test_bad_arguments_are_named(action, error, message):
    with pytest.raises(error, match=message):
        action(xp.empty((2, 3)))
