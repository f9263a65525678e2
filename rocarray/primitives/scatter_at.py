"""`add.at` and its kin: updating an array once for each time that indices name a place.

Which of three ways is taken depends on layouts alone, and each gives the same bits on every run.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from rocarray.compiler import indexing
from rocarray.compiler.indexing import ceil_div
from rocarray.compiler.source import stored_type
from rocarray.compiler.walk import Walk, covering_count, index_type_of, plan_walk
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.core.terms import Scalar, Term, Value, cast
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.expr import Formula
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import (
    Shape,
    Strides,
    broadcast_strides,
    collapse,
    dense_strides,
    layout_of,
)
from rocarray.ir.target import Target
from rocarray.primitives.elementwise import OPS, Op
from rocarray.primitives.gather import Followed, check_only
from rocarray.primitives.gather_plan import THREADS, Selected, span
from rocarray.primitives.histogram import HISTOGRAM
from rocarray.primitives.picks import describe
from rocarray.primitives.sort import ARGSORT

#: RUN_BITS in the kernel.
_RUN_BITS = 5
#: The most blocks of the highest level, and so about the most steps that one thread takes.
_MOST_BLOCKS = 256
#: From this many indices, and one for each of these many elements of x, a table of totals pays.
_TABLE_PLACES, _TABLE_ELEMENTS = 4096, 2
_EXTREMES = ("maximum", "minimum", "fmax", "fmin")
_SUMS = ("add", "subtract")
#: An element changes unless its total is 0 or an index was bad.
_UPDATED = Formula("where", "x1 != 0 && x2 == 0 ? x3 : x4", raw=True)


class _Rows(NamedTuple):
    """What one place stands for: the axes that no array indexes."""

    shape: Shape
    x: Strides
    values: Strides
    #: The stride of the values from one place to the next.
    step: int


def _lower(x: ROCArray, values: ROCArray, *given: Any) -> None:
    *indices, picks, op = given
    described = describe(picks, x._layout, *[each._layout for each in indices])
    if not (described.result.size and x.size):
        return check_only(picks, x, indices)
    selected, kind = described.exact.selected(), dtypes.kind(values.dtype)
    steps = broadcast_strides(values._layout, selected.shape)
    is_dense = described.places >= max(_TABLE_PLACES, x.size // _TABLE_ELEMENTS)
    can_total = kind == "f" or (kind in "iu" and not any(steps))
    if op.name in _SUMS and is_dense and can_total and len(indices) == x.ndim:
        dense = describe(picks, layout_of(x.dtype, x.shape), *described.exact.indices)
        return _add_totals(op, x, values, Followed(dense, indices))
    followed = Followed(described, indices)
    offsets = followed.locate(dtypes.int32 if span(selected.axes) < 2**31 else dtypes.int64)
    values, rows = _in_rows(picks.operation, x, values, selected)
    any_order = op.name in _EXTREMES or (
        kind != "f" and op.name in (*_SUMS, "bitwise_and", "bitwise_or")
    )
    if any_order and x.dtype == values.dtype and x.itemsize >= 4 and kind != "c":
        row = math.prod(rows.shape)
        given = (op, x.dtype, None, offsets.dtype, rows, covering_count(offsets.size, row))
        plan = planned(x._device, _plan, *given)
        launch(plan, (values, offsets, followed.record), (x,), offsets.size * row)
    else:
        _update_runs(op, x, values, rows, offsets, followed)
    return followed.check()


#: `bind(SCATTER_AT, [x, values, *indices], picks, op)`. The values broadcast to what `GATHER` would
#: give, and have the dtype to compute in, which is no half precision. `op` is associative, or
#: `subtract`. After a bad index nothing has changed.
SCATTER_AT = Primitive("at", lambda *_given: (), _lower, writes=(0,))


def _add_totals(op: Op, x: ROCArray, values: ROCArray, followed: Followed) -> None:
    """Sum the values of each element of x as a histogram does, or count them if all are one."""
    operation, dtype, shape = followed.operation, values.dtype, followed.described.result.shape
    places = followed.locate(
        next(
            each
            for each in (dtypes.uint16, dtypes.int32, dtypes.int64)
            if x.size - 1 in dtypes.integer_range(each)
        )
    )
    steps, weights = broadcast_strides(values._layout, shape), None
    if any(steps):
        spread = evaluation.contiguous(operation, storage.view(values, shape, steps))
        weights = storage.view(spread, places.shape, (1,))
    found = bind(HISTOGRAM.named(operation), (places, None, weights), x.size)
    found = storage.view(found, x.shape, dense_strides(x.shape))
    total: Value = found
    if weights is None:
        factors = (cast(found, dtype), storage.view(values, (), ()))
        total = Term(OPS["multiply"].formula(dtype), dtype, factors)
    new = cast(Term(op.formula(dtype), dtype, (cast(x, dtype), total)), x.dtype)
    fault = (
        Scalar(0, dtypes.int64)
        if followed.record is None
        else storage.view(followed.record, (), ())
    )
    evaluation.store(operation, x, Term(_UPDATED, x.dtype, (found, fault, new, x)))
    followed.check()


def _in_rows(
    operation: str, x: ROCArray, values: ROCArray, selected: Selected
) -> tuple[ROCArray, _Rows]:
    """The values, copied if they overlap x or one stride does not lead through their places."""
    _, shape, strides, _, first, last = selected
    if storage.may_overlap(x, values):
        values = evaluation.copy(values, operation)
    steps = broadcast_strides(values._layout, shape)
    if len(collapse(shape, [steps], range(first, last))[0]) > 1:
        values = evaluation.copy(storage.view(values, shape, steps), operation)
        steps = values._layout.strides
    _, ((step,),) = collapse(shape, [steps], range(first, last))
    extents, across, along = (each[:first] + each[last:] for each in (shape, strides, steps))
    return values, _Rows(extents, across, along, step)


def _update_runs(
    op: Op, x: ROCArray, values: ROCArray, rows: _Rows, offsets: ROCArray, followed: Followed
) -> None:
    operation, device = followed.operation, x._device
    count, row, levels = offsets.size, math.prod(rows.shape), 0
    while count >> _RUN_BITS * levels > _MOST_BLOCKS:
        levels += 1
    blocks = sum((count >> _RUN_BITS * level) + 1 for level in range(1, levels + 1))
    heads = storage.new_array(operation, device, values.dtype, (blocks, row)) if levels else None
    order = bind(ARGSORT.named(operation), (offsets,), False)
    for filled in range(levels + 1):
        is_last = filled == levels
        places = count if is_last else ceil_div(count, 1 << _RUN_BITS * (filled + 1))
        given = (op, x.dtype, values.dtype, offsets.dtype, rows, covering_count(places, row))
        reads, writes = (values, offsets, order, followed.record), (x if is_last else None, heads)
        launch(planned(device, _plan, *given), reads, writes, places * row, count, filled)


def _plan(
    target: Target, op: Op, x: DType, runs: DType | None, offset: DType, rows: _Rows, places: int
) -> Launch:
    """`update_runs` for values of the dtype `runs`, or for None `update_each`."""
    shape, row = (places, *rows.shape), math.prod(rows.shape)
    operands = {
        "place": (1, *(0 for _ in rows.shape)),
        "column": (0, *dense_strides(rows.shape)),
        "x": (0, *rows.x),
        "values": (0, *rows.values),
    }
    index, size = index_type_of(*((shape, each) for each in operands.values())), places * row
    walk, constants = plan_walk(index, shape, operands, small=size < indexing.SMALL)
    kernel = _kernel(op, x, runs, offset, walk, target.block_threads(THREADS))
    grid = (indexing.grid_size(target, ceil_div(size, kernel.threads)), 1, 1)
    nbytes = size * 3 * x.itemsize + places * offset.itemsize
    return Launch(kernel, grid, constants | {"step": rows.step, "row": row}, nbytes)


@functools.lru_cache(maxsize=1024)
def _kernel(
    op: Op, x: DType, runs: DType | None, offset: DType, walk: Walk, threads: int
) -> Kernel:
    dtype = x if runs is None else runs
    update, combine = op.formula(dtype), (OPS["add"] if op.name in _SUMS else op).formula(dtype)
    wide, size = C_TYPES[dtype], f"const i64* faults, {walk.index_type} size"
    shared = f"const {stored_type(dtype)}* values, const {C_TYPES[offset]}* offsets"
    if runs is None:
        function, params = "update_each", parse_params(f"{wide}* x, {shared}, {size}, i64 step")
    else:
        function, params = (
            "update_runs",
            parse_params(
                f"{stored_type(x)}* x, {wide}* heads, {shared}, const i64* order, {size}, "
                "i64 count, i32 levels, i64 step, i64 row"
            ),
        )
    methods = "".join(
        f"  static RA_DEVICE T {name}(T x1, T x2) {{ return cast<T>({formula.code}); }}\n"
        for name, formula in (("combine", combine), ("update", update))
    )
    headers = ("complex.h" if dtypes.kind(dtype) == "c" else None, update.header)
    names = ", ".join(param.name for param in params)
    return Kernel(
        name=f"{op.name}_at_{C_TYPES[x]}",
        family="array/scatter_at.hip",
        params=(*params, *walk.params()),
        body=f"{function}<{threads}, Functions>({names}, {walk.instance()});",
        threads=threads,
        declarations=f'static_assert(RUN_BITS == {_RUN_BITS}, "the planner counts other blocks");\n'
        f"struct Functions {{\n  using T = {wide};\n"
        f"  static constexpr bool ADDS = {int(op.name in _SUMS)};\n{methods}}};\n"
        + walk.declaration(),
        headers=tuple(filter(None, headers)),
    )
