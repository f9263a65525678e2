"""Lets `einops.rearrange` and its kin take ROCArrays, whichever library is imported first."""

from __future__ import annotations

import sys
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.interop.late_imports import after_import

#: einops finds back ends among the subclasses of its base class, which holds them weakly.
_backends: list[type] = []


def _register() -> None:
    numpy_backend: Any = getattr(sys.modules["einops._backends"], "NumpyBackend", object)

    class Backend(numpy_backend):  # type: ignore[misc]
        framework_name = "rocarray"

        def __init__(self) -> None:
            self.np = sys.modules["rocarray"]

        def is_appropriate_type(self, tensor: object) -> bool:
            return isinstance(tensor, ROCArray)

        def from_numpy(self, x: Any) -> Any:
            return self.np.asarray(x)

        def to_numpy(self, x: ROCArray) -> Any:
            return x.get()

        def is_float_type(self, x: ROCArray) -> Any:
            return self.np.isdtype(x.dtype, "real floating")

    _backends.append(Backend)


after_import("einops._backends", _register)
