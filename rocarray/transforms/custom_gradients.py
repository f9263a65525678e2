"""`stop_gradient`, `custom_vjp` and `checkpoint`: what changes how `grad` treats a part."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, ParamSpec, TypeVar, cast

from rocarray.core import evaluation, tracing
from rocarray.core.array import ROCArray
from rocarray.functions.creation import zeros
from rocarray.transforms.autodiff.adjoints import Variable
from rocarray.transforms.autodiff.entries import Custom
from rocarray.transforms.autodiff.kept import Segment
from rocarray.transforms.autodiff.rules import Gradient
from rocarray.transforms.autodiff.trace import Trace, is_inexact
from rocarray.transforms.gradients import cotangent, require_function
from rocarray.transforms.pytrees import flatten

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _watching() -> Sequence[Trace]:
    return cast(Sequence[Trace], tracing.watching())


def _copied(x: Any) -> Any:
    if type(x) is not ROCArray:
        return x
    is_scalar = x._layout.is_scalar
    return evaluation.copy_as("copy", x, x._layout) if is_scalar else x.copy("K")


def stop_gradient(x: _T, /) -> _T:
    """A copy of an array, or of each one in a structure, that `grad` takes for a constant."""
    leaves, tree = flatten(x)
    found: _T = tree.filled([tracing.untraced(_copied, each) for each in leaves])
    return found


def checkpoint(fun: Callable[_P, _T], /) -> Callable[_P, _T]:
    """`fun`, whose inner values `grad` computes again rather than keeps.

    The Python function still runs once. One inside another counts as a part of that one.
    """
    require_function("checkpoint", fun)

    @functools.wraps(fun, updated=())
    def checkpointed(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        traces = [each for each in _watching() if each.segment is None]
        try:
            for trace in traces:
                trace.segment = Segment(trace.outer)
            return fun(*args, **kwargs)
        finally:
            for trace in traces:
                trace.segment = None

    return checkpointed


class custom_vjp:
    """`fun` with a derivative of your own, which `defvjp` gives. It is also a decorator.

    The arguments at `nondiff_argnums` have no gradient, and may be anything.

    >>> import rocarray as xp
    >>> rounded = xp.custom_vjp(xp.round)
    >>> rounded.defvjp(lambda x: (xp.round(x), None), lambda _, g: (g,))
    >>> float(xp.grad(lambda x: 3 * rounded(x))(0.3))
    3.0
    """

    __wrapped__: Callable[..., Any]

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        require_function("custom_vjp", fun)
        functools.update_wrapper(self, fun, updated=())
        self._name = f"custom_vjp of {getattr(fun, '__name__', type(fun).__name__)}"
        self._fixed = sorted(nondiff_argnums)
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def __get__(self, instance: object, _owner: object = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(result, residuals)`, and `bwd(residuals, gradient)` a tuple.

        That has a gradient, or None for zeros, for each argument outside `nondiff_argnums`. The
        arguments inside it come first in the call of `bwd`.
        """
        require_function("defvjp", fwd)
        require_function("defvjp", bwd)
        self._rules = fwd, bwd

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arrays = (
            [x for x in flatten((args, kwargs))[0] if type(x) is ROCArray] if tracing.traces else []
        )
        traces = [each for each in _watching() if any(map(each.follows, arrays))]
        if not traces:
            return self.__wrapped__(*args, **kwargs)
        if self._rules is None:
            raise TypeError(f"{self._name}: it has no derivative yet; call its defvjp(fwd, bwd)")
        least = len(inspect.signature(self._rules[0]).parameters)
        return self._traced(traces[-1], self._positional(args, kwargs, least), *self._rules)

    def _positional(self, args: tuple[Any, ...], kwargs: dict[str, Any], least: int) -> Any:
        """As in JAX, `fwd` takes everything by position, with `fun`'s defaults."""
        if not kwargs and len(args) >= least:
            return args
        bound = inspect.signature(self.__wrapped__).bind(*args, **kwargs)
        bound.apply_defaults()
        if by_name := ", ".join(bound.kwargs.keys() & kwargs):
            raise TypeError(f"{self._name}: {by_name} must be able to go by position")
        return bound.args

    def _traced(
        self, trace: Trace, args: tuple[Any, ...], fwd: Callable[..., Any], bwd: Callable[..., Any]
    ) -> Any:
        name, fixed = self._name, {n: args[n] for n in self._fixed}
        others = {n: each for n, each in enumerate(args) if n not in fixed}
        leaves, inputs = flatten(tuple(others.values()))
        reads = [trace.place_of(x) if type(x) is ROCArray else None for x in leaves]
        hidden = [trace.alias(x, None) if at else x for x, at in zip(leaves, reads, strict=True)]
        given = dict(enumerate(args)) | dict(zip(others, inputs.filled(hidden), strict=True))
        pair = fwd(*given.values())
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(f"{name}: fwd must return a pair (result, residuals)")
        (made, outputs), (left, residuals) = flatten(pair[0]), flatten((*fixed.values(), pair[1]))
        if any(type(x) is ROCArray and trace.follows(x) for x in (*made, *left)):
            raise TypeError(
                f"{name}: it uses a value that is being differentiated, but is not among its "
                "arguments or is in nondiff_argnums; pass it as an argument that has a gradient"
            )
        kept = [trace.keep(x) if type(x) is ROCArray else (lambda x=x: x) for x in left]
        made = [_result(trace, x) for x in made]
        likes = [(x.shape, x.dtype, x.device) if type(x) is ROCArray else None for x in made]

        def pull(*gradients: ROCArray | None) -> Sequence[Gradient]:
            # bwd may write to what it is given, so it gets copies.
            filled = [
                _copied(g)
                if g is not None
                else like and zeros(like[0], dtype=like[1], device=like[2])
                for g, like in zip(gradients, likes, strict=True)
            ]
            found = bwd(
                *residuals.filled([_copied(each()) for each in kept]), outputs.filled(filled)
            )
            if not isinstance(found, (tuple, list)) or len(found) != len(inputs.branches):
                raise TypeError(
                    f"{name}: bwd must return a tuple of {len(inputs.branches)}, with a gradient "
                    "or None for each argument"
                )
            flat = inputs.leaves_of(name, "bwd(...)", found)
            parts = zip(inputs.paths("bwd(...)"), flat, reads, strict=True)
            return [cotangent(name, *each) for each in parts]

        results = [trace.place_of(x) if type(x) is ROCArray else None for x in made]
        entry = Custom(reads, results)
        entry.pullback = pull
        trace.entries.append(entry)
        return outputs.filled(made)


def _result(trace: Trace, x: Any) -> Any:
    """A result of `fwd`, as a variable of its own."""
    if type(x) is not ROCArray or not is_inexact(x):
        return x
    x = _copied(x) if trace.touches(x) or x._layout.repeats else x
    return trace.alias(x, Variable(x))
