"""What lies behind `x.real`, `x.imag`, `x.flags` and `x.view`, and NumPy's questions."""

from __future__ import annotations

from typing import Any

import numpy as np

from rocarray.core import evaluation, hazards, host_copy, scalars, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import Scalar
from rocarray.functions import dispatch
from rocarray.functions.arguments import Axes, as_axes
from rocarray.functions.outputs import like_layout
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.layout import Shape, layout_of
from rocarray.primitives.elementwise import OPS

__all__ = ["iscomplexobj", "isrealobj", "isscalar", "may_share_memory", "ndim", "shape", "size"]


def part(x: ROCArray, which: int, *, to_write: bool = False) -> ROCArray:
    """The real parts for 0, and the imaginary ones for 1."""
    if to_write and x._layout.is_scalar:
        x = storage.as_array("assignment", x)
    if dtypes.kind(x.dtype) == "c":
        strides = tuple(2 * stride for stride in x._layout.strides)
        parts = storage.view(x, x.shape, strides, which if x.size else 0, dtypes.real_of(x.dtype))
        return scalars.finished(parts) if x._layout.is_scalar else parts
    if not which:
        return x
    if to_write:
        raise TypeError(f"imag: a {x.dtype} array has no imaginary part to set")
    return evaluation.compute_as("imag", x.device, Scalar(0, x.dtype), like_layout("imag", x, "A"))


def conjugated(x: ROCArray) -> ROCArray:
    """`x.conj()`, which as in NumPy is x itself unless that is complex."""
    return dispatch.call(OPS["conj"], x) if dtypes.kind(x.dtype) == "c" else x


def flags(x: ROCArray) -> tuple[bool, bool, bool, bool]:
    layout = x._layout
    mirrored = layout_of(x.dtype, layout.shape[::-1], layout.strides[::-1])
    is_owner = storage.base(x) is None
    return layout.contiguous, mirrored.contiguous, not hazards.why_read_only(x), is_owner


def require_own_bytes(operation: str, x: ROCArray) -> None:
    if storage.was_big_endian(x):
        raise TypeError(
            f"{operation}: this array was made from big-endian data and holds it little-endian, so "
            f"its bytes are not NumPy's; ask for these with x.astype('{x.dtype}')"
        )


def reinterpreted(x: ROCArray, given: DTypeLike | None) -> ROCArray:
    dtype = x.dtype if given is None else dtypes.as_dtype("view", given)
    if dtype != x.dtype:
        require_own_bytes("view", x)
    old, new, extents, steps = x.itemsize, dtype.itemsize, x.shape, x._layout.strides
    if old != new:
        if not x.ndim or (x.size and extents[-1] > 1 and steps[-1] != 1) or extents[-1] * old % new:
            raise ValueError(
                f"view: to see {x.dtype} as {dtype}, the last axis must be contiguous and hold a "
                f"multiple of {new} bytes, but the shape is {extents} and the strides {x.strides}"
            )
        moving = (step for step, n in zip(x.strides[:-1], extents, strict=False) if n > 1)
        if x.size and (not storage.is_aligned(x, new) or any(step % new for step in moving)):
            raise ValueError(f"view: the rows are not aligned for {dtype}; view a copy instead")
        extents = (*extents[:-1], extents[-1] * old // new)
        steps = (*(step * old // new for step in steps[:-1]), 1)
    return storage.view(x, extents, steps, 0, dtype)


def byteswap(x: ROCArray, inplace: bool) -> ROCArray:
    """The two parts of a complex number keep their places."""
    layout = like_layout("byteswap", x, "A", shape=x.shape)
    swapped, width = evaluation.copy_as("byteswap", x, layout), dtypes.real_of(x.dtype).itemsize
    octets = storage.view(swapped, (x.nbytes // width, width), (width, 1), 0, dtypes.uint8)
    evaluation.store("byteswap", octets, octets[:, ::-1])
    if inplace:
        x[...] = swapped
        return x
    return scalars.finished(swapped) if x._layout.is_scalar else swapped


def set_shape(x: ROCArray, shape: Any) -> None:
    """`x.shape = shape`, which as in NumPy must need no copy."""
    if x._layout.is_scalar:
        raise AttributeError("shape: a scalar's cannot be set; use reshape")
    seen = reshape(x, shape)
    if seen._buffer is not x._buffer:
        raise AttributeError(
            f"shape: {x.shape} with strides {x.strides} cannot become {seen.shape} in place; use "
            "reshape, which copies"
        )
    x._layout = seen._layout


def shape(a: Any, /) -> Shape:
    """The shape of an array, a number or nested sequences."""
    return a.shape if isinstance(a, ROCArray) else np.shape(a)


def ndim(a: Any, /) -> int:
    """The number of axes of an array, a number or nested sequences."""
    return len(shape(a))


def size(a: Any, /, axis: Axes = None) -> int:
    """The number of elements, in all or along `axis`."""
    extents, count = shape(a), 1
    for each in as_axes("size", axis, len(extents)):
        count *= extents[each]
    return count


def iscomplexobj(x: Any, /) -> bool:
    """Whether x has a complex dtype, whatever its values."""
    return dtypes.kind(x.dtype) == "c" if isinstance(x, ROCArray) else np.iscomplexobj(x)


def isrealobj(x: Any, /) -> bool:
    """Whether x's dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: Any, /) -> bool:
    """Whether it is a number, a string or a scalar such as `x[0]`. A 0-d array is none."""
    return element._layout.is_scalar if isinstance(element, ROCArray) else np.isscalar(element)


def may_share_memory(a: Any, b: Any, /, max_work: int | None = None) -> bool:
    """Whether the ranges of memory that hold two arrays meet.

    The read-only `numpy.asarray(x)` counts as sharing x's, as it would for a NumPy array. No
    `max_work` makes the answer sharper; `shares_memory` is exact.
    """
    if not isinstance(a, ROCArray):
        return may_share_memory(b, a) if isinstance(b, ROCArray) else np.may_share_memory(a, b)
    if not isinstance(b, ROCArray):
        return host_copy.stands_for(b, a)
    return bool(a.device is b.device and a.size and b.size and storage.may_overlap(a, b))
