"""`grad`, `value_and_grad` and `vjp`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.terms import STAND_INS, Scalar
from rocarray.functions.arguments import as_array, common_device
from rocarray.functions.creation import ones
from rocarray.ir.layout import Layout
from rocarray.ir.order import copy_order, lies_in, ordered_layout
from rocarray.runtime.blocks import Buffer
from rocarray.runtime.device import Device
from rocarray.transforms.autodiff.adjoints import Adjoints, Place, Variable
from rocarray.transforms.autodiff.trace import Trace, is_inexact
from rocarray.transforms.pytrees import flatten

_NUMBERS = (int, float, complex, np.generic, np.ndarray)


def require_function(operation: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{operation}: takes a function, not {type(function).__name__}")


def _argument(operation: str, path: str, leaf: Any, device: Device) -> ROCArray:
    x = leaf
    if type(leaf) in STAND_INS or isinstance(leaf, _NUMBERS):
        x = as_array(operation, leaf, device)
        x = x if isinstance(leaf, np.ndarray) else x[()]
    if type(x) is not ROCArray or not is_inexact(x):
        found = x.dtype if type(x) is ROCArray else f"a {type(x).__name__}"
        raise TypeError(
            f"{operation}: {path} is {found}, and only floats and complex numbers have gradients. "
            "Convert it to floats, or pass it in an argument that is not differentiated."
        )
    return x


def cotangent(operation: str, path: str, given: Any, place: Place | None) -> ROCArray | None:
    """A copy of a gradient that the user has given, in the dtype of its array."""
    if place is None or given is None:
        return None
    g, like = as_array(operation, given, place.variables[0].device), place.layout
    if g.shape != like.shape or (g.dtype.kind == "c" != like.dtype.kind):
        raise ValueError(
            f"{operation}: {path} is {g.dtype} of shape {g.shape}, and must be like the array "
            f"whose gradient it is: {like.dtype} of shape {like.shape}"
        )
    return g.astype(like.dtype)


class _Call:
    """A function's traced call."""

    def __init__(self, operation: str, primals: dict[int, Any]) -> None:
        self._operation, self._trace = operation, Trace()
        leaves, self._tree = flatten(tuple(primals.values()))
        device = common_device(operation, *[x for x in leaves if type(x) is ROCArray][:1])
        paths = [
            path
            for number, each in zip(primals, self._tree.branches.values(), strict=True)
            for path in each.paths(f"argument {number}")
        ]
        self._arrays = [
            _argument(operation, *each, device) for each in zip(paths, leaves, strict=True)
        ]
        self._sources: list[Place | None] = []
        self._likes = [(x._layout, x._device) for x in self._arrays]

    def run(self, function: Callable[..., Any], has_aux: bool) -> tuple[Any, Any]:
        return self._trace.record(lambda: self._run(function, has_aux))

    def _run(self, function: Callable[..., Any], has_aux: bool) -> tuple[Any, Any]:
        trace, arguments = self._trace, []
        for x in self._arrays:
            # Each element of a broadcast has a gradient of its own.
            x = evaluation.copy(x) if x._layout.repeats else x
            arguments.append(trace.alias(x, Variable(x)))
            self._sources.append(trace.place_of(arguments[-1]))
        self._arrays.clear()
        out, aux = function(*self._tree.filled(arguments)), None
        if has_aux:
            if not isinstance(out, (tuple, list)) or len(out) != 2:
                raise TypeError(
                    f"{self._operation}: with has_aux, the function must return a pair (result, "
                    f"anything), not {_described(out)}"
                )
            out, aux = out
        leaves, self.results = flatten(out)
        self.sinks = [trace.place_of(x) if type(x) is ROCArray else None for x in leaves]
        return out, aux

    def gradients(self, seeds: Sequence[ROCArray | None], *, is_last: bool) -> Any:
        adjoints = Adjoints()
        for place, g in zip(self.sinks, seeds, strict=True):
            adjoints.add(place, g)
        self._trace.pull_back(adjoints, is_last=is_last)
        taken: set[Buffer] = set()
        pairs = zip(map(adjoints.take, self._sources), self._likes, strict=True)
        return self._tree.filled([_delivered(g, *like, taken) for g, like in pairs])


def _delivered(g: ROCArray | None, like: Layout, device: Device, taken: set[Buffer]) -> ROCArray:
    """A gradient with memory of its own, which lies as its argument does."""
    layout = like if like.is_scalar else ordered_layout(like.dtype, like.shape, copy_order(like))
    if g is None:
        return evaluation.compute_as("grad", device, Scalar(0, like.dtype), layout)
    is_alike = g._layout.is_scalar == like.is_scalar and lies_in(g._layout, copy_order(like))
    if is_alike and not g._offset and g._buffer not in taken:
        taken.add(g._buffer)
        return g
    return evaluation.copy_as("grad", g, layout)


def _described(value: Any) -> str:
    if type(value) is ROCArray:
        return f"a {value.dtype} array of shape {value.shape}"
    return f"a {type(value).__name__}"


def _numbered(operation: str, numbers: list[int], count: int) -> list[int]:
    if not all(-count <= number < count for number in numbers):
        raise TypeError(
            f"{operation}: argnums names {numbers}, but the call has {count} positional arguments; "
            "an argument that is differentiated cannot be passed by name"
        )
    if len(found := dict.fromkeys(number % count for number in numbers)) < len(numbers):
        raise ValueError(f"{operation}: argnums {numbers} names an argument twice")
    return list(found)


def _with_value(
    operation: str, function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool
) -> Callable[..., tuple[Any, Any]]:
    require_function(operation, function)
    is_one = not isinstance(argnums, Sequence)
    chosen = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(hasattr(each, "__index__") for each in chosen):
        raise TypeError(f"{operation}: argnums must be an integer or several, not {argnums!r}")

    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        numbers = _numbered(operation, chosen, len(args))
        call = _Call(operation, {number: args[number] for number in numbers})

        def of_primals(*primals: Any) -> Any:
            given = dict(enumerate(args)) | dict(zip(numbers, primals, strict=True))
            return function(*given.values(), **kwargs)

        out, aux = call.run(of_primals, has_aux)
        if type(out) is not ROCArray or out.ndim or not is_inexact(out) or out.dtype.kind == "c":
            raise TypeError(
                f"{operation}: the function returned {_described(out)}, and must return one real "
                "float as a 0-d array. Reduce it, as with sum; return other things with "
                "has_aux=True; or use vjp."
            )
        found = call.gradients([ones((), dtype=out.dtype, device=out.device)], is_last=True)
        return (out, aux) if has_aux else out, found[0] if is_one else found

    return functools.wraps(function, updated=())(differentiated)


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """`grad`, with the result before it: `(value, gradient)`, or `((value, aux), gradient)`."""
    return _with_value("value_and_grad", fun, argnums, has_aux)


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of `fun`, whose result is one real number.

    It is taken for the argument `argnums`, or for a tuple of them. Each is an array, a float, or
    nested lists, tuples, dicts and dataclasses of those, and its gradient has the same structure.
    With `has_aux`, `fun` returns `(result, aux)`, and this gives `(gradient, aux)`.

    >>> import rocarray as xp
    >>> xp.grad(lambda x: (x**2).sum())(xp.asarray([1.0, 2.0])).tolist()
    [2.0, 4.0]
    """
    both = _with_value("grad", fun, argnums, has_aux)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return functools.wraps(fun, updated=())(gradient)


class Pullback:
    """From a gradient of a function's result to those of its arguments."""

    def __init__(self, call: _Call) -> None:
        self._call = call

    def __call__(self, gradient: Any, /) -> Any:
        call, tree = self._call, self._call.results
        given = tree.leaves_of("vjp", "the gradient", gradient)
        each = zip(tree.paths("the gradient"), given, call.sinks, strict=True)
        return call.gradients([cotangent("vjp", *parts) for parts in each], is_last=False)


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and a function from a gradient of that result to those of the primals.

    That function gives a tuple, and may be called many times. With `has_aux`, `aux` comes third.
    """
    require_function("vjp", fun)
    call = _Call("vjp", dict(enumerate(primals)))
    out, aux = call.run(fun, has_aux)
    return (out, Pullback(call), aux) if has_aux else (out, Pullback(call))
