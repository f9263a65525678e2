"""NumPy arrays in page-locked memory."""

from __future__ import annotations

from typing import Any

import numpy.typing as npt

import rocarray as xp

__all__ = ["empty_like_pinned", "empty_pinned", "zeros_like_pinned", "zeros_pinned"]


def empty_pinned(shape: Any, dtype: Any = float, order: Any = "C") -> npt.NDArray[Any]:
    return xp.empty_pinned(shape, dtype, order)


def empty_like_pinned(
    a: Any, dtype: Any = None, order: str = "K", subok: None = None, shape: Any = None
) -> npt.NDArray[Any]:
    """Of a host or a device array. "K" and "A" keep a column-major order, and no other."""
    if subok is not None:
        raise TypeError("empty_like_pinned: the result is a plain NumPy array; leave subok out")
    if order in ("K", "A"):
        order = "F" if a.flags.f_contiguous and not a.flags.c_contiguous else "C"
    return empty_pinned(
        a.shape if shape is None else shape, a.dtype if dtype is None else dtype, order
    )


def _zeroed(host: npt.NDArray[Any]) -> npt.NDArray[Any]:
    host.fill(0)
    return host


def zeros_pinned(shape: Any, dtype: Any = float, order: Any = "C") -> npt.NDArray[Any]:
    return _zeroed(empty_pinned(shape, dtype, order))


def zeros_like_pinned(
    a: Any, dtype: Any = None, order: str = "K", subok: None = None, shape: Any = None
) -> npt.NDArray[Any]:
    return _zeroed(empty_like_pinned(a, dtype, order, subok, shape))
