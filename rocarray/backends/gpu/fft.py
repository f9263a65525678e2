"""Fourier transforms through hipFFT or cuFFT, whose calls differ in a prefix and a handle type."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Callable
from ctypes import byref, c_int, c_longlong, c_size_t, c_void_p
from typing import Any, NamedTuple

from rocarray import interrupts
from rocarray.backends.errors import DeviceError, DeviceMemoryError, DeviceUnavailableError
from rocarray.backends.gpu.context import GpuContext
from rocarray.ir import dtypes
from rocarray.ir.fft import Transform

#: A plan holds compiled kernels, and tables in device memory that the pool does not see.
MAX_PLANS = 32

# hipfftType and cufftType agree, and so do the two vendors' statuses.
_TYPES = {
    ("complex", dtypes.complex64): ("ExecC2C", 0x29),
    ("from_real", dtypes.complex64): ("ExecR2C", 0x2A),
    ("to_real", dtypes.complex64): ("ExecC2R", 0x2C),
    ("complex", dtypes.complex128): ("ExecZ2Z", 0x69),
    ("from_real", dtypes.complex128): ("ExecD2Z", 0x6A),
    ("to_real", dtypes.complex128): ("ExecZ2D", 0x6C),
}
_STATUSES = (
    *("SUCCESS", "INVALID_PLAN", "ALLOC_FAILED", "INVALID_TYPE", "INVALID_VALUE"),
    *("INTERNAL_ERROR", "EXEC_FAILED", "SETUP_FAILED", "INVALID_SIZE", "UNALIGNED_DATA"),
    *("INCOMPLETE_PARAMETER_LIST", "INVALID_DEVICE", "PARSE_ERROR", "NO_WORKSPACE"),
    *("NOT_IMPLEMENTED", "LICENSE_ERROR", "NOT_SUPPORTED"),
)
_DATA_LAYOUT = (c_void_p, c_longlong, c_longlong)  # embedding, stride, batch distance
#: Each function's arguments after the plan.
_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "SetAutoAllocation": (c_int,),
    # rank, lengths, input, output, type, batch, &work_bytes
    "MakePlanMany64": (c_int, c_void_p, *_DATA_LAYOUT, *_DATA_LAYOUT, c_int, c_longlong, c_void_p),
    "SetStream": (c_void_p,),
    "SetWorkArea": (c_void_p,),
    "Destroy": (),
    **{
        name: (c_void_p, c_void_p, c_int) if kind == "complex" else (c_void_p, c_void_p)
        for (kind, _), (name, _) in _TYPES.items()
    },
}
_SMALLEST = Transform("complex", dtypes.complex64, (2,), 1)


class FftLibrary(NamedTuple):
    """A vendor's library."""

    #: In lower case, it starts the name of each function.
    name: str
    open: Callable[[], ctypes.CDLL]
    handle_type: type[c_int] | type[c_void_p]
    #: See `Fft`.
    keeps_input: bool
    #: Asked after a failure: whether the runtime had run out of memory, which the status hides.
    ran_out: Callable[[], bool] = bool


class _Calls:
    """A library's functions, by their names without the prefix."""

    def __init__(self, library: FftLibrary) -> None:
        self.library = library
        prefix = library.name.lower()
        try:
            opened = library.open()
            self._functions = {name: opened[prefix + name] for name in ("Create", *_ARGUMENTS)}
        except (DeviceUnavailableError, AttributeError) as error:
            interrupts.pass_on(error)
            raise DeviceUnavailableError(f"{library.name} cannot be used: {error}") from None
        for name, arguments in _ARGUMENTS.items():
            self._functions[name].argtypes = (library.handle_type, *arguments)

    def __call__(self, transform: Transform, name: str, *arguments: object) -> None:
        library, function = self.library, self._functions[name]
        if status := function(*arguments):
            reason = _STATUSES[status] if 0 < status < len(_STATUSES) else f"status {status}"
            starved = library.ran_out() or reason == "ALLOC_FAILED"
            raise (DeviceMemoryError if starved else DeviceError)(
                f"{library.name} answered {reason} to {function.__name__} of {transform}"
                + (", for want of device memory" if starved else "")
            )


class GpuFft:
    """One GPU's most recently used plans. See `Fft` for the methods."""

    def __init__(self, library: FftLibrary, context: GpuContext) -> None:
        self.name = library.name
        self.keeps_input = library.keeps_input
        self._calls = _Calls(library)
        self._context = context
        self._lock = threading.Lock()
        #: The least recently used comes first.
        self._plans: dict[Transform, GpuFftPlan] = {}

    def plan(self, transform: Transform) -> GpuFftPlan:
        with self._lock:
            plan = self._plans.pop(transform, None)
            if plan is None or plan.has_failed:
                if len(self._plans) >= MAX_PLANS:
                    del self._plans[next(iter(self._plans))]
                del plan
                self._context.catch_up()
                plan = GpuFftPlan(self._calls, self._context, transform)
            self._plans[transform] = plan
        return plan

    def release(self) -> None:
        with self._lock:
            self._plans.clear()
        self._context.catch_up()

    def works(self) -> bool:
        """Whether it can build a kernel for this GPU."""
        try:
            self.plan(_SMALLEST)
        except (DeviceError, MemoryError) as error:
            interrupts.pass_on(error)
            return False
        return True


class GpuFftPlan:
    """A vendor's plan, which is destroyed once nothing refers to it. See `FftPlan`."""

    def __init__(self, calls: _Calls, context: GpuContext, transform: Transform) -> None:
        self._calls = calls
        self._context = context
        self._transform = transform
        #: hipFFT calls a plan made if any one of its directions and placements was.
        self.has_failed = False
        self._handle = handle = calls.library.handle_type()
        self._execute, type_code = _TYPES[transform.kind, transform.dtype]
        # The stream and the work area are state of the plan, set for each run.
        self._lock = threading.Lock()

        rank = len(transform.lengths)
        lengths, work_bytes = (c_longlong * rank)(*transform.lengths), c_size_t()
        dense = (None, 1, 0)
        with context.current(), context.setting_up(calls.library.name, is_handle=False):
            calls(transform, "Create", byref(handle))
            # Queued transforms still read the plan's tables.
            destroy = functools.partial(calls, transform, "Destroy", handle)
            context.release_after(self, destroy, when_idle=True)
            calls(transform, "SetAutoAllocation", handle, 0)
            calls(
                transform,
                "MakePlanMany64",
                *(handle, rank, lengths, *dense, *dense),
                *(type_code, transform.batch, byref(work_bytes)),
            )
            if calls.library.ran_out():
                raise DeviceMemoryError(
                    f"{calls.library.name} had room for only a part of its plan of {transform}"
                )
        self.work_bytes = work_bytes.value

    def run(self, out: int, source: int, work: int, inverse: bool, stream: int) -> None:
        calls, transform, handle = self._calls, self._transform, self._handle
        direction = [1 if inverse else -1] if transform.kind == "complex" else []
        with self._context.current(), self._lock:
            calls(transform, "SetStream", handle, stream)
            if self.work_bytes:
                calls(transform, "SetWorkArea", handle, work)
            try:
                calls(transform, self._execute, handle, source, out, *direction)
            except DeviceError:
                self.has_failed = True
                raise
