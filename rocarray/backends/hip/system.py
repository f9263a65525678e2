"""What Linux's files say of libraries and GPUs, with nothing of ROCm loaded."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from rocarray import interrupts

#: Where /opt, /usr, /dev and /sys are.
ROOT = Path("/")
#: Debian's, Fedora's, and everybody's.
_DEFAULT_FOLDERS = ("usr/lib/x86_64-linux-gnu", "usr/lib64", "usr/lib", "usr/local/lib")
AMD_PCI_VENDOR = "0x1002"
#: Display controllers, and processing accelerators such as the MI300.
GPU_PCI_CLASSES = ("0x03", "0x12")


def read(path: Path) -> str:
    """A small file's text, or nothing."""
    with interrupts.suppress(OSError):
        return path.read_text(errors="surrogateescape").strip()
    return ""


def listing(folder: Path, prefix: str = "") -> list[Path]:
    """A folder's entries, or none. Shorter names come first, which puts node 2 before node 10."""
    with interrupts.suppress(OSError):
        names = [name for name in os.listdir(folder) if name.startswith(prefix)]
        return [folder / name for name in sorted(names, key=lambda name: (len(name), name))]
    return []


def versions_of(library: str, folder: Path) -> list[Path]:
    """`lib<library>.so` and its versioned names in `folder`, without the links that dangle."""
    named = listing(folder, f"lib{library}.so")
    return [path for path in named if library_name(path.name) and os.path.exists(path)]


def library_name(file_name: str) -> str | None:
    """`hipblas` for libhipblas.so.3.2, and for libhipblas.so.3.2-a1b2c3."""
    found = re.fullmatch(r"lib(.+?)\.so(\.[0-9][\w.-]*)?", file_name)
    return found[1] if found else None


def is_same_file(first: Path, second: Path) -> bool:
    with interrupts.suppress(OSError):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def library_path_folders() -> list[Path]:
    return [Path(each) for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each]


def system_folders() -> list[Path]:
    """Where the loader looks last. conda's Python names its own environment's first."""
    folders = [Path(sys.base_prefix, "lib")]
    for file in sorted(listing(ROOT / "etc/ld.so.conf.d")):
        if file.suffix == ".conf":
            folders += [ROOT / each for each in re.findall(r"(?m)^\s*/([^#\s]+)", read(file))]
    return [*folders, *(ROOT / each for each in _DEFAULT_FOLDERS)]


def loaded() -> dict[str, list[Path]]:
    """This process's shared libraries by `library_name`, with links followed."""
    code = r"(?m)^\S+ ..x. \S+ \S+ \S+ +(/.*?)(?: \(deleted\))?$"
    found: dict[str, list[Path]] = {}
    for file in dict.fromkeys(re.findall(code, read(Path("/proc/self/maps")))):
        if name := library_name(os.path.basename(file)):
            found.setdefault(name, []).append(Path(file))
    return found


def has_amd_card() -> bool:
    """Whether the PCI bus has an AMD GPU, with a driver or without."""
    return any(
        read(device / "vendor") == AMD_PCI_VENDOR
        and read(device / "class").startswith(GPU_PCI_CLASSES)
        for device in listing(ROOT / "sys/bus/pci/devices")
    )
