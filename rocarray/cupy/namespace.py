"""Where the names of `cupy` come from: rocarray, NumPy, or an older spelling."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

import rocarray
from rocarray.cupy import lacking, utilities

#: Spellings that NumPy 2 dropped and CuPy keeps.
_OLDER = {
    "alltrue": "all",
    "cfloat": "complex128",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "product": "prod",
    "round_": "round",
    "singlecomplex": "complex64",
    "sometrue": "any",
    "trapz": "trapezoid",
    "Inf": "inf",
    "Infinity": "inf",
    "infty": "inf",
    "PINF": "inf",
    "NAN": "nan",
    "NaN": "nan",
}
_CONSTANTS = {"NINF": -np.inf, "NZERO": -0.0, "PZERO": 0.0}
_OWN = ("cuda", "get_default_memory_pool", "get_default_pinned_memory_pool", *utilities.__all__)
_KERNELS = ("ElementwiseKernel", "RawKernel", "RawModule", "ReductionKernel")


def find(name: str) -> Any:
    """Raises AttributeError with the way forward."""
    lacking.refuse_known(f"cupy.{name}")
    name = _OLDER.get(name, name)
    if name.startswith("_") and not name.startswith("__array_"):
        raise AttributeError(f"module 'cupy' has no attribute {name!r}")
    if name in ("fft", "random", "typing"):
        return importlib.import_module(f"rocarray.cupy.{name}")
    if name == "byte_bounds":
        return rocarray.lib.array_utils.byte_bounds
    if name in _CONSTANTS:
        return _CONSTANTS[name]
    if name in np.exceptions.__all__ or name == "RankWarning":
        return getattr(np.exceptions, name)
    found, theirs = getattr(rocarray, name), vars(np).get(name)
    # `cupy.float32` is NumPy's own class.
    return theirs if isinstance(theirs, type) and issubclass(theirs, np.generic) else found


def names() -> list[str]:
    """Without those of rocarray that CuPy's programs cannot mean."""
    return sorted({*set(dir(rocarray)) & set(dir(np)), *_OWN, *_KERNELS})
