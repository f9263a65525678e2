"""GEMM through hipBLAS or cuBLAS, whose calls differ only in names and enum values."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from ctypes import c_int, c_longlong, c_void_p
from typing import Any, NamedTuple

from rocarray.backends.errors import DeviceError, DeviceMemoryError, DeviceUnavailableError
from rocarray.backends.gpu.context import GpuContext
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.gemm import Gemm

# hipDataType and cudaDataType agree.
DATA_TYPES = {
    "f32": 0,
    "f64": 1,
    "f16": 2,
    "c64": 4,
    "c128": 5,
    "bf16": 14,
}
# alpha and beta. A real product reads only the first half of each.
_FACTORS = {
    False: ((ctypes.c_float * 2)(1, 0), (ctypes.c_float * 2)(0, 0)),
    True: ((ctypes.c_double * 2)(1, 0), (ctypes.c_double * 2)(0, 0)),
}
_MATRIX = (c_void_p, c_int, c_int, c_longlong)  # address, type, pitch, batch stride
_GEMM_ARGUMENTS = (
    *(c_void_p, c_int, c_int, c_int, c_int, c_int),  # handle, two operations, m, n, k
    *(c_void_p, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX),  # alpha, A, B, beta, C
    *(c_int, c_int, c_int),  # batch, compute type, algorithm
)


class BlasLibrary(NamedTuple):
    """A vendor's C functions and constants."""

    name: str
    #: `(handle*)`
    create: Any
    #: `(handle, stream)`
    set_stream: Any
    #: `GemmStridedBatchedEx`, in the form that takes a data type and a compute type.
    gemm: Any
    #: The operation codes for "as stored" and "transposed".
    operations: tuple[int, int]
    #: The compute types for float32 and float64.
    compute_types: tuple[int, int]
    default_algorithm: int
    status_name: Callable[[int], str]
    #: Called once on a new handle; returns a status.
    configure: Callable[[c_void_p], int] | None = None


class GpuBlas:
    """One GPU's BLAS handle."""

    def __init__(self, library: BlasLibrary, context: GpuContext) -> None:
        self.name = library.name
        self._library = library
        self._current = context.current
        self._lock = threading.Lock()
        self._handle = c_void_p()
        self._stream = 0
        library.set_stream.argtypes = (c_void_p, c_void_p)
        library.gemm.argtypes = _GEMM_ARGUMENTS
        with context.current(), context.setting_up(self.name):
            status = library.create(ctypes.byref(self._handle))
            if not status and library.configure:
                status = library.configure(self._handle)
            if status:
                reason = library.status_name(status)
                error = MemoryError if reason.endswith("ALLOC_FAILED") else DeviceUnavailableError
                raise error(f"{self.name} answered {reason} to {library.create.__name__}")
        context.stream_users.append(self._leave_stream)

    def _use_stream(self, stream: int) -> None:
        set_stream = self._library.set_stream
        self._check(set_stream(self._handle, stream), set_stream, "a stream")
        self._stream = stream

    def _leave_stream(self, stream: int) -> None:
        with self._lock:
            if self._stream == stream:
                self._use_stream(0)

    def supports(self, dtype: DType) -> bool:
        return C_TYPES[dtype] in DATA_TYPES

    def gemm(self, call: Gemm, c: int, a: int, b: int, stream: int) -> None:
        library = self._library
        data_type = DATA_TYPES[C_TYPES[call.dtype]]
        double = dtypes.real_of(call.dtype) == dtypes.float64
        alpha, beta = _FACTORS[double]
        with self._current(), self._lock:
            if stream != self._stream:
                self._use_stream(stream)
            # BLAS is column-major and so sees each matrix transposed: it computes C' = B' A'.
            status = library.gemm(
                self._handle,
                *(library.operations[call.b.transposed], library.operations[call.a.transposed]),
                *(call.n, call.m, call.k, alpha),
                *(b, data_type, call.b.pitch, call.b.batch_stride),
                *(a, data_type, call.a.pitch, call.a.batch_stride),
                *(beta, c, data_type, call.n, call.m * call.n),
                *(call.batch, library.compute_types[double], library.default_algorithm),
            )
            self._check(status, library.gemm, call)

    def _check(self, status: int, function: Any, request: object) -> None:
        if status:
            reason = self._library.status_name(status)
            error = DeviceMemoryError if reason.endswith("ALLOC_FAILED") else DeviceError
            raise error(
                f"matmul: {self.name} answered {reason} to {function.__name__} for {request}"
            )
