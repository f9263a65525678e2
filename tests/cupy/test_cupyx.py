"""`cupyx`: scatters, pinned arrays, the profiler and SciPy's names."""

import numpy as np
import pytest
import scipy.fft
import scipy.fftpack
import scipy.linalg
import scipy.ndimage
import scipy.signal

import rocarray as xp
import rocarray.cupy as cp
from rocarray.cupy import cupyx


@pytest.mark.parametrize(
    ("name", "ufunc"), [("add", np.add), ("max", np.maximum), ("min", np.minimum)]
)
def test_a_scatter_applies_each_repeat(name, ufunc):
    host, places, values = np.full(4, 2.0), np.array([1, 0, 1, 1]), np.array([1.0, 3.0, 5.0, 0.5])
    x = cp.asarray(host)
    getattr(cupyx, f"scatter_{name}")(x, cp.asarray(places), cp.asarray(values))
    ufunc.at(host, places, values)
    np.testing.assert_array_equal(x.get(), host)


def test_rsqrt():
    assert cupyx.rsqrt(cp.asarray([4.0, 0.0, np.inf])).tolist() == [0.5, np.inf, 0]


def test_errstate_takes_only_what_holds():
    with cupyx.errstate(linalg="raise"), pytest.raises(cp.linalg.LinAlgError):
        cp.linalg.cholesky(cp.asarray([[-1.0]]))
    with pytest.raises(NotImplementedError, match="LinAlgError"):
        cupyx.errstate(linalg="ignore")


def test_pinned_arrays_are_like_numpys():
    for like in (np.empty((2, 3), np.int16, "F"), cp.empty((2, 3), np.int16, "F")):
        made = cupyx.zeros_like_pinned(like)
        assert (made.dtype, made.strides, made.any()) == (np.int16, like.strides, False)
    assert cupyx.empty_like_pinned(like, float, "C", shape=(3, 1)).strides == (8, 8)
    assert cupyx.zeros_pinned(3).tolist() == [0, 0, 0]


def test_a_benchmark_computes_the_result_that_it_drops(device):
    x = cp.asarray([1.0, 2.0])
    with xp.profile() as seen:
        timed = cupyx.profiler.benchmark(lambda a, by: a * by, (x,), {"by": 2}, 3, n_warmup=2)
    assert len(seen.launches) == 5
    assert (timed.cpu_times.shape, timed.gpu_times.shape) == ((3,), (1, 3))
    assert timed.gpu_times.min() > 0
    assert all(word in str(timed) for word in ("<lambda>", "CPU:", "GPU-0:"))
    assert len(cupyx.profiler.benchmark(int, max_duration=0).cpu_times) == 1
    with pytest.raises(ValueError, match=r"such as \(x,\)"):
        cupyx.profiler.benchmark(cp.sum, x)


def test_a_time_range_is_a_block_or_a_decorator_and_may_wait(monkeypatch):
    waits = []
    monkeypatch.setattr(xp.Device, "synchronize", lambda device: waits.append(device))
    with cupyx.profiler.time_range("block"):
        negate = cupyx.profiler.time_range(sync=True)(lambda n: -n)
    assert ([negate(1), negate(2)], len(waits)) == ([-1, -2], 4)


@pytest.mark.parametrize(
    ("module", "name", "args", "options"),
    [
        ("fft", "fft", (4, 0, "ortho", True), {}),
        ("fft", "ifft", (), {"overwrite_x": True, "norm": None}),
        ("fft", "rfftn", (), {"s": (2, 4), "axes": (1, 0)}),
        ("fftpack", "fft", (4, 0, True), {}),
        ("fftpack", "ifft2", (), {"shape": (2, 4)}),
    ],
)
def test_transforms_take_scipys_arguments(module, name, args, options):
    host = np.random.default_rng(0).normal(size=(4, 6))
    result = getattr(getattr(cupyx.scipy, module), name)(cp.asarray(host), *args, **options)
    expected = getattr(getattr(scipy, module), name)(host, *args, **options)
    np.testing.assert_allclose(result.get(), expected, atol=1e-14)


def test_it_is_a_back_end_of_scipys_fft():
    with scipy.fft.set_backend(cupyx.scipy.fft):
        result = scipy.fft.fft(cp.asarray([1.0, 2.0]), workers=2)
        assert type(scipy.fft.fft(np.ones(2))) is np.ndarray
    assert type(result) is xp.ROCArray
    np.testing.assert_allclose(result.get(), [3, -1], atol=1e-14)
    cp.fft.config.get_plan_cache().clear()


def test_next_fast_len_against_a_search():
    smooth = [n for n in range(1, 1100) if pow(210, 10, n) == 0]
    for target in range(1, 1000):
        assert cupyx.scipy.fft.next_fast_len(target) == min(n for n in smooth if n >= target)


def test_a_sparse_matrix_is_sorted_in_place():
    x = cupyx.scipy.sparse.csc_matrix(([1.0, 2.0], [1, 0], [0, 2]))
    cupyx.cusparse.cscsort(x)
    assert (x.indices.tolist(), x.data.tolist()) == ([0, 1], [2, 1])


def test_scipys_modules():
    assert cupyx.scipy.special.erf is xp.special.erf
    assert cupyx.scipy.get_array_module(1, cp.empty(1)) is cupyx.scipy
    assert cupyx.scipy.get_array_module(np.empty(1)) is scipy
    for module, name in ((cupyx.scipy, "stats"), (cupyx.scipy.special, "wright_bessel")):
        with pytest.raises(AttributeError, match="SciPy's own"):
            getattr(module, name)


def test_a_plan_is_taken_in_each_way():
    x, fft = cp.asarray([1.0, 2.0]), cupyx.scipy.fft
    scipy.fft.set_backend(xp.scipy.fft)  # SciPy caches this on the module
    with cupyx.scipy.fftpack.get_fft_plan(x) as plan, scipy.fft.set_backend(fft):
        for module in (fft, cupyx.scipy.fftpack, scipy.fft):
            np.testing.assert_allclose(module.fft(x, plan=plan).get(), np.fft.fft([1, 2]))
    with pytest.raises(NotImplementedError, match="plans are kept"):
        fft.fft(x, plan=object())


def test_ndimage_takes_cupys_arguments():
    ours, theirs = cupyx.scipy.ndimage, scipy.ndimage
    host = np.random.default_rng(0).random((9, 8)) > 0.1
    x, cross = cp.asarray(host), theirs.generate_binary_structure(2, 1)
    lengths, written = theirs.distance_transform_edt(host).astype("f"), cp.empty((9, 8), "f")
    assert ours.distance_transform_edt(x, distances=written, float64_distances=False) is None
    for found, expected in (
        (ours.binary_erosion(x, (3, 2)), theirs.binary_erosion(host, np.ones((3, 2)))),
        (ours.binary_erosion(x, 3, axes=[1]), theirs.binary_erosion(host, np.ones((1, 3)))),
        (ours.binary_erosion(x[0], (3,)), theirs.binary_erosion(host[0], np.ones(3))),
        (ours.binary_erosion(x[0], (1, 0, 1)), theirs.binary_erosion(host[0], (1, 0, 1))),
        (ours.generate_binary_structure(2, 1), cross),
        (ours.iterate_structure(cross, 2, 0)[0], theirs.iterate_structure(cross, 2)),
        (ours.distance_transform_edt(x, block_params=(1, 32, 2), float64_distances=False), lengths),
        (written, lengths),
        (ours.affine_transform(written, np.eye(2), order=0, texture_memory=True), lengths),
    ):
        np.testing.assert_array_equal(found.get(), expected, strict=True)


def test_solvers_take_cupys_arguments():
    a = np.random.default_rng(0).random((2, 3, 3)) + 3 * np.eye(3)
    b, solve = a[:, 0], cupyx.scipy.linalg.solve_triangular
    expected = [scipy.linalg.solve_triangular(*pair) for pair in zip(a, b, strict=True)]
    np.testing.assert_allclose(solve(a, b).get(), expected, 1e-13)
    with pytest.raises(ValueError, match="to say which"):
        solve(a[:, :2, :2], b[:, :2])
    x, _ = cupyx.scipy.sparse.linalg.cg(cp.asarray(a[0] + a[0].T), b[0], tol=1e-13, atol=None)
    np.testing.assert_allclose(x.get(), np.linalg.solve(a[0] + a[0].T, b[0]), 1e-11)


def test_cupys_filter_states_are_never_misread():
    signal, host, two = cupyx.scipy.signal, np.arange(6.0), [1, 0.5]
    x = cp.asarray(host)
    for b, a, past in ((two, [1], 1), (1, two, 1), (two, two, 2)):
        with pytest.raises(ValueError, match="zi"):
            signal.lfilter(b, a, x, zi=cp.ones(past))
        np.testing.assert_allclose(signal.lfilter(b, a, x).get(), scipy.signal.lfilter(b, a, host))
    with pytest.raises(ValueError, match="zi"):
        signal.sosfilt([[1, 0, 0, 1, 0.5, 0]], x, zi=cp.ones((1, 4)))
    found, _ = signal.lfilter([1, 2], two, x, zi=[3.0])
    np.testing.assert_allclose(found.get(), scipy.signal.lfilter([1, 2], two, host, zi=[3.0])[0])
