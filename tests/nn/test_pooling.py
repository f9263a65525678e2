"""The poolings, against PyTorch in float64."""

import numpy as np
import pytest

import rocarray as xp
from rocarray import nn
from tests.nn.beside_torch import call, channels_last, check
from tests.nn.test_convolution import X, in_torch
from tests.support import assert_close, assert_same, random_array

POOLINGS = [
    ((2, 3, 9, 8), {"kernel_size": 3, "stride": 2, "padding": 1}),
    ((1, 5, 7, 11), {"kernel_size": (2, 5), "stride": (1, 3), "padding": (1, 2)}),
    ((3, 5, 7), {"kernel_size": 2}),
    ((2, 70, 7, 7), {"kernel_size": 7}),
    ((1, 2, 8, 5), {"kernel_size": (3, 2), "stride": 2, "padding": 1, "ceil_mode": True}),
    ((1, 2, 3, 8), {"kernel_size": (4, 1), "stride": 3, "ceil_mode": True}),
]


def check_poolings(dtype):
    for shape, options in POOLINGS:
        # Mostly negative, so that padding taken for a zero would win.
        host = (random_array(shape, np.float32) - 2).astype(dtype)
        host[..., 0, 2, 2], host[..., 1, :3, :3] = np.nan, -np.inf
        assert_same(
            nn.max_pool2d(host, **options), in_torch("max_pool2d", host, **options).astype(dtype)
        )
        for counted in (True, False):
            options = {**options, "count_include_pad": counted}
            expected = in_torch("avg_pool2d", host, **options)
            assert_close(
                nn.avg_pool2d(host, **options), expected, dtype, 4 if dtype.itemsize > 2 else 1, 1
            )


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_pooling(device, dtype):
    check_poolings(getattr(xp, dtype))


def test_pooling_on_gfx1201():
    with xp.Device("cpu:gfx1201"):
        check_poolings(xp.float16)


def gradient_calls(dtype):
    for shape, options in POOLINGS:
        for counted in (True, False):
            yield call("avg_pool2d", [shape], dtype, count_include_pad=counted, **options)
        # Many ties, windows with several NaNs, and windows with nothing but -inf.
        layer, (x,) = call("max_pool2d", [shape], dtype, **options)
        x = np.round(x)
        x[..., 0, :2, :2], x[..., 1, :3, :3] = np.nan, -np.inf
        yield layer, [x]


def test_gradients():
    check(list(gradient_calls(xp.float64)))


@pytest.mark.slow
def test_gradients_of_halves_with_channels_last(device):
    wide = call("max_pool2d", [(1, 3, 18, 20)], xp.bfloat16, kernel_size=17, stride=1)
    check([*gradient_calls(xp.bfloat16), wide], channels_last)


@pytest.mark.parametrize("pool", [nn.max_pool2d, nn.avg_pool2d])
def test_a_second_derivative_raises(pool):
    gradient = xp.grad(lambda x: (pool(x, 2) ** 2).sum())
    with pytest.raises(NotImplementedError, match="pool2d_gradient has no derivative"):
        xp.grad(lambda x: gradient(x).sum())(xp.ones((1, 1, 2, 2)))


def test_pooling_integers_and_halves_whose_sum_overflows():
    host = random_array((2, 5, 5), np.int8)
    expected = in_torch("max_pool2d", host.astype(float), kernel_size=2, padding=1)
    assert_same(nn.max_pool2d(host, 2, padding=1), expected.astype(np.int8))
    large = np.full((1, 2, 2), 60000, np.float16)
    assert_same(nn.avg_pool2d(large, 2), large[:, :1, :1])


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_bad_poolings(name):
    for arguments, error, message in [
        ((X[0, 0], 2), ValueError, "its axes must be"),
        ((X, 6), ValueError, "does not fit"),
        ((X, 0), ValueError, "kernel_size must be"),
        ((X, 2, 0), ValueError, "stride must be"),
        ((X, 3, 1, 2), ValueError, "at most half"),
        ((X.astype(np.complex64), 2), TypeError, "floats, not complex64"),
    ]:
        with pytest.raises(error, match=f"{name}: .*{message}"):
            getattr(nn, name)(*arguments)
