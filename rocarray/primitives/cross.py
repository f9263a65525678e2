"""The cross product of vectors along the last axis, in one pass of array/cross.hip."""

from __future__ import annotations

import functools

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, Space
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import Layout, broadcast_shapes, broadcast_strides, collapse, layout_of
from rocarray.ir.target import Target


@functools.lru_cache(maxsize=1024)
def _result(a: Layout, b: Layout) -> Layout:
    batch = broadcast_shapes("cross, with its axis moved last", a.shape[:-1], b.shape[:-1])
    return layout_of(dtypes.promote(a.dtype, b.dtype), (*batch, 3))


def _lower(out: ROCArray, a: ROCArray, b: ROCArray) -> None:
    if out.size:
        launch(planned(out._device, _plan, out._layout, a._layout, b._layout), (a, b), (out,))


CROSS = Primitive("cross", _result, _lower)


def _plan(target: Target, out: Layout, a: Layout, b: Layout) -> Launch:
    strides = [broadcast_strides(x, out.shape) for x in (a, b)]
    extents, (a_steps, b_steps) = collapse(out.shape, strides, range(len(out.shape) - 1))
    operands = [Operand(x, y.dtype.itemsize) for x, y in zip(strides, (a, b), strict=True)]
    index, space = indexing.index_type(out.shape, operands), Space("p", len(extents))
    threads = target.block_threads(256)
    constants = {
        **space.constants(extents, {"a": a_steps, "b": b_steps}),
        "a_step": a.strides[-1],
        "b_step": b.strides[-1],
        "count": out.size,
    }
    return Launch(
        _kernel(out.dtype, a.dtype, b.dtype, index, space, threads),
        (indexing.grid_size(target, indexing.ceil_div(out.size, 3 * threads)), 1, 1),
        constants,
        out.nbytes + indexing.moved_bytes(out.shape, operands),
    )


@functools.lru_cache(maxsize=256)
def _kernel(out: DType, a: DType, b: DType, index: str, space: Space, threads: int) -> Kernel:
    left, right = ("b8" if each == dtypes.bool_ else C_TYPES[each] for each in (a, b))
    numbers = ["count", "a_step", "b_step", *space.stride_names("a"), *space.stride_names("b")]
    lines = [
        f"cross<{threads}>(out, count, [&](Index vector, int place) {{",
        *space.unravel(index, "vector"),
        f"return cross_component<{C_TYPES[out]}>(place,",
        f"    a + ({' + '.join(space.terms('a'))}), a_step,",
        f"    b + ({' + '.join(space.terms('b'))}), b_step);",
    ]
    return Kernel(
        name=f"cross_{C_TYPES[out]}",
        family="array/cross.hip",
        params=(
            *parse_params(f"{C_TYPES[out]}* out, const {left}* a, const {right}* b"),
            *(Param(index, name) for name in numbers),
            *space.params(index),
        ),
        body="\n    ".join(lines) + "\n  });",
        threads=threads,
        declarations=f"using Index = {index};\n",
    )
