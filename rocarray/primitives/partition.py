"""Putting the elements of a few ranks in their sorted places, along the last axis."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.compiler.indexing import ceil_div
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once
from rocarray.core.primitive import Primitive
from rocarray.core.terms import Scalar
from rocarray.ir import dtypes
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, collapse, layout_of
from rocarray.primitives.order import (
    ORDER,
    ORDER_PARAMS,
    item_type,
    order_constants,
    order_declarations,
)
from rocarray.primitives.sort import ARGSORT, RADIX, SORT, grid_of
from rocarray.runtime.device import Device

#: A sort is faster for more ranks than this, and for rows of up to that length for each two ranks.
_MAX_PIVOTS, _SORTED_ROW = 4, 1024
#: Rows are split among blocks if they are fewer than this and longer than that.
_FEW_ROWS, _LONG_ROW = 128, 100_000
#: Rows that are split make about this many blocks, of at least `_LEAST_SPAN` elements.
_FULL_GRID, _LEAST_SPAN = 1024, 8192
#: A block counts in 32 bits.
_MAX_SPAN = 2**30
#: A whole row of this length gets the larger block.
_WIDE_ROW = 2**14
_THREADS, _WIDE_THREADS = 256, 1024


def _lower(out: ROCArray, x: ROCArray, ranks: tuple[int, ...], *, indices: bool) -> None:
    layout, device = x._layout, x._device
    # One byte is sorted in one pass.
    sorts = not 0 < len(ranks) <= _MAX_PIVOTS or layout.dtype.itemsize == 1
    if sorts or not layout.size or layout.shape[-1] <= _SORTED_ROW * ceil_div(len(ranks), 2):
        (ARGSORT if indices else SORT).lower(out, x, False)
        return
    if _pitch(layout) is None:
        x = evaluation.copy(x, "partition")
    plan, steps, table_size = once(device, _plan, x._layout, len(ranks), indices)
    tables = None
    if table_size:
        tables = storage.new_array("partition", device, dtypes.uint64, (table_size,))
        evaluation.store("partition", tables, Scalar(0, dtypes.uint64))
    for step in range(steps):
        launch(plan, (x,), (out, tables), step, *ranks)


#: `bind(PARTITION, [x], ranks)`, for ranks that ascend from 0. The results of both are row-major.
PARTITION = Primitive(
    "partition", lambda x, _: layout_of(x.dtype, x.shape), functools.partial(_lower, indices=False)
)
ARGPARTITION = Primitive(
    "argpartition",
    lambda x, _: layout_of(dtypes.int64, x.shape),
    functools.partial(_lower, indices=True),
)


def _pitch(x: Layout) -> int | None:
    """The distance between rows, if there is just one and they have no gaps."""
    if x.contiguous:
        return x.shape[-1]
    _, (strides,) = collapse(x.shape, [x.strides], range(len(x.shape) - 1))
    return strides[0] if len(strides) == 1 and x.strides[-1] == 1 else None


class _Steps(NamedTuple):
    #: Per call: the result, the tables, x, the step, and the ranks.
    plan: Plan
    steps: int
    table_size: int


def _plan(device: Device, x: Layout, pivots: int, indices: bool) -> _Steps:
    length, digits = x.shape[-1], x.dtype.itemsize
    rows, span = x.size // length, length
    if length > _MAX_SPAN or (rows < _FEW_ROWS and length > _LONG_ROW):
        span = min(_LEAST_SPAN * ceil_div(x.size, _FULL_GRID * _LEAST_SPAN), _MAX_SPAN)
    splits = ceil_div(length, span)
    split = splits > 1
    wide = not split and length >= _WIDE_ROW
    threads = device.target.block_threads(_WIDE_THREADS if wide else _THREADS)
    constants = order_constants(x.dtype)
    constants.update(rows=rows, length=length, pitch=_pitch(x) or 0, splits=splits, span=span)
    work = Launch(
        _kernel(item_type(x.dtype), threads, 4 if digits > 8 else 8, split, indices, pivots),
        (splits, rows, 1) if split else grid_of(rows),
        constants,
        x.nbytes + (0 if split else x.size * (8 if indices else digits)),
    )
    if not split:
        return _Steps(device.prepare(work), 1, 0)
    row_table = digits * pivots * RADIX + splits * (2 * pivots + 1)
    return _Steps(device.prepare(work), digits + 2, rows * row_table)


@functools.lru_cache(maxsize=256)
def _kernel(item: str, threads: int, items: int, split: bool, indices: bool, pivots: int) -> Kernel:
    ranks = [f"rank{number}" for number in range(pivots)]
    options = f"{threads}, {items}, {split}, {indices}".lower()
    return Kernel(
        name=f"{'arg' * indices}partition_{item}",
        family="array/partition.hip",
        params=parse_params(
            f"{'i64' if indices else 'Item'}* out, u64* tables, const Item* x, i32 step, "
            f"i64 {', i64 '.join(ranks)}, i64 rows, i64 length, i64 pitch, i32 splits, i32 span, "
            f"{ORDER_PARAMS}"
        ),
        body=(
            f"partition_rows<{options}>(\n"
            f"      out, tables, x, step, Pack<i64, {pivots}>{{{{{', '.join(ranks)}}}}},\n"
            f"      {ORDER}, rows, length, pitch, splits, span);"
        ),
        threads=threads,
        declarations=order_declarations(item),
        cooperative=threads > 1,
    )
