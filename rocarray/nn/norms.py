"""Softmax and the norms: functions that measure each row and then rewrite it.

All of them compute in float32 or wider and round once. An input that is not row-major is copied.
Results are row-major, except that `group_norm` and `rms_norm` keep channels last, as PyTorch's do.
"""

from __future__ import annotations

import functools
import math
from typing import Any, TypeAlias

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import Plan, launch, once
from rocarray.core.primitive import Primitive, bind
from rocarray.core.terms import cast, scalar_packer
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_array, as_axis, as_integer, common_device
from rocarray.functions.trees import term
from rocarray.functions.views import moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Layout, layout_of
from rocarray.nn.floats import real_number, require_float, require_one_dtype, widened
from rocarray.nn.memory_order import arranged, has_channels_last, images_layout
from rocarray.nn.norms_plan import Rows, plan_norms
from rocarray.runtime.device import Device
from rocarray.transforms.autodiff.rules import Step, derivative, no_derivative

#: x, the other array of its shape, the weight and the bias.
_Arrays: TypeAlias = tuple[ROCArray, ROCArray | None, ROCArray | None, ROCArray | None]
#: What each operation calls the other array.
_OTHER = {
    "add_rms_norm": "residual",
    "layer_norm_backward": "grad_out",
    "rms_norm_backward": "grad_out",
}


def softmax(x: ArrayLike, axis: int = -1) -> ROCArray:
    """exp(x) over its sum along `axis`. A row that is all -inf, or holds inf or NaN, gives NaN.

    >>> import rocarray as xp
    >>> xp.nn.softmax(xp.asarray([1000.0, 1000.0, -xp.inf])).tolist()
    [0.5, 0.5, 0.0]
    """
    return _along("softmax", x, axis)


def log_softmax(x: ArrayLike, axis: int = -1) -> ROCArray:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    return _along("log_softmax", x, axis)


def layer_norm(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: float = 1e-5
) -> ROCArray:
    """(x - mean) / sqrt(variance + eps) * weight + bias, along the last axis.

    In all the norms, weight and bias have x's dtype, or float32 if x is in half precision.
    """
    out: ROCArray = _normalize("layer_norm", _checked("layer_norm", x, None, weight, bias), eps)
    return out


def rms_norm(x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-6) -> ROCArray:
    """x / sqrt(mean(x ** 2) + eps) * weight, along the last axis."""
    arrays = _checked("rms_norm", x, None, weight, None)
    return _with_channels_like("rms_norm", _normalize("rms_norm", arrays, eps), arrays[0])


def add_rms_norm(
    x: ArrayLike, residual: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-6
) -> tuple[ROCArray, ROCArray]:
    """`rms_norm(x + residual, weight, eps)` and `x + residual`, from one kernel."""
    arrays = _checked("add_rms_norm", x, residual, weight, None)
    out, total = _normalize("add_rms_norm", arrays, eps)
    return out, total


def group_norm(
    x: ArrayLike,
    groups: int,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> ROCArray:
    """Normalize each sample's `groups` groups of channels, then scale and shift each channel.

    x is (batch, channels, ...); weight and bias are (channels,).
    """
    groups = as_integer("group_norm", "groups", groups)
    arrays = _checked("group_norm", x, None, weight, bias)
    channels = arrays[0].shape[1]
    if groups < 1 or channels % groups:
        raise ValueError(
            f"group_norm: {channels} channels do not divide into {groups} groups. "
            "x's axes are (batch, channels, ...): check their order."
        )
    return _with_channels_like(
        "group_norm", _normalize("group_norm", arrays, eps, groups), arrays[0]
    )


def layer_norm_backward(
    grad_out: ArrayLike, x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-5
) -> tuple[ROCArray, ROCArray, ROCArray]:
    """The gradients of `layer_norm`'s x, weight and bias. No weight counts as ones."""
    operation = "layer_norm_backward"
    grad = as_array(operation, grad_out, common_device(operation, grad_out, x, weight))
    grad_x, grad_weight = _backward(operation, _checked(operation, x, grad, weight, None), eps)
    return grad_x, grad_weight, _bias_gradient(operation, grad, grad_weight.dtype, grad.ndim - 1)


def rms_norm_backward(
    grad_out: ArrayLike, x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-6
) -> tuple[ROCArray, ROCArray]:
    """The gradients of `rms_norm`'s x and weight. No weight counts as ones."""
    operation = "rms_norm_backward"
    return _backward(operation, _checked(operation, x, grad_out, weight, None), eps)


def _along(operation: str, given: ArrayLike, axis: int) -> ROCArray:
    x = as_array(operation, given)
    require_float(operation, "x", x._layout.dtype)
    ndim = len(x._layout.shape)
    last = as_axis(operation, axis, ndim) == ndim - 1
    moved = x if last else moveaxis(x, axis, -1)
    rows: ROCArray = bind(NORMS[operation], (moved, None, None, None), operation, 0.0, 0)
    if last:
        return rows
    return evaluation.contiguous(operation, moveaxis(rows, -1, axis))


def _with_channels_like(operation: str, out: ROCArray, x: ROCArray) -> ROCArray:
    if not has_channels_last(x._layout):
        return out
    return arranged(operation, out, images_layout(out.dtype, out.shape, channels_last=True))


def _checked(operation: str, *given: Any) -> _Arrays:
    """The arrays that were given in the order of `_Arrays`, on one device."""
    device = given[0]._device if type(given[0]) is ROCArray else None
    layouts = [
        None if each is None else type(each) is ROCArray and each._device is device and each._layout
        for each in given
    ]
    if not device or False in layouts or (given[1] is None and operation in _OTHER):
        return _checked(operation, *_converted(operation, given))
    _check_layouts(operation, *layouts)
    return given


def _converted(operation: str, given: tuple[Any, ...]) -> tuple[Any, ...]:
    if type(size := given[2]) is int or (
        isinstance(size, (tuple, list)) and {*map(type, size)} == {int}
    ):
        eps = ", and pass eps, whose default is not PyTorch's" if "rms" in operation else ""
        raise TypeError(
            f"{operation}: weight is {size!r}. Unlike PyTorch's, this takes no normalized_shape; "
            f"leave it out, reshape x so that those axes are its last one{eps}"
        )
    device, required = common_device(operation, *given), 1 + (operation in _OTHER)
    return tuple(
        None if each is None and place >= required else as_array(operation, each, device)
        for place, each in enumerate(given)
    )


@functools.lru_cache(maxsize=1024)
def _check_layouts(
    operation: str, x: Layout, other: Layout | None, weight: Layout | None, bias: Layout | None
) -> None:
    """These checks take longer than a small kernel does."""
    alike = {"x": x} | ({_OTHER[operation]: other} if other else {})
    vectors = {name: each for name, each in (("weight", weight), ("bias", bias)) if each}
    for name, each in (alike | vectors).items():
        require_float(operation, name, each.dtype)
    by_channel = operation == "group_norm"
    axis, axes = (1, "(batch, channels, ...)") if by_channel else (-1, "(..., features)")
    if len(x.shape) <= max(axis, 0):
        raise ValueError(f"{operation}: x has shape {x.shape}, and its axes must be {axes}")
    require_one_dtype(operation, **alike)
    if other and other.shape != x.shape:
        raise ValueError(
            f"{operation}: x has shape {x.shape} and {_OTHER[operation]} {other.shape}; "
            "they must be the same"
        )
    require_one_dtype(operation, **vectors)
    for name, vector in vectors.items():
        if vector.shape != (x.shape[axis],):
            raise ValueError(
                f"{operation}: {name} has shape {vector.shape}, and must be ({x.shape[axis]},) "
                f"for x of shape {x.shape}, whose axes are {axes}"
            )
        if vector.dtype != dtypes.widened(x.dtype):
            require_one_dtype(operation, x=x, **{name: vector})


def _normalize(operation: str, arrays: _Arrays, eps: float, groups: int = 0) -> Any:
    if not (number := real_number(operation, "eps", eps)) >= 0:
        raise ValueError(f"{operation}: eps is {eps}, and must not be negative or NaN")
    return bind(NORMS[operation], arrays, operation, number, groups)


def _like_x(x: Layout, *_: Any) -> Layout:
    return layout_of(x.dtype, x.shape)


def _with_total(x: Layout, *_: Any) -> tuple[Layout, Layout]:
    return (_like_x(x),) * 2


def _with_statistics(x: Layout, *given: Any) -> tuple[Layout, Layout]:
    """The second holds each row's mean and scale."""
    rows = (x.shape[0], groups) if (groups := given[-1]) else x.shape[:-1]
    return _like_x(x), layout_of(dtypes.widened(x.dtype), (*rows, 2))


def _lower(out: ROCArray, *given: Any) -> None:
    _lower_two(out, None, *given)


def _lower_two(out: ROCArray, extra: ROCArray | None, *given: Any) -> None:
    *arrays, operation, eps, groups = given
    device, aligned = out._device, True
    if not out._layout.size:
        return
    for place, each in enumerate(arrays):
        if each is not None:
            arrays[place] = dense = evaluation.contiguous(operation, each)
            aligned &= dense._layout.aligned
    vector = next((each for each in arrays[2:] if each is not None), out)
    facts = (operation, out._layout, vector._layout.dtype, aligned, groups)
    plan, scratch = once(device, _plan, *facts)
    states = None if scratch is None else storage.allocate(operation, device, scratch)
    launch(plan, arrays, (out, extra, states), eps)


def _plan(
    device: Device, operation: str, x: Layout, weight: DType, aligned: bool, groups: int
) -> tuple[Plan, Layout | None]:
    """With the layout of its scratch memory."""
    channels = x.shape[1] // groups if groups else 1
    length = channels * math.prod(x.shape[2:]) if groups else x.shape[-1]
    rows = Rows(
        operation, x.dtype, weight, x.size // length, length, aligned, groups or 1, channels
    )
    launched, phases, nbytes = plan_norms(device.target, rows)
    start, packed = device.prepare(launched), scalar_packer(dtypes.widened(x.dtype))

    def plan(*arguments: float) -> None:
        (eps,) = packed(arguments[-1])
        for phase in phases:
            start(*arguments[:-1], eps, phase)

    return plan, layout_of(dtypes.uint8, (nbytes,)) if nbytes else None


_BACKWARDS = ("layer_norm_backward", "rms_norm_backward", "group_norm_backward")
#: Of `_Arrays`; then the operation, eps, and the groups or 0.
NORMS = {
    **{
        name: Primitive(name, _like_x, _lower)
        for name in ("softmax", "log_softmax", "layer_norm", "rms_norm", "group_norm")
    },
    "add_rms_norm": Primitive("add_rms_norm", _with_total, _lower_two),
    **{name: Primitive(name, _with_statistics, _lower_two) for name in _BACKWARDS},
}


def _backward(
    operation: str, arrays: _Arrays, eps: float, groups: int = 0
) -> tuple[ROCArray, ROCArray]:
    """The gradients of x and the weight."""
    x, grad, weight, _ = arrays
    assert grad is not None
    grad_x, statistics = _normalize(operation, arrays, eps, groups)
    dtype, axes = (x if weight is None else weight).dtype, tuple(range(x.ndim - 1))
    if groups:
        shape = (x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:]))
        x, grad, statistics = reshape(x, shape), reshape(grad, shape), statistics[:, :, None]
        axes = (0, 3)
    wide, mean, scale = statistics.dtype, statistics[..., :1], statistics[..., 1:]
    normalized = term("multiply", term("subtract", cast(x, wide), mean), scale)
    products = term("multiply", cast(grad, wide), normalized)
    sums = evaluation.reduce(
        x.device, Reducer(operation, "Sum", wide, dtype), products, x.shape, axes
    )
    return grad_x, reshape(sums, -1) if groups else sums


def _bias_gradient(operation: str, grad: ROCArray, dtype: DType, axis: int) -> ROCArray:
    wide, others = dtypes.widened(grad.dtype), tuple(n for n in range(grad.ndim) if n != axis)
    reducer = Reducer(operation, "Sum", wide, dtype)
    return evaluation.reduce(grad.device, reducer, cast(grad, wide), grad.shape, others)


@derivative(NORMS["softmax"], NORMS["log_softmax"], keeps=(), results=(0,))
def _softmax_pullback(step: Step, grad: ROCArray) -> list[ROCArray | None]:
    """The sum and the maps around it fuse into one kernel along the rows."""
    out, grad = widened(step.results[0]), widened(grad)
    if step.parameters[0] == "softmax":
        grad_x = out * (grad - reductions.sum(grad * out, axis=-1, keepdims=True))
    else:
        grad_x = grad - elementwise.exp(out) * reductions.sum(grad, axis=-1, keepdims=True)
    return [grad_x, None, None, None]


@derivative(NORMS["layer_norm"], NORMS["rms_norm"], NORMS["group_norm"], keeps=(0, 2))
def _norm_pullback(step: Step, grad: ROCArray) -> list[ROCArray | None]:
    (x, _, weight, _), (name, eps, groups) = step.arrays, step.parameters
    operation = f"{name}_backward"
    grad_x = grad_weight = grad_bias = None
    if step.wanted[0] or step.wanted[2]:
        grad_x, grad_weight = _backward(operation, (x, grad, weight, None), eps, groups)
    if step.wanted[3]:
        axis = 1 if groups else x.ndim - 1
        grad_bias = _bias_gradient(operation, grad, step.layouts[3].dtype, axis)
    return [grad_x, None, grad_weight, grad_bias]


@derivative(NORMS["add_rms_norm"], keeps=(2,), results=(1,))
def _add_rms_norm_pullback(
    step: Step, grad: ROCArray | None, grad_total: ROCArray | None
) -> list[ROCArray | None]:
    if grad is None:
        return [grad_total, grad_total, None, None]
    arrays = (step.results[1], grad, step.arrays[2], None)
    grad_x, grad_weight = _backward("rms_norm_backward", arrays, step.parameters[1])
    if grad_total is not None:
        grad_x = grad_x + grad_total
    return [grad_x, grad_x, grad_weight, None]


no_derivative(
    "the fused norms have no second derivative; write the norm with array operations",
    *(NORMS[name] for name in _BACKWARDS),
)
