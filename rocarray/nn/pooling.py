"""The largest or the mean of each window of an image."""

from __future__ import annotations

import functools
import math

from rocarray.core import storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_array
from rocarray.functions.creation import ones
from rocarray.functions.data_types import astype
from rocarray.functions.elementwise import add, maximum
from rocarray.ir import dtypes
from rocarray.ir.convolution import Window
from rocarray.nn import windows
from rocarray.nn.memory_order import has_channels_last
from rocarray.nn.plans.sliding import Pooling, plan_pooling
from rocarray.nn.windows import PairLike, as_pair

__all__ = ["avg_pool2d", "max_pool2d"]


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


def plain_max_pool2d(
    x: ArrayLike, kernel_size: PairLike, stride: PairLike | None = None, padding: PairLike = 0
) -> ROCArray:
    """`max_pool2d` in array operations."""
    images, window = _checked("max_pool2d", x, kernel_size, stride, padding)
    is_float = dtypes.kind(images.dtype) == "f"
    lowest = -math.inf if is_float else dtypes.integer_range(images.dtype).start
    return functools.reduce(maximum, windows.plain_taps(images, window, lowest))


def plain_avg_pool2d(
    x: ArrayLike,
    kernel_size: PairLike,
    stride: PairLike | None = None,
    padding: PairLike = 0,
    *,
    count_include_pad: bool = True,
) -> ROCArray:
    """`avg_pool2d` in array operations."""
    images, window = _checked("avg_pool2d", x, kernel_size, stride, padding)
    wide = astype(images, dtypes.widened(images.dtype))
    present = ones(wide.shape[-2:], dtype=wide.dtype, device=wide.device)
    sums = functools.reduce(add, windows.plain_taps(wide, window, 0))
    counts = functools.reduce(add, windows.plain_taps(present, window, bool(count_include_pad)))
    return astype(sums / counts, images.dtype)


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
    x, device = windows.batched(operation, given), given.device
    shape = (*x.shape[:2], *window.places(x.shape))
    channels_last = has_channels_last(given._layout)
    out = windows.new_images(operation, x, shape, channels_last)
    if out.size:
        key = (operation, x._layout, window, counts_padding, channels_last)
        start = device.plans.get(key)
        if start is None:
            launch = plan_pooling(
                device.target, operation, x._layout, window, counts_padding, channels_last
            )
            start = device.remember(key, device.prepare(launch))
        start(out._address, storage.read(x))
    return out if given.ndim == 4 else out[0]
