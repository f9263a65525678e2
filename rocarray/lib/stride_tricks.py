"""Views with strides of the caller's choice, whose elements may overlap."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import Axes, as_array, as_axis, as_integers, as_shape, as_viewed
from rocarray.ir.layout import dense_strides, layout_of

__all__ = ["as_strided", "sliding_window_view"]


def as_strided(
    x: ArrayLike,
    shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> ROCArray:
    """A view from x's first element on, with this shape and these strides in bytes.

    It must stay inside the array that owns x's memory. It can be written unless its elements may
    overlap, so only such a view can have `writeable=False`.
    """
    name = "as_strided"
    array = as_viewed(name, x)
    if isinstance(x, np.ndarray) and x.strides != array.strides:
        raise TypeError(f"{name}: a copy of this NumPy array has other strides; use NumPy's own")
    extents, size = array.shape if shape is None else as_shape(name, shape), array.itemsize
    if strides is None and (shape is None or not array.flags.c_contiguous):
        strides = array.strides
    steps = dense_strides(extents)
    if strides is not None:
        given = as_integers(name, "each stride", strides)
        if len(given) != len(extents) or any(each % size for each in given):
            raise ValueError(
                f"{name}: shape {extents} needs a multiple of {size} bytes for each axis, not "
                f"strides {given}"
            )
        steps = tuple(each // size for each in given)
    evaluation.evaluate(array)
    owner = array if array.base is None else array.base
    start, layout = storage.distance(owner, array) or 0, layout_of(array.dtype, extents, steps)
    low, high = (start + end - owner._layout.low for end in (layout.low, layout.high))
    room = owner._layout.high - owner._layout.low if owner.size else 0
    if layout.size and (low < 0 or high > room):
        raise ValueError(
            f"{name}: shape {extents} with these strides reaches bytes {low} to {high} of an array "
            f"of {room}; strides count bytes, as x.strides does"
        )
    if not writeable and layout.size and not layout.repeats:
        raise ValueError(
            f"{name}: a view whose elements do not overlap cannot be made read-only; leave out "
            "writeable=False"
        )
    return storage.view(array, extents, steps)


def sliding_window_view(
    x: ArrayLike,
    window_shape: int | Sequence[int],
    axis: Axes = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> ROCArray:
    """A view of every window of `window_shape`. The axes within a window come last.

    Windows that overlap share memory, and cannot be written.
    """
    name = "sliding_window_view"
    x, window = as_array(name, x), as_shape(name, window_shape)
    named = range(x.ndim) if axis is None else as_integers(name, "an axis", axis)
    axes = [as_axis(name, each, x.ndim) for each in named]
    if len(window) != len(axes):
        raise ValueError(
            f"{name}: window_shape {window} needs one size for each of the axes {tuple(axes)}"
        )
    shape, strides = list(x.shape), x._layout.strides
    for place, size in zip(axes, window, strict=True):
        if size > shape[place]:
            raise ValueError(f"{name}: window_shape {window} does not fit in shape {x.shape}")
        shape[place] -= size - 1
    windows = storage.view(x, (*shape, *window), (*strides, *(strides[each] for each in axes)))
    if writeable and windows._layout.repeats:
        raise ValueError(
            f"{name}: overlapping windows cannot be written, because a device would write them "
            "in no fixed order; write to slices of x"
        )
    return windows


def __dir__() -> list[str]:
    return __all__
