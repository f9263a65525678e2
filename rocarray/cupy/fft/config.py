"""`cupy.fft.config`."""

from __future__ import annotations

import rocarray as xp
from rocarray.cupy.lacking import refusal


class PlanCache:
    """The transforms that one device keeps ready. It bounds itself."""

    def __init__(self, device: xp.Device) -> None:
        self._device = device

    def clear(self) -> None:
        self._device.backend.fft().release()


def get_plan_cache() -> PlanCache:
    return PlanCache(xp.Device())


def clear_plan_cache() -> None:
    get_plan_cache().clear()


__getattr__ = refusal("cupy.fft.config")
