"""`bind` written out for the commonest calls: operators on small arrays.

An operator remembers, by its operands' expressions and dtypes alone, the expression that `bind`
would record. Whatever else arrives goes to `otherwise`, as does everything while a profile or a
capture is open. This is the most travelled code of all, and so it repeats itself.
"""

from __future__ import annotations

import functools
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
from rocarray.ir.layout import Layout, broadcast_shapes
from rocarray.ir.order import result_layout
from rocarray.runtime.blocks import observers

_new, _reference = object.__new__, weakref.ref
_FLOAT32_MAX = 3.4e38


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


@functools.lru_cache(maxsize=4096)
def _broadcast(first: Layout, second: Layout) -> Any:
    """The result's layout, but for its dtype. None if the shapes do not broadcast."""
    try:
        shape = broadcast_shapes("", first.shape, second.shape)
        return result_layout(first.dtype, shape, first, second)
    except ValueError as error:  # `bind` words it
        interrupts.pass_on(error)
        return None


def with_number(
    name: str, find: Find, kind_of: Callable[[Any], object], otherwise: Operator
) -> Operator:
    """For an array and a number, in either order; or for an array alone, with None."""
    known: dict[tuple[Any, Any], Any] = {}

    def apply(x: ROCArray, number: Any, /) -> Any:
        device, layout, given = x._device, x._layout, x._arguments
        if observers or layout.size >= device.small_size:
            return otherwise(x, number)
        queue = device.current.queue
        token, memory = queue.token, x._memory
        if given is not None and memory is token:
            key, arguments = (x._expression, kind_of(number)), given
        elif given is None and memory.token is token and memory.job is None:
            key, arguments = (layout.dtype, kind_of(number)), (memory, x._offset, layout)
        elif memory is token.used:
            small.store(x)
            return apply(x, number)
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
            # Another thread may have stored it or assigned it, and be writing its inputs.
            if x._arguments is not given or x._memory is not token:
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
        if layout.size >= device.small_size or observers:
            return otherwise(x, y)
        if layout.shape != other.shape and other.ndim:
            layout = _broadcast(layout, other) if layout.ndim else other
            if layout is None or layout.size >= device.small_size:
                return otherwise(x, y)
        queue = device.current.queue
        token, first, second = queue.token, x._arguments, y._arguments
        memory = x._memory
        if first is not None and memory is token:
            left, arguments = x._expression, first
        elif first is None and memory.token is token and memory.job is None:
            left, arguments = x._layout.dtype, (memory, x._offset, x._layout)
        elif memory is token.used:
            small.store(x)
            return apply(x, y)
        else:
            return otherwise(x, y)
        memory = y._memory
        if second is not None and memory is token:
            key = (left, y._expression)
            arguments += second
        elif second is None and memory.token is token and memory.job is None:
            key = (left, other.dtype)
            arguments += (memory, y._offset, other)
        elif memory is token.used:
            small.store(y)
            return apply(x, y)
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
        if first is not None and (x._arguments is not first or x._memory is not token):
            return otherwise(x, y)
        if second is not None and (y._arguments is not second or y._memory is not token):
            return otherwise(x, y)
        if first is not None and not left.is_copy:
            x._memory = token.used
        if second is not None and not key[1].is_copy:
            y._memory = token.used
        if len(recorded) >= LONG:
            small.tidy(device)
        return out

    return apply
