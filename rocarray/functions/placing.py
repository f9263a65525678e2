"""NumPy's functions that pick elements or store them, in terms of indexing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rocarray.core import evaluation, scalars, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Scalar, cast
from rocarray.functions.arguments import (
    ShapeLike,
    as_array,
    as_arrays,
    as_axis,
    as_shape,
    common_device,
    common_dtype,
    in_dtype,
)
from rocarray.functions.creation import arange, empty, zeros
from rocarray.functions.gathering import Mode, as_integer_array, bounded, take
from rocarray.functions.indexing import assigned_value
from rocarray.functions.joining import stack, tile
from rocarray.functions.masks import nonzero
from rocarray.functions.ordering import compute_like
from rocarray.functions.outputs import Casting, as_mask, check_cast
from rocarray.functions.trees import select
from rocarray.functions.views import reshape
from rocarray.ir import dtypes

__all__ = [
    "argwhere",
    "compress",
    "copyto",
    "flatnonzero",
    "piecewise",
    "put",
    "put_along_axis",
    "putmask",
    "resize",
]


def as_destination(operation: str, x: Any) -> ROCArray:
    if not isinstance(x, ROCArray):
        raise TypeError(
            f"{operation}: it writes to a ROCArray, not {type(x).__name__}; to fill a NumPy array, "
            "convert the other arguments with rocarray.asnumpy"
        )
    return x


def cycled(operation: str, values: ArrayLike, count: int, x: ROCArray) -> ArrayLike:
    """What to assign to `count` elements of `x`: a number, or `values` over and over."""
    if type(values) in dtypes.DEFAULTS:
        return values
    given = in_dtype(operation, values, x.dtype, x.device)
    vector = reshape(as_arrays(operation, x, given)[1], -1)
    if count and not vector.size:
        raise ValueError(f"{operation}: there are {count} places to fill, and no values")
    return (tile(vector, -(-count // vector.size)) if vector.size < count else vector)[:count]


def assign_flat(x: ROCArray, key: Any, value: Any) -> None:
    """`x.flat[key] = value`. As in NumPy, the values repeat if there are too few."""
    x = storage.as_array("flat", x) if x._layout.is_scalar else x
    storage.require_writable("flat", x)
    vector = reshape(x, -1)
    if isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0:
        is_places = type(key) is ROCArray and key.dtype != dtypes.bool_
        shape = key.shape if is_places else vector[key].shape
        value = reshape(cycled("flat", value, math.prod(shape), x), shape) if shape else value
    vector[key] = value
    if not storage.may_overlap(x, vector):
        evaluation.store("flat", x, reshape(vector, x.shape))


def copyto(
    dst: ROCArray, src: ArrayLike, casting: Casting = "same_kind", where: ArrayLike = True
) -> None:
    """Store `src`, broadcast, in the elements of `dst` where `where` is true."""
    dst = as_destination("copyto", dst)
    device = common_device("copyto", dst, src, where)
    weak = isinstance(src, (int, float, complex)) and type(src) in dtypes.DEFAULTS
    source: Any = src if weak else as_array("copyto", src, device)
    check_cast("copyto", common_dtype([dst, source] if weak else [source]), dst.dtype, casting)
    value = assigned_value("copyto", source, dst.dtype, dst.shape, device)
    if where is not True:
        where = bool(where) if type(where) in dtypes.DEFAULTS else where
        value = select(as_mask("copyto", where, device, dst.shape), cast(value, dst.dtype), dst)
    evaluation.store("copyto", dst, value)


def put(a: ROCArray, /, ind: ArrayLike, v: ArrayLike, mode: Mode = "raise") -> None:
    """`a.flat[ind] = v`. The values repeat if there are too few. `mode` is as in `take`."""
    a = as_destination("put", a)
    places = reshape(as_integer_array("put", "indices", ind, common_device("put", a, ind)), -1)
    a.flat[bounded("put", places, a.size, mode)] = v


def put_along_axis(arr: ROCArray, indices: ArrayLike, values: ArrayLike, axis: int | None) -> None:
    """Store `values` in the elements that `take_along_axis` would read."""
    operation = "put_along_axis"
    x = as_destination(operation, arr)
    places = as_integer_array(operation, "indices", indices, common_device(operation, x, indices))
    if places.ndim != (1 if axis is None else x.ndim):
        raise ValueError(
            f"{operation}: indices of shape {places.shape} must have as many axes as the array, "
            f"of shape {x.shape}, or one for axis=None"
        )
    if axis is None:
        x.flat[places] = values
        return
    key = [
        reshape(arange(extent, device=x.device), (extent,) + (1,) * (x.ndim - 1 - place))
        for place, extent in enumerate(x.shape)
    ]
    key[as_axis(operation, axis, x.ndim)] = places
    x[tuple(key)] = values


def putmask(a: ROCArray, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where `mask` is true, set `a.flat[i]` to `values[i]`. They repeat if there are too few."""
    a = as_destination("putmask", a)
    chosen = as_arrays("putmask", a, mask)[1].astype(dtypes.bool_, copy=False)
    if chosen.size != a.size:
        raise ValueError(f"putmask: the mask has shape {chosen.shape}, and the array {a.shape}")
    source = cycled("putmask", values, a.size, a)
    source = reshape(source, a.shape) if isinstance(source, ROCArray) else source
    copyto(a, source, "unsafe", reshape(chosen, a.shape))


def resize(a: ArrayLike, /, new_shape: ShapeLike) -> ROCArray:
    """A new array of `new_shape`, filled with a's elements over and over; zeros if it has none."""
    x = as_array("resize", a)
    out = zeros(as_shape("resize", new_shape), x.dtype, device=x.device)
    if x.size:
        reshape(out, -1)[...] = cycled("resize", x, out.size, x)
    return out


def piecewise(
    x: ArrayLike, condlist: Any, funclist: Sequence[Any], *arguments: Any, **options: Any
) -> ROCArray:
    """Each function of the elements of x where its condition holds, in x's dtype.

    A number stands for a constant function, and a later condition overrides an earlier one. One
    more function serves where none holds; without it, those elements are 0.
    """
    x = as_array("piecewise", x)
    given = as_arrays("piecewise", x, condlist)[1].astype(dtypes.bool_, copy=False)
    masks = list(given) if given.ndim > x.ndim else [given]
    if len(funclist) == len(masks) + 1:
        masks.append(~stack(masks).any(0))
    if len(funclist) != len(masks):
        raise ValueError(
            f"piecewise: {len(masks)} conditions take as many functions or one more, "
            f"not {len(funclist)}"
        )
    out = scalars.mutable(compute_like("piecewise", x, Scalar(0, x.dtype)))
    for mask, function in zip(masks, funclist, strict=True):
        if not callable(function):
            out[mask] = function
        elif (chosen := x[mask]).size:
            out[mask] = function(chosen, *arguments, **options)
    return out


def flatnonzero(a: ArrayLike, /) -> ROCArray:
    """The row-major indices of the elements that are not zero. It waits for the device."""
    return nonzero(reshape(as_array("flatnonzero", a), -1))[0]


def argwhere(a: ArrayLike, /) -> ROCArray:
    """One row of coordinates for each element that is not zero. It waits for the device."""
    x = as_array("argwhere", a)
    if not x.ndim:
        return empty((int(bool(x)), 0), dtypes.int64, device=x.device)
    return stack(nonzero(x)).T


def compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: ROCArray | None = None
) -> ROCArray:
    """The slices along `axis`, or the elements for None, where a vector is true."""
    chosen, x = as_arrays("compress", condition, a)
    if chosen.ndim != 1:
        raise ValueError(f"compress: condition must be a vector, not of shape {chosen.shape}")
    return take(x, nonzero(chosen)[0], axis, out)
