// Woven tiles, for operands that have k down a panel's columns, on chips whose lanes hold one row
// of an operand. A plain transposed load would read each element by itself. So WEAVE tiles take
// WEAVE * TILE columns in turn, and one wide read serves them all: row r of tile t is the
// panel's column r * WEAVE + t. The sums of those tiles are woven likewise.

#include "tile_panel.h"

namespace ra {
// The words made of two words' low halves, and of their high ones.
RA_DEVICE Pack<u32, 2> zip_halves(u32 first, u32 second) {
#if RA_VENDOR_AMD && !RA_HOST
  return {{__builtin_amdgcn_perm(second, first, 0x05040100),
           __builtin_amdgcn_perm(second, first, 0x07060302)}};
#else
  return {{(first & 0xffff) | second << 16, first >> 16 | (second & 0xffff0000)}};
#endif
}

// The bytes of two words, taken in turn.
RA_DEVICE Pack<u32, 2> zip_bytes(u32 first, u32 second) {
#if RA_VENDOR_AMD && !RA_HOST
  return {{__builtin_amdgcn_perm(second, first, 0x05010400),
           __builtin_amdgcn_perm(second, first, 0x07030602)}};
#else
  const auto spread = [](u32 half) { return (half & 0xff) | (half & 0xff00) << 8; };
  return {{spread(first) | spread(second) << 8, spread(first >> 16) | spread(second >> 16) << 8}};
#endif
}

// The operands whose corner is the panel's (row, column): multiples of their depth, and of
// WEAVE * TILE.
template <class F, int WEAVE, class P>
RA_DEVICE Pack<F, WEAVE> load_woven(const P& panel, int row, int column) {
  using T = typename P::Element;
  static_assert(F::ROWS == 1 && is_same<T, typename F::Element>, "a lane holds one row, as stored");
  constexpr int BYTES = WEAVE * sizeof(T);
  static_assert(BYTES >= 2 && BYTES <= 16 && (sizeof(T) > 1 || WEAVE <= 4), "one read a row");
  const auto read = [&](int j) {
    // An order repeats after so many rows and columns. A compiler that is not told so keeps many
    // more addresses in registers.
    constexpr int DOWN = F::Columns::EXTENT > TILE ? F::Columns::EXTENT : TILE;
    constexpr int ACROSS = BANK_CHUNKS * P::CHUNK;
    const Coords at = F::coords(0, j);
    const T* from = panel.at(row % DOWN + at.column, column % ACROSS + at.row * WEAVE) +
                    (row / DOWN * DOWN * P::COLUMNS + column / ACROSS * ACROSS);
    if constexpr (BYTES == 2) return Pack<u32, 1>{{*reinterpret_cast<const u16*>(from)}};
    else return load_vector<BYTES / 4>(reinterpret_cast<const u32*>(from));
  };
  Pack<F, WEAVE> operands;
  RA_UNROLL for (int w = 0; w < int(sizeof(F)) / 4; ++w) {
    if constexpr (sizeof(T) == 4) {
      const auto words = read(w);
      RA_UNROLL for (int t = 0; t < WEAVE; ++t) operands[t].held[w] = bit_cast<T>(words[t]);
    } else if constexpr (sizeof(T) == 2) {
      const auto even = read(2 * w), odd = read(2 * w + 1);
      RA_UNROLL for (int t = 0; t < WEAVE; ++t)
        operands[t].held[w] = zip_halves(even[t / 2], odd[t / 2])[t % 2];
    } else {
      const auto low = zip_bytes(read(4 * w)[0], read(4 * w + 1)[0]);
      const auto high = zip_bytes(read(4 * w + 2)[0], read(4 * w + 3)[0]);
      RA_UNROLL for (int t = 0; t < WEAVE; ++t)
        operands[t].held[w] = zip_halves(low[t / 2], high[t / 2])[t % 2];
    }
  }
  return operands;
}

// `store_fragment` for the WEAVE accumulators from `sums` on, whose columns are woven.
template <bool VECTORS, int WEAVE, class F, class T, class Index>
RA_DEVICE void store_woven(T* to, Index pitch, int rows, int columns, const F* sums) {
  static_assert(F::ROWS == 1, "a lane holds a part of one row");
  constexpr int RUN = F::Columns::RUN * WEAVE, WIDEST = 16 / sizeof(T);
  constexpr int WIDTH = !VECTORS ? 1 : RUN < WIDEST ? RUN : WIDEST;
  const int row = F::Rows::index(0);
  if (row >= rows) return;
  RA_UNROLL for (int first = 0; first < F::COLUMNS * WEAVE; first += WIDTH) {
    const int column = F::Columns::index(first / WEAVE) * WEAVE + first % WEAVE;
    if (column >= columns) continue;
    Pack<T, WIDTH> run;
    RA_UNROLL for (int e = 0; e < WIDTH; ++e)
      run[e] = cast<T>(sums[(first + e) % WEAVE](0, (first + e) / WEAVE));
    store_vector(to + (row * pitch + column), run);
  }
}
}  // namespace ra
