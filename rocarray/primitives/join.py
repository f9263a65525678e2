"""New arrays made of whole pieces of others. Small pieces of a dtype share launches."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from rocarray.compiler.indexing import next_power_of_two
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Form, Move
from rocarray.core.launch import Plan, launch, once, planned
from rocarray.core.policy import LARGE
from rocarray.core.primitive import Primitive, bind
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, Shape, Strides, dense_strides, layout_of
from rocarray.ir.order import copy_order, joined_order, ordered_layout
from rocarray.primitives.join_plan import SLOTS, Region, plan_join, plan_rows, row_words
from rocarray.primitives.lookup import (
    FormBuilder,
    Lookup,
    can_fill,
    can_look_up,
    counters,
    once_met_again,
    table_of,
)
from rocarray.runtime import profiling
from rocarray.runtime.device import Device
from rocarray.runtime.tracing import is_followed, traces

#: An axis, and by how much it is rolled: more than 0, and less than its size.
Shifts: TypeAlias = tuple[tuple[int, int], ...]
#: Each axis that is rolled doubles the pieces, so more axes than this take another pass.
_AXES_A_PASS = 6
#: The most pieces that a lookup chooses among.
_FEW_PIECES = 4
#: Runs this long are written about as fast as a dense array is.
_RUN_BYTES = 32


class Joint(NamedTuple):
    """How arrays are joined."""

    #: What errors call the operation.
    operation: str
    dtype: DType
    #: Counted from the front. For None the arrays are flattened.
    axis: int | None
    #: Whether that axis is a new one.
    stacks: bool = False


def _without(values: Strides, axis: int) -> Strides:
    return values[:axis] + values[axis + 1 :]


def _with(values: Strides, axis: int, value: int) -> Strides:
    return (*values[:axis], value, *values[axis:])


@functools.lru_cache(maxsize=256)
def _joined(joint: Joint, pieces: tuple[Layout, ...]) -> Layout:
    operation, dtype, axis, stacks = joint
    if axis is None:
        return layout_of(dtype, (sum([x.size for x in pieces]),))
    first, total, is_row_major = pieces[0].shape, 0, True
    others = first if stacks else _without(first, axis)
    for place, x in enumerate(pieces):
        shape = x.shape
        if shape != first and (
            stacks or len(shape) != len(first) or _without(shape, axis) != others
        ):
            rule = "all must have the same" if stacks else f"they may differ only along axis {axis}"
            raise ValueError(
                f"{operation}: array 0 has shape {first} and array {place} has {shape}; {rule}"
            )
        total += 1 if stacks else shape[axis]
        if not (x.contiguous and x.size):
            is_row_major = False
    if is_row_major or not others:
        return layout_of(dtype, _with(others, axis, total))
    if stacks:
        layers = [(_with(first, axis, 1), _with(x.strides, axis, 0)) for x in pieces]
    else:
        layers = [(x.shape, x.strides) for x in pieces]
    return ordered_layout(dtype, _with(others, axis, total), joined_order(layers))


def _regions(joint: Joint, result: Layout, pieces: Sequence[Layout]) -> list[Region]:
    """Where each array goes in the result."""
    axis, strides = joint.axis, result.strides
    if axis is None:
        starts = itertools.accumulate([x.size for x in pieces], initial=0)
        return list(map(Region, starts, [dense_strides(x.shape) for x in pieces]))
    if joint.stacks:
        inner = _without(strides, axis)
        return [Region(place * strides[axis], inner) for place in range(len(pieces))]
    starts = itertools.accumulate([x.shape[axis] for x in pieces[:-1]], initial=0)
    return [Region(start * strides[axis], strides) for start in starts]


class _Copies(NamedTuple):
    #: Each shared launch, with what picks its arrays from all of them.
    batches: list[tuple[Plan, Callable[..., Any]]]
    alone: list[tuple[int, Region]]


def _copies(
    device: Device,
    dtype: DType,
    pieces: Sequence[Layout],
    regions: Sequence[Region],
    computed: Sequence[int] = (),
) -> _Copies:
    batches, alone = plan_join(device.target, dtype, pieces, regions, computed)
    every = tuple(range(len(pieces)))
    return _Copies(
        [
            (device.prepare(each), tuple if places == every else operator.itemgetter(*places))
            for each, places in batches
        ],
        [(place, regions[place]) for place in alone],
    )


def _joining_copies(
    device: Device, joint: Joint, pieces: tuple[Layout, ...], computed: tuple[int, ...] = ()
) -> _Copies:
    regions = _regions(joint, _joined(joint, pieces), pieces)
    return _copies(device, joint.dtype, pieces, regions, computed)


def _is_worth_computing_in_place(x: ROCArray, joint: Joint) -> bool:
    """Whether a piece is a large value that is not stored, and fills long runs of the result."""
    job = x._buffer.job
    if job is None or not job.is_large or job.map_shape is None or job.result.size != x.size:
        return False
    return math.prod(x.shape[joint.axis :]) * joint.dtype.itemsize >= _RUN_BYTES


def _fill(operation: str, out: ROCArray, arrays: Sequence[ROCArray], copies: _Copies) -> None:
    for plan, pick in copies.batches:
        launch(plan, pick(arrays), (out,))
    for place, (offset, strides) in copies.alone:
        x = arrays[place]
        evaluation.store(operation, storage.view(out, x.shape, strides, offset), x)


class _Joining(NamedTuple):
    """A join of given layouts. It has `copies` if those do not depend on the arrays' state."""

    primitive: Primitive
    joint: Joint
    pieces: tuple[Layout, ...]
    result: Layout
    copies: _Copies | None

    def bound(self, arrays: Sequence[ROCArray]) -> ROCArray:
        result: ROCArray = bind(self.primitive, arrays, self)
        return result


def joining(joint: Joint, pieces: tuple[Layout, ...], copies: _Copies | None = None) -> _Joining:
    return _Joining(JOIN.named(joint.operation), joint, pieces, _joined(joint, pieces), copies)


def _join(out: ROCArray, *given: Any) -> None:
    device, arrays, (_, joint, pieces, _, known) = out._device, given[:-1], given[-1]
    if known:
        _fill(joint.operation, out, arrays, known)
    elif out._layout.size >= device.small_size or not _are_rows(out._layout, joint, pieces):
        computed: tuple[int, ...] = ()
        may_wait = out._layout.size >= device.small_size and device.current.queue.deferred
        if may_wait and [x for x in arrays if x._arguments is None and x._memory.job is not None]:
            worth = map(_is_worth_computing_in_place, arrays, itertools.repeat(joint))
            computed = tuple(itertools.compress(itertools.count(), worth))
        _fill(joint.operation, out, arrays, once(device, _joining_copies, joint, pieces, computed))
    elif copies := once_met_again(device, _joining_copies, joint, pieces):
        _fill(joint.operation, out, arrays, copies)
    else:
        _join_rows(out, arrays, math.prod(out._layout.shape[: joint.axis or 0]))


def _are_rows(result: Layout, joint: Joint, pieces: Sequence[Layout]) -> bool:
    for x in pieces:
        if not (x.contiguous and x.size and x.dtype is joint.dtype):
            return False
    return result.contiguous


def _join_rows(out: ROCArray, arrays: Sequence[ROCArray], rows: int) -> None:
    """Join row-major arrays that each give a part of every row, with no plan for their sizes."""
    device, layout, offset = out._device, out._layout, 0
    for first in range(0, len(arrays), SLOTS):
        batch = arrays[first : first + SLOTS]
        sizes = [x._layout.size for x in batch]
        # A profile reports the bytes of a plan.
        most = layout.size // len(arrays) if profiling.active else next_power_of_two(max(sizes))
        plan = planned(device, plan_rows, layout.dtype, len(batch), most)
        words = row_words(sizes, rows, layout.size // rows, offset)
        launch(plan, (*batch, *[None] * (SLOTS - len(batch))), (out,), *words)
        offset += sum(sizes) // rows


#: `bind(JOIN, arrays, joining(...))`: `concat` and `stack`.
JOIN = Primitive("concat", operator.attrgetter("result"), _join, takes_layouts=False)


def join(arrays: Sequence[ROCArray], joint: Joint, pieces: tuple[Layout, ...]) -> ROCArray:
    """`JOIN`, which for a few pieces of one dtype is deferred."""
    is_few = len(arrays) <= _FEW_PIECES and not (traces and any(map(is_followed, arrays)))
    if is_few and not [
        x for x in arrays if x._buffer.job is not None and _is_worth_computing_in_place(x, joint)
    ]:
        device = arrays[0]._device
        prepare = once_met_again if pieces[0].size < device.small_size else once
        if found := prepare(device, _joining_lookup, joint, pieces):
            return found.bound(arrays)
    return joining(joint, pieces).bound(arrays)


def join_if_known(operation: str, arrays: Sequence[Any], axis: object) -> ROCArray | None:
    """The short way to concat or stack small arrays, unchecked, whose layouts have been met."""
    if type(arrays) not in (list, tuple) or not arrays or type(axis) is not int or traces:
        return None
    device = getattr(arrays[0], "_device", None)
    pieces = tuple([x._layout for x in arrays if type(x) is ROCArray and x._device is device])
    if device is None or len(pieces) < len(arrays):
        return None
    found = once_met_again(device, _known_join, operation, axis, pieces)
    return found.bound(arrays) if found else None


def _known_join(
    device: Device, operation: str, axis: int, pieces: tuple[Layout, ...]
) -> Lookup | _Joining | Literal[False]:
    dtype, stacks = pieces[0].dtype, operation == "stack"
    ndim, sizes = pieces[0].ndim + stacks, [x.size for x in pieces]
    if not -ndim <= axis < ndim or any(x.dtype != dtype for x in pieces):
        return False
    joint = Joint(operation, dtype, axis % ndim, stacks)
    if len(pieces) <= _FEW_PIECES:
        return sum(sizes) < device.small_size and _joining_lookup(device, joint, pieces)
    if max(sizes) >= LARGE[device.target.serial]:  # it may be worth computing in place
        return False
    return joining(joint, pieces, once(device, _joining_copies, joint, pieces, ()))


def _joining_lookup(
    device: Device, joint: Joint, pieces: tuple[Layout, ...]
) -> Lookup | Literal[False]:
    operation, dtype, axis, stacks = joint
    numbers: list[int] = []
    for x in pieces:
        if axis is None or x.dtype != dtype or not can_look_up(x):
            return False
        numbers += x.steps
    result = _joined(joint, pieces)
    if axis is None or not (can_fill(device, result)):
        return False
    if not stacks:
        numbers[:0] = itertools.accumulate([x.shape[axis] for x in pieces[:-1]])
    form = _joining_form(dtype, len(pieces), counters(result.shape), axis, stacks)
    job = Move(operation, device, form, result)
    if job.is_large:
        if plan_join(device.target, dtype, pieces, _regions(joint, result, pieces))[1]:
            return False
        job.alone = functools.partial(_run_batch, device, joint, pieces)
    return Lookup(job, tuple(map(table_of, pieces)), tuple(numbers))


def _run_batch(
    device: Device, joint: Joint, pieces: tuple[Layout, ...], out: int, *arrays: int
) -> None:
    ((plan, pick),) = once(device, _joining_copies, joint, pieces).batches
    plan(out, *pick(arrays))


@functools.lru_cache(maxsize=1024)
def _joining_form(
    dtype: DType, count: int, counted: tuple[bool, ...], axis: int, stacks: bool
) -> Form:
    """Its numbers are where each later piece starts, unless it stacks, and then their strides."""
    builder = FormBuilder(dtype, count, counted)
    places = [builder.coordinate(each) for each in range(len(counted))]
    along = places[axis]
    starts = ["0", *(str(n) if stacks else builder.number() for n in range(1, count))]
    code = ""
    for piece, start in enumerate(starts):
        inside = [] if stacks else [f"({along} - {start})"]
        pointer = (
            f"x{piece + 1} + ({builder.offset([*places[:axis], *inside, *places[axis + 1 :]])})"
        )
        code = f"{along} >= {start} ? {pointer} : {code}" if code else pointer
    return builder.form("stack" if stacks else "concat", f"*({code})")


def _rolled(x: Layout, _shifts: Shifts) -> Layout:
    return ordered_layout(x.dtype, x.shape, copy_order(x))


def _roll(out: ROCArray, x: ROCArray, shifts: Shifts) -> None:
    if len(shifts) > _AXES_A_PASS:
        x = bind(ROLL, (x,), shifts[_AXES_A_PASS:])
    strides, steps = out._layout.strides, x._layout.strides
    # For each piece: its shape, and where it starts in x and in the result.
    parts: list[tuple[Shape, int, int]] = [(x.shape, 0, 0)]
    for axis, shift in shifts[:_AXES_A_PASS]:
        kept = x.shape[axis] - shift
        ends = ((shift, kept * steps[axis], 0), (kept, 0, shift * strides[axis]))
        parts = [
            (_with(_without(shape, axis), axis, length), source + skipped, offset + moved)
            for shape, source, offset in parts
            for length, skipped, moved in ends
        ]
    arrays = [storage.view(x, shape, steps, source) for shape, source, _ in parts]
    pieces = tuple([each._layout for each in arrays])
    regions = tuple([Region(offset, strides) for _, _, offset in parts])
    _fill("roll", out, arrays, once(x._device, _copies, x.dtype, pieces, regions))


#: `bind(ROLL, [x], shifts)`.
ROLL = Primitive("roll", _rolled, _roll)
