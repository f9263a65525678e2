"""Planning nn/quantize.hip and nn/dequantize.hip."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.target import Target
from rocarray.nn.plans.quantized import BAND, SIZES, Coded, Coding

#: The formats that can be made, each with its struct in nn/quantize.hip.
SCHEMES = {
    "int8": "Int8",
    "llm_int8": "LlmInt8",
    "fp8": "Fp8",
    "int4": "Int4",
    "int4_sparse": "Int4Sparse",
    "nf4": "Table",
    "fp4": "Table",
    "q4_0": "Q4_0",
    "q8_0": "Q8_0",
}
_THREADS = 256
_LANES = 8
# The kernel's `HANDS`.
_HANDS = 4


def plan_quantize(
    target: Target, format: str, dtype: DType, scale: DType, shape: tuple[int, int], group_size: int
) -> Launch:
    """It is given codes, scales, zeros, positions, x and the ladder."""
    rows, columns = shape
    threads, lanes = target.block_threads(_THREADS), target.block_threads(_LANES)
    return Launch(
        _quantize_kernel(SCHEMES[format], C_TYPES[dtype], C_TYPES[scale], threads, lanes),
        (grid_size(target, ceil_div(rows * ceil_div(columns, group_size) * lanes, threads)), 1, 1),
        {"rows": rows, "columns": columns, "group_size": min(group_size, columns)},
        rows * columns * (dtype.itemsize + 1),
    )


def plan_dequantize(target: Target, coded: Coded, dtype: DType, count: int) -> Launch:
    """The launch that writes `count` rows. It is given out, picks, faults and the parts."""
    threads = target.block_threads(_THREADS)
    items = ceil_div(count, BAND) * coded.chunks * BAND * _HANDS
    return Launch(
        _dequantize_kernel(coded.coding, C_TYPES[dtype], threads),
        (grid_size(target, ceil_div(items, threads)), 1, 1),
        {**coded.constants(), "count": count},
        count * coded.columns * (8 * dtype.itemsize + coded.coding.bits) // 8,
    )


@functools.cache
def _quantize_kernel(scheme: str, item: str, scale: str, threads: int, lanes: int) -> Kernel:
    return Kernel(
        name=f"quantize_{scheme.lower()}_{item}",
        family="nn/quantize.hip",
        params=parse_params(
            f"u8* codes, {scale}* scales, i8* zeros, u8* positions, const {item}* x, "
            "const f32* ladder, i64 rows, i64 columns, i32 group_size"
        ),
        body=(
            f"quantizing::quantize<{threads}, {lanes}, quantizing::{scheme}<{scale}>, "
            f"{scheme == 'Int4Sparse':d}>(\n"
            "      codes, scales, zeros, positions, x, ladder, rows, columns, group_size);"
        ),
        threads=threads,
        cooperative=lanes > 1,
    )


@functools.lru_cache(maxsize=256)
def _dequantize_kernel(coding: Coding, item: str, threads: int) -> Kernel:
    own = parse_params(f"{item}* out, const i64* picks, i64* faults")
    return Kernel(
        name=f"dequantize_{coding.name}_{item}",
        family="nn/dequantize.hip",
        params=(*own, *coding.pointers, *SIZES, Param("i64", "count")),
        body=f"{coding.prologue}dequantize<{threads}>(weights, out, picks, faults, count);",
        threads=threads,
        declarations=coding.declarations,
    )
