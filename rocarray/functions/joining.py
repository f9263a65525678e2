"""New arrays made of whole pieces of others. Up to 64 small pieces of a dtype share a launch."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from rocarray.core import evaluation, scalars, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.late import method
from rocarray.functions.arguments import (
    Axes,
    as_array,
    as_arrays,
    as_axis,
    as_integers,
    as_shape,
    common_dtype,
)
from rocarray.functions.ordering import compute_like
from rocarray.functions.outputs import into
from rocarray.functions.views import reshape
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.layout import Layout, Shape, Strides, dense_strides
from rocarray.ir.order import AxisOrder, copy_order, joined_order, ordered_layout
from rocarray.primitives.join import Region, plan_join

__all__ = ["concat", "roll", "stack", "tile"]

#: Each axis that is rolled doubles the pieces, so more axes than this take another pass.
_AXES_A_PASS = 6

#: The result's shape and order, and where each array goes in it.
_Arrangement: TypeAlias = tuple[Shape, AxisOrder, list[Region]]


class _Assembly(NamedTuple):
    layout: Layout
    #: Each shared launch, with what picks its arrays from all of them.
    batches: list[tuple[Callable[..., None], Callable[..., Any]]]
    alone: list[tuple[int, Region]]


def _assemble(
    operation: str, arrays: Sequence[ROCArray], how: Hashable, arrange: Callable[[], _Arrangement]
) -> ROCArray:
    """A new array of `arrays`. `arrange` may depend on `how` and on their layouts alone."""
    device, layouts = arrays[0]._device, tuple([x._layout for x in arrays])
    key = (_Assembly, operation, how, layouts)
    plan: _Assembly | None = device.plans.get(key)
    if plan is None:
        shape, order, regions = arrange()
        dtype = common_dtype(list(dict.fromkeys(each.dtype for each in layouts)))
        batches, alone = plan_join(device.target, dtype, layouts, regions)
        plan = _Assembly(
            ordered_layout(dtype, shape, order),
            [(device.prepare(launch), operator.itemgetter(*places)) for launch, places in batches],
            [(place, regions[place]) for place in alone],
        )
        device.remember(key, plan)
    out = storage.allocate(operation, device, plan.layout)
    addresses = storage.read_all(arrays) if plan.batches else []
    for start, pick in plan.batches:
        start(out._address, *pick(addresses))
    for place, (offset, strides) in plan.alone:
        x = arrays[place]
        evaluation.store(operation, storage.view(out, x.shape, strides, offset), x)
    return out


def as_pieces(operation: str, given: Any) -> Sequence[ROCArray]:
    """One or more arrays on one device. An array stands for its rows."""
    if not hasattr(given, "__getitem__") or isinstance(given, (dict, str)):
        raise TypeError(
            f"{operation}: it takes a list or tuple of arrays, not {type(given).__name__}"
        )
    arrays = list(given)
    if not arrays:
        raise ValueError(f"{operation}: it needs at least one array")
    # Thousands of small arrays are common, and `as_arrays` would take longer than copying them.
    device = getattr(arrays[0], "_device", None)
    ready = [x for x in arrays if type(x) is ROCArray and x._device is device]
    return ready if len(ready) == len(arrays) else as_arrays(operation, *arrays)


def _pieces_as(operation: str, given: Any, dtype: DTypeLike | None) -> Sequence[ROCArray]:
    pieces = as_pieces(operation, given)
    return (
        pieces
        if dtype is None
        else [x.astype(dtype, casting="same_kind", copy=False) for x in pieces]
    )


def _without(values: Strides, axis: int) -> Strides:
    return values[:axis] + values[axis + 1 :]


def _with(values: Strides, axis: int, value: int) -> Strides:
    return (*values[:axis], value, *values[axis:])


def joined(operation: str, arrays: Sequence[ROCArray], axis: int) -> ROCArray:
    """`concat`, along an axis counted from the front."""

    def arrange() -> _Arrangement:
        first = arrays[0].shape
        for place, x in enumerate(arrays):
            if x.ndim != len(first) or _without(x.shape, axis) != _without(first, axis):
                raise ValueError(
                    f"{operation}: array 0 has shape {first} and array {place} has {x.shape}; "
                    f"they may differ only along axis {axis}"
                )
        *starts, total = itertools.accumulate((x.shape[axis] for x in arrays), initial=0)
        shape = (*first[:axis], total, *first[axis + 1 :])
        order = joined_order((x.shape, x._layout.strides) for x in arrays)
        strides = dense_strides(shape, order)
        return shape, order, [Region(start * strides[axis], strides) for start in starts]

    return _assemble(operation, arrays, axis, arrange)


def concat(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    out: ROCArray | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> ROCArray:
    """The arrays one after another along `axis`, in their common dtype; flattened for None."""
    return into("concat", out, _concat(_pieces_as("concat", arrays, dtype), axis))


def _concat(pieces: Sequence[ROCArray], axis: int | None) -> ROCArray:
    if axis is not None:
        if not pieces[0].ndim:
            raise ValueError("concat: 0-dimensional arrays have no axis; use stack, or axis=None")
        return joined("concat", pieces, as_axis("concat", axis, pieces[0].ndim))

    def arrange() -> _Arrangement:
        *starts, total = itertools.accumulate((x.size for x in pieces), initial=0)
        pairs = zip(starts, pieces, strict=True)
        return (total,), (0,), [Region(start, dense_strides(x.shape)) for start, x in pairs]

    return _assemble("concat", pieces, None, arrange)


@method
def stack(
    arrays: Sequence[ArrayLike],
    /,
    axis: int = 0,
    out: ROCArray | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> ROCArray:
    """Arrays of one shape side by side along a new axis, in their common dtype."""
    pieces = _pieces_as("stack", arrays, dtype)
    first = pieces[0].shape
    new = as_axis("stack", axis, len(first) + 1)

    def arrange() -> _Arrangement:
        for place, x in enumerate(pieces):
            if x.shape != first:
                raise ValueError(
                    f"stack: array 0 has shape {first} and array {place} has {x.shape}; "
                    "all must have the same"
                )
        shape, layer = _with(first, new, len(pieces)), _with(first, new, 1)
        order = joined_order((layer, _with(x._layout.strides, new, 0)) for x in pieces)
        strides = dense_strides(shape, order)
        inner = _without(strides, new)
        return shape, order, [Region(place * strides[new], inner) for place in range(len(pieces))]

    return into("stack", out, _assemble("stack", pieces, new, arrange))


def along(x: ROCArray, axis: int, start: int | None, stop: int | None) -> ROCArray:
    """The view `start:stop` of one axis."""
    return x[(*(slice(None),) * axis, slice(start, stop))]


def _rolled(x: ROCArray, shifts: tuple[tuple[int, int], ...]) -> ROCArray:
    """x with each given axis shifted by more than 0 and less than its size."""
    order = copy_order(x._layout)
    strides = dense_strides(x.shape, order)
    pieces, offsets = [x], [0]
    for axis, shift in shifts:
        ends = ((-shift, None), (None, -shift))
        pieces = [along(piece, axis, *end) for piece in pieces for end in ends]
        offsets = [offset + step * strides[axis] for offset in offsets for step in (0, shift)]
    regions = [Region(offset, strides) for offset in offsets]
    return _assemble("roll", pieces, (x.shape, order, shifts), lambda: (x.shape, order, regions))


def roll(x: ArrayLike, /, shift: int | Sequence[int], axis: Axes = None) -> ROCArray:
    """x with its elements moved `shift` places along each `axis`, and round to the other end.

    With no axis, they move in row-major order. Shifts of the same axis add up.
    """
    x = as_array("roll", x)
    source = reshape(x, -1) if axis is None else x
    steps = as_integers("roll", "a shift", shift)
    axes = as_integers("roll", "an axis", 0 if axis is None else axis)
    if len(steps) != len(axes) and 1 not in (len(steps), len(axes)):
        raise ValueError(f"roll: shifts {steps} and axes {axes} must pair up, or one be single")
    totals = [0] * source.ndim
    paired = len(steps) == len(axes)
    for each, step in zip(axes, steps, strict=True) if paired else itertools.product(axes, steps):
        totals[as_axis("roll", each, source.ndim)] += step
    wrapped = (total % max(extent, 1) for total, extent in zip(totals, source.shape, strict=True))
    shifts = tuple((each, step) for each, step in enumerate(wrapped) if step)
    for first in range(0, max(len(shifts), 1), _AXES_A_PASS):
        source = _rolled(source, shifts[first : first + _AXES_A_PASS])
    return reshape(source, x.shape) if axis is None else source


def spread(operation: str, x: ROCArray, walk: Sequence[tuple[int, int]], shape: Shape) -> ROCArray:
    """A new array of `shape`: what a walk through x meets, given each axis's size and stride."""
    shape = as_shape(operation, shape)
    if not math.prod(shape):
        return storage.new_array(operation, x._device, x.dtype, shape)
    moving = [(extent, stride) for extent, stride in walk if extent > 1]
    seen = storage.view(x, tuple(n for n, _ in moving), tuple(stride for _, stride in moving))
    return reshape(evaluation.copy(seen, operation), shape)


def tile(x: ArrayLike, /, reps: int | Sequence[int]) -> ROCArray:
    """x repeated as a whole along each axis. The shorter of shape and counts gets leading ones."""
    x = as_array("tile", x)
    counts = as_integers("tile", "each repetition", reps)
    if min(counts, default=0) < 0:
        raise ValueError(f"tile: repetitions {counts} must not be negative")
    x = x[(None,) * (len(counts) - x.ndim)]
    if set(counts) <= {1}:
        return scalars.mutable(compute_like("tile", x, x))
    counts = (1,) * (x.ndim - len(counts)) + counts
    axes = list(zip(counts, x.shape, x._layout.strides, strict=True))
    walk = [pair for count, extent, stride in axes for pair in ((count, 0), (extent, stride))]
    return spread("tile", x, walk, tuple(count * extent for count, extent, _ in axes))
