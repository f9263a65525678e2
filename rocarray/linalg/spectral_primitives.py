"""The primitives under `spectra.py`. Each takes the name of its operation as a first parameter.

They take stacks that are not empty, and give the vectors only if those are asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.primitive import Primitive
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout
from rocarray.linalg import tall
from rocarray.linalg.matrices import Matrices, result_dtype, stack_layout, times, unit
from rocarray.linalg.routines import routines

_STALLED = "did not converge"


def _with_outputs(lower: Callable[..., None]) -> Callable[..., None]:
    """`lower(outputs, x, operation, option)`, for a primitive whose results vary in number."""

    def spread(*given: Any) -> None:
        lower(given[:-3], *given[-3:])

    return spread


def _store(operation: str, outputs: Sequence[ROCArray], found: Sequence[ROCArray]) -> None:
    for out, each in zip(outputs, found, strict=True):
        evaluation.store(operation, out, each)


def _store_unscaled(
    operation: str, outputs: Sequence[ROCArray], found: Sequence[ROCArray], largest: ROCArray
) -> None:
    """The values of matrices that were scaled, as those of the originals; then the vectors."""
    evaluation.store(operation, outputs[0], times(found[0], unit(largest[..., 0])))
    _store(operation, outputs[1:], found[1:])


def _eigh_result(x: Layout, _operation: str, vectors: bool) -> tuple[Layout, ...]:
    dtype, batch = result_dtype(x), x.shape[:-2]
    values = stack_layout(dtypes.real_of(dtype), batch, x.shape[-1:], x)
    return (values, stack_layout(dtype, batch, x.shape[-2:], x)) if vectors else (values,)


def _eigh(outputs: Sequence[ROCArray], x: ROCArray, operation: str, vectors: bool) -> None:
    a = Matrices.of(operation, x).triangle(upper=False).real_diagonal()
    largest = a.largest()
    info, *found = routines(a.scaled(largest).finite(largest)).eigh(vectors)
    _store_unscaled(operation, outputs, found, largest)
    a.check(info, _STALLED, largest)


EIGH = Primitive("eigh", _eigh_result, _with_outputs(_eigh))


def _eig_result(x: Layout, _operation: str, vectors: bool) -> tuple[Layout, ...]:
    dtype = dtypes.complex_of(dtypes.widened(result_dtype(x)))
    cores = (x.shape[-1:], x.shape[-2:]) if vectors else (x.shape[-1:],)
    return tuple(stack_layout(dtype, x.shape[:-2], core, x) for core in cores)


def _eig(outputs: Sequence[ROCArray], x: ROCArray, operation: str, vectors: bool) -> None:
    a = Matrices.of(operation, x)
    largest = a.largest()
    solver = routines(a.finite(largest))  # it holds host memory that the work uses until the check
    info, *found = solver.eig(vectors)
    a.check(info, _STALLED, largest)
    _store(operation, outputs, found)


EIG = Primitive("eig", _eig_result, _with_outputs(_eig))


def scaled_svd(operation: str, x: ROCArray, columns: int) -> tuple[ROCArray, ...]:
    """`largest`, then the values of x over its `unit` and, unless `columns` is 0, U and V^H.

    `columns` is how many vectors of the longer side are wanted. x is not empty.
    """
    wide = x.shape[-2] < x.shape[-1]
    a = Matrices.of(operation, x.mT if wide else x)
    largest = a.largest()
    safe = a.scaled(largest).finite(largest)
    factors = tall.factor(safe) if columns <= a.shape[-1] else None
    core = safe if factors is None else Matrices.of(operation, factors.square)
    info, values, *vectors = routines(core).svd(columns)
    a.check(info, _STALLED, largest)
    if factors is not None and vectors:
        vectors[0] = factors.q_times(vectors[0])
    return largest, values, *([each.mT for each in reversed(vectors)] if wide else vectors)


def _svd_result(x: Layout, _operation: str, columns: int) -> tuple[Layout, ...]:
    """The values come first."""
    dtype, batch, (m, n) = result_dtype(x), x.shape[:-2], x.shape[-2:]
    values = stack_layout(dtypes.real_of(dtype), batch, (min(m, n),), x)
    cores = ((m, min(m, columns)), (min(n, columns), n)) if columns else ()
    return values, *(stack_layout(dtype, batch, core, x) for core in cores)


def _svd(outputs: Sequence[ROCArray], x: ROCArray, operation: str, columns: int) -> None:
    largest, *found = scaled_svd(operation, x, columns)
    _store_unscaled(operation, outputs, found, largest)


SVD = Primitive("svd", _svd_result, _with_outputs(_svd))
