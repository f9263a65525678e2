"""Results lie in memory as NumPy's do, and are views just where NumPy's are.

Each row is an expression in `m`, which is NumPy or rocarray, and in an array `a`.
"""

import contextlib
import itertools
import re
import warnings

import numpy as np
import pytest

import rocarray as xp
from rocarray.ir.target import amd_target
from rocarray.tools.catalogue.recording import RecordingDevice
from tests.support import compile_together


def rows(text):
    return [row.strip() for row in text.replace("\n", ";").split(";") if row.strip()]


def each(names, calls):
    return [re.sub(r"F(?=[(.])", f"m.{name}", row) for name in names.split() for row in rows(calls)]


ALONG = "F(a, axis=0); F(a, axis=1); F(a, axis=-1)"
REDUCTIONS = """sum prod max min mean var std ptp any all argmax argmin count_nonzero average median
nansum nanprod nanmax nanmin nanmean nanvar nanstd nanmedian linalg.norm linalg.vector_norm"""
ANY_SHAPE = [
    *each(REDUCTIONS, f"{ALONG}; F(a, axis=1, keepdims=True)"),
    *each("sum median nanmax linalg.norm", "F(a, axis=(0, 1)); F(a, axis=(-1, 0))"),
    *each("sort argsort cumsum cumprod nancumsum cumulative_sum diff gradient trapezoid", ALONG),
    *each("add.reduce fmax.reduce logaddexp.reduce add.accumulate maximum.accumulate", ALONG),
    *each("quantile nanquantile", "F(a, 0.3, axis=0); F(a, 0.3, axis=1); F(a, [0.2, 0.7], axis=1)"),
    *each("concatenate stack", "F([a, a]); F([a, a], 1); F([a, a], -1); F([a, a.copy()]); F([a])"),
    *each("hstack vstack dstack column_stack", "F([a, a]); F([a[:, 0], a[:, 1]])"),
    *each("fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft", f"{ALONG}; F(a, 7, 0)"),
    *each("fft.fftn fft.rfftn fft.irfftn fft.ifft2", "F(a); F(a, axes=(1, 0))"),
    *each("fft.fftshift fft.ifftshift", "F(a); F(a, 0)"),
    *each("real conj angle isreal iscomplex nan_to_num round", "F(a); F(a * 1j); F(a > 1)"),
    *each("sinc frexp modf fix isposinf flip flipud fliplr rot90 transpose squeeze", "F(a)"),
    *each("atleast_1d atleast_2d atleast_3d diagonal trace diagflat ravel tril triu", "F(a)"),
    *rows("""
    m.sum(a, 1, where=a > 1); m.mean(a, 1, where=a > 1); m.max(a, 1, initial=2)
    m.prod(a, 1, initial=2); m.cumulative_sum(a, axis=0, include_initial=True)
    m.cumulative_prod(a, axis=-1, include_initial=True); m.average(a, 1, a, True)
    m.diff(a, 0); m.diff(a, 2, 1); m.diff(a, axis=0, prepend=0.0)
    m.gradient(a, m.arange(len(a)) ** 2, axis=0); m.lexsort([a, a], 0); m.lexsort([a, a])
    m.sort(a, None); m.sort(m.partition(a, 1, 0), 0); m.argpartition(a, 1, 0) * 0
    m.append(a, a, 0); m.append(a, a); m.resize(a, a.shape); m.roll(a, 1); m.roll(a, 1, 0)
    m.roll(a, 0, 1); m.roll(a, (1, 2), (0, 1)); m.tile(a, 1); m.tile(a, 2); m.tile(a, (1,) * 5)
    m.repeat(a, 1, 0); m.repeat(a, 2, 1); m.pad(a, 0); m.pad(a, 1); m.pad(a, 1, "reflect")
    m.take(a, [1, 0], 0); m.take(a, [1, 0], 1); m.take(a, 1, 0); m.take(a, a.astype(int) * 0)
    a[[1, 0]]; a[:, [1, 0]]; a[..., [1, 0]]; a[[1, 0], ..., [0, 1]]; a[:, [[1, 0], [0, 1]]]
    a[:, m.asarray([[1, 0], [0, 0]]).T]; a[None, [1, 0]]; a[0].ravel()[a.astype(int) * 0]
    m.take_along_axis(a, m.argsort(a, 0), 0); m.take_along_axis(a, a.astype(int) * 0, 1)
    m.round(a, 1); m.round(a * 1j, 1); m.round(a.astype(int), -1); m.round(a.astype(int), 1)
    m.round(a.astype(int));
    m.imag(a * 1j); a.conj(); m.nan_to_num(a, copy=False); m.clip(a, 1, 2); m.clip(a)
    m.where(a > 1, a, 0); m.select([a > 1], [a]); m.polyval([1, 2], a); m.isclose(a, 1)
    m.float_power(a, 2); m.ldexp(a, 2); m.divmod(a, 2); m.piecewise(a, [a > 1], [1, 2])
    m.searchsorted(m.arange(3), a); m.isin(a, [1, 2]); m.isin(a, 1); m.interp(a, [0, 9], [0, 1])
    m.kron(a, a); m.kron(a, 2); m.outer(a, a); m.multiply.outer(a, m.arange(2))
    a @ a.mT; a.mT @ a; a @ m.ones(a.shape[-1]); a @ m.ones((a.shape[-1], 2)); m.vecdot(a, a)
    m.vecdot(a, a, axis=0); m.dot(a, 2); m.dot(a, a.mT); m.dot(a, m.ones((a.shape[-1], 2)))
    m.inner(a, a); m.inner(a, m.ones(a.shape[-1])); m.tensordot(a, a, ([0], [0]))
    m.cross(a[:, :3], a[:, :3], axis=1); m.linalg.cross(a[:, :3], a[:, :3], axis=1)
    m.cross(a[..., :3], a[..., :3]); m.linalg.diagonal(a); m.linalg.trace(a)
    m.linalg.matrix_norm(a); m.linalg.matrix_norm(a, ord=1); m.linalg.norm(a, 1, (1, 0), True)
    m.einsum("ij...->ji...", a); m.einsum("i...->...", a); m.einsum("i...->...", a[:1])
    m.einsum("ii...->i...", a[:2, :2]); m.einsum("...,...", a, a); m.einsum("...", a, order="F")
    m.einsum("...ij,...kj", a, a); m.einsum("...ij,...kj->...ki", a, a)
    m.einsum("ij...,ik...->j...k", a, a); m.einsum("ij...,i->ji...", a, m.ones(len(a)))
    m.einsum("...ij,...kj,...kl", a, a, a); m.einsum("...,...", a, a, order="A")
    m.einsum("...ij,...kj", a, a, order="C"); m.einsum("...ij,...kj", a, a, order="F")
    a.ravel("K"); a.ravel("A"); a.ravel("F"); a.flatten("K"); m.split(a, [1], 1); m.rot90(a, 0)
    m.swapaxes(a, 0, 1); m.rollaxis(a, 1); m.lib.stride_tricks.sliding_window_view(a, 2, 0)
    """),
]
#: These look at values on the way.
WAITING = [
    *each("nanargmax nanargmin unique", ALONG),
    *each("delete", "F(a, 1, 0); F(a, [1], 1); F(a, [0, 2], 1); F(a, slice(1), 1); F(a, 1)"),
    *rows("""
    m.insert(a, 1, 0, 0); m.insert(a, [0, 1], 0, 1); m.argwhere(a); m.compress([0, 1, 1], a, 1)
    a[:, m.arange(a.shape[1]) > 0]; m.repeat(a, m.arange(a.shape[1]), 1); m.digitize(a, [1, 2])
    m.unique(a, return_inverse=True); m.ravel_multi_index([a.astype(int)], (9,))
    m.unravel_index(a.astype(int), (9,)); m.cov(a[(..., *[0] * (a.ndim - 2))], rowvar=False)
    m.corrcoef(a[(..., *[0] * (a.ndim - 2))]); m.random.default_rng(0).permutation(a, 1) * 0
    m.random.default_rng(0).choice(a, 2, axis=1) * 0; m.random.default_rng(0).normal(a, a) * 0
    m.random.default_rng(0).integers(a.astype(int) + 1) * 0
    m.quantile(a, 0.3, 1, method="inverted_cdf", weights=a)
    m.quantile(a, [0.3, 0.6], 1, method="lower")
    """),
]
SQUARE = [
    *each("linalg.inv linalg.det linalg.slogdet linalg.cholesky linalg.eigh linalg.pinv", "F(a)"),
    *each("linalg.eigvalsh linalg.svdvals linalg.matrix_rank", "F(a)"),
    *each("linalg.eig linalg.eigvals", "F(a * 1j)"),
    *each("linalg.qr linalg.svd", "F(a); F(a[..., :2]); F(a[..., :2, :])"),
    *each("linalg.matrix_power", "F(a, -2); F(a, -1); F(a, 0); F(a, 1); F(a, 3)"),
    *rows("""
    m.linalg.solve(a, a); m.linalg.solve(a, m.ones(3)); m.linalg.solve(a, m.ones((3, 2)))
    m.linalg.solve(m.eye(3), a); m.linalg.cholesky(a, upper=True); m.linalg.svd(a[..., :2], False)
    m.linalg.qr(a[..., :2], "complete"); m.linalg.matrix_norm(a, ord=2)
    """),
]
#: The signs of vectors, and the order of eigenvalues, are the solver's own.
NO_VALUES = ("eig", "svd(", "qr(")


def numbers(shape, square=False):
    host = np.random.default_rng(0).uniform(0.5, 2, shape)
    return host @ host.mT + np.eye(3) if square else host


def arrangements(host, orders):
    """Functions of `m` that give host's values in each order: dense, then with gaps, reversed."""
    for order, step in itertools.product(orders, (1, -2)):
        stored = host.transpose(order)[..., :: step // abs(step)].repeat(abs(step), -1)
        yield lambda m, s=stored, o=order, n=step: m.asarray(s.copy())[..., ::n].transpose(
            np.argsort(o).tolist()
        )


def results(row, m, a):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy's, about empty slices and its old spellings
        found = eval(row, {"m": m, "a": a})
    return list(found) if isinstance(found, (tuple, list)) else [found]


def description(m, a, x):
    steps = [(-abs(step), axis) for axis, step in enumerate(x.strides) if x.shape[axis] > 1]
    order = [axis for _, axis in sorted(steps)]
    shared = bool(x.ndim and m.may_share_memory(a, x))
    return x.shape, x.dtype, order, x.flags.c_contiguous, x.flags.f_contiguous, shared


def differences(table, makers, *, values):
    for row, make in itertools.product(table, makers):
        ours, theirs = make(xp), make(np)
        for got, wanted in zip(results(row, xp, ours), results(row, np, theirs), strict=True):
            pair = description(xp, ours, got), description(np, theirs, wanted)
            if pair[0] != pair[1]:
                yield row, theirs.strides, *pair
            elif values and not any(name in row for name in NO_VALUES):
                np.testing.assert_allclose(got.get(), wanted, 1e-11, 1e-12, err_msg=row)


def all_orders(ndim):
    return list(itertools.permutations(range(ndim)))


FOUR_AXES = [(0, 1, 2, 3), (3, 2, 1, 0), (1, 0, 2, 3), (1, 3, 0, 2)]


@pytest.mark.parametrize(
    ("table", "host", "orders"),
    [
        (ANY_SHAPE, numbers((4, 5)), all_orders(2)),
        (ANY_SHAPE, numbers((4, 3, 5)), all_orders(3)),
        (ANY_SHAPE, numbers((2, 3, 4, 5)), FOUR_AXES),
        (SQUARE, numbers((3, 3), square=True), all_orders(2)),
        (SQUARE, numbers((4, 3, 3), square=True), all_orders(3)),
        (SQUARE, numbers((2, 4, 3, 3), square=True), FOUR_AXES),
    ],
)
def test_results_planned_for_a_gpu_lie_as_numpys(table, host, orders):
    with RecordingDevice.for_target(amd_target("gfx942")):
        assert not list(differences(table, list(arrangements(host, orders)), values=False))


#: Rows whose kernels are told the order, and so could put values in the wrong places.
REORDERED = rows("""
    m.sum(a, 1); m.var(a, 0, keepdims=True); m.prod(a, 2, initial=2); m.nanmean(a, 1)
    m.sort(a, 0); m.argsort(a, 1); m.median(a, 1); m.nanquantile(a, [0.2, 0.7], 1)
    m.concatenate([a, a], 1); m.stack([a, a], 2); m.roll(a, (1, 2), (0, 2)); m.fmax.reduce(a, 1)
    a[:, [1, 0]]; a[[1, 0], :, [0, 1]]; m.take_along_axis(a, m.argsort(a, 0), 0); m.pad(a, 1)
    m.fft.rfft(a, axis=0); m.fft.irfftn(a); m.einsum("...ij,...kj->...ki", a, a)
    (a[None] * m.ones((2, 1, 1, 1))).transpose(1, 0, 2, 3) @ a[:, None].mT
    """)


@pytest.mark.parametrize(
    ("table", "host", "orders"),
    [
        (REORDERED, numbers((4, 3, 5)), [(2, 1, 0), (1, 0, 2)]),
        (WAITING, numbers((4, 3, 5)), [(2, 1, 0)]),
        (SQUARE, numbers((2, 4, 3, 3), square=True), [(1, 3, 0, 2)]),
    ],
)
def test_values_are_in_their_places(device, table, host, orders):
    makers = list(arrangements(host, orders))[::2]

    def work():
        for row, make in itertools.product(table, makers):
            with contextlib.suppress(ValueError, IndexError):  # a plan has no values to check
                results(row, xp, make(xp))

    compile_together(device, work)
    assert not list(differences(table, makers, values=True))


def test_large_arrays_keep_their_order_through_split_launches(device):
    table = rows("m.sum(a, 1); m.max(a, 1, keepdims=True); a[:, m.arange(50000)[::-1]]")
    makers = list(arrangements(numbers((3, 50000, 4)), [(2, 1, 0), (1, 2, 0), (0, 2, 1)]))[::2]
    compile_together(device, lambda: list(differences(table, makers, values=False)))
    assert not list(differences(table, makers, values=True))


def test_row_major_work_along_the_last_axis_takes_no_further_copy():
    with RecordingDevice.for_target(amd_target("gfx942")) as device:
        a = xp.empty((8, 64))
        for row in rows("m.sort(a); m.sort(a.T, 0); m.sum(a.T[None], 0); m.concat([a.T, a.T])"):
            device.launches.clear()
            results(row, xp, a)
            assert len(device.launches) == 1, row
