"""Cases for array/cross.hip."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def cases() -> Iterator[Case]:
    for dtype in (dtypes.float32, dtypes.complex128, dtypes.int16):
        yield Case(
            f"cross of {dtype}, broadcast",
            (Data((5, 1, 3), dtype, -9, 9), Data((37, 3), dtype, -9, 9)),
            lambda xp, a, b: xp.cross(a, b),
            tolerance=4,
            scale=81,
        )
