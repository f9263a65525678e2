"""`numpy.exp(x)` and `numpy.sum(x)` call the function of that name in rocarray, or raise."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from rocarray import caches, interrupts
from rocarray.core.array import ROCArray
from rocarray.functions.creation import asarray

#: NumPy's mark for an argument that was not given.
_NOT_GIVEN = getattr(np, "_NoValue", None)
#: A ufunc's options at the values that ask for nothing.
_UFUNC_DEFAULTS = {"casting": "same_kind", "order": "K", "subok": True}
#: What `host @= x` passes, for a matrix and for a vector.
_USUAL_AXES = ([(-2, -1)] * 3, [(-1,), (-2, -1), (-1,)])


def _missing(name: str, what: str = "this function") -> TypeError:
    return TypeError(
        f"{name}: rocarray lacks {what}, and does not copy to the host unasked; "
        f"to run it there, call {name}(rocarray.asnumpy(x))"
    )


def _counterpart(name: str, path: list[str]) -> Any:
    found: Any = sys.modules["rocarray"]
    for part in path:
        found = getattr(found, part, None)
    if not callable(found):
        raise _missing(name)
    return found


@functools.lru_cache(maxsize=256)
def _is_foreign(kind: type) -> bool:
    """Whether this type answers NumPy's calls itself, and may know what to do with ours."""
    return kind is not ROCArray and any(
        getattr(kind, hook, None) not in (None, getattr(np.ndarray, hook))
        for hook in ("__array_ufunc__", "__array_function__")
    )


@functools.lru_cache(maxsize=1024)
def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError) as error:  # NumPy's functions in C have none before 2.4
        interrupts.pass_on(error)
        return {}


def _takes(function: Callable[..., Any], keyword: str) -> bool:
    return any(
        each.kind is each.VAR_KEYWORD or (each.name == keyword and each.kind > each.POSITIONAL_ONLY)
        for each in _parameters(function).values()
    )


def _accepted(
    name: str, ours: Callable[..., Any], options: dict[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """The options without those that `ours` lacks, which must be at NumPy's defaults."""
    kept = {}
    for keyword, value in options.items():
        if _takes(ours, keyword):
            kept[keyword] = value
            continue
        default = defaults.get(keyword, _NOT_GIVEN)
        if type(value) is not type(default) or value != default:
            raise _missing(name, f"its argument {keyword!r}")
    return kept


@functools.lru_cache(maxsize=1024)
def _names_of(ufunc: np.ufunc) -> tuple[str, list[str]]:
    """What users call a ufunc, and where its counterpart would be."""
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return f"numpy.{name}", [name]
    if getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc:
        return f"scipy.special.{name}", ["scipy", "special", name]
    return name, []


#: Our function for a ufunc's method and the types of its inputs, as in `np.float64(2) * x`.
_plain_calls: dict[tuple[object, ...], Any] = {}
_MAX_PLAIN_CALLS = 1024


def array_ufunc(ufunc: np.ufunc, how: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not options and (ours := _plain_calls.get((ufunc, how, *map(type, inputs)))):
        return ours(*inputs)
    outs = options.pop("out", ())
    if any(map(_is_foreign, map(type, (*inputs, *outs)))):
        return NotImplemented
    name, path = _names_of(ufunc)
    if how != "__call__":
        name, path = f"{name}.{how}", [*path, how] if path else []
    ours = _counterpart(name, path)
    if not (options or outs):
        caches.remember(_plain_calls, (ufunc, how, *map(type, inputs)), ours, _MAX_PLAIN_CALLS)
    if ufunc is np.matmul and options.get("axes") in _USUAL_AXES:
        del options["axes"]
    if options:
        options = _accepted(name, ours, options, _UFUNC_DEFAULTS)
    if not outs:
        return ours(*inputs, **options)
    if len(outs) > 1 or not _takes(ours, "out"):
        raise _missing(name, "its argument 'out'")
    if not isinstance(outs[0], np.ndarray):
        return ours(*inputs, out=outs[0], **options)
    # `host += x`: it is computed on the device, and lands in the array that the caller named.
    device = next(x.device for x in (*inputs, *options.values()) if isinstance(x, ROCArray))
    staged = asarray(outs[0], device=device)
    outs[0][...] = ours(*inputs, out=staged, **options).get()
    return outs[0]


def array_function(
    x: ROCArray,
    function: Callable[..., Any],
    types: Collection[type],
    arguments: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    if any(map(_is_foreign, types)):
        return NotImplemented
    name = f"{function.__module__}.{function.__name__}"
    package, *path = name.split(".")
    ours = _counterpart(name, path if package == "numpy" else [])
    if options:
        theirs = _parameters(function)
        options = {key: value for key, value in options.items() if value is not _NOT_GIVEN}
        # The standard gives the leading arguments no names, and NumPy does.
        for each in list(theirs.values())[len(arguments) :]:
            if each.name not in options or each.default is not each.empty:
                break
            arguments = (*arguments, options.pop(each.name))
        defaults = {key: each.default for key, each in theirs.items()}
        options = _accepted(name, ours, options, defaults)
    with x.device:  # for `like=`, and for arguments that are all on the host
        return ours(*arguments, **options)
