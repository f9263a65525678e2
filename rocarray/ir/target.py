"""Hardware as data: one record for each family of chips."""

from __future__ import annotations

import dataclasses
import re
from typing import Literal

#: Which instructions multiply tiles. Kernel source sees it as the macro RA_MATRIX_<NAME>.
Matrix = Literal["cdna1", "cdna2", "cdna3", "rdna3", "rdna4", "dot", "fma", "mma_sync"]
#: What only some chips of a kind have. Kernel source sees RA_HAS_<NAME>.
Extra = Literal["bf16_rounding", "double_mfma", "large_shared", "row_swaps", "wide_banks"]

#: HIP needs grid * block < 2^32 on each axis; CUDA allows at most 65535 blocks on y and z.
MAX_THREADS_PER_AXIS = 2**32 - 1
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK_THREADS = 1024
#: Planners cap their grids here and stride. It keeps the largest block inside HIP's limit.
GRID_CAP = 1 << 20


@dataclasses.dataclass(frozen=True)
class Target:
    """What kernels and their planners may assume about a chip."""

    name: str
    vendor: Literal["amd", "nvidia", "host"]
    wave: int
    matrix: Matrix = "fma"
    shared_bytes: int = 65536
    fp8: Literal["fnuz", "ocp"] | None = None
    extras: frozenset[Extra] = frozenset()
    #: The compute units of a chiplet with a cache of its own, or 0; and how many share a grid.
    chiplet_units: int = 0
    chiplets: int = 1
    #: A block is best run as one thread with wide, unaligned vectors: the plain cpu device.
    serial: bool = False
    #: The C math functions (`exp`, `sin`, ...) that the host has in vector form.
    vector_math: frozenset[str] = frozenset()

    def block_threads(self, wanted: int) -> int:
        """The block size for a kernel that works with any, a single thread included."""
        return 1 if self.serial else wanted

    def with_units(self, compute_units: int) -> Target:
        """The record for a card, or a partition of one, of that size. Its kernels are the same."""
        is_whole = self.chiplet_units and compute_units % self.chiplet_units == 0
        chiplets = compute_units // self.chiplet_units if is_whole else 1
        return dataclasses.replace(self, chiplets=max(chiplets, 1))

    def defines(self) -> dict[str, int]:
        """The macros through which kernel source sees this record."""
        return {
            f"RA_VENDOR_{self.vendor.upper()}": 1,
            f"RA_MATRIX_{self.matrix.upper()}": 1,
            **{f"RA_HAS_{extra.upper()}": 1 for extra in sorted(self.extras)},
            "RA_WAVE": self.wave,
            "RA_SHARED_BYTES": self.shared_bytes,
            "RA_SERIAL": int(self.serial),
        }


HOST = Target("host", "host", wave=32, serial=True)

_CDNA4: frozenset[Extra] = frozenset({"bf16_rounding", "double_mfma", "row_swaps", "wide_banks"})

# The first pattern that matches wins. A chip that is new to us gets its family's record, and
# one from a new family gets FMA tiles: a wrong matrix builtin can abort the compiler.
_AMD_FAMILIES = (
    Target("gfx908", "amd", 64, "cdna1"),
    Target("gfx90a", "amd", 64, "cdna2"),
    Target("gfx94[0-2]", "amd", 64, "cdna3", fp8="fnuz", chiplet_units=38, chiplets=8),
    Target("gfx950", "amd", 64, "cdna3", 163840, "ocp", _CDNA4, chiplet_units=32, chiplets=8),
    Target("gfx[6-9]..", "amd", 64),
    Target("gfx103.", "amd", 32, "dot"),
    Target("gfx11[05].", "amd", 32, "rdna3"),
    Target("gfx120.", "amd", 32, "rdna4", fp8="ocp"),
    Target("gfx1...", "amd", 32),
)


def amd_target(arch: str) -> Target:
    """The record for an AMD chip, named as `gfx942` or `gfx942:sramecc+:xnack-`.

    Code built for the bare name runs in every sramecc and xnack mode, so the features are dropped.
    `gfx1250-strict`, an early stepping, is a processor of its own to the compiler.
    """
    name = arch.partition(":")[0]
    if chip := re.fullmatch(r"(gfx[0-9]{2,3}[0-9a-f])(-strict)?", name):
        for family in _AMD_FAMILIES:
            if re.fullmatch(family.name, chip[1]):
                return dataclasses.replace(family, name=name)
    raise ValueError(
        f"{arch!r} is not the name of an AMD chip. Names look like gfx90a, gfx942, gfx1100 or "
        "gfx1201; `python -m rocarray doctor` or `rocminfo` shows yours."
    )


def nvidia_target(major: int, minor: int) -> Target:
    """The record for an NVIDIA compute capability."""
    matrix: Matrix = "mma_sync" if major >= 8 else "fma"
    # Built as sm_90a, a kernel may declare up to 227 KB of shared memory.
    extras: frozenset[Extra] = frozenset({"large_shared"} if (major, minor) == (9, 0) else ())
    return Target(f"sm_{major}{minor}", "nvidia", 32, matrix, shared_bytes=49152, extras=extras)
