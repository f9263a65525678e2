"""What the routines share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.data_types import astype
from rocarray.functions.views import permute_dims, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape

#: An array, or numbers in a list.
Values: TypeAlias = "ArrayLike | Sequence[complex]"


def dense(operation: str, x: ROCArray, dtype: DType | None = None) -> ROCArray:
    """x as a kernel reads it: row-major with no gaps, and of `dtype` if that is given."""
    return evaluation.contiguous(operation, x if dtype is None else astype(x, dtype, copy=False))


def inexact(dtype: DType) -> DType:
    """The dtype of a mean: float64 for integers and bools."""
    return dtype if dtypes.kind(dtype) in "fc" else dtypes.float64


def require_real(operation: str, name: str, x: ROCArray) -> None:
    if dtypes.kind(x.dtype) == "c":
        raise TypeError(f"{operation}: {name} must be real, not {x.dtype}; take its real part")


def as_vector(operation: str, name: str, x: ROCArray) -> ROCArray:
    """x, if it is a vector; a number becomes one."""
    if x.ndim > 1:
        raise ValueError(f"{operation}: {name} must be a vector, not of shape {x.shape}")
    return x if x.ndim else x[None]


def as_rows(x: ROCArray, axes: tuple[int, ...]) -> ROCArray:
    """x with `axes` joined into one, after all the others."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    length = math.prod(x.shape[axis] for axis in axes)
    return reshape(permute_dims(x, (*kept, *axes)), (*(x.shape[axis] for axis in kept), length))


def reduced_shape(shape: Shape, axes: tuple[int, ...], keepdims: bool) -> Shape:
    sizes = enumerate(shape)
    return tuple(
        1 if axis in axes else size for axis, size in sizes if keepdims or axis not in axes
    )


def along_axis(vector: ROCArray, axis: int, ndim: int) -> ROCArray:
    """A view of a vector that broadcasts along every other axis of `ndim`."""
    return vector[(slice(None), *[None] * (ndim - axis - 1))]
