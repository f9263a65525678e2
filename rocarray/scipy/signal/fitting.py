"""Least-squares fits of polynomials: to remove a trend, and to smooth."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.polynomial import legendre

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array
from rocarray.functions.arranging import Values, along_axis
from rocarray.functions.joining import along
from rocarray.ir import dtypes
from rocarray.scipy.lacking import scipys
from rocarray.scipy.signal import lines as ln
from rocarray.scipy.signal.design import to_host

_MODES = {"mirror": "reflect", "constant": "constant", "nearest": "edge", "wrap": "wrap"}


def _without_line(x: ROCArray, axis: int) -> ROCArray:
    length, level = x.shape[axis], x - x.mean(axis=axis, keepdims=True)
    if length < 2:
        return level
    time = xp.linspace(-1, 1, length, dtype=dtypes.real_of(x.dtype), device=x.device)
    time, mean_square = along_axis(time, axis, x.ndim), (length + 1) / (3 * (length - 1))
    return level - time * ((level * time).mean(axis=axis, keepdims=True) / mean_square)


def detrend(
    data: Values, axis: int = -1, type: str = "linear", bp: Any = 0, overwrite_data: bool = False
) -> ROCArray:
    """The data less its mean, or less the best line between each two of the breakpoints `bp`.

    The data is never overwritten, which `overwrite_data` only permits.
    """
    name = "detrend"
    ln.check_choice(name, "Trend type", type, ("linear", "l", "constant", "c"))
    x = as_array(name, data)
    axis, x = ln.signal_axis(name, x, axis), x.astype(ln.single_or_double(x), copy=False)
    if type[0] == "c":
        return x - x.mean(axis=axis, keepdims=True)
    length = x.shape[axis]
    breaks = sorted({0, length, *np.ravel(to_host(bp)).tolist()})
    if breaks[0] < 0 or breaks[-1] > length:
        raise ValueError(f"{name}: Breakpoints must lie between 0 and the length, {length}")
    pieces = [_without_line(along(x, axis, *ends), axis) for ends in itertools.pairwise(breaks)]
    return pieces[0] if len(pieces) == 1 else xp.concat(pieces or [x], axis=axis)


def savgol_filter(
    x: Values,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: float = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: float = 0.0,
) -> ROCArray:
    """At each sample, the value or a derivative of the polynomial that best fits its window."""
    name = "savgol_filter"
    ln.check_choice(name, "mode", mode, (*_MODES, "interp"))
    signal = as_array(name, x)
    axis = ln.signal_axis(name, signal, axis)
    lines = ln.as_lines(signal, axis).astype(ln.single_or_double(signal), copy=False)

    def sent(host: Any) -> ROCArray:
        return as_array(name, host.astype(dtypes.real_of(lines.dtype)), lines.device)

    taps = sent(scipys("signal").savgol_coeffs(window_length, polyorder, deriv=deriv, delta=delta))
    length, size, half = lines.shape[1], taps.size, taps.size // 2
    if mode != "interp":
        lines = ln.extended(lines, half, half, _MODES[mode], cval) if length else lines
        return ln.filtered(name, lines, taps, 2 * half, length).reshape(signal.shape)
    if size > length:
        raise ValueError(
            f"{name}: If mode is 'interp', window_length must be less than or equal to the size of "
            f"x, but {size} is more than {length}"
        )
    out = ln.filtered(name, lines, taps, half, length)
    if half:
        # Legendre's polynomials keep the fit well conditioned.
        basis = legendre.legvander(np.linspace(-1, 1, size), polyorder)
        slopes = legendre.legder(np.eye(polyorder + 1), deriv, scl=2 / ((size - 1) * delta))
        fit, values = sent(np.linalg.pinv(basis)), sent(basis[:, : len(slopes)] @ slopes)
        out[:, :half] = values[:half] @ (fit @ lines[:, :size])
        out[:, -half:] = values[-half:] @ (fit @ lines[:, -size:])
    return out.reshape(signal.shape)
