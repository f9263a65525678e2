"""The HIP runtime, through hip-python. See `Vendor` for the methods."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any

from rocarray import interrupts
from rocarray.backends.errors import (
    DeviceError,
    DeviceMemoryError,
    DeviceUnavailableError,
    InstallationError,
)
from rocarray.backends.gpu.blas import BlasLibrary
from rocarray.backends.gpu.context import GpuContext
from rocarray.backends.gpu.driver import Direction, GpuInfo, QueueCalls, function_names
from rocarray.backends.gpu.fft import FftLibrary
from rocarray.backends.gpu.solver import SolverLibrary
from rocarray.backends.hip import system, wsl
from rocarray.backends.hip.apu import SharedMemory
from rocarray.backends.hip.bindings import binding, runtime_version
from rocarray.backends.hip.blas import load_hipblas
from rocarray.backends.hip.compiler import HipCompiler
from rocarray.backends.hip.installation import DOCTOR_HINT
from rocarray.backends.hip.libraries import open_library
from rocarray.backends.hip.miopen import Miopen
from rocarray.backends.hip.solver import load_hipsolver

#: What arrays leave of an APU's pool while the host has room: libraries and code have only that.
_KEPT_IN_POOL = 384 << 20


class HipDriver:
    extra_end = 3
    # rocBLAS takes up to 128 MiB, and each of MIOpen's two hipBLASLt handles 25 MiB.
    handle_room: int | None = 192 << 20
    launch_name = "hipModuleLaunchKernel"

    def __init__(self) -> None:
        runtime_version()  # says so if ROCm is missing
        self._hip = hip = binding("hip")
        self.launch = hip.hipModuleLaunchKernel
        self._ways = {
            "upload": hip.hipMemcpyKind.hipMemcpyHostToDevice,
            "download": hip.hipMemcpyKind.hipMemcpyDeviceToHost,
            "within": hip.hipMemcpyKind.hipMemcpyDeviceToDevice,
        }
        #: The APUs that have been described, by index.
        self._apus: dict[int, SharedMemory] = {}
        #: The addresses of their arrays that are in the host's memory.
        self._on_host: set[int] = set()
        status, self._count = hip.hipGetDeviceCount()
        if status or not self._count:
            self.forget_error()
            cause = f"{wsl.lack(system.ROOT).message} " if wsl.is_in_use(system.ROOT) else ""
            raise DeviceUnavailableError(
                f"HIP finds no AMD GPU ({status.name} from hipGetDeviceCount). {cause}{DOCTOR_HINT}"
            )

    @functools.cached_property
    def plain_launch(self) -> Any:
        return open_library("amdhip64").hipModuleLaunchKernel

    def _call(self, name: str, *arguments: object) -> Any:
        answer = getattr(self._hip, name)(*arguments)
        if answer[0]:
            self.check(name, answer[0])
        return answer[1] if len(answer) == 2 else answer[1:]

    def check(self, call: str, status: int) -> None:
        if status:
            self.forget_error()
            name = self._hip.hipError_t(status).name
            starved = status == self._hip.hipError_t.hipErrorOutOfMemory
            raise (DeviceMemoryError if starved else DeviceError)(f"{call} failed with {name}")

    def is_lost(self) -> bool:
        # HIP 7 answers every call with the fault's status. HIP 6 has aborted the process.
        return bool(self._hip.hipGetDevice()[0])

    def forget_error(self) -> None:
        self._hip.hipGetLastError()

    def _ran_out(self) -> bool:
        return bool(self._hip.hipGetLastError()[0] == self._hip.hipError_t.hipErrorOutOfMemory)

    def device_count(self) -> int:
        return int(self._count)

    def describe(self, index: int) -> GpuInfo:
        properties = self._call("hipGetDeviceProperties", index)
        arch = _text(properties.gcnArchName)
        memory_bytes = properties.totalGlobalMem
        if properties.integrated:
            bus = f"{properties.pciDomainID:04x}:{properties.pciBusID:02x}"
            address = f"{bus}:{properties.pciDeviceID:02x}.0"
            self._apus[index] = SharedMemory(arch, address, memory_bytes)
            memory_bytes = self._apus[index].total
        return GpuInfo(
            model=_text(properties.name),
            arch=arch,
            compute_units=properties.multiProcessorCount * _units_per_processor(arch),
            integrated=bool(properties.integrated),
            memory_bytes=memory_bytes,
        )

    def compiler(self, info: GpuInfo) -> HipCompiler:
        try:
            return HipCompiler(info.arch, info.compute_units)
        except ValueError as error:
            interrupts.pass_on(error)
            raise DeviceUnavailableError(str(error)) from None

    def blas_library(self, info: GpuInfo) -> BlasLibrary:
        with _warning_of_mixed_releases("matmul"):
            return load_hipblas(info.arch)

    def fft_library(self) -> FftLibrary:
        return FftLibrary(
            name="hipFFT",
            open=lambda: open_library("hipfft"),
            handle_type=ctypes.c_void_p,
            keeps_input=False,
            ran_out=self._ran_out,
        )

    def solver_library(self, info: GpuInfo) -> SolverLibrary:
        return load_hipsolver(info.arch)

    def convolver(self, info: GpuInfo, context: GpuContext) -> Miopen:
        # MIOpen calls rocBLAS, which aborts the process on a chip that it cannot serve.
        with _warning_of_mixed_releases("convolution"):
            load_hipblas(info.arch)
            return Miopen(context)

    def enter(self, index: int) -> int | None:
        # With several GPUs this runs for every launch, so it does without `_call`.
        status, previous = self._hip.hipGetDevice()
        if status:
            self.check("hipGetDevice", status)
        if previous == index:
            return None
        self._set_device(index)
        return int(previous)

    def leave(self, previous: int) -> None:
        self._set_device(previous)

    def _set_device(self, index: int) -> None:
        (status,) = self._hip.hipSetDevice(index)
        if status:
            self.check("hipSetDevice", status)

    def allocate(self, nbytes: int) -> int | None:
        apu = self._current_apu()
        if apu is None:
            return self._allocate_in_pool(nbytes)
        if nbytes + _KEPT_IN_POOL <= self.room_for_libraries():
            return self._allocate_in_pool(nbytes) or self._allocate_on_host(apu, nbytes)
        return self._allocate_on_host(apu, nbytes) or self._allocate_in_pool(nbytes)

    def _current_apu(self) -> SharedMemory | None:
        return self._apus.get(self._call("hipGetDevice")) if self._apus else None

    def _allocate_in_pool(self, nbytes: int) -> int | None:
        return self._allocated("hipMalloc", *self._hip.hipMalloc(nbytes))

    def _allocate_on_host(self, apu: SharedMemory, nbytes: int) -> int | None:
        if nbytes > apu.spare():
            return None
        # Like hipMalloc's, such memory is coarse-grained: the GPU caches it, and has all atomics.
        flags = self._hip.hipHostMallocNonCoherent % 2**32  # hip-python has it negative
        if address := self._allocated("hipHostMalloc", *self._hip.hipHostMalloc(nbytes, flags)):
            self._on_host.add(address)
        return address

    def allocate_pinned(self, nbytes: int) -> int | None:
        return self._allocated("hipHostMalloc", *self._hip.hipHostMalloc(nbytes, 0))

    def _allocated(self, call: str, status: int, memory: Any) -> int | None:
        if status == self._hip.hipError_t.hipErrorOutOfMemory:
            self.forget_error()
            return None
        self.check(call, status)
        return int(memory)

    def free_pinned(self, address: int) -> None:
        self._call("hipHostFree", address)

    def is_pinned(self, host: int) -> bool:
        return self.holder(host) is not None

    def free(self, address: int) -> None:
        if address in self._on_host:
            self._on_host.remove(address)
            self.free_pinned(address)
        else:
            self._call("hipFree", address)

    def holder(self, address: int) -> int | None:
        if not address:
            return None  # the one address for which HIP gives an error
        found = self._call("hipPointerGetAttributes", address)
        is_known = found.type != self._hip.hipMemoryType.hipMemoryTypeUnregistered
        return int(found.device) if is_known else None

    def memory_info(self) -> tuple[int, int]:
        free, total = self._call("hipMemGetInfo")
        apu = self._current_apu()
        return (apu.free(free), apu.total) if apu else (free, total)

    def room_for_libraries(self) -> int:
        return int(min(self._call("hipMemGetInfo")))  # on an APU, free can be more than the total

    def copy(self, to: int, source: int, nbytes: int, way: Direction, stream: int) -> None:
        (status,) = self._hip.hipMemcpyAsync(to, source, nbytes, self._ways[way], stream or None)
        if status:
            self.check("hipMemcpyAsync", status)

    def copy_peer(
        self, to: int, index: int, source: int, source_index: int, nbytes: int, stream: int
    ) -> None:
        self._call("hipMemcpyPeerAsync", to, index, source, source_index, nbytes, stream)

    def load(self, binary: bytes) -> Any:
        return self._call("hipModuleLoadData", binary)

    def unload(self, module: Any) -> None:
        self._call("hipModuleUnload", module)

    def function(self, module: Any, symbol: str) -> Any:
        return self._call("hipModuleGetFunction", module, bytearray(symbol.encode() + b"\0"))

    def attribute(self, function: Any, number: int) -> int:
        code = self._hip.hipFunction_attribute(number)
        return int(self._call("hipFuncGetAttribute", code, function))

    def allow_shared(self, function: Any, nbytes: int) -> None:
        """All of it is allowed from the start."""

    def address_of(self, module: Any, symbol: str) -> int:
        return int(self._call("hipModuleGetGlobal", module, bytearray(symbol.encode() + b"\0"))[0])

    def wrap_extra(self, address: int) -> Any:
        return binding("_hip_helpers").HipModuleLaunchKernel_extra(address)

    def finish_stream(self, stream: int) -> None:
        if status := self._hip.hipStreamSynchronize(stream or None)[0]:
            self.check("hipStreamSynchronize", status)

    def synchronize(self) -> None:
        self._call("hipDeviceSynchronize")

    def queue_calls(self) -> QueueCalls:
        flagged = ("StreamCreate", "EventCreate", "GraphInstantiate")
        names = function_names("hip", **{name: f"{name}WithFlags" for name in flagged})
        relaxed = self._hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed
        return QueueCalls(names, self._call, self._is_ready, relaxed)

    def _is_ready(self, query: str, handle: int) -> bool:
        (status,) = getattr(self._hip, query)(handle)
        if status == self._hip.hipError_t.hipErrorNotReady:
            self.forget_error()
            return False
        self.check(query, status)
        return True


@contextlib.contextmanager
def _warning_of_mixed_releases(work: str) -> Iterator[None]:
    """Callers do without a library in silence, which is right only for one that is absent."""
    try:
        yield
    except InstallationError as error:
        message = f"rocarray: {work} uses rocarray's own kernels, because {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        raise


def _units_per_processor(arch: str) -> int:
    """On RDNA, HIP's multiprocessor is a pair of compute units, unless a variable splits them."""
    mode = os.environ.get("GPU_ENABLE_WGP_MODE", "true")
    is_paired = mode == "true" or re.match(r"\s*[-+]?0*[1-9]", mode)
    return 2 if is_paired and re.match(r"gfx1[0-9]{2}[0-9a-f]", arch) else 1


def _text(field: bytes | str) -> str:
    text = field.decode(errors="replace") if isinstance(field, bytes) else str(field)
    return text.partition("\0")[0]
