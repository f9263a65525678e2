// Panel: a matrix in shared memory, arranged so that fragments load from it without bank conflicts.

#include "tile_order.h"

namespace ra {
// Row-major, but for the Order of nearby 16-byte chunks.
template <class T, int ROWS_, int COLUMNS_, class Order = RowOrder> struct alignas(128) Panel {
  using Element = T;
  static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_;
  // The elements that stay adjacent, from any column that is a multiple of it.
  static constexpr int CHUNK = RA_SERIAL ? COLUMNS : 16 / sizeof(T);
  static_assert(COLUMNS % CHUNK == 0, "a panel's rows are whole chunks of 16 bytes");

  T elements[ROWS * COLUMNS];

  static RA_DEVICE u32 offset(u32 row, u32 column) {
    RA_ASSERT(row < ROWS && column < COLUMNS, "an access outside a panel");
    return Order::template offset<Panel>(row, column);
  }
  RA_DEVICE T* at(int row, int column) { return elements + offset(row, column); }
  RA_DEVICE const T* at(int row, int column) const { return elements + offset(row, column); }
};

// Reads each lane's elements with the widest loads that its runs allow. A target specializes this
// where it has an instruction for the job.
template <class F, bool TRANSPOSED, class = void> struct FragmentLoader {
  template <class P> static RA_DEVICE F load(const P& panel, int row, int column) {
    using Down = Choose<TRANSPOSED, typename F::Columns, typename F::Rows>;
    using Across = Choose<TRANSPOSED, typename F::Rows, typename F::Columns>;
    constexpr int WIDTH = Across::RUN < P::CHUNK ? Across::RUN : P::CHUNK;
    typename F::Elements elements;
    RA_UNROLL for (int i = 0; i < Down::COUNT; ++i) {
      RA_UNROLL for (int j = 0; j < Across::COUNT; j += WIDTH) {
        const auto* from = panel.at(row + Down::index(i), column + Across::index(j));
        const auto run = load_vector<WIDTH>(from);
        RA_UNROLL for (int e = 0; e < WIDTH; ++e)
          elements[TRANSPOSED ? F::place(j + e, i) : F::place(i, j + e)] =
              cast<typename F::Element>(run[e]);
      }
    }
    return F::of(elements);
  }
};

// The operand whose corner is the panel's (row, column), with k along the panel's rows.
// `column` is a multiple of the tile's DEPTH.
template <class F, class P> RA_DEVICE F load_fragment(const P& panel, int row, int column) {
  RA_ASSERT(column % F::Columns::EXTENT == 0, "a fragment's first column is misaligned");
  return FragmentLoader<F, false>::load(panel, row, column);
}

// The same for a panel that has k down its columns. `column` is a multiple of TILE.
template <class F, class P> RA_DEVICE F load_transposed(const P& panel, int row, int column) {
  RA_ASSERT(column % TILE == 0, "a fragment's first column is misaligned");
  return FragmentLoader<F, true>::load(panel, row, column);
}
}  // namespace ra
