// gather: reading and writing an array at the places that arrays of indices name.
// Work:   reading is one launch. Writing first turns all the indices into offsets, so that a bad
//         one is known before anything changes, then drops all but the last of equal offsets.
// Faults: an index out of range is never followed. It is recorded as primitives/index_faults.py describes.
// Limit:  memory latency, so a thread has several independent loads in flight.

#if RA_HOST
#include "target/host_claims.h"
#endif

namespace ra {
// One array of indices, and the axis that it indexes. `wrap` is added to a negative index: it is
// the extent, or 0 where the bits are those of an unsigned integer.
template <class Integer, class Index> struct IndexedAxis {
  const Integer* indices;
  i64 extent, wrap;
  Index stride;
};

// The offsets that the indices select, for UNROLL places of a walk. A bad index counts as 0.
// `faults` is null if the indices are known to be good.
template <int AXES, int UNROLL, class Integer, class Index, class At>
RA_DEVICE Pack<Index, UNROLL> follow_indices(const Pack<IndexedAxis<Integer, Index>, AXES>& axes,
                                             const At (&at)[UNROLL], i64* faults) {
  Integer given[AXES][UNROLL];
  RA_UNROLL for (int a = 0; a < AXES; ++a)
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) given[a][u] = axes[a].indices[at[u].indices[a]];
  auto offsets = splat<UNROLL>(Index(0));
  RA_UNROLL for (int a = 0; a < AXES; ++a) {
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
      const i64 index = given[a][u] + (given[a][u] < 0 ? axes[a].wrap : 0);
      if (u64(index) < u64(axes[a].extent)) {
        offsets[u] += Index(index) * axes[a].stride;
      } else if (faults) {
        faults[0] = faults[1 + 2 * a] = 1;
        faults[2 + 2 * a] = given[a][u];
      }
    }
  }
  return offsets;
}

// Calls body(items, at) with UNROLL items a block apart, and where the walk leads for each.
// Beyond the end, the last item is repeated: what is done with it must bear repeating.
template <int THREADS, int UNROLL, class Walk, class Index, class Body>
RA_DEVICE void for_each_walked(const Walk& walk, Index size, Body body) {
  const Index thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item((size - 1) / (THREADS * UNROLL) + 1, [&](Index group) {
    const Index first = group * (THREADS * UNROLL) + thread;
    if (first >= size) return;
    Index items[UNROLL];
    typename Walk::At at[UNROLL];
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
      items[u] = lesser(first + u * THREADS, size - 1);
      at[u] = walk(items[u]);
    }
    body(items, at);
  });
}

// AMD's compiler keeps a 16-byte struct in memory if it is only ever assigned whole.
template <class Item> RA_DEVICE Item fetch_item(const Item* from) { return *from; }

// `out` is row-major, and x is not empty.
template <int THREADS, int UNROLL, class Item, class Axes, class Walk, class Index>
RA_DEVICE void gather_items(Item* out, const Item* x, i64* faults, const Axes& axes,
                            const Walk& walk, Index size) {
  for_each_walked<THREADS, UNROLL>(walk, size, [&](const auto& items, const auto& at) {
    const auto offsets = follow_indices(axes, at, faults);
    Item found[UNROLL];
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) found[u] = fetch_item(x + (at[u].x + offsets[u]));
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) out[items[u]] = found[u];
  });
}

template <int THREADS, int UNROLL, class Axes, class Walk, class Index>
RA_DEVICE void locate_items(i64* out, i64* faults, const Axes& axes, const Walk& walk, Index size) {
  for_each_walked<THREADS, UNROLL>(walk, size, [&](const auto& items, const auto& at) {
    const auto offsets = follow_indices(axes, at, faults);
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) out[items[u]] = offsets[u];
  });
}

// Sets dropped[i] for each i whose offset comes again later. `table` and `dropped` start as zeros.
// An entry holds 1 + the latest i so far of one offset; of two that meet there, the earlier drops
// out, so the order of arrival does not matter. The table has `last_slot` + 1 entries, a power of
// two. If `hashed` it is at most half full; otherwise no two offsets are that far apart.
template <int THREADS, class Entry>
RA_DEVICE void drop_overwritten(u8* dropped, Entry* table, const i64* offsets, i64 size,
                                u64 last_slot, int hashed) {
  for_each<THREADS>(size, [&](i64 item) {
    const i64 offset = offsets[item];
    const Entry own = item + 1;
    u64 slot = offset & last_slot;
    if (hashed) {
      u64 mixed = offset * 0x9e3779b97f4a7c15ull;
      mixed = (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15ull;
      for (slot = (mixed ^ mixed >> 32) & last_slot;; slot = (slot + 1) & last_slot) {
        const Entry holder = atomicCAS(table + slot, Entry(0), own);
        if (!holder) return;
        if (offsets[holder - 1] == offset) break;
      }
    }
    if (const Entry rival = atomicMax(table + slot, own)) dropped[lesser(rival, own) - 1] = 1;
  });
}

// Does nothing after a fault. An Item is 2^`item_bits` of the elements that `offsets` counts.
// `faults` and `dropped` may be null.
template <int THREADS, int UNROLL, class Item, class Walk, class Index>
RA_DEVICE void scatter_items(Item* x, const Item* values, const i64* offsets, const u8* dropped,
                             const i64* faults, const Walk& walk, Index size, int item_bits) {
  if (faults && faults[0]) return;
  for_each_walked<THREADS, UNROLL>(walk, size, [&](const auto&, const auto& at) {
    Item found[UNROLL];
    Index places[UNROLL];
    bool kept[UNROLL];
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
      found[u] = fetch_item(values + at[u].values);
      places[u] = at[u].x + Index(offsets[at[u].offsets] >> item_bits);
      kept[u] = !dropped || !dropped[at[u].offsets];
    }
    RA_UNROLL for (int u = 0; u < UNROLL; ++u)
      if (kept[u]) x[places[u]] = found[u];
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
