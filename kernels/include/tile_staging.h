// Staging: filling panels from global memory while the block computes on others.
// Only tile.h includes this, after the target's file.
//
// One round, which every thread of the block goes through:
//   stager.start(panel, window) for each panel; close_round();
//   ... other work ...
//   stager.finish(panel) for each panel;
//   ... more rounds, perhaps ...
//   await_rounds<PENDING>();
// A panel may be written at any time from `start` on, and is ready after `await_rounds`. Where
// STARTS_EARLY, a stager may also start on a panel that is not yet free, a round or so ahead.

#include "target/barrier.h"
#include "target/staging_instructions.h"

namespace ra {
// The part of a matrix that goes into a panel. What lies past `rows` or `columns` reads as zero,
// and is not touched; either may be negative, or larger than the panel.
template <class T, class Index> struct Window {
  const T* corner;
  Index row_stride, column_stride;
  int rows, columns;
};

// VECTORS promises that column_stride is 1, and that `corner`, row_stride and `columns` are
// multiples of 16 bytes; the plain cpu needs only the first. Otherwise any window will do.
template <class P, int THREADS, bool VECTORS> class Stager {
  using T = typename P::Element;

#if RA_SERIAL
 public:
  template <class Index>
  RA_DEVICE void start(P& panel, const Window<T, Index>& from, bool = true) {
    const Index stride = VECTORS ? 1 : from.column_stride;
    for (int row = 0; row < P::ROWS; ++row) {
      T* to = panel.at(row, 0);
      const int count = row < from.rows ? greater(0, lesser(from.columns, P::COLUMNS)) : 0;
      for (int e = 0; e < count; ++e) to[e] = from.corner[row * from.row_stride + e * stride];
      for (int e = count; e < P::COLUMNS; ++e) to[e] = T{};
    }
  }
  RA_DEVICE void finish(P&) const {}

#else
  // A thread keeps to one column, so that adjacent threads read adjacent memory.
  static constexpr int WIDTH = VECTORS ? P::CHUNK : 1;
  static constexpr int ACROSS = P::COLUMNS / WIDTH;
  // Where a block has whole sets of threads to spare, each repeats the work. That costs less than a
  // branch around the loads.
  static constexpr bool REPEATS = STARTS_EARLY && THREADS % (ACROSS * P::ROWS) == 0;
  static constexpr int WORKERS = REPEATS ? ACROSS * P::ROWS : THREADS, DOWN = WORKERS / ACROSS;
  static_assert(DOWN > 0, "the block must have a thread for each access along a row");
  static constexpr int PASSES = (P::ROWS + DOWN - 1) / DOWN;
  // Whole words, since a compiler that sees narrow elements may load them one by one.
  using Word = Choose<VECTORS, u32, T>;
  static constexpr int WORDS = WIDTH * sizeof(T) / sizeof(Word);

  Pack<Word, WORDS> in_flight[PASSES];

  static RA_DEVICE int row_of(int pass) { return threadIdx.x % WORKERS / ACROSS + pass * DOWN; }
  static RA_DEVICE int column() { return threadIdx.x % ACROSS * WIDTH; }
  static RA_DEVICE bool takes_part(int pass) {
    return (THREADS % ACROSS == 0 || row_of(0) < DOWN) &&
           (P::ROWS % DOWN == 0 || row_of(pass) < P::ROWS);
  }

 public:
  template <class Index>
  RA_DEVICE void start(P& panel, const Window<T, Index>& from, bool is_free = true) {
    RA_ASSERT(!VECTORS || (from.column_stride == 1 && from.columns % WIDTH == 0),
              "a window that cannot be staged in vectors");
    const Index stride = VECTORS ? 1 : from.column_stride;
    const T* source = from.corner + (row_of(0) * from.row_stride + column() * stride);
    // One number for both edges. Given two tests, compilers keep a mask for every pass.
    const int reach = greater(0, lesser(from.columns - column(), 1)) * P::ROWS;
    const int rows_left = lesser(from.rows - row_of(0), reach);
    RA_UNROLL for (int pass = 0; pass < PASSES; ++pass, source += DOWN * from.row_stride) {
      if (!takes_part(pass)) continue;
      const bool inside = pass * DOWN < rows_left;
#if RA_ASYNC_COPIES
      if constexpr (VECTORS) {
        copy_async(panel.at(row_of(pass), column()), source, inside);
        continue;
      }
#elif RA_HOST
      // Other targets may write the panel from now on, so a kernel that still reads it must fail.
      if (is_free) __builtin_memset(panel.at(row_of(pass), column()), 0xff, WIDTH * sizeof(T));
#endif
      load_or_zero(in_flight[pass], reinterpret_cast<const Word*>(source), inside);
    }
  }

  RA_DEVICE void finish(P& panel) const {
#if RA_ASYNC_COPIES
    if constexpr (VECTORS) return;
#endif
    RA_UNROLL for (int pass = 0; pass < PASSES; ++pass)
      if (takes_part(pass))
        store_vector(reinterpret_cast<Word*>(panel.at(row_of(pass), column())), in_flight[pass]);
  }
#endif
};

RA_DEVICE void close_round() {
#if RA_ASYNC_COPIES
  close_async_group();
#endif
  issue_loads();
}

// A barrier, after which the panels of all but the last PENDING rounds are ready.
template <int PENDING> RA_DEVICE void await_rounds() {
#if RA_ASYNC_COPIES
  wait_for_async_groups<PENDING>();
#endif
  if constexpr (!RA_SERIAL) sync_shared();
}
}  // namespace ra
