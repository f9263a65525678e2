"""Conversions that depend on an array's values or flags."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_array
from rocarray.functions.arranging import Values
from rocarray.functions.creation import asarray
from rocarray.functions.outputs import Order
from rocarray.functions.sorting import sort
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike

__all__ = ["asarray_chkfinite", "real_if_close", "require", "sort_complex"]

_REQUIREMENTS = {
    **{name: name[0] for name in ("ALIGNED", "ENSUREARRAY", "OWNDATA", "WRITEABLE", *"ACEFOW")},
    **{name: name[0] for name in ("C_CONTIGUOUS", "CONTIGUOUS", "F_CONTIGUOUS", "FORTRAN")},
}


def asarray_chkfinite(a: Any, dtype: DTypeLike | None = None, order: Order = None) -> ROCArray:
    """`asarray`, which waits for the device and raises ValueError for NaN or infinity."""
    x = asarray(a, dtype, order)
    if dtypes.kind(x.dtype) in "fc" and not reductions.all(elementwise.isfinite(x)):
        raise ValueError("asarray_chkfinite: the array must not contain infs or NaNs")
    return x


def require(
    a: Any, dtype: DTypeLike | None = None, requirements: Iterable[str] | None = None
) -> ROCArray:
    """The array, or a copy if it is not as required: "C", "F", "W" (writable), "O" (no view)."""
    given = [str(each).upper() for each in requirements or ()]
    if unknown := [each for each in given if each not in _REQUIREMENTS]:
        raise ValueError(f"require: {unknown[0]!r} is none of {', '.join(_REQUIREMENTS)}")
    wanted = {_REQUIREMENTS[each] for each in given}
    if {"C", "F"} <= wanted:
        raise ValueError("require: it takes one of the orders 'C' and 'F', not both")
    order: Order = "C" if "C" in wanted else "F" if "F" in wanted else "A"
    x = asarray(a, dtype, order)
    is_view = "O" in wanted and x.base is not None
    return x.copy(order) if is_view or ("W" in wanted and not x.flags.writeable) else x


def real_if_close(a: Values, tol: float = 100) -> ROCArray:
    """The real parts if all imaginary ones are below `tol`, else the array. It waits.

    A `tol` above 1 counts in the dtype's eps.
    """
    x = as_array("real_if_close", a)
    if dtypes.kind(x.dtype) != "c":
        return x
    bound = tol * float(dtypes.float_info(x.dtype).eps) if tol > 1 else tol
    return x.real if reductions.all(abs(x.imag) < bound) else x


def sort_complex(a: Values) -> ROCArray:
    """`sort` along the last axis, in a complex dtype."""
    x = sort(as_array("sort_complex", a))
    is_short = dtypes.kind(x.dtype) in "iu" and x.itemsize <= 2
    narrow = is_short or x.dtype == dtypes.complex64
    return x.astype(dtypes.complex64 if narrow else dtypes.complex128, copy=False)
