"""Discrete Fourier transforms: hipFFT's on hip, cuFFT's on cuda and NumPy's on the cpu device.

>>> import rocarray as xp
>>> xp.fft.rfft(xp.asarray([1.0, 2.0, 1.0, 2.0])).get().real.round().astype(int).tolist()
[6, 0, -2]

Results have their input's precision; half precision gives single, and integers give double. `norm`
names the direction that is divided by the number of points, and "ortho" divides both by its root.
Inputs are never changed. In a result, the transformed axes are the fastest in memory.
"""

from typing import TYPE_CHECKING

from rocarray.fft import derivatives as _derivatives
from rocarray.fft.frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from rocarray.fft.transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)
from rocarray.interop.missing_names import module_getattr

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__)
