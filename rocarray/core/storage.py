"""Making arrays and views, and getting at their memory.

Code that hands an array to a kernel or a library takes its address from `read` or `write`.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

from rocarray.core import deferred
from rocarray.core.array import ROCArray
from rocarray.core.late import operations
from rocarray.ir.dtypes import DType, uint8
from rocarray.ir.layout import (
    VECTOR_BYTES,
    Layout,
    Shape,
    Strides,
    layout_of,
    overlap,
    scalar_layout,
)
from rocarray.runtime.blocks import Block, Buffer
from rocarray.runtime.device import Device

_new = object.__new__
_pending_of, _address_of = operator.attrgetter("_pending"), operator.attrgetter("_address")


def wrap(device: Device, layout: Layout, buffer: Buffer, address: int) -> ROCArray:
    """An array over memory that `buffer` keeps alive."""
    array = _new(ROCArray)
    array._device = device
    array._layout = layout
    array._buffer = buffer
    array._address = address
    array._pending = None
    return array


def allocate(operation: str, device: Device, layout: Layout) -> ROCArray:
    """An uninitialized array with a dense layout."""
    buffer = scratch(operation, device, layout.nbytes)
    return wrap(device, layout, buffer, buffer.address)


def new_array(operation: str, device: Device, dtype: DType, shape: Shape) -> ROCArray:
    """An uninitialized row-major array."""
    return allocate(operation, device, layout_of(dtype, shape))


def scratch(operation: str, device: Device, nbytes: int) -> Buffer:
    """Working memory. It may be dropped as soon as the work that uses it is queued."""
    pool = device.pool
    return pool.take(pool.size_class(nbytes), operation)


def view(
    x: ROCArray, shape: Shape, strides: Strides, offset: int = 0, dtype: DType | None = None
) -> ROCArray:
    """Another arrangement of x's memory. `strides` and `offset` count elements of the view.

    A scalar has no views: as in NumPy, this then arranges a copy of it.
    """
    if x._pending:
        deferred.force(x)
    dtype = x._layout.dtype if dtype is None else dtype
    nbytes = offset * dtype.itemsize
    aligned = (x._address + nbytes) % VECTOR_BYTES == 0
    return shifted(x, layout_of(dtype, shape, strides, aligned), nbytes)


def shifted(x: ROCArray, layout: Layout, nbytes: int) -> ROCArray:
    """`view`, for a layout that is known to fit the address `nbytes` past x's."""
    if x._layout.is_scalar:
        x = operations["copy"](x)
        layout = layout if layout.shape or nbytes else scalar_layout(layout.dtype)
    if x._pending:
        deferred.force(x)
    return wrap(x._device, layout, x._buffer, x._address + nbytes)


def as_array(operation: str, scalar: ROCArray) -> ROCArray:
    """A 0-d array over a scalar's own memory, through which to write it."""
    start = writable(operation, scalar)
    return wrap(scalar._device, layout_of(scalar.dtype, ()), scalar._buffer, start)


def read(x: ROCArray) -> int:
    """The address of x's first element, for work that is about to be queued to read it."""
    if x._pending:
        deferred.force(x)
    if x._device.has_streams:
        x._device.pool.note_use(x._buffer)
    return x._address


def read_all(arrays: Sequence[ROCArray]) -> list[int]:
    """`read` for many arrays of one device."""
    if not arrays[0]._device.has_streams and not any(map(_pending_of, arrays)):
        return list(map(_address_of, arrays))
    return list(map(read, arrays))


def address(x: ROCArray) -> int:
    """`read`, for work that does not need x's value. `deferred.prepare_write` precedes a write."""
    if x._pending:
        deferred.force(x)
    if x._device.has_streams:
        x._device.pool.note_use(x._buffer, reads=False)
    return x._address


def is_element(x: ROCArray) -> bool:
    """Whether x is a scalar such as `y[2]`, and the memory that it was taken from is in use."""
    if not x._layout.is_scalar or x._pending:
        return False
    source = getattr(x._buffer, "source", None)
    return source is not None and source() is not None


def why_read_only(x: ROCArray) -> str:
    """What keeps x from being written, and the way forward. Empty if nothing does."""
    layout = x._layout
    if layout.repeats:
        return (
            f"of shape {x.shape} is a broadcast view or overlapping windows, whose elements share "
            "memory and so are read-only; write to a copy of it"
        )
    if layout.is_scalar and is_element(x):
        return (
            "is an element such as x[i], which is a copy, so the write would not reach x; assign "
            "to x[i], or take the view x[i, ...]"
        )
    if x._pending or type(block := x._buffer.home) is not Block:
        return ""
    if block.stands_for and block.stands_for() is not None:
        return (
            "stands for a view of a NumPy array, which the write would not reach; write to that "
            "array, or convert it first with rocarray.asarray"
        )
    return block.read_only


def require_writable(operation: str, x: ROCArray) -> None:
    if reason := why_read_only(x):
        raise ValueError(f"{operation}: the destination {reason}")


def distance(x: ROCArray, y: ROCArray) -> int | None:
    """The bytes from x's first element to y's, if they are views of one array."""
    if x._pending or y._pending:
        return 0 if x is y else None
    return y._address - x._address if x._buffer is y._buffer else None


def is_aligned(x: ROCArray, nbytes: int) -> bool:
    """Whether x starts at a multiple of `nbytes`, which divides 256."""
    return bool(x._pending) or not x._address % nbytes


def writable(operation: str, x: ROCArray) -> int:
    """`address`, for an array that may be written."""
    require_writable(operation, x)
    return address(x)


def write(operation: str, x: ROCArray) -> int:
    """The address of x's first element, for work that is about to be queued to write it."""
    start = writable(operation, x)
    deferred.prepare_write(x)
    return start


def may_overlap(a: ROCArray, b: ROCArray) -> bool:
    """Whether the ranges of memory that hold two arrays of one device meet."""
    if a._pending or b._pending:
        return a is b
    return overlap(a._address, a._layout, b._address, b._layout)


def whole_memory(x: ROCArray) -> ROCArray:
    """What to list among `writes` for a kernel that may write any of the memory that x views."""
    if x._pending:
        deferred.force(x)
    if type(block := x._buffer.home) is not Block or not block.readers:
        return x  # nothing deferred reads any of it
    return wrap(x._device, layout_of(uint8, (block.size,)), x._buffer, block.address)
