"""Primitives, and `bind`, which every operation on an array passes."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from rocarray.core import addresses, backlog, hazards, small
from rocarray.core.array import ROCArray
from rocarray.core.backlog import LONG
from rocarray.core.jobs import Assign, Job, Map, Reduce
from rocarray.core.policy import AT_ONCE, settings
from rocarray.ir.layout import Layout
from rocarray.runtime import blocks, open_captures, tracing
from rocarray.runtime.blocks import Buffer, observers
from rocarray.runtime.device import Device
from rocarray.runtime.tracing import Trace, traces

_new, _reference = object.__new__, weakref.ref


@dataclasses.dataclass(frozen=True, eq=False)
class Primitive:
    """An operation that does not fuse, above the choice of kernel. An absent array is None."""

    #: What errors call it.
    name: str
    #: `result(*layouts, *parameters)`: the new array's layout, or a tuple with one for each.
    result: Callable[..., Layout | tuple[Layout, ...]]
    #: `lower(*results, *arrays, *parameters)` fills them, through `launch` or other primitives.
    lower: Callable[..., None]
    #: The places of the arrays that it changes.
    writes: tuple[int, ...] = ()
    renames: Primitive | None = None
    #: If not, `result` takes the parameters alone, which saves a pass over many arrays.
    takes_layouts: bool = True

    @property
    def origin(self) -> Primitive:
        """What its derivative is listed under."""
        return self.renames or self

    def named(self, operation: str) -> Primitive:
        """The same, for a function whose errors bear another name."""
        return self if operation == self.name else _renamed(self, operation)


@functools.lru_cache(maxsize=1024)
def _renamed(primitive: Primitive, operation: str) -> Primitive:
    return dataclasses.replace(primitive, name=operation, renames=primitive.origin)


class View:
    """Another arrangement of an array's elements, stored or not: a layout, and bytes to skip."""


VIEW = View()


def allocate(operation: str, device: Device, layout: Layout) -> ROCArray:
    """An uninitialized array with a dense layout."""
    pool, out = device.pool, _new(ROCArray)
    out._memory, out._arguments = pool.take(pool.size_class(layout.nbytes), operation), None
    out._device, out._layout, out._offset = device, layout, 0
    return out


def bind(primitive: Job | View | Primitive, arrays: Sequence[Any], *parameters: Any) -> Any:
    """Apply a primitive to arrays of one device. Maps, moves and reductions are only recorded.

    This is the most travelled code of all, so its commonest cases are written out.
    """
    out: Any
    if traces and (watching := tracing.watching()):
        return _traced(watching, primitive, arrays, parameters)
    if primitive is VIEW:
        x, out = arrays[0], _new(ROCArray)
        if x._arguments is not None:
            small.store(x)
        if x._memory.owner is None:
            x._memory.owner = _reference(x), x._layout, x._offset
        out._layout, nbytes = parameters
        out._device, out._memory, out._offset = x._device, x._memory, x._offset + nbytes
        out._arguments = None
        return out
    job: Any = primitive
    if type(job) is not Map and type(job) is not Reduce:
        if type(job) is Assign:
            if job.ready and addresses.assign_alone(job, arrays, parameters):
                return None
            hazards.assign(job, arrays, parameters)
            return hazards.start_if_shared(job.device, arrays)
        if type(job) is Primitive:
            return _lower(job, arrays, parameters)

    device = job.device
    queue = device.current.queue
    if observers:
        open_captures.refuse_outside_work(job.name, device.pool)
    elif job.ready and (out := addresses.run_alone(job, queue, arrays, parameters)) is not None:
        return out
    if device.backlog is None:
        backlog.open_backlog(device)
    if 0 < job.size < device.small_size and not (observers and queue.tape):
        if type(job) is Reduce:
            out = small.reduce(job, queue, arrays, parameters)
        else:
            fuses = type(job) is Map or job.alone is None
            out = small.record(job, queue, arrays, parameters) if fuses else None
        if out is not None:
            return out
    return defer(job, arrays, parameters)


def _traced(
    watching: Sequence[Trace], primitive: Any, arrays: Sequence[Any], parameters: Sequence[Any]
) -> Any:
    """What a primitive is lowered to is not traced."""
    endings = [end for x in watching if (end := x.before_bind(primitive, arrays, parameters))]
    out = tracing.seen_by((), bind, primitive, arrays, *parameters)
    for end in endings:
        end(out)
    return out


def defer(job: Job, arrays: Sequence[ROCArray], numbers: Sequence[float]) -> ROCArray:
    """Add a node to the graph: all that `bind` does for a large map, outside any capture."""
    device = job.device
    queue = device.current.queue
    token = queue.token
    node = Buffer()
    node.__del__ = int  # without one, its end would raise and discard an error
    node.job = node.notes = node.identity = node.owner = None
    node.address = node.runs = depth = 0
    node.readers = []
    node.numbers = numbers
    node.token = token
    node.queue = queue
    reference, inputs = _reference(node), []
    for x in arrays:
        if x._arguments is not None:
            small.store(x)
        buffer = x._memory
        if buffer.token is not token and hazards.admit(device, buffer):
            depth = AT_ONCE
        if buffer.depth > depth:
            depth = buffer.depth
        inputs.append((buffer, x._offset, x._layout))
        readers = buffer.readers
        readers.append(reference)
        if not len(readers) % LONG:
            backlog.tidy(readers)
    node.depth = depth = depth + job.depth
    node.inputs = inputs
    node.job = job
    out = _new(ROCArray)
    out._device = device
    out._layout = job.result
    out._offset = 0
    out._memory = node
    out._arguments = None
    if type(job) is Reduce:
        with blocks.lock:
            queue.reductions.append(reference)
            if not len(queue.reductions) % LONG:
                backlog.tidy(queue.reductions)
    if depth > settings.max_depth:
        hazards.force(node)
        hazards.start_if_shared(device, arrays)
    else:
        deferred = queue.deferred
        deferred.append(reference)
        if not len(deferred) % LONG:
            backlog.tidy(deferred)
        if depth > 1 and (job.map_shape is None or not job.is_large):
            backlog.note_summary(node)
    return out


def _lower(primitive: Primitive, arrays: Sequence[Any], parameters: tuple[Any, ...]) -> Any:
    name, device = primitive.name, arrays[0]._device
    for place in primitive.writes:
        if (x := arrays[place]) is not None:
            hazards.require_writable(name, x)
    layouts = [None if x is None else x._layout for x in arrays] if primitive.takes_layouts else ()
    found = primitive.result(*layouts, *parameters)
    if not isinstance(found, tuple):
        out = allocate(name, device, found)
        primitive.lower(out, *arrays, *parameters)
        return out
    results = tuple([allocate(name, device, layout) for layout in found])
    primitive.lower(*results, *arrays, *parameters)
    return results
