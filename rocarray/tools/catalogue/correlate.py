"""Cases for array/correlate.hip."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.tools.case import Case, Data


def cases() -> Iterator[Case]:
    yield Case(
        "convolve", (Data((4099,)), Data((9,))), lambda xp, a, v: xp.convolve(a, v), scale=32
    )
