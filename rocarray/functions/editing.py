"""New arrays with elements added or removed. A result whose size depends on data waits for it."""

from __future__ import annotations

from typing import Any

from rocarray import interrupts
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import reductions
from rocarray.functions.arguments import (
    Axes,
    as_array,
    as_arrays,
    as_axes,
    as_axis,
    as_viewed,
    common_device,
    in_dtype,
)
from rocarray.functions.arranging import Values
from rocarray.functions.creation import arange, ones, zeros
from rocarray.functions.gathering import as_index_array, take
from rocarray.functions.joining import concat, stack
from rocarray.functions.masks import nonzero
from rocarray.functions.ordering import empty_in
from rocarray.functions.searching import isin, searchsorted
from rocarray.functions.selection import where
from rocarray.functions.sets import unique_all, unique_values
from rocarray.functions.sorting import argsort, sort
from rocarray.functions.views import moveaxis, pick_axes, reshape
from rocarray.ir import dtypes
from rocarray.ir.order import inverse, plain_order

__all__ = ["delete", "insert", "intersect1d", "setdiff1d", "setxor1d", "trim_zeros", "union1d"]


def _with_axis(name: str, given: ArrayLike, axis: int | None) -> tuple[ROCArray, int]:
    x = as_array(name, given)
    return (reshape(x, -1), 0) if axis is None else (x, as_axis(name, axis, x.ndim))


def delete(arr: ArrayLike, obj: Values | slice, axis: int | None = None) -> ROCArray:
    """A copy without the slices at `obj`: an index, a slice, indices or a mask."""
    x, axis = _with_axis("delete", arr, axis)
    kept = ones(x.shape[axis], dtype=dtypes.bool_, device=x.device)
    key = obj if isinstance(obj, slice) else as_index_array("delete", obj, x.device)
    if isinstance(key, ROCArray) and key.dtype == dtypes.bool_ and key.shape != kept.shape:
        raise ValueError(f"delete: a mask must have shape {kept.shape}, not {key.shape}")
    try:
        kept[key] = False
    except IndexError as error:
        interrupts.pass_on(error)
        raise IndexError(f"delete: along axis {axis} of shape {x.shape}, {error}") from None
    single = isinstance(key, slice) or (key.size == 1 and key.dtype != dtypes.bool_)
    if not single:  # as in NumPy, several indices give the order of indexing
        return x[(*[slice(None)] * axis, kept)]
    order = plain_order(x._layout)
    rest = take(pick_axes(x, order), nonzero(kept)[0], order.index(axis))
    return pick_axes(rest, inverse(order))


def insert(
    arr: ArrayLike, obj: Values | slice, values: Values, axis: int | None = None
) -> ROCArray:
    """A copy with `values` before the slices at `obj`, in arr's dtype."""
    x, axis = _with_axis("insert", arr, axis)
    length, device = x.shape[axis], common_device("insert", x, obj, values)
    if isinstance(obj, slice):
        obj = arange(*obj.indices(length), device=device)
    places = as_index_array("insert", obj, device)
    if type(values) in dtypes.DEFAULTS:
        new = in_dtype("insert", [values], x.dtype, device)[0]
    else:
        new = as_array("insert", in_dtype("insert", values, x.dtype, device), device)
    places = nonzero(places)[0] if places.dtype == dtypes.bool_ and places.ndim == 1 else places
    if places.ndim > 1 or dtypes.kind(places.dtype) not in "iu":
        raise TypeError(
            f"insert: obj must be an integer, a slice or a vector of integers, not {places.dtype} "
            f"of shape {places.shape}"
        )
    if reductions.any((places < -length) | (places > length)):
        raise IndexError(f"insert: obj {places} is out of bounds for axis {axis} of {x.shape}")
    new = new[(None,) * (x.ndim - new.ndim)]
    new = new if places.ndim else moveaxis(new, 0, axis)
    places = reshape(places.astype(dtypes.int64), -1)
    places = where(places < 0, places + length, places)
    if places.size == 1:
        places = places + arange(new.shape[axis], device=device)
    else:  # each moves up by the number that go in before it
        places = places + argsort(argsort(places))
    shape = (*x.shape[:axis], length + places.size, *x.shape[axis + 1 :])
    out = empty_in("insert", device, x.dtype, shape, plain_order(x._layout))
    old = ones(shape[axis], dtype=dtypes.bool_, device=device)
    old[places] = False
    before = (slice(None),) * axis
    out[(*before, places)] = new
    out[(*before, old)] = x
    return out


def trim_zeros(filt: Values, trim: str = "fb", axis: Axes = None) -> ROCArray:
    """A view without the zeros at the front ("f") and the back ("b") of each `axis`."""
    x, ends = as_viewed("trim_zeros", filt), str(trim).lower()
    if ends not in ("fb", "bf", "f", "b"):
        raise ValueError(f"trim_zeros: trim must be 'f', 'b' or 'fb', not {trim!r}")
    key = [slice(None)] * x.ndim
    for each in as_axes("trim_zeros", axis, x.ndim) if x.size else ():
        used = reductions.any(x, tuple(other for other in range(x.ndim) if other != each))
        margins = [reductions.argmax(used), reductions.argmax(used[::-1]), reductions.any(used)]
        front, back, is_used = stack(margins).tolist()
        stop = used.size - back * ("b" in ends) if is_used else 0
        key[each] = slice(front * ("f" in ends), stop)
    return x[tuple(key)]


def _distinct(x: ROCArray) -> ROCArray:
    """`unique_values`, with one NaN for them all as in `numpy.unique`."""
    values = unique_values(x)
    return values[: values.size - max(int(reductions.count_nonzero(values != values)) - 1, 0)]


def union1d(ar1: Values, ar2: Values) -> ROCArray:
    """The distinct elements of either array, in ascending order."""
    return _distinct(concat(as_arrays("union1d", ar1, ar2), axis=None))


def setdiff1d(ar1: Values, ar2: Values, assume_unique: bool = False) -> ROCArray:
    """The distinct elements of ar1 that are not in ar2; ascending, unless `assume_unique`."""
    first, second = as_arrays("setdiff1d", ar1, ar2)
    first = reshape(first, -1) if assume_unique else _distinct(first)
    return first[isin(first, second, invert=True)]


def setxor1d(ar1: Values, ar2: Values, assume_unique: bool = False) -> ROCArray:
    """The distinct elements that are in just one of the arrays, in ascending order."""
    first, second = as_arrays("setxor1d", ar1, ar2)
    both = sort(
        concat([x if assume_unique else unique_values(x) for x in (first, second)], axis=None)
    )
    is_repeated = both[1:] == both[:-1]
    edge = zeros(min(both.size, 1), dtypes.bool_, device=both.device)
    return both[~(concat([edge, is_repeated]) | concat([is_repeated, edge]))]


def intersect1d(
    ar1: Values, ar2: Values, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct elements of both arrays, ascending, and if asked where each first occurs."""
    first, second = map(unique_all, as_arrays("intersect1d", ar1, ar2))
    shared = isin(first.values, second.values)
    values = first.values[shared].astype(dtypes.promote(first.values.dtype, second.values.dtype))
    if not return_indices:
        return values
    return values, first.indices[shared], second.indices[searchsorted(second.values, values)]
