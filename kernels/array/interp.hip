// interp: the broken line through the points (xs, ys), at each query; `left` and `right` beyond it.
// Work:  a binary search with no branch, ITEMS queries to a thread so that their loads overlap.
// Limit: the latency of dependent loads. It never reads outside xs, ascending or not.

#include "real.h"

namespace ra {
RA_DEVICE f64 on_segment(f64 x, f64 x0, f64 x1, f64 y0, f64 y1) {
  const f64 slope = (y1 - y0) / (x1 - x0), from_start = slope * (x - x0) + y0;
  if (!is_nan(from_start)) return from_start;
  // One end is infinite.
  const f64 from_end = slope * (x - x1) + y1;
  return is_nan(from_end) && y0 == y1 ? y0 : from_end;
}

template <int THREADS, int ITEMS, class Item>
RA_DEVICE void interpolate(f64* out, const Item* queries, const f64* xs, const f64* ys,
                           const f64* left, const f64* right, i64 points, i64 count) {
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item((count + THREADS * ITEMS - 1) / (THREADS * ITEMS), [&](i64 group) {
    const i64 first = group * (THREADS * ITEMS) + thread;
    f64 wanted[ITEMS];
    i64 low[ITEMS] = {};
    RA_UNROLL for (int e = 0; e < ITEMS; ++e)
      wanted[e] = cast<f64>(queries[lesser(first + e * THREADS, count - 1)]);
    RA_NO_UNROLL for (i64 width = points; width > 1; width -= width / 2)
      RA_UNROLL for (int e = 0; e < ITEMS; ++e)
        low[e] += xs[low[e] + width / 2] <= wanted[e] ? width / 2 : 0;
    RA_UNROLL for (int e = 0; e < ITEMS; ++e) {
      const i64 query = first + e * THREADS, at = low[e];
      if (query >= count) break;
      const f64 x = wanted[e];
      if (is_nan(x)) out[query] = points > 1 ? x : ys[0];
      else if (x == xs[at]) out[query] = ys[at];
      else if (x < xs[0]) out[query] = *left;
      else if (at + 1 < points) out[query] = on_segment(x, xs[at], xs[at + 1], ys[at], ys[at + 1]);
      else out[query] = *right;
    }
  });
}
}  // namespace ra
