"""The one place that imports NVIDIA's packages."""

from __future__ import annotations

import ctypes
import functools
import importlib
from typing import Any

from rocarray import interrupts
from rocarray.backends.errors import DeviceUnavailableError

INSTALL_HINT = "pip install 'rocarray[cuda]'"


@functools.cache
def binding(name: str) -> Any:
    """A module of the `cuda` package, such as `bindings.driver`."""
    try:
        return importlib.import_module(f"cuda.{name}")
    except ImportError as error:
        raise DeviceUnavailableError(f"{error}: {INSTALL_HINT}") from None


def open_library(name: str) -> ctypes.CDLL:
    """An NVIDIA library, or the copy of it that this process has already loaded."""
    pathfinder = binding("pathfinder")
    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    except (OSError, RuntimeError) as error:
        interrupts.pass_on(error)
        raise DeviceUnavailableError(f"{name} did not load ({error}): {INSTALL_HINT}") from None
