// What the laws of array/variates.hip share: an attempt's bits, and draws.h's kind of math.

#include "draws.h"

namespace ra::random {
// What is computed from such an argument, as the key's ten rounds are, stays inside the loop.
RA_DEVICE u32 argument(u32 x) { return unhoisted(int(x)); }
RA_DEVICE u64 argument(u64 x) { return argument(u32(x)) | u64(argument(u32(x >> 32))) << 32; }

struct Attempt {
  Stream stream;
  i64 element;
  u32 number;
  // One of the attempt's four blocks.
  template <class Word> RA_DEVICE Block<Word> words(u32 part = 0) const {
    return Stream{argument(stream.key), stream.first}.words<Word>(element, 4 * number + part);
  }
};

template <class T> constexpr T PI = 2 * HALF_PI<T>;

// 1/N! + x/(N+1)! + ...: for N = 1, expm1(x) / x. |x| <= log(2) / 2.
template <int N, class T> RA_DEVICE T exp_series(T x) {
  constexpr T TERM = T(1 / FACTORIAL<N>);
  if constexpr (N >= (sizeof(T) == 4 ? 7 : 13)) return in_place(TERM, x);
  else return horner<(N > 2)>(x, exp_series<N + 1>(x), TERM);
}

template <class T> RA_DEVICE T power_of_two(i32 n) {
  return bit_cast<T>(Wrapping<T>(n + (sizeof(T) == 4 ? 127 : 1023)) << FRACTION_BITS<T>);
}

template <class T> struct Growth { T exp, expm1; };

template <class T> RA_DEVICE Growth<T> growth(T x) {
  constexpr T BEYOND = sizeof(T) == 4 ? 110 : 750;
  // Adding this rounds to an integer, and leaves that in the low bits.
  constexpr T SHIFT = T(1.5) * T(Wrapping<T>(1) << FRACTION_BITS<T>);
  constexpr T LN2_REST = T(sizeof(T) == 4 ? -1.904654299957768e-9 : 2.3190468138462996e-17);
  x = lesser(greater(x, -BEYOND), BEYOND);  // NaN stays
  const T shifted = fused(x, in_place(T(1.4426950408889634), x), SHIFT);
  const T doublings = shifted - SHIFT;
  const T small = fused(-doublings, in_place(LN2_REST, x), fused(-doublings, LN2<T>, x));
  const T gain = small * exp_series<1>(small);
  const i32 n = i16(bit_cast<Wrapping<T>>(shifted));
  const T whole = (1 + gain) * power_of_two<T>(n >> 1) * power_of_two<T>(n - (n >> 1));
  return {whole, n ? whole - 1 : gain};
}

// An exponential draw that keeps its digits near 0, and never is 0.
template <class T> RA_DEVICE T fine_exponential(Wrapping<T> word) {
  return negative_log(fraction<T>(word), fraction<T>(Wrapping<T>(~word)));
}

// One normal draw from a block, and 32 bits that are independent of it.
template <class T> struct NormalAndSpare {
  T normal;
  u32 spare;
  RA_DEVICE explicit NormalAndSpare(Block<Wrapping<T>> words) {
    if constexpr (sizeof(T) == 4) {
      spare = words[2];
    } else {
      spare = u32(words[1]);
      words[1] = words[1] >> 32 << 32 | 1u << 31;
    }
    normal = Normal<T, true>::from(words)[0];
  }
};
}  // namespace ra::random
