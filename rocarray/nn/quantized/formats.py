"""The quantized formats as data, and the one layout that they share in memory and in files.

A weight of shape (rows, columns) has a small integer *code* for each element, and stands for

    scale * (number(code) - zero) + offset

in float32, rounding after each operation. A *group* of adjacent elements of a row shares the other
three. `zero` is the part `zeros` where there is one, else the format's `centre`. `scale` and
`offset` are the parts `scales` and `offsets`; where there are `subscales`, those two hold one value
for 256 columns, which the group's `subscales` and `suboffsets` multiply. With `offsets` and no
`suboffsets`, those two are the low and the high nibble of `subscales`. The scales of `mxfp4` are
exponents: a byte e stands for 2^(e - 127).

Rows are padded to *bands* of 16 and columns to *chunks* of 128, so that a wave reads adjacent
memory. Padding may hold any finite value.

| Part | Axes | Holds |
|---|---|---|
| `codes` | (band, chunk, word) | a plane of the low 2, 4 or 8 bits of each code |
| `high_codes` | (band, chunk, word) | a plane of the one or two bits above those |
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

With a `book`, the codes of 8 adjacent columns together make a *key*. From its lowest bit on, it has
the two low bits of each even column, those of each odd one, and any third bits of the even ones.
Its low `flip_bits` pick one of the book's first words, and its next `entry_bits` one of the others.
The exclusive or of the two is a plane's word of 4-bit codes, which index the `table`.

The `flat` formats count their groups through the whole flattened weight, as bitsandbytes
does, so a group may cross rows and `scales` has one axis. If `scales` is uint8, group g's scale is
`nested_table[scales[g]] * nested_scales[g // 256] + nested_offset`.

A *stack* of shape (experts, rows, columns) is that many weights. Every part has the experts as one
more axis in front, so they share nothing, and a slice of the stack is a slice of each part.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Any, NamedTuple

from rocarray.compiler.indexing import ceil_div
from rocarray.ir.layout import Shape
from rocarray.nn.quantized.coding import BAND, CHUNK, SUPERGROUP, Book, Number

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
    #: A code is itself, two's complement, float8 e4m3fn, float4 e2m1, or an index into `table`.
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
    #: Whether groups are counted through the whole weight.
    flat: bool = False
    book: Book | None = None
    #: The first version of `nn.save`'s files that can hold it.
    version: int = 1

    @property
    def low_bits(self) -> int:
        """Those in the plane `codes`."""
        return 1 << (self.bits.bit_length() - 1)

    @property
    def sparse(self) -> bool:
        return "positions" in self.required

    def checked_group_size(self, operation: str, group_size: int | None, columns: int) -> int:
        """`group_size`, or the default for None, if this format can have it."""
        default = self.group_size or max(columns, 1)
        size = default if group_size is None else group_size
        if self.fixed_groups:
            allowed, rule = size == default, str(self.group_size or "a whole row")
        elif self.flat:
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
        nested = self.flat and any(name in given for name in _NESTED)

        def plane(words: int) -> Part:
            return Part((bands, chunks, BAND * 4 * words), ("uint32",))

        known = {
            "codes": plane(2 if self.sparse else self.low_bits),
            "high_codes": plane(self.bits - self.low_bits),
            "positions": plane(1),
            "scales": Part(
                (flat,) if self.flat else wide,
                ("uint8",) if nested else self.scale_dtypes,
            ),
            "offsets": Part(wide, ("float16",)),
            "zeros": Part(grouped, ("int8",)),
            "subscales": Part(grouped, ("int8",)),
            "suboffsets": Part(grouped, ("int8",)),
            "table": Part((16,), ("float32",)),
            "book": Part((self.book.words if self.book else 0,), ("uint32",)),
            "nested_table": Part((256,), ("float32",)),
            "nested_scales": Part((ceil_div(flat, NESTED_GROUP),), ("float32",)),
            "nested_offset": Part((1,), ("float32",)),
            "order": Part((columns,), ("int32",)),
        }
        names = ["codes", *["high_codes"] * (self.bits > self.low_bits), "scales", *self.required]
        names += _NESTED if nested else [name for name in self.optional if name in given]
        return {name: Part((*stack, *known[name].shape), known[name].dtypes) for name in names}


def _of_gguf(
    name: str, bits: int, group_size: int, centre: int = 0, required: tuple[str, ...] = ()
) -> Format:
    number: Number = "signed" if bits == 8 else "unsigned"
    return Format(name, bits, number, group_size, True, centre, ("float16",), required)


def _of_table(name: str) -> Format:
    return Format(name, 4, "table", 64, scale_dtypes=("float32",), required=("table",), flat=True)


def _of_version_3(
    name: str, bits: int, number: Number, group_size: int, *required: str, **others: Any
) -> Format:
    required += ("table",) * (number == "table") + ("book",) * ("book" in others)
    others = {"scale_dtypes": ("float16",), **others}
    return Format(name, bits, number, group_size, True, required=required, version=3, **others)


# GGUF subtracts dmin * m, so `offsets` holds -dmin.
_K_PARTS = ("offsets", "subscales", "suboffsets")

#: GPTQ's, AWQ's and compressed-tensors' integer weights are int4 or int8.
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
        _of_version_3("q2_k", 2, "unsigned", 16, "offsets", "subscales"),
        _of_version_3("q3_k", 3, "unsigned", 16, "subscales", centre=4),
        _of_version_3("tq2_0", 2, "unsigned", 256, centre=1),
        _of_version_3("mxfp4", 4, "float4", 32, scale_dtypes=("uint8",)),
        _of_version_3("nvfp4", 4, "float4", 16),
        _of_version_3("iq4_nl", 4, "table", 32),
        _of_version_3("iq4_xs", 4, "table", 32, "subscales"),
        _of_version_3("iq2_s", 3, "table", 16, "subscales", book=Book(8, 10)),
        _of_version_3("iq2_xs", 2, "table", 16, "subscales", book=Book(7, 9)),
        _of_version_3("iq1_m", 2, "table", 16, "subscales", book=Book(1, 11)),
        _of_version_3("iq1_s", 2, "table", 32, "subscales", book=Book(1, 11)),
    )
}


def format_named(operation: str, name: object) -> Format:
    if not isinstance(name, str) or name not in FORMATS:
        raise ValueError(f"{operation}: {name!r} is not a format; there are {', '.join(FORMATS)}")
    return FORMATS[name]
