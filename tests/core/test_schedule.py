"""Which large values share a kernel, which are stored, and that all of them are NumPy's."""

import numpy as np
import pytest

import rocarray as xp
from rocarray.core import policy
from tests.support import assert_same, random_array

pytestmark = pytest.mark.slow_when_optimized

SHAPE = (16, 16)


@pytest.fixture(autouse=True)
def large(monkeypatch, fresh):
    """Matrices are large, and their rows are small."""
    monkeypatch.setattr(policy, "LARGE", [100, 100])
    with xp.fusion.mode("auto"):
        yield


def start(m):
    """Integers wrap around, so that the longest formula has one right answer."""
    arrays = {name: m.asarray(random_array(SHAPE, "i4", n)) for n, name in enumerate("abc")}
    arrays["v"] = m.asarray(random_array(SHAPE[0], "i4", 3))
    return {"m": m, "evaluate": getattr(m, "evaluate", lambda *_: None), **arrays}


def compare(ours, theirs):
    for name in reversed(ours):
        if isinstance(ours[name], xp.ROCArray):
            assert_same(ours[name], theirs[name])


def launches_of(text):
    """What the text launches, with the values that it leaves. It is checked against NumPy."""
    ours, theirs = start(xp), start(np)
    with xp.profile() as profile:
        exec(text, ours)
    exec(text, theirs)
    compare(ours, theirs)
    return [launch.operations for launch in profile.launches]


@pytest.mark.parametrize(
    "text",
    [
        "y = a + b; z = a * b; evaluate(y, z)",
        "y = a + b; z = a * b",
        "a, b = a + b, a * b",
    ],
)
def test_results_that_share_an_input_share_a_kernel(text):
    assert [sorted(each) for each in launches_of(text)] == [["add", "multiply"]]


def test_results_that_share_nothing_run_apart():
    assert launches_of("y = a + 1; z = b + 1; evaluate(y, z)") == [("add",), ("add",)]


def test_a_kernel_stores_a_limited_number_of_results(monkeypatch):
    monkeypatch.setattr(policy, "MAX_ROOTS", 2)
    assert len(launches_of("p, q, r, s, t = [a + j for j in range(5)]")) == 3


def test_asking_for_one_result_stores_its_siblings():
    text = "t = a * b + c; y = t + a; z = t * b; del t; evaluate(y); evaluate(z)"
    assert [sorted(each) for each in launches_of(text)] == [["add"] * 2 + ["multiply"] * 2]


def test_a_named_value_is_stored_by_the_second_kernel_that_computes_it():
    found = launches_of("t = a * b\nfor j in range(4): evaluate(y := t + j)")
    assert found == [("multiply", "add")] * 2 + [("add",)] * 2


def test_an_outer_product_is_never_stored():
    found = launches_of("t = v[:, None] * v\nfor j in range(4): evaluate(y := t + j)")
    assert found == [("multiply", "add")] * 4


def test_a_write_stores_the_values_that_it_would_change_in_one_kernel():
    assert len(launches_of("y = a + b; z = a * b; a[0] = v")) == 2


def test_a_value_that_is_assigned_over_its_input_is_computed_once():
    assert launches_of("y = a + b; a[...] = y; evaluate(y)") == [("add",), ()]


def test_results_take_the_memory_of_dead_inputs():
    ours, theirs, text = start(xp), start(np), "a, b = a + b, a * b; evaluate(a, b)"
    before = xp.memory.stats().in_use
    for _ in range(3):
        exec(text, ours)
        exec(text, theirs)
    assert xp.memory.stats().peak == before
    compare(ours, theirs)


def test_a_long_formula_is_cut_into_few_kernels():
    text = "y = a\nfor j in range(200): y = y * b + j"
    assert len(launches_of(text)) == 400 // policy.MAX_DEPTH


def test_a_formula_with_more_inputs_than_a_kernel_takes_may_overwrite_one():
    rows = "rows = [m.asarray([j] * 16, 'i4') for j in range(90)]"
    found = launches_of(f"{rows}; a[...] = sum(rows, a) * a")
    assert len(found) > 1
    assert sum(map(len, found)) == 91
    assert min(map(len, found[:-1])) >= 10


def test_a_value_that_each_step_uses_twice_is_computed_once():
    assert len(launches_of("y = a\nfor j in range(30): y = y * y + b")) == 1


@pytest.mark.parametrize(
    "view",
    [
        "(a + b).T",
        "(a + b)[1:, 1:]",
        "(a + b)[::-1, ::2]",
        "(a + b).reshape(8, 32)",
        "(a + v)[::-1].T",
        "(a.T + v[:, None])[2:, :0:-1]",
        "(a + b)[1:][:, 1:].T[None]",
    ],
)
def test_a_view_of_a_temporary_is_computed_with_what_uses_it(view):
    assert launches_of(f"y = {view} * 3") == [("add", "multiply")]


def test_a_stencil_takes_in_a_cheap_value():
    assert len(launches_of("t = a + b; y = t[1:] * t[:-1]; del t")) == 1


@pytest.mark.parametrize(
    "view",
    [
        "(a + v).reshape(8, 32)",
        "(a + b).view('u4')",
        "m.lib.stride_tricks.sliding_window_view(a + b, 3, axis=1)",
    ],
)
def test_other_views_store_their_value_once(view):
    assert launches_of(f"y = {view} * 3")[0] == ("add",)


@pytest.mark.parametrize(
    "text",
    [
        "a[...] = (a + b).T",
        "a[1:] = (a + b)[:-1]",
        "t = a + b; y = t.T + 1; a[0] = 0; t[1] = 0",
        "t = a + b; u = t[::-1]; u += t",
        "t = a + b; t.shape = (8, 32); a += 1; t += 1",
        "s = (a + b)[1, 2]; a += s; b[s % 16] = v",
        "t = a + b; a = t * 3 + a; b = t.T * b; del t; evaluate(a)",
        "y = a * 3; a += b; a *= y; evaluate(a)",
        "y = a[::-1] + a; del a; evaluate(y)",
        "w = a[0] * 3; a += b; a += w; evaluate(a)",
        "y = a + v; v += 1; z = a + v; v[0] = 0",
        "k = a > 0; y = a[k] * 3 + b[k]; a[k] = y; k[0] = True; a[k] += 1",
        "k = a > 0; y = a[k]; k[0] = True; z = a[a > 0]",
        "k = a > 0; a.T[k] = a[k] + 1",
    ],
)
@pytest.mark.parametrize("mode", ["auto", "never"])
def test_programs_that_write_what_views_and_small_values_read(text, mode):
    ours, theirs = start(xp), start(np)
    with xp.fusion.mode(mode):
        exec(text, ours)
    exec(text, theirs)
    compare(ours, theirs)


@pytest.mark.parametrize(
    "step",
    [
        "kept.append(a.max()); a += 1",
        "g = a * 3 + 1; kept.append((g * g).max()); a = a + g",
        "kept.append(a[0, 0]); a = a + 1",
        "kept.append(s := a.max()); a = a + s",
        "a = a + a.max()",
        "a = a + a.T",
        "a = a + a[0]",
    ],
)
def test_a_loop_holds_few_of_its_states_at_once(monkeypatch, step):
    monkeypatch.setattr(policy, "WORTH_COMPILING_SECONDS", 1 << 60)
    host, text = random_array((256, 256), "i4"), f"for _ in range(120): {step}"
    ours, theirs = {"a": xp.asarray(host), "kept": []}, {"a": host, "kept": []}
    exec(text, ours)
    exec(text, theirs)
    compare(ours, theirs)
    assert [int(each) for each in ours["kept"]] == theirs["kept"]
    assert xp.memory.stats().peak < 16 * host.nbytes
