"""GEMM through hipBLAS or cuBLAS, whose calls differ only in names and enum values."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable
from ctypes import c_longlong, c_void_p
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
        self._context = context
        self._lock = threading.Lock()
        self._handle = c_void_p()
        self._stream = 0
        library.set_stream.argtypes = (c_void_p, c_void_p)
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

    def gemm(self, call: Gemm) -> Callable[..., None]:
        library, context, lock, handle = self._library, self._context, self._lock, self._handle
        dtype, batch, m, n, k, left, right = call
        kind, double = DATA_TYPES[C_TYPES[dtype]], dtypes.real_of(dtype) == dtypes.float64
        alpha, beta = _FACTORS[double]
        c_at, a_at, b_at = c_void_p(), c_void_p(), c_void_p()
        # BLAS is column-major and so sees each matrix transposed: it computes C' = B' A'.
        # Without `argtypes`, which would double the time of a call, ctypes passes an int as C's.
        arguments = (
            *(handle, library.operations[right.transposed], library.operations[left.transposed]),
            *(n, m, k, alpha),
            *(b_at, kind, right.pitch, c_longlong(right.batch_stride)),
            *(a_at, kind, left.pitch, c_longlong(left.batch_stride)),
            *(beta, c_at, kind, n, c_longlong(m * n)),
            *(batch, library.compute_types[double], library.default_algorithm),
        )

        def multiply(c: int, a: int, b: int, stream: int) -> None:
            with lock:
                if stream != self._stream:
                    self._use_stream(stream)
                c_at.value, a_at.value, b_at.value = c, a, b
                if status := library.gemm(*arguments):
                    self._check(status, library.gemm, call)

        return functools.partial(context.call, multiply)

    def _check(self, status: int, function: Any, request: object) -> None:
        if status:
            reason = self._library.status_name(status)
            error = DeviceMemoryError if reason.endswith("ALLOC_FAILED") else DeviceError
            raise error(
                f"matmul: {self.name} answered {reason} to {function.__name__} for {request}"
            )
