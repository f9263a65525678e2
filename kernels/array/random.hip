// random: fills a dense array with draws from a distribution.
// Bits:  block b of the array, four 32-bit draws or two 64-bit ones, comes from Philox at counter
//        (first + b, attempt). So no draw depends on the grid or on another block.
// Math:  our own short series, in operations that IEEE 754 fixes to the bit. Every device gives
//        the same floats, which its math library would not.
// Limit: the rate of writing memory, with arithmetic close behind.

#include "philox.h"
#include "real.h"

#if RA_HOST
extern "C" float fmaf(float, float, float) noexcept;
extern "C" double fma(double, double, double) noexcept;
#endif

namespace ra::random {
// Draws of T's size in one block.
template <class T> constexpr int DRAWS = 16 / sizeof(Wrapping<T>);
template <class T> using Block = Pack<T, DRAWS<T>>;
template <class T> constexpr int FRACTION_BITS = sizeof(T) == 4 ? 23 : 52;
// 2^-(bits in a word).
template <class T> constexpr T WORD_UNIT = T(sizeof(T) == 4 ? 0x1p-32 : 0x1p-64);

struct Stream {
  u64 key, first;

  // In a graph, `origin` holds the key and the counter that this launch of the graph starts from.
  RA_DEVICE static Stream of(const u64* origin, u64 key, u64 first) {
    if (origin) key = origin[0], first += origin[1];
    return {key, first};
  }

  template <class Word> RA_DEVICE Block<Word> words(i64 block, u32 attempt = 0) const {
    const auto x = philox(key, first + block, attempt);
    if constexpr (sizeof(Word) == 4) return x;
    else return {{x[0] | u64(x[1]) << 32, x[2] | u64(x[3]) << 32}};
  }
};

RA_DEVICE f32 fused(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
RA_DEVICE f64 fused(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }

template <int N> constexpr f64 FACTORIAL = N * FACTORIAL<N - 1>;
template <> constexpr f64 FACTORIAL<0> = 1;

// 1/N! - x^2/(N+2)! + x^4/(N+4)! - ...: cos(x) for N = 0, and sin(x)/x for N = 1. |x| <= pi/4.
template <int N, class T> RA_DEVICE T taylor(T square) {
  constexpr T TERM = T(1 / FACTORIAL<N>);
  if constexpr (N >= (sizeof(T) == 4 ? 8 : 16)) return TERM;
  else return fused(-square, taylor<N + 2>(square), TERM);
}

// 2/N + 2s^2/(N+2) + ...: for N = 1, log((1+s) / (1-s)) / s. |s| <= 0.172.
template <int N, class T> RA_DEVICE T log_series(T square) {
  constexpr T TERM = T(2.0 / N);
  if constexpr (N >= (sizeof(T) == 4 ? 9 : 19)) return TERM;
  else return fused(square, log_series<N + 2>(square), TERM);
}

// The next two are Newton's method, good to about a unit in the last place. `/` and `sqrt` branch
// for arguments that cannot occur here, and so keep a thread's blocks from overlapping.

// (1 - m) / (1 + m), for m between the roots of 1/2 and 2.
template <class T> RA_DEVICE T contrast(T m) {
  const T top = 1 - m, bottom = 1 + m;
  T inverse = fused(fused(top, T(0.125), T(0.25)), top, T(0.5));
  RA_UNROLL for (int step = 0; step < (sizeof(T) == 4 ? 1 : 2); ++step)
    inverse = fused(fused(-bottom, inverse, T(1)), inverse, inverse);
  const T estimate = top * inverse;
  return fused(fused(-bottom, estimate, top), inverse, estimate);
}

// The square root of 0 or of a normal number.
template <class T> RA_DEVICE T root(T x) {
  // Halving and negating the exponent field gives 1 / sqrt(x) to within 3.5%.
  constexpr Wrapping<T> BIAS = Wrapping<T>(sizeof(T) == 4 ? 0x5f3759df : 0x5fe6eb50c7b537a9);
  const T inverse = bit_cast<T>(BIAS - (bit_cast<Wrapping<T>>(x) >> 1));
  T estimate = x * inverse, slope = inverse * T(0.5);
  RA_UNROLL for (int step = 0; step < (sizeof(T) == 4 ? 2 : 3); ++step) {
    const T error = fused(-estimate, slope, T(0.5));
    estimate = fused(estimate, error, estimate);
    slope = fused(slope, error, slope);
  }
  return fused(fused(-estimate, estimate, x), slope, estimate);
}

// -log(u) for u = (word + 1/2) / 2^bits, which rounds to a value in (0, 1].
template <class T> RA_DEVICE T exponential(Wrapping<T> word) {
  using Word = Wrapping<T>;
  constexpr Word FRACTION = (Word(1) << FRACTION_BITS<T>) - 1;
  const T u = fused(T(word), WORD_UNIT<T>, WORD_UNIT<T> / 2);
  // u = m / 2^halvings, with m between the roots of 1/2 and 2.
  const Word below = bit_cast<Word>(T(1.4142135623730951)) - bit_cast<Word>(u);
  const T m = bit_cast<T>(bit_cast<Word>(u) + (below & ~FRACTION));
  const T halvings = T(i32(below >> FRACTION_BITS<T>));
  const T s = contrast(m);
  return fused(halvings, LN2<T>, s * log_series<1>(s * s));
}

template <class T> struct Uniform {
  RA_DEVICE static Block<T> from(const Block<Wrapping<T>>& words) {
    constexpr int DROPPED = 8 * sizeof(T) - FRACTION_BITS<T> - 1;
    constexpr T UNIT = WORD_UNIT<T> * (1 << DROPPED);
    Block<T> draws;
    RA_UNROLL for (int e = 0; e < DRAWS<T>; ++e) draws[e] = T(words[e] >> DROPPED) * UNIT;
    return draws;
  }
};

template <class T> struct Exponential {
  RA_DEVICE static Block<T> from(const Block<Wrapping<T>>& words) {
    Block<T> draws;
    RA_UNROLL for (int e = 0; e < DRAWS<T>; ++e) draws[e] = exponential<T>(words[e]);
    return draws;
  }
};

// Box and Muller's pairs: one word gives the radius and the next the direction. That one's two top
// bits choose a quarter of the circle, and the others an angle within pi/4 of its middle.
template <class T> struct Normal {
  RA_DEVICE static Block<T> from(const Block<Wrapping<T>>& words) {
    using Word = Wrapping<T>;
    using Signed = Choose<sizeof(T) == 4, i32, i64>;
    constexpr Word TOP = Word(1) << (8 * sizeof(T) - 1);
    Block<T> draws;
    RA_UNROLL for (int e = 0; e < DRAWS<T>; e += 2) {
      const Word turn = words[e + 1];
      const T length = root(2 * exponential<T>(words[e]));
      const T radius = bit_cast<T>(bit_cast<Word>(length) ^ (turn & TOP));
      const T angle = T(Signed(turn << 2)) * (HALF_PI<T> * WORD_UNIT<T>);
      const T along = radius * taylor<0>(angle * angle);
      const T across = radius * (angle * taylor<1>(angle * angle));
      const bool upright = turn & TOP >> 1;
      draws[e] = upright ? across : along;
      draws[e + 1] = upright ? along : across;
    }
    return draws;
  }
};

// A thread takes BATCH blocks at a time, which share the work of indexing and overlap in time.
template <int THREADS, int BATCH, bool SCALED, class Distribution, class T>
RA_DEVICE void reals(T* out, Stream stream, T scale, T shift, i64 size) {
  constexpr int N = DRAWS<T>, SPAN = THREADS * BATCH * N;
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item((size + (SPAN - 1)) / SPAN, [&](i64 group) {
    const i64 first = group * (THREADS * BATCH) + thread;
    // The elements from this thread's first to the end of the group; it may be negative.
    const int room = int(lesser<i64>(SPAN, size - group * SPAN)) - thread * N;
    Block<T> draws[BATCH];
    RA_UNROLL for (int i = 0; i < BATCH; ++i) {
      draws[i] = Distribution::from(stream.words<Wrapping<T>>(first + i * THREADS));
      if constexpr (SCALED)
        RA_UNROLL for (int e = 0; e < N; ++e) draws[i][e] = draws[i][e] * scale + shift;
    }
    T* const to = out + first * N;
    if (room >= SPAN - (THREADS - 1) * N) {
      RA_UNROLL for (int i = 0; i < BATCH; ++i) store_vector(to + i * THREADS * N, draws[i]);
    } else {
      RA_UNROLL for (int i = 0; i < BATCH; ++i)
        store_strided(to + i * THREADS * N, 1, room - i * THREADS * N, draws[i]);
    }
  });
}

// Stores draw(block, count) for each block, where `count` of its draws lie inside the array.
template <int THREADS, int N, class T, class Draw>
RA_DEVICE void fill(T* out, i64 size, Draw draw) {
  for_each<THREADS>((size + (N - 1)) / N, [&](i64 block) {
    const int count = lesser<i64>(N, size - block * N);
    const Pack<T, N> draws = draw(block, count);
    if (count == N) store_vector(out + block * N, draws);
    else store_strided(out + block * N, 1, count, draws);
  });
}

RA_DEVICE u32 high_product(u32 a, u32 b) { return wide_product(a, b) >> 32; }

RA_DEVICE u64 high_product(u64 a, u64 b) {
  const u64 a_low = u32(a), b_low = u32(b), a_high = a >> 32, b_high = b >> 32;
  const u64 middle = a_high * b_low + (a_low * b_low >> 32);
  return a_high * b_high + (middle >> 32) + ((a_low * b_high + u32(middle)) >> 32);
}

// Integers in [0, span], by Lemire's method: scale a word to the range, and try the next attempt's
// if it is one of the 2^bits mod range words that would make some results likelier than others.
template <class Word>
RA_DEVICE Block<Word> unbiased(Stream stream, i64 block, const Block<Word>& spans) {
  Block<Word> draws = {};
  u32 pending = (1 << DRAWS<Word>) - 1;
  RA_NO_UNROLL for (u32 attempt = 0; pending; ++attempt) {
    const auto words = stream.words<Word>(block, attempt);
    RA_UNROLL for (int e = 0; e < DRAWS<Word>; ++e) {
      const Word range = spans[e] + 1, fraction = words[e] * range;  // a full range wraps to 0
      if (!(pending >> e & 1) || (fraction < range && fraction < -range % range)) continue;
      draws[e] = range ? high_product(words[e], range) : words[e];
      pending ^= 1 << e;
    }
  }
  return draws;
}

// T is unsigned, so that one kernel serves every integer dtype of its size.
template <int THREADS, class Word, class T>
RA_DEVICE void integers(T* out, Stream stream, u64 low, u64 span, i64 size) {
  constexpr int N = DRAWS<Word>;
  fill<THREADS, N>(out, size, [&](i64 block, int) {
    const auto offsets = unbiased(stream, block, splat<N>(Word(span)));
    Pack<T, N> draws;
    RA_UNROLL for (int e = 0; e < N; ++e) draws[e] = T(low) + offsets[e];
    return draws;
  });
}

// Each element holds its own span, and is replaced by a draw from [0, span].
template <int THREADS> RA_DEVICE void integers_within(u64* spans, Stream stream, i64 size) {
  fill<THREADS, 2>(spans, size, [&](i64 block, int count) {
    return unbiased(stream, block, load_strided<2>(spans + 2 * block, 1, count));
  });
}
}  // namespace ra::random
