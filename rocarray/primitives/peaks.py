"""Walks from places in a signal to where it rises above a level, or sinks to one."""

from __future__ import annotations

import enum
import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir import dtypes
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target

_THREADS = 256
#: The samples in a block, and the blocks in a larger one.
FAN = 16


class Goal(enum.IntEnum):
    """`PeakGoal` in scipy/peaks.hip."""

    RISE = 0
    FALL = 1
    BASE = 2


def _result(x: Layout, highs: Layout, lows: Layout, starts: Layout, *_: object) -> Layout:
    return layout_of(dtypes.int64, starts.shape)


def _lower(
    out: ROCArray,
    x: ROCArray,
    highs: ROCArray,
    lows: ROCArray,
    starts: ROCArray,
    ends: ROCArray,
    levels: ROCArray,
    direction: int,
    goal: Goal,
) -> None:
    if out.size:
        arrays = (x, highs, lows, starts, ends, levels)
        plan = planned(out._device, _plan, x.size, out.size, direction, int(goal))
        launch(plan, [evaluation.contiguous("find_peaks", each) for each in arrays], (out,))


#: `bind(PEAKS, [x, highs, lows, starts, ends, levels], direction, goal)`: where each walk stops.
#: Values are float64 and places int64. The caller sees to it that each walk lies inside x.
PEAKS = Primitive("find_peaks", _result, _lower)


def _plan(target: Target, length: int, walks: int, direction: int, goal: int) -> Launch:
    threads = target.block_threads(_THREADS)
    return Launch(
        _kernel(threads),
        (grid_size(target, ceil_div(walks, threads)), 1, 1),
        {"length": length, "walks": walks, "direction": direction, "goal": goal},
        walks * 32,
    )


@functools.lru_cache(maxsize=4)
def _kernel(threads: int) -> Kernel:
    params = parse_params(
        "i64* out, const f64* x, const f64* highs, const f64* lows, const i64* starts, "
        "const i64* ends, const f64* levels, i64 length, i64 walks, i32 direction, i32 goal"
    )
    body = f"peak_walks<{threads}>({', '.join(param.name for param in params)});"
    return Kernel("peak_walks", "scipy/peaks.hip", params, body, threads)
