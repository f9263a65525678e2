// Following arrays of indices along a walk, which compiler/walk.py generates.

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
}  // namespace ra
