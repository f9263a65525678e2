"""Planning nn/quantized/unpack.hip."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple, get_args

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target

#: The kernel's `Packing`, in its order.
Packing = Literal["nibbles", "column words", "row words", "woven row words"]
_FAMILY = "nn/quantized/unpack.hip"
_THREADS = 256


class Fields(NamedTuple):
    """How a matrix of small integers was packed."""

    packing: Packing
    bits: int
    #: What to add to each whole word first.
    addend: int = 0
    #: What to take from each integer.
    centre: int = 0


def plan_ggml(target: Target, size: int, kind: int, elements: int, block_bytes: int) -> Launch:
    """It is given codes, scales, offsets, subscales, suboffsets, the blocks and the grid."""
    threads = target.block_threads(_THREADS)
    return Launch(
        _ggml_kernel(threads),
        (grid_size(target, ceil_div(size, threads)), 1, 1),
        {
            "size": size,
            "type": kind,
            "shift": elements.bit_length() - 1,
            "block_bytes": block_bytes,
        },
        2 * size,
    )


def plan_fields(target: Target, rows: int, columns: int, fields: Fields) -> Launch:
    """It is given codes, the source and the order of columns."""
    threads, packing = target.block_threads(_THREADS), get_args(Packing).index(fields.packing)
    return Launch(
        _fields_kernel(threads),
        (grid_size(target, ceil_div(rows * columns, threads)), 1, 1),
        {**fields._asdict(), "packing": packing, "rows": rows, "columns": columns},
        rows * columns * (8 + fields.bits) // 8,
    )


@functools.cache
def _ggml_kernel(threads: int) -> Kernel:
    return Kernel(
        name="unpack_ggml",
        family=_FAMILY,
        params=parse_params(
            "u8* codes, f16* scales, f16* offsets, i8* subscales, i8* suboffsets, "
            "const u8* blocks, const u8* grid, i64 size, i32 type, i32 shift, i32 block_bytes"
        ),
        body=(
            f"unpacking::from_ggml<{threads}>(\n"
            "      {codes, scales, offsets, subscales, suboffsets}, blocks, grid, size, type, "
            "shift, block_bytes);"
        ),
        threads=threads,
    )


@functools.cache
def _fields_kernel(threads: int) -> Kernel:
    return Kernel(
        name="unpack_fields",
        family=_FAMILY,
        params=parse_params(
            "u8* codes, const void* source, const i64* order, i64 rows, i64 columns, i32 packing, "
            "i32 bits, u32 addend, i32 centre"
        ),
        body=(
            f"unpacking::from_fields<{threads}>(\n"
            "      codes, source, order, rows, columns, packing, bits, addend, centre);"
        ),
        threads=threads,
    )
