"""Scalars are values, as NumPy's are."""

import copy
import pickle
import random

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_same

MIB = 1 << 20

#: Each leaves its answer in `out`.
PROGRAMS = [
    "x = m.asarray([3, 4, 5]); t = x[0]; x -= t; out = x + t",
    "u = m.zeros(2); out = []\nfor _ in range(3): u += 1; out.append(u[0])",
    "dt = m.ones(2).min(); t = dt * 0; out = []\nfor _ in range(3): t += dt; out.append(t)",
    "out = m.zeros((2, 2))\nfor t, p in zip(m.asarray([0, 1, 1]), m.asarray([0, 0, 1])): "
    "out[t][p] += 1",
    "n = m.asarray([2])[0]; a = [1]; a *= n; k = n; k *= [5]; out = [*[7] * n, *n * (8,), *a, *k]",
    "out = m.arange(4); out[0], out[3] = out[3], out[0]",
    "out = m.arange(6).reshape(2, 3); out[0, 1], out[1, 2] = out[1, 2], out[0, 1]",
    "out = m.asarray([[2.0, 4], [1, 5]]); pivot = out[0, 0]; out[0] /= pivot; out[1] -= pivot",
    "x = m.arange(3); s = x[1]; s += x[2]; s *= 0.5; out = [s, *x]",
    "x = m.arange(3); out = list(x); x[...] = 9",
    "x = m.arange(4).reshape(2, 2).T; out = [x.flat[1], *x.flat]; x[...] = 9",
    "out = m.arange(6).reshape(3, 2); row = out[out[:, 0].argmax()]; row += 10",
    "out = m.arange(6).reshape(3, 2); column = out[:, out[0, 1]]; column[...] = 0",
    "out = m.arange(6).reshape(3, 2); row = out[m.asarray(1)]; row += 10",
    "out = m.arange(6).reshape(3, 2)[m.arange(3)[2], [1, 0]]",
    "out = m.arange(3); v = out[1, ...]; v += 5",
    "a = m.zeros(()); s = a[()]; b = a; a += 1; out = [s, b]",
    "s = m.arange(3).sum(); a = m.asarray(s); b = a; a += 1; out = [s, b]",
    "s = m.arange(3).sum()\nfor v in s[None], s[...], s.reshape(1), m.atleast_1d(s), s.ravel(): "
    "v += 1\nout = s",
    "x = m.asarray([1 + 2j]); re = x[0].real; x += 1; out = re",
    "x = m.asarray([1, 3, 1, 2]); out = sorted(set(x)) + [{3: 7}[x[1]], len({*x, 1.0, 2})]",
    "s = m.asarray([np.nan])[0]; out = [s in {s}, m.isscalar(s), m.isscalar(m.asarray(s))]",
    "x = m.arange(5); best = x[0]\nfor i in range(5):\n if x[i] > best: best = x[i]\n x[i] = 0\n"
    "out = best",
    "out = m.arange(9); random.Random(0).shuffle(out)",
    "out = m.arange(6).reshape(3, 2); out[0], out[1] = out[1], out[0]",
    "s = m.arange(3).max(); out = []\nfor t in copy.copy(s), copy.deepcopy(s), s.copy(), "
    "pickle.loads(pickle.dumps(s)), s.astype('f4'), s.T, +s: u = t; t += 1; out.append(u)",
]


@pytest.fixture(params=["never", "always"])
def mode(request):
    with xp.fusion.mode(request.param):
        yield


@pytest.mark.parametrize("code", PROGRAMS, ids=range(len(PROGRAMS)))
def test_programs_give_numpys_answer(device, mode, code):
    answers = []
    for m in (xp, np):
        names = {"m": m, "np": np, "copy": copy, "pickle": pickle, "random": random}
        exec(code, names)
        answers.append(m.asarray(names["out"]))
    assert_same(*answers)


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_numpys_shuffles_lose_nothing(device):
    x, expected = xp.arange(12), np.arange(12)
    for each in (x, expected):
        np.random.RandomState(0).shuffle(each)
    assert_same(x, expected)
    for shuffle in (np.random.RandomState(0).shuffle, np.random.default_rng(0).shuffle):
        with pytest.raises(TypeError, match=r"rocarray\.random\.shuffle"):
            shuffle(x.reshape(6, 2))
        assert_same(x, expected)


def test_elements_do_not_keep_their_sources_alive(fresh, mode):
    x = xp.ones(2 * MIB // 8)
    kept = [(x * step)[7] for step in range(50)]
    del x
    assert xp.memory.stats().in_use < MIB
    assert [float(each) for each in kept] == list(range(50))


def test_taking_an_element_waits_for_nothing(device):
    x = xp.arange(6).reshape(2, 3)
    with xp.profile() as profile:
        x[1, 2] += x[0, 1] + x.max()
    assert not profile.transfers


WRITES = [
    "s[...] = 9",
    "s[()] = 9",
    "s[s == s] = 9",
    "s.fill(9)",
    "s.real = 9",
    "xp.add(s * 0, 9, out=s)",
    "xp.copyto(s, 9)",
]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_to_a_scalar_is_never_lost(device, mode, write):
    x = xp.arange(6).reshape(2, 3)
    with pytest.raises(ValueError, match=r"x\[i, \.\.\.\]"):
        exec(write, {"s": x[1][2], "xp": xp})
    for s in (x.max(), (x + 0)[1, 2]):
        derived = [s + 0, s[...], s[()], s.T]
        exec(write, {"s": s, "xp": xp})
        assert_same(xp.stack([s, *derived, x[1, 2]]), [9, 5, 5, 5, 5, 5])


def test_an_element_has_no_address_in_its_array(device):
    x = xp.arange(3)
    with pytest.raises(ValueError, match=r"x\[i, \.\.\.\]"):
        x[1].data_ptr()
    assert x[1, ...].data_ptr() == x.data_ptr() + 8


@pytest.mark.parametrize("code", ["x", "x[0, ...]", "xp.zeros(())", "xp.array(x[0])"])
def test_arrays_have_no_hash(device, code):
    with pytest.raises(TypeError, match="unhashable"):
        hash(eval(code, {"x": xp.arange(3), "xp": xp}))


def test_a_graph_refuses_scalars_that_it_would_freeze(fresh, mode):
    p = xp.ones(3)
    total, rate = p.sum() * 0, p[0]
    with pytest.raises(RuntimeError, match=r"x\[0, \.\.\.\].*xp\.array\(s\)"), xp.Graph():
        total += p.sum()
    with pytest.raises(RuntimeError, match=r"x\[0, \.\.\.\].*xp\.array\(s\)"), xp.Graph():
        p * rate


def test_a_graph_follows_views_and_elements_that_it_takes_itself(fresh, mode):
    p = xp.ones(3)
    total, rate, fixed = xp.array(p.sum()), p[0, ...], p.sum()
    with xp.Graph() as graph:
        step = p[1] * rate
        step += fixed
        total += step
        p[2] += 1
    history = []
    for value in (2, 5):
        p[:2] = value
        before = p[2]
        graph.launch()
        history += [before, step.copy(), total[()]]
    assert_same(xp.stack(history), [1.0, 7, 10, 2, 28, 38])
    with pytest.raises(TypeError, match="changes at each launch"):
        hash(step)


def test_in_a_graph_a_scalar_selects_a_read_only_copy(fresh, mode):
    x = xp.asarray([[1, 2], [7, 0]])
    with xp.Graph() as graph:
        best = x[:, 0].argmax()
        row = x[best]
        for target in (row, row[::-1]):
            with pytest.raises(ValueError, match="read-only copy"):
                target += 1
        x[best] = row - 10
        x[best, 1] += 1
    graph.launch()
    graph.launch()
    assert_same(row, [1, 2])
    assert_same(x, [[-9, -7], [-3, -9]])
