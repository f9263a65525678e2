"""Quantiles along the last axis, which is not empty."""

from __future__ import annotations

import enum
import functools
import math
from typing import NamedTuple

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.compiler.source import stored_type
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target
from rocarray.primitives.partition import PARTITION
from rocarray.primitives.sort import sorted_rows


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


class Method(NamedTuple):
    rounding: Rounding
    #: Hyndman and Fan's two constants.
    alpha: float = 1
    beta: float = 1


#: The methods that take their rank from (count - 1) * level.
_EVENLY_SPACED = frozenset(
    Method(Rounding[name])
    for name in ("LINEAR", "LOWER", "HIGHER", "MIDPOINT", "NEAREST", "MEDIAN")
)


def _result(
    rows: Layout, levels: Layout | None, level: float, method: Method, skips_nan: bool, dtype: DType
) -> Layout:
    return layout_of(dtype, (1 if levels is None else levels.size, math.prod(rows.shape[:-1])))


def _lower(
    out: ROCArray,
    rows: ROCArray,
    levels: ROCArray | None,
    level: float,
    method: Method,
    skips_nan: bool,
    dtype: DType,
) -> None:
    if not out.size:
        return
    if levels is None and not skips_nan and method in _EVENLY_SPACED:
        # The kernel reads two neighbours, and the last element to see whether it is NaN.
        last = rows.shape[-1] - 1
        below = int(last * level)
        ordered = bind(PARTITION, (rows,), tuple(sorted({below, min(below + 1, last), last})))
    else:
        ordered = sorted_rows("quantile", rows)
    levels = None if levels is None else evaluation.contiguous("quantile", levels)
    plan = planned(out._device, _plan, rows.dtype, dtype, out.shape[1], rows.shape[-1], len(out))
    launch(plan, (ordered, levels), (out,), level, *method, skips_nan)


#: `bind(QUANTILE, [rows, levels], level, method, skips_nan, dtype)`: a matrix, by level and by row.
#: `levels` are float64, or None for the one `level`.
QUANTILE = Primitive("quantile", _result, _lower)


def _plan(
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
