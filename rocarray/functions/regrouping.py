"""Joining and reordering an array's axes, as a contraction does before its matrix product."""

from __future__ import annotations

import functools
import math
from typing import TypeAlias

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_axis
from rocarray.functions.views import moveaxis, pick_axes
from rocarray.ir.layout import Layout, layout_of, reshaped_strides

#: For each new axis, the axes that it joins. Together they name every axis once.
Groups: TypeAlias = tuple[tuple[int, ...], ...]


@functools.lru_cache(maxsize=1024)
def regrouped_layout(x: Layout, groups: Groups) -> Layout | None:
    """None if it takes a copy."""
    order = [axis for group in groups for axis in group]
    extents, steps = (tuple([each[axis] for axis in order]) for each in (x.shape, x.strides))
    shape = tuple([math.prod([x.shape[axis] for axis in group]) for group in groups])
    strides = reshaped_strides(layout_of(x.dtype, extents, steps), shape)
    return None if strides is None else layout_of(x.dtype, shape, strides, x.aligned)


def regrouped(operation: str, x: ROCArray, groups: Groups) -> ROCArray:
    """A view if that is possible, else a copy."""
    layout = regrouped_layout(x._layout, groups)
    if layout is None:
        shape = tuple([math.prod([x.shape[axis] for axis in group]) for group in groups])
        x = evaluation.copy(pick_axes(x, [axis for group in groups for axis in group]), operation)
        layout = layout_of(x.dtype, shape)
    return storage.shifted(x, layout, 0)


def moved_last(operation: str, x: ROCArray, axis: int) -> ROCArray:
    """x itself if the axis is its last, else such a view."""
    ndim = len(x._layout.shape)
    place = as_axis(operation, axis, ndim)
    return x if place == ndim - 1 else moveaxis(x, place, -1)
