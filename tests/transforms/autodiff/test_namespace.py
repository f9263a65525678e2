"""No function of the namespace cuts a gradient quietly: it is NumPy's slope, or the call raises."""

import warnings

import numpy as np
import pytest

from tests.functions.test_result_dtypes import ROWS
from tests.functions.test_result_order import each, rows
from tests.gradients import assert_all_close, differences, ours

HOST = np.random.default_rng(5).uniform(0.1, 0.9, (3, 3))
MORE = [
    *each("array ascontiguousarray asfortranarray asarray_chkfinite i0 real_if_close", "F(a.T)"),
    *each("require sort_complex unwrap ediff1d unstack trim_zeros vander poly polyder", "F(v)"),
    *each("polyadd polysub polymul polydiv meshgrid", "F(v, f[0, 1:])[0]"),
    *rows("""
    m.array([s, v[0] * 2, 1.5]); m.asarray([[v[0], 1], [s, s]]); m.array([v, f[0]]); m.float64(s)
    m.full(2, s); m.full_like(a, s); m.linspace(v, 2, 3); m.polyint(v)
    m.linspace(s, 2, 4); m.logspace(0, s, 3, base=v[0]); m.geomspace(s, 2, 3)
    m.apply_along_axis(m.cumsum, 0, a); m.apply_over_axes(m.sum, a, [0]); m.block([[a, f]])
    m.choose(i, [a, f, a * f]); m.compress([1, 0, 1], a, 1); m.extract(i, a); m.r_[v, s]
    m.delete(a, [0, 2], 1); m.insert(a, 1, v, 0); m.insert(v, [0, 2], s); m.array_split(v, 2)
    m.polyfit(v, f[1], 1); m.sort(m.roots(v).real)
    m.pad(a, 2, "linear_ramp"); m.pad(a, 1, "mean"); m.pad(a, 4, "wrap"); m.pad(a, 1, "median")
    m.repeat(a, [2, 0, 1], 1); m.add.reduceat(a, [0, 2]); m.multiply.accumulate(a); a.flat[1:5]
    m.histogramdd(i, 2, weights=v)[0]; m.interp(a, f[0], v, period=0.5); m.cov(a, aweights=v)
    m.lib.stride_tricks.as_strided(a, (2, 2), (8, 16)); (a * 1j + f).view(float)
    written(m.put, a, [0, 4], v[:2]); written(m.putmask, a, i > 0, f); written(m.copyto, a, v)
    written(m.place, a, i > 0, v); written(m.fill_diagonal, a, v); written(m.ndarray.sort, a)
    written(m.put_along_axis, a, i[:, :1], s, 1); m.multiply(a, f, out=a * 2, where=i > 0)
    m.linalg.cond(a); m.linalg.cond(a, 1); m.linalg.multi_dot([a, f, v]); m.linalg.tensorinv(a, 1)
    m.linalg.lstsq(a[:, :2], v); m.sum(a, out=f[0], axis=0); m.matmul(a, f, out=a * 0)
    """),
]
#: Their results are the solver's own choice, or they need the value on the host.
ARBITRARY = ("m.linalg.eig(a * 1j)", "m.linalg.eigvals(a * 1j)")
RAISING = [
    *each("linalg.svd", "F(a[..., :2]); F(a[..., :2, :])"),
    *each("quantile percentile nanquantile", "F(f, s); F(i, s)"),
    *each("sum max", "F(f, initial=s.real)"),
    *rows("m.pad(a, 1, constant_values=s); m.union1d(v, v)"),
    *rows('m.linalg.qr(a[..., :2], "complete")'),
]


def written(function, x, *arguments):
    function(x := x * 1, *arguments)
    return x


def function_of(row):
    def function(m, a):
        whole = m.asarray([[1, 0, 2], [2, 1, 1], [0, 2, 1]])
        names = {"m": m, "a": a, "v": a[0], "s": a[1, 1], "f": 0.7 * a.T, "i": whole}
        found = eval(row, {"written": written, **names})
        found = found if isinstance(found, (tuple, list)) else [found]
        return [a * 0, *map(m.asarray, found)]

    return function


def numpys(row):
    """None if the row is not for real numbers, or leaves its function's domain."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            found = differences(function_of(row), [HOST], 1e-5)
        except (TypeError, ValueError, IndexError):
            return None
    return found if np.isfinite(found).all() else None


@pytest.mark.slow
@pytest.mark.parametrize("part", range(4))
def test_gradients_are_numpys_slopes(part):
    chosen = [row for row in ROWS + MORE if row not in (*ARBITRARY, *RAISING)][part::4]
    compared = [(row, slopes) for row in chosen if (slopes := numpys(row)) is not None]
    assert len(compared) > 0.9 * len(chosen)
    for row, slopes in compared:
        assert_all_close(ours(function_of(row), [HOST]), slopes, 1e-6, row)


@pytest.mark.slow
@pytest.mark.parametrize("row", RAISING)
def test_the_others_raise(row):
    with pytest.raises(RuntimeError, match=r"^grad: "):
        ours(function_of(row), [HOST])
