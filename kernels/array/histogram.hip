// histogram: how many elements, or how much weight, falls in each bin.
// Work:  a block tallies in shared memory and then adds its table to the device's. Few bins are
//        kept in several copies, so that lanes seldom meet; too many go straight to the device's.
// Sums:  weights are added as integers, so the order plays no part and every run gives the same
//        bits. One launch finds each bin's largest weight; a second adds two fixed-point digits of
//        every weight, in that unit; a third turns the digits back into a float.
// Limit: memory bandwidth while the table fits in shared memory, and then the atomics.

#include "real.h"
#include "target/scheduling.h"
#include "target/tallies.h"

namespace ra {
constexpr int TABLE_BYTES = 32768;

// An integer is its own bin. Each locator gives -1 for an element that is in none.
struct OwnBin {
  template <class Item> RA_DEVICE i64 operator()(Item x, i64 bins) const {
    return cast<u64>(x) < u64(bins) ? cast<i64>(x) : -1;
  }
};

// Between ascending edges, of which the last is included. Even spacing is only a first guess.
template <class Stored> struct BetweenEdges {
  using Edge = Wide<Stored>;
  const Stored* edges;
  Edge first, last;
  f32 per_unit;

  static RA_DEVICE BetweenEdges of(const Stored* edges, i64 bins) {
    const Edge first = widen(edges[0]), last = widen(edges[bins]);
    return {edges, first, last, f32(bins) / f32(subtract(last, first))};
  }

  template <class Item> RA_DEVICE i64 operator()(Item item, i64 bins) const {
    const Edge x = cast<Edge>(item);
    if (!(x >= first && x <= last)) return -1;
    const i32 guess = saturate<i32>(f32(subtract(x, first)) * per_unit);
    i32 low = greater(0, lesser(guess, i32(bins - 1)));
    if (widen(edges[low]) <= x && x < widen(edges[low + 1])) return low;
    low = 0;
    RA_NO_UNROLL for (i32 width = bins; width > 1; width -= width / 2)
      low += widen(edges[low + width / 2]) <= x ? width / 2 : 0;
    return low;
  }
};

// The table of a histogram with weights: four words for each bin.
struct WeightSums {
  u64* table;
  i64 bins;
  RA_DEVICE u64* digits() const { return table; }
  RA_DEVICE u64* units() const { return table + 2 * bins; }
  RA_DEVICE u32* marks() const { return reinterpret_cast<u32*>(table + 3 * bins); }
};

template <class T> RA_DEVICE T unit_of(u64 largest) { return bit_cast<T>(Wrapping<T>(largest)); }

// Each pass has CELLS counters for a bin, says what an element's weight offers them,
// and how offers merge.
struct CountItems {
  using Cell = u32;
  static constexpr int CELLS = 1;
  static constexpr bool KEEPS_LARGEST = false;
  RA_DEVICE u32 weight_at(i64) const { return 1; }
  RA_DEVICE Pack<Cell, 1> offer(u32, i64) const { return {{1}}; }
};

// The bits of the power of two at or below the largest finite weight. Others only leave a mark.
template <class T> struct FindUnit {
  using Cell = u64;
  static constexpr int CELLS = 1;
  static constexpr bool KEEPS_LARGEST = true;
  const T* weights;
  u32* marks;
  RA_DEVICE T weight_at(i64 place) const { return weights[place]; }
  RA_DEVICE Pack<Cell, 1> offer(T weight, i64 bin) const {
    const u64 exponents = bit_cast<Wrapping<T>>(infinity<T>()), least = exponents & -exponents;
    if (is_finite(weight)) return {{greater(least, bit_cast<Wrapping<T>>(weight) & exponents)}};
    if (!(weight < 0)) marks[2 * bin] = 1;
    if (!(weight > 0)) marks[2 * bin + 1] = 1;
    return {{least}};
  }
};

// `base` is a power of two, small enough that the digits of all the weights cannot overflow.
template <class T> struct AddDigits {
  using Cell = u64;
  static constexpr int CELLS = 2;
  static constexpr bool KEEPS_LARGEST = false;
  const T* weights;
  const u64* units;
  T base;
  RA_DEVICE T weight_at(i64 place) const { return weights[place]; }
  RA_DEVICE Pack<Cell, 2> offer(T weight, i64 bin) const {
    const T scaled = is_finite(weight) ? weight / unit_of<T>(units[bin]) * base : T(0);
    const T high = rint(scaled);
    return {{u64(i64(high)), u64(i64(rint((scaled - high) * base)))}};
  }
};

template <bool SHARED, class Pass, class Cell> RA_DEVICE void merge_into(Cell* cell, Cell offer) {
  if (!offer) return;
  if constexpr (Pass::KEEPS_LARGEST) tally_max<SHARED>(cell, offer);
  else tally_add<SHARED>(cell, offer);
}

// `table` starts as zeros. `copies` is a power of two, or 0 for no table in shared memory.
template <int THREADS, int ITEMS, class Item, class Locate, class Pass>
RA_DEVICE void tally(u64* table, const Item* items, i64 count, i64 bins, int copies, Locate locate,
                     Pass pass) {
  using Cell = typename Pass::Cell;
  constexpr int CELLS = Pass::CELLS;
  __shared__ Cell own[TABLE_BYTES / sizeof(Cell)];
  const int thread = THREADS == 1 ? 0 : threadIdx.x, cells = copies ? int(bins) * CELLS : 0;
  for (int slot = thread; slot < cells * copies; slot += THREADS) own[slot] = 0;
  if constexpr (THREADS > 1) __syncthreads();

  for_each_block_item((count + THREADS * ITEMS - 1) / (THREADS * ITEMS), [&](i64 group) {
    const i64 first = group * (THREADS * ITEMS) + thread;
    Item loaded[ITEMS];
    RA_UNROLL for (int e = 0; e < ITEMS; ++e)
      loaded[e] = items[lesser(first + e * THREADS, count - 1)];
    decltype(pass.weight_at(0)) early[ITEMS];
    if constexpr (BRANCHES_STALL) {
      RA_UNROLL for (int e = 0; e < ITEMS; ++e)
        early[e] = pass.weight_at(lesser(first + e * THREADS, count - 1));
      keep_order();
      RA_UNROLL for (auto& weight : early) weight = settled(weight);
    }
    RA_UNROLL for (int e = 0; e < ITEMS; ++e) {
      const i64 place = first + e * THREADS, bin = place < count ? locate(loaded[e], bins) : -1;
      if (bin < 0) continue;
      const auto offers = pass.offer(BRANCHES_STALL ? early[e] : pass.weight_at(place), bin);
      RA_UNROLL for (int c = 0; c < CELLS; ++c) {
        const int slot = (int(bin) * CELLS + c) * copies + (thread & (copies - 1));
        if (copies) merge_into<true, Pass>(own + slot, offers[c]);
        else merge_into<false, Pass>(table + bin * CELLS + c, u64(offers[c]));
      }
    }
  });

  if constexpr (THREADS > 1) __syncthreads();
  for (int cell = thread; cell < cells; cell += THREADS) {
    u64 total = 0;
    for (int copy = 0; copy < copies; ++copy) {
      const u64 part = own[cell * copies + ((copy + thread) & (copies - 1))];
      total = Pass::KEEPS_LARGEST ? greater(total, part) : total + part;
    }
    merge_into<false, Pass>(table + cell, total);
  }
}

template <int THREADS, class T>
RA_DEVICE void totals_from_digits(T* out, WeightSums sums, T base) {
  const u64 *digits = sums.digits(), *units = sums.units();
  const u32* marks = sums.marks();
  for_each<THREADS>(sums.bins, [&](i64 bin) {
    const T scaled = T(i64(digits[2 * bin])) + T(i64(digits[2 * bin + 1])) / base;
    const T up = marks[2 * bin] ? infinity<T>() : 0, down = marks[2 * bin + 1] ? infinity<T>() : 0;
    out[bin] = up + down > 0 ? up - down : scaled / base * unit_of<T>(units[bin]);
  });
}
}  // namespace ra
