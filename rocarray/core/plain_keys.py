"""`bind` written out for `x[key]`, where the key holds integers, None and slices of step 1.

Whatever else arrives goes to `otherwise`, as do errors, empty results, and everything while a
profile or a capture is open. Keys of one or two entries are the commonest, and take no loop.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rocarray import caches, interrupts
from rocarray.core import scalars, small
from rocarray.core.array import ROCArray
from rocarray.core.scalars import ELEMENTS
from rocarray.core.shortcuts import Operator
from rocarray.core.small import LONG
from rocarray.core.small_writes import write
from rocarray.ir.layout import VECTOR_BYTES, Layout, layout_of
from rocarray.runtime.blocks import observers

_new, _reference = object.__new__, weakref.ref
#: `x[key] = value`, given also the view `x[key]` if that is known.
Setter: TypeAlias = Callable[[ROCArray, Any, Any, ROCArray | None], None]

_NOT_PLAIN = (None, None)
_MAX_PARTS = 1 << 14
#: By a whole layout, whether the part is aligned, and for each entry of a key the length that it
#: selects: 0 for an integer, and None for a new axis.
_parts: dict[tuple[Any, ...], Layout] = {}


def _part(known: tuple[Any, ...]) -> Layout:
    whole, aligned = known[:2]
    lengths: tuple[Any, ...] = known[2:]
    shape: tuple[int, ...]
    if len(lengths) == 1 == whole.ndim and lengths[0]:
        shape, strides = lengths, whole.strides
    else:
        shape, strides, axis = (), (), 0
        for length in lengths:
            if length != 0:
                shape += (length or 1,)
                strides += (whole.strides[axis] if length else 0,)
            axis += length is not None
        shape, strides = shape + whole.shape[axis:], strides + whole.strides[axis:]
    part = layout_of(whole.dtype, shape, strides, aligned)
    return caches.remember(_parts, known, part, _MAX_PARTS)


def _walk(x: ROCArray, key: tuple[Any, ...]) -> tuple[int | None, Layout | None]:
    """The offset of what any key selects, and its layout: None for an element."""
    layout = x._layout
    extents, steps, offset, axis = layout.shape, layout.strides, 0, 0
    lengths: tuple[int | None, ...] = ()
    for entry in key:
        if entry is None:
            lengths += (None,)
            continue
        if axis == layout.ndim:
            return _NOT_PLAIN
        if type(entry) is slice:
            if entry.start is entry.stop is entry.step is None:
                lengths += (extents[axis],)
                axis += 1
                continue
            start, stop, step = entry.indices(extents[axis])
            if step != 1 or stop <= start:
                return _NOT_PLAIN
            lengths += (stop - start,)
        else:
            if type(entry) is not int:
                is_scalar = type(entry) is ROCArray and entry._layout.is_scalar
                if not (is_scalar or isinstance(entry, np.integer)) or entry.dtype.kind not in "iu":
                    return _NOT_PLAIN
                entry = int(entry)
            if not -(extent := extents[axis]) <= entry < extent:
                return _NOT_PLAIN
            start = entry % extent
            lengths += (0,)
        offset += start * steps[axis]
        axis += 1
    offset = x._offset + offset * layout.itemsize
    known = (layout, not offset % VECTOR_BYTES, *lengths)
    part = _parts.get(known) or _part(known)
    return offset, part if part.ndim else None


def indexer(otherwise: Operator, *, only_locates: bool = False) -> Operator:
    """`x[key]`, or what `_walk` gives. Python inlines a `__getitem__` of just two arguments."""

    def index(x: ROCArray, key: Any, /) -> Any:
        layout, kind = x._layout, type(key)
        # The offset stays None unless the key is plain, and the layout for an element.
        offset: Any = None
        part = None
        try:
            if observers or x._arguments is not None:
                pass
            elif kind is tuple and len(key) == 2 == layout.ndim:
                row, column = key
                rows, columns = layout.shape
                if type(row) is int and -rows <= row < rows:
                    row, rows = row % rows, 0
                elif type(row) is slice:
                    row, stop, step = row.indices(rows)
                    rows = stop - row if step == 1 and row < stop else -1
                else:
                    rows = -1
                if type(column) is int and -columns <= column < columns:
                    column, columns = column % columns, 0
                elif type(column) is slice:
                    column, stop, step = column.indices(columns)
                    columns = stop - column if step == 1 and column < stop else -1
                else:
                    columns = -1
                if rows >= 0 <= columns:
                    down, across = layout.strides
                    offset = x._offset + (row * down + column * across) * layout.itemsize
                    if rows or columns:
                        known: tuple[Any, ...] = (layout, not offset % VECTOR_BYTES, rows, columns)
                        part = _parts.get(known) or _part(known)
                elif layout.size:
                    offset, part = _walk(x, key)
            elif not (layout.ndim and layout.size) or (kind is ROCArray and key._layout.ndim):
                pass
            elif kind is slice:
                start, stop, step = key.indices(layout.shape[0])
                if step == 1 and start < stop:
                    offset = x._offset + start * layout.strides[0] * layout.itemsize
                    known = (layout, not offset % VECTOR_BYTES, stop - start)
                    part = _parts.get(known) or _part(known)
            elif kind is not int:
                offset, part = _walk(x, key if kind is tuple else (key,))
            elif -(extent := layout.shape[0]) <= key < extent:
                offset = x._offset + key % extent * layout.strides[0] * layout.itemsize
                if layout.ndim > 1:
                    known = (layout, not offset % VECTOR_BYTES, 0)
                    part = _parts.get(known) or _part(known)
                    if not only_locates:
                        x._last_row = key
        except (TypeError, ValueError) as error:  # a bad slice
            interrupts.pass_on(error)
            offset = None
        if only_locates:
            return offset, part
        if offset is None:
            return otherwise(x, key)
        if part is not None:
            out = _new(ROCArray)
            out._device = x._device
            out._layout = part
            out._offset = offset
            out._memory = buffer = x._memory
            out._arguments = None
            if buffer.owner is None:
                buffer.owner = _reference(x), layout, x._offset
            return out
        device, buffer = x._device, x._memory
        queue = device.current.queue
        token = queue.token
        if buffer.token is not token or buffer.job is not None or not device.small_size:
            return scalars.element(x, offset - x._offset)
        out = _new(ROCArray)
        out._expression, out._layout, part = ELEMENTS[layout.dtype]
        out._device = device
        out._offset = 0
        out._memory = token
        out._queue = queue
        out._arguments = (buffer, offset, part)
        recorded = device.recorded
        recorded.append(_reference(out))
        if len(recorded) >= LONG:
            small.tidy(device)
        return out

    return index


def setter(otherwise: Setter) -> Callable[[ROCArray, Any, Any], None]:
    """`x[key] = value`."""
    locate = indexer(operator.getitem, only_locates=True)

    def assign(x: ROCArray, key: Any, value: Any, /) -> None:
        offset, part = locate(x, key)
        if offset is None:
            return otherwise(x, key, value, None)
        device, buffer = x._device, x._memory
        if part is None:
            part = ELEMENTS[x._layout.dtype][2]
        is_plain = type(value) is ROCArray and not (value._memory is buffer and type(key) is int)
        if is_plain and write(device, buffer, offset, part, value):
            return None
        view = _new(ROCArray)
        view._device, view._layout, view._offset = device, part, offset
        view._memory, view._arguments = buffer, None
        return otherwise(x, key, value, view)

    return assign
