"""Local maxima, their prominences and their widths."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.arguments import as_array, as_arrays
from rocarray.functions.arranging import Values
from rocarray.ir import dtypes
from rocarray.primitives.peaks import FAN, PEAKS, Goal

_BASES = ("prominences", "left_bases", "right_bases")
_WIDTHS = ("widths", "width_heights", "left_ips", "right_ips")


def _at(x: ROCArray, places: ROCArray) -> ROCArray:
    """x[places], without the wait that checking them would take."""
    return xp.take(x, places, mode="clip")


class Terrain:
    """A vector of float64, and the extremes of its blocks, which let walks along it skip."""

    def __init__(self, x: ROCArray) -> None:
        self.x = x

    def _blocks(self, extreme: Callable[..., ROCArray]) -> ROCArray:
        level = self.x
        rest = found = xp.empty(level.size // (FAN - 1), dtype=level.dtype, device=level.device)
        while count := level.size // FAN:
            rest[:count] = extreme(level[: count * FAN].reshape(count, FAN), axis=1)
            level, rest = rest[:count], rest[count:]
        return found

    @functools.cached_property
    def _extremes(self) -> tuple[ROCArray, ROCArray]:
        return self._blocks(xp.max), self._blocks(xp.min)

    def walk(
        self, starts: ROCArray, ends: ROCArray, levels: ROCArray, direction: int, goal: Goal
    ) -> ROCArray:
        arrays = (self.x, *self._extremes, starts, ends, levels)
        found: ROCArray = bind(PEAKS, arrays, direction, goal)
        return found


def _signal(name: str, x: Any) -> ROCArray:
    signal = as_array(name, x)
    if signal.ndim != 1:
        raise ValueError(f"{name}: `x` must be a 1-D array, not of shape {signal.shape}")
    return signal.astype(dtypes.float64, copy=False)


def _places(name: str, given: ROCArray, length: int) -> ROCArray:
    if given.size and not xp.can_cast(given.dtype, dtypes.int64):
        raise TypeError(f"{name}: cannot safely cast `peaks` from {given.dtype} to int64")
    if given.ndim != 1:
        raise ValueError(f"{name}: `peaks` must be a 1-D array, not of shape {given.shape}")
    places = given.astype(dtypes.int64, copy=False)
    if (outside := (places < 0) | (places >= length)).any():
        raise ValueError(
            f"{name}: {int(places[outside][0])} in `peaks` is not a valid index for `x`, which "
            f"has {length} samples"
        )
    return places


def _prominences(name: str, terrain: Terrain, peaks: ROCArray, wlen: Any) -> list[ROCArray]:
    x = terrain.x
    if wlen is not None and not wlen > 1:
        raise ValueError(f"{name}: `wlen` must be larger than 1, was {wlen}")
    reach = 1 + (x.size if wlen is None else math.ceil(min(wlen, 2 * x.size)) // 2)
    heights = _at(x, peaks)
    left = terrain.walk(peaks, xp.maximum(peaks - reach, -1), heights, -1, Goal.BASE)
    right = terrain.walk(peaks, xp.minimum(peaks + reach, x.size), heights, 1, Goal.BASE)
    prominences = heights - xp.maximum(_at(x, left), _at(x, right))
    if (prominences == 0).any():
        warnings.warn("some peaks have a prominence of 0", RuntimeWarning, stacklevel=3)
    return [prominences, left, right]


def _widths(
    name: str, terrain: Terrain, peaks: ROCArray, rel_height: float, data: Sequence[ROCArray]
) -> list[ROCArray]:
    if rel_height < 0:
        raise ValueError(f"{name}: `rel_height` must be greater or equal to 0.0, not {rel_height}")
    x, crossings = terrain.x, []
    levels = _at(x, peaks) - data[0] * rel_height
    for direction, bases in ((-1, data[1]), (1, data[2])):
        place = terrain.walk(peaks, bases, levels, direction, Goal.FALL)
        low, high = _at(x, place), _at(x, place - direction)
        is_between = low < levels
        fraction = xp.where(is_between, levels - low, 0) / xp.where(is_between, high - low, 1)
        crossings.append(place - direction * fraction)
    widths = crossings[1] - crossings[0]
    if (widths == 0).any():
        warnings.warn("some peaks have a width of 0", RuntimeWarning, stacklevel=3)
    return [widths, levels, *crossings]


def peak_prominences(x: Values, peaks: Values, wlen: float | None = None) -> tuple[ROCArray, ...]:
    """How far each peak rises above the higher of its two bases, and the places of those."""
    name = "peak_prominences"
    signal, given = as_arrays(name, x, peaks)
    terrain = Terrain(_signal(name, signal))
    return tuple(_prominences(name, terrain, _places(name, given, signal.size), wlen))


def peak_widths(
    x: Values,
    peaks: Values,
    rel_height: float = 0.5,
    prominence_data: Sequence[Values] | None = None,
    wlen: float | None = None,
) -> tuple[ROCArray, ...]:
    """Each peak's width `rel_height` of its prominence down, that level, and the two crossings."""
    name = "peak_widths"
    signal, given, *data = as_arrays(name, x, peaks, *(prominence_data or ()))
    terrain, places = Terrain(_signal(name, signal)), _places(name, given, signal.size)
    if prominence_data is None:
        data = _prominences(name, terrain, places, wlen)
    elif len(data) != len(_BASES) or any(each.shape != places.shape for each in data):
        raise ValueError(
            f"{name}: the three arrays in `prominence_data` must have the same shape as `peaks`"
        )
    else:
        left, right = (each.astype(dtypes.int64, casting="same_kind") for each in data[1:])
        if (
            wrong := (left < 0) | (left > places) | (right < places) | (right >= signal.size)
        ).any():
            raise ValueError(
                f"{name}: prominence data is invalid for peak {int(places[wrong][0])}, which must "
                "lie between its bases, and those inside x"
            )
        data = [data[0].astype(dtypes.float64), left, right]
    return tuple(_widths(name, terrain, places, rel_height, data))


def _unbeaten(peaks: ROCArray, heights: ROCArray, distance: int) -> tuple[ROCArray, ROCArray]:
    """Whether each peak beats all near it on its left; and on its right. Later ones win ties."""
    terrain, own = Terrain(heights), xp.arange(peaks.size, device=peaks.device)
    first = xp.searchsorted(peaks, peaks - distance, side="right") - 1
    last = xp.searchsorted(peaks, peaks + distance)
    left = terrain.walk(own - 1, first, heights, -1, Goal.RISE)
    right = terrain.walk(own + 1, last, xp.nextafter(heights, -math.inf), 1, Goal.RISE)
    return left == first, right == last


def _chain(places: ROCArray, distance: int) -> ROCArray:
    """The first place, the first that is `distance` after it, and so on. The last may repeat."""
    own = xp.arange(places.size, device=places.device)
    jumps, reached = xp.searchsorted(places, places + distance), own[:1]
    jumps = xp.where(jumps < places.size, jumps, own)
    while reached.size < places.size:
        reached, jumps = xp.concat([reached, _at(jumps, reached)]), _at(jumps, jumps)
    return _at(places, reached)


def _spaced(peaks: ROCArray, heights: ROCArray, distance: int) -> ROCArray:
    """Which peaks stay if each, from the highest down, removes those nearer than `distance`.

    After one that stays, so does the first far enough on that beats all near it on the right. That
    gives a chain from each end. In a gap that both leave, the highest peak is near all the others.
    """
    left, right = _unbeaten(peaks, heights, distance)
    chains = [_chain(peaks[right], distance), -_chain(-peaks[left][::-1], distance)]
    sure = xp.sort(xp.concat(chains))
    after = xp.searchsorted(sure, peaks)
    gaps = xp.minimum(abs(_at(sure, after) - peaks), abs(_at(sure, after - 1) - peaks))
    stays, rest = gaps == 0, xp.flatnonzero(gaps >= distance)
    left, right = _unbeaten(_at(peaks, rest), _at(heights, rest), distance)
    stays[rest] = left & right
    return stays


def _within(interval: Any, x: ROCArray, peaks: ROCArray, *values: ROCArray) -> ROCArray:
    """Whether all the values lie in an interval, whose ends may be given for each sample."""
    is_array = isinstance(interval, (np.ndarray, ROCArray))
    is_pair = interval.shape[:1] == (2,) if is_array else isinstance(interval, (tuple, list))
    keep = xp.ones(peaks.size, dtype=dtypes.bool_, device=x.device)
    if is_pair and len(interval) != 2:
        raise ValueError("find_peaks: a condition is a number, an array, or a pair of those")
    ends = interval if is_pair else (interval, None)
    for side, compare, end in zip(
        ("lower", "upper"), (xp.less_equal, xp.greater_equal), ends, strict=True
    ):
        if end is None:
            continue
        if isinstance(end, (np.ndarray, ROCArray)) and end.ndim:
            if end.size != x.size:
                raise ValueError(
                    f"find_peaks: array size of {side} interval border must match x, but "
                    f"{end.size} is not {x.size}"
                )
            end = _at(as_array("find_peaks", end, x.device).reshape(-1), peaks)
        for each in values:
            keep = keep & compare(end, each)
    return keep


def find_peaks(
    x: Values,
    height: Any = None,
    threshold: Any = None,
    distance: float | None = None,
    prominence: Any = None,
    width: Any = None,
    wlen: float | None = None,
    rel_height: float = 0.5,
    plateau_size: Any = None,
) -> tuple[ROCArray, dict[str, ROCArray]]:
    """The places of the local maxima that meet each condition, and what was measured of them.

    A condition is a least value, or a pair of the least and the greatest.
    """
    name = "find_peaks"
    signal = _signal(name, x)
    if distance is not None and not distance >= 1:
        raise ValueError(f"{name}: `distance` must be greater or equal to 1, not {distance}")
    steps = xp.flatnonzero(signal[1:] != signal[:-1])
    before, after = _at(signal, steps), _at(signal, steps + 1)
    tops = xp.flatnonzero((before < after)[:-1] & (before > after)[1:])
    left, right = _at(steps, tops) + 1, _at(steps, tops + 1)
    found, terrain = {"peaks": (left + right) // 2}, Terrain(signal)

    def keep(chosen: ROCArray) -> None:
        places = xp.flatnonzero(chosen)
        found.update({key: _at(values, places) for key, values in found.items()})

    def require(interval: Any, *keys: str) -> None:
        keep(_within(interval, signal, found["peaks"], *(found[key] for key in keys)))

    if plateau_size is not None:
        found.update(plateau_sizes=right - left + 1, left_edges=left, right_edges=right)
        require(plateau_size, "plateau_sizes")
    if height is not None:
        found["peak_heights"] = _at(signal, found["peaks"])
        require(height, "peak_heights")
    if threshold is not None:
        sides, peaks = {"left_thresholds": -1, "right_thresholds": 1}, found["peaks"]
        found.update({key: _at(signal, peaks) - _at(signal, peaks + n) for key, n in sides.items()})
        require(threshold, *sides)
    if distance is not None and (peaks := found["peaks"]).size:
        keep(_spaced(peaks, _at(signal, peaks), math.ceil(min(distance, signal.size))))
    if prominence is not None or width is not None:
        found.update(zip(_BASES, _prominences(name, terrain, found["peaks"], wlen), strict=True))
    if prominence is not None:
        require(prominence, "prominences")
    if width is not None:
        widths = _widths(name, terrain, found["peaks"], rel_height, [found[key] for key in _BASES])
        found.update(zip(_WIDTHS, widths, strict=True))
        require(width, "widths")
    return found.pop("peaks"), found
