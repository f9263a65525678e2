"""Cases for nn/cross_entropy.hip: short rows, and a vocabulary of odd size."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rocarray.ir import dtypes
from rocarray.tools.case import Case, Data

_SMOOTHING = 0.25


def _losses(np: Any, x: Any, target: Any) -> Any:
    surprises = np.log(np.exp(x).sum(-1, keepdims=True)) - x
    at_target = surprises[np.arange(len(x)), target]
    return (1 - _SMOOTHING) * at_target + _SMOOTHING * surprises.mean(-1)


def _gradient(np: Any, x: Any, target: Any) -> Any:
    powers = np.exp(x)
    return powers / powers.sum(-1, keepdims=True) - np.eye(x.shape[1])[target]


def cases() -> Iterator[Case]:
    for rows, classes, dtype in ((37, 10, dtypes.float32), (3, 9001, dtypes.bfloat16)):
        yield Case(
            f"cross_entropy of {classes} classes",
            (Data((rows, classes), dtype), Data((rows,), dtypes.int64, 0, classes)),
            lambda xp, x, target: xp.nn.cross_entropy(
                x, target, reduction="none", label_smoothing=_SMOOTHING
            ),
            _losses,
        )
    yield Case(
        "the gradient of cross_entropy",
        (Data((37, 10)), Data((37,), dtypes.int64, 0, 10)),
        lambda xp, x, target: xp.grad(xp.nn.cross_entropy)(x, target, reduction="sum"),
        _gradient,
    )
