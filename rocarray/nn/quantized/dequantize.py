"""From a quantized weight's parts back to dense values: all rows, or the chosen ones."""

from __future__ import annotations

import functools
from typing import Any

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target
from rocarray.nn.quantized.checks import FROZEN
from rocarray.nn.quantized.coding import BAND, SIZES, Coded, Coding
from rocarray.primitives import index_faults
from rocarray.transforms.autodiff.rules import no_derivative

_THREADS = 256
# The kernel's `HANDS`.
_HANDS = 4


def _whole(*given: Any) -> Layout:
    coded, dtype = given[-2:]
    return layout_of(dtype, (coded.rows, coded.columns))


def _dequantize(out: ROCArray, *given: Any) -> None:
    *parts, coded, dtype = given
    if out._layout.size:
        plan = planned(out._device, plan_dequantize, coded, dtype, coded.rows)
        launch(plan, (None, *parts), (out, None))


def _chosen(picks: Layout, *given: Any) -> Layout:
    coded, dtype = given[-2:]
    return layout_of(dtype, (*picks.shape, coded.columns))


def _dequantize_rows(out: ROCArray, picks: ROCArray, *given: Any) -> None:
    *parts, is_good, coded, dtype = given
    record = None if is_good else index_faults.new_record("embedding", out._device, 1)
    if out._layout.size:
        plan = planned(out._device, plan_dequantize, coded, dtype, picks._layout.size)
        launch(plan, (picks, *parts), (out, record))
    if record is not None:
        index_faults.raise_if_faulted("embedding", record, [(0, coded.rows, picks.dtype)])


#: Of a weight's parts; then its `Coded` and the result's dtype.
DEQUANTIZE = Primitive("dequantize", _whole, _dequantize)
#: Of dense int64 row numbers and the parts; then whether those numbers are known to be in range,
#: the `Coded` and the dtype.
DEQUANTIZE_ROWS = Primitive("embedding", _chosen, _dequantize_rows)
no_derivative(FROZEN, DEQUANTIZE, DEQUANTIZE_ROWS)


def plan_dequantize(target: Target, coded: Coded, dtype: DType, count: int) -> Launch:
    """The launch that writes `count` rows. It is given out, faults, picks and the parts."""
    threads = target.block_threads(_THREADS)
    items = ceil_div(count, BAND) * coded.chunks * BAND * _HANDS
    return Launch(
        _dequantize_kernel(coded.coding, C_TYPES[dtype], threads),
        (grid_size(target, ceil_div(items, threads)), 1, 1),
        {**coded.constants(), "count": count},
        count * coded.columns * (8 * dtype.itemsize + coded.coding.bits) // 8,
    )


@functools.lru_cache(maxsize=256)
def _dequantize_kernel(coding: Coding, item: str, threads: int) -> Kernel:
    own = parse_params(f"{item}* out, i64* faults, const i64* picks")
    return Kernel(
        name=f"dequantize_{coding.name}_{item}",
        family="nn/quantized/dequantize.hip",
        params=(*own, *coding.pointers, *SIZES, Param("i64", "count")),
        body=f"{coding.prologue}dequantize<{threads}>(weights, out, picks, faults, count);",
        threads=threads,
        declarations=coding.declarations,
    )
