"""`rocarray.fft` with SciPy's arguments, and the cosine and sine transforms.

`overwrite_x` permits a write to x, and none is made. `workers` counts the host's threads, of which
a transform on the device needs none. `scipy.fft.set_backend` takes this module.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from rocarray import fft as _fft
from rocarray.core.array import ROCArray
from rocarray.fft import fftfreq, fftshift, ifftshift, rfftfreq
from rocarray.functions.arguments import as_array
from rocarray.scipy.cosines import dct, dctn, dst, dstn, idct, idctn, idst, idstn
from rocarray.scipy.lacking import refusal

__all__ = [
    "dct",
    "dctn",
    "dst",
    "dstn",
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "idct",
    "idctn",
    "idst",
    "idstn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "next_fast_len",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


def _opposite(norm: Any) -> Any:
    """The `norm` that scales a transform as this one scales its inverse."""
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, norm)


def _hfftn(x: Any, s: Any, axes: Any, norm: Any) -> ROCArray:
    """The real spectrum of a signal with Hermitian symmetry, of which x is half."""
    return _fft.irfftn(as_array("hfftn", x).conj(), s, axes, _opposite(norm))


def _ihfftn(x: Any, s: Any, axes: Any, norm: Any) -> ROCArray:
    """Half of the signal with Hermitian symmetry whose spectrum is x."""
    return _fft.rfftn(x, s, axes, _opposite(norm)).conj()


def _source(name: str) -> Callable[..., ROCArray]:
    made = {"hfft2": _hfftn, "hfftn": _hfftn, "ihfft2": _ihfftn, "ihfftn": _ihfftn}
    return made.get(name) or getattr(_fft, name)


def _transformed(name: str, plan: None, *given: Any) -> ROCArray:
    if plan is not None:
        raise NotImplementedError(f"{name}: plans are kept for you; pass none")
    return _source(name)(*given)


def _named(function: Callable[..., ROCArray], name: str) -> Callable[..., ROCArray]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = _source(name).__doc__
    return function


def _along_axis(name: str) -> Callable[..., ROCArray]:
    def transform(
        x: Any,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        *,
        plan: None = None,
    ) -> ROCArray:
        return _transformed(name, plan, x, n, axis, norm)

    return _named(transform, name)


def _along_axes(name: str) -> Callable[..., ROCArray]:
    usual = (-2, -1) if name.endswith("2") else None

    def transform(
        x: Any,
        s: Any = None,
        axes: Any = usual,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        *,
        plan: None = None,
    ) -> ROCArray:
        return _transformed(name, plan, x, s, axes, norm)

    return _named(transform, name)


fft, ifft, rfft, irfft, hfft, ihfft = map(
    _along_axis, ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
)
fft2, ifft2, rfft2, irfft2 = map(_along_axes, ("fft2", "ifft2", "rfft2", "irfft2"))
fftn, ifftn, rfftn, irfftn = map(_along_axes, ("fftn", "ifftn", "rfftn", "irfftn"))
hfft2, ihfft2, hfftn, ihfftn = map(_along_axes, ("hfft2", "ihfft2", "hfftn", "ihfftn"))


def next_fast_len(target: int, real: bool = False) -> int:
    """The least length from `target` on with no prime factor above 7, as suits a GPU's FFT."""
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
    if method.__name__ not in __all__ or not isinstance(args[0] if args else kwargs["x"], ROCArray):
        return NotImplemented
    return globals()[method.__name__](*args, **kwargs)


__getattr__ = refusal("fft")


def __dir__() -> list[str]:
    return __all__
