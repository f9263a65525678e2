"""`x[key]` and `x[key] = value`, by NumPy's rules.

Integers, slices, `...` and None give a view. A key that holds arrays, lists or bools gives a copy,
and waits for the device: to count a mask, or to raise IndexError for an index out of range.
"""

from __future__ import annotations

import operator
from typing import Any

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.late import method
from rocarray.core.terms import Scalar, Value, cast
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, Shape, broadcasts_to
from rocarray.ops import gathering, index_keys, masks
from rocarray.ops.arguments import as_input, common_device, in_dtype
from rocarray.ops.data_types import warn_if_imaginary_is_lost
from rocarray.ops.index_faults import out_of_bounds
from rocarray.ops.index_keys import ARRAY_ENTRIES, ArrayEntry, Key
from rocarray.ops.trees import select
from rocarray.ops.views import broadcast_to
from rocarray.runtime.device import Device

_BOUNDS = frozenset([int, type(None)])
_MAX_VIEWS = 4096
#: For a layout and a key, the view's layout and its distance in bytes.
_views: dict[tuple[object, ...], tuple[Layout, int]] = {}


def _position(entry: Any, axis: int, extent: int) -> int:
    try:
        index = operator.index(entry)
    except TypeError:
        raise IndexError(
            "indexing: an index is an integer, a slice, ..., None, or an array of integers or "
            f"bools, not {type(entry).__name__}"
        ) from None
    if not -extent <= index < extent:
        raise IndexError(out_of_bounds(index, axis, extent))
    return index % extent


def _span(entry: slice, extent: int) -> range:
    try:
        return range(*entry.indices(extent))
    except (TypeError, ValueError) as error:
        raise type(error)(f"indexing with {entry}: {error}") from None


def _plain(entries: tuple[Any, ...]) -> list[object] | None:
    """The entries as hashable values, unless one might equal another that means something else."""
    parts: list[object] = []
    for entry in entries:
        if type(entry) is slice:
            start, stop, step = bounds = entry.start, entry.stop, entry.step
            if not (type(start) in _BOUNDS and type(stop) in _BOUNDS and type(step) in _BOUNDS):
                return None
            parts.append(bounds)
        elif type(entry) in _BOUNDS or entry is Ellipsis:
            parts.append(entry)
        else:
            return None
    return parts


def _view(x: ROCArray, entries: tuple[Any, ...]) -> ROCArray | None:
    """The view that the entries select; None if there are arrays among them."""
    # Where x is misaligned, its layout does not say whether a view of it is.
    parts = _plain(entries) if x._layout.aligned else None
    if parts is None:
        return _new_view(x, entries)
    key = (x._layout, *parts)
    if known := _views.get(key):
        return storage.shifted(x, *known)
    view = _new_view(x, entries)
    assert view is not None
    if len(_views) >= _MAX_VIEWS:
        _views.clear()
    _views[key] = view._layout, view._address - x._address
    return view


def _new_view(x: ROCArray, entries: tuple[Any, ...]) -> ROCArray | None:
    extents, steps = x._layout.shape, x._layout.strides
    ellipses = used = 0
    for entry in entries:
        if entry is Ellipsis:
            ellipses += 1
        elif type(entry) is slice or type(entry) is int:
            used += 1
        elif isinstance(entry, ARRAY_ENTRIES):
            return None
        elif entry is not None:
            used += 1
    if ellipses > 1 or used > len(extents):
        index_keys.check_counts(ellipses, used, extents)

    shape: list[int] = []
    strides: list[int] = []
    offset = axis = 0
    for entry in entries:
        if type(entry) is slice:
            span, step = _span(entry, extents[axis]), steps[axis]
            length = len(span)
            shape.append(length)
            strides.append(step * span.step if length > 1 else step)
            offset += step * span.start if length else 0
            axis += 1
        elif entry is None:
            shape.append(1)
            strides.append(0)
        elif entry is Ellipsis:
            end = axis + len(extents) - used
            shape += extents[axis:end]
            strides += steps[axis:end]
            axis = end
        else:
            offset += steps[axis] * _position(entry, axis, extents[axis])
            axis += 1
    offset = offset if x._layout.size else 0
    return storage.view(x, (*shape, *extents[axis:]), (*strides, *steps[axis:]), offset)


@method
def getitem(x: ROCArray, key: Any) -> ROCArray:
    entries = key if isinstance(key, tuple) else (key,)
    view = _view(x, entries)
    if view is not None:
        return view
    parsed = index_keys.parse(x, entries)
    mask = parsed.only_mask()
    if mask and mask.array.ndim == parsed.view.ndim:
        return masks.select_masked("indexing", parsed.view, mask.array)
    return gathering.gather("indexing", index_keys.selection_of("indexing", parsed))


@method
def setitem(x: ROCArray, key: Any, value: Any) -> None:
    """Store `value` as if it and the key were read before any writing.

    Where indices repeat, the last in row-major order wins, as in NumPy, on every device and run.
    An assignment that raises changes nothing. With one mask, and the same value for all that it
    selects, nothing waits for the device.
    """
    entries = key if isinstance(key, tuple) else (key,)
    view = _view(x, entries)
    if view is not None:
        assign("assignment", view, value)
    else:
        device = common_device("assignment", x, value)
        given = as_input("assignment", in_dtype("assignment", value, x.dtype, device), device)
        _assign_selected("assignment", index_keys.parse(x, entries), given)


def _assign_selected(operation: str, key: Key, given: Any) -> None:
    view, mask = key.view, key.only_mask()
    if mask:
        after = view.ndim - key.first - mask.array.ndim
        varies = isinstance(given, ROCArray) and given.ndim > after and given.shape[-1 - after] != 1
        if not varies:
            return _fill_masked(operation, view, mask, given)
        if mask.array.ndim == view.ndim:
            found = masks.counted(operation, mask.array)
            values = _assigned_array(operation, given, view, (found.total,))
            return masks.place_masked(operation, view, found, values)
    selection = index_keys.selection_of(operation, key)
    values = _assigned_array(operation, given, view, selection.shape)
    return gathering.scatter(operation, selection, values)


def _fill_masked(operation: str, view: ROCArray, entry: ArrayEntry, given: Any) -> None:
    """Assign a value that is the same all along the mask, which therefore need not be counted."""
    mask, first = entry.array, entry.view_axis
    trailing = view.shape[first + mask.ndim :]
    shape = (*view.shape[:first], 1, *trailing)
    value = assigned_value(operation, given, view.dtype, shape, view.device)
    if isinstance(value, ROCArray):
        value = broadcast_to(value, shape)[(slice(None),) * first + (None,) * (mask.ndim - 1)]
    chosen = mask[(..., *(None,) * len(trailing))]
    evaluation.store(operation, view, select(chosen, cast(value, view.dtype), view))


def _assigned_array(operation: str, given: Any, x: ROCArray, shape: Shape) -> ROCArray:
    """`assigned_value` as an array of x's dtype."""
    value = assigned_value(operation, given, x.dtype, shape, x.device)
    if isinstance(value, ROCArray) and value.dtype == x.dtype:
        return value
    own = value.shape if isinstance(value, ROCArray) else ()
    return evaluation.compute(operation, x.device, cast(value, x.dtype), own)


def assign(operation: str, out: ROCArray, given: Any) -> None:
    """Broadcast `given` over `out`, casting as NumPy's assignment does."""
    if type(given) is ROCArray and given._device is out._device:
        have, want = given._layout, out._layout
        if have.shape == want.shape and have.dtype is want.dtype:
            return evaluation.store_array(operation, out, given)
    device = common_device(operation, out, given)
    value = assigned_value(operation, given, out.dtype, out.shape, device)
    return evaluation.store(operation, out, value)


def assigned_value(operation: str, given: Any, dtype: DType, shape: Shape, device: Device) -> Value:
    """What is to be stored in elements of `dtype`, checked to broadcast to `shape`."""
    value = as_input(operation, in_dtype(operation, given, dtype, device), device)
    if not isinstance(value, (ROCArray, Scalar)):
        if isinstance(value, complex) and dtypes.kind(dtype) in "iuf":
            raise TypeError(f"{operation}: the complex number {value} cannot be stored as {dtype}")
        if value != value and dtypes.kind(dtype) in "iu":
            raise ValueError(f"{operation}: NaN cannot be stored as {dtype}")
        return Scalar(value, dtype)
    warn_if_imaginary_is_lost(operation, value.dtype, dtype)
    if isinstance(value, ROCArray):
        extra = max(0, value.ndim - len(shape))
        if set(value.shape[:extra]) - {1} or not broadcasts_to(value.shape[extra:], shape):
            raise ValueError(
                f"{operation}: a value of shape {value.shape} does not broadcast to shape {shape}"
            )
        return getitem(value, (0,) * extra) if extra else value
    return value
