"""A few eigenvalues or singular values, by Lanczos's method with thick restarts (Wu and Simon)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_axes, as_integer
from rocarray.ir import dtypes
from rocarray.scipy.lacking import lacking
from rocarray.scipy.sparse.linalg.operators import (
    LinearOperator,
    for_many_products,
    length,
    start_vector,
    working_dtype,
)
from rocarray.scipy.sparse.linalg.systems import orthogonalized
from rocarray.scipy.sparse.sources import generator_of, own

#: For each `which`, a key by which the wanted values come first. They arrive in ascending order.
_KEYS: dict[str, Callable[[Any], Any]] = {
    "LM": lambda values: -abs(values),
    "SM": abs,
    "LA": np.negative,
    "SA": np.positive,
    "BE": lambda values: np.minimum(np.arange(len(values)) + 0.5, np.arange(len(values))[::-1]),
}


class ArpackNoConvergence(RuntimeError):
    """`eigsh` or `svds` has run out of restarts. It holds the pairs that had converged."""

    def __init__(self, msg: str, eigenvalues: ROCArray, eigenvectors: ROCArray) -> None:
        super().__init__(msg)
        self.eigenvalues, self.eigenvectors = eigenvalues, eigenvectors


def _lanczos(
    name: str,
    A: LinearOperator,
    k: int,
    which: str,
    start: ROCArray,
    ncv: int | None,
    maxiter: int | None,
    tol: float,
    rng: Any,
) -> tuple[ROCArray, ROCArray]:
    """The eigenvalues in ascending order, and their vectors as columns."""
    n, dtype, real = start.size, start.dtype, dtypes.real_of(start.dtype)
    size, limit = (
        min(n, max(2 * k + 1, 20) if ncv is None else ncv),
        10 * n if maxiter is None else maxiter,
    )
    size, limit = as_integer(name, "ncv", size), as_integer(name, "maxiter", limit)
    if not k < size or limit < 1:
        raise ValueError(
            f"{name}: ncv must be above k={k}, and maxiter above 0; they are {ncv} and {maxiter}"
        )
    if not length(start) > 0:
        raise ValueError(f"{name}: v0 must be finite, and not all zeros")
    eps, basis = float(xp.finfo(dtype).eps), xp.empty_like(start, shape=(size + 1, n))
    basis[0], projected, kept = (
        start / length(start),
        np.zeros((size, size), complex if dtype.kind == "c" else float),
        0,
    )
    for _ in range(limit):
        for j in range(kept, size):
            w, column = orthogonalized(A.matvec(basis[j]).astype(dtype, copy=False), basis[: j + 1])
            if not np.isfinite(column).all():
                raise ValueError(f"{name}: a product with the matrix holds NaN or infinity")
            projected[: j + 1, j], rest = column[:-1], float(abs(column[-1]))
            if rest <= eps * np.linalg.norm(column):  # the space is invariant, so go on elsewhere
                fresh = rng.standard_normal(n).astype(dtype)
                w, rest = orthogonalized(fresh, basis[: j + 1])[0], 0.0
            basis[j + 1] = w / (rest or length(w) or 1)
        values, turn = np.linalg.eigh(projected, "U")
        order = np.argsort(_KEYS[which](values), kind="stable")
        # No residual can fall below the rounding of the products.
        bounds = np.maximum(tol * abs(values), eps * abs(values).max())
        is_found = (rest * abs(turn[-1]) <= bounds)[order[:k]]
        found = np.sort(order[:k][is_found])
        if len(found) == k:
            break
        kept = k + (size - k) // 2
        basis[:kept], basis[kept] = (
            turn[:, order[:kept]].T.astype(dtype) @ basis[:size],
            basis[size],
        )
        projected[...] = 0
        projected[range(kept), range(kept)] = values[order[:kept]]
    else:
        vectors = basis[xp.asarray(np.flatnonzero(is_found), device=start.device)].T
        message = f"{name}: no convergence in {limit} restarts, with {len(found)} of {k} found"
        raise ArpackNoConvergence(
            message, xp.asarray(values[order[:k][is_found]], real, device=start.device), vectors
        )
    return xp.asarray(values[found], real, device=start.device), (
        turn[:, found].T.astype(dtype) @ basis[:size]
    ).T


def _solved(
    name: str,
    A: LinearOperator,
    near: Any,
    k: int,
    which: str,
    v0: Any,
    rng: Any,
    ncv: int | None,
    maxiter: int | None,
    tol: float,
) -> tuple[ROCArray, ROCArray]:
    """`near` is an array or a matrix on the device to work on, or None."""
    device = getattr(near if v0 is None or near is not None else v0, "device", None)
    with device if isinstance(device, xp.Device) else xp.Device():
        rng, n = generator_of(0 if rng is None else rng), A.shape[0]  # unseeded, it still repeats
        start = rng.standard_normal(n) if v0 is None else start_vector(name, "v0", v0, A, n)
        return _lanczos(
            name, A, k, which, start.astype(working_dtype(A.dtype)), ncv, maxiter, tol, rng
        )


def eigsh(
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: float | None = None,
    which: str = "LM",
    v0: Any = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: Any = None,
    OPinv: Any = None,
    mode: str = "normal",
    rng: Any = None,
) -> Any:
    """k eigenvalues of a Hermitian matrix in ascending order, and their vectors as columns.

    `which` is LM or SM by magnitude, LA or SA by value, or BE for both ends. For the values near
    `sigma`, pass `OPinv`, the inverse of A - sigma I. As with ARPACK, a copy of a multiple
    eigenvalue can be missed if `tol` is large.
    """
    if M is not None or Minv is not None or mode != "normal":
        raise lacking("eigsh", "a generalized problem")
    if sigma is not None and OPinv is None:
        raise lacking("eigsh", "sigma without OPinv, which takes a sparse factorization,")
    A = for_many_products(A)
    if (
        A.shape[0] != A.shape[1]
        or not 0 < k < A.shape[0]
        or which not in _KEYS
        or (sigma is None and OPinv is not None)
    ):
        raise ValueError(
            f"eigsh: it takes a square matrix, k from 1 to below its size, which among "
            f"{', '.join(_KEYS)}, and OPinv only with sigma; it got "
            f"shape {A.shape}, k={k} and {which!r}"
        )
    op = A if sigma is None else for_many_products(OPinv)
    values, vectors = _solved("eigsh", op, A.A, k, which, v0, rng, ncv, maxiter, tol)
    if sigma is not None:
        order = xp.argsort(values := sigma + 1 / values)
        values, vectors = values[order], vectors[:, order]
    return (values, vectors) if return_eigenvectors else values


def svds(
    A: Any,
    k: int = 6,
    ncv: int | None = None,
    tol: float = 0,
    which: str = "LM",
    v0: Any = None,
    maxiter: int | None = None,
    return_singular_vectors: bool | str = True,
    solver: str = "arpack",
    rng: Any = None,
    options: None = None,
    *,
    random_state: Any = None,
) -> Any:
    """U, the k largest or smallest singular values in ascending order, and Vh."""
    if solver != "arpack" or options is not None:
        raise lacking("svds", f"the solver {solver!r} or its options")
    A = for_many_products(A if hasattr(A, "shape") else xp.asarray(A))
    if (
        int(k) != k
        or not 0 < k < min(A.shape)
        or which not in ("LM", "SM")
        or not 0 <= tol < math.inf
    ):
        raise ValueError(
            f"svds: it takes a whole k from 1 to below min{A.shape}, which 'LM' or 'SM', and a tol "
            f"that is not negative; it got {k}, {which!r} and {tol}"
        )
    if return_singular_vectors not in (True, False, "u", "vh"):
        raise ValueError(
            f"svds: return_singular_vectors is a bool, 'u' or 'vh', not {return_singular_vectors!r}"
        )
    is_tall = A.shape[0] >= A.shape[1]
    tall, rng = A if is_tall else A.H, random_state if rng is None else rng
    _, right = _solved("svds", tall.H @ tall, A.A, int(k), which, v0, rng, ncv, maxiter, tol**2)
    left, values, turn = xp.linalg.svd(tall.matmat(right), full_matrices=False)
    left, values, right = left[:, ::-1], values[::-1], (right @ turn.conj().T)[:, ::-1]
    u, v = (left, right) if is_tall else (right, left)
    if not return_singular_vectors:
        return values
    return (
        None if return_singular_vectors == "vh" else u,
        values,
        None if return_singular_vectors == "u" else v.conj().T,
    )


def norm(x: Any, ord: Any = None, axis: Any = None) -> ROCArray:
    """A sparse matrix's norm; or along one axis, the norms of its vectors."""
    x = own(x, None, True)
    axes, sizes = as_axes("norm", axis, x.ndim), abs(x.astype(dtypes.inexact(x.dtype), copy=False))
    if len(axes) == 2:
        if ord == 2:
            return (
                xp.max(svds(x, 1, return_singular_vectors=False)) if min(x.shape) > 1 else norm(x)
            )
        if ord in (1, -1, math.inf, -math.inf):
            sums = sizes.sum(axes[abs(ord) != 1])
            return sums.max() if ord > 0 else sums.min()
        if ord not in (None, "f", "fro"):
            raise lacking("norm", f"the matrix norm {ord!r}")
        ord = 2
    if isinstance(ord, str):
        raise ValueError(f"norm: ord={ord!r} is for matrices; a vector's is a number")
    if ord in (math.inf, -math.inf):
        found = sizes.max(axes) if ord > 0 else sizes.min(axes)
        return xp.asarray(found if x.ndim == 1 else found.toarray())[()]
    total: ROCArray = (
        (sizes != 0).sum(axes) if ord == 0 else sizes.power(ord or 2).sum(axes) ** (1 / (ord or 2))
    )
    return total
