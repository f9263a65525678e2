"""Linear interpolation between points."""

from __future__ import annotations

import functools

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target

_THREADS, _ITEMS = 256, 4


def _result(queries: Layout, *_: Layout) -> Layout:
    return layout_of(dtypes.float64, queries.shape)


def _lower(out: ROCArray, queries: ROCArray, xs: ROCArray, *heights: ROCArray) -> None:
    if out.size:
        reads = [evaluation.contiguous("interp", x) for x in (queries, xs, *heights)]
        launch(planned(out._device, _plan, queries.dtype, xs.size, out.size), reads, (out,))


#: `bind(INTERP, [queries, xs, ys, left, right])`. All but the queries are float64.
INTERP = Primitive("interp", _result, _lower)


def _plan(target: Target, item: DType, points: int, count: int) -> Launch:
    return Launch(
        _kernel(C_TYPES[item], target.block_threads(_THREADS)),
        (grid_size(target, ceil_div(count, _THREADS * _ITEMS)), 1, 1),
        {"points": points, "count": count},
        count * (item.itemsize + 8) + 16 * points,
    )


@functools.lru_cache(maxsize=64)
def _kernel(item: str, threads: int) -> Kernel:
    params = parse_params(
        f"f64* out, const {item}* queries, const f64* xs, const f64* ys, const f64* left, "
        "const f64* right, i64 points, i64 count"
    )
    body = f"interpolate<{threads}, {_ITEMS}>({', '.join(param.name for param in params)});"
    return Kernel(f"interp_{item}", "array/interp.hip", params, body, threads)
