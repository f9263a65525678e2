"""The matrix product, and the choice of its route, which is fixed for each pair of layouts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from rocarray.backends.base import Blas
from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.jobs import Reduce
from rocarray.core.launch import Plan, launch, once
from rocarray.core.primitive import Primitive, bind
from rocarray.core.terms import cast
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.gemm import BLAS_MAX
from rocarray.ir.layout import Layout, Shape, broadcast_strides, layout_of
from rocarray.primitives.matmul import blas, classes, direct, own, sums, tiles
from rocarray.primitives.matmul.stacks import Stacks, copied, seen_as, stacks_of
from rocarray.runtime.device import Device

#: A route to take wherever it can serve, so as to check or time it.
Preference: TypeAlias = Literal["blas", "tiles"] | None

#: With less than this in each of many calls, it is faster to copy the operands and make one.
_CALL_BYTES = 256 << 10


class _Route(NamedTuple):
    """How a product is computed: by one launch of `plan`, or else by `steps(out, a, b)`."""

    result: Layout
    plan: Plan | None
    numbers: tuple[int, ...] = ()
    steps: Callable[[ROCArray, ROCArray, ROCArray], None] | None = None


def _lower(out: ROCArray, a: ROCArray, b: ROCArray, route: _Route) -> None:
    if route.plan:
        launch(route.plan, (a, b), (out,), *route.numbers)
    elif route.steps:
        route.steps(out, a, b)


MATMUL = Primitive("matmul", lambda _a, _b, route: route.result, _lower)


def multiply(a: ROCArray, b: ROCArray, *, prefer: Preference = None) -> ROCArray:
    """`a @ b` on one device. A product that is a reduction may take in deferred operands."""
    device, key = a._device, (_route, a._layout, b._layout, prefer)
    route: Any = device.plans.get(key) or device.remember(key, _route(device, *key[1:]))
    if type(route) is _Route:
        product: ROCArray = bind(MATMUL, (a, b), route)
        return product
    total: ROCArray = bind(route, (a, b)) if type(route) is Reduce else route(a, b)
    return total


def _route(
    device: Device, a: Layout, b: Layout, prefer: Preference
) -> _Route | Reduce | sums.Product:
    if a.shape == b.shape and len(a.shape) == 1:
        return sums.plan_dot(device, a, b)
    stacks = stacks_of(a, b)
    left, right, batch, result = stacks
    dtype, target = result.dtype, device.target
    if not (a.size and b.size):
        return sums.plan_sum(device, a, b, stacks)
    if prefer is None:
        if sums.streams_a_matrix(target, stacks):
            return sums.plan_sum(device, a, b, stacks)
        if direct.suits(target, stacks) and (found := direct.prepare(device, stacks)):
            return _Route(result, *found)
        if sums.beats_blas(target, stacks):
            return sums.plan_sum(device, a, b, stacks)
        if blas.may_serve(stacks) and classes.takes_own_kernel(device, stacks):
            prefer = "tiles"
    if prefer != "tiles" and blas.may_serve(stacks):
        library = device.backend.blas()
        if library is None and prefer is None:
            return _ask_for_blas_again
        if library and library.supports(dtype):
            if blas.can_read(left, dtype) and blas.can_read(right, dtype):
                calls = blas.plan_gemm(left, right, batch)
                if calls.repeats <= 2:
                    return _Route(result, blas.prepare(device, library, calls))
            return _Route(result, None, (), functools.partial(_through_blas, library, stacks))
    if tiles.suits_tiles(target, dtype, left, right, batch):
        if left.dtype == right.dtype != dtypes.bool_:
            plan, partial_shape = once(device, own.prepare, left, right, batch, None)
            if partial_shape is None:
                return _Route(result, plan)
        return _Route(result, None, (), functools.partial(own.fill, stacks))
    return sums.plan_sum(device, a, b, stacks)


def _ask_for_blas_again(a: ROCArray, b: ROCArray) -> ROCArray:
    """It may only have lacked the memory to start."""
    return multiply(a, b, prefer="blas" if a._device.backend.blas() else "tiles")


def _repeated(x: ROCArray, batch: Shape) -> ROCArray:
    shape = (*batch, *x.shape[-2:])
    return storage.view(x, shape, broadcast_strides(x._layout, shape))


def _through_blas(library: Blas, stacks: Stacks, out: ROCArray, a: ROCArray, b: ROCArray) -> None:
    dtype, batch = out.dtype, stacks.batch
    a, b = seen_as(a, stacks.a), seen_as(b, stacks.b)
    a, b = (x if blas.can_read(x._layout, dtype) else copied(x, dtype) for x in (a, b))
    calls = blas.plan_gemm(a._layout, b._layout, batch)
    if calls.repeats > 2:
        a_whole, b_whole = _repeated(a, batch), _repeated(b, batch)
        if a_whole.nbytes + b_whole.nbytes < (calls.repeats - 2) * _CALL_BYTES:
            a, b = (evaluation.contiguous("matmul", x) for x in (a_whole, b_whole))
            calls = blas.plan_gemm(a._layout, b._layout, batch)
    launch(once(out._device, blas.prepare, library, calls), (a, b), (out,))
