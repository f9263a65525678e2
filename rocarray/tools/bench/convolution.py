"""Our own convolution on ResNet's layers, against PyTorch's, which is cuDNN or MIOpen on a GPU."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.nn.convolution import conv2d_without_miopen
from rocarray.nn.windows import CHANNELS_FIRST
from rocarray.tools.case import Case, Data, Host

#: The image's side, the channels in and out, the window's side, and the stride.
LAYERS = (
    (224, 3, 64, 7, 2),
    (56, 64, 64, 3, 1),
    (56, 64, 128, 3, 2),
    (28, 128, 128, 3, 1),
    (14, 256, 256, 3, 1),
    (7, 512, 512, 3, 1),
    (14, 1024, 256, 1, 1),
)


def host_windows(x: Host, size: int, stride: int, padding: int, fill: float = 0) -> Host:
    """Square windows over x's last two axes, as two further axes."""
    padded = np.pad(x, [(0, 0), (0, 0), (padding,) * 2, (padding,) * 2], constant_values=fill)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), axis=(2, 3))
    return windows[:, :, ::stride, ::stride]


def host_conv2d(x: Host, weight: Host, stride: int, padding: int) -> Host:
    images = host_windows(x, weight.shape[-1], stride, padding)
    return np.stack([np.tensordot(weight, each, ((1, 2, 3), (0, 3, 4))) for each in images])


def _convolve(xp: Any, x: Any, weight: Any, stride: int) -> Any:
    """The arrays have their channels last in memory, which is the fastest for every library."""
    options = {"stride": stride, "padding": weight.shape[1] // 2}
    if xp.__name__ == "torch":
        images, filters = x.permute(CHANNELS_FIRST), weight.permute(CHANNELS_FIRST)
        return xp.nn.functional.conv2d(images, filters, **options)
    images, filters = xp.permute_dims(x, CHANNELS_FIRST), xp.permute_dims(weight, CHANNELS_FIRST)
    if isinstance(x, ROCArray):
        return conv2d_without_miopen(images, filters, **options)
    if xp is np:
        return host_conv2d(images, filters, **options)
    raise TypeError("it has no conv2d")


def cases(size: int) -> Iterator[tuple[Case, int]]:
    """Each case with its floating-point operations. At full size a batch is 64 images."""
    batch = max(1, size >> 21)
    # Below that, smaller images and fewer layers keep a check on an emulated chip short.
    shrink, layers = (1, LAYERS) if size >> 21 else (7, LAYERS[:2])
    for side, inputs, outputs, taps, stride in layers:
        side //= shrink
        shapes = (batch, side, side, inputs), (outputs, taps, taps, inputs)
        depth = taps * taps * inputs
        case = Case(
            f"conv2d {taps}x{taps}/{stride}, {inputs} to {outputs} channels at {side}, bfloat16",
            tuple(Data(shape, dtypes.bfloat16, -1, 1) for shape in shapes),
            functools.partial(_convolve, stride=stride),
            tolerance=1,
            scale=math.sqrt(depth) / 16,
        )
        yield case, 2 * batch * (side // stride) ** 2 * outputs * depth
