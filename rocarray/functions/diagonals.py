"""Reading, writing and making diagonals."""

from __future__ import annotations

from rocarray.core import storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import reductions
from rocarray.functions.arguments import as_array, as_axes, as_integer
from rocarray.functions.creation import eye, ones, tril, zeros
from rocarray.functions.placing import as_destination, cycled
from rocarray.functions.views import broadcast_to, moveaxis, reshape
from rocarray.ir.dtypes import DTypeLike
from rocarray.runtime.device import DeviceLike

__all__ = ["diag", "diagflat", "diagonal", "fill_diagonal", "identity", "trace", "tri"]


def diagonal_view(operation: str, x: ROCArray, offset: int, axes: tuple[int, int]) -> ROCArray:
    if x.ndim < 2:
        raise ValueError(f"{operation}: it needs 2 or more axes, not shape {x.shape}")
    x = moveaxis(x, as_axes(operation, axes, x.ndim), (-2, -1))
    shift = as_integer(operation, "offset", offset)
    corner = x[..., max(-shift, 0) :, max(shift, 0) :]
    *strides, down, across = corner._layout.strides
    return storage.view(corner, (*x.shape[:-2], min(corner.shape[-2:])), (*strides, down + across))


def diagonal(a: ArrayLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ROCArray:
    """A view of the diagonal of two axes, `offset` above the main one, as the last axis."""
    return diagonal_view("diagonal", as_array("diagonal", a), offset, (axis1, axis2))


def trace(
    a: ArrayLike,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
    out: ROCArray | None = None,
) -> ROCArray:
    """The sum of `diagonal`. `linalg.trace` takes the last two axes instead of the first."""
    line = diagonal_view("trace", as_array("trace", a), offset, (axis1, axis2))
    return reductions.sum(line, -1, dtype, out)


def diag(v: ArrayLike, /, k: int = 0) -> ROCArray:
    """For a matrix, a view of its k-th diagonal. For a vector, the matrix with that diagonal."""
    x, shift = as_array("diag", v), as_integer("diag", "k", k)
    if x.ndim == 2:
        return diagonal(x, shift)
    if x.ndim != 1:
        raise ValueError(f"diag: it takes a vector or a matrix, not shape {x.shape}")
    out = zeros((x.size + abs(shift),) * 2, x.dtype, device=x.device)
    diagonal(out, shift)[...] = x
    return out


def diagflat(v: ArrayLike, /, k: int = 0) -> ROCArray:
    """The matrix with all of v's elements on its k-th diagonal."""
    return diag(reshape(as_array("diagflat", v), -1), k)


def fill_diagonal(a: ROCArray, /, val: ArrayLike, wrap: bool = False) -> None:
    """Set each `a[i, ..., i]`. The values repeat if there are too few.

    With `wrap`, the diagonal of a tall matrix skips a row at its end, and starts again.
    """
    a = as_destination("fill_diagonal", a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal: it takes a matrix or a cube, not shape {a.shape}")
    storage.require_writable("fill_diagonal", a)
    if wrap and a.shape[0] > a.shape[1]:
        a.flat[:: a.shape[1] + 1] = val
        return
    line = storage.view(a, (min(a.shape),), (sum(a._layout.strides),))
    line[...] = cycled("fill_diagonal", val, line.size, a)


def identity(n: int, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> ROCArray:
    """The n by n identity matrix."""
    return eye(n, dtype=dtype, device=device)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> ROCArray:
    """A matrix with ones on and below its k-th diagonal, and zeros above."""
    return tril(broadcast_to(ones((), dtype, device=device), (N, N if M is None else M)), k)
