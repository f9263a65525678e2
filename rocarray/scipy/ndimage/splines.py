"""Fitting a B-spline to an array, and reading it at other points."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from rocarray.core.array import ROCArray
from rocarray.core.primitive import bind
from rocarray.functions import elementwise, reductions
from rocarray.functions.arguments import as_array, as_integer
from rocarray.functions.creation import full, zeros, zeros_like
from rocarray.functions.gathering import take
from rocarray.functions.ranges import indices
from rocarray.functions.selection import where
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.layout import Shape
from rocarray.primitives.splines import MODES, SPLINE, SPLINE_LINE, SPLINE_TAPS, Spline
from rocarray.scipy.ndimage.arguments import Host, Output, boundary, work_dtype
from rocarray.scipy.ndimage.linear_filters import correlated_line
from rocarray.scipy.ndimage.windows import by_parts, padded
from rocarray.transforms.autodiff.rules import Gradient, Step, derivative, no_derivative

#: Each order's B-spline at the integers, but for a factor.
_SAMPLES = {2: (1, 6, 1), 3: (1, 4, 1), 4: (1, 76, 230, 76, 1), 5: (1, 26, 66, 26, 1)}
#: SciPy's padding for the two modes that its prefilter lacks.
_MARGIN = 12
_PREFILTER_MODES = {**MODES, "grid-constant": "mirror", "nearest": "reflect"}


def checked_order(name: str, order: Any, least: int = 0) -> int:
    if not least <= (number := as_integer(name, "order", order)) <= 5:
        raise RuntimeError(f"{name}: spline order not supported: {order}; use {least} to 5")
    return number


def checked_mode(name: str, mode: str) -> str:
    boundary(name, mode)
    return "reflect" if mode == "grid-mirror" else mode


@functools.cache
def _prefilter(order: int, dtype: DType) -> Host:
    """The response of the recursive prefilter, as far as `dtype` can tell it from zero.

    It dies so fast that a correlation serves, in which no result waits for its neighbour.
    """
    poles = [1 / root for root in np.roots(_SAMPLES[order]) if abs(root) > 1]
    radius = math.ceil(math.log(float(dtypes.float_info(dtype).eps) / 4, max(map(abs, poles))))
    steps = np.abs(np.arange(-2 * radius, 2 * radius + 1))
    response = functools.reduce(np.convolve, [(1 - z) / (1 + z) * z**steps for z in poles])
    half = response[len(response) // 2 :][: radius + 1]
    return np.concatenate([half[:0:-1], half])


def prefiltered(
    name: str, x: ROCArray, order: int, axes: Iterable[int], mode: str, dtype: DType
) -> ROCArray:
    """The coefficients of the spline through x."""
    weights = _prefilter(order, work_dtype(x.dtype, dtype))
    for axis in axes:
        if x.shape[axis] > 1:
            edge = _PREFILTER_MODES[mode]
            x = correlated_line(name, x, weights, axis, dtype, edge, 0.0, len(weights) // 2)
    return x


def _rounded(x: ROCArray, dtype: DType) -> ROCArray:
    """An integer is the nearest that fits, and a half goes away from zero."""
    if (kind := dtypes.kind(dtype)) == "b":
        return x.astype(dtypes.uint8).astype(dtype)
    if kind not in "iu":
        return x.astype(dtype, copy=False)
    allowed = dtypes.integer_range(dtype)
    whole = elementwise.maximum(x + where(x > 0, 0.5, -0.5), float(allowed[0]))
    most = full((), allowed[-1], dtype=dtype, device=x.device)
    return where(whole >= float(allowed[-1]), most, whole.astype(dtype))


def affine_rows(matrix: Any, offset: Any, shift: Any = 0.0) -> Host:
    """For the map from p to `matrix @ (p + shift) + offset`."""
    columns = [np.broadcast_to(each, len(matrix)) for each in (offset, shift)]
    return np.column_stack([matrix, *columns]).astype(float)


def affine_points(rows: Host, shape: Shape, like: ROCArray) -> ROCArray:
    """The coordinates that `affine_rows` stand for, with a row for each axis of the input."""
    grid: Any = indices(shape, dtype=dtypes.float64, device=like.device)
    table = as_array("affine_transform", rows, like.device)
    points = table[:, -2:-1]
    for axis in range(len(shape)):
        shift = rows[axis, -1] if axis < len(rows) else 0.0
        points = points + (grid[axis].reshape(-1) + shift) * table[:, axis : axis + 1]
    return points


class Sampler(NamedTuple):
    """The arguments that all the interpolating functions share."""

    name: str
    order: int
    mode: str
    cval: Any
    prefilter: bool

    @classmethod
    def of(cls, name: str, order: int, mode: str, cval: Any, prefilter: bool) -> Sampler:
        return cls(name, checked_order(name, order), checked_mode(name, mode), cval, prefilter)

    def _run(
        self,
        x: ROCArray,
        out: Output,
        axes: Iterable[int],
        read: Callable[[ROCArray, Spline], ROCArray],
    ) -> ROCArray:
        """`read(coefficients, spline)`, of the spline along `axes`."""

        def part(x: ROCArray, fill: float, dtype: DType) -> ROCArray:
            work, margin = work_dtype(x.dtype, dtype), 0
            x = x.astype(work, copy=False)
            if self.prefilter and self.order > 1 and x.size:
                if self.mode in ("nearest", "grid-constant"):
                    margin = _MARGIN
                    widths = [(margin, margin) if n in axes else (0, 0) for n in range(x.ndim)]
                    x = padded(x, widths, MODES[self.mode], fill)
                x = prefiltered(self.name, x, self.order, axes, self.mode, work)
            return _rounded(read(x, Spline(self.order, self.mode, fill, margin)), dtype)

        return by_parts(x, self.cval, out.dtype, part)

    def at(self, x: ROCArray, out: Output, points: ROCArray, shape: Shape) -> ROCArray:
        points = points.astype(work_dtype(points.dtype), copy=False)
        return self._run(
            x,
            out,
            range(x.ndim),
            lambda x, spline: bind(SPLINE, (x, points), spline._replace(shape=shape)),
        )

    def mapped(self, x: ROCArray, out: Output, rows: Host, shape: Shape, axis: int = 0) -> ROCArray:
        """An affine map of the adjacent axes from `axis` on."""
        given: dict[str, Any] = {"axis": axis, "shape": shape, "affine": rows}
        return self._run(
            x,
            out,
            range(axis, axis + len(rows)),
            lambda x, spline: bind(SPLINE, (x, None), spline._replace(**given)),
        )

    def stretched(self, x: ROCArray, out: Output, rows: Host, shape: Shape) -> ROCArray:
        """`mapped` for a diagonal matrix. A pass for each axis has far fewer taps."""
        # A later pass would interpolate the constant, which rounds it, or turns infinity into NaN.
        if self.order < 2 or ("constant" in self.mode and self.cval != 0):
            return self.mapped(x, out, rows, shape)
        lines = {n: rows[n : n + 1, [n, -2, -1]] for n in reversed(range(x.ndim))}
        axes = [
            axis
            for axis, ((scale, offset, shift),) in lines.items()
            if not self.prefilter or (scale, offset + shift, shape[axis]) != (1, 0, x.shape[axis])
        ]
        axes.sort(key=lambda axis: shape[axis] / max(x.shape[axis], 1))

        def read(x: ROCArray, spline: Spline) -> ROCArray:
            for axis in axes:
                line = spline._replace(axis=axis, shape=(shape[axis],), affine=lines[axis])
                x = bind(SPLINE, (x, None), line)
            return x

        return self._run(x, out, axes, read)


no_derivative(
    "Interpolation has only first derivatives by its coordinates", SPLINE_TAPS, SPLINE_LINE
)


@derivative(SPLINE, keeps=lambda wanted, _: (0, 1) if wanted[1] else (1,))
def _spline(step: Step, g: ROCArray) -> list[Gradient]:
    (x, points), (spline,), layout = step.arrays, step.parameters, step.layouts[0]
    if not g.size:
        return [None, None]
    points = affine_points(spline.affine, spline.shape, g) if points is None else points
    rank = len(points)
    outer, extents, inner = spline.split(layout.shape, rank)
    rows = points.reshape(rank, -1).astype(dtypes.float64) + spline.margin
    tables = [bind(SPLINE_TAPS, (rows[n],), spline, extents[n]) for n in range(rank)]
    g, flat = g.reshape(outer, -1, inner), (outer, math.prod(extents), inner)
    to_x = zeros(flat, dtype=g.dtype, device=g.device)
    to_points = zeros_like(rows)
    for taps in itertools.product(range(spline.order + 1), repeat=rank):
        places, weights, slopes = (
            [table[n][tap] for table, tap in zip(tables, taps, strict=True)] for n in range(3)
        )
        at, inside = elementwise.maximum(places[0], 0), places[0] >= 0
        for place, extent in zip(places[1:], extents[1:], strict=True):
            at, inside = at * extent + elementwise.maximum(place, 0), inside & (place >= 0)
        if step.wanted[0]:
            share = where(inside, math.prod(weights), 0).astype(g.dtype)
            elementwise.add.at(to_x, (slice(None), at), g * share[:, None])
        if step.wanted[1]:
            values = take(x.reshape(flat), at, axis=1, mode="clip")
            pull = reductions.sum(g * where(inside[:, None], values, spline.fill), axis=(0, 2))
            for n in range(rank):
                to_points[n] += pull * math.prod([*weights[:n], slopes[n], *weights[n + 1 :]])
    return [to_x.reshape(layout.shape), to_points.reshape(points.shape) if step.wanted[1] else None]
