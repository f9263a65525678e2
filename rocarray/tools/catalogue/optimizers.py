"""Cases for nn/optimizers.hip."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data


def _two_steps(xp: Any, weight: Any, grad: Any) -> Any:
    moments = xp.nn.adam_moments(weight)
    for step in (1, 2):
        xp.nn.adam_step(weight, grad, moments, step, lr=0.5)
    return weight


def _trained(kind: str, xp: Any, weight: Any, grad: Any, **settings: Any) -> Any:
    optimizer = getattr(xp.nn, kind)(weight, lr=0.5, **settings)
    for _ in range(2):
        optimizer.step(weight, grad)
    return weight


def cases() -> Iterator[Case]:
    # A steady gradient moves a weight by the rate at each step, up to the moments' rounding.
    yield Case(
        "Adam with 8-bit moments",
        (Data((700,), dtypes.float16), Data((700,), dtypes.float16, 2, 4)),
        _two_steps,
        lambda _np, weight, _grad: weight - 1,
        tolerance=10,
        tuned=True,
    )
    for dtype in (dtypes.float32, dtypes.bfloat16):
        yield Case(
            f"AdamW on {dtype} weights",
            (Data((700,), dtype), Data((700,), dtype, 2, 4)),
            functools.partial(_trained, "AdamW", weight_decay=0.5),
            lambda _np, weight, _grad: (0.75 * weight - 0.5) * 0.75 - 0.5,
            tolerance=8,
            uses_float64=True,
        )
    for bits, dtype in ((32, dtypes.float32), (8, dtypes.bfloat16)):
        yield Case(
            f"SGD with a momentum of {bits} bits",
            (Data((700,), dtype), Data((700,), dtype, -1, 1)),
            functools.partial(_trained, "SGD", momentum=0.5, nesterov=True, state_bits=bits),
            lambda _np, weight, grad: weight - 0.5 * (1.5 + 1.75) * grad,
            uses_float64=True,
        )
