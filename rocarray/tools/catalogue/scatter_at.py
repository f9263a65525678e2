"""Cases for array/scatter_at.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _case(name: str, way: str, x: Data, count: int) -> Case:
    def function(xp: Any, a: Any, indices: Any, values: Any) -> Any:
        out = a.copy()
        getattr(xp, name).at(out, indices, values)
        return out

    indices = Data((count,), dtypes.int64, -x.shape[0], x.shape[0])
    inputs = (x, indices, x._replace(shape=(count, *x.shape[1:])))
    return Case(f"{name}.at of {x.dtype}, {way}", inputs, function, tolerance=16)


def cases() -> Iterator[Case]:
    yield _case("add", "as a table of totals", Data((90,), low=0), 5000)
    yield _case("add", "in sorted runs", Data((7, 12), low=0), 700)
    yield _case("add", "a few", Data((9,), dtypes.complex64, low=0), 30)
    yield _case("bitwise_xor", "in sorted runs", Data((40,), dtypes.int8), 300)
    yield _case("subtract", "atomically", Data((40, 3), dtypes.int64), 900)
    yield _case("maximum", "atomically", Data((40,)), 300)
