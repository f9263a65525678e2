"""For kernels that move data: one flat index over several strided operands, and wide items."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rocarray.compiler import indexing
from rocarray.compiler.indexing import Operand, Space
from rocarray.ir.kernel import Param
from rocarray.ir.layout import VECTOR_BYTES, Layout, Shape, Strides, collapse, layout_of

#: Up to this many elements, all lengths share one plan.
_LEAST_COVERED = 1024


class Walk(NamedTuple):
    """A generated struct. `walk(flat)` gives an `At`: the offset in each operand, by its name."""

    index_type: str
    ndim: int
    operands: tuple[str, ...]
    #: The number of index arrays. Their offsets are the pack `At::indices`.
    index_arrays: int = 0

    @property
    def space(self) -> Space:
        return Space("p", self.ndim)

    @property
    def names(self) -> list[str]:
        return [*self.operands, *(f"indices{place}" for place in range(self.index_arrays))]

    def params(self) -> tuple[Param, ...]:
        strides = (name for each in self.names for name in self.space.stride_names(each))
        return (
            *self.space.params(self.index_type),
            *(Param(self.index_type, name) for name in strides),
        )

    def instance(self) -> str:
        return f"Walk{{{', '.join(param.name for param in self.params())}}}"

    def declaration(self) -> str:
        fields = "".join(f"  {param.ctype} {param.name};\n" for param in self.params())
        members = "".join(f" Index {name};" for name in self.operands)
        members += f" Index indices[{self.index_arrays}];" if self.index_arrays else ""
        unravel = "".join(f"    {line}\n" for line in self.space.unravel(self.index_type, "flat"))
        offsets = ", ".join(" + ".join(self.space.terms(name)) for name in self.names)
        coordinates = ", ".join(f"p{axis}" for axis in range(self.ndim))
        return (
            f"using Index = {self.index_type};\nstruct Walk {{\n"
            f"  static constexpr int AXES = {self.ndim};\n{fields}  struct At {{{members} }};\n"
            f"  RA_DEVICE At operator()(Index flat) const {{\n{unravel}"
            f"    return {{{offsets}}};\n  }}\n"
            f"  RA_DEVICE Pack<Index, AXES> coordinates(Index flat) const {{\n{unravel}"
            f"    return {{{coordinates}}};\n  }}\n}};\n"
        )


def plan_walk(
    index: str,
    shape: Shape,
    operands: Mapping[str, Strides],
    indices: Sequence[Strides] = (),
    *,
    small: bool,
) -> tuple[Walk, dict[str, float]]:
    """A row-major walk of `shape` over its fewest axes, and the values of its parameters."""
    extents, strides = collapse(shape, [*operands.values(), *indices], range(len(shape)))
    if small:
        extents, strides = indexing.padded(extents, strides, least=4)
    walk = Walk(index, len(extents), tuple(operands), len(indices))
    return walk, walk.space.constants(extents, dict(zip(walk.names, strides, strict=True)))


def index_type_of(*arrays: tuple[Shape, Strides]) -> str:
    """The index type that serves all of these arrays."""
    return max(indexing.index_type(shape, [Operand(strides, 1)]) for shape, strides in arrays)


def item_type(nbytes: int) -> str:
    """What kernels move data as, so that all dtypes of one size share a kernel."""
    return f"Words<{nbytes}>"


def widest_item(itemsize: int, counts: Iterable[int]) -> int:
    """How many adjacent elements can move as one item, which must divide each of `counts`."""
    return math.gcd(VECTOR_BYTES // itemsize, *counts)


def in_items(strides: Strides, width: int) -> Strides:
    """Strides that count items of `width` elements, which lie along the last axis."""
    return (*(stride // width for stride in strides[:-1]), strides[-1])


def covering_count(count: int, row: int = 1) -> int:
    """`count` rows of `row` elements, rounded up to one of four numbers in each doubling.

    A walk does not depend on the length of its first axis. So a kernel that is told its size at
    each call can use the plan of a longer array, and changing lengths need few plans.
    """
    if count * row <= _LEAST_COVERED:
        return _LEAST_COVERED // max(row, 1)
    dropped = max(count.bit_length() - 3, 0)
    return ((count - 1 >> dropped) + 1) << dropped


@functools.lru_cache(maxsize=1024)
def lengthened(layout: Layout, count: int) -> Layout:
    """`layout` with `count` places along its first axis."""
    return layout_of(layout.dtype, (count, *layout.shape[1:]), layout.strides, layout.aligned)
