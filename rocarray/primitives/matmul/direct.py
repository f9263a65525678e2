"""Planning array/matmul_direct.hip. A new shape costs some arithmetic, and no new launcher."""

from __future__ import annotations

import functools

from rocarray.compiler import indexing
from rocarray.compiler.indexing import magic_divisor
from rocarray.core.launch import Plan, planned
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import broadcast_strides, collapse
from rocarray.ir.target import Target
from rocarray.primitives.matmul.stacks import Stacks
from rocarray.runtime.device import Device

_THREAD_BITS = 8
#: Up to this much work, the kernel ends before the host has made a call to BLAS. Work counts
#: multiplications, and `_RESULT_WORK` for each result. BLAS has no matrix unit for float32.
_SMALL, _SMALL_IN_FLOAT32, _RESULT_WORK = 1 << 22, 20 << 20, 32
_SMALL_ON_ONE_THREAD = 1 << 15
#: Matrices with no longer side than this, or with k and one more side of at most half of it.
_TINY = 8
#: A sum of up to this many products is one thread's.
_SHORT = 16
#: Results and k are counted in 32 bits.
_MOST = 1 << 30
#: Enough threads to fill a large GPU.
_FULL = 1 << 18
#: The most products that one thread adds, which bounds the error; and as many where most of the
#: GPU would wait for it.
_CHAIN, _CHAIN_OF_FEW = 256, 64


def suits(target: Target, stacks: Stacks) -> bool:
    """Whether a product that is not empty is of a kind that the kernel serves well."""
    a, b, _, result = stacks
    m, k, n = a.shape[-2], a.shape[-1], b.shape[-1]
    if a.dtype != b.dtype or dtypes.kind(a.dtype) not in "fc" or result.size >= _MOST or k >= _MOST:
        return False
    work = result.size * (k + _RESULT_WORK)
    if target.serial:
        return work <= _SMALL_ON_ONE_THREAD
    small = _SMALL_IN_FLOAT32 if a.dtype == dtypes.float32 else _SMALL
    return (
        work <= small
        or (a.dtype.itemsize > 2 and stacks.beside_a_vector is not None)
        or max(m, n, k) <= _TINY
        or 2 * max(min(m, n), k) <= _TINY
    )


def prepare(device: Device, stacks: Stacks) -> tuple[Plan, tuple[int, ...]] | None:
    """The plan and its numbers; None if k is too long for one block, or the batch is uneven."""
    a, b, batch, result = stacks
    m, k, n, itemsize = a.shape[-2], a.shape[-1], b.shape[-1], a.dtype.itemsize
    (a_line, a_k), (b_k, b_line) = a.strides[-2:], b.strides[-2:]
    a_matrix = b_matrix = 0
    if batch:
        strides = [broadcast_strides(x, (*batch, *x.shape[-2:])) for x in (a, b)]
        extents, (a_steps, b_steps) = collapse(batch, strides, range(len(batch)))
        if len(extents) > 1:
            return None
        a_matrix, b_matrix = a_steps[0], b_steps[0]

    results, low, high, thread_bits = result.size, 0, 0, 0 if device.target.serial else _THREAD_BITS
    if thread_bits and k > _SHORT:
        along_k = abs(a_k) <= abs(a_line) if n == 1 else abs(b_k) <= abs(b_line)
        bits = max((_FULL // results).bit_length() - 1, ((k - 1) // _CHAIN).bit_length())
        if along_k or m * n == 1:
            low, high = 0, min(max(bits, 5), ((k - 1) // 4).bit_length(), thread_bits)
        else:  # adjacent teams read at least 32 bytes together
            most = thread_bits - min(6 - itemsize.bit_length(), (results - 1).bit_length())
            low, high = thread_bits - min(bits, ((k - 1) // 4).bit_length(), most), thread_bits
    threads = results << high - low
    if k >> high - low > (_CHAIN_OF_FEW if thread_bits and 8 * threads < _FULL else _CHAIN):
        return None

    # A few long rows are made together, so that b is read once.
    by_columns = 1 < m <= _TINY < n
    inner, outer = (m, n) if by_columns else (n, m)
    blocks, nbytes = (threads - 1 >> thread_bits) + 1, a.nbytes + b.nbytes + result.nbytes
    teams = thread_bits > 0 and (k > _SHORT or results < _FULL)  # small products share one kernel
    plan = planned(device, _plan, a.dtype, teams, _rounded(blocks), 1 << nbytes.bit_length())
    return functools.partial(plan, nbytes=nbytes), (
        *(a_matrix, a_line, a_k, b_matrix, b_line, b_k),
        *(inner, *magic_divisor(inner), outer, *magic_divisor(outer)),
        *(by_columns, results, k, low, high),
    )


def _rounded(count: int) -> int:
    """Up to four significant bits, so that neighbouring sizes share a launcher."""
    dropped = max(0, count.bit_length() - 4)
    return -(-count >> dropped) << dropped


def _plan(target: Target, dtype: DType, teams: bool, blocks: int, nbytes: int) -> Launch:
    kernel = _kernel(C_TYPES[dtype], teams, target.block_threads(1 << _THREAD_BITS))
    return Launch(
        kernel, (indexing.grid_size(target, blocks), 1, 1), {}, nbytes, is_brief=blocks == 1
    )


@functools.lru_cache(maxsize=16)
def _kernel(ctype: str, teams: bool, threads: int) -> Kernel:
    return Kernel(
        name=f"matmul_direct_{ctype}",
        family="array/matmul_direct.hip",
        params=parse_params(
            f"{ctype}* out, const {ctype}* a, const {ctype}* b, "
            "i64 a_matrix, i64 a_line, i64 a_k, i64 b_matrix, i64 b_line, i64 b_k, "
            "i32 inner, u32 inner_magic, u32 inner_shift, "
            "i32 outer, u32 outer_magic, u32 outer_shift, "
            "i32 by_columns, i32 results, i32 k, i32 low, i32 high"
        ),
        body=(
            f"direct::multiply_directly<{threads}, {str(teams).lower()}>(\n"
            "      out, a, b, {a_matrix, a_line, a_k}, {b_matrix, b_line, b_k},\n"
            "      {inner, inner_magic, inner_shift}, {outer, outer_magic, outer_shift},\n"
            "      by_columns, results, k, low, high);"
        ),
        threads=threads,
        cooperative=teams,
    )
