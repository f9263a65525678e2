"""Who owns a piece of device memory, and where it goes when they have finished with it."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any, ClassVar, TypeAlias

from rocarray.interrupts import Finalizer
from rocarray.runtime.weak_list import WeakList

MIN_BLOCK = 512
#: An address, and the C function that puts this entry back on its free list.
Entry: TypeAlias = list[Any]
#: The profiles and captures that are open. While there are none, launches take a shortcut.
observers: list[object] = []


class Buffer(Finalizer):
    """Memory as arrays hold it. The last array to go takes the buffer with it."""

    __slots__ = ("__weakref__", "address", "home", "source")

    address: int
    #: Its free list; or its Block, once it has one.
    home: FreeList | Block
    #: Only in an element such as `x[2]`: the buffer that it was copied from.
    source: weakref.ref[Buffer]


class Arena(dict[int, "FreeList"]):
    """Free lists by size, whose blocks were last used in the order of one stream, or by one graph.

    Work on that stream can take such a block at once, since it is queued behind the earlier use.
    """

    __slots__ = ("capturing", "closed", "has_values", "of_graph", "reserved", "stream")
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, stream: int, *, of_graph: bool = False) -> None:
        self.stream = stream
        self.of_graph = of_graph
        #: False until a graph's first launch.
        self.has_values = not of_graph
        #: Whether the stream is being captured, and so cannot be waited for.
        self.capturing = False
        #: Whether the stream or graph is gone, and its work done.
        self.closed = False
        #: The bytes that it has from the device, in use or not.
        self.reserved = 0


class FreeList(list[Entry]):
    """The unused blocks of one size in one arena."""

    __slots__ = ("arena", "size", "visited")

    def __init__(self, arena: Arena, size: int) -> None:
        self.arena = arena
        self.size = size
        #: Unused blocks that other streams, or for None another library, may still be working on.
        self.visited: list[tuple[Entry, set[Arena | None]]] = []

    #: Pops an entry. Unlike a call, this lets no signal handler in before the entry has an owner.
    popped: Any = property(list.pop)

    def entry_for(self, address: int) -> Entry:
        entry: Entry = [address, None]
        entry[1] = MethodType(self.append, entry)
        return entry


class Block(Finalizer):
    """What is known of memory that more than arrays on one stream have an interest in.

    A buffer gets one on demand, and then reports its end here. The memory itself is freed with the
    block, which deferred expressions hold for as long as they may have to read it.
    """

    __slots__ = (
        *("__weakref__", "_ending", "_orphan", "address", "exposed", "home", "number"),
        *("read_only", "readers", "size", "stands_for", "visitors", "was_big_endian"),
    )

    #: The numbers of the blocks that no array refers to. While it is empty, nobody looks for any.
    orphans: ClassVar[set[int]] = set()
    _numbers = itertools.count()

    def __init__(self, address: int, size: int, home: FreeList | None) -> None:
        self.address = address
        self.size = size
        #: None for another library's memory.
        self.home = home
        self.number = number = next(self._numbers)
        #: The deferred expressions that read it.
        self.readers: WeakList[Any] = []
        #: Whether another library has its address, and may write it at any time.
        self.exposed = False
        #: Why it cannot be written, and what to do instead.
        self.read_only = ""
        #: The NumPy array that was copied here for want of a view of it.
        self.stands_for: weakref.ref[Any] | None = None
        #: Whether its elements came from the host in the other byte order.
        self.was_big_endian = False
        self.visitors: set[Arena | None] = set()
        self._ending = Finalizer()
        # In a reference cycle the block may end before its buffer, which must then add nothing.
        living = [number]
        self._ending.__del__ = MethodType(self.orphans.difference_update, map(list.pop, [living]))
        #: What its buffer calls at the end. Orphans as small as a scalar are not worth finding.
        self._orphan = MethodType(self.orphans.update, living if size > MIN_BLOCK else ())

    @property
    def orphaned(self) -> bool:
        return self.number in self.orphans

    @property
    def is_plain(self) -> bool:
        """Whether nothing but deferred expressions has an interest in it."""
        marked = self.read_only or self.stands_for or self.was_big_endian
        return not (self.exposed or self.visitors or marked)

    def new_buffer(self) -> Buffer:
        buffer = Buffer()
        buffer.address, buffer.home = self.address, self
        buffer.__del__ = self._orphan
        return buffer

    def visit(self, arena: Arena | None) -> None:
        """Note that another stream, or for None another library, uses it."""
        if not self.visitors and self.home is not None:
            entry = self.home.entry_for(self.address)
            self.__del__ = MethodType(self.home.visited.append, (entry, self.visitors))
        self.visitors.add(arena)


#: Guards blocks and the deferred expressions that read them. Never taken in a destructor.
lock = threading.RLock()


def block_of(buffer: Buffer) -> Block:
    if not isinstance(buffer.home, Block):
        with lock:
            if isinstance(home := buffer.home, FreeList):
                block = Block(buffer.address, home.size, home)
                buffer.home, buffer.__del__, block.__del__ = block, block._orphan, buffer.__del__
    assert isinstance(buffer.home, Block)
    return buffer.home


def arena_of(buffer: Buffer) -> Arena | None:
    """None for another library's memory."""
    home = buffer.home.home if isinstance(buffer.home, Block) else buffer.home
    return None if home is None else home.arena


class Capture:
    """What a graph must keep alive, collected while it is captured."""

    def __init__(self) -> None:
        #: Older memory that the graph uses.
        self.buffers: set[Buffer] = set()
        #: The other graphs whose results it reads.
        self.sources: set[Arena] = set()
        #: Each piece of work, which holds its kernel or plan.
        self.work: list[Callable[[], object]] = []
        self.nbytes = 0
        self.uses_handle = False
        #: Where its kernels flag bad indices; see primitives/index_faults.py.
        self.fault_logs: list[Any] = []
        #: What queues the graph's last work.
        self.endings: list[Callable[[], None]] = []
        #: What must run once, between the capture and the first launch.
        self.setups: list[Callable[[], None]] = []
        #: What raises the errors that its kernels have flagged, after a launch has finished.
        self.checks: list[Callable[[], None]] = []


class Queue:
    """A stream, as launches and the pool see it."""

    __slots__ = (
        "__weakref__",
        "arena",
        "blocking",
        "capture",
        "handle",
        "is_abandoned",
        "own_arena",
    )

    def __init__(self, arena: Arena, *, blocking: bool = True) -> None:
        self.handle = arena.stream
        #: Whether it and the default stream wait for each other.
        self.blocking = blocking
        #: Where new arrays come from: its own arena, or during a capture the graph's.
        self.arena = self.own_arena = arena
        self.capture: Capture | None = None
        #: Whether the `with Graph()` block that it served has been left.
        self.is_abandoned = False

    def may_follow(self, other: Queue) -> bool:
        """Whether its work may wait for `other`'s earlier work without any event."""
        return self is other or (self.blocking and other.blocking)


class CurrentQueue(threading.local):
    """Each thread's current stream on one device."""

    def __init__(self, default: Queue) -> None:
        self.queue = default
        #: Whether it is storing a value that was deferred earlier.
        self.is_storing = False
