"""Planning array/correlate.hip and array/interp.hip."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target

_THREADS, _ITEMS = 256, 4
#: The results that the plain cpu computes side by side, in a few vector registers.
_SERIAL_ITEMS = 32
#: Taps are split until there are this many blocks, or a split is down to `_LEAST_SPAN` taps.
_FULL_GRID, _LEAST_SPAN = 1024, 1024


def correlation_splits(tap_count: int, results: int) -> int:
    """How many partial sums each result has."""
    return max(1, min(_FULL_GRID // ceil_div(results, _THREADS * _ITEMS), tap_count // _LEAST_SPAN))


def plan_correlation(
    target: Target, item: DType, length: int, tap_count: int, start: int, results: int
) -> Launch:
    """It is given the result, the signal and the taps. Partial sums are of the widened dtype."""
    threads, items = (1, _SERIAL_ITEMS) if target.serial else (_THREADS, _ITEMS)
    splits = correlation_splits(tap_count, results)
    result = dtypes.widened(item) if splits > 1 else item
    constants = {"length": length, "tap_count": tap_count, "start": start, "results": results}
    return Launch(
        _kernel(
            "correlate",
            f"correlate<{threads}, {items}>",
            f"{C_TYPES[result]}* out, const Item* signal, const Item* taps, i64 length, "
            "i64 tap_count, i64 start, i64 results, i64 splits, i64 span",
            C_TYPES[item],
            threads,
        ),
        (grid_size(target, ceil_div(results, threads * items) * splits), 1, 1),
        {**constants, "splits": splits, "span": ceil_div(tap_count, splits)},
        (length + tap_count) * item.itemsize + results * splits * result.itemsize,
    )


def plan_interpolation(target: Target, item: DType, points: int, count: int) -> Launch:
    """It is given the result, the queries, xs, ys, left and right."""
    threads = target.block_threads(_THREADS)
    return Launch(
        _kernel(
            "interp",
            f"interpolate<{threads}, {_ITEMS}>",
            "f64* out, const Item* queries, const f64* xs, const f64* ys, const f64* left, "
            "const f64* right, i64 points, i64 count",
            C_TYPES[item],
            threads,
        ),
        (grid_size(target, ceil_div(count, _THREADS * _ITEMS)), 1, 1),
        {"points": points, "count": count},
        count * (item.itemsize + 8) + 16 * points,
    )


@functools.lru_cache(maxsize=64)
def _kernel(family: str, function: str, declared: str, item: str, threads: int) -> Kernel:
    params = parse_params(declared)
    body = f"{function}({', '.join(param.name for param in params)});"
    return Kernel(
        f"{family}_{item}", f"array/{family}.hip", params, body, threads, f"using Item = {item};\n"
    )
