"""The true elements of a mask: their coordinates, and reading and writing an array there."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Hashable
from typing import Any, NamedTuple

from rocarray.core import evaluation, policy, rewriting, small, storage, transfer
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.facts import facts_of
from rocarray.core.jobs import Map
from rocarray.core.launch import once
from rocarray.core.primitive import VIEW, bind
from rocarray.core.terms import cast
from rocarray.functions.arguments import as_array
from rocarray.functions.trees import select
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, layout_of
from rocarray.primitives import checked_indices
from rocarray.primitives.masks import (
    COORDINATES,
    COUNT_TRUE,
    PLACE_MASKED,
    SELECT_MASKED,
    is_selection,
    selection,
)
from rocarray.runtime import blocks
from rocarray.runtime.blocks import Buffer
from rocarray.runtime.device import Device
from rocarray.runtime.tracing import is_followed

__all__ = ["nonzero"]

#: With fewer true elements than one in this many, a large update is faster on those alone.
_SPARSE = 16
_TOTAL = layout_of(dtypes.int64, (), (), False)


class Counted(NamedTuple):
    """A mask that is ready for the primitives."""

    #: Row-major and aligned.
    mask: ROCArray
    ends: ROCArray
    total: int


@dataclasses.dataclass(frozen=True, eq=False)
class _Count:
    """A fact about a mask. It must not keep the mask alive."""

    buffer: weakref.ref[Buffer]
    offset: int
    layout: Layout
    #: The mask as the primitives take it, unless it is so itself.
    copy: ROCArray | None
    ends: ROCArray
    total: int

    def counted(self) -> Counted | None:
        if (buffer := self.buffer()) is None:
            return None
        device = self.ends._device
        if facts_of(device, buffer).get((_Count, self.offset, self.layout)) is not self:
            return None
        source = (buffer, self.offset, self.layout)
        mask = rewriting.array_of(device, source) if self.copy is None else self.copy
        return Counted(mask, self.ends, self.total)


def counted(operation: str, x: ROCArray) -> Counted:
    """Count the elements of x that are not zero. It waits, except for a counted mask."""
    device, layout = x._device, x._layout
    if layout.dtype != dtypes.bool_:
        return _count(operation, x)
    key = (_Count, x._offset, layout)
    if x._arguments is None and (known := facts_of(device, x._memory).get(key)):
        return Counted(x if known.copy is None else known.copy, known.ends, known.total)
    with blocks.lock:
        tests, test = _test_behind(x)
        earlier: _Count | None = tests[test]() if test in tests else None
        if earlier and (found := earlier.counted()):
            redefine = rewriting.redefine if x._arguments is None else small.replace
            redefine(x, evaluation.copy_as(operation, found.mask, layout))
            return found
    if test and x._arguments is not None:  # no deferred selection will keep it for the next test
        once(device, _latest_small_mask)[:] = [x]
    facts = facts_of(device, x._buffer)
    found = _count(operation, x)
    copy = None if found.mask is x else found.mask
    facts[key] = known = _Count(weakref.ref(x._buffer), x._offset, layout, copy, *found[1:])
    tests[test] = weakref.ref(known)
    return found


def _latest_small_mask(_device: Device) -> list[ROCArray]:
    return []


def _test_behind(mask: ROCArray) -> tuple[dict[Any, Any], Hashable]:
    """For a mask that is a deferred test of one array, the facts of that array and the test's key.

    So `a[a > 0] = 1 / a[a > 0]` has one mask.
    """
    device, arguments = mask._device, mask._arguments
    if arguments is not None:
        expression = mask._expression
        if expression.operands != (None,) or mask._memory is not device.current.queue.token:
            return {}, None
        return facts_of(device, arguments[0]), (expression, mask._layout, *arguments[1:])
    node = mask._memory
    if not rewriting.is_whole_value(device, rewriting.source_of(mask)) or len(node.inputs) != 1:
        return {}, None
    ((buffer, offset, layout),) = node.inputs
    if type(node.job) is not Map:
        return {}, None
    return facts_of(device, buffer), (node.job.form, mask._layout, offset, layout, *node.numbers)


def _count(operation: str, x: ROCArray) -> Counted:
    device, layout = x._device, x._layout
    if not (layout.dtype == dtypes.bool_ and layout.contiguous and layout.aligned):
        x = evaluation.compute(operation, device, cast(x, dtypes.bool_), x.shape, row_major=True)
    if not layout.size:
        return Counted(x, storage.new_array(operation, device, dtypes.int64, (0,)), 0)
    ends = bind(COUNT_TRUE.named(operation), (x,))
    return Counted(x, ends, transfer.item(bind(VIEW, (ends,), _TOTAL, ends._layout.nbytes - 8)))


def coordinates(operation: str, x: ROCArray) -> tuple[ROCArray, ...]:
    """`nonzero` of an array that has an axis."""
    mask, ends, total = counted(operation, x)
    rows = bind(COORDINATES.named(operation), (mask, ends), total)
    return tuple(storage.view(rows, (total,), (1,), axis * rows.shape[1]) for axis in range(x.ndim))


def nonzero(x: ArrayLike, /) -> tuple[ROCArray, ...]:
    """The coordinates of the elements that are not zero, in row-major order: int64, by axis.

    It waits for the device, to learn how many there are.
    """
    x = as_array("nonzero", x)
    if not x.ndim:
        raise ValueError("nonzero: a 0-dimensional array has no coordinates; pass x[None]")
    return coordinates("nonzero", x)


def select_masked(operation: str, x: ROCArray, mask: ROCArray) -> ROCArray:
    """The elements of x where a mask of its shape is true."""
    if x._arguments is not None:
        small.store_operand(x, mask)
    ready, ends, total = counted(operation, mask)
    # Deferring a small one would cost more than its kernel.
    if x._layout.size < x._device.small_size or is_followed(x):
        selected: ROCArray = bind(SELECT_MASKED.named(operation), (x, ready, ends), total)
    else:
        selected = bind(once(x._device, selection, operation, x._layout, total), (x, ready, ends))
    if x._layout.dtype.kind in "iu":
        checked_indices.inherit(x, selected)
    return selected


def update_masked(operation: str, x: ROCArray, found: Counted, values: ROCArray) -> bool:
    """`x[mask] = values` as one `where`, if they are deferred maps of selections by that mask."""
    device, (mask, ends, total) = x._device, found
    if values._buffer.job is None or values.dtype != x.dtype or values.shape != (total,):
        return False
    if total < 2 or x.size > max(_SPARSE * total, policy.LARGE[device.target.serial]):
        return False
    storage.require_writable(operation, x)
    with blocks.lock:
        updated = _everywhere(operation, x, found, values)
        if updated is None:
            return False
        # The values read x, and would have to be stored before the write. They are now these.
        job = once(device, selection, operation, updated._layout, total)
        rewriting.redefine(values, bind(job, (updated, mask, ends)))
    evaluation.store(operation, x, updated)
    return True


def _everywhere(operation: str, x: ROCArray, found: Counted, values: ROCArray) -> ROCArray | None:
    """What x is to become, with the values' maps applied to the whole of each array."""
    device, maps = x._device, rewriting.maps_of(values, policy.MAX_DEPTH)
    if maps is None or not rewriting.can_redefine(values):
        return None
    for leaf in maps.leaves:
        is_selected = rewriting.is_whole_value(device, leaf) and is_selection(leaf[0].job)
        if not is_selected or leaf[0].inputs[2][0] is not found.ends._buffer:
            return None
    wholes = {leaf[0]: rewriting.array_of(device, leaf[0].inputs[0]) for leaf in maps.leaves}
    new = rewriting.applied(device, maps, lambda leaf: wholes[leaf._buffer], x.shape)
    return evaluation.compute(operation, device, select(found.mask, new, x), x.shape)


def place_masked(operation: str, x: ROCArray, found: Counted, values: ROCArray) -> None:
    """Store a vector of `found.total` values, of x's dtype, where a mask of x's shape is true."""
    bind(PLACE_MASKED.named(operation), (x, values, found.mask, found.ends))
