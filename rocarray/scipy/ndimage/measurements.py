"""Statistics of labelled regions.

With `labels` alone, a function measures all elements whose label is positive; with an `index`, each
region that it names.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import elementwise, histograms, quantiles, reductions
from rocarray.functions.arguments import as_array
from rocarray.functions.creation import arange, full, full_like, ones_like
from rocarray.functions.elementwise import fmin, isnan, sqrt
from rocarray.functions.gathering import take
from rocarray.functions.indices import lexsort
from rocarray.functions.joining import stack
from rocarray.functions.reductions import argmax
from rocarray.functions.scans import cumsum
from rocarray.functions.searching import searchsorted
from rocarray.functions.selection import where
from rocarray.functions.sorting import sort
from rocarray.functions.views import broadcast_arrays
from rocarray.ir import dtypes
from rocarray.primitives.histogram import HISTOGRAM
from rocarray.scipy.ndimage.arguments import image, is_complex
from rocarray.scipy.ndimage.regions import coordinates_of

__all__ = [
    "center_of_mass",
    "extrema",
    "histogram",
    "maximum",
    "maximum_position",
    "mean",
    "median",
    "minimum",
    "minimum_position",
    "standard_deviation",
    "sum",
    "sum_labels",
    "variance",
]


class _Region:
    """One region: a mask, or everything. Its results are scalars, as NumPy's reductions give."""

    def __init__(self, name: str, x: ROCArray, mask: ROCArray | None) -> None:
        self.name, self.x, self.mask = name, x, mask

    def total(self, values: ROCArray) -> ROCArray:
        return reductions.sum(values if self.mask is None else where(self.mask, values, False))

    def mean(self, values: ROCArray) -> ROCArray:
        count = self.total(ones_like(values, dtype=dtypes.bool_))
        return self.total(values) / count.astype(dtypes.float64)

    def spread(self, results: ROCArray) -> ROCArray:
        """Each element's own region's result."""
        return results

    def named(self, results: ROCArray) -> ROCArray:
        """The results in the order of `index`."""
        return results

    def members(self) -> ROCArray:
        return self.x if self.mask is None else self.x[self.mask]

    def extreme(self, greatest: bool) -> ROCArray:
        if not (members := self.members()).size:
            raise ValueError(f"{self.name}: the region has no elements; check labels and index")
        return reductions.max(members) if greatest else reductions.min(members)

    def place(self, extremes: ROCArray) -> ROCArray:
        """The flat place of the first element that has its region's extreme."""
        hits = self.holds(extremes)
        return argmax(hits if self.mask is None else hits & self.mask)

    def holds(self, extremes: ROCArray) -> ROCArray:
        own = self.spread(extremes)
        return (self.x == own) | (isnan(self.x) & isnan(own))

    def median(self) -> ROCArray:
        return quantiles.median(self.members())

    def tuples(self, columns: list[ROCArray]) -> Any:
        """On the host: a tuple with one number from each column."""
        return tuple(stack(columns).get()) if columns else ()


class _Regions(_Region):
    """The regions of an index. Each has a slot, and all other elements share one more."""

    def __init__(self, name: str, x: ROCArray, labels: ROCArray, index: ROCArray) -> None:
        super().__init__(name, x, None)
        common = dtypes.promote(labels.dtype, index.dtype)
        labels, index = labels.astype(common, copy=False), index.astype(common, copy=False)
        self.count, ordered = index.size, sort(index.reshape(-1))
        self.wanted, self.slots = searchsorted(ordered, index), searchsorted(ordered, labels)
        if self.count:
            is_named = take(ordered, self.slots, mode="clip") == labels
            self.slots = where(is_named, self.slots, self.count)

    def tally(self, weights: ROCArray | None = None) -> ROCArray:
        found: ROCArray = bind(HISTOGRAM.named(self.name), (self.slots, None, weights), self.count)
        return found

    def total(self, values: ROCArray) -> ROCArray:
        if is_complex(values):
            return self.total(values.real) + 1j * self.total(values.imag)
        return self.tally(values.astype(dtypes.float64, copy=False))

    def mean(self, values: ROCArray) -> ROCArray:
        return self.total(values) / self.tally()

    def spread(self, results: ROCArray) -> ROCArray:
        if not self.count:
            return self.x.astype(results.dtype, copy=False)
        return where(self.slots < self.count, take(results, self.slots, mode="clip"), False)

    def named(self, results: ROCArray) -> ROCArray:
        return take(results, self.wanted, mode="clip")

    def _fold(self, ufunc: Any, values: ROCArray, start: Any) -> ROCArray:
        """An absent region gives 0, as in SciPy."""
        table = full(self.count + 1, start, dtype=values.dtype, device=values.device)
        ufunc.at(table, self.slots, values)
        return where(self.tally() > 0, table[:-1], False)

    def extreme(self, greatest: bool) -> ROCArray:
        """NaN counts as the greatest, since SciPy sorts."""
        if (kind := dtypes.kind(self.x.dtype)) in "fc":
            ends: Any = (-math.inf, math.nan)
        else:
            ends = range(2) if kind == "b" else dtypes.integer_range(self.x.dtype)
        if greatest:
            return self._fold(elementwise.maximum, self.x, ends[0])
        return self._fold(fmin, self.x, ends[-1])

    def place(self, extremes: ROCArray) -> ROCArray:
        x = self.x
        places = arange(x.size, device=x.device).reshape(x.shape)
        return self._fold(elementwise.minimum, where(self.holds(extremes), places, x.size), x.size)

    def median(self) -> ROCArray:
        """NaN for an absent region."""
        values, slots = self.x.reshape(-1), self.slots.reshape(-1)
        ordered = take(values, lexsort((values, slots)), mode="clip")
        if dtypes.kind(values.dtype) in "biu":
            ordered = ordered.astype(dtypes.float64)
        counts = self.tally()
        if not values.size:
            return full_like(counts, math.nan, dtype=ordered.dtype)
        starts = cumsum(counts) - counts
        low, high = (take(ordered, starts + n // 2, mode="clip") for n in (counts - 1, counts))
        return where(counts > 0, (low + high) / 2, math.nan)

    def tuples(self, columns: list[ROCArray]) -> Any:
        """A list of tuples, one a region."""
        if not columns:
            raise IndexError(f"{self.name}: the input is one number, which has no coordinates")
        return [tuple(row) for row in stack(columns, axis=-1).get().reshape(-1, len(columns))]


def _regions(name: str, given: Any, labels: Any, index: Any) -> _Region:
    x = image(name, given, labels, index)
    if labels is None:
        return _Region(name, x, None)
    x, labels = broadcast_arrays(x, as_array(name, labels, x.device))
    if index is None:
        return _Region(name, x, labels > 0)
    if np.isscalar(index):
        return _Region(name, x, labels == index)
    index = as_array(name, np.array(index) if isinstance(index, range) else index, x.device)
    return _Regions(name, x, labels, index) if index.ndim else _Region(name, x, labels == index)


def sum_labels(input: ArrayLike, labels: Any = None, index: Any = None) -> ROCArray:
    """The sum of each region. For a sequence of labels it is float64, and the same on every run."""
    regions = _regions("sum_labels", input, labels, index)
    return regions.named(regions.total(regions.x))


def sum(input: ArrayLike, labels: Any = None, index: Any = None) -> ROCArray:
    """`sum_labels`, by its older name."""
    return sum_labels(input, labels, index)


def mean(input: ArrayLike, labels: Any = None, index: Any = None) -> ROCArray:
    """The mean of each region."""
    regions = _regions("mean", input, labels, index)
    return regions.named(regions.mean(regions.x))


def _variance(regions: _Region) -> ROCArray:
    centred = regions.x - regions.spread(regions.mean(regions.x))
    return regions.named(regions.mean(centred * centred.conj()))


def variance(input: ArrayLike, labels: Any = None, index: Any = None) -> ROCArray:
    """The mean square of each region's distances from its mean."""
    return _variance(_regions("variance", input, labels, index))


def standard_deviation(input: ArrayLike, labels: Any = None, index: Any = None) -> ROCArray:
    """The root of `variance`."""
    return sqrt(_variance(_regions("standard_deviation", input, labels, index)))


def minimum(input: ArrayLike, labels: Any = None, index: Any = None) -> ROCArray:
    """The least element of each region."""
    regions = _regions("minimum", input, labels, index)
    return regions.named(regions.extreme(False))


def maximum(input: ArrayLike, labels: Any = None, index: Any = None) -> ROCArray:
    """The greatest element of each region."""
    regions = _regions("maximum", input, labels, index)
    return regions.named(regions.extreme(True))


def median(input: ArrayLike, labels: Any = None, index: Any = None) -> ROCArray:
    """The median of each region."""
    regions = _regions("median", input, labels, index)
    return regions.named(regions.median())


def _positions(regions: _Region, extremes: ROCArray) -> Any:
    flat, shape = regions.named(regions.place(extremes)), regions.x.shape
    return regions.tuples([flat // math.prod(shape[n + 1 :]) % shape[n] for n in range(len(shape))])


def minimum_position(input: ArrayLike, labels: Any = None, index: Any = None) -> Any:
    """Where each region's first least element is, as tuples on the host."""
    regions = _regions("minimum_position", input, labels, index)
    return _positions(regions, regions.extreme(False))


def maximum_position(input: ArrayLike, labels: Any = None, index: Any = None) -> Any:
    """Where each region's first greatest element is, as tuples on the host."""
    regions = _regions("maximum_position", input, labels, index)
    return _positions(regions, regions.extreme(True))


def extrema(input: ArrayLike, labels: Any = None, index: Any = None) -> tuple[Any, ...]:
    """`minimum`, `maximum`, `minimum_position` and `maximum_position`."""
    regions = _regions("extrema", input, labels, index)
    both = regions.extreme(False), regions.extreme(True)
    return (*map(regions.named, both), *(_positions(regions, each) for each in both))


def center_of_mass(input: ArrayLike, labels: Any = None, index: Any = None) -> Any:
    """Each region's mean place, weighted by its elements, as tuples on the host."""
    regions = _regions("center_of_mass", input, labels, index)
    mass = regions.total(regions.x)
    moments = [regions.total(regions.x * n) for n in coordinates_of(regions.x, dtypes.float64)]
    return regions.tuples([regions.named(moment / mass) for moment in moments])


def histogram(
    input: ArrayLike, min: float, max: float, bins: int, labels: Any = None, index: Any = None
) -> Any:
    """The counts in equal bins from `min` to `max`.

    For a sequence of labels it gives a list of them, with None for an absent region.
    """
    if labels is None and index is not None:
        raise ValueError("histogram: index without defined labels; pass labels too")
    regions = _regions("histogram", input, labels, index)
    edges = as_array("histogram", np.linspace(float(min), float(max), bins + 1), regions.x.device)
    if not isinstance(regions, _Regions):
        members = regions.members()
        return histograms.histogram(members, edges)[0] if members.size or index is None else None
    if min > max:
        raise ValueError(f"histogram: min is {min}, above max, which is {max}")
    x = regions.x.astype(dtypes.float64)
    cells = regions.slots * bins + searchsorted(edges[1:-1], x, side="right")
    cells = where((x >= edges[0]) & (x <= edges[-1]), cells, -1)
    counts = bind(HISTOGRAM, (cells, None, None), regions.count * bins).reshape(regions.count, bins)
    sizes, slots = regions.tally().tolist(), regions.wanted.reshape(-1).tolist()
    return [counts[slot] if sizes[slot] else None for slot in slots]
