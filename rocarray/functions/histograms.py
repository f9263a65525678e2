"""Counting by bins. Weights are added in fixed point, so their sums repeat bit for bit."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from rocarray import interrupts
from rocarray.core import storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_array, as_arrays, as_integer, common_device
from rocarray.functions.arranging import Values, along_axis, as_vector
from rocarray.functions.creation import zeros
from rocarray.functions.data_types import astype, require_real
from rocarray.functions.gathering import as_index_array
from rocarray.functions.joining import stack
from rocarray.functions.quantiles import quantile
from rocarray.functions.searching import searchsorted
from rocarray.functions.selection import where
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.primitives.histogram import HISTOGRAM

__all__ = ["bincount", "digitize", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]

Bins: TypeAlias = "int | str | Values"
Range: TypeAlias = Sequence[float] | None

_MAX_EDGES = 2**31 - 1
_RULES = ("auto", "fd", "rice", "scott", "sqrt", "sturges")


def _tally(
    name: str, items: ROCArray, edges: ROCArray | None, weights: ROCArray | None, bins: int
) -> ROCArray:
    """Counts as int64, or the sums of weights that are float32, float64 or complex."""
    if weights is not None and dtypes.kind(weights.dtype) == "c":
        parts = (part(weights) for part in (elementwise.real, elementwise.imag))
        sums = stack([_tally(name, items, edges, each, bins) for each in parts], axis=-1)
        return storage.view(sums, (bins,), (1,), dtype=weights.dtype)
    out: ROCArray = bind(HISTOGRAM.named(name), (items, edges, weights), bins)
    return out


def _weights(name: str, x: ROCArray, given: Values) -> ROCArray:
    weights = as_arrays(name, x, given)[1]
    if weights.shape != x.shape:
        raise ValueError(f"{name}: weights must have shape {x.shape}, not {weights.shape}")
    return weights


def _extremes(x: ROCArray) -> Any:
    """The largest and smallest elements, on the host."""
    return stack([reductions.max(x), reductions.min(x)]).get()


def bincount(x: Values, /, weights: Values | None = None, minlength: int = 0) -> ROCArray:
    """How often each integer from 0 up occurs in a vector, or the float64 sum of its weights.

    It waits for the device, to learn the largest.
    """
    items = as_index_array("bincount", x, common_device("bincount", x, weights))
    if dtypes.kind(items.dtype) not in "biu":
        raise TypeError(f"bincount: x must hold integers, not {items.dtype}; see histogram")
    if items.ndim != 1:
        raise ValueError(f"bincount: x must be a vector, not of shape {items.shape}; use ravel")
    if (least := as_integer("bincount", "minlength", minlength)) < 0:
        raise ValueError(f"bincount: minlength cannot be negative, as {least} is")
    shares = None
    if weights is not None:
        shares = _weights("bincount", items, weights)
        require_real("bincount", "weights", shares)
        shares = astype(shares, dtypes.float64, copy=False)
    largest, smallest = map(int, _extremes(items)) if items.size else (-1, 0)
    if smallest < 0:
        raise ValueError(f"bincount: x holds {smallest}, and must have no negative element")
    return _tally("bincount", items, None, shares, max(largest + 1, least))


def _count_by_rule(name: str, rule: str, x: ROCArray, low: Any, high: Any) -> int:
    """NumPy's estimates of how many bins suit the elements from `low` to `high`."""
    if rule not in _RULES:
        raise ValueError(f"{name}: the rules for bins are {', '.join(_RULES)}, not {rule!r}")
    x = x[(x >= low) & (x <= high)]
    if not (size := x.size):
        return 1
    largest, smallest = map(float, _extremes(x))
    span = largest - smallest
    widths = {
        "sqrt": span / math.sqrt(size),
        "sturges": span / (math.log2(size) + 1),
        "rice": span / (2 * size ** (1 / 3)),
    }
    if rule == "scott":
        widths[rule] = (24 * math.sqrt(math.pi) / size) ** (1 / 3) * float(x.std())
    elif rule in ("fd", "auto"):
        lower, upper = quantile(x, [0.25, 0.75]).tolist()
        widths["fd"] = 2 * (upper - lower) * size ** (-1 / 3)
        widths["auto"] = min(max(widths["fd"], widths["sqrt"] / 2), widths["sturges"])
    if not (width := widths[rule]):
        return 1
    width = max(width, 1) if dtypes.kind(x.dtype) in "iu" else width
    return math.ceil((float(high) - float(low)) / width)


def _edges(
    name: str, x: ROCArray, bins: Bins, limits: Range, weighted: bool, dtype: DType
) -> ROCArray:
    """Equal bins are laid out as NumPy's are for data of `dtype`."""
    require_real(name, "the data", x)
    if not isinstance(bins, str) and np.ndim(bins):
        edges = as_vector(name, "bins", as_arrays(name, x, bins)[1])
        require_real(name, "bins", edges)
        if not edges.size or not reductions.all(edges[:-1] <= edges[1:]):
            raise ValueError(f"{name}: the edges in bins must increase")
        return edges
    # The edges depend on the data through its dtype and its two ends alone.
    dtype = dtypes.uint8 if dtype == dtypes.bool_ else dtype
    ends = _extremes(x) if limits is None and x.size else np.empty(0)
    ends = ends.astype(dtypes.float32 if dtypes.is_bfloat16(dtype) else dtype)
    if limits is not None and not (hasattr(limits, "__len__") and len(limits) == 2):
        raise TypeError(f"{name}: range must be a pair (low, high), not {limits!r}")
    pair: Any = (
        None if limits is None else [n.item() if isinstance(n, ROCArray) else n for n in limits]
    )
    try:
        low, high = np.histogram_bin_edges(ends, 1, pair).tolist()
    except ValueError as error:
        interrupts.pass_on(error)
        reason = str(error).rstrip(".")
        raise ValueError(f"{name}: {reason}; pass a finite range=(low, high)") from None
    if not isinstance(bins, str):
        count = as_integer(name, "bins", bins)
    elif weighted:
        raise TypeError(f"{name}: the rule {bins!r} ignores weights; give a number of bins")
    else:
        count = _count_by_rule(name, bins, x, low, high)
    if not 0 < count < _MAX_EDGES:
        raise ValueError(f"{name}: there must be from 1 to {_MAX_EDGES - 1} bins, not {count}")
    try:
        return as_array(name, np.histogram_bin_edges(ends, count, pair), x.device)
    except ValueError as error:
        interrupts.pass_on(error)
        raise ValueError(f"{name}: {error}") from None


def histogram_bin_edges(
    a: ArrayLike, bins: Bins = 10, range: Range = None, weights: Values | None = None
) -> ROCArray:
    """The edges that `histogram` would use."""
    name = "histogram_bin_edges"
    x = as_array(name, a)
    return _edges(name, x, bins, range, weights is not None, x.dtype)


def _summed_as(dtype: DType) -> DType:
    return dtypes.widened(dtypes.inexact(dtype))


def _widths(edges: ROCArray) -> ROCArray:
    return astype(edges[1:] - edges[:-1], dtypes.float64, copy=False)


def histogram(
    a: ArrayLike,
    bins: Bins = 10,
    range: Range = None,
    density: bool | None = None,
    weights: Values | None = None,
) -> tuple[ROCArray, ROCArray]:
    """The count or weight in each bin, and the edges. The last bin includes its upper edge.

    `bins` is a number of equal bins, their edges, or one of the rules auto, fd, rice, scott, sqrt
    and sturges. It waits for the device, unless it is given a number and a `range`.
    """
    name = "histogram"
    x = as_array(name, a, common_device(name, a, bins, weights))
    edges = _edges(name, x, bins, range, weights is not None, x.dtype)
    bounds = astype(edges, dtypes.widened(dtypes.promote(x.dtype, edges.dtype)), copy=False)
    if weights is None:
        totals = _tally(name, x, bounds, None, edges.size - 1)
    else:
        given = _weights(name, x, weights)
        shares = astype(given, _summed_as(given.dtype), copy=False)
        totals = astype(_tally(name, x, bounds, shares, edges.size - 1), given.dtype, copy=False)
    return (totals / _widths(edges) / reductions.sum(totals) if density else totals), edges


def histogramdd(
    sample: ArrayLike | Sequence[ArrayLike],
    bins: int | Sequence[int | Values] = 10,
    range: Sequence[Range] | None = None,
    density: bool | None = None,
    weights: Values | None = None,
) -> tuple[ROCArray, list[ROCArray]]:
    """The float64 histogram of points, and each axis's edges.

    `sample` has a row for each point, or is a list with a vector for each coordinate.
    """
    name = "histogramdd"
    points = as_array(name, sample)
    if points.ndim > 2:
        raise ValueError(f"{name}: sample must be a vector or matrix, not of shape {points.shape}")
    listed = isinstance(sample, (list, tuple))
    columns = reshape(points, (1, -1)) if points.ndim < 2 else points if listed else points.T
    counts: Any = bins if hasattr(bins, "__len__") else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else range
    if not len(counts) == len(limits) == len(columns) > 0:
        raise ValueError(f"{name}: bins and range need an entry for each of {len(columns)} axes")
    edges = [
        _edges(name, x, count, pair, False, x.dtype if pair is None else dtypes.float64)
        for x, count, pair in zip(columns, counts, limits, strict=True)
    ]
    cells = zeros(columns.shape[1], dtype=dtypes.int64, device=points.device)
    for x, own in zip(columns, edges, strict=True):
        inside = (cells >= 0) & (x >= own[0]) & (x <= own[-1])
        cells = where(inside, cells * (own.size - 1) + searchsorted(own[1:-1], x, side="right"), -1)
    shape = [own.size - 1 for own in edges]
    shares = None if weights is None else astype(_weights(name, cells, weights), dtypes.float64)
    totals = _tally(name, cells, None, shares, math.prod(shape))
    totals = reshape(astype(totals, dtypes.float64, copy=False), shape)
    if density:
        totals = totals / reductions.sum(totals)
        for axis in builtins.range(len(shape)):
            totals = totals / along_axis(_widths(edges[axis]), axis, len(shape))
    return totals, edges


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Sequence[Range] | None = None,
    density: bool | None = None,
    weights: Values | None = None,
) -> tuple[ROCArray, ROCArray, ROCArray]:
    """`histogramdd` of the points (x, y): the histogram, x's edges and y's."""
    first, second = as_arrays("histogram2d", x, y)
    if first.ndim != 1 or first.shape != second.shape:
        raise ValueError(
            f"histogram2d: x and y must be vectors of one length, not of shapes {first.shape} "
            f"and {second.shape}"
        )
    both = [bins, bins] if hasattr(bins, "__len__") and len(bins) != 2 else bins
    totals, edges = histogramdd([first, second], both, range, density, weights)
    return totals, edges[0], edges[1]


_UNORDERED = "digitize: bins must be in ascending or in descending order"


def digitize(x: ArrayLike, bins: Values, right: bool = False) -> ROCArray:
    """The index of each element's bin, among edges that rise or fall. It waits to check those."""
    items, edges = as_arrays("digitize", x, bins)
    require_real("digitize", "x", items)
    edges = as_vector("digitize", "bins", edges)
    side: Any = "left" if right else "right"
    # As in NumPy, the first two that differ give the direction, and beside a NaN that is down.
    differ = edges[:-1] != edges[1:]
    if not edges[1:].size or not (differ & ~(edges[:-1] < edges[1:]))[differ.argmax()]:
        if reductions.any(edges[:-1] > edges[1:]):
            raise ValueError(_UNORDERED)
        return searchsorted(edges, items, side=side)
    if reductions.any(edges[:-1] < edges[1:]):
        raise ValueError(_UNORDERED)
    return edges.size - searchsorted(edges[::-1], items, side=side)
