"""New arrays made of whole pieces of others. Up to 64 small pieces of a dtype share a launch."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once
from rocarray.core.primitive import Primitive, bind
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, Shape, Strides, dense_strides
from rocarray.ir.order import copy_order, joined_order, ordered_layout
from rocarray.primitives.join_plan import Region, plan_join
from rocarray.runtime.device import Device

#: An axis, and by how much it is rolled: more than 0, and less than its size.
Shifts: TypeAlias = tuple[tuple[int, int], ...]
#: Each axis that is rolled doubles the pieces, so more axes than this take another pass.
_AXES_A_PASS = 6


class Joint(NamedTuple):
    """How arrays are joined."""

    #: What errors call the operation.
    operation: str
    dtype: DType
    #: Counted from the front. For None the arrays are flattened.
    axis: int | None
    #: Whether that axis is a new one.
    stacks: bool = False


class _Arrangement(NamedTuple):
    result: Layout
    #: Where each array goes in it.
    regions: tuple[Region, ...]


def _without(values: Strides, axis: int) -> Strides:
    return values[:axis] + values[axis + 1 :]


def _with(values: Strides, axis: int, value: int) -> Strides:
    return (*values[:axis], value, *values[axis:])


@functools.lru_cache(maxsize=256)
def _arranged(joint: Joint, pieces: tuple[Layout, ...]) -> _Arrangement:
    operation, dtype, axis, stacks = joint
    first = pieces[0].shape
    if axis is None:
        *starts, total = itertools.accumulate((x.size for x in pieces), initial=0)
        regions = tuple(map(Region, starts, (dense_strides(x.shape) for x in pieces)))
        return _Arrangement(ordered_layout(dtype, (total,), None), regions)
    for place, x in enumerate(pieces):
        differs = len(x.shape) != len(first) or _without(x.shape, axis) != _without(first, axis)
        if x.shape != first and (stacks or differs):
            rule = "all must have the same" if stacks else f"they may differ only along axis {axis}"
            raise ValueError(
                f"{operation}: array 0 has shape {first} and array {place} has {x.shape}; {rule}"
            )
    if stacks:
        layers = [(_with(first, axis, 1), _with(x.strides, axis, 0)) for x in pieces]
    else:
        layers = [(x.shape, x.strides) for x in pieces]
    *starts, total = itertools.accumulate((shape[axis] for shape, _ in layers), initial=0)
    shape, order = _with(_without(layers[0][0], axis), axis, total), joined_order(layers)
    strides = dense_strides(shape, order)
    inner = _without(strides, axis) if stacks else strides
    regions = tuple([Region(start * strides[axis], inner) for start in starts])
    return _Arrangement(ordered_layout(dtype, shape, order), regions)


class _Copies(NamedTuple):
    #: Each shared launch, with what picks its arrays from all of them.
    batches: list[tuple[Plan, Callable[..., Any]]]
    alone: list[tuple[int, Region]]


def _copies(
    device: Device, dtype: DType, pieces: Sequence[Layout], regions: Sequence[Region]
) -> _Copies:
    batches, alone = plan_join(device.target, dtype, pieces, regions)
    return _Copies(
        [(device.prepare(each), operator.itemgetter(*places)) for each, places in batches],
        [(place, regions[place]) for place in alone],
    )


def _joining_copies(device: Device, joint: Joint, pieces: tuple[Layout, ...]) -> _Copies:
    return _copies(device, joint.dtype, pieces, _arranged(joint, pieces).regions)


def _fill(operation: str, out: ROCArray, arrays: Sequence[ROCArray], copies: _Copies) -> None:
    for plan, pick in copies.batches:
        launch(plan, pick(arrays), (out,))
    for place, (offset, strides) in copies.alone:
        x = arrays[place]
        evaluation.store(operation, storage.view(out, x.shape, strides, offset), x)


def _join(out: ROCArray, *given: Any) -> None:
    arrays, joint = given[:-1], given[-1]
    pieces = tuple([x._layout for x in arrays])
    _fill(joint.operation, out, arrays, once(out._device, _joining_copies, joint, pieces))


#: `bind(JOIN, arrays, joint)`: `concat` and `stack`.
JOIN = Primitive("concat", lambda *given: _arranged(given[-1], given[:-1]).result, _join)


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
