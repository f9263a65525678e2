"""NumPy's functions that are made of the others: conditions, tensor equations and chains."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

from numpy.linalg import LinAlgError

from rocarray.core import scalars
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_array, as_arrays, as_axes, as_integer
from rocarray.functions.contractions import dot
from rocarray.functions.creation import eye
from rocarray.functions.outputs import into
from rocarray.functions.selection import where
from rocarray.functions.views import moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.linalg.factors import inv, slogdet, solve
from rocarray.linalg.matrices import as_matrices, result_dtype
from rocarray.linalg.norms import matrix_norm
from rocarray.linalg.spectra import singular_values


def cond(x: ArrayLike, p: float | Literal["fro", "nuc"] | None = None) -> ROCArray:
    """Each matrix's norm times its inverse's; infinity if it is singular. It waits.

    `p` is as in `matrix_norm`. The default, 2, and -2 also take matrices that are not square.
    """
    by_values = p in (None, 2, -2)
    x = as_matrices("cond", x, square=not by_values)
    if 0 in x.shape[-2:]:
        raise LinAlgError(f"cond: it is not defined for empty matrices, of shape {x.shape}")
    dtype = result_dtype(x)
    a = x.astype(dtypes.widened(dtype), copy=False)
    if by_values:
        values = singular_values("cond", a, a.dtype)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        norm, is_singular = matrix_norm(a, ord=p), slogdet(a).sign == 0
        identity = eye(a.shape[-1], dtype=a.dtype, device=a.device)
        is_usable = ~is_singular & reductions.all(elementwise.isfinite(a), (-2, -1))
        inverse = inv(where(is_usable[..., None, None], a, identity))
        ratio = where(is_usable, norm * matrix_norm(inverse, ord=p), math.nan)
    has_nan = reductions.any(elementwise.isnan(a), (-2, -1))
    ratio = where(elementwise.isnan(ratio) & ~has_nan, math.inf, ratio)
    return scalars.finished(ratio.astype(dtypes.real_of(dtype), copy=False))


def tensorinv(a: ArrayLike, ind: int = 2) -> ROCArray:
    """The inverse under `tensordot(result, a, ind)`: a's first `ind` axes are its rows."""
    x = as_array("tensorinv", a)
    if as_integer("tensorinv", "ind", ind) <= 0:
        raise ValueError(f"tensorinv: ind must be 1 or more, not {ind}")
    rows, columns = x.shape[:ind], x.shape[ind:]
    if math.prod(rows) != math.prod(columns):
        raise LinAlgError(f"tensorinv: axes {rows} and {columns} must hold equally many elements")
    return reshape(inv(reshape(x, (math.prod(rows),) * 2)), (*columns, *rows))


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> ROCArray:
    """x with `tensordot(a, x, x.ndim) = b`, after a's `axes` have moved to its end."""
    left, right = as_arrays("tensorsolve", a, b)
    moved = () if axes is None else as_axes("tensorsolve", axes, left.ndim)
    left = moveaxis(left, moved, range(-len(moved), 0))
    shape = left.shape[right.ndim :]
    if left.size != math.prod(shape) ** 2:
        raise LinAlgError(
            f"tensorsolve: a's axes {left.shape[: right.ndim]} and {shape} must hold equally many "
            "elements"
        )
    return reshape(solve(reshape(left, (math.prod(shape),) * 2), reshape(right, -1)), shape)


def multi_dot(arrays: Sequence[ArrayLike], *, out: ROCArray | None = None) -> ROCArray:
    """The product of matrices, in the order of least work. The first and last may be vectors."""
    given = as_arrays("multi_dot", *arrays)
    if len(given) < 2:
        raise ValueError(f"multi_dot: it takes two or more arrays, not {len(given)}")
    first, *inner, last = given
    if inner and ({x.ndim for x in inner} != {2} or not {first.ndim, last.ndim} <= {1, 2}):
        raise LinAlgError(f"multi_dot: it takes matrices, not shapes {[x.shape for x in given]}")
    rows = len(first) if first.ndim == 2 else 1
    sizes = [rows, *(len(x) for x in given[1:] if x.ndim), last.shape[1] if last.ndim == 2 else 1]
    # For each run of arrays, the least multiplications, and the place of the last product.
    best = {(place, place + 1): (0, 0) for place in range(len(given))}
    for length in range(2, len(given) + 1) if inner else ():
        for start in range(len(given) - length + 1):
            stop = start + length
            best[start, stop] = min(
                (
                    best[start, cut][0]
                    + best[cut, stop][0]
                    + sizes[start] * sizes[cut] * sizes[stop],
                    cut,
                )
                for cut in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> ROCArray:
        if stop == start + 1:
            return given[start]
        cut = best[start, stop][1] if inner else 1
        return dot(product(start, cut), product(cut, stop))

    return into("multi_dot", out, product(0, len(given)))
