"""What must happen before memory is read or written: storing values, and minding other streams."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Sequence
from sys import getrefcount

from rocarray import interrupts
from rocarray.core import addresses, nodes, policy, schedule, small, small_writes
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Job, Map, copy_job
from rocarray.core.row_statements import RowStatement
from rocarray.core.statements import Shared, Statement
from rocarray.ir.layout import Layout, layout_of, may_share, same_elements
from rocarray.runtime import blocks
from rocarray.runtime.blocks import Buffer, Source, observers
from rocarray.runtime.device import Device


def force(buffer: Buffer) -> None:
    """Give a buffer its memory, with the work that fills it queued."""
    with blocks.lock:
        if buffer.job is not None:
            schedule.store(buffer)


def admit(device: Device, buffer: Buffer, *, reads: bool = True) -> bool:
    """Let the current stream use a buffer. Returns whether another library can write it."""
    if buffer.job is not None:
        force(buffer)
    device.pool.note_use(buffer, reads=reads)
    return buffer.notes is not None and buffer.notes.is_exposed


def start_if_shared(device: Device, arrays: Iterable[ROCArray | None]) -> None:
    """Follows a launch. Another library knows nothing of launches that are held."""
    for x in arrays if device.pool.held.records else ():
        notes = x is not None and x._arguments is None and x._memory.notes
        if notes and notes.is_exposed:
            device.pool.held.start()


def release(device: Device, buffer: Buffer, offset: int = 0, layout: Layout | None = None) -> None:
    """Store every value that depends on these elements of a stored buffer, or on any."""
    with blocks.lock:
        if device.recorded:
            small_writes.release(
                device, buffer, None if layout is None else (buffer, offset, layout)
            )
        if buffer.readers and (found := nodes.dependents(buffer, offset, layout)):
            schedule.store_all(found)


def is_element(x: ROCArray) -> bool:
    """Whether x is a scalar such as `y[2]`, and an array still stands for y's memory."""
    identity = getattr(x._buffer, "element_of", None) if x._layout.is_scalar else None
    with blocks.lock:
        return identity is not None and nodes.is_named(identity[0])


def why_read_only(x: ROCArray) -> str:
    """What keeps x from being written, and the way forward. Empty if nothing does."""
    layout, notes = x._layout, x._buffer.notes
    if layout.repeats:
        return (
            f"of shape {x.shape} is a broadcast view or overlapping windows, whose elements share "
            "memory and so are read-only; write to a copy of it"
        )
    if layout.is_scalar and is_element(x):
        return (
            "is an element such as x[i], which is a copy, so the write would not reach x; assign "
            "to x[i], or take the view x[i, ...]"
        )
    if notes is None:
        return ""
    if notes.stands_for and notes.stands_for() is not None:
        return (
            "stands for a view of a NumPy array, which the write would not reach; write to that "
            "array, or convert it first with rocarray.asarray"
        )
    return notes.read_only


def require_writable(operation: str, x: ROCArray) -> None:
    if reason := why_read_only(x):
        raise ValueError(f"{operation}: the destination {reason}")


def distance(first: Source, second: Source) -> int | None:
    """The bytes from one's first element to the other's, if the two can lie in the same memory."""
    if first[0] is second[0]:
        return second[1] - first[1]
    # Another library may have lent the same memory twice, or lent ours back.
    is_shared = all(each[0].notes and each[0].notes.is_exposed for each in (first, second))
    return addresses.distance(first, second) if is_shared else None


def can_replace(job: Job, arrays: Sequence[ROCArray]) -> bool:
    """Whether the first array may come to stand for a new buffer, which takes over its memory.

    No view, graph or library may know its buffer, and the job must be free to wait.
    """
    x, queue = arrays[0], job.device.pool.current.queue
    for each in arrays:
        notes, depth = each._buffer.notes, each._buffer.depth
        if (notes and (each is x or notes.is_exposed)) or depth >= policy.settings.max_depth:
            return False
    layout = job.result
    if x._offset or layout.low or layout.high != layout.nbytes or layout.repeats:
        return False
    if (own := x._buffer.job) is not None:
        if x._buffer.token is not queue.token or own.result.nbytes != layout.nbytes:
            return False
    elif (
        (free_list := x._buffer.free_list) is None
        or free_list.arena is not queue.arena
        or free_list.size != job.block_size
        or (queue.capture is not None and x._buffer.token is not queue.token)
    ):
        return False
    edges = nodes.readers_of(x._buffer)[1]
    return getrefcount(x._buffer) - 2 == edges


def replace(x: ROCArray, result: ROCArray) -> None:
    """Let x stand for the buffer of `result`."""
    buffer, reference = result._buffer, weakref.ref(result._buffer)
    if (identity := x._buffer.identity) is not None:
        identity[0], buffer.identity = reference, identity
    x._buffer = buffer


def assign(job: Job, arrays: Sequence[ROCArray], numbers: tuple[float, ...]) -> None:
    """Store a job's value in the first array, with the deferred values of the others inside it."""
    out, device, operands = arrays[0], job.device, arrays[1:]
    if out._arguments is not None:
        small.store(out)
    buffer, layout, queue = out._memory, out._layout, device.current.queue
    if buffer.notes is not None or layout.is_scalar or not layout.is_unrepeated:
        require_writable(job.name, out)
    if buffer.job is not None or buffer.token is not queue.token:
        admit(device, buffer, reads=False)
    target = (buffer, out._offset, layout)
    if (
        job.form.is_copy
        and (x := operands[0])._memory is buffer
        and x._offset == out._offset
        and x._layout is layout
    ):
        return  # the second half of `x[i] += y`
    if not layout.size:
        return
    with blocks.lock:
        buffer.facts = None
        is_small = job.size < device.small_size and not (observers and queue.tape)
        is_read = buffer.readers and nodes.readers_of(buffer)[1]
        if is_small and not is_read and small_writes.assign(job, queue, target, operands, numbers):
            return
        inputs = []
        for x in operands:
            if x._buffer.token is not queue.token:
                admit(device, x._memory)
            inputs.append((x._memory, x._offset, x._layout))
        if device.recorded:
            small_writes.release(device, buffer, target)
        try:
            _assign(job, target, inputs, numbers, schedule.USUAL)
        except MemoryError as error:
            interrupts.pass_on(error)
            _assign(job, target, inputs, numbers, schedule.FRUGAL)


def _assign(
    job: Job,
    target: Source,
    inputs: list[Source],
    numbers: Sequence[float],
    manner: schedule.Manner,
) -> None:
    while True:
        statement = Statement(job, manner.store_inside, manner.takes_rows)
        statement.visit(job, inputs, numbers)
        is_whole = statement.frame is None and not statement.is_void
        if statement.frame is not None:
            statement = RowStatement(job, manner.store_inside, statement.frame)
            is_whole = statement.gather(inputs, numbers)
        if is_whole and _try_assignment(statement, target, inputs, numbers, manner):
            return
        manner = manner.after(statement)


def _try_assignment(
    statement: Statement,
    target: Source,
    inputs: list[Source],
    numbers: Sequence[float],
    manner: schedule.Manner,
) -> bool:
    """Queue the kernel, or else store something that is in its way and return False."""
    job, buffer, is_frugal = statement.job, target[0], manner.is_frugal
    overwritten, is_in_step = _overwritten(statement, target)
    kept: list[Shared] = []
    replaced = None
    if statement.shared or buffer.readers:
        operands = [source[0] for source in inputs]
        if any(node.job is None for node in statement.shared):
            return False
        if buffer.readers and not _release_others(statement, target, operands):
            return False
        needed = []
        if overwritten:
            reads = statement.joined().reads
            needed = [
                each.node
                for each in statement.shared.values()
                if each.outside > 0 and reads(each) & overwritten
            ]
            if not is_in_step and needed:
                schedule.store_all(needed[:1])
                return False
            if (
                job.form.is_copy
                and operands[0] in needed
                and operands[0].job.map_shape == job.shape
            ):
                needed.remove(replaced := operands[0])
        if not schedule.choose_kept(statement, kept, needed, operands, is_frugal):
            return False
    if not is_in_step:
        _assign_through_copy(job, target, inputs, numbers)
        return True

    device, results, sources = job.device, [], [target]
    for shared in kept:
        results.append(node := shared.node)
        sources.append((node, 0, node.job.result))
    sources += statement.leaves
    program = statement.joined().program(tuple([each.number for each in kept]) if kept else ())
    ready = statement.ready(program, tuple(map(schedule.layout_of_source, sources)), is_frugal)
    if ready is None:
        return False
    steps: interrupts.Steps = ()
    if results:
        for node in results:
            if node.job is not None and not addresses.has_memory(node):
                device.pool.give_memory(node, node.job.block_size, node.job.name)
        steps = schedule.stored_steps(results)
    if replaced is not None and replaced.job is not None and replaced not in results:
        steps = itertools.chain(steps, _as_copy(replaced, target, ready.is_one_pass))
    addresses.run(ready, device.pool.current.queue, sources, statement.numbers, steps)
    return True


def _overwritten(statement: Statement, target: Source) -> tuple[int, bool]:
    """A bit for each leaf that the write changes, and whether each is read just where it is."""
    buffer, offset, layout = target
    bits, is_in_step = 0, True
    for leaf, number in statement.leaves.items():
        if leaf[0] is buffer:
            start = leaf[1]
        elif buffer.notes is not None and (apart := distance(target, leaf)) is not None:
            start = offset + apart
        else:
            continue
        if start == offset and same_elements(start, leaf[2], offset, layout):
            bits |= 1 << ~number
        elif may_share(start, leaf[2], offset, layout):
            bits, is_in_step = bits | 1 << ~number, False
    return bits, is_in_step


def _release_others(statement: Statement, target: Source, operands: list[Buffer]) -> bool:
    """Store the values outside the statement that the write would change. True if none."""
    edges = nodes.readers_of(target[0])[1]
    if not edges:
        return True
    if not statement.has_views and edges == statement.uses(target[0]) - operands.count(target[0]):
        return True
    found = [node for node in nodes.dependents(*target) if node not in statement.shared]
    schedule.store_all(found)
    return not found


def _as_copy(node: Buffer, target: Source, is_one_pass: bool) -> interrupts.Steps:
    """The steps by which a value that overwrote its own input comes to be a copy of the result."""
    copy = copy_job("copy", node.job.device, node.job.result)
    target[0].readers.append(reference := weakref.ref(node))
    if not is_one_pass:  # the search for working memory may store it first
        node.queue.deferred.append(reference)
    changes = [(node, "job", copy), (node, "inputs", [target]), (node, "numbers", ())]
    return interrupts.assignments(changes)


def _assign_through_copy(
    job: Job, target: Source, inputs: list[Source], numbers: Sequence[float]
) -> None:
    """For inputs that overlap the result, and are not read just where it is written."""
    device, dtype = job.device, job.result.dtype
    layout = layout_of(dtype, job.shape)
    whole = (device.pool.take(device.pool.size_class(layout.nbytes), job.name), 0, layout)
    copy = copy_job(job.name, device, job.result)
    _assign(Map(job.name, device, job.form, layout), whole, inputs, numbers, schedule.USUAL)
    _assign(copy, target, [whole], (), schedule.USUAL)
