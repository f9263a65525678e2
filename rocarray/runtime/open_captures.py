"""The captures that have begun and not ended. One whose stream is dropped would never end."""

from __future__ import annotations

import functools
import gc
import itertools
import operator
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple

from rocarray import interrupts
from rocarray.backends.base import Backend
from rocarray.interrupts import Change, Steps
from rocarray.runtime import blocks
from rocarray.runtime.blocks import Arena, Capture, Queue, Token
from rocarray.runtime.pool import Pool


class CaptureError(RuntimeError):
    """Something was asked for that a graph cannot hold."""


class _Open(NamedTuple):
    queue: weakref.ref[Queue]
    own_arena: Arena
    pool: Pool
    #: None for a tape, of which the driver knows nothing.
    backend: Backend | None
    thread: int


#: By the arena of the graph.
_open: dict[Arena, _Open] = {}


def add(queue: Queue, arena: Arena, pool: Pool, backend: Backend) -> Steps:
    """The steps that make `queue` capture into `arena`."""
    entry = _Open(weakref.ref(queue), queue.own_arena, pool, backend, threading.get_ident())
    changes = [(queue, "arena", arena), (queue, "capture", Capture()), (queue, "token", Token())]
    return itertools.chain(
        interrupts.assignments([*changes, *_capturing(arena, entry, True)]),
        interrupts.call(operator.setitem, _open, arena, entry),
        interrupts.call(blocks.observers.append, arena),
    )


def around_tape(queue: Queue, pool: Pool) -> tuple[Callable[[], object], Callable[[], object]]:
    """C functions that send this thread's work to a tape's queue, and that undo it.

    Unlike a graph's capture, this keeps no other thread from waiting for the device.
    """
    key, current = Arena(queue.stream), pool.current
    entry = _Open(weakref.ref(queue), queue.own_arena, pool, None, threading.get_ident())
    opening = itertools.chain(
        interrupts.assignments([(current, "queue", queue)]),
        interrupts.call(operator.setitem, _open, key, entry),
        interrupts.call(blocks.observers.append, key),
    )
    closing = itertools.chain(
        interrupts.assignments([(current, "queue", current.queue), (queue.capture, "tape", None)]),
        interrupts.call(operator.delitem, _open, key),
        interrupts.call(blocks.observers.remove, key),
    )
    return interrupts.destructor(opening), interrupts.destructor(closing)


def remove(arena: Arena) -> None:
    entry = _open[arena]
    changes = _capturing(arena, entry, False)
    if (queue := entry.queue()) is not None:
        changes += [(queue, "arena", queue.own_arena), (queue, "capture", None)]
        changes.append((queue, "token", Token()))
    interrupts.atomically(
        interrupts.assignments(changes),
        interrupts.call(operator.delitem, _open, arena),
        interrupts.call(blocks.observers.remove, arena),
    )


def _capturing(arena: Arena, entry: _Open, value: bool) -> list[Change]:
    return [(arena, "capturing", value), (entry.own_arena, "capturing", value)]


def any_block(pool: Pool) -> bool:
    """Whether a capture keeps this pool's device from waiting."""
    if not _open:
        return False
    if pool.current.queue.tape:
        return True
    if pool.capturing:
        _discard_abandoned()
    return pool.capturing


def refuse_outside_work(operation: str, pool: Pool) -> None:
    """A thread that is capturing may start no work that its graph would miss."""
    if not _open or pool.current.queue.capture is not None or pool.current.is_storing:
        return
    if _is_this_threads():
        _discard_abandoned()
    if _is_this_threads():
        raise CaptureError(
            f"{operation}: this thread is capturing a graph on another stream or device, so this "
            "work would run now, and not at the graph's launches. Keep it on the captured stream "
            "(`with stream:`), or do it before or after the capture."
        )


def of_this_thread() -> Capture | None:
    """The capture that this thread has begun, on any device."""
    for each in list(_open.values()):
        queue = each.queue()
        if each.thread == threading.get_ident() and queue is not None and not queue.is_abandoned:
            return queue.capture
    return None


def _is_this_threads() -> bool:
    return threading.get_ident() in [each.thread for each in list(_open.values())]


def _discard_abandoned() -> None:
    gc.collect()
    with blocks.lock:
        for arena, each in list(_open.items()):
            if each.backend and ((queue := each.queue()) is None or queue.is_abandoned):
                remove(arena)
                each.pool.retire(functools.partial(setattr, arena, "closed", True))
                if handle := each.backend.queues.end_capture(arena.stream):
                    each.backend.queues.destroy_graph(handle)
