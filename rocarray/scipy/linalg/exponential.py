"""`expm`: Al-Mohy and Higham's scaling and squaring, with the Padé approximant of degree 13."""

from __future__ import annotations

import math
from typing import Any

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_array
from rocarray.ir import dtypes
from rocarray.linalg.matrices import as_matrices, result_dtype
from rocarray.runtime import tracing

_DEGREE = 13
_COEFFICIENTS = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]
#: Up to this size the approximant is exact in double precision.
_REACH = 4.25
#: The leading coefficient of its backward error.
_ERROR = math.factorial(13) ** 2 / (math.factorial(26) * math.factorial(27))


def _norm(x: ROCArray) -> ROCArray:
    return abs(x).sum(-2, keepdims=True).max(-1, keepdims=True)


def _halvings(a: ROCArray) -> ROCArray:
    """For each matrix. The norms of its powers can be far below its own, and then fewer suffice."""
    size = _norm(a)
    unit = a / xp.where(size > 0, size, 1)
    second = unit @ unit
    fourth = second @ second
    sixth = fourth @ second
    six, eight, ten = (
        _norm(x) ** (1 / n) for x, n in ((sixth, 6), (fourth @ fourth, 8), (fourth @ sixth, 10))
    )
    spread = size * xp.maximum(eight, xp.minimum(six, ten))
    # Powers that are small only by cancellation would lose digits in the approximant.
    sums, magnitudes = xp.ones_like(unit.real[..., :1, :]), abs(unit)
    for _ in range(2 * _DEGREE + 1):
        sums = sums @ magnitudes
    excess = math.log2(_ERROR / float(xp.finfo(a.dtype).eps) * 2) + xp.log2(
        sums.max(-1, keepdims=True)
    )
    needed = xp.maximum(xp.log2(spread / _REACH), xp.log2(size) + excess / (2 * _DEGREE))
    return xp.where(xp.isfinite(needed), xp.ceil(needed).clip(0), 0)


def expm(A: Any) -> ROCArray:
    """The exponential of each matrix. It waits for the device, to learn how often to square."""
    given = as_array("expm", A)
    given = as_matrices(
        "expm", given.reshape(1, 1) if given.size == 1 and given.ndim < 2 else given, square=True
    )
    a = given.astype(dtypes.widened(result_dtype(given)))
    if not a.size:
        return a
    halvings, b = _halvings(xp.stop_gradient(a)), _COEFFICIENTS
    one, a = xp.eye(a.shape[-1], dtype=a.dtype, device=a.device), a * xp.exp2(-halvings)
    a2 = a @ a
    a4 = a2 @ a2
    a6 = a4 @ a2
    even, odd = (
        a6 @ (c[6] * a6 + c[5] * a4 + c[4] * a2) + (c[3] * a6 + c[2] * a4 + c[1] * a2 + c[0] * one)
        for c in (b[::2], b[1::2])
    )
    odd = a @ odd
    found = one + xp.linalg.solve(even - odd, 2 * odd)
    # A triangular matrix's diagonal is known exactly at every step, and squaring would spoil it.
    is_triangular = ~(xp.triu(a, 1).any((-2, -1)) & xp.tril(a, -1).any((-2, -1)))
    is_known = (one != 0) & is_triangular[..., None, None] & (not tracing.is_followed(a))
    for step in range(int(halvings.max())):
        a = 2 * a
        found = xp.where(step < halvings, xp.where(is_known, xp.exp(a), found @ found), found)
    return found
