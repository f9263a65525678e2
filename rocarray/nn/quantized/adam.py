"""Adam with 8-bit moments: two bytes of state for each weight, where float32 takes eight."""

from __future__ import annotations

import itertools
import math
from typing import Any

from rocarray.compiler.indexing import ceil_div
from rocarray.core import evaluation, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.core.terms import cast, scalar_packer
from rocarray.functions.arguments import as_arrays, as_integer, common_device
from rocarray.functions.creation import full, zeros
from rocarray.ir import dtypes
from rocarray.nn.floats import real_number
from rocarray.nn.quantized.blockwise import BlockwiseArray
from rocarray.nn.quantized.blockwise_plan import ADAM_BLOCK, plan_adam
from rocarray.nn.quantized.checks import dense_and_aligned

# The kernel's `ZERO_CODE`, signed and unsigned.
_ZERO_CODES = {True: 127, False: 0}


def adam_moments(weight: ROCArray) -> tuple[BlockwiseArray, BlockwiseArray]:
    """The first and second moments with which `adam_step` starts on `weight`: zeros, in 8 bits."""
    _check_weight("adam_moments", weight)

    def moment(signed: bool) -> BlockwiseArray:
        device, blocks = weight.device, ceil_div(weight.size, ADAM_BLOCK)
        codes = full(weight.shape, _ZERO_CODES[signed], dtype=dtypes.uint8, device=device)
        scales = zeros(blocks, dtype=dtypes.float32, device=device)
        return BlockwiseArray(codes, scales, dtypes.float32, ADAM_BLOCK, signed)

    return moment(True), moment(False)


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
    state = _state(weight, moments)
    common_device(operation, weight, *state, lr, step)
    if not isinstance(step, ROCArray) and as_integer(operation, "step", step) < 1:
        raise ValueError(f"{operation}: step is {step}, and counts from 1")
    held = [_on_device("lr", lr), _on_device("step", step)]
    rate, count = (0 if isinstance(each, ROCArray) else each for each in (lr, step))
    if not isinstance(betas, (tuple, list)) or len(betas) != 2:
        raise TypeError(f"{operation}: betas must be a pair of numbers, not {betas!r}")
    decays = [_setting("each of betas", beta, below=1) for beta in betas]
    settings = (
        *(_setting("lr", rate), count),
        *(1 - beta for beta in decays),
        *(math.log(beta) if beta else -math.inf for beta in decays),
        *(_setting("eps", eps), _setting("weight_decay", weight_decay)),
    )
    bind(ADAM_STEP, (weight, *state, grad, *held), settings)


def _lower(weight: ROCArray, *given: Any) -> None:
    operation, state, (grad, *held, settings) = "adam_step", given[:4], given[4:]
    if not weight.size:
        return
    dense, grad = dense_and_aligned(operation, weight), dense_and_aligned(operation, grad)
    written = (dense, *state)
    if any(itertools.starmap(storage.may_overlap, itertools.combinations(written, 2))):
        raise ValueError(
            f"{operation}: the weight and the parts of its moments share memory, and each is "
            "written; give the weight moments of its own, from adam_moments"
        )
    sources = [None if each is None else _apart(each, written) for each in (grad, *held)]
    plan = planned(weight._device, plan_adam, weight.dtype, grad.dtype, weight.size)
    packed = scalar_packer(dtypes.float32)
    launch(plan, sources, written, *[packed(each)[0] for each in settings])
    if dense is not weight:
        evaluation.store(operation, weight, dense)


#: Of the weight, its moments' codes and scales, the gradient, lr and the step; then the numbers.
ADAM_STEP = Primitive("adam_step", lambda *_: (), _lower, writes=(0, 1, 2, 3, 4))


def _apart(x: ROCArray, written: tuple[ROCArray, ...]) -> ROCArray:
    """x, or a copy that the step leaves alone."""
    overlaps = any(storage.may_overlap(x, each) for each in written)
    return evaluation.copy(x, "adam_step") if overlaps else x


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


def _state(weight: ROCArray, moments: tuple[BlockwiseArray, BlockwiseArray]) -> list[ROCArray]:
    """The codes and scales of both moments."""
    given = moments if isinstance(moments, (tuple, list)) else ()
    found = [
        (each.shape, each.block_size, each.signed) if isinstance(each, BlockwiseArray) else None
        for each in given
    ]
    if found != [(weight.shape, ADAM_BLOCK, signed) for signed in (True, False)]:
        raise ValueError(
            "adam_step: moments must be the pair, in order, that adam_moments gives for a weight "
            f"of shape {weight.shape}"
        )
    return [part for moment in given for part in (moment.codes, moment.scales)]


def _on_device(name: str, value: float | ROCArray) -> ROCArray | None:
    """A setting that was given as an array, in float32."""
    if not isinstance(value, ROCArray):
        return None
    if value.size != 1 or dtypes.kind(value.dtype) not in "iuf":
        raise ValueError(
            f"adam_step: {name} has shape {value.shape} and dtype {value.dtype}, "
            "and must be one real number"
        )
    if value.dtype == dtypes.float32:
        return value
    return evaluation.compute("adam_step", value.device, cast(value, dtypes.float32), value.shape)


def _setting(name: str, value: float, below: float = math.inf) -> float:
    if not 0 <= (number := real_number("adam_step", name, value)) < below:
        raise ValueError(f"adam_step: {name} must lie in [0, {below}), not {value}")
    return number
