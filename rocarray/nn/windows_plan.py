"""Planning nn/pooling.hip and nn/convolution_direct.hip, which slide a window over an image."""

from __future__ import annotations

import functools
import math
from typing import Literal, TypeAlias

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, Space, ceil_div
from rocarray.ir.convolution import Convolution, Window
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import Layout, Shape
from rocarray.ir.target import Target

Pooling: TypeAlias = Literal["max_pool2d", "avg_pool2d"]

#: The result's batch, channel, row, column and channel again. One of the two channel axes has
#: length 1, so that one kernel makes results with channels first or last.
_RESULT = Space("p", 5)
_FILTER = ("group_outputs", "group_inputs", "w_output", "w_input", "w_down", "w_across")
#: For each operation: its own parameters, the first channel that it reads, and its result.
_OPERATIONS: dict[str, tuple[tuple[str, ...], str, str]] = {
    "max_pool2d": ((), "channel", "window_max(image, down, across)"),
    "avg_pool2d": (
        ("counts_padding",),
        "channel",
        "window_mean(image, down, across, counts_padding)",
    ),
    "conv2d_direct": (
        _FILTER,
        "channel / group_outputs * group_inputs",
        "window_product(image, down, across, x_channel, Filter<T, Index>{\n"
        "        weight + channel * w_output, group_inputs, w_input, w_down, w_across})",
    ),
}


def geometry(x: Layout, window: Window) -> dict[str, float]:
    """The values of GEOMETRY."""
    values: dict[str, float] = {"x_batch": x.strides[0], "x_channel": x.strides[1]}
    for axis, name in enumerate(("down", "across")):
        values[f"x_{name}"] = x.strides[2 + axis]
        values[f"{name}_extent"] = x.shape[2 + axis]
        values[f"{name}_taps"] = window.size[axis]
        values[f"{name}_stride"] = window.stride[axis]
        values[f"{name}_padding"] = window.before[axis]
        values[f"{name}_dilation"] = window.dilation[axis]
    return values


#: The parameters that describe an image and the window that slides over it.
GEOMETRY = (
    *(f"x_{axis}" for axis in ("batch", "channel", "down", "across")),
    *(
        f"{axis}_{name}"
        for axis in ("down", "across")
        for name in ("extent", "taps", "stride", "padding", "dilation")
    ),
)


def index_type(x: Layout, window: Window, *others: tuple[Shape, Shape]) -> str:
    """The type for every place in the padded image, and in arrays of these shapes and strides."""
    reached = (
        window.padded(x.shape, axis) + window.stride[axis] + window.dilation[axis]
        for axis in (0, 1)
    )
    arrays = [((*x.shape[:2], *reached), x.strides), *others]
    found = {indexing.index_type(shape, [Operand(strides, 0)]) for shape, strides in arrays}
    return "i64" if "i64" in found else "i32"


def plan_pooling(
    target: Target,
    operation: Pooling,
    x: Layout,
    window: Window,
    counts_padding: bool,
    channels_last: bool,
) -> Launch:
    """Per call it takes x after the result, which is dense: row-major, or with `channels_last`."""
    own: dict[str, float] = {"counts_padding": counts_padding}
    return _plan(target, operation, x, window, x.shape[1], channels_last, own)


def plan_direct(
    target: Target, call: Convolution, x: Layout, weight: Layout, channels_last: bool
) -> Launch:
    """Like `plan_pooling`, with the weights as a third argument."""
    values = (call.group_outputs, call.group_inputs, *weight.strides)
    own: dict[str, float] = dict(zip(_FILTER, values, strict=True))
    return _plan(
        target, "conv2d_direct", x, call.window, call.out_channels, channels_last, own, weight
    )


def _plan(
    target: Target,
    operation: str,
    x: Layout,
    window: Window,
    channels: int,
    channels_last: bool,
    own: dict[str, float],
    *weights: Layout,
) -> Launch:
    outer, inner = (1, channels) if channels_last else (channels, 1)
    extents = (x.shape[0], outer, *window.places(x.shape), inner)
    count = math.prod(extents)
    index = index_type(x, window, ((count,), (1,)), *((w.shape, w.strides) for w in weights))
    kernel = _kernel(operation, x.dtype, index, target.block_threads(256))
    return Launch(
        kernel,
        (indexing.grid_size(target, ceil_div(count, kernel.threads)), 1, 1),
        {**_RESULT.constants(extents, {}), **geometry(x, window), **own, "count": count},
        sum(each.nbytes for each in (x, *weights)) + count * x.dtype.itemsize,
    )


@functools.lru_cache(maxsize=256)
def _kernel(operation: str, dtype: DType, index: str, threads: int) -> Kernel:
    own, first_channel, result = _OPERATIONS[operation]
    ctype = C_TYPES[dtype]
    weight = f", const {ctype}* weight" if own is _FILTER else ""
    lines = [
        f"for_each<{threads}>(count, [&](Index item) {{",
        *_RESULT.unravel(index, "item"),
        "const Index channel = p1 + p4;",
        *(
            f"const Taps<Index> {axis}{{{place} * {axis}_stride - {axis}_padding, {axis}_taps, "
            f"{axis}_dilation, {axis}_extent, x_{axis}}};"
            for axis, place in (("down", "p2"), ("across", "p3"))
        ),
        f"const T* image = x + (p0 * x_batch + {first_channel} * x_channel);",
        f"out[item] = {result};",
    ]
    return Kernel(
        name=f"{operation}_{ctype}",
        family="nn/convolution_direct.hip" if own is _FILTER else "nn/pooling.hip",
        params=(
            *parse_params(f"{ctype}* out, const {ctype}* x{weight}"),
            *(Param(index, name) for name in ("count", *GEOMETRY, *own)),
            *_RESULT.params(index),
        ),
        body="\n    ".join(lines) + "\n  });",
        threads=threads,
        declarations=f"using T = {ctype};\nusing Index = {index};\n",
    )
