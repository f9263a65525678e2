"""`cupy.fft`: rocarray's, with CuPy's `config`."""

from typing import Any

from rocarray import fft as _fft
from rocarray.cupy.fft import config as config

__all__ = _fft.__all__


def __getattr__(name: str) -> Any:
    return getattr(_fft, name)


def __dir__() -> list[str]:
    return [*__all__, "config"]
