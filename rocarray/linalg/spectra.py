"""Eigenvalues and singular values, and what is computed from them.

These iterate, so each waits for the device, and raises LinAlgError for a matrix that holds NaN or
infinity or on which the iteration fails.
"""

from __future__ import annotations

import functools
import numbers
from typing import Literal, NamedTuple, overload

from numpy.linalg import LinAlgError

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.core.terms import Scalar, Value, cast
from rocarray.functions.arguments import as_array, as_arrays
from rocarray.functions.creation import zeros
from rocarray.functions.matmul import matmul
from rocarray.functions.ordering import compute_in
from rocarray.functions.reductions import count_nonzero
from rocarray.functions.trees import select, term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import broadcasts_to
from rocarray.ir.order import stack_order
from rocarray.linalg.matrices import (
    Matrices,
    as_matrices,
    over,
    result_dtype,
    times,
    unit,
)
from rocarray.linalg.spectral_primitives import EIG, EIGH, SVD, scaled_svd
from rocarray.runtime import tracing
from rocarray.transforms.custom_gradients import custom_vjp


class EigResult(NamedTuple):
    eigenvalues: ROCArray
    eigenvectors: ROCArray


class EighResult(NamedTuple):
    eigenvalues: ROCArray
    eigenvectors: ROCArray


class SVDResult(NamedTuple):
    U: ROCArray
    S: ROCArray
    Vh: ROCArray


def _eigh(operation: str, given: ArrayLike, half: str, *, vectors: bool) -> tuple[ROCArray, ...]:
    x = as_matrices(operation, given, square=True)
    if half not in ("L", "U"):
        raise ValueError(f"{operation}: UPLO must be 'L' or 'U', not {half!r}")
    if half == "U":
        x = x.mT.conj() if dtypes.kind(x.dtype) == "c" else x.mT
    if not x.size:
        a, dtype, n = Matrices.of(operation, x), result_dtype(x), x.shape[-1]
        return a.new(n, dtype=dtypes.real_of(dtype)), a.new(n, n, dtype=dtype)
    return tuple(bind(EIGH.named(operation), (x,), operation, vectors))


def eigh(x: ArrayLike, /, UPLO: Literal["L", "U"] = "L") -> EighResult:
    """A Hermitian matrix's rising eigenvalues, and its eigenvectors as columns.

    Only the lower triangle is read, or for `UPLO="U"` the upper.
    """
    return EighResult(*_eigh("eigh", x, UPLO, vectors=True))


def eigvalsh(x: ArrayLike, /, UPLO: Literal["L", "U"] = "L") -> ROCArray:
    """A Hermitian matrix's rising eigenvalues, from one triangle as in `eigh`."""
    return _eigh("eigvalsh", x, UPLO, vectors=False)[0]


def _eig(operation: str, given: ArrayLike, *, vectors: bool) -> list[ROCArray]:
    x = as_matrices(operation, given, square=True)
    a, n = Matrices.of(operation, x), x.shape[-1]
    if not x.size:
        dtype = dtypes.complex_of(a.dtype)
        return [a.new(n, dtype=dtype), a.new(n, n, dtype=dtype)]
    return list(bind(EIG.named(operation), (x,), operation, vectors))


def eig(x: ArrayLike, /) -> EigResult:
    """The eigenvalues, in no order, and eigenvectors of length 1 as columns. Both are complex.

    Where the GPU's solver lacks this, it is computed on the host, which `profile()` shows.
    """
    return EigResult(*_eig("eig", x, vectors=True))


def eigvals(x: ArrayLike, /) -> ROCArray:
    """The eigenvalues, complex and in no order. Like `eig`, it may be computed on the host."""
    return _eig("eigvals", x, vectors=False)[0]


def _matrices(operation: str, given: ArrayLike, hermitian: bool) -> ROCArray:
    """The matrices; or if `hermitian`, those that their lower triangles stand for."""
    x = as_matrices(operation, given, square=hermitian)
    if not hermitian:
        return x
    a = Matrices.of(operation, x).real_diagonal()
    mirrored = term("conj", Matrices.of(operation, x.mT).value)
    is_lower = a._replace(value=Scalar(True, dtypes.bool_)).triangle(upper=False).value
    return a._replace(value=cast(select(is_lower, a.value, mirrored), result_dtype(x))).by_rows()


@overload
def svd(
    x: ArrayLike,
    /,
    full_matrices: bool = ...,
    compute_uv: Literal[True] = ...,
    hermitian: bool = ...,
) -> SVDResult: ...
@overload
def svd(
    x: ArrayLike, /, full_matrices: bool = ..., *, compute_uv: Literal[False], hermitian: bool = ...
) -> ROCArray: ...
def svd(
    x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | ROCArray:
    """U, the falling singular values S, and Vh, with U @ diag(S) @ Vh = x.

    U and Vh are square if `full_matrices`, and otherwise have one vector for each value.
    Without `compute_uv`, just S. If `hermitian`, only the lower triangle is read.
    """
    x = _matrices("svd", x, hermitian)
    if not compute_uv:
        return svdvals(x)
    dtype, (m, n) = result_dtype(x), x.shape[-2:]
    if not x.size:
        a, k = Matrices("svd", x.device, cast(x, dtype), x.shape), min(m, n)
        sizes = ((m, m), (n, n)) if full_matrices else ((m, k), (k, n))
        u, vh = (a._replace(shape=(*a.batch, *each)).identity().by_rows() for each in sizes)
        return SVDResult(u, a.new(k, dtype=dtypes.real_of(dtype)), vh)
    values, u, vh = bind(SVD, (x,), "svd", max(m, n) if full_matrices else min(m, n))
    return SVDResult(u, values, vh)


def singular_values(operation: str, x: ROCArray, dtype: DType) -> ROCArray:
    """`svdvals` in the precision of `dtype`, with errors in the name of `operation`."""
    if not x.size:
        shape = (*x.shape[:-2], min(x.shape[-2:]))
        return zeros(shape, dtype=dtypes.real_of(dtype), device=x.device)
    precise = x if dtype == result_dtype(x) else x.astype(dtype)
    values: ROCArray = bind(SVD.named(operation), (precise,), operation, 0)[0]
    return values


def svdvals(x: ArrayLike, /) -> ROCArray:
    """The falling singular values."""
    x = as_matrices("svdvals", x)
    return singular_values("svdvals", x, result_dtype(x))


def _tolerance(operation: str, x: ROCArray, rtol: float | ArrayLike | None) -> Value:
    """`rtol` as a value that broadcasts against x's singular values."""
    real = dtypes.real_of(dtypes.widened(result_dtype(x)))
    if rtol is None:
        return Scalar(max(x.shape[-2:]) * float(dtypes.float_info(real).eps), real)
    if isinstance(rtol, numbers.Real):
        return Scalar(float(rtol), real)
    _, array = as_arrays(operation, x, rtol)
    if dtypes.kind(array.dtype) == "c":
        raise TypeError(f"{operation}: rtol must be real, not {array.dtype}")
    if not broadcasts_to(array.shape, x.shape[:-2]):
        raise ValueError(
            f"{operation}: rtol of shape {array.shape} must broadcast to the batch, {x.shape[:-2]}"
        )
    return cast(array[..., None], real)


def _significant(values: ROCArray, tolerance: Value) -> Value:
    return term("greater", values, term("multiply", values[..., :1], tolerance))


def matrix_rank(
    x: ArrayLike,
    /,
    tol: float | ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: float | ArrayLike | None = None,
) -> ROCArray:
    """How many singular values exceed `rtol` times the largest; by default max(M, N) * eps.

    NumPy's `tol` is a threshold that does not depend on the largest. `hermitian` is as in `svd`.
    As in NumPy, a number or a vector has rank 1 unless it is all zeros.
    """
    x = as_array("matrix_rank", x)
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give tol or rtol, not both")
    if x.ndim < 2:
        return x.any().astype(dtypes.int64)
    x = _matrices("matrix_rank", x, hermitian)
    tolerance = _tolerance("matrix_rank", x, rtol if tol is None else tol)
    if not x.size:
        return zeros(x.shape[:-2], dtype=dtypes.int64, device=x.device)
    largest, values = tracing.untraced(scaled_svd, "matrix_rank", x, 0)
    if tol is None:
        kept = _significant(values, tolerance)
    else:
        kept = term("greater", times(values, unit(largest[..., 0])), tolerance)
    order = stack_order(x.shape[:-2], 1, x._layout)
    return count_nonzero(compute_in("matrix_rank", x.device, kept, values.shape, order), axis=-1)


def pinv(
    x: ArrayLike,
    /,
    rcond: float | ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: float | ArrayLike | None = None,
) -> ROCArray:
    """The pseudo-inverse. Singular values count as zero just as in `matrix_rank`.

    `rcond` is NumPy's name for `rtol`, and `hermitian` is as in `svd`.
    """
    x = _matrices("pinv", x, hermitian)
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: rcond is NumPy's name for rtol; give only one of them")
    out: ROCArray = _pinv(x, _tolerance("pinv", x, rtol if rcond is None else rcond))
    return out


def _pinv_backward(_: Value, kept: tuple[ROCArray, ROCArray], g: ROCArray) -> tuple[ROCArray]:
    """Golub and Pereyra's. Through the singular vectors, equal values would give NaN."""
    (a, p), h = kept, g.mT.conj()
    adjoint = p.mT.conj()
    left, right = h @ p @ adjoint, adjoint @ p @ h
    return (left - a @ (p @ left) + right - right @ p @ a - adjoint @ g @ adjoint,)


@functools.partial(custom_vjp, nondiff_argnums=(1,))
def _pinv(x: ROCArray, tolerance: Value) -> ROCArray:
    dtype = result_dtype(x)
    if not x.size:
        return zeros(x.mT.shape, dtype=dtype, device=x.device)
    largest, values, u, vh = scaled_svd("pinv", x, min(x.shape[-2:]))
    one, zero = Scalar(1, values.dtype), Scalar(0, values.dtype)
    reciprocals = select(_significant(values, tolerance), over(one, values), zero)
    weights = evaluation.compute("pinv", x.device, reciprocals, values.shape)
    weighted = evaluation.compute("pinv", x.device, times(vh, weights[..., None]), vh.shape)
    adjoint = matmul(u, weighted).mT
    value = cast(over(term("conj", adjoint), unit(largest)), dtype)
    return compute_in(
        "pinv", x.device, value, adjoint.shape, stack_order(x.shape[:-2], 2, x._layout)
    )


_pinv.defvjp(lambda x, tolerance: (p := _pinv(x, tolerance), (x, p)), _pinv_backward)


def lstsq(
    a: ArrayLike, b: ArrayLike, /, rcond: float | None = None
) -> tuple[ROCArray, ROCArray, ROCArray, ROCArray]:
    """The shortest x that brings `a @ x` nearest to b, then the residuals, a's rank and its S.

    As in NumPy, it computes in double precision; singular values up to `rcond` times the largest,
    by default max(M, N) * 2**-52, count as zero; and the residuals are each column's sum of
    squares, and are empty unless a is tall and of full rank.
    """
    a, b = as_arrays("lstsq", a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(
            f"lstsq: it takes shapes (M, N) and (M,) or (M, K), not {a.shape} and {b.shape}"
        )
    dtype = result_dtype(a, b)
    real = dtypes.real_of(dtype)
    # In float32, the default cut-off would drop the intercept of an ordinary straight line.
    a, sides = (each.astype(dtypes.promote(dtype, dtypes.float64), copy=False) for each in (a, b))
    sides = sides[:, None] if b.ndim == 1 else sides
    u, values, vh = svd(a, full_matrices=False)
    if rcond is not None and not 0 < rcond < 1:  # LAPACK's way to ask for the machine's precision
        rcond = float(dtypes.float_info(values.dtype).eps)
    kept = _significant(values, _tolerance("lstsq", a, rcond))
    rank = count_nonzero(evaluation.compute("lstsq", a.device, kept, values.shape))
    count = int(rank)
    if tracing.is_followed(a):
        x = matmul(pinv(a, rcond), sides)
    else:
        weights = matmul(u[:, :count].mT, sides.conj()) / values[:count, None]
        x = matmul(vh[:count].mT, weights).conj()
    if count == a.shape[1] < len(a):
        residuals = (abs(sides - matmul(a, x)) ** 2).sum(0).astype(real, copy=False)
    else:
        residuals = zeros(0, real, device=a.device)
    x = x[:, 0] if b.ndim == 1 else x
    return (
        x.astype(dtype, copy=False),
        residuals,
        rank.astype(dtypes.int32),
        values.astype(real, copy=False),
    )
