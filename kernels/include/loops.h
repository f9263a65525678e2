// Sharing out work among a capped grid, and taking a flat index apart.

namespace ra {
// Calls body(item) for this block's share of [0, count); all its threads get the same items.
// GPUs stride. The plain cpu takes one contiguous chunk, which its caches and prefetchers need.
template <class Index, class Body> RA_DEVICE void for_each_block_item(Index count, Body body) {
#if RA_SERIAL
  const i64 chunk = (i64(count) + gridDim.x - 1) / gridDim.x, first = chunk * blockIdx.x;
  const i64 last = lesser<i64>(count, first + chunk);
  for (i64 item = first; item < last; ++item) body(Index(item));
#else
  RA_NO_UNROLL for (Index item = blockIdx.x; item < count; item += gridDim.x) body(item);
#endif
}

// `for_each_block_item`, where a GPU's grid has a block for every item if Index has 32 bits.
template <class Index, class Body> RA_DEVICE void for_own_block_item(Index count, Body body) {
  if constexpr (LOOPS_COST_REGISTERS && sizeof(Index) == 4 && !RA_SERIAL) {
    RA_ASSERT(i64(count) == gridDim.x, "the grid does not match the work");
    body(Index(blockIdx.x));
  } else {
    for_each_block_item(count, body);
  }
}

// Calls body(item) once for each of [0, count), in some thread of the grid. COVERED says that the
// grid is as `for_own_block_item` needs it.
template <int THREADS, bool COVERED = false, class Index, class Body>
RA_DEVICE void for_each(Index count, Body body) {
  const Index thread = THREADS == 1 ? 0 : threadIdx.x, groups = (count + (THREADS - 1)) / THREADS;
  const auto run_group = [&](Index group) {
    const Index item = group * THREADS + thread;
    if (item < count) body(item);
  };
  if constexpr (COVERED) for_own_block_item(groups, run_group);
  else for_each_block_item(groups, run_group);
}

// n / d for 0 <= n < 2^31, without dividing. compiler/indexing.py makes `magic` and `shift` of d.
RA_DEVICE i32 quotient(i32 n, u32 magic, u32 shift) {
  return (u32(u64(u32(n)) * magic >> 32) + u32(n)) >> shift;
}
}  // namespace ra
