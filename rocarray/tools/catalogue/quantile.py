"""Cases for array/quantile.hip."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.tools.case import Case, Data


def cases() -> Iterator[Case]:
    yield Case(
        "nanquantile", (Data((40, 7)),), lambda xp, a: xp.nanquantile(a, 0.3, 1), uses_float64=True
    )
