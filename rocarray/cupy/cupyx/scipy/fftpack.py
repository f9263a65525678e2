"""`cupyx.scipy.fftpack`: the complex transforms, under SciPy's older names for their arguments."""

from __future__ import annotations

from typing import Any

from rocarray import ROCArray
from rocarray.cupy.cupyx.scipy.plans import get_fft_plan as get_fft_plan
from rocarray.cupy.cupyx.scipy.plans import unless_ours
from rocarray.cupy.lacking import refusal
from rocarray.scipy import fft as _fft


def fft(
    x: Any, n: Any = None, axis: int = -1, overwrite_x: bool = False, plan: Any = None
) -> ROCArray:
    return _fft.fft(x, n, axis, plan=unless_ours(plan))


def ifft(
    x: Any, n: Any = None, axis: int = -1, overwrite_x: bool = False, plan: Any = None
) -> ROCArray:
    return _fft.ifft(x, n, axis, plan=unless_ours(plan))


def fftn(
    x: Any, shape: Any = None, axes: Any = None, overwrite_x: bool = False, plan: Any = None
) -> ROCArray:
    return _fft.fftn(x, shape, axes, plan=unless_ours(plan))


def ifftn(
    x: Any, shape: Any = None, axes: Any = None, overwrite_x: bool = False, plan: Any = None
) -> ROCArray:
    return _fft.ifftn(x, shape, axes, plan=unless_ours(plan))


def fft2(
    x: Any, shape: Any = None, axes: Any = (-2, -1), overwrite_x: bool = False, plan: Any = None
) -> ROCArray:
    return _fft.fft2(x, shape, axes, plan=unless_ours(plan))


def ifft2(
    x: Any, shape: Any = None, axes: Any = (-2, -1), overwrite_x: bool = False, plan: Any = None
) -> ROCArray:
    return _fft.ifft2(x, shape, axes, plan=unless_ours(plan))


__getattr__ = refusal("cupyx.scipy.fftpack", "use cupyx.scipy.fft")
