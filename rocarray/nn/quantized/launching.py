"""What the functions that quantize have in common: their inputs, launches and faults."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NoReturn

import numpy as np

from rocarray.core.array import ROCArray
from rocarray.functions import reductions
from rocarray.functions.elementwise import isfinite
from rocarray.ir.kernel import Launch
from rocarray.runtime.device import Device


def starter(device: Device, plan: Callable[..., Launch], *facts: Hashable) -> Callable[..., None]:
    """What starts the launch `plan(target, *facts)`, which is planned once."""
    key = (plan, *facts)
    found: Callable[..., None] | None = device.plans.get(key)
    return found or device.remember(key, device.prepare(plan(device.target, *facts)))


def all_finite(scales: ROCArray) -> bool:
    """It waits for the device. A kernel that meets NaN or infinity leaves it in a scale."""
    return bool(reductions.all(isfinite(scales)))


def refuse_values(operation: str, name: str, x: ROCArray, otherwise: str) -> NoReturn:
    """Name the first element that is not finite. If all are, `otherwise` is the cause."""
    index = np.unravel_index(int(reductions.argmax(~isfinite(x))), x.shape)
    if np.isfinite(value := float(x[index])):
        raise ValueError(f"{operation}: {name} {otherwise}")
    raise ValueError(
        f"{operation}: {name} of shape {x.shape} holds {value} at {tuple(map(int, index))}; "
        "only finite values can be quantized"
    )
