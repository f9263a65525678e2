"""Running sums and products, and how array/scan.hip shares out the work.

The order in which elements meet depends on the target and the layouts alone, so results repeat bit
for bit.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, ceil_div, next_power_of_two
from rocarray.compiler.source import stored_type
from rocarray.compiler.walk import Walk, plan_walk
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once
from rocarray.core.primitive import Primitive
from rocarray.core.terms import Scalar
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import VECTOR_BYTES, Layout, Shape, axis_order
from rocarray.ir.order import broadcast_order, ordered_layout
from rocarray.ir.target import Target
from rocarray.runtime.device import Device

Running: TypeAlias = Literal["sum", "prod"]

_THREADS = 256
_UNROLL = 4
#: With this many blocks of whole rows, the GPU is busy enough that reading twice would not pay.
_BUSY_GRID = 256
#: Rows that are split make about this many blocks, so that the last ones hardly matter.
_FULL_GRID = 16384
#: The most tiles that one carry passes through, which bounds the error.
_MAX_CHAIN = 512
#: A row of up to this many tiles is walked sooner than two more launches are made.
_MIN_CHAIN = 4


def _result(x: Layout, running: Running, axis: int, dtype: DType, initial: bool = False) -> Layout:
    shape = (*x.shape[:axis], x.shape[axis] + 1, *x.shape[axis + 1 :]) if initial else x.shape
    return ordered_layout(dtype, shape, None if x.contiguous else broadcast_order(x.shape, x))


def _lower(
    out: ROCArray, x: ROCArray, running: Running, axis: int, dtype: DType, initial: bool = False
) -> None:
    name = f"cumulative_{running}"
    if initial and out.size:
        strides = out._layout.strides
        first = storage.view(out, (*x.shape[:axis], 1, *x.shape[axis + 1 :]), strides)
        evaluation.store(name, first, Scalar(int(running == "prod"), dtype))
        out = storage.view(out, x.shape, strides, strides[axis])
    scan_into(name, running, out, x, axis)


#: `bind(SCAN, [x], running, axis, dtype, initial=False)`. With `initial` it starts from 0 or 1.
SCAN = Primitive("cumulative_sum", _result, _lower)


class _Level(NamedTuple):
    """Per call, `plan` takes the result, the totals of the splits and the input.

    If there are splits, it runs first with a null result, to find their totals. The next level
    scans those in place, and then it runs again.
    """

    plan: Plan
    totals_bytes: int


def scan_into(operation: str, running: Running, out: ROCArray, x: ROCArray, axis: int) -> None:
    """`SCAN`, as a step of another primitive. `out` is x itself, or other memory of its shape."""
    if x._layout.size:
        _run(operation, once(x._device, _levels, running, x._layout, out._layout, axis), out, x)


def _run(operation: str, levels: Sequence[_Level], out: ROCArray, x: ROCArray) -> None:
    plan, totals_bytes = levels[0]
    totals = None
    if totals_bytes:
        totals = storage.new_array(operation, x._device, dtypes.uint8, (totals_bytes,))
        launch(plan, (x,), (None, totals))
        _run(operation, levels[1:], totals, totals)
    launch(plan, (x,), (out, totals))


class _Types(NamedTuple):
    """The names in source of a struct of scan.hip and of what it reads, keeps and writes."""

    name: str
    struct: str
    source: str
    state: str
    result: str
    #: The packs that a thread holds at once.
    unroll: int


def _levels(device: Device, running: Running, x: Layout, out: Layout, axis: int) -> list[_Level]:
    """The levels of a scan of x, which is not empty, into `out` of the same shape."""
    shape, types = x.shape, _types(running, x.dtype, out.dtype)
    operands = [Operand(each.strides, each.dtype.itemsize, each.aligned) for each in (out, x)]
    wide = dtypes.widened(out.dtype)
    state_bytes = wide.itemsize * (1 if types.state == C_TYPES[wide] else 2)
    levels: list[Launch] = []
    totals_bytes: list[int] = []
    while True:
        level = _plan_level(device.target, types, shape, axis, operands)
        splits, rows = int(level.constants["splits"]), int(level.constants["rows"])
        levels.append(level)
        if splits == 1:
            return list(map(_Level, device.prepare_all(*levels), [*totals_bytes, 0]))
        totals_bytes.append(splits * rows * state_bytes)
        shape, axis, operands = (splits, rows), 0, [Operand((rows, 1), state_bytes)] * 2
        types = _types(running, wide, wide)._replace(source=types.state, result=types.state)


def _types(running: Running, source: DType, result: DType) -> _Types:
    struct, state = "RunningSum", C_TYPES[dtypes.widened(result)]
    if running == "prod" and dtypes.kind(result) in "fc":
        struct, state = "RunningProduct", f"Scaled<{state}>"
    elif running == "prod":
        struct = "RunningIntegerProduct"
    name = f"cumulative_{running}_{C_TYPES[source]}"
    # A complex product scales each part by itself, and four packs of that would spill registers.
    unroll = _UNROLL // 2 if (running, dtypes.kind(result)) == ("prod", "c") else _UNROLL
    struct = f"{struct}<{C_TYPES[result]}>"
    return _Types(name, struct, stored_type(source), state, C_TYPES[result], unroll)


def _plan_level(
    target: Target, types: _Types, shape: Shape, axis: int, operands: list[Operand]
) -> Launch:
    out, x = operands
    others = [each for each in axis_order(out.strides) if each != axis and shape[each] > 1]
    length, rows = shape[axis], math.prod(shape[each] for each in others)
    small = rows * length < indexing.SMALL
    threads = target.block_threads(_THREADS)
    width = max(1, min(4, VECTOR_BYTES // max(out.itemsize, x.itemsize)))

    # Down columns, a thread has a row to itself, and adjacent threads have adjacent rows.
    down_columns = bool(others) and abs(out.strides[others[-1]]) < abs(out.strides[axis])
    lanes = min(threads, next_power_of_two(ceil_div(length, width * types.unroll)))
    lanes = 1 if down_columns else lanes
    tile = lanes * width * types.unroll
    tiles = ceil_div(length, tile)
    chain = _chain(target, tiles, rows * lanes / threads, down_columns)
    splits = ceil_div(tiles, chain)

    def vectors(operand: Operand) -> bool:
        pitches = tuple(operand.strides[each] for each in others)
        adjacent = not small and operand.strides[axis] == 1
        return adjacent and indexing.can_vectorize(target, operand, pitches, width)

    walk, constants = plan_walk(
        indexing.index_type(shape, operands),
        tuple(shape[each] for each in others),
        {
            "out": tuple(out.strides[each] for each in others),
            "x": tuple(x.strides[each] for each in others),
        },
        small=small,
    )
    constants |= {
        "rows": rows,
        "splits": splits,
        "length": length,
        "span": chain * tile,
        "out_step": out.strides[axis],
        "x_step": x.strides[axis],
        "lane_bits": lanes.bit_length() - 1,
    }
    wide_loads = vectors(x) and width * x.itemsize >= VECTOR_BYTES
    kernel = _kernel(types, walk, threads, width, vectors(x), vectors(out), wide_loads)
    grid = (indexing.grid_size(target, ceil_div(rows * splits * lanes, threads)), 1, 1)
    return Launch(kernel, grid, constants, indexing.moved_bytes(shape, operands))


def _chain(target: Target, tiles: int, blocks: float, down_columns: bool) -> int:
    """The tiles in a split, given the blocks that whole rows would fill."""
    if tiles <= _MIN_CHAIN:
        return tiles
    if target.serial:
        # A short way down a column stays in the cache until the next column needs it.
        return 2 if down_columns else min(tiles, _MAX_CHAIN)
    if blocks >= _BUSY_GRID:
        return ceil_div(tiles, ceil_div(tiles, _MAX_CHAIN))
    least = _MIN_CHAIN if down_columns else 1
    return max(least, min(int(tiles * blocks / _FULL_GRID), _MAX_CHAIN))


@functools.lru_cache(maxsize=1024)
def _kernel(
    types: _Types,
    walk: Walk,
    threads: int,
    width: int,
    vector_loads: bool,
    vector_stores: bool,
    wide_loads: bool,
) -> Kernel:
    arrays = parse_params(f"{types.result}* out, {types.state}* totals, const {types.source}* x")
    sizes = ["rows", "splits", "length", "span", "out_step", "x_step"]
    counts = parse_params(
        ", ".join([*(f"{walk.index_type} {name}" for name in sizes), "i32 lane_bits"])
    )
    options = f"{threads}, {width}, {types.unroll}, {vector_loads}, {vector_stores}".lower()
    return Kernel(
        name=types.name,
        family="array/scan.hip",
        params=(*arrays, *walk.params(), *counts),
        body=f"scan_rows<{types.struct}, {options}>"
        f"(out, x, totals, {walk.instance()}, {', '.join(sizes)}, lane_bits);",
        threads=threads,
        declarations=walk.declaration(),
        cooperative=threads > 1,
        expects=frozenset(["wide_loads"] if wide_loads else []),
    )
