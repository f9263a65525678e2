"""New arrays made of whole pieces of others."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from rocarray.core import evaluation, scalars, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.arguments import (
    Axes,
    as_array,
    as_arrays,
    as_axis,
    as_integers,
    as_shape,
    common_dtype,
)
from rocarray.functions.ordering import compute_like
from rocarray.functions.outputs import Casting, as_out, check_cast, into
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.layout import Shape
from rocarray.ir.order import copy_order
from rocarray.primitives import lookup
from rocarray.primitives.join import ROLL, Joint, join, join_if_known

__all__ = ["concat", "roll", "stack", "tile"]


def as_pieces(operation: str, given: Any) -> Sequence[ROCArray]:
    """One or more arrays on one device. An array stands for its rows."""
    if not hasattr(given, "__getitem__") or isinstance(given, (dict, str)):
        raise TypeError(
            f"{operation}: it takes a list or tuple of arrays, not {type(given).__name__}"
        )
    arrays = list(given)
    if not arrays:
        raise ValueError(f"{operation}: it needs at least one array")
    # Thousands of small arrays are common, and `as_arrays` would take longer than copying them.
    device = getattr(arrays[0], "_device", None)
    ready = [x for x in arrays if type(x) is ROCArray and x._device is device]
    return ready if len(ready) == len(arrays) else as_arrays(operation, *arrays)


def _pieces_as(
    operation: str, given: Any, dtype: DTypeLike | None, out: ROCArray | None, casting: Casting
) -> Sequence[ROCArray]:
    pieces = as_pieces(operation, given)
    if dtype is None and casting == "same_kind":
        return pieces
    if dtype is None:
        dtype = common_dtype(pieces) if out is None else as_out(operation, out).dtype
    goal = dtypes.as_dtype(operation, dtype)
    for each in {x.dtype for x in pieces}:
        check_cast(operation, each, goal, casting)
    return [x.astype(goal, copy=False) for x in pieces]


def joined(
    operation: str, arrays: Sequence[ROCArray], axis: int | None, *, stacks: bool = False
) -> ROCArray:
    """`concat` or `stack`, along an axis counted from the front."""
    pieces = tuple([x._layout for x in arrays])
    dtype = pieces[0].dtype
    if pieces.count(pieces[0]) < len(pieces) and len(found := {x.dtype for x in pieces}) > 1:
        dtype = common_dtype(list(found))
    return join(arrays, Joint(operation, dtype, axis, stacks), pieces)


def concat(
    arrays: Sequence[ArrayLike],
    /,
    axis: int | None = 0,
    out: ROCArray | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> ROCArray:
    """The arrays one after another along `axis`, in their common dtype; flattened for None."""
    is_plain = out is None and dtype is None and casting == "same_kind"
    if is_plain and (found := join_if_known("concat", arrays, axis)) is not None:
        return found
    pieces = _pieces_as("concat", arrays, dtype, out, casting)
    if axis is not None:
        if not pieces[0].ndim:
            raise ValueError("concat: 0-dimensional arrays have no axis; use stack, or axis=None")
        axis = as_axis("concat", axis, pieces[0].ndim)
    return into("concat", out, joined("concat", pieces, axis))


def stack(
    arrays: Sequence[ArrayLike],
    /,
    axis: int = 0,
    out: ROCArray | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
) -> ROCArray:
    """Arrays of one shape side by side along a new axis, in their common dtype."""
    is_plain = out is None and dtype is None and casting == "same_kind"
    if is_plain and (found := join_if_known("stack", arrays, axis)) is not None:
        return found
    pieces = _pieces_as("stack", arrays, dtype, out, casting)
    new = as_axis("stack", axis, pieces[0].ndim + 1)
    return into("stack", out, joined("stack", pieces, new, stacks=True))


def along(x: ROCArray, axis: int, start: int | None, stop: int | None) -> ROCArray:
    """The view `start:stop` of one axis."""
    return x[(*(slice(None),) * axis, slice(start, stop))]


def roll(x: ArrayLike, /, shift: int | Sequence[int], axis: Axes = None) -> ROCArray:
    """x with its elements moved `shift` places along each `axis`, and round to the other end.

    With no axis, they move in row-major order. Shifts of the same axis add up.
    """
    x = as_array("roll", x)
    source = reshape(x, -1) if axis is None and x.ndim != 1 else x
    steps = as_integers("roll", "a shift", shift)
    axes = as_integers("roll", "an axis", 0 if axis is None else axis)
    if len(steps) != len(axes) and 1 not in (len(steps), len(axes)):
        raise ValueError(f"roll: shifts {steps} and axes {axes} must pair up, or one be single")
    totals = [0] * source.ndim
    paired = len(steps) == len(axes)
    for each, step in zip(axes, steps, strict=True) if paired else itertools.product(axes, steps):
        totals[as_axis("roll", each, source.ndim)] += step
    shape = source.shape
    wrapped = tuple([total % (extent or 1) for total, extent in zip(totals, shape, strict=True)])
    rolled = None
    if source._layout.contiguous or copy_order(source._layout) == tuple(range(len(shape))):
        rolled = lookup.shifted("roll", source, shape, wrapped, "wrap")
    if rolled is None:
        rolled = bind(ROLL, (source,), tuple([pair for pair in enumerate(wrapped) if pair[1]]))
    return rolled if source is x else reshape(rolled, x.shape)


def spread(operation: str, x: ROCArray, walk: Sequence[tuple[int, int]], shape: Shape) -> ROCArray:
    """A new array of `shape`: what a walk through x meets, given each axis's size and stride."""
    shape = as_shape(operation, shape)
    if not math.prod(shape):
        return storage.new_array(operation, x._device, x.dtype, shape)
    moving = [(extent, stride) for extent, stride in walk if extent > 1]
    seen = storage.view(x, tuple(n for n, _ in moving), tuple(stride for _, stride in moving))
    return reshape(evaluation.copy(seen, operation), shape)


def tile(x: ArrayLike, /, reps: int | Sequence[int]) -> ROCArray:
    """x repeated as a whole along each axis. The shorter of shape and counts gets leading ones."""
    x = as_array("tile", x)
    counts = as_integers("tile", "each repetition", reps)
    if min(counts, default=0) < 0:
        raise ValueError(f"tile: repetitions {counts} must not be negative")
    x = x[(None,) * (len(counts) - x.ndim)]
    if set(counts) <= {1}:
        return scalars.mutable(compute_like("tile", x, x))
    counts = (1,) * (x.ndim - len(counts)) + counts
    axes = list(zip(counts, x.shape, x._layout.strides, strict=True))
    walk = [pair for count, extent, stride in axes for pair in ((count, 0), (extent, stride))]
    return spread("tile", x, walk, tuple(count * extent for count, extent, _ in axes))
