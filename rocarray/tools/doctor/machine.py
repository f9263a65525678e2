"""The facts that /sys, /dev and the environment hold. They are there even when HIP cannot start."""

from __future__ import annotations

import errno
import grp
import importlib.metadata
import os
import platform
import pwd
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from rocarray._version import __version__
from rocarray.backends.hip import wsl
from rocarray.backends.hip.system import AMD_PCI_VENDOR, GPU_PCI_CLASSES, listing, read, versions_of
from rocarray.tools.doctor.facts import Access, Card, DeviceFile, Machine, Node

_VARIABLES = re.compile(
    r"HSA_OVERRIDE_GFX_VERSION(_\d+)?|(HIP|ROCR|CUDA)_VISIBLE_DEVICES|ROCM_PATH|ROCM_HOME"
    r"|ROCBLAS_TENSILE_LIBPATH|HSA_ENABLE_DXG_DETECTION|CXX|ROCARRAY_(ROCM_PATH|DEVICE|CPU_TARGET|FUSE)"
)
_PACKAGES = ("numpy", "ml_dtypes", "hip-python", "rocm-sdk-core", "cuda-bindings")
_PCI_VENDORS: dict[str, Literal["amd", "nvidia"]] = {AMD_PCI_VENDOR: "amd", "0x10de": "nvidia"}
_ACCESS: dict[int | None, Access] = {
    errno.ENOENT: "missing",
    errno.EACCES: "denied",
    errno.EPERM: "blocked",
}


def inspect(root: Path = Path("/"), environment: Mapping[str, str] = os.environ) -> Machine:
    """The machine whose file system starts at `root`. What cannot be read counts as absent."""
    release = re.search(r'^PRETTY_NAME="?([^"\n]*)', read(root / "etc/os-release"), re.MULTILINE)
    return Machine(
        system=platform.system(),
        processor=platform.machine(),
        distribution=release[1] if release else platform.system(),
        kernel=platform.release(),
        versions=dict(_versions()),
        container=_in_container(root, environment),
        wsl=wsl.is_in_use(root),
        wsl_amd_gpu=wsl.has_amd_gpu(root),
        wsl_lack=wsl.lack(root) if wsl.is_in_use(root) else None,
        driver_loaded=os.path.isdir(root / "sys/module/amdgpu"),
        driver_version=read(root / "sys/module/amdgpu/version") or None,
        driver_disabled_by=_driver_disabled_by(root),
        cards=list(_cards(root)),
        nodes=list(_nodes(root)),
        kfd=_device_file(root, "/dev/kfd"),
        installations=[
            f"/opt/{folder.name}"
            for folder in listing(root / "opt")
            if folder.name.startswith("rocm") and versions_of("amdhip64", folder / "lib")
        ],
        environment={
            name: environment[name] for name in sorted(environment) if _VARIABLES.fullmatch(name)
        },
    )


def chip_name(target_version: int) -> str:
    """The driver's gfx_target_version in words: 90010 is gfx90a, and 110501 is gfx1151."""
    major, minor, step = target_version // 10000, target_version // 100 % 100, target_version % 100
    return f"gfx{major}{minor:x}{step:x}"


def _versions() -> Iterator[tuple[str, str]]:
    yield "rocarray", __version__
    yield "Python", platform.python_version()
    for package in _PACKAGES:
        try:
            yield package, importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            continue


def _in_container(root: Path, environment: Mapping[str, str]) -> bool:
    marks = (".dockerenv", "run/.containerenv", ".singularity.d")
    marked = any(os.path.exists(root / mark) for mark in marks)
    return marked or "KUBERNETES_SERVICE_HOST" in environment or "container" in environment


def _driver_disabled_by(root: Path) -> str | None:
    if re.search(r"\bnomodeset\b|blacklist=\S*\bamdgpu\b", read(root / "proc/cmdline")):
        return "/proc/cmdline"
    for path in listing(root / "etc/modprobe.d"):
        if path.suffix == ".conf" and re.search(r"(?m)^\s*blacklist\s+amdgpu\s*$", read(path)):
            return f"/etc/modprobe.d/{path.name}"
    return None


def _cards(root: Path) -> Iterator[Card]:
    for folder in listing(root / "sys/bus/pci/devices"):
        vendor = _PCI_VENDORS.get(read(folder / "vendor"))
        if vendor and read(folder / "class").startswith(GPU_PCI_CLASSES):
            link = folder / "driver"
            driver = Path(os.path.realpath(link)).name if os.path.islink(link) else None
            yield Card(vendor, folder.name, read(folder / "device"), driver)


def _nodes(root: Path) -> Iterator[Node]:
    """The GPUs in HIP's order. Processors are nodes too, and a GPU kept from us is unreadable."""
    for folder in listing(root / "sys/devices/virtual/kfd/kfd/topology/nodes"):
        pairs = re.findall(r"(?m)^(\w+) ([0-9]{1,20})$", read(folder / "properties"))
        properties = {name: int(value) for name, value in pairs}
        if simds := properties.get("simd_count"):
            version = properties.get("gfx_target_version")
            minor = properties.get("drm_render_minor", 0)
            yield Node(
                arch=chip_name(version) if version else None,
                compute_units=simds // (properties.get("simd_per_cu") or 1),
                render=_device_file(root, f"/dev/dri/renderD{minor}"),
            )


def _device_file(root: Path, name: str) -> DeviceFile:
    """Open it as ROCm does, because permission bits show neither ACLs nor a container's rules."""
    found = DeviceFile(name, "ok")
    path = root / name.lstrip("/")
    try:
        found.gid = path.stat().st_gid
        os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    except OSError as error:
        found.access, found.error = _ACCESS.get(error.errno, "broken"), error.strerror
    if found.gid is not None:
        found.group, found.joined_since_login = _membership(found.gid)
    return found


def _membership(gid: int) -> tuple[str | None, bool]:
    """A group's name, and whether the user is in it though this process is not."""
    try:
        group = grp.getgrgid(gid)
    except KeyError:
        return None, False
    try:
        user = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return group.gr_name, False
    personal = group.gr_name == user and gid != 0
    pending = user in group.gr_mem and gid not in (*os.getgroups(), os.getegid())
    return None if personal else group.gr_name, pending
