"""Calling a Python function on an array's lines, axes or coordinates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_array, as_axis, as_integers
from rocarray.functions.creation import empty
from rocarray.functions.ranges import indices
from rocarray.functions.views import expand_dims, moveaxis
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.runtime.device import DeviceLike

__all__ = ["apply_along_axis", "apply_over_axes", "fromfunction"]


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: ArrayLike, *args: Any, **kwargs: Any
) -> ROCArray:
    """`func1d` of each line along `axis`. The axes of its results take the place of that axis.

    It is a Python loop over the lines, so a function that takes `axis` itself is far faster.
    """
    name = "apply_along_axis"
    x = as_array(name, arr)
    axis = as_axis(name, axis, x.ndim)
    lines = moveaxis(x, axis, -1)
    outer = lines.shape[:-1]
    if 0 in outer:
        raise ValueError(f"{name}: shape {x.shape} has no line along axis {axis} to call it on")
    places = np.ndindex(outer)
    first = as_array(name, func1d(lines[(*next(places), ...)], *args, **kwargs), x.device)
    out = empty((*outer, *first.shape), first.dtype, device=x.device)
    out[(0,) * len(outer)] = first
    for place in places:
        out[place] = func1d(lines[place], *args, **kwargs)
    return moveaxis(out, range(len(outer), out.ndim), range(axis, axis + first.ndim))


def apply_over_axes(
    func: Callable[[ROCArray, int], Any], a: ArrayLike, axes: int | Sequence[int]
) -> ROCArray:
    """`a = func(a, axis)` for each of `axes`. An axis that it removes is put back, with size 1."""
    name = "apply_over_axes"
    x = as_array(name, a)
    for axis in [as_axis(name, each, x.ndim) for each in as_integers(name, "an axis", axes)]:
        result = as_array(name, func(x, axis), x.device)
        if x.ndim - result.ndim not in (0, 1):
            raise ValueError(
                f"{name}: the function may remove one axis or none, but made shape {result.shape} "
                f"of {x.shape}"
            )
        x = result if result.ndim == x.ndim else expand_dims(result, axis=axis)
    return x


def fromfunction(
    function: Callable[..., Any],
    shape: Sequence[int],
    *,
    dtype: DTypeLike = dtypes.float64,
    device: DeviceLike = None,
    **kwargs: Any,
) -> Any:
    """`function`, called once with an array of coordinates of `shape` for each axis."""
    return function(*indices(shape, dtype, device=device), **kwargs)
