"""Products of vectors, and diagonals. None of these needs a solver."""

from __future__ import annotations

from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Value, cast
from rocarray.functions import reductions
from rocarray.functions.arguments import as_arrays, as_axis
from rocarray.functions.diagonals import diagonal_view
from rocarray.functions.trees import term
from rocarray.functions.views import moveaxis
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.ir.layout import broadcast_shapes
from rocarray.linalg.matrices import as_matrices


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> ROCArray:
    """The cross products of the 3-element vectors along each array's `axis`."""
    given = as_arrays("cross", x1, x2)
    a, b = (moveaxis(x, as_axis("cross", axis, x.ndim), -1) for x in given)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(
            f"cross: axis {axis} of shapes {given[0].shape} and {given[1].shape} must have size 3"
        )
    dtype = dtypes.promote(a.dtype, b.dtype)
    if dtype == dtypes.bool_:
        raise TypeError("cross: it takes numbers, not bools; convert them with astype")
    wide = dtypes.widened(dtype)
    batch = broadcast_shapes("cross, with its axis moved last", a.shape[:-1], b.shape[:-1])
    components = storage.new_array("cross", a.device, dtype, (*batch, 3))

    def product(i: int, j: int) -> Value:
        return term("multiply", cast(a[..., i], wide), cast(b[..., j], wide))

    for k, i, j in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
        evaluation.store(
            "cross", components[..., k], term("subtract", product(i, j), product(j, i))
        )
    return moveaxis(components, -1, as_axis("cross", axis, len(batch) + 1))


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
