"""Products with dense experts, and the gradient of those, on the blocks of our own GEMM."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Literal

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, ceil_div
from rocarray.core import storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import VECTOR_BYTES, Layout, layout_of
from rocarray.ir.target import Target
from rocarray.nn.experts import routing
from rocarray.nn.experts.routing import OPERATION, Choices, Routing
from rocarray.primitives.matmul import tiles
from rocarray.primitives.matmul.tiles import Access, Blocking, template_arguments

#: The rows of one tile of a matrix instruction.
_FEW_ROWS = 16
#: Addresses are formed, though not read, this far past a matrix's edges.
_OVERHANG = 512


def multiply(
    out: ROCArray,
    x: ROCArray,
    bias: ROCArray | None,
    experts: ROCArray,
    faults: ROCArray | None,
    choices: Choices,
    pieces: Iterable[ROCArray],
) -> None:
    """`pieces` are the stack's experts in order, a few at a time, in one arrangement."""
    device, rows, columns = out._device, out.shape[-1], x.shape[-1]
    routes, sums, first = None, out, 0
    for weights in pieces:
        if routes is None:
            access = _access(device.target, weights._layout)
            blocking = _blocking(device.target, x.dtype, choices.busy_rows, columns, access)
            # A result with no columns has no block that would check the experts.
            grouped = choices.busy_rows > 1 or not rows
            plan = Routing(choices, blocking.rows if grouped else None)
            routes = routing.routed(plan, experts, faults)
            x = routing.gathered(routes, x, columns) if grouped else x
            if grouped or bias is not None:
                sums = storage.new_array(OPERATION, device, out.dtype, out.shape)
        facts = (routes.routing, blocking, x._layout.aligned, weights._layout)
        reads = (x, weights, experts, routes.tiles)
        launch(planned(device, _plan_product, *facts), reads, (sums, routes.faults), first)
        first += weights.shape[0]
        del weights, reads  # so that the next piece can have its memory
    if routes is not None and sums is not out:
        routing.scatter(routes, out, sums, bias)


def add_outer_products(out: ROCArray, left: ROCArray, right: ROCArray, experts: ROCArray) -> None:
    """out[e] = the sum of left[pair] * right[pair]^T over the pairs of expert e."""
    choices = Choices(experts.shape[0], experts.shape[1], out.shape[0], False)
    routes = routing.routed(Routing(choices, choices.pairs + 1), experts, None)

    def in_order(x: ROCArray) -> ROCArray:
        own = routes.routing._replace(choices=choices._replace(shares_x=x.ndim == 2))
        return routing.gathered(routes._replace(routing=own), x, x.shape[-1])

    plan = planned(out._device, _plan_outer, routes.routing, out._layout)
    launch(plan, (in_order(left), in_order(right), experts, routes.tiles), (out,))


def _access(target: Target, weights: Layout) -> Access:
    """How a block reads an expert."""
    (stacked, rows, columns), (apart, down, across) = weights.shape, weights.strides
    x = layout_of(weights.dtype, (2, columns))
    turned = (stacked, columns, rows), (apart, across, down)
    return tiles.outline(target, x, layout_of(x.dtype, *turned, weights.aligned), (stacked,)).b


def _in_vectors(target: Target, dtype: DType, length: int, aligned: bool = True) -> bool:
    """Whether dense rows of this length can be read so."""
    operand = Operand((), dtype.itemsize, aligned)
    return indexing.can_vectorize(target, operand, (length,), VECTOR_BYTES // dtype.itemsize)


def _blocking(target: Target, dtype: DType, count: int, length: int, other: Access) -> Blocking:
    """For `count` lines of a dense factor whose rows have `length`, and the other factor."""
    small, large = tiles.blockings(target, dtype)
    # Staging single elements takes too many registers to go with a large or deep block.
    if not (other.vectors and _in_vectors(target, dtype, length)):
        return small
    if count <= _FEW_ROWS:  # memory is the limit, so each step asks for more of the weight
        waves = 1 if target.serial else small.columns // _FEW_ROWS
        return Blocking(_FEW_ROWS, small.columns, 2 * small.depth, 1, waves)
    return large if count > 2 * small.rows else small


def _index_type(shape: tuple[int, int], strides: tuple[int, int]) -> str:
    reach = (shape[0] + _OVERHANG, shape[1] + _OVERHANG)
    return indexing.index_type(reach, [Operand(strides, 0)])


def _plan_product(
    target: Target, routes: Routing, blocking: Blocking, aligned: bool, weights: Layout
) -> Launch:
    """Per call: out, faults, x, weights, experts, tiles, and the first expert's number."""
    (held, rows, columns), (apart, down, across) = weights.shape, weights.strides
    dtype, pairs = weights.dtype, routes.choices.pairs
    factors = Access(False, _in_vectors(target, dtype, columns, aligned)), _access(target, weights)
    index = _index_type((rows, columns), (down, across))
    blocks = routes.tile_count * ceil_div(rows, blocking.columns)
    sizes = {"held": held, "apart": apart, "down": down, "across": across}
    return Launch(
        _kernel(target, "dense_experts", dtype, index, blocking, *factors, _stores(dtype, rows)),
        (indexing.grid_size(target, blocks), 1, 1),
        {**routes.constants(), **sizes, "rows": rows, "columns": columns},
        (min(held, pairs) * rows * columns + pairs * (rows + columns)) * dtype.itemsize,
    )


def _plan_outer(target: Target, routes: Routing, out: Layout) -> Launch:
    """Per call: out, left, right, experts and tiles."""
    (stacked, rows, columns), dtype, pairs = out.shape, out.dtype, routes.choices.pairs
    a, b = (Access(True, _in_vectors(target, dtype, length)) for length in (rows, columns))
    blocking = _blocking(target, dtype, max(min(rows, columns), _FEW_ROWS + 1), rows, b)
    index = _index_type((pairs, width := max(rows, columns)), (width, 1))
    blocks = stacked * blocking.blocks(rows, columns)
    return Launch(
        _kernel(target, "expert_outer", dtype, index, blocking, a, b, _stores(dtype, columns)),
        (indexing.grid_size(target, blocks), 1, 1),
        {**routes.constants(), "rows": rows, "columns": columns},
        out.nbytes + pairs * (rows + columns) * dtype.itemsize,
    )


def _stores(dtype: DType, length: int) -> bool:
    return length * dtype.itemsize % VECTOR_BYTES == 0


@functools.lru_cache(maxsize=256)
def _kernel(
    target: Target,
    name: str,
    dtype: DType,
    index: str,
    blocking: Blocking,
    a: Access,
    b: Access,
    vector_stores: bool,
) -> Kernel:
    ctype, stores = C_TYPES[dtype], template_arguments(vector_stores)
    aliases = {
        "Block": f"Blocking<{template_arguments(*blocking)}>",
        "A": f"Factor<{ctype}, {index}, {template_arguments(*a)}>",
        "B": f"Factor<{ctype}, {index}, {template_arguments(*b)}>",
    }
    if name == "dense_experts":
        arrays = f"{ctype}* out, i64* faults, const {ctype}* x, const {ctype}* weights"
        sizes = f"i32 first, i32 held, i64 apart, {index} down, {index} across, "
        body = (
            f"{routing.ROUTES.format(faults='faults')}dense_experts<Block, {stores}, A>(\n"
            "      out, x, B{weights, down, across}, routes, first, held, apart, rows, columns);"
        )
    else:
        arrays, sizes = f"{ctype}* out, const {ctype}* left, const {ctype}* right", ""
        body = (
            f"{routing.ROUTES.format(faults='nullptr')}"
            f"expert_outer<Block, {stores}, A, B>(out, left, right, routes, rows, columns);"
        )
    expects: set[Literal["wide_loads", "matrix"]] = set()
    if tiles.has_instruction(target, dtype):
        expects.add("matrix")
    if a.vectors or b.vectors:
        expects.add("wide_loads")
    numbers = parse_params(f"{sizes}i32 rows, i32 columns")
    return Kernel(
        name=f"{name}_{ctype}",
        family=routing.FAMILY,
        params=(*parse_params(arrays), *routing.ARRAYS, *numbers, *routing.SIZES),
        body=body,
        threads=target.block_threads(blocking.waves_down * blocking.waves_across * target.wave),
        declarations="".join(f"using {alias} = {text};\n" for alias, text in aliases.items()),
        cooperative=not target.serial,
        expects=frozenset(expects),
    )
