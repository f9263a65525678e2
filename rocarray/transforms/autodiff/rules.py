"""The derivative of each primitive, or the reason why it has none."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from rocarray.core.array import ROCArray
from rocarray.core.primitive import Primitive


class Step(NamedTuple):
    """One call of a primitive, as its rule sees it."""

    #: Its arrays and its results, with the values of that time. None unless the rule keeps them.
    arrays: Sequence[Any]
    results: Sequence[Any]
    #: Those of its arrays, kept or not. A kept array has the same shape, but maybe other strides.
    layouts: Sequence[Any]
    #: Which arrays need a gradient.
    wanted: Sequence[bool]
    parameters: Sequence[Any]


#: An array, which is summed to the argument's shape and cast to its dtype; None for zeros; or a
#: function that adds the gradient to a given array of the argument's shape and dtype.
Gradient: TypeAlias = ROCArray | Callable[[ROCArray], None] | None
#: `pullback(step, *gradients)` takes a gradient for each result, which it must not write, and gives
#: one for each array. Of several results, an unused one has None. For a primitive that writes its
#: first array, it takes that array's gradient, and turns it in place into that of the old value.
Pullback: TypeAlias = Callable[..., Sequence[Gradient]]
#: Places among the arrays; or what gives them, from `wanted` and the parameters.
Keeps: TypeAlias = Collection[int] | Callable[..., Collection[int]]


class Rule(NamedTuple):
    pullback: Pullback
    #: None for all the arrays.
    keeps: Keeps | None
    results: Collection[int]


RULES: dict[Primitive, Rule] = {}
#: Why a primitive has no rule, and what to do instead.
REASONS: dict[Primitive, str] = {}
INTEGERS = "Its results are integers"


def derivative(
    *primitives: Primitive, keeps: Keeps | None = None, results: Collection[int] = ()
) -> Callable[[Pullback], Pullback]:
    """Marks a pullback. Only the arrays and results that it `keeps` stay in memory for it."""

    def define(pullback: Pullback) -> Pullback:
        RULES.update(dict.fromkeys(primitives, Rule(pullback, keeps, results)))
        return pullback

    return define


def no_derivative(reason: str, *primitives: Primitive) -> None:
    """These raise if a gradient would pass through them. Integer results never carry one."""
    REASONS.update(dict.fromkeys(primitives, reason))


def refusal(name: str, reason: str) -> NotImplementedError:
    return NotImplementedError(
        f"grad: {name} has no derivative. {reason[0].upper()}{reason[1:].rstrip('.')}. If no "
        "gradient is to pass through it, apply stop_gradient to its input."
    )


def rule_of(primitive: Primitive) -> Rule:
    """With no derivative, it raises once a gradient arrives; or now, if the primitive writes."""
    if rule := RULES.get(primitive.origin):
        return rule
    reason = REASONS.get(primitive.origin, "Give it one with custom_vjp")
    if primitive.writes:
        raise refusal(primitive.name, reason)

    def refuse(*_: Any) -> NoReturn:
        raise refusal(primitive.name, reason)

    return Rule(refuse, (), ())
