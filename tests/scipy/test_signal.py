"""rocarray.scipy.signal against SciPy. The lines of each test are run with both as `s`."""

import numpy as np
import pytest
import scipy.signal

import rocarray as xp
from rocarray.scipy import signal
from rocarray.scipy.signal import lines
from tests import gradients
from tests.support import random_array

RNG = np.random.default_rng(0)
ARRAYS = {
    "x": random_array(1500, np.float64),
    "f": random_array(1500, np.float32),
    "z": random_array(700, np.complex128),
    "cube": random_array((3, 330, 17), np.float64),
    "picture": random_array((20, 23), np.float64),
    "counts": RNG.integers(-100, 100, (20, 23)),
    "steps": RNG.integers(0, 6, 1500).astype(float),
    "walk": RNG.normal(size=5000).cumsum(),
    "sos": scipy.signal.butter(10, 0.2, output="sos"),
    **dict(zip("ba", scipy.signal.butter(4, 0.2), strict=True)),
}


def assert_agrees(found, expected, note=""):
    """Within some roundings of the largest element."""
    if isinstance(expected, dict):
        assert list(found) == list(expected), note
        found, expected = tuple(found.values()), tuple(expected.values())
    if isinstance(expected, (tuple, list)):
        for pair in zip(found, expected, strict=True):
            assert_agrees(*pair, note)
        return
    assert type(found) is xp.ROCArray, note
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), note
    bound = 0
    if expected.dtype.kind in "fc":
        units = 1000 if np.finfo(expected.dtype).bits == 64 else 30
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        bound = units * np.finfo(expected.dtype).eps * largest
    assert bound or np.array_equal(found.get(), expected, equal_nan=True), note
    np.testing.assert_allclose(found.get(), expected, rtol=0, atol=bound, err_msg=note)


def check(text, **arrays):
    hosts = ARRAYS | arrays
    sent = {name: xp.asarray(x) if type(x) is np.ndarray else x for name, x in hosts.items()}
    for line in text.strip().splitlines():
        expected = eval(line.strip(), {"s": scipy.signal, "np": np, **hosts})
        assert_agrees(eval(line.strip(), {"s": signal, "np": np, **sent}), expected, line)


def each(template, *choices):
    return "\n".join(template.replace("?", repr(choice)) for choice in choices) + "\n"


MODES = ("full", "same", "valid")


def test_convolutions():
    check(
        each(
            "s.convolve(x, x[:8], ?), s.correlate(x[:6], x[:9], ?), s.convolve(x, x[:900], ?)",
            *MODES,
        )
        + each("s.fftconvolve(x[:40], x, ?), s.oaconvolve(x, x[:9], ?)", *MODES)
        + each("s.correlation_lags(6, 9, ?), s.correlation_lags(7, 4, ?)", *MODES)
        + each("s.convolve2d(picture, picture[:4, :3], ?, 'symm')", *MODES)
        + each("s.correlate2d(picture, picture[:4, :3], ?, 'symm')", *MODES)
    )


@pytest.mark.slow
def test_more_convolutions():
    check(
        each("s.correlate(z[:30], z[:8], ?), s.correlate(z[:5], z[:8], ?, 'fft')", *MODES)
        + each("s.convolve(counts[:4, :3], counts, ?), s.correlate(counts, counts, ?)", *MODES)
        + each("s.convolve(cube, cube[:2, :3, :4], ?, 'direct')", *MODES)
        + each("s.oaconvolve(cube, cube[:1, :5, :4], ?, axes=(1, 2))", *MODES)
        + each("s.correlate2d(counts[:3, :4], counts, ?, fillvalue=3)", *MODES)
        + each("s.convolve2d(picture[:2, :3], picture[:8, :8], 'same', ?)", "wrap", "symm")
    )


@pytest.mark.slow
def test_integers_stay_exact():
    for limit, method in ((100, "fft"), (2**25, "direct")):
        x, y = RNG.integers(limit // 2, limit, (2, 2000))
        assert signal.choose_conv_method(x, y) == method
        assert np.array_equal(signal.convolve(x, y).get(), np.convolve(x, y))
    narrow = RNG.integers(0, 256, 2000).astype(np.uint8)
    assert np.array_equal(signal.convolve(narrow, narrow).get(), np.convolve(narrow, narrow))


def test_recursive_filters(device):
    check("""
        s.sosfilt(sos, x), s.sosfilt(sos, x[:-3][::-1], zi=x[:10].reshape(5, 2))
        s.sosfilt(sos[1:3], cube, 1, zi=cube[:, :4].reshape(2, 3, 2, 17))
        s.lfilter(b[:3], [2, -1, 0.5], cube[..., :3], 1, zi=cube[:1, :2, :3])
    """)


@pytest.mark.slow
def test_other_filters(device):
    check(
        """
        s.lfilter(b, a, x, zi=x[:4]), s.lfilter(b, a, x[:2], zi=x[:4]), s.lfilter(b, 2, x, zi=x[:4])
        s.lfilter(x[:30], a, x, zi=x[:29]), s.lfilter(b, echo, x[:200], zi=x[:40])
        s.lfilter(b, echo[::2], x), s.lfilter(b, a, z, zi=z[:4]), s.lfilter([1j], [1, 0.9j], z)
        s.filtfilt(b, a, x), s.sosfiltfilt(sos, x, padtype="even"), s.filtfilt(b, 1, x, padlen=0)
        s.sosfilt(sos[1:2].astype("f"), f), s.upfirdn(z[:5], x)
        """,
        echo=np.array([1, *[0] * 39, -0.5]),
    )


@pytest.mark.slow
@pytest.mark.skipif(np.finfo(np.longdouble).bits < 80, reason="the reference needs long doubles")
def test_narrow_filters_are_as_accurate_as_the_serial_recurrence(device):
    x = RNG.normal(size=20000) + 1
    for name, design, dtype in [
        ("sosfilt", [scipy.signal.ellip(8, 0.1, 80, 1e-3, output="sos")], np.float64),
        ("sosfilt", [scipy.signal.butter(4, 2e-3, output="sos")], np.float32),
        ("lfilter", scipy.signal.butter(8, 0.015), np.float64),
        ("lfilter", scipy.signal.butter(4, 5e-4, "high"), np.float64),
        ("lfilter", [[1], [1, -3, 3, -1]], np.float64),
    ]:
        given = [np.asarray(part, dtype) for part in (*design, x)]
        exact = getattr(scipy.signal, name)(*(part.astype(np.longdouble) for part in given))
        serial = abs(getattr(scipy.signal, name)(*given) - exact).max()
        assert abs(getattr(signal, name)(*given).get() - exact).max() < 4 * serial


@pytest.mark.slow
def test_gustafssons_method_and_given_systems():
    check(
        """
        s.filtfilt(b, a, x, method="gust"), s.filtfilt(b, a, cube, 1, method="gust", irlen=40)
        s.decimate(x, 2, ftype=ratio), s.decimate(x, 2, ftype=roots, zero_phase=False)
        """,
        ratio=scipy.signal.dlti(ARRAYS["b"], ARRAYS["a"]),
        roots=scipy.signal.dlti([-1, -1], [0.5, 0.2], 1),
    )


def test_what_is_not_finite_spreads_only_forwards(device):
    clean = signal.sosfilt(ARRAYS["sos"], ARRAYS["x"]).get()
    for value in (np.nan, np.inf):
        x = ARRAYS["x"].copy()
        x[777] = value
        found = signal.sosfilt(ARRAYS["sos"], x).get()
        assert np.array_equal(found[:777], clean[:777])
        assert not np.isfinite(found[777:]).any()
    # The powers of this filter overflow, though its result does not.
    check("s.lfilter([1], [1, -4, 0], late)", late=np.eye(1, 1500, 1490)[0])


def test_changes_of_rate(device):
    check("""
        s.upfirdn(x[:21], x, 2, 3), s.upfirdn(x[:2], x[:5], 7), s.upfirdn(x[:9], cube, 3, 2, 1)
        s.upfirdn(x[:4], walk, 1, 2), s.upfirdn(x[:30], x[:3], 1, 40)
    """)


@pytest.mark.slow
def test_ends_and_designs_of_resampling():
    modes = [mode for mode in lines.EXTENSIONS if mode != "constant"]
    check(
        each("s.upfirdn(x[:9], x[:40], 2, 3, mode=?), s.upfirdn(x[:30], x[:4], mode=?)", *modes)
        + each("s.resample_poly(x, 3, 2, padtype=?)", "constant", "line", "mean", "median")
        + each("s.decimate(x, 3, ftype=?), s.decimate(x, 3, 4, ?, zero_phase=False)", "iir", "fir")
        + "s.resample_poly(f, 4, 6, cval=2), s.resample_poly(z, 1, 4, window=b)"
    )


@pytest.mark.slow
def test_fits():
    check(
        each("s.savgol_filter(x, 7, 2, mode=?, cval=1)", "mirror", "constant", "nearest", "wrap")
        + """s.savgol_filter(x, 6, 3), s.savgol_filter(cube, 9, 3, 2, 0.5, axis=1)
        s.detrend(walk), s.detrend(x, bp=[100, 101]), s.detrend(counts, 0, "constant")
        """
    )


def test_welch():
    check("s.welch(x, 10.0), s.welch(x, nperseg=101, scaling='spectrum')")


@pytest.mark.slow
def test_spectra():
    check(
        each("s.spectrogram(x, 2.0, mode=?)", "psd", "complex", "magnitude")
        + each("s.stft(x, nperseg=65, noverlap=40, boundary=?)", "zeros", "odd", "even", None)
        + """s.welch(f), s.welch(cube, nperseg=32, axis=1, detrend="linear", average="median")
        s.csd(x, walk, window=abs(x[:50]), nfft=63)
        s.csd(z, x[:700], detrend=lambda v: v - v.mean())
        s.periodogram(x), s.periodogram(x, window="hann", nfft=100), s.hilbert(x), s.hilbert(x, 33)
        s.istft(s.stft(x, scaling="psd")[2], scaling="psd"), s.stft(cube, nperseg=16, axis=1)
        s.istft(z.reshape(35, 20), nperseg=30, noverlap=28, input_onesided=False)
        """
    )


@pytest.mark.slow
def test_peaks(device):
    gaps = ARRAYS["walk"].copy()
    gaps[::701], gaps[300] = np.nan, -np.inf
    check(
        """
        s.find_peaks(walk, prominence=0.5, width=(1, 50)), s.find_peaks(gaps, width=0, wlen=600)
        s.peak_prominences(steps, s.find_peaks(steps)[0])
        s.peak_widths(steps, s.find_peaks(steps)[0], 1), s.find_peaks(x[:2], width=1, distance=2)
        """,
        gaps=gaps,
    )


@pytest.mark.slow
def test_conditions_on_peaks():
    teeth = np.arange(3000.0) * (np.arange(3000) % 2)
    check(
        each("s.find_peaks(walk, distance=?), s.find_peaks(x, distance=?)", 1, 3, 7.5, 40, 9000)
        + """s.find_peaks(teeth, distance=5), s.find_peaks(teeth[::-1], distance=5)
        s.find_peaks(steps, plateau_size=(2, 3), height=(None, 4))
        s.find_peaks(steps * 0, height=0)
        s.find_peaks(x, threshold=(0.1, 2), height=x[::-1])
        """,
        teeth=teeth,
    )
    assert signal.find_peaks([0, 1, 0, 1, 0, 1, 0, 1, 0], distance=3)[0].tolist() == [3, 7]


def test_designs_are_scipys():
    check("""
        s.butter(3, 0.2), s.cheby1(4, 1, [0.1, 0.3], "band", output="sos"), s.firwin(9, 0.5)
        s.get_window("hann", 8), s.lfilter_zi(b, a), s.sosfilt_zi(sos), s.savgol_coeffs(5, 2)
    """)
    assert [name for name in signal.__all__ if not hasattr(scipy.signal, name)] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "s.sosfilt(sos[3:], x, zi=y[:4].reshape(2, 2))",
        "s.lfilter(b, a, x, zi=y[:4]), s.lfilter([1j], [1, 0.9j], x + 0j)",
        "s.upfirdn(y, x, 2, 3), s.lfilter(y, 1, x), s.filtfilt(b, a, x, padlen=3)",
        "s.convolve2d(x.reshape(3, 4), y[:4].reshape(2, 2)), s.welch(x, nperseg=4)[1]",
        "s.peak_widths(x, s.find_peaks(x)[0]), s.savgol_filter(x, 5, 2), s.hilbert(y)",
    ],
)
def test_gradients(line):
    def function(m, x, y):
        found = eval(line, {**ARRAYS, "s": signal if m is xp else scipy.signal, "x": x, "y": y})
        return [part for one in found for part in (one if type(one) is tuple else [one])]

    hosts = [ARRAYS["x"][:12], ARRAYS["x"][12:17]]
    expected = gradients.differences(function, hosts)
    gradients.assert_all_close(gradients.ours(function, hosts), expected, 1e-8)


@pytest.mark.slow
def test_under_jit(device):
    def run(s, x):
        return s.resample_poly(s.sosfilt(ARRAYS["sos"], x), 2, 3)

    jitted = xp.jit(lambda x: run(signal, x))
    for x in (ARRAYS["x"], ARRAYS["walk"][:1500], -ARRAYS["x"]):
        assert_agrees(jitted(xp.asarray(x)), run(scipy.signal, x))
    sos = xp.asarray(ARRAYS["sos"])
    with pytest.raises(RuntimeError, match="pass them as NumPy arrays"):
        xp.jit(lambda x: signal.sosfilt(sos, x))(xp.asarray(ARRAYS["x"]))


@pytest.mark.parametrize(
    ("line", "error", "text"),
    [
        ("convolve(x, picture)", ValueError, "same dimensionality"),
        ("convolve(picture, picture.T, 'valid')", ValueError, "at least as large"),
        ("fftconvolve(x, x, 'most')", ValueError, "mode must be one of"),
        ("lfilter(b, [0, 1], x)", ValueError, "must not be zero"),
        ("lfilter(b, a, x, zi=x[:3])", ValueError, r"expected \(4,\)"),
        ("sosfilt(2 * sos, x)", ValueError, "all ones"),
        ("sosfiltfilt(sos, x[:9])", ValueError, "greater than padlen"),
        ("upfirdn(b, x, 0)", ValueError, "integers >= 1"),
        ("welch(x, noverlap=256)", ValueError, "less than nperseg"),
        ("welch(x, window=z[:8])", NotImplementedError, "a complex window"),
        ("find_peaks(picture)", ValueError, "1-D"),
        ("peak_prominences(x, [1500])", ValueError, "not a valid index"),
        ("cwt", AttributeError, "has no cwt"),
    ],
)
def test_bad_input(line, error, text):
    with pytest.raises(error, match=text):
        eval(f"signal.{line}", {"signal": signal, **ARRAYS})


def test_resampling_through_the_spectrum():
    check(
        each("s.resample(x[:8], ?), s.resample(x[:9], ?)", 1, 2, 5, 8, 12)
        + each("s.resample(z[:8], ?), s.resample(z[:9], ?)", 1, 2, 5, 8, 12)
        + """s.resample(picture, 9, axis=1, window="hann"), s.resample(f[:40], 64, window=5.0)
        s.resample(z[:9], 4, x[:9], window=x[:9], domain="freq"), s.resample(counts, 30)
        s.resample(x[:8], 12, window=lambda f: 1 - f)"""
    )


def test_medians_extrema_coherence_and_windows():
    check("""
        s.medfilt(x[:50]), s.medfilt(picture, (3, 5)), s.medfilt2d(picture)
        s.argrelmax(steps), s.argrelmin(picture, 1, 2, "wrap")
        s.argrelextrema(steps, np.less_equal)
        s.coherence(x, steps, nperseg=64)
        s.windows.hann(9, sym=False), s.windows.kaiser(8, 3.0), s.windows.dpss(16, 2.5, 2)
    """)
    assert sorted(signal.windows.__all__) == sorted(scipy.signal.windows.__all__)
    with pytest.raises(ValueError, match="odd sizes"):
        signal.medfilt(xp.ones(5), 2)
