"""Random programs with views, writes, reductions and scalars, in every mode and in NumPy."""

import random

import numpy as np
import pytest

import rocarray as xp
from rocarray.core import policy
from tests.support import eps, random_array

#: One array is just large enough for the tuned kernels, and its views are not.
SHAPE = (50, 42)
VIEWS = [np.s_[...], np.s_[::-1], np.s_[:, ::-1], np.s_[7:8], np.s_[:, 3:4]]
PARTS = [
    (np.s_[...], np.s_[...]),
    (np.s_[1:], np.s_[:-1]),
    (np.s_[:, :-2], np.s_[:, 2:]),
    (np.s_[4], np.s_[-1]),
]
#: IEEE 754 fixes these results, so NumPy must give the same bits.
EXACT = [
    lambda xp, a, b: a + b,
    lambda xp, a, b: a - 3 * b,
    lambda xp, a, b: xp.where(a > b, a * 2, b),
    lambda xp, a, b: xp.maximum(a, -b),
    lambda xp, a, b: xp.astype(xp.astype(a > 0, xp.int8) + 1, a.dtype) * b,
    lambda xp, a, b: xp.max(a - b, axis=0, keepdims=True) - b,
]
#: Operations that move elements, and keep the shape.
MOVES = [
    lambda xp, a, b, rows: xp.roll(a, 3, 0) + b,
    lambda xp, a, b, rows: xp.roll(a - b, (1, -2), (0, 1)),
    lambda xp, a, b, rows: xp.pad(a[1:, 2:] * 2, ((1, 0), (1, 1))) - b,
    lambda xp, a, b, rows: xp.pad(a[2:-2], ((2, 2), (0, 0)), "reflect"),
    lambda xp, a, b, rows: xp.concatenate([a[:, 30:], -b[:, :30]], 1) * 2,
    lambda xp, a, b, rows: xp.stack([a, a - b]).max(0),
    lambda xp, a, b, rows: a[rows] - b,
    lambda xp, a, b, rows: (a + 1)[rows[::-1]],
]
#: Reductions along rows and what uses them. Integer sums, and all extremes, are exact.
ROWS = [
    lambda xp, a, b: a - xp.max(b, axis=1, keepdims=True),
    lambda xp, a, b: (a - b).min(1)[:, None] * b,
    lambda xp, a, b: a + (a.sum(1, a.dtype) - 3 * b.max(1))[:, None],
    lambda xp, a, b: (d := a - a.min(1)[:, None]) * (d * b).sum(1, a.dtype)[:, None],
    lambda xp, a, b: xp.where((a > b).any(1)[:, None], a, a.argmax(1).astype(a.dtype)[:, None]),
]


def write_program(seed, length, more=()):
    """Steps `(kind, target, first, second, choice)` over four variables."""
    rng = random.Random(seed)
    kinds = ["compute"] * 5 + ["view", "assign", "update", "update part", "copy", "forget", "look"]
    kinds += more
    return [
        (rng.choice(kinds), *(rng.randrange(4) for _ in range(3)), rng.randrange(60))
        for _ in range(length)
    ]


def run(xp, program, inputs):
    """All that the program looks at, and its variables at the end."""
    held = [xp.asarray(each.copy()) for each in inputs]
    seen, rows, mask = [], xp.asarray(np.arange(50) * 7 % 50 - 9), held[0] > 0
    for kind, target, first, second, choice in program:
        a, b = held[first], held[second][VIEWS[choice % 5]] if choice > 40 else held[second]
        formula, (into, out_of) = EXACT[choice % 6], PARTS[choice % 4]
        if kind == "compute":
            held[target] = formula(xp, a, b) if choice % 6 < 5 else formula(xp, b, a)
        elif kind == "view":
            held[target] = a[VIEWS[choice % 3]]
        elif kind == "assign":
            held[target][into] = a[out_of] * 2 - 1 if choice % 3 else a[out_of].copy()
        elif kind == "update":
            held[target] -= b if choice % 2 else a + b
        elif kind == "update part":
            held[target][into] += a[out_of]
        elif kind == "copy":
            held[target] = a.copy()
        elif kind == "move":
            held[target] = MOVES[choice % 8](xp, a, held[second], rows)
        elif kind == "assign moved":
            held[target][...] = MOVES[choice % 8](xp, a, held[second], rows)
        elif kind == "rows":
            held[target] = ROWS[choice % 5](xp, a, held[second])
        elif kind == "assign rows":
            held[target][...] = ROWS[choice % 5](xp, a, held[second])
        elif kind == "keep a row's result":
            seen.append((a - b).max(1) * 3 if choice % 2 else a.min(1))
            held[target] -= seen[-1][:, None]
        elif kind == "new keys":
            mask[...], rows[choice % 50] = a > b, choice % 50
        elif kind == "masked" and choice % 3 == 0:
            held[target][a > 1] = a[a > 1] * 2
        elif kind == "masked" and choice % 3 == 1:
            held[target][mask] -= a[mask]
        elif kind == "masked":
            held[target][mask] = picked = a[mask] - 3 * held[second][mask]
            seen.append(picked)
        elif kind == "forget":
            held[target] = xp.asarray(inputs[first].copy())
        else:
            seen.append(np.array(xp.min(a + b, axis=choice % 2)))
        del a, b
    return [np.array(each) for each in seen + held]


@pytest.fixture(params=["small", "large"])
def sized(request, monkeypatch, fresh):
    """The rules for large arrays are applied to these too, on a device with no plans yet."""
    if request.param == "large":
        monkeypatch.setattr(policy, "LARGE", [100, 100])


def check_program(seed, dtype, length, more=()):
    program = write_program(seed, length, more)
    inputs = [random_array(SHAPE, dtype, seed + place) for place in range(4)]
    with np.errstate(all="ignore"):
        expected = run(np, program, inputs)
    results = {}
    for mode in ("never", "auto", "always"):
        with xp.fusion.mode(mode):
            results[mode] = run(xp, program, inputs)
        for got, wanted in zip(results[mode], expected, strict=True):
            np.testing.assert_array_equal(got, wanted, err_msg=mode, strict=True)
    bits = {mode: [each.tobytes() for each in found] for mode, found in results.items()}
    assert bits["auto"] == bits["always"] == bits["never"]


@pytest.mark.parametrize(("seed", "dtype"), list(enumerate(["i4", "f4", "f2", "i4", "f4", "i4"])))
def test_programs_agree_bit_for_bit(sized, seed, dtype):
    check_program(seed, dtype, length=24)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 130))
def test_many_more_programs(sized, seed):
    check_program(seed, "i4", length=40)


MOVING = ["move"] * 6 + ["masked"] * 4 + ["assign moved", "new keys"]


@pytest.mark.parametrize(("seed", "dtype"), list(enumerate(["i4", "f4", "i4"])))
def test_programs_that_move_elements(sized, seed, dtype):
    check_program(seed, dtype, 24, MOVING)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 130))
def test_many_more_programs_that_move_elements(sized, seed):
    check_program(seed, "i4", 40, MOVING)


ALONG_ROWS = ["rows"] * 6 + ["assign rows", "keep a row's result"] * 2 + ["move"]


@pytest.mark.parametrize("seed", range(3))
def test_programs_that_reduce_rows(sized, seed):
    check_program(seed, "i4", 24, ALONG_ROWS)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 130))
def test_many_more_programs_that_reduce_rows(sized, seed):
    check_program(seed, "i4", 40, ALONG_ROWS)


#: Statements over arrays `a` and `b`, scalars `s` and `t`, a 0-d array `z`, and a history.
SCALAR_STEPS = [
    "s = a[i, j]",
    "s = a[i][j]",
    "s = t",
    "s = (a - b).max()",
    "s = a[i].sum(dtype=a.dtype)",
    "s = z[()]",
    "s = s * t - 1",
    "s += t",
    "s -= a[j, i]",
    "s *= 3",
    "z = a[i, j, ...]",
    "z = m.array(s)",
    "z += s",
    "a -= s",
    "a += b * t",
    "a = b * 2 - s",
    "a = b[::-1]",
    "a[i, j] = s",
    "a[i, j] += t",
    "a[i] = s",
    "a[...] = a * s + b",
    "a[i, j], b[j, i] = b[j, i], a[i, j]",
    "a[s % 42][t % 42] += 1",
    "a[:, s % 42] -= t",
    "s = b[s % 42, t % 42]",
    "row = a[a[:, j].argmax()]; row -= row[i]",
    "history.append(s)",
    "history += list(a[i, :2])",
    "history.append(len({s, t, a[i, j]}))",
]


def write_scalar_program(seed, length):
    rng = random.Random(seed)
    shuffles = ["a, b = b, a", "s, t = t, s", ""]
    lines = (
        f"i, j = {rng.randrange(3)}, {rng.randrange(3)}\n"
        f"{rng.choice(SCALAR_STEPS)}\n{rng.choice(shuffles)}\n"
        for _ in range(length)
    )
    return "s, t, z, history = a[0, 0], b.min(), m.zeros((), a.dtype), []\n" + "".join(lines)


def check_scalar_program(seed, length):
    program, inputs = write_scalar_program(seed, length), random_array((2, *SHAPE), "i4", seed)

    def outcome(m):
        names = {"m": m, "a": m.array(inputs[0]), "b": m.array(inputs[1])}
        with np.errstate(all="ignore"):
            exec(program, names)
        return [np.array(each) for each in (*names["history"], *map(names.get, "abstz"))]

    expected = outcome(np)
    for mode in ("never", "auto", "always"):
        with xp.fusion.mode(mode):
            for got, wanted in zip(outcome(xp), expected, strict=True):
                np.testing.assert_array_equal(got, wanted, f"{mode}:\n{program}", strict=True)


@pytest.mark.parametrize("seed", range(4))
def test_programs_that_keep_scalars(sized, seed):
    check_scalar_program(seed, length=30)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 130))
def test_many_more_programs_that_keep_scalars(sized, seed):
    check_scalar_program(seed, length=60)


@pytest.mark.parametrize("seed", range(4))
def test_math_functions_and_float_sums(device, seed):
    rng = random.Random(seed)
    names = [rng.choice(["sin", "tanh", "cos", "atan", "asinh"]) for _ in range(3)]
    dtype, axis = rng.choice([xp.float32, xp.float64]), rng.choice([None, 0, 1])
    inputs = [random_array((61, 45), dtype, seed), random_array(45, dtype, seed + 1)]

    def program(xp, a, row):
        for name in names:
            a = getattr(xp, name)(a[::-1] * 0.5 + row if name == names[0] else a * 0.5 + row)
        return [np.array(each) for each in (xp.mean(a * a, axis=axis), a)]

    results = {}
    for mode in ("never", "always"):
        with xp.fusion.mode(mode):
            results[mode] = program(xp, *map(xp.asarray, inputs))
    expected = program(np, *(each.astype(np.longdouble) for each in inputs))
    for unfused, fused, wanted in zip(*results.values(), expected, strict=True):
        assert unfused.tobytes() == fused.tobytes()
        # 4 ulps for each function, and no step enlarges an error; the squares then double it.
        assert np.max(np.abs(fused - wanted) / np.maximum(np.abs(wanted), 1)) <= 32 * eps(dtype)
