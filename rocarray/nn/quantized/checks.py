"""What the functions that quantize have in common: the checks of their inputs."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.functions import reductions
from rocarray.functions.elementwise import isfinite

#: Why no gradient reaches a quantized weight.
FROZEN = "a quantized weight has no gradient; train a dense one, or an adapter beside it"


def dense_and_aligned(operation: str, x: ROCArray) -> ROCArray:
    """x, or a copy, that kernels can read in vectors."""
    evaluation.evaluate(x)
    return x if x._layout.contiguous and x._layout.aligned else evaluation.copy(x, operation)


def all_finite(scales: ROCArray) -> bool:
    """It waits for the device. A kernel that meets NaN or infinity leaves it in a scale."""
    return bool(reductions.all(isfinite(scales)))


def refuse_values(operation: str, name: str, x: ROCArray, otherwise: str) -> NoReturn:
    """Name the first element that is not finite. If all are, `otherwise` is the cause."""
    index = np.unravel_index(int(reductions.argmax(~isfinite(x))), x.shape)
    if np.isfinite(value := float(x[index])):
        raise ValueError(f"{operation}: {name} {otherwise}")
    raise ValueError(
        f"{operation}: {name} of shape {x.shape} holds {value} at {tuple(map(int, index))}; "
        "only finite values can be quantized"
    )
