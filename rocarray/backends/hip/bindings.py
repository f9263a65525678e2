"""The one place that imports hip-python, and only when an AMD GPU is looked for."""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any

from rocarray import interrupts
from rocarray.backends.errors import DeviceUnavailableError

DOCTOR_HINT = "`python -m rocarray doctor` names the fix."


@functools.cache
def binding(name: str) -> Any:
    """A module of `rocm.bindings`, such as `hip` or `hiprtc`."""
    try:
        return importlib.import_module(f"rocm.bindings.{name}")
    except ImportError as error:
        raise DeviceUnavailableError(
            f"hip-python 10 could not be imported ({error}). It exists for Linux on x86-64: "
            "pip install 'hip-python>=10,<11'"
        ) from None


def library_path(name: str) -> str:
    """Where hip-python looks for `lib<name>.so`; the bare file name if it knows no folder."""
    return os.fsdecode(binding("util.paths").get_library_path(name))


def wanted_library(name: str) -> str:
    """The path or bare name that hip-python picks. AMD's wheels know MIOpen in lower case."""
    for spelling in dict.fromkeys((name, name.lower())):
        # The wheels raise for a library whose wheel is absent.
        with interrupts.suppress(OSError):
            if os.path.isabs(path := library_path(spelling)):
                return path
    return f"lib{name}.so"


def missing_library(name: str, error: Exception) -> DeviceUnavailableError:
    return DeviceUnavailableError(
        f"ROCm's lib{name}.so could not be loaded ({error}). Install ROCm, or set ROCM_PATH to "
        f"the folder that holds its lib/. {DOCTOR_HINT}"
    )


@functools.cache
def runtime_version() -> int:
    """HIP's version, as major * 10^7 + minor * 10^5 + patch. It needs no GPU."""
    try:
        status, version = binding("hip").hipRuntimeGetVersion()
    except DeviceUnavailableError:
        raise
    except RuntimeError as error:
        interrupts.pass_on(error)
        raise missing_library("amdhip64", error) from None
    if status:
        raise DeviceUnavailableError(f"hipRuntimeGetVersion failed with {status.name}")
    return int(version)


def version_text(version: int) -> str:
    return f"{version // 10**7}.{version // 10**5 % 100}.{version % 10**5}"
