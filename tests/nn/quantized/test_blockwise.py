"""Block-wise 8-bit arrays, and Adam on them, against the code's table and PyTorch."""

import numpy as np
import pytest
import torch

import rocarray as xp
from rocarray import nn
from rocarray.tools.catalogue.quantized.blockwise import dynamic_code
from tests.support import assert_close, assert_same, exact, random_array


def spread(shape, signed, dtype=np.float32):
    """Values of every decade that the code has, and below."""
    values = random_array(shape, np.float64) * 10 ** np.random.default_rng(1).uniform(-8, 0, shape)
    return (values if signed else abs(values)).astype(dtype)


def per_element(packed):
    return np.repeat(packed.scales.get(), packed.block_size)[: packed.codes.size]


CODINGS = pytest.mark.parametrize(("signed", "block"), [(True, 32), (True, 4096), (False, 256)])


@pytest.mark.slow
@CODINGS
def test_the_nearest_code_on_every_device(device, signed, block):
    test_each_element_gets_the_nearest_code(signed, block)


@CODINGS
def test_each_element_gets_the_nearest_code(signed, block):
    host = spread((7, 1301), signed)
    host[0, :300] = 0
    packed = nn.quantize_blockwise(xp.asarray(host.T.copy()).T, block, signed=signed)
    flat = exact(host).ravel()
    most = [abs(flat[first : first + block]).max() for first in range(0, flat.size, block)]
    assert_same(packed.scales, np.float32(most))
    assert (packed.shape, packed.nbytes) == (host.shape, host.size + 4 * len(most))

    values = per_element(packed)[:, None] * dynamic_code(signed)
    chosen = values[np.arange(flat.size), packed.codes.get().ravel()]
    least = abs(values - flat[:, None]).min(1)
    assert (abs(chosen - flat) <= least + 1e-6 * abs(flat)).all()
    assert_close(packed.dequantize(), chosen.reshape(host.shape), xp.float32, 4)


@pytest.mark.parametrize("signed", [True, False])
def test_every_code_comes_back(signed):
    packed = nn.quantize_blockwise(np.float32(dynamic_code(signed)), signed=signed)
    assert_same(packed.codes, np.arange(256, dtype=np.uint8))


@pytest.mark.slow
@pytest.mark.parametrize("signed", [True, False])
def test_bitsandbytes_reads_our_codes(signed):
    from tests.oracles import bitsandbytes

    functional = bitsandbytes().functional
    packed = nn.quantize_blockwise(spread(5000, signed), signed=signed)
    theirs = functional.dequantize_blockwise(
        torch.from_numpy(packed.codes.get()),
        absmax=torch.from_numpy(packed.scales.get()),
        code=functional.create_dynamic_map(signed),
        blocksize=256,
    )
    assert_close(packed.dequantize(), theirs.numpy(), xp.float32, 4)


def test_odd_shapes_dtypes_and_tiny_values():
    for shape in [(), (0, 3), (1,)]:
        assert_same(
            nn.quantize_blockwise(np.full(shape, 3, "f")).dequantize(), np.full(shape, 3, "f")
        )
    host = random_array(301, xp.bfloat16)
    result = nn.quantize_blockwise(xp.asarray(host)[1:]).dequantize()
    assert_close(result, exact(host[1:]), xp.bfloat16, 1.5, scale=abs(exact(host)).max())
    tiny = nn.quantize_blockwise(np.float32([1e-40, -1e-41])).dequantize().get()
    np.testing.assert_allclose(tiny, [1e-40, -1e-41], rtol=0.1)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([[1, 2], [np.nan, 3]], {}, r"x of shape \(2, 2\) holds nan at \(1, 0\)"),
        ([1, -np.inf], {}, r"holds -inf at \(1,\)"),
        ([1, -1], {"signed": False}, "has negative values; pass signed=True"),
        ([1], {"block_size": 100}, "block_size is 100, and must be a power of two"),
    ],
)
def test_bad_input_is_named(values, options, message):
    with pytest.raises(ValueError, match=f"quantize_blockwise: .*{message}"):
        nn.quantize_blockwise(np.float32(values), **options)


def test_a_step_is_one_launch_and_matches_adamw_from_the_same_moments(device):
    settings = {"lr": 0.01, "betas": (0.8, 0.99), "eps": 1e-3, "weight_decay": 0.1}
    weight = xp.asarray(random_array((9, 131), np.float32))
    moments = nn.adam_moments(weight)
    for step in (1, 2, 3):
        theirs = torch.tensor(exact(weight.get()))
        m, v = (torch.tensor(exact(each.dequantize().get())) for each in moments)
        optimizer = torch.optim.AdamW([theirs], **settings)
        optimizer.state[theirs] = {"step": torch.tensor(step - 1.0), "exp_avg": m, "exp_avg_sq": v}
        grad = random_array(weight.shape, np.float32, step)
        theirs.grad = torch.tensor(exact(grad))
        optimizer.step()

        grad = xp.asarray(grad)
        with xp.profile() as seen:
            nn.adam_step(weight, grad, moments, step, **settings)
        assert ([each.name for each in seen.launches], seen.transfers) == (["adam_step_f32"], [])
        assert_close(weight, theirs.numpy(), xp.float32, 4, scale=1)
        for ours, wide, half_bin in zip(moments, (m, v), (0.45 / 64, 0.45 / 128), strict=True):
            error = abs(ours.dequantize().get() - wide.numpy()).ravel()
            assert (error <= 1.001 * half_bin * per_element(ours)).all()


def train(start, steps=300):
    """A two-layer network's last loss. `start(weight)` gives what updates that weight."""
    shapes = [(256, 16), (16, 48), (48, 4), (16, 4), (256, 4)]
    x, first, second, truth, noise = (random_array(s, "f", at) for at, s in enumerate(shapes))
    target, first, second = np.sin(x @ truth / 4) + noise / 4, first / 4, second / 7
    update_first, update_second = start(first), start(second)
    for step in range(1, steps + 1):
        hidden = np.tanh(x @ first)
        error = hidden @ second - target
        grad = 2 * error / error.size
        first = update_first(x.T @ (grad @ second.T * (1 - hidden**2)), step)
        second = update_second(hidden.T @ grad, step)
    return (error**2).mean()


def test_a_small_model_reaches_the_loss_of_float32_adam():
    def wide(weight):
        m, v = np.zeros_like(weight), np.zeros_like(weight)

        def update(grad, step):
            m[...], v[...] = 0.9 * m + 0.1 * grad, 0.999 * v + 0.001 * grad**2
            weight[...] -= 0.01 * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
            return weight

        return update

    def narrow(host):
        moments = nn.adam_moments(weight := xp.asarray(host))

        def update(grad, step):
            nn.adam_step(weight, grad, moments, step, lr=0.01)
            return weight.get()

        return update

    goal = train(wide)
    assert goal < train(wide, 1) / 20
    assert train(narrow) < 1.05 * goal


def test_a_graph_advances_the_step_and_a_view_is_updated_in_place():
    host, grad = random_array((40, 9), xp.bfloat16), xp.asarray(random_array((9, 40), np.float32))
    plain, base = xp.asarray(host.T.copy()), xp.asarray(host)
    moments = nn.adam_moments(plain)
    for step in (1, 2, 3):
        nn.adam_step(plain, grad, moments, step, lr=0.25)

    moments, count = nn.adam_moments(plain), xp.zeros((), dtype=xp.int32)
    rate = xp.asarray(0.25, dtype=xp.float32)
    with xp.Graph() as graph:
        count += 1
        nn.adam_step(base.T, grad, moments, count, lr=rate)
    for _ in range(3):
        graph.launch()
    assert_same(base.T, plain.get())
    assert abs(exact(plain.get()) - exact(host.T)).min() > 0.5


def test_a_deferred_reader_keeps_the_old_weight():
    weight = xp.ones(300, dtype=xp.float32)
    with xp.fusion.mode("always"):
        before = weight + 1
        nn.adam_step(weight, weight * 2, nn.adam_moments(weight), 1, lr=0.5)
    assert_same(before, np.full(300, 2, "f"))
    assert_close(weight, np.full(300, 0.5), xp.float32, 4)


def test_a_bad_or_huge_gradient_spoils_no_other_weight():
    weight = xp.zeros(4, dtype=xp.float32)
    moments = nn.adam_moments(weight)
    nn.adam_step(weight, np.float32([np.nan, np.inf, 1e4, 1]), moments, 1)
    # The last second moment is 1e-8 of its block's, and the code's least value is 3e-7.
    nn.adam_step(weight, np.float32([0, 0, 0, 0]), moments, 2)
    result = weight.get()
    assert np.isnan(result[:2]).all()
    assert ((result[2:] < -0.001) & (result[2:] > -0.002)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weight": np.ones(4, "f")}, "must be a ROCArray"),
        ({"grad": np.ones(5, "f")}, r"shape \(4,\) and grad \(5,\)"),
        ({"grad": np.ones(4)}, "grad is float64"),
        ({"moments": None}, "the pair, in order, that adam_moments gives"),
        ({"step": 0}, "counts from 1"),
        ({"lr": float("nan")}, "lr must lie in"),
        ({"betas": (0.9, 1)}, r"each of betas must lie in \[0, 1\)"),
        ({"betas": 0.9}, "a pair of numbers"),
    ],
)
def test_a_refused_step_changes_nothing(change, message):
    weight = xp.ones(4, dtype=xp.float32)
    given = {"weight": weight, "grad": weight, "moments": nn.adam_moments(weight), "step": 1}
    with pytest.raises((TypeError, ValueError), match=f"adam_step: .*{message}"):
        nn.adam_step(**given | change)
    assert weight.tolist() == [1] * 4


def test_a_weight_with_no_gradient_or_a_tiny_one_comes_to_rest():
    first = np.float32([1, 0.1, -0.1, 0.01])
    weight, theirs = xp.zeros(4, dtype=xp.float32), torch.zeros(4, requires_grad=True)
    moments, optimizer = nn.adam_moments(weight), torch.optim.AdamW([theirs], weight_decay=0)
    for step in range(1, 401):
        grad = first if step == 1 else np.float32([1, 0, 1e-10, 0])
        nn.adam_step(weight, xp.asarray(grad), moments, step)
        theirs.grad = torch.from_numpy(grad)
        optimizer.step()
    assert moments[0].dequantize().tolist()[1:] == [0, 0, 0]
    # A small moment has coarse codes, and falls by at least one at each step.
    travelled = weight.get() / theirs.detach().numpy()
    assert travelled.min() > 0.5
    assert travelled.max() < 1.001
