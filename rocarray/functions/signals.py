"""Sampled functions: interpolating, convolving, differentiating and integrating them."""

from __future__ import annotations

import math
from typing import Any

from rocarray.core import scalars, storage
from rocarray.core.array import ArrayLike, ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import Axes, as_array, as_arrays, as_axes, as_axis
from rocarray.functions.arranging import Values, along_axis, as_vector
from rocarray.functions.data_types import astype, require_real, result_type
from rocarray.functions.gathering import take
from rocarray.functions.joining import along, concat, stack
from rocarray.functions.ordering import empty_in
from rocarray.functions.outputs import check_cast
from rocarray.functions.scans import cumsum, diff
from rocarray.functions.selection import where
from rocarray.functions.sorting import argsort
from rocarray.functions.views import moveaxis, reshape
from rocarray.ir import dtypes
from rocarray.ir.order import copy_order
from rocarray.primitives.correlate import CORRELATE
from rocarray.primitives.interp import INTERP

__all__ = ["convolve", "correlate", "ediff1d", "gradient", "interp", "trapezoid", "unwrap"]


def interp(
    x: Values,
    xp: Values,
    fp: Values,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: float | None = None,
) -> ROCArray:
    """The broken line through the points (xp, fp) at x, in double precision. xp must ascend."""
    queries, xs, ys = as_arrays("interp", x, xp, fp)
    require_real("interp", "x", queries)
    require_real("interp", "xp", xs)
    if xs.ndim != 1 or xs.shape != ys.shape or not xs.size:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length above 0, not of shapes {xs.shape} "
            f"and {ys.shape}"
        )
    xs, ys = (
        astype(xs, dtypes.float64, copy=False),
        astype(ys, dtypes.promote(ys.dtype, dtypes.float64)),
    )
    if period is not None:
        if not (period := abs(period)):
            raise ValueError("interp: period cannot be 0")
        queries, xs = astype(queries, dtypes.float64, copy=False) % period, xs % period
        order = argsort(xs)
        xs, ys = take(xs, order), take(ys, order)
        xs, ys = concat([xs[-1:] - period, xs, xs[:1] + period]), concat([ys[-1:], ys, ys[:1]])
    given = as_arrays(
        "interp", ys, ys[0, ...] if left is None else left, ys[-1, ...] if right is None else right
    )
    if given[1].size != 1 or given[2].size != 1:
        raise ValueError("interp: left and right must each be one number")
    heights = [astype(each, ys.dtype, copy=False) for each in given]
    if ys.dtype == dtypes.float64:
        return scalars.finished(bind(INTERP, (queries, xs, *heights)))
    parts = ([part(each) for each in heights] for part in (elementwise.real, elementwise.imag))
    pairs = stack([bind(INTERP, (queries, xs, *each)) for each in parts], axis=-1)
    strides = tuple(stride // 2 for stride in pairs._layout.strides[:-1])
    return scalars.finished(storage.view(pairs, queries.shape, strides, dtype=ys.dtype))


def _vectors(name: str, a: Values, v: Values, mode: str) -> list[ROCArray]:
    vectors = [as_vector(name, *each) for each in zip("av", as_arrays(name, a, v), strict=True)]
    if not all(x.size for x in vectors):
        raise ValueError(f"{name}: a and v cannot be empty")
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"{name}: mode must be 'full', 'same' or 'valid', not {mode!r}")
    return vectors


def _convolved(name: str, a: ROCArray, v: ROCArray, mode: str, *, late: bool = False) -> ROCArray:
    """`late` starts mode "same" one element later where its result cannot be centred."""
    signal, taps = (a, v) if a.size >= v.size else (v, a)
    result = dtypes.promote(a.dtype, v.dtype)
    dtype = dtypes.int64 if result == dtypes.bool_ else result
    overhang = taps.size - 1
    start, count = {
        "full": (-overhang, signal.size + overhang),
        "same": (-((taps.size - late) // 2), signal.size),
        "valid": (0, signal.size - overhang),
    }[mode]
    arrays = [astype(x, dtype, copy=False) for x in (signal, taps[::-1])]
    return astype(bind(CORRELATE.named(name), arrays, start, count), result, copy=False)


def convolve(a: Values, v: Values, mode: str = "full") -> ROCArray:
    """The convolution of two vectors, summed directly as in NumPy.

    For two long vectors `scipy.signal.fftconvolve`, which takes ROCArrays, is faster.
    """
    first, second = _vectors("convolve", a, v, mode)
    return _convolved("convolve", first, second, mode)


def correlate(a: Values, v: Values, mode: str = "valid") -> ROCArray:
    """The sums of a[n + k] * conj(v[n]), for each shift k that `mode` allows."""
    first, second = _vectors("correlate", a, v, mode)
    second = elementwise.conj(second) if dtypes.kind(second.dtype) == "c" else second
    return _convolved("correlate", first, second[::-1], mode, late=first.size < second.size)


def ediff1d(ary: Values, to_end: Values | None = None, to_begin: Values | None = None) -> ROCArray:
    """The differences of consecutive elements in row-major order, between the given ends."""
    x = reshape(as_array("ediff1d", ary), -1)

    def end(given: Values | None) -> list[ROCArray]:
        if given is None:
            return []
        values = as_arrays("ediff1d", x, given)[1]
        check_cast("ediff1d", values.dtype, x.dtype, "same_kind")
        return [reshape(astype(values, x.dtype, copy=False), -1)]

    pieces = [*end(to_begin), x[1:] - x[:-1], *end(to_end)]
    return concat(pieces) if len(pieces) > 1 else pieces[0]


def unwrap(
    p: Values, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi
) -> ROCArray:
    """p, moved by multiples of `period` so that no step along `axis` is over half of it.

    Steps below `discont` are left alone.
    """
    x = as_array("unwrap", p)
    require_real("unwrap", "p", x)
    axis = as_axis("unwrap", axis, x.ndim)
    steps = diff(x, axis=axis)
    dtype = result_type(steps, period)
    half, odd = divmod(period, 2) if dtypes.kind(dtype) in "iu" else (period / 2, 0)
    reduced = (steps + half) % period - half
    if not odd:  # a step of just half the period keeps its sign
        reduced = where((reduced == -half) & (steps > 0), half, reduced)
    is_small = abs(steps) < (period / 2 if discont is None else discont)
    out = astype(x, dtype)
    along(out, axis, 1, None)[...] = along(x, axis, 1, None) + cumsum(
        where(is_small, 0, reduced - steps), axis
    )
    return out


def trapezoid(y: Values, x: Values | None = None, dx: ArrayLike = 1.0, axis: int = -1) -> ROCArray:
    """The integral along `axis` by the trapezoidal rule, at the places x or at steps of dx."""
    heights = as_array("trapezoid", y) if x is None else as_arrays("trapezoid", y, x)[0]
    place = as_axis("trapezoid", axis, heights.ndim)
    if x is not None:
        places = as_arrays("trapezoid", heights, x)[1]
        places = places if places.ndim > 1 else along_axis(places, place, heights.ndim)
        dx = diff(places, axis=place - heights.ndim)
    sides = along(heights, place, 1, None) + along(heights, place, None, -1)
    return reductions.sum(sides * dx / 2.0, axis=place - heights.ndim)


def gradient(
    f: Values, *varargs: Any, axis: Axes = None, edge_order: int = 1
) -> ROCArray | tuple[ROCArray, ...]:
    """The derivative along each axis, by central differences; one array if there is one axis.

    `varargs` are one step for all axes, or for each a step or a vector of coordinates.
    """
    x = as_array("gradient", f)
    axes = as_axes("gradient", axis, x.ndim)
    if len(varargs) not in (0, 1, len(axes)):
        raise TypeError(f"gradient: give one spacing or {len(axes)}, not {len(varargs)}")
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order must be 1 or 2, not {edge_order!r}")
    spacings = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    x = astype(x, dtypes.inexact(x.dtype), copy=False)
    found = tuple(_derivative(x, *each, edge_order) for each in zip(axes, spacings, strict=True))
    return found[0] if len(found) == 1 else found


def _derivative(x: ROCArray, axis: int, spacing: Any, edge_order: int) -> ROCArray:
    if x.shape[axis] <= edge_order:
        raise ValueError(f"gradient: axis {axis} of {x.shape} needs {edge_order + 1} elements")
    result = empty_in("gradient", x.device, x.dtype, x.shape, copy_order(x._layout))
    f, out = moveaxis(x, axis, 0), moveaxis(result, axis, 0)
    given = spacing if isinstance(spacing, (int, float)) else as_arrays("gradient", x, spacing)[1]
    steps: Any
    if isinstance(given, ROCArray) and given.ndim:
        if given.shape != (len(f),):
            raise ValueError(
                f"gradient: the coordinates of axis {axis} must have shape {(len(f),)}, "
                f"not {given.shape}"
            )
        places = along_axis(astype(given, dtypes.inexact(given.dtype), copy=False), 0, f.ndim)
        steps = places[1:] - places[:-1]
        before, after = steps[:-1], steps[1:]
        span = before + after
        uneven = (
            -after / (before * span) * f[:-2]
            + (after - before) / (before * after) * f[1:-1]
            + before / (after * span) * f[2:]
        )
        # With even steps an element has no part in its own slope, even if it is NaN. The skew is
        # then 0, but its derivative by the coordinates is not.
        skew = (after - before) / span * ((f[1:-1] - f[:-2]) / before - (f[2:] - f[1:-1]) / after)
        even = (f[2:] - f[:-2]) / span + where(elementwise.isfinite(skew), skew, 0)
        out[1:-1] = where(reductions.all(steps == steps[:1]), even, uneven)
    else:
        steps = [given] * 2
        out[1:-1] = (f[2:] - f[:-2]) / (2.0 * given)
    for side in (1, -1):
        values, widths = f[::side], steps[::side]
        if edge_order == 1:
            slope = (values[1] - values[0]) / widths[0]
        else:
            near, far = widths[0], widths[1]
            slope = (
                -(2.0 * near + far) / (near * (near + far)) * values[0]
                + (near + far) / (near * far) * values[1]
                - near / (far * (near + far)) * values[2]
            )
        out[::side][0] = side * slope
    return result
