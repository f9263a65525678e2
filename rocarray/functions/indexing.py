"""`x[key]` and `x[key] = value`, by NumPy's rules.

Integers, slices, `...` and None give a view, except that an integer for each axis gives a scalar.
A key that holds arrays, lists or bools gives a copy, and waits for the device: to count a mask, or
to raise IndexError for an index out of range. It does so once, until that array is written. An
integer scalar is fetched, and used as an integer.
"""

from __future__ import annotations

import dis
import functools
import operator
import sys
from typing import Any, Literal

from rocarray import interrupts
from rocarray.core import evaluation, plain_keys, scalars, storage
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Assign, Job, number_form
from rocarray.core.launch import once
from rocarray.core.primitive import VIEW, bind
from rocarray.core.small_writes import write
from rocarray.core.terms import STAND_INS, Scalar, Value, cast, cast_form, scalar_packer
from rocarray.functions import gathering, index_keys, masks
from rocarray.functions.arguments import as_input, common_device, in_dtype
from rocarray.functions.data_types import warn_if_imaginary_is_lost
from rocarray.functions.index_keys import ARRAY_ENTRIES, ArrayEntry, Key
from rocarray.functions.trees import select
from rocarray.functions.views import broadcast_to
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import VECTOR_BYTES, Layout, Shape, broadcasts_to, layout_of
from rocarray.primitives.gather import gathered
from rocarray.primitives.index_faults import out_of_bounds
from rocarray.primitives.picks import Picks
from rocarray.primitives.scatter import SCATTER
from rocarray.runtime.blocks import observers
from rocarray.runtime.device import Device

_NUMBERS = (float, int, bool)
_STATEMENT = dis.opmap["STORE_SUBSCR"]
_CAPTURED_ROW = (
    "was selected by a scalar in a capture, which gives a read-only copy and not a view; assign "
    "to x[i] instead, as in x[i] = x[i] + y"
)
#: One array of integers, for the first axis.
_READING, _WRITING = (Picks(name, (0,), (0,), 0, (False,)) for name in ("indexing", "assignment"))

#: A view's layout, or None if the key names a single element; and its distance in bytes.
_Place = tuple[Layout | None, int]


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


def _is_count(entry: Any) -> bool:
    return type(entry) is ROCArray and entry._layout.is_scalar and entry.dtype.kind in "iu"


def _has_arrays(entries: tuple[Any, ...]) -> bool:
    """Whether the key would give a copy in NumPy."""
    return any(isinstance(entry, ARRAY_ENTRIES) and not _is_count(entry) for entry in entries)


def _needs_device(x: ROCArray, entries: tuple[Any, ...]) -> bool:
    is_capturing = x._device.pool.current.queue.capture is not None
    return _has_arrays(entries) or (is_capturing and any(map(_is_count, entries)))


def _place(x: ROCArray, entries: tuple[Any, ...]) -> _Place | None:
    """Where the entries lead; None if only the device can tell."""
    layout = x._layout
    extents, steps = layout.shape, layout.strides
    shape: Shape = ()
    strides: Shape = ()
    offset = axis = 0
    ndim, is_checked, has_ellipsis = len(extents), False, False
    for entry in entries:
        kind = type(entry)
        if kind is slice and axis < ndim:
            try:
                start, stop, step = entry.indices(extents[axis])
            except (TypeError, ValueError) as error:
                interrupts.pass_on(error)
                raise type(error)(f"indexing with {entry}: {error}") from None
            stride = steps[axis]
            length = stop - start if step == 1 else len(range(start, stop, step))
            if length > 0:
                offset += start * stride
            shape += (length if length > 0 else 0,)
            strides += (stride * step if length > 1 else stride,)
        elif kind is int and axis < ndim and -extents[axis] <= entry < extents[axis]:
            offset += entry % extents[axis] * steps[axis]
        elif entry is None:
            shape += (1,)
            strides += (0,)
            continue
        else:
            if not is_checked:
                if _needs_device(x, entries):
                    return None
                ellipses = sum([each is Ellipsis for each in entries])
                used = len([each for each in entries if each is not None]) - ellipses
                index_keys.check_counts(ellipses, used, extents)
                is_checked = True
            if entry is Ellipsis:
                end, has_ellipsis = axis + ndim - used, True
                shape, strides, axis = shape + extents[axis:end], strides + steps[axis:end], end
                continue
            offset += _position(entry, axis, extents[axis]) * steps[axis]
        axis += 1
    dtype = layout.dtype
    nbytes = offset * dtype.itemsize if layout.size else 0
    if axis < ndim:
        shape, strides = shape + extents[axis:], strides + steps[axis:]
    elif not (shape or has_ellipsis):
        return None, nbytes
    return layout_of(dtype, shape, strides, not (x._offset + nbytes) % VECTOR_BYTES), nbytes


def _getitem(x: ROCArray, key: Any, /) -> Any:
    if type(key) is ROCArray and key._device is x._device and (shape := key._layout.shape):
        if key._layout.dtype.kind == "b" and shape == x._layout.shape:
            return masks.select_masked("indexing", x, key)
        if key._layout.dtype.kind in "iu" and x._layout.shape:
            return gathered(x, (key,), _READING)
    entries = key if isinstance(key, tuple) else (key,)
    if place := _place(x, entries):
        layout, nbytes = place
        if layout is None:
            return scalars.element(x, nbytes)
        if x._layout.is_scalar:
            x = evaluation.copy(x, "indexing")
        elif type(key) is int:
            x._last_row = key
        return bind(VIEW, (x,), layout, nbytes)
    parsed = index_keys.parse(x, entries)
    mask = parsed.only_mask()
    if mask and mask.array.ndim == parsed.view.ndim:
        return masks.select_masked("indexing", parsed.view, mask.array)
    result = gathered(*index_keys.selection_of("indexing", parsed))
    if not result.ndim and not any(entry is Ellipsis for entry in entries):
        return scalars.finished(result)
    if result.size and not _has_arrays(entries):
        storage.notes(result).read_only = _CAPTURED_ROW
    return result


def _destination(x: ROCArray, key: Any) -> ROCArray | None:
    """The view that a key names; None if it takes the device to tell."""
    if place := _place(x, key if isinstance(key, tuple) else (key,)):
        view: ROCArray = bind(VIEW, (x,), place[0] or layout_of(x.dtype, (), (), False), place[1])
        return view
    return None


def _setitem(x: ROCArray, key: Any, value: Any, view: ROCArray | None) -> None:
    """Store `value` as if it and the key were read before any writing.

    Where indices repeat, the last in row-major order wins, as in NumPy, on every device and run.
    An assignment that raises changes nothing. With one mask, and the same value for all that it
    selects, nothing waits for the device.
    """
    if type(key) is ROCArray and type(value) is ROCArray and _fit_together(x, key, value):
        bind(SCATTER, (x, value, key), _WRITING)
        return
    if x._layout.is_scalar:
        x = storage.as_array("assignment", x)
    was_tried = view is not None and type(key) is not int
    if view is not None or (view := _destination(x, key)) is not None:
        if type(key) is int and view._layout.shape and getattr(x, "_last_row", None) == key:
            _refuse_compiled_swap(view, value)
        place = view._device, view._memory, view._offset, view._layout
        if was_tried or type(value) is not ROCArray or observers or not write(*place, value):
            assign("assignment", view, value)
    else:
        entries = key if isinstance(key, tuple) else (key,)
        device = common_device("assignment", x, value)
        given = as_input("assignment", in_dtype("assignment", value, x.dtype, device), device)
        _assign_selected("assignment", index_keys.parse(x, entries), given)


getitem = functools.wraps(_getitem)(plain_keys.indexer(_getitem))
setitem = functools.wraps(_setitem)(plain_keys.setter(_setitem))


def _fit_together(x: ROCArray, indices: ROCArray, values: ROCArray) -> bool:
    """Whether these are integers for x's first axis, and just the values that they select."""
    layout, picked, given = x._layout, indices._layout, values._layout
    if not (layout.shape and picked.shape and picked.dtype.kind in "iu"):
        return False
    is_near = indices._device is x._device is values._device
    return (
        is_near and given.dtype is layout.dtype and given.shape == picked.shape + layout.shape[1:]
    )


def _refuse_compiled_swap(row: ROCArray, value: Any) -> None:
    """`x[i], x[j] = x[j], x[i]` loses a row, in NumPy too. But its shuffles do that only to us."""
    if type(value) is not ROCArray or value._memory is not row._memory:
        return
    caller = sys._getframe(3)
    code = caller.f_code
    is_spelled_out = code.co_code[caller.f_lasti] == _STATEMENT or "__setitem__" in code.co_names
    if not is_spelled_out and value._offset != row._offset and value.strides == row.strides:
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
            if masks.update_masked(operation, view, found, given):
                return None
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
    device, want, kind = out._device, out._layout, type(given)
    if kind is ROCArray:
        have = given._layout
        if given._device is device and (copy := once(device, _copying, operation, want, have)):
            bind(copy, (out, given))
            return None
    elif kind in _NUMBERS and given == given:
        job = once(device, filling, Assign, operation, want)
        try:
            numbers = job.pack(given)
        except OverflowError as error:  # the general route words it
            interrupts.pass_on(error)
        else:
            bind(job, (out,), *numbers)
            return None
    elif kind in STAND_INS and given.kind in _NUMBERS:
        return assign(operation, out, given.on_device(want.dtype))
    device = common_device(operation, out, given)
    value = assigned_value(operation, given, out.dtype, out.shape, device)
    return evaluation.store(operation, out, value)


def _copying(device: Device, operation: str, to: Layout, source: Layout) -> Assign | Literal[False]:
    """False if the value's shape or its imaginary part needs a closer look."""
    is_lossy = source.dtype.kind == "c" != to.dtype.kind
    if is_lossy or not (source.shape == to.shape or broadcasts_to(source.shape, to.shape)):
        return False
    return Assign(operation, device, cast_form(source.dtype, to.dtype), to)


def filling(device: Device, kind: type[Job], operation: str, layout: Layout) -> Job:
    """The job that gives every element one number."""
    job = kind(operation, device, number_form(layout.dtype), layout)
    job.pack = scalar_packer(layout.dtype)
    return job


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
        return value[(*(0,) * extra, ...)] if extra else value
    return value
