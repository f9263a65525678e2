// scatter: writing an array at the places that arrays of indices name.
// Work:   all the indices become offsets first, so that a bad one is known before anything changes.
//         Then all but the last of equal offsets are dropped, and the rest are written. For a few
//         elements, one block does all of that in shared memory.
// Faults: an index out of range is never followed. See primitives/index_faults.py.
// Limit:  memory latency, so a thread has several independent loads in flight.

#include "indices.h"
#if RA_HOST
#include "target/host_claims.h"
#endif

namespace ra {
RA_DEVICE u64 hashed_offset(i64 offset) {
  u64 mixed = offset * 0x9e3779b97f4a7c15ull;
  mixed = (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15ull;
  return mixed ^ mixed >> 32;
}

// The slot of a table of `last_slot` + 1 that stands for offsets[item]. An entry holds 1 + an item,
// or 0 while it is free. The result is -1 if the item has just taken a free one: a pointer that may be
// null would cost AMD its address space.
template <class Entry, class Offset>
RA_DEVICE i64 shared_slot(Entry* table, u64 last_slot, const Offset* offsets, i64 item) {
  const Offset offset = offsets[item];
  for (u64 slot = hashed_offset(offset) & last_slot;; slot = (slot + 1) & last_slot) {
    const Entry holder = atomicCAS(table + slot, Entry(0), Entry(item + 1));
    if (!holder) return -1;
    if (offsets[holder - 1] == offset) return slot;
  }
}

// Sets dropped[i] for each i whose offset comes again later. `table` and `dropped` start as zeros.
// An entry holds 1 + the latest i so far of one offset; of two that meet there, the earlier drops
// out, so the order of arrival does not matter. The table has `last_slot` + 1 entries, a power of
// two. If `hashed` it is at most half full; otherwise no two offsets are that far apart.
template <int THREADS, class Entry>
RA_DEVICE void drop_overwritten(u8* dropped, Entry* table, const i64* offsets, i64 size,
                                u64 last_slot, int hashed) {
  for_each<THREADS>(size, [&](i64 item) {
    const Entry own = item + 1;
    const i64 slot = hashed ? shared_slot(table, last_slot, offsets, item) : i64(offsets[item] & last_slot);
    if (slot < 0) return;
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

// The whole assignment of at most MOST elements, by one block. `faults` may be null.
template <int THREADS, int MOST, class Item, class Axes, class Walk, class Index>
RA_DEVICE void scatter_few(Item* x, i64* faults, const Item* values, const Axes& axes,
                           const Walk& walk, Index size) {
  __shared__ Index offsets[MOST];
  __shared__ u32 latest[2 * MOST];
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  int slots = 2;
  while (slots < 2 * size) slots *= 2;
  for (int slot = thread; slot < slots; slot += THREADS) latest[slot] = 0;
  RA_NO_UNROLL for (int item = thread; item < size; item += THREADS) {
    const typename Walk::At at[1] = {walk(item)};
    offsets[item] = at[0].x + follow_indices(axes, at, faults)[0];
  }
  if constexpr (THREADS > 1) __syncthreads();
  if (faults && faults[0]) return;
  RA_NO_UNROLL for (int item = thread; item < size; item += THREADS)
    if (const int slot = shared_slot(+latest, slots - 1, +offsets, item); slot >= 0)
      atomicMax(latest + slot, u32(item + 1));
  if constexpr (THREADS > 1) __syncthreads();
  RA_NO_UNROLL for (int slot = thread; slot < slots; slot += THREADS)
    if (const int winner = latest[slot]) x[offsets[winner - 1]] = fetch_item(values + walk(winner - 1).values);
}
}  // namespace ra
