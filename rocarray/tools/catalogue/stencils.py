"""Cases for scipy/stencils.hip."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.ir import dtypes
from rocarray.scipy import ndimage
from rocarray.tools.case import Case, Data

_IMAGE = (40, 67)


def _windows(x: Any, size: int) -> Any:
    """Each pixel's reflected window, along a last axis."""
    wide = np.pad(x, size // 2, "symmetric")
    return np.lib.stride_tricks.sliding_window_view(wide, (size, size)).reshape(*x.shape, -1)


def blurred(xp: Any, x: Any) -> Any:
    if xp is not np:
        return ndimage.gaussian_filter(x, 1)
    bell = np.exp(-0.5 * np.arange(-4, 5) ** 2)
    return _windows(x, 9) @ np.outer(bell, bell).ravel() / bell.sum() ** 2


def ranked(xp: Any, x: Any, size: int, rank: int) -> Any:
    if xp is not np:
        return ndimage.rank_filter(x, rank, size)
    return np.sort(_windows(x, size))[..., rank]


def cases() -> Iterator[Case]:
    yield Case("gaussian_filter", (Data(_IMAGE),), blurred, scale=4, tuned=True)
    for dtype, size, rank in (
        (dtypes.float32, 5, 12),
        (dtypes.int16, 13, 50),
        (dtypes.bool_, 3, 0),
    ):
        yield Case(
            f"rank_filter, {rank} of {size * size}",
            (Data(_IMAGE, dtype, -999, 999),),
            functools.partial(ranked, size=size, rank=rank),
            tolerance=0.5,
            tuned=size == 5,
        )
