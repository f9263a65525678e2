"""Which formulas the interpreter kernels hold.

Most statements need only the common set. Each dtype has one more, with its rarer operations and all
its conversions. Every instruction lengthens the compile, math functions most.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from rocarray.compiler.machine import COMMON, Instruction, InstructionSet
from rocarray.core.terms import Scalar, Term
from rocarray.functions import trees
from rocarray.ir import dtypes
from rocarray.ir.dtypes import (
    C_TYPES,
    DType,
    bool_,
    float32,
    float64,
    int32,
    int64,
    uint8,
    uint32,
    uint64,
)
from rocarray.primitives.elementwise import COMPARISONS, OPS, rows_of

_Members: TypeAlias = Iterator[tuple[Instruction, str | None]]

_ARITHMETIC = (
    *("add", "subtract", "multiply", "negative", "abs", "square", "maximum", "minimum"),
    *(name for name, op in OPS.items() if op in COMPARISONS),
)
_LOGIC = ("logical_and", "logical_or", "logical_xor", "logical_not", "bitwise_xor", "equal")
_INTEGER = (
    *("floor_divide", "remainder", "bitwise_and", "bitwise_or", "bitwise_xor"),
    *("bitwise_left_shift", "bitwise_right_shift"),
)
_REAL = (
    *("divide", "sqrt", "sign", "floor", "ceil", "round", "isnan", "isinf", "isfinite"),
    *("exp", "log", "sin", "cos", "tanh", "pow", "hypot"),
)


def _member(term: Term) -> tuple[Instruction, str | None]:
    arguments = (each.dtype for each in term.args)
    return Instruction.of(term.formula, term.dtype, arguments), term.formula.header


def _operations(dtype: DType, names: Iterable[str]) -> _Members:
    """Those of the named rows that take `dtype` as it is, and `where`."""
    x = Scalar(0, dtype)
    for name in names:
        if dtypes.kind(dtype) in "".join(OPS[name].code):
            yield _member(trees.term(name, *[x] * OPS[name].arity))
    yield _member(trees.select(Scalar(0, bool_), x, x))
    if dtypes.kind(dtype) == "f":
        yield from (_member(trees.build(OPS["pow"], [x, power])) for power in trees.EXPONENTS)


def _casts(sources: Iterable[DType], results: Iterable[DType]) -> _Members:
    for result in results:
        yield from ((Instruction.cast(source, result), None) for source in sources)


def _masks_and_positions() -> _Members:
    yield from _casts([uint8], [bool_])
    yield from _operations(bool_, _LOGIC)
    yield from _operations(int64, _ARITHMETIC)


@functools.cache
def common() -> InstructionSet:
    main = (bool_, uint8, int32, int64, float32, float64)
    members = [
        *_masks_and_positions(),
        *_operations(int64, _INTEGER),
        *_operations(int32, _ARITHMETIC),
        *_operations(float32, _ARITHMETIC + _REAL),
        *_operations(float64, _ARITHMETIC + _REAL),
        *_casts(main, main),
        # `arange` counts in unsigned integers, which wrap.
        *_operations(uint32, ("add", "multiply")),
        *_operations(uint64, ("add", "multiply")),
        *_casts([int64], [uint32, uint64]),
        *_casts([uint32], [int32]),
        *_casts([uint64], [int64]),
        *(_member(Term(trees.BINADE, x, (Scalar(0, x),))) for x in (float32, float64)),
    ]
    return InstructionSet.of(COMMON, members)


@functools.cache
def of_dtype(dtype: DType) -> InstructionSet:
    """NumPy's rows of the table, except complex math functions: each is as long as the rest."""
    is_complex = dtypes.kind(dtype) == "c"
    names = [name for name, op in rows_of("rocarray").items() if not (is_complex and op.header)]
    others = [each for each in dtypes.NUMPY_OWN if is_complex or each.itemsize <= 8]
    members = [
        *_masks_and_positions(),
        *_operations(dtype, names),
        *_operations(dtypes.real_of(dtype), _ARITHMETIC),
        *_casts([dtype], [dtype, *others]),
        *_casts(others, [dtype]),
    ]
    return InstructionSet.of(C_TYPES[dtype], members)


def candidates(used: frozenset[DType]) -> Iterator[InstructionSet]:
    yield common()
    yield from map(of_dtype, sorted(used, key=lambda dtype: (-dtypes.rank(dtype), dtype.name)))
