// reduce: out[kept] = fold of expression(inputs)[kept, reduced], over any axes and strides.
// Work:  `lanes` threads share a result. A long reduction is also cut into `splits`, whose states
//        a second launch merges: no atomics and no waiting, so every run gives the same bits.
// Sums:  a thread's chain is short (compiler/reduce.py), so the error grows as in a tree.
// Limit: memory bandwidth. Loads are issued UNROLL packs ahead of their use.
// `Source` is generated (compiler/source.py); its packs lie along the axis fastest in memory.

#include "reducers.h"
#include "target/scheduling.h"
#include "wave.h"

namespace ra {
// Where a finished state goes: to the result, or to partials[split][result] if there are splits.
template <class Reducer, class Out, class Divisor> struct Sink {
  Out* out;
  typename Reducer::State* partials;
  Divisor divisor;
  template <class Index>
  RA_DEVICE void put(typename Reducer::State state, Index place, Index split, Index results) const {
    if (partials) partials[split * results + place] = state;
    else out[place] = cast<Out>(Reducer::result(state, divisor));
  }
};

template <class Reducer, int THREADS>
RA_DEVICE auto merge_threads(typename Reducer::State state, int low, int high) {
  return reduce_threads<THREADS>(state, low, high, [](auto a, auto b) { return Reducer::merge(a, b); });
}

// Element e of a pack goes to state e % STATES.
template <class Reducer, int STATES, class Source, class Origins>
RA_DEVICE void absorb_pack(typename Reducer::State (&states)[STATES], const Source& source,
                           const typename Source::Inputs& inputs, const Origins& origins, int count) {
  const auto values = source.compute(inputs);
  const auto places = source.places(inputs);
  RA_UNROLL for (int e = 0; e < Source::WIDTH; ++e) {
    auto value = cast<typename Reducer::Value>(values[e]);
    if constexpr (Reducer::SHIFTED) value = value - origins[e];
    if (e < count) states[e % STATES] = Reducer::absorb(states[e % STATES], value, places[e]);
  }
}

// The first element of each reduction that a pack's elements belong to.
template <class Reducer, bool ALONG_PACKS, class Source, class Index>
RA_DEVICE auto load_origins(const Source& source, Index fixed) {
  Pack<typename Reducer::Value, Source::WIDTH> origins;
  if constexpr (Reducer::SHIFTED) {
    const auto values = source.compute(
        ALONG_PACKS ? source.template load<false>(0, fixed, 1)
                    : source.template load<false>(fixed, 0, source.count(fixed)));
    RA_UNROLL for (int e = 0; e < Source::WIDTH; ++e)
      origins[e] = cast<typename Reducer::Value>(values[ALONG_PACKS ? 0 : e]);
  }
  return origins;
}

// Absorbs the steps first, first + lanes, ... below last. A step moves along the packs if
// ALONG_PACKS, else along the other axes; `fixed` is the index that stays.
template <class Reducer, bool ALONG_PACKS, int UNROLL, int STATES, class Source, class Index>
RA_DEVICE void absorb_steps(typename Reducer::State (&states)[STATES], const Source& source,
                            Index fixed, Index first, Index last, int lanes) {
  constexpr int WIDTH = Source::WIDTH;
  const auto pack = [=](Index step) { return ALONG_PACKS ? step : fixed; };
  const auto other = [=](Index step) { return ALONG_PACKS ? fixed : step; };
  if (first >= last) return;
  const auto origins = load_origins<Reducer, ALONG_PACKS>(source, fixed);
  Index step = first;
  RA_NO_UNROLL while (step < last) {
    if constexpr (WIDTH * UNROLL > 1) {
      RA_NO_UNROLL for (; step + (UNROLL - 1) * lanes < last; step += UNROLL * lanes) {
        bool full = true;
        RA_UNROLL for (int u = 0; u < UNROLL; ++u)
          full &= source.count(pack(step + u * lanes)) == WIDTH;
        if (!full) break;
        typename Source::Inputs inputs[UNROLL];
        RA_UNROLL for (int u = 0; u < UNROLL; ++u)
          inputs[u] = source.template load<true>(pack(step + u * lanes), other(step + u * lanes), WIDTH);
        keep_order();
        RA_UNROLL for (int u = 0; u < UNROLL; ++u)
          absorb_pack<Reducer>(states, source, inputs[u], origins, WIDTH);
        // Or AMD's compiler finishes them past the loop's test, and spills the masks that they need.
        if constexpr (BRANCHES_STALL) {
          RA_UNROLL for (auto& state : states) state = settled(state);
        }
      }
      if (step >= last) break;
    }
    const int count = source.count(pack(step));
    const auto inputs = UNROLL > 1 && count == WIDTH
                            ? source.template load<true>(pack(step), other(step), count)
                            : source.template load<false>(pack(step), other(step), count);
    absorb_pack<Reducer>(states, source, inputs, origins, count);
    step += lanes;
  }
}

// The fastest axis is reduced: adjacent threads read adjacent packs of one row.
// blockIdx.y is the split, which covers `span` of the row's `steps` packs.
template <class Reducer, int THREADS, int UNROLL, int STATES, class Source, class Sink, class Index>
RA_DEVICE void reduce_rows(const Source& source, const Sink& sink, Index results, Index groups,
                           Index steps, Index span, int lane_bits) {
  const int thread = THREADS == 1 ? 0 : threadIdx.x, lanes = THREADS == 1 ? 1 : 1 << lane_bits;
  const int lane = thread & (lanes - 1);
  const Index split = blockIdx.y, first = split * span, last = lesser(steps, first + span);
  for_each_block_item(groups, [&](Index group) {
    const Index row = group * (THREADS >> lane_bits) + (thread >> lane_bits);
    typename Reducer::State states[STATES];
    RA_UNROLL for (auto& state : states) state = Reducer::start();
    if (row < results)
      absorb_steps<Reducer, true, UNROLL>(states, source, row, first + lane, last, lanes);
    RA_UNROLL for (int half = STATES / 2; half; half /= 2)
      RA_UNROLL for (int s = 0; s < half; ++s) states[s] = Reducer::merge(states[s], states[s + half]);
    const auto state = merge_threads<Reducer, THREADS>(states[0], 1, lanes);
    if (row < results && lane == 0) sink.put(state, source.result_place(0, row, 0), split, results);
  });
}

// The fastest axis is kept: adjacent threads own adjacent packs of results, and walk down.
template <class Reducer, int THREADS, int UNROLL, class Source, class Sink, class Index>
RA_DEVICE void reduce_columns(const Source& source, const Sink& sink, Index results, Index groups,
                              Index packs, Index steps, Index span, int lane_bits) {
  constexpr int WIDTH = Source::WIDTH;
  const int thread = threadIdx.x, lanes = 1 << lane_bits;
  const int across = THREADS >> lane_bits, lane = thread / across;
  const Index split = blockIdx.y, first = split * span, last = lesser(steps, first + span);
  for_each_block_item(groups, [&](Index group) {
    const Index pack = group * across + (thread & (across - 1));
    typename Reducer::State states[WIDTH];
    RA_UNROLL for (auto& state : states) state = Reducer::start();
    if (pack < packs)
      absorb_steps<Reducer, false, UNROLL>(states, source, pack, first + lane, last, lanes);
    const int count = pack < packs && lane == 0 ? source.count(pack) : 0;
    // Several columns share each pair of barriers, as far as shared memory allows.
    constexpr int SIZE = sizeof(states[0]), MOST = SIZE <= 16 ? 4 : 2;
    constexpr int GROUP = WIDTH < MOST ? WIDTH : WIDTH % MOST ? 1 : MOST;
    using Group = Pack<typename Reducer::State, GROUP>;
    RA_UNROLL for (int base = 0; base < WIDTH; base += GROUP) {
      Group merged;
      RA_UNROLL for (int e = 0; e < GROUP; ++e) merged[e] = states[base + e];
      merged = reduce_threads<THREADS>(merged, unhoisted(across), THREADS, [](Group a, const Group& b) {
        RA_UNROLL for (int e = 0; e < GROUP; ++e) a[e] = Reducer::merge(a[e], b[e]);
        return a;
      });
      RA_UNROLL for (int e = 0; e < GROUP; ++e)
        if (base + e < count) sink.put(merged[e], source.result_place(pack, 0, base + e), split, results);
    }
  });
}

// The same order on the plain cpu, whose prefetcher follows only a few long runs of memory.
// A block owns PACKS adjacent packs, and sweeps across them a few rows at a time.
template <class Reducer, int PACKS, class Source, class Sink, class Index>
RA_DEVICE void sweep_columns(const Source& source, const Sink& sink, Index results, Index groups,
                             Index packs, Index steps, Index span, int) {
  constexpr int ROWS = 4;
  const Index split = blockIdx.y, first = split * span, last = lesser(steps, first + span);
  for_each_block_item(groups, [&](Index group) {
    const Index pack = group * PACKS, owned = lesser<Index>(PACKS, packs - pack);
    typename Reducer::State states[PACKS][Source::WIDTH];
    for (int p = 0; p < owned; ++p)
      for (auto& state : states[p]) state = Reducer::start();
    for (Index row = first, end; row < last; row = end) {
      end = owned == 1 ? last : row + lesser<Index>(ROWS, last - row);
      RA_NO_UNROLL for (int p = 0; p < owned; ++p)
        absorb_steps<Reducer, false, 1>(states[p], source, pack + p, row, end, 1);
    }
    for (int p = 0; p < owned; ++p)
      for (int e = 0; e < source.count(pack + p); ++e)
        sink.put(states[p][e], source.result_place(pack + p, 0, e), split, results);
  });
}

// The second launch: merges partials[split][result] over the splits.
template <class Reducer, int THREADS, class Out, class Divisor>
RA_DEVICE void merge_splits(Out* out, const typename Reducer::State* partials, Divisor divisor,
                            i64 results, i64 groups, int splits, int lane_bits) {
  const int thread = threadIdx.x, across = THREADS >> lane_bits, lane = thread / across;
  for_each_block_item(groups, [&](i64 group) {
    const i64 place = group * across + (thread & (across - 1));
    auto state = Reducer::start();
    // Merging in runs keeps each chain short when one lane has thousands of splits.
    constexpr int RUN = THREADS == 1 ? 128 : 8;
    for (int first = lane; first < splits && place < results; first += RUN << lane_bits) {
      auto run = Reducer::start();
      if constexpr (BRANCHES_STALL) {
        typename Reducer::State loaded[RUN];
        RA_UNROLL for (int step = 0; step < RUN; ++step)
          loaded[step] = partials[lesser(first + (step << lane_bits), splits - 1) * results + place];
        keep_order();
        RA_UNROLL for (auto& partial : loaded) partial = settled(partial);
        RA_UNROLL for (int step = 0; step < RUN; ++step)
          if (first + (step << lane_bits) < splits) run = Reducer::merge(run, loaded[step]);
      } else {
        RA_UNROLL for (int step = 0; step < RUN; ++step) {
          const int split = first + (step << lane_bits);
          const auto partial = partials[lesser(split, splits - 1) * results + place];
          if (split < splits) run = Reducer::merge(run, partial);
        }
      }
      state = Reducer::merge(state, run);
    }
    state = merge_threads<Reducer, THREADS>(state, across, THREADS);
    if (place < results && lane == 0) out[place] = cast<Out>(Reducer::result(state, divisor));
  });
}
}  // namespace ra
