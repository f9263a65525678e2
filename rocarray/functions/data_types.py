"""Converting between dtypes, and questions about them."""

from __future__ import annotations

import dataclasses
import math
import warnings
from typing import Any

import numpy as np

from rocarray.core.array import ArrayLike, PythonScalar, ROCArray
from rocarray.core.jobs import Map, job_of
from rocarray.core.primitive import bind
from rocarray.core.terms import cast_form
from rocarray.functions.arguments import as_array, common_dtype
from rocarray.functions.outputs import (
    Casting,
    Order,
    as_order,
    by_columns,
    casts,
    check_cast,
    like_layout,
)
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType, DTypeLike
from rocarray.runtime.device import DeviceLike

__all__ = [
    "astype",
    "can_cast",
    "finfo",
    "iinfo",
    "isdtype",
    "issubdtype",
    "promote_types",
    "result_type",
]

KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


def require_real(operation: str, name: str, x: ROCArray) -> None:
    if dtypes.kind(x.dtype) == "c":
        raise TypeError(f"{operation}: {name} must be real, not {x.dtype}; take its real part")


def warn_if_imaginary_is_lost(operation: str, source: DType, dtype: DType) -> None:
    if dtypes.kind(source) == "c" and dtypes.kind(dtype) in "iuf":
        message = f"{operation}: casting {source} to {dtype} discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=3)


def astype(
    x: ArrayLike,
    dtype: DTypeLike,
    /,
    *,
    copy: bool = True,
    device: DeviceLike = None,
    order: Order = "K",
    casting: Casting = "unsafe",
) -> ROCArray:
    """x's elements as `dtype`. With `copy=False`, x itself if nothing is to change.

    A float becomes an integer by truncation; NaN gives 0.
    """
    x, dtype = as_array("astype", x), dtypes.as_dtype("astype", dtype)
    if casting != "unsafe":
        check_cast("astype", x.dtype, dtype, casting)
    order = as_order("astype", order)
    moved = x if device is None else x.to_device(device)
    if dtype == x.dtype and (not copy or moved is not x) and _has_order(moved, order):
        return moved[...] if order == "F" and moved._layout.order_is_implicit else moved
    warn_if_imaginary_is_lost("astype", x.dtype, dtype)
    layout = like_layout("astype", moved, order, dtype)
    job = job_of(Map, "astype", moved._device, cast_form(moved._layout.dtype, dtype), layout)
    result: ROCArray = bind(job, (moved,))
    return result


def _has_order(x: ROCArray, order: Order) -> bool:
    return order in ("K", None) or (x.T if by_columns("astype", order, x) else x)._layout.contiguous


def _dtype_of(operation: str, given: Any) -> DType:
    is_array = isinstance(given, (ROCArray, np.ndarray, np.generic))
    dtype = given.dtype if is_array else given
    return (dtypes.of_data if isinstance(dtype, np.dtype) else dtypes.as_dtype)(operation, dtype)


def result_type(*arrays_and_dtypes: ROCArray | DTypeLike | PythonScalar) -> DType:
    """The dtype that the arguments promote to."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: it needs at least one array or dtype")
    given: tuple[Any, ...] = arrays_and_dtypes
    return common_dtype(
        [x if type(x) in dtypes.DEFAULTS else _dtype_of("result_type", x) for x in given]
    )


def promote_types(type1: DTypeLike, type2: DTypeLike, /) -> DType:
    """The narrowest dtype that both promote to."""
    return dtypes.promote(*(dtypes.as_dtype("promote_types", each) for each in (type1, type2)))


def can_cast(from_: ROCArray | DTypeLike, to: DTypeLike, /, casting: Casting = "safe") -> bool:
    """Whether promotion leads from one dtype to the other, or NumPy's rule `casting` allows it."""
    return casts("can_cast", _dtype_of("can_cast", from_), dtypes.as_dtype("can_cast", to), casting)


def issubdtype(arg1: DTypeLike, arg2: DTypeLike, /) -> bool:
    """Whether a dtype is of a kind such as `floating`, as NumPy has it. bfloat16 is floating."""
    if isinstance(arg1, np.dtype) and arg1.name == "bfloat16" and isinstance(arg2, type):
        return issubclass(np.floating, arg2) or issubclass(arg1.type, arg2)
    return np.issubdtype(arg1, arg2)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether `dtype` is the given dtype or of the named kind, or any of a tuple of these."""
    dtype = dtypes.as_dtype("isdtype", dtype)
    if isinstance(kind, tuple):
        return any([isdtype(dtype, each) for each in kind])  # noqa: C419 (checks every entry)
    if not isinstance(kind, str):
        return dtype == dtypes.as_dtype("isdtype", kind)
    if kind not in KINDS:
        raise ValueError(f"isdtype: {kind!r} is not a kind; use one of {', '.join(KINDS)}")
    return dtypes.kind(dtype) in KINDS[kind]


@dataclasses.dataclass(frozen=True)
class FloatInfo:
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal

    @property
    def smallest_subnormal(self) -> float:
        return self.smallest_normal * self.eps

    @property
    def epsneg(self) -> float:
        """The step from 1 to the number below it."""
        return self.eps / 2

    @property
    def nmant(self) -> int:
        """The bits of the fraction."""
        return -round(math.log2(self.eps))

    @property
    def precision(self) -> int:
        """The decimal digits that it holds."""
        return int(-math.log10(self.eps))

    @property
    def resolution(self) -> float:
        return 10.0**-self.precision


@dataclasses.dataclass(frozen=True)
class IntegerInfo:
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: ROCArray | DTypeLike, /) -> FloatInfo:
    """The limits of a floating dtype, or of the parts of a complex one."""
    dtype = dtypes.real_of(_dtype_of("finfo", type))
    if dtypes.kind(dtype) != "f":
        raise ValueError(f"finfo: {dtype} is not a floating dtype; use iinfo for integers")
    info = dtypes.float_info(dtype)
    eps, largest, tiny = float(info.eps), float(info.max), float(info.smallest_normal)
    return FloatInfo(info.bits, eps, largest, -largest, tiny, dtype)


def iinfo(type: ROCArray | DTypeLike, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of("iinfo", type)
    if dtypes.kind(dtype) not in "iu":
        raise ValueError(f"iinfo: {dtype} is not an integer dtype; use finfo for floats")
    allowed = dtypes.integer_range(dtype)
    return IntegerInfo(8 * dtype.itemsize, allowed[-1], allowed[0], dtype)
