"""NumPy's rarer functions give NumPy's results, and name what is wrong with bad input."""

import importlib
import io
import itertools

import numpy as np
import pytest
import scipy.special

import rocarray as xp
from tests.lib.lines import INPUTS, assert_agrees, cases, on_rocarray
from tests.support import assert_same, run_python

EXACT = """
np.choose(i, [v, 7, m]); np.choose(i, m); np.choose(i[:, None], m); np.choose(i > 1, [1.5, v])
np.choose(i * 3 - 1, [v, -v, 2], mode="wrap"); np.choose(i * 3 - 1, [1, v, m, 4, 5], mode="clip")
np.choose(i[0], v); np.extract(m > 2, m.T); np.extract(i, m); np.ediff1d(m); np.ediff1d(v[:1])
np.ediff1d(v, [1, 2], 0); np.trim_zeros(i[1:]); np.trim_zeros(i - 1, "b"); np.trim_zeros(0 * v)
np.unwrap(i * 3, period=4); np.unwrap(i * 4, period=5); np.unwrap(m, 5, 0, period=4.0)
np.tril_indices_from(m, 1); np.triu_indices_from(m); np.diag_indices_from(z); np.vander(v)
np.vander(i, 3, True); np.vander(v, 0); np.packbits(t > 0); np.packbits(t > 0, 1, "little")
np.packbits(i); np.unpackbits((i * 77).astype("uint8")); np.bitwise_count(i * -(2**61 + 5))
np.unpackbits(abs(t * 9).astype("uint8"), 1, -3, "little"); np.bitwise_count(i > 0)
np.unpackbits(i.astype("uint8"), count=40); np.block([[m, m[:, :1]], [v, 0]]); np.block([v, 1])
np.block([[[i]], [[v]]]); np.apply_along_axis(np.sum, 1, t); np.apply_over_axes(np.sum, t, [0, -1])
np.apply_along_axis(lambda y, k: y[:k, None] * y, 1, t, 2); np.sort_complex(v)
np.real_if_close(z); np.real_if_close(z * 1e-9, 1e-6); np.array2string(m / 3, precision=2)
np.array_repr(i); np.array_str(z); np.common_type(i, z); np.min_scalar_type(v)
np.shares_memory(m[:, ::2], m[:, 1::2]); np.shares_memory(m[1:, ::2], m.T[2]); np.polyval(m, v)
np.unravel_index(i, (2, 2), "f"); np.ravel_multi_index((i, i), (3, 4), order=None)
np.pad(m, [(1, 0), (2, 1)], lambda y, w, a, k: y[: w[0]].fill(k["c"] + a), c=5)
"""
NOT_DISPATCHED = """
np.r_[v, 0, 1:4, 0:1:3j]; np.r_[1, 2.5]; np.r_[m, m]; np.r_["-1", m, m]; np.r_["0,2", v, v]
np.r_["0,2,0", v, i]; np.r_["1,3,1", v, v]; np.r_[i.astype("int8"), 3]; np.c_[v, i]; np.c_[m.T, 0:4]
np.c_[1, 2]; np.diag_indices(3, 3); np.mask_indices(4, np.triu, 1); m[np.s_[::2, 1]]
np.fromfunction(lambda a, b, c: a * c + b, (2, 3), dtype=int, c=5); np.fromiter(range(9), "int8", 4)
np.frombuffer(b"abcdef", "uint16", offset=2); np.fromstring("1, 2.5", sep=","); np.isfortran(m.T)
np.asarray_chkfinite(m); np.require(m, "float32", ["F", "W"]).strides; np.binary_repr(-i[0], 4)
np.require(np.broadcast_to(v, (2, 4)), None, "W").flags.writeable; np.base_repr(i[0] * 50, 7)
np.format_float_scientific(v[0] / 3, 3); np.format_float_positional(v.astype("float32")[0] / 3)
np.broadcast(m, v, 1).shape; list(np.broadcast(v[:2], i[:2, None])); np.mintypecode([v, "F"])
np.require(m, None, "O") is m; np.require(m[1:], None, "O").flags.owndata
np.min_scalar_type(-300); np.iterable(v[0]); np.zeros(1, np.ushort); isinstance(m.flat, np.flatiter)
"""
ROUNDED = "np.unwrap(m * 2); np.i0(m); np.i0(i)"


@pytest.mark.parametrize("code", cases(EXACT))
def test_a_function_is_numpys_through_either_namespace(code):
    assert_agrees(code)


@pytest.mark.parametrize("code", cases(NOT_DISPATCHED))
def test_a_function_that_numpy_does_not_hand_over(code):
    assert_agrees(code, dispatched=False)


@pytest.mark.parametrize("code", cases(ROUNDED))
def test_a_rounded_result(code):
    assert_agrees(code, 1e-14)


@pytest.mark.parametrize("length", [-1, 0, 1, 2, 9, 64])
@pytest.mark.parametrize(
    "call", ["bartlett(", "blackman(", "hamming(", "hanning(", "kaiser(beta=8.6, M="]
)
def test_a_window(call, length):
    assert_agrees(f"np.{call}{length})", 1e-14, dispatched=False)


def test_a_narrow_kaiser_window_does_not_overflow():
    root = np.sqrt(1 - np.linspace(-1, 1, 9) ** 2)
    expected = scipy.special.i0e(900 * root) / scipy.special.i0e(900) * np.exp(900 * (root - 1))
    np.testing.assert_allclose(xp.kaiser(9, 900).get(), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "write",
    [
        lambda np, m: np.place(m, m > 0, [7, 8]),
        lambda np, m: np.place(m.T, m < 4, m[0] * 2),
        lambda np, m: np.place(m, m > 99, []),
        lambda np, m: np.fill_diagonal(m.reshape(6, 2), [7, 8, 9], wrap=True),
        lambda np, m: np.choose([0, 1, 1, 0], m[1:], out=m[0]),
    ],
)
def test_a_write_is_numpys(write):
    ours, theirs = xp.asarray(INPUTS["m"]), INPUTS["m"].copy()
    write(xp, ours)
    write(np, theirs)
    assert_same(ours, theirs)


def test_bits_survive_packing(device):
    bits = np.random.default_rng(0).random((3, 1001)) < 0.5
    packed = xp.packbits(xp.asarray(bits), 1)
    assert_same(packed, np.packbits(bits, 1))
    assert_same(xp.unpackbits(packed, 1, 1001), bits.astype(np.uint8))


def test_shared_memory_is_decided_for_each_pair_of_views():
    ours, theirs = xp.arange(36).reshape(6, 6), np.arange(36).reshape(6, 6)
    keys = [np.s_[::2], np.s_[::-2, 1], np.s_[1::3, ::-3], np.s_[:, 2], np.s_[:0], np.s_[3, 4:]]
    for a, b in itertools.product(keys, keys):
        assert xp.shares_memory(ours[a], ours[b]) == np.shares_memory(theirs[a], theirs[b])
    low, high = xp.lib.array_utils.byte_bounds(ours[::-2, 1])
    assert (low - ours.data_ptr(), high - ours.data_ptr()) == (7 * 8, 32 * 8)


def test_text_and_bare_files_go_both_ways(tmp_path):
    host, path = INPUTS["m"] / 7, tmp_path / "table"
    xp.savetxt(path, xp.asarray(host), delimiter=",", header="a")
    np.testing.assert_array_equal(np.loadtxt(path, delimiter=","), host)
    assert_same(xp.loadtxt(path, delimiter=",", usecols=(0, 2)), host[:, ::2])
    assert_same(xp.genfromtxt(io.StringIO("1,\n3,4"), delimiter=","), [[1, np.nan], [3, 4]])
    host.astype(">f4").tofile(path)
    assert_same(xp.fromfile(path, ">f4", offset=4), host.astype("f4").ravel()[1:])
    with pytest.raises(TypeError, match=r"genfromtxt: .* no names.*numpy\.genfromtxt"):
        xp.genfromtxt(io.StringIO("a b\n1 2"), names=True)


def test_print_options_reach_repr():
    with xp.printoptions(precision=2):
        assert str(xp.asarray([1 / 3])) == "[0.33]"


def test_errstate_accepts_only_what_the_device_does():
    with xp.errstate(all="raise", divide="ignore", over="ignore", under="ignore", invalid="ignore"):
        assert float(xp.ones(()) / 0) == np.inf
    assert xp.seterr(**xp.seterr(all="ignore")) == dict.fromkeys(np.geterr(), "ignore")
    with pytest.warns(RuntimeWarning, match="no effect"):
        xp.errstate(over="warn")
    for request in (xp.errstate, xp.seterr):
        with pytest.raises(NotImplementedError, match=r"invalid='raise' cannot be.*isfinite"):
            request(invalid="raise")


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("np.choose(i, [v, v])", ValueError, "choose: a holds 2, but there are 2 choices"),
        ("np.choose(i - 1, m)", ValueError, "choose: a holds -1"),
        ("np.choose(v, m)", TypeError, "choose: a must hold integers"),
        ("np.place(v, v > 0, [])", ValueError, "place: .* no values"),
        ("np.place(v, m > 0, 1)", ValueError, "place: the mask has shape"),
        ("np.ediff1d(i, 0.5)", TypeError, "ediff1d: float64 cannot become int64"),
        ("np.delete(v, [True, False])", ValueError, "delete: a mask must have shape"),
        ("np.packbits(v)", TypeError, "packbits: it takes bools or integers"),
        ("np.unpackbits(i)", TypeError, "unpackbits: it takes uint8"),
        ("np.block([v, [v]])", ValueError, "block: .* equally deep"),
        ("np.block([(v, v)])", TypeError, "block: only lists"),
        ("np.r_['r', v]", ValueError, "r_: a first string"),
        ("np.r_[3:]", TypeError, "r_: .* needs a stop"),
        ("np.apply_along_axis(len, 0, m[:, :0])", ValueError, "has no line"),
        ("np.asarray_chkfinite(n)", ValueError, "infs or NaNs"),
        ("np.require(m, None, 'CF')", ValueError, "not both"),
        ("np.errstate(all='loud')", ValueError, "errstate: divide must be"),
        ("np.nditer", AttributeError, r"lacks numpy\.nditer.*asnumpy"),
        ("np.lib.mixins", AttributeError, r"lacks numpy\.lib\.mixins"),
        ("np.polynomial.Chebyshev", AttributeError, r"lacks numpy\.polynomial\.Chebyshev"),
        ("np.testing.suppress_warnings", AttributeError, r"lacks numpy\.testing\."),
        ("np.trapz", AttributeError, r"use rocarray\.trapezoid"),
        ("np.who", AttributeError, "NumPy 2 removed it"),
        ("np.fuse", AttributeError, r"use rocarray\.cupy\.fuse"),
        ("np.linalg.nrom", AttributeError, "has no attribute 'nrom'$"),
    ],
)
def test_bad_input_is_named(code, error, message):
    with pytest.raises(error, match=message):
        on_rocarray(code)


def test_the_rarer_names_are_all_listed_and_load_on_first_use():
    for module, names in xp._RARER.items():
        assert sorted(names.split()) == sorted(
            importlib.import_module(f"rocarray.lib.{module}").__all__
        )
    done = run_python("import sys, rocarray; print('rocarray.lib' in sys.modules)")
    assert done.stdout == "False\n", done.stderr
