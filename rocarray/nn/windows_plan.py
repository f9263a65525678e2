"""Planning nn/pooling.hip and nn/convolution_direct.hip, which slide a window over an image."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, Space, ceil_div
from rocarray.ir.convolution import Convolution, Window
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import Layout, Shape
from rocarray.ir.target import Target

#: The result's batch, channel, row, column and channel again. One of the two channel axes has
#: length 1, so that one kernel makes results with channels first or last.
_RESULT = Space("p", 5)
#: A place in the padded image, as the last window that starts by then, and the tap of it there.
_COVERS = {axis: Space(axis, 2) for axis in ("down", "across")}
_FILTER = ("group_outputs", "group_inputs", "w_output", "w_input", "w_down", "w_across")
_MARGINS = ("down_margin", "across_margin")


class _Operation(NamedTuple):
    """One element of the result, from `image`, which is x at its image and first channel."""

    value: str
    numbers: tuple[str, ...] = ()
    #: The name of an array after x.
    other: str = ""
    first_channel: str = "channel"
    #: If so, x is the gradient of the windows, and the result that of the image.
    is_gradient: bool = False


_OPERATIONS = {
    "max_pool2d": _Operation("window_max(image, down, across)"),
    "max_pool2d_winners": _Operation("window_winner<Out>(image, down, across)"),
    "max_pool2d_gradient": _Operation(
        "max_gradient(image, winners + start, down, across)", other="winners", is_gradient=True
    ),
    "avg_pool2d": _Operation(
        "window_mean(image, down, across, down_margin, across_margin)", _MARGINS
    ),
    "avg_pool2d_gradient": _Operation(
        "mean_gradient(image, down, across, down_margin, across_margin)", _MARGINS, is_gradient=True
    ),
    "conv2d_direct": _Operation(
        "window_product(image, down, across, x_channel, Filter<T, Index>{\n"
        "        weight + channel * w_output, group_inputs, w_input, w_down, w_across})",
        _FILTER,
        "weight",
        "channel / group_outputs * group_inputs",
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
    # The padding of a transposed convolution, and of a gradient, may be negative.
    margins = zip(
        x.shape[2:], window.before, window.after, window.stride, window.dilation, strict=True
    )
    reached = (sum(map(abs, each)) for each in margins)
    arrays = [((*x.shape[:2], *reached), x.strides), *others]
    found = {indexing.index_type(shape, [Operand(strides, 0)]) for shape, strides in arrays}
    return "i64" if "i64" in found else "i32"


def plan_pooling(
    target: Target,
    operation: str,
    window: Window,
    counts_padding: bool,
    out: Layout,
    x: Layout,
    *winners: Layout,
) -> Launch:
    """Per call it takes these arrays. `out` is dense: row-major, or with its channels last.

    The winners lie as x does.
    """
    own = dict(zip(_MARGINS, window.before if counts_padding else (0, 0), strict=True))
    return _plan(target, operation, window, own, out, x, *winners)


def plan_direct(
    target: Target, call: Convolution, out: Layout, x: Layout, weight: Layout
) -> Launch:
    """Like `plan_pooling`."""
    own = dict(zip(_FILTER, (call.group_outputs, call.group_inputs, *weight.strides), strict=True))
    return _plan(target, "conv2d_direct", call.window, own, out, x, weight)


def _plan(
    target: Target, operation: str, window: Window, own: dict[str, int], *arrays: Layout
) -> Launch:
    out, x, *_ = arrays
    batch, channels, *places = out.shape
    outer, inner = (channels, 1) if out.contiguous else (1, channels)
    image = out if _OPERATIONS[operation].is_gradient else x
    index = index_type(image, window, *((each.shape, each.strides) for each in arrays))
    kernel = _kernel(
        operation, tuple(each.dtype for each in arrays), index, target.block_threads(256)
    )
    constants = {
        **_RESULT.constants((batch, outer, *places, inner), {}),
        **_COVERS["down"].constants((1, window.stride[0]), {}),
        **_COVERS["across"].constants((1, window.stride[1]), {}),
        **geometry(x, window),
        **own,
        "count": out.size,
    }
    grid = (indexing.grid_size(target, ceil_div(out.size, kernel.threads)), 1, 1)
    return Launch(kernel, grid, constants, sum(each.nbytes for each in arrays))


def _taps(index: str, axis: str, place: str) -> list[str]:
    return [
        f"const Taps<Index> {axis}{{{place} * {axis}_stride - {axis}_padding, {axis}_taps, "
        f"{axis}_dilation, {axis}_extent, x_{axis}}};"
    ]


def _covers(index: str, axis: str, place: str) -> list[str]:
    return [
        *_COVERS[axis].unravel(index, f"({place} + {axis}_padding)"),
        f"const Covers<Index> {axis}{{{place}, {place}_size, {axis}0, {axis}1, {axis}_taps, "
        f"{axis}_stride, {axis}_extent, x_{axis}}};",
    ]


@functools.lru_cache(maxsize=256)
def _kernel(operation: str, types: tuple[DType, ...], index: str, threads: int) -> Kernel:
    value, numbers, other, first_channel, is_gradient = _OPERATIONS[operation]
    result, ctype, *others = (C_TYPES[each] for each in types)
    along, spaces = (_covers, [*_COVERS.values()]) if is_gradient else (_taps, [])
    lines = [
        f"for_each<{threads}>(count, [&](Index item) {{",
        *_RESULT.unravel(index, "item"),
        "const Index channel = p1 + p4;",
        *along(index, "down", "p2"),
        *along(index, "across", "p3"),
        f"const Index start = p0 * x_batch + {first_channel} * x_channel;",
        "const T* image = x + start;",
        f"out[item] = {value};",
    ]
    return Kernel(
        name=f"{operation}_{ctype}",
        family="nn/convolution_direct.hip" if numbers is _FILTER else "nn/pooling.hip",
        params=(
            *parse_params(f"{result}* out, const {ctype}* x"),
            *(Param(f"const {each}*", other) for each in others),
            *(Param(index, name) for name in ("count", *GEOMETRY, *numbers)),
            *(param for space in (_RESULT, *spaces) for param in space.params(index)),
        ),
        body="\n    ".join(lines) + "\n  });",
        threads=threads,
        declarations=f"using Out = {result};\nusing T = {ctype};\nusing Index = {index};\n",
    )
