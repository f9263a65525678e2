// NumPy's real functions that the Array API lacks.

#include "real.h"

RA_MATH_1(cbrt)

namespace ra {
template <class T> constexpr T PI = T(3.141592653589793238463);
template <class T> constexpr int FRACTION_BITS = is_same<T, f32> ? 23 : 52;
template <class T> constexpr int EXPONENT_BIAS = is_same<T, f32> ? 127 : 1023;
template <class T> constexpr T STEP_AT_ONE = T(1.0 / (1LL << FRACTION_BITS<T>));

template <class T> RA_DEVICE T power_of_two(int exponent) {
  return bit_cast<T>(Wrapping<T>(exponent + EXPONENT_BIAS<T>) << FRACTION_BITS<T>);
}

// The e for which |x| / 2^e is in [0.5, 1); 0 for zeros, infinities and NaN.
template <class T> RA_DEVICE int binary_exponent(T x) {
  const bool tiny = fabs(x) < power_of_two<T>(1 - EXPONENT_BIAS<T>);
  const T normal = tiny ? fabs(x) * power_of_two<T>(64) : fabs(x);
  const int stored = bit_cast<Wrapping<T>>(normal) >> FRACTION_BITS<T>;
  return x == 0 || !is_finite(x) ? 0 : stored - EXPONENT_BIAS<T> + 1 - 64 * tiny;
}

// x * 2^count, rounded once.
template <class T> RA_DEVICE T times_power_of_two(T x, i64 count) {
  if (x == 0 || !is_finite(x)) return x;
  const auto scaled = [](T y, int by) {
    return y * power_of_two<T>(by / 2) * power_of_two<T>(by - by / 2);
  };
  const int own = binary_exponent(x), far = EXPONENT_BIAS<T> + 64;
  const i64 wanted = own + greater<i64>(-4096, lesser<i64>(count, 4096));
  return scaled(scaled(x, -own), int(greater<i64>(-far, lesser<i64>(wanted, far))));
}

// sin(pi x) and cos(pi x), whose zeros are exact: the argument is reduced before it meets pi.
template <class T> RA_DEVICE T sin_pi(T x) {
  const T whole = rint(x), value = sin(PI<T> * (x - whole));
  return whole / 2 == rint(whole / 2) ? value : -value;
}

template <class T> RA_DEVICE T cos_pi(T x) {
  const T whole = rint(x), value = sin(PI<T> * (T(0.5) - fabs(x - whole)));
  return whole / 2 == rint(whole / 2) ? value : -value;
}

template <class T> RA_DEVICE T sinc(T x) {
  return fabs(x) < STEP_AT_ONE<T> ? T(1) : sin_pi(x) / PI<T> / x;
}

template <class T> RA_DEVICE T log_add_exp2(T a, T b) {
  if (a == b) return a + 1;  // also two infinities of one sign
  return maximum(a, b) + log1p(exp2(-fabs(a - b))) / LN2<T>;
}

template <class T> RA_DEVICE Wrapping<T> integer_size(T x) {
  return x < T(0) ? -Wrapping<T>(x) : Wrapping<T>(x);
}

// The bits of |x|, summed in pairs, nibbles and bytes. The targets share no builtin for it.
template <class T> RA_DEVICE int set_bits(T x) {
  using U = Wrapping<T>;
  U v = integer_size(x);
  v -= v >> 1 & U(0x5555555555555555);
  v = (v & U(0x3333333333333333)) + (v >> 2 & U(0x3333333333333333));
  return (v + (v >> 4) & U(0x0F0F0F0F0F0F0F0F)) * U(0x0101010101010101) >> (8 * sizeof(U) - 8);
}

template <class T> RA_DEVICE Wrapping<T> common_divisor(T first, T second) {
  auto a = integer_size(first), b = integer_size(second);
  while (b) {
    const auto rest = a % b;
    a = b, b = rest;
  }
  return a;
}

template <class T> RA_DEVICE T common_multiple(T a, T b) {
  return a ? T(integer_size(a) / common_divisor(a, b) * integer_size(b)) : T(0);
}
}  // namespace ra
