"""Cases for array/interp.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _interp(xp: Any, x: Any, heights: Any) -> Any:
    return xp.interp(x, xp.arange(-3.0, 4.0), heights)


def cases() -> Iterator[Case]:
    yield Case("interp", (Data((4099,)), Data((7,), dtypes.float64)), _interp)
