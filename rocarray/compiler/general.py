"""Plans for the general kernels, which take every size and stride as an argument.

One kernel serves a whole class of layouts, and a new shape costs a few additions. Small arrays
always run so, as do maps whose shapes keep changing.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Final, NamedTuple

from rocarray.compiler import indexing, reduce
from rocarray.compiler.indexing import MAX_32_BIT, magic_divisor, next_power_of_two
from rocarray.compiler.reduce import Reducer
from rocarray.ir.layout import Layout, Shape, Strides, axis_order, collapse
from rocarray.ir.target import Target

#: A grid is a power of two of blocks, up to this, so that a few launchers serve all sizes.
_MOST_BLOCKS = 1 << 12
_THREADS = 256
#: One block maps this many elements in about half the time that the host takes for a launch.
BRIEF = 1 << 12
#: The variant for one axis, which needs no division. It takes each layout's `step`, then the size.
VECTORS: Final = ("i64", 1)
#: The variant that reduces vectors to one number.
TOTALS: Final = ("i64", 1, 1)


class General(NamedTuple):
    """A launch of a general kernel."""

    #: The index type and the numbers of axes: what `general_kernel` takes after the expression.
    variant: tuple[str | int, ...]
    blocks: int
    splits: int
    #: The arguments that follow those of each call.
    constants: tuple[int, ...]

    @property
    def is_brief(self) -> bool:
        return self.splits == 1 and self.blocks * _THREADS <= BRIEF


def _index_type(layouts: Sequence[Layout], positions: Sequence[Strides], shape: Shape) -> str:
    for layout in layouts:
        if layout.high - layout.low >= MAX_32_BIT:
            return "i64"
    counters = [indexing.Operand(each, 0) for each in positions]
    return indexing.index_type(shape, counters) if counters else "i32"


def _divisors(extents: Shape, index: str) -> list[int]:
    """The values of `Space.params`."""
    if index == "i64":
        return list(extents[1:])
    return [value for n in extents[1:] for value in (n, *magic_divisor(n or 1))]


def _blocks(target: Target, count: int) -> int:
    return 1 if target.serial else min(_MOST_BLOCKS, next_power_of_two(count))


def plan_map(target: Target, layouts: Sequence[Layout], positions: Sequence[Strides]) -> General:
    """For the results and inputs of `layouts`, and counters with strides for every axis."""
    first = layouts[0]
    shape, size = first.shape, first.size
    ndim, blocks = len(shape), _blocks(target, -(-size // _THREADS))
    if not positions and ndim < 2:
        return General(VECTORS, blocks, 1, (*[each.step for each in layouts], size))
    if not positions and all(map(_is_flat, layouts, [size] * len(layouts))):
        return General(VECTORS, blocks, 1, (*[int(each.size > 1) for each in layouts], size))
    index = _index_type(layouts, positions, shape)
    strides = [(0,) * (ndim - len(each.steps)) + each.steps for each in layouts] + [*positions]
    if ndim > 2 or (ndim == 2 and abs(first.steps[0]) < abs(first.steps[1])):
        shape, strides = collapse(shape, strides, axis_order(first.steps))
    if len(shape) not in (1, 2, 4):
        shape, strides = indexing.padded(shape, strides, 1)
    constants = (*_divisors(shape, index), *[step for each in strides for step in each], size)
    return General((index, len(shape)), blocks, 1, constants)


def _is_flat(layout: Layout, size: int) -> bool:
    return layout.size == 1 or (layout.size == size and layout.contiguous)


@functools.lru_cache(maxsize=1024)
def _axes(order: tuple[int, ...], axes: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """The reduced and the kept axes in that order, each padded with -1 to a usual number."""
    groups = [axis for axis in order if axis in axes], [axis for axis in order if axis not in axes]
    reduced, kept = (
        [-1] * (max(2, next_power_of_two(len(each))) - len(each)) + each for each in groups
    )
    return reduced, kept


def plan_reduction(
    target: Target,
    reducer: Reducer,
    shape: Shape,
    axes: tuple[int, ...],
    guide: Strides,
    layouts: Sequence[Layout],
    positions: Sequence[Strides],
    out: Strides,
) -> General:
    """As `reduce.plan_reduction`, for a small shape. Elements meet in the order of `guide`."""
    ndim, threads = len(shape), reduce.block_threads(target)
    if ndim == 1 and axes and not (positions or reducer.finds_place):
        return General(TOTALS, 1, *plan_total(threads, shape[0], layouts))
    index = _index_type(layouts, positions, shape)
    strides = [(0,) * (ndim - len(each.steps)) + each.steps for each in layouts] + [*positions]
    if reducer.finds_place:
        strides.insert(0, reduce.row_major_over(shape, axes))
    order = [axis for axis in axis_order(guide) if shape[axis] != 1]
    reduced, kept = _axes(tuple(order), axes)
    extents = (*shape, 1)
    along, across = (tuple([extents[axis] for axis in each]) for each in (reduced, kept))
    count, results = math.prod(along), math.prod(across)
    index = index if results < MAX_32_BIT else "i64"
    values = [*_divisors(along, index), *_divisors(across, index), along[-1]]
    picked = (*reduced[:-1], *kept, reduced[-1])
    for steps in strides:
        values += map((*steps, 0).__getitem__, picked)
    values += map((*out, 0).__getitem__, kept)
    lanes, groups, splits, span = reduce.general_split(threads, results, count)
    values += (results, groups, count, span, lanes.bit_length() - 1)
    return General((index, len(reduced), len(kept)), _blocks(target, groups), splits, tuple(values))


def plan_total(threads: int, count: int, layouts: Sequence[Layout]) -> tuple[int, tuple[int, ...]]:
    """The splits and the constants of `TOTALS`."""
    lanes, _, splits, span = reduce.general_split(threads, 1, count)
    constants: tuple[int, ...] = (count,)
    for each in layouts:
        constants += (0, each.step)
    return splits, (*constants, 0, 1, 1, count, span, lanes.bit_length() - 1)
