"""Planning the launches of array/compact.hip, for a mask that is not empty."""

from __future__ import annotations

import functools
import math
from typing import Literal

from rocarray.compiler import indexing
from rocarray.compiler.indexing import ceil_div
from rocarray.compiler.walk import Walk, index_type_of, item_type, plan_walk
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import Layout, Shape
from rocarray.ir.target import Target

#: The elements that share one count: MASK_TILE in the kernels.
TILE = 4096
_THREADS = 256


def plan_count(target: Target, size: int) -> Launch:
    """Per call: one int64 for each tile, and the mask."""
    threads = target.block_threads(_THREADS)
    blocks = ceil_div(size, TILE * ceil_div(threads, target.wave))
    arrays = "i64* counts, const u8* mask"
    kernel = _kernel("count_mask_tiles", arrays, index_type_of(((size,), (1,))), None, threads)
    return Launch(kernel, (indexing.grid_size(target, blocks), 1, 1), {"size": size}, size)


def plan_coordinates(target: Target, shape: Shape) -> Launch:
    """Per call: the result with a row for each axis, the mask, its scanned counts, the pitch."""
    size = math.prod(shape)
    walk = Walk(index_type_of(((size,), (1,))), len(shape), ())
    arrays = "i64* out, const u8* mask, const i64* ends, i64 pitch"
    constants = walk.space.constants(shape, {})
    return _over_tiles(target, "list_coordinates", arrays, walk, constants, size, size)


def plan_masked(
    target: Target, function: Literal["select_masked", "place_masked"], x: Layout
) -> Launch:
    """Per call: where the elements go, where they come from, the mask, its scanned counts."""
    index = index_type_of((x.shape, x.strides))
    walk, constants = plan_walk(index, x.shape, {"x": x.strides}, small=x.size < indexing.SMALL)
    item = item_type(x.dtype.itemsize)
    arrays = f"{item}* to, const {item}* from, const u8* mask, const i64* ends"
    return _over_tiles(target, function, arrays, walk, constants, x.size, x.size + x.nbytes)


def _over_tiles(
    target: Target,
    function: str,
    arrays: str,
    walk: Walk,
    constants: dict[str, float],
    size: int,
    nbytes: int,
) -> Launch:
    kernel = _kernel(function, arrays, walk.index_type, walk, target.block_threads(_THREADS))
    grid = (indexing.grid_size(target, ceil_div(size, TILE)), 1, 1)
    return Launch(kernel, grid, constants | {"size": size}, nbytes)


@functools.lru_cache(maxsize=1024)
def _kernel(function: str, arrays: str, index: str, walk: Walk | None, threads: int) -> Kernel:
    per_call = parse_params(arrays)
    arguments = [*(param.name for param in per_call), *([walk.instance()] if walk else []), "size"]
    agreement = f'static_assert(MASK_TILE == {TILE}, "the planner counts other tiles");\n'
    return Kernel(
        name=function,
        family="array/compact.hip",
        params=(*per_call, *(walk.params() if walk else ()), Param(index, "size")),
        body=f"{function}<{threads}>({', '.join(arguments)});",
        threads=threads,
        declarations=agreement + (walk.declaration() if walk else ""),
        cooperative=threads > 1,
        expects=frozenset(["wide_loads"]),
    )
