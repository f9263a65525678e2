"""What arrays of indices select: the parameter of gathers and scatters, and its layouts."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from rocarray import interrupts
from rocarray.compiler.walk import covering_count, lengthened
from rocarray.ir import dtypes
from rocarray.ir.layout import (
    Layout,
    Shape,
    axis_order,
    broadcast_shapes,
    broadcast_strides,
    layout_of,
)
from rocarray.ir.order import AxisOrder, broadcast_order, ordered_layout
from rocarray.primitives.gather_plan import IndexedAxis, Selected
from rocarray.primitives.index_faults import Bounds


class Picks(NamedTuple):
    """How arrays of integers index x."""

    #: What errors call the operation.
    operation: str
    #: The axis of x that each array indexes, and that axis as the user counts it.
    axes: tuple[int, ...]
    labels: tuple[int, ...]
    #: Where the axes that the arrays broadcast to go among the other axes of x.
    first: int
    #: For each array, whether we made it. Then it is in range, and nothing waits to check it.
    trusted: tuple[bool, ...]
    #: Whether the one array has all the axes of x, and broadcasts with the others, line by line.
    along: bool = False
    #: Whether the result is row-major, and not in the order of NumPy's indexing.
    row_major: bool = False


class Indexing(NamedTuple):
    """All that a plan depends on."""

    picks: Picks
    x: Layout
    indices: tuple[Layout, ...]

    def selected(self) -> Selected:
        picks, x, indices = self
        if picks.along:
            return self._lines()
        try:
            common = broadcast_shapes("indexing", *(each.shape for each in indices))
        except ValueError as error:
            interrupts.pass_on(error)
            raise IndexError(f"{error} (these are the arrays of indices)") from None
        others = [axis for axis in range(len(x.shape)) if axis not in picks.axes]
        shape, strides = [x.shape[axis] for axis in others], [x.strides[axis] for axis in others]
        first = picks.first
        shape[first:first], strides[first:first] = common, [0] * len(common)
        pairs = zip(indices, picks.axes, strict=True)
        axes = tuple(IndexedAxis(each, x.shape[axis], x.strides[axis]) for each, axis in pairs)
        return Selected(x, tuple(shape), tuple(strides), axes, first, first + len(common))

    def _lines(self) -> Selected:
        picks, x, (indices,) = self
        (axis,) = picks.axes
        shape = broadcast_shapes(
            f"{picks.operation} of {x.shape}, apart from axis {axis}",
            (*x.shape[:axis], 1, *x.shape[axis + 1 :]),
            indices.shape,
        )
        steps = broadcast_strides(x, shape)
        only = IndexedAxis(indices, x.shape[axis], steps[axis])
        return Selected(x, shape, (*steps[:axis], 0, *steps[axis + 1 :]), (only,), 0, len(shape))

    def order(self, selected: Selected) -> AxisOrder:
        """NumPy's: the axes of the indices are the slowest, and the others lie as they do in x."""
        _, shape, strides, _, first, last = selected
        if self.picks.row_major:
            return tuple(range(len(shape)))
        others = [axis for axis in axis_order(strides) if not first <= axis < last]
        alone = all(shape[axis] == 1 for axis in others)  # only then does their own order count
        picked = broadcast_order(shape[first:last], *(self.indices if alone else ()))
        return (*[first + axis for axis in picked], *others)


class Described(NamedTuple):
    """What each call needs to know."""

    #: The layout of the selected elements, gathered.
    result: Layout
    #: The number of places that the indices name.
    places: int
    exact: Indexing
    #: One whose plans serve this one, and others of about its size.
    covering: Indexing
    extents: Sequence[int]
    #: None if nothing needs checking.
    bounds: Bounds | None
    #: Whether the indices are all int32, or else all of 8 bytes, as kernels take them.
    is_ready: bool


def _like_longer(exact: Indexing, rest: Shape) -> Described | None:
    """A short way for a vector of a new length that indexes the first axis."""
    picks, x, (indices,) = exact
    count, row = indices.size, math.prod(rest)
    if picks.first or picks.along or picks.axes[0] or not (count and x.size) or len(rest) > 1:
        return None
    if (more := covering_count(count, row)) == count:
        return None
    longer = describe(picks, x, layout_of(indices.dtype, (more,), indices.strides))
    return Described(layout_of(x.dtype, (count, *rest)), count, exact, *longer[3:])


@functools.lru_cache(maxsize=1024)
def describe(picks: Picks, x: Layout, *indices: Layout) -> Described:
    exact = covering = Indexing(picks, x, indices)
    shape, rest = indices[0].shape, x.shape[len(indices) :]
    if len(shape) == 1 == len(indices) and (found := _like_longer(exact, rest)):
        return found
    is_leading = shape and not picks.first and not picks.along and picks.axes[-1] < len(indices)
    for each in indices:
        is_leading = is_leading and each.shape == shape and (each.contiguous or len(shape) == 1)
    if is_leading and (x.contiguous or len(rest) < 2):
        result, places = layout_of(x.dtype, shape + rest), indices[0].size
        if result.size and x.size:
            count = covering_count(shape[0], result.size // shape[0])
            longer = lengthened(x, covering_count(x.shape[0], abs(x.strides[0])))
            covering = Indexing(picks, longer, tuple([lengthened(each, count) for each in indices]))
    else:
        selected = exact.selected()
        result = ordered_layout(x.dtype, selected.shape, exact.order(selected))
        places = math.prod(selected.index_shape)
    extents, kinds = [x.shape[axis] for axis in picks.axes], [each.dtype for each in indices]
    bounds = None if all(picks.trusted) else list(zip(picks.labels, extents, kinds, strict=True))
    is_ready = all(each.itemsize == 8 for each in kinds) or set(kinds) == {dtypes.int32}
    return Described(result, places, exact, covering, extents, bounds, is_ready)
