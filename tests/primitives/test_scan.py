"""Running sums and products, and differences, against NumPy."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from rocarray.ir.target import amd_target
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.support import assert_close, assert_same, compile_together, exact, random_array


def test_lengths_around_packs_waves_tiles_and_splits(device):
    host = random_array(70001, np.int32)
    x = xp.asarray(host)
    for length in (0, 1, 3, 16, 17, 511, 513, 1025, 2048, 4095, 4097, 16384, 16385, 70001):
        expected = np.cumsum(host[:length], dtype=np.int32)
        assert_same(xp.cumulative_sum(x[:length], dtype=xp.int32), expected)


@pytest.mark.parametrize("shape", [(3, 5, 4), (300, 8), (70, 132), (2, 17000), (3, 0, 2)])
def test_every_axis_and_layout(device, shape):
    host = random_array(shape, np.int32)
    options = [(axis, initial) for axis in range(len(shape)) for initial in (False, True)]

    def scans(library, x):
        return [
            library.cumulative_sum(view, axis=axis, dtype=np.int32, include_initial=initial)
            for view in (x, x.T, x[::-1, 1::2], library.broadcast_to(x[:1], shape))
            for axis, initial in options
        ]

    compile_together(device, lambda: scans(xp, xp.asarray(host)))
    for got, expected in zip(scans(xp, xp.asarray(host)), scans(np, host), strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
def test_every_dtype(device, name):
    hosts = [random_array((3, 7), dtype) for dtype in dtypes.ALL]
    function = getattr(xp, name)
    compile_together(device, lambda: [function(xp.asarray(host), axis=-1) for host in hosts])
    for host in hosts:
        got, expected = function(xp.asarray(host), axis=-1), getattr(np, name)(exact(host), axis=-1)
        if dtypes.kind(host.dtype) in "fc":
            ulps = 1 if dtypes.is_half(host.dtype) else 8
            assert_close(got, expected, host.dtype, ulps, scale=name == "cumulative_sum")
        else:
            assert_same(got, expected)


def test_elements_are_cast_before_they_are_added(device):
    x = xp.asarray([0.75, 0.75, 1.5, 200.0])
    assert_same(xp.cumulative_sum(x, dtype=xp.int8), np.array([0, 0, 1, -55], np.int8))
    assert_same(xp.cumulative_sum(xp.asarray([0, 2, -2]), dtype=xp.bool), [False, True, True])
    assert_same(xp.cumulative_sum(xp.asarray(2.5)), [2.5])


def test_halves_accumulate_in_float32(device):
    ones = xp.ones(40000, dtype=xp.float16)  # in float16, the sum would stop at 2048
    assert_same(xp.cumulative_sum(ones), np.arange(1, 40001).astype(np.float16))


def test_long_float_sums_are_accurate_and_repeat(device):
    host = np.random.default_rng(0).random(2**18 + 3, np.float32)
    first, second = (xp.cumulative_sum(xp.asarray(host)) for _ in range(2))
    assert_close(first, np.cumsum(exact(host)), xp.float32, ulps=16)
    assert_same(second, first.get())


def test_special_values(device):
    for values in ([-0.0, -0.0, 0.0, -0.0], [1, np.inf, 2, -np.inf, 1], [2, -0.0, 3, np.inf, 1]):
        host = np.array(values, np.float32)
        with np.errstate(invalid="ignore"):
            for name in ("cumulative_sum", "cumulative_prod"):
                expected = getattr(np, name)(host, include_initial=True)
                assert_same(getattr(xp, name)(xp.asarray(host), include_initial=True), expected)


def test_a_product_survives_stretches_that_overflow(device):
    host = np.full(40000, 2, np.float32)
    host[5] = 0
    assert_same(xp.cumulative_prod(xp.asarray(host)), np.cumprod(host))
    host = np.ones(40000, np.float32)
    host[0], host[20000:20276] = 2.0**-149, 2
    assert_same(xp.cumulative_prod(xp.asarray(host)), np.cumprod(host))
    recovering = xp.asarray([2.0**100, 2.0**100, 2.0**-100], dtype=xp.float32)
    assert_same(xp.cumulative_prod(recovering), np.array([2.0**100, np.inf, 2.0**100], np.float32))


def _check_carries(runs):
    size = 2**20 + 3
    for run in range(runs):
        step = 2**33 + run  # a carry left from the last run would be wrong in this one
        got = xp.cumulative_sum(xp.full(size, step))
        assert np.array_equal(got.get(), np.arange(1, size + 1) * step)


def test_no_stale_carry_between_blocks(device):
    _check_carries(2)


@pytest.mark.slow
def test_no_stale_carry_in_100_runs():
    _check_carries(100)


@pytest.mark.slow
def test_more_than_2_to_the_32_elements():
    x = xp.zeros(2**32 + 5, dtype=xp.int8)
    x[0] = x[-1] = 1
    sums = xp.cumulative_sum(x, dtype=xp.int8)
    assert (int(xp.min(sums[:-1])), int(xp.max(sums[:-1])), int(sums[-1])) == (1, 1, 2)
    del x, sums
    xp.memory.release()


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
@pytest.mark.parametrize("shape", [(2**32 + 5,), (2**33 + 1, 3), (3, 2**33 + 1), (2**18, 2**18)])
def test_huge_launches_stay_inside_the_limits(arch, shape):
    with RecordingDevice.for_target(amd_target(arch)) as device:
        x = xp.empty(shape, dtype=xp.int8)
        xp.evaluate(*(xp.cumulative_sum(x, axis=axis, dtype=xp.int8) for axis in (0, -1)))
    whole = [launch for launch in device.launches if launch.nbytes == 2 * x.size]
    assert len(whole) >= 2
    for launch in whole:
        assert launch.grid[0] * launch.kernel.threads < 2**32
        assert "using Index = i64" in launch.kernel.declarations
        assert launch.constants["splits"] * launch.constants["span"] >= launch.constants["length"]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.bool_])
def test_diff(device, dtype):
    host = random_array((4, 6), dtype)
    x = xp.asarray(host)
    for axis, n in ((-1, 1), (0, 2), (1, 0), (0, 9)):
        assert_same(xp.diff(x, axis=axis, n=n), np.diff(host, n, axis))
    expected = np.diff(host, 2, 0, prepend=host[2:], append=dtype(1))
    assert_same(xp.diff(x, axis=0, n=2, prepend=x[2:], append=dtype(1)), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.cumulative_sum(x), ValueError, r"shape \(3, 4\) needs an axis"),
        (lambda x: xp.cumulative_prod(x, axis=2), IndexError, "cumulative_prod: axis 2"),
        (lambda x: xp.diff(x, n=-1), ValueError, "n must be 0 or more"),
        (lambda x: xp.diff(x[0, 0]), ValueError, "0-dimensional"),
        (lambda x: xp.diff(x, prepend=x[:2]), ValueError, r"diff: .* \(2, 4\)"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.zeros((3, 4)))
