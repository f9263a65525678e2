"""Filters that choose one element of each window."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_axis, as_integer
from rocarray.ir.dtypes import DType
from rocarray.primitives.stencils import Stencil
from rocarray.scipy.ndimage.arguments import (
    Axes,
    Integers,
    Modes,
    Output,
    boundary,
    centre_of,
    chosen_axes,
    each_axis,
    on_host,
    real_image,
    window_offsets,
)
from rocarray.scipy.ndimage.windows import flat_line, real_fill, slide

__all__ = [
    "maximum_filter",
    "maximum_filter1d",
    "median_filter",
    "minimum_filter",
    "minimum_filter1d",
    "percentile_filter",
    "rank_filter",
]

Extreme = Literal["min", "max"]


class Window(NamedTuple):
    """The arguments that these filters share with grey morphology."""

    name: str
    size: Any
    footprint: Any
    structure: Any
    mode: Any
    cval: Any
    origin: Any
    axes: Axes

    def start(self, given: Any, output: Any) -> tuple[ROCArray, Output]:
        if self.size is not None and self.footprint is not None:
            warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=4)
        if self.size is None and self.footprint is None and self.structure is None:
            raise RuntimeError(f"{self.name}: no footprint or filter size provided; give one")
        x = real_image(self.name, given, output)
        return x, Output.of(self.name, output, x)

    def extreme(self, kind: Extreme, x: ROCArray, dtype: DType, flip: bool = False) -> ROCArray:
        """It may be x itself. With `flip` the window is mirrored, as for a dilation."""
        name, axes = self.name, chosen_axes(self.name, self.axes, x.ndim)
        footprint = None if self.footprint is None else on_host(name, self.footprint, bool)
        if footprint is not None and not footprint.any():
            raise ValueError(f"{name}: All-zero footprint is not supported; set an element")
        heights = None
        if self.structure is not None:
            heights = on_host(name, self.structure, float)
            footprint = np.ones(heights.shape, bool) if footprint is None else footprint
            if heights.shape != footprint.shape:
                raise RuntimeError(
                    f"{name}: structure has shape {heights.shape}, and footprint {footprint.shape}"
                )
            heights = heights[footprint][:: -1 if flip else 1] * (1 if kind == "max" else -1)
        elif footprint is None or footprint.all():
            return self._box(
                kind, x, dtype, self.size if footprint is None else footprint.shape, flip
            )
        offsets = window_offsets(name, footprint, self.origin, axes, x.ndim, flip)
        stencil = Stencil(kind, offsets, boundary(name, self.mode), real_fill(self.cval))
        return slide(x, stencil, heights, dtype)

    def _box(self, kind: Extreme, x: ROCArray, dtype: DType, sizes: Any, flip: bool) -> ROCArray:
        name, axes = self.name, chosen_axes(self.name, self.axes, x.ndim)
        given = {"size": sizes, "mode": self.mode, "origin": self.origin}
        columns = [each_axis(name, *pair, len(axes)) for pair in given.items()]
        for axis, length, mode, origin in zip(axes, *columns, strict=True):
            if (size := int(length)) > 1:
                centre = centre_of(name, size, origin)
                centre = size - 1 - centre if flip else centre
                fill = real_fill(self.cval)
                x = flat_line(kind, x, size, centre, axis, boundary(name, mode), fill, dtype)
        return x.astype(dtype, copy=False)


def _extreme(kind: Extreme, window: Window, given: Any, output: Any) -> ROCArray:
    x, out = window.start(given, output)
    return out.give(window.extreme(kind, x, out.dtype), x)


def _extreme_line(kind: Extreme, window: Window, given: Any, axis: int, output: Any) -> ROCArray:
    name = window.name
    x = real_image(name, given, output)
    if as_integer(name, "size", window.size) < 1:
        raise RuntimeError(f"{name}: incorrect filter size {window.size}; it must be 1 or more")
    centre_of(name, window.size, window.origin)
    boundary(name, window.mode)
    return _extreme(kind, window._replace(axes=as_axis(name, axis, x.ndim)), x, output)


def _ranked(window: Window, given: Any, output: Any, rank_in: Callable[[int], int]) -> ROCArray:
    name, (x, out) = window.name, window.start(given, output)
    axes = chosen_axes(name, window.axes, x.ndim)
    if window.footprint is None:
        footprint = np.ones(each_axis(name, "size", window.size, len(axes)), bool)
    else:
        footprint = on_host(name, window.footprint, bool)
    offsets = window_offsets(name, footprint, window.origin, axes, x.ndim)
    count, rank = len(offsets), rank_in(len(offsets))
    if not -count <= rank < count:
        raise RuntimeError(f"{name}: rank not within filter footprint size: {rank}, of {count}")
    rank %= count
    kind: Any = "min" if rank == 0 else "max" if rank == count - 1 else "rank"
    if kind != "rank" and footprint.all():  # a box takes a pass an axis, and a mode for each
        sizes = [footprint.shape[sorted(axes).index(axis)] for axis in axes]
        if len(axes) == x.ndim:
            sizes, axes = list(footprint.shape), tuple(range(x.ndim))
        box = window._replace(size=sizes, footprint=None, axes=axes)
        return out.give(box.extreme(kind, x, out.dtype), x)
    stencil = Stencil(kind, offsets, boundary(name, window.mode), real_fill(window.cval), rank)
    return out.give(slide(x, stencil, None, out.dtype))


def minimum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> ROCArray:
    """The least of `size` neighbours along one axis."""
    window = Window("minimum_filter1d", size, None, None, mode, cval, origin, None)
    return _extreme_line("min", window, input, axis, output)


def minimum_filter(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The least element of each window."""
    window = Window("minimum_filter", size, footprint, None, mode, cval, origin, axes)
    return _extreme("min", window, input, output)


def maximum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> ROCArray:
    """The greatest of `size` neighbours along one axis."""
    window = Window("maximum_filter1d", size, None, None, mode, cval, origin, None)
    return _extreme_line("max", window, input, axis, output)


def maximum_filter(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The greatest element of each window."""
    window = Window("maximum_filter", size, footprint, None, mode, cval, origin, axes)
    return _extreme("max", window, input, output)


def rank_filter(
    input: ArrayLike,
    rank: int,
    size: Integers | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The element of each window that a sort would put at `rank`."""
    window = Window("rank_filter", size, footprint, None, mode, cval, origin, axes)
    return _ranked(window, input, output, lambda _: as_integer("rank_filter", "rank", rank))


def median_filter(
    input: ArrayLike,
    size: Integers | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The median of each window; of an even number of elements, the upper one."""
    window = Window("median_filter", size, footprint, None, mode, cval, origin, axes)
    return _ranked(window, input, output, lambda count: count // 2)


def percentile_filter(
    input: ArrayLike,
    percentile: float,
    size: Integers | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The element of each window at a percentile. A negative one counts from 100."""
    share = percentile + 100.0 if percentile < 0 else percentile
    if not 0 <= share <= 100:
        raise RuntimeError(f"percentile_filter: invalid percentile {percentile}; use -100 to 100")
    window = Window("percentile_filter", size, footprint, None, mode, cval, origin, axes)
    return _ranked(window, input, output, lambda count: min(int(count * share / 100.0), count - 1))
