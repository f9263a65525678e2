"""Median filters, with zeros beyond the edges."""

from __future__ import annotations

from typing import Any

from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array
from rocarray.functions.arranging import Values
from rocarray.scipy.ndimage.arguments import each_axis
from rocarray.scipy.ndimage.rank_filters import median_filter


def _medians(name: str, x: ROCArray, kernel_size: Any) -> ROCArray:
    sizes = each_axis(name, "kernel_size", 3 if kernel_size is None else kernel_size, x.ndim)
    if x.dtype.kind in "bc" or any(size % 2 != 1 for size in sizes):
        raise ValueError(f"{name}: it takes real numbers and odd sizes, not {x.dtype} and {sizes}")
    return median_filter(x, sizes, mode="constant")


def medfilt(volume: Values, kernel_size: Any = None) -> ROCArray:
    """The median of the window around each element. Its sizes are odd, by default 3."""
    x = as_array("medfilt", volume)
    return _medians("medfilt", x if x.ndim else x[None], kernel_size)


def medfilt2d(input: Values, kernel_size: Any = 3) -> ROCArray:
    """`medfilt` of a matrix."""
    if (x := as_array("medfilt2d", input)).ndim != 2:
        raise ValueError(f"medfilt2d: it takes two axes, not shape {x.shape}; use medfilt")
    return _medians("medfilt2d", x, kernel_size)
