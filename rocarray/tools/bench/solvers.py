"""Linear algebra in float32, at sizes that take a large GPU tens of milliseconds, and tiny."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.primitives.solve import MANY
from rocarray.tools.case import Case, Data, Host


def _dominant(a: Host, *others: Host) -> list[Host]:
    """Well conditioned, and positive definite by its lower triangle."""
    side = a.shape[-1]
    return [a + np.eye(side, dtype=a.dtype) * (4 + 2 * math.sqrt(side)), *others]


def _hermitian(a: Host, probe: Host) -> list[Host]:
    return [(a + a.T) / 2, probe]


def _solve(xp: Any, a: Any, b: Any) -> Any:
    return xp.linalg.solve(a, b)


# Vectors have no unique signs. Applying the factors to a probe checks them, at almost no cost.
def _eigh(xp: Any, a: Any, probe: Any) -> Any:
    values, vectors = xp.linalg.eigh(a)
    return values, vectors @ (values * (probe @ vectors))


def _svd(xp: Any, a: Any, probe: Any) -> Any:
    u, values, vh = xp.linalg.svd(a)
    return values, u @ (values * (vh @ probe))


def cases(size: int) -> Iterator[tuple[Case, int]]:
    """Each case, with the textbook's count of its floating-point operations."""

    def data(*shape: int) -> Data:
        return Data(shape, low=-1, high=1)

    n = max(32, 1 << (size.bit_length() - 1) // 2)
    inputs = data(n, n), data(n, 16)
    yield Case(f"solve at {n}", inputs, _solve, None, 64, n**-0.5, adjust=_dominant), 2 * n**3 // 3
    yield (
        Case(
            f"cholesky at {n}",
            inputs[:1],
            lambda xp, a: xp.linalg.cholesky(a),
            tolerance=64,
            adjust=_dominant,
        ),
        n**3 // 3,
    )
    n //= 4
    yield (
        Case(
            f"eigh at {n}",
            (data(n, n), data(n)),
            _eigh,
            lambda np, a, probe: (np.linalg.eigvalsh(a), a @ probe),
            tolerance=256,
            scale=math.sqrt(n),
            adjust=_hermitian,
        ),
        9 * n**3,
    )
    n //= 2
    yield (
        Case(
            f"svd at {n}",
            (data(n, n), data(n)),
            _svd,
            lambda np, a, probe: (np.linalg.svdvals(a), a @ probe),
            tolerance=256,
            scale=math.sqrt(n),
        ),
        21 * n**3,
    )
    count, n = max(2, size >> 12), 64
    inputs = data(count, n, n), data(count, n, 1)
    name = f"solve, {count} of {n} x {n}"
    yield Case(name, inputs, _solve, None, 64, n**-0.5, adjust=_dominant), count * 2 * n**3 // 3


def tiny_cases(size: int) -> Iterator[Case]:
    """Stacks of 3 x 3 matrices, 2^20 at the full size, and their rows as vectors."""
    count = max(MANY, size >> 7)
    matrices, vectors = Data((count, 3, 3), low=-1, high=1), Data((3 * count, 3), low=-1, high=1)
    label, sides = f"{count} of 3 x 3", matrices._replace(shape=(count, 3, 1))
    yield Case(f"inv, {label}", (matrices,), lambda xp, a: xp.linalg.inv(a), adjust=_dominant)
    yield Case(f"solve, {label}", (matrices, sides), _solve, adjust=_dominant)
    yield Case(
        f"det, {label}", (matrices,), lambda xp, a: xp.linalg.det(a), None, 8, adjust=_dominant
    )
    yield Case(f"matmul, {label}", (matrices, matrices), lambda xp, a, b: a @ b)
    yield Case(
        f"cross, {3 * count} vectors", (vectors, vectors), lambda xp, a, b: xp.linalg.cross(a, b)
    )
