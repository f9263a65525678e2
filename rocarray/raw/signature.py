"""Reading a compiled program: its kernels' parameters, and its symbols."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

_BY_VALUE, _POINTER, _SHAPED, _ROW_MAJOR = 0, 2, 4, 8
_SHT_SYMTAB, _SHT_DYNSYM = 2, 11
_STT_OBJECT, _STT_FUNC, _STT_CUDA_OBJECT = 1, 2, 13
_EM_CUDA, _EM_AMDGPU = 190, 224
_STV_PROTECTED, _STO_CUDA_ENTRY = 3, 0x10
_KIND_NAMES = {"i": "int", "u": "uint", "f": "float", "g": "bfloat", "c": "complex"}


class Parameter(NamedTuple):
    """`Parameter` of kernels/include/cuda/base.h."""

    #: Of the value, or of what it points to: NumPy's letter, `g` for bfloat16, `V` for the rest.
    kind: str
    passing: int
    #: Of a CArray, its rank.
    alignment: int
    #: Likewise; 0 for `void`.
    itemsize: int

    @property
    def is_pointer(self) -> bool:
        return self.passing != _BY_VALUE

    @property
    def is_written(self) -> bool:
        return bool(self.passing & _POINTER)

    @property
    def rank(self) -> int | None:
        """Only a CArray has one: a pointer that its size, shape and strides follow."""
        return self.alignment if self.passing & _SHAPED else None

    @property
    def is_row_major(self) -> bool:
        return bool(self.passing & _ROW_MAJOR)

    @property
    def nbytes(self) -> int:
        return 8 if self.is_pointer else self.itemsize

    @property
    def type_name(self) -> str:
        if self.kind in _KIND_NAMES:
            return f"{_KIND_NAMES[self.kind]}{8 * self.itemsize}"
        if self.kind == "b":
            return "bool"
        return f"a struct of {self.itemsize} bytes" if self.itemsize else "void"

    def __str__(self) -> str:
        if self.rank is not None:
            return f"a {'row-major ' * self.is_row_major}{self.rank}-d array of {self.type_name}"
        return f"a pointer to {self.type_name}" if self.is_pointer else self.type_name


def parameters(binary: bytes, mark: int, number: int) -> tuple[Parameter, ...]:
    """Those of the program's kernel `number`."""
    start = binary.index(struct.pack("<QI", mark, number)) + 16
    (count,) = struct.unpack_from("<I", binary, start - 4)
    fields = struct.iter_unpack("<cBHI", binary[start : start + 8 * count])
    return tuple(Parameter(kind.decode(), *rest) for kind, *rest in fields)


def _symbols(binary: bytes) -> Iterator[tuple[str, int, int, int]]:
    """The name, type, `other` byte and size of all that an ELF file defines."""
    start, step, count = struct.unpack_from("<40xQ10xHH", binary)
    sections = [struct.unpack_from("<4xI16xQQI", binary, start + n * step) for n in range(count)]
    for kind, offset, size, link in sections:
        if kind in (_SHT_SYMTAB, _SHT_DYNSYM):
            entries = struct.iter_unpack("<IBBH8xQ", binary[offset : offset + size])
            for name, info, other, section, length in entries:
                first = sections[link][1] + name
                if section:
                    yield binary[first : binary.index(0, first)].decode(), info & 15, other, length


def c_kernels(binary: bytes) -> list[str]:
    """The names of the kernels that are declared `extern "C"`."""
    (machine,) = struct.unpack_from("<H", binary, 18)
    if machine == _EM_AMDGPU:
        names = {name[:-3] for name, *_ in _symbols(binary) if name.endswith(".kd")}
    else:
        sign = _STO_CUDA_ENTRY if machine == _EM_CUDA else _STV_PROTECTED
        names = {
            name
            for name, kind, other, _ in _symbols(binary)
            if kind == _STT_FUNC and other & sign == sign
        }
    return sorted(name for name in names if not name.startswith("_Z") and name.isidentifier())


def variables(binary: bytes) -> dict[str, int]:
    """The size in bytes of each of the user's `__device__` and `__constant__` variables."""
    return {
        name: size
        for name, kind, _, size in _symbols(binary)
        if kind in (_STT_OBJECT, _STT_CUDA_OBJECT)
        and name.isidentifier()
        and not name.startswith(("ra_signature_", "ra_cuda_", "__", "_Z"))
    }
