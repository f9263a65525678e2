"""The lower half of `launch`: where buffers become addresses. Their hazards are settled by then."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from sys import getrefcount
from typing import Any, TypeAlias

from rocarray.core.array import ROCArray
from rocarray.core.jobs import Job
from rocarray.interrupts import Steps
from rocarray.ir.layout import Layout
from rocarray.runtime.blocks import Buffer, Queue, Source, observers
from rocarray.runtime.bundles import Send
from rocarray.runtime.device import Device

#: Queues work, given the addresses that it writes, then those that it reads, then its numbers.
Plan: TypeAlias = Callable[..., object]

#: A plan's arguments, given the result's buffer, offset and layout, and an expression's arguments.
Values: TypeAlias = Callable[[Buffer, int, Layout, Any], tuple[float, ...]]

_new = object.__new__


class Ready:
    """Generated work for given layouts. Its plan also takes `constants` and `then`."""

    __slots__ = ("constants", "is_one_pass", "layouts", "missing", "plan", "send")

    def __init__(
        self,
        plan: Plan,
        constants: tuple[float, ...] = (),
        layouts: Sequence[Layout] = (),
        is_one_pass: bool = True,
    ) -> None:
        self.plan = plan
        self.constants = constants
        #: What a general kernel, whose plan does not know, reads and writes.
        self.layouts = layouts
        #: The plan without its checks for profiles and graphs, if it is a single launch.
        self.send: Send | None = getattr(plan, "send", None)
        #: Whether each element of its inputs is read before any result's is written in its place.
        self.is_one_pass = is_one_pass
        #: The kernel that this stands in for, if any; see programs.py.
        self.missing: Any = None

    def start(self, *values: float, then: Steps = ()) -> None:
        if observers and self.layouts:
            self.plan(*values, *self.constants, then=then, nbytes=moved_bytes(self.layouts))
        else:
            self.plan(*values, *self.constants, then=then)


def moved_bytes(layouts: Sequence[Layout]) -> int:
    return sum([min(each.nbytes, each.high - each.low) for each in layouts])


def of_ready(arrays: Sequence[ROCArray | None], token: object) -> list[int] | None:
    """Their addresses, if all are stored, and free to read on the stream that has this token."""
    found = [
        0 if x is None else x._memory.address + x._offset
        for x in arrays
        if x is None
        or (x._arguments is None and x._memory.token is token and x._memory.job is None)
    ]
    return found if len(found) == len(arrays) else None


def of(arrays: Sequence[ROCArray | None]) -> list[int]:
    return [0 if x is None else x._memory.address + x._offset for x in arrays]


def read(device: Device, buffer: Buffer, offset: int, nbytes: int) -> bytes:
    return device.backend.read(buffer.address + offset, nbytes, device.current.queue.handle)


def write(device: Device, buffer: Buffer, data: bytes) -> None:
    """Fill a new buffer."""
    device.backend.write(buffer.address, data, device.current.queue.handle)


def call_on(plan: Plan, result: Buffer, sources: Sequence[Source]) -> None:
    """For a node's own plan."""
    if observers and (tape := result.queue.tape):
        tape.add(plan, [(result, 0, result.job.result), *sources], 1, ())
    else:
        plan(result.address, *[buffer.address + offset for buffer, offset, _ in sources])


def run(
    ready: Ready, queue: Queue, sources: Collection[Source], numbers: Sequence[float], then: Steps
) -> None:
    """Queue generated work on the current stream. `sources` is the results, then the inputs."""
    if observers and (tape := queue.tape):
        tape.add_generated(ready, sources, numbers, then)
    else:
        run_values(ready, queue, [*[each[0].address + each[1] for each in sources], *numbers], then)


def run_values(ready: Ready, queue: Queue, values: Sequence[float], then: Steps) -> None:
    if observers or ready.send is None:
        ready.start(*values, then=then)
    else:
        ready.send(queue, (*values, *ready.constants), then)


def values_for(starts: Sequence[int], length: int, *, for_vectors: bool = False) -> Values:
    """For flat arguments of that length, in which these places start an input.

    `for_vectors` adds the constants of the general kernel for one axis.
    """
    places = sorted(set(range(length)).difference(*(range(at, at + 3) for at in starts)))
    parts = [f"a[{at}].address + a[{at + 1}]" for at in starts] + [f"a[{at}]" for at in places]
    if for_vectors:
        parts += ["layout.step", *(f"a[{at + 2}].step" for at in starts), "layout.size"]
    source = f"lambda out, offset, layout, a: (out.address + offset, {', '.join(parts)})"
    values: Values = eval(source)
    return values


def run_alone(
    job: Job, queue: Queue, arrays: Sequence[ROCArray], numbers: Sequence[float]
) -> ROCArray | None:
    """The shortest way to run a job that has its `ready`. None if an input needs more care."""
    token, ready, values = queue.token, job.ready, []
    for x in arrays:
        buffer = x._memory
        if x._arguments is not None or buffer.job is not None or buffer.token is not token:
            return None
        values.append(buffer.address + x._offset)
    buffer = Buffer()
    try:
        buffer.free_list = free_list = queue.arena[job.block_size]
        buffer.address, buffer.__del__ = free_list.popped
    except (KeyError, IndexError):
        return None
    buffer.job = buffer.notes = buffer.identity = buffer.owner = None
    buffer.depth, buffer.readers, buffer.token = 0, [], token
    out = _new(ROCArray)
    out._device, out._layout, out._offset = job.device, job.result, 0
    out._memory, out._arguments = buffer, None
    ready.send(queue, (buffer.address, *values, *numbers, *ready.constants))
    return out


def assign_alone(job: Job, arrays: Sequence[ROCArray], numbers: Sequence[float]) -> bool:
    """`run_alone` for an assignment, if nothing that is deferred can read its destination."""
    device, out = job.device, arrays[0]
    queue, target = device.current.queue, out._memory
    if observers or out._arguments is not None or target.readers or target.notes:
        return False
    if device.recorded and getrefcount(out._memory) > 3:  # its own, a variable's, the argument's
        return False
    token, (ready, layouts) = queue.token, job.ready
    values: list[int] = []
    for x in arrays:
        buffer = x._memory
        if x._arguments is not None or buffer.job is not None or buffer.token is not token:
            return False
        if (buffer is target and x is not out) or x._layout is not layouts[len(values)]:
            return False
        values.append(buffer.address + x._offset)
    target.facts = None
    ready.send(queue, (*values, *numbers, *ready.constants))
    target.facts = None  # another thread may have read a page meanwhile
    return True


def scratch(device: Device, nbytes: int, operation: str) -> tuple[Buffer, int]:
    """Working memory for a plan, and its address. It may be dropped once the work is queued."""
    buffer = device.pool.take(device.pool.size_class(nbytes), operation)
    return buffer, buffer.address


def has_memory(node: Buffer) -> bool:
    return bool(node.address)


def handing_over(dead: Buffer, node: Buffer) -> Steps:
    """The steps that give one buffer's memory to another."""
    changes = [(node, name, getattr(dead, name)) for name in ("address", "free_list", "__del__")]
    return itertools.starmap(setattr, [*changes, (dead, "__del__", int)])


def distance(first: Source, second: Source) -> int:
    """The bytes from one's first element to the other's, whichever buffers hold them."""
    return second[0].address + second[1] - first[0].address - first[1]
