"""Cases for scipy/splines.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.core.primitive import bind
from rocarray.ir import dtypes
from rocarray.primitives.splines import SPLINE_LINE, SPLINE_TAPS, Spline
from rocarray.scipy import ndimage
from rocarray.tools.case import Case, Data


def stretched(xp: Any, x: Any) -> Any:
    """The periodic cubic spline with an image as its coefficients, at 1.5 times its size."""
    if xp is not np:
        return ndimage.zoom(x, 1.5, mode="grid-wrap", prefilter=False)
    for axis, extent in enumerate(x.shape):
        gaps = np.linspace(0, extent - 1, round(1.5 * extent))[:, None] - np.arange(extent)
        d = np.minimum(gaps % extent, -gaps % extent)
        matrix = (np.maximum(2 - d, 0) ** 3 - 4 * np.maximum(1 - d, 0) ** 3) / 6
        x = x @ matrix.T if axis else matrix @ x
    return x


def _taps(xp: Any, points: Any) -> Any:
    if xp is not np:
        return bind(SPLINE_TAPS, (points,), Spline(1, "grid-wrap", 0, 0), 7)
    cells, rest = np.divmod(points, 1)
    slopes = np.outer([-1.0, 1.0], np.ones(len(points)))
    return np.stack([cells, cells + 1]).astype(int) % 7, np.stack([1 - rest, rest]), slopes


def _turned(xp: Any, x: Any) -> Any:
    return np.rot90(x) if xp is np else ndimage.rotate(x, 90, order=1, mode="nearest")


def _line(xp: Any, x: Any, places: Any, weights: Any) -> Any:
    if xp is np:
        return (x[places] * weights[..., None]).sum(0)
    return bind(SPLINE_LINE, (x, places, weights), Spline(3, "mirror", 0, 0, 0, places.shape[1:]))


def cases() -> Iterator[Case]:
    yield Case("zoom", (Data((10, 520)),), stretched, scale=4, uses_float64=True)
    yield Case("a turn by a right angle", (Data((10, 13)),), _turned, scale=4, uses_float64=True)
    taps = Data((4, 30), dtypes.int64, 0, 20), Data((4, 30), low=0.1, high=1)
    yield Case("a pass of zoom", (Data((20, 520)), *taps), _line, scale=16, tuned=True)
    yield Case("the taps of a spline", (Data((300,), dtypes.float64, 0, 20),), _taps)
