"""Planning nn/quantized/blockwise.hip."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target

_FAMILY = "nn/quantized/blockwise.hip"
_THREADS = 256
# The kernel's `WIDTH`.
_WIDTH = 8


def plan_quantize(target: Target, dtype: DType, size: int, block: int, signed: bool) -> Launch:
    """It is given codes, scales and x."""
    threads, lanes = target.block_threads(_THREADS), target.block_threads(4 if block < 256 else 32)
    return Launch(
        _quantize_kernel(C_TYPES[dtype], signed, threads, lanes),
        (grid_size(target, ceil_div(size, block * threads // lanes)), 1, 1),
        {"size": size, "shift": block.bit_length() - 1},
        size * (dtype.itemsize + 1),
    )


def plan_dequantize(target: Target, dtype: DType, size: int, block: int, signed: bool) -> Launch:
    """It is given out, codes and scales."""
    threads = target.block_threads(_THREADS)
    return Launch(
        _dequantize_kernel(C_TYPES[dtype], signed, threads),
        (grid_size(target, ceil_div(size, _WIDTH * threads)), 1, 1),
        {"size": size, "shift": block.bit_length() - 1},
        size * (dtype.itemsize + 1),
    )


@functools.cache
def _quantize_kernel(item: str, signed: bool, threads: int, lanes: int) -> Kernel:
    return Kernel(
        name=f"quantize_blockwise_{item}",
        family=_FAMILY,
        params=parse_params(f"u8* codes, f32* scales, const {item}* x, i64 size, i32 shift"),
        body=f"blockwise::quantize<{threads}, {lanes}, {signed:d}>(codes, scales, x, size, shift);",
        threads=threads,
        cooperative=lanes > 1,
        expects=frozenset({"wide_loads"}),
    )


@functools.cache
def _dequantize_kernel(item: str, signed: bool, threads: int) -> Kernel:
    return Kernel(
        name=f"dequantize_blockwise_{item}",
        family=_FAMILY,
        params=parse_params(
            f"{item}* out, const u8* codes, const f32* scales, i64 size, i32 shift"
        ),
        body=f"blockwise::dequantize<{threads}, {signed:d}>(out, codes, scales, size, shift);",
        threads=threads,
    )
