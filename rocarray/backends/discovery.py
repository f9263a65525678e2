"""Which devices exist, and opening one by name."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from rocarray.backends.errors import DeviceUnavailableError, InstallationError, refuse_after_fork
from rocarray.backends.kinds import AMD

if TYPE_CHECKING:
    from rocarray.backends.base import Backend
    from rocarray.backends.gpu.backend import Vendor

_drivers: dict[str, tuple[Vendor, int]] = {}


def driver(kind: str) -> Vendor:
    """The vendor's runtime, started on first use. Raises DeviceUnavailableError with the cause."""
    from rocarray.backends.cuda.driver import CudaDriver
    from rocarray.backends.hip.driver import HipDriver

    if kind not in _drivers:
        _drivers[kind] = (HipDriver() if kind == AMD else CudaDriver(), os.getpid())
    started, process = _drivers[kind]
    if process != os.getpid():
        refuse_after_fork()
    return started


def was_started(kind: str) -> bool:
    """Whether this process, or the one it was forked from, has started the vendor's runtime."""
    return kind in _drivers


def gpus_by_size(kind: str) -> list[int]:
    """The indices of a vendor's GPUs, the one with the most compute units first."""
    found = driver(kind)
    return sorted(range(found.device_count()), key=lambda i: -found.describe(i).compute_units)


def amd_gpu_present() -> bool:
    """Whether the machine has an AMD GPU that the user has not hidden, usable or not."""
    from rocarray.backends.hip import system, wsl

    hidden = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    if any(os.environ.get(name) in ("", "-1") for name in hidden):
        return False
    if was_started(AMD) or os.path.exists(system.ROOT / "dev/kfd"):
        return True
    return system.has_amd_card() or wsl.has_amd_gpu(system.ROOT)


def is_misinstalled(error: Exception) -> bool:
    """Whether a mixed ROCm keeps us from a GPU, which is no reason to take another device."""
    return isinstance(error, InstallationError) and amd_gpu_present()


def prepare_to_share(kind: str) -> None:
    """Raise unless other libraries have our runtime: HIP 7 crashes on another one's stream."""
    if kind == AMD and was_started(AMD):
        from rocarray.backends.hip.libraries import refuse_second_runtime

        refuse_second_runtime()


def open_gpu(kind: str, index: int) -> Backend:
    from rocarray.backends.gpu.backend import GpuBackend

    found = driver(kind)
    count = found.device_count()
    if index >= count:
        names = ", ".join(f"{kind}:{i}" for i in range(count))
        raise DeviceUnavailableError(f"there is no such GPU; this process sees {names}")
    return GpuBackend(found, index)


def open_cpu(arch: str | None) -> Backend:
    """The host, as itself or emulating the AMD chip `arch`."""
    from rocarray.backends.cpu.backend import CpuBackend

    return CpuBackend(arch)
