"""What the benchmark times. Each function runs unchanged on every library."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rocarray.core.array import ROCArray
from rocarray.functions.matmul import matmul_without_blas
from rocarray.ir import dtypes
from rocarray.tools.bench import (
    attention,
    convolution,
    fft_and_random,
    layers,
    programs,
    rows,
    selecting,
    solvers,
    sorting,
)
from rocarray.tools.bench.programs import matrix_shape
from rocarray.tools.case import Case, Data

FULL_SIZE = 1 << 27


class Workload(NamedTuple):
    #: What `--only` selects, beside the case's name.
    group: str
    case: Case
    #: Floating-point operations, for work that arithmetic limits rather than memory.
    flops: int = 0
    #: Time many calls in a row by the host's clock: the cost of a call, not of its kernel.
    latency: bool = False
    #: The bytes that it must move, if that is not its inputs and results once each.
    nbytes: int | None = None
    #: Also report the memory that a call takes in all.
    shows_memory: bool = False
    #: Capture the call as a graph and time its launches. The peers sit this out.
    replayed: bool = False

    @property
    def name(self) -> str:
        return self.case.name


def _add(xp: Any, a: Any, b: Any) -> Any:
    return a + b


def _hundred_steps(xp: Any, a: Any, b: Any) -> Any:
    for _ in range(50):
        a = a * 0.5 + b
    return a


def _elementwise(size: int) -> Iterator[Workload]:
    height, columns = matrix_shape(size)
    vector, matrix = Data((size,)), Data((height, columns))
    table: list[tuple[str, tuple[Data, ...], Callable[..., Any]]] = [
        ("a + b", (vector, vector), _add),
        ("a * 2.5", (vector,), lambda xp, a: a * 2.5),
        ("exp(a)", (vector,), lambda xp, a: xp.exp(a)),
        ("a + row", (matrix, Data((columns,))), _add),
        ("a + column", (matrix, Data((height, 1))), _add),
        ("a + b, float16", (Data((size,), dtypes.float16),) * 2, _add),
        ("a + b, int8", (Data((size,), dtypes.int8, -100, 100),) * 2, _add),
        ("a + b.T", (matrix, Data((columns, height))), lambda xp, a, b: a + b.T),
    ]
    for name, inputs, function in table:
        yield Workload("elementwise", Case(name, inputs, function))


def _reduction(name: str, label: str, shape: tuple[int, ...], axis: int | None) -> Workload:
    def function(xp: Any, a: Any) -> Any:
        return getattr(xp, name)(a, axis=axis)

    case = Case(f"{name}, {label}", (Data(shape, low=0),), function, tolerance=64)
    return Workload("reductions", case)


def _reductions(size: int) -> Iterator[Workload]:
    for name in ("sum", "max", "argmax", "var"):
        yield _reduction(name, "whole", (size,), None)
        yield _reduction(name, "down columns", matrix_shape(size), 0)
        yield _reduction(name, "down 32 columns", (size // 32, 32), 0)
        yield _reduction(name, "along long rows", matrix_shape(size), 1)
        yield _reduction(name, "along rows of 8", (size // 8, 8), 1)


def product_side(size: int) -> int:
    """The side of the matrices to multiply: 4096 at full size."""
    return max(16, 1 << (size.bit_length() - 4) // 2)


def _own_gemm(xp: Any, a: Any, b: Any) -> Any:
    """Our kernel, against the other libraries' BLAS."""
    return matmul_without_blas(a, b) if isinstance(a, ROCArray) else a @ b


def _products(size: int) -> Iterator[Workload]:
    side = product_side(size)
    for label, function, dtype, tolerance in (
        ("matmul", lambda xp, a, b: a @ b, dtypes.float32, 64),
        ("matmul", lambda xp, a, b: a @ b, dtypes.bfloat16, 1),
        ("own GEMM", _own_gemm, dtypes.float16, 1),
    ):
        inputs = (Data((side, side), dtype, -1, 1),) * 2
        name = f"{label} at {side}, {dtype}"
        case = Case(name, inputs, function, None, tolerance, math.sqrt(side))
        yield Workload("matmul", case, flops=2 * side**3)


def workloads(size: int) -> Iterator[Workload]:
    """Everything, on arrays of `size` elements: a power of two."""
    yield from _elementwise(size)
    yield from _reductions(size)
    yield from _products(size)
    yield from (Workload(*each) for each in fft_and_random.cases(size))
    yield from (Workload(group, case) for group, case in selecting.cases(size))
    yield from (
        Workload(group, case, shows_memory=group == "sorting")
        for group, case in sorting.cases(size)
    )
    yield from (Workload("linalg", *each) for each in solvers.cases(size))
    yield from (Workload("tiny matrices", case) for case in solvers.tiny_cases(size))
    yield from (Workload("norms", case) for case in layers.norms(size))
    yield Workload("paged", decoding := layers.paged_decoding(size))
    in_graph = dataclasses.replace(decoding, name=f"{decoding.name}, as a graph")
    yield Workload("paged", in_graph, replayed=True)
    yield from (Workload("convolution", *each) for each in convolution.cases(size))
    yield from (Workload("attention", *each) for each in attention.cases(size))
    yield Workload("attention", *attention.long_sequence(size), shows_memory=True)
    yield from (Workload("chains", case) for case in programs.chains(size))
    yield from (Workload("rows", case) for case in rows.cases(size))
    yield from (Workload("programs", case, shows_memory=True) for case in programs.cases(size))
    small = (Data((1000,)),) * 2
    yield Workload("latency", Case("a + b, 1000 elements", small, _add), latency=True)
    steps = Case("100 small operations", small, _hundred_steps, tolerance=16, scale=8)
    yield Workload("latency", steps, latency=True)
    replayed = dataclasses.replace(steps, name="100 small operations, as a graph")
    yield Workload("latency", replayed, latency=True, replayed=True)
