"""A convolution and its gradients on our own kernels. No array here is empty."""

from __future__ import annotations

import functools
from collections.abc import Callable

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once, planned
from rocarray.core.terms import Scalar, cast
from rocarray.functions.creation import zeros
from rocarray.functions.trees import term
from rocarray.functions.views import pick_axes, reshape
from rocarray.ir import dtypes
from rocarray.ir.convolution import Convolution
from rocarray.ir.layout import Layout
from rocarray.nn import convolution_phases
from rocarray.nn.convolution_plan import (
    padded_channels,
    plan_add_splits,
    plan_tiled,
    plan_weights,
    suits_tiles,
)
from rocarray.nn.memory_order import arranged, has_channels_last, images_layout, in_order
from rocarray.nn.windows import CHANNELS_FIRST, CHANNELS_LAST
from rocarray.nn.windows_plan import plan_direct
from rocarray.primitives.matmul import shapes
from rocarray.primitives.matmul.tiles import Blocking
from rocarray.runtime.device import Device


@functools.lru_cache(maxsize=1024)
def result_layout(first: Layout, second: Layout, call: Convolution) -> Layout:
    """The order that `fill` writes without a copy."""
    channels_last = suits_tiles(call) or has_channels_last(first) or has_channels_last(second)
    return images_layout(call.dtype, call.shape(call.result), channels_last)


def fill(out: ROCArray, first: ROCArray, second: ROCArray, call: Convolution) -> None:
    """From the call's `operands`. `out` is dense, in any order."""
    layout = result_layout(first._layout, second._layout, call)
    is_ready = in_order(out._layout, layout)
    written = out if is_ready else storage.allocate("conv2d", out._device, layout)
    _WAYS[call.result, suits_tiles(call)](written, first, second, call)
    if not is_ready:
        evaluation.store("conv2d", out, written)


def dense(x: ROCArray) -> ROCArray:
    """x itself if it is row-major and aligned, else such a copy."""
    if x._layout.contiguous and x._layout.aligned:
        return x
    return evaluation.compute("conv2d", x.device, x, x.shape, row_major=True)


def _direct(out: ROCArray, x: ROCArray, weight: ROCArray, call: Convolution) -> None:
    plan = planned(out._device, plan_direct, call, out._layout, x._layout, weight._layout)
    launch(plan, (x, weight), (out,))


def through_tiles(
    out: ROCArray,
    x: ROCArray,
    weight: ROCArray,
    call: Convolution,
    blocking: Blocking | None = None,
) -> None:
    """The implicit GEMM. `out` has its channels last."""
    operands = _channels_last(x, call.groups), _channels_last(weight, 1)
    _multiply(out, operands, *once(out._device, _plan_tiles, call, blocking))


def _plan_tiles(device: Device, call: Convolution, blocking: Blocking | None) -> tuple[Plan, int]:
    if call.result == "weight":
        product, splits = plan_weights(device.target, call)
    else:
        blocking = blocking or shapes.tuned(device, "conv2d", call.dtype)
        product, splits = plan_tiled(device.target, call, blocking)
    return device.prepare(product), splits


def _multiply(out: ROCArray, operands: tuple[ROCArray, ...], product: Plan, splits: int) -> None:
    if splits == 1:
        launch(product, operands, (out,))
        return
    device = out._device
    partials = storage.new_array("conv2d", device, dtypes.widened(out.dtype), (splits, out.size))
    launch(product, operands, (partials,))
    launch(planned(device, plan_add_splits, out.dtype, out.size, splits), (partials,), (out,))


def _input_gradient(out: ROCArray, grad: ROCArray, weight: ROCArray, call: Convolution) -> None:
    """By forward convolutions of the output's gradient, so that no stride multiplies by zeros."""
    device = out._device
    parts, is_covered = convolution_phases.parts(call, out._layout, weight._layout)
    if not is_covered:
        evaluation.store("conv2d", out, Scalar(0, call.dtype))
    if suits_tiles(call):  # once, for all the parts
        grad = arranged("conv2d", grad, images_layout(call.dtype, grad.shape, channels_last=True))
    for part, taps, pixels in parts:
        outputs, inputs, *size = part.weight_shape
        filters = reshape(dense(storage.view(weight, *taps)), (outputs, *size, inputs))
        filters = pick_axes(filters, CHANNELS_FIRST)
        if call.window.stride == (1, 1):
            fill(out, grad, filters, part)
            continue
        found = storage.allocate(
            "conv2d", device, images_layout(call.dtype, part.output_shape, True)
        )
        fill(found, grad, filters, part)
        spread = storage.view(out, *pixels)
        evaluation.store("conv2d", spread, reshape(pick_axes(found, CHANNELS_LAST), spread.shape))


def _weights_through_tiles(out: ROCArray, grad: ROCArray, x: ROCArray, call: Convolution) -> None:
    device, counts = out._device, (call.group_outputs, call.group_inputs)
    outputs, inputs = (padded_channels(device.target, call.dtype, each) for each in counts)
    written = out
    if (outputs, inputs) != counts:
        shape = (call.groups, outputs, *call.window.size, inputs)
        written = storage.new_array("conv2d", device, call.dtype, shape)
    operands = _channels_last(grad, call.groups), _channels_last(x, call.groups)
    _multiply(written, operands, *once(device, _plan_tiles, call, None))
    if written is not out:
        kept = written[:, : counts[0], :, :, : counts[1]]
        evaluation.store("conv2d", reshape(pick_axes(out, CHANNELS_LAST), kept.shape), kept)


def _weights_by_reduction(out: ROCArray, grad: ROCArray, x: ROCArray, call: Convolution) -> None:
    """Over the axes (group, output, input, tap down, tap across, image, down, across)."""
    window, (batch, _, *places) = call.window, call.output_shape
    if max(*window.before, *window.after) > 0:
        sides = (window.before[n] + x.shape[2 + n] + max(0, window.after[n]) for n in (0, 1))
        layout = images_layout(x.dtype, (*x.shape[:2], *sides), has_channels_last(x._layout))
        padded = storage.allocate("conv2d", x._device, layout)
        evaluation.store("conv2d", padded, Scalar(0, x.dtype))
        top, left = window.before
        padded[:, :, top : top + x.shape[2], left : left + x.shape[3]] = x
        x = padded
    image, channel, *pixel = x._layout.strides
    taps, steps = ((pixel[0] * a, pixel[1] * b) for a, b in (window.dilation, window.stride))
    patches = storage.view(
        x,
        (call.groups, 1, call.group_inputs, *window.size, batch, *places),
        (channel * call.group_inputs, 0, channel, *taps, image, *steps),
    )
    by_group = (call.groups, call.group_outputs, 1, 1, 1, batch, *places)
    wide, grads = dtypes.widened(call.dtype), reshape(pick_axes(grad, (1, 0, 2, 3)), by_group)
    products = term("multiply", cast(grads, wide), cast(patches, wide))
    shape = (*by_group[:2], *patches.shape[2:])
    reducer = Reducer("conv2d", "Sum", wide, call.dtype)
    sums = evaluation.reduce(out._device, reducer, products, shape, (5, 6, 7))
    evaluation.store("conv2d", out, reshape(sums, out.shape))


#: By the result, and by whether the groups are wide enough for tiles.
_WAYS: dict[tuple[str, bool], Callable[[ROCArray, ROCArray, ROCArray, Convolution], None]] = {
    ("output", True): through_tiles,
    ("output", False): _direct,
    ("input", True): _input_gradient,
    ("input", False): _input_gradient,
    ("weight", True): _weights_through_tiles,
    ("weight", False): _weights_by_reduction,
}


def _channels_last(x: ROCArray, groups: int) -> ROCArray:
    """x's memory as the tiled kernels read it, with each group filled up to `padded_channels`."""
    present = x._layout.shape[1] // groups
    channels = padded_channels(x._device.target, x._layout.dtype, present)
    if present == channels and _is_dense_with_channels_last(x._layout):
        return x
    moved = pick_axes(x, CHANNELS_LAST)
    if present == channels:
        return dense(moved)
    padded = zeros((*moved.shape[:3], groups, channels), dtype=x.dtype, device=x.device)
    padded[..., :present] = reshape(moved, (*moved.shape[:3], groups, present))
    return padded


@functools.lru_cache(maxsize=1024)
def _is_dense_with_channels_last(x: Layout) -> bool:
    return x.aligned and in_order(x, images_layout(x.dtype, x.shape, channels_last=True))
