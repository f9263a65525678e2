"""Cases for array/solve.hip: each job, by blocks and by threads, up to the largest that fit."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rocarray.ir.dtypes import DType
from rocarray.primitives.solve import MANY, THREAD_SIDES
from rocarray.tools.case import Case, Data, Host


def _definite(a: Host) -> list[Host]:
    """Well conditioned, and positive definite by its lower triangle."""
    side = a.shape[-1]
    return [(a / side + 2 * np.eye(side)).astype(a.dtype)]


def _shuffled(a: Host) -> list[Host]:
    """Well conditioned, yet in need of row swaps."""
    return [np.roll(_definite(a)[0], 1, axis=-2)]


def _cases(dtype: DType, count: int, side: int) -> Iterator[Case]:
    given, label = (Data((count, side, side), dtype, -1, 1),), f"{count} {dtype} of side {side}"
    yield Case(f"inv, {label}", given, lambda xp, a: xp.linalg.inv(a), None, 8, adjust=_shuffled)
    yield Case(f"det, {label}", given, lambda xp, a: xp.linalg.det(a), None, 32, adjust=_shuffled)
    yield Case(
        f"cholesky, {label}", given, lambda xp, a: xp.linalg.cholesky(a), None, 8, adjust=_definite
    )


def cases() -> Iterator[Case]:
    for dtype, side in THREAD_SIDES.items():
        yield from _cases(dtype, 2, 19)
        yield from _cases(dtype, MANY + 3, side)
