"""Sums of products over chosen axes."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from rocarray.core import scalars
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import once
from rocarray.core.primitive import bind
from rocarray.functions.arguments import as_arrays, as_axes, as_integer
from rocarray.functions.ordering import arranged
from rocarray.functions.outputs import into
from rocarray.functions.regrouping import Groups, moved_last, regrouped
from rocarray.functions.views import reshape
from rocarray.ir.layout import Shape
from rocarray.primitives.matmul import multiply
from rocarray.primitives.matmul.sums import plan_vecdot

__all__ = ["dot", "inner", "outer", "tensordot", "vdot", "vecdot"]


def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> ROCArray:
    """The sum of products over pairs of axes, as one matrix product. Nothing is conjugated.

    `axes` is a count, which pairs the last axes of x1 with the first of x2, or a list of axes for
    each array. The result has the other axes of x1, then those of x2.
    """
    a, b = as_arrays("tensordot", x1, x2)
    left, right, shape = _as_matrices(a.shape, b.shape, *_paired_axes(axes, a, b))
    product = multiply(regrouped("tensordot", a, left), regrouped("tensordot", b, right))
    return product if product.shape == shape else reshape(product, shape)


@functools.lru_cache(maxsize=1024)
def _as_matrices(
    a: Shape, b: Shape, a_summed: tuple[int, ...], b_summed: tuple[int, ...]
) -> tuple[Groups, Groups, Shape]:
    """The axes of each operand's rows and columns, and the result's shape."""
    if [a[axis] for axis in a_summed] != [b[axis] for axis in b_summed]:
        raise ValueError(
            f"tensordot: axes {a_summed} of shape {a} and axes {b_summed} of shape "
            f"{b} must have the same sizes; summed axes do not broadcast"
        )
    rows = tuple(axis for axis in range(len(a)) if axis not in a_summed)
    columns = tuple(axis for axis in range(len(b)) if axis not in b_summed)
    shape = (*(a[axis] for axis in rows), *(b[axis] for axis in columns))
    return (rows, a_summed), (b_summed, columns), shape


def _paired_axes(
    axes: int | Sequence[Sequence[int]], a: ROCArray, b: ROCArray
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if type(axes) is not int and isinstance(axes, Sequence):
        if len(axes) != 2 or any(each is None for each in axes):
            raise ValueError(f"tensordot: axes must be a count or two lists of axes, not {axes!r}")
        return as_axes("tensordot", axes[0], a.ndim), as_axes("tensordot", axes[1], b.ndim)
    count = as_integer("tensordot", "axes", axes)
    if not 0 <= count <= min(a.ndim, b.ndim):
        raise ValueError(
            f"tensordot: shapes {a.shape} and {b.shape} can be summed over 0 to "
            f"{min(a.ndim, b.ndim)} axes, not {count}"
        )
    return tuple(range(a.ndim - count, a.ndim)), tuple(range(count))


def vecdot(
    x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None, *, axis: int = -1
) -> ROCArray:
    """The sum of conj(x1) * x2 along each array's `axis`; the other axes broadcast.

    The products are never stored. Half precision is accumulated in float32.
    """
    a, b = as_arrays("vecdot", x1, x2)
    a, b = moved_last("vecdot", a, axis), moved_last("vecdot", b, axis)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(
            f"vecdot: the vectors along axis {axis} have {a.shape[-1]} and {b.shape[-1]} "
            "elements; that axis does not broadcast"
        )
    found: ROCArray = bind(once(a._device, plan_vecdot, a._layout, b._layout), (a, b))
    return found if out is None else into("vecdot", out, found)


def _over_axis(operation: str, a: ROCArray, b: ROCArray, axis: int) -> ROCArray:
    """The sum of products over a's last axis and this one of b; a plain product for a number."""
    if not (a.ndim and b.ndim):
        # NumPy gives these to BLAS, whose results are row-major.
        product = a * b
        blas = product.ndim <= 2 and product.dtype.char in "fdFD"
        return arranged(operation, product) if blas else product
    if a.shape[-1] != b.shape[axis]:
        raise ValueError(
            f"{operation}: shapes {a.shape} and {b.shape} do not align: the axes that are summed "
            f"have sizes {a.shape[-1]} and {b.shape[axis]}"
        )
    if b.ndim <= 2:
        return arranged(operation, multiply(a, b.T if axis == -1 and b.ndim == 2 else b))
    return tensordot(a, b, ([-1], [axis]))


def dot(a: ArrayLike, b: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The sum of products over a's last axis and b's last but one: for matrices, `a @ b`."""
    if type(a) is ROCArray and type(b) is ROCArray and out is None and a._device is b._device:
        a_shape, b_shape = a._layout.shape, b._layout.shape
        if 0 < len(a_shape) <= 2 and len(b_shape) <= 2 and a_shape[-1:] == b_shape[:1]:
            return multiply(a, b)
    left, right = as_arrays("dot", a, b)
    return into("dot", out, _over_axis("dot", left, right, -2 if right.ndim > 1 else -1))


def inner(a: ArrayLike, b: ArrayLike, /) -> ROCArray:
    """The sum of products over the last axis of each. Nothing is conjugated."""
    left, right = as_arrays("inner", a, b)
    return scalars.finished(_over_axis("inner", left, right, -1))


def vdot(a: ArrayLike, b: ArrayLike, /) -> ROCArray:
    """The sum of conj(a) * b over all the elements, in row-major order."""
    left, right = [x if x.ndim == 1 else reshape(x, -1) for x in as_arrays("vdot", a, b)]
    if left.size != right.size:
        raise ValueError(f"vdot: the arrays have {left.size} and {right.size} elements")
    return vecdot(left, right)


def outer(a: ArrayLike, b: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The matrix of a[i] * b[j], with both flattened."""
    if type(a) is not ROCArray or type(b) is not ROCArray or a._device is not b._device:
        a, b = as_arrays("outer", a, b)
    left, right = a if a.ndim == 1 else reshape(a, -1), b if b.ndim == 1 else reshape(b, -1)
    product = left[:, None] * right
    return product if out is None else into("outer", out, product)
