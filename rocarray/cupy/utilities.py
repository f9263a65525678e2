"""CuPy's functions that rocarray lacks, or that take other arguments there."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal, TypeVar

import numpy as np
import numpy.typing as npt

import rocarray as xp

__all__ = [
    "array",
    "asarray",
    "asfarray",
    "asnumpy",
    "clear_memo",
    "fuse",
    "get_array_module",
    "in1d",
    "is_available",
    "memoize",
    "msort",
]

_F = TypeVar("_F", bound=Callable[..., Any])
_memos: weakref.WeakSet[Any] = weakref.WeakSet()


def get_array_module(*args: Any) -> ModuleType:
    """`cupy` if some argument is a device array, else `numpy`."""
    return sys.modules["rocarray.cupy"] if any(isinstance(x, xp.ROCArray) for x in args) else np


def asnumpy(
    a: Any,
    stream: xp.Stream | None = None,
    order: Literal["C", "F", "A", "K"] = "C",
    out: npt.NDArray[Any] | None = None,
    *,
    blocking: bool = True,
) -> npt.NDArray[Any]:
    """A NumPy copy, which is row-major unless `order` says otherwise."""
    return xp.asnumpy(a, stream, order, out, blocking=blocking)


def array(*args: Any, blocking: bool = False, **options: Any) -> xp.ROCArray:
    """rocarray's. Whatever `blocking` is, the host's data may be changed on return."""
    return xp.array(*args, **options)


def asarray(*args: Any, blocking: bool = False, **options: Any) -> xp.ROCArray:
    """rocarray's. Whatever `blocking` is, the host's data may be changed on return."""
    return xp.asarray(*args, **options)


def is_available() -> bool:
    """Whether there is a device 0. Without a GPU, that is the cpu device."""
    try:
        xp.Device()
    except xp.DeviceUnavailableError:
        return False
    return True


def fuse(function: Any = None, /, *, kernel_name: str | None = None) -> Any:
    """The function itself, whose operations fuse anyway. Kernels are named for what they hold."""
    return fuse if function is None else function


def memoize(for_each_device: bool = False) -> Callable[[_F], _F]:
    """A decorator that keeps each result, if asked apart for each current device."""

    def decorate(function: _F) -> Any:
        kept = functools.cache(lambda _device, /, *args, **options: function(*args, **options))
        _memos.add(kept)

        @functools.wraps(function)
        def memoized(*args: Any, **options: Any) -> Any:
            return kept(xp.Device() if for_each_device else None, *args, **options)

        return memoized

    return decorate


def clear_memo() -> None:
    """Forget all that `memoize` has kept."""
    for each in list(_memos):
        each.cache_clear()


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> xp.ROCArray:
    """`isin`, flattened."""
    return xp.isin(ar1, ar2, invert=invert).ravel()


def msort(a: Any) -> xp.ROCArray:
    return xp.sort(a, axis=0)


def asfarray(a: Any, dtype: Any = np.float64) -> xp.ROCArray:
    """`asarray`, with float64 in the place of a dtype that is not inexact."""
    return xp.asarray(a, dtype=dtype if np.issubdtype(dtype, np.inexact) else np.float64)
