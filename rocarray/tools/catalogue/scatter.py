"""Cases for array/scatter.hip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _assigned(_xp: Any, a: Any, key: Any, values: Any) -> Any:
    out = a.copy()
    out[key] = values
    return out


def _case(name: str, x: Data, count: int, *, compile_only: bool = False) -> Case:
    indices = Data((count,), dtypes.int64, -x.shape[0], x.shape[0])
    inputs = (x, indices, Data((count, *x.shape[1:]), x.dtype))
    return Case(name, inputs, _assigned, compile_only=compile_only)


def cases() -> Iterator[Case]:
    yield _case("a[rows] = values, repeated", Data((70, 68)), 200)
    yield _case("a[few] = values", Data((3000,), dtypes.int16), 300)
    yield _case("a[scattered] = values", Data((30000,), dtypes.int16), 3000)
    huge = Data((2**32 + 5,), dtypes.int8)
    for count in (300, 3000):
        yield _case(
            f"a[{count} indices] = values with 64-bit indices", huge, count, compile_only=True
        )
