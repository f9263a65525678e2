"""Page-locked NumPy arrays, and copies between arrays that exist on the host and on a device."""

from __future__ import annotations

import weakref
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from rocarray.core import evaluation, storage, transfer
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import ShapeLike, as_shape
from rocarray.functions.outputs import Order, by_columns, dense_layout, like_layout
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.layout import Layout, axis_order, dense_strides, layout_of
from rocarray.ir.order import copy_order, lies_in
from rocarray.runtime.device import Device, DeviceLike
from rocarray.runtime.pool import format_bytes
from rocarray.runtime.streams import Stream
from rocarray.sharing.addresses import shared_from_gpu

__all__ = ["asnumpy", "empty_pinned"]


def empty_pinned(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: Literal["C", "F"] = "C",
    *,
    device: DeviceLike = None,
) -> npt.NDArray[Any]:
    """An uninitialized NumPy array in page-locked memory, which a GPU copies at the bus's speed.

    Making one is slow, so keep it for many calls of `x.get(out=...)` and `x.set(...)`.
    """
    name, place = "empty_pinned", Device(device)
    chosen = dtypes.float64 if dtype is None else dtypes.as_dtype(name, dtype)
    layout = dense_layout(chosen, as_shape(name, shape), by_columns(name, order))
    memory = place.backend.allocate_pinned(layout.nbytes or 1) if layout.nbytes < 2**62 else None
    if memory is None:
        raise MemoryError(
            f"{name}: the host cannot lock {format_bytes(layout.nbytes)}; copy in smaller pieces, "
            "or use an ordinary NumPy array"
        )
    memory.pinned_for = weakref.ref(place)
    return np.ndarray(layout.shape, chosen, memory, order=order)


def _is_pinned(host: Any, device: Device) -> bool:
    """Whether it is memory that is freed only once the device is idle."""
    while isinstance(host, np.ndarray):
        host = host.base
    return hasattr(host, "pinned_for") and host.pinned_for() is device


def _own_stream(operation: str, x: ROCArray, stream: Stream) -> Stream:
    if not (isinstance(stream, Stream) and stream.device is x._device):
        raise ValueError(
            f"{operation}: stream must be a Stream of {x._device} or None, not {stream!r}"
        )
    return stream


def _dense_layout(operation: str, name: str, x: ROCArray, host: Any) -> Layout | None:
    """That of a NumPy array which must match x. None if it has gaps or runs backwards."""
    if not isinstance(host, np.ndarray) or isinstance(host, np.ma.MaskedArray):
        raise TypeError(
            f"{operation}: {name} must be a plain NumPy array, not {type(host).__name__}; "
            "assignment, as in a[...] = b, takes other values"
        )
    dtype, shape = x._layout.dtype, x._layout.shape
    if host.dtype != dtype:
        raise TypeError(
            f"{operation}: {name} is {host.dtype}, and the array {x.dtype}; convert with astype"
        )
    if host.shape != shape:
        raise ValueError(
            f"{operation}: {name} has shape {host.shape}, and the array {x.shape}; reshape or "
            "slice one of them"
        )
    if host.flags.c_contiguous:
        return layout_of(dtype, shape)
    order = axis_order(host.strides)
    if not host.transpose(order).flags.c_contiguous:
        return None
    return layout_of(dtype, shape, dense_strides(shape, order))


def _lies_as(x: ROCArray, layout: Layout) -> bool:
    return x._layout.contiguous if layout.contiguous else lies_in(x._layout, copy_order(layout))


def get(
    x: ROCArray, stream: Stream | None, order: Order, out: npt.NDArray[Any] | None, blocking: bool
) -> npt.NDArray[Any]:
    if stream is not None:
        with _own_stream("get", x, stream):
            return get(x, None, order, out, blocking)
    if out is None:
        wanted = like_layout("get", x, order)
        return transfer.download(_arranged(x, wanted))
    layout = _dense_layout("get", "out", x, out)
    if not out.flags.writeable:
        raise ValueError("get: out is read-only; pass a writable array, or none")
    if layout is None:
        out[...] = transfer.download(x)
    elif layout.size:
        waits = blocking or not _is_pinned(out, x._device)
        transfer.fetch(_arranged(x, layout), out, 0, waits)
    return out


def _arranged(x: ROCArray, layout: Layout) -> ROCArray:
    return x if _lies_as(x, layout) else evaluation.copy_as("get", x, layout)


def fill_from(x: ROCArray, host: npt.NDArray[Any], stream: Stream | None, blocking: bool) -> None:
    """`x.set(host)`."""
    if stream is not None:
        with _own_stream("set", x, stream):
            fill_from(x, host, None, blocking)
        return
    layout, device = _dense_layout("set", "arr", x, host), x._device
    storage.require_writable("set", x)
    if layout is None:
        evaluation.store("set", x, transfer.upload("set", host, device))
    elif layout.size:
        target = x if _lies_as(x, layout) else storage.allocate("set", device, layout)
        transfer.send(target, host, blocking or not _is_pinned(host, device))
        if target is not x:
            evaluation.store("set", x, target)


def asnumpy(
    x: Any,
    /,
    stream: Stream | None = None,
    order: Literal["C", "F", "A", "K"] = "K",
    out: npt.NDArray[Any] | None = None,
    *,
    blocking: bool = True,
) -> npt.NDArray[Any]:
    """`x.get(...)` of any library's array on a GPU. Host data goes to `numpy.asarray`."""
    if not isinstance(x, (ROCArray, np.ndarray)) and (shared := shared_from_gpu(x)) is not None:
        x = shared
    if isinstance(x, ROCArray):
        return x.get(stream, order, out, blocking)
    if out is None:
        return np.asarray(x, order=order)
    out[...] = x
    return out
