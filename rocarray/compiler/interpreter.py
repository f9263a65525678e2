"""Running a short expression without compiling it, as a program for array/interpreter.hip.

There is a kernel for each instruction set. The sets are fixed, so all programs share those kernels.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, ceil_div
from rocarray.compiler.machine import Instruction, InstructionSet, axis_fields, machine_kernel
from rocarray.compiler.registers import Size
from rocarray.compiler.source import scalar_parts
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.expr import LOAD, POSITION, SCALAR, Expr, Node
from rocarray.ir.kernel import Kernel, Launch, Param
from rocarray.ir.layout import Shape, axis_order, collapse
from rocarray.ir.target import Target

# These follow interpreter.hip.
_NUMBER, _POSITION, _LOAD, _STORE, _FIRST_FORMULA = 0, 1, 2, 7, 12
_REGISTERS = 16
_MAX_ARITY = 4
_LAST_FIELDS = struct.Struct("=4I")

_PROGRAM_BYTES = 1024
_THREADS = 64
#: The elements over which the plain cpu spreads the decoding of an instruction.
_SERIAL_WIDTH = 64


#: Gives the sets to try for an expression of these dtypes, best first.
Candidates: TypeAlias = Callable[[frozenset[DType]], Iterable[InstructionSet]]


def fits(size: Size) -> bool:
    """Whether a part of an expression is nearly sure to fit one launch."""
    return size.operations <= 32 and size.operands <= 12 and size.number_words <= 48


class Program(NamedTuple):
    """All that depends on the expression alone."""

    instructions: InstructionSet
    #: Packs the results' addresses, the inputs' addresses and the numbers, each into whole words.
    packer: struct.Struct
    code: bytes


def plan(
    target: Target,
    candidates: Candidates,
    expr: Expr,
    results: tuple[int, ...],
    shape: Shape,
    outs: Sequence[Operand],
    inputs: Sequence[Operand],
) -> Launch | None:
    """The launch that stores the nodes `results`, over a shape that is not empty.

    Per call: the results, the arrays, the scalars. A result may lie exactly over an input. None if
    no set has all the instructions, or the program is too long, or an offset needs 64 bits.
    """
    program = assemble(candidates, expr, results)
    operands = [*outs, *inputs]
    if program is None or indexing.index_type(shape, operands) != "i32":
        return None
    extents, strides = collapse(
        shape, [each.strides for each in operands], axis_order(outs[0].strides)
    )
    axes = axis_fields(extents, strides)
    start, size = program.packer.size, math.prod(extents)
    end = start + len(program.code)
    packed = bytes(start) + program.code + struct.pack(f"={len(axes)}i", *axes)
    room = _PROGRAM_BYTES - _LAST_FIELDS.size
    if len(packed) > room:
        return None
    packed = packed.ljust(room, b"\0") + _LAST_FIELDS.pack(size, len(extents), start // 4, end // 4)
    blocks = ceil_div(size, _SERIAL_WIDTH if target.serial else _THREADS)
    return Launch(
        kernel_of(target, program.instructions),
        (indexing.grid_size(target, blocks), 1, 1),
        {},
        indexing.moved_bytes(shape, operands),
        packed=(program.packer, packed),
    )


class _Step(NamedTuple):
    """One instruction, on values that are named by the places of the steps that made them."""

    action: Instruction | int
    args: tuple[int, ...] = ()
    #: The low bits of an instruction that is not a formula.
    detail: int = 0


@functools.lru_cache(maxsize=4096)
def assemble(candidates: Candidates, expr: Expr, results: tuple[int, ...]) -> Program | None:
    """None if no set serves the expression, or it does not fit the registers or the arguments."""
    packer = struct.Struct("=" + "".join(_word_formats(expr, results)))
    # Each node takes an instruction, and each operand a stride at least.
    if packer.size + 4 * (len(expr) + len(results)) > _PROGRAM_BYTES:
        return None
    steps = _steps(expr, results)
    needed = {step.action for step in steps if isinstance(step.action, Instruction)}
    used = frozenset(node.dtype for node in expr)
    widest = max(dtype.itemsize for dtype in used)
    for candidate in candidates(used):
        if widest <= candidate.value_bytes and needed <= candidate.opcodes.keys():
            code = _encode(steps, candidate)
            return Program(candidate, packer, code) if code else None
    return None


def _word_formats(expr: Expr, results: tuple[int, ...]) -> Iterator[str]:
    yield "Q" * (len(results) + sum(node.formula == LOAD for node in expr))
    for node in expr:
        if node.formula == SCALAR:
            codes = "".join(Param(ctype, "").code for ctype in scalar_parts(node.dtype))
            yield codes + "x" * (-struct.calcsize(f"={codes}") % 8)


def _steps(expr: Expr, results: tuple[int, ...]) -> list[_Step]:
    """A leaf is read just before its first use, to spare registers. All stores come last."""
    leaves: dict[int, _Step] = {}
    address = operand = len(results)
    number = address + sum(node.formula == LOAD for node in expr)
    for place, node in enumerate(expr):
        if node.formula == SCALAR:
            leaves[place] = _Step(_NUMBER, detail=number << 8)
            number += ceil_div(node.dtype.itemsize, 8)
        elif node.formula == LOAD:
            leaves[place] = _Step(_LOAD + _size_code(node), detail=address << 8 | operand)
            address, operand = address + 1, operand + 1
        elif node.formula == POSITION:
            leaves[place] = _Step(_POSITION, detail=operand)
            operand += 1

    steps: list[_Step] = []
    values: dict[int, int] = {}

    def value(place: int) -> int:
        if place not in values:
            node = expr[place]
            steps.append(leaves[place])
            # A plain copy of bools keeps their bytes, as NumPy's does.
            if (source := _arrives_as(node)) != node.dtype and expr != (Node(LOAD, dtypes.bool_),):
                steps.append(_Step(Instruction.cast(source, node.dtype), (len(steps) - 1,)))
            values[place] = len(steps) - 1
        return values[place]

    for place, node in enumerate(expr):
        if (
            node.formula.raw
            and node.formula.code == "x1"
            and node.dtype == expr[node.args[0]].dtype
        ):
            values[place] = value(node.args[0])  # a copy
        elif place not in leaves:
            action = Instruction.of(node.formula, node.dtype, (expr[at].dtype for at in node.args))
            steps.append(_Step(action, tuple(map(value, node.args))))
            values[place] = len(steps) - 1
    stores = [
        _Step(_STORE + _size_code(expr[place]), (value(place),), out << 8 | out)
        for out, place in enumerate(results)
    ]
    return steps + stores


def _size_code(node: Node) -> int:
    return node.dtype.itemsize.bit_length() - 1


def _arrives_as(leaf: Node) -> DType:
    """The dtype whose bits a leaf's instruction leaves in the register."""
    if leaf.formula == SCALAR:
        return dtypes.widened(leaf.dtype)
    if leaf.formula == POSITION:
        return leaf.dtype if dtypes.kind(leaf.dtype) in "iu" else dtypes.int64
    return dtypes.uint8 if leaf.dtype == dtypes.bool_ else leaf.dtype


def _encode(steps: list[_Step], instructions: InstructionSet) -> bytes | None:
    """None if more values are alive at once than there are registers."""
    last_use = {arg: place for place, step in enumerate(steps) for arg in step.args}
    free = list(range(_REGISTERS))
    register: dict[int, int] = {}
    code = []
    for place, (action, args, detail) in enumerate(steps):
        named = [register[arg] for arg in args]
        if isinstance(action, int) and action >= _STORE:
            code.append(action << 20 | named[0] << 16 | detail)
            continue
        free += [register[arg] for arg in dict.fromkeys(args) if last_use[arg] == place]
        if not free:
            return None
        register[place] = free.pop() if place in last_use else free[-1]
        if isinstance(action, Instruction):
            # The kernel reads four registers, and none of them may be unset.
            for each in named + named[:1] * (_MAX_ARITY - len(named)):
                detail = detail << 4 | each
            action = _FIRST_FORMULA + instructions.opcodes[action]
        code.append(action << 20 | register[place] << 16 | detail)
    return struct.pack(f"={len(code)}I", *code)


@functools.lru_cache(maxsize=256)
def kernel_of(target: Target, instructions: InstructionSet) -> Kernel:
    threads, width = (1, _SERIAL_WIDTH) if target.serial else (_THREADS, 1)
    return machine_kernel(
        target,
        instructions,
        _PROGRAM_BYTES,
        name=f"interpret_{instructions.name}",
        family="array/interpreter.hip",
        call=f"interpret<Machine, {threads}, {width}>",
        threads=threads,
    )
