"""Planning nn/attention/forward.hip and nn/attention/backward.hip.

Operands are (batch, heads, length, dim), not empty, and `readable`. Results have `result_like`
their operands, and lse is row-major. The order of each sum depends on the target and the shapes
alone, so results repeat bit for bit.
"""

from __future__ import annotations

import functools
import math
from typing import Literal, NamedTuple

from rocarray.compiler import chiplets, indexing
from rocarray.compiler.indexing import Operand, Space, ceil_div
from rocarray.compiler.source import stored_type
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.layout import (
    VECTOR_BYTES,
    Layout,
    Shape,
    axis_order,
    broadcast_strides,
    dense_strides,
    layout_of,
)
from rocarray.ir.target import GRID_CAP, Target
from rocarray.nn.attention.blocking import (
    Blocking,
    Pass,
    blocking_for,
    uses_matrix_instructions,
)

#: Kernels add and subtract positions as 32-bit integers.
MAX_LENGTH = 1 << 29
#: Up to this many queries take small blocks, and may split the keys.
_FEW_QUERIES = 32
#: Keys are split until there are this many small blocks, enough to fill a large GPU.
_ENOUGH_BLOCKS = 1024
_ENOUGH_SERIAL_BLOCKS = 8
#: The fewest keys that repay a block of their own, and the partial result that comes with it.
_MIN_SPAN = 256
#: Addresses are formed, though not read, this far past the last row and column.
_OVERSHOOT = 512
_JOIN_THREADS = 256

#: A block's place: its batch, head of keys, head within that group, span or slice, and rows.
_PLACES = Space("p", 5)
_AXES = ("batch", "head", "row", "column")


class Problem(NamedTuple):
    q: Layout
    k: Layout
    v: Layout
    mask: Layout | None
    #: Query i sees the keys from i + lower to i + upper.
    lower: int
    upper: int
    caps: bool = False
    sinks: Layout | None = None
    #: Whether the scale is positive, and far from float32's limits.
    has_usual_scale: bool = False


class ForwardPlan(NamedTuple):
    #: Takes the addresses of out, lse, q, k, v, the mask and any sinks; the scale, and any cap.
    attend: Launch
    #: With more than one, `attend` writes a float32 out for each span of the keys, and in place
    #: of lse each span's references and then each span's totals.
    splits: int
    #: Takes the addresses of out, lse, and the spans' out and references.
    join: Launch | None
    out: Layout


class _Variant(NamedTuple):
    """What a kernel's source depends on."""

    which: Pass
    element: DType
    result: DType
    mask: DType | None
    index_type: str
    blocking: Blocking
    caps: bool
    has_sinks: bool
    scales_late: bool


def column_multiple(target: Target, dtype: DType) -> int:
    """What the kernels need a head's size to be a multiple of."""
    return 1 if target.serial else VECTOR_BYTES // dtype.itemsize


def readable(target: Target, x: Layout) -> bool:
    """Whether the kernels can read x where it lies."""
    width = column_multiple(target, x.dtype)
    if x.contiguous and x.aligned and x.shape[3] % width == 0:
        return True
    *outer, step = broadcast_strides(x, x.shape)
    operand = Operand((), x.dtype.itemsize, x.aligned)
    adjacent = step == 1 or x.shape[3] == 1
    return adjacent and indexing.can_vectorize(target, operand, (*outer, x.shape[3]), width)


@functools.lru_cache(maxsize=1024)
def result_like(x: Layout, columns: int) -> Layout:
    """A dense layout with x's rows, in x's order if each of those is a run of memory."""
    shape, strides = (*x.shape[:3], columns), broadcast_strides(x, x.shape)
    long = [axis for axis in axis_order(strides[:3]) if shape[axis] > 1]
    if long == sorted(long) or not all(abs(strides[axis]) > abs(strides[3]) for axis in long):
        return layout_of(x.dtype, shape)
    short = [axis for axis in range(3) if axis not in long]
    return layout_of(x.dtype, shape, dense_strides(shape, [*short, *long, 3]))


def plan_forward(target: Target, problem: Problem) -> ForwardPlan:
    q, k, v = problem[:3]
    (batch, heads, queries, size), keys, columns = q.shape, k.shape[2], v.shape[3]
    which: Pass = "few" if queries <= _FEW_QUERIES else "forward"
    blocking = blocking_for(target, q.dtype, max(size, columns), which)
    slices, down = ceil_div(columns, blocking.head), ceil_div(queries, blocking.rows)

    seen = keys - max(0, problem.lower)
    enough = _ENOUGH_SERIAL_BLOCKS if target.serial else _ENOUGH_BLOCKS
    wanted = min(enough // (batch * heads * slices * down), seen // _MIN_SPAN)
    span = ceil_div(seen, blocking.step * (max(wanted, 1) if which == "few" else 1)) * blocking.step
    splits = ceil_div(seen, span)

    rows = batch * heads * queries
    out = layout_of(q.dtype, (*q.shape[:3], columns)) if splits > 1 else result_like(q, columns)
    written = layout_of(dtypes.float32, out.shape) if splits > 1 else out
    places = (batch, k.shape[1], heads // k.shape[1], splits * slices, down)
    constants = {"span": span, "slices": slices, "split_rows": rows}
    constants["to_totals"] = splits * rows if splits > 1 else 0
    attend = _launch(target, problem, which, blocking, places, {"out": written}, {}, constants)
    if splits == 1:
        return ForwardPlan(attend, 1, None, out)
    return ForwardPlan(attend, splits, plan_join(target, q.dtype, splits, rows, columns), out)


def plan_join(target: Target, dtype: DType, splits: int, rows: int, columns: int) -> Launch:
    kernel = _join_kernel(dtype, target.block_threads(_JOIN_THREADS))
    return Launch(
        kernel,
        (indexing.grid_size(target, ceil_div(rows * columns, kernel.threads)), 1, 1),
        {"splits": splits, "rows": rows, "columns": columns},
        rows * columns * (4 * splits + dtype.itemsize),
    )


def plan_factors(target: Target, problem: Problem) -> Launch:
    """It takes the factors, row-major lse, q, k, v, the mask, the scale and any cap."""
    q, k, v = problem[:3]
    (batch, heads, queries, size), key_heads = q.shape, k.shape[1]
    blocking = blocking_for(target, q.dtype, max(size, v.shape[3]), "factors")
    places = (batch, key_heads, heads // key_heads, 1, ceil_div(queries, blocking.rows))
    launch = _launch(target, problem, "factors", blocking, places, {}, {}, {})
    return launch._replace(nbytes=8 * batch * heads * queries)


def plan_backward(target: Target, problem: Problem, grad_out: Layout) -> tuple[Launch, Launch]:
    """The launch that takes grad_q first, and the one that takes grad_k and grad_v.

    Both go on with rests, grad_out, row-major lse and delta, q, k, v, the mask, the scale and
    any cap. The first writes the rests, a float32 for each query, which only a float mask needs.
    """
    q, k, v = problem[:3]
    (batch, heads, queries, size), (_, key_heads, keys, _) = q.shape, k.shape
    widest = max(size, v.shape[3])

    def launch(which: Pass, members: int, rows: int, columns: int, **of: Layout) -> Launch:
        results = {name: result_like(x, x.shape[3]) for name, x in of.items()}
        blocking = blocking_for(target, q.dtype, widest, which)
        blocks = ceil_div(columns, blocking.head), ceil_div(rows, blocking.rows)
        places = (batch, key_heads, members, *blocks)
        return _launch(target, problem, which, blocking, places, results, {"g": grad_out}, {})

    return (
        launch("queries", heads // key_heads, queries, size, grad_q=q),
        launch("keys", 1, keys, widest, grad_k=k, grad_v=v),
    )


def _launch(
    target: Target,
    problem: Problem,
    which: Pass,
    blocking: Blocking,
    places: Shape,
    results: dict[str, Layout],
    others: dict[str, Layout],
    own_constants: dict[str, int],
) -> Launch:
    q, k, v, mask, lower, upper, caps, sinks, has_usual_scale = problem
    (batch, heads, queries, size), keys = q.shape, k.shape[2]
    layouts = {"q": q, "k": k, "v": v, **others, **({"mask": mask} if mask is not None else {})}
    if has_sinks := sinks is not None and which in ("forward", "few"):
        layouts["sinks"] = sinks
    constants = {
        **_PLACES.constants(places, {}),
        # A head's blocks stay together: under a causal mask, only whole heads are equal work.
        **chiplets.constants(target, math.prod(places), together=math.prod(places[3:])),
        **own_constants,
        "blocks": math.prod(places),
        "group": heads // k.shape[1],
        "query_count": queries,
        "key_count": keys,
        "size": size,
        "value_size": v.shape[3],
        "lower": lower,
        "upper": upper,
    }
    index_types = set()
    for name, layout in (layouts | results).items():
        shape = (batch, heads, queries, keys) if name in ("mask", "sinks") else layout.shape
        strides = broadcast_strides(layout, shape)
        constants.update(
            {f"{name}_{axis}": step for axis, step in zip(_AXES, strides, strict=True)}
        )
        reach = (*shape[:2], shape[2] + _OVERSHOOT, shape[3] + _OVERSHOOT)
        index_types.add(indexing.index_type((1,), [Operand((_span(reach, strides),), 0)]))
    # No result is larger than this; those of split keys are small.
    rows = max(batch * heads * queries, batch * k.shape[1] * keys) + _OVERSHOOT
    index_types.add(indexing.index_type((rows, max(size, v.shape[3])), [Operand((0, 0), 0)]))
    index = "i64" if "i64" in index_types else "i32"

    result = next(iter(results.values()), q).dtype
    mask_dtype = None if mask is None else mask.dtype
    is_plain = not (caps or has_sinks) and (mask is None or mask.dtype == dtypes.bool_)
    late = has_usual_scale and is_plain and which in ("forward", "few")
    variant = _Variant(which, q.dtype, result, mask_dtype, index, blocking, caps, has_sinks, late)
    # A loop over places would keep every argument in a register, so the grid has rows instead.
    grid_rows = ceil_div(math.prod(places), GRID_CAP)
    grid = (ceil_div(math.prod(places), grid_rows), grid_rows, 1)
    written = k.nbytes + v.nbytes if which == "keys" else q.nbytes
    nbytes = written + sum(layout.nbytes for layout in layouts.values())
    return Launch(_kernel(variant, target), grid, constants, nbytes)


def _span(shape: Shape, strides: Shape) -> int:
    return sum(extent * abs(stride) for extent, stride in zip(shape, strides, strict=True))


def _input(name: str, head: str, rows: str, columns: str) -> str:
    corner = f"{name} + (p0 * {name}_batch + {head} * {name}_head)"
    return f"Input<Block>{{{corner}, {name}_row, {rows}, {columns}}}"


def _output(name: str, head: str, rows: str, columns: str, skipped: str = "") -> str:
    corner = f"{name} + ({skipped}p0 * {name}_batch + {head} * {name}_head)"
    return f"{{{corner}, {name}_row, {rows}, {columns}}}"


def _statements(which: Pass, mask: DType | None, caps: bool, has_sinks: bool) -> list[str]:
    """What a block does at its place."""
    masked, adds = mask is not None, mask is not None and mask != dtypes.bool_
    corner = "mask + (p0 * mask_batch + head(n) * mask_head), mask_row, mask_column"
    common = [
        "const auto head = [&](Index n) { return p1 * group + n; };",
        "const auto first_row = [&](Index n) {",
        "  return (p0 * p1_size * group + head(n)) * query_count;",
        "};",
        "const auto sight = [&](Index n) -> Seen {",
        f"  return {{{corner if masked else 'nullptr, 0, 0'},",
        f"          query_count, key_count, lower, upper, {'cap' if caps else 0}}};",
        "};",
        f"const auto keys = {_input('k', 'p1', 'key_count', 'size')};",
        f"const auto values = {_input('v', 'p1', 'key_count', 'value_size')};",
    ]
    # Under a causal mask the last queries and the first keys have the most work, so they go first.
    last_first = "(p4_size - 1 - p4) * Block::ROWS"
    if which in ("forward", "few"):
        skipped = "split * split_rows * value_size + " if which == "few" else ""
        out = _output("out", "head(p2)", "query_count", "value_size", skipped)
        totals = "to_totals ? lse + (row + to_totals) : nullptr" if which == "few" else "nullptr"
        sinks = "split ? nullptr : sinks + head(p2) * sinks_head, sinks_row" if has_sinks else ""
        return [
            *common,
            "const int split = int(p3) / slices, slice = int(p3) % slices;",
            "const Index row = split * split_rows + first_row(p2);",
            f"attend<Block, Out, LATE>({out}, lse + row,",
            f"    {totals}, {_input('q', 'head(p2)', 'query_count', 'size')},",
            f"    keys, values, sight(p2), {{{sinks}}}, scale, {last_first},",
            "    slice * Block::HEAD, split * span, span);",
        ]
    if which == "factors":
        return [
            *common,
            "row_factors<Block>(factors + first_row(p2),",
            f"    {_input('q', 'head(p2)', 'query_count', 'size')},",
            f"    lse + first_row(p2), keys, sight(p2), scale, {last_first});",
        ]
    common += [
        "const auto queries = [&](Index n) -> Queries<Block> {",
        f"  return {{{_input('q', 'head(n)', 'query_count', 'size')},",
        f"          {_input('g', 'head(n)', 'query_count', 'value_size')},",
        "          lse + first_row(n), delta + first_row(n),",
        f"          {'rests + first_row(n)' if adds else 'nullptr'}}};",
        "};",
    ]
    if which == "queries":
        return [
            *common,
            f"query_gradient<Block>({_output('grad_q', 'head(p2)', 'query_count', 'size')},",
            f"    queries(p2), keys, values, sight(p2), scale, {last_first}, p3 * Block::HEAD);",
        ]
    return [
        *common,
        f"key_gradients<Block>({_output('grad_k', 'p1', 'key_count', 'size')},",
        f"    {_output('grad_v', 'p1', 'key_count', 'value_size')},",
        "    keys, values, group, queries, sight, scale, p4 * Block::ROWS, p3 * Block::HEAD);",
    ]


@functools.lru_cache(maxsize=1024)
def _kernel(variant: _Variant, target: Target) -> Kernel:
    which, element, result, mask, index, blocking, caps, has_sinks, late = variant
    ctype, forward = C_TYPES[element], which in ("forward", "few")
    gradients = {"queries": ["grad_q"], "keys": ["grad_k", "grad_v"]}.get(which, [])
    arrays = (*"qkv", *(["g", *gradients] if gradients else ["out"] * forward))
    strides = [f"{name}_{axis}" for name in arrays for axis in _AXES[:3]]
    strides += [f"mask_{axis}" for axis in _AXES] if mask is not None else []
    strides += ["sinks_head", "sinks_row"] if has_sinks else []
    sizes = ["group", "query_count", "key_count", "size", "value_size", "lower", "upper"]
    if forward:
        first = f"{C_TYPES[result]}* out, f32* lse"
        sizes += ["span", "slices"]
        strides += ["split_rows", "to_totals"]
    elif which == "factors":
        first = "f32* factors, const f32* lse"
    else:
        first = ", ".join(f"{ctype}* {name}" for name in gradients)
        first += f", f32* rests, const {ctype}* g, const f32* lse, const f32* delta"
    inputs = f"const {ctype}* q, const {ctype}* k, const {ctype}* v, const Mask* mask"
    inputs += ", const f32* sinks" * has_sinks + ", f32 scale" + ", f32 cap" * caps
    aliases = {
        "Index": index,
        "Out": C_TYPES[result],
        "Mask": stored_type(mask) if mask is not None else "NoMask",
        "Seen": f"Sight<Mask, Index, {str(caps).lower()}>",
        "Block": f"attention::Blocking<{ctype}, Index, {', '.join(map(str, blocking)).lower()}>",
    }
    lines = [
        "Index block = Index(blockIdx.y) * gridDim.x + blockIdx.x;",
        "if (block >= blocks) return;",
        *chiplets.renumber(target, index, "block"),
        *_PLACES.unravel(index, "block"),
        *_statements(which, mask, caps, has_sinks),
    ]
    expects: set[Literal["wide_loads", "matrix"]] = {"wide_loads"}
    if uses_matrix_instructions(target, element):
        expects.add("matrix")
    return Kernel(
        name=f"attention_{ctype}" if forward else f"attention_backward_{which}_{ctype}",
        family="nn/attention/forward.hip" if forward else "nn/attention/backward.hip",
        params=(
            *parse_params(f"{first}, {inputs}"),
            *(Param("i32", name) for name in sizes),
            *(Param(index, name) for name in ("blocks", *strides)),
            *_PLACES.params(index),
            *chiplets.params(target, index),
        ),
        body="\n  ".join(lines),
        threads=target.block_threads(blocking.waves * target.wave),
        declarations=f"using namespace attention;\nconstexpr bool LATE = {late:d};\n"
        + "".join(f"using {name} = {text};\n" for name, text in aliases.items()),
        cooperative=not target.serial,
        expects=frozenset(expects),
    )


@functools.lru_cache(maxsize=16)
def _join_kernel(dtype: DType, threads: int) -> Kernel:
    ctype = C_TYPES[dtype]
    return Kernel(
        name=f"attention_join_{ctype}",
        family="nn/attention/forward.hip",
        params=parse_params(
            f"{ctype}* out, f32* lse, const f32* parts, const f32* references, "
            "i32 splits, i32 rows, i32 columns"
        ),
        body=(
            f"attention::join_spans<{threads}>(out, lse, parts, references, splits, rows, columns);"
        ),
        threads=threads,
    )
