"""Cases for array/histogram.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _histogram(xp: Any, a: Any, weights: Any = None) -> Any:
    return xp.histogram(a, 32, (-4, 4), weights=weights)[0]


def cases() -> Iterator[Case]:
    values, labels = Data((4099,)), Data((4099,), dtypes.int32, 0, 40)
    yield Case("bincount", (labels,), lambda xp, a: xp.bincount(a))
    yield Case("histogram", (values,), _histogram)
    yield Case("histogram with weights", (values, values), _histogram)
