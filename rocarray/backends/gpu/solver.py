"""LAPACK through hipSOLVER or cuSOLVER, whose calls differ only in names and enum values.

Batched LU is in each vendor's BLAS. rocarray/linalg/vendor.py decides which calls to make.
"""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections.abc import Callable, Iterator, Mapping
from ctypes import byref, c_char, c_int, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

from rocarray.backends.errors import DeviceError
from rocarray.backends.gpu.blas import DATA_TYPES, BlasLibrary
from rocarray.backends.gpu.context import GpuContext
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType


class SolverLibrary(NamedTuple):
    """A vendor's C functions and constants."""

    name: str
    functions: ctypes.CDLL
    #: What the name of each function starts with.
    prefix: str
    #: The names of its statuses, by number.
    statuses: Mapping[int, str]
    blas: BlasLibrary
    blas_functions: ctypes.CDLL
    blas_prefix: str
    #: The code for the lower triangle.
    lower: int
    #: The codes for "no eigenvectors" and "eigenvectors".
    eigen_modes: tuple[int, int]
    #: Whether every `lwork` counts bytes, as in ROCm 6. From then on only some do.
    counts_bytes: bool = False


class _Routine(NamedTuple):
    #: The parameters that follow the handle.
    parameters: str
    #: Those of its `_bufferSize` function; empty if it takes no workspace.
    query: str = ""
    #: Its name for complex matrices, if that differs.
    complex_name: str | None = None
    #: The kind of object that `options` is.
    options: str | None = None
    in_blas: bool = False
    #: Whether it takes its data types as arguments, with sizes of 64 bits.
    generic: bool = False

    @property
    def handle_kind(self) -> str:
        """A hipSOLVER handle remembers the last workspace that it was lent, long after we have
        taken that back. So the routines that find their own get a handle that is never lent one.
        """
        return "blas" if self.in_blas else "lent" if self.query else "own"


_GEEV = "options no_vectors jobz n64 type a n64 complex_type w type v n64 type v n64 type"
# Matrices are dense and column-major, so a leading dimension is a number of rows.
_ROUTINES = {
    "potrf": _Routine("lower n a n work lwork info", "lower n a n lwork_out"),
    "potrfBatched": _Routine("lower n a_list n info count"),
    "getrf": _Routine("n n a n work pivots info", "n n a n lwork_out"),
    "getrs": _Routine("as_stored n k a n pivots b n info"),
    "getrfBatched": _Routine("n a_list n pivots info count", in_blas=True),
    "getrsBatched": _Routine(
        "as_stored n k a_list n pivots b_list n host_info count", in_blas=True
    ),
    "geqrf": _Routine("m n a m tau work lwork info", "m n a m lwork_out"),
    "orgqr": _Routine("m n k a m tau work lwork info", "m n k a m tau lwork_out", "ungqr"),
    "syevd": _Routine(
        "jobz lower n a n w work lwork info", "jobz lower n a n w lwork_out", "heevd"
    ),
    "syevjBatched": _Routine(
        "jobz lower n a n w work lwork info options count",
        "jobz lower n a n w lwork_out options count",
        "heevjBatched",
        options="SyevjInfo",
    ),
    "gesvd": _Routine("job job m n a m w u m v n work lwork rwork info", "m n lwork_out"),
    "geev": _Routine(
        f"{_GEEV} work device_bytes host_work host_bytes info",
        f"{_GEEV} device_bytes_out host_bytes_out",
        options="Params",
        generic=True,
    ),
}
_C_TYPES: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("m", "n", "k", "count", "lwork", "lower", "as_stored"), c_int),
    **dict.fromkeys(("jobz", "no_vectors", "type", "complex_type"), c_int),
    **dict.fromkeys(("device_bytes", "host_bytes"), c_size_t),
    **dict.fromkeys(("lwork_out", "device_bytes_out", "host_bytes_out", "host_info"), byref),
    "n64": c_int64,
    "job": c_char,
}
_LETTERS = {"f32": "S", "f64": "D", "c64": "C", "c128": "Z"}


class GpuSolver:
    """One GPU's solver handles. See `Solver` for the methods."""

    def __init__(self, library: SolverLibrary, context: GpuContext) -> None:
        self.name = library.name
        self._library = library
        self._context = context
        self._lock = threading.Lock()
        self._handles: dict[str, c_void_p] = {}
        #: The stream that each handle was last given, and a routine that uses the handle.
        self._streams: dict[str, tuple[int, _Routine]] = {}
        with context.current():
            self._handle(_ROUTINES["getrf"])
        context.stream_users.append(self._leave_stream)

    def has(self, routine: str, dtype: DType) -> bool:
        return self._function(routine, dtype) is not None

    def provider(self, routine: str) -> str:
        return self._library.blas.name if _ROUTINES[routine].in_blas else self.name

    def workspace(self, routine: str, dtype: DType, values: Mapping[str, Any]) -> dict[str, int]:
        if not _ROUTINES[routine].query:
            return {}
        lwork, on_device, on_host = c_int(), c_size_t(), c_size_t()
        outputs = {"lwork_out": lwork, "device_bytes_out": on_device, "host_bytes_out": on_host}
        self._invoke(routine, dtype, {**values, **outputs}, stream=None)
        if self._library.counts_bytes:
            # syevd takes n numbers from the front, and still tells rocBLAS that it has lwork.
            counted = lwork.value + values["n"] * dtype.itemsize
        else:
            counted = lwork.value * dtype.itemsize
        device_bytes = on_device.value or counted
        return {"lwork": lwork.value, "device_bytes": device_bytes, "host_bytes": on_host.value}

    def call(self, routine: str, dtype: DType, values: Mapping[str, Any], stream: int) -> None:
        self._invoke(routine, dtype, values, stream)

    def _function(self, name: str, dtype: DType, suffix: str = "") -> Any:
        library, routine = self._library, _ROUTINES[name]
        if routine.complex_name and dtypes.kind(dtype) == "c":
            name = routine.complex_name
        letter = "X" if routine.generic else _LETTERS[C_TYPES[dtype]]
        if routine.in_blas:
            return getattr(library.blas_functions, f"{library.blas_prefix}{letter}{name}", None)
        return getattr(library.functions, f"{library.prefix}{letter}{name}{suffix}", None)

    def _own(self, name: str) -> Any:
        return getattr(self._library.functions, self._library.prefix + name)

    def _handle(self, routine: _Routine) -> c_void_p:
        kind = routine.handle_kind
        if kind not in self._handles:
            handle = c_void_p()
            create = self._library.blas.create if routine.in_blas else self._own("Create")
            with self._context.setting_up(self.name):
                self._call(routine, create, byref(handle))
                self._handles[kind] = handle
        return self._handles[kind]

    def _use_stream(self, routine: _Routine, stream: int) -> None:
        set_stream = self._library.blas.set_stream if routine.in_blas else self._own("SetStream")
        self._call(routine, set_stream, self._handle(routine), c_void_p(stream))
        self._streams[routine.handle_kind] = stream, routine

    def _leave_stream(self, stream: int) -> None:
        with self._lock:
            for last, routine in list(self._streams.values()):
                if last == stream:
                    self._use_stream(routine, 0)

    @contextlib.contextmanager
    def _options(self, routine: _Routine) -> Iterator[int | None]:
        """A routine's default options, for one call: hipSOLVER keeps device memory in them."""
        if routine.options is None:
            yield None
            return
        options = c_void_p()
        self._call(routine, self._own(f"Create{routine.options}"), byref(options))
        try:
            yield options.value
        finally:
            destroy = self._own(f"Destroy{routine.options}")
            self._context.release(lambda: self._call(routine, destroy, options))

    def _invoke(
        self, name: str, dtype: DType, values: Mapping[str, Any], stream: int | None
    ) -> None:
        """Call a routine on a stream, or, with no stream, ask for the size of its workspace."""
        library, routine = self._library, _ROUTINES[name]
        function = self._function(name, dtype, "_bufferSize" if stream is None else "")
        parameters = (routine.query if stream is None else routine.parameters).split()
        with self._context.current(), self._lock, self._options(routine) as options:
            handle = self._handle(routine)
            if stream is not None:
                self._use_stream(routine, stream)
            known = {
                **values,
                "n64": values["n"],
                "options": options,
                "host_info": c_int(),
                "lower": library.lower,
                "as_stored": library.blas.operations[0],
                "no_vectors": library.eigen_modes[False],
                "jobz": library.eigen_modes[values.get("vectors", False)],
                "type": DATA_TYPES[C_TYPES[dtype]],
                "complex_type": DATA_TYPES[C_TYPES[dtypes.complex_of(dtype)]],
            }
            arguments = [_C_TYPES.get(each, c_void_p)(known[each]) for each in parameters]
            about = f" on {values['m']} x {values['n']} matrices"
            self._call(routine, function, handle, *arguments, about=about)

    def _call(self, routine: _Routine, function: Any, *arguments: object, about: str = "") -> None:
        library, status = self._library, function(*arguments)
        if not status:
            return
        if routine.in_blas:
            name, reason = library.blas.name, library.blas.status_name(status)
        else:
            name, reason = library.name, library.statuses.get(status, f"status {status}")
        error = MemoryError if reason.endswith("ALLOC_FAILED") else DeviceError
        if reason == "INTERNAL_ERROR" and function.__name__.endswith("_bufferSize"):
            about += ", as it does when the size of their workspace is more than an int holds"
        raise error(f"{name} answered {reason} to {function.__name__}{about}")
