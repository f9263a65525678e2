"""`cupyx.scipy.fft`: `rocarray.fft` with SciPy's arguments. `scipy.fft.set_backend` takes it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import rocarray as xp
from rocarray import fft as _fft
from rocarray.cupy.lacking import refusal
from rocarray.fft import fftfreq as fftfreq
from rocarray.fft import fftshift as fftshift
from rocarray.fft import ifftshift as ifftshift
from rocarray.fft import rfftfreq as rfftfreq


def _with_scipys_arguments(transform: Any) -> Callable[..., xp.ROCArray]:
    """`overwrite_x` permits a write to x, and none is made."""

    @functools.wraps(transform, ("__name__", "__qualname__", "__doc__"))
    def call(
        x: Any, *args: Any, overwrite_x: bool = False, plan: None = None, **options: Any
    ) -> xp.ROCArray:
        if plan is not None:
            raise NotImplementedError(f"{transform.__name__}: plans are kept for you; pass none")
        result: xp.ROCArray = transform(x, *args[:3], *args[4:], **options)
        return result

    return call


fft, ifft, fft2, ifft2, fftn, ifftn = map(
    _with_scipys_arguments, (_fft.fft, _fft.ifft, _fft.fft2, _fft.ifft2, _fft.fftn, _fft.ifftn)
)
rfft, irfft, rfft2, irfft2 = map(
    _with_scipys_arguments, (_fft.rfft, _fft.irfft, _fft.rfft2, _fft.irfft2)
)
rfftn, irfftn, hfft, ihfft = map(
    _with_scipys_arguments, (_fft.rfftn, _fft.irfftn, _fft.hfft, _fft.ihfft)
)


def next_fast_len(target: int, real: bool = False) -> int:
    """The least length from `target` on with no prime factor above 7."""
    target = operator.index(target)
    if target < 0:
        raise ValueError(f"next_fast_len: a length cannot be {target}")
    odd = [1]
    for prime in (3, 5, 7):
        for each in odd:  # it grows meanwhile, and so reaches every power
            if each < target:
                odd.append(each * prime)
    return min(each << (-(-target // each) - 1).bit_length() for each in odd) if target else 0


__ua_domain__ = "numpy.scipy.fft"


def __ua_function__(method: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Leaves host arrays, and the transforms that rocarray lacks, to SciPy's next back end."""
    ours = globals().get(method.__name__)
    if ours is None or not isinstance(args[0] if args else kwargs["x"], xp.ROCArray):
        return NotImplemented
    return ours(*args[:5], **{key: value for key, value in kwargs.items() if key != "workers"})


__getattr__ = refusal("cupyx.scipy.fft", "call SciPy's own on cupy.asnumpy(x)")
