"""The memory pool of each device: its statistics, its limit, and giving memory back."""

from __future__ import annotations

import operator
from typing import SupportsIndex

from rocarray.runtime.device import Device, DeviceLike
from rocarray.runtime.pool import MemoryStats, Pool

__all__ = ["MemoryStats", "release", "reset_peak", "set_limit", "stats"]


def _relieved(device: DeviceLike) -> Pool:
    pool = Device(device).pool
    if not pool.capturing:
        pool.relieve(None)  # deferred values may hold arrays that the program has deleted
    return pool


def stats(device: DeviceLike = None) -> MemoryStats:
    """The bytes that arrays hold, and those kept for reuse."""
    return _relieved(device).stats()


def set_limit(nbytes: int | None, device: DeviceLike = None) -> None:
    """Let the pool take at most `nbytes` from the device; None lifts the limit."""
    if nbytes is not None and not isinstance(nbytes, SupportsIndex):
        raise TypeError(f"set_limit: the limit is an integer or None, not {nbytes!r}; use int()")
    limit = None if nbytes is None else operator.index(nbytes)
    if limit is not None and limit < 0:
        raise ValueError(f"set_limit: the limit is a number of bytes or None, not {nbytes}")
    pool = Device(device).pool
    pool.limit = limit
    pool.release()


def release(device: DeviceLike = None) -> int:
    """Give the unused memory back, for other libraries or processes. Returns its bytes."""
    return _relieved(device).release()


def reset_peak(device: DeviceLike = None) -> None:
    """Start `stats().peak` again from what is in use. Call `release` first for an exact figure."""
    Device(device).pool.reset_peak()


def __dir__() -> list[str]:
    return __all__
