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
  template <int LINES, int DEPTH>
  using PanelOf = Choose<TRANSPOSED, Panel<T, DEPTH, LINES>, Panel<T, LINES, DEPTH>>;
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
  using Tiles = Tile<typename A::Element>;
  static_assert(Block::DEPTH % Tiles::DEPTH == 0, "a panel is a whole number of tiles deep");

  typename Tiles::Left left[Block::DOWN];
  typename Tiles::Right right[Block::ACROSS];

  // (row, column) is the wave's corner in the block.
  template <class Stage> RA_DEVICE void read(const Stage& stage, int row, int column, int k) {
    RA_UNROLL for (int j = 0; j < Block::ACROSS; ++j)
      right[j] = B::template fragment<typename Tiles::Right>(stage.b, column + j * TILE, k);
    RA_UNROLL for (int i = 0; i < Block::DOWN; ++i)
      left[i] = A::template fragment<typename Tiles::Left>(stage.a, row + i * TILE, k);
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
  using Tiles = Tile<typename A::Element>;
  constexpr int DEPTH = Block::DEPTH, STAGES = Block::STAGES;
  using PanelA = typename A::template PanelOf<Block::ROWS, DEPTH>;
  using PanelB = typename B::template PanelOf<Block::COLUMNS, DEPTH>;
  struct Stage { PanelA a; PanelB b; };
  __shared__ Stage stages[STAGES];
  static_assert(RA_SERIAL || sizeof(stages) <= RA_SHARED_BYTES, "too much shared memory");

  typename A::template StagerOf<PanelA, Block::THREADS> a_stager;
  typename B::template StagerOf<PanelB, Block::THREADS> b_stager;
  // Past the end of k a window is empty, so a GPU's loop needs no branch.
  const auto start = [&](Stage& stage, int k) {
    if (RA_SERIAL && k >= depth) return;
    a_stager.start(stage.a, a.window(rows, k, depth - k));
    b_stager.start(stage.b, b.window(columns, k, depth - k));
    close_round();
  };
  const auto finish = [&](Stage& stage) {
    a_stager.finish(stage.a);
    b_stager.finish(stage.b);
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
  RA_NO_UNROLL for (int k = 0; k < depth; k += DEPTH) {
    // This also tells us that every wave is done with the stage that is filled next.
    await_rounds<STAGES - 2>();
    if constexpr (Block::READ_AHEAD) {
      // A panel's last products wait until after the barrier, to cover the next one's first reads.
      RA_UNROLL for (int step = 0; step < DEPTH; step += Tiles::DEPTH) {
        next.read(stages[reading], row, column, step);
        if (step == 0) start(stages[filling], k + (STAGES - 1) * DEPTH);
        waiting.add_to(sums);
        waiting = next;
      }
    } else {
      start(stages[filling], k + (STAGES - 1) * DEPTH);
      RA_NO_UNROLL for (int step = 0; step < DEPTH; step += Tiles::DEPTH) {
        next.read(stages[reading], row, column, step);
        next.add_to(sums);
      }
    }
    finish(stages[filling]);
    filling = reading;
    reading = reading + 1 == STAGES ? 0 : reading + 1;
  }
  if constexpr (Block::READ_AHEAD) waiting.add_to(sums);
  // The block may go on to another place, and fill the stages anew.
  await_rounds<0>();

  RA_UNROLL for (int i = 0; i < Block::DOWN; ++i) {
    RA_UNROLL for (int j = 0; j < Block::ACROSS; ++j) {
      const int top = row + i * TILE, left = column + j * TILE;
      store_fragment<VECTOR_STORES>(out + top * pitch + left, pitch, rows - top, columns - left,
                                    sums[i][j]);
    }
  }
}
}  // namespace ra
