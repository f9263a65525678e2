"""The header of a GGUF file: its metadata, and where each tensor lies.

The gguf package's reader trusts the counts that it meets, and takes seconds over a vocabulary.
This one checks each against the bytes that are left.
"""

from __future__ import annotations

import mmap
import struct
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from rocarray.ir.layout import Shape

_MAGIC = b"GGUF"
_VERSIONS = (2, 3)
#: The `struct` letter of each type of metadata, by its number. Strings and arrays have none.
_LETTERS = dict(zip((*range(8), 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_MAX_AXES = 4
_MAX_NESTING = 8
_MAX_HEADER_BYTES = 100_000_000
_DEFAULT_ALIGNMENT = 32


class Tensor(NamedTuple):
    name: str
    #: Row-major, so the reverse of the file's order.
    shape: Shape
    #: ggml's number for its type.
    kind: int
    #: Its first byte in the file.
    start: int


class Header(NamedTuple):
    metadata: dict[str, Any]
    tensors: list[Tensor]


def is_gguf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(_MAGIC)) == _MAGIC


def read_header(operation: str, file: Path) -> Header:
    if not file.is_file():
        raise FileNotFoundError(
            f"{operation}: the part {file} is missing; download the model again"
        )
    if not is_gguf(file):
        raise ValueError(f"{operation}: {file} does not begin as GGUF does; download it again")
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _Parser(f"{operation}: cannot read {file} as GGUF", data).header()


class _Parser:
    def __init__(self, refusal: str, data: mmap.mmap) -> None:
        self.refusal, self.data, self.at = refusal, data, len(_MAGIC)
        #: What is being read, for messages.
        self.item = "its header"

    def header(self) -> Header:
        version = self.number(4)
        if version not in _VERSIONS:
            if not version & 0xFFFF:
                self.refuse("it is big-endian; use a file made for little-endian machines")
            remedy = "upgrade rocarray" if version > max(_VERSIONS) else "convert the model again"
            self.refuse(f"it is of version {version}, and only 2 and 3 can be read; {remedy}")
        tensor_count, pair_count = self.number(8), self.number(8)
        self.require(24 * tensor_count + 13 * pair_count)
        metadata = {}
        for _ in range(pair_count):
            key = self.string()
            self.item = f"the metadata {key[:200]!r}"
            metadata[key] = self.values(self.number(4), 1, 0)[0]
        tensors = [self.tensor() for _ in range(tensor_count)]

        alignment = metadata.get("general.alignment", _DEFAULT_ALIGNMENT)
        if not isinstance(alignment, int) or alignment < 1:
            self.refuse(f"its alignment is {alignment!r:.40}, so it is damaged; download it again")
        first = -(-self.at // alignment) * alignment
        return Header(metadata, [each._replace(start=first + each.start) for each in tensors])

    def tensor(self) -> Tensor:
        self.item = "its list of tensors"
        name = self.string()
        self.item = f"the entry of {name[:200]!r}"
        if (axes := self.number(4)) > _MAX_AXES:
            self.refuse(f"{self.item} has {axes} axes, so it is damaged; download it again")
        shape = tuple(self.number(8) for _ in range(axes))[::-1]
        return Tensor(name, shape, self.number(4), self.number(8))

    def values(self, kind: int, count: int, depth: int) -> list[Any]:
        if kind in _LETTERS:
            data = self.take(count * struct.calcsize(f"<{_LETTERS[kind]}"))
            return list(struct.unpack(f"<{count}{_LETTERS[kind]}", data))
        if kind not in (_STRING, _ARRAY) or depth > _MAX_NESTING:
            self.refuse(f"{self.item} is of an unknown type, so it is damaged; download it again")
        self.require(8 * count)
        if kind == _STRING:
            return [self.string() for _ in range(count)]
        return [self.values(self.number(4), self.number(8), depth + 1) for _ in range(count)]

    def string(self) -> str:
        # Some vocabularies hold tokens that are not whole characters. This keeps their bytes.
        return self.take(self.number(8)).decode("utf-8", "surrogateescape")

    def number(self, nbytes: int) -> int:
        return int.from_bytes(self.take(nbytes), "little")

    def take(self, nbytes: int) -> bytes:
        self.require(nbytes)
        self.at += nbytes
        return self.data[self.at - nbytes : self.at]

    def require(self, nbytes: int) -> None:
        if self.at + nbytes > len(self.data):
            self.refuse(
                f"it is truncated or damaged: it has {len(self.data):,} bytes, and {self.item} "
                f"needs at least {self.at + nbytes:,}; download it again"
            )
        if self.at + nbytes > _MAX_HEADER_BYTES:
            self.refuse(f"{self.item} runs past 100 MB of header, so it is damaged")

    def refuse(self, cause: str) -> NoReturn:
        raise ValueError(f"{self.refusal}: {cause}")
