"""A tall matrix as orthonormal columns times a small square, from matrix products alone.

Householder's QR passes over the matrix once for each column; this passes over it four times. The
eigenvectors of A^H A turn A into B, whose columns are nearly orthogonal. That is a rotation, so it
loses nothing, however inexact the vectors are. If B^H B, scaled to a unit diagonal, is then near
the identity, its Cholesky factor is well conditioned, and the result as accurate as Householder's.
"""

from __future__ import annotations

from typing import NamedTuple

from rocarray.core.array import ROCArray
from rocarray.functions.creation import eye
from rocarray.ir import dtypes
from rocarray.linalg.factors import cholesky, solve
from rocarray.linalg.matrices import Matrices
from rocarray.linalg.routines import routines

#: Below these, the small factorizations cost more than the passes that they save.
LEAST_ELEMENTS, _LEAST_ROWS_A_COLUMN = 1 << 24, 256
#: BLAS adds one product after another, so its error grows with their number. We add such sums.
_ROWS_A_SUM = 1024
#: The most that the scaled B^H B may be from the identity, in the square of the Frobenius norm.
_LARGEST_DEPARTURE = 0.5


class Factors(NamedTuple):
    """A = Q @ square, where Q = rotated / lengths @ inv(triangle)."""

    rotated: ROCArray
    lengths: ROCArray
    triangle: ROCArray
    square: ROCArray

    def q_times(self, small: ROCArray) -> ROCArray:
        return self.rotated @ (solve(self.triangle, small) / self.lengths[:, None])


def _adjoint(x: ROCArray) -> ROCArray:
    return x.mT.conj() if dtypes.kind(x.dtype) == "c" else x.mT


def _gram(x: ROCArray) -> ROCArray:
    m, n = x.shape
    rows = max(_ROWS_A_SUM, 8 * n)
    blocks, rest = x[: m - m % rows].reshape(-1, rows, n), x[m - m % rows :]
    return (_adjoint(blocks) @ blocks).sum(0) + _adjoint(rest) @ rest


def factor(a: Matrices) -> Factors | None:
    """The factors of one finite matrix with elements near 1 at most. It waits for the device.

    None if it is not tall enough to gain, or if its columns are too nearly dependent.
    """
    m, n = a.shape[-2:]
    if a.batch or n < 2 or m * n < LEAST_ELEMENTS or m < _LEAST_ROWS_A_COLUMN * n:
        return None
    x = a.by_rows()
    # In double precision, so that columns in very different units are still told apart.
    gram = _gram(x).astype(dtypes.promote(a.dtype, dtypes.float64), copy=False)
    info, _, vectors = routines(Matrices.of(a.operation, gram).real_diagonal()).eigh(True)
    rotation = vectors.astype(a.dtype, copy=False)
    rotated = x @ rotation
    del x
    gram = _gram(rotated)
    lengths = gram.diagonal().real ** 0.5
    cosines = gram / lengths / lengths[:, None]
    departure = (abs(cosines - eye(n, dtype=a.dtype, device=a.device)) ** 2).sum()
    shortest = float(dtypes.float_info(lengths.dtype).eps) ** 2  # far from underflow when squared
    if not (departure < _LARGEST_DEPARTURE) & (lengths.min() > shortest) & (info == 0):
        return None
    triangle = cholesky(cosines, upper=True)
    return Factors(rotated, lengths, triangle, (triangle * lengths) @ _adjoint(rotation))
