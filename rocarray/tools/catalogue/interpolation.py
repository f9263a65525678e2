"""Cases for nn/interpolation.hip."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray import nn
from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data, Host


def host_matrix(mode: str, inputs: int) -> Host:
    """What doubles the length of one axis."""
    places = np.arange(2 * inputs)[:, None] / 2 - 0.25
    pixels = np.arange(-2, inputs + 2)
    d = abs(places - pixels)
    if mode == "bicubic":
        weights = np.where(d < 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
        weights *= d < 2
    else:
        weights = np.maximum(1 - d, 0) if mode == "bilinear" else 1.0 * (d < 0.5)
    matrix: Host = weights @ np.eye(inputs)[np.clip(pixels, 0, inputs - 1)]
    return matrix


def doubled(xp: Any, x: Any, grad: Any, mode: str) -> tuple[Any, Any]:
    """x at twice its size, and its gradient. It also serves as its own reference."""
    if xp is np:
        down, across = (host_matrix(mode, side) for side in x.shape[2:])
        return down @ x @ across.T, down.T @ grad @ across
    out, pull = xp.vjp(lambda x: nn.interpolate(x, scale_factor=2, mode=mode), x)
    return out, *pull(grad)


def cases() -> Iterator[Case]:
    for mode, dtype in (
        ("nearest", dtypes.bfloat16),
        ("area", dtypes.float16),
        ("bilinear", dtypes.float16),
        ("bicubic", dtypes.float32),
    ):
        yield Case(
            f"interpolate, {mode}, and its gradient",
            (Data((2, 3, 5, 6), dtype, -1, 1), Data((2, 3, 10, 12), dtype, -1, 1)),
            functools.partial(doubled, mode=mode),
        )
