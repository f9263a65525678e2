"""Cases for nn/sample.hip, against a sort in NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.ir import dtypes
from rocarray.tools import philox
from rocarray.tools.case import Case, Data, Host

_SEED = 11
_OPTIONS: dict[str, Any] = {"temperature": 0.5, "top_k": 900, "top_p": 0.75}


def chances(row: Host, temperature: float = 1, top_k: int | None = None, top_p: float = 1) -> Host:
    """Each token's probability, for float64 logits of which the greatest is finite."""
    ordered = np.sort(row)[::-1]
    ordered = ordered[ordered >= ordered[:top_k][-1]]
    sums = np.cumsum(np.exp((ordered - ordered[0]) / temperature))
    least = ordered[np.searchsorted(sums, top_p * sums[-1])]
    weights: Host = np.where(row >= least, np.exp((row - ordered[0]) / temperature), 0)
    weights /= weights.sum()
    return weights


def draws(logits: Host, seed: int, **options: Any) -> Host:
    """A new generator's first tokens."""
    places = philox.integers(seed, [2**64] * len(logits), 8)
    sums = (np.cumsum(chances(row, **options)) for row in logits)
    return np.array([np.searchsorted(x, at / 2**64) for x, at in zip(sums, places, strict=True)])


def cases() -> Iterator[Case]:
    for dtype, shape in ((dtypes.bfloat16, (2, 9001)), (dtypes.float32, (3, 1001))):
        yield Case(
            f"sample from {dtype}",
            (Data(shape, dtype, -4, 4),),
            lambda xp, x: xp.nn.sample(x, xp.random.default_rng(_SEED), **_OPTIONS),
            lambda _np, x: draws(x, _SEED, **_OPTIONS),
            tolerance=0,
        )
