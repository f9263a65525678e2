"""Keeps a product of SciPy's sparse matrix and a device array from quietly running on the host."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.interop.late_imports import after_import

_MODULE = "scipy.sparse"


def _refusing(own: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    @functools.wraps(own)
    def product(matrix: Any, other: Any) -> Any:
        if type(other) is ROCArray and other.ndim:
            raise TypeError(
                f"matmul: SciPy's {type(matrix).__name__} is on the host, and the array on "
                f"{other.device}. Move the matrix once, with rocarray.scipy.sparse.csr_array(A); "
                "or to compute on the host, pass x.get()."
            )
        return own(matrix, other)

    return product


def _register() -> None:
    """`@`, `dot` and a matrix's `*` all come to these two."""
    for kind in sys.modules[_MODULE].coo_array.__mro__:
        for name in vars(kind).keys() & {"_matmul_dispatch", "_rmatmul_dispatch"}:
            setattr(kind, name, _refusing(vars(kind)[name]))


after_import(_MODULE, _register)
