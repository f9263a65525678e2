// The 8-bit dynamic code of Dettmers (arXiv:1511.04561), computed instead of looked up.
// Its values are 0, 1, and the centres of equal bins in each of seven decades below 1. The top
// decade has 64 bins of each sign, or 128 if unsigned, and each lower one half as many. Codes rise
// with their values.

#include "target/scheduling.h"

namespace ra {
template <bool SIGNED> struct DynamicCode {
  // A place counts the magnitudes, from the lowest decade's first bin. That decade has FIRST bins
  // and starts at place FIRST, so a place's leading bit gives its decade.
  static constexpr int FIRST = SIGNED ? 1 : 2, ONE = 128 * FIRST, ZERO_CODE = SIGNED ? 127 : 0;

  static RA_DEVICE f32 value(u8 code) {
    const int step = code - ZERO_CODE, place = (step < 0 ? -step : step) + FIRST - 1;
    const u32 bits = bit_cast<u32>(f32(place) + 0.5f);
    const int below = 6 + (FIRST - 1) - (int(bits >> 23) - 127);
    const f32 top = (below & 1 ? 1e-1f : 1) * (below & 2 ? 1e-2f : 1) * (below & 4 ? 1e-4f : 1);
    const f32 centre = top * (0.1f + 0.9f * (bit_cast<f32>((bits & 0x7fffff) | 0x3f800000) - 1));
    if constexpr (BRANCHES_STALL) {
      const f32 size = settled(code == 255 ? 1 : centre), found = settled(step < 0 ? -size : size);
      return step == 0 ? 0 : found;
    }
    return step == 0 ? 0 : step < 0 ? -centre : code == 255 ? 1 : centre;
  }

  // The code nearest to x, which lies in [-1, 1], or in [0, 1] if unsigned.
  static RA_DEVICE u8 nearest(f32 x) {
    const f32 size = x < 0 ? -x : x;
    int bins = FIRST;
    f32 inverse_top = 1e6f, top = 1e-6f;
    RA_UNROLL for (int decade = 1; decade < 7; ++decade) {
      // Halfway from the last centre below `top` to the first above it, in bins five times as wide.
      const bool above = size > top * (1 + 0.9f / (FIRST << (decade - 1)));
      bins = above ? FIRST << decade : bins;
      top *= 10;
      inverse_top = above ? 1 / top : inverse_top;
    }
    const int bin = int((size * inverse_top - 0.1f) * (1 / 0.9f) * f32(bins));
    int step = bins + greater(0, lesser(bin, bins - 1)) - (FIRST - 1);
    if constexpr (BRANCHES_STALL) step = settled(step);
    if (size <= 0.5e-6f * (0.1f + 0.45f / FIRST)) return ZERO_CODE;
    return x > 1 - 0.45f / ONE ? 255 : x < 0 ? ZERO_CODE - step : ZERO_CODE + step;
  }
};
}  // namespace ra
