"""NumPy's rules for an index that holds arrays, lists or bools: what it selects, in what shape."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rocarray import interrupts
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import common_device
from rocarray.functions.gathering import Selection, as_index_array
from rocarray.functions.masks import coordinates
from rocarray.ir import dtypes
from rocarray.primitives.picks import Picks
from rocarray.runtime.device import Device

#: Entries that make an index select copies of elements, not a view.
ARRAY_ENTRIES = (ROCArray, list, np.ndarray, bool, np.bool_, tuple, range)


class ArrayEntry(NamedTuple):
    """An array of integers, which indexes one axis, or a mask, which covers as many as it has."""

    array: ROCArray
    #: Its first axis in the view, and in the array that the user indexed.
    view_axis: int
    axis: int

    @property
    def is_mask(self) -> bool:
        return self.array.dtype == dtypes.bool_


class Key(NamedTuple):
    """An index, with its integers, slices and new axes already applied."""

    view: ROCArray
    entries: list[ArrayEntry]
    #: Where the axes that the arrays broadcast to go among the view's other axes.
    first: int

    def only_mask(self) -> ArrayEntry | None:
        """The one entry, if it is a mask with elements whose axes stay where they are."""
        entry = self.entries[0]
        alone = len(self.entries) == 1 and entry.view_axis == self.first
        return entry if alone and entry.is_mask and entry.array.size else None


def check_counts(ellipses: int, used: int, shape: tuple[int, ...]) -> None:
    if ellipses > 1:
        raise IndexError("indexing: an index can have only one ellipsis (...)")
    if used > len(shape):
        raise IndexError(f"indexing: {used} indices are too many for an array of shape {shape}")


def _as_entry(given: Any, device: Device) -> ROCArray:
    try:
        array = as_index_array("indexing", given, device)
    except (TypeError, OverflowError) as error:
        interrupts.pass_on(error)
        raise IndexError(f"indexing: this {type(given).__name__} is no array of indices") from error
    if dtypes.kind(array.dtype) not in "biu":
        raise IndexError(
            f"indexing: an array of indices must hold integers or bools, not {array.dtype}; "
            "convert it with astype"
        )
    return array


def _axes_used(entry: Any) -> int:
    if isinstance(entry, ROCArray):
        return entry.ndim if entry.dtype == dtypes.bool_ else 1
    return int(entry is not None and entry is not Ellipsis)


def _plain_key(x: ROCArray, given: tuple[Any, ...]) -> Key | None:
    """The commonest keys: arrays of integers for the first axes, or one mask of x's shape."""
    entries, shape = [], x._layout.shape
    for axis, each in enumerate(given):
        if type(each) is not ROCArray or each._device is not x._device or axis >= len(shape):
            return None
        kind = each._layout.dtype.kind
        if kind not in "iu" and (kind, len(given), each._layout.shape) != ("b", 1, shape):
            return None
        entries.append(ArrayEntry(each, axis, axis))
    return Key(x, entries, 0)


def parse(x: ROCArray, given: tuple[Any, ...]) -> Key:
    if plain := _plain_key(x, given):
        return plain
    device = common_device("indexing", x, *given)
    entries = [_as_entry(e, device) if isinstance(e, ARRAY_ENTRIES) else e for e in given]
    used = sum(map(_axes_used, entries))
    check_counts(sum(entry is Ellipsis for entry in entries), used, x.shape)

    basic: list[Any] = []
    arrays: list[ArrayEntry] = []
    # The places in the index, and in the view, of its arrays and integers.
    picks: list[tuple[int, int]] = []
    axis = view_axis = 0
    for place, entry in enumerate(entries):
        taken = kept = x.ndim - used if entry is Ellipsis else _axes_used(entry)
        if isinstance(entry, ROCArray):
            picks.append((place, view_axis))
            if entry.dtype == dtypes.bool_:
                _check_mask(entry, x, axis)
            # A bool is a mask over a new axis.
            arrays.append(ArrayEntry(entry if taken else entry[None], view_axis, axis))
            basic += [slice(None)] * taken or [None]
            kept = max(taken, 1)
        else:
            basic.append(entry)
            if entry is None:
                kept = 1
            elif entry is not Ellipsis and not isinstance(entry, slice):
                picks.append((place, view_axis))
                kept = 0
        axis += taken
        view_axis += kept
    adjacent = picks[-1][0] - picks[0][0] == len(picks) - 1
    return Key(x[tuple(basic)], arrays, picks[0][1] if adjacent else 0)


def _check_mask(mask: ROCArray, x: ROCArray, first: int) -> None:
    for axis, extent in enumerate(mask.shape, first):
        if extent not in (0, x.shape[axis]):
            raise IndexError(
                f"indexing: a mask of shape {mask.shape} has size {extent} where axis {axis} of "
                f"the array, of shape {x.shape}, has size {x.shape[axis]}"
            )


def selection_of(operation: str, key: Key) -> Selection:
    """What the key selects. For each mask it waits for the device."""
    indices: list[ROCArray] = []
    fields = []
    for entry in key.entries:
        arrays = coordinates(operation, entry.array) if entry.is_mask else (entry.array,)
        indices += arrays
        fields += [(entry.view_axis + n, entry.axis + n, entry.is_mask) for n in range(len(arrays))]
    axes, labels, trusted = zip(*fields, strict=True)
    return Selection(key.view, indices, Picks(operation, axes, labels, key.first, trusted))
