"""Norms of vectors and matrices. Half precision is accumulated in float32."""

from __future__ import annotations

import math
import numbers
from typing import Literal

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.jobs import Map, Reduce, form_of, job_of
from rocarray.core.launch import once
from rocarray.core.primitive import bind
from rocarray.core.terms import Scalar, Term, Value, cast
from rocarray.functions.arguments import Axes, as_array, as_axes
from rocarray.functions.trees import ROOT, term
from rocarray.functions.views import moveaxis
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import LOAD, Formula, Node
from rocarray.ir.layout import Layout
from rocarray.linalg.matrices import as_matrices, result_dtype
from rocarray.linalg.spectra import singular_values
from rocarray.primitives.elementwise import OPS
from rocarray.runtime.device import Device

_SQUARED = Formula("squared", "real_dot(x1, x1)", header="complex.h", pullback="g * (2 * conj(x1))")
# As in PyTorch, a norm of zero has a gradient of zero.
_POWER = (
    OPS["pow"]
    .formula(dtypes.float32)
    ._replace(pullback="where(x1 == 0, 0, g * (x2 * x1 ** (x2 - 1))), None")
)
_OWN_PRECISION = {dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128}
_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> ROCArray:
    """sum(abs(x) ** ord) ** (1 / ord) over `axis`, in one pass.

    `ord` 0 counts the elements that are not zero; inf and -inf give the extreme magnitudes.
    As in NumPy, the powers are not scaled, and so can overflow or underflow.
    """
    x = as_array("vector_norm", x)
    if not isinstance(ord, numbers.Real) or math.isnan(ord):
        raise ValueError(f"vector_norm: ord must be a number, inf or -inf, not {ord!r}")
    axes = tuple(sorted(as_axes("vector_norm", axis, x.ndim)))
    return _norm("vector_norm", x, axes, float(ord), result_dtype(x), bool(keepdims))


def _norm(
    operation: str, x: ROCArray, axes: tuple[int, ...], order: float, dtype: DType, keepdims: bool
) -> ROCArray:
    """A vector norm, rounded to the precision of `dtype`."""
    value = cast(x, dtypes.widened(result_dtype(x)))
    real, result = dtypes.real_of(value.dtype), dtypes.real_of(dtype)
    size = term("abs", value)

    def reduce(struct: str, each: Value, to: DType) -> ROCArray:
        reducer = Reducer(operation, struct, each.dtype, to)
        return evaluation.reduce(
            x.device, reducer, each, x.shape, axes, keepdims=keepdims, keep_order=True
        )

    empty = not math.prod(x.shape[axis] for axis in axes)
    if empty and order == -math.inf:
        raise ValueError(f"{operation}: there is no smallest magnitude among no elements")
    if order == 1 or (empty and order == math.inf):
        return reduce("Sum", size, result)
    if math.isinf(order):
        return reduce("Max" if order > 0 else "Min", size, result)
    if order == 0:
        return reduce("Sum", cast(cast(x, dtypes.bool_), dtypes.int64), result)
    if order == 2:
        total = reduce("Sum", Term(_squared(value.dtype), real, (value,)), real)
        root = Term(ROOT, real, (total,))
    else:
        total = reduce("Sum", Term(_POWER, real, (size, Scalar(order, real))), real)
        root = Term(_POWER, real, (total, Scalar(1 / order, real)))
    return evaluation.compute(operation, x.device, cast(root, result), total.shape)


def _squared(dtype: DType) -> Formula:
    return _SQUARED if dtypes.kind(dtype) == "c" else OPS["square"].formula(dtype)


def _plan_length(device: Device, x: Layout) -> tuple[Reduce, Map]:
    """`_norm`'s jobs for the 2-norm of a whole array, which iterative methods take at each step."""
    real, axes = dtypes.real_of(x.dtype), tuple(range(len(x.shape)))
    squared = form_of((Node(LOAD, x.dtype), Node(_squared(x.dtype), real, (0,))), ())
    root = form_of((Node(LOAD, real), Node(ROOT, real, (0,))), ())
    reducer = Reducer("vector_norm", "Sum", real, real)
    squares = evaluation.reduce_job(device, reducer, squared, (x,), x.shape, axes)
    return squares, job_of(Map, "vector_norm", device, root, squares.result)


def matrix_norm(
    x: ArrayLike, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] | None = "fro"
) -> ROCArray:
    """A norm of each matrix.

    "fro" is the root of the sum of squares and "nuc" the sum of the singular values. 1, inf and 2
    are the largest column sum, row sum and singular value, and their negatives the smallest.
    """
    x = as_matrices("matrix_norm", x)
    order = "fro" if ord is None else ord
    if not isinstance(order, (str, numbers.Real)) or order not in _MATRIX_ORDERS:
        raise ValueError(f"matrix_norm: ord must be one of {_MATRIX_ORDERS}, not {ord!r}")
    dtype, rows, columns = result_dtype(x), x.ndim - 2, x.ndim - 1
    wide = dtypes.widened(dtype)
    if order == "fro":
        out = _norm("matrix_norm", x, (rows, columns), 2, dtype, False)
    else:
        if order in ("nuc", 2, -2):
            parts = singular_values("matrix_norm", x, wide)
        else:
            parts = _norm(
                "matrix_norm", x, (rows if order in (1, -1) else columns,), 1, wide, False
            )
        outer = 1 if isinstance(order, str) else math.copysign(math.inf, order)
        out = _norm("matrix_norm", parts, (rows,), outer, dtype, False)
    return out[..., None, None] if keepdims else out


def norm(
    x: ArrayLike,
    /,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: Axes = None,
    keepdims: bool = False,
) -> ROCArray:
    """`vector_norm` over one axis, or `matrix_norm` over two.

    With neither `ord` nor `axis`, the root of the sum of all the squares.
    """
    x = as_array("norm", x)
    if ord is None and axis is None and not keepdims and x.dtype in _OWN_PRECISION:
        squares, root = once(x._device, _plan_length, x._layout)
        length: ROCArray = bind(root, (bind(squares, (x,)),))
        return length
    axes = as_axes("norm", axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError(f"norm: it takes one axis or two, not axes {axes} of shape {x.shape}")
    if ord is not None and len(axes) == 2:
        out = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord, keepdims=keepdims)
        return moveaxis(out, (-2, -1), axes) if keepdims else out
    if isinstance(ord, str):
        raise ValueError(f"norm: ord={ord!r} is for matrices; a vector's is a number")
    return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
