"""`lsqr`: Paige and Saunders's method for least squares."""

from __future__ import annotations

import math
from typing import Any

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.scipy.lacking import lacking
from rocarray.scipy.sparse.linalg.operators import (
    for_many_products,
    length,
    start_vector,
    working_dtype,
)

#: Beyond these, a float32 length may have lost its squares.
_LEAST, _MOST = 1e-12, 1e18


def _length(x: ROCArray) -> float:
    if _LEAST < (size := length(x)) < _MOST:
        return size
    largest = float(abs(x).max(initial=0))
    return largest * length(x / largest) if 0 < largest < math.inf else size


def _normalized(x: ROCArray) -> tuple[ROCArray, float]:
    size = _length(x)
    return x / size if size else x, size


def lsqr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float = 1e-6,
    btol: float = 1e-6,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    show: bool = False,
    calc_var: bool = False,
    x0: Any = None,
) -> tuple[ROCArray, int, int, float, float, float, float, float, float, ROCArray]:
    """The x with the least |A x - b|^2 + damp^2 |x - x0|^2.

    As SciPy's, it gives x, istop, itn, r1norm, r2norm, anorm, acond, arnorm, xnorm and var.
    istop is 1 for a solution, 2 for a least-squares one, 3 for `conlim`, 4 to 6 for the same at the
    machine's precision, and 7 for `iter_lim`.
    """
    if show:
        raise lacking("lsqr", "show")
    A = for_many_products(A)
    b = start_vector("lsqr", "b", xp.asarray(b).reshape(-1), A, A.shape[0])
    b = b.astype(working_dtype(A.dtype, b.dtype))
    x = xp.zeros_like(b, shape=A.shape[1])
    variances, size, limit = (
        xp.zeros_like(x.real),
        _length(b),
        2 * x.size if iter_lim is None else iter_lim,
    )
    if x0 is not None:
        x = x + start_vector("lsqr", "x0", x0, A, x.size)
    u, beta = _normalized(b if x0 is None else b - A.matvec(x))
    v, alpha = _normalized(A.rmatvec(u))
    w, rho_bar, phi_bar, step, reason = v, alpha, beta, 0, 0
    residual, slope, damped = beta, alpha * beta, 0.0
    a_squares = d_squares = a_norm = condition = x_norm = 0.0
    # The length of x - x0 comes from a second set of rotations, at no cost on the device.
    right_cosine, right_sine, z, z_squares = -1.0, 0.0, 0.0, 0.0
    while alpha and beta and not reason and step < limit:
        step += 1
        u, beta = _normalized(A.matvec(v) - alpha * u)
        a_squares += alpha**2 + beta**2 + damp**2
        if beta:
            v, alpha = _normalized(A.rmatvec(u) - beta * v)
        joined = math.hypot(rho_bar, damp)
        damped += (damp / joined * phi_bar) ** 2
        phi_bar *= rho_bar / joined
        rho = math.hypot(joined, beta)
        cosine, sine = joined / rho, beta / rho
        theta, rho_bar, phi, phi_bar = (
            sine * alpha,
            -cosine * alpha,
            cosine * phi_bar,
            sine * phi_bar,
        )
        d_squares += (length(w) / rho) ** 2
        if calc_var:
            variances = variances + abs(w / rho) ** 2
        x, w = x + phi / rho * w, v - theta / rho * w

        pivot, rest = -right_cosine * rho, phi - right_sine * rho * z
        x_norm, radius = math.sqrt(z_squares + (rest / pivot) ** 2), math.hypot(pivot, theta)
        right_cosine, right_sine, z = pivot / radius, theta / radius, rest / radius
        z_squares += z**2
        a_norm, condition = math.sqrt(a_squares), math.sqrt(a_squares * d_squares)
        residual, slope = math.sqrt(phi_bar**2 + damped), alpha * abs(sine * phi)
        tests = (
            (residual, btol * size + atol * a_norm * x_norm, size + a_norm * x_norm),
            (slope, atol * a_norm * residual, a_norm * residual),
            (1, condition / conlim if conlim > 0 else 0, condition),
        )
        met = [value <= bound for value, bound, _ in tests] + [
            scale + value <= scale for value, _, scale in tests
        ]
        reason = next((n for n, is_met in enumerate([*met, step >= limit], 1) if is_met), 0)
    square = residual**2 - (damp * x_norm) ** 2
    plain = math.copysign(math.sqrt(abs(square)), square)
    return x, reason, step, plain, residual, a_norm, condition, slope, x_norm, variances
