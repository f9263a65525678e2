"""`dropout`, whose mask is never stored: its gradient makes that again from eight bytes."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout
from rocarray.ir.order import result_layout
from rocarray.ir.target import Target
from rocarray.nn.floats import float_arrays, fraction
from rocarray.nn.memory_order import in_order
from rocarray.random import shared
from rocarray.random.generator import Generator, Seeded
from rocarray.transforms.autodiff.rules import Step, derivative

_OPERATION = "dropout"
_THREADS = 256
# The kernel's `WIDTH`.
_WIDTH = 8


def dropout(
    x: ArrayLike, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> ROCArray:
    """Each element times 0 with probability p, and otherwise times 1 / (1 - p).

    It draws from `generator`, or else from the state that `random.seed` sets. If p is 0 or
    `training` is false, it draws nothing and gives x itself.
    """
    (x,) = float_arrays(_OPERATION, x=x)
    p = fraction(_OPERATION, "p", p)
    drawer = shared._shared if generator is None else generator
    if not isinstance(drawer, Seeded):
        raise TypeError(
            f"{_OPERATION}: generator is a {type(generator).__module__}.{type(generator).__name__}"
            ", and must be None or come from rocarray.random.default_rng"
        )
    if not training or not p:
        return x
    seed = drawer._source.integers(_OPERATION, x.device, dtypes.uint64, (1,), 0, 2**64 - 1)
    out: ROCArray = bind(DROPOUT, (x, seed), p, result_layout(x.dtype, x.shape, x._layout))
    return out


def _lower(out: ROCArray, x: ROCArray, seed: ROCArray, p: float, layout: Layout) -> None:
    if not layout.size:
        return
    if not (x._layout.aligned and in_order(x._layout, layout)):
        x = evaluation.copy_as(_OPERATION, x, layout)
    dropped, scale = min(round(p * 2**32), 2**32 - 1), 1 / (1 - p) if p < 1 else 0.0
    launch(planned(x._device, _plan, layout.dtype, layout.size), (x, seed), (out,), dropped, scale)


#: Of x and a seed; then p, and the dense layout of the result, in whose order the mask is drawn.
DROPOUT = Primitive(_OPERATION, lambda *given: given[-1], _lower)


@derivative(DROPOUT, keeps=(1,))
def _pullback(step: Step, grad: ROCArray) -> tuple[ROCArray, None]:
    return bind(DROPOUT, (grad, step.arrays[1]), *step.parameters), None


def _plan(target: Target, dtype: DType, size: int) -> Launch:
    threads = target.block_threads(_THREADS)
    grid = (grid_size(target, ceil_div(size, _THREADS * _WIDTH)), 1, 1)
    return Launch(_kernel(dtype, threads), grid, {"size": size}, 2 * size * dtype.itemsize)


@functools.lru_cache(maxsize=16)
def _kernel(dtype: DType, threads: int) -> Kernel:
    item, real = C_TYPES[dtype], C_TYPES[dtypes.widened(dtype)]
    params = parse_params(
        f"{item}* out, const {item}* x, const u64* seed, u32 dropped, {real} scale, i64 size"
    )
    body = f"dropout::thin_out<{threads}>({', '.join(param.name for param in params)});"
    return Kernel(
        f"dropout_{item}",
        "nn/dropout.hip",
        params,
        body,
        threads,
        expects=frozenset({"wide_loads"}),
    )
