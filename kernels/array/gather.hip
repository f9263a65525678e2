// gather: reading an array at the places that arrays of indices name, or only finding those places.
// Faults: an index out of range is never followed. See primitives/index_faults.py.
// Limit:  memory latency, so a thread has several independent loads in flight.

#include "indices.h"

namespace ra {
// `out` is row-major, and x is not empty.
template <int THREADS, int UNROLL, class Item, class Axes, class Walk, class Index>
RA_DEVICE void gather_items(Item* out, i64* faults, const Item* x, const Axes& axes,
                            const Walk& walk, Index size) {
  for_each_walked<THREADS, UNROLL>(walk, size, [&](const auto& items, const auto& at) {
    const auto offsets = follow_indices(axes, at, faults);
    Item found[UNROLL];
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) found[u] = fetch_item(x + (at[u].x + offsets[u]));
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) out[items[u]] = found[u];
  });
}

template <int THREADS, int UNROLL, class Offset, class Axes, class Walk, class Index>
RA_DEVICE void locate_items(Offset* out, i64* faults, const Axes& axes, const Walk& walk, Index size) {
  for_each_walked<THREADS, UNROLL>(walk, size, [&](const auto& items, const auto& at) {
    const auto offsets = follow_indices(axes, at, faults);
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) out[items[u]] = offsets[u];
  });
}

// The indices that repeat element i of `count` up to place ends[i]: out[p] is the first i with
// ends[i] > p. A thread searches for the start of its run, and gallops on from there.
template <int THREADS, int RUN>
RA_DEVICE void list_repeats(i64* out, const i64* ends, i64 count, i64 size) {
  for_each<THREADS>((size - 1) / RUN + 1, [&](i64 run) {
    i64 low = 0, high = count - 1;
    RA_NO_UNROLL for (i64 place = run * RUN; place < lesser(size, (run + 1) * RUN); ++place) {
      for (i64 leap = 1; high < count - 1 && ends[high] <= place; leap *= 2) {
        low = high + 1;
        high = lesser(high + leap, count - 1);
      }
      while (low < high) {
        const i64 middle = (low + high) / 2;
        if (ends[middle] > place) high = middle;
        else low = middle + 1;
      }
      out[place] = low;
    }
  });
}
}  // namespace ra
