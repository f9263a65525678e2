// correlate: out[split, i] = the sum of signal[start + i + j] * taps[j], over that split's share of
//            the j for which both exist. Nothing is padded, so an infinite tap meets no zero.
// Work:  a thread has ITEMS results, a block apart, and neighbouring lanes read neighbouring
//        elements. Few results with many taps are split, and the caller adds the splits.
// Sums:  in runs of RUN taps, which bounds the error; half precision in float32.
// Limit: memory bandwidth for a few taps, and then the first-level cache.

#include "complex.h"

namespace ra {
template <int THREADS, int ITEMS, class Out, class Item>
RA_DEVICE void correlate(Out* out, const Item* signal, const Item* taps, i64 length, i64 tap_count,
                         i64 start, i64 results, i64 splits, i64 span) {
  using T = Wide<Item>;
  constexpr int RUN = 128, TILE = THREADS * ITEMS;
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  const i64 tiles = (results + TILE - 1) / TILE;
  for_each_block_item(tiles * splits, [&](i64 work) {
    const i64 split = work / tiles, first = (work - split * tiles) * TILE, origin = start + first;
    const i64 end = lesser(lesser(tap_count, (split + 1) * span), length - origin);
    auto totals = splat<ITEMS>(cast<T>(0));
    RA_NO_UNROLL for (i64 run = greater(split * span, 1 - origin - TILE); run < end; run += RUN) {
      const int steps = lesser<i64>(RUN, end - run);
      const i64 at = origin + run + thread;
      auto sums = splat<ITEMS>(cast<T>(0));
      const auto accumulate = [&](auto exists) {
        for (int j = 0; j < steps; ++j) {
          const T tap = widen(taps[run + j]);
          RA_UNROLL for (int e = 0; e < ITEMS; ++e)
            if (const i64 place = at + j + e * THREADS; exists(place))
              sums[e] = add(sums[e], multiply(widen(signal[place]), tap));
        }
      };
      if (origin + run >= 0 && origin + run + steps + TILE <= length)
        accumulate([](i64) { return true; });
      else
        accumulate([&](i64 place) { return u64(place) < u64(length); });
      RA_UNROLL for (int e = 0; e < ITEMS; ++e) totals[e] = add(totals[e], sums[e]);
    }
    RA_UNROLL for (int e = 0; e < ITEMS; ++e)
      if (const i64 result = first + thread + e * THREADS; result < results)
        out[split * results + result] = cast<Out>(totals[e]);
  });
}
}  // namespace ra
