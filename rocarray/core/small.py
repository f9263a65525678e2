"""Recording and running the operations on small arrays, whose values are expressions.

A value is taken into the first operation that uses it, and stored for a second. The device lists
these arrays weakly, and a write first stores those that read what it changes.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator, Sequence

from rocarray import interrupts
from rocarray.compiler.indexing import SMALL
from rocarray.core import addresses, policy
from rocarray.core.array import ROCArray
from rocarray.core.expressions import Arguments, Expression, expression_of, prepare
from rocarray.core.jobs import Job, Reduce, copy_form
from rocarray.core.programs import Program
from rocarray.ir.layout import Layout, may_share, same_elements
from rocarray.runtime import blocks
from rocarray.runtime.blocks import Buffer, Queue, Source, identity_of, observers
from rocarray.runtime.device import Device

#: A shorter list of recorded arrays is not worth tidying.
LONG = 128
#: A write or a tidying leaves this many deferred, so that neither grows with the live values.
_MOST_KEPT = 16

_new, _reference = object.__new__, weakref.ref


def _join(
    job: Job, arrays: Sequence[ROCArray], queue: Queue
) -> tuple[Expression, Arguments] | None:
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
            return _join(job, arrays, queue)
        for x in arrays:
            if x._memory is token:
                x._memory = token.used
    return expression, arguments


def record(
    job: Job, queue: Queue, arrays: Sequence[ROCArray], numbers: Arguments
) -> ROCArray | None:
    """An array that stands for a map's result. None if the graph must take it."""
    with blocks.lock:
        if (joined := _join(job, arrays, queue)) is None:
            return None
        return new_value(job.device, queue, job.result, joined[0], joined[1] + numbers)


def new_value(
    device: Device, queue: Queue, layout: Layout, expression: Expression, arguments: Arguments
) -> ROCArray:
    out = _new(ROCArray)
    out._device, out._layout, out._offset, out._queue = device, layout, 0, queue
    out._memory, out._expression, out._arguments = queue.token, expression, arguments
    recorded = device.recorded
    recorded.append(_reference(out))
    if len(recorded) >= LONG:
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

    It takes no lock: if two threads do this at once, the first result is the one that counts.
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
    _run(device, queue, expression, arguments, buffer, 0, layout, ())
    if expression.is_element:
        buffer.element_of = identity_of(arguments[0])
    # With another token, a synchronization has passed over it, which other streams may rely on.
    if mark is not token and mark is not token.used and queue.capture is None:
        device.backend.queues.finish_stream(queue.handle)
    if x._arguments is arguments:
        x._memory, x._arguments, x._queue = buffer, None, None
    return None


def _run(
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
    is_vector = len(layout.shape) < 2 and not observers
    if is_vector and (launcher := prepared.for_vectors.get(layout.size.bit_length())):
        if then:
            launcher(
                queue.handle, *prepared.vector_values(buffer, offset, layout, arguments), then=then
            )
        else:
            launcher(queue.handle, *prepared.vector_values(buffer, offset, layout, arguments))
        return
    program: Program = prepared.program
    ready = program.ready(None, prepared.layouts(layout, arguments))
    addresses.run_values(ready, queue, prepared.values(buffer, offset, layout, arguments), then)
    is_general = ready.layouts and ready.launcher and not (ready.missing or program.positions)
    if is_vector and is_general and (layout.size < SMALL or not device.target.serial):
        prepared.for_vectors[layout.size.bit_length()] = ready.launcher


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
        if (joined := _join(job, arrays, queue)) is None:
            return None
        expression, arguments = joined[0], joined[1] + numbers
        prepared = device.programs.get(expression) or prepare(device, expression)
        ready = prepared.program.ready(job, prepared.layouts(layout, arguments))
        buffer = device.pool.take(job.block_size, job.name)
        addresses.run_values(ready, queue, prepared.values(buffer, 0, layout, arguments), ())
    out = _new(ROCArray)
    out._memory = buffer
    out._device, out._layout, out._offset, out._arguments = device, layout, 0, None
    if expression.operations == 1 and ready.launcher and not ready.missing:
        job.ready = ready
    return out


def assign(
    job: Job, queue: Queue, target: Source, arrays: Sequence[ROCArray], numbers: Arguments
) -> bool:
    """Store a job's value in elements that no node reads. False if the graph must take it.

    The caller holds `blocks.lock`.
    """
    device, (buffer, offset, layout) = job.device, target
    replaced = None
    for x in arrays:
        if x._memory is buffer and _meeting((buffer, x._offset, x._layout), (0,), target) < 0:
            return False
    if device.recorded:
        is_whole = job.form.is_copy and arrays[0]._layout.shape == layout.shape
        replaced = release(device, buffer, target, arrays[0] if is_whole else None)
        if replaced is not None and replaced._expression.is_copy:
            return True  # it holds these very elements
    if (joined := _join(job, arrays, queue)) is None:
        if replaced is not None:
            store(replaced)
        return False
    expression, arguments = joined[0], joined[1] + numbers
    steps: interrupts.Steps = ()
    if replaced is not None and replaced._arguments is not None:
        # The write changes what it stands for, so it comes to be a copy of the result.
        copy = expression_of(("copy", copy_form(layout.dtype), None))
        names = ("_expression", "_arguments", "_memory", "_queue")
        steps = map(setattr, itertools.repeat(replaced), names, (copy, target, queue.token, queue))
    _run(device, queue, expression, arguments, buffer, offset, layout, steps)
    if expression.operations == 1 and job.ready is None and not layout.is_scalar:
        _note_alone(job, expression, arguments)
    return True


def _note_alone(job: Job, expression: Expression, arguments: Arguments) -> None:
    """Let an assignment that has come twice with stored operands take the shortest way."""
    job.runs += 1
    if job.runs > 1 and (prepared := job.device.programs.get(expression)):
        layouts = prepared.layouts(job.result, arguments)
        ready = prepared.program.ready(None, layouts)
        if ready.launcher and not ready.missing:
            job.ready = ready, layouts


def _meeting(arguments: Arguments, starts: Sequence[int], target: Source) -> int:
    """0 if no input meets the target, 1 if each that does is read just where it is, else -1."""
    buffer, offset, layout = target
    found = 0
    for start in starts:
        if arguments[start] is buffer:
            first, its_layout = arguments[start + 1], arguments[start + 2]
            if first == offset and same_elements(first, its_layout, offset, layout):
                found = 1
            elif may_share(first, its_layout, offset, layout):
                return -1
    return found


def release(
    device: Device, buffer: Buffer, target: Source | None = None, spared: ROCArray | None = None
) -> ROCArray | None:
    """Store the values that read the target's elements, or any of the buffer's.

    `spared` is returned instead, if it reads each of them just where it is. The caller holds
    `blocks.lock`.
    """
    recorded, kept, count, found = device.recorded, [], 0, None
    for reference in recorded:  # and those that other threads add meanwhile
        count += 1
        if (x := reference()) is None or (arguments := x._arguments) is None:
            continue
        if buffer in arguments:
            meeting = -1 if target is None else _meeting(arguments, x._expression.inputs, target)
            if meeting > 0 and x is spared:
                found = x
            elif meeting:
                store(x)
                continue
        kept.append(reference)
    recorded[:count] = kept
    if len(kept) > _MOST_KEPT:
        _store_oldest(device, spared)
    return found


def live(device: Device) -> Iterator[ROCArray]:
    """The arrays that are deferred now, oldest first."""
    for reference in device.recorded.copy():
        if (x := reference()) is not None and x._arguments is not None:
            yield x


def tidy(device: Device) -> None:
    with blocks.lock:
        recorded = device.recorded
        count = len(recorded)
        recorded[:count] = [
            each
            for each in recorded[:count]
            if (x := each()) is not None and x._arguments is not None
        ]
        if len(recorded) > LONG // 2:
            _store_oldest(device, None)


def _store_oldest(device: Device, spared: ROCArray | None) -> None:
    for reference in device.recorded[:-_MOST_KEPT]:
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
