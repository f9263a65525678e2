"""`conv2d`: on MIOpen where that serves and is not far slower, else on our own kernels."""

from __future__ import annotations

import functools
from typing import Literal, TypeAlias

from rocarray import interrupts
from rocarray.backends.base import ConvolutionPlan, Convolver
from rocarray.backends.errors import DeviceError
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import Plan, launch, once, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.functions.arguments import as_arrays, as_integer, as_shape
from rocarray.functions.creation import zeros
from rocarray.functions.trees import term
from rocarray.functions.views import pick_axes, reshape
from rocarray.ir import dtypes
from rocarray.ir.convolution import Convolution, Pair, Window
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.nn import convolution_classes, windows
from rocarray.nn.convolution_plan import padded_channels, plan_add_splits, plan_tiled, suits_tiles
from rocarray.nn.memory_order import arranged, has_channels_last, images_layout, in_order
from rocarray.nn.windows import CHANNELS_LAST, PairLike, as_pair
from rocarray.nn.windows_plan import plan_direct
from rocarray.primitives.matmul import shapes
from rocarray.primitives.matmul.tiles import Blocking
from rocarray.primitives.tuning import routes
from rocarray.primitives.tuning.trials import Trial, Way
from rocarray.runtime.device import Device

Padding: TypeAlias = PairLike | Literal["same", "valid"]

#: How many of the vendor's solutions a trial takes. Each may need a compile.
_TRIED_SOLUTIONS = 4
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
    return _conv2d(True, x, weight, bias, stride, padding, dilation, groups)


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
    return _conv2d(False, x, weight, bias, stride, padding, dilation, groups)


def _conv2d(
    may_use_vendor: bool,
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
    images = given if len(given._layout.shape) == 4 else windows.batched("conv2d", given)
    channels_last = has_channels_last(given._layout) or has_channels_last(filters._layout)
    call, layout = _checked_call(
        images._layout,
        filters._layout,
        offsets[0]._layout if offsets else None,
        as_pair("conv2d", "stride", stride),
        padding if isinstance(padding, str) else as_pair("conv2d", "padding", padding, least=0),
        as_pair("conv2d", "dilation", dilation),
        as_integer("conv2d", "groups", groups),
        channels_last,
    )
    if images._layout.size and filters._layout.size:
        vendor = once(given._device, _route, call, channels_last) if may_use_vendor else None
        out: ROCArray = bind(CONV2D, (images, filters), call, vendor)
    else:
        out = zeros(layout.shape, dtype=given.dtype, device=given.device)
    if images is not given:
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
    images: Layout,
    filters: Layout,
    bias: Layout | None,
    steps: Pair,
    padding: Pair | str,
    gaps: Pair,
    groups: int,
    channels_last: bool,
) -> tuple[Convolution, Layout]:
    """With its result's layout. These checks take longer than a layer's kernel does."""
    dtype, x, weight = images.dtype, images.shape, filters.shape
    named = {"x": images, "weight": filters} | ({"bias": bias} if bias else {})
    if dtypes.kind(dtype) != "f" or any(each.dtype != dtype for each in named.values()):
        found = ", ".join(f"{name} is {each.dtype}" for name, each in named.items())
        raise TypeError(f"conv2d: {found}; they must share one float dtype, so use astype")
    _check_channels(x, weight, groups)
    if bias and bias.shape != weight[:1]:
        raise ValueError(
            f"conv2d: bias has shape {bias.shape}; it must be {weight[:1]}, "
            "one value for each output channel"
        )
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


class _Vendor:
    """The vendor's library, for one convolution."""

    def __init__(self, library: Convolver | None, plan: ConvolutionPlan | None) -> None:
        self.name = f"{library.name} conv2d" if library else ""
        #: None for our kernels, and once the library has refused, so that it is asked only once.
        self.plan = plan

    def fills(self, out: ROCArray, x: ROCArray, weight: ROCArray) -> bool:
        """Whether it has taken on the work. `out` is row-major."""
        device, plan, work = out._device, self.plan, None
        if plan is None:
            return False
        try:
            if plan.work_bytes:
                work = storage.new_array("conv2d", device, dtypes.uint8, (plan.work_bytes,))
        except MemoryError as error:
            interrupts.pass_on(error)
            return False  # our kernels need no workspace
        nbytes = x.nbytes + weight.nbytes + out.nbytes

        def submit(result: int, workspace: int, images: int, filters: int) -> None:
            try:
                device.submit(
                    self.name,
                    nbytes,
                    lambda: plan.run(result, images, filters, workspace, device.stream),
                    uses_handle=True,
                )
            except DeviceError:
                self.plan = None
                if is_taped:  # the launches that were to follow are fixed by then
                    raise

        is_taped = bool(device.pool.current.queue.tape)
        launch(submit, (_dense(x), _dense(weight)), (out, work))
        return self.plan is not None


def _route(device: Device, call: Convolution, channels_last: bool) -> _Vendor:
    library = None if routes.setting == routes.OWN else device.backend.convolver()
    is_timed = convolution_classes.is_large(call) and routes.applies(device)
    offered = library.solutions(call) if library and is_timed else []
    # A call that the library refuses says nothing about the others of its class.
    if is_timed and (offered or not library):
        race = functools.partial(trial, library, call, channels_last) if library else None
        for name in routes.ranking(device, convolution_classes.kind(call, channels_last), race):
            if name == routes.OWN or not library:
                return _Vendor(None, None)
            for solution in offered:
                if name == _name(library, solution) and (plan := library.plan(call, solution)):
                    return _Vendor(library, plan)
    return _Vendor(library, library.plan(call) if library else None)


def _name(library: Convolver, solution: int) -> str:
    return f"{library.name} {solution}"


def trial(library: Convolver, call: Convolution, channels_last: bool) -> Trial:
    """The vendor's likeliest solutions and our kernel, each with the copies that it needs."""
    call = convolution_classes.model(call)

    def theirs(vendor: _Vendor, out: ROCArray, x: ROCArray, weight: ROCArray) -> None:
        written = out
        if not out._layout.contiguous:
            written = storage.new_array("conv2d", out._device, out.dtype, out.shape)
        if not vendor.fills(written, x, weight):
            raise MemoryError if vendor.plan else DeviceError(f"{vendor.name} refused")
        if written is not out:
            evaluation.store("conv2d", out, written)

    ways: dict[str, Way] = {
        _name(library, solution): functools.partial(theirs, _Vendor(library, plan))
        for solution in library.solutions(call)[:_TRIED_SOLUTIONS]
        if (plan := library.plan(call, solution))
    }
    ways[routes.OWN] = functools.partial(_lower, call=call, vendor=None)
    result, *inputs = (
        images_layout(call.dtype, shape, channels_last)
        for shape in (call.output_shape, call.input_shape, call.weight_shape)
    )
    return Trial(result, inputs, ways)


def _result(x: Layout, weight: Layout, call: Convolution, vendor: _Vendor | None) -> Layout:
    """In the order that the kernel writes, which `conv2d` changes while it adds the bias."""
    if vendor and vendor.plan:
        return layout_of(call.dtype, call.output_shape)
    return _own_layout(x, weight, call)


@functools.lru_cache(maxsize=1024)
def _own_layout(x: Layout, weight: Layout, call: Convolution) -> Layout:
    channels_last = suits_tiles(call) or has_channels_last(x) or has_channels_last(weight)
    return images_layout(call.dtype, call.output_shape, channels_last)


def _lower(
    out: ROCArray, x: ROCArray, weight: ROCArray, call: Convolution, vendor: _Vendor | None
) -> None:
    if vendor and out._layout.contiguous and vendor.fills(out, x, weight):
        return
    device, layout = out._device, _own_layout(x._layout, weight._layout, call)
    written = out if in_order(out._layout, layout) else storage.allocate("conv2d", device, layout)
    (through_tiles if suits_tiles(call) else _direct)(written, x, weight, call)
    if written is not out:
        evaluation.store("conv2d", out, written)


#: Of a batch of images and the weight, neither of them empty.
CONV2D = Primitive("conv2d", _result, _lower)


def _dense(x: ROCArray) -> ROCArray:
    """x itself if it is row-major and aligned, else such a copy."""
    if x._layout.contiguous and x._layout.aligned:
        return x
    return evaluation.compute("conv2d", x.device, x, x.shape, row_major=True)


def _direct(out: ROCArray, x: ROCArray, weight: ROCArray, call: Convolution) -> None:
    channels_last = has_channels_last(x._layout) or has_channels_last(weight._layout)
    plan = planned(out._device, plan_direct, call, x._layout, weight._layout, channels_last)
    launch(plan, (x, weight), (out,))


def through_tiles(
    out: ROCArray,
    x: ROCArray,
    weight: ROCArray,
    call: Convolution,
    blocking: Blocking | None = None,
) -> None:
    """The implicit GEMM. `out` has its channels last."""
    device = out._device
    product, channels, splits = once(device, _plan_tiles, call, blocking)
    operands = _channels_last(x, call.groups, channels), _channels_last(weight, 1, channels)
    if splits == 1:
        launch(product, operands, (out,))
        return
    partials = storage.new_array("conv2d", device, dtypes.widened(call.dtype), (splits, out.size))
    launch(product, operands, (partials,))
    launch(planned(device, plan_add_splits, call.dtype, out.size, splits), (partials,), (out,))


def _plan_tiles(
    device: Device, call: Convolution, blocking: Blocking | None
) -> tuple[Plan, int, int]:
    blocking = blocking or shapes.tuned(device, "conv2d", call.dtype)
    product, splits = plan_tiled(device.target, call, blocking)
    return device.prepare(product), padded_channels(device.target, call), splits


def _channels_last(x: ROCArray, groups: int, channels: int) -> ROCArray:
    """x's memory as the tiled kernel reads it, with each group filled up to `channels`."""
    present = x._layout.shape[1] // groups
    if present == channels and _is_dense_with_channels_last(x._layout):
        return x
    moved = pick_axes(x, CHANNELS_LAST)
    if present == channels:
        return _dense(moved)
    padded = zeros((*moved.shape[:3], groups, channels), dtype=x.dtype, device=x.device)
    padded[..., :present] = reshape(moved, (*moved.shape[:3], groups, present))
    return padded


@functools.lru_cache(maxsize=1024)
def _is_dense_with_channels_last(x: Layout) -> bool:
    return x.aligned and in_order(x, images_layout(x.dtype, x.shape, channels_last=True))
