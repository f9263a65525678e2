"""Planning nn/convolution.hip and nn/convolution_weights.hip: GEMMs over an image's patches."""

from __future__ import annotations

import functools
import math
from typing import Literal, NamedTuple

from rocarray.compiler import chiplets, indexing
from rocarray.compiler.indexing import Space, ceil_div
from rocarray.ir import dtypes
from rocarray.ir.convolution import Convolution, Role
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import VECTOR_BYTES, Layout, Shape
from rocarray.ir.target import Target
from rocarray.nn import windows_plan
from rocarray.nn.memory_order import images_layout
from rocarray.primitives.matmul import tiles
from rocarray.primitives.matmul.tiles import Blocking, template_arguments

#: A group with fewer channels than this, both in and out, would leave its tiles nearly empty.
_MIN_CHANNELS = 8

#: A block's span of k, group, row and column. Neighbours share their patches in the cache.
_PLACES = Space("q", 4)
#: A patch: its image, and its place down and across.
_PIXELS = Space("p", 3)
#: An element of a patch: its tap down and across, and its channel.
_TAPS = Space("t", 3)
_SIZES = ("m", "n", "k", "span", "blocks", "pitch")


class _Variant(NamedTuple):
    """What a kernel's source depends on."""

    role: Role
    element: DType
    result: DType
    index_type: str
    blocking: Blocking
    vector_stores: bool


def suits_tiles(call: Convolution) -> bool:
    return max(call.group_inputs, call.group_outputs) >= _MIN_CHANNELS


def padded_channels(target: Target, dtype: DType, channels: int) -> int:
    """The channels that the kernels need a group to have, the further ones zero."""
    multiple = 1 if target.serial else VECTOR_BYTES // dtype.itemsize
    return ceil_div(channels, multiple) * multiple


def plan_tiled(
    target: Target, call: Convolution, tuned: Blocking | None = None
) -> tuple[Launch, int]:
    """Per call it takes the result, x and the weights: dense, aligned, and with channels last.

    Each group of x and of the weights has `padded_channels`. The number is that of the splits.
    With more than one, the result is a partial sum for each, for `plan_add_splits`.
    """
    _, pixels, taps = _patches(target, call)
    m, n, k = math.prod(pixels), call.group_outputs, math.prod(taps)
    blocking = _deepened(target, call.dtype, _blocking(target, call.dtype, m, n, call.groups), k)
    span = tiles.span_of(target, k, call.groups * blocking.blocks(m, n), blocking.depth)
    if blocking == tiles.blockings(target, call.dtype)[1]:  # after the span, so no sum changes
        blocking = tiles.tuned_or_usual(tuned, blocking, call.groups, m, n)
    return _plan(target, call, blocking, m, n, k, span)


def plan_weights(target: Target, call: Convolution) -> tuple[Launch, int]:
    """Like `plan_tiled`, for the weights' gradient. It takes the output's gradient and then x.

    Each group of those has `padded_channels`, and so has the result, both in and out.
    """
    _, pixels, taps = _patches(target, call)
    m = padded_channels(target, call.dtype, call.group_outputs)
    n, k = math.prod(taps), math.prod(pixels)
    for blocking in _weights_blockings(target, call.dtype, m, n):
        blocks = call.groups * blocking.blocks(m, n)
        # The splits are all the parallel work there is, so they are twice a product's.
        span = tiles.span_of(target, k, ceil_div(blocks, 2), blocking.depth)
        if blocks * ceil_div(k, span) >= tiles.ENOUGH_BLOCKS:
            break
    return _plan(target, call, blocking, m, n, k, span)


def _patches(target: Target, call: Convolution) -> tuple[Layout, Shape, Shape]:
    """x as the kernels read it, and the extents of _PIXELS and _TAPS."""
    batch, _, height, width = call.input_shape
    channels = padded_channels(target, call.dtype, call.group_inputs)
    x = images_layout(call.dtype, (batch, call.groups * channels, height, width), True)
    return x, (batch, *call.window.places(x.shape)), (*call.window.size, channels)


def _plan(
    target: Target, call: Convolution, blocking: Blocking, m: int, n: int, k: int, span: int
) -> tuple[Launch, int]:
    """For each group, a product of m x k by k x n."""
    (x, pixels, taps), window, splits = _patches(target, call), call.window, ceil_div(k, span)
    result = dtypes.widened(call.dtype) if splits > 1 else call.dtype
    places = (splits, call.groups, ceil_div(m, blocking.rows), ceil_div(n, blocking.columns))
    # Addresses are formed, though not read, as far as whole blocks and the last stages reach.
    beyond, side = (blocking.stages + 1) * blocking.depth, max(blocking.rows, blocking.columns)
    rows_beyond = ceil_div(max(beyond, side), taps[1] * taps[2]) * window.dilation[0]
    channels, lines = (n, m) if call.result == "output" else (m, n)
    pitch = call.groups * channels
    index_type = windows_plan.index_type(
        x,
        window._replace(after=(abs(window.after[0]) + rows_beyond, window.after[1])),
        ((splits, lines + side, pitch + side), (0, 0, 0)),
        ((pitch + side, k + beyond), (0, 0)),
    )
    vector_stores = n * result.itemsize % VECTOR_BYTES == 0
    variant = _Variant(call.result, call.dtype, result, index_type, blocking, vector_stores)
    blocks = math.prod(places)
    constants = {
        **_PLACES.constants(places, {}),
        **chiplets.constants(target, blocks),
        **_PIXELS.constants(pixels, {}),
        **_TAPS.constants(taps, {}),
        **windows_plan.geometry(x, window),
        **dict(zip(_SIZES, (m, n, k, span, blocks, pitch), strict=True)),
    }
    per_output = k * call.dtype.itemsize + splits * lines * result.itemsize
    launch = Launch(
        _kernel(variant, target),
        (indexing.grid_size(target, blocks), 1, 1),
        constants,
        x.nbytes + pitch * per_output,
    )
    return launch, splits


def plan_add_splits(target: Target, dtype: DType, size: int, splits: int) -> Launch:
    """Per call it takes the result and the partial sums."""
    kernel = _add_splits_kernel(dtype, target.block_threads(256))
    return Launch(
        kernel,
        (indexing.grid_size(target, ceil_div(size, kernel.threads)), 1, 1),
        {"size": size, "splits": splits},
        size * (dtype.itemsize + splits * dtypes.widened(dtype).itemsize),
    )


@functools.lru_cache(maxsize=16)
def _add_splits_kernel(dtype: DType, threads: int) -> Kernel:
    item, wide = C_TYPES[dtype], C_TYPES[dtypes.widened(dtype)]
    return Kernel(
        name=f"conv2d_add_splits_{item}",
        family="nn/convolution_splits.hip",
        params=parse_params(f"{item}* out, const {wide}* partials, i64 size, i32 splits"),
        body=f"add_splits<{threads}>(out, partials, size, splits);",
        threads=threads,
    )


def _blocking(target: Target, dtype: DType, m: int, n: int, groups: int) -> Blocking:
    if target.serial:
        return Blocking(64, 64, 64, 1, 1)  # channel counts are mostly multiples of 64
    small, large = tiles.blockings(target, dtype)
    if n <= small.columns:
        large = small._replace(rows=large.rows)
    return large if groups * large.blocks(m, n) >= tiles.ENOUGH_BLOCKS else small


def _deepened(target: Target, dtype: DType, blocking: Blocking, k: int) -> Blocking:
    """A narrow block does little between two barriers and two taps, so its panels are doubled.

    That fills the 48 KiB that NVIDIA's GPUs give a block, and a tall one gives up a stage for it.
    """
    small = tiles.blockings(target, dtype)[0]
    if not small.read_ahead or blocking.columns > small.columns or k < 8 * blocking.depth:
        return blocking
    return blocking._replace(depth=2 * blocking.depth, stages=3 if blocking == small else 2)


def _weights_blockings(target: Target, dtype: DType, m: int, n: int) -> list[Blocking]:
    """The fastest first, and then one that makes more blocks."""
    small = _blocking(target, dtype, 1, 1, 1)
    if target.serial or n <= small.columns:
        return [small]
    large = tiles.blockings(target, dtype)[1]
    return [large if m > small.rows else large._replace(rows=small.rows), small]


def _tap_of(index: str, tap: str) -> list[str]:
    return [
        "const auto tap_of = [=](int step) {",
        f"  const Index tap = {tap};",
        *(f"  {line}" for line in _TAPS.unravel(index, "tap")),
        "  const Index down = t0 * down_dilation, across = t1 * across_dilation;",
        "  return Spot<Index>{down, across, down * x_down + across * x_across + t2};",
        "};",
    ]


def _pixel_of(index: str, pixel: str) -> list[str]:
    return [
        "const auto pixel_of = [=](int step) {",
        f"  const Index pixel = {pixel};",
        *(f"  {line}" for line in _PIXELS.unravel(index, "pixel")),
        "  const Index down = p1 * down_stride - down_padding;",
        "  const Index across = p2 * across_stride - across_padding;",
        "  return Spot<Index>{down, across, p0 * x_batch + down * x_down + across * x_across};",
        "};",
    ]


def _output_product(index: str, multiply: str) -> list[str]:
    return [
        *_tap_of(index, "first + step"),
        *_pixel_of(index, "row + step"),
        "const Index output = q1 * n + column;",
        "Patches<T, Index, Block, decltype(tap_of)> patches{image, tap_of};",
        "patches.locate(rows, pixel_of);",
        f"{multiply}(out + ((q0 * m + row) * pitch + output), pitch, patches,",
        "    Factor<T, Index, false, true>{weight + (output * k + first), k, 1},",
    ]


def _weights_product(index: str, multiply: str) -> list[str]:
    return [
        *_tap_of(index, "column + step"),
        *_pixel_of(index, "lesser<Index>(first + step, k - 1)"),
        "const Index output = q1 * m + row;",
        "using Right = StackedPatches<T, Index, Block, decltype(tap_of), decltype(pixel_of)>;",
        f"{multiply}(out + ((q0 * pitch + output) * n + column), n,",
        "    Factor<T, Index, true, true>{grad + (first * pitch + output), 1, pitch},",
        "    Right{{}, image, tap_of, pixel_of},",
    ]


#: For each result: what its kernel's name and file end in, its operands, and its product.
_KERNELS = {
    "output": ("", ("x", "weight"), _output_product),
    "weight": ("_weights", ("grad", "x"), _weights_product),
}


@functools.lru_cache(maxsize=256)
def _kernel(variant: _Variant, target: Target) -> Kernel:
    role, element, result, index, blocking, vector_stores = variant
    ctype, (suffix, operands, product) = C_TYPES[element], _KERNELS[role]
    aliases = {"T": ctype, "Index": index, "Block": f"Blocking<{template_arguments(*blocking)}>"}
    lines = [
        "for_each_block_item(blocks, [&](Index block) {",
        *chiplets.renumber(target, index, "block"),
        *_PLACES.unravel(index, "block"),
        "const Index first = q0 * span, row = q2 * Block::ROWS, column = q3 * Block::COLUMNS;",
        "const int rows = lesser<Index>(m - row, Block::ROWS);",
        "const Image<T, Index> image{x + q1 * t2_size, down_extent, across_extent, t2_size};",
        *product(index, f"multiply_block<Block, {template_arguments(vector_stores)}>"),
        "    rows, lesser<Index>(n - column, Block::COLUMNS), lesser(k - first, span));",
    ]
    expects: set[Literal["wide_loads", "matrix"]] = {"wide_loads"}
    if tiles.has_instruction(target, element):
        expects.add("matrix")
    return Kernel(
        name=f"conv2d{suffix}_{ctype}",
        family=f"nn/convolution{suffix}.hip",
        params=(
            Param(f"{C_TYPES[result]}*", "out"),
            *(Param(f"const {ctype}*", name) for name in operands),
            *(Param(index, name) for name in (*_SIZES, *windows_plan.GEOMETRY)),
            *(param for space in (_PLACES, _PIXELS, _TAPS) for param in space.params(index)),
            *chiplets.params(target, index),
        ),
        body="\n    ".join(lines) + "\n  });",
        threads=target.block_threads(blocking.waves_down * blocking.waves_across * target.wave),
        declarations="".join(f"using {name} = {text};\n" for name, text in aliases.items()),
        cooperative=not target.serial,
        expects=frozenset(expects),
    )
