"""The largest or the mean of each window of an image."""

from __future__ import annotations

import functools
from collections.abc import Hashable

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.functions.arguments import as_array, as_shape
from rocarray.ir import dtypes
from rocarray.ir.convolution import Window
from rocarray.ir.layout import Layout
from rocarray.nn import windows
from rocarray.nn.memory_order import has_channels_last, images_layout
from rocarray.nn.windows import PairLike, as_pair
from rocarray.nn.windows_plan import Pooling, plan_pooling


def max_pool2d(
    x: ArrayLike, kernel_size: PairLike, stride: PairLike | None = None, padding: PairLike = 0
) -> ROCArray:
    """The largest value in each window of x, which is ([batch,] channels, height, width).

    `stride` defaults to `kernel_size`. Padding never wins, and a NaN always does.
    """
    return _pool("max_pool2d", *_checked("max_pool2d", x, kernel_size, stride, padding))


def avg_pool2d(
    x: ArrayLike,
    kernel_size: PairLike,
    stride: PairLike | None = None,
    padding: PairLike = 0,
    *,
    count_include_pad: bool = True,
) -> ROCArray:
    """The mean of each window of x, which is ([batch,] channels, height, width).

    `stride` defaults to `kernel_size`. Padding counts as zeros, or not at all without
    `count_include_pad`. Halves are summed in float32.
    """
    images, window = _checked("avg_pool2d", x, kernel_size, stride, padding)
    return _pool("avg_pool2d", images, window, bool(count_include_pad))


def _checked(
    operation: Pooling, x: ArrayLike, size: PairLike, stride: PairLike | None, padding: PairLike
) -> tuple[ROCArray, Window]:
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
    window = Window(size, stride, padding, padding)
    windows.check_fit(operation, windows.batched(operation, images).shape, window)
    return images, window


def _pool(
    operation: Pooling, given: ROCArray, window: Window, counts_padding: bool = False
) -> ROCArray:
    x, channels_last = windows.batched(operation, given), has_channels_last(given._layout)
    out: ROCArray = bind(
        POOLINGS[operation], (x,), operation, window, counts_padding, channels_last
    )
    return out if x is given else out[0]


@functools.lru_cache(maxsize=1024)
def _result(
    x: Layout, operation: Pooling, window: Window, counts_padding: bool, channels_last: bool
) -> Layout:
    shape = as_shape(operation, (*x.shape[:2], *window.places(x.shape)))
    return images_layout(x.dtype, shape, channels_last)


def _lower(out: ROCArray, x: ROCArray, operation: Pooling, *options: Hashable) -> None:
    if out._layout.size:
        launch(planned(x._device, plan_pooling, operation, x._layout, *options), (x,), (out,))


POOLINGS = {name: Primitive(name, _result, _lower) for name in ("avg_pool2d", "max_pool2d")}
