"""Page-locked memory of the host. It is freed with its last array, and no pool keeps it."""

from __future__ import annotations

from typing import Any

import numpy as np

import rocarray as xp
from rocarray.cupy.lacking import refusal


class PinnedMemoryPointer(np.ndarray[Any, Any]):
    """Bytes for `numpy.frombuffer`."""

    @property
    def ptr(self) -> int:
        return self.ctypes.data


def alloc_pinned_memory(size: int) -> PinnedMemoryPointer:
    return xp.empty_pinned(size, xp.uint8).view(PinnedMemoryPointer)


class PinnedMemoryPool:
    def malloc(self, size: int) -> PinnedMemoryPointer:
        return alloc_pinned_memory(size)

    def n_free_blocks(self) -> int:
        return 0

    def free_all_blocks(self) -> None:
        """It keeps none."""


_default_pool = PinnedMemoryPool()


def get_default_pinned_memory_pool() -> PinnedMemoryPool:
    return _default_pool


def set_pinned_memory_allocator(allocator: Any = None) -> None:
    """Takes None or the `malloc` of a PinnedMemoryPool, which do the same."""
    if allocator is not None and type(getattr(allocator, "__self__", None)) is not PinnedMemoryPool:
        raise NotImplementedError(
            f"set_pinned_memory_allocator: pinned memory comes from the driver, and cannot from "
            f"{allocator!r}; keep an array of cupyx.empty_pinned to use it again"
        )


__getattr__ = refusal("cupy.cuda.pinned_memory")
