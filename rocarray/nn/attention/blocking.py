"""How attention's kernels share out their work on each target.

NVIDIA's shapes are the fastest of those timed on an H100 or H200. AMD's are chosen to fit each
chip's registers and shared memory, and have not been timed.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from rocarray.compiler.indexing import next_power_of_two
from rocarray.ir import dtypes
from rocarray.ir.dtypes import DType
from rocarray.ir.target import Target

#: The forward kernel for many queries and for few, and the three backward kernels.
Pass = Literal["forward", "few", "factors", "queries", "keys"]

_TILE = 16


class Blocking(NamedTuple):
    """The arguments of the kernels' struct of this name, after its types."""

    head: int
    sliced: bool
    waves: int
    down: int
    step: int
    held: int

    @property
    def rows(self) -> int:
        return self.waves * self.down * _TILE


# (waves, down, step, held) for halves on matrix instructions, at head sizes 64 and 128.
_INSTINCT = {
    "forward": ((4, 2, 64, 1), (4, 2, 32, 1)),
    "queries": ((4, 2, 32, 2), (4, 1, 32, 2)),
    "keys": ((4, 1, 32, 2), (4, 1, 32, 2)),
}
_TUNED = {
    "cdna1": _INSTINCT,
    "cdna2": _INSTINCT,
    "cdna3": _INSTINCT,
    # Its operands take twice the registers of any other chip's.
    "rdna3": {
        "forward": ((8, 1, 32, 1), (8, 1, 32, 0)),
        "queries": ((8, 1, 32, 2), (4, 1, 32, 0)),
        "keys": ((8, 1, 32, 0), (4, 1, 16, 0)),
    },
    "rdna4": {
        "forward": ((8, 1, 64, 1), (8, 1, 32, 1)),
        "queries": ((8, 1, 32, 2), (8, 1, 32, 1)),
        "keys": ((8, 1, 32, 2), (4, 1, 32, 0)),
    },
    "mma_sync": {
        "forward": ((4, 2, 64, 0), (4, 1, 64, 1)),
        "queries": ((4, 2, 64, 1), (4, 1, 64, 2)),
        "keys": ((4, 2, 32, 0), (4, 1, 32, 1)),
    },
}
_IN_LARGE_SHARED = {
    "forward": ((4, 2, 64, 0), (4, 2, 64, 0)),
    "queries": ((4, 2, 64, 0), (4, 1, 64, 2)),
    "keys": ((4, 1, 64, 2), (4, 1, 64, 0)),
}


def uses_matrix_instructions(target: Target, dtype: DType) -> bool:
    return target.matrix in _TUNED and dtypes.is_half(dtype)


def blocking_for(target: Target, dtype: DType, size: int, which: Pass) -> Blocking:
    """The blocking for heads of `size` columns."""
    which = "queries" if which == "factors" else which
    backward = which in ("queries", "keys")
    widest = 512 if target.serial else 64 if backward and dtype.itemsize == 4 else 128
    head = min(max(64, next_power_of_two(size)), widest)
    sliced = size > head
    if target.serial:
        return Blocking(head, sliced, 1, 1 if which == "few" else 4, 32, 0)
    matrix = uses_matrix_instructions(target, dtype)
    if which == "few":
        return Blocking(head, sliced, 2, 1, 32 if matrix else 16, 0)
    if sliced or not matrix:
        return Blocking(head, sliced, 4, 1, 32 if matrix and not backward else 16, 0)
    tuned = _IN_LARGE_SHARED if "large_shared" in target.extras else _TUNED[target.matrix]
    return Blocking(head, sliced, *tuned[which][head == 128])
