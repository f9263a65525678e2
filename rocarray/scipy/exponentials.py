"""Of `scipy.special`, those that normalize or add up exponentials along axes."""

from __future__ import annotations

import math
from typing import Any

import rocarray as xp
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_array, as_arrays, as_axes
from rocarray.functions.data_types import require_real
from rocarray.ir import dtypes
from rocarray.runtime.tracing import untraced


def _floats(name: str, x: ROCArray) -> ROCArray:
    require_real(name, "its argument", x)
    return x.astype(dtypes.inexact(x.dtype), copy=False)


def _normalized(name: str, given: ArrayLike, axis: Any) -> ROCArray:
    x = _floats(name, as_array(name, given))
    axes = as_axes(name, axis, x.ndim)
    kept = x.ndim - len(axes)
    moved = xp.moveaxis(x, axes, range(kept, x.ndim))
    rows = moved.reshape(*moved.shape[:kept], math.prod(moved.shape[kept:]))
    return xp.moveaxis(getattr(xp.nn, name)(rows).reshape(moved.shape), range(kept, x.ndim), axes)


def softmax(x: ArrayLike, axis: Any = None) -> ROCArray:
    """exp(x) over its sum along these axes, by default all."""
    return _normalized("softmax", x, axis)


def log_softmax(x: ArrayLike, axis: Any = None) -> ROCArray:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    return _normalized("log_softmax", x, axis)


def _shift(x: ROCArray, axes: tuple[int, ...]) -> ROCArray:
    most = x.max(axes, keepdims=True, initial=-math.inf)
    return xp.where(xp.isfinite(most), most, 0)


def logsumexp(
    a: ArrayLike,
    axis: Any = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """log(sum(b * exp(a))), with no overflow.

    A negative sum gives NaN, or with `return_sign` the logarithm of its size, and its sign.
    """
    name = "logsumexp"
    given = xp.broadcast_arrays(*as_arrays(name, a, *([] if b is None else [b])))
    is_weak = isinstance(b, (int, float))  # a Python number does not widen a
    dtype = xp.result_type(*(each.dtype for each in given[: 1 if is_weak else 2]))
    dtype = _floats(name, given[0].astype(dtype, copy=False)).dtype
    x, *weights = (xp.atleast_1d(each).astype(dtypes.widened(dtype), copy=False) for each in given)
    axes = as_axes(name, axis, x.ndim)
    counted = xp.where(weights[0] == 0, -math.inf, x) if weights else x
    shift = untraced(_shift, counted, axes)  # the result does not depend on it
    if weights:  # a finite term stays under a weight of 0, whose derivative it is
        x = xp.where(xp.isfinite(xp.exp(x - shift)), x, counted)
    terms = xp.exp(x - shift) * weights[0] if weights else xp.exp(x - shift)
    # The largest terms are summed apart, so that beside them the small ones keep their digits.
    large, small = (
        xp.where(is_in, terms, 0).sum(axes, keepdims=True) for is_in in (x == shift, x != shift)
    )
    leads = abs(large) > abs(small)
    logs = xp.log(abs(xp.where(leads, large, large + small)))
    logs = logs + xp.log1p(xp.where(leads, small, 0) / xp.where(leads, large, 1)) + shift
    sign = xp.sign(large + small)
    found = (logs, sign) if return_sign else (xp.where(sign < 0, math.nan, logs),)
    results = tuple((x if keepdims else x.squeeze(axes)).astype(dtype, copy=False) for x in found)
    return results if return_sign else results[0]
