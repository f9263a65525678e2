"""Choosing the one ROCm that this process uses.

A machine often has several, and the loader will map two HIP runtimes side by side. Neither then
knows the other's memory or streams. So the choice follows PyTorch and CuPy, and every library
comes from the installation that the runtime is in.
"""

from __future__ import annotations

import importlib.util
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rocarray import interrupts
from rocarray.backends.errors import DeviceUnavailableError, InstallationError
from rocarray.backends.hip import elf, system

RUNTIME = "amdhip64"
OLDEST = (6, 3)
#: The reason for an installation that another library brought in.
LOADED = "already loaded"
DOCTOR_HINT = "`python -m rocarray doctor` names the fix."
#: Below a ROCm's folder: AMD's and Arch's, Fedora's, Debian's, ROCm 10's, and the folder itself.
_LIBRARY_FOLDERS = ("lib", "lib64", "lib/x86_64-linux-gnu", "core/lib", ".")


class Installation(NamedTuple):
    #: The HIP runtime's file.
    runtime: Path
    #: Why it is this one, to follow "It is".
    reason: str

    @property
    def is_wheels(self) -> bool:
        return self.runtime.parent.parent.name.startswith("_rocm_sdk_")

    @property
    def folders(self) -> list[Path]:
        """Where its libraries may be. The first is the runtime's."""
        own = self.runtime.parent
        if self.is_wheels:
            return [own, *_wheel_libraries(own.parent.parent)]
        if own.parent.name == "torch":
            return [own]
        # Spack and Nix give each library a folder. One with a runtime is another installation's.
        further = [*system.library_path_folders(), *system.system_folders()]
        further = [each for each in further if not system.versions_of(RUNTIME, each)]
        return [*dict.fromkeys([own, self.runtime.resolve().parent, *further])]

    def find(self, name: str) -> Path | None:
        """Its `lib<name>.so`, under any version. InstallationError if all are another HIP's."""
        if name == RUNTIME:
            return self.runtime
        folders, major = self.folders, hip_major(self.runtime)
        files = [file for folder in folders for file in system.versions_of(name, folder)]
        if not files:
            return None
        if self.is_wheels:
            _refuse_mixed_wheels(self.runtime, files[0])
        for file in files:
            if major is None or hip_major(file, folders) in (major, None):
                return file
        raise InstallationError(
            f"{files[0]} is made for HIP {hip_major(files[0], folders)}, but the runtime "
            f"{self.runtime} is HIP {major}. Install all of ROCm's packages from one release."
        )


def hip_major(file: Path, folders: Iterable[Path] = ()) -> int | None:
    """The HIP that a library is part of or is linked to. hipBLAS says so through its rocBLAS."""
    links = elf.links(file)
    for name in (links.soname, *links.needed):
        if found := re.fullmatch(r"lib(?:amdhip64|hiprtc)\.so\.([0-9]{1,4})", name):
            return int(found[1])
    below = (each for each in links.needed if system.library_name(each) == "rocblas")
    rocblas = _first_existing(folder / name for name in below for folder in folders)
    return hip_major(rocblas) if rocblas else None


#: A dictionary, because setdefault is atomic.
_in_use: dict[str, Installation] = {}


def keep(chosen: Installation) -> None:
    """Use it from now on, unless one is in use. A child process calls this with its parent's."""
    _in_use.setdefault("rocm", chosen)


def current() -> Installation:
    """The ROCm in use, or else the one to load. DeviceUnavailableError if there is none."""
    return _in_use.get("rocm") or _choose()


def _choose() -> Installation:
    named, loaded = _named(), loaded_runtimes()
    refuse_several(loaded)
    if named and loaded and not system.is_same_file(named.runtime, loaded[0]):
        raise InstallationError(
            f"ROCARRAY_ROCM_PATH names {named.runtime}, but this process has already loaded the "
            f"HIP runtime {loaded[0]}, and can use only one. Unset ROCARRAY_ROCM_PATH."
        )
    if named:
        return named
    if loaded:
        # Its libraries are beside the name under which it was installed, which may be a link.
        names = (each.runtime for each in installed())
        runtime = next((each for each in names if system.is_same_file(each, loaded[0])), loaded[0])
        return Installation(runtime, LOADED)
    for owner, runtime in runtimes_of_others().items():
        if owner != "PyTorch" or _torch_hip_version() >= OLDEST:
            return Installation(runtime, f"{owner}'s")
    if found := next(installed(), None):
        return found
    raise DeviceUnavailableError(
        f"ROCm's lib{RUNTIME}.so could not be loaded (there is none in this Python environment, "
        f"in {_root()[0]} or on the library path). Install ROCm, or set ROCM_PATH to the folder "
        f"that holds its lib/. {DOCTOR_HINT}"
    )


def loaded_runtimes() -> list[Path]:
    """Without HIP 5, which distributions load with MPI, and which nothing then starts."""
    return [file for file in system.loaded().get(RUNTIME, []) if not _is_hip_5(file)]


def refuse_several(runtimes: list[Path]) -> None:
    if len(runtimes) > 1:
        raise InstallationError(
            f"this process has loaded the HIP runtimes {' and '.join(map(str, runtimes))}, which "
            "cannot share memory or streams. Import torch before anything else that uses ROCm, "
            "leave ROCARRAY_ROCM_PATH unset, and install PyTorch and CuPy for the same ROCm. "
            + DOCTOR_HINT
        )


def _named() -> Installation | None:
    if not (folder := os.environ.get("ROCARRAY_ROCM_PATH")):
        return None
    if runtimes := _runtimes_below(Path(folder)):
        return Installation(runtimes[0], "named by ROCARRAY_ROCM_PATH")
    raise InstallationError(
        f"ROCARRAY_ROCM_PATH is {folder}, which has no lib/lib{RUNTIME}.so. Set it to the folder "
        "of a ROCm, such as /opt/rocm, or unset it."
    )


def installed() -> Iterator[Installation]:
    """Every ROCm but PyTorch's own, in the order of preference."""
    for runtime in _wheel_runtimes():
        yield Installation(runtime, "in AMD's wheels")
    root, reason = _root()
    for runtime in _runtimes_below(root):
        yield Installation(runtime, reason)
    for folder in (*system.library_path_folders(), *system.system_folders()):
        for runtime in _runtimes_in(folder):
            yield Installation(runtime, "on the library path")


def _root() -> tuple[Path, str]:
    for variable in ("ROCM_PATH", "ROCM_HOME"):
        if folder := os.environ.get(variable):
            return Path(folder), f"named by {variable}"
    return system.ROOT / "opt/rocm", "in the usual place"


def _runtimes_below(root: Path) -> list[Path]:
    return [file for each in _LIBRARY_FOLDERS for file in _runtimes_in(root / each)]


def _runtimes_in(folder: Path) -> list[Path]:
    """The one that the development package links to, and then the newest.

    HIP 5 counts only as a last resort, and only with that package: it then is the user's ROCm.
    """
    bare = f"lib{RUNTIME}.so"
    files = system.versions_of(RUNTIME, folder.absolute())
    files = [file for file in files if file.name == bare or not _is_hip_5(file)]
    return sorted(files, key=lambda f: (_is_hip_5(f), f.name != bare, -(hip_major(f) or 0)))


def _is_hip_5(file: Path) -> bool:
    return (hip_major(file) or OLDEST[0]) < OLDEST[0]


def _first_existing(paths: Iterable[Path]) -> Path | None:
    return next(filter(os.path.exists, paths), None)


# Python's packages. None is imported: that takes seconds, and loads what is still to be chosen.


def _package_folder(name: str) -> Path | None:
    # A program may have put anything in sys.modules, or have its own finder refuse the name.
    with interrupts.suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(name)
        return Path(spec.origin).parent if spec and spec.origin else None
    return None


def runtimes_of_others() -> dict[str, Path]:
    """The HIP runtime that PyTorch and CuPy each load when they are the first to."""
    found = {"PyTorch": _torch_runtime(), "CuPy": _cupy_runtime()}
    return {owner: runtime for owner, runtime in found.items() if runtime}


def _torch_runtime() -> Path | None:
    """pytorch.org's wheels hold a ROCm, AMD's load `rocm_sdk`, and other builds link to one."""
    if not (torch := _package_folder("torch")):
        return None
    if bundled := system.versions_of(RUNTIME, torch / "lib"):
        return bundled[0]
    if os.path.exists(torch / "_rocm_init.py"):
        return next(_wheel_runtimes(), None)
    return _linked_runtime(torch / "lib/libc10_hip.so")


def _torch_hip_version() -> tuple[int, ...]:
    torch = _package_folder("torch")
    text = system.read(torch / "version.py") if torch else ""
    found = re.search(r"(?m)^hip\b.*= *['\"]([0-9]{1,4})\.([0-9]{1,4})", text)
    return tuple(map(int, found.groups())) if found else OLDEST


def _cupy_runtime() -> Path | None:
    if not (backends := _package_folder("cupy_backends")):
        return None
    modules = system.listing(backends / "cuda/api", "runtime.")
    return next(filter(None, (_linked_runtime(m) for m in modules if m.suffix == ".so")), None)


def _linked_runtime(library: Path) -> Path | None:
    links = elf.links(library)
    names = [name for name in links.needed if system.library_name(name) == RUNTIME]
    folders = (*links.rpath, *system.library_path_folders(), *links.runpath)
    found = _first_existing(
        folder / name for name in names for folder in (*folders, *system.system_folders())
    )
    return None if found is None or _is_hip_5(found) else found.absolute()


def _wheel_runtimes() -> Iterator[Path]:
    if sdk := _package_folder("rocm_sdk"):
        for core in system.listing(sdk.parent, "_rocm_sdk_core"):
            yield from _runtimes_in(core / "lib")


def _wheel_libraries(site: Path) -> list[Path]:
    """Older wheels have a package for each family of chips, and `rocm_sdk` knows which is due."""
    folders = [each / "lib" for each in system.listing(site, "_rocm_sdk_libraries")]
    if len(folders) > 1:
        # It raises UnboundLocalError if that family's wheel is absent.
        with interrupts.suppress(ImportError, OSError, ValueError, UnboundLocalError):
            return [importlib.import_module("rocm_sdk").find_libraries("hipblas")[0].parent]
    return folders


def _refuse_mixed_wheels(runtime: Path, library: Path) -> None:
    core, other = map(_wheel_version, (runtime, library))
    if core and other and core != other:
        raise InstallationError(
            f"{library} is from ROCm {other}'s wheels, but the runtime is from {core}'s. Install "
            f'"rocm[libraries]=={core}" from the same index.'
        )


def _wheel_version(file: Path) -> str | None:
    """`_rocm_sdk_core/` is installed with `rocm_sdk_core-7.12.0.dist-info/`."""
    package = file.parent.parent
    for record in system.listing(package.parent, "rocm_sdk_"):
        name, _, version = record.name.removesuffix(".dist-info").partition("-")
        if f"_{name}".lower() == package.name.lower():
            return version
    return None
