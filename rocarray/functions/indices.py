"""Making and converting arrays of indices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import reductions
from rocarray.functions.arguments import (
    ShapeLike,
    as_array,
    as_arrays,
    as_axis,
    as_integer,
    as_shape,
    common_device,
)
from rocarray.functions.arranging import Values
from rocarray.functions.creation import arange, ones, tril, triu, zeros
from rocarray.functions.data_types import astype
from rocarray.functions.gathering import as_index_array, take_along_axis
from rocarray.functions.masks import nonzero
from rocarray.functions.selection import clip
from rocarray.functions.sorting import argsort
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.runtime.device import Device, DeviceLike

__all__ = [
    "diag_indices",
    "diag_indices_from",
    "ix_",
    "lexsort",
    "mask_indices",
    "ravel_multi_index",
    "tril_indices",
    "tril_indices_from",
    "triu_indices",
    "triu_indices_from",
    "unravel_index",
]


def _trues(n: int, m: int | None, device: DeviceLike) -> ROCArray:
    return ones((n, n if m is None else m), dtype=dtypes.bool_, device=device)


def tril_indices(
    n: int, k: int = 0, m: int | None = None, *, device: DeviceLike = None
) -> tuple[ROCArray, ...]:
    """The rows and columns on and below the k-th diagonal of an n by m matrix."""
    return nonzero(tril(_trues(n, m, device), k=k))


def triu_indices(
    n: int, k: int = 0, m: int | None = None, *, device: DeviceLike = None
) -> tuple[ROCArray, ...]:
    """The rows and columns on and above the k-th diagonal of an n by m matrix."""
    return nonzero(triu(_trues(n, m, device), k=k))


def _matrix(name: str, given: ArrayLike) -> ROCArray:
    x = as_array(name, given)
    if x.ndim != 2:
        raise ValueError(f"{name}: it takes a matrix, not shape {x.shape}")
    return x


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[ROCArray, ...]:
    """`tril_indices` for a matrix of arr's shape."""
    x = _matrix("tril_indices_from", arr)
    return tril_indices(x.shape[0], k, x.shape[1], device=x.device)


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[ROCArray, ...]:
    """`triu_indices` for a matrix of arr's shape."""
    x = _matrix("triu_indices_from", arr)
    return triu_indices(x.shape[0], k, x.shape[1], device=x.device)


def mask_indices(
    n: int, mask_func: Callable[[Any, int], Any], k: int = 0, *, device: DeviceLike = None
) -> tuple[ROCArray, ...]:
    """The rows and columns that `mask_func(matrix, k)`, such as `triu`, keeps of an n by n one."""
    return nonzero(mask_func(ones((n, n), dtypes.int64, device=device), k))


def diag_indices(n: int, ndim: int = 2, *, device: DeviceLike = None) -> tuple[ROCArray, ...]:
    """The indices of each `a[i, ..., i]`, for an array with `ndim` axes of size n."""
    return (arange(n, device=device),) * as_integer("diag_indices", "ndim", ndim)


def diag_indices_from(arr: ArrayLike) -> tuple[ROCArray, ...]:
    """`diag_indices` for an array of arr's shape."""
    x = as_array("diag_indices_from", arr)
    if x.ndim < 2 or len(set(x.shape)) > 1:
        raise ValueError(f"diag_indices_from: it takes a square or a cube, not shape {x.shape}")
    return diag_indices(len(x), x.ndim, device=x.device)


def _integers(name: str, given: Values, device: Device) -> ROCArray:
    x = as_index_array(name, given, device)
    if dtypes.kind(x.dtype) not in "biu":
        raise TypeError(f"{name}: indices must be integers, not {x.dtype}; convert with astype")
    return astype(x, dtypes.int64, copy=False)


def _slowest_first(name: str, order: str) -> int:
    """The step of a slice that puts the axes in that order."""
    if order not in ("C", "F", "c", "f", None):
        raise ValueError(f"{name}: order must be 'C' or 'F', not {order!r}")
    return -1 if order in ("F", "f") else 1


def _require_below(name: str, x: ROCArray, size: int) -> None:
    if reductions.any(outside := (x < 0) | (x >= size)):
        raise ValueError(f"{name}: index {x[outside][0]} is out of bounds for size {size}")


def unravel_index(indices: Values, shape: ShapeLike, order: str = "C") -> tuple[ROCArray, ...]:
    """The coordinates in `shape` of flat indices. It waits for the device, to check them."""
    name = "unravel_index"
    flat, sizes = _integers(name, indices, common_device(name, indices)), as_shape(name, shape)
    _require_below(name, flat, math.prod(sizes))
    step, found = _slowest_first(name, order), []
    for size in sizes[::-step]:
        found.append(flat % size)
        flat = flat // size
    return tuple(found[::-step])


def ravel_multi_index(
    multi_index: Sequence[Values] | ROCArray,
    dims: ShapeLike,
    mode: str | Sequence[str] = "raise",
    order: str = "C",
) -> ROCArray:
    """The flat indices of coordinates in the shape `dims`. With mode "raise" it waits."""
    name = "ravel_multi_index"
    given, sizes = list(multi_index), as_shape(name, dims)
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(given) == len(modes) == len(sizes) or not set(modes) <= {"raise", "wrap", "clip"}:
        raise ValueError(
            f"{name}: each axis of {sizes} needs one array of indices, and a mode that is 'raise', "
            f"'wrap' or 'clip'; there are {len(given)} arrays, and mode is {mode!r}"
        )
    device = common_device(name, *given)
    flat = zeros((), dtype=dtypes.int64, device=device)
    for each, size, rule in [*zip(given, sizes, modes, strict=True)][
        :: _slowest_first(name, order)
    ]:
        x = _integers(name, each, device)
        if rule == "raise" or not size:
            _require_below(name, x, size)
        flat = flat * size + (x % size if rule == "wrap" else clip(x, 0, size - 1))
    return flat


def ix_(*args: Values) -> tuple[ROCArray, ...]:
    """Vectors of indices or masks, shaped so that together they index their cross product."""
    device, found = common_device("ix_", *args), []
    for axis, given in enumerate(args):
        x = as_index_array("ix_", given, device)
        if x.ndim != 1:
            raise ValueError(f"ix_: each argument must be a vector, not of shape {x.shape}")
        x = nonzero(x)[0] if x.dtype == dtypes.bool_ else x
        found.append(reshape(x, [x.size if place == axis else 1 for place in range(len(args))]))
    return tuple(found)


def lexsort(keys: Sequence[ArrayLike] | ROCArray, axis: int = -1) -> ROCArray:
    """The indices that sort by the last key, then among equals by the one before, and so on."""
    given: Any = keys
    arrays = as_arrays("lexsort", *given)
    if len(shapes := {x.shape for x in arrays}) != 1:
        raise ValueError(f"lexsort: it takes keys of one shape, not of shapes {sorted(shapes)}")
    axis = as_axis("lexsort", axis, arrays[0].ndim)
    order = argsort(arrays[0], axis=axis)
    for key in arrays[1:]:
        again = argsort(take_along_axis(key, order, axis=axis), axis=axis)
        order = take_along_axis(order, again, axis=axis)
    return order
