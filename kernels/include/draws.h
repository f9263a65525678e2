// Random words, and the uniform, exponential and normal floats that are made of them.
// Math: our own short series, in operations that IEEE 754 fixes to the bit. Every device gives the
//       same floats, which its math library would not.

#include "philox.h"
#include "real.h"
#include "target/scheduling.h"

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
template <class T> constexpr f32 WORD_UNIT = sizeof(T) == 4 ? 0x1p-32f : 0x1p-64f;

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

// A constant for use with x. A CROWDED loop has too many for AMD's compiler to hold them all.
template <bool CROWDED = true, class T> RA_DEVICE T in_place(T constant, T x) {
  if constexpr (CROWDED && sizeof(T) == 8) return unheld(constant, x);
  else return constant;
}

template <bool CROWDED, class T> RA_DEVICE T horner(T x, T higher, T term) {
  return fused(x, higher, in_place<CROWDED>(term, higher));
}

template <int N> constexpr f64 FACTORIAL = N * FACTORIAL<N - 1>;
template <> constexpr f64 FACTORIAL<0> = 1;

// 1/N! - x^2/(N+2)! + x^4/(N+4)! - ...: cos(x) for N = 0, and sin(x)/x for N = 1. |x| <= pi/4.
template <int N, bool CROWDED = true, class T> RA_DEVICE T taylor(T square) {
  constexpr T TERM = T(1 / FACTORIAL<N>);
  if constexpr (N >= (sizeof(T) == 4 ? 8 : 16)) return in_place<CROWDED>(TERM, square);
  else return horner<CROWDED && (N > 2)>(-square, taylor<N + 2, CROWDED>(square), TERM);
}

// 2/N + 2s^2/(N+2) + ...: for N = 1, log((1+s) / (1-s)) / s. |s| <= 0.172.
template <int N, bool CROWDED, class T> RA_DEVICE T log_series(T square) {
  constexpr T TERM = T(2.0 / N);
  if constexpr (N >= (sizeof(T) == 4 ? 9 : 19)) return in_place<CROWDED>(TERM, square);
  else return horner<CROWDED && (N > 1)>(square, log_series<N + 2, CROWDED>(square), TERM);
}

// The next two are Newton's method, good to about a unit in the last place. `/` and `sqrt` branch
// for arguments that cannot occur here, and so keep a thread's blocks from overlapping.

// top / (1 + m), for top = 1 - m and m between the roots of 1/2 and 2.
template <class T> RA_DEVICE T contrast(T top, T m) {
  const T bottom = 1 + m;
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

// -log(u) for a positive normal u. With NEAR_ONE, `rest` is 1 - u to more digits than u holds.
template <bool NEAR_ONE = true, bool CROWDED = true, class T>
RA_DEVICE T negative_log(T u, T rest) {
  using Word = Wrapping<T>;
  using Signed = Choose<sizeof(T) == 4, i32, i64>;
  constexpr Word FRACTION = (Word(1) << FRACTION_BITS<T>) - 1;
  // u = m / 2^halvings, with m between the roots of 1/2 and 2.
  const Word below = bit_cast<Word>(T(1.4142135623730951)) - bit_cast<Word>(u);
  const T m = bit_cast<T>(bit_cast<Word>(u) + (below & ~FRACTION));
  const i32 halvings = i32(Signed(below) >> FRACTION_BITS<T>);
  const T s = contrast(NEAR_ONE && !halvings ? rest : 1 - m, m);
  return fused(T(halvings), LN2<T>, s * log_series<1, CROWDED>(s * s));
}

template <class T> RA_DEVICE T negative_log(T u) { return negative_log<false>(u, u); }

// (word + 1/2) / 2^bits, which rounds to a value in (0, 1].
template <class T, class Word> RA_DEVICE T fraction(Word word) {
  constexpr T UNIT = T(WORD_UNIT<Word>);
  return fused(T(word), UNIT, UNIT / 2);
}

template <class T, bool CROWDED = false> RA_DEVICE T exponential(Wrapping<T> word) {
  return negative_log<false, CROWDED>(fraction<T>(word), T(0));
}

template <class T> struct Uniform {
  RA_DEVICE static Block<T> from(const Block<Wrapping<T>>& words) {
    constexpr int DROPPED = 8 * sizeof(T) - FRACTION_BITS<T> - 1;
    constexpr T UNIT = T(WORD_UNIT<T>) * (1 << DROPPED);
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
template <class T, bool CROWDED = false> struct Normal {
  RA_DEVICE static Block<T> from(const Block<Wrapping<T>>& words) {
    using Word = Wrapping<T>;
    using Signed = Choose<sizeof(T) == 4, i32, i64>;
    constexpr Word TOP = Word(1) << (8 * sizeof(T) - 1);
    Block<T> draws;
    RA_UNROLL for (int e = 0; e < DRAWS<T>; e += 2) {
      const Word turn = words[e + 1];
      const T length = root(2 * exponential<T, CROWDED>(words[e]));
      const T radius = bit_cast<T>(bit_cast<Word>(length) ^ (turn & TOP));
      const T angle = T(Signed(turn << 2)) * (HALF_PI<T> * T(WORD_UNIT<T>));
      const T along = radius * taylor<0, CROWDED>(angle * angle);
      const T across = radius * (angle * taylor<1, CROWDED>(angle * angle));
      const bool upright = turn & TOP >> 1;
      draws[e] = upright ? across : along;
      draws[e + 1] = upright ? along : across;
    }
    return draws;
  }
};
}  // namespace ra::random
