"""Index arithmetic for generated kernels: the source text, and the constants that go with it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rocarray.ir.kernel import Param
from rocarray.ir.layout import VECTOR_BYTES, Shape, Strides
from rocarray.ir.target import GRID_CAP, Target

#: Below this many elements a kernel's speed does not matter, but the time to compile it does.
#: Such arrays share one general kernel, whatever their layout.
SMALL = 2048
# Loops overshoot their bounds by less than the margin.
MAX_32_BIT = 2**31 - 2**24
# The plain cpu splits work into about this many chunks.
_SERIAL_GRID = 256


class Operand(NamedTuple):
    """An array or a counter, as one kernel sees it."""

    #: One for each axis of the iteration.
    strides: Strides
    #: 0 for a counter.
    itemsize: int
    aligned: bool = True


class Space(NamedTuple):
    """Some axes of the iteration, walked by one flat index; the last varies fastest."""

    #: The letter that starts its names in source.
    letter: str
    ndim: int

    def params(self, index: str) -> list[Param]:
        """The parameters that `unravel` uses."""
        found = []
        for axis in range(1, self.ndim):
            found.append(Param(index, f"{self.letter}{axis}_size"))
            if index == "i32":
                found.append(Param("u32", f"{self.letter}{axis}_magic"))
                found.append(Param("u32", f"{self.letter}{axis}_shift"))
        return found

    def unravel(self, index: str, flat: str) -> list[str]:
        """Statements that turn the flat index into one coordinate per axis: p0, p1, ..."""
        lines = []
        for axis in range(self.ndim - 1, 0, -1):
            name = f"{self.letter}{axis}"
            if index == "i32":
                division = f"quotient({flat}, {name}_magic, {name}_shift)"
            else:
                division = f"{flat} / {name}_size"
            lines.append(f"const Index {name}_above = {division};")
            lines.append(f"const Index {name} = {flat} - {name}_above * {name}_size;")
            flat = f"{name}_above"
        return [*lines, f"const Index {self.letter}0 = {flat};"] if self.ndim else []

    def stride_names(self, operand: str) -> list[str]:
        return [f"{operand}_{self.letter}{axis}" for axis in range(self.ndim)]

    def terms(self, operand: str) -> list[str]:
        """What each axis adds to the operand's offset."""
        names = self.stride_names(operand)
        return [f"{self.letter}{axis} * {name}" for axis, name in enumerate(names)]

    def constants(self, extents: Shape, strides: dict[str, Strides]) -> dict[str, float]:
        """The values of `params`, and of each named operand's strides."""
        values: dict[str, float] = {}
        for axis, extent in enumerate(extents):
            name = f"{self.letter}{axis}"
            values[f"{name}_size"] = extent
            values[f"{name}_magic"], values[f"{name}_shift"] = magic_divisor(max(extent, 1))
        for operand, steps in strides.items():
            values.update(zip(self.stride_names(operand), steps, strict=True))
        return values


def magic_divisor(divisor: int) -> tuple[int, int]:
    """The multiplier and shift with which `quotient` of loops.h divides by `divisor`."""
    shift = (divisor - 1).bit_length()
    return (2**32 * (2**shift - divisor)) // divisor + 1, shift


def index_type(shape: Shape, operands: Sequence[Operand]) -> str:
    """i32 where every index and offset provably fits, else i64."""
    reaches = (
        sum(abs(stride) * extent for stride, extent in zip(each.strides, shape, strict=True))
        for each in operands
    )
    return "i32" if max(math.prod(shape), *reaches) < MAX_32_BIT else "i64"


def padded(extents: Shape, strides: list[Strides], least: int) -> tuple[Shape, list[Strides]]:
    """Leading unit axes up to `least` or a power of two, so that fewer kernels serve all ranks."""
    extra = max(least, next_power_of_two(len(extents))) - len(extents)
    return (1,) * extra + extents, [(0,) * extra + each for each in strides]


def can_vectorize(target: Target, operand: Operand, others: Strides, width: int) -> bool:
    """Whether every run of `width` elements is aligned, given the other axes' strides."""
    if target.serial or width == 1:
        return True
    elements, is_loadable = min(width, VECTOR_BYTES // operand.itemsize), width.bit_count() == 1
    return is_loadable and operand.aligned and all(stride % elements == 0 for stride in others)


def grid_size(target: Target, blocks: int) -> int:
    return max(1, min(blocks, _SERIAL_GRID if target.serial else GRID_CAP))


def moved_bytes(shape: Shape, operands: Sequence[Operand]) -> int:
    """The bytes of the operands, counting a broadcast element once."""
    return sum(
        each.itemsize * math.prod(n for n, step in zip(shape, each.strides, strict=True) if step)
        for each in operands
    )


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


def next_power_of_two(count: int) -> int:
    return 1 << max(0, count - 1).bit_length()
