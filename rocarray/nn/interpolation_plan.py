"""Planning nn/interpolation.hip."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple, TypeAlias

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, Space, ceil_div
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import Layout
from rocarray.ir.target import Target

Blend: TypeAlias = Literal["NEAREST", "LINEAR", "CUBIC", "AREA"]

#: The longest axes whose places float32 finds: to a pixel, and to a thousandth of one.
_WHOLE_PLACES, _FINE_PLACES = 1 << 23, 1 << 13


class Resizing(NamedTuple):
    blend: Blend
    #: For each axis after the channels, the `scale` and `shift` of the kernel's `ResizedAxis`.
    maps: tuple[tuple[float, float], ...]
    #: If so, it takes the result's gradient to that of x.
    is_transposed: bool = False


def plan_interpolation(target: Target, resizing: Resizing, out: Layout, x: Layout) -> Launch:
    """Per call it takes those two. `out` is dense: row-major, or with its channels last."""
    (blend, maps, is_transposed), (batch, channels, *sides) = resizing, out.shape
    pairs = list(zip(x.shape[2:], sides, strict=True))
    # The kernel multiplies an axis's two lengths only for areas.
    reach = max((a + 1) * (b + 1) if blend == "AREA" else 2 * max(a, b) for a, b in pairs)
    found = (
        indexing.index_type(x.shape, [Operand(x.strides, 0)]),
        indexing.index_type((max(out.size, reach),), [Operand((0,), 0)]),
    )
    longest = max(map(max, pairs))
    # PyTorch finds the nearest pixel in float32, whatever the dtype.
    if blend == "NEAREST":
        is_double = longest > _WHOLE_PLACES
    else:
        is_double = blend != "AREA" and (x.dtype == dtypes.float64 or longest > _FINE_PLACES)
    index, real = "i64" if "i64" in found else "i32", "f64" if is_double else "f32"
    threads = target.block_threads(256)
    kernel = _kernel(blend, len(sides), is_transposed, x.dtype, index, real, threads)

    outer, inner = (channels, 1) if out.contiguous else (1, channels)
    steps = {"x": (*x.strides, x.strides[1])}
    constants = Space("p", len(sides) + 3).constants((batch, outer, *sides, inner), steps)
    for axis, (lengths, mapping) in enumerate(zip(pairs, maps, strict=True), 2):
        constants[f"inputs{axis}"], constants[f"outputs{axis}"] = lengths[
            :: -1 if is_transposed else 1
        ]
        constants[f"scale{axis}"], constants[f"shift{axis}"] = mapping
    grid = (indexing.grid_size(target, ceil_div(out.size, threads)), 1, 1)
    return Launch(kernel, grid, {**constants, "count": out.size}, x.nbytes + out.nbytes)


@functools.lru_cache(maxsize=256)
def _kernel(
    blend: Blend, count: int, is_transposed: bool, dtype: DType, index: str, real: str, threads: int
) -> Kernel:
    # As in pooling, the channels are both the second axis and the last, of which one has length 1.
    space, axes, ctype = Space("p", count + 3), range(2, 2 + count), C_TYPES[dtype]
    find, method = ("readers_of", "transpose") if is_transposed else ("span_of", "resize")
    terms = space.terms("x")
    value = f"widen(image[{' + '.join(f'offset{n}' for n in axes)}])"
    for n in reversed(axes):
        value = f"axis{n}.{method}(along{n}, [&](Index offset{n}) {{ return {value}; }})"
    lines = [
        *(
            f"const ResizedAxis<Blend::{blend}, {real}, Index> axis{n}"
            f"{{inputs{n}, outputs{n}, x_p{n}, scale{n}, shift{n}}};"
            for n in axes
        ),
        f"for_each<{threads}>(count, [&](Index item) {{",
        *space.unravel(index, "item"),
        *(f"const auto along{n} = axis{n}.{find}(p{n});" for n in axes),
        f"const {ctype}* image = x + ({' + '.join([*terms[:2], terms[-1]])});",
        f"out[item] = cast<{ctype}>({value});",
    ]
    return Kernel(
        name=f"interpolate_{blend.lower()}{'_gradient' * is_transposed}_{ctype}",
        family="nn/interpolation.hip",
        params=(
            *parse_params(f"{ctype}* out, const {ctype}* x"),
            *(Param(real, f"{name}{n}") for n in axes for name in ("scale", "shift")),
            *(Param(index, f"{name}{n}") for n in axes for name in ("inputs", "outputs")),
            *(Param(index, name) for name in ("count", *space.stride_names("x"))),
            *space.params(index),
        ),
        body="\n    ".join(lines) + "\n  });",
        threads=threads,
        declarations=f"using Index = {index};\n",
    )
