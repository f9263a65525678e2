"""Where an array's elements lie in memory. Strides count elements, not bytes."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TypeAlias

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
        *("_span", "aligned", "contiguous", "dtype", "is_scalar"),
        *("nbytes", "order_is_implicit", "shape", "size", "strides"),
    )

    def __init__(self, dtype: DType, shape: Shape, strides: Strides, aligned: bool) -> None:
        self._span: tuple[int, int] | None = None
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        #: Whether the first element's address is a multiple of VECTOR_BYTES.
        self.aligned = aligned
        #: Whether it is a value, as NumPy's scalars are, and not a 0-d array. See `scalar_layout`.
        self.is_scalar = False
        #: Whether an operation chose an order other than row-major, which nobody had asked for.
        self.order_is_implicit = False
        self.size: int = math.prod(shape)
        self.nbytes: int = self.size * dtype.itemsize
        #: Whether the elements lie in row-major order with no gaps.
        self.contiguous: bool = self.size == 0 or all(
            extent == 1 or stride == dense
            for extent, stride, dense in zip(shape, strides, dense_strides(shape), strict=True)
        )

    @property
    def repeats(self) -> bool:
        """Whether several elements may share one address, as in a broadcast or sliding windows."""
        if self.contiguous:
            return False
        reach = 0
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride <= reach:
                return True
            reach += (extent - 1) * stride
        return False

    def byte_span(self) -> tuple[int, int]:
        """The half-open range of bytes that holds the elements, from the first one's address."""
        if self._span is None:
            steps = zip(self.shape, self.strides, strict=True)
            reaches = [(extent - 1) * stride * self.dtype.itemsize for extent, stride in steps]
            low = sum(reach for reach in reaches if reach < 0)
            high = sum(reach for reach in reaches if reach > 0) + self.dtype.itemsize
            self._span = (low, high) if self.size else (0, 0)
        return self._span


_interned: dict[tuple[DType, Shape, Strides | None, bool], Layout] = {}


def layout_of(
    dtype: DType, shape: Shape, strides: Strides | None = None, aligned: bool = True
) -> Layout:
    """The shared Layout with these fields; row-major if `strides` is None.

    Sharing makes a layout a cheap dictionary key. Forgetting one only costs a new launch plan.
    """
    key = (dtype, shape, strides, aligned)
    layout = _interned.get(key)
    if layout is None:
        if len(_interned) >= _MAX_INTERNED:
            _interned.clear()
        if len(shape) > MAX_DIMS:
            raise ValueError(f"an array can have at most {MAX_DIMS} axes, not {len(shape)}")
        if strides is None:
            layout = layout_of(dtype, shape, dense_strides(shape), aligned)
        elif math.prod(filter(None, shape)) > MAX_SIZE:
            raise ValueError(f"an array of shape {shape} would have more than 2**63 - 1 elements")
        else:
            layout = Layout(dtype, shape, strides, aligned)
        _interned[key] = layout
    return layout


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
    own = zip(layout.shape, layout.strides, strict=True)
    padding = (0,) * (len(shape) - len(layout.shape))
    return padding + tuple(0 if extent == 1 else stride for extent, stride in own)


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
    (first_low, first_high), (second_low, second_high) = first.byte_span(), second.byte_span()
    distance = second_address - first_address
    return first_low < second_high + distance and second_low + distance < first_high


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
