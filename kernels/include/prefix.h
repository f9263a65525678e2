// Prefixes across threads: what the threads before this one hold, merged in a fixed order.
// `merge` must be commutative, and `nothing` its identity.

#include "target/barrier.h"
#include "wave.h"

namespace ra {
template <class State> struct Prefix { State before, total; };

// Within each group of `lanes` adjacent threads: a power of two, at most WAVE.
// The whole wave must call it.
template <class State, class Merge>
RA_DEVICE Prefix<State> prefix_of_lanes(State state, State nothing, int lanes, Merge merge) {
  Prefix<State> prefix{nothing, state};
  RA_FOR_DISTANCES(distance, 1, lanes) {
    const State other = from_sibling(prefix.total, distance);
    if (threadIdx.x & distance) prefix.before = merge(other, prefix.before);
    prefix.total = merge(prefix.total, other);
  }
  if constexpr (FIXED_LANE_PATTERNS) prefix.total = from_merged(prefix.total, lanes);
  return prefix;
}

// Within each group of `waves` adjacent waves, a power of two, given each wave's total.
// The whole block must call it.
template <int THREADS, class State, class Merge>
RA_DEVICE Prefix<State> prefix_of_waves(State total, State nothing, int waves, Merge merge) {
  if constexpr (THREADS > WAVE) {
    if (waves > 1) {
      __shared__ State totals[THREADS / WAVE];
      if (lane_index() == 0) totals[wave_index()] = total;
      sync_shared();
      const int first = wave_index() & -waves;
      Prefix<State> prefix{nothing, nothing};
      for (int wave = first; wave < first + waves; ++wave) {
        if (wave == wave_index()) prefix.before = prefix.total;
        prefix.total = merge(prefix.total, totals[wave]);
      }
      sync_shared();
      return prefix;
    }
  }
  return {nothing, total};
}
}  // namespace ra
