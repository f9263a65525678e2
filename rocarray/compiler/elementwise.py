"""Planning `results = expression(inputs)`: the arrangement of array/elementwise.hip, and a grid."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rocarray.compiler import indexing, registers
from rocarray.compiler.indexing import Operand, Space, ceil_div
from rocarray.compiler.source import (
    Access,
    SourceBuilder,
    access_of,
    add_pack_loads,
    kernel_name,
    operand_names,
    pack_offset,
    read_pack,
    result_names,
)
from rocarray.ir.expr import POSITION, Expr, operations
from rocarray.ir.kernel import Kernel, Launch, Param
from rocarray.ir.layout import VECTOR_BYTES, Shape, Strides, axis_order, collapse
from rocarray.ir.target import Target

_THREADS = 256
#: The plain cpu's pack: a vector register or two of float32.
_SERIAL_WIDTH = 16
#: Squares along each side of a block's tile, as in map_squares.
_TILE_SIDE = 16
#: Shorter axes than this would leave most of a tile empty.
_MIN_TRANSPOSED = 16
_NOTHING = Space("q", 0)
_FLAT = -1


class _Work(NamedTuple):
    """One elementwise job over its fewest axes. The results are the first operands."""

    target: Target
    expr: Expr
    results: tuple[int, ...]
    index_type: str
    shape: Shape
    operands: list[Operand]

    @property
    def threads(self) -> int:
        return self.target.block_threads(_THREADS)

    @property
    def names(self) -> list[str]:
        return [*result_names(len(self.results)), *operand_names(self.expr)]

    def width(self, serial: int, itemsize: int) -> int:
        """The elements of a pack: 16 bytes of them, if the registers hold that many."""
        if self.target.serial:
            return serial
        return min(VECTOR_BYTES // itemsize, registers.widest_pack(self.expr, self.results))

    def variant(self, width: int) -> _Variant:
        vector_math = self.target.vector_math
        return _Variant(self.expr, self.results, self.index_type, width, self.threads, vector_math)

    def launch(
        self, kernel: Kernel, blocks: int, constants: dict[str, float], *, strides: bool = False
    ) -> Launch:
        # With 32-bit indices, packs need under 2^31 threads. A kernel that `strides` may need more.
        uncapped = self.index_type == "i32" and not self.target.serial and not strides
        grid = (blocks if uncapped else indexing.grid_size(self.target, blocks), 1, 1)
        return Launch(kernel, grid, constants, indexing.moved_bytes(self.shape, self.operands))


class _Variant(NamedTuple):
    """What every arrangement's source depends on."""

    expr: Expr
    results: tuple[int, ...]
    index_type: str
    width: int
    threads: int
    vector_math: frozenset[str]

    def start(self) -> SourceBuilder:
        return SourceBuilder(self.expr, self.index_type, self.width, self.vector_math, self.results)

    def finish(self, builder: SourceBuilder, call: str, *sizes: str, wide: bool = False) -> Kernel:
        return Kernel(
            name=kernel_name(self.expr),
            family="array/elementwise.hip",
            params=(*builder.params(), *(Param(self.index_type, size) for size in sizes)),
            body=f"{call}({builder.instance()}, {', '.join(sizes)});",
            threads=self.threads,
            declarations=builder.text(),
            headers=builder.headers(),
            operations=tuple(operations(self.expr)),
            expects=frozenset(["wide_loads"] if wide else []),
        )

    @property
    def outs(self) -> list[str]:
        return result_names(len(self.results))


def plan_elementwise(
    target: Target, expr: Expr, results: tuple[int, ...], shape: Shape, given: Sequence[Operand]
) -> Launch:
    """The launch for a shape that is not empty. `given` is the results, then the inputs.

    Per call it takes their addresses, then the scalars.
    """
    shape, strides = collapse(shape, [each.strides for each in given], axis_order(given[0].strides))
    operands = [each._replace(strides=new) for each, new in zip(given, strides, strict=True)]
    work = _Work(target, expr, results, indexing.index_type(shape, operands), shape, operands)
    return _plan_squares(work) or _plan_packs(work) or _plan_spread(work)


def general_kernel(
    target: Target, expr: Expr, results: tuple[int, ...], index_type: str, ndim: int
) -> Kernel:
    """The one kernel for all shapes and strides of that many axes. general.py plans for it."""
    width = 8 if any(node.formula.libm in target.vector_math for node in expr) else 1
    threads = target.block_threads(_THREADS)
    variant = _Variant(expr, results, index_type, width, threads, target.vector_math)
    twins = tuple(range(len(results) + len(operand_names(expr))))
    return _spread_kernel(variant, Space("p", ndim), twins, fitted=False)


def _widest(operands: Sequence[Operand]) -> int:
    return max(each.itemsize for each in operands)


def _plan_packs(work: _Work) -> Launch | None:
    target, shape, operands = work.target, work.shape, work.operands
    moving = [each for each in operands if each.strides[-1]]
    width, outs = work.width(_SERIAL_WIDTH, _widest(moving or operands)), len(work.results)
    accesses = tuple(
        access_of(target, each, each.strides[-1], each.strides[:-1], width) for each in operands
    )
    row = shape[-1]
    if set(accesses[:outs]) != {"vector"} or (len(shape) > 1 and row % width and row < 4 * width):
        return None
    space = Space("p", len(shape))
    extents = (*shape[:-1], ceil_div(row, width))
    strides = {name: each.strides for name, each in zip(work.names, operands, strict=True)}
    packs = math.prod(extents)
    constants = space.constants(extents, strides) | {"row_length": row, "packs": packs}
    wide = any(
        access == "vector" and each.itemsize * width >= VECTOR_BYTES
        for access, each in zip(accesses[outs:], operands[outs:], strict=True)
    )
    kernel = _packs_kernel(work.variant(width), space, accesses, wide)
    return work.launch(kernel, ceil_div(packs, work.threads), constants)


@functools.lru_cache(maxsize=4096)
def _packs_kernel(
    variant: _Variant, space: Space, accesses: tuple[Access, ...], wide: bool
) -> Kernel:
    builder = variant.start()
    add_pack_loads(builder, space, _NOTHING, accesses[len(variant.results) :])
    offsets = {out: pack_offset(builder, out, "vector", space, _NOTHING)[0] for out in variant.outs}
    builder.method(
        "void store(Index pack, int count, const Outputs& values)",
        [
            *space.unravel(variant.index_type, "pack"),
            *(
                f"store_run<FULL>({out} + ({at}), count, values.{out});"
                for out, at in offsets.items()
            ),
        ],
        template="bool FULL",
    )
    return variant.finish(builder, f"map_packs<{variant.threads}>", "packs", wide=wide)


def _plan_spread(work: _Work) -> Launch:
    shape, strides = work.shape, [each.strides for each in work.operands]
    size, width = math.prod(shape), work.width(8, max(4, _widest(work.operands)))
    twins = tuple(_FLAT if _is_flat(shape, each) else strides.index(each) for each in strides)
    space = Space("p", len(shape))
    constants = space.constants(shape, dict(zip(work.names, strides, strict=True))) | {"size": size}
    kernel = _spread_kernel(work.variant(width), space, twins, fitted=True)
    return work.launch(kernel, ceil_div(size, work.threads * width), constants)


def _is_flat(shape: Shape, strides: Strides) -> bool:
    """Whether an element's offset is its flat index."""
    return collapse(shape, [strides], range(len(shape)))[1] == [(1,)]


@functools.lru_cache(maxsize=4096)
def _spread_kernel(
    variant: _Variant, space: Space, twins: tuple[int, ...], *, fitted: bool
) -> Kernel:
    """`twins` names the first operand with each one's strides, so a stencil needs one offset."""
    builder = variant.start()
    builder.need_space(space)
    coordinates = space.unravel(variant.index_type, "item")
    names = [*variant.outs, *operand_names(variant.expr)]

    def offset(twin: int) -> str:
        builder.need([] if twin == _FLAT else space.stride_names(names[twin]))
        return "item" if twin == _FLAT else " + ".join(space.terms(names[twin]))

    at = dict(zip(names, map(offset, twins), strict=True))
    loads = [
        f"in.{name}[e] = {at[name] if node.formula == POSITION else f'{name}[{at[name]}]'};"
        for name, node in builder.inputs()
    ]
    stores = [f"{out}[{at[out]}] = values.{out}[e];" for out in variant.outs]
    builder.method("void load_element(Inputs& in, int e, Index item)", [*coordinates, *loads])
    builder.method(
        "void store_element(const Outputs& values, int e, Index item)", [*coordinates, *stores]
    )
    return variant.finish(builder, f"map_spread<{variant.threads}, {str(fitted).lower()}>", "size")


#: The axis that an operand is read along in a square, and how.
_SquareAccess = tuple[Literal["x", "y"], Access]


def _plan_squares(work: _Work) -> Launch | None:
    """The plan for when some input is adjacent along another axis than the result."""
    target, shape, operands = work.target, work.shape, work.operands
    x, outs = len(shape) - 1, len(work.results)
    crosswise = [
        each.strides.index(1)
        for each in operands[outs:]
        if each.itemsize and abs(each.strides[x]) > 1 and 1 in each.strides
    ]
    y = crosswise[0] if crosswise else x
    by_rows = all(each.strides[x] == 1 for each in operands[:outs])
    if y == x or not by_rows or min(shape[x], shape[y]) < _MIN_TRANSPOSED:
        return None

    # A square of every input must fit in registers together: 256 bytes a thread.
    width = work.width(8, max(2, _widest(operands)))
    held = sum(max(each.itemsize, 1) for each in operands[outs:])
    while width > 1 and not target.serial and held * width * width > 256:
        width //= 2

    def access(each: Operand) -> _SquareAccess:
        along = y if each.strides[y] == 1 and abs(each.strides[x]) > 1 else x
        others = each.strides[:along] + each.strides[along + 1 :]
        return "y" if along == y else "x", access_of(
            target, each, each.strides[along], others, width
        )

    batch = [axis for axis in range(x) if axis != y]
    side = _TILE_SIDE * width
    extents = (*(shape[axis] for axis in batch), ceil_div(shape[y], side), ceil_div(shape[x], side))
    space = Space("p", len(extents))
    strides = {
        name: tuple(each.strides[axis] for axis in (*batch, y, x))
        for name, each in zip(work.names, operands, strict=True)
    }
    tiles = math.prod(extents)
    sizes = {"tiles": tiles, "x_size": shape[x], "y_size": shape[y]}
    full = shape[x] % width == 0 and shape[y] % width == 0
    kernel = _squares_kernel(work.variant(width), space, tuple(map(access, operands)), full)
    return work.launch(kernel, tiles, space.constants(extents, strides) | sizes, strides=True)


@functools.lru_cache(maxsize=1024)
def _squares_kernel(
    variant: _Variant, space: Space, accesses: tuple[_SquareAccess, ...], full: bool
) -> Kernel:
    builder = variant.start()
    builder.need_space(space)
    names, outs = [*variant.outs, *operand_names(variant.expr)], len(variant.results)
    for name in names:
        builder.need(space.stride_names(name))
    builder.methods.append(f"  struct Corner {{ Index x, y, {', '.join(names)}; }};\n")
    bases = ", ".join(" + ".join(space.terms(name)[:-2]) or "0" for name in names)
    corner = f"return {{p{space.ndim - 1}, p{space.ndim - 2}, {bases}}};"
    builder.method(
        "Corner corner(Index tile)", [*space.unravel(variant.index_type, "tile"), corner]
    )

    def place(name: str, x: str, y: str) -> str:
        y_stride, x_stride = space.stride_names(name)[-2:]
        return f"corner.{name} + ({x}) * {x_stride} + ({y}) * {y_stride}"

    lines = ["RA_UNROLL for (int i = 0; i < WIDTH; ++i) {"]
    for (name, node), (along, access) in zip(builder.inputs(), accesses[outs:], strict=True):
        y_stride, x_stride = space.stride_names(name)[-2:]
        if along == "x":
            offset = place(name, "x", "y + lesser(i, rows - 1)")
            lines.append(
                f"  in[i].{name} = {read_pack(name, node, access, offset, x_stride, 'columns')};"
            )
        else:
            offset = place(name, "x + lesser(i, columns - 1)", "y")
            column = read_pack(name, node, access, offset, y_stride, "rows")
            lines.append(f"  const auto {name}_column = {column};")
            lines.append(
                f"  RA_UNROLL for (int j = 0; j < WIDTH; ++j) in[j].{name}[i] = {name}_column[j];"
            )
    builder.method(
        "void load_square(Inputs (&in)[WIDTH], Corner corner, Index x, Index y, "
        "int columns, int rows)",
        [*lines, "}"],
        template="bool FULL",
    )
    builder.method(
        "void store_row(Corner corner, Index x, Index y, int columns, const Outputs& values)",
        [
            f"store_run<{'FULL' if access == 'vector' else 'false'}>"
            f"({out} + ({place(out, 'x', 'y')}), columns, values.{out});"
            for out, (_, access) in zip(variant.outs, accesses, strict=False)
        ],
        template="bool FULL",
    )
    call = f"map_squares<{variant.threads}, {str(full).lower()}>"
    return variant.finish(builder, call, "tiles", "x_size", "y_size")
