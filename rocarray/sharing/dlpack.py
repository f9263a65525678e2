"""DLPack in both directions: sharing memory with PyTorch, CuPy, JAX and NumPy without a copy."""

from __future__ import annotations

import ctypes
import functools
import operator
import traceback
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from rocarray import interrupts
from rocarray.backends import discovery
from rocarray.backends.errors import DeviceError
from rocarray.backends.kinds import KINDS
from rocarray.core import evaluation, hazards, transfer
from rocarray.core.array import ROCArray
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import VECTOR_BYTES, Shape, Strides, layout_of
from rocarray.runtime import blocks, tracing
from rocarray.runtime.device import Device, DeviceLike, refuse_in_capture
from rocarray.sharing import capsules

_HOST = (1, 0)
#: The kind of device that can use each of DLPack's types of memory.
_KINDS = {
    number: name
    for name, kind in KINDS.items()
    for number in (kind.dlpack_type, *kind.other_dlpack_types)
}
_NO_SYNCHRONIZATION = -1
_POOL_ALIGNMENT = 256
_MARKED_READ_ONLY = "shares memory that its library marked read-only; write to a copy of it"


def dlpack_device(device: Device) -> tuple[int, int]:
    if device.kind == "cpu":
        return _HOST
    return KINDS[device.kind].dlpack_type, int(device.name.partition(":")[2])


def _device_at(operation: str, place: tuple[int, int]) -> Device:
    kind = _KINDS.get(int(place[0]))
    if kind is None:
        raise BufferError(
            f"{operation}: DLPack device type {int(place[0])} is not the host, ROCm or CUDA"
        )
    return Device(kind if kind == "cpu" else f"{kind}:{place[1]}")


def _consumer_stream(device: Device, stream: Any) -> int:
    """The driver's handle for the stream that a consumer names."""
    if stream is None:
        return 0
    number, kind = operator.index(stream), KINDS[device.kind]
    if device.kind == "cpu" and number != _NO_SYNCHRONIZATION:
        raise ValueError(f"__dlpack__: on the cpu, stream must be None, not {stream}")
    if number < _NO_SYNCHRONIZATION or number in kind.forbidden_streams:
        raise ValueError(
            f"__dlpack__: {stream} is not a stream of {device}; pass None or "
            f"{kind.default_stream} for the default one, -1 for no synchronization, or "
            "a stream's handle"
        )
    return 0 if number == kind.default_stream else number


def to_dlpack(
    x: ROCArray,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    versioned = max_version is not None and max_version[0] >= capsules.VERSION[0]
    own = dlpack_device(x.device)
    place = own if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
    if x.device.pool.current.queue.capture is not None:
        refuse_in_capture("__dlpack__")
    if place != own and copy is False:
        raise BufferError(f"__dlpack__: an array on {x.device} reaches {place} only by a copy")
    if place == _HOST != own:
        host = x.get()
        layout = layout_of(x.dtype, x.shape, tuple(step // x.itemsize for step in host.strides))
        flags = {"versioned": versioned, "read_only": False, "copied": True}
        return capsules.pack(host, host.ctypes.data, layout, place, **flags)

    source = x if place == own else x.to_device(_device_at("__dlpack__", place))
    discovery.prepare_to_share(source.device.kind)
    consumer = _consumer_stream(source.device, stream)
    shared = evaluation.copy(source, "__dlpack__") if copy and source is x else source
    refuse_element("__dlpack__", shared)
    if min(shared._layout.strides, default=0) < 0 and _is_called_by_torch():
        raise BufferError(
            "__dlpack__: PyTorch cannot hold a reversed view, and would abort; pass x.copy()"
        )
    address, notes = expose(shared, consumer, reads=True)
    if notes.read_only and not versioned:
        raise BufferError("__dlpack__: only DLPack 1.0 can mark memory read-only; pass copy=True")
    read_only = bool(notes.read_only) or shared._layout.repeats
    flags = {"versioned": versioned, "read_only": read_only, "copied": shared is not x}
    return capsules.pack(shared._buffer, address, shared._layout, place, **flags)


def refuse_element(operation: str, x: ROCArray) -> None:
    """Another library could write an element, and most ignore a mark that it is read-only."""
    if hazards.is_element(x):
        raise BufferError(
            f"{operation}: an element such as x[i] is a copy, so a write to it would not reach x; "
            "share the view x[i, ...], or s.copy()"
        )


def _is_called_by_torch() -> bool:
    """The protocol does not say who is asking, and other consumers take negative strides."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "torch.utils.dlpack" in modules


def expose(
    x: ROCArray, consumer: int = _NO_SYNCHRONIZATION, *, reads: bool
) -> tuple[int, blocks.Notes]:
    """x's address. Another library may now write it at any time, on any stream."""
    tracing.refuse_escape(x, "share the memory of")
    device, buffer = x.device, x._buffer
    hazards.admit(device, buffer, reads=reads)
    with blocks.lock:
        notes = blocks.notes_of(buffer)
        notes.is_exposed, buffer.token = True, None
        hazards.release(device, buffer)
    device.pool.held.start()
    if device.kind != "cpu":
        blocks.add_user(buffer, None)
        if consumer not in (device.stream, _NO_SYNCHRONIZATION):
            device.pool.order_streams(device.stream, consumer)
    return buffer.address + x._offset, notes


def _return_when_idle(device: Device, give_back: Callable[[], object]) -> None:
    """Its owner may reuse borrowed memory at once on any stream, so our work on it must end."""
    if device.pool.capturing:
        device.pool.retire(give_back)
        return
    try:
        device.pool.wait()
    except RuntimeError as error:
        interrupts.pass_on(error)
        device.pool.retire(give_back)
        # After a fork or a lost GPU, the next call says so.
        if isinstance(error, DeviceError) and not device._lost:
            message = f"rocarray: another library's array is kept for now, because {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        return
    give_back()


def _request(x: Any, device: Device | None, copy: bool | None) -> object:
    """Ask for a capsule, in the newest way that the producer understands."""
    place = x.__dlpack_device__()
    options: dict[str, Any] = {}
    if int(place[0]) not in _KINDS and device is not None and device.kind == "cpu":
        options = {"dl_device": _HOST, "copy": copy}
    elif (source := _device_at("from_dlpack", place)).kind != "cpu":
        discovery.prepare_to_share(source.kind)
        options = {"stream": source.stream or KINDS[source.kind].default_stream}
    try:
        return x.__dlpack__(max_version=capsules.VERSION, **options)
    except TypeError as error:
        interrupts.pass_on(error)
        return x.__dlpack__(**options)


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> ROCArray:
    """An array over the memory of any object with `__dlpack__`, ready on the current stream.

    It stays on that object's device, so a NumPy array gives an array on `cpu`, unless `device`
    names another. Operations on shared memory run at once instead of being deferred.
    """
    goal = None if device is None else Device(device)
    if isinstance(x, ROCArray):
        shared = x[...]
    elif not hasattr(x, "__dlpack__") or not hasattr(x, "__dlpack_device__"):
        raise AttributeError(
            f"from_dlpack: a {type(x).__name__} has no __dlpack__; convert it with asarray"
        )
    else:
        unpacked = capsules.unpack(capsule := _request(x, goal, copy))
        source = _device_at("from_dlpack", unpacked.place)
        source = goal if goal and goal.kind == source.kind == "cpu" else source
        if unpacked.address % unpacked.dtype.itemsize and 0 not in unpacked.shape:
            return _realigned(unpacked, source, goal or source, copy)
        arrangement = (unpacked.address, unpacked.dtype, unpacked.shape, unpacked.strides)
        # JAX takes its arrays never to change, but does not mark them.
        read_only = unpacked.read_only or type(x).__module__.startswith(("jax.", "jaxlib."))
        shared = borrow(source, *arrangement, unpacked.claim(), read_only=read_only)
        del capsule
    if goal is None or goal is shared.device:
        return evaluation.copy(shared, "from_dlpack") if copy else shared
    if copy is False:
        raise BufferError(f"from_dlpack: memory on {shared.device} reaches {goal} only by a copy")
    return shared.to_device(goal)


def is_gpu(place: tuple[int, int]) -> bool:
    """Whether what `__dlpack_device__` gave is one of AMD's or NVIDIA's."""
    return _KINDS.get(int(place[0]), "cpu") != "cpu"


def borrow(
    device: Device,
    address: int,
    dtype: DType,
    shape: Shape,
    strides: Strides,
    give_back: Callable[[], object],
    *,
    read_only: bool = False,
) -> ROCArray:
    """An array over memory that is not the pool's. The C function `give_back` ends the loan."""
    layout = layout_of(dtype, shape, strides, not address % VECTOR_BYTES)
    # An array's offset says how it is aligned, so the buffer starts where one of the pool's could.
    buffer, offset = blocks.new_buffer(None), address % _POOL_ALIGNMENT
    buffer.address, buffer.free_list, notes = address - offset, None, blocks.notes_of(buffer)
    notes.is_exposed, notes.read_only = True, _MARKED_READ_ONLY if read_only else ""
    if device.kind == "cpu":
        ending = interrupts.call(give_back)
    else:
        ending = interrupts.on_another_thread(
            functools.partial(_return_when_idle, device, give_back)
        )
    buffer.__del__ = interrupts.destructor(ending)
    x = object.__new__(ROCArray)
    x._device, x._layout, x._buffer, x._offset = device, layout, buffer, offset
    return x


def _realigned(
    unpacked: capsules.Unpacked, source: Device, goal: Device, copy: bool | None
) -> ROCArray:
    """A copy of host elements that do not lie at multiples of their size, as in a packed file."""
    dtype = unpacked.dtype
    if copy is False or source.kind != "cpu":
        raise BufferError(
            f"from_dlpack: {dtype} elements must be aligned to {dtype.itemsize} bytes to be "
            "shared; copy the array in its own library first"
        )
    layout = layout_of(dtype, unpacked.shape, unpacked.strides)
    low, high = layout.low, layout.high
    raw = ctypes.string_at(unpacked.address + low, high - low)
    strides = [stride * dtype.itemsize for stride in unpacked.strides]
    return transfer.upload(
        "from_dlpack", np.ndarray(unpacked.shape, dtype, raw, -low, strides), goal
    )
