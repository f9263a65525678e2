"""The largest or the mean of each window of an image."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from rocarray.compiler.indexing import ceil_div
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.functions.arguments import as_array, as_shape
from rocarray.ir import dtypes
from rocarray.ir.convolution import Window
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.nn import windows
from rocarray.nn.memory_order import arranged, has_channels_last, images_layout
from rocarray.nn.windows import PairLike, as_pair
from rocarray.nn.windows_plan import plan_pooling
from rocarray.transforms.autodiff.rules import Gradient, Step, derivative, no_derivative


def max_pool2d(
    x: ArrayLike,
    kernel_size: PairLike,
    stride: PairLike | None = None,
    padding: PairLike = 0,
    *,
    ceil_mode: bool = False,
) -> ROCArray:
    """The largest value in each window of x, which is ([batch,] channels, height, width).

    `stride` defaults to `kernel_size`. Padding never wins, and a NaN always does. With `ceil_mode`,
    the last window may reach past the padding. A window's gradient goes to one pixel: its last NaN,
    or else the first of its largest.
    """
    return _pool("max_pool2d", x, kernel_size, stride, padding, ceil_mode, False)


def avg_pool2d(
    x: ArrayLike,
    kernel_size: PairLike,
    stride: PairLike | None = None,
    padding: PairLike = 0,
    *,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> ROCArray:
    """The mean of each window of x, which is ([batch,] channels, height, width).

    `stride` defaults to `kernel_size`. Padding counts as zeros, or not at all without
    `count_include_pad`. With `ceil_mode`, the last window may reach past the padding, and that
    part never counts. Halves are summed in float32.
    """
    return _pool("avg_pool2d", x, kernel_size, stride, padding, ceil_mode, bool(count_include_pad))


def _pool(
    operation: str,
    x: ArrayLike,
    size: PairLike,
    stride: PairLike | None,
    padding: PairLike,
    ceil_mode: bool,
    counts_padding: bool,
) -> ROCArray:
    images = as_array(operation, x)
    kinds, wanted = ("iuf", "integers or floats") if operation == "max_pool2d" else ("f", "floats")
    if dtypes.kind(images.dtype) not in kinds:
        raise TypeError(f"{operation}: x must hold {wanted}, not {images.dtype}; use astype")
    size = as_pair(operation, "kernel_size", size)
    stride = size if stride is None else as_pair(operation, "stride", stride)
    padding = as_pair(operation, "padding", padding, least=0)
    if any(2 * pad > taps for pad, taps in zip(padding, size, strict=True)):
        raise ValueError(
            f"{operation}: padding {padding} must be at most half of kernel_size {size}"
        )
    batch, window = windows.batched(operation, images), Window(size, stride, padding, padding)
    if ceil_mode:
        window = _rounded_up(window, batch.shape)
    windows.check_fit(operation, batch.shape, window)
    layout = _pooled(operation, batch._layout, window, has_channels_last(images._layout))
    out: ROCArray = bind(POOLINGS[operation], (batch,), operation, window, counts_padding, layout)
    return out if batch is images else out[0]


def _rounded_up(window: Window, shape: Shape) -> Window:
    """With padding for a last window that would not fit, unless that starts past the image."""

    def after(axis: int) -> int:
        size, step, padding = window.size[axis], window.stride[axis], window.before[axis]
        start = ceil_div(window.padded(shape, axis) - size, step) * step
        end = padding + shape[2 + axis]
        return start + size - end if 0 <= start < end else padding

    return window._replace(after=(after(0), after(1)))


@functools.lru_cache(maxsize=1024)
def _pooled(operation: str, x: Layout, window: Window, channels_last: bool) -> Layout:
    shape = as_shape(operation, (*x.shape[:2], *window.places(x.shape)))
    return images_layout(x.dtype, shape, channels_last)


def _lower(out: ROCArray, *given: Any) -> None:
    *arrays, operation, window, counts_padding, layout = given
    if layout.size:
        options = (operation, window, counts_padding, layout, *[x._layout for x in arrays])
        launch(planned(out._device, plan_pooling, *options), arrays, (out,))


#: Of the arrays that `plan_pooling` names; then the operation, the window, whether padding counts,
#: and the result's layout.
POOLINGS = {
    name: Primitive(name, lambda *given: given[-1], _lower)
    for name in (
        *("avg_pool2d", "avg_pool2d_gradient"),
        *("max_pool2d", "max_pool2d_winners", "max_pool2d_gradient"),
    )
}


def _bound(operation: str, arrays: Sequence[ROCArray], step: Step, layout: Layout) -> ROCArray:
    out: ROCArray = bind(POOLINGS[operation], arrays, operation, *step.parameters[1:3], layout)
    return out


def _like_x(step: Step) -> Layout:
    x = step.layouts[0]
    return images_layout(x.dtype, x.shape, has_channels_last(x))


@derivative(POOLINGS["avg_pool2d"], keeps=())
def _avg_pullback(step: Step, grad: ROCArray) -> list[Gradient]:
    return [_bound("avg_pool2d_gradient", (grad,), step, _like_x(step))]


@derivative(POOLINGS["max_pool2d"])
def _max_pullback(step: Step, grad: ROCArray) -> list[Gradient]:
    """Finding each window's winner first saves every pixel a search of all that cover it."""
    _, window, _, pooled = step.parameters
    tap = dtypes.uint8 if math.prod(window.size) <= 256 else dtypes.int64
    winners = _bound(
        "max_pool2d_winners", step.arrays, step, layout_of(tap, pooled.shape, pooled.strides)
    )
    arrays = arranged("max_pool2d", grad, pooled), winners
    return [_bound("max_pool2d_gradient", arrays, step, _like_x(step))]


no_derivative(
    "for a second derivative, pool with max or mean over a sliding_window_view",
    *(POOLINGS[name] for name in POOLINGS if not name.endswith("pool2d")),
)
