// elementwise: results = expression(inputs), over any strides.
// Work:  a thread handles one pack at a time, in one of three arrangements.
// Limit: memory bandwidth, so each arrangement keeps a wave's accesses adjacent.
// `Source` is generated (compiler/source.py): it addresses the operands and holds the expression.

#include "real.h"

namespace ra {
// A pack is adjacent elements of one row, moved with vector instructions where the operand allows.
template <int THREADS, class Source, class Index>
RA_DEVICE void map_packs(const Source& source, Index packs) {
  for_each<THREADS, true>(packs, [&](Index pack) {
    const int count = source.count(pack);
    const bool full = count == Source::WIDTH;
    if constexpr (RA_SERIAL) {
      // A host compiler keeps a pack in vector registers only if no branch rejoins within it.
      if (full) {
        const auto inputs = source.template load<true>(pack, 0, count);
        return source.template store<true>(pack, count, source.compute(inputs));
      }
    }
    const bool vectors = full && !RA_SERIAL;
    const auto result = source.compute(vectors ? source.template load<true>(pack, 0, count)
                                               : source.template load<false>(pack, 0, count));
    if (vectors) source.template store<true>(pack, count, result);
    else source.template store<false>(pack, count, result);
  });
}

// A pack's elements lie a block apart, so that scalar accesses are adjacent across the wave.
// This takes any layout: short rows, odd alignment, strided results. Unless the grid is FITTED to
// the size, any grid will do.
template <int THREADS, bool FITTED, class Source, class Index>
RA_DEVICE void map_spread(const Source& source, Index size) {
  constexpr int WIDTH = Source::WIDTH, SPAN = THREADS * WIDTH;
  const Index thread = THREADS == 1 ? 0 : threadIdx.x;
  const auto map_group = [&](Index group) {
    const Index first = group * SPAN + thread;
    if (first >= size) return;
    typename Source::Inputs inputs;
    RA_UNROLL for (int e = 0; e < WIDTH; ++e)
      source.load_element(inputs, e, lesser(first + e * THREADS, size - 1));
    const auto result = source.compute(inputs);
    RA_UNROLL for (int e = 0; e < WIDTH; ++e)
      if (first + e * THREADS < size) source.store_element(result, e, first + e * THREADS);
  };
  if constexpr (FITTED) for_own_block_item((size + (SPAN - 1)) / SPAN, map_group);
  else for_each_block_item((size + (SPAN - 1)) / SPAN, map_group);
}

// For inputs whose fastest axis (y) is not the result's (x). A thread takes a square of
// WIDTH x WIDTH, reads each operand along its own fastest axis, and transposes in registers.
// Eight lanes lie along x and the rest of the wave along y, so both directions fill whole memory
// sectors with no shared memory and no barrier. A block covers 16 x 16 squares.
template <int THREADS, bool FULL, class Source, class Index>
RA_DEVICE void map_squares(const Source& source, Index tiles, Index x_size, Index y_size) {
  constexpr int WIDTH = Source::WIDTH, SIDE = 16;
  for_each_block_item(tiles, [&](Index tile) {
    const auto corner = source.corner(tile);
    RA_NO_UNROLL for (int square = threadIdx.x; square < SIDE * SIDE; square += THREADS) {
      const Index x = (corner.x * SIDE + square % 8 + square / 128 * 8) * WIDTH;
      const Index y = (corner.y * SIDE + square / 8 % SIDE) * WIDTH;
      if (x >= x_size || y >= y_size) continue;
      const int columns = FULL ? WIDTH : lesser<Index>(WIDTH, x_size - x);
      const int rows = FULL ? WIDTH : lesser<Index>(WIDTH, y_size - y);
      typename Source::Inputs inputs[WIDTH];
      source.template load_square<FULL>(inputs, corner, x, y, columns, rows);
      RA_UNROLL for (int row = 0; row < WIDTH; ++row)
        if (row < rows)
          source.template store_row<FULL>(corner, x, y + row, columns, source.compute(inputs[row]));
    }
  });
}
}  // namespace ra
