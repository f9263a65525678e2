"""The quantized formats as data, and the one layout that they share in memory and in files.

A weight of shape (rows, columns) has a small integer *code* for each element, and stands for

    scale * (number(code) - zero) + offset

in float32, rounding after each operation. A *group* of adjacent elements of a row shares the other
three. `zero` is the part `zeros` where there is one, else the format's `centre`. `scale` and
`offset` are the parts `scales` and `offsets`; where there are `subscales`, those two hold one value
for 256 columns, which the group's `subscales` and `suboffsets` multiply.

Rows are padded to *bands* of 16 and columns to *chunks* of 128, so that a wave reads adjacent
memory. Padding may hold any finite value.

| Part | Axes | Holds |
|---|---|---|
| `codes` | (band, chunk, word) | a plane of the low 4 bits of each code, or of all 8 |
| `high_codes` | (band, chunk, word) | a plane of the fifth bit, or of the fifth and sixth |
| `positions` | (band, chunk, word) | 2:4 only: where each kept code lies among its four columns |
| of a group | (band, step, row, group) | a step is a chunk, or a group if that is longer |
| `order` | (column,) | optional: stored column c is the weight's column `order[c]` |

A plane deals the columns of each row and chunk to four *hands*, 8 at a time: code i = 8j + e of
hand h is column 32j + 8h + e. With b bits a code, a hand has b words of uint32. Pair p = i // 2
lies in word p // (16 / b), at bit b * (p % (16 / b)) for even i and 16 bits higher for odd i. Words
are stored as (word // 4, row, hand, word % 4), or as (row, hand, word) if there are fewer than 4.

A 2:4 weight keeps two of every four columns, and the others are zero. A hand then has the codes
i = 4j + e, in two words. `positions` is (row, j), with two bits for each code, at bit 8h + 2e; of
two codes, the first has the lower position.

The formats with a `table` count their groups through the whole flattened weight, as bitsandbytes
does, so a group may cross rows and `scales` has one axis. If `scales` is uint8, group g's scale is
`nested_table[scales[g]] * nested_scales[g // 256] + nested_offset`.

A *stack* of shape (experts, rows, columns) is that many weights. Every part has the experts as one
more axis in front, so they share nothing, and a slice of the stack is a slice of each part.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import NamedTuple

from rocarray.compiler.indexing import ceil_div
from rocarray.ir.layout import Shape
from rocarray.nn.quantized.coding import BAND, CHUNK, SUPERGROUP, Number

#: How many scales share one nested scale.
NESTED_GROUP = 256
_FLOATS = ("float16", "bfloat16", "float32")
_NESTED = ("nested_table", "nested_scales", "nested_offset")
_SHORT_GROUPS = (16, 32, 64)


class Part(NamedTuple):
    """What one array of a quantized weight must be."""

    shape: Shape
    #: The names of the dtypes that it may have.
    dtypes: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Format:
    """One way to code a weight."""

    name: str
    bits: int
    #: A code is itself, two's complement, float8 e4m3fn, or an index into the part `table`.
    number: Number
    #: The default group size; None is a whole row.
    group_size: int | None
    #: Whether no other group size is allowed.
    fixed_groups: bool = False
    centre: int = 0
    scale_dtypes: tuple[str, ...] = _FLOATS
    #: Parts beyond the planes and `scales`.
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    #: Whether `scales` holds a row's largest magnitude, so that each value is then multiplied by
    #: 1 / 127, and `linear` rounds its input to int8 too.
    integer_product: bool = False

    @property
    def sparse(self) -> bool:
        return "positions" in self.required

    def checked_group_size(self, operation: str, group_size: int | None, columns: int) -> int:
        """`group_size`, or the default for None, if this format can have it."""
        default = self.group_size or max(columns, 1)
        size = default if group_size is None else group_size
        if self.fixed_groups:
            allowed, rule = size == default, str(self.group_size or "a whole row")
        elif self.number == "table":
            allowed = 16 <= size <= 1 << 30 and size.bit_count() == 1
            rule = "a power of two from 16 up"
        else:
            short = _SHORT_GROUPS[self.sparse :]
            allowed = size > 0 and (size in short or size % CHUNK == 0 or size >= columns)
            rule = f"{', '.join(map(str, short))}, a multiple of {CHUNK} or a whole row"
        if not allowed:
            raise ValueError(f"{operation}: {self.name} takes a group size of {rule}, not {size}")
        return size

    def groups_in_chunk(self, group_size: int) -> int:
        return CHUNK // group_size if group_size in _SHORT_GROUPS[self.sparse :] else 1

    def parts(self, shape: Shape, group_size: int, given: Collection[str] = ()) -> dict[str, Part]:
        """The parts of a weight, with those of the optional ones that `given` asks for."""
        *stack, rows, columns = shape
        bands, chunks = ceil_div(rows, BAND), ceil_div(columns, CHUNK)
        across = self.groups_in_chunk(group_size)
        steps = chunks if across > 1 else ceil_div(columns, group_size)
        grouped = wide = (bands, steps, BAND, across)
        if "subscales" in self.required:
            wide = (bands, ceil_div(columns, SUPERGROUP), BAND, 1)
        flat = ceil_div(rows * columns, group_size)
        nested = self.number == "table" and any(name in given for name in _NESTED)

        def plane(words: int) -> Part:
            return Part((bands, chunks, BAND * 4 * words), ("uint32",))

        known = {
            "codes": plane(8 if self.bits == 8 else 2 if self.sparse else 4),
            "high_codes": plane(self.bits - 4),
            "positions": plane(1),
            "scales": Part(
                (flat,) if self.number == "table" else wide,
                ("uint8",) if nested else self.scale_dtypes,
            ),
            "offsets": Part(wide, ("float16",)),
            "zeros": Part(grouped, ("int8",)),
            "subscales": Part(grouped, ("int8",)),
            "suboffsets": Part(grouped, ("int8",)),
            "table": Part((16,), ("float32",)),
            "nested_table": Part((256,), ("float32",)),
            "nested_scales": Part((ceil_div(flat, NESTED_GROUP),), ("float32",)),
            "nested_offset": Part((1,), ("float32",)),
            "order": Part((columns,), ("int32",)),
        }
        names = ["codes", *["high_codes"] * (4 < self.bits < 8), "scales", *self.required]
        names += _NESTED if nested else [name for name in self.optional if name in given]
        return {name: Part((*stack, *known[name].shape), known[name].dtypes) for name in names}


def _of_gguf(
    name: str, bits: int, group_size: int, centre: int = 0, required: tuple[str, ...] = ()
) -> Format:
    number: Number = "signed" if bits == 8 else "unsigned"
    return Format(name, bits, number, group_size, True, centre, ("float16",), required)


def _of_table(name: str) -> Format:
    return Format(name, 4, "table", 64, scale_dtypes=("float32",), required=("table",))


# GGUF subtracts dmin * m, so `offsets` holds -dmin.
_K_PARTS = ("offsets", "subscales", "suboffsets")

#: GPTQ and AWQ weights are int4 or int8.
FORMATS = {
    each.name: each
    for each in (
        Format("int8", 8, "signed", None, optional=("zeros", "order")),
        Format("llm_int8", 8, "signed", None, True, 0, ("float32",), integer_product=True),
        Format("fp8", 8, "float8", None),
        Format("int4", 4, "unsigned", 128, required=("zeros",), optional=("order",)),
        Format("int4_sparse", 4, "unsigned", 128, centre=8, required=("positions",)),
        _of_table("nf4"),
        _of_table("fp4"),
        _of_gguf("q4_0", 4, 32, centre=8),
        _of_gguf("q4_1", 4, 32, required=("offsets",)),
        _of_gguf("q5_0", 5, 32, centre=16),
        _of_gguf("q5_1", 5, 32, required=("offsets",)),
        _of_gguf("q8_0", 8, 32),
        _of_gguf("q4_k", 4, 32, required=_K_PARTS),
        _of_gguf("q5_k", 5, 32, required=_K_PARTS),
        _of_gguf("q6_k", 6, 16, centre=32, required=("subscales",)),
    )
}


def format_named(operation: str, name: object) -> Format:
    if not isinstance(name, str) or name not in FORMATS:
        raise ValueError(f"{operation}: {name!r} is not a format; there are {', '.join(FORMATS)}")
    return FORMATS[name]
