"""A sparse matrix times itself."""

from __future__ import annotations

from typing import Any

import rocarray as xp
from rocarray.scipy.sparse.arithmetic import is_number
from rocarray.scipy.sparse.construction import identity
from rocarray.scipy.sparse.sources import own


def matrix_power(A: Any, power: int) -> Any:
    """A @ A @ ..., by repeated squaring."""
    x = own(A)
    if x.shape != x.shape[:1] * 2:
        raise TypeError(f"matrix_power: the matrix must be square, not of shape {x.shape}")
    if not is_number(power) or xp.asnumpy(power).dtype.kind not in "iub" or power < 0:
        raise ValueError(
            f"matrix_power: the power must be an integer from 0 up, not {power}; for a power of "
            "each entry, call A.power(n)"
        )
    if not power:
        with x.device:
            return own(identity(x.shape[0], x.dtype), None, x._is_array)
    if power == 1:
        return x.copy()
    half = matrix_power(x, power // 2)
    return half @ half @ x if power % 2 else half @ half
