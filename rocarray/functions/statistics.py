"""Weighted means, covariances and correlations."""

from __future__ import annotations

from typing import Literal, overload

from rocarray.core import scalars
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import (
    Axes,
    as_array,
    as_arrays,
    as_axes,
    as_integer,
    common_dtype,
)
from rocarray.functions.arranging import Values
from rocarray.functions.creation import full
from rocarray.functions.data_types import astype
from rocarray.functions.joining import concat
from rocarray.functions.selection import clip
from rocarray.functions.views import broadcast_to, permute_dims, reshape, squeeze
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike

__all__ = ["average", "corrcoef", "cov"]


def spread_weights(name: str, x: ROCArray, weights: ROCArray, axes: tuple[int, ...]) -> ROCArray:
    """Weights of x's shape, or of the shape of its `axes`, as a view of x's shape."""
    if weights.shape == x.shape:
        return weights
    if weights.shape != (wanted := tuple(x.shape[axis] for axis in axes)):
        raise ValueError(
            f"{name}: weights of shape {weights.shape} must have the array's shape {x.shape}, "
            f"or with an axis, that axis's: here {wanted}"
        )
    ordered = permute_dims(weights, sorted(range(len(axes)), key=axes.__getitem__))
    key = tuple(slice(None) if axis in axes else None for axis in range(x.ndim))
    return broadcast_to(ordered[key], x.shape)


@overload
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: Values | None = None,
    returned: Literal[False] = False,
    *,
    keepdims: bool = False,
) -> ROCArray: ...
@overload
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: Values | None = None,
    *,
    returned: Literal[True],
    keepdims: bool = False,
) -> tuple[ROCArray, ROCArray]: ...
def average(
    a: ArrayLike,
    axis: Axes = None,
    weights: Values | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> ROCArray | tuple[ROCArray, ROCArray]:
    """The weighted mean, and with `returned` the sum of the weights too.

    With weights it waits for the device, to raise ZeroDivisionError if they add up to 0.
    """
    if weights is None:
        x = as_array("average", a)
        mean = reductions.mean(x, axis=axis, keepdims=keepdims)
        if not returned:
            return mean
        count = x.size // max(mean.size, 1)
        return mean, scalars.finished(full(mean.shape, count, dtype=mean.dtype, device=x.device))
    x, given = as_arrays("average", a, weights)
    axes = as_axes("average", axis, x.ndim)
    dtype = common_dtype([dtypes.inexact(x.dtype), given])
    spread = spread_weights("average", x, astype(given, dtypes.widened(dtype), copy=False), axes)
    total = reductions.sum(spread, axis=axes, keepdims=keepdims)
    mean = astype(
        reductions.sum(x * spread, axis=axes, keepdims=keepdims) / total, dtype, copy=False
    )
    if not reductions.all(total):
        raise ZeroDivisionError("average: the weights add up to 0, so they cannot be normalized")
    return (mean, astype(total, dtype, copy=False)) if returned else mean


def _variables(name: str, x: ROCArray, rowvar: bool) -> ROCArray:
    if x.ndim > 2:
        raise ValueError(f"{name}: it takes vectors or matrices, not an array of shape {x.shape}")
    return reshape(x, (1, x.size)) if x.ndim < 2 else x if rowvar else x.T


def _observation_weights(name: str, given: Values, table: ROCArray) -> ROCArray:
    _, weights = as_arrays("cov", table, given)
    if weights.shape != table.shape[1:]:
        raise ValueError(
            f"cov: {name} of shape {weights.shape} must have one element for each of "
            f"{table.shape[1]} observations"
        )
    if name == "fweights" and reductions.any(weights != elementwise.trunc(weights)):
        raise TypeError("cov: fweights must be whole numbers; other weights go in aweights")
    if reductions.any(weights < 0):
        raise ValueError(f"cov: {name} cannot be negative")
    return astype(weights, dtypes.real_of(table.dtype), copy=False)


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Values | None = None,
    aweights: Values | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> ROCArray:
    """The covariance matrix of the rows of m and y, or of their columns if `rowvar` is false.

    As in NumPy it is computed in float64, unless `dtype` says otherwise.
    """
    parts = [_variables("cov", x, rowvar) for x in as_arrays("cov", m, *[y] * (y is not None))]
    if parts[0].shape[1] != parts[-1].shape[1]:
        raise ValueError(
            f"cov: m has {parts[0].shape[1]} observations and y has {parts[-1].shape[1]}; "
            "pass rowvar=False if observations are rows"
        )
    default = common_dtype([*parts, dtypes.float64])
    result = default if dtype is None else dtypes.inexact(dtypes.as_dtype("cov", dtype))
    table = astype(concat(parts) if y is not None else parts[0], dtypes.widened(result), copy=False)
    lost = int(not bias) if ddof is None else as_integer("cov", "ddof", ddof)
    weights = None if fweights is None else _observation_weights("fweights", fweights, table)
    trust: ArrayLike = 1
    if aweights is not None:
        trust = _observation_weights("aweights", aweights, table)
        weights = trust if weights is None else weights * trust
    centred = table - average(table, 1, weights, keepdims=True)
    freedom: ArrayLike = max(table.shape[1] - lost, 0)
    weighted = centred
    if weights is not None:
        total = reductions.sum(weights)
        freedom = clip(total - lost * reductions.sum(weights * trust) / total, 0)
        weighted = centred * weights
    if dtypes.kind(result) == "c":
        weighted = elementwise.conj(weighted)
    return squeeze(astype(centred @ weighted.T / freedom, result, copy=False))


def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike | None = None
) -> ROCArray:
    """Pearson's correlation coefficients of the variables that `cov` takes."""
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    diagonal = reshape(covariance, -1)[:: len(covariance) + 1]
    deviation = elementwise.sqrt(elementwise.real(diagonal))
    scaled = covariance / deviation[:, None] / deviation
    if dtypes.kind(scaled.dtype) != "c":
        return clip(scaled, -1, 1)
    return clip(elementwise.real(scaled), -1, 1) + 1j * clip(elementwise.imag(scaled), -1, 1)
