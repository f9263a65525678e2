"""`batch_norm`, as reductions and maps, so that it fuses with the activation that follows it."""

from __future__ import annotations

from typing import TypeAlias

from rocarray.compiler.reduce import Reducer
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Scalar, Value, cast
from rocarray.functions.trees import term
from rocarray.functions.views import reshape
from rocarray.ir import dtypes
from rocarray.nn.floats import float_arrays, real_number, require_one_dtype
from rocarray.nn.memory_order import has_channels_last, images_layout
from rocarray.runtime import tracing
from rocarray.transforms.custom_gradients import custom_vjp

#: Inside, a vector is in the wider dtype and has x's axes, so that it broadcasts.
_Vector: TypeAlias = ROCArray | None
#: x, its mean, variance and scale, and whether there is a weight and a bias.
_Residuals: TypeAlias = tuple[ROCArray, ROCArray, ROCArray, ROCArray, bool, bool]


def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike | None,
    running_var: ArrayLike | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> ROCArray:
    """(x - mean) / sqrt(variance + eps) * weight + bias, for x of (batch, channels, ...).

    The mean and variance are the running ones, or in `training` each channel's own. The running
    ones may then be None; otherwise they move by `momentum` towards the mean and the unbiased
    variance, in place and with no gradient. All four vectors are (channels,), in x's dtype, or
    float32 if x is in half precision. The result has its channels last in memory if x has.

    >>> import rocarray as xp
    >>> mean, var = xp.zeros(1), xp.ones(1)
    >>> xp.nn.batch_norm(xp.asarray([[1.0], [5.0]]), mean, var, training=True, momentum=0.5).shape
    (2, 1)
    >>> mean.tolist(), var.tolist()
    ([1.5], [4.5])
    """
    running = {"running_mean": running_mean, "running_var": running_var}
    named = {**running, "weight": weight, "bias": bias}
    named = {name: each for name, each in named.items() if each is not None}
    x, *arrays = float_arrays("batch_norm", x=x, **named)
    vectors = dict(zip(named, arrays, strict=True))
    _check_vectors(x, vectors)
    _check_running(x, running, bool(training))
    momentum = real_number("batch_norm", "momentum", momentum)
    if not (eps := real_number("batch_norm", "eps", eps)) >= 0:
        raise ValueError(f"batch_norm: eps is {eps}, and must not be negative or NaN")
    if not x.size:
        return evaluation.copy(x, "batch_norm")

    wide, shape = dtypes.widened(x.dtype), (1, x.shape[1], *[1] * (x.ndim - 2))
    vectors = {name: reshape(each, shape) for name, each in vectors.items()}
    gain, shift = (
        vectors[name].astype(wide, copy=False) if name in vectors else None
        for name in ("weight", "bias")
    )
    if not training:
        mean, var = (vectors[name].astype(wide, copy=False) for name in running)
        return _normalized(x, mean, _scale(eps, var, gain), shift)
    results: tuple[ROCArray, ...] = _by_own_statistics(eps, x, gain, shift)
    out, mean, var = results
    if running_mean is not None:
        _move(vectors["running_mean"], momentum, mean, 1)
        _move(vectors["running_var"], momentum, var, _count(x) / (_count(x) - 1))
    return out


def _move(running: ROCArray, momentum: float, found: ROCArray, correction: float) -> None:
    def moved() -> ROCArray:
        old = running.astype(found.dtype, copy=False)
        return (1 - momentum) * old + momentum * correction * found

    evaluation.store("batch_norm", running, tracing.untraced(moved))


def _check_vectors(x: ROCArray, vectors: dict[str, ROCArray]) -> None:
    if x.ndim < 2:
        raise ValueError(
            f"batch_norm: x has shape {x.shape}, and its axes must be (batch, channels, ...)"
        )
    for name, vector in vectors.items():
        if vector.shape != x.shape[1:2]:
            raise ValueError(
                f"batch_norm: {name} has shape {vector.shape}, and must be {x.shape[1:2]} for x of "
                f"shape {x.shape}, whose axes are (batch, channels, ...)"
            )
        if vector.dtype != dtypes.widened(x.dtype):
            require_one_dtype("batch_norm", x=x, **{name: vector})


def _check_running(x: ROCArray, running: dict[str, ArrayLike | None], training: bool) -> None:
    absent = [name for name, each in running.items() if each is None]
    if absent and not (training and len(absent) == 2):
        raise ValueError(
            f"batch_norm: {absent[0]} is None; pass both running statistics, or with "
            "training=True neither"
        )
    if not training:
        return
    if x.size and _count(x) == 1:
        raise ValueError(
            f"batch_norm: x has shape {x.shape}, so a channel has one value and no variance; "
            "use a larger batch, or training=False"
        )
    for name, each in running.items():
        if isinstance(each, ROCArray):
            storage.require_writable("batch_norm", each)
        elif each is not None:
            raise TypeError(
                f"batch_norm: {name} is a {type(each).__name__}, which training cannot update in "
                "place; keep it as an array from rocarray.asarray"
            )


def _count(x: ROCArray) -> int:
    return x.size // x.shape[1]


def _by_channel(struct: str, value: Value, x: ROCArray) -> ROCArray:
    """A reduction of a value that has x's shape."""
    wide, axes = dtypes.widened(x.dtype), (0, *range(2, x.ndim))
    reducer = Reducer("batch_norm", struct, wide, wide)
    return evaluation.reduce(
        x.device, reducer, value, x.shape, axes, keepdims=True, divisor=_count(x)
    )


def _like(x: ROCArray, value: Value) -> ROCArray:
    layout = images_layout(x.dtype, x.shape, has_channels_last(x._layout))
    return evaluation.compute_as("batch_norm", x.device, cast(value, x.dtype), layout)


def _centred(x: ROCArray, mean: ROCArray) -> Value:
    return term("subtract", cast(x, mean.dtype), mean)


def _scale(eps: float, var: ROCArray, weight: _Vector) -> ROCArray:
    """Stored, or each element of x would take a square root and a division."""
    scale = (var + eps) ** -0.5
    scale = scale if weight is None else scale * weight
    evaluation.evaluate(scale)
    return scale


def _normalized(x: ROCArray, mean: ROCArray, scale: ROCArray, bias: _Vector) -> ROCArray:
    value = term("multiply", _centred(x, mean), scale)
    return _like(x, value if bias is None else term("add", value, bias))


def _forward(
    eps: float, x: ROCArray, weight: _Vector, bias: _Vector
) -> tuple[tuple[ROCArray, ...], _Residuals]:
    """The result, the mean and the variance; and what the pass back needs."""
    mean, var = (_by_channel(struct, x, x) for struct in ("Mean", "Variance"))
    scale = _scale(eps, var, weight)
    out = _normalized(x, mean, scale, bias)
    return (out, mean, var), (x, mean, var, scale, weight is not None, bias is not None)


def _backward(
    eps: float, kept: _Residuals, gradients: tuple[ROCArray, ...]
) -> tuple[ROCArray, _Vector, _Vector]:
    """The statistics' own gradients are left out: only the running ones are made of them."""
    x, mean, var, scale, has_weight, has_bias = kept
    grad, centred = cast(gradients[0], mean.dtype), _centred(x, mean)
    total = _by_channel("Sum", gradients[0], x)
    along = _by_channel("Sum", term("multiply", grad, centred), x)
    offset = term("multiply", total, Scalar(1 / _count(x), mean.dtype))
    evaluation.evaluate(slope := along / (var + eps) / _count(x))
    rest = term("subtract", term("subtract", grad, offset), term("multiply", centred, slope))
    return (
        _like(x, term("multiply", rest, scale)),
        along * (var + eps) ** -0.5 if has_weight else None,
        total if has_bias else None,
    )


#: Left to `grad`, the derivative would take more passes, and round three parts of it to x's dtype.
_by_own_statistics = custom_vjp(lambda *given: _forward(*given)[0], nondiff_argnums=(0,))
_by_own_statistics.defvjp(_forward, _backward)
