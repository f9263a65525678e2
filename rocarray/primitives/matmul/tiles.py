"""Planning our own matrix product, array/matmul.hip, for operands of any strides.

The order of each sum depends on the target and the layouts alone, so results repeat bit for bit.
"""

from __future__ import annotations

import functools
import math
from typing import Literal, NamedTuple

from rocarray.compiler import chiplets, indexing
from rocarray.compiler.indexing import Operand, Space, ceil_div
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import VECTOR_BYTES, Layout, Shape, Strides, broadcast_strides, collapse
from rocarray.ir.target import Target

#: With fewer blocks than this, much of a large GPU would idle.
ENOUGH_BLOCKS = 128
#: The least k that repays a block of its own, and the partial result that comes with it.
_MIN_SPAN = 512
#: The most k in one sum. Counts of booleans stay exact, and float32 sums keep growing.
_MAX_SPAN = 1 << 16
#: Blocks go down this many rows of blocks before the next column, to share operands in the cache.
_BAND = 8
#: A reduction is faster than blocks of which less than this share lies inside the result.
_MIN_FILL = 1 / 8
_MIN_FILL_WITH_INSTRUCTION = 1 / 32

#: A block's place: its matrix, span of k, band, column, and row within the band.
_PLACES = Space("q", 5)


class Blocking(NamedTuple):
    """The arguments of the kernel's struct of this name."""

    rows: int
    columns: int
    depth: int
    waves_down: int
    waves_across: int
    stages: int = 2
    read_ahead: bool = False

    def blocks(self, m: int, n: int) -> int:
        return ceil_div(m, self.rows) * ceil_div(n, self.columns)


class TiledPlan(NamedTuple):
    """Per call, `launch` takes the addresses of its result, a and b."""

    launch: Launch
    #: If k is split, the launch makes partial products of this shape, to be summed over axis 1.
    partial_shape: Shape | None


class _Factor(NamedTuple):
    """A stack of matrices as lines along k: the rows of a, or the columns of b."""

    lines: int
    line_stride: int
    k_stride: int
    batch_strides: Strides
    aligned: bool


class Access(NamedTuple):
    """The flags of the kernel's `Factor`."""

    transposed: bool
    vectors: bool


class Outline(NamedTuple):
    """A product as the kernel sees it."""

    #: The number of matrices, m, n and k.
    sizes: tuple[int, int, int, int]
    a: Access
    b: Access

    @property
    def kernel(self) -> str:
        """How it reads its operands, in words."""
        a, b = "a.T" if self.a.transposed else "a", "b" if self.b.transposed else "b.T"
        ragged = [name for name, each in (("a", self.a), ("b", self.b)) if not each.vectors]
        return f"{a} @ {b}" + (f" with ragged {' and '.join(ragged)}" if ragged else "")


class _Variant(NamedTuple):
    """What a kernel's source depends on."""

    element: DType
    result: DType
    index_type: str
    batch: Space
    blocking: Blocking
    a: Access
    b: Access
    vector_stores: bool


@functools.lru_cache(maxsize=1024)
def suits_tiles(target: Target, dtype: DType, a: Layout, b: Layout, batch: Shape) -> bool:
    """Whether the kernel beats a reduction, which wastes nothing on thin or tiny matrices."""
    _, left, right = _factors(a, b, batch)
    m, n = left.lines, right.lines
    element = _element(dtype)
    small, _ = blockings(target, element)
    fill = m * n / (small.blocks(m, n) * small.rows * small.columns)
    is_fast = has_instruction(target, element) and element.itemsize < 4
    least = _MIN_FILL_WITH_INSTRUCTION if is_fast else _MIN_FILL
    return min(m, n) > 1 and fill >= least


def outline(target: Target, a: Layout, b: Layout, batch: Shape) -> Outline:
    extents, left, right = _factors(a, b, batch)
    k = a.shape[-1]
    accesses = (_access(target, factor, k, a.itemsize) for factor in (left, right))
    return Outline((math.prod(extents), left.lines, right.lines, k), *accesses)


def tuned_or_usual(tuned: Blocking | None, usual: Blocking, count: int, m: int, n: int) -> Blocking:
    """For `count` results of m x n. A tuned shape must fill the GPU, and waste little more."""
    if tuned is None or count * tuned.blocks(m, n) < 2 * ENOUGH_BLOCKS:
        return usual
    area, usual_area = (x.blocks(m, n) * x.rows * x.columns for x in (tuned, usual))
    return tuned if 16 * area <= 17 * usual_area else usual


def plan_tiled(
    target: Target, a: Layout, b: Layout, batch: Shape, tuned: Blocking | None = None
) -> TiledPlan:
    """The launch for operands of one dtype, not empty, whose batch axes broadcast to `batch`."""
    extents, left, right = _factors(a, b, batch)
    matrices, m, n, k = math.prod(extents), left.lines, right.lines, a.shape[-1]
    element = _element(a.dtype)
    accesses = [_access(target, factor, k, element.itemsize) for factor in (left, right)]

    blocking, large = blockings(target, element)
    # Staging single elements takes too many registers to go with a large block's sums.
    if (
        (target.serial or all(access.vectors for access in accesses))
        and min(m, n) > blocking.rows
        and (target.serial or matrices * large.blocks(m, n) >= ENOUGH_BLOCKS)
    ):
        blocking = large
    span = span_of(target, k, matrices * blocking.blocks(m, n), blocking.depth)
    if blocking is large:  # after the span, so that it changes no sum
        blocking = tuned_or_usual(tuned, large, matrices, m, n)
    splits = ceil_div(k, span)
    result = dtypes.bool_ if a.dtype == dtypes.bool_ else element
    result = dtypes.widened(result) if splits > 1 else result

    down, across = ceil_div(m, blocking.rows), ceil_div(n, blocking.columns)
    bands = ceil_div(down, _BAND)
    places = (matrices, splits, bands, across, ceil_div(down, bands))
    # Addresses are formed, though not read, as far as whole blocks reach.
    rows, columns = (down + bands) * blocking.rows, across * blocking.columns
    depth = k + (blocking.stages + 1) * blocking.depth
    index_types = {
        indexing.index_type((matrices, splits, rows, columns), [Operand((0,) * 4, 0)]),
        _index_type(extents, left, rows, depth),
        _index_type(extents, right, columns, depth),
    }
    variant = _Variant(
        element,
        result,
        "i64" if "i64" in index_types else "i32",
        Space("p", len(extents)),
        blocking,
        accesses[0],
        accesses[1],
        n * result.itemsize % VECTOR_BYTES == 0,
    )
    constants = {
        **_PLACES.constants(places, {}),
        **chiplets.constants(target, math.prod(places)),
        **variant.batch.constants(extents, {"a": left.batch_strides, "b": right.batch_strides}),
        "a_line": left.line_stride,
        "a_k": left.k_stride,
        "b_line": right.line_stride,
        "b_k": right.k_stride,
        "m": m,
        "n": n,
        "k": k,
        "span": span,
        "blocks": math.prod(places),
    }
    launch = Launch(
        _kernel(variant, target),
        (indexing.grid_size(target, math.prod(places)), 1, 1),
        constants,
        a.nbytes + b.nbytes + matrices * splits * m * n * result.itemsize,
    )
    return TiledPlan(launch, (matrices, splits, m * n) if splits > 1 else None)


def _element(dtype: DType) -> DType:
    """The tile's type. Wrapping products have the same bits whether they are signed or not."""
    if dtypes.kind(dtype) in "bu":
        return dtypes.as_dtype("matmul", f"i{dtype.itemsize}")
    return dtype


def has_instruction(target: Target, element: DType) -> bool:
    """Whether tiles of `element` use a matrix or dot-product instruction."""
    if target.matrix == "fma" or (target.matrix == "dot" and dtypes.is_bfloat16(element)):
        return False
    if element == dtypes.float32:
        return target.matrix.startswith("cdna")
    return dtypes.is_half(element) or element == dtypes.int8


def blockings(target: Target, element: DType) -> tuple[Blocking, Blocking]:
    """The blocking that serves every product, and the faster one for large products."""
    if target.serial:
        return Blocking(32, 32, 32, 1, 1), Blocking(96, 96, 64, 1, 1)
    depth, waves = 64 // element.itemsize, 256 // target.wave
    small_depth = min(depth, 32)
    if target.matrix != "dot" and has_instruction(target, element):
        if target.matrix == "mma_sync":
            small = Blocking(64, 64, small_depth, 2, 2, stages=3, read_ahead=True)
        else:
            # On an Instinct, one step of a tile takes all of this depth. Wide shares need the
            # fewest reads of a row-major b.
            small = Blocking(64, 64, depth, waves // 2, 2)
        return small, small._replace(rows=128, columns=128, depth=depth)
    # A lane has one row and several columns of each tile, so tall shares need the fewest loads.
    small = Blocking(64, 64, small_depth, waves // 4, 4)
    registers = ceil_div(element.itemsize, 4)
    if target.vendor == "amd" and dtypes.kind(element) == "i":
        registers *= 2  # its integer multiply-add has a result of twice the width
    if registers == 1:
        return small, Blocking(128, 128, depth, 1, waves)
    return small, small._replace(rows=128) if registers == 2 else small


def _factors(a: Layout, b: Layout, batch: Shape) -> tuple[Shape, _Factor, _Factor]:
    """The fewest batch axes, and the operands over them.

    Many matrices times one are one tall matrix times it, if their rows are evenly spaced.
    """
    (m, k), n = a.shape[-2:], b.shape[-1]
    *a_rows, a_k = broadcast_strides(a, (*batch, m, k))
    *b_batch, b_k, b_line = broadcast_strides(b, (*batch, k, n))
    extents, (a_steps, b_steps) = collapse(
        (*batch, m), [tuple(a_rows), (*b_batch, 0)], range(len(batch) + 1)
    )
    if b_steps[-1]:  # a single row, whose axis was dropped
        extents, a_steps, b_steps = (*extents, 1), (*a_steps, 0), (*b_steps, 0)
    stacks, (a_batch_steps, b_batch_steps) = indexing.padded(
        extents[:-1], [a_steps[:-1], b_steps[:-1]], 1
    )
    return (
        stacks,
        _Factor(extents[-1], a_steps[-1], a_k, a_batch_steps, a.aligned),
        _Factor(n, b_line, b_k, b_batch_steps, b.aligned),
    )


def _access(target: Target, factor: _Factor, k: int, itemsize: int) -> Access:
    along, across = abs(factor.k_stride), abs(factor.line_stride)
    transposed = across != 0 and (along == 0 or across < along)
    if transposed:
        length, step, pitch = factor.lines, factor.line_stride, factor.k_stride
    else:
        length, step, pitch = k, factor.k_stride, factor.line_stride
    operand = Operand((), itemsize, factor.aligned)
    multiples = (length, pitch, *factor.batch_strides)
    width = VECTOR_BYTES // itemsize
    return Access(
        transposed, step == 1 and indexing.can_vectorize(target, operand, multiples, width)
    )


def span_of(target: Target, k: int, blocks: int, depth: int) -> int:
    """How much of k one block sums: all, unless that leaves too few blocks or too long a sum."""
    for_speed = 1 if target.serial else min(2 * ENOUGH_BLOCKS // blocks, k // _MIN_SPAN)
    splits = max(for_speed, ceil_div(k, _MAX_SPAN))
    return ceil_div(k, splits * depth) * depth


def _index_type(extents: Shape, factor: _Factor, lines: int, depth: int) -> str:
    strides = (*factor.batch_strides, factor.line_stride, factor.k_stride)
    return indexing.index_type((*extents, lines, depth), [Operand(strides, 0)])


def template_arguments(*values: int) -> str:
    """Numbers and flags as C++ spells them."""
    return ", ".join(str(value).lower() for value in values)


@functools.lru_cache(maxsize=1024)
def _kernel(variant: _Variant, target: Target) -> Kernel:
    element, result, index, batch, blocking, a, b, vector_stores = variant
    ctype = C_TYPES[element]
    sizes = ("m", "n", "k", "span", "blocks", "a_line", "a_k", "b_line", "b_k")
    numbers = [*sizes, *batch.stride_names("a"), *batch.stride_names("b")]
    aliases = {
        "Index": index,
        "Block": f"Blocking<{template_arguments(*blocking)}>",
        "A": f"Factor<{ctype}, Index, {template_arguments(*a)}>",
        "B": f"Factor<{ctype}, Index, {template_arguments(*b)}>",
    }
    lines = [
        *chiplets.renumber(target, index, "block"),
        *_PLACES.unravel(index, "block"),
        *batch.unravel(index, "q0"),
        "const Index row = (q2 * q4_size + q4) * Block::ROWS;",
        "const Index column = q3 * Block::COLUMNS;",
        "const Index first = q1 * span;",
        "if (row >= m) return;",
        f"const Index a_offset = {' + '.join(batch.terms('a'))} + row * a_line + first * a_k;",
        f"const Index b_offset = {' + '.join(batch.terms('b'))} + column * b_line + first * b_k;",
        f"multiply_block<Block, {template_arguments(vector_stores)}>(",
        "    out + (((q0 * q1_size + q1) * m + row) * n + column), n,",
        "    A{a + a_offset, a_line, a_k}, B{b + b_offset, b_line, b_k},",
        "    lesser<Index>(m - row, Block::ROWS), lesser<Index>(n - column, Block::COLUMNS),",
        "    lesser(k - first, span));",
    ]
    expects: set[Literal["wide_loads", "matrix"]] = set()
    if has_instruction(target, element):
        expects.add("matrix")
    if a.vectors or b.vectors:
        expects.add("wide_loads")
    return Kernel(
        name=f"gemm_{C_TYPES[result] if result == dtypes.bool_ else ctype}",
        family="array/matmul.hip",
        params=(
            *parse_params(f"{C_TYPES[result]}* out, const {ctype}* a, const {ctype}* b"),
            *(Param(index, name) for name in numbers),
            *_PLACES.params(index),
            *batch.params(index),
            *chiplets.params(target, index),
        ),
        body="\n    ".join(["for_each_block_item(blocks, [&](Index block) {", *lines]) + "\n  });",
        threads=target.block_threads(blocking.waves_down * blocking.waves_across * target.wave),
        declarations="".join(f"using {name} = {text};\n" for name, text in aliases.items()),
        cooperative=not target.serial,
        expects=frozenset(expects),
    )
