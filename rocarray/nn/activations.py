"""The activations. Each is one elementwise operation, so it fuses with those around it."""

# Generated from primitives/elementwise/ by `python -m rocarray.tools.stubs`.
# fmt: off

from __future__ import annotations

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import dispatch as _dispatch
from rocarray.nn.floats import real_number as _real_number
from rocarray.primitives.elementwise import OPS as _OPS

__all__ = [
    "elu",
    "leaky_relu",
    "relu",
    "sigmoid",
    "silu",
    "swiglu",
]

_relu = _dispatch.unary(_OPS["relu"])
_leaky_relu = _dispatch.binary(_OPS["leaky_relu"])
_elu = _dispatch.binary(_OPS["elu"])
_sigmoid = _dispatch.unary(_OPS["sigmoid"])
_silu = _dispatch.unary(_OPS["silu"])
_swiglu = _dispatch.binary(_OPS["swiglu"])


def relu(x: ArrayLike) -> ROCArray:
    """x where it is not negative, else 0. NaN stays NaN."""
    return _relu(x)


def leaky_relu(x: ArrayLike, negative_slope: float = 0.01) -> ROCArray:
    """x where it is positive, else x * negative_slope."""
    return _leaky_relu(x, _real_number("leaky_relu", "negative_slope", negative_slope))


def elu(x: ArrayLike, alpha: float = 1.0) -> ROCArray:
    """x where it is positive, else alpha * (exp(x) - 1)."""
    return _elu(x, _real_number("elu", "alpha", alpha))


def sigmoid(x: ArrayLike) -> ROCArray:
    """1 / (1 + exp(-x))."""
    return _sigmoid(x)


def silu(x: ArrayLike) -> ROCArray:
    """x * sigmoid(x)."""
    return _silu(x)


def swiglu(gate: ArrayLike, up: ArrayLike) -> ROCArray:
    """silu(gate) * up, rounded once. The two broadcast together."""
    return _swiglu(gate, up)
