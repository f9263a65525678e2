"""Matrix products as reductions of products that are never stored."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import Term, cast
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.ir.order import copy_order, lies_in
from rocarray.ir.target import Target
from rocarray.primitives.elementwise import OPS
from rocarray.primitives.matmul.stacks import Stacks, picked

#: A matrix of this many elements takes a GPU longer to read than the host takes to plan for it.
_LARGE = 1 << 22
#: With no longer side than this, threads that each make one element of the result do better.
_TINY = 16


class _Sum(NamedTuple):
    """The sum along `axis` of a * b, which broadcast to `shape` once they have these layouts."""

    a: Layout
    b: Layout
    shape: Shape
    axis: int
    keepdims: bool
    formula: Formula
    reducer: Reducer
    #: How to see the row-major sums, if not as they are.
    result: Layout | None

    def run(self, a: ROCArray, b: ROCArray) -> ROCArray:
        a_layout, b_layout, shape, axis, keepdims, formula, reducer, result = self
        wide = reducer.accumulator
        left = a if a._layout is a_layout else storage.shifted(a, a_layout, 0)
        right = b if b._layout is b_layout else storage.shifted(b, b_layout, 0)
        products = Term(formula, wide, (cast(left, wide), cast(right, wide)))
        total = evaluation.reduce(a._device, reducer, products, shape, (axis,), keepdims=keepdims)
        return total if result is None else storage.shifted(total, result, 0)


def streams_a_matrix(target: Target, stacks: Stacks) -> bool:
    """Whether a vector meets a large matrix with no gaps, which may be a deferred value."""
    matrix = stacks.beside_a_vector
    return (
        matrix is not None
        and matrix.size >= _LARGE
        and max(matrix.shape[-2:]) > _TINY
        and beats_blas(target, stacks)
        and (matrix.contiguous or lies_in(matrix, copy_order(matrix)))
    )


def beats_blas(target: Target, stacks: Stacks) -> bool:
    """BLAS gives a dot product one block, and reads a narrow matrix at half the memory's speed."""
    a, b, _, result = stacks
    if a.shape[-2] == b.shape[-1] == 1:
        return True
    matrix = stacks.beside_a_vector
    if matrix is None or target.serial:
        return False
    return result.dtype.itemsize > 2 or (matrix.size >= _LARGE and min(matrix.shape[-2:]) <= 64)


def plan_sum(
    left: Layout, right: Layout, stacks: Stacks
) -> Callable[[ROCArray, ROCArray], ROCArray]:
    """Beside a vector, the matrix is read as it is, so a deferred one need not be stored."""
    a, b, batch, result = stacks
    (m, k), n, rank = a.shape[-2:], b.shape[-1], len(batch)
    a_batch, b_batch = range(len(a.shape) - 2), range(len(b.shape) - 2)
    shape: Shape
    if not result.shape:
        a, b, shape, axis, keepdims = left, right, (k,), 0, False
    elif n == 1:
        keepdims = len(right.shape) > 1
        b = picked(b, (*b_batch, -1, -2)) if keepdims else right
        shape, axis = (*batch, m, k), rank + 1
    elif m == 1:
        a, shape, axis = picked(a, (*a_batch, -1, -2)), (*batch, k, n), rank
        keepdims = len(left.shape) > 1
    else:
        a, b = picked(a, (*a_batch, -2, -1, None)), picked(b, (*b_batch, None, -2, -1))
        shape, axis, keepdims = (*batch, m, k, n), rank + 1, False
    dtype, wide = result.dtype, dtypes.widened(result.dtype)
    sums = (*shape[:axis], *(1,) * keepdims, *shape[axis + 1 :])
    seen_as = None if not sums or layout_of(dtype, sums) is result else result
    reducer = Reducer("matmul", "Sum", wide, dtype)
    return _Sum(a, b, shape, axis, keepdims, OPS["multiply"].formula(wide), reducer, seen_as).run
