"""Views whose elements overlap."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.core import storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import Axes, as_array, as_axis, as_integers, as_shape

__all__ = ["sliding_window_view"]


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
