"""`grad` through softmax, the norms, `rope`, `embedding` and `linear`, against PyTorch's."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import rocarray as xp
from rocarray import nn
from tests.nn.gradients import assert_gradients, bytes_kept, floats, restart_peak
from tests.nn.test_norms import CALLS, EPS, layer_norm, rms_norm

FORWARD = [name for name in CALLS if "backward" not in name]
#: As in test_norms.py, whose kernels these then share.
ROWS = (2, 3, 200)


def check_norm(name, shape, dtype):
    ours, theirs = CALLS[name]
    hosts = floats(dtype, shape, shape, shape[-1:], shape[-1:])
    assert_gradients(lambda *given: ours(nn, *given), theirs, hosts)


def check_group_norm(shape, dtype, view=lambda x: x):
    assert_gradients(
        lambda x, *affine: nn.group_norm(view(x), 2, *affine, EPS),
        lambda x, *affine: functional.group_norm(view(x).contiguous(), 2, *affine, EPS),
        floats(dtype, shape, 6, 6),
    )


@pytest.mark.parametrize("name", FORWARD)
def test_softmax_and_the_norms(name):
    check_norm(name, ROWS, xp.float32)


def test_group_norm(device):
    check_group_norm((2, 6, 4, 6), xp.float32)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [xp.bfloat16, xp.float64])
def test_other_dtypes(dtype):
    for name in FORWARD:
        check_norm(name, ROWS, dtype)
    check_group_norm((2, 6, 4, 6), dtype, lambda x: x.swapaxes(1, 3))


@pytest.mark.slow
def test_groups_in_parts_and_of_odd_size(device):
    for shape in ((3, 6), (2, 6, 5), (1, 6, 8200)):
        check_group_norm(shape, xp.float32)


def test_absent_weights_unused_results_and_other_axes():
    x, residual, bias = floats(xp.float32, ROWS, ROWS, 200)
    assert_gradients(
        lambda x, b: nn.layer_norm(x, None, b, EPS), lambda x, b: layer_norm(x) + b, [x, bias]
    )
    assert_gradients(lambda x: nn.softmax(x, 1), lambda x: x.softmax(1), [x])
    for place, theirs in enumerate([lambda x, y: rms_norm(x + y), torch.add]):
        assert_gradients(
            lambda x, y, place=place: nn.add_rms_norm(x, y, None, EPS)[place], theirs, [x, residual]
        )


def test_only_the_weights_are_differentiated():
    x, *affine = floats(xp.float32, ROWS, 200, 200)
    assert_gradients(
        lambda *affine: nn.layer_norm(x, *affine, EPS),
        lambda *affine: layer_norm(torch.tensor(x, dtype=torch.float64), *affine),
        affine,
    )


def test_softmax_and_the_norms_keep_nothing_of_their_own():
    x = xp.ones(ROWS, dtype=xp.float32)
    for function in (nn.softmax, nn.log_softmax, nn.layer_norm, lambda x: nn.add_rms_norm(x, x)):
        assert bytes_kept(function, x) == 0


@pytest.mark.slow
def test_a_second_derivative_is_right_or_raises():
    (x,) = floats(xp.float32, ROWS)
    assert_gradients(
        xp.grad(lambda x: xp.sum(nn.softmax(x) ** 2)),
        torch.func.grad(lambda x: (x.softmax(-1) ** 2).sum()),
        [x],
    )
    with pytest.raises(NotImplementedError, match="no second derivative"):
        xp.grad(lambda x: xp.grad(lambda x: xp.sum(nn.layer_norm(x) ** 3))(x).sum())(xp.asarray(x))


@pytest.mark.parametrize(("interleaved", "dtype"), [(False, xp.bfloat16), (True, xp.float64)])
def test_rope(interleaved, dtype):
    def theirs(x, cos, sin):
        a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
        pairs = torch.stack([a * cos - b * sin, b * cos + a * sin], -1 if interleaved else -2)
        return pairs.flatten(-2)

    assert_gradients(
        lambda x, cos, sin: nn.rope(x.swapaxes(1, 2), cos, sin, interleaved),
        lambda x, cos, sin: theirs(x.swapaxes(1, 2), cos, sin),
        floats(dtype, (2, 5, 3, 16), (5, 8), (5, 8)),
    )


def test_embedding_sums_many_repeats_in_half_precision():
    indices = np.random.default_rng(0).integers(3, size=(4, 500))
    assert_gradients(
        lambda weight: nn.embedding(indices, weight),
        lambda weight: functional.embedding(torch.tensor(indices), weight),
        floats(xp.bfloat16, (5, 8)),
        ulps=1,
    )


@pytest.mark.parametrize("shape", [(7,), (2, 3, 7), (0, 7)])
def test_linear(shape):
    assert_gradients(nn.linear, functional.linear, floats(xp.float32, shape, (5, 7), 5))


def test_a_batch_gives_one_product_for_the_weight():
    """A product for each of the batch would take 48 times x's memory."""
    x, weight = xp.ones((64, 2, 96), dtype=xp.float32), xp.ones((96, 96), dtype=xp.float32)
    xp.evaluate(x, weight)
    before = restart_peak()
    xp.evaluate(grad := xp.grad(lambda weight: nn.linear(x, weight).sum())(weight))
    assert xp.memory.stats().peak - before < 3 * x.nbytes + grad.nbytes
    assert (grad == 128).all()
