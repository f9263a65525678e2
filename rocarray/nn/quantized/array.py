"""`QuantizedArray`: a weight as codes and scales on one device."""

from __future__ import annotations

import math
import types
from collections.abc import Mapping
from typing import Any

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.arguments import as_integer, as_shape, common_device
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType, DTypeLike
from rocarray.ir.layout import Shape
from rocarray.nn.quantized.checks import dense_and_aligned
from rocarray.nn.quantized.coding import BAND, CHUNK, Coded, Coding
from rocarray.nn.quantized.dequantize import DEQUANTIZE
from rocarray.nn.quantized.formats import Format, format_named
from rocarray.nn.quantized.stacks import DEQUANTIZE_STACK
from rocarray.runtime.device import Device, DeviceLike

_MAX_EXTENT, _MAX_SIZE = 1 << 28, 1 << 35


class QuantizedArray:
    """A weight of shape (out, in) in few bits, for `linear`. `quantize` and `load` make them.

    A stack of shape (experts, out, in) is for `expert_linear`. An integer or a slice picks among
    its experts, with no copy unless the slice has a step.

    `parts` are the arrays that hold it, laid out as `rocarray.nn.quantized.formats` describes.
    `dtype` is what `dequantize` gives.
    """

    __module__ = "rocarray.nn"  # for pickles

    __slots__ = (
        "__weakref__",
        "_coded",
        "_dtype",
        "_fits_float16",
        "_format",
        "_nbytes",
        "_parts",
        "_shape",
    )

    def __init__(
        self,
        format: str,
        shape: Shape,
        dtype: DTypeLike,
        group_size: int | None,
        parts: Mapping[str, ROCArray],
    ) -> None:
        operation = "QuantizedArray"
        form, dtype = format_named(operation, format), dtypes.as_dtype(operation, dtype)
        if dtypes.kind(dtype) != "f":
            raise TypeError(f"{operation}: dtype must be a real floating type, not {dtype}")
        shape, group_size = checked_stack_sizes(operation, form, shape, group_size)
        wanted = form.parts(shape, group_size, parts)
        if set(parts) != set(wanted):
            raise ValueError(
                f"{operation}: {form.name} has the parts {', '.join(wanted)}, "
                f"not {', '.join(map(str, parts)) or 'none'}"
            )
        for name, (extents, allowed) in wanted.items():
            part = parts[name]
            if not isinstance(part, ROCArray):
                raise TypeError(f"{operation}: {name} is a {type(part).__name__}, not a ROCArray")
            if part.shape != extents or part.dtype.name not in allowed:
                raise ValueError(
                    f"{operation}: {name} is {part.dtype} of shape {part.shape}; for {form.name} "
                    f"of shape {shape} in groups of {group_size} it must be "
                    f"{' or '.join(allowed)} of shape {extents}"
                )
        common_device(operation, *parts.values())
        dense = {name: dense_and_aligned(operation, parts[name]) for name in wanted}
        evaluation.evaluate(*dense.values())  # or the first product would make the copies
        self._hold(form, shape, dtype, group_size, dense)

    def _hold(
        self, form: Format, shape: Shape, dtype: DType, group_size: int, parts: dict[str, ROCArray]
    ) -> None:
        self._format, self._shape, self._dtype, self._parts = form, shape, dtype, parts
        self._nbytes = sum(part.nbytes for part in parts.values())
        rows, columns = shape[-2:]
        #: Of one expert, if it is a stack.
        self._coded = Coded(_coding(form, columns, group_size, parts), rows, columns, group_size)
        #: Whether its values are in float16's range; None until `linear` has had to look.
        self._fits_float16: bool | None = True if self._dtype == dtypes.float16 else None

    @property
    def format(self) -> str:
        return self._format.name

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def group_size(self) -> int:
        """How many adjacent elements share a scale."""
        return self._coded.group_size

    @property
    def parts(self) -> Mapping[str, ROCArray]:
        return types.MappingProxyType(self._parts)

    @property
    def nbytes(self) -> int:
        """The memory that it takes, scales and padding included."""
        return self._nbytes

    @property
    def device(self) -> Device:
        return self._parts["codes"].device

    def to_device(self, device: DeviceLike, /) -> QuantizedArray:
        """This weight if it is on `device`, else a copy there."""
        if Device(device) is self.device:
            return self
        moved = {name: part.to_device(device) for name, part in self._parts.items()}
        return QuantizedArray(self.format, self.shape, self.dtype, self.group_size, moved)

    def dequantize(self, dtype: DTypeLike | None = None) -> ROCArray:
        """The values that the codes stand for, as `dtype` or else as `self.dtype`."""
        chosen = self._real("dequantize", dtype)
        primitive = DEQUANTIZE if self.ndim == 2 else DEQUANTIZE_STACK
        out: ROCArray = bind(primitive, [*self._parts.values()], self._coded, chosen)
        return out

    def __getitem__(self, experts: int | slice, /) -> QuantizedArray:
        """One expert of a stack, or a stack of some."""
        if self.ndim == 2:
            raise TypeError(
                f"QuantizedArray: only a stack can be indexed, and this has shape {self.shape}; "
                "nn.embedding gives chosen rows"
            )
        if not isinstance(experts, slice):
            experts = as_integer("QuantizedArray", "an index that is not a slice", experts)
        parts = {name: part[experts] for name, part in self._parts.items()}
        # An expert's parts are aligned for all that kernels load, if not always to 16 bytes.
        parts = {name: evaluation.contiguous("QuantizedArray", x) for name, x in parts.items()}
        shape = (*parts["codes"].shape[:-3], *self.shape[1:])
        picked = object.__new__(QuantizedArray)
        picked._hold(self._format, shape, self._dtype, self.group_size, parts)
        return picked

    def _real(self, operation: str, dtype: DTypeLike | None) -> DType:
        chosen = self._dtype if dtype is None else dtypes.as_dtype(operation, dtype)
        if dtypes.kind(chosen) != "f":
            raise TypeError(f"{operation}: dtype must be a real floating type, not {chosen}")
        return chosen

    def __reduce__(self) -> tuple[Any, ...]:
        return QuantizedArray, (self.format, self.shape, self.dtype, self.group_size, self._parts)

    def __array__(self, *_arguments: object, **_options: object) -> Any:
        raise TypeError("a QuantizedArray serves as the weight of nn.linear; else use dequantize()")

    def __repr__(self) -> str:
        return (
            f"QuantizedArray({self.format!r}, shape={self.shape}, dtype={self.dtype}, "
            f"group_size={self.group_size}, device={str(self.device)!r})"
        )


def checked_sizes(
    operation: str, form: Format, shape: Shape, group_size: int | None
) -> tuple[tuple[int, int], int]:
    """A weight's shape and group size, if the kernels can take them."""
    shape = as_shape(operation, shape)
    if len(shape) != 2 or max(shape) > _MAX_EXTENT or math.prod(shape) > _MAX_SIZE:
        raise ValueError(
            f"{operation}: the shape is {shape}; a quantized weight has two axes, (out, in), of at "
            "most 2^28 elements each and 2^35 in all, and a stack has three, (experts, out, in)"
        )
    if group_size is not None:
        group_size = as_integer(operation, "group_size", group_size)
    return (shape[0], shape[1]), form.checked_group_size(operation, group_size, shape[1])


def checked_stack_sizes(
    operation: str, form: Format, shape: Shape, group_size: int | None
) -> tuple[Shape, int]:
    """`checked_sizes`, for what may also be a stack."""
    shape = as_shape(operation, shape)
    if len(shape) != 3:
        return checked_sizes(operation, form, shape, group_size)
    experts, rows, columns = shape
    if experts * (rows + BAND) > _MAX_EXTENT or math.prod(shape) > _MAX_SIZE:
        raise ValueError(
            f"{operation}: the shape is {shape}; a quantized stack has fewer than 2^28 rows and "
            "at most 2^35 elements in all, so split it"
        )
    return shape, checked_sizes(operation, form, (rows, columns), group_size)[1]


def _coding(form: Format, columns: int, group_size: int, parts: dict[str, ROCArray]) -> Coding:
    span, fill = CHUNK // form.groups_in_chunk(group_size), False
    if form.flat:
        span = math.gcd(span, columns) if columns % 16 == 0 else 1
        fill = columns % CHUNK == 0 and group_size <= CHUNK
    ctypes = tuple((name, C_TYPES[part.dtype]) for name, part in parts.items())
    numbers = (form.number, form.bits, form.centre)
    return Coding(
        form.name, *numbers, span, fill, form.integer_product, ctypes, form.flat, form.book
    )
