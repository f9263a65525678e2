"""Planning array/runs.hip."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir.dtypes import DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target
from rocarray.primitives.order import (
    ORDER,
    ORDER_PARAMS,
    item_type,
    order_constants,
    order_declarations,
)

#: The elements of one wave.
SPAN = 1024
_THREADS = 256


def plan_count(target: Target, dtype: DType, length: int) -> Launch:
    """It is given the counts, one for each SPAN, and the sorted elements."""
    kernel = _count_kernel(item_type(dtype), target.block_threads(_THREADS))
    return _launch(target, kernel, dtype, length)


def plan_write(target: Target, dtype: DType, length: int, detailed: bool) -> Launch:
    """It is given the values, the four `RunDetails`, the counts' sums and the sorted elements."""
    kernel = _write_kernel(item_type(dtype), target.block_threads(_THREADS), detailed)
    return _launch(target, kernel, dtype, length)


def _launch(target: Target, kernel: Kernel, dtype: DType, length: int) -> Launch:
    blocks = ceil_div(length, SPAN * ceil_div(kernel.threads, target.wave))
    constants = {**order_constants(dtype), "length": length}
    return Launch(kernel, (grid_size(target, blocks), 1, 1), constants, length * dtype.itemsize)


def _kernel(name: str, item: str, threads: int, outputs: str, call: str) -> Kernel:
    return Kernel(
        name=f"{name}_{item}",
        family="array/runs.hip",
        params=parse_params(f"{outputs}, const Item* sorted, i64 length, {ORDER_PARAMS}"),
        body=f"{name}{call}, sorted, length, {ORDER});",
        threads=threads,
        declarations=order_declarations(item),
        cooperative=threads > 1,
    )


@functools.lru_cache(maxsize=64)
def _count_kernel(item: str, threads: int) -> Kernel:
    return _kernel("count_runs", item, threads, "i64* counts", f"<{threads}, {SPAN}>(counts")


@functools.lru_cache(maxsize=64)
def _write_kernel(item: str, threads: int, detailed: bool) -> Kernel:
    details = "i64* bounds, i64* firsts, i64* inverse, const i64* origins"
    call = (
        f"<{threads}, {SPAN}, {str(detailed).lower()}>(\n"
        "      values, {bounds, firsts, inverse, origins}, sums"
    )
    return _kernel("write_runs", item, threads, f"Item* values, {details}, const i64* sums", call)
