"""Writing small arrays, with a deferred value computed straight into its destination."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.core import nodes, small
from rocarray.core.array import ROCArray
from rocarray.core.expressions import Arguments, Expression, copy_of
from rocarray.core.jobs import Job
from rocarray.interrupts import Steps
from rocarray.ir.layout import Layout, may_share, same_elements
from rocarray.runtime import blocks
from rocarray.runtime.blocks import Buffer, Queue, Source
from rocarray.runtime.device import Device

_VALUE = ("_expression", "_arguments", "_memory", "_queue")
_NONE: Steps = ()


def write(device: Device, buffer: Buffer, offset: int, layout: Layout, x: ROCArray) -> bool:
    """Assign x to elements of its shape and dtype, as `bind` would. False if it takes more.

    No profile or capture may be open. A large x is stored, or else it takes more.
    """
    given = x._layout
    if given.dtype is not layout.dtype or given.shape != layout.shape or buffer.notes is not None:
        return False
    if not (layout.size and device.small_size and (layout.is_unrepeated or not layout.repeats)):
        return False
    if x._memory is buffer and x._offset == offset and given is layout:
        return True  # the second half of `y[key] += z`
    queue = device.current.queue
    with blocks.lock:
        token, arguments, mark = queue.token, x._arguments, x._memory
        if buffer.token is not token or buffer.job is not None:
            return False
        if arguments is None:
            if mark.token is not token or mark.job is not None:
                return False
            expression, arguments = copy_of(layout.dtype), (mark, x._offset, given)
        elif mark is token or mark is token.used:
            expression = x._expression
        else:
            return False
        if buffer.readers and nodes.readers_of(buffer)[1]:
            return False
        target, steps = (buffer, offset, layout), _NONE
        if buffer in arguments:
            # One thread reads all that a single element needs before it writes.
            is_checked = layout.size > 1 or expression.is_copy
            meeting = _meeting(arguments, expression.inputs, target) if is_checked else 1
            if meeting < 0:
                if x._arguments is None:
                    return False
                small.store(x)
                return write(device, buffer, offset, layout, x)
            if meeting and expression.is_copy:
                return True
            if meeting:  # the write changes its inputs, so it comes to be a copy of the result
                copy = (copy_of(layout.dtype), target, token, queue)
                steps = map(setattr, (x, x, x, x), _VALUE, copy)
        if x._memory is token and not expression.is_copy:
            x._memory = token.used  # from here on, no other thread takes it in
        if device.recorded:
            release(device, buffer, target, x)
        buffer.facts = None
        prepared = device.programs.get(expression) if layout.ndim < 2 else None
        if prepared and (send := prepared.for_vectors.get(layout.size.bit_length())):
            send(queue, prepared.vector_values(buffer, offset, layout, arguments), steps)
        else:
            small.run(device, queue, expression, arguments, buffer, offset, layout, steps)
    return True


def assign(
    job: Job, queue: Queue, target: Source, arrays: Sequence[ROCArray], numbers: Arguments
) -> bool:
    """Store a job's value in elements that no node reads. False if the graph must take it.

    The caller holds `blocks.lock`.
    """
    device, (buffer, offset, layout) = job.device, target
    for x in arrays:
        if x._memory is buffer and _meeting((buffer, x._offset, x._layout), (0,), target) < 0:
            return False
    if device.recorded:
        release(device, buffer, target)
    if (joined := small.join(job, arrays, queue)) is None:
        return False
    expression, arguments = joined[0], joined[1] + numbers
    small.run(device, queue, expression, arguments, buffer, offset, layout, ())
    if expression.operations == 1 and job.ready is None and not layout.is_scalar:
        _note_alone(job, expression, arguments)
    return True


def _note_alone(job: Job, expression: Expression, arguments: Arguments) -> None:
    """Let an assignment that has come twice with stored operands take the shortest way."""
    job.runs += 1
    if job.runs > 1 and (prepared := job.device.programs.get(expression)):
        layouts = prepared.layouts(job.result, arguments)
        ready = prepared.program.ready(None, layouts)
        if ready.send and not ready.missing:
            job.ready = ready, layouts


def _meeting(arguments: Arguments, starts: Sequence[int], target: Source) -> int:
    """0 if no input meets the target, 1 if each that does is read just where it is, else -1."""
    buffer, offset, layout = target
    found, low, high = 0, offset + layout.low, offset + layout.high
    for start in starts:
        if arguments[start] is buffer:
            first, other = arguments[start + 1], arguments[start + 2]
            if first == offset and (other is layout or same_elements(first, other, first, layout)):
                found = 1
            elif (
                first + other.low < high
                and low < first + other.high
                and may_share(first, other, offset, layout)
            ):
                return -1
    return found


def release(
    device: Device, buffer: Buffer, target: Source | None = None, spared: ROCArray | None = None
) -> None:
    """Store the values that read the target's elements, or any of the buffer's, except `spared`.

    The caller holds `blocks.lock`.
    """
    recorded, kept, count = device.recorded, [], 0
    for reference in recorded:  # and those that other threads add meanwhile
        count += 1
        if (x := reference()) is None or (arguments := x._arguments) is None:
            continue
        if (
            x is not spared
            and buffer in arguments
            and (target is None or _meeting(arguments, x._expression.inputs, target))
        ):
            small.store(x)
        else:
            kept.append(reference)
    recorded[:count] = kept
    if len(kept) > small.MOST_KEPT:
        small.store_oldest(device, spared)
