"""Applying a tree of terms: to give a new array, to fill an existing one, or to reduce it."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.compiler.reduce import Reducer
from rocarray.core import hazards, schedule, small, storage
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Assign, Form, Map, Reduce, copy_job, job_of
from rocarray.core.primitive import bind
from rocarray.core.terms import Value, cast, lower
from rocarray.ir.layout import Layout, Shape, broadcast_strides, layout_of, scalar_layout
from rocarray.ir.order import broadcast_order, computed_layout, result_layout, without
from rocarray.runtime import blocks
from rocarray.runtime.device import Device


def compute(
    operation: str, device: Device, value: Value, shape: Shape, *, row_major: bool = False
) -> ROCArray:
    """A new array that holds `value`, whose arrays are on `device` and broadcast to `shape`.

    With no axes it is a scalar.
    """
    form, arrays, numbers = lower(operation, value, shape)
    layouts = () if row_major else [x._layout for x in arrays]
    job = job_of(Map, operation, device, form, result_layout(value.dtype, shape, *layouts))
    out: ROCArray = bind(job, arrays, *numbers)
    return out


def compute_as(operation: str, device: Device, value: Value, layout: Layout) -> ROCArray:
    """`compute`, into a given dense layout."""
    form, arrays, numbers = lower(operation, value, layout.shape)
    out: ROCArray = bind(job_of(Map, operation, device, form, layout), arrays, *numbers)
    return out


def store(operation: str, out: ROCArray, value: Value) -> None:
    """Write `value`, cast to out's dtype, as if all its arrays were read before any writing."""
    layout = out._layout
    form, arrays, numbers = lower(operation, cast(value, layout.dtype), layout.shape)
    bind(job_of(Assign, operation, out._device, form, layout), (out, *arrays), *numbers)


def update(job: Assign, arrays: Sequence[ROCArray], numbers: Sequence[float]) -> None:
    """An in-place operator on the first array. If nothing can tell, that stays deferred."""
    out = arrays[0]
    if blocks.observers and job.device.current.queue.tape:
        small.store(out)  # a tape records nodes only
    if out._arguments is not None:  # it has no views yet
        with blocks.lock:
            result = bind(job_of(Map, job.name, job.device, job.form, job.result), arrays, *numbers)
            small.replace(out, result)
        return
    if job.is_large or out._memory.job is not None:
        with blocks.lock:
            if hazards.can_replace(job, arrays):
                result = bind(
                    job_of(Map, job.name, job.device, job.form, job.result), arrays, *numbers
                )
                hazards.replace(out, result)
                return
    bind(job, (out, *arrays), *numbers)


def copy(x: ROCArray, operation: str = "copy") -> ROCArray:
    """A new row-major array with x's elements."""
    return copy_as(operation, x, layout_of(x._layout.dtype, x._layout.shape))


def copy_as(operation: str, x: ROCArray, layout: Layout) -> ROCArray:
    """A copy in a given dense layout. That of big-endian data counts as such data too."""
    out: ROCArray = bind(copy_job(operation, x._device, layout), (x,))
    if storage.was_big_endian(x):
        storage.notes(out).was_big_endian = bool(out.size)
    return out


def contiguous(operation: str, x: ROCArray) -> ROCArray:
    """x itself if it is row-major with no gaps, else such a copy."""
    return x if x._layout.contiguous else copy(x, operation)


def reduce(
    device: Device,
    reducer: Reducer,
    value: Value,
    shape: Shape,
    axes: tuple[int, ...],
    *,
    keepdims: bool = False,
    divisor: float = 1.0,
    keep_order: bool = False,
) -> ROCArray:
    """Reduce `value`, which broadcasts to `shape`, over `axes`. The value is never stored.

    The result is row-major, or with `keep_order` lies as the value's arrays do, like NumPy's.
    """
    form, arrays, numbers = lower(reducer.name, value, shape)
    given = (
        reducer,
        form,
        tuple([x._layout for x in arrays]),
        shape,
        axes,
        keepdims,
        divisor,
        keep_order,
    )
    job = device.plans.get(given) or device.remember(given, reduce_job(device, *given))
    out: ROCArray = bind(job, arrays, *numbers)
    return out


def reduce_job(
    device: Device,
    reducer: Reducer,
    form: Form,
    layouts: Sequence[Layout],
    shape: Shape,
    axes: tuple[int, ...],
    keepdims: bool = False,
    divisor: float = 1.0,
    keep_order: bool = False,
) -> Reduce:
    """What `reduce` binds, for callers that keep it."""
    if len(shape) == 1 == len(axes) and not keepdims:
        guide = broadcast_strides(layouts[0], shape) if form.is_copy else (int(shape != (1,)),)
        result = scalar_layout(reducer.result)
        return Reduce(device, form, result, reducer, shape, axes, guide, (0,), divisor)
    kept = tuple(
        1 if axis in axes else extent
        for axis, extent in enumerate(shape)
        if keepdims or axis not in axes
    )
    stored = layouts[0] if form.is_copy else result_layout(form.expr[-1].dtype, shape, *layouts)
    order = broadcast_order(shape, *layouts if keep_order else ())
    result = computed_layout(reducer.result, kept, order if keepdims else without(order, axes))
    steps = iter(step for n, step in enumerate(result.strides) if not keepdims or n not in axes)
    out = tuple(0 if axis in axes else next(steps) for axis in range(len(shape)))
    guide = broadcast_strides(stored, shape)
    return Reduce(device, form, result, reducer, shape, axes, guide, out, divisor)


def evaluate(*arrays: ROCArray) -> None:
    """Queue the deferred work that computes `arrays`. Those that share inputs share kernels.

    It does not wait.
    """
    roots = []
    for array in arrays:
        if type(array) is not ROCArray:
            raise TypeError(f"evaluate: takes ROCArrays, not {type(array).__name__}")
        if array._arguments is not None:
            small.store(array)
        elif array._memory.job is not None:
            roots.append(array._memory)
    if roots:
        with blocks.lock:
            schedule.store_all(roots)
