"""rocarray.fft against NumPy in double precision."""

import itertools
import threading

import numpy as np
import pytest

import rocarray as xp
from tests.support import assert_close, assert_same, compile_together, exact, random_array

ONE_AXIS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
MANY_AXES = ("fftn", "ifftn", "rfftn", "irfftn")
NORMS = ("backward", "ortho", "forward")


def takes_reals(name):
    return name.startswith(("rfft", "ihfft"))


def signal(name, shape, double=False):
    """Complex inputs are not Hermitian, so the bins that irfft must ignore are not zero."""
    real, complex_ = (xp.float64, xp.complex128) if double else (xp.float32, xp.complex64)
    return random_array(shape, real if takes_reals(name) else complex_)


def check(device, name, calls, precision=None):
    """Each call is (host array, view, options). The input must come through unchanged."""
    function = getattr(xp.fft, name)
    compile_together(
        device,
        lambda: [function(view(xp.asarray(x)), **options).get() for x, view, options in calls],
    )
    for host, view, options in calls:
        x = xp.asarray(host)
        result = function(view(x), **options)
        expected = getattr(np.fft, name)(view(exact(host)), **options)
        dtype = precision or host.real.dtype
        if expected.dtype.kind == "c":
            dtype = np.result_type(dtype, np.complex64)
        assert_close(result, expected, dtype, 16, np.abs(expected).max(initial=0))
        assert_same(x, host)


def namespace(x):
    return x.__array_namespace__()


def same(x):
    return x


@pytest.mark.parametrize("name", ONE_AXIS)
def test_lengths_axes_and_norms(device, name):
    host = signal(name, (5, 6, 7))
    choices = itertools.product((None, 1, 2, 3, 6, 7, 20), (0, 1, -1), NORMS)
    check(device, name, [(host, same, {"n": n, "axis": a, "norm": m}) for n, a, m in choices])


@pytest.mark.parametrize("name", MANY_AXES)
def test_any_axes_in_any_order(device, name):
    host = signal(name, (3, 4, 2, 5), double=True)
    orders = [axes for k in (1, 2, 3, 4) for axes in itertools.permutations(range(4), k)]
    check(device, name, [(host, same, {"axes": axes}) for axes in orders])


@pytest.mark.parametrize("name", MANY_AXES)
def test_many_axes_cut_and_padded(device, name):
    host = signal(name, (2, 3, 1, 4, 3, 2, 4), double=True)
    options = [
        {},
        {"s": (3, 2, 2, 5, 1, 4, 7), "axes": range(7), "norm": "ortho"},
        {"s": (2, 5, 3, 4, 2), "axes": (6, 0, 3, 1, 4), "norm": "forward"},
        {"s": (-1, 6, -1), "axes": (1, 2, 3)},
        {"s": (5, 3, 1), "axes": (0, 1, 3)},
        {"s": (1, 1), "axes": (4, -1)},
    ]
    check(device, name, [(host, same, each) for each in options])


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft", "fft2", "ifft2", "rfft2", "irfft2"])
def test_any_strides(device, name):
    views = (
        lambda x: x.T,
        lambda x: x.mT,
        lambda x: x[::-1, ::2, ::-3],
        lambda x: x[1],
        lambda x: namespace(x).reshape(namespace(x).reshape(x, -1)[1:25], (4, 6)),
        lambda x: namespace(x).broadcast_to(x[:1, :, :1], (3, 5, 4)),
    )
    check(device, name, [(signal(name, (3, 5, 9)), view, {}) for view in views])


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_long_and_prime_lengths(device, name):
    shapes = ((1 << 15,), (3, 1009), (2100, 6))
    check(device, name, [(signal(name, shape), same, {}) for shape in shapes])


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_other_dtypes(device, name):
    for precision, given in (
        (getattr(np.fft, name)(np.ones(2, np.float16)).real.dtype, (xp.float16,)),
        (xp.float32, (xp.bfloat16, xp.float32)),
        (xp.float64, (xp.bool, xp.int8, xp.uint32)),
    ):
        check(device, name, [(random_array((3, 8), each), same, {}) for each in given], precision)


@pytest.mark.parametrize("name", ONE_AXIS)
def test_empty_batches_and_empty_signals(device, name):
    calls = [(signal(name, (0, 6)), same, {}), (signal(name, (3, 0, 4)), same, {"axis": 0})]
    check(device, name, calls)
    padded = getattr(xp.fft, name)(xp.asarray(signal(name, (2, 0))), n=4)
    assert padded.shape == (2, 3 if takes_reals(name) else 4)
    assert not padded.get().any()


def test_s_alone_means_the_last_axes(device):
    host = signal("fftn", (3, 4, 5), double=True)
    expected = np.fft.fftn(host, (2, 6), (1, 2))
    assert_close(xp.fft.fftn(xp.asarray(host), s=(2, 6)), expected, host.dtype, 16, 10)


@pytest.mark.parametrize("options", [{"axes": ()}, {"axes": (0,)}])
def test_a_result_never_shares_memory_with_its_input(device, options):
    x = xp.asarray([[1 + 2j, 3]])
    result = xp.fft.fftn(x, **options)
    assert_same(result, x.get())
    result[...] = 0
    assert_same(x, [[1 + 2j, 3]])


def test_irfft_ignores_the_imaginary_parts_that_a_real_signal_lacks(device):
    spectrum = np.array([complex(4, np.nan), 2j, complex(8, np.inf)])
    assert_close(xp.fft.irfft(xp.asarray(spectrum)), [3.0, -2.0, 3.0, 0.0], xp.float64, 16, 3)


def test_a_nan_stays_in_its_own_signal(device):
    host = signal("fft", (3, 8))
    host[1, 2] = np.nan
    assert np.isnan(xp.fft.ifft(xp.asarray(host)).get()).all(axis=1).tolist() == [0, 1, 0]


def test_dense_signals_are_copied_only_for_a_library_that_overwrites_them(device):
    x = xp.asarray(signal("fft2", (8, 16))).T
    library = device.backend.fft()
    with xp.profile() as profile:
        xp.fft.fft2(x)
    copies = [] if library.keeps_input else ["copy_c64"]
    assert [launch.name for launch in profile.launches] == [*copies, f"{library.name} fft2"]
    assert device.features["fft"]


def test_more_shapes_than_cached_plans_from_several_threads(device):
    host = signal("fft", (2, 80), double=True)
    x, results = xp.asarray(host), {}

    def work(first):
        for n in range(first, 80, 3):
            results[n] = xp.fft.fft(x, n=n)

    threads = [threading.Thread(target=work, args=(first,)) for first in (2, 3, 4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for n in range(2, 80):
        assert_close(results[n], np.fft.fft(host, n), host.dtype, 16, 30)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(device, name):
    for n, d in itertools.product((1, 2, 7, 8), (1.0, 0.3, -2)):
        expected = getattr(np.fft, name)(n, d)
        assert_same(getattr(xp.fft, name)(n, d=d), expected)
        assert_close(getattr(xp.fft, name)(n, d=d, dtype=xp.float32), expected, xp.float32, 1)
    assert getattr(xp.fft, name)(4, device="cpu").device is xp.Device("cpu")


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
def test_shifts(device, name):
    host = random_array((3, 4, 5), xp.float32)
    for axes in (None, 0, -1, (2, 0)):
        assert_same(
            getattr(xp.fft, name)(xp.asarray(host), axes=axes), getattr(np.fft, name)(host, axes)
        )
    assert_same(getattr(xp.fft, name)(xp.asarray(2.0)), 2.0)
    assert getattr(xp.fft, name)(xp.empty((0, 3))).shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: xp.fft.fft(x, n=0), ValueError, "fft: n must be at least 1"),
        (lambda x: xp.fft.fft(x, n=-1), ValueError, "fft: n must be at least 1"),
        (lambda x: xp.fft.fft(x, n=2.5), TypeError, "fft: n must be an integer"),
        (lambda x: xp.fft.fft(x, axis=2), IndexError, "fft: axis 2"),
        (lambda x: xp.fft.fft(x[0, 0]), IndexError, "fft: axis -1"),
        (lambda x: xp.fft.ifft(x[:, :0]), ValueError, "ifft: .* would have 0 points"),
        (lambda x: xp.fft.irfft(x[:, :1]), ValueError, "irfft: .* would have 0 points"),
        (lambda x: xp.fft.fft(x, norm="unit"), ValueError, "fft: norm must be"),
        (lambda x: xp.fft.rfft(x * 1j), TypeError, "rfft: it takes real arrays"),
        (lambda x: xp.fft.fftn(x, s=(2,), axes=(0, 1)), ValueError, "the same length"),
        (lambda x: xp.fft.fftn(x, s=(2, -2)), ValueError, "would have -2 points"),
        (lambda x: xp.fft.fftn(x, axes=(1, -1)), ValueError, "name one axis twice"),
        (lambda x: xp.fft.rfftn(x, axes=()), ValueError, "rfftn: .* needs an axis"),
        (lambda x: xp.fft.fftfreq(0), ValueError, "fftfreq: n must be at least 1"),
        (lambda x: xp.fft.fftfreq(4, d=0), ZeroDivisionError, "spacing"),
        (lambda x: xp.fft.rfftfreq(4, dtype=xp.int32), TypeError, "real floating"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.ones((3, 4)))
