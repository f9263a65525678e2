"""Adam with 8-bit moments: two bytes of state for each weight, where float32 takes eight."""

from __future__ import annotations

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import cast
from rocarray.functions.arguments import as_arrays, as_integer, common_device
from rocarray.ir import dtypes
from rocarray.nn.optimizers.plan import BLOCK
from rocarray.nn.optimizers.update import adam_rule, coded_zeros, setting, update
from rocarray.nn.quantized.blockwise import BlockwiseArray


def adam_moments(weight: ROCArray) -> tuple[BlockwiseArray, BlockwiseArray]:
    """The first and second moments with which `adam_step` starts on `weight`: zeros, in 8 bits."""
    _check_weight("adam_moments", weight)
    return coded_zeros(weight, signed=True), coded_zeros(weight, signed=False)


def adam_step(
    weight: ROCArray,
    grad: ArrayLike,
    moments: tuple[BlockwiseArray, BlockwiseArray],
    step: int | ROCArray,
    *,
    lr: float | ROCArray = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
) -> None:
    """Update `weight` and its `moments` in place, in one kernel, as `torch.optim.AdamW` does.

    `step` counts from 1. It and `lr` may be arrays of one element, so that a `Graph` can advance
    them. It never waits: a gradient that is not finite makes its own weight NaN, and no other.

    >>> import rocarray as xp
    >>> weight = xp.ones(3, dtype=xp.float32)
    >>> moments = xp.nn.adam_moments(weight)
    >>> xp.nn.adam_step(weight, xp.asarray([2, 0, -5], dtype=xp.float32), moments, 1, lr=0.25)
    >>> [round(value, 5) for value in weight.tolist()]
    [0.75, 1.0, 1.25]
    """
    operation = "adam_step"
    _check_weight(operation, weight)
    _, grad = as_arrays(operation, weight, grad)
    _check_weight(operation, grad, "grad")
    if grad.shape != weight.shape:
        raise ValueError(
            f"{operation}: weight has shape {weight.shape} and grad {grad.shape}; "
            "they must be the same"
        )
    _check_moments(weight, moments)
    common_device(operation, weight, *(each.codes for each in moments), lr, step)
    if not isinstance(step, ROCArray) and as_integer(operation, "step", step) < 1:
        raise ValueError(f"{operation}: step is {step}, and counts from 1")
    rule = adam_rule(operation, betas, eps, weight_decay)
    update(operation, rule, weight, None, moments, grad, _checked("lr", lr), _checked("step", step))


def _check_weight(operation: str, x: object, name: str = "weight") -> None:
    if not isinstance(x, ROCArray):
        raise TypeError(
            f"{operation}: {name} is updated in place, so it must be a ROCArray, "
            f"not {type(x).__name__}"
        )
    if dtypes.widened(x.dtype) != dtypes.float32:
        raise TypeError(
            f"{operation}: {name} is {x.dtype}, and must be float16, bfloat16 or float32; "
            "convert it with astype"
        )


def _check_moments(weight: ROCArray, moments: tuple[BlockwiseArray, BlockwiseArray]) -> None:
    given = moments if isinstance(moments, (tuple, list)) else ()
    found = [
        (each.shape, each.block_size, each.signed) if isinstance(each, BlockwiseArray) else None
        for each in given
    ]
    if found != [(weight.shape, BLOCK, signed) for signed in (True, False)]:
        raise ValueError(
            "adam_step: moments must be the pair, in order, that adam_moments gives for a weight "
            f"of shape {weight.shape}"
        )


def _checked(name: str, value: float | ROCArray) -> float | ROCArray:
    """A number, or an array of one in float32."""
    if not isinstance(value, ROCArray):
        return setting("adam_step", name, value)
    if value.size != 1 or dtypes.kind(value.dtype) not in "iuf":
        raise ValueError(
            f"adam_step: {name} has shape {value.shape} and dtype {value.dtype}, "
            "and must be one real number"
        )
    if value.dtype == dtypes.float32:
        return value
    return evaluation.compute("adam_step", value.device, cast(value, dtypes.float32), value.shape)
