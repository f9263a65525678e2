"""`x[key]` and `x[key] = value`, by NumPy's rules.

Integers, slices, `...` and None give a view, except that an integer for each axis gives a scalar.
A key that holds arrays, lists or bools gives a copy, and waits for the device: to count a mask, or
to raise IndexError for an index out of range. An integer scalar is fetched, and used as an integer.
"""

from __future__ import annotations

import dis
import operator
import sys
from typing import Any

from rocarray import interrupts
from rocarray.core import evaluation, scalars, storage
from rocarray.core.array import ROCArray
from rocarray.core.late import method
from rocarray.core.terms import Scalar, Value, cast
from rocarray.functions import gathering, index_keys, masks
from rocarray.functions.arguments import as_input, common_device, in_dtype
from rocarray.functions.data_types import warn_if_imaginary_is_lost
from rocarray.functions.index_keys import ARRAY_ENTRIES, ArrayEntry, Key
from rocarray.functions.trees import select
from rocarray.functions.views import broadcast_to
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import VECTOR_BYTES, Layout, Shape, broadcasts_to, layout_of
from rocarray.primitives.index_faults import out_of_bounds
from rocarray.runtime import blocks
from rocarray.runtime.device import Device

_BOUNDS = frozenset([int, type(None)])
_MAX_VIEWS = 4096
_STATEMENT = dis.opmap["STORE_SUBSCR"]
_CAPTURED_ROW = (
    "was selected by a scalar in a capture, which gives a read-only copy and not a view; assign "
    "to x[i] instead, as in x[i] = x[i] + y"
)

#: A view's layout, its distance in bytes, and whether the key names a single element.
_Place = tuple[Layout, int, bool]
#: By layout and key.
_places: dict[tuple[object, ...], _Place] = {}


def _position(entry: Any, axis: int, extent: int) -> int:
    try:
        index = operator.index(entry)
    except TypeError as error:
        interrupts.pass_on(error)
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
        interrupts.pass_on(error)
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


def _is_count(entry: Any) -> bool:
    return type(entry) is ROCArray and entry._layout.is_scalar and entry.dtype.kind in "iu"


def _has_arrays(entries: tuple[Any, ...]) -> bool:
    """Whether the key would give a copy in NumPy."""
    return any(isinstance(entry, ARRAY_ENTRIES) and not _is_count(entry) for entry in entries)


def _place(x: ROCArray, entries: tuple[Any, ...]) -> _Place | None:
    """Where the entries lead; None if only the device can tell."""
    parts = _plain(entries)
    if parts is None:
        if _has_arrays(entries):
            return None
        is_capturing = x._device.pool.current.queue.capture is not None
        return None if is_capturing and any(map(_is_count, entries)) else _new_place(x, entries)
    if not x._layout.aligned:  # its layout does not say whether a view of it is
        return _new_place(x, entries)
    key = (x._layout, *parts)
    if not (place := _places.get(key)):
        if len(_places) >= _MAX_VIEWS:
            _places.clear()
        place = _places[key] = _new_place(x, entries)
    return place


def _new_place(x: ROCArray, entries: tuple[Any, ...]) -> _Place:
    extents, steps = x._layout.shape, x._layout.strides
    ellipses = used = 0
    for entry in entries:
        if entry is Ellipsis:
            ellipses += 1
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
    nbytes = offset * x.itemsize if x._layout.size else 0
    aligned = ((0 if x._layout.aligned else x._address) + nbytes) % VECTOR_BYTES == 0
    layout = layout_of(x.dtype, (*shape, *extents[axis:]), (*strides, *steps[axis:]), aligned)
    return layout, nbytes, not (ellipses or layout.shape)


@method
def getitem(x: ROCArray, key: Any) -> ROCArray:
    entries = key if isinstance(key, tuple) else (key,)
    if place := _place(x, entries):
        layout, nbytes, is_element = place
        if is_element:
            return scalars.element(x, nbytes)
        if x._layout.is_scalar:
            x = evaluation.copy(x, "indexing")
        elif type(key) is int:
            x._last_row = key
        return storage.shifted(x, layout, nbytes)
    parsed = index_keys.parse(x, entries)
    mask = parsed.only_mask()
    if mask and mask.array.ndim == parsed.view.ndim:
        return masks.select_masked("indexing", parsed.view, mask.array)
    result = gathering.gather("indexing", index_keys.selection_of("indexing", parsed))
    if not result.ndim and not any(entry is Ellipsis for entry in entries):
        return scalars.finished(result)
    if result.size and not _has_arrays(entries):
        storage.read(result)
        blocks.block_of(result._buffer).read_only = _CAPTURED_ROW
    return result


@method
def setitem(x: ROCArray, key: Any, value: Any) -> None:
    """Store `value` as if it and the key were read before any writing.

    Where indices repeat, the last in row-major order wins, as in NumPy, on every device and run.
    An assignment that raises changes nothing. With one mask, and the same value for all that it
    selects, nothing waits for the device.
    """
    entries = key if isinstance(key, tuple) else (key,)
    if x._layout.is_scalar:
        x = storage.as_array("assignment", x)
    if place := _place(x, entries):
        view = storage.shifted(x, place[0], place[1])
        if type(key) is int and view.ndim and getattr(x, "_last_row", None) == key:
            _refuse_compiled_swap(view, value)
        assign("assignment", view, value)
    else:
        device = common_device("assignment", x, value)
        given = as_input("assignment", in_dtype("assignment", value, x.dtype, device), device)
        _assign_selected("assignment", index_keys.parse(x, entries), given)


def _refuse_compiled_swap(row: ROCArray, value: Any) -> None:
    """`x[i], x[j] = x[j], x[i]` loses a row, in NumPy too. But its shuffles do that only to us."""
    if type(value) is not ROCArray or value._pending or value._buffer is not row._buffer:
        return
    caller = sys._getframe(3)
    code = caller.f_code
    is_spelled_out = code.co_code[caller.f_lasti] == _STATEMENT or "__setitem__" in code.co_names
    if not is_spelled_out and value._address != row._address and value.strides == row.strides:
        raise TypeError(
            "assignment: compiled code such as numpy.random.shuffle is swapping two rows through "
            "their views, which would lose one; use rocarray.random.shuffle"
        )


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
        return getitem(value, (*(0,) * extra, ...)) if extra else value
    return value
