"""A view of a value that is not stored: the same maps, on views of their inputs."""

from __future__ import annotations

import functools
from sys import getrefcount

from rocarray.core.jobs import Map, job_of
from rocarray.ir.layout import VECTOR_BYTES, Layout, Table, axis_order, broadcast_strides, layout_of
from rocarray.runtime.blocks import Buffer, Source, new_buffer


class _Inexpressible(Exception):
    """No strides show an input as the view shows the result."""


def viewed(node: Buffer, offset: int, view: Layout) -> Buffer | None:
    """A node for these elements of a map's result. It is in no list of readers, so it must be run
    before any write. None if the view cannot be passed on to the inputs."""
    try:
        return _View(node.job.result, offset, view).of(node)
    except _Inexpressible:
        return None


@functools.lru_cache(maxsize=1024)
def _moves(
    whole: Layout, first: int, view: Layout
) -> tuple[list[int], list[tuple[int, int]]] | None:
    """The first element's coordinates, and for each axis of the view the axis that it moves along,
    with the step. None if one of them crosses the end of a row, as in a reshape."""
    shape, steps = whole.shape, whole.steps
    order = [axis for axis in axis_order(steps) if steps[axis]]
    start = [first // step % n if step else 0 for n, step in zip(shape, steps, strict=True)]
    low, high, moves = start.copy(), start.copy(), []
    for extent, stride in zip(view.shape, view.steps, strict=True):
        if not stride:
            moves.append((0, 0))
            continue
        axis = next(axis for axis in order if not stride % steps[axis])
        moves.append((axis, step := stride // steps[axis]))
        (high if step > 0 else low)[axis] += (extent - 1) * step
    fits = min(low, default=0) >= 0 and all(map(int.__lt__, high, shape))
    return (start, moves) if fits else None


class _View:
    def __init__(self, whole: Layout, offset: int, view: Layout) -> None:
        if view.dtype != whole.dtype:
            raise _Inexpressible
        self.whole, self.first, self.view = whole, offset // whole.dtype.itemsize, view
        self.moves = _moves(whole, self.first, view)

    def of(self, node: Buffer) -> Buffer:
        job = node.job
        if job.form.positions:
            raise _Inexpressible
        part = new_buffer(node.token)
        part.inputs = [self._input(source) for source in node.inputs]
        part.numbers, part.queue, part.runs, part.depth = node.numbers, node.queue, 0, node.depth
        result = layout_of(job.result.dtype, self.view.shape)
        part.job = job_of(Map, job.name, job.device, job.form, result)
        node.runs += 1
        return part

    def _input(self, source: Source) -> Source:
        buffer, offset, layout = source
        if type(layout) is Table:
            return source
        job, shape = buffer.job, self.whole.shape
        is_temporary = getrefcount(source[0]) == 3  # the input, the variable and the argument
        if job is not None and layout is job.result and job.map_shape == shape and is_temporary:
            part = self.of(buffer)
            return part, 0, part.job.result
        steps = broadcast_strides(layout, shape)
        if steps == self.whole.steps:
            first, strides = self.first, self.view.strides
        elif layout.size == 1:
            first, strides = 0, (0,) * len(self.view.shape)
        elif self.moves:
            first = sum(map(int.__mul__, self.moves[0], steps))
            strides = tuple(step and steps[axis] * step for axis, step in self.moves[1])
        else:
            raise _Inexpressible
        offset += first * layout.dtype.itemsize
        return (
            buffer,
            offset,
            layout_of(layout.dtype, self.view.shape, strides, not offset % VECTOR_BYTES),
        )
