"""Reductions along rows share a kernel with the maps around them, and keep their bits."""

import ml_dtypes
import numpy as np
import pytest

import rocarray as xp
from rocarray.core import policy
from tests.support import assert_same, compile_together, eps, exact, random_array

KEEP = {"axis": -1, "keepdims": True}


@pytest.fixture(autouse=True)
def always():
    with xp.fusion.mode("always"):
        yield


def softmax(xp, x, w):
    e = xp.exp(x - x.max(**KEEP))
    return [e / e.sum(**KEEP)]


def standardized(xp, x, w):
    return [(x - x.mean(**KEEP)) / x.std(**KEEP)]


def unit(xp, x, w):
    return [x / xp.linalg.norm(x, axis=-1)[..., None]]


def logsumexp(xp, x, w):
    most = x.max(-1)
    return [xp.log(xp.exp(x - most[..., None]).sum(-1)) + most]


def distances(xp, x, w):
    d = x - w
    return [xp.sqrt((d * d).sum(-1))]


def several(xp, x, w):
    return [x.sum(-1), x.argmax(-1), (x > 0).sum(**KEEP), x.var(-1), x.min(**KEEP) * w]


def masked_mean(xp, x, w):
    mask = x > w
    return [xp.where(mask, (x * mask).sum(**KEEP) / (mask.sum(**KEEP) + 1).astype(x.dtype), x)]


def group_norm(xp, x, w):
    axes = {"axis": (-2, -1), "keepdims": True}
    centred = x - x.mean(**axes)
    return [centred / xp.sqrt((centred * centred).mean(**axes) + 1) * w]


def rolled(xp, x, w):
    y = xp.tril(xp.roll(x, 1, -1))
    return [y / xp.abs(y).max(**KEEP)]


def whole(x):
    return x


#: The program, the stored shape, a view of it, the dtype. Lengths lie on both sides of a pack, a
#: wave and a block, and of what registers hold.
CASES = [
    *((softmax, (2100 // n + 3, n), whole, "f4") for n in (2, 3, 8, 30, 448, 513, 1024, 4097)),
    (softmax, (2, 20000), whole, "f4"),
    (softmax, (35, 64), whole, "f2"),
    (softmax, (3, 2050), whole, ml_dtypes.bfloat16),
    *((standardized, (2100 // n + 3, n), whole, "f4") for n in (3, 100, 2048, 8193)),
    (standardized, (2, 16000), whole, "f8"),
    (standardized, (33, 70), whole, "c8"),
    (standardized, (70, 40), lambda x: x[1:, 3:], "f4"),
    (standardized, (70, 96), lambda x: x[::-1, ::-2], "f4"),
    (unit, (3, 250, 3), whole, "f8"),
    (unit, (9, 7, 48), lambda x: x.transpose(1, 0, 2), "f4"),
    (logsumexp, (5, 7, 77), whole, "f4"),
    (distances, (701, 3), whole, "f4"),
    (distances, (48, 48), whole, "f4"),
    (several, (37, 67), whole, "f4"),
    (several, (3, 1500), whole, "f8"),
    (masked_mean, (20, 130), whole, "f4"),
    (group_norm, (5, 5, 4, 21), whole, "f4"),
    (group_norm, (5, 5, 3, 64), whole, "f4"),
    (rolled, (20, 128), whole, "f4"),
]


def outcome(program, x, w):
    with xp.profile() as profile:
        xp.evaluate(*(results := program(xp, x, w)))
    return results, len(profile.launches)


def test_one_kernel_gives_the_bits_of_the_separate_ones(device):
    def plan():
        for mode in ("always", "never"):
            for program, shape, view, dtype in CASES:
                x = view(xp.empty(shape, dtype=dtype))
                with xp.fusion.mode(mode):
                    xp.evaluate(*program(xp, x, xp.empty(x.shape[-1], dtype=dtype)))

    compile_together(device, plan)
    for program, shape, view, dtype in CASES:
        case = f"{program.__name__} of {np.dtype(dtype)} {shape}"
        host = random_array(shape, dtype)
        row = random_array(view(host).shape[-1], dtype, 1)
        x, w = view(xp.asarray(host)), xp.asarray(row)
        fused, launches = outcome(program, x, w)
        # The plain cpu leaves short rows to the separate kernels.
        is_apart = device.target.serial and x.shape[-1] < 64 and x.shape[-1] != 48
        assert launches == 1 or is_apart, case
        with xp.fusion.mode("never"):
            separate = program(xp, x, w)
        expected = program(np, exact(view(host)), exact(row))
        for got, same, wanted in zip(fused, separate, expected, strict=True):
            assert got.get().tobytes() == same.get().tobytes(), case
            bound = 64 * eps(dtype) * np.abs(wanted).max()
            np.testing.assert_allclose(exact(got.get()), wanted, 0, bound, err_msg=case)


def test_rows_too_long_for_registers_are_read_again(device):
    host = random_array((256, 32771), "f4")
    if device.target.serial:
        host = host[:3, :30001].astype("f8")
    elif device.kind == "cpu":
        host = host[:2, :8001].astype("c16")
    x = xp.asarray(host)

    def program(xp, x, w):
        square = x * x
        return [(x - square.mean(**KEEP)) / (x.std(**KEEP) + 1) + square * (x + 1)]

    (fused,), launches = outcome(program, x, None)
    assert launches == 1
    with xp.fusion.mode("never"):
        assert_same(fused, program(xp, x, None)[0].get())
    (wanted,) = program(np, exact(host), None)
    np.testing.assert_allclose(fused.get(), wanted, 0, 16 * eps(host.dtype) * np.abs(wanted).max())


def test_nans_infinities_and_signed_zeros(device):
    host = random_array((9, 448), "f4")
    host[0, 447], host[1, 5], host[2], host[3, ::2] = np.nan, np.inf, -np.inf, -np.inf
    host[4], host[5], host[5, 100:] = -0.0, 0.0, -0.0

    def program(x):
        return [*softmax(xp, x, None), x.max(-1), x.argmax(-1)]

    xp.evaluate(*(fused := program(xp.asarray(host))))
    with xp.fusion.mode("never"):
        for got, same in zip(fused, program(xp.asarray(host)), strict=True):
            assert_same(got, same.get())
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(fused[0].get(), softmax(np, exact(host), None)[0], 1e-5)
    assert_same(fused[2], host.argmax(-1))


@pytest.fixture
def square(device):
    """With as many rows as columns, shapes alone cannot tell a row from a column."""
    host = random_array((64, 64), "i8") >> 40
    return xp.asarray(host), host


def launches_of(*arrays):
    with xp.profile() as profile:
        xp.evaluate(*arrays)
    return [launch.operations for launch in profile.launches]


def test_a_named_reduction_is_a_further_result(square):
    x, host = square
    with xp.profile() as profile:
        total = x.sum(1)
        twice = total * 2
        result = x - twice[:, None]
    assert [launch.operations for launch in profile.launches] == [("sum", "multiply", "subtract")]
    assert launches_of(total, twice) == []
    assert_same(total, host.sum(1))
    assert_same(twice, host.sum(1) * 2)
    assert_same(result, host - host.sum(1, keepdims=True) * 2)


@pytest.mark.parametrize(
    "text",
    [
        "x - x.sum(1)",
        "x - (x.sum(1) + 1)[None]",
        "x - x.sum(1)[::-1, None]",
        "x - x.sum(1)[3]",
        "x - x.sum(0)[:, None]",
        "x.T - x.sum(1, keepdims=True)",
        "(x - x.max(1, keepdims=True)).T * 2",
        "(x - x.max(1, keepdims=True)).sum(0)",
        "x.max(1, keepdims=True) - x.T.min(1, keepdims=True) * x",
        "x.sum(1) * x[0] + x[:, 0]",
        "(s := x.sum(1))[:, None] * x + s",
        "x.sum(1) + m.arange(64)",
        "x.sum(1).reshape(8, 8) + 1",
        "x.sum(1, keepdims=True).view('u8') // 3 + x.view('u8')",
    ],
)
def test_only_a_rows_own_result_is_taken_in(square, text):
    x, host = square
    assert_same(eval(text, {"x": x, "m": xp}), eval(text, {"x": host, "m": np}))


@pytest.mark.parametrize(
    ("text", "launches"),
    [
        ("x -= x.max(1, keepdims=True)", 1),
        ("x[...] = x * 3 - x.sum(1)[:, None]", 1),
        ("x[...] = (s := x.sum(1, keepdims=True))", 1),
        ("s = x.min(1); x[:, :] -= s[:, None]", 1),
        ("s = x - x.max(1, keepdims=True); x[...] = s", 2),
        ("x[...] = x[:, :1] * x.sum(1, keepdims=True) + x", 2),
        ("x[1:] = x[:-1] - x[:-1].max(1, keepdims=True)", 2),
        ("x[:, 0] = x.sum(1) + 1", 2),
        ("s = x - x.max(1, keepdims=True); x[0] = 1", 2),
    ],
)
def test_writes(square, text, launches):
    x, host = square
    ours, theirs = {"x": x, "s": x}, {"x": host, "s": host}
    with xp.profile() as profile:
        exec(text, ours)
    exec(text, theirs)
    assert len(profile.launches) <= launches
    assert_same(ours["x"], theirs["x"])
    assert_same(ours["s"], theirs["s"])


def test_a_result_takes_over_a_dead_input(fresh):
    host = random_array((1024, 1024), "f4")
    x = xp.asarray(host)
    (x,) = standardized(xp, x, None)
    xp.evaluate(x)
    assert xp.memory.stats().peak == host.nbytes
    np.testing.assert_allclose(x.get(), standardized(np, exact(host), None)[0], 0, 1e-5)


def test_a_reduction_of_a_reduction_still_shares_a_kernel_with_what_follows(fresh, monkeypatch):
    monkeypatch.setattr(policy, "LARGE", [100, 100])
    host = random_array((64, 64, 8), "i8") >> 40
    x = xp.asarray(host)
    with xp.profile() as profile:
        nearest = (x * x).sum(2).argmin(1)
        chosen = nearest[:, None] * x[..., 0]
    launches = [launch.operations for launch in profile.launches]
    assert launches == [("multiply", "sum"), ("argmin", "multiply")]
    assert_same(nearest, (host * host).sum(2).argmin(1))
    assert_same(chosen, (host * host).sum(2).argmin(1)[:, None] * host[..., 0])


def test_a_long_chain_of_reductions_is_cut(square):
    x, host = square
    with xp.profile() as profile:
        for _ in range(3 * policy.MAX_ROW_REDUCTIONS):
            x, host = (each * 3 - each.max(**KEEP) for each in (x, host))
    assert [each.operations.count("max") for each in profile.launches] == [6] * 3
    assert_same(x, host)


def test_sums_that_add_in_different_orders_run_apart(device):
    host = random_array((9, 448), "f4")

    def program(x):
        return x / x.sum(**KEEP) + x.astype("f8").sum(**KEEP)

    fused = program(xp.asarray(host)).get()
    with xp.fusion.mode("never"):
        assert_same(program(xp.asarray(host)), fused)


def test_the_separate_kernels_run_until_the_row_kernel_is_built(fresh, monkeypatch, tmp_path):
    monkeypatch.setenv("ROCARRAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(policy, "LARGE", [100, 100])
    host = random_array((17, 192), "i4") >> 8
    x, loaded = xp.asarray(host), fresh.kernels._modules

    def has_row_kernel():
        assert_same(x - x.max(**KEEP), host - host.max(**KEEP))
        return any(symbol.startswith("max_subtract") for symbol in loaded)

    with xp.fusion.mode("auto"):
        assert not any(has_row_kernel() for _ in range(2))
        xp.fusion.wait()
        assert has_row_kernel()
