"""Running a tree of terms: into a new array, into an existing one, or into a reduction."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

from rocarray.compiler.reduce import Reducer
from rocarray.core import deferred, policy, storage
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Job, Reduce, Store
from rocarray.core.late import method
from rocarray.core.terms import Lowered, Value, cast, lower
from rocarray.ir.expr import LOAD
from rocarray.ir.layout import (
    Layout,
    Shape,
    broadcast_strides,
    layout_of,
    overlap,
    same_elements,
)
from rocarray.ir.order import broadcast_order, computed_layout, result_layout, without
from rocarray.runtime import blocks
from rocarray.runtime.device import Device


def store_job(operation: str, device: Device, tree: Lowered, result: Layout) -> Store:
    key = (operation, tree.expr, tree.layouts, result)
    job: Store | None = device.plans.get(key)
    return job or device.remember(key, Store(operation, device, tree.expr, tree.layouts, result))


def _run(job: Job, arrays: Sequence[ROCArray], numbers: Sequence[float], address: int) -> None:
    for x in arrays:
        if x._pending:
            return deferred.run(job, arrays, numbers, address)
    return job.runner()(address, *map(storage.read, arrays), *numbers)


def start(job: Store, arrays: Sequence[ROCArray], numbers: Sequence[float]) -> ROCArray:
    """A new array for the job's result, deferred if that may pay."""
    if policy.defers(job):
        return deferred.defer(job, arrays, numbers)
    buffer = job.device.pool.take(job.block_size, job.name)
    if job.size:
        _run(job, arrays, numbers, buffer.address)
    return storage.wrap(job.device, job.result, buffer, buffer.address)


def natural_layout(tree: Lowered, shape: Shape) -> Layout:
    """The layout that the tree's value gets when nothing else is asked for."""
    return result_layout(tree.expr[-1].dtype, shape, *[array._layout for array in tree.arrays])


def compute(
    operation: str, device: Device, value: Value, shape: Shape, *, row_major: bool = False
) -> ROCArray:
    """A new array that holds `value`, whose arrays are on `device` and broadcast to `shape`.

    With no axes it is a scalar.
    """
    tree = lower(operation, value)
    layout = computed_layout(value.dtype, shape, None) if row_major else natural_layout(tree, shape)
    return start(store_job(operation, device, tree, layout), tree.arrays, tree.numbers)


def compute_as(operation: str, device: Device, value: Value, layout: Layout) -> ROCArray:
    """`compute`, into a given dense layout."""
    tree = lower(operation, value)
    return start(store_job(operation, device, tree, layout), tree.arrays, tree.numbers)


def store(operation: str, out: ROCArray, value: Value) -> None:
    """Write `value`, cast to out's dtype, as if all its arrays were read before any writing."""
    tree = lower(operation, cast(value, out.dtype))
    job = store_job(operation, out._device, tree, out._layout)
    _write(job, tree.arrays, tree.numbers, out)


def store_array(operation: str, out: ROCArray, x: ROCArray) -> None:
    """`store` for an array of out's shape and dtype. Loops over elements spend their time here."""
    device, layout = out._device, out._layout
    key = (store_array, operation, x._layout, layout)
    job: Store = device.plans.get(key) or device.remember(
        key, store_job(operation, device, lower(operation, x), layout)
    )
    if x._pending or out._pending or overlap(x._address, x._layout, out._address, layout):
        _write(job, (x,), (), out)
        return
    address = storage.write(operation, out)
    if job.size:
        job.runner()(address, storage.read(x))


def update(job: Store, arrays: Sequence[ROCArray], numbers: Sequence[float], out: ROCArray) -> None:
    """An in-place operator. If nothing can tell, `out` comes to stand for the deferred result."""
    if policy.defers(job):
        with blocks.lock:
            if deferred.can_replace(out, job, arrays):
                deferred.defer(job, arrays, numbers, out)
                return
    _write(job, arrays, numbers, out)


def _write(job: Store, arrays: Sequence[ROCArray], numbers: Sequence[float], out: ROCArray) -> None:
    operation, device, layout = job.name, job.device, job.result
    address = storage.writable(operation, out)
    if not job.size:
        return
    if job.expr[-1].formula == LOAD:
        (source,) = arrays
        if not source._pending:
            if same_elements(source._address, source._layout, address, layout):
                return  # the second half of `x[i] += y`
        elif source.shape == job.shape:
            back = store_job(operation, device, lower(operation, out), source._layout)
            if deferred.store_over_input(out, source, job, back):
                return
    deferred.prepare_write(out)
    for x in arrays:
        if x._pending or not overlap(x._address, x._layout, address, layout):
            continue
        if not same_elements(x._address, x._layout, address, layout):
            whole = storage.new_array(operation, device, out.dtype, job.shape)
            staged = Lowered(job.expr, job.layouts, [], [])
            _run(
                store_job(operation, device, staged, whole._layout), arrays, numbers, whole._address
            )
            store(operation, out, whole)
            return
    _run(job, arrays, numbers, address)


@method
def copy(x: ROCArray, operation: str = "copy") -> ROCArray:
    """A new row-major array with x's elements."""
    return copy_as(operation, x, layout_of(x.dtype, x.shape))


def copy_as(operation: str, x: ROCArray, layout: Layout) -> ROCArray:
    """A copy in a given dense layout. That of big-endian data counts as such data too."""
    out = compute_as(operation, x._device, x, layout)
    if not x._pending and type(block := x._buffer.home) is blocks.Block and block.was_big_endian:
        storage.read(out)
        blocks.block_of(out._buffer).was_big_endian = bool(out.size)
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
    if type(value) is ROCArray:
        known: Hashable = value._layout
        arrays: Sequence[ROCArray] = (value,)
        numbers: Sequence[float] = ()
    else:
        tree = lower(reducer.name, value)
        known, arrays, numbers = tree[:2], tree.arrays, tree.numbers
    key = (reducer, known, shape, axes, keepdims, divisor, keep_order)
    job: Reduce | None = device.plans.get(key)
    if job is None:
        job = _reduce_job(device, reducer, value, shape, axes, keepdims, keep_order)
        job.divisor = divisor
        device.remember(key, job)
    out = storage.allocate(job.name, device, job.result)
    if job.result.size:
        _run(job, arrays, numbers, out._address)
    return out


def _reduce_job(
    device: Device,
    reducer: Reducer,
    value: Value,
    shape: Shape,
    axes: tuple[int, ...],
    keepdims: bool,
    keep_order: bool,
) -> Reduce:
    kept = tuple(
        1 if axis in axes else extent
        for axis, extent in enumerate(shape)
        if keepdims or axis not in axes
    )
    tree = lower(reducer.name, value)
    job = Reduce(reducer.name, device, tree.expr, tree.layouts, shape, math.prod(shape))
    guide = value._layout if isinstance(value, ROCArray) else natural_layout(tree, shape)
    order = broadcast_order(shape, *[x._layout for x in tree.arrays if keep_order])
    job.reducer, job.axes = reducer, axes
    job.result = computed_layout(reducer.result, kept, order if keepdims else without(order, axes))
    steps = iter(step for n, step in enumerate(job.result.strides) if not keepdims or n not in axes)
    job.out = tuple(0 if axis in axes else next(steps) for axis in range(len(shape)))
    job.guide = broadcast_strides(guide, shape)
    return job


def evaluate(*arrays: ROCArray) -> None:
    """Queue the deferred work that computes `arrays`, in the order given. It does not wait."""
    for array in arrays:
        if not isinstance(array, ROCArray):
            raise TypeError(f"evaluate: takes ROCArrays, not {type(array).__name__}")
        if array._pending:
            deferred.force(array)
