"""Who owns a piece of device memory, and where it goes when they have finished with it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

from rocarray.runtime.weak_list import WeakList


class Home(Protocol):
    """What is told when memory is no longer needed."""

    def append(self, address: int, /) -> None: ...


class Buffer:
    """Memory as arrays hold it. The last array to go takes the buffer with it."""

    __slots__ = ("address", "home")

    address: int
    #: Its free list; or its Block, once it has one.
    home: Home

    def __del__(self) -> None:
        self.home.append(self.address)


class Arena(dict[int, "FreeList"]):
    """Free lists by size, whose blocks were last used in the order of one stream, or by one graph.

    Work on that stream can take such a block at once, since it is queued behind the earlier use.
    """

    __slots__ = ("capturing", "closed", "of_graph", "reserved", "stream")
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, stream: int, *, of_graph: bool = False) -> None:
        self.stream = stream
        self.of_graph = of_graph
        #: Whether the stream is being captured, and so cannot be waited for.
        self.capturing = False
        #: Whether the stream or graph is gone, and its work done.
        self.closed = False
        #: The bytes that it has from the device, in use or not.
        self.reserved = 0


class FreeList(list[int]):
    """The unused blocks of one size in one arena."""

    __slots__ = ("arena", "size", "visited")

    def __init__(self, arena: Arena, size: int) -> None:
        self.arena = arena
        self.size = size
        #: Unused blocks that other streams, or for None another library, may still be working on.
        self.visited: list[tuple[int, set[Arena | None]]] = []


class Block:
    """What is known of memory that more than arrays on one stream have an interest in.

    A buffer gets one on demand, and then reports its end here. The memory itself is freed with the
    block, which deferred expressions hold for as long as they may have to read it.
    """

    __slots__ = (
        *("__weakref__", "address", "exposed", "home"),
        *("orphaned", "read_only", "readers", "size", "visitors"),
    )

    #: The addresses of the orphaned blocks. While it is empty, nobody need look for any.
    orphans: ClassVar[set[int]] = set()

    def __init__(self, address: int, size: int, home: Home) -> None:
        self.address = address
        self.size = size
        self.home = home
        #: The deferred expressions that read it.
        self.readers: WeakList[Any] = []
        #: Whether no array refers to it any more.
        self.orphaned = False
        #: Whether another library has its address, and may write it at any time.
        self.exposed = False
        self.read_only = False
        self.visitors: set[Arena | None] = set()

    def append(self, _address: int, /) -> None:
        self.orphaned = True
        self.orphans.add(self.address)

    def __del__(self) -> None:
        self.orphans.discard(self.address)
        if self.visitors and isinstance(self.home, FreeList):
            self.home.visited.append((self.address, self.visitors))
        else:
            self.home.append(self.address)


#: Guards blocks and the deferred expressions that read them. Never taken in a destructor.
lock = threading.RLock()


def block_of(buffer: Buffer) -> Block:
    if not isinstance(buffer.home, Block):
        with lock:
            if isinstance(home := buffer.home, FreeList):
                buffer.home = Block(buffer.address, home.size, home)
    assert isinstance(buffer.home, Block)
    return buffer.home


def arena_of(buffer: Buffer) -> Arena | None:
    """None for another library's memory."""
    home = buffer.home.home if isinstance(buffer.home, Block) else buffer.home
    return home.arena if isinstance(home, FreeList) else None


def buffer_at(address: int, home: Home) -> Buffer:
    buffer = Buffer()
    buffer.address = address
    buffer.home = home
    return buffer


class Capture:
    """What a graph must keep alive, collected while it is captured."""

    def __init__(self) -> None:
        #: Older memory that the graph uses.
        self.buffers: set[Buffer] = set()
        #: Each piece of work, which holds its kernel or plan.
        self.work: list[Callable[[], object]] = []
        self.nbytes = 0
        self.uses_handle = False
        #: Where its kernels flag bad indices; see ops/index_faults.py.
        self.ledgers: list[Any] = []
        #: What queues the graph's last work.
        self.endings: list[Callable[[], None]] = []
        #: What must run once, between the capture and the first launch.
        self.setups: list[Callable[[], None]] = []
        #: What raises the errors that its kernels have flagged, after a launch has finished.
        self.checks: list[Callable[[], None]] = []


class Queue:
    """A stream, as launches and the pool see it."""

    __slots__ = ("__weakref__", "arena", "blocking", "capture", "handle", "own_arena")

    def __init__(self, arena: Arena, *, blocking: bool = True) -> None:
        self.handle = arena.stream
        #: Whether it and the default stream wait for each other.
        self.blocking = blocking
        #: Where new arrays come from: its own arena, or during a capture the graph's.
        self.arena = self.own_arena = arena
        self.capture: Capture | None = None

    def may_follow(self, other: Queue) -> bool:
        """Whether its work may wait for `other`'s earlier work without any event."""
        return self is other or (self.blocking and other.blocking)


class CurrentQueue(threading.local):
    """Each thread's current stream on one device."""

    def __init__(self, default: Queue) -> None:
        self.queue = default
