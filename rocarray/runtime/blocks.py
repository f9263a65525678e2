"""Buffers, the free lists that their memory returns to, and the streams that use them."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, TypeAlias, TypeVar

from rocarray.interrupts import Finalizer
from rocarray.ir.layout import Layout
from rocarray.runtime.held import Held

_T = TypeVar("_T")

MIN_BLOCK = 512
#: In order of addition. Any thread may append at any time, but shortening one takes `lock`.
WeakList: TypeAlias = list[weakref.ref[_T]]
#: An address, and the C function that puts this entry back on its free list.
Entry: TypeAlias = list[Any]
#: The profiles, captures and traces that are open. While there are none, launches take a shortcut.
observers: list[object] = []


#: Elements of a buffer: it, the bytes from its start to the first of them, and their layout.
Source: TypeAlias = "tuple[Buffer, int, Layout]"


class Buffer(Finalizer):
    """What an array and its views share: memory, or the deferred operation that is to fill some.

    Arrays and the inputs of deferred operations refer to it. The last to go frees the memory.
    """

    __slots__ = (
        *("__weakref__", "address", "depth", "element_of", "facts", "free_list", "identity"),
        *("inputs", "job", "notes", "numbers", "owner", "queue", "readers", "runs", "token"),
    )

    #: 0 until it has memory.
    address: int
    #: Where that memory returns to. None for another library's.
    free_list: FreeList | None
    #: The deferred operations that read it, among others that have since run.
    readers: WeakList[Buffer]
    #: While this is a queue's token, work on that queue may use it with no further checks.
    token: object
    notes: Notes | None
    #: Holds a weak reference to it, or to the buffer that has taken its place in its array.
    identity: list[weakref.ref[Buffer]] | None
    #: Once it has had a view: weakly the array that was there first, with its layout and offset.
    owner: tuple[weakref.ref[Any], Layout, int] | None
    #: Only in an element such as `x[2]`: the identity of the buffer that it was taken from.
    element_of: list[weakref.ref[Buffer]]
    #: What the host has learned of its elements since they were written, if set; see core/facts.py.
    facts: dict[Any, Any] | None

    #: The deferred operation, a `Job` of core/jobs.py. None once the value is stored.
    job: Any
    #: The longest chain of deferred operations that ends in it.
    depth: int
    #: The rest holds only while there is a job. `queue` is the Queue that it was recorded on.
    inputs: Sequence[Source]
    numbers: Sequence[float]
    queue: Any
    #: How many kernels have computed it on the way to something else.
    runs: int


def new_buffer(token: object) -> Buffer:
    """One with no memory yet, and no deferred operation."""
    buffer = Buffer()
    buffer.address = buffer.depth = 0
    buffer.job = buffer.notes = buffer.identity = buffer.owner = None
    buffer.readers, buffer.token = [], token
    return buffer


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

    __slots__ = ("arena", "shared", "size")

    def __init__(self, arena: Arena, size: int) -> None:
        self.arena = arena
        self.size = size
        #: Unused blocks that other streams, or for None another library, may still be working on.
        self.shared: list[tuple[Entry, set[Arena | None]]] = []

    #: Pops an entry. Unlike a call, this lets no signal handler in before the entry has an owner.
    popped: Any = property(list.pop)

    def entry_for(self, address: int) -> Entry:
        entry: Entry = [address, None]
        entry[1] = MethodType(self.append, entry)
        return entry


class Notes:
    """What is known of the few buffers that more than arrays on one stream have an interest in."""

    #: Whether another library has its address, and may write it at any time.
    is_exposed = False
    #: Why it cannot be written, and what to do instead.
    read_only = ""
    #: The NumPy array that was copied here for want of a view of it.
    stands_for: weakref.ref[Any] | None = None
    #: Whether its elements came from the host in the other byte order.
    was_big_endian = False

    def __init__(self) -> None:
        #: The other streams that have used it; None stands for another library.
        self.users: set[Arena | None] = set()


#: Guards deferred operations once they are recorded. Never taken in a destructor.
lock = threading.RLock()


def notes_of(buffer: Buffer) -> Notes:
    with lock:
        buffer.notes = notes = buffer.notes or Notes()
    return notes


def identity_of(buffer: Buffer) -> list[weakref.ref[Buffer]]:
    if buffer.identity is None:
        buffer.identity = [weakref.ref(buffer)]
    return buffer.identity


def add_user(buffer: Buffer, arena: Arena | None) -> None:
    """Note that another stream, or for None another library, uses a buffer's memory."""
    users, free = notes_of(buffer).users, buffer.free_list
    if not users and free is not None:
        buffer.__del__ = MethodType(free.shared.append, (free.entry_for(buffer.address), users))
    users.add(arena)


def arena_of(buffer: Buffer) -> Arena | None:
    """Of a buffer that has its memory. None for another library's."""
    return None if buffer.free_list is None else buffer.free_list.arena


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
        #: What queues work ahead of each launch, on its stream.
        self.preludes: list[Callable[[], None]] = []
        #: What raises the errors that its kernels have flagged, after a launch has finished.
        self.checks: list[Callable[[], None]] = []
        #: The `Tape` of core/tape.py that keeps the launches, if the driver is not to see them.
        self.tape: Any = None


class Token:
    """Stands for a stream from one synchronization to the next."""

    __slots__ = ("used",)

    def __init__(self) -> None:
        #: What a small deferred value holds instead, once an operation has taken it in.
        self.used = object()


class Queue:
    """A stream, as launches and the pool see it."""

    __slots__ = (
        *("__weakref__", "arena", "blocking", "capture", "deferred", "held", "is_abandoned"),
        *("left_deferred", "own_arena", "reductions", "stream", "summaries", "token"),
    )

    def __init__(self, arena: Arena, held: Held, *, blocking: bool = True) -> None:
        self.stream, self.held = arena.stream, held
        #: Whether it and the default stream wait for each other.
        self.blocking = blocking
        #: Where new arrays come from: its own arena, or during a capture the graph's.
        self.arena = self.own_arena = arena
        self.capture: Capture | None = None
        #: Whether the `with Graph()` block that it served has been left.
        self.is_abandoned = False
        #: The operations that were deferred on it, and those that a synchronization has left so.
        self.deferred: WeakList[Buffer] = []
        self.left_deferred: WeakList[Buffer] = []
        #: The latest of them that are far smaller than a deferred input; see core/backlog.py.
        self.summaries: WeakList[Buffer] = []
        #: Those that reduce. While there are none, no statement looks for rows.
        self.reductions: WeakList[Buffer] = []
        #: Replaced when a capture begins or ends, and when other streams may rely on its work.
        self.token = Token()

    @property
    def tape(self) -> Any:
        """What records its launches for `jit`, or None."""
        return self.capture and self.capture.tape

    @property
    def handle(self) -> int:
        """What to give the driver, which now has all the work that came before."""
        if self.held.records:
            self.held.start()
        return self.stream

    def may_follow(self, other: Queue) -> bool:
        """Whether its work may wait for `other`'s earlier work without any event."""
        return self is other or (self.blocking and other.blocking)


class CurrentQueue(threading.local):
    """Each thread's current stream on one device."""

    def __init__(self, default: Queue) -> None:
        self.queue = default
        #: Whether it is storing a value that was deferred earlier.
        self.is_storing = False
