"""Making arrays and views, and questions about their memory."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from rocarray.core import hazards
from rocarray.core.array import ROCArray
from rocarray.core.hazards import require_writable
from rocarray.core.jobs import copy_job
from rocarray.core.primitive import VIEW, allocate, bind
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
from rocarray.runtime.blocks import Notes, notes_of, observers
from rocarray.runtime.device import Device
from rocarray.runtime.tracing import is_followed

__all__ = ["allocate", "require_writable"]


def new_array(operation: str, device: Device, dtype: DType, shape: Shape) -> ROCArray:
    """An uninitialized row-major array."""
    return allocate(operation, device, layout_of(dtype, shape))


def view(
    x: ROCArray, shape: Shape, strides: Strides, offset: int = 0, dtype: DType | None = None
) -> ROCArray:
    """Another arrangement of x's memory. `strides` and `offset` count elements of the view.

    A scalar has no views: as in NumPy, this then arranges a copy of it.
    """
    dtype = x._layout.dtype if dtype is None else dtype
    nbytes = offset * dtype.itemsize
    aligned = not (x._offset + nbytes) % VECTOR_BYTES
    return shifted(x, layout_of(dtype, shape, strides, aligned), nbytes)


def shifted(x: ROCArray, layout: Layout, nbytes: int) -> ROCArray:
    """`view`, for a layout that is known to fit the address `nbytes` past x's."""
    if x._layout.is_scalar:
        x = bind(copy_job("copy", x._device, layout_of(x.dtype, ())), (x,))
        layout = layout if layout.shape or nbytes else scalar_layout(layout.dtype)
    seen: ROCArray = bind(VIEW, (x,), layout, nbytes)
    return seen


def as_array(operation: str, scalar: ROCArray) -> ROCArray:
    """A 0-d array over a scalar's own memory, through which to write it."""
    require_writable(operation, scalar)
    seen: ROCArray = bind(VIEW, (scalar,), layout_of(scalar.dtype, ()), 0)
    return seen


def base(x: ROCArray) -> ROCArray | None:
    """The array that x is a view of.

    Views hold it weakly, since a value that no array names need not be stored. So it may have to
    be made again.
    """
    if x._arguments is not None or x._memory.owner is None:
        return None
    reference, layout, offset = x._memory.owner
    owner: ROCArray | None = reference()
    if owner is not x and is_followed(x):  # the caller's own array is not `grad`'s argument
        owner = bind(VIEW, (x,), layout, offset - x._offset)
    elif owner is None:
        owner = owning(bind(VIEW, (x,), layout, offset - x._offset))
    return None if owner is x else owner


def owning(x: ROCArray) -> ROCArray:
    """A view of an array that no user has seen, which takes that array's place as the base."""
    x._buffer.owner = weakref.ref(x), x._layout, x._offset
    return x


def whole_memory(x: ROCArray) -> ROCArray:
    """What to list among `writes` for a kernel that may write any of the memory that x views."""
    hazards.force(x._buffer)
    is_needed = x._memory.readers or x._device.recorded or observers  # a tape must see all of it
    if (free_list := x._memory.free_list) is None or not is_needed:
        return x  # nothing deferred reads any of it
    whole: ROCArray = bind(VIEW, (x,), layout_of(uint8, (free_list.size,)), -x._offset)
    return whole


def notes(x: ROCArray) -> Notes:
    """Where to mark x's memory, which it is given now."""
    hazards.force(x._buffer)
    return notes_of(x._buffer)


def was_big_endian(x: ROCArray) -> bool:
    return x._arguments is None and x._memory.notes is not None and x._memory.notes.was_big_endian


def distance(x: ROCArray, y: ROCArray) -> int | None:
    """The bytes from x's first element to y's, if they are views of one array."""
    return (
        y._offset - x._offset
        if x is y or (x._arguments is None and x._memory is y._memory)
        else None
    )


def is_aligned(x: ROCArray, nbytes: int) -> bool:
    """Whether x starts at a multiple of `nbytes`, which divides 256."""
    return not x._offset % nbytes


def may_overlap(a: ROCArray, b: ROCArray) -> bool:
    """Whether the ranges of memory that hold two arrays of one device meet."""
    if a._arguments is not None or b._arguments is not None:
        return a is b
    apart = hazards.distance((a._buffer, a._offset, a._layout), (b._buffer, b._offset, b._layout))
    return apart is not None and overlap(0, a._layout, apart, b._layout)


def are_apart(arrays: Sequence[ROCArray]) -> bool:
    """A quick test that no two overlap: each has a buffer of its own, which nobody has marked."""
    return len({buffer for x in arrays if not (buffer := x._buffer).notes}) == len(arrays)
