"""Reading and writing an array at the places that arrays of integers name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.core.terms import cast
from rocarray.functions.arguments import as_array, as_axis, as_integer, common_device
from rocarray.functions.joining import spread
from rocarray.functions.outputs import into
from rocarray.functions.trees import term
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.layout import Shape
from rocarray.primitives.gather import REPEATS, gathered
from rocarray.primitives.picks import Picks, describe
from rocarray.primitives.scan import SCAN
from rocarray.primitives.scatter import SCATTER
from rocarray.runtime.device import Device

__all__ = ["repeat", "take", "take_along_axis"]

Mode: TypeAlias = Literal["raise", "wrap", "clip"]


class Selection(NamedTuple):
    """The elements of x that some arrays of integers select."""

    x: ROCArray
    indices: Sequence[ROCArray]
    picks: Picks

    @property
    def shape(self) -> Shape:
        layouts = [each._layout for each in self.indices]
        return describe(self.picks, self.x._layout, *layouts).result.shape


def scatter(operation: str, selection: Selection, values: ROCArray) -> None:
    """Store `values`, of x's dtype, in the selected elements. Of repeated ones the last wins."""
    x, indices, picks = selection
    bind(SCATTER.named(operation), (x, values, *indices), picks)


def as_index_array(operation: str, given: Any, device: Device) -> ROCArray:
    """Like `as_array`, but an empty list holds integers."""
    x = as_array(operation, given, device)
    if not x.size and isinstance(given, (list, tuple, range)):
        return storage.new_array(operation, device, dtypes.int64, x.shape)
    return x


def as_integer_array(operation: str, name: str, given: Any, device: Device) -> ROCArray:
    x = as_index_array(operation, given, device)
    if dtypes.kind(x.dtype) not in "iu":
        raise TypeError(f"{operation}: {name} must be integers, not {x.dtype}; convert with astype")
    return x


def _taken(operation: str, x: ROCArray, indices: ROCArray, axis: int, trusted: bool) -> ROCArray:
    picks = Picks(operation, (axis,), (axis,), axis, (trusted,), row_major=True)
    return gathered(x, (indices,), picks)


def bounded(operation: str, indices: ROCArray, extent: int, mode: Mode) -> ROCArray:
    """The indices, wrapped round or clipped into an axis if `mode` says so."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{operation}: mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode == "raise" or not extent:
        return indices
    wide = indices if indices.itemsize == 8 else indices.astype(dtypes.int64)
    return wide % extent if mode == "wrap" else wide.clip(0, extent - 1)


def take(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    axis: int | None = None,
    out: ROCArray | None = None,
    mode: Mode = "raise",
) -> ROCArray:
    """The slices of x at `indices` along `axis`; with no axis, the elements in row-major order.

    The axes of `indices` replace that axis. Negative indices count from the end. It waits for the
    device, to raise IndexError for an index out of range; `mode` can wrap or clip them instead.
    """
    device = common_device("take", x, indices)
    x = as_array("take", x, device)
    if x.ndim != 1 and (axis is None or not x.ndim):
        x = reshape(x, -1)
    axis = as_axis("take", 0 if axis is None else axis, x.ndim)
    places = as_integer_array("take", "indices", indices, device)
    places = bounded("take", places, x.shape[axis], mode)
    return into("take", out, _taken("take", x, places, axis, trusted=False))


def take_along_axis(x: ArrayLike, /, indices: ArrayLike, axis: int | None = -1) -> ROCArray:
    """For each line of x along `axis`, the elements at that line of `indices`.

    The other axes broadcast. Negative indices count from the end. It waits for the device, to
    raise IndexError for an index out of range.
    """
    operation = "take_along_axis"
    device = common_device(operation, x, indices)
    x, indices = (
        as_array(operation, x, device),
        as_integer_array(operation, "indices", indices, device),
    )
    if axis is None:
        x, axis = reshape(x, -1), 0
    if x.ndim != indices.ndim:
        raise ValueError(
            f"{operation}: x of shape {x.shape} and indices of shape {indices.shape} must have "
            "the same number of axes"
        )
    axis = as_axis(operation, axis, x.ndim)
    picks = Picks(operation, (axis,), (axis,), 0, (False,), along=True)
    return gathered(x, (indices,), picks)


def repeat(x: ArrayLike, /, repeats: ArrayLike, axis: int | None = None) -> ROCArray:
    """Each slice along `axis`, or each element in row-major order for None, `repeats` times.

    `repeats` is one number for all, or an array with one for each. With an array it waits for the
    device, to learn the result's size.
    """
    device = common_device("repeat", x, repeats)
    x = as_array("repeat", x, device)
    if axis is None or not x.ndim:
        x = reshape(x, -1)
    axis = as_axis("repeat", 0 if axis is None else axis, x.ndim)
    extent = x.shape[axis]
    if isinstance(repeats, (list, tuple, range)) or getattr(repeats, "ndim", 0) > 0:
        counts = as_index_array("repeat", repeats, device)
        counts = counts.astype(dtypes.int64) if counts.dtype == dtypes.bool_ else counts
        counts = as_integer_array("repeat", "repeats", counts, device)
        if counts.shape not in ((1,), (extent,)):
            raise ValueError(
                f"repeat: repeats has shape {counts.shape}; for an axis of size {extent} it must "
                f"have shape ({extent},) or (1,)"
            )
        if counts.size != 1:
            return _taken("repeat", x, _repeated_indices(counts), axis, trusted=True)
        repeats = counts[0]
    is_bool = type(repeats) is bool or getattr(repeats, "dtype", None) == dtypes.bool_
    count = int(bool(repeats)) if is_bool else as_integer("repeat", "repeats", repeats)
    if count < 0:
        raise ValueError(f"repeat: repeats must be 0 or more, not {count}")
    walk = list(zip(x.shape, x._layout.strides, strict=True))
    walk.insert(axis + 1, (count, 0))
    return spread("repeat", x, walk, (*x.shape[:axis], extent * count, *x.shape[axis + 1 :]))


def _repeated_indices(counts: ROCArray) -> ROCArray:
    """0 as often as `counts[0]` says, then 1, and so on."""
    device, int64 = counts._device, dtypes.int64
    ends: ROCArray = bind(SCAN.named("repeat"), (counts,), "sum", 0, int64)
    if not counts.size:
        return ends
    # A sum that overflows is negative where it first does.
    lower = term("minimum", cast(counts, int64), ends)
    least = evaluation.reduce(
        device, Reducer("repeat", "Min", int64, int64), lower, ends.shape, (0,)
    )
    if int(least) < 0:
        raise ValueError("repeat: repeats must all be 0 or more, and add up to less than 2**63")
    indices: ROCArray = bind(REPEATS, (ends,), int(ends[-1]))
    return indices
