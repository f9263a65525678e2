"""A few eigenvalues or singular values, and norms."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import rocarray as xp
from rocarray.core.array import ROCArray
from rocarray.functions.arguments import as_axes, as_integer
from rocarray.ir import dtypes
from rocarray.scipy.lacking import lacking
from rocarray.scipy.sparse.linalg.lanczos import KEYS, Search
from rocarray.scipy.sparse.linalg.operators import (
    LinearOperator,
    for_many_products,
    length,
    matrix_of,
    start_vector,
    working_dtype,
)
from rocarray.scipy.sparse.sources import generator_of, own


class ArpackNoConvergence(RuntimeError):
    """`eigsh` or `svds` has run out of restarts. It holds the pairs that had converged."""

    def __init__(self, msg: str, eigenvalues: ROCArray, eigenvectors: ROCArray) -> None:
        super().__init__(msg)
        self.eigenvalues, self.eigenvectors = eigenvalues, eigenvectors


def _unit(x: ROCArray) -> float:
    """A power of two near x's largest element. Dividing by it keeps squares in range."""
    return 2.0 ** math.frexp(float(abs(x).max()))[1]


def _solved(
    name: str,
    factors: Sequence[LinearOperator],
    near: Any,
    k: int,
    which: str,
    v0: Any,
    rng: Any,
    ncv: int | None,
    maxiter: int | None,
    tol: float,
) -> tuple[ROCArray, ROCArray]:
    """For these operators applied in turn: k ascending eigenvalues, and their vectors as columns.

    `near` is a matrix on the device to work on, or None.
    """
    device, n = getattr(v0 if near is None else near, "device", None), factors[0].shape[1]
    size = as_integer(name, "ncv", max(2 * k + 1, 20) if ncv is None else ncv)
    restarts = as_integer(name, "maxiter", 10 * n if maxiter is None else maxiter)
    if size <= k or restarts < 1:
        raise ValueError(
            f"{name}: ncv must be above k={k}, and maxiter above 0; they are {ncv} and {maxiter}"
        )
    with device if isinstance(device, xp.Device) else xp.Device():
        rng = generator_of(0 if rng is None else rng)  # unseeded, it still repeats
        probe = rng.standard_normal(n).astype(dtype := working_dtype(factors[0].dtype))
        start = probe if v0 is None else start_vector(name, "v0", v0, factors[-1], n).astype(dtype)
        if not 0 < length(start := start / _unit(start)) < math.inf:
            raise ValueError(f"{name}: v0 must be finite, and not all zeros")
        unit = _unit(factors[0].matvec(probe))

        def product(x: ROCArray) -> ROCArray:
            return functools.reduce(lambda y, factor: factor.matvec(y) / unit, factors, x)

        search = Search(name, product, start, rng, size, restarts, tol)
        ends = {"SA": k // 2, "LA": k - k // 2} if which == "BE" else {which: k}
        is_whole = all(search.find(KEYS[end], count) for end, count in ends.items() if count)
        order = np.argsort(search.values)
        if which == "BE":
            chosen = np.delete(order, np.s_[ends["SA"] : max(len(order) - ends["LA"], 0)])
        else:
            chosen = order[np.sort(np.argsort(KEYS[which](search.values[order]))[:k])]
        values = xp.asarray(search.values[chosen] * unit ** len(factors), dtypes.real_of(dtype))
        vectors = search.vectors[chosen].T
    if not is_whole:
        raise ArpackNoConvergence(
            f"{name}: no convergence in {restarts} restarts; raise maxiter or ncv", values, vectors
        )
    return values, vectors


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
    `sigma`, pass `OPinv`, the inverse of A - sigma I. As in SciPy, without vectors or `sigma` the
    value that best fits `which` comes last.
    """
    if M is not None or Minv is not None or mode != "normal":
        raise lacking("eigsh", "a generalized problem")
    if sigma is not None and OPinv is None:
        raise lacking("eigsh", "sigma without OPinv, which takes a sparse factorization,")
    A = for_many_products(A)
    if (
        A.shape[0] != A.shape[1]
        or not 0 < k < A.shape[0]
        or which not in (*KEYS, "BE")
        or (sigma is None and OPinv is not None)
    ):
        raise ValueError(
            f"eigsh: it takes a square matrix, k from 1 to below its size, which among "
            f"{', '.join(KEYS)}, BE, and OPinv only with sigma; it got "
            f"shape {A.shape}, k={k} and {which!r}"
        )
    op = A if sigma is None else for_many_products(OPinv)
    values, vectors = _solved("eigsh", [op], matrix_of(A), k, which, v0, rng, ncv, maxiter, tol)
    if sigma is not None:
        order = xp.argsort(values := sigma + 1 / values)
        values, vectors = values[order], vectors[:, order]
    elif not return_eigenvectors and which in KEYS:
        values = values[xp.argsort(-KEYS[which](values))]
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
    _, right = _solved(
        "svds", [tall, tall.H], matrix_of(A), int(k), which, v0, rng, ncv, maxiter, tol**2
    )
    right = right[:, ::-1]  # with the largest first, the small values keep their digits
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
            return xp.max(sums) if ord > 0 else xp.min(sums)
        if ord in (-2, "nuc"):
            raise lacking("norm", f"the matrix norm {ord!r}")
        if ord not in (None, "f", "fro"):
            raise ValueError(f"norm: a matrix's ord is 'fro', 1, -1, 2, inf or -inf, not {ord!r}")
        ord = 2
    if isinstance(ord, str):
        raise ValueError(f"norm: ord={ord!r} is for matrices; a vector's is a number")
    if ord in (math.inf, -math.inf):
        found = sizes.max(axes) if ord > 0 else sizes.min(axes)
        extreme: ROCArray = found if x.ndim == 1 else found.toarray()
        return extreme
    total: ROCArray = (
        (sizes != 0).sum(axes) if ord == 0 else sizes.power(ord or 2).sum(axes) ** (1 / (ord or 2))
    )
    return total
