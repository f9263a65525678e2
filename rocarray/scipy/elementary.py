"""Of `scipy.special`, those that NumPy has too. Here all integers give float64."""

from __future__ import annotations

from collections.abc import Callable

import rocarray as xp
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_array, common_device
from rocarray.functions.outputs import into
from rocarray.ir import dtypes


def _of_floats(name: str) -> Callable[..., ROCArray]:
    def function(x: ArrayLike, /, out: ROCArray | None = None) -> ROCArray:
        given = as_array(name, x, common_device(name, x, out))
        return into(
            name, out, getattr(xp, name)(given.astype(dtypes.inexact(given.dtype), copy=False))
        )

    function.__name__ = function.__qualname__ = name
    function.__module__ = "rocarray.scipy.special"
    function.__doc__ = f"`rocarray.{name}`, with integers as float64."
    return function


cbrt, exp2, expm1, log1p, sinc = map(_of_floats, ("cbrt", "exp2", "expm1", "log1p", "sinc"))
