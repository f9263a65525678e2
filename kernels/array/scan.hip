// scan: out[row, i] = x[row, 0] op ... op x[row, i], over any strides.
// Work:  `lanes` threads walk a row a tile at a time. A long row is cut into `splits`: one launch
//        finds their totals, these are scanned in turn, and a last launch starts each split from
//        the one before. No block waits for another, so every run gives the same bits.
// Sums:  a tile is summed apart from the carry, so the error grows with the tiles of one split.
// Limit: memory bandwidth. A row that is split is read twice.

#include "prefix.h"
#include "reducers.h"
#include "target/scheduling.h"

namespace ra {
// A running operation has a State, its identity `nothing`, and the ways into and out of a State.
// Elements are rounded to Result before they take part.
template <class Result> struct RunningSum {
  using State = Wide<Result>;
  // Only -0 leaves both zeros as they are.
  static RA_DEVICE State nothing() {
    if constexpr (is_real<State> || is_complex<State>) return -cast<State>(0);
    else return 0;
  }
  static RA_DEVICE State merge(State a, State b) { return add(a, b); }
  template <class In> static RA_DEVICE State enter(In x) { return widen(cast<Result>(x)); }
  template <class Out> static RA_DEVICE Out leave(State state) { return cast<Out>(state); }
};

template <class Result> struct RunningIntegerProduct : RunningSum<Result> {
  static RA_DEVICE Result nothing() { return 1; }
  static RA_DEVICE Result merge(Result a, Result b) { return multiply(a, b); }
};

template <class Result> struct RunningProduct {
  using Op = ScaledProduct<Wide<Result>>;
  using State = typename Op::State;
  static RA_DEVICE State nothing() { return Op::start(); }
  static RA_DEVICE State merge(State a, State b) { return Op::merge(a, b); }
  template <class In> static RA_DEVICE State enter(In x) {
    if constexpr (is_same<In, State>) return x;
    else return Op::scaled(widen(cast<Result>(x)), 0);
  }
  template <class Out> static RA_DEVICE Out leave(State state) {
    if constexpr (is_same<Out, State>) return state;
    else return cast<Out>(Op::result(state, 1));
  }
};

// One thread's part of a tile: UNROLL packs, `gap` elements apart. `left` elements of the row lie
// at or after the first.
template <class Op, int WIDTH, int UNROLL> struct ScanPart {
  using State = typename Op::State;
  using Totals = Pack<State, UNROLL>;
  Pack<State, WIDTH> packs[UNROLL];

  template <bool VECTORS, class In, class Index>
  RA_DEVICE void load(const In* row, Index first, Index step, int gap, Index left) {
    if (left >= (UNROLL - 1) * gap + WIDTH) {
      Pack<In, WIDTH> loaded[UNROLL];
      RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
        if constexpr (VECTORS) loaded[u] = load_vector<WIDTH>(row + (first + u * gap));
        else loaded[u] = load_strided<WIDTH>(row + (first + u * gap) * step, step, WIDTH);
      }
      RA_UNROLL for (int u = 0; u < UNROLL; ++u)
        RA_UNROLL for (int e = 0; e < WIDTH; ++e) packs[u][e] = Op::enter(loaded[u][e]);
    } else if constexpr (BRANCHES_STALL) {
      // Places past the end read their pack's last element, or if it has none, the row's first.
      RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
        const Index count = left - u * gap, start = count > 0 ? first + u * gap : 0;
        const int inside = greater<Index>(1, lesser<Index>(count, WIDTH));
        const auto loaded = load_strided<WIDTH>(row + start * step, step, inside);
        RA_UNROLL for (int e = 0; e < WIDTH; ++e) {
          const State entered = Op::enter(settled(loaded[e]));
          packs[u][e] = e < count ? entered : Op::nothing();
        }
      }
      keep_loads_in_branch();
    } else {
      RA_UNROLL for (int u = 0; u < UNROLL; ++u)
        RA_UNROLL for (int e = 0; e < WIDTH; ++e)
          packs[u][e] = u * gap + e < left ? Op::enter(row[(first + u * gap + e) * step]) : Op::nothing();
      keep_loads_in_branch();
    }
  }

  RA_DEVICE Totals scan_each_pack() {
    Totals totals;
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
      RA_UNROLL for (int e = 1; e < WIDTH; ++e) packs[u][e] = Op::merge(packs[u][e - 1], packs[u][e]);
      totals[u] = packs[u][WIDTH - 1];
    }
    return totals;
  }

  template <bool VECTORS, class Out, class Index>
  RA_DEVICE void store(Out* row, Index first, Index step, int gap, Index left, State carry,
                       const Totals& before) const {
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
      const State start = Op::merge(carry, before[u]);
      Pack<Out, WIDTH> results;
      RA_UNROLL for (int e = 0; e < WIDTH; ++e)
        results[e] = Op::template leave<Out>(Op::merge(start, packs[u][e]));
      const int count = lesser<Index>(WIDTH, left - u * gap);
      if (VECTORS && count == WIDTH) store_vector(row + (first + u * gap), results);
      else if (count > 0) store_strided(row + (first + u * gap) * step, step, count, results);
    }
  }
};

// With `out` null, it writes totals[split][row]. Otherwise it reads their scan there, if there are
// several splits. `walk` finds a row in x and in out; a split covers `span` elements, whole tiles.
template <class Op, int THREADS, int WIDTH, int UNROLL, bool VECTOR_LOADS, bool VECTOR_STORES,
          class Out, class In, class Walk, class Index>
RA_DEVICE void scan_rows(Out* out, const In* x, typename Op::State* totals, const Walk& walk,
                         Index rows, Index splits, Index length, Index span, Index out_step,
                         Index x_step, int lane_bits) {
  using State = typename Op::State;
  using Part = ScanPart<Op, WIDTH, UNROLL>;
  const auto merge = [](State a, State b) { return Op::merge(a, b); };
  const auto merge_each = [](typename Part::Totals a, const typename Part::Totals& b) {
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) a[u] = Op::merge(a[u], b[u]);
    return a;
  };
  const int thread = THREADS == 1 ? 0 : threadIdx.x, lanes = THREADS == 1 ? 1 : 1 << lane_bits;
  // Each wave takes one stretch of the tile, so that a single value passes between waves.
  const int lane = thread & (lanes - 1), together = lesser(lanes, WAVE), gap = together * WIDTH;
  const int place = (lane / WAVE * WAVE * UNROLL + lane % WAVE) * WIDTH;
  const Index items = rows * splits, groups = (items - 1) / (THREADS >> lane_bits) + 1;

  for_each_block_item(groups, [&](Index turn) {
    // The totals are found last to first, which leaves the start of x in the cache.
    const Index group = out || RA_SERIAL ? turn : groups - 1 - turn;
    const Index item = group * (THREADS >> lane_bits) + (thread >> lane_bits);
    const bool active = item < items;
    const Index split = active && splits > 1 ? item / rows : 0;
    const auto at = walk(active ? item - split * rows : 0);
    State carry = out && split ? totals[item - rows] : Op::nothing();

    RA_NO_UNROLL for (Index done = 0; done < span; done += lanes * WIDTH * UNROLL) {
      const Index first = split * span + done + place, left = active ? length - first : 0;
      Part part;
      part.template load<VECTOR_LOADS>(x + at.x, first, x_step, gap, left);
      auto packs = prefix_of_lanes(part.scan_each_pack(), splat<UNROLL>(Op::nothing()),
                                   unhoisted(together), merge_each);
      State stretch = packs.total[0];
      RA_UNROLL for (int u = 1; u < UNROLL; ++u) {
        packs.before[u] = merge(stretch, packs.before[u]);
        stretch = merge(stretch, packs.total[u]);
      }
      const auto waves = prefix_of_waves<THREADS>(stretch, Op::nothing(), unhoisted(lanes / WAVE), merge);
      if (out)
        part.template store<VECTOR_STORES>(out + at.out, first, out_step, gap, left,
                                           merge(carry, waves.before), packs.before);
      carry = merge(carry, waves.total);
    }
    if (!out && active && lane == 0) totals[item] = carry;
  });
}
}  // namespace ra
