"""Changing a signal's rate: by a ratio of integers, or through its spectrum."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, as_arrays, as_integer, common_device
from rocarray.functions.arranging import Values
from rocarray.ir import dtypes
from rocarray.scipy.lacking import scipys
from rocarray.scipy.signal import lines as ln
from rocarray.scipy.signal.filtering import filtfilt, lfilter, sosfilt, sosfiltfilt

_BACKGROUNDS: dict[str, Callable[..., ROCArray]] = {
    "maximum": xp.max,
    "mean": xp.mean,
    "median": xp.median,
    "minimum": xp.min,
}


def _rates(name: str, up: Any, down: Any) -> tuple[int, int]:
    if up != int(up) or down != int(down) or min(up, down) < 1:
        raise ValueError(f"{name}: up and down must be integers >= 1, not {up} and {down}")
    return int(up), int(down)


def _resampled(
    name: str,
    x: ROCArray,
    taps: ROCArray,
    axis: int,
    rates: tuple[int, int],
    start: int,
    count: int,
    mode: str,
    cval: Any,
) -> ROCArray:
    if taps.ndim != 1 or not taps.size:
        raise ValueError(f"{name}: the filter must be 1-D and not empty, not of shape {taps.shape}")
    dtype = xp.result_type(x.dtype, taps.dtype, dtypes.float32)
    lines = ln.as_lines(x, axis).astype(dtype, copy=False)
    if mode != "constant" or cval != 0:
        margin = -(-taps.size // rates[0])
        lines, start = ln.extended(lines, margin, margin, mode, cval), start + margin * rates[0]
    taps = taps.astype(dtype if ln.is_complex(taps) else dtypes.real_of(dtype), copy=False)
    return ln.from_lines(ln.filtered(name, lines, taps, start, count, *rates), x.shape, axis)


def upfirdn(
    h: Values,
    x: Values,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: complex = 0,
) -> ROCArray:
    """x at `up` times the rate, through the filter h, and then every `down`th sample of that."""
    name = "upfirdn"
    taps, signal = as_arrays(name, h, x)
    axis, rates = ln.signal_axis(name, signal, axis), _rates(name, up, down)
    ln.check_choice(name, "mode", mode := mode.lower(), ln.EXTENSIONS)
    count = max(0, ((signal.shape[axis] - 1) * rates[0] + taps.size - 1) // rates[1] + 1)
    return _resampled(name, signal, taps, axis, rates, 0, count, mode, cval)


@functools.lru_cache(maxsize=64)
def _low_pass(size: int, rate: int, window: Any) -> Any:
    return scipys("signal").firwin(size, 1 / rate, window=window)


def resample_poly(
    x: Values,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = ("kaiser", 5.0),
    padtype: str = "constant",
    cval: complex | None = None,
) -> ROCArray:
    """x at up / down times the rate. `window` designs the low-pass filter, or is its taps."""
    name = "resample_poly"
    signal = as_array(name, x, common_device(name, x, window))
    axis, rates = ln.signal_axis(name, signal, axis), _rates(name, up, down)
    ln.check_choice(name, "padtype", padtype, (*_BACKGROUNDS, *ln.EXTENSIONS))
    if cval is not None and padtype != "constant":
        raise ValueError(f"{name}: cval has no effect when padtype is {padtype!r}; leave it out")
    up, down = (each // math.gcd(*rates) for each in rates)
    if up == down:
        return signal.copy()
    if isinstance(window, (list, np.ndarray, ROCArray)):
        taps = as_array(name, window, signal.device) * up
    else:
        rate = max(up, down)
        design = _low_pass.__wrapped__ if "[" in repr(window) else _low_pass  # lists have no hash
        host = design(20 * rate + 1, rate, window).astype(dtypes.real_of(ln.floating(signal)))
        taps = as_array(name, host * up, signal.device)
    place = (axis, (up, down), (taps.size - 1) // 2, -(-signal.shape[axis] * up // down))
    if padtype not in _BACKGROUNDS:
        return _resampled(name, signal, taps, *place, padtype, cval or 0)
    background = _BACKGROUNDS[padtype](signal, axis=axis, keepdims=True)
    return _resampled(name, signal - background, taps, *place, "constant", 0) + background


def _system(q: int, n: int | None, ftype: Any, real: dtypes.DType) -> list[Any]:
    """Taps, or second-order sections, or a numerator and a denominator."""
    if isinstance(ftype, scipys("signal").dlti):
        roots, ratio = ftype.to_zpk(), ftype.to_tf()
        if not len(roots.poles):
            return [ratio.num / ratio.den]
        if np.iscomplex([*roots.poles, roots.gain]).any():
            return [ratio.num, ratio.den]
        return [scipys("signal").zpk2sos(roots.zeros, roots.poles, roots.gain).astype(real)]
    ln.check_choice("decimate", "ftype", ftype, ("iir", "fir"))
    if ftype == "fir":
        return [_low_pass(1 + (20 * q if n is None else n), q, "hamming").astype(real)]
    return [
        scipys("signal").cheby1(8 if n is None else n, 0.05, 0.8 / q, output="sos").astype(real)
    ]


def decimate(
    x: Values,
    q: int,
    n: int | None = None,
    ftype: Any = "iir",
    axis: int = -1,
    zero_phase: bool = True,
) -> ROCArray:
    """Every qth sample of x, after a low-pass filter of order n, or the `dlti` that ftype is."""
    name = "decimate"
    signal, q = as_array(name, x), as_integer(name, "q", q)
    axis, rates = ln.signal_axis(name, signal, axis), _rates(name, 1, q)
    n = None if n is None else as_integer(name, "n", n)
    system = _system(q, n, ftype, dtypes.real_of(ln.single_or_double(signal)))
    if system[0].ndim == 1 and len(system) == 1:
        taps, count = as_array(name, system[0], signal.device), -(-signal.shape[axis] // q)
        start = (taps.size - 1) // 2 if zero_phase else 0
        return _resampled(name, signal, taps, axis, rates, start, count, "constant", 0)
    ways: Any = (sosfilt, sosfiltfilt) if len(system) == 1 else (lfilter, filtfilt)
    smooth: ROCArray = ways[bool(zero_phase)](*system, signal, axis)
    # A view would keep q times the memory.
    return smooth[(*[slice(None)] * axis, slice(None, None, q))].copy()


def _spectral_window(window: Any, length: int, like: ROCArray) -> ROCArray:
    """In the order of `fft`'s frequencies."""
    if callable(window):
        window = window(xp.fft.fftfreq(length, device=like.device))
    elif not hasattr(window, "shape"):
        window = np.fft.fftshift(scipys("signal").get_window(window, length))
    found = as_array("resample", window, like.device)
    if found.shape != (length,):
        raise ValueError(f"resample: the window must have shape ({length},), not {found.shape}")
    return found


def resample(
    x: Values, num: int, t: Any = None, axis: int = 0, window: Any = None, domain: str = "time"
) -> Any:
    """`num` samples of the periodic signal, whose spectrum is cut or padded with zeros.

    With the times `t` of the samples, it also gives the new times.
    """
    name = "resample"
    ln.check_choice(name, "domain", domain, ("time", "freq"))
    signal, num = as_array(name, x, common_device(name, x, t, window)), as_integer(name, "num", num)
    axis = ln.signal_axis(name, signal, axis)
    signal = xp.moveaxis(signal, axis, -1).astype(ln.floating(signal), copy=False)
    length, is_real = signal.shape[-1], domain == "time" and not ln.is_complex(signal)
    if (kept := min(num, length)) < 1:
        raise ValueError(f"{name}: it cannot make {num} samples from {length}")
    spectrum = signal if domain == "freq" else (xp.fft.rfft if is_real else xp.fft.fft)(signal)
    if window is not None:
        gains = _spectral_window(window, length, signal)
        if is_real:  # a frequency stands for its negative too
            gains = ((gains + xp.roll(gains[::-1], 1)) / 2)[: length // 2 + 1]
        spectrum = spectrum * (gains.astype(spectrum.dtype) if is_real else gains)
    # Of an even number of frequencies, the highest stands for a positive and a negative one.
    half, is_shared = kept // 2, kept % 2 == 0 and num != length
    new = xp.zeros_like(spectrum, shape=(*signal.shape[:-1], num // 2 + 1 if is_real else num))
    new[..., : half + 1] = spectrum[..., : half + 1]
    if is_shared and num > length:
        new[..., half] /= 2
    if not is_real:
        below = (kept - 1) // 2
        new[..., num - below :] = spectrum[..., length - below :]
        if is_shared:
            new[..., num - half] += new[..., half] if num > length else spectrum[..., length - half]
    elif is_shared and num < length:
        new[..., half] *= 2
    found = (xp.fft.irfft if is_real else xp.fft.ifft)(new * (num / length), n=num)
    found = xp.moveaxis(found, -1, axis)
    if t is None:
        return found
    times, steps = as_array(name, t, signal.device), xp.arange(num, device=signal.device)
    return found, times[0] + (times[1] - times[0]) * (length / num) * steps
