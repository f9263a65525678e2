"""Reading an array between its elements, through a B-spline of order 0 to 5."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from rocarray.core.array import ArrayLike, ROCArray
from rocarray.functions.arguments import as_axis, as_shape
from rocarray.functions.copying import ascontiguousarray
from rocarray.functions.views import moveaxis
from rocarray.ir.layout import Shape
from rocarray.scipy.lacking import scipys
from rocarray.scipy.ndimage.arguments import (
    Numbers,
    Output,
    each_axis,
    image,
    is_complex,
    on_host,
    real_image,
)
from rocarray.scipy.ndimage.splines import (
    Sampler,
    affine_points,
    affine_rows,
    checked_mode,
    checked_order,
    prefiltered,
)

__all__ = [
    "affine_transform",
    "map_coordinates",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "zoom",
]


def spline_filter1d(
    input: ArrayLike, order: int = 3, axis: int = -1, output: Any = np.float64, mode: str = "mirror"
) -> ROCArray:
    """The coefficients of the spline through the input, along one axis."""
    name = "spline_filter1d"
    x = image(name, input, output)
    out = Output.of(name, output, x, complex_=is_complex(x))
    if checked_order(name, order) < 2:
        return out.give(x, x)
    axes = [as_axis(name, axis, x.ndim)]
    return out.give(prefiltered(name, x, order, axes, checked_mode(name, mode), out.dtype), x)


def spline_filter(
    input: ArrayLike, order: int = 3, output: Any = np.float64, mode: str = "mirror"
) -> ROCArray:
    """The coefficients of the spline through the input."""
    name = "spline_filter"
    x, order, mode = (
        image(name, input, output),
        checked_order(name, order, 2),
        checked_mode(name, mode),
    )
    out = Output.of(name, output, x, complex_=is_complex(x))
    return out.give(prefiltered(name, x, order, range(x.ndim), mode, out.dtype), x)


def _output(name: str, output: Any, x: ROCArray, shape: Shape) -> Output:
    if not x.ndim or not shape:
        raise RuntimeError(f"{name}: input and output rank must be > 0, not {x.ndim}, {len(shape)}")
    return Output.of(name, output, x, shape, is_complex(x))


def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> ROCArray:
    """The input at points whose coordinates lie along the first axis of `coordinates`."""
    name = "map_coordinates"
    sampler, x = (
        Sampler.of(name, order, mode, cval, prefilter),
        image(name, input, coordinates, output),
    )
    points = real_image(name, coordinates, x)
    out = _output(name, output, x, points.shape[1:])
    if len(points) != x.ndim:
        raise RuntimeError(
            f"{name}: invalid shape for coordinate array: {points.shape} must start with {x.ndim}"
        )
    return out.give(sampler.at(x, out, points, points.shape[1:]))


def affine_transform(
    input: ArrayLike,
    matrix: Any,
    offset: Numbers = 0.0,
    output_shape: Sequence[int] | None = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> ROCArray:
    """The input at `matrix @ p + offset`, for each place p of the result.

    A vector stands for a diagonal matrix. A further column is the offset, as in homogeneous
    coordinates.
    """
    name = "affine_transform"
    sampler, x = Sampler.of(name, order, mode, cval, prefilter), image(name, input, output)
    if output_shape is None:
        output_shape = output.shape if isinstance(output, ROCArray) else x.shape
    shape, ndim = as_shape(name, tuple(output_shape)), x.ndim
    out, matrix = _output(name, output, x, shape), on_host(name, matrix, float)
    if matrix.shape in ((ndim, ndim + 1), (ndim + 1, ndim + 1)):
        if len(matrix) > ndim and (matrix[ndim] != np.eye(ndim + 1)[ndim]).any():
            raise ValueError(
                f"{name}: Expected homogeneous transformation matrix, but its bottom row is "
                f"{matrix[ndim].tolist()}, not {[0] * ndim + [1]}"
            )
        matrix, offset = matrix[:ndim, :ndim], matrix[:ndim, ndim]
    if matrix.shape != (ndim, len(shape)) and not matrix.shape == (ndim,) == (len(shape),):
        raise RuntimeError(
            f"{name}: the matrix has shape {matrix.shape}; it needs a row for each of the input's "
            f"{ndim} axes, and a column for each of the result's {len(shape)}"
        )
    offsets = np.array(each_axis(name, "offset", offset, ndim), float)
    if matrix.ndim == 1:
        # SciPy scales last, and the rounding decides which points are outside.
        is_flat = matrix == 0
        shifts = offsets / np.where(is_flat, 1, matrix)
        rows = affine_rows(np.diag(matrix), offsets * is_flat, shifts)
        return out.give(sampler.stretched(x, out, rows, shape), x)
    rows = affine_rows(matrix, offsets)
    if len(shape) != ndim:
        return out.give(sampler.at(x, out, affine_points(rows, shape, x), shape))
    return out.give(sampler.mapped(x, out, rows, shape))


def shift(
    input: ArrayLike,
    shift: Numbers,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> ROCArray:
    """The input, moved along each axis."""
    sampler, x = Sampler.of("shift", order, mode, cval, prefilter), image("shift", input, output)
    out = _output("shift", output, x, x.shape)
    shifts = -np.array(each_axis("shift", "shift", shift, x.ndim), float)
    return out.give(sampler.stretched(x, out, affine_rows(np.eye(x.ndim), 0, shifts), x.shape), x)


def zoom(
    input: ArrayLike,
    zoom: Numbers,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> ROCArray:
    """The input, resized by a factor along each axis.

    The centres of the end elements stay in place, or with `grid_mode` their outer edges.
    """
    sampler, x = Sampler.of("zoom", order, mode, cval, prefilter), image("zoom", input, output)
    factors = each_axis("zoom", "zoom", zoom, x.ndim)
    shape = as_shape(
        "zoom", [round(n * factor) for n, factor in zip(x.shape, factors, strict=True)]
    )
    out = _output("zoom", output, x, shape)
    if prefilter and all(factor == 1 for factor in factors):
        return out.give(x, x)
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(
            f"It is recommended to use mode = grid-{mode} instead of {mode} when "
            "grid_mode is True.",
            stacklevel=2,
        )
    ends, half = (0, 0.5) if grid_mode else (1, 0.0)
    scales = [
        (old - ends) / (new - ends) if new != ends else 1.0
        for old, new in zip(x.shape, shape, strict=True)
    ]
    return out.give(sampler.stretched(x, out, affine_rows(np.diag(scales), -half, half), shape), x)


def rotate(
    input: ArrayLike,
    angle: float,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> ROCArray:
    """The input, turned by degrees in the plane of two axes. With `reshape`, all of it fits."""
    sampler, x = Sampler.of("rotate", order, mode, cval, prefilter), image("rotate", input, output)
    plane = sorted({as_axis("rotate", int(n), x.ndim) for n in axes if float(n).is_integer()})
    if not len(plane) == len(axes) == 2:
        raise ValueError(f"rotate: axes must be two different integers, not {axes}")
    if not math.isfinite(angle := float(angle)):
        raise ValueError(f"rotate: the angle must be finite, not {angle}")
    special = scipys("special")
    cosine, sine = special.cosdg(angle), special.sindg(angle)  # exact at right angles
    matrix, old = np.array([[cosine, sine], [-sine, cosine]]), np.take(x.shape, plane)
    corners = matrix @ (old[:, None] * [[0, 0, 1, 1], [0, 1, 0, 1]])
    new = (np.ptp(corners, axis=1) + 0.5).astype(int) if reshape else old
    shape = np.array(x.shape)
    shape[plane] = new
    out = _output("rotate", output, x, tuple(shape.tolist()))
    rows = affine_rows(matrix, (old - 1) / 2 - matrix @ ((new - 1) / 2))
    first, second = plane
    turned = sampler.mapped(moveaxis(x, second, first + 1), out, rows, tuple(new.tolist()), first)
    return out.give(ascontiguousarray(moveaxis(turned, first + 1, second)))
