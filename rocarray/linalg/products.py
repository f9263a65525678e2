"""Products of vectors, and diagonals. None of these needs a solver."""

from __future__ import annotations

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import products, reductions
from rocarray.functions.arguments import as_arrays, as_axis
from rocarray.functions.diagonals import diagonal_view
from rocarray.ir.dtypes import DTypeLike
from rocarray.linalg.matrices import as_matrices


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> ROCArray:
    """The cross products of the 3-element vectors along each array's `axis`."""
    a, b = as_arrays("cross", x1, x2)
    if any(x.shape[as_axis("cross", axis, x.ndim)] != 3 for x in (a, b)):
        raise ValueError(f"cross: axis {axis} of shapes {a.shape} and {b.shape} must have size 3")
    return products.cross(a, b, axis=axis)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> ROCArray:
    """x1[i] * x2[j] for two vectors."""
    a, b = as_arrays("outer", x1, x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(
            f"outer: it takes two vectors, not shapes {a.shape} and {b.shape}; "
            "tensordot with axes=0 takes any"
        )
    return a[:, None] * b


def _diagonal(operation: str, given: ArrayLike, offset: int) -> ROCArray:
    return diagonal_view(operation, as_matrices(operation, given), offset, (-2, -1))


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> ROCArray:
    """A view of each matrix's diagonal, `offset` above the main one. Writing to it changes x."""
    return _diagonal("diagonal", x, offset)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> ROCArray:
    """The sum of each matrix's `diagonal`, in the dtype that `sum` would give."""
    return reductions.sum(_diagonal("trace", x, offset), axis=-1, dtype=dtype)
