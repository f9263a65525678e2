"""The direct factorizations, Cholesky, LU and QR, and what is computed from them.

What rests on LU is NaN throughout for a matrix that holds NaN or infinity.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from rocarray.core import storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Scalar, cast
from rocarray.functions.arguments import as_arrays, as_integer
from rocarray.functions.creation import full
from rocarray.functions.matmul import matmul
from rocarray.functions.ordering import compute_in, compute_like
from rocarray.functions.trees import select, term
from rocarray.functions.views import broadcast_to, moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import broadcast_shapes, broadcast_strides, layout_of
from rocarray.ir.order import copy_order, ordered_layout, stack_order, walk_order
from rocarray.linalg.matrices import Matrices, as_matrices, laid_out, result_dtype, times, unit
from rocarray.linalg.routines import routines

_SINGULAR = "is singular; pinv gives a least-squares answer"


class QRResult(NamedTuple):
    Q: ROCArray
    R: ROCArray


class SlogdetResult(NamedTuple):
    sign: ROCArray
    logabsdet: ROCArray


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> ROCArray:
    """L with L @ L^H = x, from x's lower triangle; if `upper`, L^H, from its upper triangle.

    It waits for the device, and raises LinAlgError unless all are finite and positive definite.
    """
    x = as_matrices("cholesky", x, square=True)
    a = Matrices.of("cholesky", x.mT if upper else x)
    if not x.size:
        return a.new(*x.shape[-2:], dtype=result_dtype(x))
    a = a.triangle(upper=False)
    largest = a.largest()  # not every vendor's factorization fails on NaN
    factor, info = routines(a).cholesky()
    rounded = cast(factor.mT if upper else factor, result_dtype(x))
    out = a._replace(value=rounded).triangle(upper=bool(upper)).by_rows()
    a.check(info, "is not positive definite", largest)
    return laid_out("cholesky", out, out.dtype, 2, x)


def solve(x1: ArrayLike, x2: ArrayLike, /) -> ROCArray:
    """X with x1 @ X = x2. x2 is one vector of shape (M,), or matrices (..., M, K) that broadcast.

    Each matrix of x1 is factored once, however many right-hand sides it is broadcast over.
    It waits for the device, and raises LinAlgError if a matrix is exactly singular.
    """
    left, right = as_arrays("solve", x1, x2)
    a = as_matrices("solve", left, square=True)
    b = right[:, None] if right.ndim == 1 else right
    n, dtype = a.shape[-1], result_dtype(a, b)
    if b.ndim < 2 or b.shape[-2] != n:
        raise ValueError(
            f"solve: for x1 of shape {a.shape}, x2 must have shape ({n},) or (..., {n}, K), not "
            f"{right.shape}; pass a stack of vectors as x2[..., None]"
        )
    context = f"solve of {a.shape} and {b.shape}, before the last two axes"
    batch = broadcast_shapes(context, a.shape[:-2], b.shape[:-2])
    out = broadcast_to(b, (*batch, *b.shape[-2:]))
    if out.size:
        out = laid_out(
            "solve", _solve_broadcast(Matrices.of("solve", a, dtype), out), dtype, 2, a, b
        )
    else:
        out = storage.new_array("solve", a.device, dtype, out.shape)
    return out[..., 0] if right.ndim == 1 else out


def _solve_broadcast(a: Matrices, b: ROCArray) -> ROCArray:
    """The batch axes along which `a` repeats become further columns of the right-hand side."""
    rank = b.ndim - 2
    own = (1,) * (rank - len(a.batch)) + a.batch
    shared = [axis for axis in range(rank) if own[axis] == 1]
    inner = range(rank - len(shared), rank)
    largest = a.largest()
    moved = moveaxis(reshape(largest, (*own, 1, 1)), shared, inner)
    given = Matrices.of(a.operation, moveaxis(b.mT, shared, inner), a.dtype)
    columns = given.finite(moved, math.nan).by_rows()
    sides = reshape(columns, (*a.batch, -1, a.shape[-1]), copy=False).mT
    a.check(routines(a.finite(largest, a.identity())).solve(sides), _SINGULAR)
    return moveaxis(columns, inner, shared).mT


def _inverse(a: Matrices) -> ROCArray:
    if 0 in a.shape:
        return a.by_rows()
    largest = a.largest()
    out = a.identity().finite(largest, math.nan).by_rows().mT
    a.check(routines(a.finite(largest, a.identity())).solve(out), _SINGULAR)
    return out


def inv(x: ArrayLike, /) -> ROCArray:
    """The inverse. It waits for the device, and raises LinAlgError if one is exactly singular."""
    x = as_matrices("inv", x, square=True)
    return laid_out("inv", _inverse(Matrices.of("inv", x)), result_dtype(x), 2, x)


def matrix_power(x: ArrayLike, n: int, /) -> ROCArray:
    """x multiplied by itself n times, by repeated squaring; its inverse for a negative n.

    Integers stay integers unless n is negative. As in NumPy, the first power is x itself.
    """
    x = as_matrices("matrix_power", x, square=True)
    exponent = as_integer("matrix_power", "n", n)
    if exponent == 0:
        return compute_like(
            "matrix_power", x, Matrices("matrix_power", x.device, x, x.shape).identity().value
        )
    if exponent == 1:
        return x
    if exponent < 0:
        base, dtype = _inverse(Matrices.of("matrix_power", x)), result_dtype(x)
    else:
        base, dtype = x.astype(dtypes.widened(x.dtype), copy=False), x.dtype
    power = base
    for bit in f"{abs(exponent):b}"[1:]:
        power = matmul(power, power)
        if bit == "1":
            power = matmul(power, base)
    return laid_out("matrix_power", power, dtype, 2, x)


def _where_finite(
    operation: str, x: ROCArray, values: ROCArray, largest: ROCArray, dtype: DType
) -> ROCArray:
    """One value for each matrix of x, as `dtype`; NaN for a matrix that is not finite."""
    chosen = select(term("isfinite", largest[..., 0, 0]), values, Scalar(math.nan, values.dtype))
    order = stack_order(values.shape, 0, x._layout)
    return compute_in(operation, values.device, cast(chosen, dtype), values.shape, order)


def det(x: ArrayLike, /) -> ROCArray:
    """The determinant. `slogdet` serves where this overflows or underflows."""
    x = as_matrices("det", x, square=True)
    if not x.size:
        return full(x.shape[:-2], 1, dtype=result_dtype(x), device=x.device)
    a = Matrices.of("det", x)
    largest = a.largest()
    return _where_finite("det", x, routines(a.finite(largest)).det(), largest, result_dtype(x))


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The determinant's sign and the logarithm of its magnitude: 0 and -inf if it is zero."""
    x = as_matrices("slogdet", x, square=True)
    dtype = result_dtype(x)
    real = dtypes.real_of(dtype)
    if not x.size:
        ones = full(x.shape[:-2], 1, dtype=dtype, device=x.device)
        return SlogdetResult(ones, full(ones.shape, 0, dtype=real, device=x.device))
    a = Matrices.of("slogdet", x)
    largest = a.largest()
    sign, logarithm = routines(a.finite(largest)).slogdet()
    return SlogdetResult(
        _where_finite("slogdet", x, sign, largest, dtype),
        _where_finite("slogdet", x, logarithm, largest, real),
    )


def qr(x: ArrayLike, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Q with orthonormal columns and an upper triangular R, with Q @ R = x.

    For x of (..., M, N), Q has min(M, N) columns if `mode` is "reduced" and M if "complete".
    """
    x = as_matrices("qr", x)
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: mode must be 'reduced' or 'complete', not {mode!r}")
    a, dtype, (m, n) = Matrices.of("qr", x), result_dtype(x), x.shape[-2:]
    columns = m if mode == "complete" else min(m, n)
    if not x.size:
        q = a._replace(shape=(*a.batch, m, columns)).identity().by_rows()
        return QRResult(q.astype(dtype, copy=False), a.new(columns, n, dtype=dtype))
    largest = a.largest()
    q, r = routines(a.scaled(largest)).qr(columns)
    unscaled = a._replace(value=cast(times(r, unit(largest)), dtype), shape=r.shape)
    # NumPy's R is `triu` of a copy of x, which weighs that copy's order against its mask's.
    copied = ordered_layout(dtype, x.shape, copy_order(x._layout))
    steps = tuple(step * (size > 1) for step, size in zip(copied.strides, r.shape, strict=True))
    order = walk_order(x.ndim, [broadcast_strides(layout_of(dtype, r.shape[-2:]), r.shape), steps])
    upper = compute_in("qr", x.device, unscaled.triangle(upper=True).value, r.shape, order)
    return QRResult(laid_out("qr", q, dtype, 2, x), upper)
