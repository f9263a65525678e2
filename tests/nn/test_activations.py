"""The activations, against PyTorch in float64 and within the bounds of their rows."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import rocarray as xp
from rocarray import nn
from rocarray.functions import dispatch
from rocarray.primitives.elementwise import rows_of
from tests.support import assert_close, assert_same, compile_together, eps, exact, random_array

ACTIVATIONS = [
    ("relu", {}),
    ("leaky_relu", {"negative_slope": 0.3}),
    ("elu", {"alpha": 1.7}),
    ("sigmoid", {}),
    ("silu", {}),
    ("gelu", {}),
    ("gelu", {"approximate": "tanh"}),
]


def tensor(host):
    return torch.from_numpy(exact(host))


@pytest.mark.parametrize(("dtype", "ulps"), [(xp.float32, 8), (xp.bfloat16, 0.51), (xp.float64, 8)])
def test_activations(dtype, ulps):
    host = np.append(np.linspace(-12, 12, 201), [-6e4, -200, 200, 6e4, 1e-6, np.nan]).astype(dtype)

    def work():
        results = [getattr(nn, name)(host, **options) for name, options in ACTIVATIONS]
        return [*results, nn.swiglu(host, host[::-1])]

    compile_together(xp.Device(), work)
    x = tensor(host)
    expected = [getattr(functional, name)(x, **options) for name, options in ACTIVATIONS]
    for result, wanted in zip(work(), [*expected, functional.silu(x) * x.flip(0)], strict=True):
        # PyTorch's gelu cancels in the negative tail, so there the error counts absolutely.
        assert_close(result, wanted.numpy(), dtype, ulps, scale=0.25)


def test_activations_fuse_and_stay_out_of_the_main_namespace(device):
    host = random_array(100, xp.float32)
    x = xp.asarray(host)
    with xp.fusion.mode("always"), xp.profile() as profile:
        result = nn.gelu(nn.leaky_relu(x * 2, 0.5)) + 1
        xp.evaluate(result)
    assert len(profile.launches) == 1
    expected = functional.gelu(functional.leaky_relu(tensor(host) * 2, 0.5)) + 1
    assert_close(result, expected.numpy(), xp.float32, 8)
    assert not hasattr(xp, "gelu")


@pytest.mark.parametrize("dtype", [xp.float16, xp.float32, xp.float64], ids=str)
def test_every_row_is_within_its_bound(device, dtype):
    x = np.append(np.linspace(-80, 80, 1601), random_array(999, xp.float64) * 3).astype(dtype)
    rows = list(rows_of("nn").values())

    def arguments(op):
        return [x, *(1.75 if "=" in name else x[::-1] for name in op.arguments[1:])]

    def work():
        return [dispatch.call(op, *arguments(op)) for op in rows]

    compile_together(device, work)
    for op, result in zip(rows, work(), strict=True):
        expected = op.reference(*(np.asarray(each, np.longdouble) for each in arguments(op)))
        floor = 0.25 if op.title == "gelu" else np.finfo(dtype).smallest_normal
        errors = abs(result.get() - expected) / np.maximum(abs(expected), floor) / eps(dtype)
        assert result.dtype == dtype
        assert errors.max() <= (min(op.ulps, 1) if dtype == xp.float16 else op.ulps), op.name


def test_sigmoid_is_expit_and_keeps_its_tail(device):
    x = xp.asarray([-100, -20, -0.3, 0, 0.3, 100], dtype=xp.float32)
    assert_same(nn.sigmoid(x), xp.special.expit(x).get())
    assert float(nn.sigmoid(x)[0]) == pytest.approx(np.exp(-100), rel=0.03, abs=0)


def test_a_setting_keeps_its_digits_beside_halves_at_every_call(device):
    x = xp.full(3, -(2.0**-10), dtype=xp.float16)
    for slope in (1e6, 2e6, 3):
        assert_same(nn.leaky_relu(x=x, negative_slope=slope), np.float16([-slope / 1024] * 3))


X = np.ones((2, 6), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.relu([1]), TypeError, "relu: x is int64"),
        (lambda: nn.elu(X, "1"), TypeError, "alpha must be a real number"),
        (lambda: nn.gelu(X, True), ValueError, 'must be "none" or "tanh"'),
        (lambda: nn.swiglu(X, X.T), ValueError, "swiglu: shapes .* cannot be broadcast"),
        (lambda: nn.gelu(1, "tanh"), TypeError, "gelu: x is int64"),
        (lambda: nn.swiglu(X, exact(X)), TypeError, "gate is float32, up is float64"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
