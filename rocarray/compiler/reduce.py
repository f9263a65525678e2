"""Planning a reduction of an expression: how array/reduce.hip shares out the work.

The order in which elements meet depends on the target, the shape and the guide layout alone, not on
the inputs' strides or the GPU's size. So results repeat bit for bit, fused or not.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, Space, ceil_div, next_power_of_two
from rocarray.compiler.source import (
    Access,
    SourceBuilder,
    access_of,
    add_pack_loads,
    kernel_name,
    operand_names,
)
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.expr import POSITION, Expr, Node, operations
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import VECTOR_BYTES, Shape, Strides, axis_order, collapse, dense_strides
from rocarray.ir.target import MAX_GRID, Target

_THREADS = 256
#: Enough blocks to fill the largest GPU several times, so that the last ones hardly matter.
_FULL_GRID = 4096
#: Blocks that go down columns have several results to merge at their end, so they run longer.
_COLUMNS_GRID = 2048
#: With a block each, this many rows keep a GPU's memory busy.
_MANY_ROWS = 256
#: The most elements that one accumulator takes before a split is made, which bounds the error.
_MAX_CHAIN = 512
#: The fewest packs that are worth a thread's share of the merging.
_MIN_STEPS = 16
#: The packs of columns that one block of the plain cpu sweeps across.
_SWEPT_PACKS = 32


class Reducer(NamedTuple):
    """One of the structs of reducers.h, with its types."""

    name: str
    struct: str
    #: The type that elements are converted to and combined in.
    accumulator: DType
    result: DType
    #: Whether the result is a place along the reduced axes.
    finds_place: bool = False

    @property
    def state_bytes(self) -> int:
        """Room for one state. Each kernel asserts that it is enough."""
        return min(32, max(16, 4 * self.accumulator.itemsize))


class ReducePlan(NamedTuple):
    """Per call, `first` takes the result, arrays and scalars, the partial states and the divisor.

    If `merge` exists it follows, without arrays and scalars; otherwise the states are null.
    """

    first: Launch
    merge: Launch | None
    scratch_bytes: int


class _Split(NamedTuple):
    """How the `steps` of each result are shared among lanes and blocks."""

    lanes: int
    groups: int
    splits: int
    span: int


class Order(NamedTuple):
    """All that decides the order in which a reduction's elements meet."""

    by_columns: bool
    #: The axes, slowest first, without those of one element.
    reduced: list[int]
    kept: list[int]
    #: The length of the rows that are cut into packs, and the elements in a pack.
    row: int
    width: int
    split: _Split


def block_threads(target: Target) -> int:
    return target.block_threads(_THREADS)


def merging_lanes(threads: int, splits: int) -> int:
    return min(threads, next_power_of_two(ceil_div(splits, 8)))


def order_of(
    target: Target,
    reducer: Reducer,
    dtype: DType,
    shape: Shape,
    axes: Sequence[int],
    guide: Strides,
    out: Strides,
) -> Order:
    """For a value of `dtype`, and the arguments of `plan_reduction`."""
    order = [axis for axis in axis_order(guide) if shape[axis] != 1]
    reduced, kept = [a for a in order if a in axes], [a for a in order if a not in axes]
    count, results = (math.prod(shape[axis] for axis in each) for each in (reduced, kept))
    threads = block_threads(target)
    if count * results < indexing.SMALL:
        return Order(False, reduced, kept, count, 1, general_split(threads, results, count))
    fastest = next((axis for axis in reversed(order) if guide[axis]), None)
    by_columns = fastest is not None and fastest not in axes
    # Rows are what they would be for the stored value, however its inputs lie.
    fixed = [guide, out, *([row_major_over(shape, axes)] if reducer.finds_place else [])]
    *outer, row = collapse(shape, fixed, kept if by_columns else reduced)[0]
    width = _width(target, dtype, row, by_columns)
    packs = math.prod(outer) * ceil_div(row, width)
    if by_columns:
        split = _split_columns(threads, packs, ceil_div(row, width), count)
    else:
        split = _split_rows(threads, results, packs, width)
    return Order(by_columns, reduced, kept, row, width, split)


def plan_reduction(
    target: Target,
    reducer: Reducer,
    expr: Expr,
    shape: Shape,
    axes: Sequence[int],
    guide: Strides,
    inputs: Sequence[Operand],
    out: Strides,
) -> ReducePlan:
    """The launches for a dense result, and a shape that is not small. general.py has the others.

    `guide` is the strides that the expression's value has, or would have if it were stored. `out`
    is the result's, with 0 along `axes`.
    """
    order = order_of(target, reducer, expr[-1].dtype, shape, axes, guide, out)
    by_columns, reduced_axes, kept_axes, _, width, split = order
    if reducer.finds_place:
        inputs = [Operand(row_major_over(shape, axes), 0), *inputs]
    operands = [*inputs, Operand(out, reducer.result.itemsize)]
    index = indexing.index_type(shape, operands)
    expr = _with_place(expr, index) if reducer.finds_place else expr

    packed_axes, other_axes = (kept_axes, reduced_axes) if by_columns else (reduced_axes, kept_axes)
    strides = [each.strides for each in operands]
    fixed = [guide, strides[-1], *strides[: reducer.finds_place]]
    rows = collapse(shape, fixed, packed_axes)[0]
    packed_shape, packed = collapse(shape, [*strides, guide], packed_axes)
    other_shape, other = collapse(shape, [*strides, guide], other_axes)

    element_shape: Shape = ()
    element_strides, scattered = packed, [False] * len(operands)
    if packed_shape[-1] != rows[-1] and packed_shape[-1] % width:
        # Packs straddle the rows of some inputs, whose elements are then addressed one by one.
        alone = [collapse(shape, [each, *fixed], packed_axes) for each in strides]
        scattered = [own_shape != rows for own_shape, _ in alone]
        element_shape, packed_shape, packed = packed_shape, rows, [own[0] for _, own in alone]

    def access(place: int) -> Access:
        if scattered[place]:
            return "scattered"
        *outer, inner = packed[place]
        return access_of(target, inputs[place], inner, (*outer, *other[place]), width)

    row, accesses = packed_shape[-1], tuple(map(access, range(len(inputs))))
    extents = (*packed_shape[:-1], ceil_div(row, width))
    packs, others = math.prod(extents), math.prod(other_shape)
    results, threads = math.prod(shape[axis] for axis in kept_axes), block_threads(target)

    spaces = Space("p", len(extents)), Space("q", len(other_shape)), Space("s", len(element_shape))
    names = [*operand_names(expr), "out"]
    in_rows = {name: packed[i] for i, name in enumerate(names) if not scattered[i]}
    one_by_one = {name: element_strides[i] for i, name in enumerate(names) if scattered[i]}
    constants = {
        **spaces[0].constants(extents, in_rows),
        **spaces[1].constants(other_shape, dict(zip(names, other, strict=False))),
        **spaces[2].constants(element_shape, one_by_one),
        "row_length": row,
        "results": results,
        "groups": split.groups,
        "packs": packs,
        "steps": others if by_columns else packs,
        "span": split.span,
        "lane_bits": split.lanes.bit_length() - 1,
    }
    # At wave 64 each comparison takes two registers, and `all` holds one for every bool of a pack.
    is_all = reducer.struct == "Min" and reducer.accumulator == dtypes.bool_
    crowded = target.wave == 64 and (len(expr) > 16 or (is_all and width > 8))
    variant = _Variant(
        reducer, expr, index, width, threads, not crowded, by_columns, spaces, accesses
    )
    first = Launch(
        _first_kernel(variant, target.vector_math),
        (indexing.grid_size(target, split.groups), split.splits, 1),
        constants,
        indexing.moved_bytes(shape, operands),
    )
    if split.splits == 1:
        return ReducePlan(first, None, 0)
    merge = plan_merge(target, reducer, index, results, split.splits)
    return ReducePlan(first, merge, merge.nbytes)


def _with_place(expr: Expr, index: str) -> Expr:
    """The place is one more input, a counter; the value stays the last node."""
    shifted = (node._replace(args=tuple(arg + 1 for arg in node.args)) for node in expr)
    return (Node(POSITION, dtypes.int32 if index == "i32" else dtypes.int64), *shifted)


def general_kernel(
    target: Target, reducer: Reducer, expr: Expr, index: str, reduced: int, kept: int
) -> Kernel:
    """The one kernel for all shapes and strides with those numbers of axes."""
    expr = _with_place(expr, index) if reducer.finds_place else expr
    spaces = Space("p", reduced), Space("q", kept), Space("s", 0)
    accesses = tuple[Access, ...]("strided" for _ in operand_names(expr))
    threads = target.block_threads(_THREADS)
    variant = _Variant(reducer, expr, index, 1, threads, False, False, spaces, accesses)
    return _first_kernel(variant, target.vector_math)


@functools.lru_cache(maxsize=4096)
def general_split(threads: int, results: int, count: int) -> _Split:
    return _split_rows(threads, results, count, 1)


def row_major_over(shape: Shape, axes: Sequence[int]) -> Strides:
    """Strides that count through `axes` in row-major order and ignore the others."""
    steps = dict(
        zip(sorted(axes), dense_strides(tuple(shape[a] for a in sorted(axes))), strict=True)
    )
    return tuple(steps.get(axis, 0) for axis in range(len(shape)))


def _width(target: Target, dtype: DType, row: int, by_columns: bool) -> int:
    """The elements in a pack. Short rows get the largest power of two that divides them."""
    if target.serial:
        widest = (128 if by_columns else 64) if row >= 512 else 16
    elif by_columns and row == 3 and dtype.itemsize <= 8:  # as of points in space, and colours
        return row
    else:
        widest = min(VECTOR_BYTES // dtype.itemsize, 8 if by_columns else 16)
    return widest if row >= 4 * widest else math.gcd(row, widest)


def _split_rows(threads: int, rows: int, packs: int, width: int) -> _Split:
    # Four packs or more for each lane repay the merging of lanes, and keep four loads in flight.
    # Between waves it takes eight, which array/rows.hip can still hold in registers.
    lanes = min(threads, next_power_of_two(ceil_div(packs, 4 if packs <= 128 else 8)))
    chain = _MAX_CHAIN if threads == 1 else _MAX_CHAIN // width
    # A second launch costs more than it saves where there are many rows of moderate length.
    whole = threads == 1 or (rows >= _MANY_ROWS and packs <= 4 * _MIN_STEPS * lanes)
    return _split(lanes, ceil_div(rows, threads // lanes), packs, chain, 1 if whole else _FULL_GRID)


def _split_columns(threads: int, packs: int, adjacent: int, steps: int) -> _Split:
    if threads == 1:
        return _split(1, ceil_div(packs, _SWEPT_PACKS), steps, _MAX_CHAIN, 1)
    # Half a kilobyte across keeps reads adjacent; the other threads go down the columns, as far
    # as there are rows for them.
    across = min(32, next_power_of_two(adjacent))
    lanes = max(1, min(threads // across, next_power_of_two(ceil_div(steps, _MIN_STEPS))))
    return _split(lanes, ceil_div(packs, threads // lanes), steps, _MAX_CHAIN, _COLUMNS_GRID)


def _split(lanes: int, groups: int, steps: int, chain: int, blocks: int) -> _Split:
    """Enough splits to keep every chain short, and to reach `blocks` if there is work for them."""
    for_accuracy = ceil_div(steps, lanes * chain)
    for_speed = min(blocks // groups, steps // (lanes * _MIN_STEPS))
    splits = min(max(for_accuracy, for_speed, 1), MAX_GRID[1])
    span = max(1, ceil_div(ceil_div(steps, splits), 4 * lanes)) * 4 * lanes
    return _Split(lanes, groups, max(1, ceil_div(steps, span)), span)


class _Variant(NamedTuple):
    """What the first kernel's source depends on."""

    reducer: Reducer
    expr: Expr
    index_type: str
    width: int
    threads: int
    #: False if it would not pay, or if the expression leaves no registers for it.
    may_unroll: bool
    by_columns: bool
    spaces: tuple[Space, Space, Space]
    accesses: tuple[Access, ...]


def _reducer_alias(reducer: Reducer, index: str) -> str:
    arguments = [C_TYPES[reducer.accumulator], *([index] if reducer.finds_place else [])]
    return (
        f"using Reducer = {reducer.struct}<{', '.join(arguments)}>;\n"
        f'static_assert(sizeof(Reducer::State) <= {reducer.state_bytes}, "scratch is too small");\n'
    )


def _sink_params(reducer: Reducer) -> tuple[Param, ...]:
    divisor = "f64" if dtypes.real_of(reducer.accumulator) == dtypes.float64 else "f32"
    return parse_params(
        f"{C_TYPES[reducer.result]}* out, Reducer::State* partials, {divisor} divisor"
    )


@functools.lru_cache(maxsize=4096)
def _first_kernel(variant: _Variant, vector_math: frozenset[str]) -> Kernel:
    reducer, expr, index, width, threads, may_unroll, by_columns, spaces, accesses = variant
    packed, other, elements = spaces
    builder = SourceBuilder(expr, index, width, vector_math)
    add_pack_loads(builder, packed, other, accesses, elements)
    places = "in.in0" if reducer.finds_place else "splat<WIDTH>(0)"
    builder.method("auto places(const Inputs& in)", [f"return {places};"])
    if by_columns:
        builder.need(packed.stride_names("out"))
        *outer, inner = packed.stride_names("out")
        offset = [*packed.terms("out")[: len(outer)], f"(p{len(outer)} * WIDTH + e) * {inner}"]
        lines = packed.unravel(index, "pack")
    else:
        builder.need(other.stride_names("out"))
        offset, lines = other.terms("out"), other.unravel(index, "other")
    signature = "Index result_place(Index pack, Index other, int e)"
    builder.method(signature, [*lines, f"return {' + '.join(offset)};"])

    # Enough loads in flight to hide their latency, in few registers. It does not change the order.
    loaded = width * sum(
        node.dtype.itemsize
        for access, (_, node) in zip(accesses, builder.inputs(), strict=True)
        if node.formula != POSITION and access != "splat"
    )
    unroll = 4 if width <= 4 and loaded <= 16 and len(expr) <= 8 else 2 if loaded <= 32 else 1
    unroll = unroll if may_unroll and threads > 1 else 1
    if by_columns:
        call = f"reduce_columns<Reducer, {threads}, {unroll}>"
        call = f"sweep_columns<Reducer, {_SWEPT_PACKS}>" if threads == 1 else call
        sizes = "results groups packs steps span"
    else:
        states = width if threads == 1 else 1  # a host vectorizes across separate accumulators
        call = f"reduce_rows<Reducer, {threads}, {unroll}, {states}>"
        sizes = "results groups steps span"
    counts = (*(Param(index, name) for name in sizes.split()), Param("i32", "lane_bits"))
    out, partials, divisor = _sink_params(reducer)
    per_call = builder.per_call()
    constants = [*builder.params()[len(per_call) :], *counts]  # general.py packs rows' by position
    if by_columns:
        # NVRTC loads sizes in aligned pairs. Unless a word follows the divisor, the variance takes
        # two more registers, and a block less fits.
        constants.insert(0, constants.pop())
    sink_value = f"Sink<Reducer, {out.ctype[:-1]}, {divisor.ctype}>{{out, partials, divisor}}"
    wide = any(
        access == "vector" and node.dtype.itemsize * width >= VECTOR_BYTES
        for access, (_, node) in zip(accesses, builder.inputs(), strict=True)
    )
    return Kernel(
        name=kernel_name(expr, reducer.name),
        family="array/reduce.hip",
        params=(out, *per_call, partials, divisor, *constants),
        body=f"{call}({builder.instance()}, {sink_value}, {', '.join(p.name for p in counts)});",
        threads=threads,
        declarations=_reducer_alias(reducer, index) + builder.text(),
        headers=builder.headers(),
        cooperative=threads > 1,
        operations=(*operations(expr), reducer.name),
        expects=frozenset(["wide_loads"] if wide else []),
    )


def plan_merge(target: Target, reducer: Reducer, index: str, results: int, splits: int) -> Launch:
    threads = block_threads(target)
    lanes = merging_lanes(threads, splits)
    groups = ceil_div(results, threads // lanes)
    constants = {
        "results": results,
        "groups": groups,
        "splits": splits,
        "lane_bits": lanes.bit_length() - 1,
    }
    grid = (indexing.grid_size(target, groups), 1, 1)
    kernel = _merge_kernel(reducer, index if reducer.finds_place else "", threads)
    nbytes = reducer.state_bytes * results * splits
    return Launch(kernel, grid, constants, nbytes, is_brief=groups == 1 and splits <= 8 * lanes)


@functools.lru_cache(maxsize=1024)
def _merge_kernel(reducer: Reducer, index: str, threads: int) -> Kernel:
    params = (
        *_sink_params(reducer),
        *parse_params("i64 results, i64 groups, i32 splits, i32 lane_bits"),
    )
    return Kernel(
        name=f"{reducer.name}_merge_{C_TYPES[reducer.accumulator]}",
        family="array/reduce.hip",
        params=params,
        body=f"merge_splits<Reducer, {threads}>({', '.join(param.name for param in params)});",
        threads=threads,
        declarations=_reducer_alias(reducer, index),
        cooperative=threads > 1,
    )
