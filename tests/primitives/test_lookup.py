"""Rolls, pads, joins and gathers as deferred lookups: what they fuse with, and when they run."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.core import policy
from tests.support import assert_same, compile_together, random_array

MOVES = [
    "np.roll(a, 5, 1)",
    "np.roll(a[::-1, 1:], (-1, 9), (0, 1))",
    "np.roll(a[:1], 3, 1) + a",
    "np.roll(a[0], -3) + a",
    "np.pad(a, 2)",
    "np.pad(a[:, ::2], ((0, 0), (3, 1)), constant_values=-7)",
    "np.pad(a[:1], ((4, 90), (0, 1)), 'edge')",
    "np.pad(a[:3], ((3, 2), (1, 0)), 'wrap')",
    "np.pad(a[:3], 2, 'reflect')",
    "np.pad(a[:3], 3, 'symmetric')",
    "np.concatenate([a[:, 20:], b[:, :1], a[:, :19]], 1)",
    "np.concatenate([a[:1], b[::-2]])",
    "np.stack([a, b, a], -1)",
    "np.stack([a[0, 0], b[1, 1]])",
    "a[i]",
    "a[::-1, 3][i]",
    "a[i[:, None], i[:7]]",
    "np.take(a, i[:4].reshape(2, 2), 1)",
    "np.take_along_axis(a, i[:3][None], 1)",
]


def variables(library, shape=(48, 44), dtype=np.int32):
    hosts = {name: random_array(shape, np.int8, n).astype(dtype) for n, name in enumerate("ab")}
    hosts["i"] = np.random.default_rng(0).integers(-44, 44, 50)
    names = {name: library.array(each) for name, each in hosts.items()}
    names["a"][0, :44][names["i"]]  # which checks them
    return names | {"np": library}


@pytest.fixture
def as_a_gpu(device):
    """A device with no plans yet. The plain cpu looks up nothing in a large array."""
    chosen = xp.Device("cpu:gfx1100") if device.target.serial else device
    with xp.Device.over(chosen.name, chosen.backend) as own:
        yield own


@pytest.mark.parametrize("form", ["{} * 3 - 1", "({} * 3).sum(-1)", "{}"])
def test_a_move_shares_its_consumers_kernel(device, form):
    programs = [form.format(f"({each})") for each in MOVES]
    with xp.fusion.mode("always"):
        compile_together(
            device, lambda: [xp.evaluate(eval(each, variables(xp))) for each in programs]
        )
        names = variables(xp)
        for program in programs:
            with xp.profile() as profile:
                result = eval(program, names)
            assert_same(result, eval(program, variables(np)))
            if "a[0, 0]" not in program:  # its elements are stored first
                assert (len(profile.launches), profile.transfers) == (1, []), program


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.complex128])
def test_other_dtypes(device, dtype):
    programs = [f"np.where(True, {MOVES[n]}, b[0, 0])" for n in (0, 4, 10, 14)]
    with xp.fusion.mode("always"):
        for program in programs:
            got, expected = (eval(program, variables(m, dtype=dtype)) for m in (xp, np))
            assert_same(got, expected)


@pytest.mark.parametrize(
    ("program", "launches"),
    [
        ("np.roll(a * b + 1, 1, 0) - a", 1),
        ("np.roll(a[:, ::-1] * b[0] - a[3, 3], -2, 1)", 1),
        ("np.pad(a.astype('f4') / 4, 1)", 1),
        ("(a * 2 + b)[i[:5]] + 1", 1),
        ("np.concatenate([a * b, a + b, b], 1)", 3),
        ("np.stack([a * b, a + b])", 2),
    ],
)
def test_a_move_takes_in_a_large_value(as_a_gpu, monkeypatch, program, launches):
    monkeypatch.setattr(policy, "LARGE", [100, 100])
    names = variables(xp)
    with xp.fusion.mode("always"), xp.profile() as profile:
        result = eval(program, names)
    assert_same(result, eval(program, variables(np)))
    assert len(profile.launches) == launches


@pytest.mark.parametrize(
    "program",
    [
        "kept = np.roll(a, 1, 0); a[-1, -1] = 999",
        "kept = np.roll(a[:, 1], 1); a[:, 0] = 0; a[5, 1] = 999",
        "kept = a[i] + 1; i[...] = 0; a[...] = 0",
        "kept = np.stack([a, b]); b += 1; a[7] = 0",
        "a[...] = np.roll(a, 1, 0) + np.roll(a, 1, 1); kept = a",
        "a += np.roll(a, 1, 1); kept = a",
        "a = np.roll(a + 0, 1, 0); a = np.roll(a, 1, 1) * 2; kept = a",
        "row = a[0] * 2; kept = row[i][::-1] + 1; row += 1",
        "kept = (a * 2)[:1, :1].reshape(1)[i[:1] * 0] + 1",
    ],
)
@pytest.mark.parametrize(("mode", "large"), [("auto", 9999), ("always", 9999), ("always", 1)])
def test_a_move_reads_its_input_before_any_write(fresh, monkeypatch, program, mode, large):
    monkeypatch.setattr(policy, "LARGE", [large, large])
    with xp.fusion.mode(mode):
        for _ in range(3):  # small shapes are deferred once they are met again
            ours, theirs = variables(xp), variables(np)
            exec(program, ours)
            exec(program, theirs)
            assert_same(ours["kept"], theirs["kept"])
