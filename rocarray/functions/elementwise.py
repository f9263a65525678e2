"""The public function of each row of the table. `elementwise.pyi` lists them for editors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import dispatch
from rocarray.functions.arguments import as_viewed
from rocarray.functions.ufuncs import with_methods
from rocarray.primitives.elementwise import rows_of

__all__ = sorted(rows_of("rocarray"))


def _as_view(name: str, computed: Callable[..., ROCArray]) -> Callable[..., ROCArray]:
    """The array's attribute of that name, unless an option asks for a result to be computed."""

    @functools.wraps(computed)
    def function(x: ArrayLike, /, *arguments: Any, **options: Any) -> ROCArray:
        if arguments or options:
            return computed(x, *arguments, **options)
        view: ROCArray = getattr(as_viewed(name, x), name)
        return view

    return function


for _op in rows_of("rocarray").values():
    _function = dispatch.unary(_op) if _op.arity == 1 else dispatch.binary(_op)
    _function = with_methods(_op.name, _function) if _op.arity == 2 else _function
    _function = _as_view(_op.name, _function) if _op.view else _function
    _function.__name__ = _function.__qualname__ = _op.name
    _function.__module__ = "rocarray"
    _function.__doc__ = _op.doc
    vars(_function).update(nin=_op.arity, nout=1, nargs=_op.arity + 1)
    globals()[_op.name] = _function
