"""A matrix in compressed rows, times a dense one."""

from __future__ import annotations

import functools
from typing import Any

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import Plan, launch, once
from rocarray.core.primitive import Primitive
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, layout_of
from rocarray.ir.target import Target
from rocarray.runtime.device import Device

_FAMILY, _THREADS = "scipy/sparse.hip", 256
#: The entries and row ends that one thread walks, or that one block shares.
_THREAD_TILE, _BLOCK_TILE = 256, 1024


def tile_length(target: Target, columns: int) -> int:
    return _THREAD_TILE if columns > 1 or target.serial else _BLOCK_TILE


def _result(values: Layout, x: Layout | None, indptr: Layout, *_: Any) -> Layout:
    return layout_of((x or values).dtype, (indptr.size - 1, *(x.shape[1:] if x else ())))


def _lower(out: ROCArray, values: ROCArray, x: ROCArray | None, *pattern: Any) -> None:
    if not out.size:
        return
    (indptr, indices, starts, _), device = pattern, out._device
    tiles, columns = starts.size - 1, out.size // len(out)
    given = [
        each if each is None else evaluation.contiguous("matmul", each) for each in (values, x)
    ]
    sizes = (len(out), values.size, tiles, columns)
    plan = once(device, _prepare, out.dtype, values.dtype, indptr.dtype, *sizes)
    carries = storage.new_array("matmul", device, out.dtype, (tiles * columns,))
    launch(plan, (*given, indptr, indices, starts), (out, carries))


#: `bind(SPARSE_PRODUCT, [values, x, indptr, indices, starts], pattern)`. x is a vector or a matrix
#: in the result's dtype, or None for the rows' sums. The indices are good. `starts` holds the row
#: in which each tile of `tile_length` begins, and then the number of rows.
SPARSE_PRODUCT = Primitive("matmul", _result, _lower)


def _prepare(device: Device, dtype: DType, value: DType, index: DType, *sizes: int) -> Plan:
    (rows, count, tiles, columns), target = sizes, device.target
    length, threads = tile_length(target, columns), target.block_threads(_THREADS)
    names = (C_TYPES[dtype], C_TYPES[value], C_TYPES[index])
    spread = (grid_size(target, ceil_div(tiles * columns, threads)), 1, 1)
    shared = {"rows": rows, "tiles": tiles, "columns": columns}
    moved = count * (value.itemsize + index.itemsize) + rows * (
        index.itemsize + 2 * columns * dtype.itemsize
    )
    grid = spread if length == _THREAD_TILE else (grid_size(target, tiles), 1, 1)
    multiply, finish = device.prepare_all(
        Launch(_multiplying(*names, threads, length), grid, {**shared, "count": count}, moved),
        Launch(_finishing(names[0], names[2], threads), spread, {**shared, "length": length}, 0),
    )

    def plan(out: int, carries: int, values: int, x: int, *pattern: int) -> None:
        multiply(out, carries, values, x, *pattern)
        if tiles > 1:
            finish(out, carries, pattern[0], pattern[2])

    return plan


@functools.lru_cache(maxsize=64)
def _multiplying(dtype: str, value: str, index: str, threads: int, length: int) -> Kernel:
    params = parse_params(
        f"{dtype}* out, {dtype}* carries, const {value}* values, const {dtype}* x, "
        f"const {index}* indptr, const {index}* indices, const i64* starts, i64 rows, i64 count, "
        "i64 tiles, i64 columns"
    )
    by_blocks = length == _BLOCK_TILE
    how = "by_blocks" if by_blocks else "by_threads"
    names = ", ".join(param.name for param in (params[:-1] if by_blocks else params))
    body = f"sparse::{how}<{threads}, {length}>({names});"
    return Kernel(f"sparse_{how}_{dtype}", _FAMILY, params, body, threads, cooperative=by_blocks)


@functools.lru_cache(maxsize=64)
def _finishing(dtype: str, index: str, threads: int) -> Kernel:
    params = parse_params(
        f"{dtype}* out, const {dtype}* carries, const {index}* indptr, const i64* starts, "
        "i64 rows, i64 tiles, i64 columns, i64 length"
    )
    body = f"sparse::add_carries<{threads}>({', '.join(param.name for param in params)});"
    return Kernel(f"sparse_carries_{dtype}", _FAMILY, params, body, threads)
