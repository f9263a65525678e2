"""Reductions along rows with the maps around them, written as formulas."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.tools.bench.programs import softmax
from rocarray.tools.case import Case, Data


def standardized(xp: Any, x: Any) -> Any:
    return (x - xp.mean(x, axis=1, keepdims=True)) / xp.std(x, axis=1, keepdims=True)


def lengths(xp: Any, x: Any) -> Any:
    return xp.sqrt(xp.sum(x * x, axis=1))


def directions(xp: Any, x: Any) -> Any:
    return x / lengths(xp, x)[:, None]


def cases(size: int) -> Iterator[Case]:
    for name, function, length in (
        ("softmax", softmax, 448),
        ("softmax", softmax, 4096),
        ("standardizing", standardized, 1024),
        ("lengths", lengths, 3),
        ("directions", directions, 3),
    ):
        matrix = Data((size // length, length))
        scale = 0 if function is softmax else 1
        yield Case(f"{name}, rows of {length}", (matrix,), function, None, 32, scale, fused=True)
