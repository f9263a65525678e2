"""The true elements of a mask: their coordinates, and reading and writing an array there."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from rocarray.compiler.indexing import ceil_div
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.late import method
from rocarray.core.terms import cast
from rocarray.functions.arguments import as_array
from rocarray.ir import dtypes
from rocarray.ir.kernel import Launch
from rocarray.primitives import compact
from rocarray.primitives.scan import scan_into
from rocarray.runtime.device import Device

__all__ = ["nonzero"]


def planned(device: Device, planner: Callable[..., Launch], *given: Hashable) -> Any:
    """What starts the launch `planner(target, *given)`, which is planned once."""
    key = (planner, given)
    return device.plans.get(key) or device.remember(
        key, device.prepare(planner(device.target, *given))
    )


class Counted(NamedTuple):
    """A mask that is ready for the kernels."""

    #: Row-major and aligned.
    mask: ROCArray
    #: The true elements up to the end of each tile.
    ends: ROCArray
    total: int

    def addresses(self) -> tuple[int, int]:
        return storage.read(self.mask), storage.read(self.ends)


def counted(operation: str, x: ROCArray) -> Counted:
    """Count the elements of x that are not zero. It waits for the device."""
    device, layout = x._device, x._layout
    if not (x.dtype == dtypes.bool_ and layout.contiguous and layout.aligned):
        x = evaluation.compute(operation, device, cast(x, dtypes.bool_), x.shape, row_major=True)
    tiles = ceil_div(x.size, compact.TILE)
    ends = storage.new_array(operation, device, dtypes.int64, (tiles,))
    if not tiles:
        return Counted(x, ends, 0)
    planned(device, compact.plan_count, x.size)(ends._address, storage.read(x))
    if tiles > 1:
        scan_into(operation, "sum", ends, ends, 0)
    return Counted(x, ends, int(storage.view(ends, (), (), tiles - 1).get()))


def coordinates(operation: str, x: ROCArray) -> tuple[ROCArray, ...]:
    """`nonzero` of an array that has an axis."""
    found = counted(operation, x)
    pitch = found.total + found.total % 2  # keeps every row aligned
    out = storage.new_array(operation, x._device, dtypes.int64, (x.ndim, pitch))
    if found.total:
        start = planned(x._device, compact.plan_coordinates, x.shape)
        start(out._address, *found.addresses(), pitch)
    return tuple(storage.view(out, (found.total,), (1,), axis * pitch) for axis in range(x.ndim))


@method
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
    found = counted(operation, mask)
    out = storage.new_array(operation, x._device, x.dtype, (found.total,))
    if found.total:
        start = planned(x._device, compact.plan_masked, "select_masked", x._layout)
        start(out._address, storage.read(x), *found.addresses())
    return out


def place_masked(operation: str, x: ROCArray, found: Counted, values: ROCArray) -> None:
    """Store a vector of `found.total` values, of x's dtype, where a mask of x's shape is true."""
    address = storage.write(operation, x)
    if not found.total:
        return
    if storage.may_overlap(x, found.mask):
        found = found._replace(mask=evaluation.copy(found.mask, operation))
    if storage.may_overlap(x, values) or not values._layout.contiguous:
        values = evaluation.copy(values, operation)
    start = planned(x._device, compact.plan_masked, "place_masked", x._layout)
    start(address, storage.read(values), *found.addresses())
