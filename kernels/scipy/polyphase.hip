// polyphase: out[o, m, c] = the sum of taps[start + m * down - k * up] * x[o, k, c], over the k for
//            which both exist. So no zero is stuffed between samples, and no result is dropped.
// Work:  a thread has ITEMS results, `span` apart. That is a multiple of `up`, so they share each
//        tap. Neighbouring lanes have neighbouring results.
// Limit: memory bandwidth for a few taps, and then the first-level cache.

#include "complex.h"

namespace ra {
template <int THREADS, int ITEMS, class T>
RA_DEVICE void polyphase(T* out, const T* x, const T* taps, i64 outer, i64 length, i64 inner,
                         i64 tap_count, i64 up, i64 down, i64 start, i64 results, i64 span) {
  const i64 groups = (results + span * ITEMS - 1) / (span * ITEMS), hop = span / up * down;
  for_each<THREADS>(outer * groups * span * inner, [&](i64 work) {
    const i64 place = work / inner, c = work - place * inner, group = place / span;
    const i64 o = group / groups, m = (group - o * groups) * span * ITEMS + (place - group * span);
    const i64 time = start + m * down, k = (time < 0 ? time - up + 1 : time) / up;
    const i64 phase = time - k * up, far = k + (ITEMS - 1) * hop;
    const T* line = x + (o * length * inner + c);
    auto sums = splat<ITEMS>(cast<T>(0));
    const auto accumulate = [&](auto exists) {
      for (i64 j = greater<i64>(0, k - length + 1); j <= far && phase + j * up < tap_count; ++j) {
        const T tap = taps[phase + j * up];
        RA_UNROLL for (int e = 0; e < ITEMS; ++e)
          if (const i64 at = k - j + e * hop; exists(at)) sums[e] = sums[e] + line[at * inner] * tap;
      }
    };
    if (time >= tap_count - 1 && far < length) accumulate([](i64) { return true; });
    else accumulate([&](i64 at) { return u64(at) < u64(length); });
    RA_UNROLL for (int e = 0; e < ITEMS; ++e)
      if (m + e * span < results) out[(o * results + m + e * span) * inner + c] = sums[e];
  });
}
}  // namespace ra
