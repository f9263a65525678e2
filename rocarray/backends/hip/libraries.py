"""Loading the chosen ROCm's libraries, so that each binds to others of the same release."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from pathlib import Path

from rocarray import interrupts
from rocarray.backends.errors import DeviceUnavailableError, InstallationError
from rocarray.backends.hip import elf, installation, system
from rocarray.backends.hip.installation import DOCTOR_HINT, RUNTIME, Installation

#: The parts that work only with their own release.
_MATCHED = re.compile(r"amdhip64|hiprtc|hipblas\w*|roc(blas|solver|sparse|fft)")
#: Those that people replace on purpose, with LD_PRELOAD.
_REPLACEABLE = ("hsa-runtime64", "amd_comgr")

_opened: dict[str, Path] = {}
_modules_at_last_check = 0


def library_path(name: str) -> str:
    """The file that serves as `lib<name>.so`. DeviceUnavailableError if there is none."""
    return str(_required(installation.current(), name))


def _required(rocm: Installation, name: str) -> Path:
    if file := rocm.find(name):
        return file
    part = 'AMD\'s wheels have it in "rocm[libraries]"' if rocm.is_wheels else "Install that part"
    raise DeviceUnavailableError(
        f"ROCm's lib{name}.so could not be loaded (there is none beside {rocm.runtime}, and one "
        f"from another ROCm would not fit). {part}. {DOCTOR_HINT}"
    )


def open_library(name: str) -> ctypes.CDLL:
    """A library of the ROCm in use. The first one that loads settles which that is."""
    if name not in _opened:
        rocm = installation.current()
        file = _required(rocm, name)
        try:
            load(rocm, file)
        except OSError as error:
            interrupts.pass_on(error)
            raise DeviceUnavailableError(
                f"ROCm's lib{name}.so could not be loaded ({error}).{_suspects(rocm)} {DOCTOR_HINT}"
            ) from None
        installation.keep(rocm)
        _opened.setdefault(name, file)
    return ctypes.CDLL(str(_opened[name]))  # a new object, since callers set `argtypes`


def load(rocm: Installation, file: Path) -> None:
    """Load a library after the ROCm libraries that it needs. Raises OSError.

    The loader takes whatever is loaded under the name that it wants, and otherwise prefers
    LD_LIBRARY_PATH to a library's own folder.
    """
    folders, loaded, seen = rocm.folders, system.loaded(), {file}

    def load_below(library: Path) -> None:
        for needed in _parts_needed(library):
            ours = next((each / needed for each in folders if os.path.exists(each / needed)), None)
            if ours is None or ours in seen:
                continue
            seen.add(ours)
            name = system.library_name(needed) or ""
            others = (each for each in loaded.get(name, []) if not system.is_same_file(each, ours))
            taken = next((each for each in others if elf.links(each).soname == needed), None)
            if taken is None:
                load_below(ours)
                with interrupts.suppress(OSError):  # `file` then fails too, and says why
                    ctypes.CDLL(str(ours))
            elif name not in _REPLACEABLE:
                raise InstallationError(
                    f"{library} needs {ours}, but this process has loaded {taken} of another ROCm "
                    "under that name. Import torch first, or take that ROCm out of "
                    f"LD_LIBRARY_PATH. {DOCTOR_HINT}"
                )

    load_below(file)
    ctypes.CDLL(str(file))


def _parts_needed(library: Path) -> list[str]:
    """The names of ROCm's files that a library links to or will open."""
    needed = list(elf.links(library).needed)
    # These two open comgr later, by a versioned name that no file in PyTorch's folder has.
    if system.library_name(library.name) in (RUNTIME, "hiprtc"):
        compilers = system.versions_of("amd_comgr", library.parent)
        if len(set(map(os.path.realpath, compilers))) == 1:
            needed.append(compilers[0].name)
    names = {each: system.library_name(each) or "" for each in needed}
    return [
        each for each, name in names.items() if _MATCHED.fullmatch(name) or name in _REPLACEABLE
    ]


def _suspects(rocm: Installation) -> str:
    """Parts of another ROCm that were loaded first. MPI and OpenCL bring the system's."""
    loaded = system.loaded()
    for name in _REPLACEABLE:
        ours = system.versions_of(name, rocm.runtime.parent)
        for file in loaded.get(name, []) if ours else []:
            if not any(system.is_same_file(file, each) for each in ours):
                return (
                    f" This process had loaded {file} of another ROCm. Use rocarray before the "
                    f"library that loads it, or set LD_PRELOAD={ours[0]}."
                )
    return ""


def refuse_second_runtime() -> None:
    """Raise if another HIP runtime has come since ours. It looks again after each import."""
    global _modules_at_last_check
    if (count := len(sys.modules)) != _modules_at_last_check:
        installation.refuse_several(installation.loaded_runtimes())
        _modules_at_last_check = count
