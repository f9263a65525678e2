"""Matrix products as reductions of products that are never stored."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

from rocarray.compiler.reduce import Reducer
from rocarray.core.array import ROCArray
from rocarray.core.evaluation import reduce_job
from rocarray.core.jobs import Form, Reduce, form_of
from rocarray.core.primitive import bind
from rocarray.core.terms import CAST
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import LOAD, Node
from rocarray.ir.layout import Layout, Shape, broadcast_shapes
from rocarray.ir.target import Target
from rocarray.primitives.elementwise import OPS
from rocarray.primitives.matmul.stacks import Stacks, picked, seen_as
from rocarray.runtime.device import Device

Product: TypeAlias = Callable[[ROCArray, ROCArray], ROCArray]

#: A matrix of this many elements takes a GPU longer to read than the host takes to plan for it.
_LARGE = 1 << 22
#: With no longer side than this, threads that each make one element of the result do better.
_TINY = 16


@functools.cache
def _products(operation: str, a: DType, b: DType) -> tuple[Reducer, Form]:
    """How products of these dtypes are summed, and their expression. vecdot conjugates a."""
    dtype = dtypes.promote(a, b)
    wide, nodes, factors = dtypes.widened(dtype), [], []
    for given, conjugated in ((a, operation == "vecdot"), (b, False)):
        nodes.append(Node(LOAD, given))
        if conjugated and dtypes.kind(given) == "c":
            nodes.append(Node(OPS["conj"].formula(given), given, (len(nodes) - 1,)))
        if given != wide:
            nodes.append(Node(CAST, wide, (len(nodes) - 1,)))
        factors.append(len(nodes) - 1)
    nodes.append(Node(OPS["multiply"].formula(wide), wide, tuple(factors)))
    return Reducer(operation, "Sum", wide, dtype), form_of(tuple(nodes), ())


def plan_dot(device: Device, a: Layout, b: Layout) -> Reduce:
    """For two vectors of one length."""
    return reduce_job(device, *_products("matmul", a.dtype, b.dtype), (a, b), a.shape, (0,))


def plan_vecdot(device: Device, a: Layout, b: Layout) -> Reduce:
    """For vectors of one length along the last axis."""
    shape = broadcast_shapes("vecdot, with its axis moved last", a.shape, b.shape)
    products, axes = _products("vecdot", a.dtype, b.dtype), (len(shape) - 1,)
    return reduce_job(device, *products, (a, b), shape, axes, keep_order=True)


def streams_a_matrix(target: Target, stacks: Stacks) -> bool:
    """Whether a vector meets a large matrix with no gaps, which may be a deferred value."""
    matrix = stacks.beside_a_vector
    return (
        matrix is not None
        and matrix.size >= _LARGE
        and max(matrix.shape[-2:]) > _TINY
        and matrix.high - matrix.low == matrix.nbytes
        and beats_blas(target, stacks)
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


def plan_sum(device: Device, left: Layout, right: Layout, stacks: Stacks) -> Reduce | Product:
    """Beside a vector, the matrix is read as it is, so a deferred one need not be stored."""
    a, b, batch, result = stacks
    (m, k), n, rank = a.shape[-2:], b.shape[-1], len(batch)
    a_batch, b_batch = range(len(a.shape) - 2), range(len(b.shape) - 2)
    shape: Shape
    if n == 1:
        keepdims = len(right.shape) > 1
        b = picked(b, (*b_batch, -1, -2)) if keepdims else right
        shape, axis = (*batch, m, k), rank + 1
    elif m == 1:
        a, shape, axis = picked(a, (*a_batch, -1, -2)), (*batch, k, n), rank
        keepdims = len(left.shape) > 1
    else:
        a, b = picked(a, (*a_batch, -2, -1, None)), picked(b, (*b_batch, None, -2, -1))
        shape, axis, keepdims = (*batch, m, k, n), rank + 1, False
    products = _products("matmul", a.dtype, b.dtype)
    job = reduce_job(device, *products, (a, b), shape, (axis,), keepdims)
    if a is left and b is right and job.result is result:
        return job

    def run(x: ROCArray, y: ROCArray) -> ROCArray:
        return seen_as(bind(job, (seen_as(x, a), seen_as(y, b))), result)

    return run
