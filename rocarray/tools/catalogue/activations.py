"""Cases for the activations."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from rocarray.tools.case import Case, Data


def _activations(xp: Any, x: Any) -> Any:
    nn = xp.nn
    return nn.swiglu(nn.gelu(x), nn.elu(x)) + nn.sigmoid(nn.gelu(x, "tanh"))


def _activations_reference(np: Any, x: Any) -> Any:
    gelu = x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2
    approximate = x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    elu = np.where(x > 0, x, np.expm1(x))
    return gelu / (1 + np.exp(-gelu)) * elu + 1 / (1 + np.exp(-approximate))


def cases() -> Iterator[Case]:
    yield Case("activations", (Data((300,)),), _activations, _activations_reference, 16, fused=True)
