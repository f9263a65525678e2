"""Medians and quantiles: a partition or a sort, and one launch that reads the rows."""

from __future__ import annotations

import math
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import Axes, as_array, as_arrays, as_axes
from rocarray.functions.arranging import Values
from rocarray.functions.creation import full
from rocarray.functions.data_types import require_real
from rocarray.functions.gathering import take_along_axis
from rocarray.functions.host_arrays import asnumpy
from rocarray.functions.joining import stack
from rocarray.functions.ordering import arranged
from rocarray.functions.outputs import into, widened_by
from rocarray.functions.scans import cumulative_sum
from rocarray.functions.selection import where
from rocarray.functions.statistics import spread_weights
from rocarray.functions.views import permute_dims, pick_axes, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.ir.order import AxisOrder, broadcast_order, copy_order, inverse, without
from rocarray.primitives.quantile import QUANTILE, Method, Rounding
from rocarray.primitives.sort import sorting_indices

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]


_METHODS = {
    "linear": Method(Rounding.LINEAR),
    "lower": Method(Rounding.LOWER),
    "higher": Method(Rounding.HIGHER),
    "midpoint": Method(Rounding.MIDPOINT),
    "nearest": Method(Rounding.NEAREST),
    "inverted_cdf": Method(Rounding.STEP),
    "averaged_inverted_cdf": Method(Rounding.AVERAGED_STEP),
    "closest_observation": Method(Rounding.CLOSEST),
    "interpolated_inverted_cdf": Method(Rounding.LINEAR, 0, 1),
    "hazen": Method(Rounding.LINEAR, 0.5, 0.5),
    "weibull": Method(Rounding.LINEAR, 0, 0),
    "median_unbiased": Method(Rounding.LINEAR, 1 / 3, 1 / 3),
    "normal_unbiased": Method(Rounding.LINEAR, 3 / 8, 3 / 8),
}
#: These give an element of the array, and so keep its dtype.
_CHOOSING = (Rounding.LOWER, Rounding.HIGHER, Rounding.NEAREST, Rounding.STEP, Rounding.CLOSEST)
#: From this length NumPy's `nanmedian` goes row by row, and so gives a row-major result.
_NANMEDIAN_BY_ROWS = 600


class _Median(Protocol):
    def __call__(
        self,
        a: ArrayLike,
        axis: Axes = None,
        out: ROCArray | None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> ROCArray: ...


class _Quantile(Protocol):
    def __call__(
        self,
        a: ArrayLike,
        q: Values,
        axis: Axes = None,
        out: ROCArray | None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Values | None = None,
    ) -> ROCArray: ...


def _as_rows(x: ROCArray, axes: tuple[int, ...]) -> ROCArray:
    """x with `axes` joined into one, after all the others."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    length = math.prod(x.shape[axis] for axis in axes)
    return reshape(permute_dims(x, (*kept, *axes)), (*(x.shape[axis] for axis in kept), length))


def _reduced_shape(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    sizes = enumerate(shape)
    return tuple(
        1 if axis in axes else size for axis, size in sizes if keepdims or axis not in axes
    )


def _median_order(name: str, rows: ROCArray) -> AxisOrder:
    if name == "median":
        return copy_order(rows._layout)
    by_rows = rows.shape[-1] >= _NANMEDIAN_BY_ROWS
    return tuple(range(rows.ndim)) if by_rows else broadcast_order(rows.shape, rows._layout)


def _median_function(name: str, doc: str) -> _Median:
    def function(
        a: ArrayLike,
        axis: Axes = None,
        out: ROCArray | None = None,
        overwrite_input: bool = False,
        keepdims: bool = False,
    ) -> ROCArray:
        x = as_array(name, a)
        axes = as_axes(name, axis, x.ndim)
        middle = Method(Rounding.MEDIAN)
        dtype = widened_by(name, out, dtypes.inexact(x.dtype))
        rows = _as_rows(x, axes)
        last = rows.ndim - 1
        order = without(_median_order(name, rows), [last])
        rows = pick_axes(rows, (*order, last))
        found = reshape(_unweighted(name, rows, np.asarray(0.5), middle, dtype), rows.shape[:-1])
        found = pick_axes(found, inverse(order))
        return into(name, out, reshape(found, _reduced_shape(x.shape, axes, keepdims)))

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def _quantile_function(name: str, whole: int, doc: str) -> _Quantile:
    def function(
        a: ArrayLike,
        q: Values,
        axis: Axes = None,
        out: ROCArray | None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Values | None = None,
    ) -> ROCArray:
        x, given = as_array(name, a), asnumpy(q)
        require_real(name, "a", x)
        axes = as_axes(name, axis, x.ndim)
        if dtypes.kind(given.dtype) not in "biuf" or not np.all((given >= 0) & (given <= whole)):
            raise ValueError(f"{name}: q must be real numbers from 0 to {whole}, not {given}")
        if given.ndim > 2:
            raise ValueError(f"{name}: q has at most 2 axes, not shape {given.shape}; ravel it")
        if not isinstance(method, str) or method not in _METHODS:
            raise ValueError(f"{name}: method must be one of {', '.join(_METHODS)}, not {method!r}")
        levels, chosen = np.asarray(given.astype(np.float64) / whole), _METHODS[method]
        if method == "linear" and whole == 1 and dtypes.kind(given.dtype) != "f":
            chosen = _METHODS["lower"]  # the integers 0 and 1 ask for the two ends
        dtype = x.dtype if chosen.rounding in _CHOOSING else dtypes.inexact(x.dtype)
        if chosen.rounding not in _CHOOSING and type(q) not in (int, float):
            dtype = dtypes.promote(x.dtype, dtypes.inexact(dtypes.as_dtype(name, given.dtype)))
        if weights is None or not levels.size:
            found = _unweighted(name, _as_rows(x, axes), levels, chosen, dtype)
        elif method == "inverted_cdf":
            spread = spread_weights(name, x, as_arrays(name, x, weights)[1], axes)
            found = _weighted(name, _as_rows(x, axes), _as_rows(spread, axes), levels)
        else:
            raise ValueError(f"{name}: weights need method='inverted_cdf', not {method!r}")
        shape = (*levels.shape, *_reduced_shape(x.shape, axes, keepdims))
        found = reshape(found, shape)
        if name.startswith("nan") and weights is None:  # in NumPy's, q's axes are the fastest
            found = arranged(name, found, (*range(levels.ndim, len(shape)), *range(levels.ndim)))
        return into(name, out, found)

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def _unweighted(
    name: str, rows: ROCArray, levels: npt.NDArray[Any], method: Method, dtype: DType
) -> ROCArray:
    device, count, length = rows.device, math.prod(rows.shape[:-1]), rows.shape[-1]
    if not length:
        return full((levels.size, count), math.nan, dtype=dtypes.inexact(dtype), device=device)
    several, level = (
        (None, levels.item()) if levels.size == 1 else (as_array(name, levels, device), 0)
    )
    skips_nan = name.startswith("nan")
    out: ROCArray = bind(QUANTILE.named(name), (rows, several), level, method, skips_nan, dtype)
    return out


def _weighted(name: str, rows: ROCArray, weights: ROCArray, levels: npt.NDArray[Any]) -> ROCArray:
    """The first element of each sorted row at which the weights reach each level. It waits."""
    order = sorting_indices(name, rows)
    ordered, weights = take_along_axis(rows, order), take_along_axis(weights, order)
    missing = elementwise.isnan(ordered)
    if name.startswith("nan"):
        weights = where(missing & ~missing[..., :1], 0, weights)
    running = cumulative_sum(weights, axis=-1, dtype=dtypes.float64)
    share = running / running[..., -1:]
    if not rows.shape[-1] or reductions.any((weights < 0) | elementwise.isnan(share)):
        raise ValueError(f"{name}: weights must be finite, not negative, and not all zero")
    reached = [(share >= level) & (weights > 0) for level in levels.reshape(-1).tolist()]
    places = stack([reductions.argmax(each, axis=-1) for each in reached])
    found = take_along_axis(ordered[None], places[..., None])[..., 0]
    return found if name.startswith("nan") else where(missing[..., -1], ordered[..., -1], found)


median = _median_function(
    "median", "The middle element, or the mean of the middle two. It is NaN if any element is."
)
nanmedian = _median_function("nanmedian", "`median` of the elements that are not NaN.")
quantile = _quantile_function(
    "quantile",
    1,
    """The values below which the fractions `q` of the elements lie. q's axes come first.

    It has all of NumPy's methods. A float32 array gives float32 for one Python number, and
    float64 for a list, as in NumPy. It waits for the device only if `q` is there, or for `weights`.
    """,
)
percentile = _quantile_function("percentile", 100, "`quantile`, with `q` from 0 to 100.")
nanquantile = _quantile_function("nanquantile", 1, "`quantile` of the elements that are not NaN.")
nanpercentile = _quantile_function(
    "nanpercentile", 100, "`percentile` of the elements that are not NaN."
)
