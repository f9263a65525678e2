"""Cases for array/join.hip."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def cases() -> Iterator[Case]:
    yield Case(
        "roll of two axes", (Data((70, 68)),), lambda xp, a: xp.roll(a.T, (3, -5), axis=(0, 1))
    )
    mixed = (Data((9, 5)), Data((4, 9), dtypes.int8))
    yield Case("concat of mixed dtypes", mixed, lambda xp, a, b: xp.concat([a, b.T], axis=1))
    rows = (Data((70, 72)),)
    yield Case("stack of many alike", rows, lambda xp, a: xp.stack(list(a[:, ::-1]), axis=1))
    yield Case(
        "concat of many unlike", rows, lambda xp, a: xp.concatenate([a[n, n::2] for n in range(40)])
    )
