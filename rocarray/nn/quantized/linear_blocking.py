"""How nn/quantized/linear_tiles.hip divides its work, on each target."""

from __future__ import annotations

from typing import NamedTuple

from rocarray.compiler.indexing import ceil_div
from rocarray.ir.dtypes import DType
from rocarray.ir.target import Target
from rocarray.nn.quantized.coding import CHUNK, Coded

# None of these depends on the GPU's size, so that results repeat on any.
#: The chunks are split until there are about this many blocks, but not into fewer than this each.
_ENOUGH_BLOCKS, _LEAST_SPLIT = 264, 8
#: From this many bands on, blocks fill a GPU without help.
_MANY_BANDS = 1024
_DOT_ROWS = 4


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
    #: Whether it multiplies by dot products rather than matrix instructions.
    dots: bool = False
    #: As `Kernel`'s.
    resident_blocks: int | None = None
    #: Whether a table is looked up in 32 KB of shared memory, a pair at a time. NVIDIA only.
    shared_table: bool = False
    #: Whether x goes straight to shared memory, which leaves registers for more sums. NVIDIA only.
    copies_x: bool = False

    @property
    def waves(self) -> int:
        return self.waves_down * self.waves_across

    @property
    def block_bands(self) -> int:
        return self.waves_down * self.bands

    @property
    def round(self) -> int:
        return self.waves_across * self.slots

    def declaration(self, ctype: str) -> str:
        names = [name for name in self._fields if name not in ("dots", "resident_blocks")]
        listed = ", ".join(f"{name.upper()} = {getattr(self, name):d}" for name in names)
        dense = f"DotTile<{ctype}, {self.rows}>" if self.dots else f"DeepTile<{ctype}>"
        return (
            f"struct Blocking {{\n  using Dense = {dense};\n  static constexpr int {listed};\n}};\n"
        )


def has_tiles(target: Target, weight: Coded, operand: DType) -> bool:
    """Whether the tile kernel can multiply `operand` by this weight."""
    sizes = {"fma": (), "dot": (2,)}.get(target.matrix, (1, 2))
    return operand.itemsize in sizes and weight.coding.span > 1


def most_rows(target: Target, weight: Coded, operand: DType) -> int:
    """The rows of x beyond which it is faster to dequantize the weight and multiply by that."""
    if not has_tiles(target, weight, operand) or target.matrix == "dot":
        return 16
    return 256 if weight.coding.span == CHUNK else 128


def choose_blocking(
    target: Target, weight: Coded, operand: DType, count: int
) -> tuple[Blocking, int]:
    """The blocking for `count` rows of x, and the most splits."""
    if target.vendor == "nvidia":
        blocking = _timed(weight, count)
    else:
        blocking = _fitted(target, weight, operand, count)
    blocks = ceil_div(weight.bands, blocking.block_bands) * ceil_div(count, blocking.rows)
    # A block of one band already spreads the chunks over its waves.
    wanted = _ENOUGH_BLOCKS // (blocks * (4 if blocking.block_bands == 1 else 1))
    return blocking, max(1, min(wanted, weight.chunks // _LEAST_SPLIT))


def _timed(weight: Coded, count: int) -> Blocking:
    """The fastest of those tried on an H100 or H200."""
    many, is_sparse = weight.bands >= _MANY_BANDS, weight.coding.has("positions")
    # With one scale a chunk, little arithmetic and few registers go to scales.
    light = weight.coding.span == CHUNK and weight.coding.number != "table"
    if count == 1:
        return _timed_for_one_row(weight, light)
    if count <= 8:
        return Blocking(8, 2, 2, 2, 1) if many else Blocking(8, 1, 1, 8, 1)
    if count <= 16:
        if many and light and is_sparse:
            return Blocking(16, 2, 4, 2, 1, resident_blocks=2)
        return Blocking(16, 4 if many and light and weight.coding.bits == 4 else 2, 2, 2, 1)
    if count <= 32 or not light:
        return Blocking(32, 2, 4, 1, 1, centred=True)
    if weight.coding.bits == 4 and weight.coding.number == "unsigned" and not is_sparse:
        return Blocking(64, 2, 4, 1, 1, centred=True, resident_blocks=2, copies_x=True)
    return Blocking(64, 2, 8, 1, 1, centred=True)


def _timed_for_one_row(weight: Coded, light: bool) -> Blocking:
    coding, is_table = weight.coding, weight.coding.number == "table"
    if weight.bands <= _ENOUGH_BLOCKS:
        across = 8 if weight.chunks >= 16 and not is_table else 4
        return Blocking(1, 1, 1, across, 2, shared_table=is_table)
    if light:
        return Blocking(1, 1, 1, 4, 2, stages=1, resident_blocks=7)
    if is_table or (coding.span == 16 and coding.has("subscales")):
        return Blocking(1, 2, 1, 4, 1, shared_table=is_table)
    if weight.bands >= _MANY_BANDS and coding.bits == 4 and coding.has("subscales"):
        return Blocking(1, 1, 2, 1, 4)
    return Blocking(1, 1, 1, 4, 2)


def _fitted(target: Target, weight: Coded, operand: DType, count: int) -> Blocking:
    """AMD's, which are chosen to fit the registers and to leave several waves on a SIMD."""
    slots = 2 if weight.coding.bits <= 4 or target.wave == 64 else 1
    few = count <= _DOT_ROWS or target.matrix == "dot"
    if few and target.wave == 64:
        return Blocking(1 if count == 1 else _DOT_ROWS, 1, 1, 4, slots)
    if few and operand.itemsize == 2:
        rows, slots = (1, slots) if count == 1 else (_DOT_ROWS, 1)
        return Blocking(rows, 1, 1, 4, slots, centred=count > 1, dots=True)
    if target.matrix == "rdna3":  # whose operands take twice the registers
        return Blocking(16 if count <= 16 else 32, 1, 4, 1, 1, centred=True)
    return Blocking(16, 2, 2, 2, 1) if count <= 16 else Blocking(32, 2, 4, 1, 1, centred=True)
