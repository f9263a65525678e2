// experts: grouping pairs by expert, and the products with dense experts. See include/experts.h.
// Sums:  those of array/matmul.hip. Each expert's pairs keep their order, so results repeat.
// The products with quantized experts are in nn/quantized/linear_{tiles,rows}.hip.

#include "../array/matmul.hip"
#include "experts.h"
#include "prefix.h"

namespace ra {
// A stable sort by counting, with a block for each expert and a run of the pairs for each thread.
// Expert e's tiles begin at number first / tile_rows + e, where `first` is its first place. That
// leaves up to one unused, but needs no count of the others' tiles, and so no second launch.
// A pair whose expert is out of range is reported, and goes to expert 0.
template <int THREADS>
RA_DEVICE void group_pairs(ExpertTile* tiles, const Routes& routes, int tile_rows) {
  struct Counts { int earlier, own; };
  const auto add = [](Counts a, Counts b) { return Counts{a.earlier + b.earlier, a.own + b.own}; };
  const int thread = THREADS == 1 ? 0 : threadIdx.x, run = (routes.pairs + THREADS - 1) / THREADS;
  const int begin = thread * run, end = lesser(begin + run, routes.pairs);
  i32* const order = reinterpret_cast<i32*>(tiles + routes.tile_count);

  for_each_block_item(routes.stacked, [&](int expert) {
    Counts mine = {};
    for (int pair = begin; pair < end; ++pair) {
      const int found = routes.expert_or_first(pair);
      mine.earlier += found < expert, mine.own += found == expert;
    }
    Counts before = {}, total = mine;
    if constexpr (THREADS > 1) {
      const auto lanes = prefix_of_lanes(mine, {}, WAVE, add);
      const auto waves = prefix_of_waves<THREADS>(lanes.total, {}, THREADS / WAVE, add);
      before = add(waves.before, lanes.before), total = waves.total;
    }
    const int first = total.earlier, last = first + total.own;
    for (int pair = begin, place = first + before.own; mine.own && pair < end; ++pair) {
      if (routes.expert_or_first(pair) != expert) continue;
      order[place++] = pair;
      if (!routes.has(routes.experts[pair])) routes.report(routes.experts[pair]);
    }
    for (int t = thread; t <= last / tile_rows - first / tile_rows; t += THREADS) {
      const int from = first + t * tile_rows;
      tiles[first / tile_rows + expert + t] = {expert, from,
                                               greater(0, lesser(last - from, tile_rows))};
    }
  });
}

// Each place's row of x, with zeros up to `pitch`. `orders` is null, or has each expert's order of
// the columns, and then WIDTH is 1.
template <int THREADS, int WIDTH, class Word>
RA_DEVICE void gather_pairs(Word* out, const Word* x, const i32* orders, const Routes& routes,
                            int columns, int pitch) {
  for_each_block_item(routes.pairs, [&](int place) {
    const int pair = routes.pair_at(place);
    const Word* const from = x + i64(routes.x_row(pair)) * columns;
    const i64 order = orders ? i64(routes.expert_or_first(pair)) * columns : 0;
    const int thread = THREADS == 1 ? 0 : threadIdx.x;
    for (int column = thread * WIDTH; column < pitch; column += THREADS * WIDTH) {
      const u32 source = orders && column < columns ? orders[order + column] : column;
      auto run = load_vector<WIDTH>(from + lesser<u32>(source, columns - WIDTH));
      if (WIDTH == 1 && column >= columns) run[0] = 0;
      store_vector(out + i64(place) * pitch + column, run);
    }
  });
}

// Each place's result goes to its pair's row, plus the expert's bias if that is not null.
template <int THREADS, int WIDTH, class T>
RA_DEVICE void scatter_pairs(T* out, const T* sums, const T* bias, const Routes& routes, int rows) {
  for_each_block_item(routes.pairs, [&](int place) {
    const int pair = routes.pair_at(place), thread = THREADS == 1 ? 0 : threadIdx.x;
    const i64 expert = bias ? routes.expert_or_first(pair) : 0;
    for (int row = thread * WIDTH; row < rows; row += THREADS * WIDTH) {
      auto run = load_vector<WIDTH>(sums + i64(place) * rows + row);
      if (bias) {
        const auto added = load_vector<WIDTH>(bias + expert * rows + row);
        RA_UNROLL for (int e = 0; e < WIDTH; ++e)
          run[e] = cast<T>(widen(run[e]) + widen(added[e]));
      }
      store_vector(out + i64(pair) * rows + row, run);
    }
  });
}

// out[place] = x[place] * expert^T, for those experts of the stack that `weights` holds: `held` of
// them from `first_held` on, `apart` elements apart. Ungrouped pairs read x where it lies.
template <class Block, bool VECTOR_STORES, class A, class T, class B>
RA_DEVICE void dense_experts(T* out, const T* x, B weights, const Routes& routes, int first_held,
                             int held, i64 apart, int rows, int columns) {
  using Index = decltype(weights.line_stride);
  const u32 across = (rows + Block::COLUMNS - 1) / Block::COLUMNS;
  for_each_block_item(routes.tile_count * across, [&](u32 item) {
    const ExpertTile tile = routes.tile(item / across);
    const int expert = tile.expert - first_held, row = item % across * Block::COLUMNS;
    if (!tile.count || u32(expert) >= u32(held)) return;
    const i64 x_row = routes.tiles ? tile.first : routes.x_row(tile.first);
    const A a = {x + x_row * columns, columns, 1};
    B b = weights;
    b.corner += expert * apart + i64(row) * b.line_stride;
    multiply_block<Block, VECTOR_STORES>(out + i64(tile.first) * rows + row, Index(rows), a, b,
                                         tile.count, lesser(rows - row, Block::COLUMNS), columns);
  });
}

// out[e] = left[places of e]^T * right[places of e], where tile e has all of expert e's places.
template <class Block, bool VECTOR_STORES, class A, class B, class T>
RA_DEVICE void expert_outer(T* out, const T* left, const T* right, const Routes& routes, int rows,
                            int columns) {
  using Index = decltype(A::line_stride);
  const u32 down = (rows + Block::ROWS - 1) / Block::ROWS;
  const u32 across = (columns + Block::COLUMNS - 1) / Block::COLUMNS;
  for_each_block_item(routes.stacked * down * across, [&](u32 item) {
    const ExpertTile tile = routes.tiles[item / across / down];
    const int row = item / across % down * Block::ROWS, column = item % across * Block::COLUMNS;
    const A a = {left + i64(tile.first) * rows + row, 1, rows};
    const B b = {right + i64(tile.first) * columns + column, 1, columns};
    multiply_block<Block, VECTOR_STORES>(
        out + (i64(tile.expert) * rows + row) * columns + column, Index(columns), a, b,
        lesser(rows - row, Block::ROWS), lesser(columns - column, Block::COLUMNS), tile.count);
  });
}
}  // namespace ra
