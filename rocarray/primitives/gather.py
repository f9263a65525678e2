"""Planning the launches of array/gather.hip. None of their shapes is empty."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, ceil_div, next_power_of_two
from rocarray.compiler.walk import Walk, in_items, index_type_of, item_type, plan_walk, widest_item
from rocarray.ir import dtypes
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import Layout, Shape, Strides, broadcast_strides, collapse, dense_strides
from rocarray.ir.target import Target

_FAMILY = "array/gather.hip"
_THREADS = 256
_UNROLL = 4
#: The places that one thread of `list_repeats` fills.
_REPEATS_RUN = 8


class IndexedAxis(NamedTuple):
    """An array of indices, and the axis of x that it indexes."""

    #: int32 for all the axes of one launch, or else of 8 bytes.
    indices: Layout
    extent: int
    stride: int


class Selected(NamedTuple):
    """Some elements of x, seen as an array of `shape`."""

    x: Layout
    shape: Shape
    #: What a step along each axis of `shape` moves in x, apart from what the indices add.
    strides: Strides
    axes: tuple[IndexedAxis, ...]
    #: The axes of `shape` that the indices broadcast to.
    first: int
    last: int

    def padded(self, strides: Strides) -> Strides:
        """Strides over the axes of the indices, as strides over all axes."""
        return (0,) * self.first + strides + (0,) * (len(self.shape) - self.last)


def plan_gather(target: Target, selected: Selected, order: Sequence[int]) -> Launch:
    """Per call: the result, whose axes lie in `order`, x, the faults, and each array of indices."""
    x, shape, strides, axes, first, last = selected
    indices = [selected.padded(broadcast_strides(a.indices, shape[first:last])) for a in axes]
    index = _index_type(shape, strides, indices, axes)
    nbytes = 2 * x.dtype.itemsize * math.prod(shape)
    shape, (strides, *indices) = collapse(shape, [strides, *indices], order)
    width = _width(shape, [Operand(strides, x.dtype.itemsize, x.aligned)], indices, axes)
    shape = (*shape[:-1], shape[-1] // width)
    small = math.prod(shape) < indexing.SMALL
    walk = plan_walk(index, shape, {"x": in_items(strides, width)}, indices, small=small)
    item = item_type(x.dtype.itemsize * width)
    arrays = f"{item}* out, const {item}* x, i64* faults"
    narrowed = [axis._replace(stride=axis.stride // width) for axis in axes]
    return _following(target, "gather_items", arrays, *walk, narrowed, math.prod(shape), nbytes)


def plan_locate(target: Target, shape: Shape, axes: Sequence[IndexedAxis]) -> Launch:
    """Per call: an int64 offset for each element of `shape`, the faults, each array of indices."""
    size, indices = math.prod(shape), [broadcast_strides(axis.indices, shape) for axis in axes]
    index = _index_type(shape, (0,) * len(shape), indices, axes)
    walk = plan_walk(index, shape, {}, indices, small=size < indexing.SMALL)
    return _following(target, "locate_items", "i64* out, i64* faults", *walk, axes, size, 8 * size)


def _index_type(
    shape: Shape, x: Strides, others: Sequence[Strides], axes: Sequence[IndexedAxis]
) -> str:
    """An offset in x is the sum of what the walk reaches and what the indices do."""
    reach = _span(axes) + sum(abs(step) * extent for step, extent in zip(x, shape, strict=True))
    return index_type_of(((reach,), (1,)), *((shape, strides) for strides in others))


def _span(axes: Sequence[IndexedAxis]) -> int:
    """More than the distance between any two offsets that the indices can select."""
    return 1 + sum(abs(axis.stride) * max(axis.extent - 1, 0) for axis in axes)


def _width(
    shape: Shape, data: Sequence[Operand], indices: Sequence[Strides], axes: Sequence[IndexedAxis]
) -> int:
    """The elements in an item: several where each index selects an aligned run of them."""
    runs = all(each.aligned and each.strides[-1] == 1 for each in data)
    if not runs or any(strides[-1] for strides in indices):
        return 1
    pitches = [stride for each in data for stride in each.strides[:-1]]
    return widest_item(data[0].itemsize, [shape[-1], *pitches, *(axis.stride for axis in axes)])


def _launch(
    target: Target, kernel: Kernel, each: int, constants: dict[str, float], size: int, nbytes: int
) -> Launch:
    """A launch in which a thread takes `each` of `size` items."""
    grid = (indexing.grid_size(target, ceil_div(size, kernel.threads * each)), 1, 1)
    return Launch(kernel, grid, constants | {"size": size}, nbytes)


def _unroll(size: int) -> int:
    return 1 if size < indexing.SMALL else _UNROLL


def _following(
    target: Target,
    function: str,
    arrays: str,
    walk: Walk,
    constants: dict[str, float],
    axes: Sequence[IndexedAxis],
    size: int,
    nbytes: int,
) -> Launch:
    """A launch of a kernel that follows indices."""
    for place, axis in enumerate(axes):
        constants[f"extent{place}"] = axis.extent
        constants[f"wrap{place}"] = 0 if axis.indices.dtype == dtypes.uint64 else axis.extent
        constants[f"stride{place}"] = axis.stride
    integer, unroll = f"i{8 * axes[0].indices.dtype.itemsize}", _unroll(size)
    threads = target.block_threads(_THREADS)
    kernel = _following_kernel(function, arrays, walk, integer, threads, unroll)
    nbytes += sum(axis.indices.nbytes for axis in axes)
    return _launch(target, kernel, unroll, constants, size, nbytes)


@functools.lru_cache(maxsize=1024)
def _following_kernel(
    function: str, arrays: str, walk: Walk, integer: str, threads: int, unroll: int
) -> Kernel:
    places, first = range(walk.index_arrays), parse_params(arrays)
    pointers = (Param(f"const {integer}*", f"indices{n}") for n in places)
    fields = ", ".join(f"i64 extent{n}, i64 wrap{n}, {walk.index_type} stride{n}" for n in places)
    axes = ", ".join(f"{{indices{n}, extent{n}, wrap{n}, stride{n}}}" for n in places)
    names = ", ".join(param.name for param in first)
    return Kernel(
        name=function,
        family=_FAMILY,
        params=(
            *first,
            *pointers,
            *parse_params(fields),
            *walk.params(),
            Param(walk.index_type, "size"),
        ),
        body=f"const Pack<IndexedAxis<{integer}, Index>, {len(places)}> axes{{{{{axes}}}}};\n"
        f"  {function}<{threads}, {unroll}>({names}, axes, {walk.instance()}, size);",
        threads=threads,
        declarations=walk.declaration(),
    )


def _drop_table(size: int, axes: Sequence[IndexedAxis]) -> tuple[int, int]:
    """The entries of the table, and the bytes of each."""
    return next_power_of_two(min(2 * size, _span(axes))), 4 if size < 2**32 else 8


def drop_table_bytes(size: int, axes: Sequence[IndexedAxis]) -> int:
    return math.prod(_drop_table(size, axes))


def plan_drop(target: Target, size: int, axes: Sequence[IndexedAxis]) -> Launch:
    """Per call: a byte for each of `size` offsets, the table, and the offsets."""
    slots, entry_bytes = _drop_table(size, axes)
    call = "(dropped, table, offsets, size, last_slot, hashed)"
    params = (
        f"u8* dropped, u{8 * entry_bytes}* table, const i64* offsets, "
        "i64 size, u64 last_slot, i32 hashed"
    )
    threads = target.block_threads(_THREADS)
    kernel = _plain_kernel("drop_overwritten", params, f"<{threads}>{call}", threads)
    constants: dict[str, float] = {"last_slot": slots - 1, "hashed": int(slots < _span(axes))}
    nbytes = size * (8 + 2 * entry_bytes)
    return _launch(target, kernel, 1, constants, size, nbytes)


def plan_scatter(target: Target, selected: Selected, values: Layout) -> Launch:
    """Per call: x, the values, the offsets, the flags of those that are dropped, the faults."""
    x, shape, x_strides, axes, first, last = selected
    itemsize = x.dtype.itemsize
    others = [broadcast_strides(values, shape), selected.padded(dense_strides(shape[first:last]))]
    index = _index_type(shape, x_strides, others, axes)
    shape, (*strides, offsets) = collapse(shape, [x_strides, *others], range(len(shape)))
    pairs = zip(strides, (x, values), strict=True)
    width = _width(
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
    item, unroll = item_type(itemsize * width), _unroll(size)
    kernel = _scatter_kernel(item, walk, target.block_threads(_THREADS), unroll)
    return _launch(target, kernel, unroll, constants, size, nbytes)


@functools.lru_cache(maxsize=1024)
def _scatter_kernel(item: str, walk: Walk, threads: int, unroll: int) -> Kernel:
    arrays = parse_params(
        f"{item}* x, const {item}* values, const i64* offsets, const u8* dropped, const i64* faults"
    )
    names = ", ".join(param.name for param in arrays)
    return Kernel(
        name="scatter_items",
        family=_FAMILY,
        params=(*arrays, *walk.params(), Param(walk.index_type, "size"), Param("i32", "item_bits")),
        body=f"scatter_items<{threads}, {unroll}>({names}, {walk.instance()}, size, item_bits);",
        threads=threads,
        declarations=walk.declaration(),
    )


def plan_repeats(target: Target, count: int, size: int) -> Launch:
    """Per call: `size` int64 indices, and the running sum of `count` numbers of repetitions."""
    threads = target.block_threads(_THREADS)
    params = "i64* out, const i64* ends, i64 count, i64 size"
    call = f"<{threads}, {_REPEATS_RUN}>(out, ends, count, size)"
    kernel = _plain_kernel("list_repeats", params, call, threads)
    return _launch(target, kernel, _REPEATS_RUN, {"count": count}, size, 8 * (count + size))


@functools.lru_cache(maxsize=16)
def _plain_kernel(function: str, params: str, call: str, threads: int) -> Kernel:
    return Kernel(function, _FAMILY, parse_params(params), f"{function}{call};", threads)
