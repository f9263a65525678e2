"""The frequencies of a spectrum's bins, and moving frequency zero to the middle."""

from __future__ import annotations

from rocarray.core import evaluation
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.terms import Position, Scalar, Value, cast
from rocarray.functions.arguments import Axes, as_array, as_axes, as_integer
from rocarray.functions.joining import roll
from rocarray.functions.ordering import compute_like
from rocarray.functions.trees import select, term
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DTypeLike
from rocarray.runtime.device import Device, DeviceLike


def _frequencies(
    operation: str, n: int, d: float, dtype: DTypeLike | None, device: DeviceLike, *, half: bool
) -> ROCArray:
    points = as_integer(operation, "n", n)
    if points < 1:
        raise ValueError(f"{operation}: n must be at least 1, not {points}")
    if d == 0:
        raise ZeroDivisionError(f"{operation}: the spacing d must not be 0")
    chosen = dtypes.float64 if dtype is None else dtypes.as_dtype(operation, dtype)
    if dtypes.kind(chosen) != "f":
        raise TypeError(f"{operation}: dtype must be a real floating one, not {chosen}")
    bins: Value = Position((1,))
    if not half:
        positive = term("less", bins, Scalar((points + 1) // 2, dtypes.int64))
        bins = select(positive, bins, term("subtract", bins, Scalar(points, dtypes.int64)))
    wide = dtypes.widened(chosen)
    value = term("multiply", cast(bins, wide), Scalar(1 / (points * float(d)), wide))
    shape = (points // 2 + 1 if half else points,)
    return evaluation.compute(operation, Device(device), cast(value, chosen), shape)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> ROCArray:
    """The frequency of each bin of `fft`, for `n` samples that lie `d` apart."""
    return _frequencies("fftfreq", n, d, dtype, device, half=False)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> ROCArray:
    """The frequency of each bin of `rfft`, for `n` samples that lie `d` apart."""
    return _frequencies("rfftfreq", n, d, dtype, device, half=True)


def _shifted(operation: str, given: ArrayLike, axes: Axes, sign: int) -> ROCArray:
    x = as_array(operation, given)
    chosen = as_axes(operation, axes, x.ndim)
    if not chosen:
        return compute_like(operation, x, x)
    return roll(x, tuple(sign * (x.shape[axis] // 2) for axis in chosen), axis=chosen)


def fftshift(x: ArrayLike, /, axes: Axes = None) -> ROCArray:
    """A copy with frequency zero in the middle of the given axes, or of all."""
    return _shifted("fftshift", x, axes, 1)


def ifftshift(x: ArrayLike, /, axes: Axes = None) -> ROCArray:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)
