"""`matmul`: batched and broadcasting."""

from __future__ import annotations

from collections.abc import Sequence

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import Axes, as_arrays, as_integers
from rocarray.functions.data_types import astype, result_type
from rocarray.functions.outputs import Casting, into
from rocarray.functions.views import moveaxis
from rocarray.ir.dtypes import DTypeLike
from rocarray.primitives.matmul import multiply

__all__ = ["matmul"]


def matmul(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: ROCArray | None = None,
    *,
    casting: Casting = "same_kind",
    dtype: DTypeLike | None = None,
    axes: Sequence[Axes] | None = None,
) -> ROCArray:
    """The matrix product over the last two axes; the others broadcast.

    A vector on the left is a row and on the right a column, and its axis is dropped from the
    result. Half precision is accumulated in float32, and float32 is never rounded to TF32.
    `axes` names other axes than the last: those of x1, of x2 and of the result.
    """
    if type(x1) is not ROCArray or type(x2) is not ROCArray or x1._device is not x2._device:
        x1, x2 = as_arrays("matmul", x1, x2)
    if dtype is not None or casting != "same_kind":
        goal = result_type(x1, x2) if dtype is None else dtype
        x1, x2 = (astype(x, goal, copy=False, casting=casting) for x in (x1, x2))
    product = multiply(x1, x2) if axes is None else _over_axes(x1, x2, axes)
    return product if out is None else into("matmul", out, product, casting)


def _over_axes(a: ROCArray, b: ROCArray, axes: Sequence[Axes]) -> ROCArray:
    counts = [min(a.ndim, 2), min(b.ndim, 2), (a.ndim > 1) + (b.ndim > 1)]
    named = [as_integers("matmul", "an axis", each) for each in axes]
    if list(map(len, named)) != counts:
        raise ValueError(
            f"matmul: for shapes {a.shape} and {b.shape}, axes must list three groups, of "
            f"{counts} axes, not {axes}"
        )
    last = [range(-count, 0) for count in counts]
    product = multiply(moveaxis(a, named[0], last[0]), moveaxis(b, named[1], last[1]))
    return moveaxis(product, last[2], named[2]) if counts[2] else product


def matmul_without_blas(x1: ArrayLike, x2: ArrayLike, /) -> ROCArray:
    """`matmul` by our own GEMM wherever that suits, to check and time it on any device."""
    a, b = as_arrays("matmul", x1, x2)
    return multiply(a, b, prefer="tiles")
