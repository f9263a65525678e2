"""Products with quantized experts, decoded in registers by the kernels of `linear`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target
from rocarray.nn.experts import routing
from rocarray.nn.experts.routing import Choices, Routes, Routing
from rocarray.nn.quantized import linear_plan, stacks
from rocarray.nn.quantized.coding import BAND, SIZES, Coded, Coding
from rocarray.nn.quantized.linear_blocking import choose_blocking, has_tiles, most_rows
from rocarray.nn.quantized.stacks import Stacked
from rocarray.runtime.device import Device

#: The kernels read x in runs of this many elements.
_RUN = 8


class _Plan(NamedTuple):
    #: Per call: out, faults, x, bias, the parts, experts and tiles.
    run: Plan
    routing: Routing


def suits_kernels(target: Target, each: Coded, dtype: DType, choices: Choices) -> bool:
    """False if it is faster to dequantize the experts. On matrix instructions it never is, since
    the dense product must also move its rows into order and back."""
    if dtype == dtypes.float64 or not (each.rows and each.columns):
        return False
    if has_tiles(target, each, dtype) and target.matrix != "dot":
        return True
    return choices.pairs <= most_rows(target, each, dtype) * choices.stacked


def multiply(
    out: ROCArray,
    x: ROCArray,
    bias: ROCArray | None,
    experts: ROCArray,
    faults: ROCArray | None,
    choices: Choices,
    each: Coded,
    parts: Sequence[ROCArray],
) -> None:
    names = [name for name, _ in each.coding.parts]
    orders = parts[names.index("order")] if "order" in names else None
    if orders is not None or each.columns % _RUN or not x._layout.aligned:
        apart = Routes(Routing(choices, None), None, experts, None)
        x = routing.gathered(apart, x, _pitch(each), orders)
        choices = choices._replace(shares_x=False)
    plan = once(x._device, _plan, stacks.stacked(each, parts), x.dtype, choices)
    routes = routing.routed(plan.routing, experts, faults)
    launch(plan.run, (x, bias, *parts, experts, routes.tiles), (out, routes.faults))


def _pitch(each: Coded) -> int:
    return ceil_div(each.columns, _RUN) * _RUN


def _plan(device: Device, stack: Stacked, dtype: DType, choices: Choices) -> _Plan:
    target, each, ctype = device.target, stack.each, C_TYPES[dtype]
    used, count = min(choices.pairs, stack.experts), choices.busy_rows
    if in_tiles := has_tiles(target, each, dtype):
        # The experts that are used fill a GPU as one tall weight would.
        tall = each._replace(rows=used * each.bands * BAND)
        blocking, _ = choose_blocking(target, tall, dtype, count)
        plain = linear_plan.tiles_kernel(each.coding, ctype, ctype, target.wave, blocking)
        rows, down = blocking.rows, ceil_div(each.bands, blocking.block_bands)
        call = "expert_tiles<Blocking>"
    else:
        threads, rows = linear_plan.rows_blocking(target, count)
        plain = linear_plan.rows_kernel(each.coding, ctype, ctype, threads, rows)
        down, call = each.bands, f"expert_rows<{threads}, {rows}>"
    routes = Routing(choices, rows if count > 1 else None)
    blocks = routes.tile_count * down
    across = grid_size(target, blocks)
    sizes = zip(each.coding.parts, stack.sizes, strict=True)
    expert_bytes = sum(size * int(kind.lstrip("biuf")) // 8 for (_, kind), size in sizes)
    product = Launch(
        _kernel(plain, each.coding, ctype, call),
        (across, ceil_div(blocks, across) if in_tiles else 1, 1),
        {**stack.constants(), **routes.constants(), "pitch": _pitch(each)},
        used * expert_bytes + choices.pairs * (each.rows + each.columns) * dtype.itemsize,
    )
    return _Plan(device.prepare(product), routes)


@functools.lru_cache(maxsize=256)
def _kernel(plain: Kernel, coding: Coding, ctype: str, call: str) -> Kernel:
    """`plain`, with another way in."""
    arrays = parse_params(f"{ctype}* out, i64* faults, const {ctype}* x, const {ctype}* bias")
    sizes = (*SIZES, *stacks.distances(coding), *routing.SIZES, *parse_params("i32 pitch"))
    return dataclasses.replace(
        plain,
        name=plain.name.replace("quantized", "expert"),
        params=(*arrays, *coding.pointers, *routing.ARRAYS, *sizes),
        body=f"{stacks.prologue(coding)}{routing.ROUTES.format(faults='faults')}"
        f"{call}(of_expert, RoutedOperands<{ctype}>{{out, x, bias, pitch, routes}}, rows);",
    )
