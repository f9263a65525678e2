"""One step of an optimizer on one weight."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from rocarray.compiler.indexing import ceil_div
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.core.terms import scalar_packer
from rocarray.functions.creation import full, zeros
from rocarray.ir import dtypes
from rocarray.nn.floats import real_number
from rocarray.nn.optimizers.plan import BLOCK, plan_update
from rocarray.nn.quantized.blockwise import BlockwiseArray
from rocarray.nn.quantized.checks import dense_and_aligned
from rocarray.transforms.autodiff.rules import no_derivative

Moment: TypeAlias = ROCArray | BlockwiseArray
# The kernel's `ZERO_CODE`, signed and unsigned.
_ZERO_CODES = {True: 127, False: 0}


class Rule(NamedTuple):
    """A struct of the kernel, and its settings."""

    name: str
    settings: tuple[float, ...]


def setting(operation: str, name: str, value: Any, below: float = math.inf) -> float:
    if not 0 <= (number := real_number(operation, name, value)) < below:
        raise ValueError(f"{operation}: {name} must lie in [0, {below}), not {value}")
    return number


def adam_rule(operation: str, betas: tuple[float, float], eps: float, weight_decay: float) -> Rule:
    if not isinstance(betas, (tuple, list)) or len(betas) != 2:
        raise TypeError(f"{operation}: betas must be a pair of numbers, not {betas!r}")
    decays = [setting(operation, "each of betas", beta, below=1) for beta in betas]
    settings = (
        *(1 - beta for beta in decays),
        *(math.log(beta) if beta else -math.inf for beta in decays),
        setting(operation, "eps", eps),
        setting(operation, "weight_decay", weight_decay),
    )
    return Rule("Adam", settings)


def sgd_rule(operation: str, momentum: float, nesterov: bool, weight_decay: float) -> Rule:
    kept = setting(operation, "momentum", momentum, below=1)
    if nesterov and not kept:
        raise ValueError(f"{operation}: nesterov needs a momentum, such as 0.9")
    decay = setting(operation, "weight_decay", weight_decay)
    return Rule("Sgd", (kept, 1 - kept, bool(nesterov), decay))


def coded_zeros(weight: ROCArray, *, signed: bool) -> BlockwiseArray:
    device, blocks = weight.device, ceil_div(weight.size, BLOCK)
    codes = full(weight.shape, _ZERO_CODES[signed], dtype=dtypes.uint8, device=device)
    scales = zeros(blocks, dtype=dtypes.float32, device=device)
    return BlockwiseArray(codes, scales, dtypes.float32, BLOCK, signed)


def parts(moment: Moment | None) -> tuple[ROCArray | None, ROCArray | None]:
    """Its values or codes, and any scales."""
    return (moment.codes, moment.scales) if isinstance(moment, BlockwiseArray) else (moment, None)


def update(
    operation: str,
    rule: Rule,
    weight: ROCArray,
    master: ROCArray | None,
    moments: Sequence[Moment],
    grad: ROCArray,
    lr: float | ROCArray,
    step: float | ROCArray,
) -> None:
    """The state is dense, and an array as `lr` or `step` has the weight's widened dtype."""
    first, second = (*moments, None, None)[:2]
    held = [each if isinstance(each, ROCArray) else None for each in (lr, step)]
    numbers = [0 if isinstance(each, ROCArray) else each for each in (lr, step)]
    arrays = (weight, master, *parts(first), *parts(second), grad, *held)
    bind(UPDATE.named(operation), arrays, operation, rule.name, (*numbers, *rule.settings))


def _lower(weight: ROCArray, *given: Any) -> None:
    state, (grad, *held, operation, rule, numbers) = given[:5], given[5:]
    if not weight.size:
        return
    dense, grad = dense_and_aligned(operation, weight), dense_and_aligned(operation, grad)
    written = [each for each in (dense, *state) if each is not None]
    sources = [grad, *held]
    if not storage.are_apart(written + [each for each in sources if each is not None]):
        if any(itertools.starmap(storage.may_overlap, itertools.combinations(written, 2))):
            raise ValueError(
                f"{operation}: the weight and the parts of its moments share memory, and each is "
                "written; give the weight moments of its own, from adam_moments"
            )
        sources = [None if each is None else _apart(operation, each, written) for each in sources]
    has_master, has_first, is_coded, has_second, _ = [each is not None for each in state]
    facts = (rule, weight.dtype, grad.dtype, has_first + has_second, is_coded, has_master)
    plan = planned(weight._device, plan_update, *facts, weight.size)
    packed = scalar_packer(dtypes.widened(weight.dtype))
    launch(plan, sources, (dense, *state), *[packed(each)[0] for each in numbers])
    if dense is not weight:
        evaluation.store(operation, weight, dense)


def _apart(operation: str, x: ROCArray, written: list[ROCArray]) -> ROCArray:
    """x, or a copy that the step leaves alone."""
    overlaps = any(storage.may_overlap(x, each) for each in written)
    return evaluation.copy(x, operation) if overlaps else x


#: Of the weight, its master, each moment's `parts`, the gradient, lr and the step.
UPDATE = Primitive("optimizer", lambda *_: (), _lower, writes=(0, 1, 2, 3, 4, 5))
no_derivative(
    "it changes weights in place; call it outside grad, or write the step as array code", UPDATE
)
