"""Planning array/variates.hip."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rocarray.compiler.indexing import ceil_div, grid_size
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.kernel import Kernel, Launch, parse_params
from rocarray.ir.target import Target

#: Poisson's and the binomial law search from 0 under this mean.
SEARCHED_MEAN = 20
TABLE_WORDS = 357

_FAMILY = "array/variates.hip"
_THREADS = 256
#: Left to itself, NVIDIA's compiler holds every constant in a register.
_RESIDENT_BLOCKS = 3
_PAIRS_A_THREAD = 8
#: A thread takes up to this many elements at a time: one for each bit of its list of failures.
_LONGEST_RUN = 32
#: Runs are as long as leaves this many blocks, with which every GPU is full.
_FULL_GRID = 2048


class Law(NamedTuple):
    """A struct of variates_reals.h or variates_counts.h, and so one kernel.

    Per call: the result, a graph's origin or null, each parameter's array or null, the key, the
    counter, the kind, a bit for each array that has the result's shape, and the numbers.
    """

    name: str
    struct: str
    #: The dtype of a draw. That of counts is int64, which is stored as any integer dtype or bool.
    dtype: DType
    parameters: tuple[DType, ...]
    #: The struct's `Kind`, in its order.
    kinds: tuple[str, ...]


_REAL, _COUNT = dtypes.float64, dtypes.int64
_ELEMENTARY = (
    *("cauchy", "lognormal", "wald", "vonmises", "triangular", "laplace", "logistic", "gumbel"),
    *("pareto", "power", "rayleigh", "weibull"),
)
_LAWS = (
    Law("gamma_ratio", "GammaRatio", _REAL, (_REAL,) * 3, ("beta", "f", "student")),
    Law("poisson", "Poisson", _COUNT, (_REAL,), ("poisson",)),
    Law("binomial", "Binomial", _COUNT, (_COUNT, _REAL), ("binomial",)),
    Law("hypergeometric", "Hypergeometric", _COUNT, (_COUNT,) * 3, ("hypergeometric",)),
    Law("falling", "Falling", _COUNT, (_REAL,), ("geometric", "logseries", "zipf")),
    *(
        Law(f"{name}_{C_TYPES[real]}", f"{name.title()}<{C_TYPES[real]}>", real, (real,) * n, kinds)
        for real in (dtypes.float64, dtypes.float32)
        for name, n, kinds in (("gamma", 2, ("gamma", "log_gamma")), ("elementary", 3, _ELEMENTARY))
    ),
)


@functools.cache
def law_of(kind: str, precision: DType) -> Law:
    """The law that draws `kind`, in `precision` if it can."""
    laws = [law for law in _LAWS if kind in law.kinds]
    return next((law for law in laws if law.dtype == precision), laws[0])


def largest_count(dtype: DType) -> int:
    return 1 if dtype == dtypes.bool_ else min(dtypes.integer_range(dtype)[-1], 2**63 - 1)


def plan_variates(target: Target, law: Law, dtype: DType, size: int) -> Launch:
    """The launch that fills `size` dense elements of `dtype`, at least one."""
    threads = target.block_threads(_THREADS)
    run = min(_LONGEST_RUN, ceil_div(size, threads * _FULL_GRID))
    groups = ceil_div(size, threads * run)
    constants = {"run": run, "groups": groups, "size": size}
    if law.dtype == _COUNT:
        constants |= {"bytes": dtype.itemsize, "most": largest_count(dtype)}
    grid = (grid_size(target, groups), 1, 1)
    return Launch(_kernel(law, threads), grid, constants, size * dtype.itemsize)


@functools.lru_cache(maxsize=64)
def _kernel(law: Law, threads: int) -> Kernel:
    given = list(enumerate(C_TYPES[dtype] for dtype in law.parameters))
    counts = law.dtype == _COUNT
    item = "u8" if counts else C_TYPES[law.dtype]
    params = (
        f"{item}* out, const u64* origin",
        *(f"const {ctype}* array{n}" for n, ctype in given),
        "u64 key, u64 first, u32 kind, u32 varying",
        *(f"{ctype} number{n}" for n, ctype in given),
        "i32 run, i64 groups, i64 size" + ", u32 bytes, i64 most" * counts,
    )
    arguments = (
        "random::Counts{out, bytes, most}" if counts else f"random::Reals<{item}>{{out}}",
        "random::Stream::of(origin, key, first), kind, run, groups, size",
        *(
            f"random::Parameter<{ctype}>{{array{n}, number{n}, varying >> {n} & 1}}"
            for n, ctype in given
        ),
    )
    body = f"random::variates<{threads}, random::{law.struct}>({', '.join(arguments)});"
    name, declared = f"variates_{law.name}", parse_params(", ".join(params))
    return Kernel(name, _FAMILY, declared, body, threads, resident_blocks=_RESIDENT_BLOCKS)


def plan_table(target: Target) -> Launch:
    """Per call: the table of `TABLE_WORDS`, then the four numbers of `tabulate`."""
    threads = target.block_threads(_THREADS)
    grid = (grid_size(target, ceil_div(TABLE_WORDS, threads)), 1, 1)
    next_one = (_tabled_kernel(threads),)
    return Launch(_table_kernel(threads), grid, {}, 8 * TABLE_WORDS, companions=next_one)


@functools.cache
def _table_kernel(threads: int) -> Kernel:
    params = parse_params("u64* table, f64 at_zero, f64 n, f64 fall, f64 odds")
    body = f"random::tabulate<{threads}>(table, at_zero, n, fall, odds);"
    return Kernel("variates_table", _FAMILY, params, body, threads)


def plan_tabled(target: Target, dtype: DType, size: int) -> Launch:
    """Per call: the result, a graph's origin, the table, the key, the counter, start and sign."""
    threads = target.block_threads(_THREADS)
    grid = (grid_size(target, ceil_div(size, 2 * threads * _PAIRS_A_THREAD)), 1, 1)
    constants = {"size": size, "bytes": dtype.itemsize, "most": largest_count(dtype)}
    return Launch(_tabled_kernel(threads), grid, constants, size * dtype.itemsize)


@functools.cache
def _tabled_kernel(threads: int) -> Kernel:
    params = parse_params(
        "u8* out, const u64* origin, const u64* table, u64 key, u64 first, i64 start, i64 sign, "
        "i64 size, u32 bytes, i64 most"
    )
    body = (
        f"random::tabled<{threads}>({{out, bytes, most}}, table, "
        "random::Stream::of(origin, key, first), start, sign, size);"
    )
    return Kernel("variates_tabled", _FAMILY, params, body, threads)
