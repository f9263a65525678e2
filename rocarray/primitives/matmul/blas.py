"""How strided stacks of matrices become BLAS calls without being copied."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from rocarray.backends.base import Blas
from rocarray.core.launch import Plan
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.gemm import BLAS_MAX, Gemm, MatrixLayout
from rocarray.ir.layout import Layout, Shape, Strides, broadcast_strides, collapse, dense_strides
from rocarray.primitives.matmul.stacks import Stacks
from rocarray.runtime.device import Device

#: Some BLAS kernels put the batch on a grid axis, which is this long at most.
_MAX_BATCH = 65535


class GemmPlan(NamedTuple):
    """A call that is repeated over the batch axes that one stride cannot walk."""

    call: Gemm
    outer: Shape
    #: The strides of C, A and B along `outer`.
    outer_strides: tuple[Strides, ...]

    def calls(self) -> Iterator[tuple[Gemm, list[int]]]:
        """Each call, with the offsets of its C, A and B in elements."""
        whole = self.call
        steps = (whole.m * whole.n, whole.a.batch_stride, whole.b.batch_stride)
        for place in itertools.product(*map(range, self.outer)):
            bases = [sum(map(int.__mul__, place, strides)) for strides in self.outer_strides]
            for first in range(0, whole.batch, _MAX_BATCH):
                call = whole._replace(batch=min(_MAX_BATCH, whole.batch - first))
                yield call, [base + first * step for base, step in zip(bases, steps, strict=True)]

    @property
    def repeats(self) -> int:
        return math.prod(self.outer)


def matrix_layout(shape: Shape, strides: Strides) -> MatrixLayout | None:
    """How BLAS can read the last two axes, with no batch stride yet; None if it cannot."""
    (rows, columns), (down, across) = shape[-2:], strides[-2:]
    for transposed, lines, pitch, length, step in (
        (False, rows, down, columns, across),
        (True, columns, across, rows, down),
    ):
        pitch = length if lines == 1 else pitch
        if (step == 1 or length == 1) and length <= pitch <= BLAS_MAX:
            return MatrixLayout(transposed, pitch, 0)
    return None


def may_serve(stacks: Stacks) -> bool:
    """Whether some BLAS could, which is known without loading one."""
    longest = max(*stacks.a.shape[-2:], stacks.b.shape[-1])
    return dtypes.kind(stacks.result.dtype) in "fc" and longest <= BLAS_MAX


def can_read(layout: Layout, dtype: DType) -> bool:
    if layout.dtype != dtype:
        return False
    batch = zip(layout.shape[:-2], layout.strides[:-2], strict=True)
    forwards = all(stride >= 0 or extent == 1 for extent, stride in batch)
    return forwards and matrix_layout(layout.shape, layout.strides) is not None


@functools.lru_cache(maxsize=1024)
def plan_gemm(a: Layout, b: Layout, batch: Shape) -> GemmPlan:
    """The calls for operands that BLAS can read and whose batch axes broadcast to `batch`."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    a_matrix, b_matrix = matrix_layout(a.shape, a.strides), matrix_layout(b.shape, b.strides)
    assert a_matrix
    assert b_matrix
    if not batch:
        return GemmPlan(Gemm(a.dtype, 1, m, n, k, a_matrix, b_matrix), (), ((), (), ()))
    a_strides, b_strides = (
        broadcast_strides(a, (*batch, m, k)),
        broadcast_strides(b, (*batch, k, n)),
    )
    c_strides = dense_strides((*batch, m, n))
    extents, strides = collapse(batch, [c_strides, a_strides, b_strides], range(len(batch)))
    count, a_step, b_step = extents[-1], strides[1][-1], strides[2][-1]

    # Many matrices times one are one tall matrix times it, if their rows are evenly spaced.
    if (
        count > 1
        and b_step == 0
        and count * m <= BLAS_MAX
        and (m == 1 or a_step == m * a_strides[-2])
    ):
        tall = matrix_layout((count * m, k), (a_step // m, a_strides[-1]))
        if tall:
            a_matrix, m, count, a_step = tall, count * m, 1, 0
    a_matrix, b_matrix = (
        a_matrix._replace(batch_stride=a_step),
        b_matrix._replace(batch_stride=b_step),
    )
    call = Gemm(a.dtype, count, m, n, k, a_matrix, b_matrix)
    return GemmPlan(call, extents[:-1], tuple(each[:-1] for each in strides))


def prepare(device: Device, library: Blas, plan: GemmPlan) -> Plan:
    """What makes the calls, given the addresses of C, A and B."""
    dtype, batch, m, n, k, left, right = plan.call
    elements = batch * m * n + m * k * (batch if left.batch_stride else 1)
    elements += k * n * (batch if right.batch_stride else 1)
    name, nbytes = f"{library.name} gemm", plan.repeats * elements * dtype.itemsize
    current, partial = device.pool.current, functools.partial

    def call_each(c: int, a: int, b: int, stream: int) -> None:
        for call, offsets in plan.calls():
            at = [x + step * dtype.itemsize for x, step in zip((c, a, b), offsets, strict=True)]
            library.gemm(call)(*at, stream)

    run = call_each if plan.outer or batch > _MAX_BATCH else library.gemm(plan.call)

    def start(c: int, a: int, b: int) -> None:
        device.submit(name, nbytes, partial(run, c, a, b, current.queue.handle), uses_handle=True)

    return start
