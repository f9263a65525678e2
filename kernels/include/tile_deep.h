// Tiles 32 deep, for weights that are decoded in registers: dense, or with a left operand that
// keeps two of every four columns. See docs/tiles.md.

#include "tile.h"

namespace ra {
constexpr int DEEP = 32;

// Each hand holds runs of 8 adjacent columns. The instructions number them otherwise, but any order
// that both operands share gives the same product. T is a half or i8.
template <class T> struct DeepTile {
  using Element = T;
  using Step = Tile<T>;
  using Rows = typename Step::Left::Rows;
  template <int EXTENT, int RUN>
  using Dealt = Deal<EXTENT, RUN, Step::Left::Columns::HANDS, Step::Left::Columns::APART>;
  using Accumulator = typename Step::Accumulator;
  using Left = Fragment<Role::LEFT, T, Rows, Dealt<DEEP, 8>>;
  using Right = Fragment<Role::RIGHT, T, Rows, Dealt<DEEP, 8>>;

  static RA_DEVICE void multiply_add(Accumulator& sums, const Left& a, const Right& b) {
    if constexpr (is_same<Left, typename PanelTile<T>::Left>) {
      PanelTile<T>::multiply_add(sums, a, b);
    } else {
      RA_UNROLL for (int step = 0; step < DEEP / Step::DEPTH; ++step)
        Step::multiply_add(sums, part<typename Step::Left>(a, step),
                           part<typename Step::Right>(b, step));
    }
  }

  // Over the columns [16 * half, 16 * half + 16) alone.
  static RA_DEVICE void multiply_add_half(Accumulator& sums, const Left& a, Right b, int half) {
    using Columns = typename Right::Columns;
    if constexpr (Columns::HANDS <= 2 && Step::DEPTH == DEEP / 2) {
      Step::multiply_add(sums, part<typename Step::Left>(a, half),
                         part<typename Step::Right>(b, half));
    } else {
      RA_UNROLL for (int w = 0; w < int(sizeof(b)) / 4; ++w)
        if (Columns::index(w * 4 / sizeof(T) % Columns::COUNT) / 16 != half) b.held[w] = 0;
      multiply_add(sums, a, b);
    }
  }

  // An element of the product, from a lane's sum for it.
  static RA_DEVICE f32 whole(f32 sum) { return sum; }

 private:
  template <class F, class Whole> static RA_DEVICE F part(const Whole& whole, int step) {
    constexpr int WORDS = sizeof(F) / 4 / F::ROWS, ROW = sizeof(Whole) / 4 / F::ROWS;
    F fragment;
    RA_UNROLL for (int w = 0; w < WORDS * F::ROWS; ++w)
      fragment.held[w] = whole.held[w / WORDS * ROW + step * WORDS + w % WORDS];
    return fragment;
  }
};

// A 2:4 operand of halves: the 16 kept elements of each row, and for each of the lane's rows a word
// whose bits 2e and 2e + 1 say where kept element e lies among its four columns. Of each two
// elements, the first has the lower position.
template <class Dense> struct SparseLeft {
  using Kept = Fragment<Role::LEFT, typename Dense::Element, typename Dense::Rows,
                        typename Dense::template Dealt<DEEP / 2, 4>>;
  Kept kept;
  Pack<u32, Kept::ROWS> positions;
  // A constant below the tile's TURNS. Only lanes whose `own_turn` it is need hold the positions.
  int turn;

  // The positions of run r of the lane's row i, in the low byte.
  RA_DEVICE u32 positions_of(int i, int r) const {
    return positions[i] >> 2 * Kept::Columns::index(4 * r);
  }
};

// A sparse tile on the instructions of a dense one: zeros fill the gaps.
template <class Dense> struct FilledTile {
  using Accumulator = typename Dense::Accumulator;
  using Left = SparseLeft<Dense>;
  using Right = typename Dense::Right;

  static constexpr int TURNS = 1;
  static RA_DEVICE int own_turn() { return 0; }

  // Stores the 8 elements from `column` on in a row that right operands are to be loaded from.
  static RA_DEVICE void store_run(typename Dense::Element* row, int column,
                                  const Pack<u32, 4>& run) {
    store_vector(reinterpret_cast<u32*>(row + column), run);
  }

  static RA_DEVICE void multiply_add(Accumulator& sums, const Left& a, const Right& b) {
    constexpr int PAIRS = Left::Kept::COLUMNS / 2;
    typename Dense::Left filled;
    RA_UNROLL for (int w = 0; w < Left::Kept::ROWS * PAIRS; ++w) {
      const u32 pair = a.kept.held[w], at = a.positions_of(w / PAIRS, w % PAIRS / 2) >> w % 2 * 4;
      const u64 four = u64(pair & 0xffff) << at % 4 * 16 | u64(pair >> 16) << at / 4 % 4 * 16;
      filled.held[2 * w] = u32(four), filled.held[2 * w + 1] = four >> 32;
    }
    Dense::multiply_add(sums, filled, b);
  }
};

// A target specializes this for the tiles that it has sparse instructions for.
template <class Dense> struct SparseTile : FilledTile<Dense> {};
}  // namespace ra

#if RA_MATRIX_MMA_SYNC
#include "target/nvidia_sparse.h"
#elif RA_MATRIX_CDNA3 || RA_MATRIX_RDNA4
#include "target/amd_sparse.h"
#endif

#if RA_MATRIX_DOT || RA_MATRIX_RDNA3 || RA_MATRIX_RDNA4
#include "target/amd_dots.h"
#endif
