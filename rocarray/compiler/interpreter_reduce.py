"""Reducing a stored array without compiling for it, by array/interpreter_reduce.hip."""

from __future__ import annotations

import dataclasses
import functools
import math
import struct
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rocarray.compiler import indexing, reduce
from rocarray.compiler.indexing import Operand, ceil_div
from rocarray.compiler.machine import (
    COMMON,
    Instruction,
    InstructionSet,
    axis_fields,
    machine_kernel,
)
from rocarray.compiler.reduce import Order, ReducePlan, Reducer
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType, bool_, float32, float64, int32, int64, uint8
from rocarray.ir.kernel import Kernel, Launch
from rocarray.ir.layout import Shape, Strides, collapse
from rocarray.ir.target import GRID_CAP, Target

# These follow interpreter_reduce.hip.
_ROWS, _COLUMNS, _SPLITS = range(3)
_FIRST_CALL = struct.Struct("=3Qd")
#: The second launch has no use for x.
_MERGE_CALL = struct.Struct("=Q8xQd")

_PROGRAM_BYTES = 256
# The structs of reducers.h.
_EXTREMES, _PLACES = ("Max", "Min"), ("ArgMax", "ArgMin")
_AVERAGES = ("Mean", "Variance", "Deviation")
#: Those that differ from another only in their `result`.
_BASES = {"Mean": "Sum", "Deviation": "Variance"}
_COMMON = {
    bool_: _EXTREMES,
    int32: _EXTREMES,
    int64: (*_EXTREMES, *_PLACES, "Sum"),
    **dict.fromkeys((float32, float64), (*_EXTREMES, *_PLACES, "Sum", *_AVERAGES)),
}


@dataclasses.dataclass(frozen=True, eq=False)
class ReducerSet:
    """What one kernel can compute."""

    #: The number of each struct and accumulator.
    numbers: dict[tuple[str, DType], int]
    #: The conversions of elements to accumulators, and of answers to results.
    casts: InstructionSet

    @property
    def state_words(self) -> int:
        """Room for a variance: a mean and two real numbers."""
        return self.casts.value_bytes // 8 + 2


def _reducer_set(
    name: str, structs: Mapping[DType, Iterable[str]], pairs: Iterable[tuple[DType, DType]]
) -> ReducerSet:
    casts = [Instruction.cast(*pair) for pair in pairs]
    casts += [_from_stored(bool_, accumulator) for accumulator in structs]
    members = [(each, accumulator) for accumulator, names in structs.items() for each in names]
    numbers = {each: number for number, each in enumerate(members)}
    return ReducerSet(numbers, InstructionSet.of(name, [(each, None) for each in casts]))


@functools.cache
def _common() -> ReducerSet:
    pairs = [(x, x) for x in _COMMON] + [(x, bool_) for x in _COMMON]
    pairs += [(x, to) for x in (uint8, int32, int64, float32) for to in (int64, float64)]
    return _reducer_set(COMMON, _COMMON, pairs)


@functools.cache
def _of_accumulator(own: DType) -> ReducerSet:
    kind, real = dtypes.kind(own), dtypes.real_of(own)
    structs = [*_EXTREMES, *_PLACES, *(() if kind == "b" else ("Sum", "Product"))]
    structs += _AVERAGES if kind in "fc" else ()
    others = [each for each in dtypes.NUMPY_OWN if each.itemsize <= max(8, own.itemsize)]
    pairs = [(int32, int64), (real, real), *((x, own) for x in others), *((own, x) for x in others)]
    return _reducer_set(C_TYPES[own], {own: structs}, pairs)


def _from_stored(source: DType, result: DType) -> Instruction:
    if source == bool_:  # any byte but 0 is true
        return Instruction("x1 != 0", False, None, result, (uint8,))
    return Instruction.cast(source, result)


class _Choice(NamedTuple):
    reducers: ReducerSet
    #: From REDUCER to OUT_CAST.
    fields: tuple[int, ...]


@functools.lru_cache(maxsize=1024)
def choose(reducer: Reducer, dtype: DType) -> _Choice | None:
    """None if no set has the reducer for elements of `dtype`."""
    answer = accumulator = reducer.accumulator
    if reducer.finds_place:
        answer = int32
    elif reducer.struct in ("Variance", "Deviation"):
        answer = dtypes.real_of(accumulator)
    for reducers in (_common(), _of_accumulator(accumulator)):
        number, casts = reducers.numbers.get((reducer.struct, accumulator)), reducers.casts.opcodes
        before = casts.get(_from_stored(dtype, accumulator))
        after = casts.get(Instruction.cast(answer, reducer.result))
        if number is not None and before is not None and after is not None:
            sizes = dtype.itemsize, reducer.result.itemsize
            return _Choice(reducers, (number, sizes[0], before, sizes[1], after))
    return None


def plan(
    target: Target,
    reducer: Reducer,
    dtype: DType,
    shape: Shape,
    order: Order,
    strides: Strides,
    out: Strides,
) -> ReducePlan | None:
    """As `reduce.plan_reduction`, for one array of `dtype` with these strides.

    None if no set has the reducer, or with too many axes or results, or 64-bit offsets.
    """
    choice = choose(reducer, dtype)
    operands = [Operand(strides, dtype.itemsize), Operand(out, reducer.result.itemsize)]
    if choice is None or indexing.index_type(shape, operands) != "i32":
        return None
    places = reduce.row_major_over(shape, order.reduced) if reducer.finds_place else strides
    kept = collapse(shape, [strides, out], order.kept)
    reduced = collapse(shape, [strides, places], order.reduced)
    axes = [len(kept[0]), len(reduced[0]), *axis_fields(*kept), *axis_fields(*reduced)]
    results, count = math.prod(kept[0]), math.prod(reduced[0])
    kernel = kernel_of(target, choice.reducers)

    def launch(call: struct.Struct, sharing: tuple[int, ...], splits: int, nbytes: int) -> Launch:
        arrangement, steps, span, lanes, *packs = sharing
        fields = [*choice.fields, arrangement, results, steps, span, lanes.bit_length() - 1]
        fields += packs + axes
        packed = bytes(call.size) + struct.pack(f"={len(fields)}i", *fields)
        blocks = indexing.grid_size(target, ceil_div(results * lanes, kernel.threads))
        arguments = call, packed.ljust(_PROGRAM_BYTES, b"\0")
        return Launch(kernel, (blocks, splits, 1), {}, nbytes, arguments)

    lanes, _, splits, span = order.split
    if order.by_columns:
        sharing = _COLUMNS, count, span, lanes, 1, 1
    else:
        row, width = max(1, order.row), order.width
        sharing = _ROWS, count // row * ceil_div(row, width), span, lanes, row, width
    first = launch(_FIRST_CALL, sharing, splits, indexing.moved_bytes(shape, operands))
    if len(first.prepack()[1]) > _PROGRAM_BYTES or results > GRID_CAP:
        return None
    if splits == 1:
        return ReducePlan(first, None, 0)
    scratch = 8 * choice.reducers.state_words * results * splits
    sharing = _SPLITS, splits, splits, reduce.merging_lanes(kernel.threads, splits), 1, 1
    return ReducePlan(first, launch(_MERGE_CALL, sharing, 1, scratch), scratch)


@functools.lru_cache(maxsize=256)
def kernel_of(target: Target, reducers: ReducerSet) -> Kernel:
    def method(head: str, *params: str) -> str:
        name, arguments = head.split()[-1], ", ".join(each.split()[1] for each in params)
        labels: dict[str, str] = {}
        for (own, accumulator), number in reducers.numbers.items():
            base = own if name == "result" else _BASES.get(own, own)
            spelled = f"{base}<{C_TYPES[accumulator]}{', i32' if base in _PLACES else ''}>"
            labels[spelled] = f"{labels.get(spelled, '')}case {number}: "
        cases = "".join(
            f"      {label}return As<{spelled}>::{name}({arguments});\n"
            for spelled, label in labels.items()
        )
        return (
            f"  static {head}({', '.join([*params, 'u32 reducer'])}) {{\n"
            f"    switch (reducer) {{\n{cases}    }}\n    return {{}};\n  }}\n"
        )

    words, threads = reducers.state_words, reduce.block_threads(target)
    declarations = (
        f"struct Reducers {{\n  using State = machine::Register<{words}>;\n"
        "  using Value = Machine::Value;\n"
        f"  template <class R> using As = machine::Untyped<R, {words}, Machine::WORDS>;\n"
        + method("__device__ __noinline__ State start")
        + method("RA_DEVICE State absorb", "State state", "Value x", "Value origin", "i32 place")
        + method("__device__ __noinline__ State merge", "State a", "State b")
        + method("RA_DEVICE Value result", "State state", "f64 divisor")
        + "};\n"
    )
    return machine_kernel(
        target,
        reducers.casts,
        _PROGRAM_BYTES,
        name=f"interpret_reduce_{reducers.casts.name}",
        family="array/interpreter_reduce.hip",
        call=f"reduce<Machine, Reducers, {threads}>",
        threads=threads,
        declarations=declarations,
        cooperative=threads > 1,
    )
