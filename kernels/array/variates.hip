// variates: fills a dense array with draws from a law whose parameters are numbers or arrays.
// Law:   `set(kind, a, b, c)` computes its constants, once a thread unless a parameter varies.
//        `attempt(kind, bits, draw)` makes one candidate, and says whether it is accepted.
// Bits:  attempt t at element e reads Philox at counters (first + e, 4t) to (first + e, 4t + 3),
//        or half of one at first + e / 2. So no draw depends on the grid, on another element, or on
//        how its parameters were passed.
// Work:  a thread makes one attempt at each of up to 32 elements, then at those that failed, and so
//        on. A wave thus waits once for its unluckiest lane, and not once for each element.
// Limit: arithmetic.

#include "variates_counts.h"
#include "variates_reals.h"

namespace ra::random {
// Every law accepts a third of its attempts or more, so only invalid parameters get this far.
constexpr u32 LAST_ATTEMPT = 255;

// A number, a single element on the device, or with a step of 1 a dense array of the result's shape.
template <class T> struct Parameter {
  const T* array;
  T number;
  u32 step;
  RA_DEVICE T operator[](i64 element) const {
    return argument(u64(array)) ? T(array[argument(step) ? element : 0]) : T(number);
  }
};

template <class T> struct Reals {
  T* out;
  RA_DEVICE void store(i64 element, T draw) const { out[element] = draw; }
};

// One kernel serves every integer dtype. A count above `most`, the dtype's largest, becomes that.
struct Counts {
  u8* out;
  u32 itemsize;
  i64 most;
  RA_DEVICE void store(i64 element, i64 draw) const {
    const i64 count = lesser(draw, most);
    const u32 bytes = argument(itemsize);
    if (bytes == 8) reinterpret_cast<i64*>(out)[element] = count;
    else if (bytes == 4) reinterpret_cast<u32*>(out)[element] = u32(count);
    else if (bytes == 2) reinterpret_cast<u16*>(out)[element] = u16(count);
    else out[element] = u8(count);
  }
};

template <int THREADS, class Law, class Out, class... Given>
RA_DEVICE void variates(Out out, Stream stream, u32 kind, i32 run, i64 groups, i64 size,
                        Parameter<Given>... given) {
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  const bool varies = (given.step | ...);
  // These go to vector registers, as AMD has too few scalar ones here.
  size = settled(size), stream.first = settled(stream.first);
  ((given.number = settled(given.number)), ...);
  Law law = {};
  bool is_set = false;
  for_each_block_item(groups, [&](i64 group) {
    const i64 first = group * run * THREADS + thread;
    const int count = int(lesser<i64>(run, (size - first + (THREADS - 1)) / THREADS));
    u32 pending = u32((u64(1) << count) - 1), failed = 0, number = 0;
    RA_NO_UNROLL while (pending) {
      const u32 lowest = pending & -pending;
      const i64 element = first + u32(count_lanes(lowest - 1) * THREADS);
      if (!is_set) law.set(argument(kind), given[element]...);
      is_set = !varies;
      typename Law::Draw draw = {};
      const bool accepted = law.attempt(argument(kind), Attempt{stream, element, number}, draw);
      if (accepted || number == LAST_ATTEMPT) out.store(element, draw);
      else failed |= lowest;
      pending ^= lowest;
      if (!pending) pending = failed, failed = 0, ++number;
    }
  });
}

// A table for the law with P(k + 1) = P(k) * (n - fall * k) * odds / (k + 1). It holds the least
// count for each value of a word's top byte, and then each count's cumulative probability times
// 2^53, which is whole from where the sum stops growing.
template <int THREADS>
RA_DEVICE void tabulate(u64* table, f64 at_zero, f64 n, f64 fall, f64 odds) {
  for_each<THREADS>(257 + SEARCH_END, [&](int entry) {
    f64 chance = at_zero, total = at_zero;
    RA_NO_UNROLL for (int k = 0;; ++k) {
      chance *= (n - fall * k) * odds / (k + 1);
      const f64 next = total + chance;
      const bool is_last = !(next > total) || k == SEARCH_END;
      const u64 limit = is_last ? u64(1) << 53 : u64(ceil(total * 0x1p53));
      if (is_last || (entry < 256 ? limit > u64(entry) << 45 : k == entry - 256)) {
        table[entry] = entry < 256 ? k : limit;
        return;
      }
      total = next;
    }
  });
}

// The draws that `search` makes, when all elements have one law: two from each block, and with no
// floating point. A draw is `start + sign * count`.
template <int THREADS>
RA_DEVICE void tabled(Counts out, const u64* table, Stream stream, i64 start, i64 sign, i64 size) {
  const u64* const limits = table + 256;
  for_each<THREADS>((size + 1) / 2, [&](i64 pair) {
    const auto words = stream.words<u64>(pair, SEARCH_PART);
    Pack<i64, 2> draws;
    RA_UNROLL for (int e = 0; e < 2; ++e) {
      u32 count = u32(table[words[e] >> 56]);
      RA_NO_UNROLL while (words[e] >> 11 >= limits[count]) ++count;
      draws[e] = start + sign * count;
    }
    const bool both = 2 * pair + 1 < size;
    if (both && out.itemsize == 8) {
      store_vector(reinterpret_cast<i64*>(out.out) + 2 * pair, draws);
    } else {
      out.store(2 * pair, draws[0]);
      if (both) out.store(2 * pair + 1, draws[1]);
    }
  });
}
}  // namespace ra::random
