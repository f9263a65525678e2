"""`ndarray(shape, dtype, memptr, strides, order)`, as CuPy has it."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.core import storage
from rocarray.core.array import Memory, ROCArray
from rocarray.functions.arguments import ShapeLike, as_integers, as_shape
from rocarray.functions.creation import empty
from rocarray.functions.outputs import Order, by_columns, dense_layout
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.layout import layout_of
from rocarray.runtime.device import Device, DeviceLike


def construct(
    shape: ShapeLike,
    dtype: DTypeLike | None,
    memptr: Memory | None,
    strides: Sequence[int] | None,
    order: Order,
    device: DeviceLike,
) -> ROCArray:
    if memptr is None and strides is None:
        return empty(shape, dtype, order, device=device)
    chosen, extents = dtypes.as_dtype("ndarray", dtype or float), as_shape("ndarray", shape)
    layout = dense_layout(chosen, extents, by_columns("ndarray", order))
    if strides is not None:
        steps = as_integers("ndarray", "each stride", strides)
        if len(steps) != len(extents) or any(step % chosen.itemsize for step in steps):
            raise ValueError(
                f"ndarray: strides {steps} must give a multiple of {chosen.itemsize} bytes for "
                f"each axis of shape {extents}"
            )
        layout = layout_of(chosen, extents, tuple(step // chosen.itemsize for step in steps))
    if memptr is None:
        memptr = empty(layout.size, chosen, device=device).data
    if not isinstance(memptr, Memory):
        raise TypeError(
            f"ndarray: memptr must be an array's data, not {type(memptr).__name__}; asarray and "
            "from_dlpack share another library's memory"
        )
    source = memptr.array
    if device is not None and Device(device) is not source.device:
        raise ValueError(
            f"ndarray: memptr is on {source.device}, not on {device}; leave out device"
        )
    fits = source._layout.low <= layout.low and layout.high <= memptr.size
    if layout.size and not (fits and storage.is_aligned(source, chosen.itemsize)):
        raise ValueError(
            f"ndarray: {chosen} elements from byte {layout.low} to {layout.high} are misaligned, "
            f"or do not lie within the {memptr.size} bytes that there are; pass a larger memptr"
        )
    return storage.view(source, extents, layout.strides, 0, chosen)
