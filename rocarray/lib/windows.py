"""The tapers of signal processing, in float64, and the Bessel function that Kaiser's needs."""

from __future__ import annotations

import math
from collections.abc import Callable

from rocarray.core.array import ROCArray
from rocarray.functions import dispatch
from rocarray.functions.arguments import as_array
from rocarray.functions.arranging import Values
from rocarray.functions.creation import arange, ones
from rocarray.functions.data_types import require_real
from rocarray.functions.elementwise import cos, exp, sqrt
from rocarray.ir import dtypes
from rocarray.primitives.elementwise import OPS
from rocarray.runtime.device import DeviceLike

__all__ = ["bartlett", "blackman", "hamming", "hanning", "i0", "kaiser"]


def _window(M: float, device: DeviceLike, shape: Callable[[ROCArray], ROCArray]) -> ROCArray:
    """`shape` at M even steps from -1 to 1."""
    length = float(M)
    if length <= 1:
        return ones(int(length == 1), device=device)
    return shape(arange(1 - length, length, 2, device=device) / (length - 1))


def bartlett(M: float, *, device: DeviceLike = None) -> ROCArray:
    """The triangular window of M points, with zeros at its ends."""
    return _window(M, device, lambda t: 1 - abs(t))


def blackman(M: float, *, device: DeviceLike = None) -> ROCArray:
    """Blackman's window of M points: a sum of three cosines."""
    return _window(M, device, lambda t: 0.42 + 0.5 * cos(math.pi * t) + 0.08 * cos(math.tau * t))


def hamming(M: float, *, device: DeviceLike = None) -> ROCArray:
    """Hamming's window of M points: a raised cosine, with 0.08 at its ends."""
    return _window(M, device, lambda t: 0.54 + 0.46 * cos(math.pi * t))


def hanning(M: float, *, device: DeviceLike = None) -> ROCArray:
    """Hann's window of M points: a raised cosine, with zeros at its ends."""
    return _window(M, device, lambda t: 0.5 + 0.5 * cos(math.pi * t))


def kaiser(M: float, beta: float, *, device: DeviceLike = None) -> ROCArray:
    """Kaiser's window of M points. It narrows as `beta` grows, and is flat for 0."""

    def shape(t: ROCArray) -> ROCArray:
        # The scaled function, since i0 itself overflows from 714 up.
        size, root = abs(float(beta)), sqrt(1 - t * t)
        peak = dispatch.call(OPS["i0e"], ones((), device=t.device) * size)
        return dispatch.call(OPS["i0e"], size * root) / peak * exp(size * (root - 1))

    return _window(M, device, shape)


def i0(x: Values) -> ROCArray:
    """The modified Bessel function of the first kind, of order 0."""
    x = as_array("i0", x)
    require_real("i0", "x", x)
    return dispatch.call(OPS["i0"], x.astype(dtypes.inexact(x.dtype), copy=False))
