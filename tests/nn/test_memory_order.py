"""Results lie in memory as PyTorch's do, and what is updated in place is the caller's memory."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import rocarray as xp
from rocarray import nn
from tests.nn.attention.test_attention import (
    CAUSAL,
    F16,
    F32,
    Call,
    compare,
    fused,
    reference,
    upload,
)
from tests.support import assert_close, assert_same, random_array

ROW_MAJOR, CHANNELS_LAST, HEADS_INSIDE = (0, 1, 2, 3), (0, 2, 3, 1), (0, 2, 1, 3)
ORDERS = [ROW_MAJOR, CHANNELS_LAST, HEADS_INSIDE, (3, 2, 1, 0)]


def stored(host, order):
    """Our array and a tensor, with the axes from slowest to fastest in `order`."""
    dense, back = host.transpose(order).copy(), tuple(map(int, np.argsort(order)))
    return xp.permute_dims(xp.asarray(dense), back), torch.from_numpy(dense).permute(back)


def steps(x):
    """Strides in elements. Those of axes of length 1 say nothing."""
    strides = x.stride() if torch.is_tensor(x) else [each // x.itemsize for each in x.strides]
    return [stride for stride, extent in zip(strides, x.shape, strict=True) if extent > 1]


def assert_alike(ours, theirs):
    assert steps(ours) == steps(theirs)
    assert_close(ours, theirs.numpy(), F32, 32, max(1, float(theirs.abs().max())))


@pytest.mark.parametrize("shape", [(2, 8, 5, 4), (1, 8, 1, 4), (2, 1, 5, 4)])
@pytest.mark.parametrize("outputs", [8, 3])
def test_convolution(shape, outputs):
    hosts = random_array(shape, F32), random_array((outputs, shape[1], 3, 3), F32, 1)
    bias = random_array(outputs, F32, 2)
    for orders in [(order, ROW_MAJOR) for order in ORDERS] + [(ROW_MAJOR, CHANNELS_LAST)]:
        (x, torch_x), (weight, torch_weight) = map(stored, hosts, orders)
        expected = F.conv2d(torch_x, torch_weight, torch.from_numpy(bias), padding=1)
        assert_alike(nn.conv2d(x, weight, bias, padding=1), expected)
        assert_alike(nn.conv2d(x, weight, padding=1), F.conv2d(torch_x, torch_weight, padding=1))
        one = F.conv2d(torch_x[0], torch_weight, torch.from_numpy(bias), padding=1)
        assert_alike(nn.conv2d(x[0], weight, bias, padding=1), one)


@pytest.mark.parametrize("mode", ["never", "always"])
def test_a_write_through_a_reshaped_convolution_is_kept(device, mode):
    x, weight = xp.ones((2, 8, 4, 4), dtype=F32), xp.ones((8, 8, 3, 3), dtype=F32)
    with xp.fusion.mode(mode):
        for y in (nn.conv2d(x, weight), nn.relu(nn.conv2d(x, weight, weight[0, :, 0, 0]))):
            y.reshape(-1)[1] = -1
            assert float(y[0, 0, 0, 1]) == -1


@pytest.mark.parametrize("mode", ["never", "always"])
def test_channels_stay_last_through_a_network(mode):
    x, weight = (stored(np.ones(s, F32), CHANNELS_LAST)[0] for s in [(1, 8, 4, 4), (8, 8, 3, 3)])
    with xp.fusion.mode(mode):
        y = nn.relu(nn.conv2d(x, weight, weight[0, :, 0, 0], padding=1) + x)
        y = nn.conv2d(nn.max_pool2d(y, 2), xp.ones((8, 8, 1, 1), dtype=F32))
    assert steps(y) == [1, 16, 8]


W = random_array((3, 6), F32, 1)
LAYERS = {
    "max_pool2d": lambda m, x: m.max_pool2d(x, 2),
    "max_pool2d of one image": lambda m, x: m.max_pool2d(x[0], 2),
    "avg_pool2d": lambda m, x: m.avg_pool2d(x, 2),
    "avg_pool2d with gaps": lambda m, x: m.avg_pool2d(x[..., ::2], 2, 1),
    "softmax": lambda m, x: m.softmax(x, 1),
    "softmax along the last axis": lambda m, x: m.softmax(x, -1),
    "log_softmax": lambda m, x: m.log_softmax(x[0, 0], 0),
    "group_norm": lambda m, x: m.group_norm(x, 2),
    "layer_norm": lambda m, x: m.layer_norm(x, *[(6,)] * (m is F)),
    "rms_norm": lambda m, x: m.rms_norm(x, *[(6,)] * (m is F), eps=1e-6),
    "linear": lambda m, x: m.linear(x, *map(torch.tensor if m is F else xp.asarray, (W, W[:, 0]))),
    "silu": lambda m, x: m.silu(x),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    for order in ORDERS:
        ours, theirs = stored(random_array((2, 4, 5, 6), F32), order)
        assert_alike(LAYERS[name](nn, ours), LAYERS[name](F, theirs))


def test_embedding():
    weight, picks = random_array((3, 5), F32), np.arange(6).reshape(2, 3) % 5
    ours = nn.embedding(xp.asarray(picks).T, xp.asarray(weight).T)
    assert_alike(ours, F.embedding(torch.tensor(picks).T, torch.tensor(weight).T))


@pytest.mark.parametrize("order", [ROW_MAJOR, HEADS_INSIDE])
def test_rope(order):
    x, torch_x = stored(random_array((2, 3, 5, 4), F32), order)
    cos, sin = (random_array((5, 2), F32, seed) for seed in (1, 2))
    turned = torch.cat([-torch_x[..., 2:], torch_x[..., :2]], -1)
    expected = torch_x * torch.tensor(cos).tile(2) + turned * torch.tensor(sin).tile(2)
    assert_alike(nn.rope(x, cos, sin), expected)


@pytest.mark.parametrize(
    "call",
    [
        Call(F16, 35, 40, 16, CAUSAL, heads=(4, 2), batch=2),
        Call(F16, 35, 9, 12, heads=(2, 2)),
        Call(F16, 2, 530, 16, heads=(2, 2)),
        Call(np.dtype("f8"), 3, 4, 2, heads=(2, 2)),
    ],
    ids=["in place", "padded", "split keys", "float64"],
)
def test_attention_and_its_gradients_follow_their_operands(device, call):
    *hosts, _ = call.draw()
    ours, theirs = zip(*(stored(host, HEADS_INSIDE) for host in hosts), strict=True)
    leaves = [x.float().requires_grad_() for x in theirs[:3]]
    out = F.scaled_dot_product_attention(*leaves, enable_gqa=True)
    out.backward(theirs[3].float())
    results = fused(*ours, None, **call.options)
    compare(results, reference(*hosts, None, **call.options), call.dtype)
    expected = [out, out[..., 0].contiguous(), *(x.grad for x in leaves)]
    assert list(map(steps, results)) == list(map(steps, expected))


def test_attention_writes_a_transposed_result_itself(device):
    hosts = Call(F16, 35, 40, 16, heads=(2, 2)).draw()[:3]
    for arrays in (upload(hosts), [stored(host, HEADS_INSIDE)[0] for host in hosts]):
        with xp.profile() as seen:
            out = nn.attention(*arrays)
        assert (len(seen.launches), steps(out)) == (1, steps(arrays[0]))


@pytest.mark.parametrize("mode", ["never", "always"])
@pytest.mark.parametrize("key", [np.s_[::-1, 1::2], np.s_[1], np.s_[1, 2, ...]], ids=str)
def test_adam_step_writes_through_any_view(mode, key):
    host = random_array((5, 7), F32)
    grad, expected = random_array(host[key].shape, F32, 1), host.copy()
    leaf = torch.tensor(host[key].copy(), requires_grad=True)
    leaf.grad = torch.tensor(grad)
    torch.optim.AdamW([leaf], lr=0.5, weight_decay=0).step()
    expected[key] = leaf.detach().numpy()
    with xp.fusion.mode(mode):
        whole = xp.asarray(host)
        before = whole * 1
        nn.adam_step(whole[key], grad, nn.adam_moments(whole[key]), 1, lr=0.5)
    assert_close(whole, expected, F32, 8, 1)
    assert_same(before, host)


def test_adam_step_reads_its_settings_before_it_writes():
    with xp.Device("cpu:gfx1100"):
        weight = xp.full(5000, 0.25, dtype=F32)
        nn.adam_step(weight, xp.ones_like(weight), nn.adam_moments(weight), 1, lr=weight[:1])
    assert_close(weight, np.zeros(5000), F32, 8, 1)


def test_arrays_that_cannot_take_a_write_are_refused():
    weight = xp.ones(4, dtype=F32)
    first, second = nn.adam_moments(weight)
    with pytest.raises(ValueError, match=r"adam_step: .*broadcast"):
        nn.adam_step(xp.broadcast_to(weight[:1], (4,)), weight, (first, second), 1)
    shared = nn.BlockwiseArray(second.codes, first.scales, F32, 256, False)
    with pytest.raises(ValueError, match=r"adam_step: .*share memory"):
        nn.adam_step(weight, weight, (first, shared), 1)
    k, cache = xp.ones((1, 1, 2), dtype=F32), xp.zeros((2, 2, 1, 2), dtype=F32)
    with pytest.raises(ValueError, match=r"append_to_pages: .*broadcast"):
        nn.append_to_pages(k, k, cache, xp.broadcast_to(cache[:1], cache.shape), [[0]], [0])
    assert_same(weight, np.ones(4, F32))
    assert not cache.get().any()


@pytest.mark.parametrize("mode", ["never", "always"])
def test_append_to_pages_writes_through_any_view(mode):
    new, expected = random_array((1, 2, 3), F32), torch.zeros(3, 2, 2, 4, 2)
    expected.permute(4, 3, 2, 1, 0)[:, 2, 1] = torch.tensor(new) * torch.tensor([[[1]], [[-1]]])
    with xp.fusion.mode(mode):
        whole = xp.zeros(expected.shape, dtype=F32)
        before = whole + 1
        nn.append_to_pages(new, -new, whole.T[0, ::-1], whole.T[1, ::-1], [[1]], [1])
    assert_same(whole, expected.numpy())
    assert_same(before, np.ones(expected.shape, F32))
