"""`cupy.cuda.MemoryPool`, over the one pool that each device has."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import rocarray as xp
from rocarray.core.array import Memory
from rocarray.cupy.lacking import refusal

OutOfMemoryError = MemoryError


def alloc(size: int) -> Memory:
    """That many bytes of the current device, as `x.data` gives them: a RawKernel takes it."""
    return xp.empty(size, xp.uint8).data


class MemoryPool:
    """Every instance stands for the current device's pool."""

    def __init__(self, allocator: object = None) -> None:
        if allocator is not None:
            raise NotImplementedError(
                "MemoryPool: rocarray's pool takes memory from the driver alone; pass no allocator"
            )

    def malloc(self, size: int) -> Memory:
        return alloc(size)

    def used_bytes(self) -> int:
        xp.Device().flush(everything=True)  # a deferred value has no memory yet
        return xp.memory.stats().in_use

    def free_bytes(self) -> int:
        return self.total_bytes() - self.used_bytes()

    def total_bytes(self) -> int:
        return self.used_bytes() + xp.memory.stats().cached

    def free_all_blocks(self, stream: xp.Stream | None = None) -> None:
        """Give back the unused memory of the stream's device, or of the current one."""
        xp.memory.release(None if stream is None else stream.device)

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        """In bytes, or as a part of the device's memory. Nothing, or 0, lifts the limit."""
        if fraction is not None:
            if size is not None or not 0 <= fraction <= 1:
                raise ValueError(
                    f"set_limit: give a size, or else a fraction from 0 to 1, not {size=} and "
                    f"{fraction=}"
                )
            size = int(fraction * xp.Device().backend.memory_info()[1])
        xp.memory.set_limit(int(size) if size else None)

    def get_limit(self) -> int:
        return xp.memory.stats().limit or 0

    def __getattr__(self, name: str) -> NoReturn:
        refusal("cupy.cuda.MemoryPool", "see used_bytes and free_bytes")(name)


_default_pool = MemoryPool()


def get_default_memory_pool() -> MemoryPool:
    return _default_pool


def get_allocator() -> Callable[[int], Memory]:
    return _default_pool.malloc


def set_allocator(allocator: Any = None) -> None:
    """Takes the `malloc` of a MemoryPool, which is in use anyway."""
    if allocator is None:
        warnings.warn(
            "set_allocator: the pool stays in use; start with ROCARRAY_POOL=0 to reuse no memory",
            RuntimeWarning,
            stacklevel=2,
        )
    elif not isinstance(getattr(allocator, "__self__", None), MemoryPool):
        raise NotImplementedError(
            f"set_allocator: arrays come from rocarray's own pool, and cannot from {allocator!r}. "
            "To leave memory to another library, call the pool's set_limit or free_all_blocks."
        )


__getattr__ = refusal("cupy.cuda.memory")
