"""B-splines of orders 0 to 5, evaluated at given points."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core import evaluation
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.primitive import Primitive, bind
from rocarray.core.terms import Position, Scalar, Term, Value, cast
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, Shape, layout_of
from rocarray.ir.target import Target
from rocarray.primitives import edges
from rocarray.primitives.edges import Mode
from rocarray.primitives.elementwise import OPS

_FAMILY, _THREADS = "scipy/splines.hip", 256
#: How many results share the work of finding a point's taps.
_SHARED = 8
#: SciPy's modes in the order of `SplineMode`, each with the way its coefficients go on.
MODES: dict[str, Mode] = {
    "constant": "mirror",
    "grid-constant": "constant",
    "nearest": "nearest",
    "reflect": "reflect",
    "mirror": "mirror",
    "wrap": "mirror",
    "grid-wrap": "wrap",
}


class Spline(NamedTuple):
    order: int
    mode: str
    fill: float
    #: The coefficients before coordinate 0, on each axis.
    margin: int
    #: The first of the adjacent axes that are interpolated, and the result's shape in their place.
    axis: int = 0
    shape: Shape = ()
    #: In place of coordinates, a float64 NumPy array: `affine` in the kernel.
    affine: Any = None

    def split(self, shape: Shape, rank: int) -> tuple[int, Shape, int]:
        """x's shape as (outer, the interpolated extents, inner)."""
        end = self.axis + rank
        return math.prod(shape[: self.axis]), shape[self.axis : end], math.prod(shape[end:])


def _rank(coordinates: Layout | ROCArray | None, spline: Spline) -> int:
    return len(spline.affine) if coordinates is None else coordinates.shape[0]


def _result(x: Layout, coordinates: Layout | None, spline: Spline) -> Layout:
    after = x.shape[spline.axis + _rank(coordinates, spline) :]
    return layout_of(x.dtype, (*x.shape[: spline.axis], *spline.shape, *after))


def _lower(out: ROCArray, x: ROCArray, coordinates: ROCArray | None, spline: Spline) -> None:
    if not out.size:
        return None
    name, device = "spline", x._device
    if not x.size:
        raise ValueError(f"interpolation: an input of shape {x.shape} has no element to read")
    rank = _rank(coordinates, spline)
    if coordinates is None and rank == 1:
        return _lower_line(out, x, *_line_taps(x, spline), spline)
    parts = spline.split(x.shape, rank)
    kinds = x.dtype, dtypes.float64 if coordinates is None else coordinates.dtype
    plan = planned(device, _plan, spline.order, spline.mode, *kinds, *parts, spline.shape)
    reads = [
        None if each is None else evaluation.contiguous(name, each) for each in (x, coordinates)
    ]
    affine = spline.affine.ravel().tolist() if coordinates is None else [0.0] * rank * (rank + 2)
    launch(plan, reads, (out,), *affine, edges.as_word(spline.fill, x.dtype), spline.margin)
    return None


def _line_taps(x: ROCArray, spline: Spline) -> tuple[ROCArray, ROCArray]:
    """The places and the weights, for an affine map of one axis."""
    scale, offset, shift = (Scalar(each, dtypes.float64) for each in spline.affine[0].tolist())
    point: Value = cast(Position((1,)), dtypes.float64)
    margin = Scalar(spline.margin, dtypes.float64)
    for name, number in (("add", shift), ("multiply", scale), ("add", offset), ("add", margin)):
        point = Term(OPS[name].formula(dtypes.float64), dtypes.float64, (point, number))
    points = evaluation.compute("spline", x._device, point, spline.shape)
    places, weights, _ = bind(SPLINE_TAPS, (points,), spline, x.shape[spline.axis])
    return places, evaluation.compute("spline", x._device, cast(weights, x.dtype), weights.shape)


def _line_result(x: Layout, _places: Layout, _weights: Layout, spline: Spline) -> Layout:
    return layout_of(x.dtype, (*x.shape[: spline.axis], *spline.shape, *x.shape[spline.axis + 1 :]))


def _lower_line(
    out: ROCArray, x: ROCArray, places: ROCArray, weights: ROCArray, spline: Spline
) -> None:
    plan = planned(
        x._device, _plan_line, spline.order, x.dtype, *spline.split(x.shape, 1), spline.shape
    )
    reads = [evaluation.contiguous("spline", each) for each in (x, places, weights)]
    launch(plan, reads, (out,), edges.as_word(spline.fill, x.dtype))


#: `bind(SPLINE_LINE, [x, places, weights], spline)`, with what `SPLINE_TAPS` gives, in x's dtype.
SPLINE_LINE = Primitive("spline", _line_result, _lower_line)


#: `bind(SPLINE, [x, coordinates], spline)`. Both are float32 or float64.
#: `coordinates` has a row for each interpolated axis, or is None.
SPLINE = Primitive("spline", _result, _lower)


def _batch(
    target: Target, outer: int, extents: Shape, inner: int, points: int
) -> tuple[DType, list[int], int]:
    """The index's dtype, the fields of a `SplineBatch`, and the number of threads' runs."""
    volume = math.prod(extents) * inner
    is_wide = inner >= _SHARED * target.wave
    columns = 1 if target.serial else ceil_div(inner, _SHARED) if is_wide else inner
    outer_run = 1 if is_wide else _SHARED
    fields = [*edges.divisor(columns), *edges.divisor(points), outer, inner, outer_run, volume]
    size = ceil_div(outer, outer_run) * points * columns
    return edges.index_dtype(outer * max(points * inner, volume)), fields, size


def _plan_line(
    target: Target, order: int, item: DType, outer: int, extents: Shape, inner: int, shape: Shape
) -> Launch:
    threads, (index, fields, size) = (
        target.block_threads(_THREADS),
        _batch(target, outer, extents, inner, *shape),
    )
    return Launch(
        _line_kernel(order, item, index, threads),
        edges.own_blocks(target, index, ceil_div(size, threads)),
        {"size": size, "fields": edges.packed(fields, index)},
        outer * (shape[0] + extents[0]) * inner * item.itemsize,
    )


@functools.lru_cache(maxsize=32)
def _line_kernel(order: int, item: DType, index: DType, threads: int) -> Kernel:
    number, place = C_TYPES[item], C_TYPES[index]
    params = parse_params(
        f"{number}* out, const {number}* x, const i64* places, const {number}* weights, "
        f"u64 fill, {place} size"
    )
    body = (
        f"spline_line<{threads}, {order}>(out, x, places, weights, from_word<{number}>(fill), "
        f"size, bit_cast<SplineBatch<{place}>>(fields));"
    )
    params = (*params, edges.words("fields", 10 * index.itemsize))
    return Kernel(f"spline{order}_line_{number}", _FAMILY, params, body, threads)


def _plan(
    target: Target,
    order: int,
    mode: str,
    item: DType,
    coordinate: DType,
    outer: int,
    extents: Shape,
    inner: int,
    shape: Shape,
) -> Launch:
    points, volume = math.prod(shape), math.prod(extents) * inner
    threads = target.block_threads(_THREADS)
    index, fields, size = _batch(target, outer, extents, inner, points)
    for axis, extent in enumerate(extents):
        own = edges.divisor(shape[axis] if len(shape) == len(extents) else 1)
        fields += [*edges.edge(MODES[mode], extent), *own, math.prod(extents[axis + 1 :]) * inner]
    return Launch(
        _kernel(order, len(extents), item, coordinate, index, threads),
        edges.own_blocks(target, index, ceil_div(size, threads)),
        {"mode": list(MODES).index(mode), "size": size, "fields": edges.packed(fields, index)},
        outer * (points * inner + volume) * item.itemsize,
    )


@functools.lru_cache(maxsize=128)
def _kernel(
    order: int, rank: int, item: DType, coordinate: DType, index: DType, threads: int
) -> Kernel:
    number, place = C_TYPES[item], C_TYPES[index]
    terms = [f"affine{n}" for n in range(rank * (rank + 2))]
    params = parse_params(
        f"{number}* out, const {number}* x, const {C_TYPES[coordinate]}* coordinates, "
        f"f64 {', f64 '.join(terms)}, u64 fill, i32 margin, i32 mode, {place} size"
    )
    body = f"""using Index = {place};
struct Fields {{ SplineBatch<Index> batch; Pack<SplineAxis<Index>, {rank}> axes; }};
const Pack<f64, {len(terms)}> affine = {{{{{", ".join(terms)}}}}};
const auto all = bit_cast<Fields>(fields);
splines<{threads}, {order}>(out, x, coordinates, affine, from_word<{number}>(fill),
    SplineMode(mode), margin, size, all.batch, all.axes);"""
    params = (*params, edges.words("fields", (10 + 8 * rank) * index.itemsize))
    return Kernel(f"spline{order}_{number}", _FAMILY, params, body, threads)


def _taps_result(coordinates: Layout, spline: Spline, extent: int) -> tuple[Layout, ...]:
    shape = (spline.order + 1, coordinates.size)
    return tuple(layout_of(each, shape) for each in (dtypes.int64, dtypes.float64, dtypes.float64))


def _lower_taps(*given: Any) -> None:
    *results, coordinates, spline, extent = given
    given = (spline.order, spline.mode, extent, coordinates.size)
    plan = planned(coordinates._device, _plan_taps, *given)
    launch(plan, (evaluation.contiguous("spline", coordinates),), results)


#: `bind(SPLINE_TAPS, [coordinates], spline, extent)`: the places along one axis that each float64
#: coordinate reads, or -1 for the constant; their weights; and the slopes of those.
SPLINE_TAPS = Primitive("spline", _taps_result, _lower_taps)


def _plan_taps(target: Target, order: int, mode: str, extent: int, size: int) -> Launch:
    threads = 1 if target.serial else _THREADS
    edge = edges.packed(edges.edge(MODES[mode], extent), dtypes.int64)
    return Launch(
        _taps_kernel(order, threads),
        (grid_size(target, ceil_div(size, threads)), 1, 1),
        {"mode": list(MODES).index(mode), "size": size, "edge": edge},
        size * (8 + 24 * (order + 1)),
    )


@functools.lru_cache(maxsize=16)
def _taps_kernel(order: int, threads: int) -> Kernel:
    params = parse_params(
        "i64* places, f64* weights, f64* slopes, const f64* coordinates, i32 mode, i64 size"
    )
    body = (
        f"spline_taps<{threads}, {order}>(places, weights, slopes, coordinates, SplineMode(mode), "
        "size, bit_cast<Edge<i64>>(edge));"
    )
    return Kernel(f"spline{order}_taps", _FAMILY, (*params, edges.words("edge", 32)), body, threads)
