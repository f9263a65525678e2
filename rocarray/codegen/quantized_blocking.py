"""How nn/quantized_tiles.hip divides its work, on each target."""

from __future__ import annotations

from typing import NamedTuple

from rocarray.codegen.indexing import ceil_div
from rocarray.codegen.quantized import Coded
from rocarray.ir.dtypes import DType
from rocarray.ir.target import Target

#: With fewer blocks than this, the chunks are split. It does not depend on the GPU's size, so that
#: results repeat on any.
_ENOUGH_BLOCKS = 200


class Blocking(NamedTuple):
    #: Of x, in a block.
    rows: int
    #: Of the weight, in a wave.
    bands: int
    #: Waves that take different bands, and waves that take different chunks.
    waves_down: int
    waves_across: int
    #: The chunks that a wave takes in a round, and keeps in flight.
    slots: int
    #: Whether the zero point is subtracted from each code, where the target can.
    centred: bool = False
    #: 2 loads the next round's codes during this one's work; 1 saves those registers.
    stages: int = 2
    resident_blocks: int | None = None

    @property
    def waves(self) -> int:
        return self.waves_down * self.waves_across

    @property
    def block_bands(self) -> int:
        return self.waves_down * self.bands

    @property
    def round(self) -> int:
        return self.waves_across * self.slots

    @property
    def declaration(self) -> str:
        fields = zip(self._fields[:-1], self, strict=False)
        listed = ", ".join(f"{name.upper()} = {int(value or 0)}" for name, value in fields)
        return f"struct Blocking {{ static constexpr int {listed}; }};\n"


def has_tiles(target: Target) -> bool:
    return target.matrix not in ("dot", "fma")


def choose_blocking(
    target: Target, weight: Coded, operand: DType, count: int
) -> tuple[Blocking, int]:
    """The blocking for `count` rows of x, and the most splits."""
    if count == 1:
        blocking = Blocking(1, 1, 1, 4, 2)
    elif count <= 16:
        blocking = Blocking(16, 1, 2, 2, 1)
    else:
        blocking = Blocking(64, 1, 4, 1, 1, centred=True)
    blocks = ceil_div(weight.bands, blocking.block_bands) * ceil_div(count, blocking.rows)
    return blocking, max(1, min(_ENOUGH_BLOCKS // blocks, weight.chunks // 8))
