"""Power series, lowest power first."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rocarray.core.array import ROCArray
from rocarray.functions import reductions
from rocarray.functions.arguments import as_array, as_integer, common_device
from rocarray.functions.arranging import Values, atleast_1d
from rocarray.functions.creation import eye, ones_like
from rocarray.functions.joining import stack
from rocarray.functions.views import moveaxis
from rocarray.interop.missing_names import module_getattr
from rocarray.ir import dtypes
from rocarray.polynomial.polyutils import as_series

__all__ = ["polycompanion", "polyval", "polyvalfromroots", "polyvander"]


def polyvander(x: Values, deg: int) -> ROCArray:
    """The powers of x from 0 to `deg`, along a new last axis."""
    if (degree := as_integer("polyvander", "deg", deg)) < 0:
        raise ValueError(f"polyvander: deg must be 0 or more, not {deg}")
    points = atleast_1d(as_array("polyvander", x)) + 0.0
    powers = [ones_like(points)]
    for _ in range(degree):
        powers.append(powers[-1] * points)
    return moveaxis(stack(powers), 0, -1)


def polycompanion(c: Values) -> ROCArray:
    """The matrix whose eigenvalues are the roots of a series. It waits for the device."""
    (series,) = as_series([c])
    if series.size < 2:
        raise ValueError("polycompanion: the series must have degree 1 or more")
    matrix = eye(series.size - 1, k=-1, dtype=series.dtype, device=series.device)
    matrix[:, -1] -= series[:-1] / series[-1]
    return matrix


def _operands(name: str, x: Values, given: Values, tensor: bool) -> tuple[Any, ROCArray]:
    """The points, where a number stays one, and the series in a shape that broadcasts with them."""
    device = common_device(name, x, given)
    points = x if type(x) in dtypes.DEFAULTS else as_array(name, x, device)
    series = atleast_1d(as_array(name, given, device))
    series = series.astype(dtypes.inexact(series.dtype), copy=False)
    return points, series[(..., *[None] * (getattr(points, "ndim", 0) * bool(tensor)))]


def polyval(x: Values, c: Values, tensor: bool = True) -> ROCArray:
    """The series along c's first axis at x: each at all points, or without `tensor`, broadcast."""
    points, series = _operands("polyval", x, c, tensor)
    total: ROCArray = series[-1, ...] + points * 0
    for place in range(len(series) - 2, -1, -1):
        total = series[place, ...] + total * points
    return total


def polyvalfromroots(x: Values, r: Values, tensor: bool = True) -> ROCArray:
    """`polyval` for the polynomials whose roots lie along r's first axis."""
    points, roots = _operands("polyvalfromroots", x, r, tensor)
    if getattr(points, "ndim", 0) >= roots.ndim:
        raise ValueError("polyvalfromroots: without tensor, x must have fewer axes than r")
    return reductions.prod(points - roots, 0)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__)
