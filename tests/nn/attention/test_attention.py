"""`nn.attention` and its gradients, against PyTorch in float64."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import rocarray as xp
from rocarray import nn
from rocarray.ir import dtypes
from rocarray.ir.layout import layout_of
from rocarray.ir.target import amd_target
from rocarray.nn.attention import plain as attention_plain
from rocarray.nn.attention import plan as planner
from rocarray.nn.attention.arguments import checked
from tests.support import assert_close, assert_same, compile_together, exact, random_array

F16, BF16, F32 = np.dtype("f2"), dtypes.bfloat16, np.dtype("f4")


class Call(NamedTuple):
    dtype: np.dtype
    queries: int
    keys: int
    size: int
    options: dict = {}  # noqa: RUF012
    #: Its shape and dtype.
    mask: tuple | None = None
    heads: tuple = (1, 1)
    batch: int = 1
    value_size: int | None = None

    def draw(self):
        """q, k, v, grad_out and the mask."""
        (heads, key_heads), value_size = self.heads, self.value_size or self.size
        shapes = (
            (heads, self.queries, self.size),
            (key_heads, self.keys, self.size),
            (key_heads, self.keys, value_size),
            (heads, self.queries, value_size),
        )
        arrays = [random_array((self.batch, *each), self.dtype, n) for n, each in enumerate(shapes)]
        return *arrays, random_array(*self.mask, seed=9) if self.mask else None


def reference(q, k, v, grad_out, mask, causal=False, scale=None, window=None):
    """out, lse and the three gradients."""
    q, k, v = (torch.tensor(exact(x), requires_grad=True) for x in (q, k, v))
    queries, keys = q.shape[2], k.shape[2]
    behind = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    bias = torch.zeros((*q.shape[:3], keys), dtype=torch.float64)
    if mask is not None:
        bias += torch.tensor(np.where(mask, 0, -np.inf) if mask.dtype == bool else exact(mask))
    if causal:
        bias.masked_fill_(behind < 0, -math.inf)
    if window:
        bias.masked_fill_(behind.abs() >= window, -math.inf)
    out = torch.nn.functional.scaled_dot_product_attention(
        q, k, v, bias, scale=scale, enable_gqa=True
    )
    out.backward(torch.tensor(exact(grad_out)))
    products = q @ k.repeat_interleave(q.shape[1] // k.shape[1], 1).mT
    lse = (products * (q.shape[3] ** -0.5 if scale is None else scale) + bias).logsumexp(-1)
    return [x.detach().numpy() for x in (out, lse, q.grad, k.grad, v.grad)]


def fused(q, k, v, grad_out, mask, **options):
    out, lse = nn.attention(q, k, v, mask, return_lse=True, **options)
    return out, lse, *nn.attention_backward(grad_out, q, k, v, out, lse, mask, **options)


def plain(q, k, v, grad_out, mask, causal=False, scale=None, window=None):
    given = checked("attention", (q, k, v), mask, causal, scale, window)
    out, lse = attention_plain.forward(given)
    return out, lse, *attention_plain.backward(given, grad_out, out, lse)


def upload(arrays):
    return [None if x is None else xp.asarray(x) for x in arrays]


def compare(results, expected, dtype):
    """Halves round their weights and their result; float32 also shows the error of its sums."""
    out, lse, *gradients = results
    ulps = 1 if dtype.itemsize == 2 else 32
    assert_close(lse, expected[1], np.dtype("f8") if dtype == "f8" else F32, 32, 1)
    assert_close(out, expected[0], dtype, ulps, np.abs(expected[0]).max())
    for got, wanted in zip(gradients, expected[2:], strict=True):
        assert_close(got, wanted, dtype, 2 * ulps, max(np.abs(wanted).max(), 1))


def check(call, function=fused):
    host = call.draw()
    results = function(*upload(host), **call.options)
    compare(results, reference(*host, **call.options), call.dtype)


def check_all(device, calls):
    compile_together(device, lambda: [fused(*upload(c.draw()), **c.options) for c in calls])
    for call in calls:
        try:
            check(call)
        except AssertionError as error:
            raise AssertionError(call) from error


CAUSAL = {"causal": True}
# These share few kernels: one dtype, one head size, and no mask.
POSITIONS = [
    Call(F16, 130, 130, 64, CAUSAL),
    Call(F16, 33, 65, 24, heads=(4, 2), batch=2),
    Call(F16, 70, 37, 40, CAUSAL),  # the first queries see no key
    Call(F16, 40, 150, 16, {"causal": True, "window": 21}),
    Call(F16, 140, 135, 8, {"window": 9, "scale": -0.4}),
    Call(F16, 35, 35, 8, {"window": 1}),
    Call(F16, 33, 1, 16, {"scale": 0}, value_size=48),
]
MASKS = [
    Call(F32, 34, 45, 20, CAUSAL, ((2, 1, 1, 45), bool), heads=(2, 1), batch=2),
    Call(F32, 34, 45, 20, {}, ((4, 34, 45), bool), heads=(4, 2)),
    Call(F32, 34, 17, 20, {"window": 20}, ((34, 1), bool)),
]
FEW_QUERIES = [
    Call(F16, 1, 530, 16, CAUSAL, heads=(6, 2)),
    Call(F16, 1, 90, 16, {"window": 40}, heads=(2, 1), batch=2),
    Call(F16, 3, 700, 16, {"causal": True, "window": 520}),
]
WIDE = [
    Call(BF16, 130, 70, 128),
    Call(BF16, 40, 70, 77, CAUSAL, heads=(2, 1), value_size=3),
]
OTHERS = [
    Call(F16, 33, 35, 512, CAUSAL, ((33, 35), F16)),
    Call(F16, 33, 20, 136, {}, ((20,), F16), value_size=264),
    Call(F32, 33, 35, 100, {}, ((2, 33, 35), "f8"), heads=(2, 1)),
    Call(F32, 1, 600, 130, {"window": 550}, ((4, 1, 600), F32), heads=(4, 2)),
]


def test_positions_and_grouped_heads(device):
    check_all(device, POSITIONS + FEW_QUERIES)


def test_boolean_masks(device):
    check_all(device, MASKS)


@pytest.mark.slow
def test_head_size_128(device):
    check_all(device, WIDE)


@pytest.mark.slow
def test_large_heads_and_added_masks(device):
    check_all(device, OTHERS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cpu:gfx1201", "cpu:gfx1030"])
def test_other_lane_layouts(name):
    with xp.Device(name) as device:
        check_all(device, POSITIONS + FEW_QUERIES + (WIDE if name == "cpu:gfx1201" else []))


@pytest.mark.slow
def test_wide_indices_and_a_grid_with_rows(monkeypatch):
    monkeypatch.setattr(planner.indexing, "index_type", lambda *_: "i64")
    monkeypatch.setattr(planner, "GRID_CAP", 4)
    with xp.Device("cpu:gfx1201"):
        check(Call(F32, 36, 19, 12, CAUSAL, ((5, 36, 19), bool), heads=(5, 5)))


def test_plain_twins():
    for call in POSITIONS[1:5] + MASKS[:1] + OTHERS[2:3]:
        check(call._replace(dtype=np.dtype("f8")))


@pytest.mark.slow
def test_plain_twins_of_halves():
    check(POSITIONS[2], plain)


def test_few_queries_split_the_keys(device):
    q, k, v, _, _ = upload(FEW_QUERIES[0].draw())
    with xp.profile() as profile:
        nn.attention(q, k, v)
    assert [each.name for each in profile.launches] == ["attention_f16", "attention_join_f16"]


def test_any_strides(device):
    call = Call(F16, 33, 40, 16, CAUSAL, heads=(2, 2), batch=2)
    q, k, v, grad_out, _ = call.draw()
    k = np.broadcast_to(k[:1], k.shape)
    views = (
        xp.permute_dims(xp.asarray(q.transpose(0, 2, 1, 3).copy()), (0, 2, 1, 3)),
        xp.broadcast_to(xp.asarray(k[:1, :, ::-1].copy())[:, :, ::-1], k.shape),
        xp.asarray(v.swapaxes(2, 3).copy()).mT,
        xp.asarray(np.concatenate([grad_out[..., :1], grad_out], axis=3))[..., 1:],
    )
    compare(fused(*views, None, **CAUSAL), reference(q, k, v, grad_out, None, **CAUSAL), F16)


def test_a_fully_masked_row_gives_zeros_and_finite_gradients(device):
    zeros, v = xp.zeros((1, 1, 2, 2), dtype=F32), xp.asarray([[[[2, 4], [6, 8]]]], dtype=F32)
    mask = xp.asarray([[True], [False]])
    out, lse, grad_q, grad_k, grad_v = fused(zeros, zeros, v, xp.ones_like(v), mask)
    assert_same(out, np.array([[[[4, 6], [0, 0]]]], F32))
    assert_close(lse, [[[math.log(2), -math.inf]]], F32, 1)
    assert not grad_q.get().any()
    assert not grad_k.get().any()
    assert_close(grad_v, np.full(v.shape, 0.5), F32, 2)


def check_padding(call, fill):
    """Every third query has `fill` for its whole row, and the others for their first keys.

    A huge number absorbs the scores that it is added to, so PyTorch computes in the dtype that we
    do. Scores are exact, which makes both round them alike.
    """
    q, k, v, grad_out, mask = call.draw()
    q, k = (np.round(exact(x) * 2).astype(call.dtype) for x in (q, k))
    mask[...] = 0
    mask[..., ::3, :] = mask[..., :2] = fill
    options = {**call.options, "scale": 1 / 32}
    wide = torch.float64 if call.dtype == "f8" else torch.float32
    leaves = [torch.tensor(exact(x), dtype=wide, requires_grad=True) for x in (q, k, v)]
    behind = torch.arange(call.keys - call.queries, call.keys)[:, None] - torch.arange(call.keys)
    hidden = (behind.abs() >= options.get("window", math.inf)) | (behind < 0) & (
        "causal" in options
    )
    bias = torch.tensor(exact(mask)).clamp(torch.finfo(wide).min).to(wide)
    bias = bias.masked_fill(hidden, -math.inf)
    # Its flash kernel for the cpu has the very fault that this looks for.
    with sdpa_kernel(SDPBackend.MATH):
        out = torch.nn.functional.scaled_dot_product_attention(
            *leaves, bias, scale=1 / 32, enable_gqa=True
        )
    gradients = torch.autograd.grad(out, leaves, torch.tensor(exact(grad_out), dtype=wide))
    keys = leaves[1].repeat_interleave(q.shape[1] // k.shape[1], 1)
    lse = (leaves[0] @ keys.mT / 32 + bias).logsumexp(-1)
    expected = [x.detach().double().numpy() for x in (out, lse, *gradients)]
    compare(fused(*upload((q, k, v, grad_out, mask)), **options), expected, call.dtype)


def padded(dtype, mask_dtype, queries, keys, size, options, heads=(2, 1)):
    call = Call(np.dtype(dtype), queries, keys, size, options, ((queries, keys), mask_dtype), heads)
    lowest = xp.finfo(mask_dtype).min
    return [(call, fill) for fill in (-1e4, -1e8, -1e9, lowest) if fill >= float(lowest)]


def test_rows_that_are_all_padding(device):
    for case in padded(F16, F32, 70, 75, 16, {"causal": True, "window": 50}):
        check_padding(*case)


def test_rows_that_are_all_padding_in_float64_and_over_split_keys():
    with xp.Device("cpu"):
        for case in padded("f8", "f8", 5, 9, 4, CAUSAL) + padded(F32, "f8", 2, 530, 8, {}):
            check_padding(*case)


@pytest.mark.slow
def test_rows_that_are_all_padding_in_the_other_kernels(device):
    cases = padded(BF16, BF16, 1, 530, 128, {}) + padded(F16, F16, 33, 35, 136, CAUSAL)
    for case in cases + padded(F32, F32, 133, 40, 8, {"window": 100}):
        check_padding(*case)


def test_an_lse_may_cover_more_keys_than_backward_is_given():
    for dtype in (F32, np.dtype("f8")):
        q, k, v, grad_out, _ = upload(Call(dtype, 3, 8, 4).draw())
        mask = xp.full(1, -40, dtype=dtype)
        out, lse, _, whole, _ = fused(q, k, v, grad_out, mask)
        half = nn.attention_backward(grad_out, q, k[:, :, :4], v[:, :, :4], out, lse, mask)[1]
        assert_close(half, whole.get()[:, :, :4], dtype, 64, 1)


def test_large_scores_do_not_overflow_and_nan_stays_in_its_row(device):
    q, k, v, grad_out, _ = Call(F16, 33, 70, 16).draw()
    q, k = q * F16.type(200), k * F16.type(200)
    expected = reference(q, k, v, grad_out, None)[0]
    q[0, 0, 5, 3] = expected[0, 0, 5] = np.nan
    assert_close(nn.attention(*upload((q, k, v))), expected, F16, 1, 1)


def check_tied_scores(dtype, queries, keys, size, options):
    """Every key is the same, so the weights are equal, and lse cannot hold their sum's log."""
    q, k, v, grad_out, _ = Call(np.dtype(dtype), queries, keys, size).draw()
    q, k = (q * 1e4).astype(dtype), (k[:, :, :1].repeat(keys, 2) * 1e4).astype(dtype)
    seen = np.tri(queries, keys, keys - queries) if options else np.ones((queries, keys))
    by_head = (seen / seen.sum(1, keepdims=True)).T @ grad_out.astype(np.float64)
    expected = by_head.reshape(*k.shape[:2], -1, *by_head.shape[2:]).sum(2)
    assert_close(fused(*upload((q, k, v, grad_out)), None, **options)[4], expected, dtype, 4, 1)


def test_gradients_of_huge_scores_that_tie(device):
    check_tied_scores(F16, 70, 75, 16, CAUSAL)


@pytest.mark.slow
def test_gradients_of_huge_scores_that_tie_in_the_other_kernels(device):
    check_tied_scores(BF16, 1, 530, 128, {})
    check_tied_scores(F16, 33, 35, 136, CAUSAL)


def test_a_graph_repeats_the_results_bit_for_bit(device):
    arrays = upload(FEW_QUERIES[0].draw())
    expected = [x.get() for x in fused(*arrays)]
    q = xp.zeros_like(arrays[0])
    with xp.Graph() as graph:
        results = fused(q, *arrays[1:])
    q[...] = arrays[0]
    graph.launch()
    for got, wanted in zip(results, expected, strict=True):
        assert_same(got, wanted)


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 2, 3), (1, 0, 3), (1, 2, 0)])
def test_empty_arrays(batch, queries, keys):
    q, k, v, grad_out, _ = upload(Call(F32, queries, keys, 4, batch=batch).draw())
    out, lse, *gradients = fused(q, k, v, grad_out, None)
    assert_same(lse, np.full(q.shape[:3], -np.inf, F32))
    for got, like in zip((out, *gradients), (q, q, k, v), strict=True):
        assert_same(got, np.zeros(like.shape, F32))


@pytest.mark.parametrize(("batch", "index"), [(1, "i32"), (4, "i64")])
def test_long_sequences_take_no_scratch_and_wide_enough_indices(batch, index):
    x = layout_of(BF16, (batch, 32, 131072, 128))
    plan = planner.plan_forward(amd_target("gfx942"), planner.Problem(x, x, x, None, -131072, 0))
    assert plan.splits == 1
    assert f"using Index = {index};" in plan.attend.kernel.declarations


GOOD = (1, 4, 3, 8)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        (((4, 3, 8), GOOD, GOOD), "four axes"),
        (((2, 4, 3, 8), GOOD, GOOD), "same batch size"),
        ((GOOD, GOOD, (1, 4, 5, 8)), "same heads and length"),
        (((1, 6, 3, 8), GOOD, GOOD), "q has 6 heads and k has 4"),
        (((1, 4, 3, 7), GOOD, GOOD), "same dim"),
        ((GOOD, GOOD, (1, 4, 3, 0)), "at least 1"),
        (((1, 4, 2**30, 8), GOOD, GOOD), "a length can be at most"),
    ],
)
def test_bad_shapes_name_the_rule_and_the_axes(shapes, message):
    arrays = [xp.broadcast_to(xp.asarray(F32.type(0)), shape) for shape in shapes]
    with pytest.raises(ValueError, match=rf"^attention: .*{message}.*\(batch, heads, length, dim"):
        nn.attention(*arrays)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"k": np.zeros(GOOD, F16)}, TypeError, "float32, float16 and float32"),
        (dict.fromkeys("qkv", np.zeros(GOOD, int)), TypeError, "real floating dtype"),
        ({"mask": np.ones((3, 3), int)}, TypeError, "pass mask != 0"),
        ({"mask": np.ones((2, 3), bool)}, ValueError, r"does not broadcast.*\(1, 4, 3, 3\)"),
        ({"window": 0}, ValueError, "at least 1"),
        ({"window": 2.5}, TypeError, "window must be an integer"),
        ({"scale": "1"}, TypeError, "scale must be a number"),
        ({"scale": math.nan}, ValueError, "scale must be finite"),
        ({"lse": np.zeros(GOOD, F32)}, ValueError, r"lse has shape.*\(1, 4, 3\)"),
        ({"grad_out": np.zeros(GOOD)}, TypeError, "grad_out is float64, and must be float32"),
    ],
)
def test_bad_arguments(change, error, message):
    arguments = dict.fromkeys(("grad_out", "q", "k", "v", "out"), np.zeros(GOOD, F32))
    with pytest.raises(error, match=f"^attention_backward: .*{message}"):
        nn.attention_backward(**{**arguments, "lse": np.zeros(GOOD[:3], F32), **change})
