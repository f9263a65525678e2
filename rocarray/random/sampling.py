"""Choosing places in a population: with or without replacement, with or without weights."""

from __future__ import annotations

import math
from typing import Any

from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.functions import reductions
from rocarray.functions.arguments import as_array
from rocarray.functions.creation import zeros
from rocarray.functions.data_types import astype
from rocarray.functions.gathering import take
from rocarray.functions.scans import cumulative_sum
from rocarray.functions.searching import searchsorted
from rocarray.functions.selection import where
from rocarray.functions.sorting import argsort, sort
from rocarray.ir import dtypes
from rocarray.random.call import Call

#: A population of this many times the sample is not shuffled whole.
_SPARSE = 16


def _below(call: Call, bound: int, count: int) -> ROCArray:
    return call.source.integers(call.operation, call.device, dtypes.int64, (count,), 0, bound - 1)


def shuffled_places(call: Call, population: int) -> ROCArray:
    """A random order of range(population): the one that sorts random 64-bit keys."""
    shape, last = (population,), 2**64 - 1
    return argsort(call.source.integers(call.operation, call.device, dtypes.uint64, shape, 0, last))


def places(call: Call, population: int, count: int, replace: bool, p: Any) -> ROCArray:
    """`count` draws from range(population), in a random order."""
    if count and not population:
        raise ValueError(f"{call.operation}: cannot draw {count} items from an empty population")
    if count > population and not replace:
        raise ValueError(
            f"{call.operation}: cannot draw {count} of {population} items with replace=False"
        )
    weights = None if p is None else _probabilities(call, population, p)
    if not count:
        return storage.new_array(call.operation, call.device, dtypes.int64, (0,))
    if weights is not None:
        return (_weighted if replace else _weighted_distinct)(call, weights, count)
    if replace:
        return _below(call, population, count)
    if population >= _SPARSE * count:
        return _first_distinct(call, population, count)
    return shuffled_places(call, population)[:count].copy()


def _first_distinct(call: Call, population: int, count: int) -> ROCArray:
    """The first `count` different values among draws with replacement.

    Each draw repeats an earlier one with a chance under 1/16, so the chance that there are too few
    is under 2^spare * 16^-(spare - count), which is less than 2^-192.
    """
    spare = 2 * count + 64
    draws = _below(call, population, spare)
    order = argsort(draws, stable=True)
    ascending = take(draws, order)
    repeats = zeros(spare, dtype=dtypes.bool_, device=call.device)
    repeats[1:] = ascending[1:] == ascending[:-1]
    return take(draws, sort(where(repeats, spare - 1, order))[:count])


def _probabilities(call: Call, population: int, p: Any) -> ROCArray:
    given = as_array(call.operation, p, call.device)
    if given.shape != (population,):
        raise ValueError(
            f"{call.operation}: p has shape {given.shape}; it needs one probability for each of "
            f"the {population} items"
        )
    weights: ROCArray = call.real("p", given)
    call.require(weights >= 0, "probabilities must not be negative or NaN")
    precision = given.dtype if dtypes.kind(given.dtype) == "f" else dtypes.float64
    total = float(reductions.sum(weights))
    close = abs(total - 1) <= math.sqrt(dtypes.float_info(precision).eps)
    call.require(close, f"the probabilities add up to {total}, not 1; divide them by their sum")
    return weights


def _weighted(call: Call, weights: ROCArray, count: int) -> ROCArray:
    # Integer sums are exact: they never fall, leave no gap for a zero, and are the same everywhere.
    ends = cumulative_sum(astype(weights * 2.0**62, dtypes.int64))
    return searchsorted(ends, _below(call, int(ends[-1, ...]), count), side="right")


def _weighted_distinct(call: Call, weights: ROCArray, count: int) -> ROCArray:
    """The winners of a race in which each item's time is exponential, with its weight as rate."""
    possible = int(reductions.count_nonzero(weights))
    call.require(
        possible >= count,
        f"cannot draw {count} items with replace=False when p is 0 for all but {possible}",
    )
    times = storage.new_array(call.operation, call.device, dtypes.float64, weights.shape)
    # The scale keeps the quotient finite for the smallest weight, so that zeros alone come last.
    call.source.reals(call.operation, times, "exponential", 2.0**-100)
    return argsort(times / weights)[:count].copy()
