// peaks: from each of `starts`, walk along x towards its end, which is left out, while a condition
//        on the samples holds. A NaN stops every walk.
// Work:  a thread for each walk. `highs` and `lows` have the extremes of each whole block of 16
//        samples, then of 256, and so on. A walk skips the largest blocks that it can, so its time
//        grows with the logarithm of its length.
// Limit: the latency of memory.

namespace ra {
// Where x first exceeds the level; where it first sinks to it; the nearest lowest place before the
// first of these.
enum PeakGoal : int { PEAK_RISE, PEAK_FALL, PEAK_BASE };

template <int THREADS>
RA_DEVICE void peak_walks(i64* out, const f64* x, const f64* highs, const f64* lows, const i64* starts,
                          const i64* ends, const f64* levels, i64 length, i64 walks, int direction,
                          int goal) {
  constexpr int FAN_BITS = 4;
  for_each<THREADS>(walks, [&](i64 item) {
    const i64 start = starts[item], end = ends[item];
    const auto walk = [&](auto passes) {
      i64 at = start, offset = -length;
      int bits = 0;
      for (bool climbs = true; at != end;) {
        const i64 size = i64(1) << bits, larger = size << FAN_BITS, left = (end - at) * direction;
        const i64 block = offset + (at >> bits);
        if (climbs && larger <= left && !((at + (direction < 0)) & (larger - 1))) {
          offset += length >> bits;
          bits += FAN_BITS;
        } else if (size <= left && (bits ? passes(lows[block], highs[block]) : passes(x[at], x[at]))) {
          at += direction * size;
        } else if (bits) {
          climbs = false;
          bits -= FAN_BITS;
          offset -= length >> bits;
        } else {
          break;
        }
      }
      return at;
    };
    const f64 level = levels[item];
    f64 least = level;
    i64 found = start;
    if (goal != PEAK_FALL)
      found = walk([&](f64 low, f64 high) {
        if (high <= level) least = lesser(least, low);
        return high <= level;
      });
    if (goal != PEAK_RISE) found = walk([&](f64 low, f64) { return least < low; });
    out[item] = found;
  });
}
}  // namespace ra
