"""The array functions of `cupyx`."""

from __future__ import annotations

import contextlib
from typing import Any

import rocarray as xp

__all__ = ["errstate", "rsqrt", "scatter_add", "scatter_max", "scatter_min"]


def scatter_add(a: xp.ROCArray, slices: Any, value: Any) -> None:
    """`a[slices] += value`, again each time that an index repeats."""
    xp.add.at(a, slices, value)


def scatter_max(a: xp.ROCArray, slices: Any, value: Any) -> None:
    xp.maximum.at(a, slices, value)


def scatter_min(a: xp.ROCArray, slices: Any, value: Any) -> None:
    xp.minimum.at(a, slices, value)


def rsqrt(x: Any, /, out: xp.ROCArray | None = None) -> xp.ROCArray:
    return xp.reciprocal(xp.sqrt(x), out=out)


def errstate(*, linalg: str | None = None) -> contextlib.AbstractContextManager[None]:
    """Takes `linalg="raise"`, which is what `cupy.linalg` does anyway."""
    if linalg not in (None, "raise"):
        raise NotImplementedError(
            f"errstate: linalg cannot be {linalg!r}, as rocarray always raises; catch LinAlgError"
        )
    return contextlib.nullcontext()
