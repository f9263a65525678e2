"""Rearranging an array's axes. All but a reshape of scattered elements give views."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rocarray import interrupts
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import (
    Axes,
    ShapeLike,
    as_array,
    as_axes,
    as_axis,
    as_integers,
    as_shape,
    as_viewed,
    check_view_count,
    common_device,
    nested_arrays,
)
from rocarray.functions.outputs import Order, by_columns
from rocarray.ir import layout
from rocarray.ir.layout import Layout, Shape

__all__ = [
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "expand_dims",
    "flip",
    "matrix_transpose",
    "moveaxis",
    "permute_dims",
    "reshape",
    "squeeze",
    "unstack",
]


def reshape(
    x: ArrayLike, /, shape: ShapeLike, order: Order = "C", *, copy: bool | None = None
) -> ROCArray:
    """x's elements, in row-major order or for "F" column-major, as `shape`. One size may be -1.

    The result is a view if that is possible, unless `copy` is true.
    """
    is_plain = type(shape) is int or (type(shape) is tuple and set(map(type, shape)) == {int})
    if is_plain and type(x) is ROCArray and order == "C" and copy is None:
        if seen := _reshaped(x._layout, shape):
            return storage.shifted(x, seen, 0)
        x = evaluation.copy(x, "reshape")
        return storage.shifted(x, _reshaped(x._layout, shape), 0)
    asked = as_integers("reshape", "each size in a shape", shape)
    x = (as_viewed if _numpy_reshapes_in_place(x, asked, order) else as_array)("reshape", x)
    if order != "C" and by_columns("reshape", order, x):
        return reshape(x.T, asked[::-1], copy=copy).T
    extents = _extents(x._layout, asked)
    strides = None if copy else layout.reshaped_strides(x._layout, extents)
    if strides is not None:
        return storage.view(x, extents, strides)
    if copy is False:
        raise ValueError(
            f"reshape: shape {x.shape} with strides {x.strides} cannot become {asked} "
            "with copy=False"
        )
    return storage.owning(
        storage.view(evaluation.copy(x, "reshape"), extents, layout.dense_strides(extents))
    )


def _extents(whole: Layout, asked: Shape) -> Shape:
    known, size = math.prod(extent for extent in asked if extent != -1), whole.size
    extents = tuple(size // known if extent == -1 and known > 0 else extent for extent in asked)
    if asked.count(-1) > 1 or min(extents, default=0) < 0 or math.prod(extents) != size:
        raise ValueError(
            f"reshape: the {size} elements of shape {whole.shape} cannot fill shape {asked}"
        )
    return extents


@functools.lru_cache(maxsize=4096)
def _reshaped(whole: Layout, asked: int | Shape) -> Any:
    """The layout, or None if it takes a copy."""
    extents = _extents(whole, (asked,) if isinstance(asked, int) else asked)
    strides = layout.reshaped_strides(whole, extents)
    return (
        None if strides is None else layout.layout_of(whole.dtype, extents, strides, whole.aligned)
    )


def _numpy_reshapes_in_place(x: Any, shape: Shape, order: Order) -> bool:
    """Our copy of a NumPy array has no gaps, so it may give a view where that array would not."""
    if not isinstance(x, np.ndarray):
        return False
    with interrupts.suppress(ValueError):
        return np.reshape(x, shape, order=order, copy=False) is not None  # type: ignore[arg-type]
    return False


def pick_axes(x: ROCArray, axes: Sequence[int]) -> ROCArray:
    """A view of these axes of x, which are not checked."""
    return storage.shifted(x, _picked(x._layout, tuple(axes)), 0)


@functools.lru_cache(maxsize=1024)
def _picked(whole: Layout, axes: tuple[int, ...]) -> Layout:
    shape, strides = (tuple(each[a] for a in axes) for each in (whole.shape, whole.strides))
    return layout.layout_of(whole.dtype, shape, strides, whole.aligned)


def reversed_axes(x: ROCArray) -> ROCArray:
    """`x.T`."""
    return storage.shifted(x, _reversed(x._layout), 0)


@functools.lru_cache(maxsize=1024)
def _reversed(whole: Layout) -> Layout:
    return layout.layout_of(whole.dtype, whole.shape[::-1], whole.strides[::-1], whole.aligned)


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> ROCArray:
    """A view whose i-th axis is x's `axes[i]`."""
    x = as_viewed("permute_dims", x)
    order = as_axes("permute_dims", axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"permute_dims: axes {axes} must name each axis of shape {x.shape}")
    return pick_axes(x, order)


def matrix_transpose(x: ArrayLike, /) -> ROCArray:
    """A view with the last two axes swapped."""
    x = as_viewed("matrix_transpose", x)
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: it takes matrices, not an array of shape {x.shape}")
    return pick_axes(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def moveaxis(
    x: ArrayLike, /, source: int | Sequence[int], destination: int | Sequence[int]
) -> ROCArray:
    """A view with the `source` axes at `destination`, and the others in their order."""
    x = as_viewed("moveaxis", x)
    moved, places = (as_axes("moveaxis", axes, x.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: source {source} and destination {destination} must pair up")
    arriving = dict(zip(places, moved, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in moved)
    return pick_axes(x, [arriving[a] if a in arriving else next(others) for a in range(x.ndim)])


def expand_dims(x: ArrayLike, /, axis: int | Sequence[int] = 0) -> ROCArray:
    """A view with new axes of size 1, at these places of the result."""
    x = as_viewed("expand_dims", x)
    ndim = x.ndim + len(as_integers("expand_dims", "an axis", axis))
    new = as_axes("expand_dims", axis, ndim)
    return x[(*(None if place in new else slice(None) for place in range(ndim)), ...)]


def squeeze(x: ArrayLike, /, axis: Axes = None) -> ROCArray:
    """A view without the given axes of size 1; without all of them for None."""
    x = as_viewed("squeeze", x)
    ones = [place for place, extent in enumerate(x.shape) if extent == 1]
    axis = None if not x.ndim and axis in (0, -1) else axis
    dropped = as_axes("squeeze", ones if axis is None else axis, x.ndim)
    if not set(dropped) <= set(ones):
        raise ValueError(f"squeeze: axis {axis} of shape {x.shape} does not have size 1")
    return pick_axes(x, [place for place in range(x.ndim) if place not in dropped])


def flip(x: ArrayLike, /, axis: Axes = None) -> ROCArray:
    """A view with the given axes, or all of them, running backwards."""
    x = as_viewed("flip", x)
    if axis is None and (own := x._layout).ndim == 1 and own.size > 1:
        return storage.view(x, own.shape, (-own.step,), (own.size - 1) * own.step)
    flipped = as_axes("flip", axis, x.ndim)
    return x[tuple(slice(None, None, -1 if place in flipped else 1) for place in range(x.ndim))]


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[ROCArray, ...]:
    """The views of x at each position along `axis`; of a vector, its elements as scalars."""
    x = as_viewed("unstack", x)
    rows = moveaxis(x, as_axis("unstack", axis, x.ndim), 0)
    check_view_count("unstack", len(rows))
    return tuple(rows)


def broadcast_to(x: ArrayLike, /, shape: ShapeLike) -> ROCArray:
    """A view that repeats x to fill `shape`. It cannot be written while it repeats."""
    x, extents = as_array("broadcast_to", x), as_shape("broadcast_to", shape)
    if not layout.broadcasts_to(x.shape, extents):
        raise ValueError(
            f"broadcast_to: shape {x.shape} does not broadcast to {extents}; counted from the "
            "last axis, each size must be 1 or the size that is asked for"
        )
    return storage.view(x, extents, layout.broadcast_strides(x._layout, extents))


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that all of `shapes` broadcast to."""
    checked = (as_shape("broadcast_shapes", shape) for shape in shapes)
    return layout.broadcast_shapes("broadcast_shapes", *checked)


def broadcast_arrays(*arrays: ArrayLike) -> tuple[ROCArray, ...]:
    """Views of the arrays, all of their common shape.

    Host data that no device can hold, such as text or None, gives a NumPy array. matplotlib
    broadcasts its styles together with its numbers.
    """
    device = common_device("broadcast_arrays", *arrays)
    given = [
        np.asarray(x) if _is_not_numbers(x) else as_array("broadcast_arrays", x, device)
        for x in arrays
    ]
    shape = layout.broadcast_shapes("broadcast_arrays", *(x.shape for x in given))
    views: list[Any] = [
        broadcast_to(x, shape) if isinstance(x, ROCArray) else np.broadcast_to(x, shape)
        for x in given
    ]
    return tuple(views)


def _is_not_numbers(x: Any) -> bool:
    is_plain = x is None or isinstance(x, (str, list, tuple, np.ndarray))
    return is_plain and not nested_arrays(x) and np.asarray(x).dtype.kind in "OSUMm"
