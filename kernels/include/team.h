// A team: LANES adjacent threads that share one row. It is a part of a wave, or a whole block.

#include "wave.h"

namespace ra {
// Merges the team's states in a fixed order, and gives all its threads the same bits.
template <int LANES, class State, class Merge>
RA_DEVICE State merge_team(State state, Merge merge) {
  if constexpr (LANES > WAVE) {
    constexpr int WAVES = LANES / WAVE;
    __shared__ State of_wave[WAVES];
    state = merge_team<WAVE>(state, merge);
    if (lane_index() == 0) of_wave[wave_index()] = state;
    __syncthreads();
    state = of_wave[lane_index() % WAVES];
    __syncthreads();
    return merge_team<WAVES>(state, merge);
  } else if constexpr (LANES > 1) {
    RA_UNROLL for (int distance = 1; distance < LANES; distance *= 2)
      state = merge(state, from_above(state, distance));
    return from_first(state, LANES);
  } else {
    return state;
  }
}
}  // namespace ra
