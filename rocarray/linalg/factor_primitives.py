"""The primitives under `factors.py`. Each takes the name of its operation as a first parameter.

Small matrices take our own kernels, and the others the device's solver.
"""

from __future__ import annotations

import math

from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.primitive import Primitive
from rocarray.core.terms import Scalar, cast
from rocarray.functions.trees import select, term
from rocarray.functions.views import broadcast_to, moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, broadcast_shapes, broadcast_strides, layout_of
from rocarray.ir.order import copy_order, ordered_layout, walk_order
from rocarray.linalg.matrices import Matrices, check, result_dtype, stack_layout, times, unit
from rocarray.linalg.routines import routines
from rocarray.primitives import solve as small

_SINGULAR = "is singular; pinv gives a least-squares answer"
_INDEFINITE = "is not positive definite"


def _square_result(x: Layout, _operation: str, *_options: bool) -> Layout:
    return stack_layout(result_dtype(x), x.shape[:-2], x.shape[-2:], x)


def _cholesky(out: ROCArray, x: ROCArray, operation: str, upper: bool) -> None:
    if not out.size:
        return
    x, dtype, batch = x.mT if upper else x, dtypes.widened(out.dtype), x.shape[:-2]
    if small.suits(x._device.target, dtype, math.prod(batch), x.shape[-1]):
        info = storage.new_array(operation, x._device, dtypes.int32, batch)
        small.run(operation, "cholesky", (out, info), (x,), dtype, batch, upper)
        check(operation, info, _INDEFINITE)
        return
    a = Matrices.of(operation, x).triangle(upper=False)
    largest = a.largest()  # not every vendor's factorization fails on NaN
    factor, info = routines(a).cholesky()
    rounded = a._replace(value=cast(factor.mT if upper else factor, out.dtype))
    evaluation.store(operation, out, rounded.triangle(upper=upper).value)
    check(operation, a.flagged(info, largest), _INDEFINITE)


CHOLESKY = Primitive("cholesky", _square_result, _cholesky)


def _solution(a: Layout, b: Layout, _operation: str) -> Layout:
    batch = a.shape[:-2]
    if batch != b.shape[:-2]:
        context = f"solve of {a.shape} and {b.shape}, before the last two axes"
        batch = broadcast_shapes(context, batch, b.shape[:-2])
    return stack_layout(result_dtype(a, b), batch, b.shape[-2:], a, b)


def _solve(out: ROCArray, a: ROCArray, b: ROCArray | None, operation: str) -> None:
    """With no b, the inverse."""
    if not out.size:
        return
    dtype, batch, (n, columns) = dtypes.widened(out.dtype), out.shape[:-2], out.shape[-2:]
    if small.suits(a._device.target, dtype, math.prod(batch), n, columns):
        info = storage.new_array(operation, a._device, dtypes.int32, batch)
        small.run(operation, "solve", (out, info), (a, b), dtype, batch)
        if a.shape[:-2] != batch:  # errors count the matrices of a, and not their repeats
            info = storage.view(info, a.shape[:-2], info._layout.strides[out.ndim - a.ndim :])
        check(operation, info, _SINGULAR)
        return
    matrices = Matrices.of(operation, a, dtype)
    largest = matrices.largest()
    solve = routines(matrices.finite(largest, matrices.identity())).solver()
    if b is not None and matrices.batch != batch:
        sides, solved = _as_columns(matrices, broadcast_to(b, out.shape))
    else:
        given = matrices.identity() if b is None else Matrices.of(operation, b, dtype)
        sides = solved = given._replace(shape=out.shape).by_columns()
    solve(sides, lambda info: check(operation, info, _SINGULAR))
    evaluation.store(operation, out, Matrices.of(operation, solved).finite(largest, math.nan).value)


def _as_columns(a: Matrices, b: ROCArray) -> tuple[ROCArray, ROCArray]:
    """A copy of b as a solver takes it, and a view of that copy in b's shape.

    The batch axes along which `a` repeats become further columns of the right-hand side.
    """
    rank = b.ndim - 2
    own = (1,) * (rank - len(a.batch)) + a.batch
    shared = [axis for axis in range(rank) if own[axis] == 1]
    inner = range(rank - len(shared), rank)
    columns = Matrices.of(a.operation, moveaxis(b.mT, shared, inner), a.dtype).by_rows()
    sides = reshape(columns, (*a.batch, -1, a.shape[-1]), copy=False).mT
    return sides, moveaxis(columns, inner, shared).mT


SOLVE = Primitive("solve", _solution, _solve)
INV = Primitive("inv", _square_result, lambda out, a, operation: _solve(out, a, None, operation))


def _one_for_each(x: Layout, dtype: DType) -> Layout:
    return stack_layout(dtype, x.shape[:-2], (), x)


def _sign_and_logarithm(x: Layout, _operation: str) -> tuple[Layout, Layout]:
    dtype = result_dtype(x)
    return _one_for_each(x, dtype), _one_for_each(x, dtypes.real_of(dtype))


def _determinants(outputs: tuple[ROCArray | None, ...], x: ROCArray, operation: str) -> None:
    """`outputs` are the determinants, their signs and their logarithms; None if not wanted."""
    dtype, batch = dtypes.widened(result_dtype(x)), x.shape[:-2]
    if small.suits(x._device.target, dtype, math.prod(batch), x.shape[-1]):
        small.run(operation, "det", outputs, (x,), dtype, batch)
        return
    a = Matrices.of(operation, x)
    largest = a.largest()
    solver, finite = routines(a.finite(largest)), term("isfinite", largest[..., 0, 0])
    found = solver.slogdet() if outputs[0] is None else (solver.det(),)
    for out, values in zip([each for each in outputs if each is not None], found, strict=True):
        evaluation.store(operation, out, select(finite, values, Scalar(math.nan, values.dtype)))


DET = Primitive(
    "det",
    lambda x, _operation: _one_for_each(x, result_dtype(x)),
    lambda det, x, operation: _determinants((det, None, None), x, operation),
)
SLOGDET = Primitive(
    "slogdet",
    _sign_and_logarithm,
    lambda sign, logarithm, x, operation: _determinants((None, sign, logarithm), x, operation),
)


def _q_and_r(x: Layout, _operation: str, columns: int) -> tuple[Layout, Layout]:
    dtype, batch, (m, n) = result_dtype(x), x.shape[:-2], x.shape[-2:]
    shape = (*batch, columns, n)
    # NumPy's R is `triu` of a copy of x, which weighs that copy's order against its mask's.
    copied = ordered_layout(dtype, x.shape, copy_order(x))
    steps = tuple(step * (size > 1) for step, size in zip(copied.strides, shape, strict=True))
    order = walk_order(len(shape), [broadcast_strides(layout_of(dtype, shape[-2:]), shape), steps])
    return stack_layout(dtype, batch, (m, columns), x), ordered_layout(dtype, shape, order)


def _qr(q: ROCArray, r: ROCArray, x: ROCArray, operation: str, columns: int) -> None:
    a = Matrices.of(operation, x)
    largest = a.largest()
    orthonormal, scaled = routines(a.scaled(largest)).qr(columns)
    unscaled = a._replace(value=cast(times(scaled, unit(largest)), r.dtype), shape=r.shape)
    evaluation.store(operation, r, unscaled.triangle(upper=True).value)
    evaluation.store(operation, q, orthonormal)


QR = Primitive("qr", _q_and_r, _qr)


def _reflectors_and_tau(x: Layout, _operation: str) -> tuple[Layout, Layout]:
    dtype, batch, (m, n) = result_dtype(x), x.shape[:-2], x.shape[-2:]
    mirrored = [*range(len(batch)), len(batch) + 1, len(batch)]
    reflectors = ordered_layout(dtype, (*batch, n, m), [mirrored[axis] for axis in copy_order(x)])
    return reflectors, stack_layout(dtype, batch, (min(m, n),), x)


def _raw_qr(reflectors: ROCArray, tau: ROCArray, x: ROCArray, operation: str) -> None:
    a = Matrices.of(operation, x)
    largest = a.largest()
    packed, factors = routines(a.scaled(largest)).reflectors()
    in_r = a._replace(value=Scalar(True, dtypes.bool_)).triangle(upper=True).value
    evaluation.store(operation, reflectors.mT, select(in_r, times(packed, unit(largest)), packed))
    evaluation.store(operation, tau, factors)


RAW_QR = Primitive("raw_qr", _reflectors_and_tau, _raw_qr)
