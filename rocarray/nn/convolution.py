"""`conv1d`, `conv2d` and `conv_transpose2d`: their arguments, and the bias."""

from __future__ import annotations

import functools
from typing import Literal, TypeAlias

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_arrays, as_integer, as_shape
from rocarray.functions.trees import term
from rocarray.ir import dtypes
from rocarray.ir.convolution import Convolution, Pair, Window
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.nn import windows
from rocarray.nn.convolution_routes import convolve
from rocarray.nn.memory_order import arranged, has_channels_last, images_layout, in_order
from rocarray.nn.windows import PairLike, as_pair

Padding: TypeAlias = PairLike | Literal["same", "valid"]

_WEIGHT_AXES = {
    "conv1d": "(out_channels, channels / groups, length)",
    "conv2d": "(out_channels, channels / groups, height, width)",
    "conv_transpose2d": "(channels, out_channels / groups, height, width)",
}


def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: Padding = 0,
    dilation: PairLike = 1,
    groups: int = 1,
) -> ROCArray:
    """The cross-correlation of x with each filter of `weight`, plus `bias`.

    x is ([batch,] channels, height, width), `weight` is (out_channels, channels / groups, height,
    width) and `bias` is (out_channels,), all of one float dtype and with any strides. `padding`
    adds zeros, and may be "valid" or, at stride 1, "same". Halves are summed in float32, and
    rounded before the bias is added. As in PyTorch, the result has its channels last in memory if
    x or `weight` has, which is the fastest for our kernels, and is row-major otherwise.
    """
    return _layer("conv2d", x, weight, bias, stride, padding, dilation, groups)


def conv2d_without_miopen(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: Padding = 0,
    dilation: PairLike = 1,
    groups: int = 1,
) -> ROCArray:
    """`conv2d` and its gradients on our own kernels, to check and time them on any device."""
    return _layer(
        "conv2d", x, weight, bias, stride, padding, dilation, groups, may_use_vendor=False
    )


def conv1d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: Padding = 0,
    dilation: PairLike = 1,
    groups: int = 1,
) -> ROCArray:
    """`conv2d` along one axis. The result is row-major.

    x is ([batch,] channels, length), and `weight` is (out_channels, channels / groups, length).

    >>> import rocarray as xp
    >>> xp.nn.conv1d(xp.asarray([[1.0, 2.0, 4.0]]), xp.asarray([[[-1.0, 1.0]]])).tolist()
    [[1.0, 2.0]]
    """
    return _layer("conv1d", x, weight, bias, stride, padding, dilation, groups)


def conv_transpose2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: PairLike = 0,
    output_padding: PairLike = 0,
    groups: int = 1,
    dilation: PairLike = 1,
) -> ROCArray:
    """The transpose of `conv2d`, plus `bias`: each pixel of x adds a filter to the result.

    x is ([batch,] channels, height, width) and `weight` is (channels, out_channels / groups,
    height, width). `padding` is cut from each side of the result, and `output_padding` is added
    below and to the right. Dtypes and the order in memory are as for `conv2d`.
    """
    extra = as_pair("conv_transpose2d", "output_padding", output_padding, least=0)
    return _layer("conv_transpose2d", x, weight, bias, stride, padding, dilation, groups, extra)


def _layer(
    operation: str,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: PairLike,
    padding: Padding,
    dilation: PairLike,
    groups: int,
    output_padding: Pair | None = None,
    may_use_vendor: bool = True,
) -> ROCArray:
    """It is transposed if it has an `output_padding`."""
    given, filters, *offsets = as_arrays(operation, x, weight, *([] if bias is None else [bias]))
    axes = 1 if operation == "conv1d" else 2
    is_batch = len(given._layout.shape) == axes + 2
    images = given if is_batch else windows.batched(operation, given, axes)
    if len(filters._layout.shape) != axes + 2 or 0 in filters._layout.shape[2:]:
        raise ValueError(
            f"{operation}: weight has shape {filters.shape}, but its axes must be "
            f"{_WEIGHT_AXES[operation]}, with at least one tap"
        )
    channels_last = has_channels_last(given._layout) or has_channels_last(filters._layout)
    call, layout = _checked_call(
        operation,
        images._layout,
        filters._layout,
        offsets[0]._layout if offsets else None,
        as_pair(operation, "stride", stride, 1, axes),
        padding if isinstance(padding, str) else as_pair(operation, "padding", padding, 0, axes),
        as_pair(operation, "dilation", dilation, 1, axes),
        as_integer(operation, "groups", groups),
        output_padding,
        channels_last,
    )
    if axes == 2:
        out = convolve(call, (images, filters), channels_last, may_use_vendor)
    else:
        rows = images[:, :, None], filters[:, :, None]
        out = convolve(call, rows, channels_last, may_use_vendor)[:, :, 0]
    if not is_batch:
        out, layout = out[0], layout_of(layout.dtype, layout.shape[1:], layout.strides[1:])
    if not offsets:
        return arranged(operation, out, layout)
    # As an operation of its own, the addition fuses with the activation that follows it.
    offset = offsets[0][:, None, None] if axes == 2 else offsets[0][:, None]
    if in_order(out._layout, layout):
        return out + offset
    return evaluation.compute_as(operation, out.device, term("add", out, offset), layout)


@functools.lru_cache(maxsize=1024)
def _checked_call(
    operation: str,
    images: Layout,
    filters: Layout,
    bias: Layout | None,
    steps: Pair,
    padding: Pair | str,
    gaps: Pair,
    groups: int,
    output_padding: Pair | None,
    channels_last: bool,
) -> tuple[Convolution, Layout]:
    """With its result's layout. These checks take longer than a layer's kernel does."""
    dtype, x, weight = images.dtype, images.shape, filters.shape
    named = {"x": images, "weight": filters} | ({"bias": bias} if bias else {})
    if dtypes.kind(dtype) != "f" or any(each.dtype != dtype for each in named.values()):
        found = ", ".join(f"{name} is {each.dtype}" for name, each in named.items())
        raise TypeError(f"{operation}: {found}; they must share one float dtype, so use astype")
    outputs = _checked_outputs(operation, x, weight, groups, output_padding is not None)
    if bias and bias.shape != (outputs,):
        raise ValueError(
            f"{operation}: bias has shape {bias.shape}; it must be {(outputs,)}, "
            "one value for each output channel"
        )
    if output_padding is None:
        window = _window(operation, _as_image(weight), steps, padding, gaps)
        windows.check_fit(operation, x, window)
        call = Convolution(dtype, _as_image(x), outputs, groups, window)
    else:
        window, sides = _transposed_window(x, weight, steps, padding, gaps, output_padding)
        call = Convolution(dtype, (x[0], outputs, *sides), x[1], groups, window, "input")
    shape = (x[0], outputs, *call.shape(call.result)[2 - len(x) :])
    return call, images_layout(dtype, as_shape(operation, shape), channels_last)


def _as_image(shape: Shape) -> Shape:
    """A signal is an image of one row."""
    return shape if len(shape) == 4 else (*shape[:2], 1, shape[2])


def _checked_outputs(
    operation: str, x: Shape, weight: Shape, groups: int, is_transposed: bool
) -> int:
    """The result's channels."""
    if groups < 1 or weight[0] % groups:
        raise ValueError(
            f"{operation}: groups is {groups}; it must be positive and divide weight's "
            f"{weight[0]} {'input' if is_transposed else 'output'} channels"
        )
    outputs, inputs = weight[0], weight[1] * groups
    if is_transposed:
        outputs, inputs = inputs, outputs
    if x[1] != inputs:
        raise ValueError(
            f"{operation}: x has {x[1]} channels, where a weight of shape {weight} with "
            f"groups={groups} takes {inputs}. x is {windows.AXES[len(x) - 2]} and weight is "
            f"{_WEIGHT_AXES[operation]}: check the axes' order"
        )
    return outputs


def _window(operation: str, weight: Shape, steps: Pair, padding: Pair | str, gaps: Pair) -> Window:
    pads = (0, 0) if isinstance(padding, str) else padding
    window = Window((weight[2], weight[3]), steps, pads, pads, gaps)
    if not isinstance(padding, str) or padding == "valid":
        return window
    if padding != "same" or steps != (1, 1):
        raise ValueError(
            f"{operation}: padding is {padding!r} at stride {steps}; it must be numbers, "
            "'valid', or 'same' at stride 1"
        )
    down, across = window.reach(0), window.reach(1)
    return window._replace(
        before=((down - 1) // 2, (across - 1) // 2), after=(down // 2, across // 2)
    )


def _transposed_window(
    x: Shape, weight: Shape, steps: Pair, padding: Pair | str, gaps: Pair, extra: Pair
) -> tuple[Window, Shape]:
    """That of the convolution which would turn the result into x, and the result's sides."""
    if isinstance(padding, str):
        raise TypeError(f"conv_transpose2d: padding must be one integer or two, not {padding!r}")
    if any(extra[n] >= max(steps[n], gaps[n]) for n in (0, 1)):
        raise ValueError(
            f"conv_transpose2d: output_padding is {extra}; it must be less than stride {steps} "
            f"or dilation {gaps}"
        )
    # From a whole stride on, the further pixels would make room for another window.
    below, right = (padding[n] - extra[n] * (extra[n] >= steps[n]) for n in (0, 1))
    window = Window((weight[2], weight[3]), steps, padding, (below, right), gaps)
    sides = tuple(
        (x[2 + n] - 1) * steps[n] + window.reach(n) + extra[n] - 2 * padding[n] for n in (0, 1)
    )
    if min(*x[2:], *sides) < 1:
        raise ValueError(
            f"conv_transpose2d: an image of {x[2:]} with padding {padding} would give one of "
            f"{sides}; both need at least one pixel, so check the axes or use less padding"
        )
    return window, sides
