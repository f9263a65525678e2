"""Planning nn/cross_entropy.hip."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import VECTOR_BYTES, Layout, Shape, Strides, collapse
from rocarray.ir.target import Target

#: The kernel counts classes in 32 bits, and a little past the last.
MAX_CLASSES = 1 << 30
_BLOCK = 256
#: A team is the smallest whose threads have at most this many packs each.
_PACKS = 8


def row_axes(x: Layout) -> tuple[Shape, Strides]:
    """The fewest axes that count x's rows. The kernel can follow two."""
    shape, (strides,) = collapse(x.shape, [x.strides], range(x.ndim - 1))
    return shape, strides


def plan_cross_entropy(target: Target, x: Layout) -> Launch:
    """The launch for logits (..., classes) that are not empty.

    It is given the five results, the record of faults, x, the targets, the weight, the ignored
    target and the smoothing.
    """
    classes, (shape, strides) = x.shape[-1], row_axes(x)
    rows = x.size // classes
    is_dense = x.strides[-1] == 1 and (x.aligned or target.serial)
    width = VECTOR_BYTES // x.itemsize if is_dense else 1
    if target.serial or (strides[-1] == 1 and rows >= classes):
        lanes = 1  # adjacent threads read adjacent rows
    else:
        lanes = next((n for n in (8, target.wave) if classes <= n * width * _PACKS), _BLOCK)
    threads = target.block_threads(_BLOCK)
    return Launch(
        _kernel(x.dtype, threads, lanes, width),
        (grid_size(target, ceil_div(rows, threads // lanes)), 1, 1),
        {
            "rows": rows,
            "inner": shape[-1],
            "outer_stride": strides[0],
            "inner_stride": strides[-1],
            "class_stride": x.strides[-1],
            "classes": classes,
        },
        x.nbytes,
    )


@functools.lru_cache(maxsize=64)
def _kernel(dtype: DType, threads: int, lanes: int, width: int) -> Kernel:
    item, real = C_TYPES[dtype], C_TYPES[dtypes.widened(dtype)]
    return Kernel(
        name=f"cross_entropy_{item}",
        family="nn/cross_entropy.hip",
        params=parse_params(
            f"{real}* losses, {real}* shares, {real}* greatest, {real}* log_sums, i32* picked, "
            f"i64* faults, const {item}* x, const i64* targets, const {real}* weight, i64 ignored, "
            f"{real} smoothing, i64 rows, i64 inner, i64 outer_stride, i64 inner_stride, "
            "i64 class_stride, i32 classes"
        ),
        body=(
            f"cross_entropy::measure_rows<{threads}, {lanes}, {width}, {item}, {real}>(\n"
            "      {losses, shares, greatest, log_sums, picked}, faults,\n"
            "      {x, rows, inner, outer_stride, inner_stride, class_stride, classes},\n"
            "      targets, weight, ignored, smoothing);"
        ),
        threads=threads,
        cooperative=lanes > 1,
        expects=frozenset({"wide_loads"} if width > 1 else ()),
    )
