"""What many steps of a recursive filter, with no input, do to its state.

This is design on the coefficients alone. Squaring a narrow filter's matrix cancels dozens of
digits, so it is done in decimals of a hundred.
"""

from __future__ import annotations

import decimal
import functools
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType

#: For each section, b[0], ..., b[order] and a[1], ..., a[order], where a[0] is 1.
Sections: TypeAlias = tuple[tuple[complex, ...], ...]
Host: TypeAlias = npt.NDArray[Any]

_CONTEXT = decimal.Context(prec=100, Emin=-999, traps=[])
_exact: Any = np.frompyfunc(decimal.Decimal.from_float, 1, 1)


def _one_step(sections: Sections, is_complex: bool) -> Host:
    """A complex state counts as two real ones, and a complex coefficient as a 2 by 2 matrix."""
    order, parts = len(sections[0]) // 2, 1 + is_complex

    def times(number: complex, value: Host) -> Host:
        matrix = np.array([[number.real, -number.imag], [number.imag, number.real]], np.float64)
        product: Host = _exact(matrix[:parts, :parts]) @ value
        return product

    size = len(sections) * order * parts
    states = _exact(np.eye(size)).reshape(len(sections), order, parts, size)
    x = states[0, 0] * 0
    for section, state in zip(sections, states, strict=True):
        y = times(section[0], x) + state[0]
        for j in range(1, order + 1):
            later = state[j] if j < order else 0
            state[j - 1] = times(section[j], x) - times(section[order + j], y) + later
        x = y
    found: Host = states.reshape(size, size)
    return found


@functools.lru_cache(maxsize=128)
def powers(sections: Sections, dtype: DType, span: int, count: int) -> Host | None:
    """The matrices of `span` steps, a power of two, and of twice as many, and so on.

    Each entry is a pair of reals, whose sum it is. None if one is too large for the dtype.
    """
    real, found = dtypes.real_of(dtype), []
    with decimal.localcontext(_CONTEXT), np.errstate(all="ignore"):
        matrix = _one_step(sections, real != dtype)
        for doublings in range(1, span.bit_length() + count - 1):
            matrix = matrix @ matrix if matrix.any() else matrix
            if 1 << doublings >= span:
                high = matrix.astype(np.float64).astype(real)
                if not np.isfinite(high).all():
                    return None
                low = (matrix - _exact(high.astype(np.float64))).astype(np.float64)
                found.append(np.stack([high, low.astype(real)], axis=-1))
    return np.stack(found)
