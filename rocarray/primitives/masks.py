"""The true elements of a mask: counting them, their coordinates, and reading and writing there.

The primitives take a row-major and aligned mask, and `ends`, which `COUNT_TRUE` gives for it.
"""

from __future__ import annotations

import functools
import math
from typing import Literal

from rocarray.compiler import indexing
from rocarray.compiler.indexing import ceil_div
from rocarray.compiler.walk import (
    Walk,
    covering_count,
    index_type_of,
    item_type,
    lengthened,
    plan_walk,
)
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Form, Job, Move
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import LOAD, Formula, Node
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.ir.target import Target
from rocarray.primitives.scan import scan_into
from rocarray.runtime import profiling
from rocarray.runtime.device import Device

#: The elements that share one count: MASK_TILE in the kernels.
_TILE = 4096
#: The most tiles that one block counts: FEW_MASK_TILES.
_FEW_TILES = 128
_THREADS, _THREADS_OF_ONE_BLOCK = 256, 1024
_SELECT = Formula("select_masked")


def _covered(count: int, row: int = 1) -> int:
    """What to plan for. A profile reports the bytes of a plan, and so needs the exact one."""
    return count if profiling.active else covering_count(count, row)


def _covering(x: Layout) -> Layout:
    """A layout whose plans serve x, which is not empty."""
    if x.contiguous:
        return layout_of(x.dtype, (_covered(x.size),))
    return lengthened(x, _covered(x.shape[0], x.size // x.shape[0]))


@functools.lru_cache(maxsize=1024)
def _ends(mask: Layout) -> Layout:
    return layout_of(dtypes.int64, (ceil_div(covering_count(mask.size), _TILE),))


def _count(ends: ROCArray, mask: ROCArray) -> None:
    size, tiles = mask._layout.size, ends._layout.size
    launch(planned(mask._device, _plan_count, _covered(size), tiles), (mask,), (ends,), size)
    if tiles > _FEW_TILES:
        scan_into("indexing", "sum", ends, ends, 0)


#: `bind(COUNT_TRUE, [mask])`, for a mask with elements: a running count that ends with the total.
COUNT_TRUE = Primitive("indexing", _ends, _count)


def _coordinate_rows(mask: Layout, _ends: Layout, total: int) -> Layout:
    return layout_of(dtypes.int64, (len(mask.shape), total + total % 2))  # every row is aligned


def _list_coordinates(out: ROCArray, mask: ROCArray, ends: ROCArray, total: int) -> None:
    if total:
        length, *rest = mask.shape
        shape = (_covered(length, mask.size // length), *rest)
        plan = planned(mask._device, _plan_coordinates, shape)
        launch(plan, (mask, ends), (out,), out.shape[1], mask.size)


#: `bind(COORDINATES, [mask, ends], total)`: a row for each axis, which starts with `total` of them.
COORDINATES = Primitive("nonzero", _coordinate_rows, _list_coordinates)


def selection(device: Device, operation: str, x: Layout, total: int) -> Move:
    """What to bind on `[x, mask, ends]` for `x[mask]`, with a mask of x's shape. It is deferred."""
    plan = functools.partial(_select, device, x)
    job = Move(operation, device, _selecting_form(x.dtype), layout_of(x.dtype, (total,)), plan)
    job.map_shape = None
    return job


def is_selection(job: Job | None) -> bool:
    return job is not None and job.form.expr[-1].formula is _SELECT


@functools.cache
def _selecting_form(dtype: DType) -> Form:
    loads = (Node(LOAD, each) for each in (dtype, dtypes.bool_, dtypes.int64))
    return Form((*loads, Node(_SELECT, dtype, (0, 1, 2))), ())


def _select(device: Device, x: Layout, *arrays: int) -> None:
    planned(device, _plan_masked, "select_masked", _covering(x))(*arrays, x.size)


def _select_now(out: ROCArray, x: ROCArray, mask: ROCArray, ends: ROCArray, total: int) -> None:
    if total:
        plan = planned(x._device, _plan_masked, "select_masked", _covering(x._layout))
        launch(plan, (x, mask, ends), (out,), x._layout.size)


#: `bind(SELECT_MASKED, [x, mask, ends], total)`: `selection`, at once.
SELECT_MASKED = Primitive(
    "indexing", lambda x, _mask, _ends, total: layout_of(x.dtype, (total,)), _select_now
)


def _place(x: ROCArray, values: ROCArray, mask: ROCArray, ends: ROCArray) -> None:
    if not values._layout.size:
        return
    if storage.may_overlap(x, mask):
        mask = evaluation.copy(mask, "assignment")
    if storage.may_overlap(x, values) or not values._layout.contiguous:
        values = evaluation.copy(values, "assignment")
    plan = planned(x._device, _plan_masked, "place_masked", _covering(x._layout))
    launch(plan, (values, mask, ends), (x,), x._layout.size)


#: `bind(PLACE_MASKED, [x, values, mask, ends])`: `x[mask] = values`, a vector of x's dtype.
PLACE_MASKED = Primitive("assignment", lambda *_given: (), _place, writes=(0,))


def _plan_count(target: Target, size: int, tiles: int) -> Launch:
    """Per call: one int64 for each tile, the mask, and its size. Few tiles are also scanned."""
    is_short = tiles <= _FEW_TILES
    threads = target.block_threads(_THREADS_OF_ONE_BLOCK if is_short else _THREADS)
    blocks = 1 if is_short else ceil_div(tiles, ceil_div(threads, target.wave))
    index = index_type_of(((tiles * _TILE,), (1,)))
    arrays = f"i64* counts, const u8* mask, {index} size, {index} tiles"
    kernel = _kernel("count_short_mask" if is_short else "count_mask_tiles", arrays, None, threads)
    grid = (indexing.grid_size(target, blocks), 1, 1)
    return Launch(kernel, grid, {"tiles": tiles}, size, companions=_readers(target))


@functools.lru_cache(maxsize=16)
def _readers(target: Target) -> tuple[Kernel, ...]:
    """What most often follows a count: the places in a vector, or its elements."""
    vectors = [layout_of(dtype, (_TILE,)) for dtype in (dtypes.float32, dtypes.float64)]
    launches = [_plan_masked(target, "select_masked", x) for x in vectors]
    return _plan_coordinates(target, (_TILE,)).kernel, *[each.kernel for each in launches]


def _plan_coordinates(target: Target, shape: Shape) -> Launch:
    """Per call: the result with a row for each axis, the mask, `ends`, the pitch, the size."""
    size = math.prod(shape)
    walk = Walk(index_type_of(((size,), (1,))), len(shape), ())
    arrays = "i64* out, const u8* mask, const i64* ends, i64 pitch"
    constants = walk.space.constants(shape, {})
    return _over_tiles(target, "list_coordinates", arrays, walk, constants, size, size)


def _plan_masked(
    target: Target, function: Literal["select_masked", "place_masked"], x: Layout
) -> Launch:
    """Per call: where the elements go, where they come from, the mask, `ends`, the size."""
    index = index_type_of((x.shape, x.strides))
    small = x.size < indexing.SMALL and len(x.shape) > 1
    walk, constants = plan_walk(index, x.shape, {"x": x.strides}, small=small)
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
    kernel = _kernel(
        function, f"{arrays}, {walk.index_type} size", walk, target.block_threads(_THREADS)
    )
    grid = (indexing.grid_size(target, ceil_div(size, _TILE)), 1, 1)
    return Launch(kernel, grid, constants, nbytes)


@functools.lru_cache(maxsize=1024)
def _kernel(function: str, arrays: str, walk: Walk | None, threads: int) -> Kernel:
    per_call = parse_params(arrays)
    arguments = [*(param.name for param in per_call), *([walk.instance()] if walk else [])]
    agreement = f"static_assert(MASK_TILE == {_TILE} && FEW_MASK_TILES == {_FEW_TILES});\n"
    return Kernel(
        name=function,
        family="array/masks.hip",
        params=(*per_call, *(walk.params() if walk else ())),
        body=f"{function}<{threads}>({', '.join(arguments)});",
        threads=threads,
        declarations=agreement + (walk.declaration() if walk else ""),
        cooperative=threads > 1,
        expects=frozenset(["wide_loads"]),
    )
