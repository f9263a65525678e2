"""`expert_linear`, against products with the experts' values in float64."""

import numpy as np
import pytest
import torch

import rocarray as xp
from rocarray import nn
from rocarray.ir.target import amd_target, nvidia_target
from rocarray.nn.quantized import products
from rocarray.nn.quantized.formats import FORMATS
from rocarray.nn.quantized.pack import pack
from rocarray.tools.catalogue.recording import RecordingDevice
from rocarray.tools.quantized_reference import Sample
from tests.nn.gradients import assert_gradients, floats
from tests.nn.quantized.test_linear import BF16, F16, F32, NESTED, assert_product, packed
from tests.support import (
    assert_close,
    assert_same,
    compile_together,
    counted_reads,
    exact,
    random_array,
)

STACKED = 4
CHIPS = ("gfx942", "gfx1100", "gfx1201")
INT4 = Sample("int4", (19, 200))


def choices(tokens, k=2):
    """Expert 1 is never chosen, and expert 3 by most, sometimes twice."""
    return np.random.default_rng(tokens).choice(STACKED, (tokens, k), p=[0.2, 0, 0.2, 0.6])


def stack_of(sample):
    """Each expert has its own table and order of columns, if the format has those."""
    weights, plains = zip(*(packed(sample, seed) for seed in range(STACKED)), strict=True)
    return nn.stack_weights(weights), plains


def values_of(sample, plains):
    return np.stack([sample.values(plain) for plain in plains])


def reference(x, weights, experts, bias=None):
    """For NumPy and for PyTorch."""
    rows = x if x.ndim == 3 else x[:, None]
    out = (weights[experts] @ rows[..., None])[..., 0]
    return out if bias is None else out + bias[experts]


class Unrounded(Sample):
    def product(self, x, plain):
        return exact(x) @ self.values(plain).T


def check_quantized(device, cases):
    """Each case is a sample, x's dtype and its tokens. They take turns with a bias, and a 3-D x."""

    def run():
        for turn, (sample, dtype, tokens) in enumerate(cases):
            (stack, plains), experts = stack_of(sample), choices(tokens)
            x = random_array((tokens, *[2] * (turn % 3 == 1), sample.shape[1]), dtype, turn)
            bias = random_array(stack.shape[:2], dtype) if turn % 2 else None
            yield nn.expert_linear(x, stack, experts, bias=bias), sample, plains, x, experts, bias

    compile_together(device, lambda: list(run()))
    for out, sample, plains, x, experts, bias in run():
        assert out.shape == (*experts.shape, sample.shape[0])
        rows = np.broadcast_to(x.reshape(len(x), -1, x.shape[-1]), (*experts.shape, x.shape[-1]))
        for expert in np.unique(experts):
            own, added = experts == expert, None if bias is None else bias[expert]
            found = xp.asarray(out.get()[own])
            assert_product(found, Unrounded(**vars(sample)), plains[expert], rows[own], added)


def test_one_token_and_many(device):
    check_quantized(device, [(INT4, F16, tokens) for tokens in (1, 30, 30)])


#: Rows that need padding, or that each expert orders in its own way; groups that cross rows.
VARIANTS = [
    (Sample("int4", (150, 301), 32, ("order",)), BF16, 5),
    (Sample("nf4", (21, 67), 64, NESTED), BF16, 9),
    (Sample("nf4", (21, 256), 64, NESTED), F16, 1),
    (Sample("llm_int8", (20, 2109)), F16, 1),
    (INT4, F32, 9),
]


@pytest.mark.slow
@pytest.mark.parametrize("chip", CHIPS)
def test_every_format(chip):
    """The formats take turns among chips and blockings. `linear`'s tests try each on all chips."""
    kinds, formats = [(F16, 1), (BF16, 4), (F16, 30)], [*FORMATS][CHIPS.index(chip) :: len(CHIPS)]
    cases = [(Sample(x, (35, 512)), *kinds[n % 3]) for n, x in enumerate(formats)]
    with xp.Device(f"cpu:{chip}") as device:
        check_quantized(device, cases)


@pytest.mark.slow
def test_variants(device):
    check_quantized(device, VARIANTS)


def test_more_pairs_than_a_block_has_threads_repeat_bit_for_bit(device):
    stack, plains = stack_of(INT4)
    x, experts = random_array((150, 200), F32), choices(150)
    out = nn.expert_linear(x, stack, experts)
    assert_close(out, reference(exact(x), values_of(INT4, plains), experts), F32, 32, scale=8)
    assert_same(nn.expert_linear(x, stack, experts), out.get())


def check_dense(dtype, tokens, shape, *, own_rows=False):
    experts = choices(tokens)
    hosts = floats(dtype, (tokens, *[2] * own_rows, shape[1]), (STACKED, *shape), (4, shape[0]))
    assert_gradients(
        lambda x, weights, bias: nn.expert_linear(x, weights, experts, bias=bias),
        lambda x, weights, bias: reference(x, weights, experts, bias),
        hosts,
    )


def test_dense_experts_and_their_gradients():
    check_dense(F32, 40, (19, 37))
    check_dense(F32, 1, (19, 37), own_rows=True)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tokens"), [(F16, 1), (BF16, 7), (F16, 140)])
def test_dense_experts_in_each_blocking(device, dtype, tokens):
    check_dense(dtype, tokens, (136, 144), own_rows=tokens == 7)


@pytest.mark.slow
def test_double_precision():
    stack, _ = stack_of(INT4)
    x, experts = random_array((5, 200), np.float64), choices(5)
    expected = reference(x, stack.dequantize(xp.float64).get(), experts)
    assert_close(nn.expert_linear(x, stack, experts), expected, np.float64, 32, scale=8)


def test_weights_and_indices_of_any_layout():
    x, weights = floats(F32, (40, 74), (STACKED, 37, 38))
    experts = choices(40).astype(np.uint8)
    views = xp.asarray(x)[:, ::2], xp.asarray(weights).mT[::-1, 1::2], xp.asarray(experts)[::-1]
    expected = reference(exact(x)[:, ::2], exact(weights).mT[::-1, 1::2], experts[::-1])
    assert_close(nn.expert_linear(*views), expected, F32, 32, scale=8)


def test_quantized_experts_pass_gradients_on_in_pieces(monkeypatch):
    monkeypatch.setattr(products, "PIECE_BYTES", 3 * 19 * 200 * 4)
    (stack, plains), experts = stack_of(INT4), choices(30)
    values = torch.tensor(values_of(INT4, plains))
    assert_gradients(
        lambda x, bias: nn.expert_linear(x, stack, experts, bias=bias),
        lambda x, bias: reference(x, values, experts, bias),
        floats(F32, (30, 200), (STACKED, 19)),
    )


@pytest.mark.slow
def test_second_derivatives():
    experts = choices(9)

    def ours(x, weights):
        return xp.grad(lambda *a: xp.sum(nn.expert_linear(*a, experts) ** 2), (0, 1))(x, weights)

    def theirs(*given):
        loss = (reference(*given, experts) ** 2).sum()
        return torch.autograd.grad(loss, given, create_graph=True)

    assert_gradients(ours, theirs, floats(F32, (9, 37), (STACKED, 19, 37)))


def test_a_quantized_part_has_no_gradient():
    stack, _ = stack_of(INT4)

    def loss(scales):
        parts = {**stack.parts, "scales": scales}
        weights = nn.QuantizedArray("int4", stack.shape, stack.dtype, None, parts)
        return xp.sum(nn.expert_linear(xp.ones((1, 200), dtype=F32), weights, [[0]]))

    with pytest.raises(NotImplementedError, match="A quantized weight has no gradient"):
        xp.grad(loss)(stack.parts["scales"])


@pytest.mark.parametrize("quantized", [True, False])
@pytest.mark.parametrize("tokens", [1, 30])
def test_a_graph_follows_new_choices_and_reports_a_bad_one(quantized, tokens):
    stack, plains = stack_of(INT4)
    weights, values = stack if quantized else stack.dequantize(), values_of(INT4, plains)
    x, experts = xp.asarray(random_array((tokens, 200), F32)), xp.asarray(choices(tokens))
    with xp.Graph() as graph:
        out = nn.expert_linear(x, weights, experts)
    for bad in (STACKED, -1, 2**40):
        experts[-1, 1] = bad
        with pytest.raises(IndexError, match=f"expert_linear: index {bad} is out of bounds"):
            nn.expert_linear(x, weights, experts)
        graph.launch()
        with pytest.raises(IndexError, match=f"in a graph: index {bad} is out of bounds"):
            xp.synchronize()
    experts[...] = xp.asarray(3 - choices(tokens))
    graph.launch()
    assert_close(out, reference(exact(x.get()), values, experts.get()), F32, 32, scale=8)


def test_a_layer_never_waits_and_can_be_jitted(monkeypatch):
    stack, plains = stack_of(INT4)

    def layer(x):
        return nn.expert_linear(x, stack, nn.topk(x[:, :STACKED], 2).indices)

    hosts = [random_array((30, 200), F32, seed) for seed in range(3)]
    reads = counted_reads(xp.Device(), monkeypatch)
    xp.evaluate(layer(xp.asarray(hosts[0])))
    assert not reads
    monkeypatch.undo()
    jitted = xp.jit(layer)
    for x in hosts:
        expected = reference(exact(x), values_of(INT4, plains), np.argsort(-x[:, :STACKED])[:, :2])
        assert_close(jitted(xp.asarray(x)), expected, F32, 32, scale=8)
    experts = nn.topk(xp.arange(STACKED + 1.0)[None], 2).indices
    with pytest.raises(IndexError, match="index 4 is out of bounds for axis 0 with size 4"):
        nn.expert_linear(hosts[0][:1], stack, experts)


@pytest.mark.parametrize(
    "target", [amd_target("gfx942"), amd_target("gfx1100"), nvidia_target(9, 0)]
)
def test_a_token_takes_one_launch_and_a_prompt_shares_each_read(target):
    with RecordingDevice.for_target(target) as device:
        inputs = Sample("int4", (128 * 1536, 2048)).inputs()
        plain = {name: xp.empty(data.shape, dtype=data.dtype) for name, data in inputs.items()}
        stack = pack("int4", (128, 1536, 2048), F16, None, **plain)
        for tokens, launches, most_tiles in ((1, 1, 8), (4096, 2, 4096 * 8 // 32 + 128)):
            x, experts = xp.empty((tokens, 2048), dtype=F16), xp.empty((tokens, 8), dtype=xp.int64)
            nn.expert_linear(x, stack, experts)
            device.launches.clear()
            nn.expert_linear(x, stack, experts)
            assert len(device.launches) == launches
            assert device.launches[-1].constants["tile_count"] <= most_tiles


@pytest.mark.parametrize("format", [None, "int4"])
@pytest.mark.parametrize("sizes", [(0, 2, 3, 5), (1, 0, 3, 5), (1, 2, 0, 5), (2, 2, 3, 0)])
def test_empty_axes(format, sizes):
    tokens, k, *shape = sizes
    x, weights, bias = floats(F32, (tokens, shape[1]), (STACKED, *shape), (STACKED, shape[0]))
    stack, experts = nn.quantize(weights, format) if format else weights, choices(tokens, k)
    assert_same(nn.expert_linear(x, stack, experts, bias=bias), bias[experts])
    if experts.size:
        with pytest.raises(IndexError, match="out of bounds"):
            nn.expert_linear(x, stack, experts + STACKED)


def test_indices_that_were_good_are_checked_again_once_they_change():
    def product(x, experts):
        return nn.expert_linear(x, stack, experts)

    stack, jitted = stack_of(INT4)[0], xp.jit(product)
    x, experts = xp.ones((1, 200), dtype=F32), xp.asarray(choices(1))
    for function in (product, jitted, jitted):
        function(x, experts)
    experts += STACKED
    for function in (product, jitted):
        with pytest.raises(IndexError, match="out of bounds"):
            function(x, experts).get()


def test_misuse_is_named():
    x, weights = floats(F32, (3, 5), (4, 2, 5))
    experts = choices(3)
    for given in ((x.T, weights, experts), (x, weights[0], experts), (x, weights, experts[:, 0])):
        with pytest.raises(ValueError, match=r"their axes must be \(tokens, in\) or"):
            nn.expert_linear(*given)
    with pytest.raises(ValueError, match=r"bias has shape \(2,\), and must be \(4, 2\)"):
        nn.expert_linear(x, weights, experts, bias=x[0, :2])
    with pytest.raises(TypeError, match="experts is float32, and must hold integers"):
        nn.expert_linear(x, weights, x)
    with pytest.raises(TypeError, match="x is float16, weights is float32"):
        nn.expert_linear(x.astype(F16), weights, experts)
    with pytest.raises(IndexError, match="no expert"):
        nn.expert_linear(x, weights[:0], experts)
    with pytest.raises(IndexError, match=f"index {2**64 - 1} is out"):
        nn.expert_linear(x, weights, np.full((3, 1), 2**64 - 1, np.uint64))
