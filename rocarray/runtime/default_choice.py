"""Which device a process uses when it names none. `opened` gives the device of a name."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from typing import TypeVar

from rocarray.backends import discovery, kinds
from rocarray.backends.errors import DeviceError, DeviceUnavailableError

_D = TypeVar("_D")


def choose_default(opened: Callable[[str], _D]) -> _D:
    """$ROCARRAY_DEVICE, else the largest usable AMD GPU, else NVIDIA's, else the cpu."""
    if chosen := os.environ.get("ROCARRAY_DEVICE"):
        return opened(chosen)
    problems: dict[str, list[str]] = {kind: [] for kind in kinds.GPU_KINDS}
    usable = (largest_usable(opened, kind, found) for kind, found in problems.items())
    device = next(filter(None, usable), None) or opened("cpu")
    if problems[kinds.AMD] and discovery.amd_gpu_present():
        warnings.warn(
            f"rocarray is using {device}, because an AMD GPU is present but unusable: "
            + "; ".join(problems[kinds.AMD]),
            RuntimeWarning,
            stacklevel=2,
        )
    return device


def largest_usable(opened: Callable[[str], _D], kind: str, problems: list[str]) -> _D | None:
    try:
        indices = discovery.gpus_by_size(kind)
    except (DeviceUnavailableError, DeviceError) as error:
        if discovery.was_started(kind) or discovery.is_misinstalled(error):
            raise  # a forked child must hear of it, not drop to the cpu
        problems.append(str(error))
        return None
    for index in indices:
        try:
            return opened(f"{kind}:{index}")
        except DeviceUnavailableError as error:
            problems.append(str(error))
    return None
