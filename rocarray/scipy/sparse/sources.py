"""Sparse matrices from what users give: dense arrays, SciPy's, and indices, which are checked."""

from __future__ import annotations

import numbers
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array, common_device
from rocarray.functions.gathering import as_integer_array
from rocarray.runtime.device import Device
from rocarray.runtime.tracing import is_followed
from rocarray.scipy.lacking import lacking
from rocarray.scipy.sparse.pattern import Pattern
from rocarray.scipy.sparse.storage import Stored, built, wrapped


def is_scipys(x: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


def generator_of(rng: Any) -> Any:
    """Ours, from a seed or a generator. One of NumPy's gives a seed."""
    is_numpys = isinstance(rng, (np.random.Generator, np.random.RandomState))
    return xp.random.default_rng(int.from_bytes(rng.bytes(8)) if is_numpys else rng)


def checked_shape(name: str, shape: Any) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, shape))
    if len(sizes) > 2:
        raise lacking(name, f"a sparse array of shape {sizes}")
    if not sizes or not 0 <= min(sizes) <= max(sizes) < 2**63:
        raise ValueError(f"{name}: a sparse array cannot have shape {sizes}")
    return sizes


def from_dense(x: ROCArray, is_array: bool = True, name: str = "coo_array") -> Any:
    shape = checked_shape(name, x.shape if is_array else xp.atleast_2d(x).shape)
    matrix = xp.atleast_2d(x)
    rows, columns = xp.nonzero(
        xp.ones_like(matrix, bool) if is_followed(x) else matrix
    )  # zeros have gradients
    pattern = Pattern((len(matrix), matrix.shape[1]), columns, majors=rows, is_canonical=True)
    return wrapped("coo", is_array, matrix[rows, columns], pattern, False, len(shape))


def _vectors(name: str, device: Device, data: Any, indices: Sequence[Any]) -> list[ROCArray]:
    arrays = [
        as_array(name, data, device),
        *(as_integer_array(name, "indices", x, device) for x in indices),
    ]
    if any(x.ndim != 1 for x in arrays):
        raise ValueError(
            f"{name}: values and indices must be vectors, not {[x.shape for x in arrays]}"
        )
    return arrays


def _extent(name: str, indices: ROCArray, size: int | None, axis: int) -> int:
    """The size of an axis, which holds all these indices."""
    if not indices.size:
        if size is None:
            raise ValueError(f"{name}: with no entries, the shape cannot be inferred; pass it")
        return size
    low, high = xp.stack([indices.min(), indices.max()]).tolist()
    if low < 0 or (size is not None and high >= size):
        limit = "" if size is None else f", whose size is {size}"
        raise ValueError(f"{name}: index {low if low < 0 else high} is outside axis {axis}{limit}")
    return int(high) + 1 if size is None else size


def from_coordinates(name: str, data: Any, coords: Any, shape: Any, device: Device) -> Any:
    values, *indices = _vectors(name, device, data, list(coords))
    sizes = [None] * len(indices) if shape is None else checked_shape(name, shape)
    if len(sizes) != len(indices) or any(x.size != values.size for x in indices):
        raise ValueError(
            f"{name}: {values.size} values need {len(sizes)} vectors of as many indices, not "
            f"lengths {[x.size for x in indices]}"
        )
    found = [
        _extent(name, x, size, n) for n, (x, size) in enumerate(zip(indices, sizes, strict=True))
    ]
    rows = indices[0] if len(indices) == 2 else xp.zeros_like(indices[0])
    return built("coo", True, checked_shape(name, found), rows, indices[-1], values)


def from_compressed(
    name: str, format: str, parts: Sequence[Any], shape: Any, device: Device
) -> Any:
    values, indices, indptr = _vectors(name, device, parts[0], parts[1:])
    is_flipped, ndim = format == "csc", 2 if shape is None else len(shape)
    sizes = (indptr.size - 1, None) if shape is None else (1, *checked_shape(name, shape))[-2:]
    groups, size = sizes[::-1] if is_flipped and shape is not None else sizes
    if groups is None or groups < 0 or indptr.size != groups + 1 or indices.size != values.size:
        raise ValueError(
            f"{name}: shape {shape} needs an indptr one longer than axis {int(is_flipped)}, and an "
            f"index for each of the {values.size} values; they have "
            f"{indptr.size} and {indices.size}"
        )
    falls = xp.any(indptr[1:] < indptr[:-1]).astype(indptr.dtype)
    first, count, has_fall = xp.stack([indptr[0], indptr[-1], falls]).tolist()
    if first or has_fall or count > values.size:
        raise ValueError(
            f"{name}: indptr must start at 0, never fall, and end within the {values.size} values; "
            f"it goes from {first} to {count}{', and falls on the way' * bool(has_fall)}"
        )
    size = _extent(name, indices[:count], size, int(not is_flipped))
    pattern = Pattern((groups, size), indices[:count], indptr=indptr)
    return wrapped(format, True, values[:count], pattern, is_flipped, ndim)


def own(x: Any, device: Device | None = None, is_array: bool | None = None) -> Any:
    """One of ours, from any sparse or dense matrix. It shares what it can."""
    if is_scipys(x):
        name, device = type(x).__name__, device or xp.Device()
        is_array = (
            isinstance(x, sys.modules["scipy.sparse"].sparray) if is_array is None else is_array
        )
        if x.format in ("csr", "csc"):
            x = from_compressed(name, x.format, (x.data, x.indices, x.indptr), x.shape, device)
        else:
            x = from_coordinates(name, (x := x.tocoo()).data, x.coords, x.shape, device)
    elif not isinstance(x, Stored):
        return from_dense(as_array("sparse", x, device), is_array is not False)
    if is_array in (None, x._is_array):
        return x
    return wrapped(
        x.format, bool(is_array), x._data, x._pattern, x._is_flipped, x._ndim if is_array else 2
    )


def from_any(name: str, format: str, is_array: bool, given: Any, shape: Any, dtype: Any) -> Any:
    """What a class's constructor makes of its first argument, in whichever format that has."""
    if not isinstance(given, tuple):
        if not (isinstance(given, Stored) or is_scipys(given)):
            given = xp.asarray(given, dtype=dtype)
            if given.ndim > 2 and not (is_array and format == "coo"):
                raise ValueError(f"{name}: it has at most two axes, not shape {given.shape}")
        found = own(given, None, is_array)
        if shape is not None and tuple(shape) != found.shape:
            raise ValueError(f"{name}: shape is {shape}, but the matrix has shape {found.shape}")
        return found
    parts = (
        [*given[:1], *given[1]]
        if len(given) == 2 and isinstance(given[1], (tuple, list))
        else given
    )
    device = common_device(name, *parts)
    if len(given) <= 2 and all(
        isinstance(each, numbers.Integral) or getattr(each, "ndim", 1) == 0 for each in given
    ):
        none = xp.zeros(0, xp.int32, device=device)
        found = built(
            format, True, checked_shape(name, given), none, none, none.astype(dtype or float)
        )
    elif len(given) == 2:
        found = from_coordinates(
            name, _values(name, given[0], dtype, device), given[1], shape, device
        )
    elif len(given) == 3 and format != "coo":
        found = from_compressed(
            name, format, (_values(name, given[0], dtype, device), *given[1:]), shape, device
        )
    else:
        raise ValueError(
            f"{name}: a tuple must be a shape, (data, (row, col)), or for CSR and CSC (data, "
            f"indices, indptr); this one has {len(given)} items"
        )
    return own(found, None, is_array)


def _values(name: str, data: Any, dtype: Any, device: Device) -> ROCArray:
    return (
        as_array(name, data, device)
        if dtype is None
        else xp.asarray(data, dtype=dtype, device=device)
    )
