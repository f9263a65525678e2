"""Launches of array/linalg.hip. Sizes are arguments, so there is one kernel for each dtype."""

from __future__ import annotations

import functools

from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import GRID_CAP, Target

_THREADS = 64
# T is the element type, and R that of its real part.
_PARAMETERS = {
    "addresses": "u64* list, const {T}* stack, i64 count, i64 step",
    "determinants": "{T}* det, {T}* sign, {R}* logarithm, const {T}* lu, const i32* pivots, "
    "i64 count, i32 n",
    "householder": "{T}* a, {T}* q, {T}* tau, "
    "i64 count, i32 m, i32 n, i32 columns, i32 positive, i32 team",
    "jacobi": "{T}* a, {T}* v, {R}* lengths, {R}* values, {T}* scaled_u, {T}* vh, i32* info, "
    "i64 count, i32 m, i32 n, i32 team",
}


@functools.lru_cache(maxsize=64)
def _kernel(name: str, dtype: DType, threads: int) -> Kernel:
    ctype = C_TYPES[dtype]
    params = parse_params(_PARAMETERS[name].format(T=ctype, R=C_TYPES[dtypes.real_of(dtype)]))
    return Kernel(
        f"{name}_{ctype}",
        "array/linalg.hip",
        params,
        f"linalg::{name}<{threads}>({', '.join(param.name for param in params)});",
        threads,
        cooperative=threads > 1 and name in ("householder", "jacobi"),
    )


def _launch(
    target: Target, name: str, dtype: DType, tasks: int, elements: int, **sizes: int
) -> Launch:
    """A launch for matrices that each keep `tasks` threads busy and move `elements`."""
    threads = target.block_threads(_THREADS)
    team = min(threads, 1 << (tasks - 1).bit_length())
    blocks = min(GRID_CAP, -(-sizes["count"] * team // threads))
    nbytes = sizes["count"] * elements * dtype.itemsize
    return Launch(_kernel(name, dtype, threads), (blocks, 1, 1), {**sizes, "team": team}, nbytes)


def plan_addresses(target: Target, count: int, step: int) -> Launch:
    return _launch(target, "addresses", dtypes.uint8, 1, 8, count=count, step=step)


def plan_determinants(target: Target, dtype: DType, count: int, n: int) -> Launch:
    return _launch(target, "determinants", dtype, 1, n, count=count, n=n)


def plan_householder(
    target: Target, dtype: DType, count: int, m: int, n: int, columns: int, positive: bool
) -> Launch:
    sizes = {"count": count, "m": m, "n": n, "columns": columns, "positive": int(positive)}
    return _launch(target, "householder", dtype, max(n, columns), m * (2 * n + columns), **sizes)


def plan_jacobi(target: Target, dtype: DType, count: int, m: int, n: int) -> Launch:
    return _launch(target, "jacobi", dtype, (n + 1) // 2, 2 * m * n, count=count, m=m, n=n)
