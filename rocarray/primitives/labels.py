"""Numbering the connected parts of an array of bools."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target
from rocarray.primitives import edges
from rocarray.primitives.scan import SCAN

_THREADS = 256
#: `LabelStage` in the kernel.
_PACK, _LINK, _FIND_ROOTS, _NUMBER, _PAINT = range(5)


def _result(x: Layout, structure: Any) -> tuple[Layout, Layout]:
    index = edges.index_dtype(x.size)
    return layout_of(index, x.shape), layout_of(index, ())


def _lower(out: ROCArray, total: ROCArray, x: ROCArray, structure: Any) -> None:
    name, device, index = "label", x._device, out.dtype
    *leading, width = x.shape
    rows = x.size // width
    earlier = np.argwhere(structure)[: np.count_nonzero(structure.flat[: structure.size // 2])] - 1
    across = earlier[earlier[:, :-1].any(axis=1)]
    along = 2**32 - 1 if len(across) < len(earlier) else 0
    table = edges.constant(name, np.array([*leading, *across.flat, 0], index), device)
    parents = storage.new_array(name, device, index, (x.size,))
    words, counts = (
        storage.new_array(name, device, dtype, (rows * ceil_div(width, 32),))
        for dtype in (dtypes.uint32, index)
    )
    x = evaluation.contiguous(name, x)
    for stage in range(_PAINT + 1):
        if stage == _NUMBER:
            counts = bind(SCAN, (counts,), "sum", 0, index)
        plan = planned(device, _plan, rows, width, stage == _PAINT)
        numbers = (stage, len(leading), len(across), along)
        launch(plan, (x, table), (out, parents, words, counts), *numbers)
    evaluation.store(name, total, storage.view(counts, (), (), counts.size - 1))


#: `bind(LABEL, [x], structure)` gives the labels, and how many there are. x holds bools, and has
#: an axis and an element. `structure` is a symmetric NumPy array of bools, 3 long on each axis.
LABEL = Primitive("label", _result, _lower)


def _plan(target: Target, rows: int, width: int, paints: bool) -> Launch:
    index, row_words = edges.index_dtype(rows * width), ceil_div(width, 32)
    threads = 1 if target.serial else _THREADS
    divisors = edges.packed([edges.divisor(width), edges.divisor(row_words)], index)
    return Launch(
        _kernel(index, threads),
        (grid_size(target, ceil_div(rows * (width if paints else row_words), threads)), 1, 1),
        {"rows": rows, "divisors": divisors},
        rows * (width if paints else row_words) * index.itemsize,
    )


@functools.lru_cache(maxsize=8)
def _kernel(dtype: DType, threads: int) -> Kernel:
    """One kernel runs all the stages, so that one compile serves."""
    index = C_TYPES[dtype]
    params = parse_params(
        f"{index}* out, {index}* parents, u32* words, {index}* counts, const b8* x, "
        f"const {index}* table, i32 stage, i32 axes, i32 neighbours, u32 along, {index} rows"
    )
    body = (
        f"labels<{threads}>(out, parents, words, counts, x, table, LabelStage(stage), rows, axes, "
        f"neighbours, along, bit_cast<Pack<Divisor<{index}>, 2>>(divisors));"
    )
    params = (*params, edges.words("divisors", 6 * dtype.itemsize))
    return Kernel("label", "scipy/labels.hip", params, body, threads)
