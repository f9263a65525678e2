"""A quantized weight as kernels take it: the source that makes include/quantized.h's `Weights`."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

from rocarray.compiler import indexing
from rocarray.compiler.indexing import ceil_div
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.target import Target

#: The rows and the columns that are stored together.
BAND, CHUNK = 16, 128
#: The columns that share a scale where groups have subscales.
SUPERGROUP = 256

Number = Literal["unsigned", "signed", "float8", "float4", "table"]

#: The parameters that `Coded.constants` has values for.
SIZES = parse_params(
    "i32 rows, i32 columns, i32 chunks, i32 steps, u32 step_magic, u32 step_shift, u32 last_group"
)
_OPTIONAL = ("positions", "zeros", "offsets", "subscales", "suboffsets", "nested_scales")


class Book(NamedTuple):
    """The two fields of an octet's key, lowest first."""

    flip_bits: int
    entry_bits: int

    @property
    def words(self) -> int:
        return (1 << self.flip_bits) + (1 << self.entry_bits)


class Coding(NamedTuple):
    """All that a kernel which decodes a weight specializes on."""

    name: str
    number: Number
    bits: int
    centre: int
    #: The aligned columns that surely share a scale: 16, 32, 64 or CHUNK, or else 1.
    span: int
    #: Whether groups that are counted through the whole weight never cross a chunk's edge.
    groups_fill_chunks: bool
    integer_product: bool
    #: The name and C type of each part.
    parts: tuple[tuple[str, str], ...]
    #: Whether groups are counted through the whole weight.
    flat: bool
    book: Book | None

    def has(self, part: str) -> bool:
        return any(name == part for name, _ in self.parts)

    @property
    def pointers(self) -> tuple[Param, ...]:
        return tuple(Param(f"const {ctype}*", name) for name, ctype in self.parts)

    @property
    def declarations(self) -> str:
        """The struct `Coding`."""
        flags = {f"HAS_{name.upper()}": self.has(name) for name in (*_OPTIONAL, "order", "book")}
        flags["FLAT"] = self.flat
        flip_bits, entry_bits = self.book or (0, 0)
        flags["GROUPS_FILL_CHUNKS"] = self.groups_fill_chunks
        flags["INTEGER_PRODUCT"] = self.integer_product
        listed = ", ".join(f"{name} = {str(value).lower()}" for name, value in flags.items())
        return (
            "struct Coding {\n"
            f"  using Scale = {dict(self.parts)['scales']};\n"
            f"  static constexpr Number NUMBER = Number::{self.number.upper()};\n"
            f"  static constexpr int BITS = {self.bits}, CENTRE = {self.centre}, "
            f"SPAN = {self.span}, FLIP_BITS = {flip_bits}, ENTRY_BITS = {entry_bits};\n"
            f"  static constexpr bool {listed};\n"
            "};\n"
        )

    @property
    def prologue(self) -> str:
        """Statements that make `weights` of the parameters `pointers` and `SIZES`."""
        fields = (f"weights.{each.name} = {each.name};" for each in (*self.pointers, *SIZES))
        return "\n  ".join(["Weights<Coding> weights = {};", *fields, ""])


class Coded(NamedTuple):
    """All that a launch which decodes a weight depends on."""

    coding: Coding
    rows: int
    columns: int
    group_size: int

    @property
    def bands(self) -> int:
        return ceil_div(self.rows, BAND)

    @property
    def chunks(self) -> int:
        return ceil_div(self.columns, CHUNK)

    def constants(self) -> dict[str, float]:
        """The values of `SIZES`."""
        chunks_in_step = min(ceil_div(self.group_size, CHUNK), self.chunks) or 1
        magic, shift = indexing.magic_divisor(chunks_in_step)
        if self.coding.flat:
            shift = (self.group_size // self.coding.span).bit_length() - 1
        return {
            "rows": self.rows,
            "columns": self.columns,
            "chunks": self.chunks,
            "steps": ceil_div(self.chunks, chunks_in_step),
            "step_magic": magic,
            "step_shift": shift,
            "last_group": max(self.rows * self.columns - 1, 0) // self.group_size % 2**32,
        }


def plan_plane(
    target: Target, plain: tuple[int, int], words: int, bits: int, lowest_bit: int, dealing: str
) -> Launch:
    """The launch that packs dense bytes of shape `plain` as `words` words. Per call: to, from.

    `dealing` is one of nn/quantized/pack.hip's.
    """
    rows, columns = plain
    threads = target.block_threads(256)
    chunks = ceil_div(columns, CHUNK if dealing == "ALL" else CHUNK // 2)
    return Launch(
        _plane_kernel(bits, dealing, threads),
        (indexing.grid_size(target, ceil_div(words, threads)), 1, 1),
        {"words": words, "rows": rows, "columns": columns, "chunks": chunks, "lowest": lowest_bit},
        rows * columns + 4 * words,
    )


@functools.lru_cache(maxsize=32)
def _plane_kernel(bits: int, dealing: str, threads: int) -> Kernel:
    return Kernel(
        name=f"pack_plane_{bits}_{dealing.lower()}",
        family="nn/quantized/pack.hip",
        params=parse_params(
            "u32* plane, const u8* codes, i64 words, i32 rows, i32 columns, i32 chunks, i32 lowest"
        ),
        body=f"pack_plane<{threads}, {bits}, Dealing::{dealing}>"
        "(plane, codes, words, rows, columns, chunks, lowest);",
        threads=threads,
    )
