"""Writing an array at the places that arrays of integers name."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from rocarray.compiler.walk import lengthened
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once
from rocarray.core.primitive import Primitive
from rocarray.core.terms import Scalar
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, broadcast_strides
from rocarray.primitives import scatter_plan
from rocarray.primitives.gather import Followed, check_only
from rocarray.primitives.picks import Indexing, describe
from rocarray.runtime.device import Device


class _Plans(NamedTuple):
    write: Plan
    #: Whether `write` does it all.
    is_few: bool = False
    #: What finds the values that later ones overwrite, if any can, and the bytes of its table.
    drop: Plan | None = None
    table_bytes: int = 0


def _plans(device: Device, indexing: Indexing, values: Layout) -> _Plans:
    selected, target = indexing.selected(), device.target
    _, shape, _, axes, first, last = selected
    if math.prod(shape) <= scatter_plan.FEW:
        return _Plans(device.prepare(scatter_plan.plan_few(target, selected, values)), is_few=True)
    writing = scatter_plan.plan_scatter(target, selected, values)
    # Coordinates from a mask never repeat, and equal values may land in any order.
    places = math.prod(selected.index_shape)
    pairs = zip(indexing.picks.trusted, indexing.indices, strict=True)
    distinct = any(trusted and each.size == places for trusted, each in pairs)
    if distinct or not any(broadcast_strides(values, shape)[first:last]):
        return _Plans(device.prepare(writing))
    write, drop = device.prepare_all(writing, scatter_plan.plan_drop(target, places, axes))
    return _Plans(write, False, drop, scatter_plan.drop_table_bytes(places, axes))


def _lower(x: ROCArray, values: ROCArray, *given: Any) -> None:
    picks, indices = given[-1], given[:-1]
    described = describe(picks, x._layout, *[each._layout for each in indices])
    result = described.result
    if not (result.size and x._layout.size):
        return check_only(picks, x, indices)
    followed = Followed(described, indices)
    if storage.may_overlap(x, values):
        values = evaluation.copy(values, picks.operation)
    key, described, layout = followed.key, followed.described, values._layout
    if (
        key is not described.exact
        and len(layout.shape) == len(result.shape)
        and layout.shape[0] > 1
    ):
        layout = lengthened(layout, key.indices[0].shape[0])
    plans = once(x._device, _plans, key, layout)
    if plans.is_few:
        reads = (values, *followed.arrays)
        launch(plans.write, reads, (x, followed.record), result.size, *described.extents)
    else:
        offsets = followed.locate()
        dropped = _overwritten(picks.operation, plans, offsets)
        launch(plans.write, (values, offsets, dropped, followed.record), (x,), result.size)
    return followed.check()


def _overwritten(operation: str, plans: _Plans, offsets: ROCArray) -> ROCArray | None:
    """One byte for each offset: whether it comes again later."""
    _, _, drop, table_bytes = plans
    if drop is None:
        return None
    words = (table_bytes + offsets.size + 7) // 8
    table = evaluation.compute(operation, offsets._device, Scalar(0, dtypes.int64), (words,))
    dropped = storage.view(table, offsets.shape, (1,), table_bytes, dtypes.uint8)
    launch(drop, (offsets,), (dropped, table), offsets.size)
    return dropped


#: `bind(SCATTER, [x, values, *indices], picks)`. The values have x's dtype, and broadcast to what
#: `GATHER` would give. Of repeated places the last wins, and after a bad index nothing has changed.
SCATTER = Primitive("assignment", lambda *_given: (), _lower, writes=(0,))
