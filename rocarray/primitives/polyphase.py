"""Filters without feedback, with a change of rate, along the middle one of three axes."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.ir.target import Target

_THREADS, _ITEMS = 256, 8


def _result(x: Layout, taps: Layout, up: int, down: int, start: int, count: int) -> Layout:
    return layout_of(x.dtype, (x.shape[0], count, x.shape[2]))


def _lower(out: ROCArray, x: ROCArray, taps: ROCArray, *parameters: int) -> None:
    if out.size:
        plan = planned(out._device, _plan, x.dtype, x.shape, taps.size, *parameters)
        launch(plan, [evaluation.contiguous("upfirdn", each) for each in (x, taps)], (out,))


#: `bind(POLYPHASE, [x, taps], up, down, start, count)`: for each m below `count`, the sum over k of
#: taps[start + m * down - k * up] * x[:, k]. The two have one dtype, of single or double precision.
POLYPHASE = Primitive("upfirdn", _result, _lower)


def _plan(
    target: Target,
    dtype: DType,
    shape: Shape,
    tap_count: int,
    up: int,
    down: int,
    start: int,
    results: int,
) -> Launch:
    outer, length, inner = shape
    threads = target.block_threads(_THREADS)
    span = up * ceil_div(min(ceil_div(threads, inner), ceil_div(results, _ITEMS)), up)
    work = outer * ceil_div(results, span * _ITEMS) * span * inner
    sizes = {"outer": outer, "length": length, "inner": inner, "tap_count": tap_count}
    return Launch(
        _kernel(C_TYPES[dtype], threads),
        (grid_size(target, ceil_div(work, threads)), 1, 1),
        {**sizes, "up": up, "down": down, "start": start, "results": results, "span": span},
        (outer * (length + results) * inner + tap_count) * dtype.itemsize,
    )


@functools.lru_cache(maxsize=64)
def _kernel(item: str, threads: int) -> Kernel:
    params = parse_params(
        f"{item}* out, const {item}* x, const {item}* taps, i64 outer, i64 length, i64 inner, "
        "i64 tap_count, i64 up, i64 down, i64 start, i64 results, i64 span"
    )
    body = f"polyphase<{threads}, {_ITEMS}>({', '.join(param.name for param in params)});"
    return Kernel(f"polyphase_{item}", "scipy/polyphase.hip", params, body, threads)
