"""What the shared GPU code needs from a vendor's runtime."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, Protocol

Direction = Literal["upload", "download", "within"]


class GpuInfo(NamedTuple):
    """What the driver says of a GPU before it is opened."""

    model: str
    #: As the driver spells it, with any features.
    arch: str
    compute_units: int
    integrated: bool
    memory_bytes: int


class QueueCalls(NamedTuple):
    """A vendor's functions, which take the same arguments and flags in HIP and CUDA."""

    #: The vendor's name for each function that `GpuQueues` calls.
    names: Mapping[str, str]
    #: `call(name, *arguments)` gives the results, and raises DeviceError.
    call: Callable[..., Any]
    #: `is_ready(name, handle)`, for the queries that may answer "not ready".
    is_ready: Callable[[str, int], bool]
    #: The capture mode that allows allocating memory and loading kernels.
    relaxed_capture: Any


def function_names(prefix: str, **renamed: str) -> dict[str, str]:
    """`QueueCalls.names` for a vendor's prefix, with the functions that it spells otherwise."""
    functions = (
        *("StreamCreate", "StreamDestroy", "StreamQuery", "StreamWaitEvent"),
        *("EventCreate", "EventDestroy", "EventRecord", "EventSynchronize", "EventQuery"),
        *("EventElapsedTime", "StreamBeginCapture", "StreamEndCapture"),
        *("GraphInstantiate", "GraphDestroy", "GraphLaunch", "GraphExecDestroy"),
    )
    return {name: prefix + renamed.get(name, name) for name in functions}


class Driver(Protocol):
    """A vendor's runtime. Calls act on the calling thread's current GPU and raise DeviceError."""

    #: The vendor's own launch function, called with no wrapper:
    #: `(function, *grid, *block, shared_bytes, stream, 0, extra) -> (status,)`.
    launch: Callable[..., tuple[int]]
    launch_name: str
    #: The value that ends an `extra` list.
    extra_end: int
    #: The free bytes in which a library can safely start. None if setting one up needs no care.
    handle_room: int | None

    @property
    def plain_launch(self) -> Callable[..., int]:
        """`launch` through ctypes, which gives a bare status.

        The bindings make theirs in Python, where a signal handler may raise with the kernel queued.
        """

    def check(self, call: str, status: int) -> None: ...
    def is_lost(self) -> bool:
        """Whether even a harmless call is now refused, as after a kernel's fault."""

    def forget_error(self) -> None:
        """Clear what the runtime remembers of a failure, where another library would find it."""

    def device_count(self) -> int: ...
    def describe(self, index: int) -> GpuInfo: ...
    def enter(self, index: int) -> int | None:
        """Make a GPU current. Returns what `leave` needs, or None if nothing is to be undone."""

    def leave(self, previous: int) -> None: ...
    def allocate(self, nbytes: int) -> int | None: ...
    def allocate_pinned(self, nbytes: int) -> int | None:
        """Page-locked memory of the host, or None if there is not enough."""

    def free_pinned(self, address: int) -> None: ...
    def is_pinned(self, host: int) -> bool:
        """Whether some library has locked the page at this address of the host."""

    def free(self, address: int) -> None: ...
    def holder(self, address: int) -> int | None:
        """The index of the GPU whose memory holds `address`. No GPU need be current."""

    def memory_info(self) -> tuple[int, int]: ...
    def room_for_libraries(self) -> int:
        """The free bytes that the vendor's own allocations can have. Arrays may have more."""

    def copy(self, to: int, source: int, nbytes: int, way: Direction, stream: int) -> None: ...
    def copy_peer(
        self, to: int, index: int, source: int, source_index: int, nbytes: int, stream: int
    ) -> None: ...
    def load(self, binary: bytes) -> Any: ...
    def unload(self, module: Any) -> None: ...
    def function(self, module: Any, symbol: str) -> Any: ...
    def attribute(self, function: Any, number: int) -> int: ...
    def allow_shared(self, function: Any, nbytes: int) -> None:
        """Let a function be launched with that much dynamic shared memory."""

    def address_of(self, module: Any, symbol: str) -> int: ...
    def wrap_extra(self, address: int) -> Any:
        """The `extra` list at `address`, in the form that `launch` takes fastest."""

    def finish_stream(self, stream: int) -> None: ...
    def synchronize(self) -> None: ...
    def queue_calls(self) -> QueueCalls: ...
