"""`cupyx.scipy`: `rocarray.scipy`, and `fftpack`."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType
from typing import Any

import rocarray as xp
from rocarray.cupy.cupyx.scipy.parts import part as _part
from rocarray.cupy.lacking import refusal

_PATH = __name__
_refuse = refusal("cupyx.scipy", "call SciPy's own on cupy.asnumpy(x)")


def get_array_module(*args: Any) -> ModuleType:
    """`cupyx.scipy` if some argument is a device array, else `scipy`."""
    if any(isinstance(x, xp.ROCArray) for x in args):
        return sys.modules[_PATH]
    return importlib.import_module("scipy")


def __getattr__(name: str) -> ModuleType:
    if name == "fftpack":
        return importlib.import_module(f"{_PATH}.{name}")
    return _part(name) if name in dir(xp.scipy) else _refuse(name)
