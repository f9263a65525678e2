"""Planning an expression that holds reductions along rows: how array/rows.hip shares out the work.

The elements of a row meet in the order that compiler/reduce.py gives them, so one kernel gives the
bits that the reductions and maps would give one by one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, Space, ceil_div
from rocarray.compiler.reduce import Reducer, order_of
from rocarray.compiler.row_source import Team, Variant, row_kernel
from rocarray.compiler.source import Access, access_of, operand_names, result_names
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import SCALAR, Expr, Formula, Node
from rocarray.ir.kernel import Launch
from rocarray.ir.layout import VECTOR_BYTES, Shape, Strides, collapse
from rocarray.ir.target import Target

_THREADS = 256
#: The numbers of packs that a thread may hold. Rows of nearly the same length share a kernel.
_SHARES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
#: On the plain cpu, rows of shorter packs, or of only one, are no faster in one kernel.
_LEAST_SERIAL_WIDTH = 16
#: Memory is written in sectors of this many bytes.
_SECTOR_BYTES = 32
#: The shared memory that a block may gather its results in.
_TILE_BYTES = 32768


class RowOrder(NamedTuple):
    """How the elements of each row meet. See `common_order`."""

    #: The reduced axes and the kept ones, slowest first, without those of size 1.
    axes: tuple[int, ...]
    kept: tuple[int, ...]
    width: int
    lanes: int
    #: Whether another width or number of lanes could change the result.
    matters: bool


def reduced(expr: Expr, reducer: Reducer) -> Expr:
    """`expr`, a SCALAR node for the divisor, and then the reduction of expr's value."""
    is_double = dtypes.real_of(reducer.accumulator) == dtypes.float64
    divisor = Node(SCALAR, dtypes.float64 if is_double else dtypes.float32)
    formula = Formula(reducer.name, reducer.struct, accumulator=reducer.accumulator)
    return (*expr, divisor, Node(formula, reducer.result, (len(expr) - 1, len(expr))))


def row_order(
    target: Target,
    reducer: Reducer,
    dtype: DType,
    shape: Shape,
    axes: Sequence[int],
    guide: Strides,
) -> RowOrder | None:
    """The order of a reduction of `dtype` elements, or None if it needs a kernel of its own.

    The other arguments are those of `plan_reduction`.
    """
    if math.prod(shape) < indexing.SMALL:
        return None
    order = order_of(target, reducer, dtype, shape, axes, guide, (0,) * len(shape))
    is_dense = order.row == math.prod(shape[axis] for axis in order.reduced) > 1
    if order.by_columns or not is_dense or not order.kept or order.split.splits > 1:
        return None
    if target.serial and not _LEAST_SERIAL_WIDTH <= order.width < order.row:
        return None
    rounds = dtypes.kind(reducer.accumulator) in "fc" and not reducer.finds_place
    return RowOrder(tuple(order.reduced), tuple(order.kept), order.width, order.split.lanes, rounds)


def common_order(first: RowOrder, second: RowOrder) -> RowOrder | None:
    """The order in which two reductions of one shape can share a kernel, if there is one."""
    if first.axes != second.axes:
        return None
    if first.matters and second.matters:
        return first if (first.width, first.lanes) == (second.width, second.lanes) else None
    return min(first, second, key=lambda order: (not order.matters, order.width))


def plan_rows(
    target: Target,
    expr: Expr,
    results: Sequence[int],
    shape: Shape,
    order: RowOrder,
    outputs: Sequence[Operand],
    inputs: Sequence[Operand],
) -> Launch | None:
    """The launch that stores the nodes `results`, or None if one lies otherwise than the rows.

    Operands have strides along all of `shape`: a result with one value a row has 0 along the
    reduced axes. A result may lie exactly over an input. Per call: the results, the arrays, the
    scalars.
    """
    operands, width = [*outputs, *inputs], order.width
    strides = [each.strides for each in operands]
    length = math.prod(shape[axis] for axis in order.axes)
    rows = math.prod(shape) // length
    packed_shape, packed = collapse(shape, strides, order.axes)
    other_shape, other = collapse(shape, strides, order.kept)

    if order.lanes > 1 and any(abs(each[-1]) > 1 for each in packed[: len(outputs)]):
        return None  # a map of its own would transpose it, and fill whole sectors

    element_shape: Shape = ()
    element_strides, scattered = packed, [False] * len(operands)
    if len(packed_shape) > 1 and packed_shape[-1] % width:
        alone = [collapse(shape, [each], order.axes) for each in strides]
        scattered = [len(own_shape) > 1 for own_shape, _ in alone]
        if any(scattered[: len(outputs)]):
            return None
        element_shape, packed_shape, packed = packed_shape, (length,), [own[0] for _, own in alone]

    def access(place: int) -> Access:
        if scattered[place]:
            return "scattered"
        *outer, inner = packed[place]
        return access_of(target, operands[place], inner, (*outer, *other[place]), width)

    accesses = tuple(map(access, range(len(operands))))
    extents = (*packed_shape[:-1], ceil_div(packed_shape[-1], width))
    packs = math.prod(extents)
    team = _team(target, order, packs, ragged=length % width != 0)

    tiled, room = [], 0 if target.serial else _TILE_BYTES
    for place, out in enumerate(outputs):
        is_dense = collapse(shape, [out.strides], (*order.kept, *order.axes))[1] == [(1,)]
        moved = min(width * out.itemsize, VECTOR_BYTES) if accesses[place] == "vector" else 0
        is_whole = moved == width * out.itemsize and moved * team.lanes >= _SECTOR_BYTES
        needed = team.threads * width * out.itemsize * (team.held if team.lanes < 32 else 1)
        if is_dense and not is_whole and packs > 1 and needed <= room:
            tiled.append(place)
            room -= needed

    spaces = Space("p", len(extents)), Space("q", len(other_shape)), Space("s", len(element_shape))
    names = [*result_names(len(outputs)), *operand_names(expr)]
    in_rows = {name: packed[i] for i, name in enumerate(names) if not scattered[i]}
    one_by_one = {name: element_strides[i] for i, name in enumerate(names) if scattered[i]}
    constants = {
        **spaces[0].constants(extents, in_rows),
        **spaces[1].constants(other_shape, dict(zip(names, other, strict=True))),
        **spaces[2].constants(element_shape, one_by_one),
        "row_length": packed_shape[-1],
        "length": length,
        "rows": rows,
        "packs": packs,
        "zero": 0,
    }
    index = indexing.index_type(shape, operands)
    per_row = tuple(not any(each[axis] for axis in order.axes) for each in strides)
    variant = Variant(expr, tuple(results), index, team, spaces, accesses, per_row, tuple(tiled))
    blocks = ceil_div(rows, team.threads // team.lanes)
    # A row has more elements than lanes, so 32-bit indices need under 2^31 threads.
    covered = index == "i32" and not target.serial
    grid = (blocks if covered else indexing.grid_size(target, blocks), 1, 1)
    kernel = row_kernel(variant, target.vector_math)
    return Launch(kernel, grid, constants, indexing.moved_bytes(shape, operands))


def _team(target: Target, order: RowOrder, packs: int, *, ragged: bool) -> Team:
    if target.serial:
        return Team(order.width, 1, 1, next(n for n in (64, 512) if packs <= n), 0, ragged)
    steps = ceil_div(packs, order.lanes)
    held = next((share for share in _SHARES if steps <= share), 0)
    sure = max((share for share in _SHARES if share < held), default=0)
    threads = _THREADS if order.lanes <= target.wave else order.lanes
    return Team(order.width, threads, order.lanes, held, sure, ragged)
