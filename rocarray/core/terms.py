"""Expression trees over arrays and numbers, and their lowering to what the generator takes."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, Protocol, TypeAlias

from rocarray import interrupts
from rocarray.core.array import PythonScalar, ROCArray
from rocarray.core.jobs import Form, copy_form, form_of
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import LOAD, POSITION, SCALAR, Formula, Node
from rocarray.ir.layout import Shape, Strides

CAST = Formula("cast", "x1")
# From here up, a float64 rounds to float32's infinity.
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103


class Scalar(NamedTuple):
    """A number, passed at launch as `dtype`."""

    value: PythonScalar
    dtype: DType


class Position(NamedTuple):
    """The sum of each coordinate times its stride: with strides (0, 1), the column number."""

    strides: Strides
    dtype: DType = dtypes.int64


class Term(NamedTuple):
    """A formula applied to values that broadcast together."""

    formula: Formula
    dtype: DType
    args: tuple[Value, ...]


Value: TypeAlias = ROCArray | Scalar | Position | Term


class StandIn(Protocol):
    """Stands for a Python number in a jitted function, so that its value may change."""

    #: The type of that number.
    kind: type[Any]

    def on_device(self, dtype: DType) -> ROCArray:
        """A scalar that at each call holds what `Scalar(number, dtype)` would."""

    def passed_through(self, check: Callable[[Any], float]) -> Any:
        """Stands for `check(number)`, which runs at each call and may raise ValueError."""

    def refuse(self) -> NoReturn:
        """Have the function recorded again, with the number itself."""


#: The classes that are such. Asking `isinstance` would count as a look at the number.
STAND_INS: set[type[Any]] = set()


def cast(value: Value, dtype: DType) -> Value:
    return value if value.dtype == dtype else Term(CAST, dtype, (value,))


@functools.cache
def cast_form(source: DType, dtype: DType) -> Form:
    """What `lower` gives for `cast` of one array."""
    if source == dtype:
        return copy_form(dtype)
    return form_of((Node(LOAD, source), Node(CAST, dtype, (0,))), ())


def lower(
    operation: str, root: Value, shape: Shape
) -> tuple[Form, list[ROCArray], tuple[float, ...]]:
    """A tree's form, arrays and kernel arguments. A Term that occurs twice is computed once."""
    if type(root) is ROCArray:
        return copy_form(root._layout.dtype), [root], ()
    found = _Found([], [], [], [], {})
    _visit(operation, root, found)
    # With no step along an axis of size 1, a counter broadcasts as an array does.
    positions = [
        tuple([step * (n > 1) for step, n in zip(each, shape, strict=True)])
        for each in found.positions
    ]
    return form_of(tuple(found.nodes), tuple(positions)), found.arrays, tuple(found.numbers)


class _Found(NamedTuple):
    nodes: list[Node]
    positions: list[Strides]
    arrays: list[ROCArray]
    numbers: list[float]
    #: The place of each Term, by its id.
    places: dict[int, int]


def _visit(operation: str, value: Value, found: _Found) -> int:
    if isinstance(value, ROCArray):
        found.arrays.append(value)
        node = Node(LOAD, value._layout.dtype)
    elif isinstance(value, Scalar):
        try:
            found.numbers.extend(scalar_packer(value.dtype)(value.value))
        except OverflowError as error:
            interrupts.pass_on(error)
            raise OverflowError(f"{operation}: {error}") from None
        node = Node(SCALAR, value.dtype)
    elif isinstance(value, Position):
        found.positions.append(value.strides)
        node = Node(POSITION, value.dtype)
    elif id(value) in found.places:
        return found.places[id(value)]
    else:
        args = tuple([_visit(operation, arg, found) for arg in value.args])
        node = Node(value.formula, value.dtype, args)
        found.places[id(value)] = len(found.nodes)
    found.nodes.append(node)
    return len(found.nodes) - 1


@functools.cache
def scalar_packer(dtype: DType) -> Callable[[Any], tuple[float, ...]]:
    """What turns a Python number into the kernel arguments for a scalar of `dtype`."""
    kind = dtypes.kind(dtype)
    if kind == "b":
        return lambda value: (int(bool(value)),)
    if kind == "c":
        part = scalar_packer(dtypes.real_of(dtype))
        return lambda value: part(value.real) + part(value.imag)
    if kind == "f":
        # The kernel rounds a bfloat16 scalar from float32, as ml_dtypes does.
        return _REAL_PACKERS.get(dtype, _float32)
    allowed = dtypes.integer_range(dtype)

    def integer(value: Any) -> tuple[int]:
        if (whole := int(value)) not in allowed:
            shown = whole if whole.bit_length() < 256 else f"of {whole.bit_length()} bits"
            raise OverflowError(f"Python integer {shown} is out of bounds for {dtype}")
        return (whole,)

    return integer


def _float32(value: Any) -> tuple[float]:
    real = float(value)
    return (math.copysign(math.inf, real) if abs(real) >= _FLOAT32_OVERFLOW else real,)


def _float16(value: Any) -> tuple[float]:
    real = float(value)
    if abs(real) >= 65520:
        return (math.copysign(math.inf, real),)
    return struct.unpack("e", struct.pack("e", real))


_REAL_PACKERS: dict[DType, Callable[[Any], tuple[float, ...]]] = {
    dtypes.float16: _float16,
    dtypes.float64: lambda value: (float(value),),
}
