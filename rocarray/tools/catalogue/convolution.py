"""Cases for the variants of nn/convolution*.hip that have no benchmark."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rocarray.core.array import ROCArray
from rocarray.ir import dtypes
from rocarray.ir.convolution import Convolution, Window
from rocarray.nn.convolution import conv2d_without_miopen
from rocarray.nn.convolution_routes import convolve
from rocarray.tools.bench.convolution import host_conv2d, host_windows
from rocarray.tools.case import Case, Data


def weights_gradient(grad: ROCArray, x: ROCArray) -> ROCArray:
    """Of 3 x 3 filters, with stride 1 and padding 1."""
    window = Window((3, 3), (1, 1), (1, 1), (1, 1))
    call = Convolution(x.dtype, x.shape, grad.shape[1], 1, window, "weight")
    return convolve(call, (grad, x), channels_last=False, may_use_vendor=False)


def _gradient_cases() -> Iterator[Case]:
    for label, (batch, inputs, outputs, side), dtype, tolerance in (
        ("in tiles", (2, 8, 12, 5), dtypes.float32, 16),
        ("summed in parts", (4, 8, 8, 17), dtypes.bfloat16, 1),
        ("of a narrow layer", (128, 64, 64, 56), dtypes.bfloat16, 1),
        ("of a wide layer", (128, 256, 256, 14), dtypes.bfloat16, 1),
    ):
        yield Case(
            f"conv2d's weight gradient {label}, {dtype}",
            tuple(Data((batch, each, side, side), dtype, -1, 1) for each in (outputs, inputs)),
            lambda xp, grad, x: weights_gradient(grad, x),
            lambda _, grad, x: np.einsum("nohw,nchwij->ocij", grad, host_windows(x, 3, 1, 1)),
            tolerance,
            compile_only=batch > 4,
        )


def cases() -> Iterator[Case]:
    yield from _gradient_cases()
    for label, x, weight, dtype, tolerance in (
        ("in tiles", (2, 8, 9, 7), (10, 8, 3, 3), dtypes.float32, 16),
        ("summed in parts", (1, 128, 4, 4), (16, 128, 3, 3), dtypes.float16, 1),
        ("with few channels", (2, 3, 9, 7), (2, 3, 3, 3), dtypes.float16, 1),
    ):
        yield Case(
            f"conv2d {label}, {dtype}",
            (Data(x, dtype, -1, 1), Data(weight, dtype, -1, 1)),
            lambda xp, x, weight: conv2d_without_miopen(x, weight, stride=2, padding=1),
            lambda np, x, weight: host_conv2d(x, weight, 2, 1),
            tolerance,
        )
    yield Case(
        "conv2d of over 2^31 elements",
        (Data((64, 64, 1024, 1024), dtypes.float16), Data((128, 64, 3, 3), dtypes.float16)),
        lambda xp, x, weight: conv2d_without_miopen(x, weight),
        compile_only=True,
    )
