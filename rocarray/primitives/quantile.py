"""Planning array/quantile.hip."""

from __future__ import annotations

import enum
import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.compiler.source import stored_type
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target


class Rounding(enum.IntEnum):
    """What is done with a rank that falls between two elements."""

    LINEAR = 0
    LOWER = 1
    HIGHER = 2
    MIDPOINT = 3
    NEAREST = 4
    STEP = 5
    AVERAGED_STEP = 6
    CLOSEST = 7
    MEDIAN = 8


def plan_quantiles(
    target: Target, item: DType, result: DType, rows: int, length: int, levels: int
) -> Launch:
    """It is given the parameters of `quantiles`, up to `skips_nan`."""
    results = rows * levels
    return Launch(
        _kernel(target.block_threads(256), stored_type(item), C_TYPES[result]),
        (grid_size(target, ceil_div(results, 256)), 1, 1),
        {"rows": rows, "length": length, "results": results},
        results * (2 * item.itemsize + result.itemsize),
    )


@functools.lru_cache(maxsize=64)
def _kernel(threads: int, item: str, result: str) -> Kernel:
    params = parse_params(
        f"{result}* out, const {item}* sorted, const f64* levels, f64 only_level, i32 rounding, "
        "f64 alpha, f64 beta, i32 skips_nan, i64 rows, i64 length, i64 results"
    )
    body = f"quantiles<{threads}>({', '.join(param.name for param in params)});"
    return Kernel(f"quantile_{item}", "array/quantile.hip", params, body, threads)
