"""Cases for the elementwise kernels of `vectorize` and of packed bits."""

from __future__ import annotations

from collections.abc import Iterator

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _halvings(x: float, limit: int) -> float:
    for _ in range(limit):
        if -1 < x < 1:
            break
        x = x / 2 if x > 0 else -x - 0.5
    return x


def _mixed(a: int, b: int) -> int:
    return a * b + int(a**b)


def cases() -> Iterator[Case]:
    yield Case(
        "vectorize, with a loop and branches",
        (Data((4099,), dtypes.float32, -99, 99), Data((4099,), dtypes.int32, 0, 9)),
        lambda xp, x, limit: xp.vectorize(_halvings, "f")(x, limit),
        tolerance=1,
    )
    yield Case(
        "vectorize, with checks for overflow",
        (Data((4099,), dtypes.int64, -99, 99), Data((4099,), dtypes.int64, 0, 7)),
        lambda xp, a, b: xp.vectorize(_mixed)(a, b),
    )
    yield Case("packbits", (Data((4099,), dtypes.uint8, 0, 2),), lambda xp, a: xp.packbits(a))
    yield Case("unpackbits", (Data((515,), dtypes.uint8, 0, 255),), lambda xp, a: xp.unpackbits(a))
