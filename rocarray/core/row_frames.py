"""Which deferred operations can share a kernel with reductions along rows, and how they line up."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.compiler import rows
from rocarray.compiler.rows import RowOrder
from rocarray.core import policy
from rocarray.core.jobs import Job, Map, Reduce
from rocarray.ir.layout import Layout, Shape, Table, broadcast_strides, layout_of
from rocarray.runtime.blocks import Buffer


class Frame(NamedTuple):
    """What a row kernel runs over: the shape that is reduced, and the order along its rows."""

    shape: Shape
    order: RowOrder

    def is_full(self, job: Job) -> bool:
        """Whether the job is a map with a value for each element."""
        return job.map_shape == self.shape

    def is_per_row(self, job: Job) -> bool:
        """Whether the job is a map with one value a row, with or without the reduced axes."""
        if type(job) is not Map or job.form.positions:
            return False
        return _has_one_a_row(self, job.shape)

    def with_job(self, job: Job) -> Frame | None:
        """The frame of a kernel that computes this job as well, if there is one."""
        if type(job) is not Reduce:
            return self if job.map_shape == self.shape or self.is_per_row(job) else None
        own = order_of(job) if job.shape == self.shape else None
        if own == self.order:
            return self
        order = own and rows.common_order(self.order, own)
        return order and Frame(self.shape, order)

    def along_rows(self, layout: Layout, shape: Shape) -> Layout:
        """The same elements under the frame's axes, for an operand of a per-row job of `shape`."""
        return layout if type(layout) is Table else _along_rows(self, layout, shape)


@functools.lru_cache(maxsize=1024)
def _has_one_a_row(frame: Frame, shape: Shape) -> bool:
    extents = [frame.shape[axis] for axis in sorted(frame.order.kept)]
    return [extent for extent in shape if extent != 1] == extents


@functools.lru_cache(maxsize=1024)
def _along_rows(frame: Frame, layout: Layout, shape: Shape) -> Layout:
    steps = broadcast_strides(layout, shape)
    moving = [step for step, extent in zip(steps, shape, strict=True) if extent != 1]
    by_axis = dict(zip(sorted(frame.order.kept), moving, strict=True))
    strides = tuple(by_axis.get(axis, 0) for axis in range(len(frame.shape)))
    extents = tuple(n if step else 1 for n, step in zip(frame.shape, strides, strict=True))
    return layout_of(layout.dtype, extents, strides, layout.aligned)


def order_of(job: Reduce) -> RowOrder | None:
    """None if no row kernel can hold this reduction."""
    if not job.is_large and policy.settings.mode != "always":
        return None
    if not hasattr(job, "row_order"):
        dtype, target = job.form.expr[-1].dtype, job.device.target
        job.row_order = rows.row_order(target, job.reducer, dtype, job.shape, job.axes, job.guide)
    return job.row_order


def can_be_result(job: Job) -> bool:
    """Whether a row kernel may store the job's value, if it can compute it."""
    return type(job) is Reduce or job.form.is_plain


def frame_for(job: Job, node: Buffer) -> Frame | None:
    """The frame in which a job can take in the nearest reduction, at `node` or below."""
    reductions = node.queue.reductions
    while reductions and ((latest := reductions[-1]()) is None or latest.job is None):
        reductions.pop()
    if not (reductions and can_be_result(job)):
        return None
    found, seen = [node], {node}
    for each in found:
        if type(inner := each.job) is Reduce:
            order = order_of(inner)
            if order and (frame := Frame(inner.shape, order).with_job(job)):
                return frame
            continue
        for below, _, _ in each.inputs:
            if below.job is not None and below not in seen:
                seen.add(below)
                found.append(below)
    return None
