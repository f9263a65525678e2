"""Convolution through MIOpen, in immediate mode: it lists its kernels without timing any."""

from __future__ import annotations

import ctypes
import functools
import math
import threading
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p
from typing import Any, ClassVar

from rocarray import interrupts
from rocarray.backends.errors import DeviceError, DeviceUnavailableError
from rocarray.backends.gpu.context import GpuContext
from rocarray.backends.hip.libraries import open_library
from rocarray.ir.convolution import Convolution, Role
from rocarray.ir.dtypes import C_TYPES
from rocarray.ir.layout import Shape

_DATA_TYPES = {"f16": 0, "f32": 1, "bf16": 5}
_CROSS_CORRELATION = 0
_ALLOC_FAILED = 4
#: Sizes and strides are C ints.
_MAX_ELEMENTS = 2**31 - 1
#: How many solutions are listed. Without a database for the chip, their order is a guess.
_MAX_SOLUTIONS = 8

#: For each result: how the names of its calls begin, and the order in which they take the operands.
_DIRECTIONS: dict[Role, tuple[str, tuple[Role, Role]]] = {
    "output": ("ConvolutionForward", ("weight", "input")),
    "input": ("ConvolutionBackwardData", ("output", "weight")),
    "weight": ("ConvolutionBackwardWeights", ("output", "input")),
}
#: The handle, and the descriptors of the two operands, the convolution and the result.
_PROBLEM = (c_void_p,) * 5
_STEPS: dict[str, tuple[Any, ...]] = {
    "GetSolution": (*_PROBLEM, c_size_t, c_void_p, c_void_p),
    "CompileSolution": (*_PROBLEM, c_uint64),
    # The problem, with the address after each tensor's descriptor, and then the workspace.
    "Immediate": (*(c_void_p,) * 9, c_size_t, c_uint64),
}
_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "Create": (c_void_p,),
    "SetStream": (c_void_p, c_void_p),
    "CreateTensorDescriptor": (c_void_p,),
    "SetTensorDescriptor": (c_void_p, c_int, c_int, c_void_p, c_void_p),
    "DestroyTensorDescriptor": (c_void_p,),
    "CreateConvolutionDescriptor": (c_void_p,),
    "InitConvolutionNdDescriptor": (c_void_p, c_int, c_void_p, c_void_p, c_void_p, c_int),
    "SetConvolutionGroupCount": (c_void_p, c_int),
    "DestroyConvolutionDescriptor": (c_void_p,),
    **{name + step: _STEPS[step] for name, _ in _DIRECTIONS.values() for step in _STEPS},
}


class _Solution(ctypes.Structure):
    """miopenConvSolution_t."""

    _fields_: ClassVar = [
        ("time", c_float),
        ("workspace_size", c_size_t),
        ("solution_id", c_uint64),
        ("algorithm", c_int),
    ]


class Miopen:
    """One GPU's handle. See `Convolver` for the methods."""

    name = "MIOpen"

    def __init__(self, context: GpuContext) -> None:
        library = open_library("MIOpen")
        try:
            self._functions = {name: library[f"miopen{name}"] for name in _ARGUMENTS}
        except AttributeError as error:
            interrupts.pass_on(error)
            raise DeviceUnavailableError(f"MIOpen cannot be used: {error}") from None
        for name, arguments in _ARGUMENTS.items():
            self._functions[name].argtypes = arguments
        self.context = context
        self.lock = threading.Lock()
        self.handle = c_void_p()
        self._stream = 0
        with context.current(), context.setting_up(self.name):
            self.call("Create", byref(self.handle))
        context.stream_users.append(self._leave_stream)

    def use_stream(self, stream: int) -> None:
        self.call("SetStream", self.handle, stream)
        self._stream = stream

    def _leave_stream(self, stream: int) -> None:
        with self.lock:
            if self._stream == stream:
                self.use_stream(0)

    def call(self, name: str, *arguments: object) -> None:
        if status := self._functions[name](*arguments):
            self.context.driver.forget_error()
            starved = status == _ALLOC_FAILED and name == "Create"
            raise (MemoryError if starved else DeviceError)(f"miopen{name} gave status {status}")

    def solutions(self, call: Convolution) -> list[int]:
        if _is_possible(call):
            with interrupts.suppress(DeviceError), self.context.current(), self.lock:
                return [each.solution_id for each in _Problem(self, call).solutions()]
        return []

    def plan(self, call: Convolution, solution: int | None = None) -> MiopenPlan | None:
        if _is_possible(call):
            with interrupts.suppress(DeviceError), self.context.current(), self.lock:
                return MiopenPlan(self, call, solution)
        return None


def _is_possible(call: Convolution) -> bool:
    window = call.window
    padded = (*call.input_shape[:2], *(window.padded(call.input_shape, n) for n in (0, 1)))
    return (
        C_TYPES[call.dtype] in _DATA_TYPES
        and window.before == window.after
        and max(map(math.prod, (padded, call.weight_shape, call.output_shape))) <= _MAX_ELEMENTS
    )


class _Problem:
    """A convolution's descriptors, which live as long as it does."""

    def __init__(self, library: Miopen, call: Convolution) -> None:
        self._library = library
        self._direction, operands = _DIRECTIONS[call.result]
        self._is_swapped = operands != call.operands
        self._first, self._second, self._out = (
            self._tensor(call, call.shape(role)) for role in (*operands, call.result)
        )
        self._convolution = self._descriptor("Convolution")
        steps = map(_ints, (call.window.before, call.window.stride, call.window.dilation))
        library.call(
            "InitConvolutionNdDescriptor", self._convolution, 2, *steps, _CROSS_CORRELATION
        )
        library.call("SetConvolutionGroupCount", self._convolution, call.groups)
        self._arguments = (library.handle, self._first, self._second, self._convolution, self._out)

    def _descriptor(self, kind: str) -> c_void_p:
        made = c_void_p()
        self._library.context.release_postponed()
        self._library.call(f"Create{kind}Descriptor", byref(made))
        # Descriptors are host data, which queued work does not read.
        destroy = functools.partial(self._library.call, f"Destroy{kind}Descriptor", made)
        self._library.context.release_after(self, destroy)
        return made

    def _tensor(self, call: Convolution, shape: Shape) -> c_void_p:
        made, data_type = self._descriptor("Tensor"), _DATA_TYPES[C_TYPES[call.dtype]]
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        self._library.call("SetTensorDescriptor", made, data_type, 4, _ints(shape), _ints(strides))
        return made

    def solutions(self) -> list[_Solution]:
        solutions, count = (_Solution * _MAX_SOLUTIONS)(), c_size_t()
        room = (_MAX_SOLUTIONS, byref(count), solutions)
        self._library.call(f"{self._direction}GetSolution", *self._arguments, *room)
        found: list[_Solution] = solutions[: count.value]
        return found


class MiopenPlan(_Problem):
    """A compiled solution. See `ConvolutionPlan`."""

    def __init__(self, library: Miopen, call: Convolution, wanted: int | None) -> None:
        super().__init__(library, call)
        for each in self.solutions():
            self._solution: int = each.solution_id
            self.work_bytes: int = each.workspace_size
            if wanted in (None, self._solution):
                with interrupts.suppress(DeviceError):
                    library.call(
                        f"{self._direction}CompileSolution", *self._arguments, self._solution
                    )
                    return
        raise DeviceError("MIOpen has no such solution that compiles")

    def run(self, out: int, first: int, second: int, work: int, stream: int) -> None:
        library = self._library
        if self._is_swapped:
            first, second = second, first
        with library.context.current(), library.lock:
            library.use_stream(stream)
            library.call(
                f"{self._direction}Immediate",
                *(library.handle, self._first, first, self._second, second, self._convolution),
                *(self._out, out, work, self.work_bytes, self._solution),
            )


def _ints(values: tuple[int, ...]) -> ctypes.Array[c_int]:
    return (c_int * len(values))(*values)
