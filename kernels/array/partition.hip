// partition: each row, with the elements of PIVOTS given ranks in their sorted places.
// Work:  a radix select finds the pivots' keys a digit at a time, highest first, and stops when each
//        is the only element with its digits. One more pass moves every element to its group: below
//        the first pivot, equal to it, below the next, and so on. A group keeps its order.
//        A block does all this for a whole row in one launch. Few long rows are split among blocks,
//        which take one step in each launch and share their counts through `tables`.
// Limit: instructions. Later passes mostly read from the cache.

#include "order.h"
#include "radix.h"
#include "target/tallies.h"

namespace ra {
template <class Key> RA_DEVICE Key with_digit(Key key, int shift, u32 digit) {
  return (key & ~(Key(RADIX - 1) << shift)) | Key(digit) << shift;
}

RA_DEVICE Key128 with_digit(Key128 key, int shift, u32 digit) {
  if (shift >= 64) return {with_digit(key.high, shift - 64, digit), key.low};
  return {key.high, with_digit(key.low, shift, digit)};
}

// The keys that have the digits found so far.
template <class Key> struct Bucket {
  Key low, high;
  RA_DEVICE bool holds(Key key) const { return !(key < low) & !(high < key); }
};

// A block's work on its part of a row. It lives in shared memory.
template <class Item, int THREADS, int ITEMS, int PIVOTS> struct Selection {
  using Key = typename Order<Item>::Key;
  static constexpr int LANES = THREADS == 1 ? 1 : WAVE, WAVES = THREADS / LANES;
  static constexpr int TILE = THREADS * ITEMS, DIGITS = sizeof(Key), GROUPS = 2 * PIVOTS + 1;
  static constexpr int COUNTS = PIVOTS * RADIX;

  Pack<Bucket<Key>, PIVOTS> buckets;
  // The row's elements below each bucket, and in it.
  i64 below[PIVOTS], inside[PIVOTS], ranks[PIVOTS];
  // By pivot and digit. Pivots that share a bucket use the first one's counts.
  u32 counts[COUNTS];
  // By group: a count, and later where its next element goes.
  u64 next[GROUPS];
  u32 wave_counts[WAVES][GROUPS];
  i64 wave_starts[WAVES][GROUPS];

  static RA_DEVICE int thread() { return THREADS == 1 ? 0 : threadIdx.x % THREADS; }

  RA_DEVICE void start(const Pack<i64, PIVOTS>& wanted) {
    if (thread() == 0) {
      const Key least{}, most = bit_cast<Key>(splat<DIGITS>(u8(0xff)));
      RA_UNROLL for (int p = 0; p < PIVOTS; ++p)
        buckets[p] = {least, most}, below[p] = 0, ranks[p] = wanted[p];
      RA_UNROLL for (int group = 0; group < GROUPS; ++group) next[group] = 0;
    }
    sync_block<THREADS>();
  }

  // Calls body(key) for each of `count` elements, in some thread.
  template <class Body>
  static RA_DEVICE void for_each_key(const Item* items, int count, Order<Item> order, Body body) {
    RA_NO_UNROLL for (int first = thread(); first < count; first += TILE) {
      Item loaded[ITEMS];
      if (first + (ITEMS - 1) * THREADS < count) {
        RA_UNROLL for (int e = 0; e < ITEMS; ++e) loaded[e] = (items + first)[e * THREADS];
        RA_UNROLL for (int e = 0; e < ITEMS; ++e) body(order.key(loaded[e]));
      } else {
        RA_UNROLL for (int e = 0; e < ITEMS; ++e)
          loaded[e] = items[lesser(first + e * THREADS, count - 1)];
        RA_UNROLL for (int e = 0; e < ITEMS; ++e)
          if (first + e * THREADS < count) body(order.key(loaded[e]));
      }
    }
  }

  RA_DEVICE void count_digits(const Item* items, int count, Order<Item> order, int shift) {
    for (int slot = thread(); slot < COUNTS; slot += THREADS) counts[slot] = 0;
    sync_block<THREADS>();
    const auto held = buckets;
    for_each_key(items, count, order, [&](Key key) {
      int first = -1;
      RA_UNROLL for (int p = PIVOTS - 1; p >= 0; --p) first = held[p].holds(key) ? p * RADIX : first;
      if (first >= 0) increment_shared(counts[first + u32(key >> shift) % RADIX]);
    });
    sync_block<THREADS>();
  }

  // Chooses each pivot's digit from the whole row's counts. True if no bucket needs another.
  template <class Count> RA_DEVICE bool narrow(const Count* row_counts, int shift) {
    constexpr int OWNED = RADIX / LANES;
    if (thread() < LANES) {
      // Last first, so that the earlier buckets are still those that were counted.
      RA_NO_UNROLL for (int p = PIVOTS - 1; p >= 0; --p) {
        int first = p;
        while (first && buckets[first - 1].low == buckets[p].low) --first;
        const Count* own = row_counts + first * RADIX + thread() * OWNED;
        const i64 rank = ranks[p], earlier = below[p];
        Count held[OWNED], total = 0;
        RA_UNROLL for (int k = 0; k < OWNED; ++k) total += held[k] = own[k];
        i64 before = earlier + sum_before<LANES>(total);
        sync_block<LANES>();
        RA_UNROLL for (int k = 0; k < OWNED; ++k) {
          if (before <= rank && rank < before + i64(held[k])) {
            buckets[p].low = with_digit(buckets[p].low, shift, thread() * OWNED + k);
            buckets[p].high = with_digit(buckets[p].high, shift, thread() * OWNED + k);
            below[p] = before, inside[p] = held[k];
          }
          before += held[k];
        }
      }
    }
    sync_block<THREADS>();
    bool found = true;
    RA_UNROLL for (int p = 0; p < PIVOTS; ++p) found &= inside[p] == 1;
    sync_block<THREADS>();
    return found;
  }

  static RA_DEVICE int group_of(Key key, const Pack<Bucket<Key>, PIVOTS>& held) {
    int group = 2 * PIVOTS;
    RA_UNROLL for (int p = PIVOTS - 1; p >= 0; --p)
      group = key < held[p].low ? 2 * p : held[p].high < key ? group : 2 * p + 1;
    return group;
  }

  // Adds every thread's amounts to `next`.
  template <class Count> RA_DEVICE void add_up(const Pack<Count, GROUPS>& amounts) {
    RA_UNROLL for (int group = 0; group < GROUPS; ++group) {
      const Count total =
          prefix_of_lanes(amounts[group], Count(0), LANES, [](Count a, Count b) { return a + b; }).total;
      if (thread() % LANES == 0 && total) tally_add<true>(next + group, u64(total));
    }
    sync_block<THREADS>();
  }

  RA_DEVICE void count_groups(const Item* items, int count, Order<Item> order) {
    const auto held = buckets;
    auto seen = splat<GROUPS>(0u);
    for_each_key(items, count, order, [&](Key key) {
      const int own = group_of(key, held);
      RA_UNROLL for (int group = 0; group < GROUPS; ++group) seen[group] += own == group;
    });
    add_up(seen);
  }

  // The lanes that share a group take its next places in their own order.
  static RA_DEVICE u32 take_place(u32& taken, int group) {
    LaneMask alike = ~LaneMask(0);
    RA_UNROLL for (int bit = 1; bit < GROUPS; bit *= 2)
      alike &= ballot(group & bit) ^ (group & bit ? 0 : ~LaneMask(0));
    const LaneMask self = LaneMask(1) << lane_index();
    const u32 place = taken + count_lanes(alike & (self - 1));
    sync_wave();
    if (!(alike & ~(self | (self - 1)))) taken = place + 1;
    sync_wave();
    return place;
  }

  // Calls write(place, index, item) for each element. `next` holds what earlier blocks have.
  template <class Write>
  RA_DEVICE void move(const Item* items, int count, Order<Item> order, Write write) {
    for (int group = thread(); group < GROUPS; group += THREADS)
      if (const int p = (group - 1) / 2; group) next[group] += below[p] + (group % 2 ? 0 : inside[p]);
    const auto held = buckets;
    if constexpr (THREADS == 1) {
      for (int index = 0; index < count; ++index)
        write(next[group_of(order.key(items[index]), held)]++, index, items[index]);
    } else {
      const int wave = thread() / WAVE, lane = thread() % WAVE;
      RA_NO_UNROLL for (int tile = 0; tile < count; tile += TILE) {
        // Each wave has one stretch of the tile.
        const int first = tile + wave * (ITEMS * WAVE) + lane;
        Item loaded[ITEMS];
        RA_UNROLL for (int e = 0; e < ITEMS; ++e) loaded[e] = items[lesser(first + e * WAVE, count - 1)];
        if (lane < GROUPS) wave_counts[wave][lane] = 0;
        sync_wave();
        int groups[ITEMS];
        u32 places[ITEMS];
        RA_UNROLL for (int e = 0; e < ITEMS; ++e) {
          // What lies past the end comes after every element, so it takes no element's place.
          groups[e] = group_of(order.key(loaded[e]), held);
          places[e] = take_place(wave_counts[wave][groups[e]], groups[e]);
        }
        __syncthreads();
        if (const int group = thread(); group < GROUPS) {
          i64 place = next[group];
          RA_UNROLL for (int each = 0; each < WAVES; ++each) {
            wave_starts[each][group] = place;
            place += wave_counts[each][group];
          }
          next[group] = place;
        }
        __syncthreads();
        RA_UNROLL for (int e = 0; e < ITEMS; ++e)
          if (const int index = first + e * WAVE; index < count)
            write(wave_starts[wave][groups[e]] + places[e], index, loaded[e]);
      }
    }
  }
};

// Rows are `pitch` apart and have no gaps, and `ranks` ascend. `out` gets elements or, for INDICES,
// their places. With SPLIT, a block has `span` elements, `tables` starts as zeros, and `step` counts
// from 0 to the key's bytes + 1: one for each digit, one to count the groups, and one to move them.
template <int THREADS, int ITEMS, bool SPLIT, bool INDICES, int PIVOTS, class Out, class Item>
RA_DEVICE void partition_rows(Out* out, u64* tables, const Item* x, int step,
                              const Pack<i64, PIVOTS>& ranks, Order<Item> order, i64 rows,
                              i64 length, i64 pitch, int splits, int span) {
  using Work = Selection<Item, THREADS, ITEMS, PIVOTS>;
  constexpr int DIGITS = Work::DIGITS, COUNTS = Work::COUNTS, GROUPS = Work::GROUPS;
  __shared__ Work work;
  const i64 row = SPLIT ? blockIdx.y : block_number();
  if (row >= rows) return;
  const int thread = Work::thread(), split = SPLIT ? blockIdx.x : 0;
  const i64 first = i64(split) * span;
  const int count = lesser<i64>(length - first, span);
  const Item* items = x + row * pitch + first;
  u64* table = SPLIT ? tables + row * (DIGITS * COUNTS + splits * GROUPS) : nullptr;

  work.start(ranks);
  RA_NO_UNROLL for (int digit = 0; digit < DIGITS; ++digit) {
    const int shift = (DIGITS - 1 - digit) * DIGIT_BITS;
    if (!SPLIT || digit == step) work.count_digits(items, count, order, shift);
    if constexpr (SPLIT) {
      u64* row_counts = table + digit * COUNTS;
      if (digit == step) {
        for (int slot = thread; slot < COUNTS; slot += THREADS)
          if (work.counts[slot]) tally_add<false>(row_counts + slot, u64(work.counts[slot]));
        return;
      }
      if (work.narrow(row_counts, shift)) break;
    } else {
      if (work.narrow(work.counts, shift)) break;
    }
  }

  if constexpr (SPLIT) {
    if (step < DIGITS) return;
    u64* group_counts = table + DIGITS * COUNTS;
    if (step == DIGITS) {
      work.count_groups(items, count, order);
      for (int group = thread; group < GROUPS; group += THREADS)
        group_counts[group * splits + split] = work.next[group];
      return;
    }
    auto earlier = splat<GROUPS>(u64(0));
    for (int other = thread; other < split; other += THREADS)
      RA_UNROLL for (int group = 0; group < GROUPS; ++group)
        earlier[group] += group_counts[group * splits + other];
    work.add_up(earlier);
  }
  Out* own = out + row * length;
  work.move(items, count, order, [=](i64 place, int index, Item item) {
    if constexpr (INDICES) own[place] = first + index;
    else own[place] = item;
  });
}
}  // namespace ra
