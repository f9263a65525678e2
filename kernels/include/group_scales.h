// For kernels in which a team of threads finds one scale for a group of elements.

#include "real.h"
#include "team.h"

namespace ra {
// Calls body(group, lane, writes) in each of a team's LANES threads. All teams of a block make the
// same calls, as wave operations need; those past the end repeat the last group and must not write.
template <int THREADS, int LANES, class Body> RA_DEVICE void for_each_team(i64 groups, Body body) {
  constexpr int TEAMS = THREADS / LANES;
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item((groups + TEAMS - 1) / TEAMS, [&](i64 item) {
    const i64 group = item * TEAMS + thread / LANES;
    body(lesser(group, groups - 1), thread % LANES, group < groups);
  });
}

// Magnitudes order as their bits do, and NaN comes last, so it is never lost.
RA_DEVICE u32 magnitude_bits(f32 x) { return bit_cast<u32>(x) & 0x7fffffff; }

template <int LANES> RA_DEVICE f32 greatest_in_team(u32 magnitude) {
  return bit_cast<f32>(merge_team<LANES>(magnitude, [](u32 a, u32 b) { return greater(a, b); }));
}

// A scale of at least `magnitude` whose reciprocal is finite, unless both are 0.
RA_DEVICE f32 invertible(f32 magnitude) {
  return magnitude > 0 && magnitude < 0x1p-126f ? 0x1p-126f : magnitude;
}

RA_DEVICE f32 reciprocal_or_zero(f32 scale) { return scale == 0 ? 0 : 1 / scale; }
}  // namespace ra
