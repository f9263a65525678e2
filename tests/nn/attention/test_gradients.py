"""`grad` through `attention`, against PyTorch in float64."""

import numpy as np
import pytest
import torch

import rocarray as xp
from rocarray import nn
from tests.nn.gradients import assert_gradients, bytes_kept, floats

#: Grouped heads, and a v with its own dim.
Q, K, V = (2, 4, 37, 16), (2, 2, 45, 16), (2, 2, 45, 8)


def reference(q, k, v, mask=0):
    """out and lse, under a causal mask."""
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * q.shape[3] ** -0.5 + mask
    seen = torch.ones(scores.shape[2:], dtype=torch.bool).tril(k.shape[2] - q.shape[2])
    scores = scores.masked_fill(~seen, -np.inf)
    return scores.softmax(-1) @ v, scores.logsumexp(-1)


def attend(*arrays):
    return nn.attention(*arrays, causal=True, return_lse=True)


SLOW = [pytest.param(each, marks=pytest.mark.slow) for each in (xp.bfloat16, xp.float64)]


@pytest.mark.parametrize("dtype", [xp.float32, *SLOW])
def test_both_results_and_a_float_mask(dtype):
    assert_gradients(attend, reference, floats(dtype, Q, K, V, (4, 1, 45)))


@pytest.mark.parametrize("place", [0, 1])
def test_one_result(place):
    assert_gradients(
        lambda *given: attend(*given)[place],
        lambda *given: reference(*given)[place],
        floats(xp.float32, Q, K, V, (37, 45)),
    )


@pytest.mark.slow
def test_q_k_and_v_as_views_of_one_projection():
    def split(x):
        return [x[:, :, n].swapaxes(1, 2) for n in range(3)]

    assert_gradients(
        lambda x: attend(*split(x)),
        lambda x: reference(*split(x)),
        floats(xp.bfloat16, (1, 40, 3, 2, 16)),
    )


@pytest.mark.parametrize("dtype", [xp.float32, SLOW[1]])
def test_a_query_that_sees_no_key_passes_no_gradient(dtype):
    *operands, mask = floats(dtype, Q, K, V, (37, 45))
    mask[5] = -np.inf
    results, pull = xp.vjp(attend, *map(xp.asarray, (*operands, mask)))
    grad_q, *others, grad_mask = (x.get() for x in pull(tuple(map(xp.ones_like, results))))
    assert all(np.isfinite(x).all() for x in (grad_q, *others, grad_mask))
    assert not grad_q[:, :, 5].any()
    assert not grad_mask[5].any()


def test_no_keys():
    q, k = xp.ones(Q), xp.ones((2, 2, 0, 16))
    assert not xp.grad(lambda q: nn.attention(q, k, k).sum())(q).any()


def test_only_lse_is_kept():
    arrays = map(xp.asarray, floats(xp.float32, Q, K, V, (37, 45)))
    assert bytes_kept(lambda *given: attend(*given)[0], *arrays) < 2 * 4 * np.prod(Q[:3])


def test_what_has_no_derivative_raises():
    q, k, v, mask = map(xp.asarray, floats(xp.float32, Q, K, V, (37, 45)))
    first = xp.grad(lambda q: attend(q, k, v, mask)[0].sum())
    with pytest.raises(NotImplementedError, match="no second derivative"):
        xp.grad(lambda q: first(q).sum())(q)
    cache = xp.zeros((1, 48, 2, 16), dtype=xp.float32)
    with pytest.raises(NotImplementedError, match="train with attention"):
        xp.vjp(lambda k: nn.append_to_pages(k, k, cache, cache.copy(), [[0]], [0]), k[:1])
