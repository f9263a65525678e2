"""NumPy's everyday names, signatures and methods: one line of code runs on both libraries."""

import collections

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir import dtypes
from tests.support import assert_same

#: Whole numbers, so that sums are exact in any order. `m` is (3, 4), `t` (2, 3, 4) and `v` (4,).
INPUTS = {
    "m": np.array([[3.0, -1, 4, 1], [5, 9, -2, 6], [5, 3, 0, -8]]),
    "t": np.arange(24.0).reshape(2, 3, 4) % 7 - 3,
    "v": np.array([2.0, -7, 1, 8]),
    "i": np.array([2, 0, 2, 1]),
    "z": np.array([[1 + 2j, 3 - 4j], [-5j, 6]]),
    "n": np.array([np.nan, 1, np.nan, 1, 0, np.nan]),
}

EXPRESSIONS = """
m.sum(0); m.sum(1, None, None, True); t.sum((0, 2), keepdims=True); m.prod(1); m.mean(1)
m.max(0); m.min(); m.argmax(1); m.argmin(0, keepdims=True); m.any(0); m.all(1); m[:2].var(0)
m.cumsum(); m.cumsum(1); v.cumprod(); np.cumsum(t, 1); np.ptp(m, 1); np.amax(m, 1); np.amin(v)
np.sum(m, where=m > 0); np.sum(v, initial=5); np.prod(m, 1, where=v > 0, initial=2)
np.max(m, 0, initial=4); np.min(m, where=m > 0, initial=99); np.max(m[:0], 0, initial=-3)
np.min(i[:0], initial=7); np.any(m, 1, where=v < 0); np.all(m, where=m != 0)
np.mean(m, 1, where=v < 2); np.mean(i, dtype="float32"); np.var(m[:2], 0, ddof=1)
np.count_nonzero(m, 0); np.diff(m, 2); np.diff(m, 1, 0); np.where(m > 2)
m.reshape(2, 6); m.reshape([4, -1]); m.reshape(2, 6, order="F"); np.reshape(t, (4, 6), "F")
m.T.ravel(); m.ravel("F"); m.T.ravel("K"); m.T.ravel("A"); t.flatten(); np.ravel(m[:, ::2])
t.transpose(); t.transpose(1, 0, 2); t.transpose((2, 0, 1)); np.transpose(t, (0, 2, 1))
t.swapaxes(0, -1); np.rollaxis(t, 2); np.rollaxis(t, 0, 3); np.rollaxis(t, 0, -1)
np.moveaxis(t, source=0, destination=2); m[None].squeeze(); np.flip(m, 1); np.fliplr(m)
np.flipud(m); np.rot90(m); np.rot90(m, 2); np.rot90(t, -1, (2, 1)); np.rot90(m, 4)
np.atleast_1d(v[0]); np.atleast_2d(v, m); np.atleast_3d(v); np.atleast_3d(m); np.roll(m, 1, 0)
np.concatenate([m, m], 1); np.concatenate([i, i], dtype="float64"); np.stack([v, v], 1)
np.hstack([v, v[0]]); np.hstack([m, m]); np.vstack([m, v]); np.dstack([m, m])
np.column_stack([v, m.T]); np.append(m, v); np.append(m, v[None], 0); np.tile(v, reps=2)
np.split(m, 2, 1); np.split(v, [1, 9]); np.array_split(v, 3); np.hsplit(m, [3]); np.vsplit(m, 3)
np.resize(v, (2, 3)); np.resize(v[:0], 2); np.ravel(np.broadcast_to(v, (2, 4)), "K")
np.piecewise(m, [m < 0, m > 4], [abs, lambda y: y * y, 7]); np.piecewise(v, v > 1, [2])
np.dsplit(t, 2); np.split(v, i[1:3]); np.shape(m); np.ndim(t); np.size(t, 1); np.size(t)
m.diagonal(1); np.diagonal(t, -1, 2, 1); t.trace(); np.trace(m, 1); np.diag(v, -1); np.diag(m, 2)
np.diagflat(m[:1]); np.tril(m, 1); np.triu(m, -1); m.dot(v); np.dot(m, m.T); np.dot(v[0], m)
np.dot(m.T, t); np.inner(m, m); np.inner(v, t); np.vdot(z, z); np.outer(m, v); np.dot(v, v)
np.tensordot(t, m, 2); m.take([5, 0]); np.take(m, i, 1); np.take(v, i * 3 - 1, mode="wrap")
np.take(v, i * 3 - 1, mode="clip"); np.take_along_axis(m, i, None); m.repeat(2, 0)
m.compress([0, 1, 1], 0); np.compress(v > 0, m); np.flatnonzero(m > 4); np.argwhere(m > 4)
m.nonzero(); np.sort(m, None); np.argsort(m, 0, kind="stable"); np.partition(v, 2)[2]
v[np.argpartition(v, 1)[1]]; np.sort(v).searchsorted(m, "right"); np.isin(m, v, False, True)
np.unique(m); np.unique(m, True, True, True); np.unique(n); np.unique(n, return_counts=True)
np.unique(n, True, True, True); np.unique(n, equal_nan=False); np.unique(m[:0])
np.unique(m[i], True, True, True, 0); np.unique(t > 0, axis=2); m.clip(0, 4); m.clip(max=1)
np.clip(m, a_min=0, a_max=None); (m / 7).round(2); np.around(m * 15, -1); np.round(z / 7, 1)
np.round(i * 25, -1); np.round(i, 2); z.conj(); z.real; z.T.imag; m.real; m.imag
m.view("int64"); z.view("float64"); m.view("complex128"); m.T.view("uint64"); m.flat[1::5]
m.item(5); m.item(1, 2); m.item((2, 3)); m.tobytes(); m.tobytes("F"); len(m.flat)
m.astype("float32", "F").strides; m.T.copy().strides; m.copy("F").strides; np.copy(m.T).strides
m.flags.c_contiguous; m.T.flags["F_CONTIGUOUS"]; m[:, ::2].flags["C"]; m.flags.writeable
np.broadcast_to(v, (2, 4)).flags.writeable; np.iscomplexobj(z); np.isrealobj(m)
np.may_share_memory(m, m.ravel()); np.may_share_memory(m, m.flatten()); np.may_share_memory(m, v)
np.zeros_like(m, "int64", shape=(2,)); np.ones_like(m.T, order="K").strides; np.full_like(i, 3)
np.meshgrid(v, i, sparse=True); np.can_cast(m, "float32", "same_kind"); np.power(v, 2)
np.mod(i, 2); np.divmod(v, 3); np.true_divide(i, 2); np.absolute(v); np.invert(i)
np.left_shift(i, 1); np.right_shift(i, 1); np.conjugate(z); np.arccos(v[2]); np.arctan2(0 * v[2], 1)
np.add(i, i, dtype="float32"); np.multiply(m, v, out=m * 0, where=v > 0); np.less(v, 2, dtype=bool)
np.add.reduce(m); np.multiply.reduce(m, 1); np.maximum.reduce(t, (0, 1), keepdims=True)
np.logical_or.reduce(m > 5); np.bitwise_xor.reduce(i[1:]); np.bitwise_and.reduce(i[:0])
np.logical_xor.reduce(t > 0, (2, 0), keepdims=True); np.add.accumulate(m)
np.minimum.accumulate(t, 2)
np.maximum.accumulate(m); np.subtract.outer(m, v); np.linalg.norm(m, 1); np.linalg.norm(m)
np.linalg.norm(t, np.inf, (2, 0), True); np.linalg.norm(m, 1, 1); np.fft.fftshift(m, 1)
"""
#: These take no array, so NumPy does not hand them over.
CREATIONS = """
np.mgrid[0:3, 2:9:3]; np.mgrid[-1:1:5j]; np.mgrid[:4]; np.mgrid[0.1:0.33:0.1,]
np.mgrid[0:1:7j, 2:5, 4:9:1j]; np.ogrid[0:3, -1:2:4j]; np.ogrid[1:7:2]; np.mgrid[:0, :2]
np.mgrid[: i[0], i[3] : 4]; np.ndarray((2, 3), "int8").shape; np.ndarray(4).dtype
np.mgrid[3:0:-1, :2.5]
np.ndarray([2, 3], order="F").strides; isinstance(np.ndarray(()), np.ndarray)
np.array([[1, 2]], "float32", ndmin=3); np.array(m.T, order="C").strides; np.asarray(i, "float64")
np.ascontiguousarray(m.T).strides; np.asfortranarray(m).strides; np.zeros((2, 3), int, "F").strides
np.ones(2, bool); np.full(2, 7, "float32"); np.arange(1, 7, 2, float); np.linspace(0, 49)
np.linspace(0, 1, 4, False); np.eye(2, 3, 1); np.eye(2, M=3); np.identity(2, int); np.tri(2, 3, 1)
np.indices((2, 3)); np.indices((2, 3), sparse=True); np.logspace(0, 3, 4, base=2.0)
np.geomspace(-3, -700, 5)[::4]; np.promote_types("int8", "uint8"); np.fft.fftfreq(4, 0.5)
np.issubdtype(m.dtype, np.floating); np.issubdtype(m.dtype, np.integer); isinstance(m, np.ndarray)
"""
STATEMENTS = """
m.fill(2); m.sort(0); m[1].sort(); m.T.flat[::5] = 0; m.flat[i] = v; m.T.put([1, 5, 7], v[:2])
np.put(v, [-1, 9], 0, mode="clip"); np.put_along_axis(m, m.argmax(1, keepdims=True), 0, 1)
np.fill_diagonal(m, [7, 8]); np.copyto(m, v, where=m > 2); np.copyto(m, 1); z.real = 0
z.imag[0] += 1; m.ravel()[0] = 0; m.flatten()[0] = 0; np.sum(m, 0, out=v); m.mean(1, out=m[:, 0])
np.max(t, 0, m); np.argmax(m, 0, i); np.cumsum(m, 1, out=m); np.clip(m, 0, 3, out=m)
np.dot(m[:, :3], m, out=m); np.concatenate([m[0, 2:], i[:2]], out=v); np.take(v, i, out=v)
np.round(v / 3, 1, v); np.stack([v, v, v], out=m); np.add.at(v, i, 1); np.add.at(v, i, v)
np.add.at(m, i, m[[0, 1, 2, 0]]); np.subtract.at(m, (i, i), v)
np.maximum.at(m, (slice(None), i), v)
np.multiply.at(v[::-1], [0, -4, 0], 2); np.minimum.at(t, (..., i[:, None], [1, 1]), -1)
np.add.at(m, m > 2, 1); np.add.at(m, 1, v); np.add.at(v, [], 1)
np.bitwise_or.at(i, i, [4, 8, 16, 32])
m[m > 2] = m.dtype.type(0); m[[0, 2]] = m.dtype.type(0)
np.putmask(m, m > 2, v[:3]); np.putmask(v, i, 0)
np.add.at(t, ([1, 1, 0], slice(None), [2, 2, 2]), m[:, :3])
"""


def cases(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


def variables(library, convert):
    return {"np": library, **{name: convert(host) for name, host in INPUTS.items()}}


def assert_like(result, expected):
    if isinstance(expected, (np.ndarray, np.generic)):
        assert_same(result, expected)
    elif isinstance(expected, (tuple, list)):
        assert isinstance(result, type(expected))
        for pair in zip(result, expected, strict=True):
            assert_like(*pair)
    else:
        assert type(result) is type(expected)
        assert result == expected


@pytest.mark.parametrize("code", cases(EXPRESSIONS))
def test_an_expression_gives_numpys_result_through_either_namespace(code):
    expected = eval(code, variables(np, np.copy))
    assert_like(eval(code, variables(xp, xp.asarray)), expected)
    assert_like(eval(code, variables(np, xp.asarray)), expected)


@pytest.mark.parametrize("code", cases(CREATIONS))
def test_a_new_array_is_numpys(code):
    assert_like(eval(code, variables(xp, xp.asarray)), eval(code, variables(np, np.copy)))


@pytest.mark.parametrize("code", cases(STATEMENTS))
@pytest.mark.parametrize("library", [xp, np], ids=["xp", "np"])
def test_a_statement_writes_what_numpy_writes(code, library):
    ours, theirs = variables(library, xp.asarray), variables(np, np.copy)
    exec(code, ours)
    exec(code, theirs)
    for name in INPUTS:
        assert_same(ours[name], theirs[name])


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        (
            "m.sum(0, out=m[:, 0])",
            ValueError,
            r"sum: out has shape \(3,\), but the result has \(4,",
        ),
        ("m.mean(0, out=i)", TypeError, "mean: float64 cannot become int64"),
        ("m.sum(0, out=v.get())", TypeError, "out must be a ROCArray.*asnumpy"),
        ("m.max(where=m > 0)", ValueError, "max: where needs initial"),
        ("m.sum(where=m)", TypeError, "where must hold bools"),
        ("v.sum(where=m > 0)", ValueError, "does not broadcast"),
        ("m.var(ddof=1, correction=1)", ValueError, "only one"),
        ("m.ravel('Z')", ValueError, "order must be"),
        ("m.astype(int, casting='safe')", TypeError, "float64 cannot become int64"),
        ("m.T.view('float32')", ValueError, "last axis must be contiguous"),
        ("v.view('float32')[1:3].view('float64')", ValueError, "not aligned"),
        ("setattr(m, 'imag', 1)", TypeError, "no imaginary part"),
        ("np.split(v, 3)", ValueError, "array_split allows"),
        ("np.dot(m, m)", ValueError, r"dot: shapes \(3, 4\) and \(3, 4\) do not align"),
        ("np.partition(v, 4)", ValueError, "out of bounds"),
        ("np.add.at(v, [0, 4], 1)", IndexError, "add.at: index 4 is out of bounds"),
        ("np.add.at(i, [0, 0], 0.75)", TypeError, "float64 result cannot be stored"),
        ("np.add.at(v, i, m)", ValueError, "add.at: .* does not broadcast"),
        ("np.add.at(v.get(), i, 1)", TypeError, "writes to a ROCArray"),
        ("np.power.at(v, i, 2)", TypeError, "pow.at: rocarray lacks this.*asnumpy"),
        ("np.copyto(i, v)", TypeError, "float64 cannot become int64"),
        ("np.put(v, i, [])", ValueError, "no values"),
        ("np.mgrid[0:3, 2]", TypeError, "mgrid: it takes a slice with a stop"),
        ("np.ogrid[0:3:0, :2]", ValueError, "ogrid: the step .* must not be 0"),
        ("np.geomspace(-1, 1)", ValueError, "both above 0 or both below"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(code, error, message):
    ours = variables(xp, xp.asarray)
    with pytest.raises(error, match=message):
        eval(code, ours)
    for name, host in INPUTS.items():
        assert_same(ours[name], host)


def test_at_totals_long_runs_of_one_index():
    rng = np.random.default_rng(0)
    places, values = rng.geometric(0.3, 50_000) % 40, rng.integers(-99, 99, 50_000)
    totals, expected = xp.zeros(40, int), np.zeros(40, int)
    xp.add.at(totals, places, values)
    np.add.at(expected, places, values)
    assert_same(totals, expected)


def test_a_part_of_a_deferred_array_sees_earlier_writes_only():
    z = xp.full(1 << 20, 1 + 2j)
    before = z * 2
    z.imag[...] = 0
    assert (complex(before[-1]), complex(z[-1])) == (2 + 4j, 1 + 0j)


@pytest.mark.parametrize("dtype", [xp.float16, xp.float32, xp.float64], ids=str)
def test_finfo_has_numpys_other_fields(dtype):
    for name in ("epsneg", "nmant", "precision", "resolution", "smallest_subnormal"):
        ours, theirs = getattr(xp.finfo(dtype), name), getattr(np.finfo(dtype), name)
        assert type(theirs)(ours) == theirs, name


def test_bfloat16_is_a_floating_dtype():
    assert xp.issubdtype(dtypes.bfloat16, xp.floating)
    assert not xp.issubdtype(dtypes.bfloat16, xp.integer)


@pytest.mark.parametrize("shape", [(7, 3), (3, 7)], ids=str)
@pytest.mark.parametrize("sides", [(), (2,)], ids=str)
@pytest.mark.parametrize("rank", [2, 3])
def test_lstsq(shape, sides, rank):
    rng = np.random.default_rng(1)
    a = rng.normal(size=(shape[0], rank)) @ (rng.normal(size=(rank, shape[1], 2)) @ [1, 1j])
    b = rng.normal(size=(shape[0], *sides, 2)) @ [1, 1j]
    results = np.linalg.lstsq(xp.asarray(a), xp.asarray(b), rcond=1e-10)
    for ours, theirs in zip(results, np.linalg.lstsq(a, b, rcond=1e-10), strict=True):
        assert ours.shape == np.shape(theirs)
        np.testing.assert_allclose(ours.get(), theirs, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    "code",
    cases(
        """
        np.linalg.svd(m, compute_uv=False); np.linalg.svd(m, False)[1]; np.linalg.eigvalsh(z, "U")
        np.linalg.pinv(m, 0.5); np.linalg.matrix_rank(m, 6.0); np.linalg.norm(m, "nuc")
        np.fft.fft(m, 2, 0); np.fft.irfft(z, 4, 0, "ortho"); np.geomspace(v[0], 500, 4)
        """
    ),
)
def test_a_rounded_result_is_near_numpys(code):
    expected = eval(code, variables(np, np.copy))
    np.testing.assert_allclose(eval(code, variables(xp, xp.asarray)).get(), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("older", "newer", "arguments"),
    [
        *((name, name, (5,)) for name in ("random", "standard_normal", "permutation")),
        *((name, name, (1.0, 3.0, 5)) for name in ("uniform", "normal")),
        ("randint", "integers", (2, 9, 5)),
        ("choice", "choice", (9, 5, False)),
    ],
)
def test_the_older_random_functions_draw_as_a_generator_does(older, newer, arguments):
    xp.random.seed(3)
    expected = getattr(xp.random.default_rng(3), newer)(*arguments).get()
    assert_same(getattr(xp.random, older)(*arguments), expected)


@pytest.mark.parametrize("other", [None, "a", range(1, 3)])
def test_equality_with_what_is_no_array_is_a_mask(other):
    host = np.array([1.0, np.nan])
    assert_same(xp.asarray(host) == other, host == other)
    assert_same(other != xp.asarray(host), other != host)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.delete(x, True), ValueError, "delete: a mask must have shape"),
        (lambda x: x == collections.deque([0, 1, 2]), TypeError, "equal: .* not collections.deque"),
        (lambda x: x.view(np.dtype(">i8")), TypeError, "view: arrays are little-endian"),
        (lambda x: xp.add.at(x, 0, 0.5), TypeError, "add.at: the float64 result"),
        (lambda x: xp.less(x, 1, dtype="float32"), TypeError, "less: it gives bools"),
        (lambda x: xp.sort(x, kind="fast"), ValueError, "sort: kind must be"),
        (lambda x: xp.nn.layer_norm(x * 1.0, (3,)), TypeError, "takes no normalized_shape"),
        (lambda x: xp.memory.set_limit(1e9), TypeError, "set_limit: .* not 1000000000.0"),
    ],
)
def test_a_likely_slip_is_refused_and_changes_nothing(call, error, message):
    x = xp.arange(3)
    with pytest.raises(error, match=message):
        call(x)
    assert_same(x, np.arange(3))


@pytest.mark.parametrize("shape", [(2,), (3, 2)])
def test_a_host_array_takes_a_matrix_product_in_place(shape):
    host, swap = np.arange(np.prod(shape), dtype=float).reshape(shape), np.eye(2)[::-1]
    expected = host @ swap
    host @= xp.asarray(swap)
    np.testing.assert_array_equal(host, expected)


def test_no_weighted_quantiles_are_an_empty_array():
    options = {"weights": [1, 2], "method": "inverted_cdf"}
    assert_same(xp.quantile(xp.arange(2.0), [], **options), np.quantile([0.0, 1], [], **options))
