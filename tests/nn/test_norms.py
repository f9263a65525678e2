"""Softmax, the norms and their plain twins, against PyTorch in float64."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import rocarray as xp
from rocarray import nn
from rocarray.tools.case import as_tuple
from tests.nn import plain_norms
from tests.support import assert_close, assert_same, compile_together, exact, random_array

EPS = 1e-3


def gradients(function, grad, *inputs):
    inputs = [each.requires_grad_() for each in inputs]
    return torch.autograd.grad(function(*inputs), inputs, grad)


def layer_norm(x, weight=None, bias=None):
    return functional.layer_norm(x, x.shape[-1:], weight, bias, EPS)


def rms_norm(x, weight=None):
    return functional.rms_norm(x, x.shape[-1:], weight, EPS)


# Each takes x, another such matrix, a weight and a bias: first on our side, then on PyTorch's.
CALLS = {
    "softmax": (lambda m, x, y, w, b: m.softmax(x), lambda x, y, w, b: x.softmax(-1)),
    "log_softmax": (lambda m, x, y, w, b: m.log_softmax(x), lambda x, y, w, b: x.log_softmax(-1)),
    "layer_norm": (
        lambda m, x, y, w, b: m.layer_norm(x, w, b, EPS),
        lambda x, y, w, b: layer_norm(x, w, b),
    ),
    "rms_norm": (lambda m, x, y, w, b: m.rms_norm(x, w, EPS), lambda x, y, w, b: rms_norm(x, w)),
    "add_rms_norm": (
        lambda m, x, y, w, b: m.add_rms_norm(x, y, w, EPS),
        lambda x, y, w, b: (rms_norm(x + y, w), x + y),
    ),
    "layer_norm_backward": (
        lambda m, x, y, w, b: m.layer_norm_backward(y, x, w, EPS),
        lambda x, y, w, b: gradients(layer_norm, y, x, w, b),
    ),
    "rms_norm_backward": (
        lambda m, x, y, w, b: m.rms_norm_backward(y, x, w, EPS),
        lambda x, y, w, b: gradients(rms_norm, y, x, w),
    ),
}


def tensor(host):
    return torch.from_numpy(exact(host).copy())


def check(device, module, names, shapes, dtype):
    """Halves are rounded once from float32, apart from the sum in add_rms_norm."""
    hosts = [
        [random_array(each, dtype, seed) for seed, each in enumerate([s, s, s[-1:], s[-1:]])]
        for s in shapes
    ]

    def work():
        return [
            (name, host, as_tuple(CALLS[name][0](module, *map(xp.asarray, host))))
            for host in hosts
            for name in names
        ]

    compile_together(device, work)
    for name, host, results in work():
        expected = as_tuple(CALLS[name][1](*map(tensor, host)))
        ulps = 1.1 if np.dtype(dtype).itemsize == 2 else 16
        for result, wanted in zip(results, expected, strict=True):
            scale = 1e-4 if name == "softmax" else 2
            assert_close(result, wanted.numpy(), dtype, ulps, scale)


def test_every_function(device):
    check(device, nn, CALLS, [(2, 3, 200)], xp.float32)


def test_the_plain_twins():
    with xp.Device("cpu") as device:
        check(device, plain_norms, CALLS, [(2, 3, 200)], xp.float32)


def test_rows_in_parts_and_of_odd_length(device):
    check(device, nn, ["softmax", "layer_norm_backward"], [(2, 16385), (35, 7)], xp.float32)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cpu", "cpu:gfx942", "cpu:gfx1201"])
def test_every_team_size_and_dtype(name):
    lengths = (8, 256, 264, 1024, 2048, 2056, 4096, 8192, 8200, 16384, 16392)
    with xp.Device(name) as device:
        check(device, nn, ["softmax", "layer_norm"], [(3, n) for n in lengths], xp.bfloat16)
        check(device, nn, CALLS, [(2, 40000)], xp.float16)
        check(device, nn, CALLS, [(3, 1), (3, 129)], xp.float64)


@pytest.mark.parametrize("shape", [(2, 6, 4, 6), (2, 6, 5), (3, 6), (1, 6, 8200)])
def test_group_norm(device, shape):
    x, weight, bias = (random_array(s, xp.float32, n) for n, s in enumerate([shape, 6, 6]))
    expected = functional.group_norm(tensor(x), 2, tensor(weight), tensor(bias), EPS).numpy()
    for module in (nn, plain_norms) if device.name == "cpu" and len(shape) == 4 else (nn,):
        result = module.group_norm(xp.asarray(x), 2, xp.asarray(weight), xp.asarray(bias), EPS)
        assert_close(result, expected, xp.float32, 16, 2)


def test_any_axis_strides_and_alignment(device):
    host = random_array((7, 9), xp.float32)
    x = xp.asarray(host)
    assert_close(nn.softmax(x[::-1], 0), tensor(host[::-1]).softmax(0).numpy(), xp.float32, 16)
    assert_close(nn.softmax(x[1, :8]), tensor(host[1, :8]).softmax(0).numpy(), xp.float32, 16)


def test_softmax_of_masked_and_huge_scores(device):
    host = random_array((6, 200), xp.float32)
    host[0, :150], host[1], host[2, 7], host[3, 199] = -np.inf, -np.inf, np.inf, np.nan
    host[4] += 1e4
    host[5] -= 1e4
    assert_close(nn.softmax(host), tensor(host).softmax(-1).numpy(), xp.float32, 16)
    assert_close(nn.log_softmax(host), tensor(host).log_softmax(-1).numpy(), xp.float32, 16)


def test_a_large_mean_does_not_cancel_the_variance(device):
    host = np.tile(np.float32([4097, 4095]), (2, 100))
    assert_close(nn.layer_norm(host, eps=0), exact(host) - 4096, xp.float32, 4)


def test_float16_squares_do_not_overflow_and_take_float32_weights(device):
    x, weight = np.full((2, 8), 60000, np.float16), np.arange(8, dtype=np.float32)
    assert_same(nn.rms_norm(x, weight), np.tile(weight, (2, 1)).astype(np.float16))


def test_layer_norm_backward_assumes_no_wave_size(device):
    signs = np.tile(np.float32([1, -1]), (40, 48))
    _, grad_weight, grad_bias = nn.layer_norm_backward(np.ones_like(signs), signs, None, 0)
    assert_close(grad_weight, 40 * signs[0], xp.float32, 4)
    assert_same(grad_bias, np.full(96, 40, np.float32))


@pytest.mark.slow
def test_more_rows_than_a_grid_holds():
    rows = xp.broadcast_to(xp.asarray([1, 2, 3], dtype=xp.float32), (2**23 + 1, 3))
    result = nn.layer_norm(rows, eps=0)
    for extreme in (xp.min, xp.max):
        assert_close(extreme(result, axis=0), np.array([-1, 0, 1]) * 1.5**0.5, xp.float32, 4)


def test_empty_arrays(device):
    none = xp.zeros((0, 4), dtype=xp.float32)
    assert (nn.softmax(none, 0).shape, nn.group_norm(none, 2).shape) == ((0, 4), (0, 4))
    grad_x, grad_weight = nn.rms_norm_backward(none, none)
    assert grad_x.shape == (0, 4)
    assert_same(grad_weight, np.zeros(4, np.float32))


def test_a_graph_replays_rows_in_parts(device):
    x = xp.zeros((1, 16385), dtype=xp.float32)
    with xp.Graph() as graph:
        y = nn.softmax(x)
    x[...] = host = random_array(x.shape, xp.float32)
    graph.launch()
    assert_close(y, tensor(host).softmax(-1).numpy(), xp.float32, 16)


X = np.ones((2, 6), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.softmax([1, 2]), TypeError, "softmax: x is int64, and must be float16"),
        (lambda: nn.softmax(X, 2), np.exceptions.AxisError, "softmax: axis 2"),
        (lambda: nn.layer_norm(1.0), ValueError, r"axes must be \(..., features\)"),
        (lambda: nn.layer_norm(X, X[0, :5]), ValueError, r"weight has shape \(5,\).*\(6,\)"),
        (lambda: nn.layer_norm(X, None, np.ones(6)), TypeError, "x is float32, bias is float64"),
        (lambda: nn.rms_norm(X, eps=-1), ValueError, "eps is -1"),
        (lambda: nn.rms_norm(X, eps=None), TypeError, "eps must be a real number"),
        (lambda: nn.add_rms_norm(X, X[:1]), ValueError, r"and residual \(1, 6\)"),
        (lambda: nn.add_rms_norm(X, None), TypeError, "expected an array"),
        (lambda: nn.group_norm(X, 4), ValueError, "6 channels do not divide into 4 groups"),
        (lambda: nn.group_norm(X[0], 1), ValueError, r"must be \(batch, channels, ...\)"),
        (lambda: nn.rms_norm_backward(exact(X), X), TypeError, "grad_out is float64"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
