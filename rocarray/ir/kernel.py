"""A kernel before it is compiled, and one launch of it."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import struct
from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from rocarray.ir.target import MAX_BLOCK_THREADS, MAX_GRID, MAX_THREADS_PER_AXIS

Grid: TypeAlias = tuple[int, int, int]

#: The most that all of a kernel's arguments may take, on every chip.
MAX_ARGUMENT_BYTES = 4096

_STRUCT_CODES = {"i32": "i", "u32": "I", "i64": "q", "u64": "Q", "f32": "f", "f64": "d"}
_WORDS = "Pack<u64, "


class Param(NamedTuple):
    """One kernel parameter: a pointer, a number of 32 or 64 bits, or a `Pack<u64, N>` of bytes."""

    ctype: str
    name: str

    @property
    def code(self) -> str:
        """Its code in a `struct` format."""
        if self.ctype.startswith(_WORDS):
            return f"{8 * int(self.ctype[len(_WORDS) : -1])}s"
        return "Q" if self.ctype.endswith("*") else _STRUCT_CODES[self.ctype]


def parse_params(declarations: str) -> tuple[Param, ...]:
    """Parameters from their C++ spelling, such as `"f32* out, const f32* x, i64 n"`."""
    return tuple(Param(*text.strip().rsplit(" ", 1)) for text in declarations.split(","))


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel:
    """One `__global__` function: a thin entry into a family's templates.

    Functions that build kernels cache them, so a kernel hashes by identity.
    """

    #: A C identifier for people to read in profiles and file names.
    name: str
    #: The file under `kernels/` that holds the algorithm, such as `array/reduce.hip`.
    family: str
    params: tuple[Param, ...]
    #: The function's statements.
    body: str
    #: The block size, which is also the launch bound.
    threads: int
    #: Generated declarations that precede the function.
    declarations: str = ""
    #: Further files under `kernels/include/` that the declarations need.
    headers: tuple[str, ...] = ()
    #: Whether it uses barriers or wave operations; the cpu device then runs threads as fibers.
    cooperative: bool = False
    #: On NVIDIA, how many blocks must fit on a multiprocessor, which caps their registers.
    resident_blocks: int | None = None
    #: The array operations in a generated kernel, for profiles.
    operations: tuple[str, ...] = ()
    #: What the audit of its machine code must find.
    expects: frozenset[Literal["wide_loads", "matrix"]] = frozenset()

    @functools.cached_property
    def symbol(self) -> str:
        """The function's name in the binary. No two different kernels share one."""
        fields = (self.family, self.params, self.body, self.threads, self.declarations)
        digest = hashlib.sha256(
            repr((*fields, self.headers, self.cooperative, self.resident_blocks)).encode()
        )
        return f"{self.name}_{digest.hexdigest()[:12]}"

    @functools.cached_property
    def offsets(self) -> tuple[int, ...]:
        """Where the host packs each parameter: at the next multiple of its size, as C does."""
        offsets = []
        end = 0
        for param in self.params:
            size = struct.calcsize(param.code)
            offsets.append(end + -end % min(size, 8))
            end = offsets[-1] + size
        return tuple(offsets)

    def packer(self, count: int | None = None) -> struct.Struct:
        """What packs the first `count` parameters, or all of them."""
        layout = "="
        for param, offset in zip(self.params[:count], self.offsets, strict=False):
            layout += "x" * (offset - struct.calcsize(layout)) + param.code
        return struct.Struct(layout)


class CompileOptions(NamedTuple):
    """How a user's own source is to be compiled, in terms that every compiler understands."""

    standard: int = 17
    #: Whether a multiply and an add may become one operation on a GPU.
    contract: bool = True
    fast_math: bool = False
    #: NVRTC's tuning options, which the other compilers do without.
    nvidia: tuple[str, ...] = ()
    #: Passed to any compiler as they are.
    other: tuple[str, ...] = ()


class Launch(NamedTuple):
    """A kernel with its grid and those of its arguments that depend on layouts alone."""

    kernel: Kernel
    grid: Grid
    #: Values by parameter name. The parameters that have none come first, and are given per call.
    constants: Mapping[str, float]
    #: The bytes that the kernel must read and write, for profiles.
    nbytes: int
    #: What `prepack` gives, from a planner that lays out the arguments itself.
    packed: tuple[struct.Struct, bytes] | None = None
    #: Kernels that are likely to follow. If this one must be compiled, they share its compile.
    companions: tuple[Kernel, ...] = ()
    #: Whether one block of 256 threads would give the same result in a few microseconds. Such
    #: launches may be joined, so the kernel's pointers must not be `__restrict__`.
    is_brief: bool = False

    def check(self) -> None:
        """Refuse a launch that any supported GPU would refuse, whichever device is in use."""
        threads = self.kernel.threads
        if (
            not all(0 < blocks <= most for blocks, most in zip(self.grid, MAX_GRID, strict=True))
            or not 0 < threads <= MAX_BLOCK_THREADS
            or self.grid[0] * threads > MAX_THREADS_PER_AXIS
        ):
            raise ValueError(
                f"{self.kernel.name}: a grid of {self.grid} blocks of {threads} threads "
                "is outside the launch limits"
            )

    def prepack(self) -> tuple[struct.Struct, bytes]:
        """What packs the per-call arguments, and all the argument bytes with those left zero."""
        if self.packed:
            return self.packed
        params = self.kernel.params
        per_call = sum(param.name not in self.constants for param in params)
        fixed = [self.constants[param.name] for param in params[per_call:]]
        return _packer(self.kernel, per_call), _packer(self.kernel, None).pack(
            *[0] * per_call, *fixed
        )


_packer = functools.lru_cache(maxsize=4096)(Kernel.packer)
