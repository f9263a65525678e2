"""Counts, or sums of weights, by bin."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.compiler.source import stored_type
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once, planned
from rocarray.core.primitive import Primitive
from rocarray.core.terms import Scalar
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target
from rocarray.runtime.device import Device

Pass: TypeAlias = Literal["count", "find_unit", "add_digits"]

_FAMILY = "array/histogram.hip"
_THREADS, _ITEMS = 1024, 4
_TABLE_BYTES = 32768
_MAX_COPIES = 32
#: Each block clears and hands in a whole table, so there are only enough to fill a large GPU.
_BLOCKS = 1024
#: A block's 32-bit counters cannot overflow on this many elements.
_BLOCK_ELEMENTS = 2**31
#: For each pass: the bytes of a bin in shared memory, its further parameters, the part of the table
#: that it fills, and its struct.
_PASSES: dict[Pass, tuple[int, str, str, str]] = {
    "count": (4, "", "table", "CountItems{}"),
    "find_unit": (
        8,
        "const Weight* weights, ",
        "sums.units()",
        "FindUnit<Weight>{weights, sums.marks()}",
    ),
    "add_digits": (
        16,
        "const Weight* weights, f32 base, ",
        "sums.digits()",
        "AddDigits<Weight>{weights, sums.units(), base}",
    ),
}


def _result(items: Layout, edges: Layout | None, weights: Layout | None, bins: int) -> Layout:
    return layout_of(dtypes.int64 if weights is None else weights.dtype, (bins,))


def _lower(
    out: ROCArray, items: ROCArray, edges: ROCArray | None, weights: ROCArray | None, bins: int
) -> None:
    name, device, count = "histogram", out._device, items.size
    table = out
    if weights is not None and count:
        table = storage.new_array(name, device, dtypes.int64, (4 * bins,))
    evaluation.store(name, table, Scalar(0, table.dtype))
    if not count or not bins:
        return
    reads = [None if x is None else evaluation.contiguous(name, x) for x in (items, edges, weights)]
    given = (*[None if x is None else x.dtype for x in reads], count, bins)
    if weights is None:
        launch(planned(device, _plan_tally, "count", *given), reads[:2], (table,))
        return
    # The largest base in which all the digits, each up to twice the base, fit in 63 bits.
    base = float(1 << (62 - count.bit_length()))
    find_unit, add_digits, totals = once(device, _weighted_passes, out.dtype, *given)
    launch(find_unit, reads, (table,))
    launch(add_digits, reads, (table,), base)
    launch(totals, (table,), (out,), base)


def _weighted_passes(device: Device, result: DType, *given: Any) -> Sequence[Plan]:
    """`given` is as for `_plan_tally`, and so ends with the number of bins."""
    return device.prepare_all(
        _plan_tally(device.target, "find_unit", *given),
        _plan_tally(device.target, "add_digits", *given),
        _plan_totals(device.target, result, given[-1]),
    )


#: `bind(HISTOGRAM, [items, edges, weights], bins)`. Without edges an integer is its own bin.
#: Weights are float32 or float64; without them it gives int64 counts.
HISTOGRAM = Primitive("histogram", _result, _lower)


def _plan_tally(
    target: Target,
    which: Pass,
    item: DType,
    edge: DType | None,
    weight: DType | None,
    count: int,
    bins: int,
) -> Launch:
    """It is given the table, the items, the edges or null, and then the pass's own parameters."""
    threads = target.block_threads(_THREADS)
    room = _TABLE_BYTES // (_PASSES[which][0] * bins)
    copies = min(1 << room.bit_length() >> 1, _MAX_COPIES, threads)
    blocks = min(ceil_div(count, max(_THREADS * _ITEMS, 4 * bins * bool(copies))), _BLOCKS)
    names = [stored_type(dtype) if dtype is not None else "" for dtype in (item, edge, weight)]
    return Launch(
        _tally_kernel(which, threads, *names),
        (grid_size(target, max(blocks, ceil_div(count, _BLOCK_ELEMENTS))), 1, 1),
        {"count": count, "bins": bins, "copies": copies},
        count * (item.itemsize + (0 if weight is None else weight.itemsize)) + 8 * bins,
    )


@functools.lru_cache(maxsize=256)
def _tally_kernel(which: Pass, threads: int, item: str, edge: str, weight: str) -> Kernel:
    _, params, part, struct = _PASSES[which]
    locate = f"BetweenEdges<{edge}>::of(edges, bins)" if edge else "OwnBin{}"
    return Kernel(
        name=f"histogram_{which}_{item}",
        family=_FAMILY,
        params=parse_params(
            f"u64* table, const {item}* items, const {edge or 'void'}* edges, {params}"
            "i64 count, i64 bins, i32 copies"
        ),
        body=("const WeightSums sums{table, bins};\n  " if weight else "")
        + f"tally<{threads}, {_ITEMS}>({part}, items, count, bins, copies, {locate}, {struct});",
        threads=threads,
        declarations=f"using Weight = {weight};\n" if weight else "",
        cooperative=threads > 1,
    )


def _plan_totals(target: Target, weight: DType, bins: int) -> Launch:
    """It is given the result, the table and the base."""
    threads = target.block_threads(256)
    grid = (grid_size(target, ceil_div(bins, 256)), 1, 1)
    kernel = _totals_kernel(threads, C_TYPES[weight])
    return Launch(kernel, grid, {"bins": bins}, bins * (32 + weight.itemsize))


@functools.lru_cache(maxsize=16)
def _totals_kernel(threads: int, weight: str) -> Kernel:
    return Kernel(
        name=f"histogram_totals_{weight}",
        family=_FAMILY,
        params=parse_params(f"{weight}* out, u64* table, f32 base, i64 bins"),
        body=f"totals_from_digits<{threads}, {weight}>(out, {{table, bins}}, base);",
        threads=threads,
    )
