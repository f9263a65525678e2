"""Spectra of a signal's segments, their averages, and the analytic signal."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, as_axes, as_integer, common_device
from rocarray.functions.arranging import Values
from rocarray.functions.joining import along
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.scipy.lacking import lacking, scipys
from rocarray.scipy.signal import fitting
from rocarray.scipy.signal import lines as ln

_SEGMENT = 256


class _Segments(NamedTuple):
    """How the last axis is cut up and transformed."""

    #: In the precision of the work.
    window: ROCArray
    hop: int
    nfft: int
    is_onesided: bool

    def frames(self, x: ROCArray) -> ROCArray:
        x = x.astype(dtypes.promote(x.dtype, self.window.dtype), copy=False)
        return ln.frames(x, self.window.size, self.hop)

    def spectra(self, frames: ROCArray, detrend: Any, gain: ROCArray) -> ROCArray:
        frames = fitting.detrend(frames, type=detrend) if detrend else frames
        transform = xp.fft.rfft if self.is_onesided else xp.fft.fft
        return transform(frames * (self.window / gain), n=self.nfft)

    def gain(self, name: str, scaling: str, fs: float) -> ROCArray:
        """What the window multiplies an amplitude by."""
        ln.check_choice(name, "scaling", scaling, ("density", "spectrum"))
        if scaling == "spectrum":
            return abs(self.window.sum())
        return xp.sqrt(float(fs) * (self.window * self.window).sum())

    def folded(self, power: ROCArray) -> ROCArray:
        return _folded(power, self.nfft) if self.is_onesided else power

    def frequencies(self, fs: float) -> ROCArray:
        spaced = xp.fft.rfftfreq if self.is_onesided else xp.fft.fftfreq
        return spaced(self.nfft, d=1 / fs, device=self.window.device)


def _folded(half: ROCArray, length: int) -> ROCArray:
    """In a spectrum of one side, most frequencies stand for their negatives too."""
    place = xp.arange(half.shape[-1], device=half.device)
    return xp.where((place > 0) & (2 * place < length), half + half, half)


def _precision(*given: ROCArray) -> DType:
    return dtypes.real_of(xp.result_type(*(x.dtype for x in given), dtypes.complex64))


def _window(name: str, window: Any, nperseg: Any, length: int, like: ROCArray) -> ROCArray:
    """A window that is given by name is shortened to `length`."""
    if nperseg is not None and (nperseg := int(nperseg)) < 1:
        raise ValueError(f"{name}: nperseg must be a positive integer, not {nperseg}")
    if isinstance(window, (str, tuple)):
        if (nperseg := nperseg or _SEGMENT) > length:
            warnings.warn(
                f"nperseg={nperseg} is greater than signal length {length}, using nperseg={length}",
                stacklevel=4,
            )
            nperseg = length
        if window == "boxcar":  # a periodogram's is as long as the signal
            return xp.ones(nperseg, device=like.device)
        window = scipys("signal").get_window(window, nperseg)
    found = as_array(name, window, like.device)
    if found.ndim != 1 or not 0 < found.size <= length or nperseg not in (None, found.size):
        raise ValueError(
            f"{name}: the window must be 1-D, of length nperseg and no longer than the signal, but "
            f"its shape is {found.shape}, nperseg is {nperseg} and the signal has {length} samples"
        )
    if ln.is_complex(found):
        raise lacking(name, "a complex window")
    return found


def _segments(
    name: str, window: ROCArray, noverlap: Any, nfft: Any, is_onesided: bool, *signals: ROCArray
) -> _Segments:
    size = window.size
    noverlap, nfft = (
        int(size // 2 if noverlap is None else noverlap),
        int(size if nfft is None else nfft),
    )
    if nfft < size:
        raise ValueError(
            f"{name}: nfft must be greater than or equal to nperseg, {size}, not {nfft}"
        )
    if noverlap >= size:
        raise ValueError(f"{name}: noverlap must be less than nperseg, {size}, not {noverlap}")
    return _Segments(window.astype(_precision(*signals)), size - noverlap, nfft, is_onesided)


def _power(spectra: ROCArray) -> ROCArray:
    return spectra.real * spectra.real + spectra.imag * spectra.imag


def _median(power: ROCArray) -> ROCArray:
    """Over the segments, with the bias that it has for noise taken out."""
    if ln.is_complex(power):
        return _median(power.real) + 1j * _median(power.imag)
    even = 2 * np.arange(1.0, (power.shape[-2] - 1) // 2 + 1)
    return xp.median(power, axis=-2) / float(1 + np.sum(1 / (even + 1) - 1 / even))


def _averaged(
    name: str,
    x: Values,
    y: Values,
    fs: float,
    window: Any,
    nperseg: int | None,
    noverlap: int | None,
    nfft: int | None,
    detrend: Any,
    return_onesided: bool,
    scaling: str,
    axis: int,
    average: str,
) -> tuple[ROCArray, ROCArray]:
    ln.check_choice(name, "average", average, ("mean", "median"))
    device = common_device(name, x, y, window)
    signals = [as_array(name, each, device) for each in ([x] if y is x else [x, y])]
    signals = [xp.moveaxis(each, ln.signal_axis(name, each, axis), -1) for each in signals]
    try:
        others = np.broadcast_shapes(*(each.shape[:-1] for each in signals))
    except ValueError:
        shapes = " and ".join(str(each.shape[:-1]) for each in signals)
        raise ValueError(f"{name}: x and y cannot be broadcast together: {shapes}") from None
    lengths = [each.shape[-1] for each in signals]
    if not all(each.size for each in signals):
        nothing = xp.moveaxis(xp.zeros((*others, min(lengths)), device=device), -1, axis)
        return nothing, nothing
    is_onesided = return_onesided and not any(map(ln.is_complex, signals))
    taper = _window(name, window, nperseg, max(lengths), signals[0])
    cut = _segments(name, taper, noverlap, nfft, is_onesided, *signals)
    gain, spectra = cut.gain(name, scaling, fs), []
    for each in signals:
        frames = cut.frames(_extended(each, 0, max(lengths) - each.shape[-1], "constant"))
        if callable(detrend):  # SciPy gives it one segment at a time
            pieces = [detrend(piece) for piece in xp.unstack(frames.copy(), axis=-2)]
            frames = xp.stack([as_array(name, piece, device) for piece in pieces], axis=-2)
        spectra.append(cut.spectra(frames, not callable(detrend) and detrend, gain))
    power = _power(spectra[0]) if y is x else spectra[0].conj() * spectra[1]
    power = power.mean(axis=-2) if average == "mean" else _median(power)
    return cut.frequencies(fs), xp.moveaxis(cut.folded(power), -1, axis)


def _extended(x: ROCArray, before: int, after: int, mode: str) -> ROCArray:
    axis = x.ndim - 1
    return ln.from_lines(ln.extended(ln.as_lines(x, axis), before, after, mode), x.shape, axis)


def csd(
    x: Values,
    y: Values,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[ROCArray, ROCArray]:
    """The frequencies, and the cross spectrum of x and y averaged over overlapping segments."""
    options = (fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, axis)
    return _averaged("csd", x, y, *options, average)


def welch(
    x: Values,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> tuple[ROCArray, ROCArray]:
    """The frequencies, and the power spectrum of x averaged over overlapping segments."""
    options = (fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, axis)
    return _averaged("welch", x, x, *options, average)


def coherence(
    x: Values,
    y: Values,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    axis: int = -1,
) -> tuple[ROCArray, ROCArray]:
    """The frequencies, and at each the share of y's power that is linear in x."""
    name, device = "coherence", common_device("coherence", x, y, window)
    a, b = as_array(name, x, device), as_array(name, y, device)
    options = (fs, window, nperseg, noverlap, nfft, detrend, True, "density", axis, "mean")
    (frequencies, cross), (_, left), (_, right) = (
        _averaged(name, u, v, *options) for u, v in ((a, b), (a, a), (b, b))
    )
    return frequencies, abs(cross) ** 2 / left / right


def periodogram(
    x: Values,
    fs: float = 1.0,
    window: Any = "boxcar",
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
) -> tuple[ROCArray, ROCArray]:
    """The frequencies, and the power spectrum of the whole of x."""
    name = "periodogram"
    signal = as_array(name, x, common_device(name, x, window))
    axis = ln.signal_axis(name, signal, axis)
    signal, window = along(signal, axis, 0, nfft), "boxcar" if window is None else window
    options = (fs, window, signal.shape[axis], 0, nfft, detrend, return_onesided, scaling, axis)
    return _averaged(name, signal, signal, *options, "mean")


def _over_time(
    name: str,
    x: Values,
    fs: float,
    window: Any,
    nperseg: int | None,
    noverlap: int | None,
    nfft: int | None,
    detrend: Any,
    return_onesided: bool,
    scaling: str,
    axis: int,
    mode: str,
    boundary: str | None = None,
    padded: bool = False,
) -> tuple[ROCArray, ROCArray, ROCArray]:
    signal = as_array(name, x, common_device(name, x, window))
    axis = ln.signal_axis(name, signal, axis)
    if not signal.size:
        nothing = xp.zeros(signal.shape, device=signal.device)
        return nothing, nothing, nothing
    if return_onesided and ln.is_complex(signal):
        warnings.warn("Input data is complex, switching to return_onesided=False", stacklevel=3)
    taper = _window(name, window, nperseg, signal.shape[axis], signal)
    size, is_onesided = taper.size, return_onesided and not ln.is_complex(signal)
    noverlap = size // 8 if noverlap is None and name == "spectrogram" else noverlap
    cut = _segments(name, taper, noverlap, nfft, is_onesided, signal)
    signal = xp.moveaxis(signal, axis, -1).astype(ln.floating(signal, cut.window), copy=False)
    margin = size // 2 if boundary else 0
    more = -(signal.shape[-1] + 2 * margin - size) % cut.hop % size if padded else 0
    if boundary in ln.ENDS:
        signal, margin = _extended(signal, margin, margin, ln.ENDS[boundary]), 0
    frames = cut.frames(_extended(signal, margin, margin + more, "constant"))
    if callable(detrend):
        place = axis if axis < signal.ndim - 1 else -1
        found = as_array(name, detrend(xp.moveaxis(frames, -1, place)), signal.device)
        frames, detrend = xp.moveaxis(found, place, -1), False
    out = cut.spectra(frames, detrend, cut.gain(name, scaling, fs))
    if mode == "psd":
        out = cut.folded(_power(out))
    elif mode == "magnitude":
        out = abs(out)
    elif mode != "complex":
        out = xp.unwrap(xp.angle(out)) if mode == "phase" else xp.angle(out)
    starts = xp.arange(out.shape[-2], dtype=dtypes.float64, device=out.device) * cut.hop
    times = (starts + (0 if boundary else size / 2)) / fs
    return cut.frequencies(fs), times, xp.moveaxis(out, -1, axis)


def spectrogram(
    x: Values,
    fs: float = 1.0,
    window: Any = ("tukey", 0.25),
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
) -> tuple[ROCArray, ROCArray, ROCArray]:
    """The frequencies, the times, and the spectrum of each segment. Time is the last axis."""
    ln.check_choice("spectrogram", "mode", mode, ("psd", "complex", "magnitude", "angle", "phase"))
    options = (fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, axis)
    return _over_time("spectrogram", x, *options, mode)


def _scaling(name: str, scaling: str) -> str:
    ln.check_choice(name, "scaling", scaling, ("spectrum", "psd"))
    return "density" if scaling == "psd" else scaling


def stft(
    x: Values,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = _SEGMENT,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
    scaling: str = "spectrum",
) -> tuple[ROCArray, ROCArray, ROCArray]:
    """The frequencies, the times, and the Fourier transform of each segment."""
    name = "stft"
    ln.check_choice(name, "boundary", boundary, (*ln.ENDS, "zeros", None))
    options = (fs, window, nperseg, noverlap, nfft, detrend, return_onesided)
    return _over_time(name, x, *options, _scaling(name, scaling), axis, "complex", boundary, padded)


def istft(
    Zxx: Values,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    input_onesided: bool = True,
    boundary: bool = True,
    time_axis: int = -1,
    freq_axis: int = -2,
    scaling: str = "spectrum",
) -> tuple[ROCArray, ROCArray]:
    """The times, and the signal whose `stft` is nearest to Zxx."""
    name = "istft"
    spectra = as_array(name, Zxx, common_device(name, Zxx, window))
    if spectra.ndim < 2:
        raise ValueError(f"{name}: Input stft must be at least 2d, not of shape {spectra.shape}")
    axes = as_axes(name, (time_axis, freq_axis), spectra.ndim)
    spectra = xp.moveaxis(spectra, axes, (-2, -1))
    spectra = spectra.astype(dtypes.promote(ln.floating(spectra), dtypes.complex64), copy=False)
    count, bins = spectra.shape[-2:]
    usual = 2 * (bins - 1) if input_onesided else bins
    size = int(usual if nperseg is None else nperseg)
    if nfft is None:
        nfft = size if input_onesided and size == usual + 1 else usual
    taper = _window(name, window, size, size, spectra)
    cut = _segments(name, taper, noverlap, nfft, input_onesided, spectra)
    pieces = (xp.fft.irfft if input_onesided else xp.fft.ifft)(spectra, n=cut.nfft)[..., :size]
    gain = cut.gain(name, _scaling(name, scaling), fs)
    signal = ln.overlap_added(pieces * (cut.window * gain), cut.hop)
    weight = ln.overlap_added(xp.broadcast_to(cut.window * cut.window, (count, size)), cut.hop)
    if boundary:
        middle = slice(size // 2, weight.size - size // 2)
        signal, weight = signal[..., middle], weight[middle]
    is_covered = weight > 1e-10
    if not ln.is_recording() and not is_covered.all():
        cause = "" if boundary else " Possibly due to missing boundary"
        warnings.warn(f"NOLA condition failed, STFT may not be invertible.{cause}", stacklevel=2)
    signal = xp.moveaxis(
        signal / xp.where(is_covered, weight, 1), -1, axes[0] - (axes[1] < axes[0])
    )
    return xp.arange(weight.size, dtype=dtypes.float64, device=weight.device) / fs, signal


def hilbert(x: Values, N: int | None = None, axis: int = -1) -> ROCArray:
    """The analytic signal, of N samples: x plus 1j times its Hilbert transform."""
    name = "hilbert"
    signal = as_array(name, x)
    axis = ln.signal_axis(name, signal, axis)
    if ln.is_complex(signal):
        raise ValueError(f"{name}: x must be real, not {signal.dtype}")
    if (length := signal.shape[axis] if N is None else as_integer(name, "N", N)) <= 0:
        raise ValueError(f"{name}: N must be positive, not {length}")
    half = xp.fft.rfft(xp.moveaxis(signal, axis, -1), n=length)
    return xp.moveaxis(xp.fft.ifft(_folded(half, length), n=length), -1, axis)
