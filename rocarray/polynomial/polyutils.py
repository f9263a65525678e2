"""Checking and trimming series of coefficients. Trimming waits for the device."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, as_arrays, common_dtype
from rocarray.functions.arranging import Values, as_vector
from rocarray.functions.editing import trim_zeros
from rocarray.interop.missing_names import module_getattr
from rocarray.ir import dtypes

__all__ = ["as_series", "trimcoef", "trimseq"]


def trimseq(seq: Values) -> ROCArray:
    """A view of a vector without its trailing zeros, except for its first element."""
    x = as_array("trimseq", seq)
    if not len(x):
        return x
    return x[: max(trim_zeros(as_vector("trimseq", "seq", x), "b").size, 1)]


def as_series(alist: Iterable[Any], trim: bool = True) -> list[ROCArray]:
    """Copies of numbers and vectors, as vectors of one floating dtype; with `trim`, trimmed."""
    vectors = [as_vector("as_series", "each series", x) for x in as_arrays("as_series", *alist)]
    if any(not x.size or x.dtype == dtypes.bool_ for x in vectors):
        raise ValueError("as_series: each series must hold one or more numbers, and no bools")
    dtype = common_dtype([dtypes.inexact(x.dtype) for x in vectors])
    return [(trimseq(x) if trim else x).astype(dtype) for x in vectors]


def trimcoef(c: Values, tol: float = 0) -> ROCArray:
    """A copy of a series without its trailing coefficients of size `tol` or less; at least [0]."""
    if tol < 0:
        raise ValueError(f"trimcoef: tol must be 0 or more, not {tol}")
    (series,) = as_series([c], trim=False)
    count = trim_zeros(abs(series) > tol, "b").size
    return series[:count] if count else series[:1] * 0


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__)
