"""The operands of a matrix product as stacks of matrices, and the layout of its result."""

from __future__ import annotations

from typing import NamedTuple

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import cast
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import (
    Layout,
    Shape,
    broadcast_shapes,
    broadcast_strides,
    dense_strides,
    layout_of,
)
from rocarray.ir.order import stack_order


class Stacks(NamedTuple):
    """`a` and `b` show the operands' memory so that their row-major product is the result's."""

    a: Layout
    b: Layout
    #: What their batch axes broadcast to.
    batch: Shape
    result: Layout

    @property
    def beside_a_vector(self) -> Layout | None:
        """The other operand, if one is a vector and each matrix meets only one of them."""
        a, b, batch, _ = self
        matrix = a if b.shape[-1] == 1 else b if a.shape[-2] == 1 else None
        if matrix is None or not batch:
            return matrix
        steps = broadcast_strides(matrix, (*batch, *matrix.shape[-2:]))
        return (
            matrix if all(step or n == 1 for step, n in zip(steps, batch, strict=False)) else None
        )


def stacks_of(left: Layout, right: Layout) -> Stacks:
    """One vector becomes a row or a column. As in NumPy, the batch keeps its order in memory."""
    if not left.shape or not right.shape:
        raise ValueError(
            f"matmul: shapes {left.shape} and {right.shape} must each have an axis; "
            "use * to scale by a number"
        )
    a = left if len(left.shape) > 1 else picked(left, (None, 0))
    b = right if len(right.shape) > 1 else picked(right, (0, None))
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(
            f"matmul: shapes {left.shape} and {right.shape} do not align: the first has "
            f"{a.shape[-1]} columns and the second {b.shape[-2]} rows"
        )
    dtype = a.dtype if a.dtype is b.dtype else dtypes.promote(a.dtype, b.dtype)
    batch = a.shape[:-2]
    if batch != b.shape[:-2]:
        context = f"matmul of {left.shape} and {right.shape}, before the last two axes"
        batch = broadcast_shapes(context, batch, b.shape[:-2])
    shape = batch + left.shape[-2:-1] + (right.shape[-1:] if b is right else ())
    if len(batch) > 1 and list(order := stack_order(batch, 2, a, b)) != sorted(order):
        result = layout_of(dtype, shape, dense_strides(shape, order[: len(shape)]))
        a, b = (_in_order(x, order) for x in (a, b))
        return Stacks(a, b, tuple(batch[axis] for axis in order[:-2]), result)
    return Stacks(a, b, batch, layout_of(dtype, shape))


def picked(x: Layout, axes: tuple[int | None, ...]) -> Layout:
    """The layout of these axes of x, where None is a new one of size 1."""
    shape = tuple([1 if axis is None else x.shape[axis] for axis in axes])
    strides = tuple([0 if axis is None else x.strides[axis] for axis in axes])
    return layout_of(x.dtype, shape, strides, x.aligned)


def seen_as(x: ROCArray, layout: Layout) -> ROCArray:
    return x if layout is x._layout else storage.shifted(x, layout, 0)


def copied(x: ROCArray, dtype: DType) -> ROCArray:
    """A row-major copy of x as `dtype`, with one matrix along each axis that repeats them."""
    single = x[tuple(slice(None if stride else 1) for stride in x._layout.strides[:-2])]
    return evaluation.compute("matmul", x.device, cast(single, dtype), single.shape, row_major=True)


def _in_order(x: Layout, order: tuple[int, ...]) -> Layout:
    missing = len(order) - len(x.shape)
    return picked(x, tuple(axis - missing if axis >= missing else None for axis in order))
