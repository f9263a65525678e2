"""Reading and writing an array at the places that arrays of integers name."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.late import method
from rocarray.core.terms import Scalar, cast
from rocarray.functions.arguments import as_array, as_axis, as_integer, common_device
from rocarray.functions.joining import spread
from rocarray.functions.masks import planned
from rocarray.functions.ordering import arranged, empty_in
from rocarray.functions.outputs import into
from rocarray.functions.trees import term
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.layout import Shape, Strides, axis_order, broadcast_shapes, broadcast_strides
from rocarray.ir.order import AxisOrder, broadcast_order
from rocarray.primitives import gather as planner
from rocarray.primitives import index_faults
from rocarray.primitives.gather import IndexedAxis, Selected
from rocarray.primitives.scan import scan_into
from rocarray.runtime.device import Device

__all__ = ["repeat", "take", "take_along_axis"]

Mode: TypeAlias = Literal["raise", "wrap", "clip"]

#: For a result this large, with this much to an index, a separate pass to check the indices costs
#: little, and the host need not wait for the rows to be moved.
_LONG_BYTES, _ROW_BYTES = 4 << 20, 256
#: Fewer indices than this read x so few times that a transposition would cost more.
_FEW_INDICES = 4


class Indices(NamedTuple):
    """An array of integers, and the axis that it indexes."""

    array: ROCArray
    #: The axis as the user counts it, for messages.
    axis: int
    extent: int
    stride: int
    #: Whether we made the indices ourselves. Then they are in range, and nothing waits to check.
    trusted: bool = False


class Selection(NamedTuple):
    """The elements of x that some indices select. The other fields are those of `Selected`."""

    x: ROCArray
    shape: Shape
    strides: Strides
    indices: Sequence[Indices]
    first: int
    last: int


class _Followed:
    """Arrays of indices as kernels take them, and the record of their faults."""

    def __init__(self, operation: str, indices: Sequence[Indices]) -> None:
        self.operation, self.indices = operation, indices
        self.device = device = indices[0].array._device
        self.arrays: list[ROCArray] = []
        axes, trusted = [], True
        for each in indices:
            x = each.array
            if x.itemsize < 8 and any(other.array.dtype != dtypes.int32 for other in indices):
                x = evaluation.compute(operation, device, cast(x, dtypes.int64), x.shape)
            self.arrays.append(x)
            axes.append(IndexedAxis(x._layout, each.extent, each.stride))
            trusted &= each.trusted
        self.axes = tuple(axes)
        self.record = None if trusted else index_faults.new_record(operation, device, len(axes))
        #: What kernels are given for the record.
        self.faults = 0 if self.record is None else self.record._address

    def selected(self, selection: Selection) -> Selected:
        x, shape, strides, _, first, last = selection
        return Selected(x._layout, shape, strides, self.axes, first, last)

    def locate(self, shape: Shape) -> ROCArray:
        """The offset in x that the indices select at each element of their common shape."""
        offsets = storage.new_array(self.operation, self.device, dtypes.int64, shape)
        start = planned(self.device, planner.plan_locate, shape, self.axes)
        start(offsets._address, self.faults, *map(storage.read, self.arrays))
        return offsets

    def check(self) -> None:
        if self.record is not None:
            bounds = [(each.axis, each.extent, each.array.dtype) for each in self.indices]
            index_faults.raise_if_faulted(self.operation, self.record, bounds)


def _check_only(operation: str, selection: Selection) -> None:
    """Check the indices of a selection with nothing to move.

    As in NumPy, arrays that broadcast to no elements are not looked at, but 0-dimensional ones
    are, like integers.
    """
    shape, indices = selection.shape[selection.first : selection.last], selection.indices
    if 0 in shape:
        shape, indices = (), [each for each in indices if not each.array.ndim]
    if indices:
        followed = _Followed(operation, indices)
        followed.locate(shape)
        followed.check()


def _indexing_order(selection: Selection) -> AxisOrder:
    """NumPy's: the axes of the indices are the slowest, and the others lie as they do in x."""
    _, shape, strides, indices, first, last = selection
    others = [axis for axis in axis_order(strides) if not first <= axis < last]
    alone = all(shape[axis] == 1 for axis in others)  # only then does their own order count
    picked = broadcast_order(shape[first:last], *[each.array._layout for each in indices if alone])
    return (*[first + axis for axis in picked], *others)


def gather(operation: str, selection: Selection, order: AxisOrder | None = None) -> ROCArray:
    """A new array of the selected elements, in `order` or else in that of NumPy's indexing."""
    order = _indexing_order(selection) if order is None else order
    if math.prod(selection.shape) * selection.x.itemsize < _LONG_BYTES:
        return _gather_in(operation, selection, order)
    return arranged(operation, _gather_in(operation, selection, _reading(selection, order)), order)


def _reading(selection: Selection, order: AxisOrder) -> AxisOrder:
    """`order`, unless adjacent threads would then read far apart, as for `x[:, indices]`.

    It is faster to gather along the rows of x, and to transpose the result.
    """
    _, shape, strides, indices, first, last = selection
    fastest = next(axis for axis in reversed(order) if shape[axis] > 1)
    picked = math.prod(shape[first:last])
    nearest = min(abs(each.stride) for each in indices)
    if first <= fastest < last or picked < _FEW_INDICES or nearest >= abs(strides[fastest]):
        return order
    return tuple(sorted(order, key=lambda axis: first <= axis < last))


def _gather_in(operation: str, selection: Selection, order: AxisOrder) -> ROCArray:
    x = selection.x
    out = empty_in(operation, x._device, x.dtype, selection.shape, order)
    if not (out.size and x.size):
        _check_only(operation, selection)
        return out
    followed = _Followed(operation, selection.indices)
    start = planned(x._device, planner.plan_gather, followed.selected(selection), order)
    index_shape = selection.shape[selection.first : selection.last]
    check_first = out.nbytes >= max(_LONG_BYTES, _ROW_BYTES * math.prod(index_shape))
    if check_first and followed.faults:
        followed.locate(index_shape)
        followed.check()
    start(out._address, storage.read(x), followed.faults, *map(storage.read, followed.arrays))
    if not check_first:
        followed.check()
    return out


def offsets_of(operation: str, selection: Selection) -> ROCArray:
    """Where in x each index points, for a selection whose indices `gather` has checked."""
    shape = selection.shape[selection.first : selection.last]
    return _Followed(operation, selection.indices).locate(shape)


def scatter(operation: str, selection: Selection, values: ROCArray) -> None:
    """Store `values`, of x's dtype, in the selected elements. Of repeated ones the last wins."""
    x, shape, _, indices, first, last = selection
    address = storage.write(operation, x)
    if 0 in shape or not x.size:
        _check_only(operation, selection)
        return
    followed = _Followed(operation, indices)
    offsets = followed.locate(shape[first:last])
    if storage.may_overlap(x, values):
        values = evaluation.copy(values, operation)
    # Coordinates from a mask never repeat, and equal values may land in any order.
    distinct = any(each.trusted and each.array.size == offsets.size for each in indices)
    contested = not distinct and any(broadcast_strides(values._layout, shape)[first:last])
    dropped = _overwritten(operation, offsets, followed.axes) if contested else None
    start = planned(x._device, planner.plan_scatter, followed.selected(selection), values._layout)
    flags = 0 if dropped is None else storage.read(dropped)
    start(address, storage.read(values), storage.read(offsets), flags, followed.faults)
    followed.check()


def _overwritten(operation: str, offsets: ROCArray, axes: tuple[IndexedAxis, ...]) -> ROCArray:
    """One byte for each offset: whether it comes again later."""
    device, size = offsets._device, offsets.size
    table_bytes = planner.drop_table_bytes(size, axes)
    words = (table_bytes + size + 7) // 8
    memory = evaluation.compute(operation, device, Scalar(0, dtypes.int64), (words,))
    table = storage.write(operation, memory)
    planned(device, planner.plan_drop, size, axes)(
        table + table_bytes, table, storage.read(offsets)
    )
    return storage.view(memory, (size,), (1,), table_bytes, dtypes.uint8)


def as_index_array(operation: str, given: Any, device: Device) -> ROCArray:
    """Like `as_array`, but an empty list holds integers."""
    x = as_array(operation, given, device)
    if not x.size and isinstance(given, (list, tuple, range)):
        return storage.new_array(operation, device, dtypes.int64, x.shape)
    return x


def as_integer_array(operation: str, name: str, given: Any, device: Device) -> ROCArray:
    x = as_index_array(operation, given, device)
    if dtypes.kind(x.dtype) not in "iu":
        raise TypeError(f"{operation}: {name} must be integers, not {x.dtype}; convert with astype")
    return x


def _taken(operation: str, x: ROCArray, indices: ROCArray, axis: int, trusted: bool) -> ROCArray:
    extents, steps = x.shape, x._layout.strides
    shape = (*extents[:axis], *indices.shape, *extents[axis + 1 :])
    strides = (*steps[:axis], *(0,) * indices.ndim, *steps[axis + 1 :])
    only = Indices(indices, axis, extents[axis], steps[axis], trusted)
    selection = Selection(x, shape, strides, [only], axis, axis + indices.ndim)
    return gather(operation, selection, tuple(range(len(shape))))


def bounded(operation: str, indices: ROCArray, extent: int, mode: Mode) -> ROCArray:
    """The indices, wrapped round or clipped into an axis if `mode` says so."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{operation}: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode == "raise" or not extent:
        return indices
    wide = indices if indices.itemsize == 8 else indices.astype(dtypes.int64)
    return wide % extent if mode == "wrap" else wide.clip(0, extent - 1)


@method
def take(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    axis: int | None = None,
    out: ROCArray | None = None,
    mode: Mode = "raise",
) -> ROCArray:
    """The slices of x at `indices` along `axis`; with no axis, the elements in row-major order.

    The axes of `indices` replace that axis. Negative indices count from the end. It waits for the
    device, to raise IndexError for an index out of range; `mode` can wrap or clip them instead.
    """
    device = common_device("take", x, indices)
    x = as_array("take", x, device)
    if x.ndim != 1 and (axis is None or not x.ndim):
        x = reshape(x, -1)
    axis = as_axis("take", 0 if axis is None else axis, x.ndim)
    places = as_integer_array("take", "indices", indices, device)
    places = bounded("take", places, x.shape[axis], mode)
    return into("take", out, _taken("take", x, places, axis, trusted=False))


def take_along_axis(x: ArrayLike, /, indices: ArrayLike, axis: int | None = -1) -> ROCArray:
    """For each line of x along `axis`, the elements at that line of `indices`.

    The other axes broadcast. Negative indices count from the end. It waits for the device, to
    raise IndexError for an index out of range.
    """
    operation = "take_along_axis"
    device = common_device(operation, x, indices)
    x, indices = (
        as_array(operation, x, device),
        as_integer_array(operation, "indices", indices, device),
    )
    if axis is None:
        x, axis = reshape(x, -1), 0
    if x.ndim != indices.ndim:
        raise ValueError(
            f"{operation}: x of shape {x.shape} and indices of shape {indices.shape} must have "
            "the same number of axes"
        )
    axis = as_axis(operation, axis, x.ndim)
    shape = broadcast_shapes(
        f"{operation} of {x.shape}, apart from axis {axis}",
        (*x.shape[:axis], 1, *x.shape[axis + 1 :]),
        indices.shape,
    )
    steps = broadcast_strides(x._layout, shape)
    only = Indices(indices, axis, x.shape[axis], steps[axis])
    strides = (*steps[:axis], 0, *steps[axis + 1 :])
    return gather(operation, Selection(x, shape, strides, [only], 0, x.ndim))


@method
def repeat(x: ArrayLike, /, repeats: ArrayLike, axis: int | None = None) -> ROCArray:
    """Each slice along `axis`, or each element in row-major order for None, `repeats` times.

    `repeats` is one number for all, or an array with one for each. With an array it waits for the
    device, to learn the result's size.
    """
    device = common_device("repeat", x, repeats)
    x = as_array("repeat", x, device)
    if axis is None or not x.ndim:
        x = reshape(x, -1)
    axis = as_axis("repeat", 0 if axis is None else axis, x.ndim)
    extent = x.shape[axis]
    if isinstance(repeats, (list, tuple, range)) or getattr(repeats, "ndim", 0) > 0:
        counts = as_integer_array("repeat", "repeats", repeats, device)
        if counts.shape not in ((1,), (extent,)):
            raise ValueError(
                f"repeat: repeats has shape {counts.shape}; for an axis of size {extent} it must "
                f"have shape ({extent},) or (1,)"
            )
        if counts.size != 1:
            return _taken("repeat", x, _repeated_indices(counts), axis, trusted=True)
        repeats = counts[0]
    count = as_integer("repeat", "repeats", repeats)
    if count < 0:
        raise ValueError(f"repeat: repeats must be 0 or more, not {count}")
    walk = list(zip(x.shape, x._layout.strides, strict=True))
    walk.insert(axis + 1, (count, 0))
    return spread("repeat", x, walk, (*x.shape[:axis], extent * count, *x.shape[axis + 1 :]))


def _repeated_indices(counts: ROCArray) -> ROCArray:
    """0 as often as `counts[0]` says, then 1, and so on."""
    device, int64 = counts._device, dtypes.int64
    ends = storage.new_array("repeat", device, int64, counts.shape)
    if not counts.size:
        return ends
    scan_into("repeat", "sum", ends, counts, 0)
    # A sum that overflows is negative where it first does.
    lower = term("minimum", cast(counts, int64), ends)
    least = evaluation.reduce(
        device, Reducer("repeat", "Min", int64, int64), lower, ends.shape, (0,)
    )
    if int(least) < 0:
        raise ValueError("repeat: repeats must all be 0 or more, and add up to less than 2**63")
    out = storage.new_array("repeat", device, int64, (int(ends[-1]),))
    if out.size:
        planned(device, planner.plan_repeats, ends.size, out.size)(out._address, storage.read(ends))
    return out
