// What attention's forward and backward kernels are made of.
//
// In each, a block keeps some rows of one side (Resident), while the rows of the other side pass
// through shared memory, STEP at a time (Passing). The scores of one step live in registers.

#include "real.h"
#include "target/attention_instructions.h"
#include "tile.h"

namespace ra::attention {
// HEAD columns are at hand at once. If a head has more, it is SLICED: scores are summed over the
// slices, and a block makes one slice of the result. The first HELD residents stay in registers.
template <class T_, class Index_, int HEAD_, bool SLICED_, int WAVES_, int DOWN_, int STEP_,
          int HELD_>
struct Blocking {
  using T = T_;
  using Index = Index_;
  using Tiles = Tile<T>;
  // For the scores, whose operands both come from memory.
  using ScoreTiles = PanelTile<T>;
  using Sums = typename Tiles::Accumulator;
  static constexpr int HEAD = HEAD_, STEP = STEP_, HELD = HELD_;
  static constexpr bool SLICED = SLICED_;
  static_assert(!SLICED || !HELD, "a sliced resident is staged anew for each slice");
  // The tiles of one wave's scores.
  static constexpr int DOWN = DOWN_, ACROSS = STEP / TILE;
  static constexpr int ROWS = WAVES_ * DOWN * TILE, THREADS = WAVES_ * TILE_LANES;
  using Scores = Sums[DOWN][ACROSS];
  using Result = Sums[DOWN][HEAD / TILE];
  // How many of the result's tiles are woven together. See tile_woven.h.
  static constexpr int WEAVE =
      Tiles::Right::ROWS > 1 ? 1 : sizeof(T) == 2 && Tiles::Right::COLUMNS < TILE ? 4 : 2;

  // The wave's first row in the block.
  static RA_DEVICE int wave_row() { return known_alike(wave_index()) % WAVES_ * (DOWN * TILE); }
};

// One head. On a GPU `corner`, `pitch` and `columns` are multiples of 16 bytes.
template <class T, class Index> struct Matrix {
  T* corner;
  Index pitch;
  int rows, columns;
  template <class P, int THREADS> using StagerOf = Stager<P, THREADS, true>;
  static constexpr bool IN_PAGES = false;

  RA_DEVICE T* at(int row, int column) const { return corner + (row * pitch + column); }
};
template <class B> using Input = Matrix<const typename B::T, typename B::Index>;

template <class T, class Index>
RA_DEVICE Window<T, Index> window(const Matrix<const T, Index>& matrix, int row, int column) {
  return {matrix.at(row, column), matrix.pitch, 1, matrix.rows - row, matrix.columns - column};
}

// Calls body(down, across, i, j) for each of a lane's elements in a grid of tiles.
template <class F, int DOWN, int ACROSS, class Body>
RA_DEVICE void for_elements(const F (&)[DOWN][ACROSS], Body body) {
  RA_UNROLL for (int down = 0; down < DOWN; ++down) {
    RA_UNROLL for (int across = 0; across < ACROSS; ++across) {
      RA_UNROLL for (int i = 0; i < F::ROWS; ++i) {
        RA_UNROLL for (int j = 0; j < F::COLUMNS; ++j) body(down, across, i, j);
      }
    }
  }
}

// Merges this lane's part of each row over a line of tiles.
template <class F, int ACROSS, class Merge>
RA_DEVICE Pack<f32, F::ROWS> merge_own(const F (&tiles)[ACROSS], Merge merge) {
  F merged = tiles[0];
  RA_UNROLL for (int across = 1; across < ACROSS; ++across) {
    RA_UNROLL for (int e = 0; e < F::ROWS * F::COLUMNS; ++e)
      merged.held[e] = merge(merged.held[e], tiles[across].held[e]);
  }
  Pack<f32, F::ROWS> own;
  RA_UNROLL for (int i = 0; i < F::ROWS; ++i) {
    own[i] = merged(i, 0);
    RA_UNROLL for (int j = 1; j < F::COLUMNS; ++j) own[i] = merge(own[i], merged(i, j));
  }
  return own;
}

// Merges the parts of the lanes that share a row. They all get the same bits.
template <class F, class Merge> RA_DEVICE f32 merge_lanes(f32 own, Merge merge) {
  RA_UNROLL for (int distance = 1; distance < F::Columns::HANDS; distance *= 2)
    own = merge(own, shuffle_xor(own, distance * F::Columns::APART));
  return own;
}

// Writes a wave's result, whose corner is (row, column) of `to`.
template <class B, class Out>
RA_DEVICE void store(const Matrix<Out, typename B::Index>& to, int row, int column,
                     const typename B::Result& result) {
  RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
    RA_UNROLL for (int across = 0; across < B::HEAD / TILE; across += B::WEAVE) {
      const int top = row + down * TILE, left = column + across * TILE;
      if constexpr (B::WEAVE == 1) {
        store_fragment<!RA_SERIAL>(to.at(top, left), to.pitch, to.rows - top, to.columns - left,
                                   result[down][across]);
      } else {
        store_woven<true, B::WEAVE>(to.at(top, left), to.pitch, to.rows - top, to.columns - left,
                                    &result[down][across]);
      }
    }
  }
}

// Fills a panel, with nothing to do meanwhile. It is ready after the next barrier.
template <class B, class P>
RA_DEVICE void fill(P& panel, const Input<B>& from, int row, int column) {
  Stager<P, B::THREADS, true> stager;
  stager.start(panel, window(from, row, column));
  close_round();
  stager.finish(panel);
}

// The block's own rows of a matrix, as left operands. NUMBER tells a kernel's residents apart.
template <class B, int NUMBER> class Resident {
  using Left = typename B::ScoreTiles::Left;
  static constexpr int DEPTH = B::ScoreTiles::DEPTH;

 public:
  static constexpr bool IN_REGISTERS = NUMBER < B::HELD;

  RA_DEVICE Resident(const Input<B>& matrix, int top) : matrix(matrix), top(top) {
    if constexpr (IN_REGISTERS) {
      RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
        RA_UNROLL for (int k = 0; k < B::HEAD; k += DEPTH)
          held[down][k / DEPTH] = read(top + B::wave_row() + down * TILE, k);
      }
    } else if constexpr (!B::SLICED) {
      take_slice(0);
    }
  }

  RA_DEVICE void take_slice(int column) const { fill<B>(panel(), matrix, top, column); }

  RA_DEVICE Left operand(int down, int k) const {
    if constexpr (IN_REGISTERS) return held[down][k / DEPTH];
    else return load_fragment<Left>(panel(), B::wave_row() + down * TILE, k);
  }

 private:
  const Input<B> matrix;
  const int top;
  Left held[B::DOWN][IN_REGISTERS ? B::HEAD / DEPTH : 1];

  static RA_DEVICE auto& panel() {
    __shared__ Panel<typename B::T, B::ROWS, B::HEAD> shared;
    return shared;
  }

  // Past the last row it repeats that row, whose results are not stored.
  RA_DEVICE Left read(int row, int k) const {
    static_assert(sizeof(typename Left::Element) == 2, "only halves are held in registers");
    constexpr int WIDTH = Left::Columns::RUN < 8 ? Left::Columns::RUN : 8;
    Left operand;
    RA_UNROLL for (int i = 0; i < Left::ROWS; ++i) {
      RA_UNROLL for (int j = 0; j < Left::COLUMNS; j += WIDTH) {
        const Coords at = Left::coords(i, j);
        const int column = k + at.column;
        const auto* from = matrix.at(lesser(row + at.row, matrix.rows - 1),
                                     lesser(column, matrix.columns - WIDTH));
        const auto words = load_vector<WIDTH / 2>(reinterpret_cast<const u32*>(from));
        const u32 inside = (column - matrix.columns) >> 31;
        RA_UNROLL for (int w = 0; w < WIDTH / 2; ++w)
          operand.held[Left::place(i, j) / 2 + w] = words[w] & inside;
      }
    }
    return operand;
  }
};

// The rows of a matrix that pass by. First `open`. Then for each step: `fetch` once no wave reads
// the last step's, other work, `arrive`, and then the products. Slices are instead staged as they
// are needed. Where stagers start early, a step's rows set out as the last step's arrive.
// That keeps them in registers all the time, so a kernel without the room says that it is CROWDED.
template <class B, int NUMBER, class From = Input<B>, bool CROWDED = false> class Passing {
  using Tiles = typename B::Tiles;
  using Right = typename Tiles::Right;
  using Rows = Panel<typename B::T, B::STEP, B::HEAD>;
  static constexpr bool EARLY = STARTS_EARLY && !B::SLICED && !CROWDED;

 public:
  RA_DEVICE explicit Passing(const From& matrix) : matrix(matrix) {}

  RA_DEVICE void open(int row) {
    if constexpr (EARLY && From::IN_PAGES) stager.look_up(window(matrix, row, 0));
    if constexpr (EARLY) start(row);
  }

  RA_DEVICE void fetch(int row) {
    if constexpr (!EARLY && !B::SLICED) start(row);
  }

  // A barrier.
  RA_DEVICE void arrive(int row) {
    if constexpr (!B::SLICED) stager.finish(panel());
    await_rounds<0>();
    if constexpr (EARLY) start(row + B::STEP);
  }

  // scores += resident @ rows^T, for the step at `row`.
  template <class R> RA_DEVICE void score(typename B::Scores& scores, const R& resident, int row) {
    if constexpr (B::SLICED) {
      RA_NO_UNROLL for (int column = 0; column < matrix.columns; column += B::HEAD) {
        resident.take_slice(column);
        fill<B>(panel(), matrix, row, column);
        await_rounds<0>();
        score_panel(scores, resident);
        await_rounds<0>();
      }
    } else {
      score_panel(scores, resident);
    }
  }

  // result += weights @ rows, for the step at `row` and the slice at `column`.
  RA_DEVICE void weigh(typename B::Result& result, const typename B::Scores& weights, int row,
                       int column) {
    if constexpr (B::SLICED) {
      fill<B>(panel(), matrix, row, column);
      await_rounds<0>();
    }
    if constexpr (Tiles::TAKES_PAIRS && B::STEP % (2 * TILE) == 0)
      return weigh_by_pairs(result, weights);
    RA_UNROLL for (int k = 0; k < B::STEP; k += Tiles::DEPTH) {
      typename Tiles::Left left[B::DOWN];
      RA_UNROLL for (int down = 0; down < B::DOWN; ++down)
        left[down] = Tiles::to_operand(weights[down][k / TILE], k % TILE);
      RA_UNROLL for (int across = 0; across < B::HEAD / TILE; across += B::WEAVE) {
        const auto right = woven(k, across * TILE);
        RA_UNROLL for (int e = 0; e < B::WEAVE; ++e) {
          RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
            Tiles::multiply_add(result[down][across + e], left[down], right[e]);
            settle(result[down][across + e]);
          }
        }
      }
    }
  }

 private:
  const From matrix;
  typename From::template StagerOf<Rows, B::THREADS> stager;

  static RA_DEVICE Rows& panel() {
    __shared__ Rows shared;
    return shared;
  }

  // The right operands for WEAVE tiles of the result, with k down the panel from `row`.
  static RA_DEVICE Pack<Right, B::WEAVE> woven(int row, int column) {
    if constexpr (B::WEAVE == 1) return {{load_transposed<Right>(panel(), row, column)}};
    else return load_woven<Right, B::WEAVE>(panel(), row, column);
  }

  // `weigh`, two steps of k at a time.
  static RA_DEVICE void weigh_by_pairs(typename B::Result& result,
                                       const typename B::Scores& weights) {
    RA_UNROLL for (int k = 0; k < B::STEP; k += 2 * TILE) {
      Pack<typename Tiles::Left, 2> left[B::DOWN];
      RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
        RA_UNROLL for (int step = 0; step < 2; ++step)
          left[down][step] = Tiles::to_operand(weights[down][k / TILE + step], 0);
      }
      RA_UNROLL for (int across = 0; across < B::HEAD / TILE; across += B::WEAVE) {
        const auto first = woven(k, across * TILE), second = woven(k + TILE, across * TILE);
        RA_UNROLL for (int e = 0; e < B::WEAVE; ++e) {
          RA_UNROLL for (int down = 0; down < B::DOWN; ++down)
            Tiles::multiply_add_pair(result[down][across + e], left[down], {{first[e], second[e]}});
        }
      }
    }
  }

  RA_DEVICE void start(int row) {
    stager.start(panel(), window(matrix, row, 0), !EARLY);
    close_round();
  }

  template <class R>
  static RA_DEVICE void score_panel(typename B::Scores& scores, const R& resident) {
    using Tiles = typename B::ScoreTiles;
    using Right = typename Tiles::Right;
    const auto add = [&](int k) {
      typename Tiles::Left left[B::DOWN];
      RA_UNROLL for (int down = 0; down < B::DOWN; ++down) left[down] = resident.operand(down, k);
      RA_UNROLL for (int across = 0; across < B::ACROSS; ++across) {
        const auto right = load_fragment<Right>(panel(), across * TILE, k);
        RA_UNROLL for (int down = 0; down < B::DOWN; ++down)
          Tiles::multiply_add(scores[down][across], left[down], right);
      }
    };
    // Registers need constant indices. Otherwise, with operands of over four words, unrolling
    // lets early loads crowd out the sums.
    if constexpr (R::IN_REGISTERS || (B::WEAVE == 1 && sizeof(Right) <= 16)) {
      RA_UNROLL for (int k = 0; k < B::HEAD; k += Tiles::DEPTH) add(k);
    } else {
      RA_NO_UNROLL for (int k = 0; k < B::HEAD; k += Tiles::DEPTH) add(k);
    }
  }
};

// tanh with no branch. Near 0 the exponentials would cancel, so it is Cephes's polynomial there.
RA_DEVICE f32 quick_tanh(f32 x) {
  const f32 square = x * x, power = quick_exp(-2 * fabs(x));
  f32 near = (-5.70498873e-3f * square + 2.06390888e-2f) * square - 5.37397156e-2f;
  near = ((near * square + 1.33314422e-1f) * square - 3.33332819e-1f) * square * x + x;
  const f32 far = copysign((1 - power) * quick_inverse(1 + power), x);
  // A choice by bits, since compilers turn `?:` between such sums back into a branch.
  const u32 is_near = -u32(fabs(x) < 0.625f);
  return bit_cast<f32>((bit_cast<u32>(near) & is_near) | (bit_cast<u32>(far) & ~is_near));
}

struct NoMask {};

// Which columns of the scores each row sees: those from row + lower to row + upper that the mask
// allows. Mask is NoMask, b8, or a float to add. Rows are queries, or keys if it is transposed.
// If CAPS, a score s becomes cap * tanh(s / cap) before the mask.
template <class Mask, class Index, bool CAPS_> struct Sight {
  static constexpr bool ADDS = !is_same<Mask, NoMask> && !is_same<Mask, b8>, CAPS = CAPS_;
  const Mask* mask;
  Index row_stride, column_stride;
  int rows, columns, lower, upper;
  f32 cap;

  RA_DEVICE Sight transposed() const {
    return {mask, column_stride, row_stride, columns, rows, -upper, -lower, cap};
  }

  // The columns that `count` rows from `top` on may see.
  RA_DEVICE int begin(int top) const { return greater(0, top + lower); }
  RA_DEVICE int end(int top, int count) const { return lesser(columns, top + count + upper); }

  // Turns a wave's products, whose corner is (top, left), into scores: -inf where unseen.
  template <class Scores> RA_DEVICE void apply(Scores& scores, f32 scale, int top, int left) const {
    apply(scores, scale, top, left, [](int, int, int, int, f32) {});
  }

  // The same. If CAPS, it calls on_cap(down, across, i, j, the cap's derivative) for each score.
  template <class F, int DOWN, int ACROSS, class OnCap>
  RA_DEVICE void apply(F (&scores)[DOWN][ACROSS], f32 scale, int top, int left,
                       OnCap on_cap) const {
    const f32 unseen = -infinity<f32>();
    for_elements(scores, [&](int down, int across, int i, int j) {
      f32& score = scores[down][across](i, j);
      if constexpr (CAPS) {
        const f32 bent = quick_tanh(score * (scale / cap));
        on_cap(down, across, i, j, 1 - bent * bent);
        score = bent * cap;
      } else {
        score *= scale;
      }
      if constexpr (!is_same<Mask, NoMask>) {
        const int row = lesser(top + down * TILE + F::Rows::index(i), rows - 1);
        const int column = lesser(left + across * TILE + F::Columns::index(j), columns - 1);
        const Mask element = mask[row * row_stride + column * column_stride];
        if constexpr (is_same<Mask, b8>) score = widen(element) ? score : unseen;
        else score += widen(element);
      }
    });
    // Most steps lie inside every edge.
    if (left >= begin(top + DOWN * TILE - 1) && left + ACROSS * TILE <= end(top, 1)) return;
    for_elements(scores, [&](int down, int across, int i, int j) {
      const int row = top + down * TILE + F::Rows::index(i);
      const int column = left + across * TILE + F::Columns::index(j);
      const u32 seen = greater(0, end(row, 1) - (row + lower));
      f32& score = scores[down][across](i, j);
      score = u32(column - (row + lower)) < seen ? score : unseen;
    });
  }
};
}  // namespace ra::attention
