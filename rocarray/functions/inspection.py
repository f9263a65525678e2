"""What the namespace can do, for code that is written against the standard."""

from __future__ import annotations

import contextlib

from rocarray.backends import discovery
from rocarray.backends.errors import DeviceUnavailableError
from rocarray.backends.kinds import GPU_KINDS
from rocarray.functions.data_types import isdtype
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import MAX_DIMS
from rocarray.runtime.device import Device, DeviceLike


class NamespaceInfo:
    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_DIMS}

    def default_device(self) -> Device:
        return Device()

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        """The same on every device."""
        Device(device)
        return {
            "real floating": dtypes.float64,
            "complex floating": dtypes.complex128,
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(
        self, *, device: DeviceLike = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes by name. It has no half precision, so those two are left out."""
        Device(device)
        standard = [dtype for dtype in list(dtypes.C_TYPES) if not dtypes.is_half(dtype)]
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}

    def devices(self) -> tuple[Device, ...]:
        """The usable GPUs, the cpu, and the default device if it is none of these."""
        names = []
        for kind in GPU_KINDS:
            with contextlib.suppress(DeviceUnavailableError):
                names += [f"{kind}:{i}" for i in range(discovery.driver(kind).device_count())]
        found = []
        for name in (*names, "cpu", None):
            with contextlib.suppress(DeviceUnavailableError):
                found.append(Device(name))
        return tuple(dict.fromkeys(found))


def __array_namespace_info__() -> NamespaceInfo:
    """The namespace's capabilities, devices and dtypes."""
    return NamespaceInfo()
