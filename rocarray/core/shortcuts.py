"""`bind` written out for the commonest calls: operators on small arrays, and plain indices.

An operator remembers, by its operands' expressions and dtypes alone, the expression that `bind`
would record. Whatever else arrives goes to `otherwise`, as does everything while a profile or a
capture is open. This is the most travelled code of all, and so it repeats itself.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from rocarray import caches, interrupts
from rocarray.core import small
from rocarray.core.array import ROCArray
from rocarray.core.expressions import MAX_EXPRESSIONS, Expression, expression_of
from rocarray.core.jobs import Form
from rocarray.core.small import LONG
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import SCALAR
from rocarray.ir.layout import VECTOR_BYTES, Layout, layout_of
from rocarray.runtime.blocks import observers

_new, _reference = object.__new__, weakref.ref
_FLOAT32_MAX = 3.4e38
_MAX_PARTS = 1 << 14


class Template(NamedTuple):
    """An operation on given dtypes, which takes just its arrays and at most its numbers."""

    form: Form
    #: Turns the numbers into kernel arguments.
    pack: Callable[..., tuple[float, ...]]


#: Given its array's dtype, and another's or a number's kind: the template, if it is known by now.
Find: TypeAlias = Callable[..., Template | None]
Operator: TypeAlias = Callable[[ROCArray, Any], Any]


def _extended(name: str, template: Template | None, *operands: Any) -> Expression | None:
    if template is None:
        return None
    inner = [each if type(each) is Expression else None for each in operands]
    expression = expression_of((name, template.form, *inner))
    return None if expression.is_too_long else expression


def _dtype(operand: Any) -> DType:
    dtype: DType = operand.dtype if type(operand) is Expression else operand
    return dtype


def _unpacked_range(form: Form, kind: object) -> tuple[float, float] | None:
    """Between which bounds a number of this kind is its own kernel argument."""
    found = [node.dtype for node in form.expr if node.formula == SCALAR]
    if not found or kind not in (float, int):
        return None
    if found[0] in (dtypes.float32, dtypes.float64):
        return -_FLOAT32_MAX, _FLOAT32_MAX
    if kind is int and dtypes.kind(found[0]) in "iu":
        return dtypes.integer_range(found[0])[0], dtypes.integer_range(found[0])[-1]
    return None


def with_number(
    name: str, find: Find, kind_of: Callable[[Any], object], otherwise: Operator
) -> Operator:
    """For an array and a number, in either order; or for an array alone, with None."""
    known: dict[tuple[Any, Any], Any] = {}

    def apply(x: ROCArray, number: Any = None, /) -> Any:
        device, layout, given = x._device, x._layout, x._arguments
        if observers or layout.size >= device.small_size:
            return otherwise(x, number)
        queue = device.current.queue
        token, memory = queue.token, x._memory
        if given is not None and memory is token:
            key, arguments = (x._expression, kind_of(number)), given
        elif given is None and memory.token is token and memory.job is None:
            key, arguments = (layout.dtype, kind_of(number)), (memory, x._offset, layout)
        else:
            return otherwise(x, number)
        if (step := known.get(key)) is None:
            template = find(_dtype(key[0]), key[1])
            if template and (expression := _extended(name, template, key[0])):
                step = (expression, template.pack, _unpacked_range(template.form, key[1]))
                caches.remember(known, key, step, MAX_EXPRESSIONS)
            else:
                return otherwise(x, number)
        expression, pack, bounds = step
        if bounds and bounds[0] <= number <= bounds[1]:
            arguments += (number,)
        elif number is not None:
            try:
                arguments += pack(number)
            except OverflowError as error:
                interrupts.pass_on(error)
                return otherwise(x, number)
        result = layout.result
        if result is None or result.dtype is not expression.dtype:
            result = layout.result_as(expression.dtype)
            if result is None:
                return otherwise(x, number)
        out = _new(ROCArray)
        out._device, out._layout, out._offset = device, result, 0
        out._memory, out._queue, out._expression = token, queue, expression
        out._arguments = arguments
        recorded = device.recorded
        recorded.append(_reference(out))
        if given is not None:
            if x._arguments is not given:  # another thread has stored it, and may write its inputs
                return otherwise(x, number)
            if not key[0].is_copy:
                x._memory = token.used
        if len(recorded) >= LONG:
            small.tidy(device)
        return out

    return apply


def with_other(name: str, find: Find, number: Operator, otherwise: Operator) -> Operator:
    """For an array and anything. `number` takes the calls with no second array."""
    known: dict[tuple[Any, Any], Expression] = {}

    def apply(x: ROCArray, y: Any, /) -> Any:
        if type(y) is not ROCArray:
            return number(x, y)
        device, layout, other = x._device, x._layout, y._layout
        if layout.shape != other.shape and other.shape:
            if layout.shape:
                return otherwise(x, y)
            layout = other
        if observers or layout.size >= device.small_size:
            return otherwise(x, y)
        queue = device.current.queue
        token, first, second = queue.token, x._arguments, y._arguments
        memory = x._memory
        if first is not None and memory is token:
            left, arguments = x._expression, first
        elif first is None and memory.token is token and memory.job is None:
            left, arguments = x._layout.dtype, (memory, x._offset, x._layout)
        else:
            return otherwise(x, y)
        memory = y._memory
        if second is not None and memory is token:
            key = (left, y._expression)
            arguments += second
        elif second is None and memory.token is token and memory.job is None:
            key = (left, other.dtype)
            arguments += (memory, y._offset, other)
        else:
            return otherwise(x, y)
        if (expression := known.get(key)) is None:
            if (expression := _extended(name, find(*map(_dtype, key)), *key)) is None:
                return otherwise(x, y)
            caches.remember(known, key, expression, MAX_EXPRESSIONS)
        result = layout.result
        if result is None or result.dtype is not expression.dtype:
            result = layout.result_as(expression.dtype)
            if result is None:
                return otherwise(x, y)
        out = _new(ROCArray)
        out._device, out._layout, out._offset = device, result, 0
        out._memory, out._queue, out._expression = token, queue, expression
        out._arguments = arguments
        recorded = device.recorded
        recorded.append(_reference(out))
        if x._arguments is not first or y._arguments is not second:
            return otherwise(x, y)
        if first is not None and not left.is_copy:
            x._memory = token.used
        if second is not None and not key[1].is_copy:
            y._memory = token.used
        if len(recorded) >= LONG:
            small.tidy(device)
        return out

    return apply


_parts: dict[tuple[Layout, int | None, int | None, bool], Layout] = {}


def _part(whole: Layout, rows: int | None, columns: int | None, aligned: bool) -> Layout:
    """That many of the first two axes' elements. None drops an axis, and -1 leaves it whole."""
    shape, strides = whole.shape, whole.strides
    if len(shape) == 1 and rows is not None:
        return layout_of(whole.dtype, (rows,), strides, aligned)
    if columns != -1:
        shape = shape[:1] + shape[2:] if columns is None else (shape[0], columns, *shape[2:])
        strides = strides[:1] + strides[2:] if columns is None else strides
    shape, strides = (shape[1:], strides[1:]) if rows is None else ((rows, *shape[1:]), strides)
    layout = layout_of(whole.dtype, shape, strides, aligned)
    return caches.remember(_parts, (whole, rows, columns, aligned), layout, _MAX_PARTS)


def indexer(otherwise: Operator, element: Callable[[ROCArray, int], ROCArray] | None) -> Operator:
    """`x[key]`, for one or two integers or slices of step 1 that select something.

    An integer for each axis goes to `element`, or without that gives a 0-d view.
    """

    def index(x: ROCArray, key: Any, /) -> Any:
        layout, first, kind = x._layout, key, type(key)
        extents, steps = layout.shape, layout.strides
        if observers or x._arguments is not None or not (extents and layout.size):
            return otherwise(x, key)
        if kind is not tuple:
            offset, columns = 0, -1
        elif len(key) == 2 <= len(extents):
            first, second = key
            kind = type(first)
            if type(second) is slice:
                try:
                    offset, columns, step = second.indices(extents[1])
                except (TypeError, ValueError) as error:  # the general route words it
                    interrupts.pass_on(error)
                    step = 0
                if step != 1 or (columns := columns - offset) <= 0:
                    return otherwise(x, key)
            elif type(second) is int and -extents[1] <= second < extents[1]:
                offset, columns = second % extents[1], None
            else:
                return otherwise(x, key)
            offset *= steps[1]
        else:
            return otherwise(x, key)
        if kind is slice:
            try:
                start, rows, step = first.indices(extents[0])
            except (TypeError, ValueError) as error:
                interrupts.pass_on(error)
                step = 0
            if step != 1 or (rows := rows - start) <= 0:
                return otherwise(x, key)
        elif kind is int and -extents[0] <= first < extents[0]:
            start, rows = first % extents[0], None
        else:
            return otherwise(x, key)
        nbytes = (offset + start * steps[0]) * layout.itemsize
        if rows is None and element:
            if len(extents) == (1 if columns == -1 else 2 if columns is None else 0):
                return element(x, nbytes)
            if columns == -1:
                x._last_row = key
        out = _new(ROCArray)
        out._offset = offset = x._offset + nbytes
        known = (layout, rows, columns, not offset % VECTOR_BYTES)
        out._layout = _parts.get(known) or _part(*known)
        out._device, out._memory, out._arguments = x._device, x._memory, None
        return out

    return index
