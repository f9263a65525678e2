"""`launch`, by which arrays reach kernels and libraries as addresses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from sys import getrefcount
from typing import Any, TypeVar

from rocarray.core import addresses, hazards, schedule, small
from rocarray.core.addresses import Plan
from rocarray.core.array import ROCArray
from rocarray.ir.kernel import Launch
from rocarray.runtime import blocks, open_captures, tracing
from rocarray.runtime.blocks import observers
from rocarray.runtime.device import Device

__all__ = ["Plan", "launch", "once", "planned"]

_T = TypeVar("_T")


def launch(
    plan: Plan, reads: Sequence[ROCArray | None], writes: Sequence[ROCArray | None], *numbers: Any
) -> None:
    """Call `plan`, after the deferred work that it depends on or would spoil. None is a null.

    An array that is both read and written is listed among `writes` alone.
    """
    first = writes[0] if writes else reads[0] if reads else None
    token = None if first is None else first._device.current.queue.token
    found = None if token is None else addresses.of_ready(reads, token)
    unready = [x for x in reads if x is not None] if found is None else []
    if unready and (deferred := [x._memory for x in unready if x._buffer.job is not None]):
        with blocks.lock:
            schedule.store_all(deferred)
    for x in writes:
        if x is not None:
            if x._arguments is not None:
                small.store(x)
            device, buffer = x._device, x._memory
            if buffer.job is not None or buffer.token is not device.current.queue.token:
                hazards.admit(device, buffer, reads=False)
            # If only x, a variable and the argument refer to it, nothing deferred reads it.
            if getrefcount(x._memory) > 3 and (buffer.readers or device.recorded):
                hazards.release(device, buffer, x._offset, x._layout)
            buffer.facts = None
    for x in unready:
        if x._memory.token is not x._device.current.queue.token:
            hazards.admit(x._device, x._memory)
    if observers:
        if tracing.traces:
            tracing.before_launch(reads, writes)
        if _is_taped(plan, reads, writes, numbers):
            return
    plan(*addresses.of(writes), *(found or addresses.of(reads)), *numbers)
    for x in writes:  # another thread may have read a page meanwhile
        if x is not None:
            x._memory.facts = None
            if x._memory.notes is not None:
                unready.append(x)
    if unready:
        hazards.start_if_shared(unready[0]._device, unready)


def _is_taped(
    plan: Plan,
    reads: Sequence[ROCArray | None],
    writes: Sequence[ROCArray | None],
    numbers: Sequence[Any],
) -> bool:
    """Hand the call to the tape that this thread is recording, if there is one."""
    capture = open_captures.of_this_thread()
    tape = capture and capture.tape
    if not tape or tape.device.pool.current.queue is not tape.queue:
        return False
    sources = [None if x is None else (x._buffer, x._offset, x._layout) for x in (*writes, *reads)]
    tape.add(plan, sources, len(writes), numbers)
    return True


def once(device: Device, make: Callable[..., _T], *given: Hashable) -> _T:
    """`make(device, *given)`, which is kept among the device's plans."""
    key = (make, given)
    found: _T | None = device.plans.get(key)
    return device.remember(key, make(device, *given)) if found is None else found


def planned(device: Device, planner: Callable[..., Launch], *given: Hashable) -> Plan:
    """`once`, for the launch `planner(target, *given)`."""
    key = (planned, planner, given)
    found: Plan | None = device.plans.get(key)
    return found or device.remember(key, device.prepare(planner(device.target, *given)))
