"""NumPy's variants of `asarray`, which differ in when they copy."""

from __future__ import annotations

from typing import Any

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_integer
from rocarray.functions.creation import asarray
from rocarray.functions.outputs import Order, like_layout
from rocarray.ir.dtypes import DTypeLike
from rocarray.runtime.device import DeviceLike

__all__ = ["array", "asanyarray", "ascontiguousarray", "asfortranarray", "copy"]

asanyarray = asarray


def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: Order = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: DeviceLike = None,
    blocking: bool = False,
) -> ROCArray:
    """`asarray`, but it copies by default, and gives the result at least `ndmin` axes."""
    x = asarray(object, dtype, order, device=device, copy=copy)
    missing = as_integer("array", "ndmin", ndmin) - x.ndim
    return x[(None,) * missing] if missing > 0 else x


def copied(x: ROCArray, order: Order) -> ROCArray:
    """`x.copy(order)`. That of a scalar is a scalar."""
    return evaluation.copy_as("copy", x, like_layout("copy", x, order))


def copy(a: ArrayLike, /, order: Order = "K") -> ROCArray:
    """A new array with the same elements."""
    return array(a, order=order)


def ascontiguousarray(a: Any, /, dtype: DTypeLike | None = None) -> ROCArray:
    """The array if it is row-major with no gaps, else such a copy. It has at least one axis."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, /, dtype: DTypeLike | None = None) -> ROCArray:
    """The array if it is column-major with no gaps, else such a copy. It has at least one axis."""
    return array(a, dtype, copy=None, order="F", ndmin=1)
