"""Cases for array/bins.hip, quantile.hip, interp.hip and correlate.hip, and for special.h."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data

_VALUES = Data((4099,))
_LABELS = Data((4099,), dtypes.int32, 0, 40)


def _histogram(xp: Any, a: Any, weights: Any = None) -> Any:
    return xp.histogram(a, 32, (-4, 4), weights=weights)[0]


def _interp(xp: Any, x: Any, heights: Any) -> Any:
    return xp.interp(x, xp.arange(-3.0, 4.0), heights)


def _special(xp: Any, x: Any) -> Any:
    return xp.special.ndtri(xp.special.ndtr(x)), xp.special.gammaln(x), xp.special.erf(x)


def _special_reference(np: Any, x: Any) -> Any:
    return x, np.vectorize(math.lgamma)(x), np.vectorize(math.erf)(x)


def _integrals(xp: Any, x: Any) -> Any:
    return xp.special.gammaincc(3, x), xp.special.stdtr(2, x)


def _integrals_reference(np: Any, x: Any) -> Any:
    """At these parameters both are elementary."""
    return np.exp(-x) * (1 + x + x * x / 2), 0.5 + x / (2 * np.sqrt(2 + x * x))


def cases() -> Iterator[Case]:
    yield Case("bincount", (_LABELS,), lambda xp, a: xp.bincount(a))
    yield Case("histogram", (_VALUES,), _histogram)
    yield Case("histogram with weights", (_VALUES, _VALUES), _histogram)
    yield Case(
        "nanquantile", (Data((40, 7)),), lambda xp, a: xp.nanquantile(a, 0.3, 1), uses_float64=True
    )
    yield Case("interp", (_VALUES, Data((7,), dtypes.float64)), _interp)
    yield Case("convolve", (_VALUES, Data((9,))), lambda xp, a, v: xp.convolve(a, v), scale=32)
    yield Case(
        "special functions", (Data((300,), low=0.1, high=1),), _special, _special_reference, 32
    )
    yield Case(
        "special integrals", (Data((300,), low=0, high=9),), _integrals, _integrals_reference, 32
    )
