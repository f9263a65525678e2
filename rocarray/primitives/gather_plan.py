"""Planning the launches of array/gather.hip. None of their shapes is empty.

A plan also serves fewer indices along their first axis, if it is the slowest, and a shorter x.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, ceil_div
from rocarray.compiler.walk import Walk, in_items, index_type_of, item_type, plan_walk, widest_item
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import Layout, Shape, Strides, broadcast_strides, collapse
from rocarray.ir.target import Target

_FAMILY = "array/gather.hip"
THREADS = 256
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

    @property
    def index_shape(self) -> Shape:
        return self.shape[self.first : self.last]

    def index_strides(self) -> list[Strides]:
        """Those of each array of indices, over all axes."""
        return [
            self.padded(broadcast_strides(each.indices, self.index_shape)) for each in self.axes
        ]

    def padded(self, strides: Strides) -> Strides:
        """Strides over the axes of the indices, as strides over all axes."""
        return (0,) * self.first + strides + (0,) * (len(self.shape) - self.last)


def plan_gather(target: Target, selected: Selected, order: Sequence[int]) -> Launch:
    """Per call: the result, whose axes lie in `order`, the faults, x, and as `following` says."""
    x, shape, strides, axes, _, _ = selected
    indices = selected.index_strides()
    index = offset_type(shape, strides, indices, axes)
    nbytes = 2 * x.dtype.itemsize * math.prod(shape)
    shape, (strides, *indices) = collapse(shape, [strides, *indices], order)
    width = item_width(shape, [Operand(strides, x.dtype.itemsize, x.aligned)], indices, axes)
    shape = (*shape[:-1], shape[-1] // width)
    size = math.prod(shape)
    operands = {"x": in_items(strides, width)}
    walk, constants = plan_walk(index, shape, operands, indices, small=size < indexing.SMALL)
    item = item_type(x.dtype.itemsize * width)
    arrays = f"{item}* out, i64* faults, const {item}* x"
    kernel = _following(target, "gather_items", arrays, walk, axes, size)
    constants |= axis_constants(axes, width)
    return spread_launch(target, kernel, unroll_for(size), constants, size, nbytes + _bytes(axes))


def plan_locate(target: Target, selected: Selected, dtype: DType) -> Launch:
    """Per call: an offset for each place, the faults, and as `following` says."""
    shape, axes = selected.index_shape, selected.axes
    size, indices = math.prod(shape), [broadcast_strides(axis.indices, shape) for axis in axes]
    index = offset_type(shape, (0,) * len(shape), indices, axes)
    walk, constants = plan_walk(index, shape, {}, indices, small=size < indexing.SMALL)
    arrays = f"{C_TYPES[dtype]}* out, i64* faults"
    kernel = _following(target, "locate_items", arrays, walk, axes, size)
    nbytes = dtype.itemsize * size + _bytes(axes)
    constants |= axis_constants(axes, 1)
    return spread_launch(target, kernel, unroll_for(size), constants, size, nbytes)


def _bytes(axes: Sequence[IndexedAxis]) -> int:
    return sum(axis.indices.nbytes for axis in axes)


def offset_type(
    shape: Shape, x: Strides, others: Sequence[Strides], axes: Sequence[IndexedAxis]
) -> str:
    """An offset in x is the sum of what the walk reaches and what the indices do."""
    reach = span(axes) + sum(abs(step) * extent for step, extent in zip(x, shape, strict=True))
    return index_type_of(((reach,), (1,)), *((shape, strides) for strides in others))


def span(axes: Sequence[IndexedAxis]) -> int:
    """More than the distance between any two offsets that the indices can select."""
    return 1 + sum(abs(axis.stride) * max(axis.extent - 1, 0) for axis in axes)


def item_width(
    shape: Shape, data: Sequence[Operand], indices: Sequence[Strides], axes: Sequence[IndexedAxis]
) -> int:
    """The elements in an item: several where each index selects an aligned run of them."""
    runs = all(each.aligned and each.strides[-1] == 1 for each in data)
    if not runs or any(strides[-1] for strides in indices):
        return 1
    pitches = [stride for each in data for stride in each.strides[:-1]]
    return widest_item(data[0].itemsize, [shape[-1], *pitches, *(axis.stride for axis in axes)])


def spread_launch(
    target: Target, kernel: Kernel, each: int, constants: dict[str, float], size: int, nbytes: int
) -> Launch:
    """A launch in which a thread takes `each` of `size` items."""
    grid = (indexing.grid_size(target, ceil_div(size, kernel.threads * each)), 1, 1)
    return Launch(kernel, grid, constants, nbytes)


def unroll_for(size: int) -> int:
    return 1 if size < indexing.SMALL else _UNROLL


def axis_constants(axes: Sequence[IndexedAxis], width: int) -> dict[str, float]:
    """What a `following` kernel takes besides its walk, for items of `width` elements."""
    constants: dict[str, float] = {"item_bits": width.bit_length() - 1}
    for place, axis in enumerate(axes):
        constants[f"signed{place}"] = int(axis.indices.dtype != dtypes.uint64)
        constants[f"stride{place}"] = axis.stride // width
    return constants


def _following(
    target: Target, function: str, arrays: str, walk: Walk, axes: Sequence[IndexedAxis], size: int
) -> Kernel:
    threads, index_bytes = target.block_threads(THREADS), axes[0].indices.dtype.itemsize
    return following(_FAMILY, function, arrays, walk, index_bytes, threads, unroll_for(size))


@functools.lru_cache(maxsize=1024)
def following(
    family: str,
    function: str,
    arrays: str,
    walk: Walk,
    index_bytes: int,
    threads: int,
    setting: int,
    cooperative: bool = False,
) -> Kernel:
    """The kernel of `function<threads, setting>`, which follows indices.

    Per call it takes `arrays`, each array of indices, the number of elements, and the extent of
    each indexed axis.
    """
    places, first, integer = range(walk.index_arrays), parse_params(arrays), f"i{8 * index_bytes}"
    fields = ", ".join(f"i32 signed{n}, {walk.index_type} stride{n}" for n in places)
    axes = ", ".join(
        f"{{indices{n}, extent{n}, signed{n} ? extent{n} : 0, stride{n}}}" for n in places
    )
    names = ", ".join(param.name for param in first)
    return Kernel(
        name=function,
        family=family,
        params=(
            *first,
            *(Param(f"const {integer}*", f"indices{n}") for n in places),
            Param("i64", "size"),
            *(Param("i64", f"extent{n}") for n in places),
            *parse_params(f"i32 item_bits, {fields}"),
            *walk.params(),
        ),
        body=f"const Pack<IndexedAxis<{integer}, Index>, {len(places)}> axes{{{{{axes}}}}};\n"
        f"  {function}<{threads}, {setting}>({names}, axes, {walk.instance()}, "
        "Index(size >> item_bits));",
        threads=threads,
        declarations=walk.declaration(),
        cooperative=cooperative,
    )


def plan_repeats(target: Target, count: int, size: int) -> Launch:
    """Per call: `size` int64 indices, and the running sum of `count` numbers of repetitions."""
    kernel = _repeats_kernel(target.block_threads(THREADS))
    constants: dict[str, float] = {"count": count, "size": size}
    return spread_launch(target, kernel, _REPEATS_RUN, constants, size, 8 * (count + size))


@functools.cache
def _repeats_kernel(threads: int) -> Kernel:
    params = parse_params("i64* out, const i64* ends, i64 count, i64 size")
    body = f"list_repeats<{threads}, {_REPEATS_RUN}>(out, ends, count, size);"
    return Kernel("list_repeats", _FAMILY, params, body, threads)
