"""WSL2, where ROCm has no /dev/kfd: librocdxg takes its calls to the Windows driver's /dev/dxg."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from rocarray import interrupts
from rocarray.backends.errors import DeviceUnavailableError
from rocarray.backends.hip import elf, installation, system

DETECTION = "HSA_ENABLE_DXG_DETECTION"
_WINDOWS_FILES = "usr/lib/wsl"


class Lack(NamedTuple):
    message: str
    #: Lines that start with two spaces are commands.
    fix: str


def is_in_use(root: Path) -> bool:
    """Whether GPUs are Windows's. That file is there for any vendor's."""
    return os.path.exists(root / "dev/dxg") and not os.path.exists(root / "dev/kfd")


def has_amd_gpu(root: Path) -> bool:
    """Nothing lists the GPUs, but Windows shows its drivers. A container sees only its own ROCm."""
    if not is_in_use(root):
        return False
    has_nvidia = os.path.exists(root / _WINDOWS_FILES / "lib/libcuda.so.1")
    return _has_amd_driver(root) or (_rocm() is not None and not has_nvidia)


def _has_amd_driver(root: Path) -> bool:
    """Its folder is like u0202082.inf_amd64_61e8e071c4b56ef4/B026184, with files named amd*."""
    packages = system.listing(root / _WINDOWS_FILES / "drivers")
    return any(
        system.listing(build, "amd")
        for package in packages
        if re.match(r"[uc][0-9]+\.inf_", package.name)
        for build in system.listing(package, "B")
    )


def _rocm() -> installation.Installation | None:
    with interrupts.suppress(DeviceUnavailableError):
        return installation.current()
    return None


def enable() -> None:
    """Before 7.13, ROCm looks for /dev/dxg only if it is told to. It reads that as it starts."""
    if is_in_use(system.ROOT) and (rocm := _rocm()) and _bridge(rocm):
        os.environ.setdefault(DETECTION, "1")


def _bridge(rocm: installation.Installation) -> Path | None:
    """The librocdxg that this ROCm would open: one of its own, or else the system's."""
    folders = (rocm.runtime.parent, *system.library_path_folders(), *system.system_folders())
    return next((file for each in folders for file in system.versions_of("rocdxg", each)), None)


def _is_built_for_wsl(rocm: installation.Installation) -> bool:
    """AMD's older packages for WSL replace the HSA runtime with one that needs no bridge."""
    files = system.versions_of("hsa-runtime64", rocm.runtime.parent)
    return any("libdxcore.so" in elf.links(file).needed for file in files)


def lack(root: Path) -> Lack:
    """What to mend first, when HIP finds no GPU."""
    folders = (root / _WINDOWS_FILES / "lib", root / "usr/lib", *system.library_path_folders())
    if not any(os.path.exists(folder / "libdxcore.so") for folder in folders):
        return Lack(
            "This is WSL, and Windows's libdxcore.so is not here.",
            "In Windows, run `wsl --update`. A container needs the file passed in:\n"
            "  docker run --device /dev/dxg -v /usr/lib/wsl/lib/libdxcore.so:/usr/lib/libdxcore.so"
            " ...",
        )
    if system.listing(root / _WINDOWS_FILES / "drivers") and not _has_amd_driver(root):
        return Lack(
            "This is WSL, and no driver of AMD's is among Windows's.",
            "Install AMD's Adrenalin driver in Windows, and run `wsl --shutdown` there.",
        )
    rocm = _rocm()
    if rocm is None or not _is_built_for_wsl(rocm):
        if rocm is None or not _bridge(rocm):
            return Lack(
                "This is WSL, where ROCm reaches the GPU through librocdxg, which is missing.",
                "Install ROCm 7.2 or newer with its librocdxg. AMD's newer wheels hold it, as does "
                "the package amdrocm-wsl; for 7.2, see https://github.com/ROCm/librocdxg. Put its "
                "folder in LD_LIBRARY_PATH if it is not ROCm's own.",
            )
        if (value := os.environ.get(DETECTION, "1")) != "1":
            return Lack(
                f"This is WSL, and {DETECTION}={value} keeps ROCm from the GPU.",
                f"Let rocarray set it:\n  unset {DETECTION}",
            )
        if rocm.reason == installation.LOADED:
            return Lack(
                f"This is WSL, and another library may have started ROCm without {DETECTION}.",
                f"Before Python starts:\n  export {DETECTION}=1",
            )
    return Lack(
        "This is WSL, and ROCm finds no GPU behind /dev/dxg.",
        "Update AMD's Adrenalin driver in Windows, and run `wsl --shutdown` there. librocdxg needs "
        "ROCm 7.2 or newer, and must be of the same release.",
    )
