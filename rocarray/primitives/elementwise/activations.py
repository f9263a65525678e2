"""The rows of `rocarray.nn`'s activations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rocarray.primitives.elementwise.op import Op


def _row(
    name: str,
    arguments: str,
    code: str,
    reference: Callable[..., Any],
    ulps: int,
    doc: str,
    variant_of: str = "",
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
         "x where it is not negative, else 0. NaN stays NaN."),
    _row("leaky_relu", "x negative_slope=0.01", "x1 > 0 ? x1 : x1 * x2",
         lambda x, slope: np.where(x > 0, x, x * slope), 1,
         "x where it is positive, else x * negative_slope."),
    _row("elu", "x alpha=1.0", "x1 > 0 ? x1 : expm1(x1) * x2",
         lambda x, alpha: np.where(x > 0, x, np.expm1(np.minimum(x, 0)) * alpha), 4,
         "x where it is positive, else alpha * (exp(x) - 1)."),
    _row("sigmoid", "x", "sigmoid(x1)", _sigmoid, 4, "1 / (1 + exp(-x))."),
    _row("silu", "x", "sigmoid(x1, x1)", lambda x: x * _sigmoid(x), 4, "x * sigmoid(x)."),
    _row("swiglu", "gate up", "sigmoid(x1, x1) * x2", lambda gate, up: gate * _sigmoid(gate) * up,
         5, "silu(gate) * up, rounded once. The two broadcast together."),
    _row("gelu", "x", "gelu(x1)", _gelu, 8, "x times the normal distribution's function of x.",
         variant_of="gelu"),
    _row("gelu_by_tanh", "x", "gelu_by_tanh(x1)", _gelu_by_tanh, 8, "The usual approximation.",
         variant_of="gelu"),
)
# fmt: on
