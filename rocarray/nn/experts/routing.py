"""Dealing the pairs of a token and an expert to tiles, and moving their rows: nn/experts.hip."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.compiler.indexing import ceil_div, grid_size, magic_divisor
from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import VECTOR_BYTES
from rocarray.ir.target import Target

OPERATION = "expert_linear"
FAMILY = "nn/experts.hip"
#: A kernel's last two arrays, the sizes that `Routing.constants` gives, and what makes `routes` of
#: those and of `faults`.
ARRAYS = parse_params("const i64* experts, const ExpertTile* tiles")
SIZES = parse_params("i32 stacked, i32 pairs, i32 tile_count, u32 share_magic, u32 share_shift")
ROUTES = "const Routes routes = {{{faults}, experts, tiles, stacked, pairs, tile_count,\n"
ROUTES += "                         share_magic, share_shift}};\n  "
_TILE_WORDS = 4
_THREADS = 256


class Choices(NamedTuple):
    """Each of `tokens` tokens has chosen `k` of `stacked` experts."""

    tokens: int
    k: int
    stacked: int
    #: Whether x has one row for all of a token's pairs.
    shares_x: bool

    @property
    def pairs(self) -> int:
        return self.tokens * self.k

    @property
    def busy_rows(self) -> int:
        """Twice an expert's fair share, which few exceed. It is 1 if few pairs are likely to share
        an expert, so that grouping them would not repay its launch."""
        if self.tokens <= 1 or 4 * self.pairs <= self.stacked:
            return 1
        return max(2, min(self.tokens, ceil_div(2 * self.pairs, self.stacked)))


class Routing(NamedTuple):
    choices: Choices
    #: The most pairs in a tile, or None if they are not grouped.
    tile_rows: int | None

    @property
    def tile_count(self) -> int:
        pairs = self.choices.pairs
        return pairs // self.tile_rows + self.choices.stacked if self.tile_rows else pairs

    def constants(self) -> dict[str, float]:
        choices = self.choices
        magic, shift = magic_divisor(max(choices.k, 1) if choices.shares_x else 1)
        sizes = (choices.stacked, choices.pairs, self.tile_count, magic, shift)
        return {param.name: size for param, size in zip(SIZES, sizes, strict=True)}


class Routes(NamedTuple):
    """The arrays of the kernels' struct of this name."""

    routing: Routing
    faults: ROCArray | None
    experts: ROCArray
    tiles: ROCArray | None


def routed(routing: Routing, experts: ROCArray, faults: ROCArray | None) -> Routes:
    """Whatever first reads the experts, this or the product, reports a bad one in `faults`."""
    if not routing.tile_rows:
        return Routes(routing, faults, experts, None)
    words = _TILE_WORDS * routing.tile_count + routing.choices.pairs
    tiles = storage.new_array(OPERATION, experts._device, dtypes.int32, (words,))
    launch(planned(experts._device, _plan_grouping, routing), (experts,), (tiles, faults))
    return Routes(routing, None, experts, tiles)


def gathered(routes: Routes, x: ROCArray, pitch: int, orders: ROCArray | None = None) -> ROCArray:
    """(places, pitch) of a dense x, with the columns in each expert's order if that is given."""
    columns, routing = x.shape[-1], routes.routing
    out = storage.new_array(OPERATION, x._device, x.dtype, (routing.choices.pairs, pitch))
    if out.size:
        width = 1 if orders is not None or pitch != columns else _width(x, columns)
        plan = planned(x._device, _plan_gather, routing, x.itemsize, width, columns, pitch)
        launch(plan, (x, orders, routes.experts, routes.tiles), (out,))
    return out


def scatter(routes: Routes, out: ROCArray, sums: ROCArray, bias: ROCArray | None) -> None:
    """Fill `out`, which has a row for each pair, from `sums`, which has one for each place."""
    rows = out.shape[-1]
    width = _width(out if bias is None else bias, rows)
    plan = planned(out._device, _plan_scatter, routes.routing, out.dtype, width, rows)
    launch(plan, (sums, bias, routes.experts, routes.tiles), (out,))


def _width(x: ROCArray, length: int) -> int:
    width = VECTOR_BYTES // x.itemsize
    return width if x._layout.aligned and length % width == 0 else 1


def _plan_grouping(target: Target, routing: Routing) -> Launch:
    choices = routing.choices
    return Launch(
        _grouping_kernel(target.block_threads(_THREADS)),
        (grid_size(target, choices.stacked), 1, 1),
        {**routing.constants(), "tile_rows": routing.tile_rows or 0},
        12 * choices.pairs + 4 * _TILE_WORDS * routing.tile_count,
    )


@functools.cache
def _grouping_kernel(threads: int) -> Kernel:
    arrays = parse_params("ExpertTile* tiles, i64* faults, const i64* experts")
    return Kernel(
        name="group_pairs",
        family=FAMILY,
        params=(*arrays, *SIZES, *parse_params("i32 tile_rows")),
        body=f"{ROUTES.format(faults='faults')}group_pairs<{threads}>(tiles, routes, tile_rows);",
        threads=threads,
        cooperative=threads > 1,
    )


def _plan_gather(
    target: Target, routing: Routing, itemsize: int, width: int, columns: int, pitch: int
) -> Launch:
    arrays = f"u{8 * itemsize}* out, const u{8 * itemsize}* x, const i32* orders"
    sizes = {"columns": columns, "pitch": pitch}
    return _plan_move(target, routing, "gather_pairs", width, arrays, 2 * pitch * itemsize, sizes)


def _plan_scatter(target: Target, routing: Routing, dtype: DType, width: int, rows: int) -> Launch:
    arrays = "T* out, const T* sums, const T* bias".replace("T", C_TYPES[dtype])
    moved = 2 * rows * dtype.itemsize
    return _plan_move(target, routing, "scatter_pairs", width, arrays, moved, {"rows": rows})


def _plan_move(
    target: Target,
    routing: Routing,
    name: str,
    width: int,
    arrays: str,
    row_bytes: int,
    sizes: dict[str, int],
) -> Launch:
    """A block for each place."""
    pairs, threads = routing.choices.pairs, target.block_threads(_THREADS)
    kernel = _move_kernel(name, threads, width, arrays, tuple(sizes))
    constants = {**routing.constants(), **sizes}
    return Launch(kernel, (grid_size(target, pairs), 1, 1), constants, pairs * row_bytes)


@functools.lru_cache(maxsize=64)
def _move_kernel(
    name: str, threads: int, width: int, arrays: str, sizes: tuple[str, ...]
) -> Kernel:
    own = parse_params(arrays)
    arguments = ", ".join([*(param.name for param in own), "routes", *sizes])
    return Kernel(
        name=name,
        family=FAMILY,
        params=(*own, *ARRAYS, *SIZES, *parse_params(", ".join(f"i32 {x}" for x in sizes))),
        body=f"{ROUTES.format(faults='nullptr')}{name}<{threads}, {width}>({arguments});",
        threads=threads,
    )
