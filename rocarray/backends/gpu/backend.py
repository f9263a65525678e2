"""One GPU of either vendor: its memory, its copies and its libraries."""

from __future__ import annotations

import functools
from typing import Protocol

from rocarray import interrupts
from rocarray.backends.base import Backend, Blas, Compiler, Convolver, Queues
from rocarray.backends.errors import DeviceError, DeviceUnavailableError
from rocarray.backends.gpu.blas import BlasLibrary, GpuBlas
from rocarray.backends.gpu.context import GpuContext, captured
from rocarray.backends.gpu.copies import GpuCopies
from rocarray.backends.gpu.driver import Driver, GpuInfo
from rocarray.backends.gpu.fft import FftLibrary, GpuFft
from rocarray.backends.gpu.module import GpuModule
from rocarray.backends.gpu.queues import GpuQueues
from rocarray.backends.gpu.solver import GpuSolver, SolverLibrary


class Vendor(Driver, Protocol):
    """A vendor's runtime, with its compiler and its libraries."""

    def compiler(self, info: GpuInfo) -> Compiler: ...
    def blas_library(self, info: GpuInfo) -> BlasLibrary: ...
    def fft_library(self) -> FftLibrary: ...
    def solver_library(self, info: GpuInfo) -> SolverLibrary: ...
    def convolver(self, info: GpuInfo, context: GpuContext) -> Convolver | None: ...


class GpuBackend:
    """See `Backend` for the methods."""

    def __init__(self, driver: Vendor, index: int) -> None:
        self.info = info = driver.describe(index)
        self.driver = driver
        self.index = index
        self.model = info.model
        self.compute_units = info.compute_units
        self.compiler = driver.compiler(info)
        self.context = GpuContext(driver, index)
        self.current = self.context.current
        self.queues: Queues = GpuQueues(driver.queue_calls(), self.context)
        self._copies = copies = GpuCopies(self.context)
        self.allocate_pinned = copies.allocate_pinned
        self.upload, self.download = copies.upload, copies.download
        self.start_upload, self.start_download = copies.start_upload, copies.start_download
        self.read, self.write, self.receive = copies.read, copies.write, copies.receive

    def allocate(self, nbytes: int) -> int | None:
        return self.context.call(self.driver.allocate, nbytes)

    def free(self, address: int) -> None:
        self.context.release(functools.partial(self.driver.free, address))

    def memory_info(self) -> tuple[int, int]:
        return self.context.call(self.driver.memory_info)

    def copy(self, address: int, source: int, nbytes: int, stream: int) -> None:
        self.context.call(self.driver.copy, address, source, nbytes, "within", stream)

    def copy_from_peer(
        self, address: int, peer: Backend, source: int, nbytes: int, stream: int
    ) -> bool:
        if not isinstance(peer, GpuBackend) or peer.driver is not self.driver:
            return False
        if captured:  # waiting for the whole peer would spoil the capture
            return False
        peer.synchronize()
        arguments = (address, self.index, source, peer.index, nbytes)
        self.context.call(self._copies.finish, self.driver.copy_peer, arguments, stream)
        return True

    def load(self, binary: bytes) -> GpuModule:
        self.context.catch_up()
        return GpuModule(self.context, binary)

    def synchronize(self) -> None:
        self.context.catch_up()
        self.context.call(self.driver.synchronize)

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
            return self.driver.convolver(self.info, self.context)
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
