"""Reading an array at the places that arrays of integers name."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Form, Move
from rocarray.core.launch import launch, once, planned
from rocarray.core.primitive import VIEW, Primitive, bind
from rocarray.core.terms import cast
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.kernel import Launch
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.order import AxisOrder, ordered_layout
from rocarray.ir.target import Target
from rocarray.primitives import gather_plan, index_faults
from rocarray.primitives.checked_indices import Check, are_checked, check_ahead
from rocarray.primitives.lookup import (
    FormBuilder,
    Lookup,
    can_fill,
    can_look_up,
    counters,
    moved,
    once_met_again,
    table_of,
)
from rocarray.primitives.picks import Described, Indexing, Picks, describe
from rocarray.runtime import profiling
from rocarray.runtime.device import Device
from rocarray.runtime.tracing import is_followed, traces

#: For a result this large, with this much to an index, a separate pass to check the indices costs
#: little, and the host need not wait for the rows to be moved.
_LONG_BYTES, _ROW_BYTES = 4 << 20, 256
#: Fewer indices than this read x so few times that a transposition would cost more.
_FEW_INDICES = 4
#: About what reading one element at random costs, in bytes read in order.
_SECTOR_BYTES = 32


class Followed:
    """Arrays of indices as kernels take them, and the record of their faults."""

    __slots__ = ("_check", "arrays", "described", "device", "key", "operation", "record")

    def __init__(
        self, described: Described, arrays: Sequence[ROCArray], is_good: bool = False
    ) -> None:
        picks, x, _ = described.exact
        self.operation = operation = picks.operation
        self.device, self.record = arrays[0]._device, None
        if described.bounds and not (is_good or are_checked(arrays, described.extents)):
            self.record = index_faults.new_record(operation, self.device, len(arrays))
            self._check = Check(arrays)
        if not described.is_ready:
            arrays = [each if each.itemsize == 8 else _widened(operation, each) for each in arrays]
            described = describe(picks, x, *[each._layout for each in arrays])
        self.arrays, self.described = arrays, described
        #: What to plan for. A profile reports the bytes of a plan, and so needs the exact one.
        self.key = described.exact if profiling.active else described.covering

    def locate(self, dtype: DType = dtypes.int64) -> ROCArray:
        """The offset in x of each place that the indices name."""
        described, device = self.described, self.device
        offsets = storage.new_array(self.operation, device, dtype, (described.places,))
        plan = planned(device, _plan_locate, self.key, dtype)
        launch(plan, self.arrays, (offsets, self.record), described.places, *described.extents)
        return offsets

    def check(self) -> None:
        """Wait for the kernels that have followed them, and raise for a bad index."""
        record, self.record = self.record, None
        if record is not None:
            index_faults.raise_if_faulted(self.operation, record, self.described.bounds or ())
            self._check.passed(self.described.extents)


def _widened(operation: str, x: ROCArray) -> ROCArray:
    return evaluation.compute(operation, x._device, cast(x, dtypes.int64), x.shape)


def _plan_locate(target: Target, indexing: Indexing, dtype: DType) -> Launch:
    return gather_plan.plan_locate(target, indexing.selected(), dtype)


def check_only(picks: Picks, x: ROCArray, indices: Sequence[ROCArray]) -> None:
    """Check the indices of a selection with nothing to move.

    As in NumPy, arrays that broadcast to no elements are not looked at, but 0-dimensional ones
    are, like integers.
    """
    if not describe(picks, x._layout, *[each._layout for each in indices]).places:
        kept = [place for place, each in enumerate(indices) if not each.ndim]
        if not kept:
            return
        axes, labels, trusted = zip(
            *[(picks.axes[n], picks.labels[n], False) for n in kept], strict=True
        )
        picks = Picks(picks.operation, axes, labels, 0, trusted)
        indices = [indices[place] for place in kept]
    followed = Followed(describe(picks, x._layout, *[each._layout for each in indices]), indices)
    followed.locate()
    followed.check()


def _lower(out: ROCArray, x: ROCArray, *given: Any) -> None:
    indices, described, is_good, layout = given[:-2], given[-2], given[-1], out._layout
    if not (layout.size and x._layout.size):
        return check_only(described.exact.picks, x, indices)
    followed = Followed(described, indices, is_good)
    if layout.nbytes >= _LONG_BYTES:
        return _gather_long(out, x, followed)
    return _gather(out, x, followed, followed.key, None)


def _gather(
    out: ROCArray, x: ROCArray, followed: Followed, key: Indexing, order: AxisOrder | None
) -> None:
    plan, extents = planned(x._device, _plan_gather, key, order), followed.described.extents
    launch(plan, (x, *followed.arrays), (out, followed.record), out._layout.size, *extents)
    followed.check()


def _plan_gather(target: Target, indexing: Indexing, order: AxisOrder | None) -> Launch:
    selected = indexing.selected()
    return gather_plan.plan_gather(target, selected, order or indexing.order(selected))


def _gather_long(out: ROCArray, x: ROCArray, followed: Followed) -> None:
    exact = followed.described.exact
    if followed.record is not None and out.nbytes >= _ROW_BYTES * followed.described.places:
        followed.locate()
        followed.check()
    order = _reading_order(exact)
    if order is None:
        return _gather(out, x, followed, followed.key, None)
    read = storage.allocate(
        followed.operation, x._device, ordered_layout(x.dtype, out.shape, order)
    )
    _gather(read, x, followed, exact, order)
    return evaluation.store(followed.operation, out, read)


@functools.lru_cache(maxsize=256)
def _reading_order(indexing: Indexing) -> AxisOrder | None:
    """Another order than the result's, if adjacent threads would read far apart in that one.

    For `x[:, indices]` it is faster to gather along the rows of x, and to transpose the result.
    """
    selected = indexing.selected()
    (_, shape, strides, axes, first, last), order = selected, indexing.order(selected)
    fastest = next(axis for axis in reversed(order) if shape[axis] > 1)
    picked, nearest = math.prod(selected.index_shape), min(abs(each.stride) for each in axes)
    if first <= fastest < last or picked < _FEW_INDICES or nearest >= abs(strides[fastest]):
        return None
    return tuple(sorted(order, key=lambda axis: first <= axis < last))


#: `bind(GATHER, [x, *indices], described, is_good)`. Unless they are good, it waits to check them.
GATHER = Primitive("indexing", lambda *given: given[-2].result, _lower)


def gathered(x: ROCArray, indices: Sequence[ROCArray], picks: Picks) -> ROCArray:
    """`GATHER`, which is deferred if the indices are known to be good."""
    layouts = [each._layout for each in indices]
    described, job = describe(picks, x._layout, *layouts), x._buffer.job
    result, most = described.result, 0
    if job is not None and job.is_large and can_fill(x._device, result):
        # How many arrays can be gathered in the time that it takes to store x.
        row_bytes = result.nbytes // described.places
        most = 2 * x.nbytes // (described.places * max(row_bytes, _SECTOR_BYTES))
    is_good = not described.bounds or are_checked(indices, described.extents)
    if not is_good and len(indices) == 1:
        is_good = check_ahead(indices[0], described.extents[0])
    if most > 2 and not is_good and x._device.pool.current.queue.capture is None:
        check_only(picks, x, indices)
        is_good = True
    found = None
    if traces and is_followed(x):
        pass
    elif is_good and result.size < x._device.small_size and not most:
        found = once_met_again(x._device, _gathering_lookup, described.exact)
    elif is_good:
        found = once(x._device, _gathering_lookup, described.exact)
    if not found:
        out: ROCArray = bind(GATHER.named(picks.operation), (x, *indices), described, is_good)
        return out
    views = [bind(VIEW, (each,), layout, 0) for each, layout in zip(indices, found[1], strict=True)]
    if not most:
        return found[0].bound((x,), *views)

    def move(leaf: ROCArray) -> ROCArray:
        own = once(x._device, _gathering_lookup, described.exact._replace(x=leaf._layout))
        return own[0].bound((leaf,), *views) if own else gathered(leaf, indices, picks)

    return moved(x, result.shape, move, most)


def _gathering_lookup(
    device: Device, indexing: Indexing
) -> tuple[Lookup, list[Layout]] | Literal[False]:
    """The lookup, and the layouts in which the indices broadcast to its result."""
    picks, x, indices = indexing
    described = describe(picks, x, *indices)
    result, ndim = described.result, len(described.result.shape)
    if not (ndim and can_fill(device, result) and can_look_up(x)):
        return False
    if result.nbytes >= _LONG_BYTES and _reading_order(indexing) is not None:
        return False
    if after := 0 if picks.along else len(x.shape) - len(indices) - picks.first:
        views = [
            layout_of(
                each.dtype, each.shape + (1,) * after, each.strides + (0,) * after, each.aligned
            )
            for each in indices
        ]
    else:
        views = list(indices)
    form = _gathering_form(
        picks, x.dtype, len(x.shape), counters(result.shape), *[each.dtype for each in indices]
    )
    job = Move(picks.operation, device, form, result)
    if job.is_large and described.is_ready:
        job.alone = functools.partial(_run_gather, device, described)
    return Lookup(job, (table_of(x),), (*described.extents, *x.steps)), views


def _run_gather(device: Device, described: Described, out: int, *arrays: int) -> None:
    plan = planned(
        device, _plan_gather, described.exact if profiling.active else described.covering, None
    )
    plan(out, 0, *arrays, described.result.size, *described.extents)


@functools.lru_cache(maxsize=1024)
def _gathering_form(
    picks: Picks, dtype: DType, ndim: int, counted: tuple[bool, ...], *indices: DType
) -> Form:
    """Its numbers are the extent of each indexed axis, and then the strides of x."""
    builder = FormBuilder(dtype, 1, counted)
    arrays = dict(zip(picks.axes, map(builder.array, indices), strict=True))
    others = [axis for axis in range(ndim) if axis not in arrays]
    picked = len(counted) - len(others)
    places = {
        axis: builder.coordinate(axis if picks.along else n + picked * (n >= picks.first))
        for n, axis in enumerate(others)
    }
    places |= {axis: f"indexed_place({name}, {builder.number()})" for axis, name in arrays.items()}
    return builder.form("gather", f"x1[{builder.offset([places[axis] for axis in range(ndim)])}]")


def _list_repeats(out: ROCArray, ends: ROCArray, size: int) -> None:
    if size:
        launch(planned(out._device, gather_plan.plan_repeats, ends.size, size), (ends,), (out,))


#: `bind(REPEATS, [ends], size)`: each index i, up to place `ends[i]`, the last of which is `size`.
REPEATS = Primitive("repeat", lambda _ends, size: layout_of(dtypes.int64, (size,)), _list_repeats)
