"""The parameters of ElementwiseKernel and ReductionKernel, and the arguments that fill them."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rocarray import interrupts
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, Shape, same_elements
from rocarray.raw.arguments import Fact, number_bytes, raw_fields, refuse_host_array
from rocarray.raw.primitive import Call, Start
from rocarray.runtime.device import Device

_C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float16": "float16",
    "bfloat16": "bfloat16",
    "float32": "float",
    "float64": "double",
    "complex64": "complex<float>",
    "complex128": "complex<double>",
}
#: The variables of the generated code, which would hide a parameter of the same name.
_GENERATED = re.compile(
    r"_(raw|held|steps|outer|inner)_\w+"
    r"|_(i|j|J|s|ind|in_ind|out_ind|within|states|cut|first|turn|chunk|end|type_reduce)"
)


class Declared(NamedTuple):
    """One parameter, such as `raw T x` or `float32 y`."""

    name: str
    #: A letter that stands for a dtype, or else the dtype.
    type: str | DType
    is_raw: bool
    is_output: bool


class Kernel(Protocol):
    """What both kinds of kernel have."""

    name: str
    params: tuple[Declared, ...]
    preamble: str
    options: tuple[str, ...]

    def __hash__(self) -> int: ...


def parse(kernel: str, in_params: str, out_params: str) -> tuple[Declared, ...]:
    found = []
    for text, is_output in ((in_params, False), (out_params, True)):
        for each in text.split(",") if text.strip() else ():
            parts = re.fullmatch(r"\s*(raw\s+)?(\w+)\s+([A-Za-z_]\w*)\s*", each, re.ASCII)
            if not parts:
                raise ValueError(
                    f"{kernel}: {each.strip()!r} is not a parameter; write a dtype or a letter and "
                    "then a name, as in 'float32 x, T y, raw T z'"
                )
            if _GENERATED.fullmatch(parts[3]):
                raise ValueError(
                    f"{kernel}: the generated code uses the name {parts[3]}; rename it"
                )
            found.append(Declared(parts[3], _type(kernel, parts[2]), bool(parts[1]), is_output))
    names = [each.name for each in found]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{kernel}: two parameters are called {repeated[0]}")
    return tuple(found)


def _type(kernel: str, word: str) -> str | DType:
    """NumPy's other spellings are refused: its `float` and `int` are twice as wide as C's."""
    if len(word) == 1 and word.isalpha():
        return word
    if word not in _C_TYPES:
        raise TypeError(
            f"{kernel}: {word!r} is not a supported dtype; use one letter, or {', '.join(_C_TYPES)}"
        )
    return dtypes.as_dtype(kernel, word)


class Binding:
    """Parameters with the dtypes that one call's arguments give them."""

    def __init__(self, kernel: str, declared: Sequence[Declared], given: Sequence[Fact]) -> None:
        self.kernel, self.declared = kernel, declared
        self.inputs = sum(not each.is_output for each in declared)
        if len(given) not in (self.inputs, len(declared)):
            raise TypeError(
                f"{kernel}: it takes {self.inputs} arguments, or {len(declared)} with the outputs "
                f"({', '.join(each.name for each in declared)}), not {len(given)}"
            )
        #: None for a number, and for an output that is still to be made.
        self.layouts: list[Layout | None] = [x if isinstance(x, Layout) else None for x in given]
        self.layouts += [None] * (len(declared) - len(given))
        self._given = len(given)
        self._numbers = [number for number, x in enumerate(given) if not isinstance(x, Layout)]
        self.letters: dict[str, DType] = {}
        self._fields: dict[int, bytes] = {}
        pairs = list(zip(declared, given, strict=False))
        for each, x in pairs:
            if isinstance(x, Layout):
                self._bind(each, x.dtype)
        for each, x in pairs:
            if not isinstance(x, Layout):
                dtype = self._number_dtype(each, x)
                if isinstance(each.type, str):
                    self.letters.setdefault(each.type, dtype)
        self.dtypes = [self._dtype(each) for each in declared]

    def _bind(self, each: Declared, dtype: DType) -> None:
        is_letter = isinstance(each.type, str)
        wanted = self.letters.setdefault(str(each.type), dtype) if is_letter else each.type
        if dtype != wanted:
            reason = f", as an earlier argument makes {each.type}" if is_letter else ""
            raise TypeError(
                f"{self.kernel}: {each.name} must be {wanted}{reason}, not {dtype}; "
                "convert it with astype"
            )

    def _number_dtype(self, each: Declared, x: tuple[DType, int] | type) -> DType:
        place, kind = f"{self.kernel}: {each.name}", x if isinstance(x, type) else np.ndarray
        is_numpy = issubclass(x, np.generic) if isinstance(x, type) else not x[1]
        if not is_numpy:
            refuse_host_array(place, kind)
        if each.is_output:
            raise TypeError(f"{place} is an output, and must be an array, not {kind.__name__}")
        if is_numpy:
            return dtypes.as_dtype(self.kernel, x if isinstance(x, type) else x[0])
        if not issubclass(kind, (int, float, complex)):
            raise TypeError(f"{place} must be an array or a number, not {kind.__name__}")
        return dtypes.as_dtype(self.kernel, next(t for t in dtypes.DEFAULTS if issubclass(kind, t)))

    def _dtype(self, each: Declared) -> DType:
        if not isinstance(each.type, str):
            return each.type
        if each.type not in self.letters:
            raise TypeError(
                f"{self.kernel}: no argument says which dtype {each.type} is; pass {each.name}"
            )
        return self.letters[each.type]

    def c_type(self, number: int) -> str:
        each = self.declared[number]
        return each.type if isinstance(each.type, str) else _C_TYPES[each.type.name]

    def declarations(self) -> str:
        """The types that all such kernels have, and what the letters stand for."""
        letters = (f"typedef {_C_TYPES[t.name]} {letter};" for letter, t in self.letters.items())
        return "\n".join(["#include <rocarray/declared>", *letters])

    def looped(self) -> list[int]:
        """The places of the arrays that are not raw, with the outputs that are to be made."""
        return [
            number
            for number, each in enumerate(self.declared)
            if not each.is_raw and (each.is_output or self.layouts[number])
        ]

    def parameter(self, number: int) -> str:
        """The kernel's parameter for one argument."""
        each, layout, kind = self.declared[number], self.layouts[number], self.c_type(number)
        const = "" if each.is_output else "const "
        if layout is None:
            return f"const {kind} {each.name}"
        if not each.is_raw:
            return f"{const}{kind}* _raw_{each.name}"
        dense = str(layout.contiguous).lower()
        return f"const ra::cuda::RawArray<{const}{kind}, {len(layout.shape)}, {dense}> {each.name}"

    def check_output(self, number: int, shape: Shape) -> None:
        layout = self.layouts[number]
        if layout is not None and layout.shape != shape:
            raise ValueError(
                f"{self.kernel}: the output {self.declared[number].name} must have shape {shape}, "
                f"not {layout.shape}"
            )

    def call(self, start: Start, *scratch: Layout) -> Call:
        """Once `layouts` has the outputs. The arrays of `scratch` follow them."""
        self._fields = {
            number: raw_fields(layout)
            for number, layout in enumerate(self.layouts)
            if layout and self.declared[number].is_raw
        }
        read = [number for number in range(self.inputs) if self.layouts[number]]
        return Call(
            self.kernel, start, read, range(self.inputs, self._given), [*self.new, *scratch]
        )

    @property
    def new(self) -> list[Layout]:
        """Of the outputs that are to be made."""
        return [layout for layout in self.layouts[self._given :] if layout]

    def run(self, call: Call | None, device: Device, given: list[Any]) -> Sequence[ROCArray]:
        """The outputs. With no call, they have no elements to compute."""
        if call is None:
            made = [storage.allocate(self.kernel, device, layout) for layout in self.new]
            return given[self.inputs :] or made
        for number in self._numbers:
            given[number] = self._number(number, given[number])
        results = call(device, given)
        return given[self.inputs :] or results[: len(self.declared) - self.inputs]

    def with_fields(self, values: list[Any]) -> list[int | bytes]:
        """The value for each `parameter`, once the arrays among `values` are addresses."""
        for number, fields in self._fields.items():
            values[number] = struct.pack("Q", values[number]) + fields
        return values

    def _number(self, number: int, x: Any) -> bytes:
        dtype = self.dtypes[number]
        try:
            return number_bytes(x, dtype)
        except (TypeError, OverflowError) as error:
            interrupts.pass_on(error)
            name = self.declared[number].name
            raise type(error)(f"{self.kernel}: {name} is {dtype}, which cannot hold {x}") from None

    def unshared(self, arguments: list[Any], *, elementwise: bool) -> list[Any] | None:
        """The arguments with a copy of each input that an output overlaps; None if none does."""
        copies = {}
        evaluation.evaluate(*[x for x in arguments if type(x) is ROCArray])
        for number, x in enumerate(arguments[: self.inputs]):
            for place, out in enumerate(arguments[self.inputs :], self.inputs):
                if type(x) is not ROCArray or not storage.may_overlap(x, out):
                    continue
                in_place = (
                    elementwise
                    and self.declared[number].is_raw == self.declared[place].is_raw
                    and (x is out or not self.declared[place].is_raw)
                    and storage.distance(x, out) == 0
                    and same_elements(0, x._layout, 0, out._layout)
                )
                if not in_place:
                    copies[number] = evaluation.copy(x, self.kernel)
        return [copies.get(number, x) for number, x in enumerate(arguments)] if copies else None


def integers(*values: int) -> bytes:
    return struct.pack(f"{len(values)}q", *values)


def indexer(shape: Shape, size: int) -> bytes:
    """`Indexer` of kernels/include/cuda/arrays.h."""
    return integers(size, *shape, *[0] * len(shape))


def indexer_type(shape: Shape, size: int) -> str:
    return f"ra::cuda::Indexer<{len(shape)}, {'unsigned' if size < 2**32 else 'size_t'}>"


def section(name: str, code: str) -> str:
    """A piece of the user's code, which the compiler's errors then call by its name."""
    return f'\n#line 1 "{name}"\n{code}\n#line 1 "generated"\n'
