"""Copies to the host, from it, and between devices."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

from rocarray.core import deferred, storage
from rocarray.core.array import ROCArray
from rocarray.core.evaluation import compute_as
from rocarray.core.late import method
from rocarray.ir import dtypes
from rocarray.ir.order import copy_order, lies_in, ordered_layout, result_layout, walk_order
from rocarray.runtime import blocks
from rocarray.runtime.device import Device, refuse_in_capture


def upload(operation: str, host: npt.NDArray[Any], device: Device) -> ROCArray:
    """A copy of a NumPy array on `device`, in the same memory order."""
    dtype = dtypes.of_data(operation, host.dtype)
    order = None
    if not host.flags.c_contiguous:
        steps = tuple(step * (n > 1) for step, n in zip(host.strides, host.shape, strict=True))
        order = walk_order(host.ndim, [steps])
    out = storage.allocate(operation, device, ordered_layout(dtype, host.shape, order))
    if out.size:
        dense = np.asarray(host if order is None else host.transpose(order), dtype=dtype, order="C")
        arguments = (out._address, dense.ctypes.data, out.nbytes, device.stream)
        device.submit(
            "host to device", out.nbytes, lambda: device.backend.upload(*arguments), transfer=True
        )
        if not host.dtype.isnative:
            blocks.block_of(out._buffer).was_big_endian = True
    return out


def fetch(device: Device, address: int, host: npt.NDArray[Any]) -> None:
    """Fill a dense NumPy array with the bytes at `address`."""
    arguments = (host.ctypes.data, address, host.nbytes, device.stream)
    device.submit(
        "device to host", host.nbytes, lambda: device.backend.download(*arguments), transfer=True
    )
    deferred.note_wait(device)
    device.report_faults()


def _packed(operation: str, x: ROCArray) -> ROCArray:
    """x if it has no gaps and no reversed axis; else such a copy, in x's order."""
    if x._layout.contiguous or lies_in(x._layout, copy_order(x._layout)):
        return x
    return compute_as(operation, x._device, x, result_layout(x.dtype, x.shape, x._layout))


@method
def download(x: ROCArray) -> npt.NDArray[Any]:
    """A NumPy copy, in the same memory order."""
    dense = _packed("asnumpy", x)
    strides = None if dense._layout.contiguous else dense.strides
    host: npt.NDArray[Any] = np.ndarray(x.shape, x.dtype, strides=strides)
    if x.size:
        fetch(x._device, storage.read(dense), host)
    return host


@method
def to_device(x: ROCArray, device: Device) -> ROCArray:
    """x itself if it is on `device`, else a copy there, in the same memory order."""
    source = x.device
    if source is device:
        return x
    dense = _packed("to_device", x)
    layout = ordered_layout(x.dtype, x.shape, copy_order(dense._layout))
    out = storage.allocate("to_device", device, x._layout if x._layout.is_scalar else layout)
    to, address, nbytes, stream = out._address, storage.read(dense), x.nbytes, device.stream

    def move() -> None:
        if source.kind == "cpu":
            device.backend.upload(to, address, nbytes, stream)
        elif device.kind == "cpu":
            source.backend.download(to, address, nbytes, source.stream)
        elif not device.backend.copy_from_peer(to, source.backend, address, nbytes, stream):
            staging = np.empty(nbytes, np.uint8)
            source.backend.download(staging.ctypes.data, address, nbytes, source.stream)
            device.backend.upload(to, staging.ctypes.data, nbytes, stream)

    if source.pool.current.queue.capture is not None:
        refuse_in_capture("to_device")
    if nbytes:
        device.submit(f"{source} to {device}", nbytes, move, transfer=True)
        deferred.note_wait(source)
    return out
