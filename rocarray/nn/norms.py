"""Softmax and the norms: functions that measure each row and then rewrite it.

All of them compute in float32 or wider and round once. An input that is not row-major is copied.
Results are row-major, except that `group_norm` and `rms_norm` keep channels last, as PyTorch's do.
"""

from __future__ import annotations

import math

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Value, cast, scalar_packer
from rocarray.functions.arguments import as_axis, as_integer
from rocarray.functions.trees import term
from rocarray.functions.views import moveaxis
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.nn.floats import float_arrays, real_number, require_one_dtype
from rocarray.nn.memory_order import arranged, has_channels_last, images_layout
from rocarray.nn.plans.rows import Rows, plan_rows

__all__ = [
    "add_rms_norm",
    "group_norm",
    "layer_norm",
    "layer_norm_backward",
    "log_softmax",
    "rms_norm",
    "rms_norm_backward",
    "softmax",
]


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
    arrays = _checked("layer_norm", x=x, weight=weight, bias=bias)
    return _transform("layer_norm", arrays, eps)


def rms_norm(x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-6) -> ROCArray:
    """x / sqrt(mean(x ** 2) + eps) * weight, along the last axis."""
    arrays = _checked("rms_norm", x=x, weight=weight)
    return _with_channels_like("rms_norm", _transform("rms_norm", arrays, eps), arrays["x"])


def add_rms_norm(
    x: ArrayLike, residual: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-6
) -> tuple[ROCArray, ROCArray]:
    """`rms_norm(x + residual, weight, eps)` and `x + residual`, from one kernel."""
    arrays = _checked("add_rms_norm", "residual", x=x, residual=residual, weight=weight)
    like = arrays["x"]
    total = storage.new_array("add_rms_norm", like.device, like.dtype, like.shape)
    return _transform("add_rms_norm", {**arrays, "extra": total}, eps), total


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
    arrays = _checked("group_norm", axis=1, x=x, weight=weight, bias=bias)
    channels = arrays["x"].shape[1]
    if groups < 1 or channels % groups:
        raise ValueError(
            f"group_norm: {channels} channels do not divide into {groups} groups. "
            "x's axes are (batch, channels, ...): check their order."
        )
    return _with_channels_like(
        "group_norm", _transform("group_norm", arrays, eps, groups), arrays["x"]
    )


def layer_norm_backward(
    grad_out: ArrayLike, x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-5
) -> tuple[ROCArray, ROCArray, ROCArray]:
    """The gradients of `layer_norm`'s x, weight and bias. No weight counts as ones."""
    operation = "layer_norm_backward"
    grad_x, grad_weight, grad = _backward(operation, grad_out, x, weight, eps)
    return grad_x, grad_weight, _sum_of_rows(operation, grad, grad_x, grad_weight.dtype)


def rms_norm_backward(
    grad_out: ArrayLike, x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-6
) -> tuple[ROCArray, ROCArray]:
    """The gradients of `rms_norm`'s x and weight. No weight counts as ones."""
    return _backward("rms_norm_backward", grad_out, x, weight, eps)[:2]


def _along(operation: str, given: ArrayLike, axis: int) -> ROCArray:
    (x,) = float_arrays(operation, x=given)
    if as_axis(operation, axis, x.ndim) == x.ndim - 1:
        return _transform(operation, {"x": x})
    rows = _transform(operation, {"x": moveaxis(x, axis, -1)})
    return evaluation.contiguous(operation, moveaxis(rows, -1, axis))


def _with_channels_like(operation: str, out: ROCArray, x: ROCArray) -> ROCArray:
    if not has_channels_last(x._layout):
        return out
    return arranged(operation, out, images_layout(out.dtype, out.shape, channels_last=True))


def _checked(
    operation: str, other: str | None = None, *, axis: int = -1, **given: ArrayLike | None
) -> dict[str, ROCArray]:
    """The arrays, under `_transform`'s names. `other` names the one that is shaped like x."""
    present = {
        name: each for name, each in given.items() if each is not None or name in ("x", other)
    }
    if type(size := given.get("weight")) is int or (
        isinstance(size, (tuple, list)) and {*map(type, size)} == {int}
    ):
        eps = ", and pass eps, whose default is not PyTorch's" if "rms" in operation else ""
        raise TypeError(
            f"{operation}: weight is {size!r}. Unlike PyTorch's, this takes no normalized_shape; "
            f"leave it out, reshape x so that those axes are its last one{eps}"
        )
    arrays = dict(zip(present, float_arrays(operation, **present), strict=True))
    x = arrays["x"]
    axes = "(..., features)" if axis == -1 else "(batch, channels, ...)"
    if x.ndim <= max(axis, 0):
        raise ValueError(f"{operation}: x has shape {x.shape}, and its axes must be {axes}")
    if other:
        require_one_dtype(operation, x=x, **{other: arrays[other]})
        if arrays[other].shape != x.shape:
            raise ValueError(
                f"{operation}: x has shape {x.shape} and {other} {arrays[other].shape}; "
                "they must be the same"
            )
        arrays["other"] = arrays.pop(other)
    vectors = {name: arrays[name] for name in ("weight", "bias") if name in arrays}
    require_one_dtype(operation, **vectors)
    for name, vector in vectors.items():
        if vector.shape != (x.shape[axis],):
            raise ValueError(
                f"{operation}: {name} has shape {vector.shape}, and must be ({x.shape[axis]},) "
                f"for x of shape {x.shape}, whose axes are {axes}"
            )
        if vector.dtype != dtypes.widened(x.dtype):
            require_one_dtype(operation, x=x, **{name: vector})
    return arrays


def _transform(
    operation: str, arrays: dict[str, ROCArray], eps: float = 0.0, groups: int | None = None
) -> ROCArray:
    """Launch on x, other, weight and bias, and the new array `extra`, where given."""
    arrays = {name: evaluation.contiguous(operation, each) for name, each in arrays.items()}
    x = arrays["x"]
    device = x.device
    if not real_number(operation, "eps", eps) >= 0:
        raise ValueError(f"{operation}: eps is {eps}, and must not be negative or NaN")
    out = storage.new_array(operation, device, x.dtype, x.shape)
    if not x.size:
        return out
    addresses = [
        storage.read(arrays[name]) if name in arrays else 0
        for name in ("extra", "x", "other", "weight", "bias")
    ]
    channels = x.shape[1] // groups if groups else 1
    length = channels * math.prod(x.shape[2:]) if groups else x.shape[-1]
    weight_dtype = arrays.get("weight", arrays.get("bias", x)).dtype
    aligned = all(each._layout.aligned for each in arrays.values())
    rows = Rows(
        operation, x.dtype, weight_dtype, x.size // length, length, aligned, groups or 1, channels
    )
    found = device.plans.get(rows)
    if found is None:
        plan = plan_rows(device.target, rows)
        found = device.remember(rows, (plan, device.prepare(plan.launch)))
    plan, start = found
    scratch = storage.scratch(operation, device, plan.scratch_bytes) if plan.scratch_bytes else None
    (epsilon,) = scalar_packer(dtypes.widened(x.dtype))(eps)
    for phase in plan.phases:
        start(out._address, *addresses, epsilon, scratch.address if scratch else 0, phase)
    return out


def _backward(
    operation: str, grad_out: ArrayLike, given: ArrayLike, weight: ArrayLike | None, eps: float
) -> tuple[ROCArray, ROCArray, Value]:
    """The gradients of x and the weight, and the result's in the dtype to sum it in."""
    arrays = _checked(operation, "grad_out", x=given, grad_out=grad_out, weight=weight)
    x, wide = arrays["x"], dtypes.widened(arrays["x"].dtype)
    statistics = storage.new_array(operation, x.device, wide, (*x.shape[:-1], 2))
    grad_x = _transform(operation, {**arrays, "extra": statistics}, eps)
    mean, scale = statistics[..., :1], statistics[..., 1:]
    normalized = term("multiply", term("subtract", cast(x, wide), mean), scale)
    grad = cast(arrays["other"], wide)
    products = term("multiply", grad, normalized)
    return grad_x, _sum_of_rows(operation, products, x, arrays.get("weight", x).dtype), grad


def _sum_of_rows(operation: str, value: Value, like: ROCArray, dtype: DType) -> ROCArray:
    reducer = Reducer(operation, "Sum", value.dtype, dtype)
    return evaluation.reduce(like.device, reducer, value, like.shape, tuple(range(like.ndim - 1)))
