// Integer and real arithmetic with NumPy's and the Array API's edge cases.
// Constants are written T(...), so that a float32 kernel holds no float64 instruction.

#if !RA_HOST
#define RA_HOST_MATH_1(name)
#define RA_HOST_MATH_2(name)
#endif

#define RA_MATH_1(name)                                 \
  RA_HOST_MATH_1(name)                                  \
  namespace ra {                                        \
  RA_DEVICE f32 name(f32 x) { return ::name##f(x); }    \
  RA_DEVICE f64 name(f64 x) { return ::name(x); }       \
  }
#define RA_MATH_2(name)                                         \
  RA_HOST_MATH_2(name)                                          \
  namespace ra {                                                \
  RA_DEVICE f32 name(f32 x, f32 y) { return ::name##f(x, y); }  \
  RA_DEVICE f64 name(f64 x, f64 y) { return ::name(x, y); }     \
  }

RA_MATH_1(acos) RA_MATH_1(acosh) RA_MATH_1(asin) RA_MATH_1(asinh) RA_MATH_1(atan) RA_MATH_1(atanh)
RA_MATH_1(cos) RA_MATH_1(cosh) RA_MATH_1(sin) RA_MATH_1(sinh) RA_MATH_1(tan) RA_MATH_1(tanh)
RA_MATH_1(exp) RA_MATH_1(exp2) RA_MATH_1(expm1)
RA_MATH_1(log) RA_MATH_1(log1p) RA_MATH_1(log2) RA_MATH_1(log10)
RA_MATH_1(ceil) RA_MATH_1(floor) RA_MATH_1(rint) RA_MATH_1(trunc) RA_MATH_1(fabs) RA_MATH_1(sqrt)
RA_MATH_2(atan2) RA_MATH_2(copysign) RA_MATH_2(fmod) RA_MATH_2(hypot) RA_MATH_2(pow)

namespace ra {
template <class T> constexpr T LN2 = T(0.693147180559945309417);
template <class T> constexpr T LN10 = T(2.302585092994045684018);
template <class T> constexpr T HALF_PI = T(1.570796326794896619231);

template <class T> RA_DEVICE bool is_nan(T x) { return x != x; }
template <class T> RA_DEVICE bool is_inf(T x) { return fabs(x) == infinity<T>(); }
template <class T> RA_DEVICE bool is_finite(T x) { return fabs(x) < infinity<T>(); }
template <class T> RA_DEVICE bool sign_bit(T x) {
  return bit_cast<Wrapping<T>>(x) >> (8 * sizeof(T) - 1);
}

template <class T> RA_DEVICE T add(T a, T b) {
  if constexpr (is_real<T> || is_complex<T>) return a + b;
  else return T(Wrapping<T>(a) + Wrapping<T>(b));
}

template <class T> RA_DEVICE T subtract(T a, T b) {
  if constexpr (is_real<T> || is_complex<T>) return a - b;
  else return T(Wrapping<T>(a) - Wrapping<T>(b));
}

template <class T> RA_DEVICE T multiply(T a, T b) {
  if constexpr (is_real<T> || is_complex<T>) return a * b;
  else return T(Wrapping<T>(a) * Wrapping<T>(b));
}

template <class T> RA_DEVICE T wrapping_negative(T x) { return subtract(T(0), x); }

// NaN wins.
template <class T> RA_DEVICE T maximum(T a, T b) { return ((a >= b) | is_nan(a)) ? a : b; }
template <class T> RA_DEVICE T minimum(T a, T b) { return ((a <= b) | is_nan(a)) ? a : b; }

// -1, 0 or 1. Exact, where the common type of the two, f64, is not.
RA_DEVICE i8 three_way(i64 a, u64 b) { return a < 0 || u64(a) < b ? -1 : u64(a) > b; }
RA_DEVICE i8 three_way(u64 a, i64 b) { return -three_way(b, a); }

// Dividing by zero gives 0, and the lowest value over -1 wraps; neither traps.
template <class T> RA_DEVICE T integer_floor_divide(T a, T b) {
  if (b == 0) return 0;
  if (is_signed<T> && b == T(-1)) return wrapping_negative(a);
  return a / b - (is_signed<T> && a % b != 0 && (a < T(0)) != (b < T(0)));
}

template <class T> RA_DEVICE T integer_remainder(T a, T b) {
  if (b == 0 || (is_signed<T> && b == T(-1))) return 0;
  const T rest = a % b;
  return is_signed<T> && rest != 0 && (rest < T(0)) != (b < T(0)) ? rest + b : rest;
}

// A negative exponent gives the true power, truncated.
template <class T> RA_DEVICE T integer_pow(T base, T exponent) {
  if (is_signed<T> && exponent < T(0))
    return base == 1 ? 1 : base != T(-1) ? 0 : exponent % 2 ? base : 1;
  T result = 1;
  for (; exponent; exponent >>= 1, base = multiply(base, base))
    if (exponent & 1) result = multiply(result, base);
  return result;
}

// Shifting by the width or more, or by a negative count, shifts every bit out.
template <class T> RA_DEVICE T shift_left(T x, T count) {
  return Wrapping<T>(count) < 8 * sizeof(T) ? T(Wrapping<T>(x) << count) : T(0);
}

template <class T> RA_DEVICE T shift_right(T x, T count) {
  return Wrapping<T>(count) < 8 * sizeof(T) ? T(x >> count) : T(is_signed<T> && x < T(0) ? -1 : 0);
}

template <class T> RA_DEVICE T real_remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rest == 0 ? copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

// Python's floor division, but with the standard's results for infinities.
template <class T> RA_DEVICE T real_floor_divide(T a, T b) {
  if (b == 0 || !is_finite(a) || !is_finite(b)) return a / b;
  const T rest = fmod(a, b);
  const T whole = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
  if (whole == 0) return copysign(T(0), a / b);
  const T below = floor(whole);
  return whole - below > T(0.5) ? below + 1 : below;
}

template <class T> RA_DEVICE T log_add_exp(T a, T b) {
  if (a == b) return a + LN2<T>;  // also two infinities of one sign
  return maximum(a, b) + log1p(exp(-fabs(a - b)));
}

// pow(x, 0.5), which differs from sqrt at -0 and -inf.
template <class T> RA_DEVICE T pow_half(T x) { return is_inf(x) || x == 0 ? fabs(x) : sqrt(x); }

// Steps in the stored type, so half precision is not widened first.
template <class T> RA_DEVICE T next_after(T from, T to) {
  using Bits = Choose<sizeof(T) == 2, u16, Wrapping<T>>;
  const auto x = widen(from), y = widen(to);
  if (is_nan(x)) return from;
  if (is_nan(y) || x == y) return to;
  if (x == 0) return bit_cast<T>(Bits(Bits(y < 0) << (8 * sizeof(T) - 1) | 1));
  return bit_cast<T>(Bits(bit_cast<Bits>(from) + ((x < y) == (x > 0) ? 1 : -1)));
}
}  // namespace ra
