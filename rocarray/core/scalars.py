"""Scalars: the 0-d results that are values, as NumPy's scalars are.

A scalar's memory is its own, so no write to another array changes it. Elementwise operations and
reductions give one by their result's layout; `element` and `finished` make the others.
"""

from __future__ import annotations

import weakref

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Store
from rocarray.core.late import method
from rocarray.core.terms import lower
from rocarray.ir.layout import layout_of, scalar_layout
from rocarray.runtime.blocks import arena_of


def element(x: ROCArray, nbytes: int = 0) -> ROCArray:
    """A copy of the element that lies `nbytes` past x's first. It is never deferred."""
    device, dtype = x._device, x._layout.dtype
    address, key = storage.read(x) + nbytes, (element, dtype)
    job: Store | None = device.plans.get(key)
    if job is None:
        anywhere = storage.wrap(device, layout_of(dtype, (), (), False), x._buffer, address)
        tree = lower("indexing", anywhere)
        job = device.remember(
            key, evaluation.store_job("indexing", device, tree, scalar_layout(dtype))
        )
    buffer = device.pool.take(job.block_size, "indexing")
    job.runner()(buffer.address, address)
    if not x._layout.is_scalar:
        buffer.source = weakref.ref(x._buffer)
    return storage.wrap(device, job.result, buffer, buffer.address)


def finished(result: ROCArray) -> ROCArray:
    """A function's new result, as a scalar if it has no axes. Nothing else may refer to it."""
    if result._layout.shape or result._layout.is_scalar:
        return result
    device, address = result._device, storage.read(result)
    if result._buffer.home.size == device.pool.size_class(result.nbytes) and result._layout.aligned:
        return storage.wrap(device, scalar_layout(result.dtype), result._buffer, address)
    scalar = element(result)  # it would keep a larger array alive
    del scalar._buffer.source
    return scalar


def mutable(result: ROCArray) -> ROCArray:
    """A function's new result, as a 0-d array where it would be a scalar."""
    return storage.as_array("", result) if result._layout.is_scalar else result


def check_update(operation: str, scalar: ROCArray) -> None:
    """`s += y` only makes a new scalar, which would not carry a total from launch to launch."""
    queue = scalar._device.pool.current.queue
    if queue.capture is None or (scalar._pending and scalar._pending.queue is queue):
        return
    if scalar._pending or arena_of(scalar._buffer) is not queue.arena:
        raise RuntimeError(
            f"{operation}: a scalar is a value, so a graph cannot update one that was made before "
            "the capture. Update an array instead: the view x[0, ...], or xp.array(s)."
        )


@method
def scalar_hash(x: ROCArray) -> int:
    """That of the Python number, which the scalar equals."""
    if not x._layout.is_scalar:
        raise TypeError("unhashable type: 'ROCArray'; only a scalar such as x[0] has a hash")
    storage.address(x)
    if (arena := arena_of(x._buffer)) is not None and arena.of_graph:
        raise TypeError(
            "unhashable: a scalar that was made in a capture changes at each launch; use s.item()"
        )
    value = x.item()
    return hash(value) if value == value else object.__hash__(x)
