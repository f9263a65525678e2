"""A caching allocator. Drivers take up to milliseconds to allocate, and wait for the GPU to free.

A freed block goes back to the stream that allocated it, which can reuse it at once. If another
stream has used the block, the first one is made to wait for that stream before it does.
"""

from __future__ import annotations

import collections
import functools
import gc
import operator
import os
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple

from rocarray import interrupts
from rocarray.backends.base import Backend
from rocarray.backends.checking import sanitizing
from rocarray.backends.kinds import KINDS
from rocarray.runtime.blocks import (
    MIN_BLOCK,
    Arena,
    Buffer,
    Capture,
    CurrentQueue,
    Entry,
    FreeList,
    Queue,
    Token,
    WeakList,
    add_user,
    arena_of,
    notes_of,
)
from rocarray.runtime.held import Held

#: Size classes in each doubling, as a power of two. Sixteen waste at most 6%.
_CLASS_BITS = 4
#: Unused blocks may add up to this, or to the most that was ever in use, before they are freed.
_ALWAYS_KEPT = 256 << 20
_MAX_USERS = 16
#: The pools of the GPUs where waiting for one spoils the captures of all.
_linked_pools: WeakList[Pool] = []


class MemoryStats(NamedTuple):
    """A pool's bytes. `peak` is the most in use at any allocation from the device."""

    in_use: int
    cached: int
    peak: int
    limit: int | None


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} PiB"


@functools.lru_cache(maxsize=4096)
def _size_class(nbytes: int) -> int:
    step = max(MIN_BLOCK, 1 << max(0, nbytes.bit_length() - 1 - _CLASS_BITS))
    return -(-nbytes // step) * step


class Pool:
    """One device's memory. Reuse takes no lock: a list's `pop` and `append` are atomic."""

    def __init__(self, device_name: str, backend: Backend) -> None:
        self.limit: int | None = None
        #: Called before the pool grows, with the bytes, or None if it has run out.
        self.relieve: Callable[[int | None], None] = lambda _nbytes: None
        self._device_name = device_name
        self._backend = backend
        self._arenas: list[Arena] = []
        self._retired: collections.deque[Callable[[], object]] = collections.deque()
        self._peak = 0
        self._lock = threading.RLock()
        #: Exact sizes, never reused, let a memory checker see every overrun.
        self.is_exact = os.environ.get("ROCARRAY_POOL") == "0" or (
            device_name.startswith("cpu") and sanitizing()
        )
        #: The size of the block that holds so many bytes.
        self.size_class: Callable[[int], int] = int if self.is_exact else _size_class
        self.held = Held()
        self.default_queue = Queue(self.new_arena(0), self.held)
        self.current = CurrentQueue(self.default_queue)
        #: Every stream that is still in use.
        self.queues: WeakList[Queue] = [weakref.ref(self.default_queue)]
        kind = KINDS.get(device_name.partition(":")[0])
        self._waits_for_all = kind is not None and kind.wait_spoils_all_captures
        if self._waits_for_all:
            _linked_pools.append(weakref.ref(self))

    def new_arena(self, stream: int, *, of_graph: bool = False) -> Arena:
        arena = Arena(stream, of_graph=of_graph)
        with self._lock:
            self._arenas.append(arena)
        return arena

    @property
    def capturing(self) -> bool:
        """Whether some stream is being captured. Waiting for the device would spoil that."""
        pools = filter(None, map(operator.call, _linked_pools)) if self._waits_for_all else [self]
        return any(arena.capturing for pool in pools for arena in pool._arenas)

    def take(self, size: int, operation: str) -> Buffer:
        """A block of `size`, which `size_class` gave, for work on the current stream."""
        queue, buffer = self.current.queue, Buffer()
        # `new_buffer`, written out
        buffer.job = buffer.notes = buffer.identity = buffer.owner = None
        buffer.depth, buffer.readers, buffer.token = 0, [], queue.token
        try:
            buffer.free_list = free_list = queue.arena[size]
            buffer.address, buffer.__del__ = free_list.popped
        except (KeyError, IndexError):
            pass
        else:
            return buffer
        buffer.free_list, (buffer.address, buffer.__del__) = self._find(size, operation)
        return buffer

    def give_memory(self, buffer: Buffer, size: int, operation: str) -> None:
        """`take`, for a buffer that has none yet."""
        try:
            buffer.free_list = free_list = self.current.queue.arena[size]
            buffer.address, buffer.__del__ = free_list.popped
        except (KeyError, IndexError):
            pass
        else:
            return
        free_list, entry = self._find(size, operation)
        if buffer.address:  # the search for room has stored its value
            free_list.append(entry)
        else:
            buffer.free_list, (buffer.address, buffer.__del__) = free_list, entry

    def note_use(self, buffer: Buffer, *, reads: bool = True) -> None:
        """Record that work on the current stream is about to use a buffer that has its memory."""
        queue, arena = self.current.queue, arena_of(buffer)
        if queue.capture is not None and queue.tape:
            if buffer.token is not queue.token:
                queue.tape.meet(buffer)
        elif arena is not queue.arena:
            if queue.capture is not None:
                _note_captured(buffer, queue.capture, reads)
            else:
                _note_shared(buffer, queue, reads)
        if (reads or arena is queue.arena) and not (buffer.notes and buffer.notes.is_exposed):
            buffer.token = queue.token

    def note_wait(self, waited: Queue | None) -> None:
        """Other streams may now rely on the work so far of `waited`, or of every stream."""
        for reference in self.queues:
            if (queue := reference()) and (waited is None or waited.may_follow(queue)):
                queue.token = Token()

    def _find(self, size: int, operation: str) -> tuple[FreeList, Entry]:
        arena = self.current.queue.arena
        if size == 0:
            return FreeList(arena, 0), [0, int]
        self.sweep()
        for urgent in (False, True):
            if urgent:
                gc.collect()  # arrays in reference cycles hold memory that nobody can reach
            if not self.capturing:  # storing a value may wait for another stream
                self.relieve(None if urgent else size)
            with self._lock:
                # Exact blocks wait under a key that `take` never asks for.
                free_list = arena.setdefault(
                    -size if self.is_exact else size, FreeList(arena, size)
                )
                entry = self._reuse(free_list) or self._grow(free_list, urgent)
            if entry:
                return free_list, entry
        raise MemoryError(self._explain(size, operation))

    def _reuse(self, free_list: FreeList) -> Entry | None:
        if self.is_exact:
            return None
        if free_list.shared and not self.capturing:
            entry, users = free_list.shared.pop()
            try:
                self._order_after(free_list.arena, users)
            except BaseException:
                free_list.shared.append((entry, users))
                raise
            return entry
        return _pop(free_list)

    def _order_after(self, arena: Arena, users: set[Arena | None]) -> None:
        for user in users:
            if user is None:
                self.wait()
            elif not user.closed:
                self.order_streams(user.stream, arena.stream)

    def wait(self) -> None:
        """Wait for all the work that was launched."""
        if self.held.records:
            self.held.start()
        self._backend.synchronize()

    def order_streams(self, first: int, then: int) -> None:
        """Make the later work of the stream `then` wait for the work so far of `first`."""
        self.held.start()
        queues = self._backend.queues
        event = queues.create_event(timed=False)
        try:
            queues.record_event(event, first)
            queues.await_event(then, event)
        finally:
            queues.destroy_event(event)

    def _grow(self, free_list: FreeList, urgent: bool) -> Entry | None:
        too_much = self.is_exact or self.stats().cached > max(_ALWAYS_KEPT, self._peak)
        if urgent or too_much:
            self.release()
        reserved = sum(arena.reserved for arena in self._arenas)
        if reserved + free_list.size > (2**62 if self.limit is None else self.limit):
            return None
        address = self._backend.allocate(free_list.size)
        if not address:
            return None
        free_list.arena.reserved += free_list.size
        self._peak = max(self._peak, self.stats().in_use)
        return free_list.entry_for(address)

    def _explain(self, size: int, operation: str) -> str:
        free, total = self._backend.memory_info()
        limit = "" if self.limit is None else f" under a limit of {format_bytes(self.limit)}"
        return (
            f"{operation}: {self._device_name} has no room for {format_bytes(size)}. Arrays hold "
            f"{format_bytes(self.stats().in_use)}{limit}, and the device has {format_bytes(free)} "
            f"free of {format_bytes(total)}. Delete arrays, or work in smaller pieces."
        )

    def retire(self, destroy: Callable[[], object]) -> None:
        """Have `destroy` called when the device is idle."""
        self._retired.append(destroy)

    def retire_after(self, owner: object, destroy: Callable[[], object]) -> None:
        """`retire`, once `owner` is destroyed."""
        interrupts.finalize(owner, interrupts.call(self._retired.append, destroy))

    def sweep(self) -> None:
        """Destroy what was retired, and free the unused blocks of streams and graphs that ended."""
        with self._lock:
            if self.capturing:
                return
            if due := len(self._retired):
                self.wait()
                for _ in range(due):
                    self._retired.popleft()()
            if closed := [arena for arena in self._arenas if arena.closed]:
                self._free(closed)
                self._arenas = [each for each in self._arenas if each.reserved or not each.closed]

    def release(self) -> int:
        """Give the unused blocks back to the device, except graphs'. Returns their bytes."""
        with self._lock:
            if self.capturing:
                return 0
            before = self.stats().cached
            self.sweep()
            self._free([arena for arena in self._arenas if not _holds_graph(arena)])
            return max(0, before - self.stats().cached)

    def _free(self, arenas: list[Arena]) -> None:
        unused: list[tuple[FreeList, Entry, set[Arena | None]]] = []
        for free_list in (free_list for arena in arenas for free_list in list(arena.values())):
            while free_list.shared:
                unused.append((free_list, *free_list.shared.pop()))
            while entry := _pop(free_list):
                unused.append((free_list, entry, set()))
        try:
            if unused:
                self.wait()
            while unused:
                free_list, (address, _), _ = unused.pop()
                free_list.arena.reserved -= free_list.size
                self._backend.free(address)
        finally:
            for free_list, entry, users in unused:
                free_list.shared.append((entry, users))

    def stats(self) -> MemoryStats:
        arenas = list(self._arenas)
        free_lists = [
            free_list
            for each in arenas
            if not _holds_graph(each)
            for free_list in list(each.values())
        ]
        cached = sum(
            free_list.size * (len(free_list) + len(free_list.shared)) for free_list in free_lists
        )
        reserved = sum(arena.reserved for arena in arenas)
        return MemoryStats(reserved - cached, cached, self._peak, self.limit)

    def reset_peak(self) -> None:
        self._peak = self.stats().in_use

    def after_fork(self, *, keep_blocks: bool) -> None:
        """Drop what a child cannot use: a lock that may be held, and a GPU's addresses."""
        self._lock = threading.RLock()
        self.held.after_fork()
        if not keep_blocks:
            self.forget_blocks()

    def forget_blocks(self) -> None:
        """Have every later request ask the device."""
        self.held.records.clear()
        for arena in self._arenas:
            arena.clear()


def _note_captured(buffer: Buffer, capture: Capture, reads: bool) -> None:
    arena = arena_of(buffer)
    if arena is not None and arena.of_graph:
        capture.sources.update([arena] if reads else [])
    elif hasattr(buffer, "element_of"):
        raise RuntimeError(
            "an element such as x[0] that was taken before the capture keeps its value, so the "
            "graph would not follow x. Use the view x[0, ...] to follow it, or xp.array(s) for an "
            "array of the element's own."
        )
    capture.buffers.add(buffer)


def _note_shared(buffer: Buffer, queue: Queue, reads: bool) -> None:
    arena = arena_of(buffer)
    if arena is not None and arena.of_graph and arena.capturing:
        raise RuntimeError(
            "an array that was made in a capture that has not ended has no value yet, so another "
            "stream cannot use it; keep a graph's work on the stream that is captured"
        )
    if reads and arena is not None and not arena.has_values:
        raise RuntimeError(
            "an array that was made in a capture has no value until its graph has run; call "
            "graph.launch() first. One that was made in a call of a jitted function that raised "
            "never has one."
        )
    add_user(buffer, queue.arena)
    if len(users := notes_of(buffer).users) > _MAX_USERS:
        users -= {each for each in list(users) if each is not None and each.closed}


def _pop(free_list: FreeList) -> Entry | None:
    try:
        entry: Entry = free_list.popped
    except IndexError:
        return None
    return entry


def _holds_graph(arena: Arena) -> bool:
    return arena.of_graph and not arena.closed
