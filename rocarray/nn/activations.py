"""The activations. Each is one elementwise operation, so it fuses with those around it."""

# Generated from primitives/elementwise/ by `python -m rocarray.tools.stubs`.
# fmt: off

from __future__ import annotations

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import dispatch
from rocarray.nn.floats import real_number
from rocarray.primitives.elementwise import OPS

__all__ = [
    "elu",
    "leaky_relu",
    "relu",
    "sigmoid",
    "silu",
    "swiglu",
]

_relu = dispatch.unary(OPS["relu"])
_leaky_relu = dispatch.binary(OPS["leaky_relu"])
_elu = dispatch.binary(OPS["elu"])
_sigmoid = dispatch.unary(OPS["sigmoid"])
_silu = dispatch.unary(OPS["silu"])
_swiglu = dispatch.binary(OPS["swiglu"])


def relu(x: ArrayLike) -> ROCArray:
    """x where it is not negative, else 0. NaN stays NaN."""
    return _relu(x)


def leaky_relu(x: ArrayLike, negative_slope: float = 0.01) -> ROCArray:
    """x where it is positive, else x * negative_slope."""
    return _leaky_relu(x, real_number("leaky_relu", "negative_slope", negative_slope))


def elu(x: ArrayLike, alpha: float = 1.0) -> ROCArray:
    """x where it is positive, else alpha * (exp(x) - 1)."""
    return _elu(x, real_number("elu", "alpha", alpha))


def sigmoid(x: ArrayLike) -> ROCArray:
    """1 / (1 + exp(-x))."""
    return _sigmoid(x)


def silu(x: ArrayLike) -> ROCArray:
    """x * sigmoid(x)."""
    return _silu(x)


def swiglu(gate: ArrayLike, up: ArrayLike) -> ROCArray:
    """silu(gate) * up, rounded once. The two broadcast together."""
    return _swiglu(gate, up)
