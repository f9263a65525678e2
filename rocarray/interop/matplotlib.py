"""Hands matplotlib's `errorbar` its options on the host.

It turns the errors into an array of objects, and multiplies that by `lolims` and its kin as given.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

from rocarray.core.array import ROCArray
from rocarray.interop.late_imports import after_import

_MODULE = "matplotlib.axes"


def _register() -> None:
    axes = sys.modules[_MODULE].Axes
    own = axes.errorbar

    @functools.wraps(own)
    def errorbar(*args: Any, **options: Any) -> Any:
        return own(*args, **{n: x.get() if type(x) is ROCArray else x for n, x in options.items()})

    axes.errorbar = errorbar


after_import(_MODULE, _register)
