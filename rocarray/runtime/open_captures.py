"""The captures that have begun and not ended. One whose stream is dropped would never end."""

from __future__ import annotations

import functools
import gc
import weakref
from typing import NamedTuple

from rocarray.backends.base import Backend
from rocarray.runtime.blocks import Arena, Queue, lock
from rocarray.runtime.pool import Pool


class _Open(NamedTuple):
    queue: weakref.ref[Queue]
    own_arena: Arena
    pool: Pool
    backend: Backend


#: By the arena of the graph.
_open: dict[Arena, _Open] = {}


def add(queue: Queue, pool: Pool, backend: Backend) -> None:
    queue.arena.capturing = queue.own_arena.capturing = True
    _open[queue.arena] = _Open(weakref.ref(queue), queue.own_arena, pool, backend)


def remove(arena: Arena) -> None:
    arena.capturing = _open.pop(arena).own_arena.capturing = False


def any_block(pool: Pool) -> bool:
    """Whether a capture keeps this pool's device from waiting. Abandoned ones are discarded."""
    if not pool.capturing:
        return False
    gc.collect()
    with lock:
        for arena, each in list(_open.items()):
            if each.queue() is None:
                remove(arena)
                each.pool.retire(functools.partial(setattr, arena, "closed", True))
                if handle := each.backend.queues.end_capture(arena.stream):
                    each.backend.queues.destroy_graph(handle)
    return pool.capturing
