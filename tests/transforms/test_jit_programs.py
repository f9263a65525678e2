"""Seeded random functions that assign to Python state, under `jit` and plainly."""

import random
import types

import pytest

import rocarray as xp

PLACES = ["s.a", "s.b", "s.inner.a", "Kind.c", "s.c", "G", "H", "cell", "table['p']", "row[0]"]
VALUES = ["0", "1", "0.5", "1000", "k", "x", "x + x", "SHARED", "SHARED[::-1]"]
PROGRAM = """
class Kind:
    c = 0
G, H, table, row, log = 0, 0.5, {{"p": 0}}, [0], []
def main():
    global G, H
    s, cell = Kind(), 0
    s.a, s.b, s.inner = 0, SHARED, Namespace(a=0.5)
    @wrap
    def f(x, k, flag):
        global G, H
        nonlocal cell
        y = x + x
        {body}
        return y
    {calls}
"""


def program(rng):
    places = rng.sample(PLACES, rng.randint(2, 5))

    def statement(is_inside):
        a, b, value = rng.choice(places), rng.choice(places), rng.choice(VALUES)
        choices = [f"{a} = {value}", f"{a} = {b}", f"{a}, {b} = {b}, {a}"]
        choices += [f"if flag: {a} = {value}", f"if not flag: {a} = {value}"]
        choices += [f"{a} += {rng.choice([1, 0.1])}"] * 2
        return rng.choice(
            choices + [f"y = y + {a}", f"{a} = y", f"log.append({a})", "log.append(k)"] * is_inside
        )

    calls = []
    for n in range(12):
        k, flag = rng.choice([1, 1, 1, 0, 0.5, 2.0]), rng.random() < 0.3
        calls += [f"x, k, flag = xp.full(2, {n}.0), {k}, {flag}"]
        calls += [f"yield f(x, k, flag), x, SHARED, {', '.join(places)}, *log"]
        calls += [statement(False) for _ in range(rng.choice([0, 0, 1, 2]))]
    body = [statement(True) for _ in range(rng.randint(1, 5))]
    return PROGRAM.format(body="\n        ".join(body), calls="\n    ".join(calls))


def seen(source, wrap):
    scope = {"__name__": "__main__", "xp": xp, "wrap": wrap, "Namespace": types.SimpleNamespace}
    exec(compile(source, "program", "exec"), scope := scope | {"SHARED": xp.arange(2.0)})
    return [
        [
            (x.tolist(), [x is y for y in found]) if type(x) is xp.ROCArray else (type(x), x)
            for x in found
        ]
        for found in scope["main"]()
    ]


@pytest.mark.parametrize("first", [0, pytest.param(100, marks=pytest.mark.slow)])
def test_each_call_leaves_what_the_plain_call_does(first):
    for seed in range(first, 100 + 10 * first):
        source = program(random.Random(seed))
        assert seen(source, xp.jit) == seen(source, lambda f: f), source
