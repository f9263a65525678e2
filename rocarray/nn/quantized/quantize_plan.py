"""Planning nn/quantized/quantize.hip."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target

#: The formats that can be made, each with its struct in nn/quantized/quantize.hip.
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


@functools.cache
def _quantize_kernel(scheme: str, item: str, scale: str, threads: int, lanes: int) -> Kernel:
    return Kernel(
        name=f"quantize_{scheme.lower()}_{item}",
        family="nn/quantized/quantize.hip",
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
