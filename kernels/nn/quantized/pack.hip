// pack_plane: bits [lowest, lowest + BITS) of a row-major matrix of bytes, as a plane of a
//             quantized weight. rocarray/nn/quantized/formats.py has the layout.
// Work:  a thread for each word.
// Edges: padding gets zero codes, and the positions 0 and 1.

#include "quantized.h"
#include "target/scheduling.h"

namespace ra {
// A byte for each column; for each kept column of a 2:4 weight; or the positions of those.
enum class Dealing { ALL, KEPT, POSITIONS };

template <int THREADS, int BITS, Dealing DEALING>
RA_DEVICE void pack_plane(u32* plane, const u8* codes, i64 words, int rows, int columns, int chunks,
                          int lowest) {
  constexpr int RUN = DEALING == Dealing::ALL ? OCTET : OCTET / 2, IN_WORD = 32 / BITS;
  constexpr int WORDS = OCTETS * RUN / IN_WORD, ADJACENT = WORDS < 4 ? WORDS : 4;
  constexpr int SLAB = BAND * HANDS * ADJACENT, PER_CHUNK = BAND * HANDS * WORDS;
  for_each<THREADS>(words, [&](i64 item) {
    const int tile = item / PER_CHUNK, within = item % PER_CHUNK, share = within % SLAB / ADJACENT;
    const int row = tile / chunks * BAND + share / HANDS, hand = share % HANDS;
    const int first = (within / SLAB * ADJACENT + within % ADJACENT) * IN_WORD;
    constexpr bool IN_ORDER = DEALING == Dealing::POSITIONS;
    const auto column_of = [&](int e) {
      const int i = first + e;
      const int place = IN_ORDER ? hand * IN_WORD + e : (i / RUN * HANDS + hand) * RUN + i % RUN;
      return tile % chunks * (OCTETS * HANDS * RUN) + place;
    };
    u32 early[IN_WORD];
    if constexpr (BRANCHES_STALL) {
      RA_UNROLL for (int e = 0; e < IN_WORD; ++e)
        early[e] = codes[i64(lesser(row, rows - 1)) * columns + lesser(column_of(e), columns - 1)];
      keep_order();
      RA_UNROLL for (u32& byte : early) byte = settled(byte);
    }
    u32 word = 0;
    RA_UNROLL for (int e = 0; e < IN_WORD; ++e) {
      const int column = column_of(e);
      u32 code = IN_ORDER ? e % 2 : 0;
      if (row < rows && column < columns)
        code = (BRANCHES_STALL ? int(early[e]) : codes[i64(row) * columns + column]) >> lowest;
      word |= code % (1u << BITS) << (IN_ORDER ? BITS * e : bit_of_code<BITS>(e));
    }
    plane[item] = word;
  });
}
}  // namespace ra
