"""`matmul`: batched and broadcasting, on the vendor's BLAS where that serves, else on our GEMM."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from rocarray.backends.base import Blas
from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.late import method
from rocarray.core.terms import cast
from rocarray.functions.arguments import as_arrays
from rocarray.functions.outputs import into
from rocarray.functions.trees import term
from rocarray.functions.views import broadcast_to, pick_axes, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.gemm import BLAS_MAX
from rocarray.ir.layout import Layout, Shape, broadcast_shapes
from rocarray.ir.order import inverse, stack_order
from rocarray.primitives.gemm import plan_tiled, suits_tiles
from rocarray.primitives.matmul import GemmPlan, blas_can_read, plan_gemm

__all__ = ["matmul"]

#: With less than this in each of many calls, it is faster to copy the operands and make one.
_CALL_BYTES = 256 << 10


@method
def matmul(x1: ArrayLike, x2: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
    """The matrix product over the last two axes; the others broadcast.

    A vector on the left is a row and on the right a column, and its axis is dropped from the
    result. Half precision is accumulated in float32, and float32 is never rounded to TF32.
    """
    return into("matmul", out, _matmul(x1, x2, _product))


def matmul_without_blas(x1: ArrayLike, x2: ArrayLike, /) -> ROCArray:
    """`matmul` as a device with no BLAS computes it, to check and time that on any device."""
    return _matmul(x1, x2, _own_product)


def _matmul(
    x1: ArrayLike, x2: ArrayLike, product: Callable[[ROCArray, ROCArray, Shape, DType], ROCArray]
) -> ROCArray:
    left, right = as_arrays("matmul", x1, x2)
    if not left.ndim or not right.ndim:
        raise ValueError(
            f"matmul: shapes {left.shape} and {right.shape} must each have an axis; "
            "use * to scale by a number"
        )
    a = left[None, :] if left.ndim == 1 else left
    b = right[:, None] if right.ndim == 1 else right
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(
            f"matmul: shapes {left.shape} and {right.shape} do not align: the first has "
            f"{a.shape[-1]} columns and the second {b.shape[-2]} rows"
        )
    batch = broadcast_shapes(
        f"matmul of {left.shape} and {right.shape}, before the last two axes",
        a.shape[:-2],
        b.shape[:-2],
    )
    dtype = dtypes.promote(a.dtype, b.dtype)
    order = stack_order(batch, 2, a._layout, b._layout) if len(batch) > 1 else ()
    if list(order) == sorted(order):
        out = product(a, b, batch, dtype)
    else:  # as in NumPy, the result's batch axes lie as the operands' do
        a, b = (pick_axes(x[(None,) * (len(order) - x.ndim)], order) for x in (a, b))
        out = pick_axes(product(a, b, tuple(batch[n] for n in order[:-2]), dtype), inverse(order))
    if left.ndim > 1 and right.ndim > 1:
        return out
    return out[..., 0 if left.ndim == 1 else slice(None), 0 if right.ndim == 1 else slice(None)]


def _product(a: ROCArray, b: ROCArray, batch: Shape, dtype: DType) -> ROCArray:
    (m, k), n = a.shape[-2:], b.shape[-1]
    if _streams_a_narrow_matrix(a, b, dtype):
        return _as_reduction(a, b, batch, dtype)
    # BLAS gives a dot product a single block, where a reduction spreads it over the device.
    if a.size and b.size and m * n > 1 and max(m, n, k) <= BLAS_MAX:
        blas = a.device.backend.blas()
        if blas and blas.supports(dtype):
            return _through_blas(blas, _readable(a, dtype), _readable(b, dtype), batch)
    return _own_product(a, b, batch, dtype)


def _streams_a_narrow_matrix(a: ROCArray, b: ROCArray, dtype: DType) -> bool:
    """A large, narrow matrix times a vector: a reduction reads it at memory speed, BLAS at half."""
    matrix = a if b.shape[-1] == 1 else b if a.shape[-2] == 1 else None
    if matrix is None or a.device.target.serial or dtypes.kind(dtype) != "f":
        return False
    return matrix.size >= 1 << 22 and 1 < min(matrix.shape[-2:]) <= 64


def _own_product(a: ROCArray, b: ROCArray, batch: Shape, dtype: DType) -> ROCArray:
    if a.size and b.size and suits_tiles(a.device.target, dtype, a._layout, b._layout, batch):
        a, b = (x if x.dtype == dtype else _copied(x, dtype) for x in (a, b))
        if dtype == dtypes.bool_:
            # Tiles multiply the bytes, whose products could cancel unless each is 0 or 1.
            a, b = (_copied(x, dtypes.int8).view(dtype) for x in (a, b))
        return _through_tiles(a, b, batch)
    return _as_reduction(a, b, batch, dtype)


class _Tiled(NamedTuple):
    start: Callable[..., None]
    partial_shape: Shape | None


def _through_tiles(a: ROCArray, b: ROCArray, batch: Shape) -> ROCArray:
    device, dtype, shape = a.device, a.dtype, (*batch, a.shape[-2], b.shape[-1])
    key = (_Tiled, a._layout, b._layout, batch)
    plan: _Tiled | None = device.plans.get(key)
    if plan is None:
        storage.new_array("matmul", device, dtype, shape)  # only a result that fits has a plan
        launch, partial_shape = plan_tiled(device.target, a._layout, b._layout, batch)
        plan = device.remember(key, _Tiled(device.prepare(launch), partial_shape))
    if plan.partial_shape is None:
        out = storage.new_array("matmul", device, dtype, shape)
        plan.start(out._address, storage.read(a), storage.read(b))
        return out
    partials = storage.new_array("matmul", device, dtypes.widened(dtype), plan.partial_shape)
    plan.start(partials._address, storage.read(a), storage.read(b))
    reducer = Reducer("matmul", "Sum", partials.dtype, dtype)
    return reshape(evaluation.reduce(device, reducer, partials, partials.shape, (1,)), shape)


def _as_reduction(a: ROCArray, b: ROCArray, batch: Shape, dtype: DType) -> ROCArray:
    """The sum over k of a[..., m, k, None] * b[..., None, k, n], with no product stored."""
    wide = dtypes.widened(dtype)
    products = term("multiply", cast(a[..., None], wide), cast(b[..., None, :, :], wide))
    shape = (*batch, *a.shape[-2:], b.shape[-1])
    reducer = Reducer("matmul", "Sum", wide, dtype)
    return evaluation.reduce(a.device, reducer, products, shape, (len(shape) - 2,))


def _readable(x: ROCArray, dtype: DType) -> ROCArray:
    """x itself if BLAS can read it as `dtype`, else a copy."""
    return x if x.dtype == dtype and blas_can_read(x._layout) else _copied(x, dtype)


def _copied(x: ROCArray, dtype: DType) -> ROCArray:
    """A row-major copy of x as `dtype`, with one matrix along each axis that repeats them."""
    once = x[tuple(slice(None if stride else 1) for stride in x._layout.strides[:-2])]
    return evaluation.compute("matmul", x.device, cast(once, dtype), once.shape, row_major=True)


@functools.lru_cache(maxsize=1024)
def _plan(a: Layout, b: Layout, batch: Shape) -> GemmPlan:
    return plan_gemm(a, b, batch)


def _through_blas(blas: Blas, a: ROCArray, b: ROCArray, batch: Shape) -> ROCArray:
    device = a.device
    plan = _plan(a._layout, b._layout, batch)
    if plan.repeats > 2:
        a_whole, b_whole = (broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
        if a_whole.nbytes + b_whole.nbytes < (plan.repeats - 2) * _CALL_BYTES:
            a, b = (evaluation.contiguous("matmul", x) for x in (a_whole, b_whole))
            plan = _plan(a._layout, b._layout, batch)
    out = storage.new_array("matmul", device, a.dtype, (*batch, a.shape[-2], b.shape[-1]))
    addresses, itemsize = (out._address, storage.read(a), storage.read(b)), out.itemsize

    def run() -> None:
        for call, offsets in plan.calls():
            c, x, y = (at + step * itemsize for at, step in zip(addresses, offsets, strict=True))
            blas.gemm(call, c, x, y, device.stream)

    device.submit(f"{blas.name} gemm", a.nbytes + b.nbytes + out.nbytes, run, uses_handle=True)
    return out
