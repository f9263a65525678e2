"""Cases for array/fft.hip, and for the copies around the FFT library."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def cases() -> Iterator[Case]:
    for dtype in (dtypes.complex64, dtypes.complex128):
        yield Case(
            f"irfftn of {dtype}, padded",
            (Data((2, 5, 6, 4), dtype),),
            lambda xp, a: xp.fft.irfftn(a, s=(5, 8, 6), axes=(1, 2, 3), norm="ortho"),
            tolerance=16,
            scale=4,
        )
