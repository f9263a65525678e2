"""Making arrays in a given memory order. `ir/order.py` has the rules that choose it."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.terms import Value, cast
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.ir.order import computed_layout, copy_order, lies_in, ordered_layout
from rocarray.runtime.device import Device


def empty_in(
    operation: str, device: Device, dtype: DType, shape: Shape, order: Sequence[int] | None
) -> ROCArray:
    """An uninitialized array."""
    return storage.allocate(operation, device, ordered_layout(dtype, shape, order))


def compute_in(
    operation: str, device: Device, value: Value, shape: Shape, order: Sequence[int] | None
) -> ROCArray:
    """`evaluation.compute`, with the result's axes in `order`."""
    layout = computed_layout(value.dtype, shape, order)
    return evaluation.compute_as(operation, device, value, layout)


def compute_like(operation: str, x: ROCArray, value: Value) -> ROCArray:
    """A new array that holds `value`, and lies as a copy of x would."""
    return compute_in(operation, x._device, value, x.shape, copy_order(x._layout))


def arranged(
    operation: str, x: ROCArray, order: Sequence[int] | None = None, dtype: DType | None = None
) -> ROCArray:
    """x itself if it is dense in `order` (row-major for None) and of `dtype`, else such a copy."""
    value = x if dtype is None else cast(x, dtype)
    if value is x and (x._layout.contiguous if order is None else lies_in(x._layout, order)):
        return x
    return compute_in(operation, x._device, value, x.shape, order)
