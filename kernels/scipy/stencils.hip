// stencils: out[p] = the weighted sum, the least, the greatest or one rank of x[p + offset], over a
//           table of offsets. Both arrays are row-major. The taps move along RANK of their axes.
// Work:  a thread has ITEMS results, a block apart. If all their windows lie inside x, a tap is one
//        add and one load. Otherwise each coordinate is folded once, which the host makes enough.
// Sums:  in the table's order, which is SciPy's, so that results that are cut to integers agree.
// Limit: the first-level cache; for ranks, the comparisons.

#include "edges.h"
#include "real.h"

namespace ra {
// A window reaches `before` and `after` its result along this axis.
template <class Index> struct StencilAxis {
  Edge<Index> edge;
  Divisor<Index> stride, extent;
  Index before, after;
};

// A row of `taps` is an offset for each axis, and then the offset in memory.
// `gather(read)` calls read(tap) for packs of values, and `finish` makes the results of that.
template <int THREADS, int ITEMS, int RANK, class Out, class In, class T, class Index, class Gather, class Finish>
RA_DEVICE void stencil(Out* __restrict__ out, const In* __restrict__ x, const Index* __restrict__ taps,
                       T fill, Index size, const Pack<StencilAxis<Index>, RANK>& axes, Gather gather,
                       Finish finish) {
  constexpr int TILE = THREADS * ITEMS;
  const Index thread = THREADS == 1 ? 0 : threadIdx.x;
  for_own_block_item((size - 1) / TILE + 1, [&](Index tile) {
    const Index first = tile * TILE + thread;
    if (first >= size) return;
    Index items[ITEMS], places[ITEMS][RANK];
    bool is_inside = first + (TILE - THREADS) < size;
    RA_UNROLL for (int e = 0; e < ITEMS; ++e) {
      items[e] = lesser(first + e * THREADS, size - 1);
      RA_UNROLL for (int a = 0; a < RANK; ++a) {
        Index rest = items[e];
        axes[a].stride.split(rest);
        const Index place = places[e][a] = axes[a].extent.split(rest);
        is_inside &= (place >= axes[a].before) & (place < axes[a].edge.extent - axes[a].after);
      }
    }
    const auto read_inside = [&](int tap) {
      const In* const from = x + (first + taps[tap * (RANK + 1) + RANK]);
      Pack<T, ITEMS> values;
      RA_UNROLL for (int e = 0; e < ITEMS; ++e) values[e] = cast<T>(from[e * THREADS]);
      return values;
    };
    const auto read_folded = [&](int tap) {
      auto values = splat<ITEMS>(fill);
      RA_UNROLL for (int e = 0; e < ITEMS; ++e) {
        Index at = items[e], signs = 0;
        RA_UNROLL for (int a = 0; a < RANK; ++a) {
          const Index place = axes[a].edge.fold(places[e][a] + taps[tap * (RANK + 1) + a]);
          at += (greater<Index>(place, 0) - places[e][a]) * axes[a].stride.extent, signs |= place;
        }
        const T value = cast<T>(x[at]);
        if (signs >= 0) values[e] = value;
      }
      return values;
    };
    const Pack<T, ITEMS> results = finish(is_inside ? gather(read_inside) : gather(read_folded));
    RA_UNROLL for (int e = 0; e < ITEMS; ++e)
      if (first + e * THREADS < size) out[first + e * THREADS] = cast<Out>(results[e]);
  });
}

// With a `pairing` of 1 or -1, the taps after the first come in pairs with that ratio of weights.
// With 2, a tap of weight zero is not read, so it passes no NaN on.
template <class T, class Read>
RA_DEVICE auto stencil_sum(Read read, const T* __restrict__ weights, int count, int pairing) {
  decltype(read(0)) sums{};
  constexpr int ITEMS = sizeof(sums) / sizeof(T);
  const int singles = pairing % 2 ? 1 : count;
  for (int tap = 0; tap < singles; ++tap) {
    const T weight = weights[tap];
    if (pairing == 2 && weight == 0) continue;
    const auto values = read(tap);
    RA_UNROLL for (int e = 0; e < ITEMS; ++e) sums[e] += values[e] * weight;
  }
  for (int tap = singles; tap < count; tap += 2) {
    const auto left = read(tap), right = read(tap + 1);
    const T weight = weights[tap], sign = T(pairing);
    RA_UNROLL for (int e = 0; e < ITEMS; ++e) sums[e] += (left[e] + sign * right[e]) * weight;
  }
  return sums;
}

template <class T, int ITEMS> RA_DEVICE Pack<T, ITEMS> stencil_divide(Pack<T, ITEMS> sums, int divisor) {
  if (divisor != 1) RA_UNROLL for (int e = 0; e < ITEMS; ++e) sums[e] /= T(divisor);
  return sums;
}

// RAISED adds a height to each tap. As in SciPy, that wraps in an integer type, but for the first.
template <bool GREATEST, bool RAISED, class In, class T, class Read>
RA_DEVICE auto stencil_extreme(Read read, const T* __restrict__ heights, int count) {
  auto best = read(0);
  constexpr int ITEMS = sizeof(best) / sizeof(T);
  if constexpr (RAISED) RA_UNROLL for (int e = 0; e < ITEMS; ++e) best[e] += heights[0];
  for (int tap = 1; tap < count; ++tap) {
    const auto values = read(tap);
    RA_UNROLL for (int e = 0; e < ITEMS; ++e) {
      T value = values[e];
      if constexpr (RAISED && is_real<Wide<In>>) value += heights[tap];
      else if constexpr (RAISED) value = T(In(cast<u64>(value) + cast<u64>(heights[tap])));
      best[e] = GREATEST ? maximum(best[e], value) : minimum(best[e], value);
    }
  }
  return best;
}

// Unsigned keys in T's order, with NaN last. Unlike those of order.h, they give the value back.
template <class T> struct RankKeys {
  using Bits = Choose<sizeof(T) == 8, u64, typename Words<sizeof(T)>::Word>;
  using Key = Wrapping<T>;
  static constexpr Bits TOP = Bits(u64(1) << (8 * sizeof(T) - 1)), SIGN = is_signed<T> ? TOP : 0;

  static RA_DEVICE Key key(T x) {
    const Bits bits = bit_cast<Bits>(x);
    if constexpr (is_real<T>) return x != x ? ~Key(0) : bits & SIGN ? ~bits : bits | SIGN;
    else return Bits(bits ^ SIGN);
  }
  static RA_DEVICE Pack<T, 1> value(Key key) {
    return {{bit_cast<T>(Bits(is_real<T> && !(key & SIGN) ? ~key : key ^ SIGN))}};
  }
};

template <class Key> RA_DEVICE void order_pair(Key& a, Key& b) {
  const Key least = lesser(a, b);
  b = greater(a, b), a = least;
}

// The table of taps is CAPACITY long.
template <int CAPACITY, class T, class Read> RA_DEVICE auto stencil_keys(Read read) {
  Pack<typename RankKeys<T>::Key, CAPACITY> keys;
  RA_UNROLL for (int tap = 0; tap < CAPACITY; ++tap) keys[tap] = RankKeys<T>::key(read(tap)[0]);
  return keys;
}

// Replaces the keys after `count` with the least or the greatest, so that `rank` is the median.
template <class Key, int CAPACITY> RA_DEVICE void centre_rank(Pack<Key, CAPACITY>& keys, int count, int rank) {
  if (count == CAPACITY) return;
  RA_UNROLL for (int tap = 1; tap < CAPACITY; ++tap)
    if (tap >= count) keys[tap] = tap < count + CAPACITY / 2 - rank ? Key(0) : ~Key(0);
}

// The key of a rank in a window of any size, bit by bit from the top.
template <class T, class Read> RA_DEVICE auto stencil_bisect(Read read, int count, int rank) {
  using Key = typename RankKeys<T>::Key;
  Key found = 0;
  RA_NO_UNROLL for (Key bit = RankKeys<T>::TOP; bit; bit >>= 1) {
    int below = 0;
    for (int tap = 0; tap < count; ++tap) below += RankKeys<T>::key(read(tap)[0]) < (found | bit);
    if (below <= rank) found |= bit;
  }
  return found;
}
}  // namespace ra
