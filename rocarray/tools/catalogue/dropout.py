"""Cases for nn/dropout.hip, against Philox in NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools import philox
from rocarray.tools.case import Case, Data

_SEED, _P = 11, 0.25


def _dropped(np: Any, x: Any) -> Any:
    (key,) = philox.integers(_SEED, [2**64], 8)
    words = philox.philox(key, np.arange(x.size, dtype=np.uint64), 0).reshape(-1)[: x.size]
    return np.where(words < _P * 2**32, 0, x / (1 - _P))


def cases() -> Iterator[Case]:
    yield Case(
        "dropout",
        (Data((2053,), dtypes.bfloat16),),
        lambda xp, x: xp.nn.dropout(x, _P, generator=xp.random.default_rng(_SEED)),
        _dropped,
        tolerance=1,
    )
