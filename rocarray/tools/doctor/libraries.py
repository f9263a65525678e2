"""Loading ROCm's libraries as rocarray would, and learning why one does not. For a `Worker`."""

from __future__ import annotations

import contextlib
import importlib.metadata
import os
import re
from pathlib import Path

from rocarray.backends.errors import DeviceUnavailableError, InstallationError
from rocarray.backends.hip import installation, libraries, system
from rocarray.backends.hip.bindings import runtime_version, version_text
from rocarray.tools.doctor.facts import Library, Rocm


def load(name: str) -> Library:
    # hipBLAS brings its own rocBLAS, whatever that file is called.
    if name == "rocblas" and (brought := system.loaded().get(name)):
        return Library(name, str(brought[0]))
    file = None
    try:
        rocm = installation.current()
        if not (file := rocm.find(name)):
            return Library(name)
        libraries.load(rocm, file)
    except InstallationError as error:
        return Library(name, None, str(error), is_foreign=True)
    except DeviceUnavailableError:
        return Library(name)
    except OSError as error:
        needed = re.search(r"(GLIBCXX|CXXABI)_[0-9.]+", str(error))
        newer = _libstdcxx_with(needed[0], file.parent) if needed and file else None
        return Library(name, str(file), str(error), newer_libstdcxx=newer)
    installation.keep(rocm)
    return Library(name, os.path.realpath(file))


def describe_rocm() -> Rocm:
    """The ROCm that the loaded HIP runtime belongs to."""
    rocm = installation.current()
    folder = rocm.runtime.resolve().parent
    folder = folder.parent if folder.name in ("lib", "lib64") else folder
    release = system.read(folder / ".info/version").partition("-")[0]
    if not release and rocm.is_wheels:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            release = importlib.metadata.version("rocm-sdk-core")
    return Rocm(str(folder), version_text(runtime_version()), release or None, rocm.reason)


def other_runtimes() -> dict[str, str]:
    """See `Facts`."""
    ours = installation.current().runtime
    theirs = installation.runtimes_of_others().items()
    return {owner: str(file) for owner, file in theirs if not system.is_same_file(file, ours)}


def _libstdcxx_with(version: str, beside: Path) -> str | None:
    for folder in (beside, *system.library_path_folders(), *system.system_folders()):
        with contextlib.suppress(OSError):
            if f"{version}\0".encode() in (folder / "libstdc++.so.6").read_bytes():
                return str(folder / "libstdc++.so.6")
    return None
