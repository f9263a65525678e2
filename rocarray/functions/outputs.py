"""NumPy's `out=`, `where=`, `casting=` and `order=`, which many operations share."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from rocarray.core import evaluation, scalars
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, common_device
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import (
    Layout,
    Shape,
    broadcasts_to,
    dense_strides,
    layout_of,
    scalar_layout,
)
from rocarray.ir.order import copy_order, ordered_layout
from rocarray.runtime.device import Device

Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
Order: TypeAlias = Literal["C", "F", "A", "K", "c", "f", "a", "k"] | None

_ORDERS: tuple[Order, ...] = ("C", "F", "A", "K")


def as_out(operation: str, out: Any) -> ROCArray:
    """The array to write to. NumPy's ufuncs pass it as `(out,)`."""
    target = out[0] if type(out) is tuple and len(out) == 1 else out
    if not isinstance(target, ROCArray):
        raise TypeError(
            f"{operation}: out must be a ROCArray, not {type(target).__name__}; to fill a NumPy "
            "array, assign rocarray.asnumpy(result) to it"
        )
    return target


def into(
    operation: str, out: ROCArray | None, result: ROCArray, casting: Casting = "same_kind"
) -> ROCArray:
    """The new `result`, as a scalar if it has no axes; or else `out`, which it is stored in."""
    if out is None:
        return scalars.finished(result)
    target = as_out(operation, out)
    common_device(operation, result, target)
    if target.shape != result.shape:
        raise ValueError(
            f"{operation}: out has shape {target.shape}, but the result has {result.shape}"
        )
    check_cast(operation, result.dtype, target.dtype, casting)
    evaluation.store(operation, target, result)
    return target


def total_into(operation: str, out: ROCArray | None, total: ROCArray) -> ROCArray:
    """`into`, except that as in NumPy a sum or product of integers goes into any dtype."""
    if out is None:
        return scalars.finished(total)
    return into(operation, out, total, "unsafe" if total.dtype.kind in "iu" else "same_kind")


def widened_by(operation: str, out: ROCArray | None, dtype: DType) -> DType:
    """What to accumulate in instead of `dtype`, so as to fill a floating `out` without loss."""
    if out is None or dtypes.kind(goal := as_out(operation, out).dtype) not in "fc":
        return dtype
    return dtypes.promote(dtype, dtypes.real_of(goal))


def casts(operation: str, source: DType, goal: DType, casting: Casting) -> bool:
    """Whether NumPy's rule of that name lets `source` become `goal`."""
    if casting in ("no", "equiv"):
        return source == goal
    if casting == "safe":
        return dtypes.promote(source, goal) == goal
    if casting == "same_kind":
        return "buifc".index(dtypes.kind(source)) <= "buifc".index(dtypes.kind(goal))
    if casting != "unsafe":
        raise ValueError(
            f"{operation}: casting must be 'no', 'equiv', 'safe', 'same_kind' or 'unsafe', "
            f"not {casting!r}"
        )
    return True


def check_cast(operation: str, source: DType, goal: DType, casting: Casting) -> None:
    if not casts(operation, source, goal, casting):
        raise TypeError(
            f"{operation}: {source} cannot become {goal} under the rule {casting!r}; "
            "convert it with astype"
        )


def as_mask(operation: str, where: Any, device: Device, shape: Shape) -> ROCArray:
    """`where=` as an array of bools that broadcasts to `shape`."""
    mask = as_array(operation, where, device)
    if mask.dtype != dtypes.bool_:
        raise TypeError(f"{operation}: where must hold bools, not {mask.dtype}")
    if not broadcasts_to(mask.shape, shape):
        raise ValueError(f"{operation}: where of shape {mask.shape} does not broadcast to {shape}")
    return mask


def as_order(operation: str, order: Order) -> Order:
    """In upper case."""
    if order is None or order in _ORDERS:
        return order
    if order not in ("c", "f", "a", "k"):
        raise ValueError(f"{operation}: order must be 'C', 'F', 'A' or 'K', not {order!r}")
    return _ORDERS["cfak".index(order)]


def by_columns(operation: str, order: Order, like: ROCArray | None = None) -> bool:
    """Whether `order` asks for column-major. "A" and "K" do if `like` is that, and only that."""
    if order == "C" or (order := as_order(operation, order)) in ("C", None):
        return False
    if order == "F" or like is None:
        return order == "F"
    return like._layout.contiguous < like.flags.f_contiguous


def like_layout(
    operation: str,
    x: ROCArray,
    order: Order,
    dtype: DType | None = None,
    shape: Shape | None = None,
) -> Layout:
    """The layout of a copy of x, or of a new array like it. "K" and None keep x's order."""
    dtype, extents = x.dtype if dtype is None else dtype, x.shape if shape is None else shape
    if x._layout.is_scalar and shape is None:
        return scalar_layout(dtype)
    if order not in ("K", "k", None) or len(extents) != x.ndim or x._layout.contiguous:
        like = None if order in ("K", "k", None) else x
        return dense_layout(dtype, extents, by_columns(operation, order, like))
    return ordered_layout(dtype, extents, copy_order(x._layout))


def dense_layout(dtype: DType, shape: Shape, column_major: bool) -> Layout:
    if not column_major:
        return layout_of(dtype, shape)
    return layout_of(dtype, shape, dense_strides(shape[::-1])[::-1])
