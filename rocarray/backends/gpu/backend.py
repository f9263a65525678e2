"""The logic that the hip and cuda back ends share, over a thin binding of either driver."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import threading
from collections.abc import Callable
from itertools import starmap
from typing import Any, Literal, NamedTuple, Protocol

from rocarray import interrupts
from rocarray.backends.base import Backend, Blas, Compiler, Convolver, Launcher, Queues, RawLauncher
from rocarray.backends.errors import DeviceError, DeviceUnavailableError
from rocarray.backends.gpu.blas import BlasLibrary, GpuBlas
from rocarray.backends.gpu.context import GpuContext, captured, refuse_after_fork
from rocarray.backends.gpu.fft import FftLibrary, GpuFft
from rocarray.backends.gpu.queues import GpuQueues, QueueCalls
from rocarray.backends.gpu.solver import GpuSolver, SolverLibrary
from rocarray.interrupts import Steps
from rocarray.ir.kernel import MAX_ARGUMENT_BYTES, Grid, Launch

Direction = Literal["upload", "download", "within"]
#: CuPy's names for a function's attributes, in the order of both vendors' enumerations.
ATTRIBUTES = (
    "max_threads_per_block",
    "shared_size_bytes",
    "const_size_bytes",
    "local_size_bytes",
    "num_regs",
)


class GpuInfo(NamedTuple):
    """What the driver says of a GPU before it is opened."""

    model: str
    #: As the driver spells it, with any features.
    arch: str
    compute_units: int
    integrated: bool
    memory_bytes: int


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
    def compiler(self, info: GpuInfo) -> Compiler: ...
    def blas_library(self, info: GpuInfo) -> BlasLibrary: ...
    def fft_library(self) -> FftLibrary: ...
    def solver_library(self, info: GpuInfo) -> SolverLibrary: ...
    def convolver(self, backend: GpuBackend) -> Convolver | None: ...
    def enter(self, index: int) -> int | None:
        """Make a GPU current. Returns what `leave` needs, or None if nothing is to be undone."""

    def leave(self, previous: int) -> None: ...
    def allocate(self, nbytes: int) -> int | None: ...
    def free(self, address: int) -> None: ...
    def holder(self, address: int) -> int | None:
        """The index of the GPU whose memory holds `address`. No GPU need be current."""

    def memory_info(self) -> tuple[int, int]: ...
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

    def synchronize(self) -> None: ...
    def queue_calls(self) -> QueueCalls: ...


class GpuBackend:
    """One GPU. See `Backend` for the methods."""

    def __init__(self, driver: Driver, index: int) -> None:
        self.info = info = driver.describe(index)
        self.driver = driver
        self.index = index
        self.model = info.model
        self.compute_units = info.compute_units
        self.compiler = driver.compiler(info)
        self.context = GpuContext(driver, index)
        self.current = self.context.current
        self.queues: Queues = GpuQueues(driver.queue_calls(), self.context)
        #: With one GPU, nobody can make another one current behind our back.
        self.alone = driver.device_count() == 1

    def allocate(self, nbytes: int) -> int | None:
        with self.current() as driver:
            return driver.allocate(nbytes)

    def free(self, address: int) -> None:
        self.context.release(functools.partial(self.driver.free, address))

    def memory_info(self) -> tuple[int, int]:
        with self.current() as driver:
            return driver.memory_info()

    def upload(self, address: int, host: int, nbytes: int, stream: int) -> None:
        self._copy_and_wait(address, host, nbytes, "upload", stream)

    def download(self, host: int, address: int, nbytes: int, stream: int) -> None:
        self._copy_and_wait(host, address, nbytes, "download", stream)

    def _copy_and_wait(
        self, to: int, source: int, nbytes: int, way: Direction, stream: int
    ) -> None:
        with self.current() as driver:
            self._finish(stream, driver.copy, to, source, nbytes, way)

    def _finish(self, stream: int, copy: Callable[..., None], *arguments: object) -> None:
        try:
            copy(*arguments, stream)
            self.queues.finish_stream(stream)
        except BaseException:
            # The caller is about to drop memory that the copy may still use.
            with contextlib.suppress(DeviceError):
                self.queues.finish_stream(stream)
            raise

    def copy(self, address: int, source: int, nbytes: int, stream: int) -> None:
        with self.current() as driver:
            driver.copy(address, source, nbytes, "within", stream)

    def copy_from_peer(
        self, address: int, peer: Backend, source: int, nbytes: int, stream: int
    ) -> bool:
        if not isinstance(peer, GpuBackend) or peer.driver is not self.driver:
            return False
        if captured:  # waiting for the whole peer would spoil the capture
            return False
        peer.synchronize()
        with self.current() as driver:
            self._finish(stream, driver.copy_peer, address, self.index, source, peer.index, nbytes)
        return True

    def load(self, binary: bytes) -> GpuModule:
        self.context.catch_up()
        return GpuModule(self, binary)

    def synchronize(self) -> None:
        self.context.catch_up()
        with self.current() as driver:
            driver.synchronize()

    @functools.cached_property
    def _blas(self) -> Blas | None:
        try:
            return GpuBlas(self.driver.blas_library(self.info), self.context)
        except DeviceUnavailableError:
            return None

    def blas(self) -> Blas | None:
        try:
            return self._blas
        except MemoryError as error:
            interrupts.pass_on(error)
            return None  # not remembered: there may be room for its workspace next time

    @functools.cached_property
    def _fft(self) -> GpuFft:
        return GpuFft(self.driver.fft_library(), self.context)

    def fft(self) -> GpuFft:
        return self._fft

    def _has_fft(self) -> bool:
        try:
            return self._fft.works()
        except DeviceUnavailableError:
            return False

    @functools.cached_property
    def _solver(self) -> GpuSolver:
        return GpuSolver(self.driver.solver_library(self.info), self.context)

    def solver(self) -> GpuSolver:
        return self._solver

    def _has_solver(self) -> bool:
        try:
            self.solver()
        except (DeviceUnavailableError, DeviceError, MemoryError) as error:
            interrupts.pass_on(error)
            return False
        return True

    @functools.cached_property
    def _convolver(self) -> Convolver | None:
        try:
            return self.driver.convolver(self)
        except (DeviceUnavailableError, DeviceError):
            return None

    def convolver(self) -> Convolver | None:
        try:
            return self._convolver
        except MemoryError as error:
            interrupts.pass_on(error)
            return None  # not remembered, as for the BLAS

    def features(self) -> dict[str, bool]:
        return {
            "blas": self.blas() is not None,
            "fft": self._has_fft(),
            "solver": self._has_solver(),
            "convolution": self.convolver() is not None,
        }


class GpuModule:
    """A binary loaded on one GPU."""

    def __init__(self, backend: GpuBackend, binary: bytes) -> None:
        self.backend = backend
        with backend.current() as driver:
            self.handle = driver.load(binary)
        self.functions: dict[str, Any] = {}
        # HIP may read the image until the first launch, so the finalizer holds it.
        unload = functools.partial(_unload, driver, self.handle, binary)
        backend.context.release_after(self, unload, when_idle=True)

    def _function(self, symbol: str) -> Any:
        if symbol not in self.functions:
            with self.backend.current() as driver:
                self.functions[symbol] = driver.function(self.handle, symbol)
        return self.functions[symbol]

    def launcher(self, launch: Launch) -> Launcher:
        backend = self.backend
        driver = backend.driver
        kernel = launch.kernel
        function = self._function(kernel.symbol)

        packer, packed = launch.prepack()
        arguments = ctypes.create_string_buffer(packed, len(packed))
        words = _extra_list(driver, arguments)
        extra = driver.wrap_extra(ctypes.addressof(words))

        x, y, z = launch.grid
        threads, pack_into, start = kernel.threads, packer.pack_into, driver.launch
        alone, index, process = backend.alone, backend.index, backend.context.process
        # The driver reads `arguments` with the GIL released.
        lock = threading.Lock()

        shape = (ctypes.c_void_p(int(function)), x, y, z, threads, 1, 1, 0)

        def start_then(stream: int | None, then: Steps) -> Any:
            call = (*shape, stream and ctypes.c_void_p(stream), None, words)
            return interrupts.atomically(starmap(driver.plain_launch, (call,)), then)

        def launcher(handle: int, *values: float, then: Steps = ()) -> None:
            stream = handle or None  # the bindings convert None faster than 0
            with lock:
                pack_into(arguments, 0, *values)
                # A thread's first CUDA launch is refused for want of a context, and repeated.
                if alone and not (
                    start_then(stream, then)
                    if then
                    else start(function, x, y, z, threads, 1, 1, 0, stream, 0, extra)[0]
                ):
                    return
                # `backend.current()` written out: as a context manager it costs more than the rest.
                if os.getpid() != process:
                    refuse_after_fork()
                previous = None
                try:
                    if alone:
                        driver.forget_error()
                    previous = driver.enter(index)
                    if status := start_then(stream, then):
                        driver.check(_launching(driver, kernel.name), status)
                except DeviceError as error:
                    backend.context.diagnose(error)
                    raise
                finally:
                    if previous is not None:
                        backend.context.leave(previous)

        launcher.__dict__["keeps_alive"] = self, words
        return launcher

    def raw_launcher(self, symbol: str, name: str) -> RawLauncher:
        backend, function, lock = self.backend, self._function(symbol), threading.Lock()
        driver = backend.driver
        arguments = ctypes.create_string_buffer(MAX_ARGUMENT_BYTES)
        words = _extra_list(driver, arguments)
        listed = driver.wrap_extra(ctypes.addressof(words))
        allowed, process = 0, backend.context.process

        def launcher(handle: int, grid: Grid, block: Grid, shared: int, packed: bytes) -> None:
            nonlocal allowed
            call = (function, *grid, *block, shared, handle or None, 0, listed if packed else 0)
            if os.getpid() != process:
                refuse_after_fork()
            with lock:
                arguments.raw, words[5] = packed, len(packed)
                if backend.alone and shared <= allowed and not driver.launch(*call)[0]:
                    return
                with backend.current():
                    if backend.alone:
                        driver.forget_error()
                    if shared > allowed:
                        driver.allow_shared(function, shared)
                        allowed = shared
                    (status,) = driver.launch(*call)
                    if status:
                        self._refuse(symbol, name, math.prod(block), status)

        return launcher

    def _refuse(self, symbol: str, name: str, threads: int, status: int) -> None:
        driver = self.backend.driver
        try:
            driver.check(_launching(driver, name), status)
        except DeviceError:
            with contextlib.suppress(DeviceError):
                if threads > (most := self.attributes(symbol)["max_threads_per_block"]):
                    raise ValueError(
                        f"{name}: its __launch_bounds__ or its registers allow {most} threads in "
                        f"a block, not {threads}"
                    ) from None
            raise

    def attributes(self, symbol: str) -> dict[str, int]:
        function = self._function(symbol)
        with self.backend.current() as driver:
            return {name: driver.attribute(function, at) for at, name in enumerate(ATTRIBUTES)}

    def address_of(self, symbol: str) -> int:
        with self.backend.current() as driver:
            return driver.address_of(self.handle, symbol)


def _extra_list(driver: Driver, arguments: ctypes.Array[ctypes.c_char]) -> Any:
    """[BUFFER_POINTER, arguments, BUFFER_SIZE, &size, END], followed by the size itself."""
    words = (ctypes.c_uint64 * 6)(1, ctypes.addressof(arguments), 2, 0, driver.extra_end)
    words[3], words[5] = ctypes.addressof(words) + 40, len(arguments)
    return words


def _launching(driver: Driver, kernel: str) -> str:
    return f"{driver.launch_name} of {kernel}"


def _unload(driver: Driver, handle: Any, _image: bytes) -> None:
    driver.unload(handle)
