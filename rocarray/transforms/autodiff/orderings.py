"""The derivatives of what sorts or searches: sorting, quantiles, interpolation and histograms."""

from __future__ import annotations

import math

from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import elementwise, reductions
from rocarray.functions.creation import arange, empty, zeros
from rocarray.functions.gathering import Selection, scatter, take
from rocarray.functions.searching import searchsorted
from rocarray.functions.selection import clip, where
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.primitives.gather import gathered
from rocarray.primitives.histogram import HISTOGRAM
from rocarray.primitives.interp import INTERP
from rocarray.primitives.partition import ARGPARTITION, PARTITION
from rocarray.primitives.picks import Picks
from rocarray.primitives.quantile import QUANTILE
from rocarray.primitives.search import CONTAINS, SEARCH
from rocarray.primitives.sort import ARGSORT, SORT
from rocarray.primitives.unique import COUNT_RUNS, RUNS
from rocarray.transforms.autodiff.moves import apply_at
from rocarray.transforms.autodiff.rules import (
    INTEGERS,
    Gradient,
    Step,
    derivative,
    no_derivative,
    refusal,
)

no_derivative(INTEGERS, ARGPARTITION, ARGSORT, CONTAINS, COUNT_RUNS, SEARCH)
no_derivative("Index the array by the indices that unique_all gives instead", RUNS)

_OF_VECTOR = Picks("grad", (0,), (0,), 0, (True,))


def _along_rows(x: ROCArray, places: ROCArray) -> Selection:
    """These places are ours, so nothing waits to check them."""
    axis = x.ndim - 1
    return Selection(x, (places,), Picks("grad", (axis,), (axis,), 0, (True,), True, True))


def _unsorted(g: ROCArray, x: ROCArray, descending: bool = False) -> ROCArray:
    """From the gradient of x's sorted rows. Of equal elements, the first takes the first place."""
    found = empty(x.shape, dtype=g.dtype, device=g.device)
    scatter("grad", _along_rows(found, bind(ARGSORT, (x,), descending)), g)
    return found


@derivative(SORT)
def _sort(step: Step, g: ROCArray) -> list[Gradient]:
    return [_unsorted(g, step.arrays[0], step.parameters[0])]


@derivative(PARTITION, results=(0,))
def _partition(step: Step, g: ROCArray) -> list[Gradient]:
    ordered = gathered(*_along_rows(g, bind(ARGSORT, step.results, False)))
    return [_unsorted(ordered, step.arrays[0])]


@derivative(QUANTILE)
def _quantile(step: Step, g: ROCArray) -> list[Gradient]:
    """The same quantile of the ranks tells which two elements it lay between, and where."""
    if step.wanted[1]:
        raise refusal("the q of quantile", "Interpolate the sorted values with interp instead")
    x, levels = step.arrays
    rows = reshape(x, (-1, x.shape[-1]))
    ranks = arange(x.shape[-1], dtype=dtypes.float64, device=x.device)
    counts = reductions.sum(~elementwise.isnan(rows), axis=1, keepdims=True)
    ranks = where(ranks < counts, ranks, math.nan)
    place = bind(QUANTILE, (ranks, levels), *step.parameters[:-1], dtypes.float64).T
    # Where the quantile is NaN, the last element in order is too, and takes the gradient.
    place = where(elementwise.isnan(place), x.shape[-1] - 1, place)
    below, total = elementwise.floor(place), zeros(rows.shape, dtype=place.dtype, device=x.device)
    for rank, share in ((below, 1 - (place - below)), (elementwise.ceil(place), place - below)):
        _, indices, picks = _along_rows(total, rank.astype(dtypes.int64))
        apply_at("add", total, g.T * share, indices, picks)
    return [reshape(_unsorted(total, rows), x.shape)]


@derivative(INTERP)
def _interp(step: Step, g: ROCArray) -> list[Gradient]:
    x, xs, ys = step.arrays[:3]
    is_before, is_after, last = x < xs[0], x > xs[-1], xs.size - 1
    low = clip(searchsorted(xs, x, side="right") - 1, 0, max(last - 1, 0))
    high = elementwise.minimum(low + 1, last)
    start, inside = take(xs, low), where(is_before | is_after, 0, g)
    width = take(xs, high) - start
    width = where(is_point := width == 0, 1, width)
    share = where(is_point, 1, where(is_before | is_after, 0, (x - start) / width))
    along = where(
        is_point | is_before | is_after, 0, g * ((take(ys, high) - take(ys, low)) / width)
    )

    def at_both_ends(part: ROCArray) -> ROCArray:
        total = zeros(xs.size, dtype=g.dtype, device=g.device)
        for places, weight in ((low, 1 - share), (high, share)):
            apply_at("add", total, part * weight, (places,), _OF_VECTOR)
        return total

    return [
        along,
        at_both_ends(-along) if step.wanted[1] else None,
        at_both_ends(inside) if step.wanted[2] else None,
        *(reductions.sum(where(is_beyond, g, 0)) for is_beyond in (is_before, is_after)),
    ]


@derivative(HISTOGRAM, keeps=(0, 1))
def _histogram(step: Step, g: ROCArray) -> list[Gradient]:
    """Only the weights have one: the counts are steps."""
    if not step.wanted[2]:
        return []
    x, edges = step.arrays[:2]
    if edges is None:
        bins, is_inside = x, (x >= 0) & (x < g.size)
    else:
        bins = searchsorted(edges[1:-1], x, side="right")
        is_inside = (x >= edges[0]) & (x <= edges[-1])
    found = where(is_inside, take(g, bins, mode="clip"), 0)
    return [None, None, reshape(found, step.layouts[2].shape)]
