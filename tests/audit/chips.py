"""What the audit knows of each chip.

It does not come from `rocarray.ir.target`, so that a mistake there is caught here.
"""

import dataclasses

_SIMDS = 4


@dataclasses.dataclass(frozen=True)
class Chip:
    wave: int
    #: How the names of its matrix instructions start.
    matrix: tuple[str, ...]
    #: The vector registers of one SIMD, and the step in which a wave is given them.
    registers: int
    register_step: int
    #: The most waves on one SIMD.
    waves: int
    #: The shared memory of one block, and of the unit whose four SIMDs share blocks.
    block_shared_bytes: int
    unit_shared_bytes: int

    def occupancy(self, registers, shared_bytes, threads):
        """The waves on each SIMD that vector registers and shared memory leave room for."""
        given = -(-max(registers, 1) // self.register_step) * self.register_step
        waves = min(self.waves, self.registers // given)
        if shared_bytes:
            blocks = self.unit_shared_bytes // shared_bytes
            waves = min(waves, -(-blocks * -(-threads // self.wave) // _SIMDS))
        return waves


_CDNA = Chip(64, ("v_mfma_", "v_smfmac_"), 512, 8, 8, 65536, 65536)
_RDNA = Chip(32, ("v_wmma_", "v_swmmac_"), 1536, 24, 16, 65536, 131072)
_SMALL_RDNA = dataclasses.replace(_RDNA, registers=1024, register_step=16)

CHIPS = {
    # Its two files of registers are apart, and the count is that of the fuller one.
    "gfx908": dataclasses.replace(_CDNA, registers=256, register_step=4, waves=10),
    "gfx90a": _CDNA,
    "gfx942": _CDNA,
    "gfx950": dataclasses.replace(_CDNA, block_shared_bytes=163840, unit_shared_bytes=163840),
    "gfx1030": dataclasses.replace(_SMALL_RDNA, matrix=("v_dot",)),
    "gfx1100": _RDNA,
    "gfx1102": _SMALL_RDNA,
    "gfx1151": _RDNA,
    "gfx1201": _RDNA,
}
