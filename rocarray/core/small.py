"""Recording and running the operations on small arrays, whose values are expressions.

A value is taken into the first operation that uses it, and stored for a second unless it is a
plain copy. The device lists these arrays weakly, for writes to find; see small_writes.py.
"""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Iterator, Sequence

from rocarray import interrupts
from rocarray.compiler.indexing import SMALL
from rocarray.core import addresses, policy
from rocarray.core.array import ROCArray
from rocarray.core.expressions import Arguments, Expression, expression_of, prepare
from rocarray.core.jobs import Job, Reduce
from rocarray.ir.layout import Layout
from rocarray.runtime import blocks
from rocarray.runtime.blocks import Buffer, Queue, identity_of, observers
from rocarray.runtime.device import Device

#: A shorter list of recorded arrays is not worth tidying.
LONG = 128
#: A write or a tidying leaves this many deferred, so that neither grows with the live values.
MOST_KEPT = 16

_new, _reference = object.__new__, weakref.ref


def join(job: Job, arrays: Sequence[ROCArray], queue: Queue) -> tuple[Expression, Arguments] | None:
    """The job's expression and its inputs. None if one of them is a node, or shared."""
    token, key = queue.token, (job.name, job.form)
    arguments: Arguments = ()
    for x in arrays:
        if (given := x._arguments) is not None:
            if x._memory is token:
                key += (x._expression,)  # type: ignore[assignment]
                arguments += given
                continue
            store(x)
        buffer = x._memory
        if buffer.job is not None:
            return None
        if buffer.token is not token:
            job.device.pool.note_use(buffer)
            if buffer.token is not token:
                return None
        key += (None,)  # type: ignore[assignment]
        arguments += (buffer, x._offset, x._layout)
    expression = expression_of(key)
    if expression.operations > 1:
        if expression.is_too_long:
            store(max(arrays, key=lambda x: len(x._arguments or ())))
            return join(job, arrays, queue)
        for x in arrays:
            if x._memory is token and not x._expression.is_copy:
                x._memory = token.used
    return expression, arguments


def record(
    job: Job, queue: Queue, arrays: Sequence[ROCArray], numbers: Arguments
) -> ROCArray | None:
    """An array that stands for a map's result. None if the graph must take it."""
    with blocks.lock:
        if (joined := join(job, arrays, queue)) is None:
            return None
        device, out = job.device, _new(ROCArray)
        out._device, out._layout, out._offset, out._queue = device, job.result, 0, queue
        out._memory, out._expression, out._arguments = queue.token, joined[0], joined[1] + numbers
        device.recorded.append(_reference(out))
        if len(device.recorded) >= LONG:
            tidy(device)
    return out


def replace(x: ROCArray, result: ROCArray) -> None:
    """Let x, which has no views, stand for the value of a new array. The caller holds the lock."""
    if result._arguments is None:
        x._buffer = result._memory
        return
    x._device.recorded.append(_reference(x))
    x._expression, x._queue = result._expression, result._queue
    x._memory, x._arguments = result._memory, result._arguments


def store(x: ROCArray, will_wait: bool = False) -> None:
    """Give x its memory, with the work that fills it queued on the stream that it was made on.

    If two threads do this at once, the first result is the one that counts.
    """
    arguments, device = x._arguments, x._device
    if arguments is None:
        return None
    expression, queue, mark, pool = x._expression, x._queue, x._memory, device.pool
    current, token = pool.current, queue.token
    if current.queue is not queue or (observers and not current.is_storing):
        return _store_on(queue, x, will_wait)
    layout = x._layout
    buffer = pool.take(pool.size_class(layout.nbytes), expression.name)
    if x._arguments is None:  # the search for memory has stored it
        return None
    run(device, queue, expression, arguments, buffer, 0, layout, ())
    if expression.is_element:
        buffer.element_of = identity_of(arguments[0])
    # With another token, a synchronization has passed over it, which other streams may rely on.
    if mark is not token and mark is not token.used and queue.capture is None:
        device.backend.queues.finish_stream(queue.handle)
    with blocks.lock:  # a write may be under way that makes x a copy of its result
        if x._arguments is arguments:
            x._memory, x._arguments, x._queue = buffer, None, None
            return None
    return store(x, will_wait)


def store_operand(x: ROCArray, result: ROCArray) -> None:
    """Store x. If `result` is deferred, and one operation on x alone, it then reads x's memory."""
    with blocks.lock:
        own, given = x._arguments, result._arguments
        is_operand = own and given and result._expression.operands == (x._expression,)
        store(x)
        if is_operand and result._arguments is given and all(map(operator.is_, own, given)):
            outer = result._expression
            expression = expression_of((outer.name, outer.parts[0], None))
            arguments = (x._memory, x._offset, x._layout, *given[len(own) :])
            if x._memory.token is result._memory:
                result._expression, result._arguments = expression, arguments


def run(
    device: Device,
    queue: Queue,
    expression: Expression,
    arguments: Arguments,
    buffer: Buffer,
    offset: int,
    layout: Layout,
    then: interrupts.Steps,
) -> None:
    """Queue the kernel that stores an expression in these elements."""
    prepared = device.programs.get(expression) or prepare(device, expression)
    is_vector = layout.ndim < 2 and not observers
    if is_vector and (send := prepared.for_vectors.get(layout.size.bit_length())):
        send(queue, prepared.vector_values(buffer, offset, layout, arguments), then)
        return
    program, layouts = prepared.program, prepared.layouts(layout, arguments)
    ready = program.ready(None, layouts)
    values = prepared.values(buffer, offset, layout, arguments)
    if observers or ready.send is None:
        ready.start(*values, then=then)
        return
    ready.send(queue, values + ready.constants, then)
    is_general = is_vector and ready.layouts and not (ready.missing or program.positions)
    if is_general and (layout.size < SMALL or not device.target.serial):
        prepared.for_vectors[layout.size.bit_length()] = ready.send


def _store_on(queue: Queue, x: ROCArray, will_wait: bool) -> None:
    current = x._device.pool.current
    previous, was_storing = current.queue, current.is_storing
    try:
        current.queue, current.is_storing = queue, True
        store(x)
    finally:
        current.queue, current.is_storing = previous, was_storing
    if queue is not previous and not will_wait and queue.capture is None:
        x._device.backend.queues.finish_stream(queue.handle)


def reduce(
    job: Reduce, queue: Queue, arrays: Sequence[ROCArray], numbers: Arguments
) -> ROCArray | None:
    """A reduction's result, queued now. None if the graph must take it."""
    device, layout = job.device, job.result
    with blocks.lock:
        if (joined := join(job, arrays, queue)) is None:
            return None
        expression, arguments = joined[0], joined[1] + numbers
        prepared = device.programs.get(expression) or prepare(device, expression)
        ready = prepared.program.ready(job, prepared.layouts(layout, arguments))
        buffer = device.pool.take(job.block_size, job.name)
        addresses.run_values(ready, queue, prepared.values(buffer, 0, layout, arguments), ())
    out = _new(ROCArray)
    out._memory = buffer
    out._device, out._layout, out._offset, out._arguments = device, layout, 0, None
    if expression.operations == 1 and ready.send and not ready.missing:
        job.ready = ready
    return out


def live(device: Device) -> Iterator[ROCArray]:
    """The arrays that are deferred now, oldest first."""
    for reference in device.recorded.copy():
        if (x := reference()) is not None and x._arguments is not None:
            yield x


def tidy(device: Device) -> None:
    with blocks.lock:
        recorded = device.recorded
        listed = recorded.copy()
        # Most arrays are gone, and C iterators pass over those fastest.
        are_alive = map(operator.is_not, map(operator.call, listed), itertools.repeat(None))
        recorded[: len(listed)] = [
            each
            for each in itertools.compress(listed, are_alive)
            if (x := each()) is not None and x._arguments is not None
        ]
        if len(recorded) > LONG // 2:
            store_oldest(device, None)


def store_oldest(device: Device, spared: ROCArray | None) -> None:
    for reference in device.recorded[:-MOST_KEPT]:
        if (x := reference()) is not None and x is not spared:
            store(x, will_wait=True)  # nothing waits, but nothing has relied on it yet


def flush(device: Device, queue: Queue | None) -> None:
    """Store the values of one stream, or of all, for a caller that orders later work after it."""
    with blocks.lock:
        for x in live(device):
            if queue is None or x._queue is queue:
                store(x, will_wait=True)
        tidy(device)


def relieve(device: Device) -> None:
    """Store the values that keep far more memory alive than they would take."""
    for x in live(device):
        arguments, least = x._arguments, max(policy.NOTICEABLE_BYTES, x._layout.nbytes)
        buffers = {arguments[start] for start in x._expression.inputs} if arguments else ()
        if sum(each.free_list.size for each in buffers) > 2 * least:
            with interrupts.suppress(MemoryError):
                store(x)
