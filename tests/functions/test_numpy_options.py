"""NumPy's rarer options and attributes give NumPy's results."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import rocarray as xp
from rocarray.functions import ufuncs
from tests.functions.test_numpy_names import variables
from tests.lib.lines import INPUTS, assert_agrees, cases, on_rocarray
from tests.support import assert_same

EXACT = """
np.add.reduceat(m, [0, 2, 1, 3, 3], 1); np.add.reduceat(i > 0, i); np.add.reduceat(t, [1])
np.maximum.reduceat(t, [0, 2, 0], 1); np.bitwise_xor.reduceat(i, [0, 1]); np.add.reduceat(v, i[:0])
np.logical_and.reduceat(i, [0, 2]); np.multiply.reduceat(i + 1, [0, 3], dtype="float64")
np.bitwise_or.reduce(i, where=v > 1, initial=8); np.fmax.reduce(m, 1, where=v < 2, initial=0)
np.logical_or.reduce(m, where=v > 9, initial=True); np.fmin.reduce(m[:0], initial=4)
np.logical_xor.reduce(m > 0, 1, where=v > 1); np.bitwise_and.reduce(i[:0], initial=6)
np.add(v, 0.5, out=i, casting="unsafe"); np.add(v, v / 4, dtype="int64", casting="unsafe")
np.add(i, 1, casting="safe"); np.hstack([v, i], dtype="int64", casting="unsafe")
np.concatenate([v[:2], v[2:] / 2], out=i, casting="unsafe"); np.stack([v, i], casting="safe")
np.matmul(t, m, axes=[(0, 1), (0, 1), (2, 0)]); np.matmul(t, v[:2], axes=[(2, 0), 0, 0])
np.matmul(m, v / 3, dtype="int64", casting="unsafe"); np.cumsum(i > 0, out=i > 9)
np.tril(v); np.triu(v, 1); np.squeeze(v[0, ...], 0); np.argsort(v[0, ...]); m.ravel("f")
m.T.ravel("k"); m.T.astype("int64", order="c"); np.reshape(m, (4, 3), order="f"); i.choose(m)
np.digitize(v, n[[0, 2, 5]]); np.digitize(v, n[[1, 4]]); np.digitize(v, np.sort(n), True)
np.setxor1d(i, v, assume_unique=True); np.setxor1d(i[:0], i[:0])
m.T.byteswap(); z.byteswap().view("int64"); i[::-2].byteswap(True); i[1].byteswap()
m[:0].byteswap(); (i + 0x7C01).astype("uint16").view("float16").byteswap().byteswap().view("int16")
np.clip(v, 0.5, 2.5, out=i, casting="unsafe"); i.clip(1, 2, casting="no"); np.repeat(v, v > 1)
np.repeat(v, True); np.repeat(v, v[0] > 9); np.repeat(v[:2], [True, False]); m.mean(1, "int64")
np.mean(-v * 1.5, dtype=int); (i + 100).mean(dtype="int8"); np.mean(m, 1, bool, where=v > 1)
(np.copyto(v, 3.0, where=0), v); m == object(); m != int
"""
NOT_DISPATCHED = """
np.arange(2, dtype=bool); np.arange(3, step=None); np.eye(2, 3, 1, order="F").ravel("K")
np.zeros((2, 3), order="f").strides; np.linspace(0, 2.5e-323, 10)
np.divmod(v, 3, out=(None, v)); np.divmod(v, 3, v, m[0]); np.ndarray((2, 3), order="F").strides
np.empty_like(m, None, "F", True, (2, 5)).strides; np.array(m, subok=True)
np.linspace(1, 2, 5, retstep=True)
"""
ROUNDED = """
np.var(m, 1, where=v > 0); np.std(t, (0, 2), keepdims=True, where=t != 1, ddof=1)
m.var(0, mean=m.mean(0, keepdims=True)); z.std(where=z.real > 0); np.var(n, where=n == n)
np.linspace(v, m, 5); np.linspace(0, i, 4, False, axis=-1); np.linspace(z, 2, 3, retstep=True)
np.linspace(v, [1, 2, 3, 4], 7, dtype="int64"); np.linspace(v, 1, 0); np.linspace(v, 1, 1)
np.linspace(v.astype("float32"), 2.0, 3); np.logspace(v / 4, 1, 3, base=i + 2, axis=1)
np.geomspace(v, v * 9, 4, axis=1); np.geomspace(z, 1j, 3); np.geomspace(v[0], 50, 3, False)
np.linspace(v.min(), v.max(), 7, retstep=True); np.linspace(0, v.astype("float32")[1], 3)
"""


@pytest.mark.parametrize("code", cases(EXACT))
def test_an_option_is_numpys_through_either_namespace(code):
    assert_agrees(code)


@pytest.mark.parametrize("code", cases(NOT_DISPATCHED))
def test_an_option_that_numpy_does_not_hand_over(code):
    assert_agrees(code, dispatched=False)


@pytest.mark.parametrize("code", cases(ROUNDED))
def test_a_rounded_result(code):
    assert_agrees(code, 1e-14)


def test_clip_keeps_to_its_casting_rule():
    x = xp.arange(3)
    with pytest.raises(TypeError, match="clip: int64 cannot become float64 under the rule 'no'"):
        xp.clip(x, 0.5, 2, casting="no")
    with pytest.raises(TypeError, match="clip: int64 cannot become int8 under the rule 'safe'"):
        xp.clip(x, 0, 2, xp.empty(3, "int8"), casting="safe")


def test_cross_takes_a_missing_third_element_as_0():
    a, b = np.arange(6.0).reshape(2, 3) ** 2 + 1, np.array([3.0, -5, 7])
    flat_a, flat_b = a * [1, 1, 0], b * [1, 1, 0]
    assert_same(xp.cross(a[:, :2], b, axisc=0), np.cross(flat_a, b, axisc=0))
    assert_same(xp.cross(a.T, b[:2], axisa=0), np.cross(a, flat_b))
    assert_same(xp.cross(a[:, :2], b[:2]), np.cross(flat_a, flat_b)[:, 2])
    with pytest.raises(ValueError, match=r"must have size 3$"):
        xp.linalg.cross(a[:, :2], b[:2])


def test_linspace_between_arrays_whose_span_overflows():
    assert xp.linspace([-1e308], [1e308], 5).ravel().tolist() == [-1e308, -5e307, 0, 5e307, 1e308]


def test_reduceat_does_not_lose_small_sums_after_a_large_one():
    sums = xp.add.reduceat(xp.asarray([1e30, 1e30, 1e-30, 2e-30]), [0, 2])
    assert sums.tolist() == [2e30, 1e-30 + 2e-30]


def test_reduceat_takes_overlapping_stretches_in_batches(monkeypatch):
    monkeypatch.setattr("rocarray.functions.ufuncs._BATCH_ELEMENTS", 1)
    sizes, at = [], ufuncs.Methods.at
    monkeypatch.setattr(ufuncs.Methods, "at", lambda *a: (sizes.append(a[2].size), at(*a)))
    host, indices = np.arange(100).reshape(50, 2), np.random.default_rng(0).integers(0, 50, 60)
    assert_same(xp.add.reduceat(xp.asarray(host), indices), np.add.reduceat(host, indices))
    assert max(sizes) <= 2 * len(host) < sum(sizes)


@pytest.mark.parametrize(
    "code",
    cases("""
m; m[1:]; m[1:][:, ::2]; m.T; m.reshape(-1); m.view(); m.copy(); m + 1; m[[0, 1]]; m.sum(0); m[1]
m.astype("float32"); np.zeros(3); np.arange(3); np.array(m); m @ m.T; np.sort(m); m[0, 0]
np.concatenate([m, m]); np.broadcast_to(m, (2, 3, 4)); np.array(m, copy=False, ndmin=3); m.flatten()
np.array([[1, 2], [3, 4]], order="F"); np.ones_like(m.T); np.eye(3); m.T.copy("K"); m[m > 0]
"""),
)
def test_base_and_owndata_are_numpys(code):
    def facts(names):
        result = eval(code, names)
        return result.base is None, result.base is names["m"], result.flags.owndata

    assert facts(variables(xp, xp.asarray)) == facts(variables(np, np.copy))


def test_a_base_that_no_name_holds_is_not_kept_alive_but_is_still_there():
    whole = xp.asarray(INPUTS["m"]) * 2
    row, column, gone = whole[1], whole[:, 2], weakref.ref(whole)
    del whole
    gc.collect()
    assert gone() is None
    base = row.base
    assert base is column.base
    assert base.base is None
    assert_same(base, INPUTS["m"] * 2)
    base[1, 2] = 77
    assert (row[2], column[1]) == (77, 77)


def test_ndarray_over_the_data_of_another_array():
    host = np.arange(12)
    x = xp.asarray(host)
    seen = xp.ndarray((2, 3), np.int32, x[2:].data, (8, 24))
    assert_same(seen, np.ndarray((2, 3), np.int32, host, 16, (8, 24)))
    assert seen.base is x
    assert (seen.data.mem.size, seen.data.mem.ptr) == (96, x.data.ptr)


def test_argmax_in_a_dtype_and_dumps(tmp_path):
    m = xp.asarray(INPUTS["m"])
    assert_same(m.argmax(1, dtype="int8"), INPUTS["m"].argmax(1).astype("int8"))
    assert_same(xp.nanargmin(m, 0, dtype="uint8"), INPUTS["m"].argmin(0).astype("uint8"))
    assert_same(m.ptp(0), np.ptp(INPUTS["m"], 0))
    m.dump(tmp_path / "m")
    assert_same(pickle.loads((tmp_path / "m").read_bytes()), INPUTS["m"])
    m.tofile(tmp_path / "m")
    assert (tmp_path / "m").read_bytes() == INPUTS["m"].tobytes()
    assert [isinstance(f, xp.ufunc) for f in (xp.add, xp.sin, xp.sum, np.add)] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("np.add.reduceat(v, [0, 4])", IndexError, r"add.reduceat: .* in range\(4\)"),
        ("np.add.reduceat(v, [-1])", IndexError, r"add.reduceat: .* in range\(4\)"),
        ("np.add.reduceat(v, [[0]])", ValueError, "must be a vector"),
        ("np.subtract.reduceat(v, [0])", TypeError, "depends on the order"),
        ("np.fmax.reduce(v, where=v > 0)", ValueError, "where needs initial"),
        ("np.add(v, i, casting='no')", TypeError, "int64 cannot become float64"),
        ("np.add(v, v, casting='loose')", ValueError, "casting must be"),
        ("np.hstack([v, i], casting='no')", TypeError, "int64 cannot become float64"),
        ("np.matmul(t, v, axes=[0, 0, 0])", ValueError, "matmul: .* three groups"),
        ("np.sum(v, out=i[0, ...])", TypeError, "float64 cannot become int64"),
        ("np.zeros(300).argmax(dtype='int8')", ValueError, "must hold the index 299"),
        ("np.quantile(v, [[[0.5]]])", ValueError, "q has at most 2 axes"),
        ("np.ndarray(5, float, v.data)", ValueError, "within the 32 bytes"),
        ("np.ndarray(2, float, v.data, (-8,))", ValueError, "within the 32 bytes"),
        ("np.ndarray(2, float, v.view('int8')[1:].data)", ValueError, "misaligned"),
        ("np.ndarray(2, float, v.data, (4,))", ValueError, "multiple of 8 bytes"),
        ("np.ndarray(2, float, 1234)", TypeError, "memptr must be an array's data"),
        ("np.geomspace(v, 1)", ValueError, "both above 0"),
    ],
)
def test_bad_input_is_named(code, error, message):
    with pytest.raises(error, match=message):
        on_rocarray(code)
