"""Planning the launches of array/scatter.hip. None of their shapes is empty."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, next_power_of_two
from rocarray.compiler.walk import Walk, in_items, item_type, plan_walk
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, broadcast_strides, collapse, dense_strides
from rocarray.ir.target import Target
from rocarray.primitives.gather_plan import (
    THREADS,
    IndexedAxis,
    Selected,
    axis_constants,
    following,
    item_width,
    offset_type,
    span,
    spread_launch,
    unroll_for,
)

_FAMILY = "array/scatter.hip"
#: The most elements that one block assigns alone.
FEW = 2048


def plan_few(target: Target, selected: Selected, values: Layout) -> Launch:
    """Per call: x, the faults, the values, and as `following` says."""
    x, shape, strides, axes, _, _ = selected
    indices, steps = selected.index_strides(), broadcast_strides(values, shape)
    index = offset_type(shape, strides, [steps, *indices], axes)
    walk, constants = plan_walk(index, shape, {"x": strides, "values": steps}, indices, small=True)
    item, threads = item_type(x.dtype.itemsize), target.block_threads(THREADS)
    arrays = f"{item}* x, i64* faults, const {item}* values"
    index_bytes = axes[0].indices.dtype.itemsize
    kernel = following(_FAMILY, "scatter_few", arrays, walk, index_bytes, threads, FEW, threads > 1)
    nbytes = 2 * x.dtype.itemsize * math.prod(shape) + sum(axis.indices.nbytes for axis in axes)
    return Launch(kernel, (1, 1, 1), constants | axis_constants(axes, 1), nbytes)


def _drop_table(size: int, axes: Sequence[IndexedAxis]) -> tuple[int, int]:
    """The entries of the table, and the bytes of each."""
    return next_power_of_two(min(2 * size, span(axes))), 4 if size < 2**32 else 8


def drop_table_bytes(size: int, axes: Sequence[IndexedAxis]) -> int:
    return math.prod(_drop_table(size, axes))


def plan_drop(target: Target, size: int, axes: Sequence[IndexedAxis]) -> Launch:
    """Per call: a byte for each of at most `size` offsets, the table, the offsets, their number."""
    slots, entry_bytes = _drop_table(size, axes)
    kernel = _drop_kernel(entry_bytes, target.block_threads(THREADS))
    constants: dict[str, float] = {"last_slot": slots - 1, "hashed": int(slots < span(axes))}
    return spread_launch(target, kernel, 1, constants, size, size * (8 + 2 * entry_bytes))


@functools.cache
def _drop_kernel(entry_bytes: int, threads: int) -> Kernel:
    params = parse_params(
        f"u8* dropped, u{8 * entry_bytes}* table, const i64* offsets, "
        "i64 size, u64 last_slot, i32 hashed"
    )
    body = f"drop_overwritten<{threads}>(dropped, table, offsets, size, last_slot, hashed);"
    return Kernel("drop_overwritten", _FAMILY, params, body, threads)


def plan_scatter(target: Target, selected: Selected, values: Layout) -> Launch:
    """Per call: x, the values, the offsets, which are dropped, the faults, the size."""
    x, shape, x_strides, axes, first, last = selected
    itemsize = x.dtype.itemsize
    others = [broadcast_strides(values, shape), selected.padded(dense_strides(shape[first:last]))]
    index = offset_type(shape, x_strides, others, axes)
    shape, (*strides, offsets) = collapse(shape, [x_strides, *others], range(len(shape)))
    pairs = zip(strides, (x, values), strict=True)
    width = item_width(
        shape, [Operand(own, itemsize, of.aligned) for own, of in pairs], [offsets], axes
    )
    nbytes = 2 * itemsize * math.prod(shape)
    shape = (*shape[:-1], shape[-1] // width)
    size = math.prod(shape)
    operands = {"x": in_items(strides[0], width), "values": in_items(strides[1], width)}
    walk, constants = plan_walk(
        index, shape, operands | {"offsets": offsets}, small=size < indexing.SMALL
    )
    constants["item_bits"] = width.bit_length() - 1
    item, unroll = item_type(itemsize * width), unroll_for(size)
    kernel = _scatter_kernel(item, walk, target.block_threads(THREADS), unroll)
    return spread_launch(target, kernel, unroll, constants, size, nbytes)


@functools.lru_cache(maxsize=1024)
def _scatter_kernel(item: str, walk: Walk, threads: int, unroll: int) -> Kernel:
    arrays = parse_params(
        f"{item}* x, const {item}* values, const i64* offsets, const u8* dropped, const i64* faults"
    )
    names = ", ".join(param.name for param in arrays)
    return Kernel(
        name="scatter_items",
        family=_FAMILY,
        params=(*arrays, *parse_params("i64 size, i32 item_bits"), *walk.params()),
        body=f"scatter_items<{threads}, {unroll}>({names}, {walk.instance()}, "
        "Index(size >> item_bits), item_bits);",
        threads=threads,
        declarations=walk.declaration(),
    )
