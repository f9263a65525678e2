"""NumPy's rules for the memory order of a new array.

A program sees that order: `r.reshape(-1)` is a view of a row-major r, and a copy of any other.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from rocarray.ir.dtypes import DType
from rocarray.ir.layout import (
    Layout,
    Shape,
    Strides,
    axis_order,
    broadcast_strides,
    dense_strides,
    layout_of,
    scalar_layout,
)

#: An array's axes, from the slowest in memory to the fastest.
AxisOrder: TypeAlias = tuple[int, ...]


def ordered_layout(dtype: DType, shape: Shape, order: Sequence[int] | None) -> Layout:
    """A dense layout with its axes in `order`; the row-major one for None, or if it is that too.

    The order counts as one that an operation chose; see `Layout.order_is_implicit`.
    """
    if order is None:
        return layout_of(dtype, shape)
    layout = layout_of(dtype, shape, dense_strides(shape, order))
    return layout_of(dtype, shape) if layout.contiguous else _implicit(layout)


def computed_layout(dtype: DType, shape: Shape, order: Sequence[int] | None) -> Layout:
    """`ordered_layout` for a computed result, which is a scalar if it has no axes."""
    return ordered_layout(dtype, shape, order) if shape else scalar_layout(dtype)


@functools.lru_cache(maxsize=4096)
def _implicit(plain: Layout) -> Layout:
    layout = Layout(plain.dtype, plain.shape, plain.strides, plain.aligned)
    layout.order_is_implicit = True
    return layout


def result_layout(dtype: DType, shape: Shape, *inputs: Layout) -> Layout:
    """The layout of an elementwise result."""
    if len(shape) < 2:
        return layout_of(dtype, shape) if shape else scalar_layout(dtype)
    by_rows = not [each for each in inputs if not (each.contiguous or _falls(each.steps))]
    return computed_layout(dtype, shape, None if by_rows else broadcast_order(shape, *inputs))


@functools.lru_cache(maxsize=1024)
def _falls(steps: Strides) -> bool:
    """Whether each axis that moves is no faster than the later ones, as in a row-major array."""
    moving = [abs(step) for step in steps if step]
    return moving == sorted(moving, reverse=True)


def lies_in(layout: Layout, order: Sequence[int]) -> bool:
    """Whether the elements lie in that order with no gaps."""
    steps = zip(layout.shape, layout.strides, dense_strides(layout.shape, order), strict=True)
    return not layout.size or all(n == 1 or stride == dense for n, stride, dense in steps)


@functools.lru_cache(maxsize=1024)
def plain_order(layout: Layout) -> AxisOrder:
    """Column-major for an array that is that and only that, else row-major: NumPy's "A"."""
    axes = tuple(range(len(layout.shape)))
    return axes[::-1] if not layout.contiguous and lies_in(layout, axes[::-1]) else axes


@functools.lru_cache(maxsize=1024)
def copy_order(layout: Layout) -> AxisOrder:
    """The order of a copy, and of `empty_like`: NumPy's "K"."""
    plain = plain_order(layout)
    return plain if lies_in(layout, plain) else tuple(axis_order(layout.strides))


def _agreed(axes: Iterable[int], votes: Callable[[int, int], list[bool]]) -> list[int]:
    """Each axis moves before the earlier ones for as long as all that have a vote want it to."""
    found: list[int] = []
    for axis in axes:
        place = len(found)
        for earlier in reversed(range(len(found))):
            if not all(cast := votes(axis, found[earlier])):
                break
            place = earlier if cast else place
        found.insert(place, axis)
    return found


def walk_order(ndim: int, operands: Sequence[Strides]) -> AxisOrder:
    """The order in which NumPy walks through several arrays together, and lays out the result.

    A stride of 0 has no say, and axes of size 1 must have that. Row-major wins a conflict.
    """

    def faster(a: int, b: int) -> list[bool]:
        return [abs(each[a]) < abs(each[b]) for each in operands if each[a] and each[b]]

    return tuple(reversed(_agreed(reversed(range(ndim)), faster)))


@functools.lru_cache(maxsize=1024)
def broadcast_order(shape: Shape, *layouts: Layout) -> AxisOrder:
    """`walk_order` for arrays that broadcast to `shape`."""
    return walk_order(len(shape), [broadcast_strides(each, shape) for each in layouts])


@functools.lru_cache(maxsize=1024)
def stack_order(batch: Shape, core: int, *stacks: Layout) -> AxisOrder:
    """For a result from stacks of matrices, which has `core` row-major axes after `batch`."""
    strides = [broadcast_strides(each, (*batch, *each.shape[-2:]))[:-2] for each in stacks]
    return (*walk_order(len(batch), strides), *range(len(batch), len(batch) + core))


def joined_order(pieces: Iterable[tuple[Shape, Strides]]) -> AxisOrder:
    """The order of a concatenation. Axes of size 1 have no say, and row-major wins a conflict."""
    distinct = list(set(pieces))

    def slower(a: int, b: int) -> list[bool]:
        return [abs(s[a]) > abs(s[b]) for shape, s in distinct if 1 not in (shape[a], shape[b])]

    return tuple(_agreed(range(len(distinct[0][0])), slower))


def without(order: Sequence[int], axes: Sequence[int]) -> AxisOrder:
    """The order of the axes that remain, as they are then counted."""
    remaining = [axis for axis in order if axis not in axes]
    return tuple(map(sorted(remaining).index, remaining))


def inverse(order: Sequence[int]) -> AxisOrder:
    """The permutation that undoes this one."""
    return tuple(sorted(range(len(order)), key=order.__getitem__))
