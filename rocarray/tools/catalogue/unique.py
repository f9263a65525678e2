"""Cases for array/unique.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _sorted_unique(np: Any, a: Any) -> Any:
    return np.unique(a, return_index=True, return_inverse=True, return_counts=True)


def cases() -> Iterator[Case]:
    for dtype in (dtypes.int8, dtypes.int32, dtypes.complex128):
        inputs = (Data((3, 700), dtype, -100, 100),)
        yield Case(
            f"unique_all, {dtype}", inputs, lambda xp, a: xp.unique_all(a), _sorted_unique, 0
        )
