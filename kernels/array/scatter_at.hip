// scatter_at: x[offset] = f(x[offset], value) for each value, however often an offset repeats.
// Work:  a thread takes one column of one place. Where the order cannot change a bit, it updates x
//        atomically. Otherwise the places are sorted, and the first of each run combines the run.
// Runs:  a long one would take one thread too long. So earlier launches combine, for each block of
//        32, 32^2, ... sorted places, the piece at its front that continues a run.
// Limit: the atomics, or memory latency.
// `Functions` is generated: the type T to compute in, `combine` for two values, `update` for x.

#include "real.h"
#include "target/tallies.h"
#if RA_HOST
#include "target/host_claims.h"
#endif

namespace ra {
constexpr int RUN_BITS = 5;

// Of two that tie, such as the zeros in a maximum, it keeps the lower bits, whichever came first.
template <class Functions, class T> RA_DEVICE void update_atomically(T* element, T value) {
  using Bits = Wrapping<T>;
  Bits* const cell = reinterpret_cast<Bits*>(element);
  if constexpr (Functions::ADDS) {
    tally_add<false>(cell, Bits(Functions::update(T(0), value)));
  } else {
    // These functions move an element one way only, so a stale read costs at most another try.
    for (Bits seen = *cell;;) {
      const Bits next = lesser(bit_cast<Bits>(Functions::update(bit_cast<T>(seen), value)),
                               bit_cast<Bits>(Functions::update(value, bit_cast<T>(seen))));
      if (next == seen) return;
      const Bits found = atomicCAS(cell, seen, next);
      if (found == seen) return;
      seen = found;
    }
  }
}

// Both kernels do nothing after a fault. `step` is the stride of the values from place to place.
template <int THREADS, class Functions, class T, class Offset, class Walk, class Index>
RA_DEVICE void update_each(T* x, const T* values, const Offset* offsets, const i64* faults,
                           Index size, i64 step, const Walk& walk) {
  if (faults && faults[0]) return;
  for_each<THREADS>(size, [&](Index item) {
    const auto at = walk(item);
    update_atomically<Functions>(x + (i64(offsets[at.place]) + at.x), values[at.place * step + at.values]);
  });
}

// `order` sorts the `count` offsets. `heads` holds a row for each block of level 1, then of level 2...
// With a null x, it fills the level above `levels`; otherwise it uses that many, and updates x.
template <int THREADS, class Functions, class X, class T, class Value, class Offset, class Walk, class Index>
RA_DEVICE void update_runs(X* x, T* heads, const Value* values, const Offset* offsets, const i64* order,
                           const i64* faults, Index size, i64 count, int levels, i64 step, i64 row,
                           const Walk& walk) {
  if (faults && faults[0]) return;
  const int own_bits = x ? 0 : RUN_BITS * (levels + 1);
  for_each<THREADS>(size, [&](Index item) {
    const auto at = walk(item);
    const auto head = [&](int level, i64 place) -> T& {
      i64 block = place >> RUN_BITS * level;
      RA_NO_UNROLL for (int below = 1; below < level; ++below) block += (count >> RUN_BITS * below) + 1;
      return heads[block * row + at.column];
    };
    const i64 first = i64(at.place) << own_bits;
    const i64 end = x ? count : lesser(count, first + (i64(1) << own_bits));
    const Offset offset = offsets[order[first]];
    const bool continues = first > 0 && offsets[order[first - 1]] == offset;
    if (continues == bool(x)) return;
    T total{};
    i64 place = first;
    do {
      int level = 0;
      if (continues || place > first)
        while (level < levels && !(place & ((i64(1) << RUN_BITS * (level + 1)) - 1))) ++level;
      const T piece = level ? head(level, place) : widen(values[order[place] * step + at.values]);
      total = place == first ? piece : Functions::combine(total, piece);
      place += i64(1) << RUN_BITS * level;
    } while (place < end && offsets[order[place]] == offset);
    if (x) {
      X& element = x[i64(offset) + at.x];
      const T result = Functions::update(cast<T>(element), total);
      if constexpr (is_same<X, b8>) element = b8(cast<bool>(result));
      else element = cast<X>(result);
    } else {
      head(levels + 1, first) = total;
    }
  });
}
}  // namespace ra
