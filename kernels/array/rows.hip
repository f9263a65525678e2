// rows: an expression that holds reductions along rows, such as a softmax, in one kernel.
// Work:  a team of LANES adjacent threads sweeps its row once for each round of reductions, and
//        stores in the last sweep. A thread keeps what later sweeps need in registers if its share
//        is HELD packs at most. Otherwise HELD is 0, and each sweep reads the row again.
// Sums:  elements meet in the order of `reduce_rows` in reduce.hip, so the bits are the same.
// Limit: memory bandwidth. A thread issues AHEAD loads before it uses any.
// `Source` is generated (compiler/rows.py); its `transform` is the program for one row.

#include "reducers.h"
#include "wave.h"

namespace ra {
// Calls body(0), body(1), ... LLVM would refuse to unroll a long loop, and then hold packs in memory.
template <int COUNT, class Body> RA_DEVICE void unrolled(const Body& body) {
#if RA_HOST
  for (int number = 0; number < COUNT; ++number) body(number);
#else
  if constexpr (COUNT > 1) unrolled<COUNT - 1>(body);
  body(COUNT - 1);
#endif
}

// One pack of a thread's share. `slot` counts them.
template <bool FULL_, class Index> struct RowStep {
  static constexpr bool FULL = FULL_;
  int slot;
  Index pack;
  int count;
};

// Every lane has a pack at each of the first SURE steps. A RAGGED row ends in a partial pack.
template <class Index_, int WIDTH_, int THREADS_, int LANES_, int HELD_, int SURE, bool RAGGED>
struct RowTeam {
  using Index = Index_;
  static constexpr int WIDTH = WIDTH_, THREADS = THREADS_, LANES = LANES_, HELD = HELD_;
  static constexpr int TEAMS = THREADS / LANES;

  Index first_row, rows, row, packs;
  int number, lane;

  static RA_DEVICE bool is_sure(int slot) { return SURE > 0 && slot < SURE; }

  // A team beyond the last row repeats it, because all threads must reach shuffles and barriers.
  RA_DEVICE bool has_row() const { return TEAMS == 1 || first_row + number < rows; }

  // Calls body(inputs, step) for each of this thread's packs, in order. On a GPU, all threads then
  // call after(slot), also those that had no pack.
  template <int AHEAD, class Source, class Body, class After>
  RA_DEVICE void sweep(const Source& source, Body body, After after) const {
    if constexpr (THREADS == 1) {
      for (Index pack = 0; pack < packs - RAGGED; ++pack)
        body(source.template load<true>(pack, row, WIDTH), RowStep<true, Index>{int(pack), pack, WIDTH});
      if constexpr (RAGGED) {
        const RowStep<false, Index> step{int(packs - 1), packs - 1, source.count(packs - 1)};
        body(source.template load<false>(step.pack, row, step.count), step);
      }
    } else if constexpr (HELD > 0) {
      static_assert(HELD % AHEAD == 0, "a share is whole runs");
      unrolled<HELD / AHEAD>([&](int number) __attribute__((always_inline)) {
        run<AHEAD>(source, body, after, number * AHEAD);
      });
    } else {
      RA_NO_UNROLL for (int slot = 0; Index(slot) * LANES < packs; slot += AHEAD)
        run<AHEAD>(source, body, after, slot);
    }
  }

  // Past the row's end its last pack is loaded again, which costs less than a branch.
  template <int AHEAD, class Source, class Body, class After>
  RA_DEVICE void run(const Source& source, Body& body, After& after, int first) const {
    const auto step_at = [&](int slot) {
      const Index own = Index(slot) * LANES + lane, pack = is_sure(slot) ? own : lesser(own, packs - 1);
      return RowStep<!RAGGED, Index>{slot, pack, RAGGED && !is_sure(slot) ? source.count(pack) : WIDTH};
    };
    typename Source::Inputs inputs[AHEAD];
    RA_UNROLL for (int u = 0; u < AHEAD; ++u) {
      const auto step = step_at(first + u);
      inputs[u] = source.template load<!RAGGED>(step.pack, row, step.count);
    }
    unrolled<AHEAD>([&](int u) __attribute__((always_inline)) {
      const int slot = first + u;
      if (is_sure(slot) || Index(slot) * LANES + lane < packs) body(inputs[u], step_at(slot));
      after(slot);
    });
  }
};

// One reduction of a team's row.
template <class Reducer, class Team> struct RowFold {
  using State = typename Reducer::State;
  using Value = typename Reducer::Value;
  static constexpr int WIDTH = Team::WIDTH, LANES = Team::LANES;
  static constexpr int STATES = Team::THREADS == 1 ? WIDTH : 1;

  State states[STATES];
  Value origin;

  RA_DEVICE void start() { RA_UNROLL for (auto& state : states) state = Reducer::start(); }

  // For a variance. `zero` is a kernel argument: a compiler that knew the counts would take their
  // reciprocals itself, and round them differently from `quick_reciprocal`.
  template <class T> RA_DEVICE void start_at(T first, f32 zero) {
    start();
    origin = cast<Value>(first);
    if constexpr (is_same<RealOf<Value>, f32>) RA_UNROLL for (auto& state : states) state.count = zero;
  }

  template <class Values, class Step> RA_DEVICE void absorb(const Values& values, Step step) {
    RA_UNROLL for (int e = 0; e < WIDTH; ++e) {
      auto value = cast<Value>(values[e]);
      if constexpr (Reducer::SHIFTED) value = value - origin;
      if (Step::FULL || e < step.count)
        states[e % STATES] = Reducer::absorb(states[e % STATES], value, step.pack * WIDTH + e);
    }
  }

  template <int HALF> RA_DEVICE void merge_halves() {
    if constexpr (HALF > 0) {
      RA_UNROLL for (int s = 0; s < HALF; ++s) states[s] = Reducer::merge(states[s], states[s + HALF]);
      merge_halves<HALF / 2>();
    }
  }

  // Gives all the team's threads the same bits. The whole block must call it.
  template <class Out, class Divisor> RA_DEVICE Pack<Out, 1> result(Divisor divisor) {
    merge_halves<STATES / 2>();
    State state = states[0];
    RA_UNROLL for (int distance = 1; distance < LANES && distance < WAVE; distance *= 2)
      state = Reducer::merge(state, from_above(state, distance));
    if constexpr (LANES > WAVE) {
      static_assert(Team::TEAMS == 1, "a team of several waves is the whole block");
      __shared__ State of_wave[LANES / WAVE];
      if (lane_index() == 0) of_wave[wave_index()] = state;
      __syncthreads();
      state = of_wave[0];
      RA_UNROLL for (int wave = 1; wave < LANES / WAVE; ++wave) state = Reducer::merge(state, of_wave[wave]);
      __syncthreads();
    }
    const Out own = cast<Out>(Reducer::result(state, divisor));
    if constexpr (LANES > 1 && LANES <= WAVE) return {from_first(own, LANES)};
    else return {own};
  }
};

// Where packs are short or not aligned, each of a wave's stores would fill only a part of many memory
// sectors. A dense result then passes through shared memory, and leaves it element by element.
template <class T, class Team, int RESULT> struct RowStage {
  using Index = typename Team::Index;
  static constexpr int WIDTH = Team::WIDTH, THREADS = Team::THREADS, LANES = Team::LANES;
  // Short rows leave together, after the last step. Longer ones leave at each step, a wave at a time.
  static constexpr bool WHOLE_ROWS = LANES < 32;
  static constexpr int PACKS = WHOLE_ROWS ? THREADS * Team::HELD : THREADS;

  static RA_DEVICE T* elements() {
    __shared__ Words<WIDTH * sizeof(T)> packs[PACKS];
    return reinterpret_cast<T*>(packs);
  }

  template <class Step>
  static RA_DEVICE void put(const Team& team, Index length, Step step, const Pack<T, WIDTH>& values) {
    if constexpr (WHOLE_ROWS)
      store_run<Step::FULL>(elements() + int(team.number * length + step.pack * WIDTH), step.count, values);
    else
      store_vector(elements() + threadIdx.x * WIDTH, values);
  }

  // The whole block must call it after each step.
  static RA_DEVICE void write(const Team& team, Index length, int slot, T* out) {
    if constexpr (WHOLE_ROWS) {
      if (slot < Team::HELD - 1) return;
      const int count = lesser<Index>(Team::TEAMS, team.rows - team.first_row) * length;
      T* const first = out + team.first_row * length;
      __syncthreads();
      RA_NO_UNROLL for (int item = threadIdx.x; item < count; item += 4 * THREADS)
        RA_UNROLL for (int u = 0; u < 4 * THREADS; u += THREADS)
          if (item + u < count) first[item + u] = elements()[item + u];
      __syncthreads();
    } else {
      constexpr int ACROSS = LANES < WAVE ? LANES : WAVE;
      const int own = team.lane % ACROSS, from = (threadIdx.x - own) * WIDTH + own;
      const Index column = (Index(slot) * LANES + team.lane - own) * WIDTH + own;
      T* const first = out + team.row * length + column;
      const bool inside = Team::is_sure(slot);
      sync_wave();
      if (team.has_row()) {
        RA_UNROLL for (int e = 0; e < WIDTH * ACROSS; e += ACROSS)
          if (inside || column + e < length) first[e] = elements()[from + e];
      }
      sync_wave();
    }
  }
};

template <class Team, class Source, class Index>
RA_DEVICE void transform_rows(const Source& source, Index rows, Index packs) {
  const int thread = Team::THREADS == 1 ? 0 : threadIdx.x;
  const int number = Team::TEAMS == 1 ? 0 : thread / Team::LANES, lane = thread % Team::LANES;
  const Index groups = (rows + (Team::TEAMS - 1)) / Team::TEAMS;
  for_own_block_item(groups, [&](Index group) __attribute__((always_inline)) {
    const Index first = group * Team::TEAMS;
    source.transform(Team{first, rows, lesser<Index>(first + number, rows - 1), packs, number, lane});
  });
}
}  // namespace ra
