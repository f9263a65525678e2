"""Recursive filters along the middle one of three axes, and how their work is shared out.

The cut into chunks depends on the target, the shape and the filter alone, so results repeat bit for
bit.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from rocarray.compiler.indexing import ceil_div, grid_size, next_power_of_two
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.core.transfer import MAX_CONSTANT_BYTES, upload
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.ir.target import Target
from rocarray.primitives.recurrence_powers import Host, Sections, powers

_NAME, _FAMILY, _THREADS = "lfilter", "scipy/recurrence.hip", 128
#: The most sections of order 2 in one call.
MAX_SECTIONS = 4
#: The most real states that a thread holds. A higher order is parallel over its states instead.
MAX_STATES = 32
#: Signals are cut until there are about this many chunks, or those are down to `_LEAST_SPAN`.
_FULL_GRID, _LEAST_SPAN = 1 << 17, 64
#: A signal of up to this many chunks is walked sooner than it is read twice.
_FEW_CHUNKS = 4


def _result(x: Layout, initial: Layout | None, sections: Sections) -> tuple[Layout, Layout]:
    states = len(sections) * (len(sections[0]) // 2)
    return layout_of(x.dtype, x.shape), layout_of(x.dtype, (x.shape[0], x.shape[2], states))


def _lower(
    out: ROCArray, last: ROCArray, x: ROCArray, initial: ROCArray | None, sections: Sections
) -> None:
    device, dtype, (outer, length, inner) = x._device, x.dtype, x.shape
    states, order = last.shape[2], len(sections[0]) // 2
    initial = None if initial is None else evaluation.contiguous(_NAME, initial)
    if states * (1 + (dtypes.kind(dtype) == "c")) > MAX_STATES:
        rings = storage.new_array(_NAME, device, dtype, (outer, inner, order + 1))
        reads = (x, initial, upload(_NAME, np.array(sections, dtype), device))
        launch(planned(device, _plan_rings, x._layout, order), reads, (out, last, rings))
        return
    form = (MAX_SECTIONS, 2) if order == 2 else (1, max(8, next_power_of_two(order)))
    reads = (x, initial, upload(_NAME, _padded(sections, dtype, *form), device))
    span = max(_LEAST_SPAN, next_power_of_two(ceil_div(x.size, _FULL_GRID)))
    chunks, matrices, ends = ceil_div(length, span), None, None
    if chunks > _FEW_CHUNKS and not device.target.serial:
        matrices = powers(sections, dtype, span, (chunks - 2).bit_length())
    plan = planned(device, _plan, x._layout, form, states, length if matrices is None else span)
    if matrices is not None:
        ends = storage.new_array(_NAME, device, dtype, (outer, chunks, inner, states))
        launch(plan, reads, (None, None, ends))
        ends = _carried(ends, matrices)
    launch(plan, reads, (out, last, ends))


#: `bind(RECURRENCE, [x, initial], sections)`: x filtered, and the last states. x is not empty.
#: States are [outer, inner, state] of x's dtype, and `initial` is None for zeros. Several sections
#: must have order 2.
RECURRENCE = Primitive(_NAME, _result, _lower)


def _padded(sections: Sections, dtype: DType, count: int, order: int) -> Host:
    """The same filter as `count` sections of `order`."""
    given, own = np.array(sections, dtype), len(sections[0]) // 2
    table = np.zeros((count, 2 * order + 1), dtype)
    table[:, 0] = 1
    table[: len(given), : own + 1] = given[:, : own + 1]
    table[: len(given), order + 1 : order + 1 + own] = given[:, own + 1 :]
    return table


def _carried(ends: ROCArray, matrices: Host) -> ROCArray:
    """The state at the end of each chunk, from what each would be if the chunk began at rest."""
    device, batch = ends._device, MAX_CONSTANT_BYTES // matrices[0].nbytes
    spare = storage.new_array(_NAME, device, ends.dtype, ends.shape)
    shape = (*ends.shape[:3], matrices.shape[1])
    for first in range(0, len(matrices), batch):  # jit takes only so much host data at once
        sent = upload(_NAME, matrices[first : first + batch], device)
        size = sent.size // len(sent)
        for level in range(len(sent)):
            plan = planned(device, _plan_carries, sent.dtype, shape, 1 << first + level)
            launch(plan, (ends, storage.view(sent, (size,), (1,), level * size)), (spare,))
            ends, spare = spare, ends
    return ends


def _signals(x: Layout) -> dict[str, int]:
    names = ("outer", "length", "inner", "outer_step", "step", "inner_step")
    return dict(zip(names, (*x.shape, *x.strides), strict=True))


_SIGNALS = (
    "T* out, T* last, T* work, const T* x, const T* initial, const T* coefficients, i64 outer, "
    "i64 length, i64 inner, i64 outer_step, i64 step, i64 inner_step"
)


def _plan(target: Target, x: Layout, form: tuple[int, int], states: int, span: int) -> Launch:
    threads, chunks = target.block_threads(_THREADS), ceil_div(x.shape[1], span)
    params = f"{_SIGNALS}, i64 chunks, i64 span, i32 states"
    return Launch(
        _kernel("chunks", params, x.dtype, threads, *form),
        (grid_size(target, ceil_div(x.shape[0] * chunks * x.shape[2], threads)), 1, 1),
        {**_signals(x), "chunks": chunks, "span": span, "states": states},
        2 * x.size * x.dtype.itemsize,
    )


def _plan_rings(target: Target, x: Layout, order: int) -> Launch:
    return Launch(
        _kernel("rings", f"{_SIGNALS}, i64 order", x.dtype, target.block_threads(_THREADS)),
        (grid_size(target, x.shape[0] * x.shape[2]), 1, 1),
        {**_signals(x), "order": order},
        2 * x.size * x.dtype.itemsize,
    )


def _plan_carries(target: Target, dtype: DType, shape: Shape, reach: int) -> Launch:
    (_, chunks, inner, states), size = shape, math.prod(shape)
    params = (
        "T* out, const T* ends, const T* power, i64 items, i64 chunks, i64 inner, i64 reach, "
        "i32 states"
    )
    sizes = {"items": size // states, "chunks": chunks, "inner": inner, "states": states}
    return Launch(
        _kernel("carries", params, dtype, _THREADS),
        (grid_size(target, ceil_div(size, _THREADS)), 1, 1),
        {**sizes, "reach": reach},
        3 * size * dtype.itemsize,
    )


@functools.lru_cache(maxsize=128)
def _kernel(part: str, declarations: str, dtype: DType, threads: int, *form: int) -> Kernel:
    name, params = f"recurrence_{part}", parse_params(declarations.replace("T", C_TYPES[dtype]))
    options = ", ".join(map(str, (threads, *form)))
    body = f"{name}<{options}>({', '.join(param.name for param in params)});"
    waits = threads > 1 and part != "carries"
    return Kernel(f"{name}_{C_TYPES[dtype]}", _FAMILY, params, body, threads, cooperative=waits)
