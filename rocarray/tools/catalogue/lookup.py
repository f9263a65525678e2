"""Cases for the generated kernels that look elements up: rolls, pads, joins and gathers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _laplacian(xp: Any, a: Any) -> Any:
    return xp.roll(a, 1, 0) + xp.roll(a, -1, 0) + xp.roll(a, 1, 1) + xp.roll(a, -1, 1) - 4 * a


def _neighbours(xp: Any, a: Any) -> Any:
    shifts = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]
    return sum(xp.roll(a, shift, (0, 1)) for shift in shifts)


def _rotated(xp: Any, a: Any, b: Any) -> Any:
    return xp.concatenate([a[..., 8:], a[..., :8]], -1) * b + a


def _gathered_again(_xp: Any, a: Any, indices: Any, weights: Any) -> Any:
    return a[indices], (a[indices] * weights).sum(0)


def cases() -> Iterator[Case]:
    grid, cube = Data((70, 68)), Data((20, 9, 16), dtypes.float16, 0, 1)
    yield Case("a Laplacian of rolls", (grid,), _laplacian, scale=32, fused=True)
    yield Case("eight rolled neighbours", (Data((70, 64), dtypes.int8),), _neighbours, fused=True)
    yield Case("pad with zeros", (grid,), lambda xp, a: xp.pad(a, 1), fused=True)
    yield Case("pad by reflection, small", (Data((9, 7)),), lambda xp, a: xp.pad(a, 2, "reflect"))
    yield Case("concat inside a formula", (cube, cube), _rotated, fused=True)
    vectors = (Data((900,), dtypes.float64),) * 3
    yield Case("stack of three", vectors, lambda xp, *each: xp.stack(each, 1))
    inputs = (Data((70, 68), low=0), Data((90,), dtypes.int64, -70, 70), Data((90, 1), low=0))
    yield Case("a gather inside a sum", inputs, _gathered_again, tolerance=16, fused=True)
