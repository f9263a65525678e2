"""Planning our own convolution, nn/convolution.hip: a GEMM of pixels by output channels."""

from __future__ import annotations

import functools
import math
from typing import Literal, NamedTuple

from rocarray.compiler import chiplets, indexing
from rocarray.compiler.indexing import Space, ceil_div
from rocarray.ir import dtypes
from rocarray.ir.convolution import Convolution
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import VECTOR_BYTES, layout_of
from rocarray.ir.target import Target
from rocarray.nn import windows_plan
from rocarray.primitives.matmul import tiles
from rocarray.primitives.matmul.tiles import Blocking, template_arguments

#: A group with fewer channels than this, both in and out, would leave its tiles nearly empty.
_MIN_CHANNELS = 8

#: A block's span of k, group, row and column. Neighbours share their patches in the cache.
_PLACES = Space("q", 4)
#: A row of the product: its image, and its place down and across.
_PIXELS = Space("p", 3)
#: A step along k: its tap down and across, and its channel.
_TAPS = Space("t", 3)
_SIZES = ("m", "n", "k", "span", "blocks", "pitch")


class _Variant(NamedTuple):
    """What a kernel's source depends on."""

    element: DType
    result: DType
    index_type: str
    blocking: Blocking
    vector_stores: bool


def suits_tiles(call: Convolution) -> bool:
    return max(call.group_inputs, call.group_outputs) >= _MIN_CHANNELS


def padded_channels(target: Target, call: Convolution) -> int:
    """The input channels that the kernel needs each group to have, the further ones zero."""
    multiple = 1 if target.serial else VECTOR_BYTES // call.dtype.itemsize
    return ceil_div(call.group_inputs, multiple) * multiple


def plan_tiled(
    target: Target, call: Convolution, tuned: Blocking | None = None
) -> tuple[Launch, int]:
    """Per call it takes the result, x and the weights: dense, aligned, and with channels last.

    Each group of x and of the weights has `padded_channels`. The number is that of the splits.
    With more than one, the result is a partial sum for each, for `plan_add_splits`.
    """
    batch, _, height, width = call.input_shape
    channels, window = padded_channels(target, call), call.window
    dense = layout_of(call.dtype, (batch, height, width, call.groups * channels))
    shape, strides = (tuple(each[n] for n in (0, 3, 1, 2)) for each in (dense.shape, dense.strides))
    x = layout_of(call.dtype, shape, strides)
    pixels, taps = (batch, *window.places(shape)), (*window.size, channels)
    m, n, k = math.prod(pixels), call.group_outputs, math.prod(taps)

    blocking = _blocking(target, call.dtype, m, n, call.groups)
    span = tiles.span_of(target, k, call.groups * blocking.blocks(m, n), blocking.depth)
    if blocking == tiles.blockings(target, call.dtype)[1]:  # after the span, so no sum changes
        blocking = tiles.tuned_or_usual(tuned, blocking, call.groups, m, n)
    splits = ceil_div(k, span)
    result = dtypes.widened(call.dtype) if splits > 1 else call.dtype
    places = (splits, call.groups, ceil_div(m, blocking.rows), ceil_div(n, blocking.columns))
    # Addresses are formed, though not read, as far as whole blocks and the last stages reach.
    beyond = (blocking.stages + 1) * blocking.depth
    rows_beyond = ceil_div(beyond, taps[1] * channels) * window.dilation[0]
    outputs = call.out_channels + blocking.columns
    index_type = windows_plan.index_type(
        x,
        window._replace(after=(window.after[0] + rows_beyond, window.after[1])),
        ((splits, m + blocking.rows, outputs), (0, 0, 0)),
        ((outputs, k + beyond), (0, 0)),
    )
    variant = _Variant(
        call.dtype, result, index_type, blocking, n * result.itemsize % VECTOR_BYTES == 0
    )
    blocks = math.prod(places)
    constants = {
        **_PLACES.constants(places, {}),
        **chiplets.constants(target, blocks),
        **_PIXELS.constants(pixels, {}),
        **_TAPS.constants(taps, {}),
        **windows_plan.geometry(x, window),
        **dict(zip(_SIZES, (m, n, k, span, blocks, call.out_channels), strict=True)),
    }
    per_output = k * call.dtype.itemsize + splits * m * result.itemsize
    launch = Launch(
        _kernel(variant, target),
        (indexing.grid_size(target, blocks), 1, 1),
        constants,
        x.nbytes + call.out_channels * per_output,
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


@functools.lru_cache(maxsize=256)
def _kernel(variant: _Variant, target: Target) -> Kernel:
    element, result, index, blocking, vector_stores = variant
    ctype = C_TYPES[element]
    aliases = {"T": ctype, "Index": index, "Block": f"Blocking<{template_arguments(*blocking)}>"}
    lines = [
        "for_each_block_item(blocks, [&](Index block) {",
        *chiplets.renumber(target, index, "block"),
        *_PLACES.unravel(index, "block"),
        "const Index first = q0 * span, row = q2 * Block::ROWS, column = q3 * Block::COLUMNS;",
        "const Index output = q1 * n + column;",
        "const int rows = lesser<Index>(m - row, Block::ROWS);",
        "const auto tap_of = [=](int step) {",
        "  const Index tap = first + step;",
        *(f"  {line}" for line in _TAPS.unravel(index, "tap")),
        "  const Index down = t0 * down_dilation, across = t1 * across_dilation;",
        "  return Spot<Index>{down, across, down * x_down + across * x_across + t2};",
        "};",
        "Patches<T, Index, Block, decltype(tap_of)> patches{",
        "    x + q1 * t2_size, down_extent, across_extent, t2_size, tap_of};",
        "patches.locate(rows, [&](int line) {",
        "  const Index pixel = row + line;",
        *(f"  {line}" for line in _PIXELS.unravel(index, "pixel")),
        "  const Index down = p1 * down_stride - down_padding;",
        "  const Index across = p2 * across_stride - across_padding;",
        "  return Spot<Index>{down, across, p0 * x_batch + down * x_down + across * x_across};",
        "});",
        f"multiply_block<Block, {template_arguments(vector_stores)}>(",
        "    out + ((q0 * m + row) * pitch + output), pitch, patches,",
        "    Factor<T, Index, false, true>{weight + (output * k + first), k, 1},",
        "    rows, lesser<Index>(n - column, Block::COLUMNS), lesser(k - first, span));",
    ]
    expects: set[Literal["wide_loads", "matrix"]] = {"wide_loads"}
    if tiles.has_instruction(target, element):
        expects.add("matrix")
    return Kernel(
        name=f"conv2d_{ctype}",
        family="nn/convolution.hip",
        params=(
            *parse_params(f"{C_TYPES[result]}* out, const {ctype}* x, const {ctype}* weight"),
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
