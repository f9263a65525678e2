"""Cases for array/search.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _search(xp: Any, table: Any, queries: Any) -> Any:
    return xp.searchsorted(xp.sort(table), queries, side="right"), xp.isin(queries, table)


def cases() -> Iterator[Case]:
    for dtype in (dtypes.bool_, dtypes.int8, dtypes.int32, dtypes.complex128):
        inputs = tuple(Data(shape, dtype, -100, 100) for shape in ((60,), (3, 400)))
        yield Case(f"searchsorted and isin, {dtype}", inputs, _search, tolerance=0)
