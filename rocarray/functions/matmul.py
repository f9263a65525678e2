"""`matmul`: batched and broadcasting."""

from __future__ import annotations

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_arrays
from rocarray.functions.outputs import into
from rocarray.primitives.matmul import multiply

__all__ = ["matmul"]


def matmul(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The matrix product over the last two axes; the others broadcast.

    A vector on the left is a row and on the right a column, and its axis is dropped from the
    result. Half precision is accumulated in float32, and float32 is never rounded to TF32.
    """
    if type(x1) is not ROCArray or type(x2) is not ROCArray or x1._device is not x2._device:
        x1, x2 = as_arrays("matmul", x1, x2)
    return multiply(x1, x2) if out is None else into("matmul", out, multiply(x1, x2))


def matmul_without_blas(x1: ArrayLike, x2: ArrayLike, /) -> ROCArray:
    """`matmul` by our own GEMM wherever that suits, to check and time it on any device."""
    a, b = as_arrays("matmul", x1, x2)
    return multiply(a, b, prefer="tiles")
