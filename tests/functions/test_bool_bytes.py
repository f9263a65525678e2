"""A bool in memory may be any byte, and every kernel takes all but 0 as True."""

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_close, assert_same, compile_together


def any_bytes(shape, seed=0):
    """Half are 0. Many of the rest have the lowest bit clear, or are negative as int8."""
    rng = np.random.default_rng(seed)
    return rng.choice(np.array([0, 0, 0, 0, 0, 1, 2, 128, 254, 255], np.uint8), shape)


def masks(shape, seed=0):
    """A view of such bytes on the device, and the same truths as NumPy's 0 and 1."""
    host = any_bytes(shape, seed)
    return xp.asarray(host).view(bool), host != 0


def check(device, shape, programs):
    (a, host_a), (b, host_b) = masks(shape), masks(shape, 1)

    def work():
        for program in programs.values():
            program(xp, xp.empty(shape, dtype=bool), xp.empty(shape, dtype=bool))

    compile_together(device, work)
    for name, program in programs.items():
        got, wanted = program(xp, a, b), np.asarray(program(np, host_a, host_b))
        assert got.dtype == wanted.dtype, name
        found = got.get().view(np.uint8) != 0 if got.dtype == bool else got.get()
        np.testing.assert_array_equal(found, wanted, name, strict=True)


def written(m, a, key, values):
    out = m.zeros(a.shape, dtype=m.int16)
    out[key] = values
    return out


def test_a_view_stays_a_view_and_copies_keep_the_bytes(device):
    raw = xp.asarray([0, 255, 2], dtype=xp.uint8)
    view = raw.view(bool)
    assert_same(view.sum(), np.int64(2))
    for copy in (view, view.copy(), view[::-1].copy()[::-1], view[[0, 1, 2]]):
        assert copy.view(xp.uint8).tolist() == [0, 255, 2]
    raw[0] = 4
    assert_same(view.sum(), np.int64(3))
    assert (~view).view(xp.uint8).tolist() == [0, 0, 0]


@pytest.mark.parametrize("mode", ["never", "always"])
def test_expressions_and_reductions(device, mode):
    programs = {
        "and": lambda m, a, b: a & b,
        "equal": lambda m, a, b: a.copy() == b,
        "squares": lambda m, a, b: a.T ^ b,
        "spread": lambda m, a, b: a[:, 1::3] > b[:1, 1::3],
        "cast": lambda m, a, b: a.astype(m.float32),
        "where": lambda m, a, b: m.where(a, b, ~b).astype(m.int8),
        "sum": lambda m, a, b: a.sum(axis=0),
        "all": lambda m, a, b: a[:, :2].all(axis=1),
        "argmax": lambda m, a, b: a.argmax(axis=1),
    }
    with xp.fusion.mode(mode):
        check(device, (64, 64), programs)


@pytest.mark.filterwarnings("ignore:Converting input from bool")  # NumPy's histogram
def test_scans_masks_joins_and_bins(device):
    programs = {
        "cumsum": lambda m, a, b: m.cumsum(a),
        "nonzero": lambda m, a, b: m.nonzero(a)[0],
        "select": lambda m, a, b: b[a],
        "place": lambda m, a, b: written(m, a, a, m.arange(a.size, dtype=m.int16)[a]),
        "scatter": lambda m, a, b: written(m, a, m.arange(a.size)[::-1], b),
        "join": lambda m, a, b: m.concatenate([a[:9], b[:9]] * 6, dtype=m.float32),
        "bincount": lambda m, a, b: m.bincount(a),
        "histogram": lambda m, a, b: m.histogram(a, m.asarray([0, 0.5, 1.5]))[0],
        "median": lambda m, a, b: m.median((a[:99]).reshape(33, 3), axis=1),
    }
    check(device, (4096 + 21,), programs)


@pytest.mark.parametrize("length", [9, pytest.param(300, marks=pytest.mark.slow), 4200])
def test_order(device, length):
    programs = {
        "sort": lambda m, a, b: m.sort(a),
        "argsort": lambda m, a, b: m.argsort(a, stable=True),
        "unique": lambda m, a, b: m.unique_counts(a).counts,
        "searchsorted": lambda m, a, b: m.searchsorted(m.sort(a), b, side="right"),
        "isin": lambda m, a, b: m.isin(b, a[a][:1]),
    }
    check(device, (length,), programs)
    x, host = masks((length,))
    assert_same(xp.sort(x, descending=True), np.sort(host)[::-1])
    assert_same(xp.argsort(x, descending=True), np.argsort(~host, stable=True))


def test_products_do_not_cancel(device):
    """As int8 the terms are 1 * 1 and 1 * -1, and in 8 bits 128 * 2 is 0."""
    left = xp.asarray(np.tile(np.uint8([[1, 1], [128, 0], [0, 0]]), (22, 32))).view(bool)
    right = xp.asarray(np.tile(np.uint8([[1, 2, 0], [255, 254, 0]]), (32, 22))).view(bool)
    wanted = np.tile([[True, True, False], [True, True, False], [False] * 3], (22, 22))
    with xp.profile() as profile:
        assert_same(left @ right, wanted)
    assert any("gemm" in each.name for each in profile.launches)
    assert_same(left @ right[:, 1], wanted[:, 1])


def test_attentions_mask(device):
    mask, host = masks((5, 40))
    q, v = xp.zeros((1, 1, 5, 16), dtype=xp.float32), np.linspace(0, 1, 640).reshape(40, 16)
    values = xp.asarray(v[None, None], dtype=xp.float32)
    got = xp.nn.attention(q, values, values, mask=mask)
    assert_close(got[0, 0], host @ v / host.sum(axis=1, keepdims=True), xp.float32, 16)


def test_users_kernels(device):
    (a, host_a), (b, host_b) = masks((300,)), masks((300,), 1)
    for operation in ("z = a + 2 * b[i]", "z = *&a + 2 * *&b[i]"):
        kernel = xp.ElementwiseKernel("bool a, raw bool b", "int32 z", operation)
        assert_same(kernel(a, b[::-1]), np.int32(host_a + 2 * host_b[::-1]))
    count = xp.ReductionKernel("T x", "int32 n", "x", "a + b", "n = a", "0")
    assert_same(count(a), np.int32(host_a.sum()))
    xp.ElementwiseKernel("bool a", "bool b", "b = b == a")(a, b)
    assert_same(b, host_a == host_b)
