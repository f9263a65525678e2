"""`rope` and `linear`, against PyTorch in float64."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import rocarray as xp
from rocarray import nn
from tests.nn.gradients import assert_gradients, floats
from tests.support import assert_close, exact, random_array


def tensor(host):
    return torch.from_numpy(exact(host))


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("dtype", "length"), [(xp.float32, 3), (xp.bfloat16, 40)])
def test_rope_is_a_complex_product_in_one_launch(device, interleaved, dtype, length):
    host = random_array((2, length, 3, 16), dtype)
    angles = random_array((length, 8), xp.float32, 1)
    cos, sin = np.cos(angles), np.sin(angles)
    x = xp.permute_dims(xp.asarray(host), (0, 2, 1, 3))
    with xp.profile() as profile:
        result = nn.rope(x, cos, sin, interleaved)
    assert len(profile.launches) == 1
    first, second = ((..., part) for part in (np.s_[::2, 1::2] if interleaved else np.s_[:8, 8:]))
    expected = tensor(host).transpose(1, 2).clone()
    turned = torch.complex(expected[first], expected[second]) * (tensor(cos) + 1j * tensor(sin))
    expected[first], expected[second] = turned.real, turned.imag
    assert_close(result, expected.numpy(), dtype, 0.51 if dtype == xp.bfloat16 else 4, scale=1)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope_over_part_of_a_head_and_its_gradient(interleaved):
    angles = random_array((5, 3), xp.float32, 1)
    cos, sin = np.cos(angles), np.sin(angles)
    first, second = ((..., at) for at in (np.s_[:6:2, 1:6:2] if interleaved else np.s_[:3, 3:6]))

    def reference(x):
        turned = torch.complex(x[first], x[second]) * (tensor(cos) + 1j * tensor(sin))
        out = x.clone()
        out[first], out[second] = turned.real, turned.imag
        return out

    hosts = floats(xp.float32, (2, 5, 9))
    assert_gradients(lambda x: nn.rope(x, cos, sin, interleaved), reference, hosts, ulps=4)


@pytest.mark.parametrize("shape", [(7,), (2, 3, 7), (0, 7)])
def test_linear(device, shape):
    hosts = [random_array(each, xp.float32, n) for n, each in enumerate([shape, (5, 7), 5])]
    for given in (hosts, hosts[:2]):
        expected = functional.linear(*map(tensor, given)).numpy()
        assert_close(nn.linear(*given), expected, xp.float32, 8, scale=2)


X = np.ones((2, 6), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.linear(X, X.T), ValueError, r"\(..., in\) and \(out, in\)"),
        (lambda: nn.linear(X, X, X[0]), ValueError, r"bias has shape \(6,\), and must be \(2,\)"),
        (lambda: nn.linear(X, exact(X)), TypeError, "x is float32, weight is float64"),
        (lambda: nn.rope(X[:, :5], X, X), ValueError, "even size"),
        (lambda: nn.rope(X, X, X), ValueError, r"both must be \(2, 3\)"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_errors_name_the_whole_head_and_the_way_to_multiply_by_a_stack():
    with pytest.raises(ValueError, match=r"x of shape \(5, 16\).* must be \(5, 2\)"):
        nn.rope(xp.ones((5, 16)), xp.zeros((4, 2)), xp.ones((4, 2)))
    with pytest.raises(ValueError, match="or use expert_linear"):
        nn.linear(xp.ones((5, 3)), xp.ones((4, 7, 3)))
