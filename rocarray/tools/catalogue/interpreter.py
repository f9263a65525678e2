"""Cases for the interpreter kernels: the common sets, and a sample of the others."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import rocarray
from rocarray.compiler import interpreter, interpreter_reduce, reduce
from rocarray.compiler.indexing import Operand
from rocarray.compiler.reduce import Reducer
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch
from rocarray.functions.instruction_sets import candidates
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import LOAD, SCALAR, Expr, Node
from rocarray.ir.layout import Shape, broadcast_strides
from rocarray.primitives.elementwise import OPS
from rocarray.tools.case import Case, Data

_SAMPLE = (dtypes.int16, dtypes.float16, dtypes.float32, dtypes.float64, dtypes.complex128)


def operand(x: ROCArray, shape: Shape) -> Operand:
    return Operand(broadcast_strides(x._layout, shape), x.dtype.itemsize)


def interpreted(
    expr: Expr, results: tuple[int, ...], arrays: Sequence[ROCArray], *numbers: float
) -> tuple[ROCArray, ...]:
    """The nodes `results`, by the interpreter whatever has been compiled."""
    device, shape = arrays[0].device, rocarray.broadcast_shapes(*(x.shape for x in arrays))
    outs = [rocarray.empty(shape, dtype=expr[place].dtype, device=device) for place in results]
    written, read = ([operand(x, shape) for x in each] for each in (outs, arrays))
    planned = interpreter.plan(device.target, candidates, expr, results, shape, written, read)
    if planned is None:
        raise ValueError("the interpreter does not serve this expression")
    launch(device.prepare(planned), arrays, outs, *numbers)
    return tuple(outs)


def reduced(reducer: Reducer, x: ROCArray, axes: tuple[int, ...], divisor: float = 1) -> ROCArray:
    """x reduced into a row-major array, by the interpreter whatever has been compiled."""
    device, shape, strides = x.device, x.shape, operand(x, x.shape).strides
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    out = rocarray.empty([shape[axis] for axis in kept], dtype=reducer.result, device=device)
    steps = reduce.row_major_over(shape, kept)
    order = reduce.order_of(device.target, reducer, x.dtype, shape, axes, strides, steps)
    plan = interpreter_reduce.plan(device.target, reducer, x.dtype, shape, order, strides, steps)
    if plan is None:
        raise ValueError("the interpreter does not serve this reduction")
    states = rocarray.empty(plan.scratch_bytes, dtype=dtypes.uint8, device=device)
    first = device.prepare(plan.first)
    launch(lambda to, partials, source: first(to, source, partials, divisor), [x], [out, states])
    if plan.merge:
        launch(device.prepare(plan.merge), [states], [out], divisor)
    return out


def row(name: str, dtype: DType, *args: int) -> Node:
    return Node(OPS[name].formula(dtype), OPS[name].result_dtype(dtype), args)


def _common(_xp: Any, a: ROCArray, b: ROCArray) -> tuple[ROCArray, ...]:
    real = a.dtype
    leaves = Node(LOAD, real), Node(LOAD, real), Node(SCALAR, real)
    steps = row("multiply", real, 0, 2), row("sin", real, 3), row("less", real, 0, 1)
    return interpreted((*leaves, *steps), (4, 5), [a[::-1].mT, b], 0.5)


def _rare(_xp: Any, a: ROCArray, b: ROCArray) -> tuple[ROCArray, ...]:
    leaf = Node(LOAD, a.dtype)
    return interpreted((leaf, leaf, row("fmax", a.dtype, 0, 1)), (2,), [a, b])


def cases() -> Iterator[Case]:
    yield Case(
        "the interpreter, common instructions",
        (Data((3, 7, 11), dtypes.float64), Data((7,), dtypes.float64)),
        _common,
        lambda np, a, b: (np.sin(a[::-1].mT * 0.5), a[::-1].mT < b),
    )
    for dtype in _SAMPLE:
        yield Case(
            f"the interpreter, instructions for {dtype}",
            (Data((131,), dtype),) * 2,
            _rare,
            lambda np, a, b: np.fmax(a, b),
            uses_float64=True,  # every set converts to and from it
        )
    yield Case(
        "the interpreter, a variance down columns",
        (Data((9001, 5), dtypes.float32),),
        lambda _xp, a: reduced(Reducer("var", "Variance", a.dtype, a.dtype), a, (0,), 9001),
        lambda _np, a: a.var(axis=0),
        tolerance=16,
        uses_float64=True,
    )
    yield Case(
        "the interpreter, a complex sum along rows",
        (Data((3, 70), dtypes.complex128),),
        lambda _xp, a: reduced(Reducer("sum", "Sum", a.dtype, a.dtype), a, (1,)),
        lambda _np, a: a.sum(axis=1),
        scale=70,
    )
