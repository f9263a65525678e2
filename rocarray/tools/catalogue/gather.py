"""Cases for array/gather.hip."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def cases() -> Iterator[Case]:
    rows, columns = Data((50, 1), dtypes.int32, -70, 70), Data((60,), dtypes.int32, -68, 68)
    yield Case("a[rows, columns]", (Data((70, 68)), rows, columns), lambda xp, a, i, j: a[i, j])
    lines = (Data((9, 7), dtypes.float16), Data((9, 5), dtypes.int8, -7, 7))
    yield Case("take_along_axis", lines, lambda xp, a, i: xp.take_along_axis(a, i, axis=1))
    counted = (Data((300,)), Data((300,), dtypes.int32, 0, 4))
    yield Case("repeat by an array", counted, lambda xp, a, counts: xp.repeat(a, counts))
    huge = (Data((2**32 + 5,), dtypes.int8), Data((3000,), dtypes.int64, -(2**32), 2**32))
    yield Case("take with 64-bit indices", huge, lambda xp, a, i: xp.take(a, i), compile_only=True)
