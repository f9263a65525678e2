"""The rows of `rocarray.nn`'s activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rocarray.primitives.elementwise.op import Op

#: The approximate gelu is x times the sigmoid of a cubic, with these coefficients.
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def _row(
    name: str,
    arguments: str,
    code: str,
    reference: Callable[..., Any],
    ulps: int,
    doc: str,
    variant_of: str = "",
    *,
    pullback: str,
) -> Op:
    names = tuple(arguments.split())
    return Op(
        name,
        len(names),
        {"f": code},
        reference,
        doc,
        ulps,
        header="activations.h",
        namespace="nn",
        arguments=names,
        variant_of=variant_of,
        pullback=pullback,
    )


def _sigmoid(x: Any) -> Any:
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


def _gelu(x: Any) -> Any:
    return x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2


def _gelu_by_tanh(x: Any) -> Any:
    return x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))


# The bounds of both gelus are of the larger of the result and 1/4: far down the negative tail,
# the rounding of x is multiplied by x ** 2.
# fmt: off
ROWS = (
    _row("relu", "x", "x1 < 0 ? 0 : x1", lambda x: np.where(x < 0, 0, x), 0,
         "x where it is not negative, else 0. NaN stays NaN.", pullback="where(y <= 0, 0, g)"),
    _row("leaky_relu", "x negative_slope=0.01", "x1 > 0 ? x1 : x1 * x2",
         lambda x, slope: np.where(x > 0, x, x * slope), 1,
         "x where it is positive, else x * negative_slope.",
         pullback="where(x1 > 0, g, g * x2), where(x1 > 0, 0, g * x1)"),
    _row("elu", "x alpha=1.0", "x1 > 0 ? x1 : expm1(x1) * x2",
         lambda x, alpha: np.where(x > 0, x, np.expm1(np.minimum(x, 0)) * alpha), 4,
         "x where it is positive, else alpha * (exp(x) - 1).",
         pullback="where(x1 > 0, g, g * (exp(x1) * x2)), where(x1 > 0, 0, g * expm1(x1))"),
    _row("sigmoid", "x", "sigmoid(x1)", _sigmoid, 4, "1 / (1 + exp(-x)).",
         pullback="g * (y * (1 - y))"),
    _row("silu", "x", "sigmoid(x1, x1)", lambda x: x * _sigmoid(x), 4, "x * sigmoid(x).",
         pullback="g * (sigmoid(x1) * (1 + x1 * sigmoid(-x1)))"),
    _row("swiglu", "gate up", "sigmoid(x1, x1) * x2", lambda gate, up: gate * _sigmoid(gate) * up,
         5, "silu(gate) * up, rounded once. The two broadcast together.",
         pullback="g * x2 * (sigmoid(x1) * (1 + x1 * sigmoid(-x1))), g * silu(x1)"),
    _row("gelu", "x", "gelu(x1)", _gelu, 8, "x times the normal distribution's function of x.",
         variant_of="gelu", pullback="g * (ndtr(x1) + x1 * normal(x1))"),
    _row("gelu_by_tanh", "x", "gelu_by_tanh(x1)", _gelu_by_tanh, 8, "The usual approximation.",
         variant_of="gelu",
         pullback=f"g * (s := sigmoid(x1 * ({_LINEAR} + {_CUBIC} * x1**2))) "
                  f"* (1 + x1 * (1 - s) * ({_LINEAR} + {3 * _CUBIC} * minimum(x1**2, 1e4)))"),
)
# fmt: on
