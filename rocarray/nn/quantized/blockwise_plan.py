"""Planning nn/quantized/blockwise.hip."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target

#: The elements that share a scale in Adam's moments.
ADAM_BLOCK = 256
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


def plan_adam(target: Target, dtype: DType, grad_dtype: DType, size: int) -> Launch:
    """It is given every parameter of `_adam_kernel` but the size."""
    threads, lanes = target.block_threads(_THREADS), target.block_threads(ADAM_BLOCK // _WIDTH)
    return Launch(
        _adam_kernel(C_TYPES[dtype], C_TYPES[grad_dtype], threads, lanes),
        (grid_size(target, ceil_div(size, ADAM_BLOCK * threads // lanes)), 1, 1),
        {"size": size},
        size * (2 * dtype.itemsize + grad_dtype.itemsize + 4),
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


@functools.cache
def _adam_kernel(item: str, gradient: str, threads: int, lanes: int) -> Kernel:
    return Kernel(
        name=f"adam_step_{item}",
        family=_FAMILY,
        params=parse_params(
            f"{item}* weight, u8* m_codes, f32* m_scales, u8* v_codes, f32* v_scales, "
            f"const {gradient}* grad, const f32* rate_at, const f32* step_at, "
            "f32 rate, f32 step, f32 rest1, "
            "f32 rest2, f32 log1, f32 log2, f32 eps, f32 weight_decay, i64 size"
        ),
        body=(
            "const blockwise::AdamSettings settings{rate_at ? *rate_at : rate, rest1, rest2,\n"
            "      log1, log2, eps, weight_decay, step_at ? *step_at : step};\n"
            f"  blockwise::adam<{threads}, {lanes}, {ADAM_BLOCK}>(\n"
            "      weight, grad, {m_codes, m_scales}, {v_codes, v_scales}, settings, size);"
        ),
        threads=threads,
        cooperative=lanes > 1,
        expects=frozenset({"wide_loads"}),
    )
