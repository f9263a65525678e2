"""Stable sorts along the last axis: array/sort_rows.hip for short rows, and array/sort.hip."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, Space, ceil_div, next_power_of_two
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.ir import dtypes
from rocarray.ir.kernel import Grid, Kernel, Launch, Param, parse_params
from rocarray.ir.layout import Layout, collapse, layout_of
from rocarray.ir.target import GRID_CAP, Target
from rocarray.primitives.order import (
    ORDER,
    ORDER_PARAMS,
    item_type,
    order_constants,
    order_declarations,
)
from rocarray.runtime.device import Device

DIGIT_BITS = 8
RADIX = 1 << DIGIT_BITS
_RECORD_BITS = 64
#: Up to this length, comparing every pair of a row takes fewer instructions than radix passes.
_TINY_ROW = 64
_TINY_TILE = 1024
#: The longest row whose records fit one block's shared memory.
_SHORT_ROW = 4096
_ROW_ITEMS = 16
_SUM_THREADS = 512
#: At least four adjacent counts are read together.
_MAX_SUM_LANES = _SUM_THREADS // 4

_TILES = "Tiles<Index>{tiles, per_row, length}"


def _sort(out: ROCArray, x: ROCArray, descending: bool) -> None:
    layout, device = x._layout, x._device
    if not layout.size or layout.shape[-1] <= _SHORT_ROW:
        _sort_short_rows(out, x, descending, indices=False)
        return
    passes = once(device, _passes, layout, descending, False)
    counts = storage.new_array("sort", device, dtypes.uint8, (passes.counts_bytes,))
    shifts = range(0, 8 * x.itemsize, DIGIT_BITS)
    # The passes go back and forth between `out` and one spare array, and end in `out`.
    in_one = layout.contiguous and len(shifts) == 1
    spare = out if in_one else storage.allocate("sort", device, out._layout)
    target, other = (out, spare) if len(shifts) % 2 else (spare, out)
    if not layout.contiguous:
        evaluation.store("sort", other, x)
        x = other
    for shift in shifts:
        launch(passes.count_digits, (x,), (counts,), shift)
        if passes.total:
            launch(passes.total, (), (counts,))
        launch(passes.scatter, (x, counts), (target,), shift)
        x, target, other = target, other, target


def _argsort(out: ROCArray, x: ROCArray, descending: bool) -> None:
    layout, device = x._layout, x._device
    if not layout.size or layout.shape[-1] <= _SHORT_ROW:
        _sort_short_rows(out, x, descending, indices=True)
        return
    passes = once(device, _passes, layout, descending, True)
    counts = storage.new_array("argsort", device, dtypes.uint8, (passes.counts_bytes,))
    # A record is as large as an index, so `out` is one of the two arrays that they move between.
    spare = storage.allocate("argsort", device, out._layout)
    records, target = (spare, out) if x.itemsize % 2 else (out, spare)
    key_bits, index_bits = 8 * x.itemsize, passes.index_bits
    word_bits = _RECORD_BITS - index_bits
    for first_bit in range(0, key_bits, word_bits):
        launch(passes.make_records[first_bit > 0], (x,), (counts, records), first_bit)
        shifts = range(index_bits, index_bits + min(word_bits, key_bits - first_bit), DIGIT_BITS)
        for shift in shifts:
            if shift != shifts[0]:
                launch(passes.count_digits, (records,), (counts,), shift)
            if passes.total:
                launch(passes.total, (), (counts,))
            kept_bits = index_bits if shift == shifts[-1] else _RECORD_BITS
            launch(passes.scatter, (records, counts), (target,), shift, (1 << kept_bits) - 1)
            records, target = target, records


def _sort_short_rows(out: ROCArray, x: ROCArray, descending: bool, *, indices: bool) -> None:
    layout, nbytes = x._layout, out._layout.nbytes
    if not nbytes:
        return
    if abs(layout.strides[-1]) > 1 and len(layout.shape) > 1 and layout.nbytes <= nbytes:
        # A block would use one element of each cache line that it reads.
        x = evaluation.contiguous("sort", x)
    plan = planned(x._device, _plan_short_rows, x._layout, descending, nbytes)
    launch(plan, (x,), (None, out) if indices else (out, None))


#: `bind(SORT, [x], descending)`. The results of both are row-major.
SORT = Primitive("sort", lambda x, _: layout_of(x.dtype, x.shape), _sort)
ARGSORT = Primitive("argsort", lambda x, _: layout_of(dtypes.int64, x.shape), _argsort)


def sorted_rows(operation: str, x: ROCArray) -> ROCArray:
    out: ROCArray = bind(SORT.named(operation), (x,), False)
    return out


def sorting_indices(operation: str, x: ROCArray) -> ROCArray:
    out: ROCArray = bind(ARGSORT.named(operation), (x,), False)
    return out


class _Passes(NamedTuple):
    """The launches that sort long rows. Their per-call parameters are given beside each."""

    #: counts, items, shift.
    count_digits: Plan
    #: counts. None if each row is one tile.
    total: Plan | None
    #: out, items, counts, shift, and for records a mask of the bits to keep.
    scatter: Plan
    #: For argsort, of the first word and of any later ones: counts, records, x, first_bit.
    make_records: tuple[Plan, ...]
    #: The low bits of a record, which hold the index.
    index_bits: int
    counts_bytes: int


def grid_of(blocks: int) -> Grid:
    """A grid with at least these blocks, for `block_number` of radix.h."""
    layers = ceil_div(blocks, GRID_CAP)
    return ceil_div(blocks, layers), layers, 1


def _rows(x: Layout) -> tuple[Space, dict[str, float]]:
    """The axes before the last, and the constants with which `row_at` walks them."""
    extents, strides = collapse(x.shape, [x.strides], range(len(x.shape) - 1))
    extents, strides = indexing.padded(extents, strides, 1)
    space = Space("r", len(extents))
    return space, {**space.constants(extents, {"x": strides[0]}), "step": x.strides[-1]}


def _row_params(space: Space) -> tuple[Param, ...]:
    names = ["step", *space.stride_names("x")]
    return (*(Param("i64", name) for name in names), *space.params("i64"))


def _row_at(space: Space) -> str:
    lines = [
        "const auto row_at = [=](i64 row) {",
        "using Index = i64;",
        *space.unravel("i64", "row"),
        f"return Row<Item>{{x + ({' + '.join(space.terms('x'))}), step}};",
    ]
    return "\n    ".join(lines) + "\n  };\n  "


def _plan_short_rows(target: Target, x: Layout, descending: bool, result_bytes: int) -> Launch:
    """The one launch for rows of at most _SHORT_ROW. It is given `sorted`, `indices` and x."""
    length = x.shape[-1]
    rows = x.size // length
    space, constants = _rows(x)
    constants.update(order_constants(x.dtype, descending=descending), rows=rows, length=length)
    if length <= _TINY_ROW:
        blocks = ceil_div(rows, _TINY_TILE // length)
        magic, shift = indexing.magic_divisor(length)
        constants.update(length_magic=magic, length_shift=shift, groups=blocks)
        kernel = _tiny_rows_kernel(item_type(x.dtype), space, target.block_threads(256))
        grid = (indexing.grid_size(target, blocks), 1, 1)
    else:
        threads = max(target.wave, next_power_of_two(length) // _ROW_ITEMS)
        kernel = _short_rows_kernel(item_type(x.dtype), space, target.block_threads(threads))
        grid = grid_of(rows)
    return Launch(kernel, grid, constants, x.nbytes + result_bytes)


def _rows_kernel(name: str, item: str, space: Space, threads: int, size: int, sizes: str) -> Kernel:
    names = ", ".join(param.name for param in parse_params(sizes))
    call = f"{name}<{threads}, {size}>(sorted, indices, row_at, {ORDER}, {names});"
    return Kernel(
        name=f"{name}_{item}",
        family="array/sort_rows.hip",
        params=(
            *parse_params(f"Item* sorted, i64* indices, const Item* x, {sizes}, {ORDER_PARAMS}"),
            *_row_params(space),
        ),
        body=_row_at(space) + call,
        threads=threads,
        declarations=order_declarations(item),
        cooperative=threads > 1,
    )


@functools.lru_cache(maxsize=256)
def _tiny_rows_kernel(item: str, space: Space, threads: int) -> Kernel:
    sizes = "i64 rows, i32 length, u32 length_magic, u32 length_shift, i64 groups"
    return _rows_kernel("sort_tiny_rows", item, space, threads, _TINY_TILE, sizes)


@functools.lru_cache(maxsize=256)
def _short_rows_kernel(item: str, space: Space, threads: int) -> Kernel:
    items = _SHORT_ROW if threads == 1 else _ROW_ITEMS
    return _rows_kernel("sort_short_rows", item, space, threads, items, "i64 rows, i32 length")


class _Pass(NamedTuple):
    """What the kernels of a pass are built for."""

    #: The `item_type` of the elements that move, or None for records.
    item: str | None
    offsets: str
    threads: int
    #: The items that a thread holds.
    items: int


def _tile(target: Target, itemsize: int) -> tuple[int, int]:
    """The threads of a block, and the items of each."""
    if target.serial:
        return 1, 4096
    # A larger tile writes longer runs, but two must fit in the 64 KB of an AMD compute unit.
    words = 22 if target.vendor == "amd" else 32
    return 256, words // ceil_div(itemsize, 4)


def _passes(device: Device, x: Layout, descending: bool, indices: bool) -> _Passes:
    """Argsort reads x as it lies; sort takes a row-major array of x's shape and dtype."""
    target, length = device.target, x.shape[-1]
    rows = x.size // length
    itemsize = _RECORD_BITS // 8 if indices else x.dtype.itemsize
    index = indexing.index_type((x.size,), [Operand((1,), 0)])
    variant = _Pass(None if indices else item_type(x.dtype), index, *_tile(target, itemsize))
    per_row = ceil_div(length, variant.threads * variant.items)
    tiles = rows * per_row
    constants = order_constants(x.dtype, descending=descending)
    constants.update(tiles=tiles, per_row=per_row, length=length)
    grid = grid_of(tiles)
    nbytes = x.size * itemsize
    counts_bytes = tiles * RADIX * (4 if index == "i32" else 8)

    # Shorter indices leave room for longer words, and so for fewer gathers.
    index_bits = ceil_div((length - 1).bit_length(), DIGIT_BITS) * DIGIT_BITS
    make_records = []
    if indices:
        space, row_constants = _rows(x)
        constants.update(row_constants, index_bits=index_bits)
        several_words = 8 * x.dtype.itemsize + index_bits > _RECORD_BITS
        for later in (False, True) if several_words else (False,):
            kernel = _records_kernel(variant._replace(item=item_type(x.dtype)), space, later)
            make_records.append(Launch(kernel, grid, constants, x.nbytes + (1 + later) * nbytes))
    total = _plan_total(target, index, rows, per_row, counts_bytes) if per_row > 1 else None
    count_digits, scatter, *others = device.prepare_all(
        Launch(_count_kernel(variant), grid, constants, nbytes),
        Launch(_scatter_kernel(variant), grid, constants, 2 * nbytes),
        *make_records,
        *([total] if total else []),
    )
    summing = others.pop() if total else None
    return _Passes(count_digits, summing, scatter, tuple(others), index_bits, counts_bytes)


def _plan_total(target: Target, index: str, rows: int, per_row: int, counts_bytes: int) -> Launch:
    threads = target.block_threads(_SUM_THREADS)
    # With at least two lanes, a block's columns divide a row's.
    lanes = 1 if target.serial else max(2, min(_MAX_SUM_LANES, next_power_of_two(per_row) // 16))
    columns = rows * RADIX
    return Launch(
        _total_kernel(index, threads),
        (indexing.grid_size(target, columns * lanes // threads), 1, 1),
        {"columns": columns, "per_row": per_row, "lane_bits": lanes.bit_length() - 1},
        2 * counts_bytes,
    )


def _pass_kernel(name: str, variant: _Pass, params: tuple[Param, ...], body: str) -> Kernel:
    item, index, threads, items = variant
    sizes = "Index tiles, Index per_row, Index length".replace("Index", index)
    return Kernel(
        name=f"sort_{name}_{item or 'records'}",
        family="array/sort.hip",
        params=(*params, *parse_params(f"{sizes}, {ORDER_PARAMS}" if item else sizes)),
        body=body,
        threads=threads,
        declarations=(
            f"using Index = {index};\n{order_declarations(item or 'b64')}"
            f"constexpr int THREADS = {threads}, ITEMS = {items};\n"
        ),
        resident_blocks=2 if name == "scatter" else None,
        cooperative=threads > 1,
    )


def _digit(variant: _Pass) -> str:
    return f"ElementDigit<Item>{{{ORDER}, shift}}" if variant.item else "RecordDigit{shift}"


@functools.lru_cache(maxsize=256)
def _count_kernel(variant: _Pass) -> Kernel:
    params = parse_params("Index* counts, const Item* items, i32 shift")
    body = f"count_digits<THREADS, ITEMS>(counts, items, {_digit(variant)}, {_TILES});"
    return _pass_kernel("count", variant, params, body)


@functools.lru_cache(maxsize=256)
def _records_kernel(variant: _Pass, space: Space, later: bool) -> Kernel:
    own = "Index* counts, u64* records, const Item* x, i32 first_bit, i32 index_bits"
    body = (
        f"{_row_at(space)}make_records<THREADS, ITEMS, {str(later).lower()}>(\n"
        f"      counts, records, row_at, {ORDER}, first_bit, index_bits, {_TILES});"
    )
    return _pass_kernel("keys", variant, (*parse_params(own), *_row_params(space)), body)


@functools.lru_cache(maxsize=256)
def _scatter_kernel(variant: _Pass) -> Kernel:
    own = "Item* out, const Item* items, const Index* counts, i32 shift"
    body = (
        f"scatter<THREADS, ITEMS>(out, items, counts, {_digit(variant)}, {_TILES},\n"
        f"      [=](Item item) {{ return item{'' if variant.item else ' & mask'}; }});"
    )
    params = parse_params(own if variant.item else f"{own}, u64 mask")
    return _pass_kernel("scatter", variant, params, body)


@functools.lru_cache(maxsize=16)
def _total_kernel(index: str, threads: int) -> Kernel:
    return Kernel(
        name="sort_sum_counts",
        family="array/sort.hip",
        params=parse_params(f"{index}* counts, i64 columns, {index} per_row, i32 lane_bits"),
        body=f"sum_counts<{threads}>(counts, columns, per_row, lane_bits);",
        threads=threads,
        cooperative=threads > 1,
    )
