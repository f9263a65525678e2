// dequantize: a quantized weight, or some of its rows, as a dense matrix.
// Work:  a thread for each hand of each row and chunk, in the order in which they are stored.
// Edges: a picked row outside the weight is recorded as primitives/index_faults.py describes.
// Limit: memory bandwidth, mostly that of the stores. Four threads fill 32 adjacent columns.

#include "quantized.h"

namespace ra {
// Row r of `out` is row picks[r] of the weight, or its row r if `picks` is null.
template <int THREADS, class Coding, class T>
RA_DEVICE void dequantize(const Weights<Coding>& weights, T* out, const i64* picks, i64* faults,
                          i64 count) {
  const u32 chunks = weights.chunks;
  const int columns = weights.columns;
  for_each<THREADS>((count + BAND - 1) / BAND * chunks * (BAND * HANDS), [&](i64 item) {
    const u32 tile = u64(item) / (BAND * HANDS), band = tile / chunks;
    const i64 place = i64(band) * BAND + u32(item) / HANDS % BAND;
    if (place >= count) return;
    i64 row = picks ? picks[place] : place;
    if (row < -weights.rows || row >= weights.rows) {
      faults[0] = faults[1] = 1, faults[2] = row;
      row = 0;
    }
    if (row < 0) row += weights.rows;
    T* const to = out + place * columns;
    const auto write = [&](int column, const Pack<f32, OCTET>& values) {
      if (column >= columns) return;
      Pack<T, OCTET> rounded;
      RA_UNROLL for (int e = 0; e < OCTET; ++e) rounded[e] = cast<T>(values[e]);
      if constexpr (Coding::HAS_ORDER) {
        RA_UNROLL for (int e = 0; e < OCTET; ++e)
          if (column + e < columns)
            to[lesser<u32>(weights.order[column + e], columns - 1)] = rounded[e];
      } else if (columns % OCTET == 0) {
        store_vector(to + column, rounded);
      } else {
        store_strided(to + column, 1, columns - column, rounded);
        keep_loads_in_branch();
      }
    };
    weights.for_each_octet(row, tile - band * chunks, u32(item) % HANDS, write);
  });
}
}  // namespace ra
