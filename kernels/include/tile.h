// Tiles: a wave's D += A * B^T, on whatever the target has for it. See docs/tiles.md.
// D is TILE x TILE, and A and B are TILE x DEPTH. Every lane of the wave makes each call together.
// A kernel includes this file alone; the targets' files must be included nowhere else.

#include "tile_panel.h"
#include "tile_scalar.h"
#include "tile_woven.h"

#if RA_MATRIX_MMA_SYNC
#include "target/nvidia_matrix.h"
#elif RA_VENDOR_AMD
#include "target/amd_matrix.h"
#endif

#include "tile_staging.h"

namespace ra {
// T is a half, a real, a complex number or a signed integer.
template <class T> struct Tile {
  using Unit = TileUnit<T>;
  using Sum = SumOf<T>;
  using Accumulator = typename Unit::Fragments::Accumulator;
  using Left = typename Unit::Fragments::Left;
  using Right = typename Unit::Fragments::Right;
  // A power of two up to 32, and at most TILE unless T is i8.
  static constexpr int DEPTH = Left::Columns::EXTENT;

  static RA_DEVICE void multiply_add(Accumulator& sums, const Left& a, const Right& b) {
    Unit::run(sums, a, b);
  }

  // Whether one instruction can take the operands of two steps, as `multiply_add_pair` needs.
#if RA_HAS_DOUBLE_MFMA
  static constexpr bool TAKES_PAIRS = is_half<T>;
#else
  static constexpr bool TAKES_PAIRS = false;
#endif
  static RA_DEVICE void multiply_add_pair(Accumulator& sums, const Pack<Left, 2>& a,
                                          const Pack<Right, 2>& b) {
    Unit::run(sums, a, b);
  }

  // An accumulator's columns [first, first + DEPTH), rounded to T, as the next product's A.
  // `first` is a multiple of DEPTH, from an unrolled loop.
  static RA_DEVICE Left to_operand(const Accumulator& sums, int first) {
    static_assert(!is_same<T, i8>, "an int8 operand can be wider than an accumulator");
    using Columns = typename Accumulator::Columns;
    using Element = typename Left::Element;
    typename Left::Elements operand;
    RA_UNROLL for (int i = 0; i < Left::ROWS; ++i) {
      Pack<T, Columns::COUNT> own;
      RA_UNROLL for (int j = 0; j < Columns::COUNT; ++j) own[j] = cast<T>(sums(i, j));
      if constexpr (Left::COLUMNS == Columns::COUNT && DEPTH == TILE) {
        // The lane already has the columns that it needs.
        static_assert(Left::Columns::RUN == Columns::RUN, "the two are dealt alike");
        RA_UNROLL for (int j = 0; j < Left::COLUMNS; ++j)
          operand[Left::place(i, j)] = cast<Element>(own[j]);
      } else if constexpr (Columns::HANDS == 2 && DEPTH == TILE) {
        // It needs the whole row, and one other lane has the rest.
        const auto other = shuffle_xor(own, Columns::APART);
        const auto even = Columns::hand() ? other : own, odd = Columns::hand() ? own : other;
        RA_UNROLL for (int k = 0; k < DEPTH; ++k)
          operand[Left::place(i, k)] = (Columns::hand_of(k) ? odd : even)[Columns::place_of(k)];
      } else {
        RA_UNROLL for (int k = 0; k < DEPTH; ++k) {
          const int hands_away = Columns::hand_of(first + k) - Columns::hand();
          const int lane = lane_index() + hands_away * Columns::APART;
          const T element = shuffle(own[Columns::place_of(first + k)], lane);
          operand[Left::place(i, k)] = cast<Element>(element);
        }
      }
    }
    return Left::of(operand);
  }
};

// Two steps of a tile as one, in which a lane's runs along k are twice as long.
template <class T> struct DoubleTile {
  using Step = Tile<T>;
  using Accumulator = typename Step::Accumulator;
  static constexpr int DEPTH = 2 * Step::DEPTH;
  using Depths = Deal<DEPTH, 2 * Step::Left::Columns::RUN, Step::Left::Columns::HANDS, TILE>;
  using Left = Fragment<Role::LEFT, T, typename Step::Left::Rows, Depths>;
  using Right = Fragment<Role::RIGHT, T, typename Step::Right::Rows, Depths>;

  static RA_DEVICE void multiply_add(Accumulator& sums, const Left& a, const Right& b) {
    Step::Unit::run(sums, a, b);
  }
};

// The tile for operands that come from panels: a lane's part of one is at least a whole chunk.
// Reads of half a chunk would be twice as many, and each would meet a bank conflict.
template <class T>
using PanelTile = Choose<(sizeof(typename Tile<T>::Left) < 16), DoubleTile<T>, Tile<T>>;
}  // namespace ra
