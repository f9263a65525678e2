"""Correlation, and the filters that are made of it."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_axis, as_integer, host_array
from rocarray.functions.creation import zeros
from rocarray.functions.elementwise import sqrt
from rocarray.functions.joining import roll
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.primitives.stencils import SKIPS_ZEROS, Stencil
from rocarray.scipy.ndimage.arguments import (
    Axes,
    Host,
    Integers,
    Modes,
    Numbers,
    Output,
    boundary,
    centre_of,
    chosen_axes,
    each_axis,
    image,
    is_complex,
    window_offsets,
)
from rocarray.scipy.ndimage.windows import along, by_parts, flat_line, weighted_sum

__all__ = [
    "convolve",
    "convolve1d",
    "correlate",
    "correlate1d",
    "gaussian_filter",
    "gaussian_filter1d",
    "gaussian_gradient_magnitude",
    "gaussian_laplace",
    "generic_gradient_magnitude",
    "generic_laplace",
    "laplace",
    "prewitt",
    "sobel",
    "uniform_filter",
    "uniform_filter1d",
]


def _start(
    name: str, given: Any, weights: Any, output: Any, cval: Any
) -> tuple[ROCArray, Any, Output]:
    """The input, the weights, and the output. Weights on the device stay there."""
    x = image(name, given, weights, output)
    weights = weights if isinstance(weights, ROCArray) else host_array(name, weights)
    out = Output.of(name, output, x, complex_=is_complex(x) or is_complex(weights))
    if is_complex(weights) and np.iscomplexobj(cval) and not is_complex(x):
        raise ValueError(f"{name}: cval is {cval}, and must be real, as the input is")
    return x, weights, out


@functools.lru_cache(maxsize=32)
def _order(size: int, in_pairs: bool) -> Host:
    if not in_pairs:
        return np.roll(np.arange(size), 1)
    left = np.arange(size // 2)
    return np.append(size // 2, np.column_stack([left, size - 1 - left]))


def correlated_line(
    name: str, x: ROCArray, weights: Any, axis: int, dtype: DType, mode: Any, cval: Any, centre: int
) -> ROCArray:
    """One pass, whose taps are added in SciPy's order: in pairs, if the weights are symmetric."""
    pairing, is_on_host = 0, isinstance(weights, np.ndarray)
    if len(weights) % 2 and is_on_host and not is_complex(weights):
        listed, half = weights.tolist(), len(weights) // 2
        left, right = listed[:half], listed[:half:-1]
        pairing = 1 if left == right else -1 if left == [-each for each in right] else 0
    order = _order(len(weights), bool(pairing))
    weights = weights[order] if is_on_host else roll(weights, 1)
    offsets = along(axis, x.ndim, order - centre)
    stencil = Stencil("sum", offsets, boundary(name, mode), cval, pairing)
    return weighted_sum(x, stencil, weights, dtype)


def _line(
    name: str, given: Any, weights: Any, axis: int, output: Any, mode: str, cval: Any, origin: int
) -> ROCArray:
    x, weights, out = _start(name, given, weights, output, cval)
    if weights.ndim != 1 or not weights.size:
        raise RuntimeError(f"{name}: no filter weights given; {weights.shape} is no vector's shape")
    axis, centre = as_axis(name, axis, x.ndim), centre_of(name, len(weights), origin)
    if name == "convolve1d":
        weights, centre = weights[::-1], len(weights) - 1 - centre
    elif is_complex(weights):
        weights = weights.conj()
    return out.give(correlated_line(name, x, weights, axis, out.dtype, mode, cval, centre))


def correlate1d(
    input: ArrayLike,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> ROCArray:
    """The correlation with a vector of weights along one axis."""
    return _line("correlate1d", input, weights, axis, output, mode, cval, origin)


def convolve1d(
    input: ArrayLike,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> ROCArray:
    """The convolution with a vector of weights along one axis."""
    return _line("convolve1d", input, weights, axis, output, mode, cval, origin)


def _dense(
    name: str, given: Any, weights: Any, output: Any, mode: str, cval: Any, origin: Any, axes: Axes
) -> ROCArray:
    x, weights, out = _start(name, given, weights, output, cval)
    chosen, flip = chosen_axes(name, axes, x.ndim), name == "convolve"
    offsets = window_offsets(name, np.ones(weights.shape, bool), origin, chosen, x.ndim, flip)
    weights = weights.reshape(-1)
    weights = weights[::-1] if flip else weights.conj() if is_complex(weights) else weights
    stencil = Stencil("sum", offsets, boundary(name, mode), cval, SKIPS_ZEROS)
    return out.give(weighted_sum(x, stencil, weights, out.dtype))


def correlate(
    input: ArrayLike,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The correlation with weights that have one axis for each of `axes`."""
    return _dense("correlate", input, weights, output, mode, cval, origin, axes)


def convolve(
    input: ArrayLike,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The convolution with weights that have one axis for each of `axes`."""
    return _dense("convolve", input, weights, output, mode, cval, origin, axes)


def _separable(
    name: str, x: ROCArray, passes: Sequence[tuple[int, Any, Any]], output: Any, cval: Any
) -> ROCArray:
    """Passes of (axis, centred weights, mode). As in SciPy, each is rounded to the output dtype."""
    out, result = Output.of(name, output, x), x
    if passes and is_complex(x) and dtypes.kind(out.dtype) != "c":
        raise RuntimeError(f"{name}: output must have complex dtype, not {out.dtype}")
    for axis, weights, mode in passes:
        taps = np.asarray(weights, float)
        result = correlated_line(name, result, taps, axis, out.dtype, mode, cval, len(taps) // 2)
    return out.give(result, x)


def _gaussian(name: str, sigma: float, order: int, truncate: float, radius: Any) -> Host:
    """The weights that correlate with a derivative of the Gaussian."""
    sigma = float(sigma)
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    if not isinstance(radius, numbers.Integral) or int(radius) < 0:
        raise ValueError(f"{name}: Radius must be a nonnegative integer, not {radius!r}")
    if as_integer(name, "order", order) < 0:
        raise ValueError(f"{name}: order must be non-negative, not {order}")
    return _sampled_gaussian(sigma, int(order), int(radius))


@functools.lru_cache(maxsize=32)
def _sampled_gaussian(sigma: float, order: int, radius: int) -> Host:
    places = np.arange(-radius, radius + 1)
    bell = np.exp(-0.5 / (sigma * sigma) * places**2)
    factor, slope = np.poly1d([1.0]), np.poly1d([1 / -(sigma * sigma), 0])
    for _ in range(order):
        factor = factor.deriv() + factor * slope
    weights: Host = factor(-places) * (bell / bell.sum())
    return weights


def gaussian_filter1d(
    input: ArrayLike,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> ROCArray:
    """A Gaussian blur, or its derivative of some order, along one axis."""
    name = "gaussian_filter1d"
    weights = _gaussian(name, sigma, order, truncate, radius)
    return _line(name, input, weights, axis, output, mode, cval, 0)


def gaussian_filter(
    input: ArrayLike,
    sigma: Numbers,
    order: Integers = 0,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Axes = None,
) -> ROCArray:
    """A Gaussian blur, or its derivatives, in one pass for each axis."""
    name = "gaussian_filter"
    x = image(name, input, output)
    chosen = chosen_axes(name, axes, x.ndim)
    given = {"sigma": sigma, "order": order, "mode": mode, "radius": radius}
    columns = [each_axis(name, *pair, len(chosen)) for pair in given.items()]
    passes = [
        (axis, _gaussian(name, width, degree, truncate, reach), edge)
        for axis, width, degree, edge, reach in zip(chosen, *columns, strict=True)
        if width > 1e-15
    ]
    return _separable(name, x, passes, output, cval)


def _edges(
    name: str, given: Any, axis: int, output: Any, mode: Modes, cval: Any, middle: int
) -> ROCArray:
    x = image(name, given, output)
    axis, modes = as_axis(name, axis, x.ndim), each_axis(name, "mode", mode, x.ndim)
    across = [(n, [1, middle, 1], modes[n]) for n in range(x.ndim) if n != axis]
    return _separable(name, x, [(axis, [-1, 0, 1], modes[axis]), *across], output, cval)


def prewitt(
    input: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
) -> ROCArray:
    """The central difference along an axis, summed over three elements of each other axis."""
    return _edges("prewitt", input, axis, output, mode, cval, 1)


def sobel(
    input: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
) -> ROCArray:
    """The central difference along an axis, weighted by 1, 2, 1 along each other axis."""
    return _edges("sobel", input, axis, output, mode, cval, 2)


def _over_axes(
    name: str,
    given: Any,
    term: Callable[[ROCArray, int, DType, str], ROCArray],
    output: Any,
    mode: Modes,
    axes: Axes,
    norm: bool = False,
) -> ROCArray:
    """The sum of `term(x, axis, dtype, mode)`, or the root of the sum of its squares."""
    x = image(name, given, output)
    out, chosen = Output.of(name, output, x), chosen_axes(name, axes, x.ndim)
    if not chosen:
        return out.give(x, x)
    total: Any = None
    for axis, edge in zip(chosen, each_axis(name, "mode", mode, len(chosen)), strict=True):
        part = term(x, axis, out.dtype, edge)
        part = part * part if norm else part
        total = part if total is None else total + part
    return out.give(sqrt(total) if norm else total, x)


def _of_user(function: Callable[..., Any], cval: Any, arguments: Any, keywords: Any) -> Any:
    def term(x: ROCArray, axis: int, dtype: DType, mode: str) -> ROCArray:
        out = zeros(x.shape, dtype=dtype, device=x.device)
        function(x, axis, out, mode, cval, *arguments, **(keywords or {}))
        return out

    return term


def generic_laplace(
    input: ArrayLike,
    derivative2: Callable[..., Any],
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The sum over the axes of what `derivative2(input, axis, output, mode, cval)` writes."""
    term = _of_user(derivative2, cval, extra_arguments, extra_keywords)
    return _over_axes("generic_laplace", input, term, output, mode, axes)


def generic_gradient_magnitude(
    input: ArrayLike,
    derivative: Callable[..., Any],
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: dict[str, Any] | None = None,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The norm over the axes of what `derivative(input, axis, output, mode, cval)` writes."""
    term = _of_user(derivative, cval, extra_arguments, extra_keywords)
    return _over_axes("generic_gradient_magnitude", input, term, output, mode, axes, norm=True)


def laplace(
    input: ArrayLike,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The sum of the second differences."""

    def term(x: ROCArray, axis: int, dtype: DType, edge: str) -> ROCArray:
        return _separable("laplace", x, [(axis, [1, -2, 1], edge)], dtype, cval)

    return _over_axes("laplace", input, term, output, mode, axes)


def _of_gaussian(sigma: Any, order: int, cval: Any, keywords: dict[str, Any]) -> Any:
    def term(x: ROCArray, axis: int, dtype: DType, mode: str) -> ROCArray:
        orders = [order * (n == axis) for n in range(x.ndim)]
        return gaussian_filter(x, sigma, orders, dtype, mode, cval, **keywords)

    return term


def gaussian_laplace(
    input: ArrayLike,
    sigma: Numbers,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> ROCArray:
    """The sum of the Gaussian's second derivatives. Further keywords go to `gaussian_filter`."""
    name = "gaussian_laplace"
    x = image(name, input, output)
    chosen = chosen_axes(name, axes, x.ndim)
    sigmas = each_axis(name, "sigma", sigma, len(chosen))
    if len(chosen) < x.ndim:
        sigmas = [sigmas[chosen.index(n)] if n in chosen else 0 for n in range(x.ndim)]
    return _over_axes(name, x, _of_gaussian(sigmas, 2, cval, kwargs), output, mode, axes)


def gaussian_gradient_magnitude(
    input: ArrayLike,
    sigma: Numbers,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> ROCArray:
    """The norm of the Gaussian's first derivatives. Further keywords go to `gaussian_filter`."""
    term = _of_gaussian(sigma, 1, cval, kwargs)
    return _over_axes("gaussian_gradient_magnitude", input, term, output, mode, axes, norm=True)


def _mean(
    name: str, x: ROCArray, size: int, axis: int, dtype: DType, mode: str, cval: Any, origin: int
) -> ROCArray:
    if (size := as_integer(name, "size", size)) < 1:
        raise RuntimeError(f"{name}: incorrect filter size {size}; it must be 1 or more")
    window = size, centre_of(name, size, origin), axis, boundary(name, mode)
    return by_parts(x, cval, dtype, lambda part, *rest: flat_line("sum", part, *window, *rest))


def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> ROCArray:
    """The mean of `size` neighbours along one axis."""
    name = "uniform_filter1d"
    x = image(name, input, output)
    out, axis = Output.of(name, output, x, complex_=is_complex(x)), as_axis(name, axis, x.ndim)
    return out.give(_mean(name, x, size, axis, out.dtype, mode, cval, origin))


def uniform_filter(
    input: ArrayLike,
    size: Integers = 3,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> ROCArray:
    """The mean of a box of neighbours, in one pass for each axis."""
    name = "uniform_filter"
    x = result = image(name, input, output)
    out, chosen = (
        Output.of(name, output, x, complex_=is_complex(x)),
        chosen_axes(name, axes, x.ndim),
    )
    given = {"size": size, "mode": mode, "origin": origin}
    columns = [each_axis(name, *pair, len(chosen)) for pair in given.items()]
    for axis, length, edge, shift in zip(chosen, *columns, strict=True):
        if length > 1:
            result = _mean(name, result, int(length), axis, out.dtype, edge, cval, shift)
    return out.give(result, x)
