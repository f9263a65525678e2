"""Copies to the host, from it, and between devices."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from rocarray.backends.base import MAX_READ_BYTES
from rocarray.core import addresses, hazards, small, storage
from rocarray.core.array import ROCArray
from rocarray.core.evaluation import compute_as, copy_as
from rocarray.core.facts import facts_of
from rocarray.core.launch import launch
from rocarray.ir import dtypes
from rocarray.ir.layout import layout_of
from rocarray.ir.order import copy_order, lies_in, ordered_layout, result_layout, walk_order
from rocarray.runtime import blocks
from rocarray.runtime.blocks import MIN_BLOCK, Buffer, new_buffer, observers
from rocarray.runtime.device import Device, refuse_in_capture

#: The most host data that a jitted function may take as a constant.
MAX_CONSTANT_BYTES = 64 << 10
#: What turns the bytes of one element into a Python number.
_UNPACKERS = {np.dtype(code): struct.Struct(code).unpack_from for code in "?bhiqBHIQefd"}
#: In it, an offset is an address.
_ALL_MEMORY = new_buffer(None)


def upload(operation: str, host: npt.NDArray[Any], device: Device) -> ROCArray:
    """A copy of a NumPy array on `device`, in the same memory order."""
    if observers and host.nbytes <= MAX_CONSTANT_BYTES and device.pool.current.queue.tape:
        return _constant(operation, host, device)
    dtype = dtypes.of_data(operation, host.dtype)
    order, dense = None, host
    is_plain = host.dtype is dtype and host.flags.c_contiguous and not observers
    if is_plain and 0 < host.nbytes <= MAX_READ_BYTES:
        out = storage.allocate(operation, device, layout_of(dtype, host.shape))
        addresses.write(device, out._memory, host.tobytes())
        return out
    if not host.flags.c_contiguous:
        steps = tuple(step * (n > 1) for step, n in zip(host.strides, host.shape, strict=True))
        order = walk_order(host.ndim, [steps])
    out = storage.allocate(operation, device, ordered_layout(dtype, host.shape, order))
    if out._layout.size:
        if order is not None or host.dtype is not dtype:
            dense = np.asarray(host if order is None else host.transpose(order), dtype, order="C")
        send(out, dense)
        if not host.dtype.isnative:
            storage.notes(out).was_big_endian = True
    return out


def _constant(operation: str, host: npt.NDArray[Any], device: Device) -> ROCArray:
    """Host data in a jitted function is sent once. Each call gets a copy, which it may write."""
    kept = device.pool.current.queue.tape.apart(lambda: upload(operation, host, device))
    return copy_as(operation, kept, kept._layout)


def send(x: ROCArray, host: npt.NDArray[Any], waits: bool = True) -> None:
    """Fill x from a NumPy array of its dtype and strides. Unless it `waits`, that is pinned."""
    launch(_send, (), (x,), x._device, host, waits)


def _send(address: int, device: Device, host: npt.NDArray[Any], waits: bool) -> None:
    copy = device.backend.upload if waits else device.backend.start_upload
    _copy(device, "host to device", copy, address, host.ctypes.data, host.nbytes)


def fetch(x: ROCArray, host: npt.NDArray[Any], start: int = 0, waits: bool = True) -> None:
    """Fill a dense NumPy array with the bytes from `start` past x's first element; as `send`."""
    launch(_fetch, (x,), (), x._device, host, start, waits)


def _fetch(address: int, device: Device, host: npt.NDArray[Any], start: int, waits: bool) -> None:
    copy = device.backend.download if waits else device.backend.start_download
    _copy(device, "device to host", copy, host.ctypes.data, address + start, host.nbytes)
    if waits:
        _note_wait(device)


def _copy(
    device: Device, name: str, copy: Callable[..., None], to: int, source: int, nbytes: int
) -> None:
    if observers:
        work = functools.partial(copy, to, source, nbytes, device.stream)
        device.submit(name, nbytes, work, transfer=True)
    else:
        copy(to, source, nbytes, device.current.queue.handle)


def _note_wait(device: Device) -> None:
    """The host has waited for the current stream."""
    if device.has_streams:
        device.pool.note_wait(device.pool.current.queue)
    if device.checks:
        device.report_faults()


def item(x: ROCArray) -> Any:
    """The only element, as a Python number. That of `y[i]` is read straight from y."""
    device, arguments, layout = x._device, x._arguments, x._layout
    if observers or (unpack := _UNPACKERS.get(layout.dtype)) is None:
        return download(x).item()
    queue = device.current.queue
    if arguments is not None:
        if x._memory is queue.token:
            if x._expression.is_copy:
                with blocks.lock:  # no write comes between
                    if x._arguments is arguments:
                        return unpack(*_page(device, arguments[0], arguments[1], layout.nbytes))[0]
            elif found := device.backend.receive(functools.partial(_compute, x), layout.nbytes):
                _note_wait(device)
                return unpack(found)[0]
        small.store(x)
    return unpack(_bytes_of(x))[0]


def _compute(x: ROCArray, address: int) -> int | None:
    """Have a small deferred value stored at an address of the host. A second use stores it."""
    device = x._device
    queue = device.current.queue
    with blocks.lock:
        if x._memory is not queue.token:
            return None
        x._memory = queue.token.used
        small.run(device, queue, x._expression, x._arguments, _ALL_MEMORY, address, x._layout, ())
    return queue.handle


def _bytes_of(x: ROCArray) -> bytes:
    """For a few elements with no gaps, outside any profile or capture."""
    device, buffer = x._device, x._memory
    if x._arguments is not None or buffer.token is not device.current.queue.token or buffer.job:
        hazards.admit(device, buffer := x._buffer)
    return _read(device, buffer, x._offset, x._layout.nbytes)


def _read(device: Device, buffer: Buffer, offset: int, nbytes: int) -> bytes:
    found = addresses.read(device, buffer, offset, nbytes)
    _note_wait(device)
    return found


def _page(device: Device, buffer: Buffer, offset: int, nbytes: int) -> tuple[bytes, int]:
    """Bytes that hold an element, and its place in them.

    From the second element that is read between two writes, its neighbours come with it.
    """
    facts = facts_of(device, buffer)
    start, page = facts.get(_page) or (0, None)
    if page is None or device.has_streams or device.pool.is_exact or buffer.free_list is None:
        facts[_page] = (0, b"")
        return _read(device, buffer, offset, nbytes), 0
    if not start <= offset <= start + len(page) - nbytes:
        start = offset - offset % MIN_BLOCK
        facts[_page] = start, page = start, _read(device, buffer, start, MIN_BLOCK)
    return page, offset - start


def _packed(operation: str, x: ROCArray) -> ROCArray:
    """x if it has no gaps and no reversed axis; else such a copy, in x's order."""
    if x._layout.contiguous or lies_in(x._layout, copy_order(x._layout)):
        return x
    return compute_as(operation, x._device, x, result_layout(x.dtype, x.shape, x._layout))


def download(x: ROCArray) -> npt.NDArray[Any]:
    """A NumPy copy, in the same memory order."""
    layout = x._layout
    if layout.contiguous and 0 < layout.nbytes <= MAX_READ_BYTES and not observers:
        return np.ndarray(layout.shape, layout.dtype, _bytes_of(x)).copy()
    dense = _packed("asnumpy", x)
    strides = None if dense._layout.contiguous else dense.strides
    host: npt.NDArray[Any] = np.ndarray(x.shape, x.dtype, strides=strides)
    if x.size:
        fetch(dense, host)
    return host


def to_device(x: ROCArray, device: Device) -> ROCArray:
    """x itself if it is on `device`, else a copy there, in the same memory order."""
    source = x.device
    if source is device:
        return x
    dense = _packed("to_device", x)
    layout = ordered_layout(x.dtype, x.shape, copy_order(dense._layout))
    out = storage.allocate("to_device", device, x._layout if x._layout.is_scalar else layout)
    if source.pool.current.queue.capture is not None:
        refuse_in_capture("to_device")
    if x.size:
        launch(_move, (dense,), (out,), source, device, x.nbytes)
    return out


def _move(to: int, address: int, source: Device, device: Device, nbytes: int) -> None:
    stream = device.stream
    source.pool.held.start()

    def move() -> None:
        if source.kind == "cpu":
            device.backend.upload(to, address, nbytes, stream)
        elif device.kind == "cpu":
            source.backend.download(to, address, nbytes, source.stream)
        elif not device.backend.copy_from_peer(to, source.backend, address, nbytes, stream):
            staging = np.empty(nbytes, np.uint8)
            source.backend.download(staging.ctypes.data, address, nbytes, source.stream)
            device.backend.upload(to, staging.ctypes.data, nbytes, stream)

    device.submit(f"{source} to {device}", nbytes, move, transfer=True)
    if source.has_streams:
        source.pool.note_wait(source.pool.current.queue)
