// Where a panel keeps each 16-byte chunk, so that fragments load from it without bank conflicts.
//
// Shared memory serves a wave's read in phases, each of as many lanes as its banks have room for.
// A phase is slow if two of its lanes want different words of one bank. docs/tiles.md has the
// phases of each chip. Padding would do as much as these orders, but costs up to a third of the room.

#include "tile_fragment.h"

namespace ra {
// The chunks that the banks hold side by side.
#if RA_HAS_WIDE_BANKS
constexpr u32 BANK_CHUNKS = 16;
#else
constexpr u32 BANK_CHUNKS = 8;
#endif

// For lanes that read one chunk each of successive rows. The order repeats after 16 rows.
struct RowOrder {
  template <class P> static RA_DEVICE u32 offset(u32 row, u32 column) {
    constexpr u32 CHUNKS = P::COLUMNS / P::CHUNK, SPAN = CHUNKS % 8 ? CHUNKS & -CHUNKS : 8;
    if constexpr (BANK_CHUNKS == 16 && (CHUNKS % 16 == 0 || CHUNKS == 8) && P::ROWS % 2 == 0) {
      // Bit 2 of the row picks the banks' half, which also suits `load_woven`.
      const u32 low = CHUNKS == 8 ? (row / 2 & 3) : row & 3;
      return (row * P::COLUMNS + column) ^ (low | (row & 4) * 2 | (row & 8) / 2) * P::CHUNK;
    } else if constexpr (BANK_CHUNKS == 16 && CHUNKS == 4) {
      // A phase has rows 0 to 3 and 12 to 15, and of rows 4 to 11 the same chunk or the next.
      return row * P::COLUMNS + (column ^ ((row / 2 & 2) ^ (row / 8 & 1) * 3) * P::CHUNK);
    } else if constexpr (mixes_half_waves<typename P::Element> && SPAN > 1) {
      return row * P::COLUMNS + (column ^ (row / (8 / SPAN) % SPAN ^ row / 8 % 2) * P::CHUNK);
    } else {
      // The same chunk of eight successive rows covers all the banks.
      return row * P::COLUMNS + (column ^ row / (8 / SPAN) % SPAN * P::CHUNK);
    }
  }

 private:
  // Before gfx12, a Radeon's phase has lanes of both half-waves. Without a matrix instruction,
  // those read right operands from rows that are 8 apart.
#if RA_MATRIX_RDNA3 || RA_MATRIX_DOT
  template <class T> static constexpr bool mixes_half_waves = sizeof(T) >= 4;
#else
  template <class T> static constexpr bool mixes_half_waves = false;
#endif
};

// For `load_woven`, where each 16 lanes read one stretch of a row, and the next 16 that of the row
// one run of Depths further down. Stretches too short to fill the banks are moved side by side.
template <class Depths, int WEAVE> struct WovenOrder {
  template <class P> static RA_DEVICE u32 offset(u32 row, u32 column) {
    constexpr u32 RUN = Depths::RUN, STRETCH = TILE * WEAVE, LINE = BANK_CHUNKS * P::CHUNK;
    const u32 plain = row * P::COLUMNS + column;
    if constexpr (STRETCH >= LINE || RUN * P::COLUMNS % LINE != 0) return plain;
    else return plain ^ row / RUN % Depths::HANDS * STRETCH % LINE;
  }
};
}  // namespace ra
