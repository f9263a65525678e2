"""Cases for array/random.hip: each distribution and size, against Philox in NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.tools import philox
from rocarray.tools.case import Case, Data

_SEED = 11
_SIZE = 1001


def _reals(method: str, dtype: DType) -> Case:
    return Case(
        f"random.{method} of {dtype}",
        (),
        lambda xp: getattr(xp.random.default_rng(_SEED), method)(_SIZE, dtype),
        lambda _: philox.reals(method, _SEED, _SIZE, dtype),
    )


def _integers(dtype: DType, low: int, count: int) -> Case:
    def reference(np: Any) -> Any:
        draws = philox.integers(_SEED, [count] * _SIZE, 4 if count <= 2**32 else 8)
        return np.array([low + draw for draw in draws], dtype)

    return Case(
        f"random.integers of {dtype}, {count} values",
        (),
        lambda xp: xp.random.default_rng(_SEED).integers(low, low + count, _SIZE, dtype),
        reference,
    )


def cases() -> Iterator[Case]:
    for method in ("random", "standard_normal", "standard_exponential"):
        yield _reals(method, dtypes.float32)
        yield _reals(method, dtypes.float64)
    yield Case(
        "random.normal",
        (),
        lambda xp: xp.random.default_rng(_SEED).normal(0.5, 0.25, _SIZE),
        lambda _: 0.5 + 0.25 * philox.reals("standard_normal", _SEED, _SIZE, dtypes.float64),
    )
    yield Case(
        "random.uniform of float32",
        (),
        lambda xp: xp.random.default_rng(_SEED).uniform(1, 3, _SIZE, dtypes.float32),
        lambda _: 1 + 2 * philox.reals("random", _SEED, _SIZE, dtypes.float32),
    )
    yield _integers(dtypes.int8, -100, 200)
    yield _integers(dtypes.uint16, 5, 60000)
    yield _integers(dtypes.int64, -3, 10)
    # These two refuse a quarter of their words.
    yield _integers(dtypes.uint32, 1, 3 << 30)
    yield _integers(dtypes.int64, -(2**63), 3 << 62)
    yield Case(
        "random.integers below an array",
        (Data((_SIZE,), dtypes.int64, 1, 2**62),),
        lambda xp, high: xp.random.default_rng(_SEED).integers(high),
        lambda _, high: philox.integers(_SEED, high.tolist(), 8),
    )
