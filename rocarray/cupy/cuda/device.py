"""`cupy.cuda.Device`: rocarray's devices of one kind, by number."""

from __future__ import annotations

import abc
import functools
import operator
from typing import Any

import rocarray as xp
from rocarray.backends import discovery
from rocarray.cupy.lacking import refusal
from rocarray.ir.target import MAX_BLOCK_THREADS, MAX_GRID
from rocarray.runtime.device import traded_number


def count() -> int:
    """The GPUs of the current device's make, or 1 on the cpu."""
    kind = xp.Device().kind
    return 1 if kind == "cpu" else discovery.driver(kind).device_count()


def resolve(device: Any) -> xp.Device:
    """rocarray's device for a number or for either kind of Device. None is the current one."""
    if isinstance(device, xp.Device):
        return device
    if isinstance(device, Device):
        return device.device
    current = xp.Device()
    try:
        number = current.id if device is None else operator.index(device)
    except TypeError:
        raise TypeError(f"cuda.Device: a device is a number such as 0, not {device!r}") from None
    if number == current.id:
        return current
    if not 0 <= number < count():
        raise xp.DeviceError(
            f"cuda.Device: there is no device {number}. Beside {current}, the numbers are below "
            f"{count()}, which cupy.cuda.runtime.getDeviceCount() gives."
        )
    return xp.Device(f"{current.kind}:{traded_number(current.kind, number)}")


@functools.total_ordering
class Device(metaclass=abc.ABCMeta):  # noqa: B024
    """A device by number, or the current one. Number 0 is rocarray's default device.

    It equals the `x.device` of its arrays, which counts as an instance.
    """

    def __init__(self, device: Any = None) -> None:
        #: rocarray's own.
        self.device = resolve(device)

    @property
    def id(self) -> int:
        return self.device.id

    def use(self) -> Device:
        """Make it this thread's current device."""
        self.device.use()
        return self

    def synchronize(self) -> None:
        self.device.synchronize()

    @property
    def mem_info(self) -> tuple[int, int]:
        """Its free and its total bytes."""
        return self.device.backend.memory_info()

    @property
    def compute_capability(self) -> str:
        """What a kernel's `__CUDA_ARCH__` says, which is "80" on all but NVIDIA's chips."""
        return self.device.arch.removeprefix("sm_") if self.device.kind == "cuda" else "80"

    @property
    def attributes(self) -> dict[str, int]:
        """The limits that a RawKernel meets."""
        return {
            "MultiProcessorCount": self.device.backend.compute_units,
            "WarpSize": 32,
            "MaxThreadsPerBlock": MAX_BLOCK_THREADS,
            "MaxSharedMemoryPerBlock": self.device.target.shared_bytes,
            "MaxBlockDimX": MAX_BLOCK_THREADS,
            "MaxBlockDimY": MAX_BLOCK_THREADS,
            "MaxBlockDimZ": 64,
            **{f"MaxGridDim{axis}": most for axis, most in zip("XYZ", MAX_GRID, strict=True)},
        }

    def __enter__(self) -> Device:
        self.device.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.device.__exit__(*exception)

    def __int__(self) -> int:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and resolve(other) is self.device

    def __lt__(self, other: Device) -> bool:
        return self.id < other.id if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.device)

    def __reduce__(self) -> tuple[type[Device], tuple[int]]:
        return Device, (self.id,)

    def __repr__(self) -> str:
        return f"<Device {self.id}: {self.device}>"


Device.register(xp.Device)


def get_device_id() -> int:
    return xp.Device().id


def get_compute_capability() -> str:
    return Device().compute_capability


__getattr__ = refusal("cupy.cuda.device")
