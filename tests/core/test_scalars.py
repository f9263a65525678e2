"""Scalars are values, as NumPy's are."""

import copy
import itertools
import pickle
import random
import warnings

import numpy as np
import pytest
import scipy.special

import rocarray as xp
from rocarray.ir.target import HOST
from rocarray.primitives.elementwise import rows_of
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.functions.test_result_order import REDUCTIONS, each, rows
from tests.support import assert_same

ROWS = rows_of("rocarray")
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
    "out = m.asarray([3, 1, 3]); out[out.flat != 3] = 0; out += out.flat >= out[::-1].flat",
    "f = m.arange(4).flat; next(f); out = list(f)",
    "out = m.zeros((2, 3)).T; out.flat = [1, 2]; out.flat[[[0, 1], [4, 3]]] = [[7, 8], [9, 6]]",
    "out = m.zeros(5); out.flat[1:] = [7, 8, 9]; out.flat[out == 0] = m.arange(3, 6).flat",
    "out = [float(round(s, n)) for s, n in zip(m.asarray([0.15, 0.35, 2.675]), (1, 1, 2))]",
    "out = m.arange(3); m.expand_dims(out[1, ...], ())[...] = 7",
    "out = m.arange(6).reshape(3, 2); last = out[2]; out[0]; out.__setitem__(0, last)",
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


UNARY = " ".join(name for name, op in ROWS.items() if op.view or name in ("abs", "positive"))
#: Expressions in a vector `v`, a matrix `a`, a 0-d array `z` and a scalar `s`.
NO_AXES = [
    *each(f"{REDUCTIONS} nanargmax nanargmin", "F(v); F(a); F(v, axis=0); F(z); F(s)"),
    *each(
        f"""{UNARY} round around angle sinc nan_to_num frexp modf fix isposinf isneginf isreal
        iscomplex degrees copy array asarray asanyarray flip zeros_like empty_like""",
        "F(z); F(s); F(z * 1j); F(m.asarray(1j)); F(2.0)",
    ),
    *each("squeeze transpose special.erf special.i0", "F(z); F(s)"),
    *each("add dot inner kron isclose ldexp divmod float_power", "F(z, z); F(s, 2); F(2.0, 2)"),
    *each("dot inner vdot vecdot matmul linalg.vecdot trapezoid", "F(v, v); F(v * 1j, v)"),
    *each("quantile percentile nanquantile nanpercentile", "F(v, 0.5); F(a, z); F(s, 0.5)"),
    *each("add.reduce logaddexp.reduce logical_or.reduce bitwise_or.reduce", "F(v.astype(int))"),
    *each("trace linalg.trace linalg.det linalg.slogdet linalg.matrix_rank", "F(a); F(a * 1j)"),
    *each("linalg.norm linalg.matrix_norm", "F(a, ord=2); F(a, ord='nuc'); F(a, ord=1); F(a)"),
    *each("cov corrcoef unstack", "F(v)"),
    *each("random.default_rng(0).normal random.uniform", "F(); F(z); F(size=())"),
    *each("random.default_rng(0).integers random.default_rng(0).choice", "F(3); F(3, size=())"),
    *each("random.default_rng(0).random random.default_rng(0).exponential", "F(); F(size=())"),
    *rows("""
    m.random.rand(); m.random.randn(); m.random.randint(3); m.random.choice(v); m.random.random()
    m.tensordot(v, v, 1); m.tensordot(s, s, 0); m.einsum("i,i", v, v); m.einsum("ii", a)
    m.einsum("i->", v); m.einsum("", z); m.einsum("i,ij,j", v, a, v); m.linalg.lstsq(a, v)[2]
    m.average(v, weights=v, returned=True); m.average(v, returned=True); m.sum(v, initial=1)
    m.searchsorted(v, 1.0); m.searchsorted(v, z); m.searchsorted(m.arange(3), s.astype("u8"))
    m.digitize(s, v); m.interp(s, v, v); m.interp(1.0, v, v * 1j); m.polyval(v, 2); m.isin(s, v)
    m.isin(1, v); m.isin(z, 1); m.where(s > 0, s, z); m.clip(s, 0, 1); m.clip(z, 0, 1)
    m.select([s > 0], [s]); m.piecewise(z, [z > 0], [1]); m.take(v, 1); m.take(a, z.astype(int))
    v[m.asarray(1)]; v[m.asarray(1), ...]; v[v.argmax()]; v[v.argmax(), ...]; a.flat[m.asarray(1)]
    m.unravel_index(v.argmax(), (2, 2)); m.ravel_multi_index((v.argmax(), 1), (3, 3)); m.pad(z, 1)
    m.add.outer(s, s); m.roll(s, 1); m.tile(s, ()); m.resize(v, ())
    m.reshape(s, ()); m.reshape(z, ()); m.reshape(v[:1], ()); m.squeeze(v[:1]); m.full((), s)
    m.astype(s, m.float32); m.astype(z, m.float32); m.asarray(s, m.float32); m.array(z, m.int8)
    z.copy(); s.copy(); z.T; s.T; s.view("i8"); z.view("i8"); z.imag; s.imag; z.conj(); z.round()
    m.add(s, s, out=z); m.sum(v, out=z); m.linalg.norm(v, 3); v @ v
    """),
]


def test_results_are_scalars_just_where_numpys_are():
    def kinds(row, m):
        v, a = m.asarray([0.5, 1, 2]), m.asarray(np.eye(3) + 1)
        names = {"m": m, "v": v, "a": a, "z": m.asarray(0.5), "s": v[0], "special": scipy.special}
        found = eval(row.replace("m.special", "special") if m is np else row, names)
        results = found if isinstance(found, tuple) else [found]
        for result, given in itertools.product(filter(m.isscalar, results), (v, a, names["z"])):
            assert not m.may_share_memory(result, given), row
        return list(map(m.isscalar, results))

    compared = 0
    for row in NO_AXES:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                wanted = kinds(row, np)
        except (TypeError, ValueError):
            continue  # NumPy refuses it
        compared += 1
        looks_at_values = any(name in row for name in ("nanarg", "linalg", "digitize", "index("))
        with xp.Device() if looks_at_values else RecordingDevice.for_target(HOST):
            assert kinds(row, xp) == wanted, row
    assert compared > 0.8 * len(NO_AXES)


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_numpys_shuffles_lose_nothing(device):
    x, expected = xp.arange(12), np.arange(12)
    for array in (x, expected):
        np.random.RandomState(0).shuffle(array)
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
    for share in (xp.ROCArray.data_ptr, xp.ROCArray.__dlpack__):
        with pytest.raises(BufferError, match=r"x\[i, \.\.\.\]"):
            share(x[1])
        assert share(x[1].copy())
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
