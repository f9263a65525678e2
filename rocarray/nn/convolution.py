"""`conv2d`: on MIOpen where that serves, else on our own kernels."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from rocarray import interrupts
from rocarray.backends.base import ConvolutionPlan
from rocarray.backends.errors import DeviceError
from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_arrays, as_integer, as_shape
from rocarray.functions.creation import zeros
from rocarray.functions.data_types import astype
from rocarray.functions.trees import term
from rocarray.functions.views import pick_axes, reshape
from rocarray.ir import dtypes
from rocarray.ir.convolution import Convolution, Pair, Window
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.nn import windows
from rocarray.nn.memory_order import arranged, has_channels_last, images_layout, in_order
from rocarray.nn.plans.convolution import padded_channels, plan_tiled, suits_tiles
from rocarray.nn.plans.sliding import plan_direct
from rocarray.nn.windows import CHANNELS_LAST, PairLike, as_pair

__all__ = ["conv2d"]

Padding: TypeAlias = PairLike | Literal["same", "valid"]
_Route: TypeAlias = Callable[[Convolution, ROCArray, ROCArray], ROCArray]

_AXES = (
    "x is (batch, channels, height, width) and weight is "
    "(out_channels, channels / groups, height, width)"
)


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
    return _conv2d(_best, x, weight, bias, stride, padding, dilation, groups)


def conv2d_without_miopen(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: Padding = 0,
    dilation: PairLike = 1,
    groups: int = 1,
) -> ROCArray:
    """`conv2d` on our own kernels, to check and time them on any device."""
    return _conv2d(_own, x, weight, bias, stride, padding, dilation, groups)


def plain_conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PairLike = 1,
    padding: Padding = 0,
    dilation: PairLike = 1,
    groups: int = 1,
) -> ROCArray:
    """`conv2d` in array operations: one matrix product for each tap."""
    return _conv2d(_plain, x, weight, bias, stride, padding, dilation, groups)


def _conv2d(
    route: _Route,
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: PairLike,
    padding: Padding,
    dilation: PairLike,
    groups: int,
) -> ROCArray:
    arrays = as_arrays("conv2d", x, weight, *([] if bias is None else [bias]))
    given, filters, *offsets = arrays
    if dtypes.kind(given.dtype) != "f" or any(each.dtype != given.dtype for each in arrays):
        named = zip(("x", "weight", "bias"), arrays, strict=False)
        found = ", ".join(f"{name} is {each.dtype}" for name, each in named)
        raise TypeError(f"conv2d: {found}; they must share one float dtype, so use astype")
    images = windows.batched("conv2d", given)
    channels_last = has_channels_last(given._layout) or has_channels_last(filters._layout)
    call, layout = _checked_call(
        given.dtype,
        images.shape,
        filters.shape,
        as_pair("conv2d", "stride", stride),
        padding if isinstance(padding, str) else as_pair("conv2d", "padding", padding, least=0),
        as_pair("conv2d", "dilation", dilation),
        as_integer("conv2d", "groups", groups),
        channels_last,
    )
    if offsets and offsets[0].shape != filters.shape[:1]:
        raise ValueError(
            f"conv2d: bias has shape {offsets[0].shape}; it must be {filters.shape[:1]}, "
            "one value for each output channel"
        )
    if images.size and filters.size:
        out = route(call, images, filters)
    else:
        out = zeros(layout.shape, dtype=given.dtype, device=given.device)
    if given.ndim == 3:
        out, layout = out[0], layout_of(layout.dtype, layout.shape[1:], layout.strides[1:])
    if not offsets:
        return arranged("conv2d", out, layout)
    # As an operation of its own, the addition fuses with the activation that follows it.
    offset = offsets[0][:, None, None]
    if in_order(out._layout, layout):
        return out + offset
    return evaluation.compute_as("conv2d", out.device, term("add", out, offset), layout)


@functools.lru_cache(maxsize=1024)
def _checked_call(
    dtype: DType,
    x: Shape,
    weight: Shape,
    steps: Pair,
    padding: Pair | str,
    gaps: Pair,
    groups: int,
    channels_last: bool,
) -> tuple[Convolution, Layout]:
    """With its result's layout. These checks take longer than a layer's kernel does."""
    _check_channels(x, weight, groups)
    window = _window(weight, steps, padding, gaps)
    windows.check_fit("conv2d", x, window)
    call = Convolution(dtype, x, weight[0], groups, window)
    return call, images_layout(dtype, as_shape("conv2d", call.output_shape), channels_last)


def _check_channels(x: Shape, weight: Shape, groups: int) -> None:
    if len(weight) != 4 or 0 in weight[2:]:
        raise ValueError(f"conv2d: weight has shape {weight}, but {_AXES}, with at least one tap")
    if groups < 1 or weight[0] % groups:
        raise ValueError(
            f"conv2d: groups is {groups}; it must be positive and divide weight's {weight[0]} "
            "output channels"
        )
    if x[1] != weight[1] * groups:
        raise ValueError(
            f"conv2d: x has {x[1]} channels, where a weight of shape {weight} with "
            f"groups={groups} takes {weight[1] * groups}. {_AXES}: check the axes' order"
        )


def _window(weight: Shape, steps: Pair, padding: Pair | str, gaps: Pair) -> Window:
    pads = (0, 0) if isinstance(padding, str) else padding
    window = Window((weight[2], weight[3]), steps, pads, pads, gaps)
    if not isinstance(padding, str) or padding == "valid":
        return window
    if padding != "same" or steps != (1, 1):
        raise ValueError(
            f"conv2d: padding is {padding!r} at stride {steps}; it must be a number, a pair, "
            "'valid', or 'same' at stride 1"
        )
    down, across = window.reach(0), window.reach(1)
    return window._replace(
        before=((down - 1) // 2, (across - 1) // 2), after=(down // 2, across // 2)
    )


def _plain(call: Convolution, x: ROCArray, weight: ROCArray) -> ROCArray:
    wide = dtypes.widened(call.dtype)
    batch, _, *places = call.output_shape
    grouped = (batch, call.groups, call.group_inputs, math.prod(places))
    filters = reshape(
        astype(weight, wide), (call.groups, call.group_outputs, call.group_inputs, -1)
    )
    products = (
        filters[..., tap] @ reshape(seen, grouped)
        for tap, seen in enumerate(windows.plain_taps(astype(x, wide), call.window, 0))
    )
    return astype(reshape(sum(products, next(products)), call.output_shape), call.dtype)


def _best(call: Convolution, x: ROCArray, weight: ROCArray) -> ROCArray:
    out = _through_vendor(call, x, weight)
    return _own(call, x, weight) if out is None else out


@dataclasses.dataclass
class _Vendor:
    name: str
    #: None once the library has refused, so that it is asked only once.
    plan: ConvolutionPlan | None


def _through_vendor(call: Convolution, x: ROCArray, weight: ROCArray) -> ROCArray | None:
    device, key = x.device, (_Vendor, call)
    vendor: _Vendor | None = device.plans.get(key)
    if vendor is None:
        if (library := device.backend.convolver()) is None:
            return None
        vendor = device.remember(key, _Vendor(library.name, library.plan(call)))
    if (plan := vendor.plan) is None:
        return None
    try:
        work = storage.scratch("conv2d", device, plan.work_bytes) if plan.work_bytes else None
    except MemoryError as error:
        interrupts.pass_on(error)
        return None  # our kernels need no workspace
    x, weight = _dense(x), _dense(weight)
    out = storage.new_array("conv2d", device, call.dtype, call.output_shape)
    addresses = (out._address, storage.read(x), storage.read(weight), work.address if work else 0)
    nbytes = x.nbytes + weight.nbytes + out.nbytes
    try:
        device.submit(
            f"{vendor.name} conv2d",
            nbytes,
            lambda: plan.run(*addresses, device.stream),
            uses_handle=True,
        )
    except DeviceError:
        vendor.plan = None
        return None
    return out


def _dense(x: ROCArray) -> ROCArray:
    """x itself if it is row-major and aligned, else such a copy."""
    if x._layout.contiguous and x._layout.aligned:
        return x
    return evaluation.compute("conv2d", x.device, x, x.shape, row_major=True)


def _own(call: Convolution, x: ROCArray, weight: ROCArray) -> ROCArray:
    return (_through_tiles if suits_tiles(call) else _direct)(call, x, weight)


def _direct(call: Convolution, x: ROCArray, weight: ROCArray) -> ROCArray:
    device, key = x.device, (_direct, call, x._layout, weight._layout)
    channels_last = has_channels_last(x._layout) or has_channels_last(weight._layout)
    start = device.plans.get(key)
    if start is None:
        launch = plan_direct(device.target, call, x._layout, weight._layout, channels_last)
        start = device.remember(key, device.prepare(launch))
    out = windows.new_images("conv2d", x, call.output_shape, channels_last)
    start(out._address, storage.read(x), storage.read(weight))
    return out


class _Tiled(NamedTuple):
    start: Callable[..., None]
    partial_shape: Shape | None
    channels: int
    result: Layout


def _through_tiles(call: Convolution, x: ROCArray, weight: ROCArray) -> ROCArray:
    device, key = x.device, (_Tiled, call)
    plan: _Tiled | None = device.plans.get(key)
    if plan is None:
        launch, partial_shape = plan_tiled(device.target, call)
        channels = padded_channels(device.target, call)
        result = images_layout(call.dtype, call.output_shape, channels_last=True)
        plan = device.remember(key, _Tiled(device.prepare(launch), partial_shape, channels, result))
    x = _channels_last(x, call.groups, plan.channels)
    weight = _channels_last(weight, 1, plan.channels)
    if plan.partial_shape is None:
        out = storage.allocate("conv2d", device, plan.result)
        plan.start(out._address, storage.read(x), storage.read(weight))
        return out
    partials = storage.new_array("conv2d", device, dtypes.widened(call.dtype), plan.partial_shape)
    plan.start(partials._address, storage.read(x), storage.read(weight))
    reducer = Reducer("conv2d", "Sum", partials.dtype, call.dtype)
    sums = evaluation.reduce(device, reducer, partials, partials.shape, (1,))
    return storage.shifted(sums, plan.result, 0)


def _channels_last(x: ROCArray, groups: int, channels: int) -> ROCArray:
    """x's memory as the tiled kernel reads it, with each group filled up to `channels`."""
    moved, present = pick_axes(x, CHANNELS_LAST), x.shape[1] // groups
    if present == channels:
        return _dense(moved)
    padded = zeros((*moved.shape[:3], groups, channels), dtype=x.dtype, device=x.device)
    padded[..., :present] = reshape(moved, (*moved.shape[:3], groups, present))
    return padded
