"""`stop_gradient`, `custom_vjp` and `checkpoint`: what changes how `grad` treats a part."""

from __future__ import annotations

import functools
import inspect
import numbers
import threading
import weakref
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from rocarray.core import evaluation, nodes
from rocarray.core.array import ROCArray
from rocarray.core.terms import STAND_INS
from rocarray.functions.arguments import as_array
from rocarray.functions.creation import zeros
from rocarray.runtime import blocks, tracing
from rocarray.runtime.blocks import Buffer
from rocarray.transforms.autodiff.adjoints import Place, Variable
from rocarray.transforms.autodiff.entries import Custom
from rocarray.transforms.autodiff.kept import Segment
from rocarray.transforms.autodiff.rules import Gradient
from rocarray.transforms.autodiff.trace import Trace, is_inexact
from rocarray.transforms.gradients import Pullback, cotangent, require_function
from rocarray.transforms.pytrees import flatten

_P = ParamSpec("_P")
_T = TypeVar("_T")
_HOSTS = (float, complex, np.inexact, np.ndarray)
_PLAIN = (
    ROCArray,
    Pullback,
    numbers.Number,
    np.generic,
    np.ndarray,
    np.dtype,
    str,
    type,
    slice,
    range,
)


def _watching() -> Sequence[Trace]:
    return cast(Sequence[Trace], tracing.watching())


def _copied(x: Any) -> Any:
    if type(x) is not ROCArray:
        return x
    is_scalar = x._layout.is_scalar
    return evaluation.copy_as("copy", x, x._layout) if is_scalar else x.copy("K")


def _require_plain(operation: str, leaves: Sequence[Any]) -> None:
    """Any other object could hold an array, which would be missed."""
    for leaf in leaves:
        if not (isinstance(leaf, _PLAIN) or type(leaf) in STAND_INS):
            raise TypeError(
                f"{operation}: it cannot look into a {type(leaf).__name__}; hold arrays in lists, "
                "tuples, dicts or dataclasses"
            )


def stop_gradient(x: _T, /) -> _T:
    """A copy of an array, or of each one in a structure, that `grad` takes for a constant."""
    leaves, tree = flatten(x)
    _require_plain("stop_gradient", leaves)
    found: _T = tree.filled([tracing.untraced(_copied, each) for each in leaves])
    return found


def checkpoint(fun: Callable[_P, _T], /) -> Callable[_P, _T]:
    """`fun`, whose inner values `grad` computes again rather than keeps.

    The Python function still runs once. One inside another counts as a part of that one.
    """
    require_function("checkpoint", fun)

    @functools.wraps(fun, updated=())
    def checkpointed(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        here = threading.get_ident()
        traces = [each for each in _watching() if each.thread == here and each.segment is None]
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
        self._derivative: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def __get__(self, instance: object, _owner: object = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(result, residuals)`, and `bwd(residuals, gradient)` a tuple.

        That has a gradient, or None for zeros, for each argument outside `nondiff_argnums`. The
        arguments inside it come first in the call of `bwd`.
        """
        require_function("defvjp", fwd)
        require_function("defvjp", bwd)
        self._derivative = fwd, bwd

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not tracing.traces:
            return self.__wrapped__(*args, **kwargs)
        if not (traces := _following((args, kwargs))):
            found = self.__wrapped__(*args, **kwargs)
            self._refuse_others(bool(_following(found)))
            return found
        if self._derivative is None:
            raise TypeError(f"{self._name}: it has no derivative yet; call its defvjp(fwd, bwd)")
        least = len(inspect.signature(self._derivative[0]).parameters)
        return self._traced(traces[-1], self._positional(args, kwargs, least), *self._derivative)

    def _refuse_others(self, is_followed: bool) -> None:
        if is_followed:
            raise TypeError(
                f"{self._name}: it uses a value that is being differentiated, but is not among its "
                "arguments; pass it as an array, or in a list, a tuple, a dict or a dataclass, and "
                "not in nondiff_argnums"
            )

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
        previous, trace.custom_writes = trace.custom_writes, set()
        try:
            pair = fwd(*given.values())
        finally:
            written, trace.custom_writes = trace.custom_writes, previous
        if not isinstance(pair, (tuple, list)) or len(pair) != 2:
            raise TypeError(f"{name}: fwd must return a pair (result, residuals)")
        (made, outputs), (left, residuals) = flatten(pair[0]), flatten((*fixed.values(), pair[1]))
        _require_plain(f"{name}, among what fwd returns", [*made, *flatten(pair[1])[0]])
        arrays = [x for x in (*made, *left) if type(x) is ROCArray]
        self._refuse_others(any(map(trace.follows, arrays)))
        with blocks.lock:
            if any(map(nodes.is_named, written - {weakref.ref(x._buffer) for x in arrays})):
                raise TypeError(
                    f"{name}: fwd writes to an array that it does not return, whose gradient "
                    "would be cut; return it too"
                )
        kept = [trace.keep(x) if type(x) is ROCArray else (lambda x=x: x) for x in left]
        device = next(at.variables[0].device for at in reads if at)
        made = [as_array(name, x, device) if isinstance(x, _HOSTS) else x for x in made]
        pairs = [_result(trace, x, written) for x in made]
        made, results = [x for x, _ in pairs], [place for _, place in pairs]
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

        entry = Custom(reads, results)
        entry.pullback = pull
        trace.entries.append(entry)
        return outputs.filled(made)


def _following(value: Any) -> list[Trace]:
    arrays = [x for x in flatten(value)[0] if type(x) is ROCArray]
    return [each for each in _watching() if any(map(each.follows, arrays))]


def _result(trace: Trace, x: Any, written: set[weakref.ref[Buffer]]) -> tuple[Any, Place | None]:
    """A result of `fwd` as a variable of its own; or if it was written, as part of its buffer's."""
    if type(x) is not ROCArray or not is_inexact(x):
        return x, None
    if weakref.ref(x._buffer) in written and not x._layout.repeats:
        return x, trace.written(x, True)
    x = _copied(x) if trace.touches(x) or x._layout.repeats else x
    x = trace.alias(x, Variable(x))
    return x, trace.place_of(x)
