"""Calls of array/linalg.hip, which does what the vendors' solvers leave to us."""

from __future__ import annotations

from collections.abc import Callable

from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.ir import dtypes
from rocarray.ir.kernel import Launch
from rocarray.linalg.matrices import Matrices
from rocarray.primitives.linalg import (
    plan_addresses,
    plan_determinants,
    plan_householder,
    plan_jacobi,
)


def _start(
    x: Matrices,
    planner: Callable[..., Launch],
    sizes: tuple[int, ...],
    *writes: ROCArray | None,
    reads: tuple[ROCArray, ...] = (),
) -> None:
    launch(planned(x.device, planner, x.dtype, x.number, *sizes), reads, writes)


def addresses(x: Matrices, stack: ROCArray) -> ROCArray:
    """The address of each matrix of a dense stack, for a vendor's batched routine."""
    out = x.new(dtype=dtypes.uint64)
    plan = planned(x.device, plan_addresses, x.number, stack.nbytes // x.number)
    launch(plan, (stack,), (out,))
    return out


def determinants(x: Matrices, lu: ROCArray, pivots: ROCArray) -> tuple[ROCArray, ...]:
    """Each determinant, its sign and the logarithm of its magnitude, from what getrf leaves."""
    outputs = x.new(), x.new(), x.new(dtype=dtypes.real_of(x.dtype))
    _start(x, plan_determinants, x.shape[-1:], *outputs, reads=(lu, pivots))
    return outputs


def _householder(x: Matrices, a: ROCArray, columns: int, *, positive: bool) -> ROCArray:
    m, n = x.shape[-2:]
    q = x.new(m, columns)
    _start(x, plan_householder, (m, n, columns, positive), a, q, x.new(min(m, n)))
    return q


def qr(x: Matrices, columns: int) -> tuple[ROCArray, ROCArray]:
    """`Routines.qr` in one launch."""
    a = x.by_rows()
    return _householder(x, a, columns, positive=False), a[..., :columns, :]


def svd(x: Matrices, columns: int) -> tuple[ROCArray, ...]:
    """`Routines.svd` in two launches, for matrices that are finite and scaled."""
    (m, n), real = x.shape[-2:], dtypes.real_of(x.dtype)
    a, info = x.by_rows(), x.new(dtype=dtypes.int32)
    lengths, values = x.new(n, dtype=real), x.new(n, dtype=real)
    if not columns:
        _start(x, plan_jacobi, (m, n), a, None, lengths, values, None, None, info)
        return info, values
    scaled_u, vh = x.new(m, n), x.new(n, n)
    _start(x, plan_jacobi, (m, n), a, x.new(n, n), lengths, values, scaled_u, vh, info)
    # Dividing by the values would not do: U must be unitary where they are zero, too.
    return info, values, _householder(x, scaled_u, columns, positive=True), vh
