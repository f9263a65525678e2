"""Where an array's elements lie in memory. Strides count elements, not bytes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TypeAlias

from rocarray import caches
from rocarray.ir.dtypes import DType

Shape: TypeAlias = tuple[int, ...]
Strides: TypeAlias = tuple[int, ...]

#: The width of the widest load, and the alignment that it needs.
VECTOR_BYTES = 16
#: NumPy's limit, so that every array can be copied to the host.
MAX_DIMS = 64
#: So that a 64-bit index reaches every element. Axes of size 0 do not count.
MAX_SIZE = 2**63 - 1
_MAX_INTERNED = 1 << 14


class Layout:
    """Everything about an array but its address. Made by `layout_of`; hashes by identity."""

    __slots__ = (
        *("aligned", "contiguous", "dtype", "high", "is_scalar", "is_unrepeated", "itemsize"),
        *("low", "nbytes", "ndim", "order_is_implicit", "result", "shape", "size", "step"),
        *("steps", "strides"),
    )

    def __init__(self, dtype: DType, shape: Shape, strides: Strides, aligned: bool) -> None:
        self.dtype = dtype
        self.itemsize: int = dtype.itemsize
        self.shape = shape
        self.ndim = axis = len(shape)
        self.strides = strides
        #: Whether the first element's address is a multiple of VECTOR_BYTES.
        self.aligned = aligned
        #: Whether it is a value, as NumPy's scalars are, and not a 0-d array. See `scalar_layout`.
        self.is_scalar = False
        #: Whether an operation chose an order other than row-major, which nobody had asked for.
        self.order_is_implicit = False
        size, low, high, contiguous, steps = 1, 0, 1, True, strides
        while axis:  # a loop over `x[:k]` makes a layout each time, so this is written for speed
            axis -= 1
            extent, stride = shape[axis], strides[axis]
            if extent == 1:
                steps = (*steps[:axis], 0, *steps[axis + 1 :])
                continue
            if stride != size:
                contiguous = False
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
            size *= extent
        itemsize = self.itemsize if size else 0
        self.size: int = size
        self.nbytes: int = size * itemsize
        #: The strides, with 0 for the axes of size 1: those that it broadcasts with.
        self.steps: Strides = steps
        #: The last of those, or 0.
        self.step: int = steps[-1] if steps else 0
        #: The half-open range of bytes that holds the elements, from the first one's address.
        self.low: int = low * itemsize
        self.high: int = high * itemsize
        #: Whether the elements lie in row-major order with no gaps.
        self.contiguous: bool = contiguous or not size
        #: True once `repeats` is known to be false.
        self.is_unrepeated: bool = contiguous or not size
        #: What `result_as` gave last.
        self.result: Layout | None = None

    @property
    def repeats(self) -> bool:
        """Whether several elements may share one address, as in a broadcast or sliding windows."""
        if not self.is_unrepeated:
            reach = 0
            for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
                if extent > 1 and stride <= reach:
                    return True
                reach += (extent - 1) * stride
            self.is_unrepeated = True
        return False

    def result_as(self, dtype: DType) -> Layout | None:
        """The layout of an elementwise result of this shape, if its strides make that row-major."""
        if not self.ndim:
            self.result = result = scalar_layout(dtype)
            return result
        if not self.contiguous and len(self.shape) > 1:
            moving = [abs(step) for step, n in zip(self.steps, self.shape, strict=True) if n > 1]
            if not all(map(operator.gt, moving, [*moving[1:], 0])):
                return None
        if not self.size:
            return None
        self.result = result = layout_of(dtype, self.shape)
        return result


class Table(Layout):
    """An array as the input of a lookup, which may read any of its elements.

    A kernel addresses it as it does a single element, and hazards see all of its memory.
    """

    __slots__ = ("array",)

    def __init__(self, array: Layout) -> None:
        Layout.__init__(self, array.dtype, (), (), array.aligned)
        self.array, self.nbytes, self.low, self.high = array, array.nbytes, array.low, array.high


_interned: dict[tuple[DType, Shape, Strides | None, bool], Layout] = {}


def layout_of(
    dtype: DType, shape: Shape, strides: Strides | None = None, aligned: bool = True
) -> Layout:
    """The shared Layout with these fields; row-major if `strides` is None.

    Sharing makes a layout a cheap dictionary key. Forgetting one only costs a new launch plan.
    """
    key = (dtype, shape, strides, aligned)
    layout = _interned.get(key)
    if layout is not None:
        return layout
    if len(shape) > MAX_DIMS:
        raise ValueError(f"an array can have at most {MAX_DIMS} axes, not {len(shape)}")
    if strides is None:
        layout = layout_of(dtype, shape, (1,) if len(shape) == 1 else dense_strides(shape), aligned)
    else:
        layout = Layout(dtype, shape, strides, aligned)
        if (layout.size or math.prod(filter(None, shape))) > MAX_SIZE:
            raise ValueError(f"an array of shape {shape} would have more than 2**63 - 1 elements")
    return caches.remember(_interned, key, layout, _MAX_INTERNED)


@functools.cache
def scalar_layout(dtype: DType) -> Layout:
    """A scalar's memory is its own: it is no view, and has none."""
    layout = Layout(dtype, (), (), True)
    layout.is_scalar = True
    return layout


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Strides:
    """Strides with no gaps. `order` lists the axes from slowest to fastest; row-major if None."""
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def broadcast_shapes(operation: str, *shapes: Shape) -> Shape:
    """The shape that all of `shapes` broadcast to."""
    if len(set(shapes)) == 1:
        return shapes[0]
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                raise ValueError(
                    f"{operation}: shapes {' and '.join(map(str, shapes))} cannot be broadcast; "
                    "counted from the last axis, sizes must be equal or 1"
                )
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether broadcasting can turn `shape` into `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(have in (1, want) for have, want in pairs)


def broadcast_strides(layout: Layout, shape: Shape) -> Strides:
    """The strides that show `layout` as `shape`, which it must broadcast to."""
    return (0,) * (len(shape) - len(layout.shape)) + layout.steps


def axis_order(strides: Strides) -> list[int]:
    """The axes from slowest to fastest in memory."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def collapse(
    shape: Shape, operands: Sequence[Strides], axes: Sequence[int]
) -> tuple[Shape, list[Strides]]:
    """The fewest axes, at least one, that visit the same elements as `axes` in the same order."""
    extents: list[int] = []
    columns: list[list[int]] = []
    for axis in axes:
        extent = shape[axis]
        if extent == 1:
            continue
        column = [strides[axis] for strides in operands]
        if columns and columns[-1] == [stride * extent for stride in column]:
            extents[-1] *= extent
            columns[-1] = column
        else:
            extents.append(extent)
            columns.append(column)
    if not extents:
        return (1,), [(0,)] * len(operands)
    return tuple(extents), list(zip(*columns, strict=True))


def reshaped_strides(layout: Layout, shape: Shape) -> Strides | None:
    """The strides that show `layout` as `shape` in row-major order, or None if it takes a copy."""
    if layout.contiguous:
        return dense_strides(shape)
    runs, (run_strides,) = collapse(layout.shape, [layout.strides], range(len(layout.shape)))
    pending = list(zip(runs, run_strides, strict=True))
    left, step = pending.pop()
    strides = []
    for extent in reversed(shape):
        if left == 1 and pending:
            left, step = pending.pop()
        if left % extent:
            return None
        strides.append(step)
        left //= extent
        step *= extent
    return tuple(reversed(strides))


def overlap(first_address: int, first: Layout, second_address: int, second: Layout) -> bool:
    """Whether the ranges of memory that hold two arrays meet."""
    distance = second_address - first_address
    return first.low < second.high + distance and second.low + distance < first.high


def may_share(first_address: int, first: Layout, second_address: int, second: Layout) -> bool:
    """`overlap`, but False for arrays that only interleave, as two columns of a matrix do."""
    distance = second_address - first_address
    if first.low >= second.high + distance or second.low + distance >= first.high:
        return False
    for period, low, high in _interleavings(first, second):
        if low <= distance % period <= high:
            return False
    return True


@functools.lru_cache(maxsize=4096)
def _interleavings(first: Layout, second: Layout) -> list[tuple[int, int, int]]:
    """Periods in bytes, each with the range of distances modulo it at which the two never meet."""
    first, second = (each.array if type(each) is Table else each for each in (first, second))
    moves = [
        [(n, step * each.dtype.itemsize) for n, step in zip(each.shape, each.steps, strict=True)]
        for each in (first, second)
    ]
    steps = {abs(step) for axes in moves for _, step in axes if step}
    found = []
    for period in {math.gcd(*steps), *steps} - {0}:
        # Modulo the period, each array lies within what its other axes reach.
        reaches = [[(n - 1) * step for n, step in axes if step % period] for axes in moves]
        (first_low, first_high), (second_low, second_high) = (
            (sum(n for n in each if n < 0), sum(n for n in each if n > 0) + layout.dtype.itemsize)
            for each, layout in zip(reaches, (first, second), strict=True)
        )
        found.append((period, first_high - second_low, period + first_low - second_high))
    return [(period, low, high) for period, low, high in found if low <= high]


def same_elements(source_address: int, source: Layout, address: int, out: Layout) -> bool:
    """Whether each element of `source` lies just where the one of `out` that it feeds does."""
    return (
        source_address == address
        and source.dtype.itemsize == out.dtype.itemsize
        and (
            source is out
            or broadcast_strides(source, out.shape) == broadcast_strides(out, out.shape)
        )
    )
