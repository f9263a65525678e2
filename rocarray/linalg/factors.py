"""The direct factorizations, Cholesky, LU and QR, and what is computed from them.

What rests on LU is NaN throughout for a matrix that holds NaN or infinity.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, overload

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions.arguments import as_arrays, as_integer
from rocarray.functions.creation import full
from rocarray.functions.matmul import matmul
from rocarray.functions.ordering import arranged, compute_like
from rocarray.ir import dtypes
from rocarray.ir.order import stack_order
from rocarray.linalg.factor_primitives import CHOLESKY, DET, INV, QR, RAW_QR, SLOGDET, SOLVE
from rocarray.linalg.matrices import Matrices, as_matrices, result_dtype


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
    out: ROCArray = bind(CHOLESKY, (x,), "cholesky", bool(upper))
    return out


def solve(x1: ArrayLike, x2: ArrayLike, /) -> ROCArray:
    """X with x1 @ X = x2. x2 is one vector of shape (M,), or matrices (..., M, K) that broadcast.

    A large matrix of x1 is factored once, however many right-hand sides it is broadcast over.
    It waits for the device, and raises LinAlgError if a matrix is exactly singular.
    """
    left, right = as_arrays("solve", x1, x2)
    a = as_matrices("solve", left, square=True)
    b = right[:, None] if right.ndim == 1 else right
    n = a.shape[-1]
    if b.ndim < 2 or b.shape[-2] != n:
        raise ValueError(
            f"solve: for x1 of shape {a.shape}, x2 must have shape ({n},) or (..., {n}, K), not "
            f"{right.shape}; pass a stack of vectors as x2[..., None]"
        )
    if not b.shape[-1]:  # with no right-hand side, a singular matrix still raises
        bind(INV.named("solve"), (a,), "solve")
    out: ROCArray = bind(SOLVE, (a, b), "solve")
    return out[..., 0] if right.ndim == 1 else out


def inv(x: ArrayLike, /) -> ROCArray:
    """The inverse. It waits for the device, and raises LinAlgError if one is exactly singular."""
    x = as_matrices("inv", x, square=True)
    out: ROCArray = bind(INV, (x,), "inv")
    return out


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
        dtype = result_dtype(x)
        wide = x.astype(dtypes.widened(dtype), copy=False)
        base = bind(INV.named("matrix_power"), (wide,), "matrix_power")
    else:
        base, dtype = x.astype(dtypes.widened(x.dtype), copy=False), x.dtype
    power = base
    for bit in f"{abs(exponent):b}"[1:]:
        power = matmul(power, power)
        if bit == "1":
            power = matmul(power, base)
    return arranged("matrix_power", power, stack_order(x.shape[:-2], 2, x._layout), dtype)


def det(x: ArrayLike, /) -> ROCArray:
    """The determinant. `slogdet` serves where this overflows or underflows."""
    x = as_matrices("det", x, square=True)
    if not x.size:
        return full(x.shape[:-2], 1, dtype=result_dtype(x), device=x.device)
    out: ROCArray = bind(DET, (x,), "det")
    return out


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The determinant's sign and the logarithm of its magnitude: 0 and -inf if it is zero."""
    x = as_matrices("slogdet", x, square=True)
    dtype = result_dtype(x)
    real = dtypes.real_of(dtype)
    if not x.size:
        ones = full(x.shape[:-2], 1, dtype=dtype, device=x.device)
        return SlogdetResult(ones, full(ones.shape, 0, dtype=real, device=x.device))
    return SlogdetResult(*bind(SLOGDET, (x,), "slogdet"))


@overload
def qr(x: ArrayLike, /, mode: Literal["reduced", "complete"] = ...) -> QRResult: ...
@overload
def qr(x: ArrayLike, /, mode: Literal["r"]) -> ROCArray: ...
@overload
def qr(x: ArrayLike, /, mode: Literal["raw"]) -> tuple[ROCArray, ROCArray]: ...
def qr(x: ArrayLike, /, mode: str = "reduced") -> QRResult | ROCArray | tuple[ROCArray, ...]:
    """Q with orthonormal columns and an upper triangular R, with Q @ R = x.

    For x of (..., M, N), Q has min(M, N) columns if `mode` is "reduced" and M if "complete".
    "r" gives just the reduced R. "raw" gives what LAPACK's geqrf leaves, transposed, and its tau.
    """
    x = as_matrices("qr", x)
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete', 'r' or 'raw', not {mode!r}")
    if mode == "r":
        return qr(x).R
    a, dtype, (m, n) = Matrices.of("qr", x), result_dtype(x), x.shape[-2:]
    columns = m if mode == "complete" else min(m, n)
    if mode == "raw":
        if not x.size:
            return a.new(n, m, dtype=dtype), a.new(columns, dtype=dtype)
        return tuple(bind(RAW_QR, (x,), "qr"))
    if not x.size:
        q = a._replace(shape=(*a.batch, m, columns)).identity().by_rows()
        return QRResult(q.astype(dtype, copy=False), a.new(columns, n, dtype=dtype))
    return QRResult(*bind(QR, (x,), "qr", columns))
