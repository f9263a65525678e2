"""Launching array/solve.hip, which serves small square matrices with no vendor's solver."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from rocarray.compiler import indexing
from rocarray.compiler.indexing import ceil_div
from rocarray.core import evaluation, storage
from rocarray.core.array import ROCArray
from rocarray.core.launch import launch, planned
from rocarray.core.terms import cast
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.layout import Layout, Shape, broadcast_strides, collapse, layout_of
from rocarray.ir.target import Target

Job: TypeAlias = Literal["solve", "det", "cholesky"]

#: The longest side of a matrix that a thread keeps in registers.
THREAD_SIDES = {dtypes.float32: 8, dtypes.float64: 7, dtypes.complex64: 6, dtypes.complex128: 4}
#: A thread solves for one column after another, so many are left to blocks or to the vendor.
_THREAD_COLUMNS = 16
#: With fewer matrices, blocks are as fast, and their kernel serves every size.
MANY = 256
#: What a block keeps in shared memory, and its most rows.
_TABLE_BYTES, _ROWS = 40 << 10, 64
#: Blocks win by their single launch. With many more, the vendor's batches do.
_MOST_BLOCKS = 2048
#: On the plain cpu, LAPACK wins beyond this much of blocks times n^3.
_MOST_ON_ONE_THREAD = 1 << 20
#: The right-hand sides of one block, if there is room.
_SHARE = 16

_OUTPUTS = {
    "solve": "{T}* out, i32* info",
    "det": "{T}* det, {T}* sign, {R}* logarithm",
    "cholesky": "{T}* out, i32* info",
}
_NUMBERS = {"solve": ["columns"], "det": [], "cholesky": ["transposed"]}


def _by_threads(dtype: DType, count: int, n: int, columns: int) -> bool:
    return n <= THREAD_SIDES[dtype] and columns <= _THREAD_COLUMNS and count >= MANY


def _share(dtype: DType, n: int, columns: int) -> int:
    """Rows have an odd pitch, which spreads a column over the banks of shared memory."""
    return min(columns, _SHARE, _TABLE_BYTES // dtype.itemsize // n - n - 1)


def suits(target: Target, dtype: DType, count: int, n: int, columns: int = 1) -> bool:
    """Whether the kernels serve `count` matrices of side n, with that many right-hand sides."""
    if _by_threads(dtype, count, n, columns):
        return True
    if n > _ROWS or (share := _share(dtype, n, columns)) < 1:
        return False
    blocks = count * ceil_div(columns, share)
    return blocks * n**3 <= _MOST_ON_ONE_THREAD if target.serial else blocks <= _MOST_BLOCKS


def run(
    operation: str,
    job: Job,
    outputs: Sequence[ROCArray | None],
    inputs: Sequence[ROCArray | None],
    dtype: DType,
    batch: Shape,
    transposed: bool = False,
) -> None:
    """Compute in `dtype` from stacks that broadcast to `batch`. None stands for a null pointer."""
    reads = [x if x is None else _readable(operation, x, dtype, batch) for x in inputs]
    writes = [x if x is None else _writable(operation, x) for x in outputs]
    assert reads[0] is not None
    layouts = [None if x is None else x._layout for x in reads]
    launch(planned(reads[0]._device, _plan, job, batch, transposed, *layouts), reads, writes)
    for out, written in zip(outputs, writes, strict=True):
        if out is not None and written is not None and written is not out:
            evaluation.store(operation, out, written)


def _step(x: Layout, batch: Shape) -> int | None:
    """The one stride that leads from matrix to matrix, if there is one."""
    if not batch:
        return 0
    strides = broadcast_strides(x, (*batch, *x.shape[-2:]))
    extents, (steps,) = collapse(batch, [strides], range(len(batch)))
    return steps[0] if len(extents) == 1 else None


def _readable(operation: str, x: ROCArray, dtype: DType, batch: Shape) -> ROCArray:
    if x.dtype == dtype and (len(batch) < 2 or _step(x._layout, batch) is not None):
        return x
    whole = layout_of(dtype, (*batch, *x.shape[-2:]))
    return evaluation.compute_as(operation, x._device, cast(x, dtype), whole)


def _writable(operation: str, out: ROCArray) -> ROCArray:
    if out._layout.contiguous and out.itemsize > 2:
        return out
    return storage.new_array(operation, out._device, dtypes.widened(out.dtype), out.shape)


def _plan(
    target: Target, job: Job, batch: Shape, transposed: bool, a: Layout, b: Layout | None = None
) -> Launch:
    dtype, count, n = a.dtype, math.prod(batch), a.shape[-1]
    columns = 1 if job != "solve" else n if b is None else b.shape[-1]
    share = _share(dtype, n, columns)
    constants = {"count": count, "n": n, "columns": columns, "share": share}
    constants["transposed"] = transposed
    for name, x in (("a", a), ("b", b)):
        strides = (0, 0, 0) if x is None else (_step(x, batch) or 0, *x.strides[-2:])
        constants.update(zip(_stride_names(name), strides, strict=True))
    if _by_threads(dtype, count, n, columns):
        kernel = _kernel(job, dtype, n, target.block_threads(128))
        blocks = ceil_div(count, kernel.threads)
    else:
        kernel = _kernel(job, dtype, None, target.block_threads(256))
        blocks = count * ceil_div(columns, share)
    written = {"solve": n * columns, "det": 1, "cholesky": n * n}[job]
    nbytes = count * (n * n + written * (1 if b is None else 2)) * dtype.itemsize
    return Launch(kernel, (indexing.grid_size(target, blocks), 1, 1), constants, nbytes)


def _stride_names(stack: str) -> list[str]:
    return [f"{stack}_{axis}" for axis in ("step", "down", "across")]


@functools.lru_cache(maxsize=256)
def _kernel(job: Job, dtype: DType, n: int | None, threads: int) -> Kernel:
    """With a thread for each matrix of side n; with a block for each if that is None."""
    ctype, stacks = C_TYPES[dtype], "ab" if job == "solve" else "a"
    outputs = parse_params(_OUTPUTS[job].format(T=ctype, R=C_TYPES[dtypes.real_of(dtype)]))
    numbers = _NUMBERS[job] + ([] if n else ["n", "share"] if job == "solve" else ["n"])
    declared = [
        *(f"const {ctype}* {stack}" for stack in stacks),
        *(f"i64 {name}" for stack in stacks for name in _stride_names(stack)),
        "i64 count",
        *(f"i32 {name}" for name in numbers),
    ]
    arguments = [
        *(param.name for param in outputs),
        *(f"{{{stack}, {', '.join(_stride_names(stack))}}}" for stack in stacks),
        "count",
        *numbers,
    ]
    way, sizes = ("threads", n) if n else ("blocks", f"{_TABLE_BYTES // dtype.itemsize}, {_ROWS}")
    return Kernel(
        name=f"{job}_{n}x{n}_{ctype}" if n else f"{job}_{ctype}",
        family="array/solve.hip",
        params=(*outputs, *parse_params(", ".join(declared))),
        body=f"small::{job}_by_{way}<{threads}, {sizes}>({', '.join(arguments)});",
        threads=threads,
        cooperative=threads > 1 and not n,
    )
