"""Sharing by bare addresses: `x.data.ptr`, and `__cuda_array_interface__` in both directions."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

from rocarray.backends import discovery
from rocarray.backends.errors import DeviceError, DeviceUnavailableError
from rocarray.backends.kinds import GPU_KINDS
from rocarray.core import hazards, storage
from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.ir.layout import dense_strides
from rocarray.runtime.device import Device, all_devices, refuse_in_capture
from rocarray.runtime.open_captures import CaptureError
from rocarray.sharing import dlpack

_VERSION = 3
#: The interface's numbers for the default stream, and for CUDA's stream of each thread.
_LEGACY_STREAM, _THREAD_STREAM = 1, 2


class Address(int):
    """An address that a RawKernel can tell from a number."""

    __slots__ = ()

    def __add__(self, nbytes: int) -> Address:
        return Address(int(self) + operator.index(nbytes))


def address_of(x: ROCArray) -> int:
    dlpack.refuse_element("data_ptr", x)
    if x.device.pool.current.queue.tape:
        raise CaptureError("data_ptr: an address holds for one call only; pass the array itself")
    address, _ = dlpack.expose(x, reads=False)
    return Address(address if x.size else 0)


def cuda_array_interface(x: ROCArray) -> dict[str, Any]:
    device = x.device
    if device.kind == "cpu":
        raise AttributeError(f"an array on {device} has no __cuda_array_interface__; use DLPack")
    if hazards.is_element(x):  # libraries that only probe for the interface must not fail
        raise AttributeError("an element has no __cuda_array_interface__; share the view x[i, ...]")
    if device.pool.current.queue.capture is not None:
        refuse_in_capture("__cuda_array_interface__")
    if min(x._layout.strides, default=0) < 0:
        raise BufferError(
            "__cuda_array_interface__: a reversed view is not offered, because PyTorch would abort "
            "on it; pass x.copy(), or use that library's from_dlpack"
        )
    discovery.prepare_to_share(device.kind)
    address, notes = dlpack.expose(x, reads=True)
    # The interface can name a stream to wait for, but PyTorch does not look at it.
    device.backend.queues.finish_stream(device.stream)
    return {
        "version": _VERSION,
        "shape": x.shape,
        "typestr": x.dtype.str,
        "descr": x.dtype.descr,
        "data": (address if x.size else 0, bool(notes.read_only) or x._layout.repeats),
        "strides": None if x._layout.contiguous else x.strides,
        "stream": None,
    }


def _holder(address: int) -> Device:
    """The interface does not say which GPU holds an address, nor even whose make it is."""
    for kind in sorted(GPU_KINDS, key=discovery.was_started, reverse=True):
        discovery.prepare_to_share(kind)
        try:
            index = discovery.driver(kind).holder(address)
        except DeviceUnavailableError as error:
            if discovery.is_misinstalled(error):
                raise
            continue
        except DeviceError:
            _refuse_if_lost()
            raise
        if index is not None:
            return Device(f"{kind}:{index}")
    _refuse_if_lost()
    raise ValueError(
        f"asarray: __cuda_array_interface__ gives the address {address:#x}, which is in the "
        "memory of no GPU that this process can use"
    )


def _refuse_if_lost() -> None:
    for device in all_devices():
        if device.kind in GPU_KINDS and not device.plans_only:
            device.backend.memory_info()


def _from_interface(owner: object, interface: Mapping[str, Any]) -> ROCArray:
    if missing := {"shape", "typestr", "data"} - interface.keys():
        raise ValueError(f"asarray: __cuda_array_interface__ lacks {', '.join(sorted(missing))}")
    if interface.get("mask") is not None:
        raise TypeError("asarray: a masked array would lose its mask; fill it first")
    dtype = dtypes.as_dtype("asarray", interface["typestr"])
    shape = tuple(map(operator.index, interface["shape"]))
    address, read_only = interface["data"]
    dense = [stride * dtype.itemsize for stride in dense_strides(shape)]
    steps = tuple(map(operator.index, interface.get("strides") or dense))
    if min(shape, default=0) < 0 or len(steps) != len(shape):
        raise ValueError(f"asarray: no array has shape {shape} and strides {steps}")
    if 0 in shape:
        return storage.new_array("asarray", Device(), dtype, shape)
    if str(interface["typestr"])[0] == ">" or any(n % dtype.itemsize for n in (address, *steps)):
        raise ValueError(
            f"asarray: shared {dtype} elements must be little-endian, and lie at multiples of "
            f"{dtype.itemsize} bytes; copy the array in its own library first"
        )
    device = _holder(address)
    if (stream := interface.get("stream")) is not None:
        if device.pool.current.queue.capture is not None:
            refuse_in_capture("asarray of another library's array")
        if stream == _THREAD_STREAM:
            device.pool.wait()
        elif (producer := 0 if stream == _LEGACY_STREAM else stream) != device.stream:
            device.pool.order_streams(producer, device.stream)
    strides = tuple(step // dtype.itemsize for step in steps)
    return dlpack.borrow(
        device, int(address), dtype, shape, strides, lambda: owner, read_only=bool(read_only)
    )


def host_view(x: Any) -> Any:
    """x, unless it is a host array of bfloat16, which PyTorch will not hand to NumPy."""
    is_brain = str(getattr(x, "dtype", "")).endswith(".bfloat16") and hasattr(x, "__dlpack__")
    return dlpack.from_dlpack(x).get() if is_brain else x


def shared_from_gpu(x: Any) -> ROCArray | None:
    """An array over x's memory if x is another library's array on a GPU."""
    if hasattr(x, "__dlpack_device__"):
        return dlpack.from_dlpack(x) if dlpack.is_gpu(x.__dlpack_device__()) else None
    interface = getattr(x, "__cuda_array_interface__", None)
    return None if interface is None else _from_interface(x, interface)
