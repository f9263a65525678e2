"""One axis of the exact Euclidean distance transform."""

from __future__ import annotations

import functools
import math

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive
from rocarray.ir import dtypes
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.ir.target import Target

#: An image has only thousands of lines, which small blocks spread over the whole GPU.
_THREADS = 64


def _result(costs: Layout, axis: int, spacing: float) -> tuple[Layout, Layout]:
    return layout_of(dtypes.float64, costs.shape), layout_of(dtypes.int32, costs.shape)


def _lower(out: ROCArray, nearest: ROCArray, costs: ROCArray, axis: int, spacing: float) -> None:
    if costs.size:
        name, device = "distance_transform_edt", costs._device
        stacks = storage.new_array(name, device, dtypes.int32, costs.shape)
        plan = planned(device, _plan, costs.shape, axis)
        launch(plan, (evaluation.contiguous(name, costs),), (out, nearest, stacks), spacing)


#: `bind(DISTANCES, [costs], axis, spacing)`: the least of costs[j] + ((i - j) * spacing)^2 along an
#: axis shorter than 2^31, and the first such j. The costs are float64.
DISTANCES = Primitive("distance_transform_edt", _result, _lower)


def _plan(target: Target, shape: Shape, axis: int) -> Launch:
    threads, lines = 1 if target.serial else _THREADS, math.prod(shape) // shape[axis]
    return Launch(
        _kernel(threads),
        (grid_size(target, ceil_div(lines, threads)), 1, 1),
        {"lines": lines, "length": shape[axis], "inner": math.prod(shape[axis + 1 :])},
        20 * math.prod(shape),
    )


@functools.lru_cache(maxsize=2)
def _kernel(threads: int) -> Kernel:
    params = parse_params(
        "f64* out, i32* nearest, i32* stacks, const f64* costs, f64 spacing, i64 lines, "
        "i32 length, i64 inner"
    )
    body = f"distances<{threads}>({', '.join(param.name for param in params)});"
    return Kernel("distances", "scipy/distances.hip", params, body, threads)
