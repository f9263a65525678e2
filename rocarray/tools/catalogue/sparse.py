"""Cases for scipy/sparse.hip."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.scipy.sparse.pattern import Pattern
from rocarray.scipy.sparse.products import times_dense
from rocarray.tools.case import Case, Data

_ROWS, _COLUMNS = 40, 97


def _indptr(xp: Any) -> Any:
    """The first rows are empty, and the last cross tiles."""
    return xp.arange(_ROWS + 1) ** 4 // 400


def _product(xp: Any, values: ROCArray, x: ROCArray) -> ROCArray:
    columns = xp.arange(values.size) * 7 % _COLUMNS
    return times_dense(Pattern((_ROWS, _COLUMNS), columns, indptr=_indptr(xp)), values, x)


def _reference(np: Any, values: Any, x: Any) -> Any:
    rows, dense = np.repeat(np.arange(_ROWS), np.diff(_indptr(np))), np.zeros((_ROWS, _COLUMNS))
    np.add.at(dense, (rows, np.arange(values.size) * 7 % _COLUMNS), values)
    return dense @ x


def cases() -> Iterator[Case]:
    data = functools.partial(Data, low=0, high=1)
    for name, columns, dtype in (("vector", (), dtypes.float64), ("matrix", (9,), dtypes.float32)):
        inputs = (data((_ROWS**4 // 400,), dtype), data((_COLUMNS, *columns), dtype))
        yield Case(f"sparse times a {name}", inputs, _product, _reference, 16)
