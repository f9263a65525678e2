"""Corners in which a plausible shortcut gives another answer than NumPy's, or loses a write."""

import warnings

import numpy as np
import pytest

import rocarray as xp
from tests.functions.test_result_order import rows

VALUES = rows("""
    m.max(A([1, 2], "i1"), initial=1000, out=m.zeros((), "i8"))
    m.min(A([1, 2], "i1"), initial=0.5, out=m.zeros(()))
    m.max(A([0, 0], "f4"), initial=0.1, where=A([True, False]), out=m.zeros(()))
    m.nanmax(A([nan, 0], "f4"), initial=0.1, out=m.zeros(()))
    m.nanmin(A([[nan, 1], [2, 3]]), 1, initial=nan, where=A([True, False]))
    m.logaddexp.reduce(A([0.1, 0.2, 0.3], "f2"), out=m.zeros(()))
    m.logaddexp.accumulate(A([1, 2, 3], "i1"), out=m.zeros(3))
    m.bitwise_and.reduce(m.zeros(0, "u1"), out=m.zeros((), "i8"))
    m.prod(A([1e200, 1e200]), initial=1e-200); m.prod(A([1e200, 1e200]), initial=0)
    m.nanprod(A([[nan, 1e200, 1e200], [2, 3, 4]]), 1, initial=1e-200)
    m.prod(A([[5.0, 2], [3, 4]]), 0, initial=2, where=A([False, True]))
    m.prod(m.ones((0, 2)), 0, initial=3)
    m.prod(A([2.0**100 + 2.0**-100 * 1j, 2], "c8")); m.prod(A([1e-300 + 1e300j, 2j, 0.25]))
    m.cumprod(A([1e300 + 1e-300j, 2, 1j, 0])); m.prod(A([complex(inf, 1), 1 + 1j]), initial=1 + 1j)
    m.gradient(A([1, nan, 4, 8, inf, 9]), m.arange(6))
    m.gradient(A([1, nan, 4, 8]), A([0, 1, 2, 4]))
    m.gradient(A([inf, 1, 4, 8, 3, inf, 2]), m.arange(7) ** 2, edge_order=2)
    m.clip(A([1, 100], "i1"), A([300, 0]), 400); m.clip(A([0, 1], "f4"), np.float64(0.1), 2)
    m.clip(A([1, 100], "u1"), -5, 300); m.clip(A([5, 6], "u1"), None, A([-1, 9], "i1"))
    m.isin(A([0.1, 0.5], "f4"), 0.1); m.isin(0.1, A([0.1], "f4")); m.isin(A([2048], "f2"), 2049)
    m.round(A([True, False])); m.angle(A([True, False])); A([True, False]).conj()
    m.quantile(A([2**62 + 1, 3]), 1); m.quantile(A([1, 4], "i1"), np.float16(0.5))
    m.fft.irfft(A([4, 0, 0], "f2")); m.hypot(A([3], "i1"), A([4], "u1"))
    """)


def evaluated(row, m, **names):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, for NaN
        names |= {"m": m, "np": np, "A": m.asarray, "nan": np.nan, "inf": np.inf}
        return eval(row, names)


@pytest.mark.parametrize("row", VALUES)
def test_it_gives_numpys_answer(device, row):
    got, wanted = evaluated(row, xp).get(), np.asarray(evaluated(row, np))
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    for part in (np.real, np.imag):
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(part(got), part(wanted), rtol=1e-14)
        else:
            np.testing.assert_array_equal(part(got), part(wanted))


WRITES = rows("""
    m.put(a, [1, 7], [5, 6]); m.putmask(a, a.real > 3, [8, 9]); m.copyto(a, a[::-1])
    m.fill_diagonal(a, [7, 8]); m.add.at(a, ([0, 0, 2], [1, 1, 3]), 2); m.add.at(a, 1, a[0])
    m.put_along_axis(a, A([[0], [2], [1]]), 9, 1)
    m.nan_to_num(a, copy=False, nan=5); m.cumsum(a, 0, out=a); m.round(a / 3, 1, out=a)
    m.fmax.accumulate(a[::-1], 1, out=a); m.matmul(a[:, :3], a, out=a); a[::-1].sort(0)
    m.take(a, [2, 0, 1], 0, out=a)
    m.concatenate([a[1:] * 2, a[:1] * 3], out=a); m.clip(a, 2, 5, out=a)
    m.real(a).fill(5); m.imag(a).fill(5); m.diff(a, 0).fill(5); m.einsum("ij->ji", a).fill(5)
    """)


def strided(m):
    whole = m.asarray(np.append(np.nan, np.arange(23.0)).reshape(4, 6) * (1 + 0j))
    return whole, whole.T[::2]


@pytest.mark.parametrize("row", WRITES)
def test_a_write_reaches_a_strided_array_in_one_launch(row, monkeypatch):
    cpu, firsts = xp.Device("cpu"), []
    prepare = xp.Device.prepare

    def watched(device, launch):
        start = prepare(device, launch)
        return lambda first, *rest, **more: (firsts.append(first), start(first, *rest, **more))[1]

    monkeypatch.setattr(xp.Device, "prepare", watched)
    with xp.Device.over(cpu.name, cpu.backend):
        (whole, a), (wanted, host) = strided(xp), strided(np)
        evaluated(row, xp, a=a)
        evaluated(row, np, a=host)
        low = whole.data_ptr()
        assert sum(low <= first < low + whole.nbytes for first in firsts) == 1
        np.testing.assert_allclose(whole.get(), wanted, rtol=1e-15)


def test_nan_to_num_without_a_copy_changes_a_numpy_array(device):
    host = np.array([[np.nan, 1], [np.inf, np.nan]])
    column = host[:, 0]
    assert xp.nan_to_num(column, copy=False, posinf=9) is column
    np.testing.assert_array_equal(host, [[0, 1], [9, np.nan]])
    with pytest.raises(ValueError, match="read-only"):
        xp.nan_to_num(np.broadcast_to(np.nan, 2), copy=False)


@pytest.mark.parametrize(
    "row",
    rows("""
    m.put(a, 0, 1); m.putmask(a, a > 0, 1); m.copyto(a, 1); m.fill_diagonal(a, 1); m.add.at(a, 0, 1)
    m.put_along_axis(a, A([0]), 1, None); m.random.shuffle(a); m.add(1, 2, out=a)
    m.random.default_rng(0).random(out=a); m.cumsum(m.eye(2), 0, out=a); m.round(1.0, out=a)
    m.einsum("ij", m.eye(2), out=a); m.median(m.ones((1, 2, 2)), 0, out=a)
    """),
)
def test_other_writes_to_a_numpy_array_are_refused(row):
    with pytest.raises(TypeError, match="ROCArray"):
        evaluated(row, xp, a=np.eye(2))


def test_geomspace_keeps_the_imaginary_part_of_a_numpy_scalar():
    ends = np.complex64(1 + 1j), 8
    np.testing.assert_allclose(xp.geomspace(*ends, 4).get(), np.geomspace(*ends, 4), 1e-14)
