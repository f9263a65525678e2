"""Running our own GEMM."""

from __future__ import annotations

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once
from rocarray.ir import dtypes
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.primitives.matmul import shapes, tiles
from rocarray.primitives.matmul.stacks import Stacks, copied, seen_as
from rocarray.primitives.matmul.tiles import Blocking
from rocarray.runtime.device import Device


def prepare(
    device: Device, a: Layout, b: Layout, batch: Shape, blocking: Blocking | None = None
) -> tuple[Plan, Shape | None]:
    """The launch, and the shape of its partial products if it makes those."""
    target = device.target
    blocking = blocking or shapes.tuned(device, tiles.outline(target, a, b, batch).kernel, a.dtype)
    tiled = tiles.plan_tiled(target, a, b, batch, blocking)
    return device.prepare(tiled.launch), tiled.partial_shape


def fill(
    stacks: Stacks, out: ROCArray, a: ROCArray, b: ROCArray, blocking: Blocking | None = None
) -> None:
    device, dtype, batch = out._device, out.dtype, stacks.batch
    a, b = seen_as(a, stacks.a), seen_as(b, stacks.b)
    a, b = (x if x.dtype == dtype else copied(x, dtype) for x in (a, b))
    if dtype == dtypes.bool_:
        # Tiles multiply the bytes, whose products could cancel unless each is 0 or 1.
        a, b = (copied(x, dtypes.int8).view(dtype) for x in (a, b))
    plan, partial_shape = once(device, prepare, a._layout, b._layout, batch, blocking)
    if partial_shape is None:
        launch(plan, (a, b), (out,))
        return
    partials = storage.new_array("matmul", device, dtypes.widened(dtype), partial_shape)
    launch(plan, (a, b), (partials,))
    reducer = Reducer("matmul", "Sum", partials.dtype, dtype)
    total = evaluation.reduce(device, reducer, partials, partial_shape, (1,))
    evaluation.store("matmul", seen_as(out, layout_of(dtype, total.shape)), total)
