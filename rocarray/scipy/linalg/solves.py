"""Solving with triangular matrices, and with the LU and Cholesky factors."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import rocarray as xp
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.primitive import Primitive, bind
from rocarray.functions.arguments import as_arrays
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, layout_of
from rocarray.linalg.matrices import Matrices, as_matrices, check, result_dtype
from rocarray.linalg.routines import routines
from rocarray.scipy.lacking import lacking, scipys
from rocarray.transforms.autodiff.rules import Gradient, Step, derivative, no_derivative

_TRANSPOSES = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}
#: A long matrix is factored as a square one, if it is this near to that or this small.
_MOST_ASPECT, _ALWAYS_SQUARED = 8, 1024


def _factor(lu: ROCArray, pivots: ROCArray, a: ROCArray) -> None:
    for out, found in zip((lu, pivots), routines(Matrices.of("lu_factor", a)).lu(), strict=True):
        evaluation.store("lu_factor", out, found)


def _substitute(out: ROCArray, lu: ROCArray, b: ROCArray, pivots: ROCArray | None) -> None:
    if not out.size:
        return
    factors = Matrices.of("lu_solve", xp.broadcast_to(lu, (*out.shape[:-1], lu.shape[-1])))
    if pivots is None:  # with L = I and no swaps, this is one triangular solve
        factors, pivots = factors.triangle(upper=True), xp.arange(lu.shape[-1], device=lu.device)
    sides = Matrices.of("lu_solve", xp.broadcast_to(b, out.shape)).by_columns()
    routines(factors).substitute(xp.broadcast_to(pivots, out.shape[:-1]), sides)
    evaluation.store("lu_solve", out, sides)


def _solution(a: Layout, b: Layout, pivots: Layout | None) -> Layout:
    batch = xp.broadcast_shapes(a.shape[:-2], b.shape[:-2], pivots.shape[:-1] if pivots else ())
    return layout_of(a.dtype, (*batch, *b.shape[-2:]))


#: Of square matrices that are not empty. Pivots count from 0.
LU = Primitive(
    "lu_factor",
    lambda a: (layout_of(a.dtype, a.shape), layout_of(dtypes.int32, a.shape[:-1])),
    _factor,
)
#: Of the factors, b in their dtype, and pivots that are in range.
LU_SOLVE = Primitive("lu_solve", _solution, _substitute)
#: The same with no pivots, for the upper triangle alone.
UPPER_SOLVE = Primitive("solve_triangular", _solution, _substitute)
no_derivative("Use linalg.solve instead", LU, LU_SOLVE)


@derivative(UPPER_SOLVE, keeps=(0,), results=(0,))
def _upper_solve(step: Step, g: ROCArray) -> Sequence[Gradient]:
    of_b = _triangular(step.arrays[0], g, 2, lower=False)
    return [-xp.triu(of_b @ step.results[0].mT.conj()) if step.wanted[0] else None, of_b]


def _triangular(
    a: ROCArray, b: ROCArray, trans: int, *, lower: bool, unit: bool = False
) -> ROCArray:
    """A lower triangle is an upper one with both axes reversed."""
    a = a if not trans else a.mT if trans == 1 else a.mT.conj()
    a = xp.where(xp.eye(a.shape[-1], dtype=bool, device=a.device), 1, a) if unit else a
    order = slice(None, None, -1 if lower != bool(trans) else 1)
    found: ROCArray = bind(UPPER_SOLVE, (a[..., order, order], b[..., order, :], None))
    return found[..., order, :].copy()


def _finite(name: str, check_finite: bool, *arrays: ROCArray) -> None:
    if check_finite and not all(xp.isfinite(x).all() for x in arrays):
        raise ValueError(f"{name}: the array must not contain infs or NaNs")


def _operands(
    name: str, given: Any, sides: Any, check_finite: bool
) -> tuple[ROCArray, ROCArray, Any]:
    """Both as matrices of one dtype, and the key that gives a solution the shape of b."""
    a, b = as_arrays(name, given, sides)
    if (
        a.ndim < 2
        or a.shape[-1] != a.shape[-2]
        or not b.ndim
        or b.shape[-min(b.ndim, 2)] != a.shape[-1]
    ):
        raise ValueError(
            f"{name}: it takes a square matrix and b with as many rows, not {a.shape} and {b.shape}"
        )
    _finite(name, check_finite, a, b)
    dtype, key = dtypes.widened(result_dtype(a, b)), (..., 0) if b.ndim == 1 else ...
    return (
        a.astype(dtype, copy=False),
        (b[:, None] if b.ndim == 1 else b).astype(dtype, copy=False),
        key,
    )


def _transposition(name: str, trans: Any) -> int:
    if trans not in _TRANSPOSES:
        raise ValueError(f"{name}: trans must be one of {list(_TRANSPOSES)}, not {trans!r}")
    return _TRANSPOSES[trans]


def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> ROCArray:
    """x with a @ x = b, from one triangle of a. `trans` 1 transposes a, and 2 also conjugates it.

    It waits for the device, and raises LinAlgError for a zero on the diagonal.
    """
    name = "solve_triangular"
    a, b, key = _operands(name, a, b, check_finite)
    if not unit_diagonal and b.size:
        check(name, (a.diagonal(0, -2, -1) == 0).any(-1).astype(dtypes.int32), "is singular")
    return _triangular(a, b, _transposition(name, trans), lower=bool(lower), unit=unit_diagonal)[
        key
    ]


def lu_factor(
    a: Any, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[ROCArray, ROCArray]:
    """L below U in one matrix, and for each row the one that it was swapped with.

    It waits for the device, and warns if a matrix is exactly singular.
    """
    x = as_matrices("lu_factor", a)
    _finite("lu_factor", check_finite, x)
    (m, n), x = x.shape[-2:], x.astype(dtypes.widened(result_dtype(x)), copy=False)
    if not x.size:
        return x.copy(), xp.zeros_like(x, dtypes.int32, shape=(*x.shape[:-2], min(m, n)))
    # Zeros that make it square change no pivot.
    widths = [*[(0, 0)] * (x.ndim - 2), (0, max(n - m, 0)), (0, max(m - n, 0))]
    if max(m, n) > max(_MOST_ASPECT * min(m, n), _ALWAYS_SQUARED):
        raise lacking("lu_factor", f"a matrix as far from square as {x.shape}")
    lu, pivots = bind(LU, (x if m == n else xp.pad(x, widths),))
    lu, pivots = lu[..., :m, :n], pivots[..., : min(m, n)]
    if x.device.current.queue.capture is None and xp.any(lu.diagonal(0, -2, -1) == 0):
        warnings.warn(
            "lu_factor: a pivot is exactly zero. Singular matrix.",
            scipys("linalg").LinAlgWarning,
            2,
        )
    return lu, pivots


def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: bool = False, check_finite: bool = True
) -> ROCArray:
    """x with a @ x = b, from `lu_factor(a)`. `trans` is as in `solve_triangular`."""
    (lu, b, key), trans = (
        _operands("lu_solve", lu_and_piv[0], b, False),
        _transposition("lu_solve", trans),
    )
    _finite("lu_solve", check_finite, b)
    pivots, n = as_arrays("lu_solve", lu, lu_and_piv[1])[1], lu.shape[-1]
    if pivots.shape[-1:] != (n,) or (n and pivots.dtype.kind not in "iu"):
        raise ValueError(
            f"lu_solve: it takes {n} integer pivots, not {pivots.dtype} of shape {pivots.shape}"
        )
    if b.size:
        is_outside = ((pivots < 0) | (pivots >= n)).any(-1)
        check("lu_solve", is_outside.astype(dtypes.int32), "has a pivot outside its rows")
    pivots = pivots.clip(0, max(n - 1, 0))  # under `jit`, that check is made later
    if not trans or not b.size:
        found: ROCArray = bind(LU_SOLVE, (lu, b, pivots))
        return found[key]
    found = _triangular(lu, _triangular(lu, b, trans, lower=False), trans, lower=True, unit=True)
    # With identity factors, a solve only swaps rows. Applied to their numbers, it tells how.
    numbers = xp.arange(n, dtype=xp.float64, device=lu.device)[:, None]
    swapped = bind(LU_SOLVE, (xp.eye(n, dtype=xp.float64, device=lu.device), numbers, pivots))
    return xp.take_along_axis(
        found, xp.broadcast_to(xp.argsort(swapped, axis=-2), found.shape), -2
    )[key]


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[ROCArray, bool]:
    """The Cholesky factor, from and in that triangle, and `lower`."""
    x = xp.atleast_2d(xp.asarray(a))
    _finite("cho_factor", check_finite, x)
    return xp.linalg.cholesky(
        x.astype(dtypes.widened(result_dtype(x)), copy=False), upper=not lower
    ), lower


def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> ROCArray:
    """x with a @ x = b, from `cho_factor(a)`."""
    (factor, b, key), lower = (
        _operands("cho_solve", c_and_lower[0], b, check_finite),
        bool(c_and_lower[1]),
    )
    for trans in (0, 2) if lower else (2, 0):
        b = _triangular(factor, b, trans, lower=lower)
    found: ROCArray = b[key]
    return found
