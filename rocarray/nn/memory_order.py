"""The order in memory of the layers' results, which is PyTorch's.

It decides whether a reshape of a result is a view, and so whether a write through that is kept.
"""

from __future__ import annotations

import functools

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, Shape, broadcast_strides, dense_strides, layout_of


@functools.lru_cache(maxsize=1024)
def has_channels_last(x: Layout) -> bool:
    """Whether x is a batch of images or volumes whose strides rise from channels to batch.

    As in PyTorch, strides that fit row-major order as well as this one count as row-major.
    """
    if len(x.shape) not in (4, 5) or not x.size or not x.strides[1]:
        return False
    # Elementwise operations keep the order of the longer axes only.
    places = [axis for axis in range(2, len(x.shape)) if x.shape[axis] > 1 or x.contiguous]
    reach = 0
    for axis in (1, *reversed(places), 0):
        step = abs(x.strides[axis])
        if step < reach or (axis == 0 and reach == abs(x.strides[1])):
            return False
        reach = step * x.shape[axis]
    return True


def images_layout(dtype: DType, shape: Shape, channels_last: bool) -> Layout:
    order = (0, *range(2, len(shape)), 1) if channels_last else None
    return layout_of(dtype, shape, dense_strides(shape, order))


@functools.lru_cache(maxsize=1024)
def in_order(x: Layout, wanted: Layout) -> bool:
    """Whether two layouts of one shape place their elements alike."""
    return x is wanted or broadcast_strides(x, x.shape) == broadcast_strides(wanted, x.shape)


def arranged(operation: str, x: ROCArray, layout: Layout) -> ROCArray:
    """x itself if it has this dense layout, else such a copy."""
    return (
        x if in_order(x._layout, layout) else evaluation.compute_as(operation, x.device, x, layout)
    )
