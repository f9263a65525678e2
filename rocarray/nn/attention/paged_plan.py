"""Planning nn/attention/paged.hip and nn/attention/paged_tiles.hip."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.compiler.indexing import (
    Operand,
    can_vectorize,
    ceil_div,
    grid_size,
    magic_divisor,
    next_power_of_two,
)
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import VECTOR_BYTES, Layout
from rocarray.ir.target import Target
from rocarray.nn.attention.blocking import Blocking, uses_matrix_instructions
from rocarray.nn.attention.plan import plan_join

MAX_DIM = 512
#: A sequence's tokens are counted in 32 bits.
MAX_TOKENS = 2**30
#: A batch's heads may each get a wave, and HIP's grid holds fewer than 2^32 threads.
MAX_HEADS = 2**25

_FAMILY = "nn/attention/paged.hip"
#: Sequences are cut into stretches until there are about this many waves.
_ENOUGH_WAVES = 4096
_LEAST_STRETCH = 64
_MOST_STRETCHES = 128
#: Waves that use tiles take more shared memory, so fewer fill a GPU.
_ENOUGH_TILE_WAVES = 1024
_TILE_ROWS = 16
_WIDEST_TILE_HEAD = 128
_STRIDES = ("page", "slot", "head", "column")
_SHARED_PARAMS = ", ".join(
    [
        *(f"i64 {cache}_{axis}" for cache in "kv" for axis in _STRIDES),
        "i64 pages, i32 columns, i32 page_size, i32 capacity, u32 magic, u32 shift",
        "i32 kv_heads, i32 dim",
    ]
)


class Pages(NamedTuple):
    """The caches, of one shape and dtype, and the dense arrays that say what they hold."""

    keys: Layout
    values: Layout
    table: Layout
    lengths: Layout
    #: How many of a sequence's last tokens are seen, or 0 for all.
    window: int = 0

    @property
    def capacity(self) -> int:
        return self.table.shape[1] * self.keys.shape[1]

    @property
    def most_seen(self) -> int:
        return min(self.capacity, self.window or MAX_TOKENS)

    @property
    def integers(self) -> tuple[str, str]:
        return C_TYPES[self.table.dtype], C_TYPES[self.lengths.dtype]

    def constants(self) -> dict[str, float]:
        pages, page_size, kv_heads, dim = self.keys.shape
        magic, shift = magic_divisor(page_size)
        found: dict[str, float] = {"pages": pages, "page_size": page_size, "dim": dim}
        found.update(kv_heads=kv_heads, magic=magic, shift=shift)
        found.update(columns=self.table.shape[1], capacity=self.capacity)
        for cache, layout in (("k", self.keys), ("v", self.values)):
            found.update(zip((f"{cache}_{axis}" for axis in _STRIDES), layout.strides, strict=True))
        return found


class Scoring(NamedTuple):
    """The options in use. Any other is a constant, so a kernel has none of its code."""

    has_sinks: bool
    caps: bool
    has_window: bool

    def params(self, real: str) -> str:
        sinks, cap = f"const {real}* sinks, " * self.has_sinks, f", {real} cap" * self.caps
        return f"{sinks}{real} scale{cap}{', i32 window' * self.has_window}"

    @property
    def arguments(self) -> str:
        sinks, cap = "sinks" if self.has_sinks else "nullptr", "cap" if self.caps else 0
        return f"{sinks}, scale, {cap}, {'window' if self.has_window else 0}"


class AttendPlan(NamedTuple):
    #: It is given partials, q, `Scoring.params`, the caches, the table, the lengths and faults.
    attend: Launch
    #: It is given out, and then the partials' address plus each of `merge_offsets`.
    merge: Launch
    merge_offsets: tuple[int, ...]
    partial_bytes: int


def plan_check(target: Target, pages: Pages) -> Launch:
    """It is given the caches, the table, the lengths and the faults."""
    threads, batch = target.block_threads(256), pages.table.shape[0]
    return Launch(
        _check(pages.integers, threads),
        (grid_size(target, ceil_div(max(pages.table.size, batch), threads)), 1, 1),
        {**pages.constants(), "batch": batch, "window": pages.window},
        pages.table.nbytes + pages.lengths.nbytes,
    )


def _stretches(pages: Pages, enough: int) -> int:
    return max(1, min(enough, pages.most_seen // _LEAST_STRETCH, _MOST_STRETCHES))


def _cache_bytes(q: Layout, pages: Pages) -> int:
    return 2 * q.shape[0] * pages.most_seen * pages.keys.shape[2] * q.shape[2] * q.dtype.itemsize


def _plan_tiles(target: Target, q: Layout, pages: Pages, scoring: Scoring) -> AttendPlan:
    (batch, heads, dim), kv_heads = q.shape, pages.keys.shape[2]
    rows, group = batch * heads, heads // kv_heads
    items = batch * kv_heads * ceil_div(group, _TILE_ROWS)
    stretches = _stretches(pages, ceil_div(_ENOUGH_TILE_WAVES, items))
    # AMD stages through registers, and gfx11's operands take twice the room.
    step, held = 32 if target.matrix == "mma_sync" else 16, int(target.matrix != "rdna3")
    blocking = Blocking(max(64, next_power_of_two(dim)), False, 1, 1, step, held)
    attend = Launch(
        _attend_tiles(q.dtype, pages.integers, blocking, target.wave, scoring),
        (items, stretches, 1),
        {**pages.constants(), "group": group, "heads": rows},
        _cache_bytes(q, pages),
    )
    # The spans' results, their references and totals, and the lse that the join writes too.
    references, lse = 4 * stretches * rows * dim, 4 * stretches * rows * (dim + 2)
    join = plan_join(target, q.dtype, stretches, rows, dim)
    return AttendPlan(attend, join, (lse, 0, references), lse + 4 * rows)


def plan_attend(target: Target, q: Layout, pages: Pages, scoring: Scoring) -> AttendPlan:
    """The launches for dense queries that are not empty."""
    (batch, heads, dim), dtype = q.shape, q.dtype
    kv_heads = pages.keys.shape[2]
    group = heads // kv_heads
    width = VECTOR_BYTES // dtype.itemsize
    if dim % width or not all(_has_packs(target, x, width) for x in (q, pages.keys, pages.values)):
        width = 1
    # Their offsets in q and the partial results are 32-bit.
    if (
        width > 1
        and uses_matrix_instructions(target, dtype)
        and dim <= _WIDEST_TILE_HEAD
        and q.size < 2**28
    ):
        return _plan_tiles(target, q, pages, scoring)
    threads = target.block_threads(target.wave)
    row_packs = next_power_of_two(ceil_div(dim, width))
    lanes = min(threads, row_packs)
    packs = row_packs // lanes
    # A thread holds a query and its sums for each head, and a key and a value for each token.
    roomy = target.serial or packs * width <= 8
    members = min(group, 4 if roomy else 2)
    unroll = 4 if packs == 1 else 2

    items = batch * kv_heads * ceil_div(group, members)
    stretches = _stretches(pages, ceil_div(64 if target.serial else _ENOUGH_WAVES, items))
    partial_bytes = batch * heads * stretches * (dim + 2) * dtypes.widened(dtype).itemsize
    attend = Launch(
        _attend(dtype, pages.integers, (threads, lanes, width, packs, members, unroll), scoring),
        (items, stretches, 1),
        {**pages.constants(), "group": group},
        _cache_bytes(q, pages),
    )
    threads = target.block_threads(128)
    merge = Launch(
        _merge(dtype, threads),
        (grid_size(target, ceil_div(q.size, threads)), 1, 1),
        {"size": q.size, "stretches": stretches, "dim": dim},
        partial_bytes + q.nbytes,
    )
    return AttendPlan(attend, merge, (0,), partial_bytes)


def plan_append(target: Target, k: Layout, pages: Pages) -> Launch:
    """It is given k, v, whether to write, the caches, the table, the lengths and the faults."""
    threads = target.block_threads(256)
    return Launch(
        _append(f"u{8 * k.dtype.itemsize}", pages.integers, threads),
        (grid_size(target, ceil_div(k.size, threads)), 1, 1),
        {**pages.constants(), "batch": k.shape[0], "tokens": k.shape[1]},
        4 * k.nbytes,
    )


def _has_packs(target: Target, x: Layout, width: int) -> bool:
    operand = Operand(x.strides, x.dtype.itemsize, x.aligned)
    return x.strides[-1] == 1 and can_vectorize(target, operand, x.strides[:-1], width)


def _pages_source(item: str, integers: tuple[str, str]) -> tuple[str, str]:
    """The parameters from the caches on, and the statements that gather them into structs."""
    page, length = integers
    params = (
        f"{item}* k_cache, {item}* v_cache, const {page}* numbers, const {length}* lengths, "
        f"i64* faults, {_SHARED_PARAMS}"
    )
    return params, (
        f"const paged::Cache<{item}> keys{{k_cache, k_page, k_slot, k_head, k_column}};\n"
        f"  const paged::Cache<{item}> values{{v_cache, v_page, v_slot, v_head, v_column}};\n"
        f"  const paged::Table<{page}, {length}> table{{\n"
        "      numbers, lengths, faults, pages, columns, page_size, capacity, magic, shift};\n"
    )


@functools.lru_cache(maxsize=128)
def _attend(
    dtype: DType, integers: tuple[str, str], shape: tuple[int, ...], scoring: Scoring
) -> Kernel:
    item, real = C_TYPES[dtype], C_TYPES[dtypes.widened(dtype)]
    params, structs = _pages_source(f"const {item}", integers)
    threads, _, width, *_ = shape
    return Kernel(
        name=f"paged_attention_{item}",
        family=_FAMILY,
        params=parse_params(
            f"{real}* partials, const {item}* q, {scoring.params(real)}, {params}, i32 group"
        ),
        body=(
            f"{structs}  paged::attend<{', '.join(map(str, (*shape, scoring.caps))).lower()}>(\n"
            f"      partials, q, keys, values, table, {scoring.arguments}, kv_heads, group, dim);"
        ),
        threads=threads,
        cooperative=threads > 1,
        expects=frozenset({"wide_loads"} if width > 1 else ()),
    )


@functools.lru_cache(maxsize=64)
def _attend_tiles(
    dtype: DType, integers: tuple[str, str], blocking: Blocking, wave: int, scoring: Scoring
) -> Kernel:
    item = C_TYPES[dtype]
    params, structs = _pages_source(f"const {item}", integers)
    block = f"attention::Blocking<{item}, i32, {', '.join(map(str, blocking)).lower()}>"
    return Kernel(
        name=f"paged_attention_{item}",
        family="nn/attention/paged_tiles.hip",
        params=parse_params(
            f"f32* partials, const {item}* q, {scoring.params('f32')}, {params}, "
            "i32 group, i32 heads"
        ),
        body=(
            f"{structs}  paged::attend_tiles<{block}, {str(scoring.caps).lower()}>(\n"
            f"      partials, q, keys, values, table, {scoring.arguments},\n"
            "      kv_heads, group, dim, heads);"
        ),
        threads=wave,
        cooperative=True,
        expects=frozenset({"wide_loads", "matrix"}),
    )


@functools.lru_cache(maxsize=16)
def _check(integers: tuple[str, str], threads: int) -> Kernel:
    params, structs = _pages_source("const u8", integers)
    return Kernel(
        name="check_pages",
        family=_FAMILY,
        params=parse_params(f"{params}, i64 batch, i32 window"),
        body=f"{structs}  paged::check<{threads}>(table, batch, window);",
        threads=threads,
    )


@functools.lru_cache(maxsize=16)
def _merge(dtype: DType, threads: int) -> Kernel:
    item, real = C_TYPES[dtype], C_TYPES[dtypes.widened(dtype)]
    return Kernel(
        name=f"paged_merge_{item}",
        family=_FAMILY,
        params=parse_params(
            f"{item}* out, const {real}* partials, i64 size, i32 stretches, i32 dim"
        ),
        body=f"paged::merge_stretches<{threads}>(out, partials, size, stretches, dim);",
        threads=threads,
    )


@functools.lru_cache(maxsize=32)
def _append(item: str, integers: tuple[str, str], threads: int) -> Kernel:
    params, structs = _pages_source(item, integers)
    return Kernel(
        name=f"append_to_pages_{item}",
        family=_FAMILY,
        params=parse_params(
            f"const {item}* k, const {item}* v, i32 writes, {params}, i64 batch, i64 tokens"
        ),
        body=(
            f"{structs}  paged::append<{threads}>(\n"
            "      keys, values, k, v, table, writes, batch, tokens, kv_heads, dim);"
        ),
        threads=threads,
    )
