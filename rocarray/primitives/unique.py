"""The runs of equal elements in a sorted, dense vector: counting them, and describing each."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target
from rocarray.primitives.order import (
    ORDER,
    ORDER_PARAMS,
    item_type,
    order_constants,
    order_declarations,
)
from rocarray.primitives.scan import scan_into

#: The elements of one wave.
_SPAN = 1024
_THREADS = 256


def _count_layout(ordered: Layout) -> Layout:
    return layout_of(dtypes.int64, (ceil_div(ordered.size, _SPAN),))


def _count(sums: ROCArray, ordered: ROCArray) -> None:
    if sums.size:
        plan = planned(sums._device, _plan_count, ordered.dtype, ordered.size)
        launch(plan, (ordered,), (sums,))
    if sums.size > 1:
        scan_into("unique", "sum", sums, sums, 0)


#: `bind(COUNT_RUNS, [ordered])`: the runs up to the end of each stretch. The last is their total.
COUNT_RUNS = Primitive("unique", _count_layout, _count)


def _runs_layouts(
    ordered: Layout, sums: Layout, origins: Layout | None, total: int, bounded: bool
) -> tuple[Layout, ...]:
    traced = origins is not None
    sizes = ((total + 1) * bounded, total * traced, ordered.size * traced)
    return layout_of(ordered.dtype, (total,)), *[layout_of(dtypes.int64, (n,)) for n in sizes]


def _describe(
    values: ROCArray,
    bounds: ROCArray,
    firsts: ROCArray,
    inverse: ROCArray,
    ordered: ROCArray,
    sums: ROCArray,
    origins: ROCArray | None,
    total: int,
    bounded: bool,
) -> None:
    if total:
        detailed = bounded or origins is not None
        plan = planned(values._device, _plan_write, ordered.dtype, ordered.size, detailed)
        details = [each if each.size else None for each in (bounds, firsts, inverse)]
        launch(plan, (origins, sums, ordered), (values, *details))


#: `bind(RUNS, [ordered, sums, origins], total, bounded)`: each run's value, and the three results
#: of the kernel's `RunDetails`. `bounds` is empty unless `bounded`, and the other two are without
#: `origins`, the indices that sorted the vector.
RUNS = Primitive("unique", _runs_layouts, _describe)


def _plan_count(target: Target, dtype: DType, length: int) -> Launch:
    """It is given the counts, one for each _SPAN, and the sorted elements."""
    item, threads = item_type(dtype), target.block_threads(_THREADS)
    writers = _write_kernel(item, threads, False), _write_kernel(item, threads, True)
    return _launch(target, _count_kernel(item, threads), dtype, length)._replace(companions=writers)


def _plan_write(target: Target, dtype: DType, length: int, detailed: bool) -> Launch:
    """It is given the values, the four `RunDetails`, the counts' sums and the sorted elements."""
    kernel = _write_kernel(item_type(dtype), target.block_threads(_THREADS), detailed)
    return _launch(target, kernel, dtype, length)


def _launch(target: Target, kernel: Kernel, dtype: DType, length: int) -> Launch:
    blocks = ceil_div(length, _SPAN * ceil_div(kernel.threads, target.wave))
    constants = {**order_constants(dtype), "length": length}
    return Launch(kernel, (grid_size(target, blocks), 1, 1), constants, length * dtype.itemsize)


def _kernel(name: str, item: str, threads: int, outputs: str, call: str) -> Kernel:
    return Kernel(
        name=f"{name}_{item}",
        family="array/unique.hip",
        params=parse_params(f"{outputs}, const Item* sorted, i64 length, {ORDER_PARAMS}"),
        body=f"{name}{call}, sorted, length, {ORDER});",
        threads=threads,
        declarations=order_declarations(item),
        cooperative=threads > 1,
    )


@functools.lru_cache(maxsize=64)
def _count_kernel(item: str, threads: int) -> Kernel:
    return _kernel("count_runs", item, threads, "i64* counts", f"<{threads}, {_SPAN}>(counts")


@functools.lru_cache(maxsize=64)
def _write_kernel(item: str, threads: int, detailed: bool) -> Kernel:
    details = "i64* bounds, i64* firsts, i64* inverse, const i64* origins"
    call = (
        f"<{threads}, {_SPAN}, {str(detailed).lower()}>(\n"
        "      values, {bounds, firsts, inverse, origins}, sums"
    )
    return _kernel("write_runs", item, threads, f"Item* values, {details}, const i64* sums", call)
