"""The activations. Each is one elementwise formula, so it fuses with the operations around it."""

from __future__ import annotations

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Scalar, Term
from rocarray.functions.arguments import common_shape
from rocarray.ir import dtypes
from rocarray.ir.expr import Formula
from rocarray.nn.floats import float_arrays, real_number, require_one_dtype

__all__ = ["elu", "gelu", "leaky_relu", "relu", "sigmoid", "silu", "swiglu"]

_HEADER = "activations.h"
_RELU = Formula("relu", "x1 < 0 ? 0 : x1")
_LEAKY_RELU = Formula("leaky_relu", "x1 > 0 ? x1 : x1 * x2")
_ELU = Formula("elu", "x1 > 0 ? x1 : expm1(x1) * x2")
_SIGMOID = Formula("sigmoid", "1 / (1 + exp(-x1))")
_SILU = Formula("silu", "silu(x1)", header=_HEADER)
_SWIGLU = Formula("swiglu", "silu(x1) * x2", header=_HEADER)
_GELUS = {
    "none": Formula("gelu", "gelu(x1)", header=_HEADER),
    "tanh": Formula("gelu", "gelu_by_tanh(x1)", header=_HEADER),
}


def relu(x: ArrayLike) -> ROCArray:
    """x where it is not negative, else 0. NaN stays NaN."""
    return _apply(_RELU, x)


def leaky_relu(x: ArrayLike, negative_slope: float = 0.01) -> ROCArray:
    """x where it is positive, else x * negative_slope."""
    return _apply(_LEAKY_RELU, x, negative_slope=negative_slope)


def elu(x: ArrayLike, alpha: float = 1.0) -> ROCArray:
    """x where it is positive, else alpha * (exp(x) - 1)."""
    return _apply(_ELU, x, alpha=alpha)


def sigmoid(x: ArrayLike) -> ROCArray:
    """1 / (1 + exp(-x))."""
    return _apply(_SIGMOID, x)


def silu(x: ArrayLike) -> ROCArray:
    """x * sigmoid(x)."""
    return _apply(_SILU, x)


def gelu(x: ArrayLike, approximate: str = "none") -> ROCArray:
    """x times the normal distribution's function of x, or with "tanh" its usual approximation."""
    if not isinstance(approximate, str) or approximate not in _GELUS:
        raise ValueError(f'gelu: approximate is {approximate!r}, and must be "none" or "tanh"')
    return _apply(_GELUS[approximate], x)


def swiglu(gate: ArrayLike, up: ArrayLike) -> ROCArray:
    """silu(gate) * up, rounded once. The two broadcast together."""
    gate, up = float_arrays("swiglu", gate=gate, up=up)
    require_one_dtype("swiglu", gate=gate, up=up)
    shape = common_shape("swiglu", [gate, up])
    return evaluation.compute("swiglu", gate.device, Term(_SWIGLU, gate.dtype, (gate, up)), shape)


def _apply(formula: Formula, given: ArrayLike, **numbers: float) -> ROCArray:
    operation = formula.name
    (x,) = float_arrays(operation, x=given)
    wide = dtypes.widened(x.dtype)
    scalars = [Scalar(real_number(operation, *each), wide) for each in numbers.items()]
    return evaluation.compute(operation, x.device, Term(formula, x.dtype, (x, *scalars)), x.shape)
