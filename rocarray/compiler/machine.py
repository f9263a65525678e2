"""What the interpreter kernels share: instruction sets, and the `Machine` struct that runs one.

Its cases come from the same formulas as the generated kernels, so it gives their bits.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rocarray.compiler.indexing import magic_divisor
from rocarray.compiler.source import vector_declaration, vector_function
from rocarray.ir import dtypes
from rocarray.ir.dtypes import C_TYPES, DType
from rocarray.ir.expr import Formula
from rocarray.ir.kernel import Kernel, Param
from rocarray.ir.layout import Shape, Strides
from rocarray.ir.target import Target

#: The name of the set that nearly every program needs, with which its kernel's name ends.
COMMON = "common"


class Instruction(NamedTuple):
    """A formula at given dtypes. Formulas with the same code share one, whatever their names."""

    code: str
    raw: bool
    libm: str | None
    result: DType
    arguments: tuple[DType, ...]

    @classmethod
    def of(cls, formula: Formula, result: DType, arguments: Iterable[DType]) -> Instruction:
        return cls(formula.code, formula.raw, formula.libm, result, tuple(arguments))

    @classmethod
    def cast(cls, source: DType, result: DType) -> Instruction:
        return cls("x1", False, None, result, (source,))


@dataclasses.dataclass(frozen=True, eq=False)
class InstructionSet:
    """What one interpreter kernel can compute."""

    name: str
    #: Each instruction's number.
    opcodes: dict[Instruction, int]
    headers: tuple[str, ...]
    #: The most bytes that a value may have: 8, or 16.
    value_bytes: int

    @classmethod
    def of(cls, name: str, members: Iterable[tuple[Instruction, str | None]]) -> InstructionSet:
        """From instructions, each with the header that it needs."""
        needs = dict(members)
        used = {dtype for each in needs for dtype in (each.result, *each.arguments)}
        headers = {header for header in needs.values() if header}
        if any(dtypes.kind(dtype) == "c" for dtype in used):
            headers.add("complex.h")
        opcodes = {each: number for number, each in enumerate(needs)}
        return cls(name, opcodes, tuple(sorted(headers)), max(8, *(d.itemsize for d in used)))


def axis_fields(extents: Shape, strides: Sequence[Strides]) -> list[int]:
    """What `Axes` of machine.h reads, as signed 32-bit numbers."""
    fields = []
    for extent in extents[::-1]:
        magic, shift = magic_divisor(max(extent, 1))
        fields += [extent, magic - (magic >> 31 << 32), shift]
    return fields + [stride for each in strides for stride in each[::-1]]


def machine_kernel(
    target: Target,
    instructions: InstructionSet,
    program_bytes: int,
    *,
    name: str,
    family: str,
    call: str,
    threads: int,
    declarations: str = "",
    cooperative: bool = False,
) -> Kernel:
    """A kernel that passes its one parameter to the family's function `call`."""
    externs = ""
    functions, cases = [], []
    for each, opcode in instructions.opcodes.items():
        arity = len(each.arguments)
        vector = vector_function(target.vector_math, each.libm, each.result, arity)
        externs += vector_declaration(vector, each.result, arity)
        statements = _statements(each, vector)
        if each.libm and target.vendor == "amd":
            # Inlined, each one's constants would be hoisted out of the loop, and spill registers.
            registers = [f"r{n + 1}" for n in range(arity)]
            functions.append(
                f"  static __device__ __noinline__ Value apply{opcode}"
                f"(Value {', Value '.join(registers)}) {{ {statements} }}\n"
            )
            statements = f"return apply{opcode}({', '.join(registers)});"
        cases.append(f"      case {opcode}: {{ {statements} }}\n")
    machine = (
        "using machine::get;\nusing machine::held;\n"
        f"struct Machine {{\n  static constexpr int WORDS = {instructions.value_bytes // 8};\n"
        f"  using Value = machine::Register<WORDS>;\n{''.join(functions)}"
        "  static RA_DEVICE Value apply(u32 opcode, Value r1, Value r2, Value r3, Value r4) {\n"
        f"    switch (opcode) {{\n{''.join(cases)}    }}\n    return {{}};\n  }}\n}};\n"
    )
    return Kernel(
        name=name,
        family=family,
        params=(Param(f"Pack<u64, {program_bytes // 8}>", "program"),),
        body=f"machine::{call}(program);",
        threads=threads,
        declarations=externs + machine + declarations,
        headers=(*instructions.headers, *(["target/host_vector_math.h"] if externs else [])),
        cooperative=cooperative,
    )


def _statements(instruction: Instruction, vector: str | None) -> str:
    values = [f"get<{C_TYPES[dtype]}>(r{n})" for n, dtype in enumerate(instruction.arguments, 1)]
    if vector:
        packs = ", ".join(f"splat<1>({value})" for value in values)
        return f"return held<WORDS>(host::map_vectors({vector}, {packs})[0]);"
    fetch = "{}" if instruction.raw else "widen({})"
    names = "".join(f"const auto x{n} = {fetch.format(x)}; " for n, x in enumerate(values, 1))
    return f"{names}return held<WORDS>(cast<{C_TYPES[instruction.result]}>({instruction.code}));"
