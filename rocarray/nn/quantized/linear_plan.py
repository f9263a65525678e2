"""Planning products with a quantized weight: nn/quantized/linear_{tiles,rows,ends}.hip."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, Param, parse_params
from rocarray.ir.target import Target
from rocarray.nn.quantized.coding import SIZES, Coded, Coding
from rocarray.nn.quantized.linear_blocking import Blocking, choose_blocking, has_tiles

_ENDS = "nn/quantized/linear_ends.hip"
_ROWS_AT_ONCE = 4
_OUTLIER_ROWS = 8


class Problem(NamedTuple):
    """`batch` rows of `dtype` times a weight."""

    weight: Coded
    dtype: DType
    batch: int

    @property
    def operand(self) -> DType:
        """What the product's kernel reads x as."""
        return dtypes.int8 if self.weight.coding.integer_product else self.dtype

    @property
    def pitch(self) -> int:
        """The elements in a row of that operand."""
        vector = 16 if self.weight.coding.integer_product else 8
        return ceil_div(self.weight.columns, vector) * vector


class Product(NamedTuple):
    #: Per call: out, partials, x, bias and the weight's parts.
    launch: Launch
    #: How many float32 matrices it writes to `partials`; 0 if it writes `out` itself.
    splits: int


def plan_product(target: Target, problem: Problem, weight_bytes: int) -> Product:
    if has_tiles(target, problem.weight, problem.operand):
        blocking, splits = choose_blocking(target, problem.weight, problem.operand, problem.batch)
        return plan_tiles(target, problem, weight_bytes, blocking, splits)
    weight, (threads, at_once) = problem.weight, rows_blocking(target, problem.batch)
    blocks = weight.bands * ceil_div(problem.batch, at_once)
    kernel = rows_kernel(weight.coding, *_ctypes(problem), threads, at_once)
    return _product(target, problem, weight_bytes, kernel, {"blocks": blocks, "splits": 1})


def rows_blocking(target: Target, count: int) -> tuple[int, int]:
    """The threads in a block of linear_rows.hip, and how many of `count` rows of x it takes."""
    return target.block_threads(256), 1 if count == 1 else _ROWS_AT_ONCE


def plan_tiles(
    target: Target, problem: Problem, weight_bytes: int, blocking: Blocking, most_splits: int
) -> Product:
    weight = problem.weight
    split_chunks = ceil_div(weight.chunks, most_splits * blocking.round) * blocking.round
    splits = ceil_div(weight.chunks, split_chunks)
    blocks = ceil_div(weight.bands, blocking.block_bands) * ceil_div(problem.batch, blocking.rows)
    kernel = tiles_kernel(weight.coding, *_ctypes(problem), target.wave, blocking)
    sizes = {"blocks": blocks * splits, "splits": splits, "split_chunks": split_chunks}
    return _product(target, problem, weight_bytes, kernel, sizes)


def _ctypes(problem: Problem) -> tuple[str, str]:
    """Of x and of the result. An integer product writes partials only."""
    operand = C_TYPES[problem.operand]
    return operand, "f32" if problem.weight.coding.integer_product else operand


def _product(
    target: Target, problem: Problem, weight_bytes: int, kernel: Kernel, sizes: dict[str, int]
) -> Product:
    weight, splits = problem.weight, sizes["splits"]
    if splits == 1 and not weight.coding.integer_product:
        splits = 0
    constants = {**weight.constants(), **sizes, "count": problem.batch, "pitch": problem.pitch}
    row_bytes = problem.pitch * problem.operand.itemsize
    row_bytes += weight.rows * (4 * splits or problem.dtype.itemsize)
    across = grid_size(target, sizes["blocks"])
    # The tile kernel has no registers to spare for a loop over blocks.
    grid = (across, ceil_div(sizes["blocks"], across) if "split_chunks" in sizes else 1, 1)
    return Product(
        Launch(kernel, grid, constants, weight_bytes + problem.batch * row_bytes), splits
    )


@functools.lru_cache(maxsize=256)
def rows_kernel(coding: Coding, operand: str, out: str, threads: int, rows: int) -> Kernel:
    return Kernel(
        name=f"quantized_rows_{coding.name}_{operand}",
        family="nn/quantized/linear_rows.hip",
        params=_product_params(coding, operand, out, "i64 blocks"),
        body=f"{_product_prologue(coding, operand, out)}"
        f"quantized_rows<{threads}, {rows}>(weights, product, blocks);",
        threads=threads,
        declarations=coding.declarations,
        cooperative=threads > 1,
        expects=frozenset({"wide_loads"}),
    )


@functools.lru_cache(maxsize=256)
def tiles_kernel(coding: Coding, operand: str, out: str, wave: int, blocking: Blocking) -> Kernel:
    return Kernel(
        name=f"quantized_{'dots' if blocking.dots else 'tiles'}_{coding.name}_{operand}",
        family="nn/quantized/linear_tiles.hip",
        params=_product_params(coding, operand, out, "i32 blocks, i32 splits, i32 split_chunks"),
        body=f"{_product_prologue(coding, operand, out)}"
        "quantized_tiles<Blocking>(weights, product, blocks, splits, split_chunks);",
        threads=blocking.waves * wave,
        declarations=coding.declarations + blocking.declaration(operand),
        cooperative=True,
        resident_blocks=blocking.resident_blocks,
        expects=frozenset({"wide_loads"} if blocking.dots else {"wide_loads", "matrix"}),
    )


def _product_params(coding: Coding, operand: str, out: str, sizes: str) -> tuple[Param, ...]:
    arrays = parse_params(f"{out}* out, f32* partials, const {operand}* x, const {out}* bias")
    return (*arrays, *coding.pointers, *SIZES, *parse_params(f"i32 count, i32 pitch, {sizes}"))


def _product_prologue(coding: Coding, operand: str, out: str) -> str:
    fields = "out, partials, x, bias, count, pitch"
    return f"{coding.prologue}const LinearOperands<{operand}, {out}> product = {{{fields}}};\n  "


def plan_arrange(target: Target, problem: Problem) -> Launch:
    """Per call: the copy, x, and the order or 0."""
    bits, size = f"u{8 * problem.dtype.itemsize}", problem.batch * problem.pitch
    params = f"{bits}* out, const {bits}* x, const i32* order, i64 size, i32 columns, i32 pitch"
    moved = 2 * size * problem.dtype.itemsize
    return _end(target, problem, "arrange_input", params, size, moved, size=size)


def plan_add_splits(target: Target, problem: Problem, splits: int) -> Launch:
    """Per call: out, partials, and the bias or 0."""
    params = "T* out, const f32* partials, const T* bias, i64 size, i32 rows, i32 splits"
    size = problem.batch * problem.weight.rows
    moved = size * (4 * splits + problem.dtype.itemsize)
    return _end(target, problem, "add_splits", params, size, moved, size=size, splits=splits)


def plan_mark_outliers(target: Target, problem: Problem) -> Launch:
    """Per call: a byte for each column, and x."""
    params, columns = "u8* marks, const T* x, i32 count, i32 columns", problem.weight.columns
    moved = problem.batch * columns * problem.dtype.itemsize
    return _end(target, problem, "mark_outliers", params, columns, moved)


def plan_round_input(target: Target, problem: Problem) -> Launch:
    """Per call: the int8 rows, a float32 for each, columns + 1 int32s, the marks, and x."""
    params = (
        "i8* out, f32* row_steps, i32* listed, const u8* marks, const T* x, i32 count, "
        "i32 columns, i32 pitch"
    )
    moved = problem.batch * problem.pitch * (1 + problem.dtype.itemsize)
    threads = (problem.batch + 1) * target.block_threads(256)
    return _end(target, problem, "round_input", params, threads, moved)


def plan_add_outliers(target: Target, problem: Problem, splits: int) -> Launch:
    """Per call: out, partials, the bias or 0, two of `round_input`'s results, x, and the parts."""
    params = (
        "T* out, const f32* partials, const T* bias, const f32* row_steps, const i32* listed, "
        "const T* x, i32 count, i32 splits"
    )
    rows = problem.weight.rows
    moved = problem.batch * rows * (4 * splits + problem.dtype.itemsize)
    threads = ceil_div(problem.batch, _OUTLIER_ROWS) * rows
    return _end(target, problem, "add_outliers", params, threads, moved, splits=splits)


def _end(
    target: Target, problem: Problem, name: str, params: str, items: int, moved: int, **sizes: int
) -> Launch:
    """A launch of linear_ends.hip with a thread for each item. T in `params` is x's type."""
    threads = target.block_threads(256)
    coding = problem.weight.coding if name == "add_outliers" else None
    kernel = _end_kernel(name, params.replace("T*", f"{C_TYPES[problem.dtype]}*"), threads, coding)
    constants = problem.weight.constants() | {"count": problem.batch, "pitch": problem.pitch}
    grid = (grid_size(target, ceil_div(items, threads)), 1, 1)
    return Launch(kernel, grid, constants | sizes, moved)


@functools.lru_cache(maxsize=64)
def _end_kernel(name: str, declared: str, threads: int, coding: Coding | None) -> Kernel:
    params = parse_params(declared)
    arguments = ", ".join(param.name for param in params)
    body = f"{name}<{threads}>({arguments});"
    if coding:
        body = f"{coding.prologue}{name}<{threads}, {_OUTLIER_ROWS}>(weights, {arguments});"
        params = (*params[:-2], *coding.pointers, *SIZES, *params[-2:])
    return Kernel(
        name=name,
        family=_ENDS,
        params=params,
        body=body,
        threads=threads,
        declarations=coding.declarations if coding else "",
        cooperative=name == "round_input" and threads > 1,
    )
