"""`logsumexp`, as array operations that fuse."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_axes
from rocarray.functions.data_types import astype
from rocarray.functions.selection import where
from rocarray.functions.views import squeeze
from rocarray.nn.floats import float_arrays, widened
from rocarray.runtime.tracing import untraced


def logsumexp(x: ArrayLike, dim: int | Sequence[int], keepdim: bool = False) -> ROCArray:
    """log(sum(exp(x))) along the axes `dim`, with no overflow.

    A row that is empty or all -inf gives -inf, and one that holds inf gives inf.

    >>> import rocarray as xp
    >>> xp.nn.logsumexp(xp.asarray([[1000.0, -xp.inf], [-xp.inf, -xp.inf]]), 1).tolist()
    [1000.0, -inf]
    """
    (x,) = float_arrays("logsumexp", x=x)
    if not (axes := as_axes("logsumexp", dim, x.ndim)) and x.ndim:
        raise ValueError("logsumexp: dim is empty, and must name an axis or several")
    shift = untraced(_shift, x, axes)  # the result does not depend on it
    total = reductions.sum(elementwise.exp(widened(x) - shift), axis=axes, keepdims=keepdim)
    logs = elementwise.log(total) + (shift if keepdim else squeeze(shift, axis=axes))
    return astype(logs, x.dtype, copy=False)


def _shift(x: ROCArray, axes: tuple[int, ...]) -> ROCArray:
    most = widened(reductions.max(x, axis=axes, keepdims=True, initial=-math.inf))
    return where(elementwise.isfinite(most), most, 0)
