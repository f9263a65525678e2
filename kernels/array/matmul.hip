// matmul: out = a @ b, for any sizes and strides; `out` is row-major.
// Work:  a block makes ROWS x COLUMNS of one result, over one span of k. Its waves keep their sums
//        in registers, and DEPTH values of k at a time pass through shared memory.
// Sums:  float32 for halves, and wrapping for integers, in an order that the shape fixes.
// Limit: arithmetic, so the next panels are on their way while these are multiplied.
// primitives/matmul/tiles.py chooses the blocking, and generates the code that finds a block's place.

#include "tile.h"

namespace ra {
template <int ROWS_, int COLUMNS_, int DEPTH_, int WAVES_DOWN_, int WAVES_ACROSS_, int STAGES_,
          bool READ_AHEAD_>
struct Blocking {
  static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_, DEPTH = DEPTH_, STAGES = STAGES_;
  static constexpr int WAVES_DOWN = WAVES_DOWN_, WAVES_ACROSS = WAVES_ACROSS_;
  // Whether a wave has the registers to read its next operands before it multiplies the last.
  static constexpr bool READ_AHEAD = READ_AHEAD_;
  static constexpr int THREADS = WAVES_DOWN * WAVES_ACROSS * TILE_LANES;
  // The tiles of one wave.
  static constexpr int DOWN = ROWS / TILE / WAVES_DOWN, ACROSS = COLUMNS / TILE / WAVES_ACROSS;
  static_assert(DOWN * WAVES_DOWN * TILE == ROWS && ACROSS * WAVES_ACROSS * TILE == COLUMNS,
                "the waves share the block's tiles evenly");
  static_assert(STAGES >= 2, "one stage is filled while another is read");
};

// One of the two matrices, as lines that run along k: the rows of a, or the columns of b.
// TRANSPOSED says that memory runs across the lines rather than along them. Its panels do likewise.
template <class T, class Index, bool TRANSPOSED, bool VECTORS> struct Factor {
  using Element = T;
  using Depths = typename PanelTile<T>::Right::Columns;
  static constexpr bool WEAVES = TRANSPOSED && PanelTile<T>::Right::ROWS == 1;
  // How many of a wave's COUNT tiles are woven together. See tile_woven.h.
  template <int COUNT> static constexpr int WEAVE = !WEAVES || COUNT % 2 ? 1 : COUNT % 4 ? 2 : 4;
  template <int COUNT> using Order = Choose<WEAVES, WovenOrder<Depths, WEAVE<COUNT>>, RowOrder>;
  template <int LINES, int DEPTH, int COUNT>
  using PanelOf = Choose<TRANSPOSED, Panel<T, DEPTH, LINES, Order<COUNT>>, Panel<T, LINES, DEPTH>>;
  template <class P, int THREADS> using StagerOf = Stager<P, THREADS, VECTORS>;

  const T* corner;
  Index line_stride, k_stride;

  // The next `lines` x `depth`, from k on.
  RA_DEVICE Window<T, Index> window(int lines, int k, int depth) const {
    if constexpr (TRANSPOSED) return {corner + k * k_stride, k_stride, line_stride, depth, lines};
    else return {corner + k * (VECTORS ? 1 : k_stride), line_stride, k_stride, lines, depth};
  }

  template <class F, class P> static RA_DEVICE F fragment(const P& panel, int line, int k) {
    if constexpr (TRANSPOSED) return load_transposed<F>(panel, k, line);
    else return load_fragment<F>(panel, line, k);
  }
};

// What one wave multiplies in one step along k.
template <class Block, class A, class B> struct Operands {
  using Tiles = PanelTile<typename A::Element>;
  static_assert(Block::DEPTH % Tiles::DEPTH == 0, "a panel is a whole number of tiles deep");

  typename Tiles::Left left[Block::DOWN];
  typename Tiles::Right right[Block::ACROSS];

  // (row, column) is the wave's corner in the block.
  template <class Stage> RA_DEVICE void read(const Stage& stage, int row, int column, int k) {
    read<B>(right, stage.b, column, k);
    read<A>(left, stage.a, row, k);
  }

  template <class From, class F, int COUNT, class P>
  static RA_DEVICE void read(F (&operands)[COUNT], const P& panel, int line, int k) {
    constexpr int WEAVE = From::template WEAVE<COUNT>;
    RA_UNROLL for (int i = 0; i < COUNT; i += WEAVE) {
      if constexpr (WEAVE == 1) {
        operands[i] = From::template fragment<F>(panel, line + i * TILE, k);
      } else {
        const auto woven = load_woven<F, WEAVE>(panel, k, line + i * TILE);
        RA_UNROLL for (int t = 0; t < WEAVE; ++t) operands[i + t] = woven[t];
      }
    }
  }

  template <class Sums> RA_DEVICE void add_to(Sums& sums) const {
    RA_UNROLL for (int i = 0; i < Block::DOWN; ++i) {
      RA_UNROLL for (int j = 0; j < Block::ACROSS; ++j)
        Tiles::multiply_add(sums[i][j], left[i], right[j]);
    }
  }
};

// `out`, `a` and `b` point at the block's corner; `rows` x `columns` of it lie inside the result.
template <class Block, bool VECTOR_STORES, class Out, class Index, class A, class B>
RA_DEVICE void multiply_block(Out* out, Index pitch, A a, B b, int rows, int columns, int depth) {
  using Tiles = PanelTile<typename A::Element>;
  constexpr int DEPTH = Block::DEPTH, STAGES = Block::STAGES;
  using PanelA = typename A::template PanelOf<Block::ROWS, DEPTH, Block::DOWN>;
  using PanelB = typename B::template PanelOf<Block::COLUMNS, DEPTH, Block::ACROSS>;
  struct Stage { PanelA a; PanelB b; };
  __shared__ Stage stages[STAGES];
  static_assert(RA_SERIAL || sizeof(stages) <= RA_SHARED_BYTES, "too much shared memory");

  typename A::template StagerOf<PanelA, Block::THREADS> a_stager;
  typename B::template StagerOf<PanelB, Block::THREADS> b_stager;
  // Past the end of k a window is empty, so a GPU's loop needs no branch.
  const auto start = [&](Stage& stage, int k) {
    if (RA_SERIAL && k >= depth) return;
    a_stager.start(stage.a, a.window(rows, k, depth - k), !STARTS_EARLY);
    b_stager.start(stage.b, b.window(columns, k, depth - k), !STARTS_EARLY);
    close_round();
  };
  const auto finish = [&](Stage& stage) {
    a_stager.finish(stage.a);
    b_stager.finish(stage.b);
  };
  // At step k, for the stage that has just become free. Stagers that start early have its values
  // at hand by then, and go on to the next stage's, which take a whole step to arrive.
  const auto refill = [&](Stage& stage, int k) {
    if constexpr (STARTS_EARLY) finish(stage);
    start(stage, k + (STAGES - 1 + STARTS_EARLY) * DEPTH);
  };

  const int row = wave_index() / Block::WAVES_ACROSS % Block::WAVES_DOWN * (Block::DOWN * TILE);
  const int column = wave_index() % Block::WAVES_ACROSS * (Block::ACROSS * TILE);
  typename Tiles::Accumulator sums[Block::DOWN][Block::ACROSS] = {};
  Operands<Block, A, B> waiting = {}, next;

  RA_UNROLL for (int stage = 0; stage < STAGES - 1; ++stage) {
    start(stages[stage], stage * DEPTH);
    finish(stages[stage]);
  }
  int reading = 0, filling = STAGES - 1;
  if constexpr (STARTS_EARLY) start(stages[filling], filling * DEPTH);
  RA_NO_UNROLL for (int k = 0; k < depth; k += DEPTH) {
    // This also tells us that every wave is done with the stage that is filled next.
    await_rounds<STAGES - 2>();
    if constexpr (Block::READ_AHEAD) {
      // A panel's last products wait until after the barrier, to cover the next one's first reads.
      RA_UNROLL for (int step = 0; step < DEPTH; step += Tiles::DEPTH) {
        next.read(stages[reading], row, column, step);
        if (step == 0) refill(stages[filling], k);
        waiting.add_to(sums);
        waiting = next;
      }
    } else if constexpr (STARTS_EARLY && Tiles::Right::ROWS == 1) {
      // A matrix instruction's steps are few, and the refill covers the first one's reads.
      RA_UNROLL for (int step = 0; step < DEPTH; step += Tiles::DEPTH) {
        next.read(stages[reading], row, column, step);
        if (step == 0) refill(stages[filling], k);
        next.add_to(sums);
      }
    } else {
      refill(stages[filling], k);
      RA_NO_UNROLL for (int step = 0; step < DEPTH; step += Tiles::DEPTH) {
        next.read(stages[reading], row, column, step);
        next.add_to(sums);
      }
    }
    if constexpr (!STARTS_EARLY) finish(stages[filling]);
    filling = reading;
    reading = reading + 1 == STAGES ? 0 : reading + 1;
  }
  if constexpr (Block::READ_AHEAD) waiting.add_to(sums);
  // The block may go on to another place, and fill the stages anew.
  await_rounds<0>();

  constexpr int TALL = A::template WEAVE<Block::DOWN>, WIDE = B::template WEAVE<Block::ACROSS>;
  RA_UNROLL for (int i = 0; i < Block::DOWN; ++i) {
    RA_UNROLL for (int j = 0; j < Block::ACROSS; j += WIDE) {
      // A woven tile has every TALL-th row.
      const int top = row + (i - i % TALL) * TILE + i % TALL, left = column + j * TILE;
      Out* const corner = out + top * pitch + left;
      const int own_rows = (rows - top + (TALL - 1)) / TALL;
      if constexpr (WIDE == 1)
        store_fragment<VECTOR_STORES>(corner, pitch * TALL, own_rows, columns - left, sums[i][j]);
      else
        store_woven<VECTOR_STORES, WIDE>(corner, pitch * TALL, own_rows, columns - left, &sums[i][j]);
    }
  }
}
}  // namespace ra
