"""Scalars: the 0-d results that are values, as NumPy's scalars are.

A scalar's buffer is its own, so no write to another array changes it. Elementwise operations and
reductions give one by their result's layout; `element` and `finished` make the others.
"""

from __future__ import annotations

from rocarray.core import hazards, storage
from rocarray.core.array import ROCArray
from rocarray.core.expressions import Expression
from rocarray.core.jobs import copy_form, copy_job
from rocarray.core.primitive import VIEW, bind
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, layout_of, scalar_layout
from rocarray.runtime.blocks import arena_of, identity_of


class _Elements(dict[DType, tuple[Expression, Layout, Layout]]):
    def __missing__(self, dtype: DType) -> tuple[Expression, Layout, Layout]:
        expression = Expression("indexing", copy_form(dtype), None)
        expression.is_element = True
        place = layout_of(dtype, (), (), False)
        return self.setdefault(dtype, (expression, scalar_layout(dtype), place))


#: By dtype, the expression of an element, its layout, and that of the place that it is read from.
ELEMENTS = _Elements()


def element(x: ROCArray, nbytes: int = 0) -> ROCArray:
    """A copy of the element that lies `nbytes` past x's first."""
    device, layout = x._device, x._layout
    expression, result, place = ELEMENTS[layout.dtype]
    scalar: ROCArray = bind(
        copy_job("indexing", device, result), (bind(VIEW, (x,), place, nbytes),)
    )
    if layout.is_scalar:
        return scalar
    if scalar._arguments is not None:
        scalar._expression = expression
    else:
        scalar._memory.element_of = identity_of(x._memory)
    return scalar


def finished(result: ROCArray) -> ROCArray:
    """A function's new result, as a scalar if it has no axes. Nothing else may refer to it."""
    layout = result._layout
    if layout.shape or layout.is_scalar:
        return result
    buffer = result._buffer
    job, free_list = buffer.job, getattr(buffer, "free_list", None)
    size = job.block_size if job else free_list.size if free_list is not None else 0
    if size == result._device.pool.size_class(layout.nbytes) and layout.aligned:
        scalar: ROCArray = bind(VIEW, (result,), scalar_layout(layout.dtype), 0)
    else:  # it would keep a larger array alive
        scalar = bind(copy_job("indexing", result._device, scalar_layout(layout.dtype)), (result,))
    return scalar


def mutable(result: ROCArray) -> ROCArray:
    """A function's new result, as a 0-d array where it would be a scalar."""
    return storage.as_array("", result) if result._layout.is_scalar else result


def check_update(operation: str, scalar: ROCArray) -> None:
    """`s += y` only makes a new scalar, which would not carry a total from launch to launch."""
    queue = scalar._device.current.queue
    if queue.capture is None or queue.tape:
        return
    if scalar._arguments is not None and scalar._queue is queue:
        return
    if (buffer := scalar._buffer).job is not None and buffer.queue is queue:
        return
    if buffer.job is not None or arena_of(buffer) is not queue.arena:
        raise RuntimeError(
            f"{operation}: a scalar is a value, so a graph cannot update one that was made before "
            "the capture. Update an array instead: the view x[0, ...], or xp.array(s)."
        )


def scalar_hash(x: ROCArray) -> int:
    """That of the Python number, which the scalar equals."""
    if not x._layout.is_scalar:
        raise TypeError("unhashable type: 'ROCArray'; only a scalar such as x[0] has a hash")
    hazards.force(x._buffer)
    if (arena := arena_of(x._buffer)) is not None and arena.of_graph:
        raise TypeError(
            "unhashable: a scalar that was made in a capture changes at each launch; use s.item()"
        )
    value = x.item()
    return hash(value) if value == value else object.__hash__(x)
