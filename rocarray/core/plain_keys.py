"""`bind` written out for `x[key]`, where the key holds integers, None and slices of step 1.

Whatever else arrives goes to `otherwise`, as do errors, empty results, and everything while a
profile or a capture is open. Keys of one or two entries are the commonest, and take no loop.
"""

from __future__ import annotations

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
from rocarray.ir.layout import MAX_DIMS, VECTOR_BYTES, Layout, layout_of
from rocarray.runtime.blocks import observers

_new, _reference = object.__new__, weakref.ref
#: `x[key] = value`, given also the view `x[key]` if that is known.
Setter: TypeAlias = Callable[[ROCArray, Any, Any, ROCArray | None], None]

_GET = object()
#: By the number of axes, the lengths that select an element.
_ELEMENT_KEYS = [(0,) * ndim for ndim in range(MAX_DIMS + 1)]
_MAX_PARTS = 1 << 14
#: By a whole layout, whether the part is aligned, and for each entry of a key the length that it
#: selects: 0 for an integer, and None for a new axis.
_parts: dict[tuple[Any, ...], Layout] = {}


def _part(known: tuple[Any, ...]) -> Layout:
    whole, aligned, lengths = known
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


def _walk(layout: Layout, key: tuple[Any, ...]) -> tuple[int, tuple[int | None, ...]] | None:
    """The elements to skip, and the lengths."""
    extents, steps, offset, axis = layout.shape, layout.strides, 0, 0
    lengths: tuple[int | None, ...] = ()
    for entry in key:
        if entry is None:
            lengths += (None,)
            continue
        if axis == layout.ndim:
            return None
        extent = extents[axis]
        if type(entry) is slice:
            start, stop, step = entry.indices(extent)
            if step != 1 or stop <= start:
                return None
            lengths += (stop - start,)
        else:
            if type(entry) is not int:
                is_scalar = type(entry) is ROCArray and entry._layout.is_scalar
                if not (is_scalar or isinstance(entry, np.integer)) or entry.dtype.kind not in "iu":
                    return None
                entry = int(entry)
            if not -extent <= entry < extent:
                return None
            start = entry % extent
            lengths += (0,)
        offset += start * steps[axis]
        axis += 1
    return offset, lengths


def indexer(getitem: Operator, setitem: Setter) -> Callable[..., Any]:
    """`x[key]`, or with a value `x[key] = value`. The arguments serve all other calls."""

    def index(x: ROCArray, key: Any, value: Any = _GET, /) -> Any:
        layout, kind = x._layout, type(key)
        if observers or x._arguments is not None or not (layout.ndim and layout.size):
            return getitem(x, key) if value is _GET else setitem(x, key, value, None)
        found: Any = None
        try:
            if kind is slice:
                start, stop, step = key.indices(layout.shape[0])
                if step == 1 and start < stop:
                    found, offset = (stop - start,), start * layout.strides[0]
            elif kind is int:
                if -(extent := layout.shape[0]) <= key < extent:
                    found, offset = (0,), key % extent * layout.strides[0]
                    if value is _GET:
                        x._last_row = key
            elif kind is tuple and layout.ndim == 2 == len(key):
                (row, column), (rows, columns), (down, across) = key, layout.shape, layout.strides
                if type(row) is slice:
                    row, stop, step = row.indices(rows)
                    rows = stop - row if step == 1 and row < stop else -1
                elif type(row) is int and -rows <= row < rows:
                    row, rows = row % rows, 0
                else:
                    rows = -1
                if type(column) is slice:
                    column, stop, step = column.indices(columns)
                    columns = stop - column if step == 1 and column < stop else -1
                elif type(column) is int and -columns <= column < columns:
                    column, columns = column % columns, 0
                else:
                    columns = -1
                if rows >= 0 <= columns:
                    found, offset = (rows, columns), row * down + column * across
            if found is None and (walked := _walk(layout, key if kind is tuple else (key,))):
                offset, found = walked
        except (TypeError, ValueError) as error:  # a bad slice
            interrupts.pass_on(error)
        if found is None:
            return getitem(x, key) if value is _GET else setitem(x, key, value, None)
        device, buffer, offset = x._device, x._memory, x._offset + offset * layout.itemsize
        if found == _ELEMENT_KEYS[layout.ndim]:
            expression, scalar, part = ELEMENTS[layout.dtype]
        else:
            known = (layout, not offset % VECTOR_BYTES, found)
            part = _parts.get(known) or _part(known)
        if value is not _GET:
            is_plain = type(value) is ROCArray and not (kind is int and value._memory is buffer)
            if is_plain and write(device, buffer, offset, part, value):
                return None
        out = _new(ROCArray)
        out._device = device
        if part.ndim or value is not _GET:
            out._layout, out._offset, out._memory, out._arguments = part, offset, buffer, None
            return out if value is _GET else setitem(x, key, value, out)
        queue = device.current.queue
        if (
            buffer.token is not (token := queue.token)
            or buffer.job is not None
            or not device.small_size
        ):
            return scalars.element(x, offset - x._offset)
        out._expression, out._layout = expression, scalar
        out._offset, out._memory, out._queue = 0, token, queue
        out._arguments = (buffer, offset, part)
        recorded = device.recorded
        recorded.append(_reference(out))
        if len(recorded) >= LONG:
            small.tidy(device)
        return out

    return index
