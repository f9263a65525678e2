"""The one place that imports hip-python, and only when an AMD GPU is looked for."""

from __future__ import annotations

import functools
import importlib
import os
import threading
from pathlib import Path
from typing import Any

from rocarray import interrupts
from rocarray.backends.errors import DeviceUnavailableError, InstallationError
from rocarray.backends.forking import between_forks
from rocarray.backends.hip import system, wsl
from rocarray.backends.hip.installation import DOCTOR_HINT, RUNTIME
from rocarray.backends.hip.libraries import library_path, open_library

#: The library behind each module.
_LIBRARIES = {"hip": RUNTIME, "hiprtc": "hiprtc"}
_steering = threading.RLock()


def imported(name: str) -> Any:
    """A module of `rocm.bindings`, with no library loaded for it."""
    try:
        return importlib.import_module(f"rocm.bindings.{name}")
    except ImportError as error:
        raise DeviceUnavailableError(
            f"hip-python 10 could not be imported ({error}). It exists for Linux on x86-64: "
            "pip install 'hip-python>=10,<11'"
        ) from None


@functools.cache
def binding(name: str) -> Any:
    """A module of `rocm.bindings`, such as `hip` or `hiprtc`, over the chosen ROCm."""
    module = imported(name)
    if library := _LIBRARIES.get(name):
        if library == RUNTIME:
            wsl.enable()
        open_library(library)
        between_forks(_steer, module, library)
    return module


def _steer(module: Any, library: str) -> None:
    """Have the module open our file.

    hip-python has no setting for that. It asks `get_library_path` at its first call, whose answer
    ignores a copy that is already loaded.
    """
    paths, file = imported("util.paths"), library_path(library)
    asked: list[str] = []

    def answer(name: str, *rest: object) -> object:
        if name != library:
            return original(name, *rest)
        asked.append(name)
        return os.fsencode(file)

    with _steering:
        original = paths.get_library_path
        try:
            paths.get_library_path = answer
            module.has_symbol("")
        finally:
            paths.get_library_path = original
    if not asked and library != RUNTIME:
        for other in system.loaded().get(library, []):
            if not system.is_same_file(other, Path(file)):
                raise InstallationError(
                    f"hip-python has already opened {other}, but the ROCm in use has {file}. "
                    "Use rocarray before calling hip-python."
                )


def missing_library(name: str, error: Exception) -> DeviceUnavailableError:
    """For hip-python's RuntimeError at a call."""
    return DeviceUnavailableError(f"ROCm's lib{name}.so cannot be used ({error}). {DOCTOR_HINT}")


@functools.cache
def runtime_version() -> int:
    """HIP's version, as major * 10^7 + minor * 10^5 + patch. It needs no GPU."""
    hip = binding("hip")
    try:
        status, version = hip.hipRuntimeGetVersion()
    except RuntimeError as error:
        interrupts.pass_on(error)
        raise missing_library(RUNTIME, error) from None
    if status:
        raise DeviceUnavailableError(f"hipRuntimeGetVersion failed with {status.name}")
    return int(version)


def version_text(version: int) -> str:
    return f"{version // 10**7}.{version // 10**5 % 100}.{version % 10**5}"
