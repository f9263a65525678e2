"""Planning array/bins.hip."""

from __future__ import annotations

import functools
from typing import Literal, TypeAlias

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.compiler.source import stored_type
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target

Pass: TypeAlias = Literal["count", "find_unit", "add_digits"]

_FAMILY = "array/bins.hip"
_THREADS, _ITEMS = 1024, 4
_TABLE_BYTES = 32768
_MAX_COPIES = 32
#: Each block clears and hands in a whole table, so there are only enough to fill a large GPU.
_BLOCKS = 1024
#: A block's 32-bit counters cannot overflow on this many elements.
_BLOCK_ELEMENTS = 2**31
#: For each pass: the bytes of a bin in shared memory, its further parameters, and its struct.
_PASSES: dict[Pass, tuple[int, str, str]] = {
    "count": (4, "", "CountItems{}"),
    "find_unit": (8, "const Weight* weights, u32* marks, ", "FindUnit<Weight>{weights, marks}"),
    "add_digits": (
        16,
        "const Weight* weights, const u64* units, f32 base, ",
        "AddDigits<Weight>{weights, units, base}",
    ),
}


def digit_base(count: int) -> float:
    """The largest base in which `count` digits, each up to twice the base, fit in 63 bits."""
    return float(1 << (62 - count.bit_length()))


def plan_tally(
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
    _, params, struct = _PASSES[which]
    locate = f"BetweenEdges<{edge}>::of(edges, bins)" if edge else "OwnBin{}"
    return Kernel(
        name=f"bins_{which}_{item}",
        family=_FAMILY,
        params=parse_params(
            f"u64* table, const {item}* items, const {edge or 'void'}* edges, {params}"
            "i64 count, i64 bins, i32 copies"
        ),
        body=f"tally<{threads}, {_ITEMS}>(table, items, count, bins, copies, {locate}, {struct});",
        threads=threads,
        declarations=f"using Weight = {weight};\n" if weight else "",
        cooperative=threads > 1,
    )


def plan_totals(target: Target, weight: DType, bins: int) -> Launch:
    """It is given the result, the digits, the units, the marks and the base."""
    threads = target.block_threads(256)
    grid = (grid_size(target, ceil_div(bins, 256)), 1, 1)
    kernel = _totals_kernel(threads, C_TYPES[weight])
    return Launch(kernel, grid, {"bins": bins}, bins * (32 + weight.itemsize))


@functools.lru_cache(maxsize=16)
def _totals_kernel(threads: int, weight: str) -> Kernel:
    return Kernel(
        name=f"bins_totals_{weight}",
        family=_FAMILY,
        params=parse_params(
            f"{weight}* out, const u64* digits, const u64* units, const u32* marks, f32 base, "
            "i64 bins"
        ),
        body=f"totals_from_digits<{threads}, {weight}>(out, digits, units, marks, base, bins);",
        threads=threads,
    )
