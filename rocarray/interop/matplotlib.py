"""Hands matplotlib host arrays where it does not convert them itself.

`errorbar` turns the errors into an array of objects, and multiplies that by `lolims` and its kin as
given. A colour must hold Python's or NumPy's own numbers.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.interop.late_imports import after_import


def _on_host(x: Any) -> Any:
    if type(x) is tuple:  # red, green and blue, or a colour and its alpha
        return tuple(map(_on_host, x))
    return x.get()[()] if type(x) is ROCArray else x


def _with_host_options(own: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(own)
    def wrapped(*args: Any, **options: Any) -> Any:
        return own(*args, **{name: _on_host(x) for name, x in options.items()})

    return wrapped


def _with_host_color(own: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(own)
    def wrapped(c: Any, alpha: Any = None) -> Any:
        return own(_on_host(c), _on_host(alpha))

    return wrapped


def _register() -> None:
    axes, colors = sys.modules["matplotlib.axes"].Axes, vars(sys.modules["matplotlib.colors"])
    axes.errorbar = _with_host_options(axes.errorbar)
    for name in ("to_rgba", "to_rgba_array"):
        colors[name] = _with_host_color(colors[name])


after_import("matplotlib.axes", _register)
