"""Polynomials as vectors of coefficients, highest power first: to and from roots, and fitting."""

from __future__ import annotations

import warnings
from typing import Any

from numpy.exceptions import RankWarning

from rocarray.core.array import ROCArray
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_array, as_arrays, as_integer
from rocarray.functions.arranging import Values
from rocarray.functions.creation import empty, eye, ones, zeros
from rocarray.functions.editing import trim_zeros
from rocarray.functions.joining import concat
from rocarray.functions.scans import cumprod
from rocarray.functions.sorting import sort
from rocarray.functions.views import broadcast_to
from rocarray.ir import dtypes
from rocarray.linalg import eigvals, inv, lstsq

__all__ = ["poly", "polyfit", "roots", "vander"]


def as_sequence(name: str, given: Any) -> ROCArray:
    x = as_array(name, given)
    if not x.ndim:
        raise TypeError(f"{name}: it takes a sequence, not one number; put that in a list")
    return x


def vander(x: Values, N: int | None = None, increasing: bool = False) -> ROCArray:
    """A column for each power of a vector, from N - 1 down to 0, or upward if `increasing`."""
    x = as_array("vander", x)
    if x.ndim != 1:
        raise ValueError(f"vander: x must be a vector, not of shape {x.shape}")
    count = len(x) if N is None else as_integer("vander", "N", N)
    out = ones((len(x), count), dtypes.promote(x.dtype, dtypes.int64), device=x.device)
    powers = (out if increasing else out[:, ::-1])[:, 1:]
    powers[...] = cumprod(broadcast_to(x[:, None], powers.shape), 1, out.dtype)
    return out


def _eigenvalues(matrix: ROCArray) -> ROCArray:
    """As NumPy's are: found in double precision, and real if the matrix and they all are."""
    dtype = dtypes.widened(dtypes.inexact(matrix.dtype))
    values = eigvals(matrix.astype(dtypes.promote(dtype, dtypes.float64), copy=False))
    if dtypes.kind(dtype) == "c" or reductions.any(values.imag):
        return values.astype(dtypes.complex_of(dtype), copy=False)
    return values.real.astype(dtype)


def roots(p: Values) -> ROCArray:
    """The roots, in no order: the `linalg.eigvals` of the companion matrix. It waits."""
    given = as_sequence("roots", p)
    if given.ndim != 1:
        raise ValueError(f"roots: p must be a vector, not of shape {given.shape}")
    whole = trim_zeros(given, "f")
    inner = trim_zeros(whole, "b").astype(dtypes.inexact(given.dtype), copy=False)
    found = empty(0, device=given.device)
    if inner.size > 1:
        companion = eye(inner.size - 1, k=-1, dtype=inner.dtype, device=given.device)
        companion[0] = -inner[1:] / inner[0]
        found = _eigenvalues(companion)
    return concat([found, zeros(whole.size - inner.size, found.dtype, device=given.device)])


def poly(seq_of_zeros: Values) -> ROCArray | float:
    """The coefficients of the polynomial with these roots, or of a matrix's characteristic one."""
    x = as_sequence("poly", seq_of_zeros)
    if x.ndim == 2 and x.shape[0] == x.shape[1] > 0:
        x = _eigenvalues(x)
    elif x.ndim != 1:
        raise ValueError(f"poly: it takes a vector or a square matrix, not shape {x.shape}")
    if not x.size:
        return 1.0
    dtype = x.dtype if x.dtype.char in "fFD" else dtypes.float64
    out = zeros(x.size + 1, dtype, device=x.device)
    out[0] = 1
    for count, root in enumerate(x, 1):
        out[1 : count + 1] -= root * out[:count]
    is_real = dtypes.kind(dtype) == "c" and reductions.all(sort(x) == sort(x.conj()))
    return out.real.copy() if is_real else out


def polyfit(
    x: Values,
    y: Values,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Values | None = None,
    cov: bool | str = False,
) -> Any:
    """The polynomial of degree `deg` that is nearest y, or each of its columns, by `linalg.lstsq`.

    `w` weighs the residuals. `full` adds their sums of squares, the rank, the singular values and
    `rcond`; or else `cov` adds the covariance of the coefficients, which may be "unscaled".
    """
    points, values, *weights = as_arrays("polyfit", x, y, *([] if w is None else [w]))
    order = int(deg) + 1
    if deg < 0:
        raise ValueError(f"polyfit: deg must be 0 or more, not {deg}")
    shapes = [each.shape for each in (points, values, *weights)]
    if points.ndim != 1 or not points.size or values.ndim > 2 or shapes[1][:1] != shapes[0]:
        raise TypeError(
            f"polyfit: x and y must have shapes (M,) and (M,) or (M, K) with M > 0, not "
            f"{shapes[0]} and {shapes[1]}"
        )
    if weights and shapes[2] != shapes[0]:
        raise TypeError(f"polyfit: w must have x's shape {shapes[0]}, not {shapes[2]}")
    points, values = (
        each.astype(dtypes.widened(dtypes.inexact(each.dtype))) for each in (points, values)
    )
    rcond = len(points) * float(dtypes.float_info(points.dtype).eps) if rcond is None else rcond
    matrix, per_row = vander(points, order), (slice(None), *[None] * (values.ndim - 1))
    for each in weights:
        matrix *= each[:, None]
        values *= each[per_row]
    scale = elementwise.sqrt(reductions.sum(matrix * matrix, 0))
    matrix /= scale
    solution, residuals, rank, singular = lstsq(matrix, values, rcond)
    solution = solution / scale[per_row]
    if full:
        return solution, residuals, rank, singular, rcond
    if rank != order:
        warnings.warn("Polyfit may be poorly conditioned", RankWarning, stacklevel=2)
    if not cov:
        return solution
    if cov != "unscaled" and len(points) <= order:
        raise ValueError(
            f"polyfit: scaling the covariance takes more than {order} points, not {len(points)}; "
            "pass cov='unscaled'"
        )
    spread = inv(matrix.T @ matrix) / (scale[:, None] * scale)
    spread = spread if values.ndim == 1 else spread[..., None]
    return solution, spread if cov == "unscaled" else spread * (residuals / (len(points) - order))
