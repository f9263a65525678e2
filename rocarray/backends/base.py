"""What the runtime needs from a device."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from rocarray.ir.convolution import Convolution
from rocarray.ir.dtypes import DType
from rocarray.ir.fft import Transform
from rocarray.ir.gemm import Gemm
from rocarray.ir.kernel import CompileOptions, Grid, Launch
from rocarray.ir.target import Target

#: Starts a prepared launch: `launcher(stream, *per_call_arguments, then=())`. The steps in `then`
#: are taken if and only if the kernel is queued, whatever a signal handler raises.
Launcher: TypeAlias = Callable[..., None]
#: Starts a user's kernel: `launcher(stream, grid, block, shared_bytes, packed_arguments)`.
RawLauncher: TypeAlias = Callable[[int, Grid, Grid, int, bytes], None]
MAX_READ_BYTES = 4096
#: CuPy's names for a function's attributes, in the order of both vendors' enumerations.
ATTRIBUTES = (
    "max_threads_per_block",
    "shared_size_bytes",
    "const_size_bytes",
    "local_size_bytes",
    "num_regs",
)


class Compiler(Protocol):
    """Turns kernel source into a binary for one target."""

    target: Target
    #: The binary's file extension.
    suffix: str
    #: Everything but the source that shapes the binary: compiler, version, options.
    identity: str

    def compile(self, source: str) -> bytes:
        """The binary. Raises CompileError with the compiler's log."""

    def compile_raw(
        self, source: str, options: CompileOptions, names: Sequence[str]
    ) -> tuple[bytes, list[str]]:
        """The binary of a user's source, and the symbol that launches each of the C++ `names`."""


class Module(Protocol):
    """A loaded binary. It is unloaded when neither it nor a launcher of it is referenced."""

    def launcher(self, launch: Launch) -> Launcher:
        """Do all the work of `launch` that need not be repeated on each call."""

    def raw_launcher(self, symbol: str, name: str) -> RawLauncher:
        """What starts a user's kernel, which errors call `name`."""

    def attributes(self, symbol: str) -> dict[str, int]:
        """What the driver says of a kernel, under the names in `ATTRIBUTES`."""

    def address_of(self, symbol: str) -> int:
        """Where a `__device__` or `__constant__` variable lies."""


class Blas(Protocol):
    """A vendor's matrix product."""

    name: str

    def __hash__(self) -> int: ...

    def supports(self, dtype: DType) -> bool: ...

    def gemm(self, call: Gemm) -> Callable[..., None]:
        """What makes the call, given the addresses of C, A and B, and the stream."""


class FftPlan(Protocol):
    """A transform that is ready to run. Work that it has queued may outlive it."""

    #: The working memory that each run needs.
    work_bytes: int

    def run(self, out: int, source: int, work: int, inverse: bool, stream: int) -> None:
        """A complex transform may have `out == source`. The real kinds have one direction each."""


class Fft(Protocol):
    """A vendor's Fourier transforms."""

    name: str
    #: Whether "complex" and "from_real" transforms leave their input as it was.
    keeps_input: bool

    def plan(self, transform: Transform) -> FftPlan: ...

    def release(self) -> None:
        """Drop the cached plans."""


class Solver(Protocol):
    """A vendor's LAPACK. gpu/solver.py lists the routines, and names the `values` of each."""

    name: str

    def has(self, routine: str, dtype: DType) -> bool: ...

    def provider(self, routine: str) -> str:
        """The name of the library that holds the routine."""

    def workspace(self, routine: str, dtype: DType, values: Mapping[str, Any]) -> dict[str, int]:
        """The further values that a call needs, among them any `device_bytes` and `host_bytes`."""

    def call(self, routine: str, dtype: DType, values: Mapping[str, Any], stream: int) -> None: ...


class ConvolutionPlan(Protocol):
    """A convolution of row-major arrays that is ready to run."""

    #: The working memory that each run needs.
    work_bytes: int

    def run(self, out: int, first: int, second: int, work: int, stream: int) -> None:
        """On the call's `operands`. DeviceError means that the library refused after all."""


class Convolver(Protocol):
    """A vendor's convolutions."""

    name: str

    def solutions(self, call: Convolution) -> list[int]:
        """The numbers of its ways to compute it, the one that it expects to be fastest first."""

    def plan(self, call: Convolution, solution: int | None = None) -> ConvolutionPlan | None:
        """By that solution, or else by the first that works. None if the library refuses."""


class Queues(Protocol):
    """Streams, events and graphs. `finish_*` makes the host wait; `await_event`, a stream."""

    def create_stream(self, non_blocking: bool) -> int: ...
    def destroy_stream(self, stream: int, /) -> None: ...
    def finish_stream(self, stream: int, /) -> None: ...
    def stream_is_done(self, stream: int, /) -> bool: ...
    def create_event(self, blocking: bool = False, timed: bool = True) -> int: ...
    def destroy_event(self, event: int, /) -> None: ...
    def destroy_event_after(self, owner: object, event: int, /) -> None:
        """Destroy it some time after `owner` has gone."""

    def record_event(self, event: int, stream: int, /) -> None: ...
    def await_event(self, stream: int, event: int, /) -> None: ...
    def finish_event(self, event: int, /) -> None: ...
    def event_is_done(self, event: int, /) -> bool: ...
    def seconds_between(self, start: int, end: int, /) -> float: ...
    def begin_capture(self, stream: int, /) -> None: ...
    def end_capture(self, stream: int, /) -> int | None:
        """A graph that is ready to launch; None on the cpu, where the work itself is repeated."""

    def launch_graph(self, graph: int, stream: int, /) -> None: ...
    def destroy_graph(self, graph: int, /) -> None: ...


class Backend(Protocol):
    """One device. Addresses, streams and events are plain integers; stream 0 is the default."""

    #: The product's name, such as "AMD Radeon RX 7900 XTX".
    model: str
    compute_units: int
    compiler: Compiler
    queues: Queues

    def allocate(self, nbytes: int) -> int | None:
        """Memory aligned to 256 bytes, or None if there is not enough."""

    def free(self, address: int) -> None:
        """Return memory, after any work that still uses it."""

    def memory_info(self) -> tuple[int, int]:
        """Free and total bytes."""

    def upload(self, address: int, host: int, nbytes: int, stream: int, /) -> None:
        """Copy from the host. The host's memory can be reused on return."""

    def download(self, host: int, address: int, nbytes: int, stream: int, /) -> None:
        """Copy to the host, and wait."""

    def read(self, address: int, nbytes: int, stream: int, /) -> bytes:
        """The fastest `download` of a number, or of anything up to `MAX_READ_BYTES`."""

    def write(self, address: int, data: bytes, stream: int, /) -> None:
        """The fastest `upload` of up to `MAX_READ_BYTES`."""

    def receive(self, fill: Callable[[int], int | None], nbytes: int, /) -> bytes | None:
        """A number that a kernel stores straight in the host's memory, which spares a copy.

        `fill(address)` queues the kernel and gives its stream. None if either declines.
        """

    def allocate_pinned(self, nbytes: int, /) -> Any:
        """A page-locked buffer that frees itself, or None if there is not enough."""

    def start_upload(self, address: int, host: int, nbytes: int, stream: int, /) -> None:
        """`upload` from such a buffer, without waiting."""

    def start_download(self, host: int, address: int, nbytes: int, stream: int, /) -> None:
        """`download` to such a buffer, without waiting."""

    def copy(self, address: int, source: int, nbytes: int, stream: int, /) -> None:
        """Copy within the device."""

    def copy_from_peer(
        self, address: int, peer: Backend, source: int, nbytes: int, stream: int
    ) -> bool:
        """Copy from another device, and wait. False if that must go through the host."""

    def load(self, binary: bytes) -> Module: ...

    def synchronize(self) -> None:
        """Wait for all of the device's work."""

    def blas(self) -> Blas | None:
        """The vendor's BLAS, loaded on first use; None where it is missing or unusable."""

    def fft(self) -> Fft:
        """The vendor's FFT, loaded on first use. DeviceUnavailableError says why there is none."""

    def solver(self) -> Solver | None:
        """Like `fft`, for LAPACK. None where the memory is the host's, and NumPy's serves."""

    def convolver(self) -> Convolver | None:
        """Like `blas`, for convolutions."""

    def features(self) -> dict[str, bool]:
        """Whether each vendor library is usable."""
