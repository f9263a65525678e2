"""Seeded random programs with views, writes and control flow have PyTorch's gradients."""

import random

import pytest

import rocarray as xp
from tests.gradients import assert_all_close, ours, pytorchs
from tests.support import random_array

SIZE = 4
#: Each gives a square of a square, and some are views.
SQUARES = [
    *["{a}", "{a}.T", "{a}.reshape(2, -1).reshape(4, 4)", "m.sin({a})", "{a} * {b}", "{a} - {b}.T"],
    *["m.tanh({a} @ {b})", "{a} * {b}[{i}]", "{a} + {b}[{i}, {j}]", "{a} * {b}.mean(0)"],
    *["m.where({a}.real > {b}.real + 0.123, {a}, -{b})", "{a}[order]", "m.roll({a}, {i}, 1)"],
    *["m.concat([{a}[:{i}], {b}[{i}:]])", "{a}.cumsum(0) / 2", "zeros({a})"],
]
KEYS = ["{i}", ":, {j}", "{i}, {j}", "1:3", "::2, 1:", "{i}:, :{j}", "...", "order[:2]", "{i}, ::3"]
STATEMENTS = [
    *["{c} = {x}"] * 3,
    *["{c}[{key}] = copy(({x})[{key}])", "{c}[{key}] += copy(({x})[{key}])", "{c}[{key}] = 0.5"],
    *["{c}[{key}] *= m.cos(({x})[{key}])", "{c} -= copy({x})", "{c}[1:] = copy({c}[:-1])"],
    *["{c}[{a}.real > 0.123] = 0.25", "total = total + (({x})[{key}] ** 2).sum()"],
    *["if {a}.real.sum() > 0.123: {c} = {x}", "{c}.real[{i}] = copy({a}.real[{j}])"],
]


def program(seed):
    rng, lines = random.Random(seed), []
    for _ in range(12):
        names = dict(zip("abc", rng.choices("pqrs", k=3), strict=True))
        names |= {"i": rng.randrange(SIZE), "j": rng.randrange(SIZE)}
        parts = {"x": rng.choice(SQUARES).format(**names), "key": rng.choice(KEYS).format(**names)}
        lines.append(rng.choice(STATEMENTS).format(**names, **parts))
    return lines


def function_of(lines, wrap=lambda f: f):
    def run(m, p, q):
        # r is a view of a constant, which comes to hold other values. PyTorch needs the copies,
        # and refuses some writes to views of constants.
        s = m.ones((SIZE, SIZE), dtype=p.dtype)
        s = s if m is xp else s + 0 * p
        names = {"m": m, "p": p, "q": q, "r": s.T, "s": s, "order": m.asarray([2, 0, 3, 3])}
        names |= {"total": p.sum(), "copy": (lambda x: x) if m is xp else m.clone}
        names["zeros"] = xp.zeros_like if m is xp else lambda x: 0 * x
        for first in range(0, len(lines), 4):
            (wrap(exec) if m is xp else exec)("\n".join(lines[first : first + 4]), names)
        return [names[name] for name in ("p", "q", "r", "s", "total")]

    return run


def check(seed, dtype):
    lines = program(seed)
    hosts = [random_array((SIZE, SIZE), dtype, seed + n) / 2 for n in range(2)]
    note = "\n".join(lines)
    for order in (1, 2):
        expected = pytorchs(function_of(lines), hosts, order)
        assert_all_close(ours(function_of(lines), hosts, order), expected, 1e-10, note)
        again = ours(function_of(lines, xp.checkpoint), hosts, order)
        assert_all_close(again, expected, 1e-10, f"checkpointed\n{note}")


@pytest.mark.parametrize("seed", range(10))
def test_programs(device, seed):
    check(seed, "float64")


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "count"), [("float64", 40), ("complex128", 6)])
def test_more_programs(dtype, count):
    for seed in range(10, 10 + count):
        check(seed, dtype)
