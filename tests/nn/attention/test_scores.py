"""`softcap` and `sinks`, and `window` over pages, against PyTorch in float64."""

import functools

import numpy as np
import pytest
import torch

import rocarray as xp
from rocarray import nn
from tests.nn.attention.test_paged import problem
from tests.nn.gradients import assert_gradients, floats
from tests.support import assert_close, assert_same, exact, random_array

slow = functools.partial(pytest.param, marks=pytest.mark.slow)


def reference(q, k, v, sinks, mask=0, *, softcap=None, window=None):
    """out and lse, under a causal mask."""
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * q.shape[3] ** -0.5
    scores = (softcap * torch.tanh(scores / softcap) if softcap else scores) + mask
    behind = torch.arange(k.shape[2] - q.shape[2], k.shape[2])[:, None] - torch.arange(k.shape[2])
    scores = scores.masked_fill((behind < 0) | (behind >= (window or np.inf)), -np.inf)
    scores = torch.cat([scores, sinks[:, None, None].expand(*q.shape[:3], 1)], -1)
    return scores.softmax(-1)[..., :-1] @ v, scores.logsumexp(-1)


def attend(q, k, v, sinks, mask=None, **options):
    return nn.attention(q, k, v, mask, causal=True, return_lse=True, sinks=sinks, **options)


def check(dtype, queries, keys, *mask, **options):
    shapes = (2, 4, queries, 16), (2, 2, keys, 16), (2, 2, keys, 8), (4,), *mask
    ours, theirs = (functools.partial(each, **options) for each in (attend, reference))
    assert_gradients(ours, theirs, floats(dtype, *shapes))


@pytest.mark.parametrize("softcap", [0.7, 50, 1e9])
def test_results_and_gradients(softcap):
    with xp.Device("cpu"):
        check(xp.float32, 37, 45, softcap=softcap, window=20)
        check(xp.float32, 45, 37, softcap=softcap)  # the first queries see only their sinks


@pytest.mark.slow
def test_halves_with_a_mask_and_split_keys(device):
    check(xp.bfloat16, 37, 45, (4, 1, 45), softcap=1.5)
    check(xp.bfloat16, 1, 530, (4, 1, 530), softcap=1.5)


@pytest.mark.slow
def test_float64():
    with xp.Device("cpu"):
        check(xp.float64, 9, 7, (9, 7), softcap=1.5)


def test_attention_backward_gives_what_grad_does():
    shapes = (2, 4, 37, 16), (2, 2, 45, 16), (2, 2, 45, 8), (4,), (2, 4, 37, 8)
    with xp.Device("cpu"):
        *qkv, sinks, seed = map(xp.asarray, floats(xp.float32, *shapes))
        options = {"causal": True, "softcap": 0.7, "sinks": sinks}
        results = nn.attention(*qkv, return_lse=True, **options)
        expected = xp.vjp(lambda *given: nn.attention(*given, **options), *qkv)[1](seed)
        grads = nn.attention_backward(seed, *qkv, *results, **options)
    for got, wanted in zip(grads, expected, strict=True):
        assert_same(got, wanted.get())


def test_sinks_that_take_nothing_or_everything():
    q, k, v = floats(xp.float32, (1, 2, 37, 16), (1, 1, 45, 16), (1, 1, 45, 8))
    sinks = np.float32([-np.inf, 1e4])
    expected = reference(*(torch.tensor(exact(x)) for x in (q, k, v, sinks)), softcap=2)
    with xp.Device("cpu"):
        for got, wanted in zip(attend(q, k, v, sinks, softcap=2), expected, strict=True):
            assert_close(got, wanted.numpy(), xp.float32, 32, scale=1)
        out, lse = attend(q, k[:, :, :0], v[:, :, :0], sinks)
    assert not out.any()
    assert_same(lse, np.broadcast_to(sinks[:, None], (1, 2, 37)))


@pytest.mark.parametrize(("dtype", "heads"), [(xp.bfloat16, 36), slow(xp.float32, 10)])
def test_pages_outside_the_window_are_not_read(device, dtype, heads):
    lengths = [0, 1, 6, 7, 11, 300]
    sinks = random_array(heads, xp.float32) * 3
    for window in (6, 150, 2**40):
        hosts, sequences = problem(lengths, heads, dim=40, dtype=dtype)
        q, table, expected = hosts[0], hosts[3], np.zeros(hosts[0].shape)
        for row, (length, sequence) in enumerate(zip(lengths, sequences, strict=True)):
            unseen = max(length - window, 0)
            for token in range(unseen):
                hosts[2][table[row, token // 5], token % 5] = np.nan
            table[row, : unseen // 5] = 2**31 - 1
            k, v = torch.tensor(exact(sequence)).transpose(1, 2)[:, None]
            query, scores = (torch.tensor(exact(x)) for x in (q[None, row, :, None], sinks))
            expected[row] = reference(query, k, v, scores, softcap=1.5, window=window)[0][0, :, 0]
        result = nn.paged_attention(*hosts, window=window, softcap=1.5, sinks=sinks)
        assert_close(result, expected, dtype, 0.51 if dtype == xp.bfloat16 else 16, scale=1)
    table[4, 1] = -1  # it holds the first token that is seen
    with pytest.raises(IndexError, match="index -1 is out of bounds"):
        nn.paged_attention(*hosts, window=2, softcap=1.5, sinks=sinks)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"softcap": 0}, ValueError, "softcap is 0, and must be from .* pass None"),
        ({"softcap": np.nan}, ValueError, "softcap is nan"),
        ({"softcap": "1"}, TypeError, "softcap must be a real number"),
        ({"sinks": [1.0]}, ValueError, r"sinks has shape \(1,\), and must be \(6,\)"),
        ({"sinks": [1] * 6}, TypeError, "sinks is int64"),
        ({"window": 0}, ValueError, "window is 0"),
    ],
)
def test_bad_options(options, error, message):
    hosts, _ = problem([3])
    with pytest.raises(error, match=f"paged_attention: {message}"):
        nn.paged_attention(*hosts, **options)
    with pytest.raises(error, match=f"attention: {message}"):
        nn.attention(*[hosts[0][:, :, None]] * 3, **options)
