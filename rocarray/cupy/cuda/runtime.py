"""The calls of `cupy.cuda.runtime` that ask about devices, choose one, or wait for one."""

from __future__ import annotations

from typing import Any

import rocarray as xp
from rocarray.cupy.cuda.device import Device, count, resolve
from rocarray.cupy.lacking import refusal

CUDARuntimeError = xp.DeviceError


def getDeviceCount() -> int:
    return count()


def getDevice() -> int:
    return Device().id


def setDevice(device: int) -> None:
    Device(device).use()


def deviceSynchronize() -> None:
    Device().synchronize()


def memGetInfo() -> tuple[int, int]:
    return Device().mem_info


def deviceCanAccessPeer(device: int, peerDevice: int) -> int:
    """0, because an operation takes the arrays of one device. `x.to_device` copies between them."""
    resolve(device), resolve(peerDevice)
    return 0


def runtimeGetVersion() -> int:
    """HIP's or CUDA's release, as that vendor numbers it; 0 on the cpu."""
    return getattr(xp.Device().backend.compiler, "release", 0)


def getDeviceProperties(device: int) -> dict[str, Any]:
    chosen = Device(device)
    limits, (major, minor) = chosen.attributes, divmod(int(chosen.compute_capability), 10)
    return {
        "name": chosen.device.model.encode(),
        "totalGlobalMem": chosen.mem_info[1],
        "major": major,
        "minor": minor,
        "multiProcessorCount": limits["MultiProcessorCount"],
        "warpSize": limits["WarpSize"],
        "sharedMemPerBlock": limits["MaxSharedMemoryPerBlock"],
        "maxThreadsPerBlock": limits["MaxThreadsPerBlock"],
        "maxThreadsDim": tuple(limits[f"MaxBlockDim{axis}"] for axis in "XYZ"),
        "maxGridSize": tuple(limits[f"MaxGridDim{axis}"] for axis in "XYZ"),
        **({"gcnArchName": chosen.device.arch.encode()} if chosen.device.kind == "hip" else {}),
    }


_refuse = refusal("cupy.cuda.runtime")


def __getattr__(name: str) -> Any:
    return xp.Device().kind == "hip" if name == "is_hip" else _refuse(name)
