"""Sums, extremes and ranks of a window that slides over an array."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from rocarray.compiler.indexing import ceil_div
from rocarray.compiler.source import stored_type
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.ir.target import Target
from rocarray.primitives import edges
from rocarray.primitives.edges import Mode

_THREADS, _ITEMS, _SERIAL_ITEMS = 256, 4, 16
#: The sizes of the networks that find a median in registers: 3 and 5 wide, in two and three axes.
_NETWORKS = (9, 25, 27, 125)
_MOST_KEY_BYTES = 512
#: The `pairing` of a sum that does not read the taps of weight zero.
SKIPS_ZEROS = 2


class Stencil(NamedTuple):
    kind: Literal["sum", "min", "max", "rank"]
    #: A NumPy array with a row for each tap, and a column for each axis.
    offsets: Any
    mode: Mode
    fill: float = 0
    #: For a sum, the `pairing` of `stencil_sum`. For a rank, that rank.
    option: int = 0
    #: What a sum is divided by.
    divisor: int = 1


class _Axis(NamedTuple):
    extent: int
    stride: int
    before: int
    after: int


def _result(x: Layout, values: Layout | None, stencil: Stencil) -> Layout:
    return layout_of(x.dtype, x.shape)


def _table(given: bytes, count: int, shape: Shape, mode: Mode) -> tuple[tuple[_Axis, ...], Any]:
    """The axes that the taps move along, and the kernel's `taps`."""
    taps = np.frombuffer(given, np.int64).reshape(count, len(shape))
    moving = np.flatnonzero(taps.any(axis=0)).tolist()
    extents = [shape[n] for n in moving] or [1]
    strides = [math.prod(shape[n + 1 :]) for n in moving] or [1]
    offsets = taps[:, moving] if moving else np.zeros((count, 1), np.int64)
    offsets = edges.within_one_fold(offsets, mode, np.array(extents))
    reaches = (-offsets.min(axis=0, initial=0)).tolist(), offsets.max(axis=0, initial=0).tolist()
    rows = np.column_stack([offsets, offsets @ strides])
    table = np.ascontiguousarray(rows, edges.index_dtype(math.prod(shape)))
    return tuple(map(_Axis, extents, strides, *reaches)), table


_kept_table = functools.lru_cache(maxsize=256)(_table)


def _lower(out: ROCArray, x: ROCArray, values: ROCArray | None, stencil: Stencil) -> None:
    if not x.size:
        return
    name, device, count = "stencil", x._device, len(stencil.offsets)
    work = dtypes.widened(x.dtype) if values is None else values.dtype
    variant = int(values is not None)
    if stencil.kind == "rank":
        needed = 2 * max(stencil.option, count - 1 - stencil.option) + 1
        most = _MOST_KEY_BYTES // max(work.itemsize, 4)
        variant = next((size for size in _NETWORKS if needed <= size <= most), 0)
    given = stencil.offsets.astype(np.int64, copy=False).tobytes()
    rows = max(count, variant)  # a network reads as many taps as it holds
    given += bytes(8 * x.ndim * (rows - count))
    lay_out = _kept_table if len(given) <= edges.MOST_KEPT_BYTES else _table
    axes, table = lay_out(given, rows, x.shape, stencil.mode)
    plan = planned(device, _plan, stencil.kind, variant, x.dtype, work, x.size, axes, stencil.mode)
    reads = [x, edges.constant(name, table, device), values]
    reads = [None if each is None else evaluation.contiguous(name, each) for each in reads]
    fill = edges.as_word(stencil.fill, work)
    launch(plan, reads, (out,), fill, count, stencil.option, stencil.divisor)


#: `bind(STENCIL, [x, values], stencil)` has x's dtype, which is real. `values` has one for each
#: tap, in the float dtype to compute in: a sum's weights, or what an extreme adds. It may be None,
#: but for a sum. A rank takes no bools, and neither does what has values.
STENCIL = Primitive("stencil", _result, _lower)


def _plan(
    target: Target,
    kind: str,
    variant: int,
    item: DType,
    work: DType,
    size: int,
    axes: tuple[_Axis, ...],
    mode: Mode,
) -> Launch:
    index = edges.index_dtype(size)
    threads, items = (1, _SERIAL_ITEMS) if target.serial else (_THREADS, _ITEMS)
    items = 1 if kind == "rank" else items
    fields = [
        (*edges.edge(mode, n), *edges.divisor(stride), *edges.divisor(n), *reach)
        for n, stride, *reach in axes
    ]
    return Launch(
        _kernel(kind, variant, item, work, index, len(axes), threads, items),
        edges.own_blocks(target, index, ceil_div(size, threads * items)),
        {"size": size, "axes": edges.packed(fields, index)},
        2 * size * item.itemsize,
    )


def _sorting_pairs(size: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange, as in Knuth's algorithm 5.2.2M."""
    top = 1 << ((size - 1).bit_length() - 1)
    bit = top
    while bit:
        limit, side, distance = top, 0, bit
        while distance:
            yield from ((n, n + distance) for n in range(size - distance) if n & bit == side)
            limit, side, distance = limit // 2, bit, limit - bit
        bit //= 2


def _median_network(size: int) -> str:
    """The statements of a sort on which its middle element depends."""
    needed, kept = {size // 2}, []
    for low, high in reversed(list(_sorting_pairs(size))):
        if low in needed or high in needed:
            needed |= {low, high}
            kept.append(f"order_pair(found[{low}], found[{high}]);")
    return "\n".join(reversed(kept))


def _steps(kind: str, variant: int) -> tuple[str, str]:
    """What `gather` gives, and the statements of `finish`."""
    if kind == "sum":
        return "stencil_sum(read, values, count, option)", "return stencil_divide(found, divisor);"
    if kind != "rank":
        arguments = f"{int(kind == 'max')}, {variant}, In"
        return f"stencil_extreme<{arguments}>(read, values, count)", "return found;"
    if not variant:
        return "stencil_bisect<T>(read, count, option)", "return RankKeys<T>::value(found);"
    return (
        f"stencil_keys<{variant}, T>(read)",
        f"centre_rank(found, count, option);\n{_median_network(variant)}\n"
        f"return RankKeys<T>::value(found[{variant // 2}]);",
    )


@functools.lru_cache(maxsize=256)
def _kernel(
    kind: str,
    variant: int,
    item: DType,
    work: DType,
    index: DType,
    rank: int,
    threads: int,
    items: int,
) -> Kernel:
    stored, number, place = stored_type(item), C_TYPES[work], C_TYPES[index]
    params = parse_params(
        f"{C_TYPES[item]}* out, const {stored}* x, const {place}* taps, const {number}* values, "
        f"u64 fill, i32 count, i32 option, i32 divisor, {place} size"
    )
    gather, finish = _steps(kind, variant)
    body = f"""using In = {stored};
using T = {number};
stencil<{threads}, {items}, {rank}>(
    out, x, taps, from_word<T>(fill), size, bit_cast<Pack<StencilAxis<{place}>, {rank}>>(axes),
    [=](auto read) {{ return {gather}; }}, [=](auto found) {{ {finish} }});"""
    params = (*params, edges.words("axes", 12 * rank * index.itemsize))
    return Kernel(f"stencil_{kind}_{C_TYPES[item]}", "scipy/stencils.hip", params, body, threads)
