"""The CUDA driver, through cuda-bindings. See `Vendor` for the methods."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from rocarray import interrupts
from rocarray.backends.cuda.bindings import binding, open_library
from rocarray.backends.cuda.compiler import CudaCompiler
from rocarray.backends.cuda.solver import load_cusolver
from rocarray.backends.errors import DeviceError, DeviceMemoryError, DeviceUnavailableError
from rocarray.backends.gpu.blas import BlasLibrary
from rocarray.backends.gpu.context import GpuContext
from rocarray.backends.gpu.driver import Direction, GpuInfo, QueueCalls, function_names
from rocarray.backends.gpu.fft import FftLibrary
from rocarray.backends.gpu.solver import SolverLibrary

_COPIES = {
    "upload": "cuMemcpyHtoDAsync",
    "download": "cuMemcpyDtoHAsync",
    "within": "cuMemcpyDtoDAsync",
}
# Otherwise cuBLAS may add the partial sums of a half-precision product in half precision.
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
#: What every call in a context answers once it has met an uncorrectable ECC error, an illegal
#: address, a timeout, an assertion, or one of the hardware's other exceptions.
_STICKY = (214, 700, 702, 710, *range(714, 720))


class CudaDriver:
    extra_end = 0
    handle_room: int | None = None
    launch_name = "cuLaunchKernel"

    def __init__(self) -> None:
        self._cuda = binding("bindings.driver")
        self.launch = self._cuda.cuLaunchKernel
        self._contexts: dict[int, int] = {}
        try:
            self._call("cuInit", 0)
        except RuntimeError as error:
            interrupts.pass_on(error)
            reason = str(error).splitlines()[0]
            raise DeviceUnavailableError(f"CUDA finds no NVIDIA GPU ({reason})") from None

    @functools.cached_property
    def plain_launch(self) -> Any:
        return ctypes.CDLL("libcuda.so.1").cuLaunchKernel

    def _call(self, name: str, *arguments: object) -> Any:
        answer = getattr(self._cuda, name)(*arguments)
        if answer[0]:
            self.check(name, answer[0])
        return answer[1] if len(answer) == 2 else answer[1:]

    def _context(self, index: int) -> int:
        """The GPU's primary context, which PyTorch and CuPy use too."""
        if index not in self._contexts:
            device = self._call("cuDeviceGet", index)
            self._contexts[index] = int(self._call("cuDevicePrimaryCtxRetain", device))
        return self._contexts[index]

    def check(self, call: str, status: int) -> None:
        if status:
            name = self._cuda.CUresult(status).name
            starved = status == self._cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY
            raise (DeviceMemoryError if starved else DeviceError)(f"{call} failed with {name}")

    def is_lost(self) -> bool:
        return int(self._cuda.cuMemGetInfo()[0]) in _STICKY

    def forget_error(self) -> None:
        """The driver keeps none."""

    def device_count(self) -> int:
        return int(self._call("cuDeviceGetCount"))

    def describe(self, index: int) -> GpuInfo:
        device = self._call("cuDeviceGet", index)

        def attribute(name: str) -> int:
            code = getattr(self._cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self._call("cuDeviceGetAttribute", code, device))

        major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        return GpuInfo(
            model=self._call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode(),
            arch=f"sm_{major}{minor}",
            compute_units=attribute("MULTIPROCESSOR_COUNT"),
            integrated=bool(attribute("INTEGRATED")),
            memory_bytes=self._call("cuDeviceTotalMem", device),
        )

    def compiler(self, info: GpuInfo) -> CudaCompiler:
        return CudaCompiler(info.arch)

    def blas_library(self, info: GpuInfo) -> BlasLibrary:
        library = open_library("cublas")
        library.cublasGetStatusName.restype = ctypes.c_char_p
        return BlasLibrary(
            name="cuBLAS",
            create=library.cublasCreate_v2,
            set_stream=library.cublasSetStream_v2,
            gemm=library.cublasGemmStridedBatchedEx,
            operations=(0, 1),
            compute_types=(68, 70),
            default_algorithm=-1,
            status_name=lambda status: library.cublasGetStatusName(status).decode(),
            configure=lambda handle: library.cublasSetMathMode(
                handle, _DISALLOW_REDUCED_PRECISION_REDUCTION
            ),
        )

    def fft_library(self) -> FftLibrary:
        return FftLibrary("cuFFT", lambda: open_library("cufft"), ctypes.c_int, keeps_input=True)

    def solver_library(self, info: GpuInfo) -> SolverLibrary:
        return load_cusolver(self.blas_library(info))

    def convolver(self, info: GpuInfo, context: GpuContext) -> None:
        """This back end exists to run our own kernels."""

    def enter(self, index: int) -> int | None:
        status, current = self._cuda.cuCtxGetCurrent()
        if status:
            self.check("cuCtxGetCurrent", status)
        previous, wanted = int(current), self._contexts.get(index) or self._context(index)
        if previous == wanted:
            return None
        self._call("cuCtxSetCurrent", wanted)
        return previous or None  # a thread that had no context keeps ours

    def leave(self, previous: int) -> None:
        self._call("cuCtxSetCurrent", previous)

    def allocate(self, nbytes: int) -> int | None:
        return self._allocated("cuMemAlloc", *self._cuda.cuMemAlloc(nbytes))

    def allocate_pinned(self, nbytes: int) -> int | None:
        return self._allocated("cuMemAllocHost", *self._cuda.cuMemAllocHost(nbytes))

    def _allocated(self, call: str, status: int, address: Any) -> int | None:
        if status == self._cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            return None
        self.check(call, status)
        return int(address)

    def free_pinned(self, address: int) -> None:
        self._call("cuMemFreeHost", address)

    def is_pinned(self, host: int) -> bool:
        code = self._cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
        return not self._cuda.cuPointerGetAttribute(code, host)[0]  # it knows no other memory

    def free(self, address: int) -> None:
        self._call("cuMemFree", address)

    def holder(self, address: int) -> int | None:
        code = self._cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        status, index = self._cuda.cuPointerGetAttribute(code, address)
        return None if status else int(index)

    def room_for_libraries(self) -> int:
        return self.memory_info()[0]

    def memory_info(self) -> tuple[int, int]:
        free, total = self._call("cuMemGetInfo")
        return free, total

    def copy(self, to: int, source: int, nbytes: int, way: Direction, stream: int) -> None:
        if status := getattr(self._cuda, _COPIES[way])(to, source, nbytes, stream or None)[0]:
            self.check(_COPIES[way], status)

    def copy_peer(
        self, to: int, index: int, source: int, source_index: int, nbytes: int, stream: int
    ) -> None:
        contexts = self._context(index), self._context(source_index)
        self._call("cuMemcpyPeerAsync", to, contexts[0], source, contexts[1], nbytes, stream)

    def load(self, binary: bytes) -> Any:
        return self._call("cuModuleLoadData", binary)

    def unload(self, module: Any) -> None:
        self._call("cuModuleUnload", module)

    def function(self, module: Any, symbol: str) -> Any:
        return self._call("cuModuleGetFunction", module, symbol.encode())

    def attribute(self, function: Any, number: int) -> int:
        code = self._cuda.CUfunction_attribute(number)
        return int(self._call("cuFuncGetAttribute", code, function))

    def allow_shared(self, function: Any, nbytes: int) -> None:
        code = self._cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self._call("cuFuncSetAttribute", function, code, nbytes)

    def address_of(self, module: Any, symbol: str) -> int:
        return int(self._call("cuModuleGetGlobal", module, symbol.encode())[0])

    def wrap_extra(self, address: int) -> Any:
        return address

    def finish_stream(self, stream: int) -> None:
        if status := self._cuda.cuStreamSynchronize(stream or None)[0]:
            self.check("cuStreamSynchronize", status)

    def synchronize(self) -> None:
        self._call("cuCtxSynchronize")

    def queue_calls(self) -> QueueCalls:
        relaxed = self._cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        return QueueCalls(function_names("cu"), self._call, self._is_ready, relaxed)

    def _is_ready(self, query: str, handle: int) -> bool:
        (status,) = getattr(self._cuda, query)(handle)
        if status == self._cuda.CUresult.CUDA_ERROR_NOT_READY:
            return False
        self.check(query, status)
        return True
