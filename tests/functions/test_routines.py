"""NumPy's everyday functions that compose other operations, against NumPy on the default device."""

import itertools

import numpy as np
import pytest

import rocarray as xp
from tests.expressions import assert_like_numpy
from tests.support import assert_same, random_array

RNG = np.random.default_rng(0)
ARRAYS = {
    "v": RNG.standard_normal(5),
    "w": RNG.random(5) + 0.1,
    "m": RNG.standard_normal((4, 5)),
    "s": RNG.standard_normal((5, 5)),
    "t": RNG.standard_normal((3, 4, 5)),
    "z": random_array((4, 5), np.complex128),
    "f": random_array((4, 5), np.float32),
    "i": RNG.integers(0, 9, (4, 5)),
    "edges": np.array([0.0, -0.0, 1.5, -2.25, np.inf, -np.inf, np.nan, 5e-324, 1e308, 3.0]),
    "holes": np.where(
        RNG.random((4, 6)) < [[0], [0.4], [0.6], [1]], np.nan, RNG.random((4, 6)) - 1
    ),
}


def check(lines, **options):
    assert_like_numpy(lines, **options, **ARRAYS)


def test_einsum():
    check("""
        xp.einsum("ij,jk", m, s)
        xp.einsum("bij,bik->kbj", t, t)
        xp.einsum("...j, j", t, v)
        xp.einsum("ii", s), xp.einsum("ii->i", s), xp.einsum("ji", m), xp.einsum("ijk->", t)
        xp.einsum("i,j->ji", v, w), xp.einsum(",i", 2.0, v)
        xp.einsum("ij,jk,kl,l->i", m, s, s, v)
        xp.einsum("ij,jk,k", m, s, v, optimize=["einsum_path", (1, 2), (0, 1)])
        xp.einsum(t, [0, 1, 2], m, [1, 2], [0]), xp.einsum(t, [..., 30], m, [3, 30])
        xp.einsum("ij,ij->i", m[:, :1], m), xp.einsum("ij,jk", m[:1], s[:, :1])
        xp.einsum("ij,jk", m[:, :0], s[:0]), xp.einsum("ij,jk,k", m[:0], s, v)
    """)


def test_einsum_contracts_in_a_cheap_order_on_blas():
    a, v = xp.ones((300, 300)), xp.ones(300)
    out = xp.empty(300)
    with xp.profile() as profile:
        assert xp.einsum("ij,jk,k->i", a, a.T, v, out=out) is out
    assert_same(out, np.full(300, 9e4))
    assert xp.einsum("ij,jk", a, a, order="F").flags.f_contiguous
    products = [each for each in profile.launches if "gemm" in each.name or "matmul" in each.name]
    assert [each.bytes for each in products] == [a.nbytes + 2 * v.nbytes] * 2


@pytest.mark.slow
def test_einsum_of_random_subscripts_and_other_dtypes():
    rng, sizes = np.random.default_rng(1), dict(zip("abcdE", [2, 3, 1, 4, 3], strict=True))
    for _ in range(60):
        parts = [
            "".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 5))
        ]
        kept = [
            label for label in rng.permutation(sorted(set("".join(parts)))) if rng.random() < 0.5
        ]
        text = ",".join(parts) + "->" + "".join(kept)
        hosts = [rng.integers(1, 9, [sizes[label] for label in part]) * 1.0 for part in parts]
        assert_same(xp.einsum(text, *map(xp.asarray, hosts)), np.einsum(text, *hosts))
    check("""
        xp.einsum("ij,kj", i, i), xp.einsum("ij->j", i.astype("int8") * 14)
        xp.einsum("ij,ij", z, f)
        xp.einsum("ij,kj", i > 6, i < 2), xp.einsum("ij->i", i > 7)
        xp.einsum("ij,kj", f, f, dtype="float64")
    """)


def test_pad():
    check("""
        xp.pad(m, 2), xp.pad(m, ((0, 1), (3, 0)), constant_values=((1, 2), (3, nan)))
        xp.pad(m, (1, 2), "edge"), xp.pad(m, 3, "reflect"), xp.pad(m, 11, "wrap")
        xp.pad(m[:0], 1), xp.pad(v[0], 1)
    """)
    assert xp.pad(xp.ones((2, 3)), {-1: (1, 2)}, "empty").shape == (2, 6)


@pytest.mark.slow
def test_pad_in_every_mode_and_past_the_arrays_size():
    modes = "edge wrap reflect symmetric linear_ramp maximum minimum mean median".split()  # noqa: SIM905
    widths = ["(2, 1)", "((13, 0), (7, 17))"]
    lines = [
        f"xp.pad({x}, {width}, {mode!r})"
        for x, width, mode in itertools.product(["m", "m[:1, :2]", "i"], widths, modes)
    ]
    check("\n".join(lines))
    check("""
        xp.pad(m, (9, 14), "reflect", reflect_type="odd")
        xp.pad(m, (9, 14), "symmetric", reflect_type="odd")
        xp.pad(m, 2, "mean", stat_length=((1, 2), (9, 3)))
        xp.pad(m, 3, "linear_ramp", end_values=(5, -4)), xp.pad(i, 1, constant_values=2.7)
    """)


def test_nan_reductions():
    check("""
        xp.nansum(holes, 1), xp.nanmean(holes, 1), xp.nanvar(holes, 1, ddof=3)
        xp.nanmax(holes, 1), xp.nanmin(holes, 1, keepdims=True), xp.nanmax(edges[5:7])
        xp.nanargmin(holes, 0), xp.nan_to_num(edges), xp.nan_to_num(edges, nan=1, neginf=-2)
    """)


@pytest.mark.slow
def test_nan_reductions_of_every_kind_of_dtype():
    names = "sum prod mean var std max min cumsum cumprod median".split()  # noqa: SIM905
    inputs = [
        "holes",
        "holes.astype('float16')",
        "holes[:, :5] + z",
        "i",
        "holes.astype('float32')",
    ]
    check("\n".join(f"xp.nan{name}({x}, 1)" for name in names for x in inputs))
    check("""
        xp.nansum(holes), xp.nanstd(t, (0, 2), keepdims=True), xp.nancumsum(holes)
        xp.nanargmax(holes)
        xp.nansum(holes, 1, initial=2, where=holes[0] < -0.5), xp.nanprod(holes, initial=3)
        xp.nanmax(holes, 1, initial=-0.4, where=holes[0] < -0.5), xp.nanmin(m[:0], 0, initial=1)
        xp.nanmean(f, dtype="float64"), xp.nanmean(holes, where=holes[0] < -0.5)
        xp.nanmean(m[:0], 0)
        xp.nanvar(holes, 0, mean=holes[:1], correction=1), xp.nanmax(i > 4, 0)
        xp.nan_to_num(edges.astype("complex128")), xp.nan_to_num(i), xp.nan_to_num(f / 0)
    """)


@pytest.mark.slow
def test_nanmean_of_a_large_array_reads_it_once_and_counts_past_float32s_integers():
    x = xp.ones(2**24 + 2**20, dtype=xp.float32)
    x[0] = xp.nan
    with xp.profile() as profile:
        assert float(xp.nanmean(x)) == 1
    assert x.nbytes <= sum(each.bytes for each in profile.launches) < 1.1 * x.nbytes
    assert not [each for each in profile.launches if each.name.startswith("copy")]


def test_statistics_and_comparisons():
    check("""
        xp.average(m, 1, w, True), xp.average(m), xp.cov(m), xp.corrcoef(m, m[0]), xp.cov(v)
        xp.isclose(edges[:, None], edges), xp.isclose(edges, edges, equal_nan=True)
        xp.allclose(m, m + 1e-9), xp.allclose(m, m + 1e-3), xp.allclose(m[:0], 1)
        xp.array_equal(m, m), xp.array_equal(m, m[:1]), xp.array_equal(edges, edges)
        xp.array_equal(edges, edges, True), xp.array_equiv(v, v[None]), xp.array_equiv(v, m.T)
    """)


@pytest.mark.slow
def test_statistics_with_every_option():
    check("""
        xp.average(t, (2, 1), abs(m.T), keepdims=True), xp.average(i, weights=i)
        xp.average(f, 0, None, True)
        xp.cov(m, rowvar=False, bias=True), xp.cov(z, m), xp.cov(f, dtype="float32")
        xp.cov(i, ddof=2)
        xp.cov(m, fweights=i[0]), xp.cov(m, aweights=w), xp.cov(m, v, fweights=i[1], aweights=w)
        xp.cov(m[:, :1]), xp.corrcoef(z), xp.corrcoef(v), xp.corrcoef(v, w, rowvar=False)
        xp.isclose(z, z * 1.00001j), xp.isclose(i, 4, atol=i[0]), xp.isclose(f, f + 1e-6)
        xp.isclose(1, 1.0)
    """)


@pytest.mark.slow
def test_the_smaller_functions():
    check("""
        xp.frexp(edges), xp.frexp(f), xp.modf(edges), xp.fix(m), xp.degrees(m), xp.radians(i)
        xp.isposinf(edges), xp.isneginf(i), xp.isreal(z), xp.iscomplex(m), xp.angle(z, True)
        xp.angle(v)
        xp.sinc(m * 9), xp.sinc(f), xp.sinc(i), xp.sinc(z), xp.float_power(i, -2), xp.polyval(v, m)
        xp.select([m > 0, v < 0], [i, 2.5], -1), xp.select([v > 0], [f])
        xp.kron(m, t), xp.kron(v, 2), xp.cross(t, t[::-1, ::-1], axis=0)
        xp.cross(m[:, :3], v[:3], axisc=0)
        xp.trapezoid(m, dx=m[:3, :1], axis=0), xp.trapezoid(m)
        xp.trapezoid(t, v), xp.trapezoid(m, m, axis=0), xp.trapezoid(i, dx=2)
        xp.gradient(m), xp.gradient(i, 2, 0.5), xp.gradient(f, axis=0, edge_order=2)
        xp.gradient(v[:2])
        xp.gradient(m, w.cumsum(), axis=1), xp.gradient(m, 3.0, w.cumsum(), edge_order=2)
        xp.tril_indices(4, 1, 6), xp.triu_indices(3), xp.unravel_index(i, (2, 3, 2))
        xp.unravel_index(7, (3, 4), "F")
        xp.ravel_multi_index(i[:2], (9, 10))
        xp.ravel_multi_index((i, 7), (3, 4), ("wrap", "clip"), "F")
        xp.ix_(i[0], v > 0), xp.lexsort(i // 3), xp.lexsort((m, i // 4), 0)
        xp.delete(m, 1, 0), xp.delete(m, [0, -1, 0]), xp.delete(m, slice(0, 5, 2), 1)
        xp.delete(v, v > 0)
        xp.insert(m, 1, 9, 1), xp.insert(m, -1, v, 0), xp.insert(m, 2, v[:4], 1)
        xp.insert(v, [5, 0, 5], w[:3])
        xp.insert(m, [1], m[:, :2], 1), xp.insert(i, slice(2, 4), 7.5), xp.insert(v, [], [])
        xp.union1d(i[0], i[1]), xp.union1d(holes, v), xp.setdiff1d(i, i[0]), xp.setxor1d(i[0], i[1])
        xp.intersect1d(i[:2], i[2], return_indices=True), xp.intersect1d(i, v)
        xp.digitize(m, [-1, 0, 1]), xp.digitize(i, [6, 3, 3, 1], True), xp.digitize(i, [6, 3])
    """)
    counts = np.array([-(2**40), -2098, -1075, -1074, -1023, -1, 0, 5, 1023, 2097, 2**40])[:, None]
    assert_like_numpy("xp.ldexp(x, n)", ulps=0, x=ARRAYS["edges"], n=counts)


def test_sliding_windows_are_views_that_cannot_be_written():
    check("""
        xp.lib.stride_tricks.sliding_window_view(m, (2, 3))
        xp.lib.stride_tricks.sliding_window_view(m.T[::-1], (2, 3), (0, 0))
    """)
    x = xp.arange(9.0)
    windows = xp.lib.stride_tricks.sliding_window_view(x, 3)
    x[2] = -1
    assert float(windows[1, 1]) == -1
    for overlapping in (windows, windows[::2]):
        with pytest.raises(ValueError, match="share memory"):
            overlapping += 1


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("xp.einsum('ij,jk', m, m)", ValueError, "'j' has the two sizes 5 and 4"),
        ("xp.einsum('ii', m)", ValueError, "two sizes"),
        ("xp.einsum('ij,j', m)", ValueError, "names 2 operands"),
        ("xp.einsum('i', m)", ValueError, "do not fit"),
        ("xp.einsum('i$', m)", ValueError, "must be letters"),
        ("xp.einsum('ij->k', m)", ValueError, "must name letters"),
        ("xp.einsum('...j->j', m)", ValueError, r"have '\.\.\.'"),
        ("xp.einsum('ij', m, dtype='int32')", TypeError, "cannot become int32"),
        ("xp.einsum('ij', m, optimize='best')", ValueError, "optimize must"),
        ("xp.einsum('i,i', v, v, optimize=['einsum_path', (0, 2)])", ValueError, "among 2"),
        ("xp.pad(m, -1)", ValueError, "negative"),
        ("xp.pad(m, 1.5)", TypeError, "integers"),
        ("xp.pad(m, (1, 2, 3))", ValueError, "a pair for each of 2"),
        ("xp.pad(m, 1, 'mirror')", ValueError, "reflect"),
        ("xp.pad(m, 1, 'edge', constant_values=1)", ValueError, "no option"),
        ("xp.pad(m[:0], 1, 'wrap')", ValueError, "empty axis 0"),
        ("xp.nanargmin(holes, 1)", ValueError, "all NaN"),
        ("xp.nanmax(m[:0])", ValueError, "pass initial"),
        ("xp.nansum(holes, 1, out=m)", ValueError, "out has shape"),
        ("xp.average(m, weights=v)", ValueError, "weights of shape"),
        ("xp.average(m, 1, v - v)", ZeroDivisionError, "add up to 0"),
        ("xp.cov(m, m.T)", ValueError, "5 observations and y has 4"),
        ("xp.lib.stride_tricks.sliding_window_view(v, 6)", ValueError, "does not fit"),
        ("xp.lib.stride_tricks.sliding_window_view(v, 2, writeable=True)", ValueError, "written"),
        ("xp.quantile(m, 50)", ValueError, "from 0 to 1"),
        ("xp.percentile(m, 50, method='best')", ValueError, "hazen"),
        ("xp.bincount(v)", TypeError, "integers"),
        ("xp.histogram(edges)", ValueError, "not finite"),
        ("xp.histogram(v, 2**40, (0, 1))", ValueError, "bins, not"),
        ("xp.histogram(v, 3, 5)", TypeError, "a pair"),
        ("xp.interp(m, v, v[:2])", ValueError, "one length"),
        ("xp.convolve(m, v)", ValueError, "a must be a vector"),
        ("xp.convolve(v, v, 'all')", ValueError, "mode must"),
    ],
)
def test_bad_input_is_refused(text, error, message):
    with pytest.raises(error, match=message):
        eval(text, {"xp": xp, **{name: xp.asarray(host) for name, host in ARRAYS.items()}})
