// The functions of rocarray.special that take a fixed amount of work, with SciPy's edge cases.
// Of a vendor's library they need only C99's functions, so every device runs the same algorithms.

#include "activations.h"
#include "more_real.h"
#include "sigmoid.h"
#include "special_tables.h"

RA_MATH_1(erf) RA_MATH_1(lgamma) RA_MATH_1(tgamma)

namespace ra {
template <class T> constexpr T SQRT_2 = T(1.414213562373095048802);
template <class T> constexpr T SQRT_HALF = T(0.707106781186547524401);

// exp(scale * x^2), for a power of two. The square's rounding error would be multiplied by x^2.
template <class T> RA_DEVICE T exp_of_square(T x, T scale) {
  const T square = x * x, value = exp(scale * square);
  return is_finite(square) && is_finite(value) ? fused(value, scale * fused(x, x, -square), value)
                                               : value;
}

template <class T> RA_DEVICE T erfcx_of_positive(T x) {
  const T t = is_inf(x) ? T(1) : (x - 3) / (x + 3);
  return x == 0 ? T(1) : T(0.5) * fit_erfcx(t) / (x + T(0.5));
}

template <class T> RA_DEVICE T erfcx(T x) {
  const T positive = erfcx_of_positive(fabs(x));
  return x < 0 ? 2 * exp_of_square(x, T(1)) - positive : positive;
}

template <class T> RA_DEVICE T ndtr(T x) {
  const T tail = T(0.5) * erfcx_of_positive(fabs(x) * SQRT_HALF<T>) * exp_of_square(x, T(-0.5));
  return x < 0 ? tail : 1 - tail;
}

template <class T> RA_DEVICE T log_ndtr(T x) {
  const T scaled = T(0.5) * erfcx_of_positive(fabs(x) * SQRT_HALF<T>);
  return x < 0 ? log(scaled) - T(0.5) * x * x : log1p(-scaled * exp_of_square(x, T(-0.5)));
}

// erfinv(x), given also 1 - x^2, which each caller can make without cancellation.
template <class T> RA_DEVICE T inverse_erf(T x, T complement) {
  const T w = -log(complement);
  if (w < 6) return x * fit_erfinv(w);
  return copysign(is_inf(w) ? w : sqrt(w) * fit_erfinv_tail(log(w)), x);
}

template <class T> RA_DEVICE T erfinv(T x) { return inverse_erf(x, (1 - x) * (1 + x)); }
template <class T> RA_DEVICE T erfcinv(T y) { return inverse_erf(1 - y, y * (2 - y)); }
template <class T> RA_DEVICE T ndtri(T p) {
  return SQRT_2<T> * inverse_erf(2 * p - 1, 4 * p * (1 - p));
}

template <class T> RA_DEVICE T log_expit(T x) { return minimum(x, T(0)) - log1p(exp(-fabs(x))); }

template <class T> RA_DEVICE T logit(T p) {
  return p < T(0.25) ? log(p / (1 - p)) : log1p((2 * p - 1) / (1 - p));
}

// (exp(x) - 1) / divisor, which may be finite where exp(x) is not.
template <class T> RA_DEVICE T expm1_over(T x, T divisor) {
  return x > 64 ? exp(x / 2) / divisor * exp(x / 2) : expm1(x) / divisor;
}

template <class T> RA_DEVICE T exprel(T x) {
  return fabs(x) < STEP_AT_ONE<T> ? T(1) : x == infinity<T>() ? x : expm1_over(x, x);
}

template <class T> RA_DEVICE T xlogy(T x, T y) { return x == 0 && !is_nan(y) ? T(0) : x * log(y); }
template <class T> RA_DEVICE T xlog1py(T x, T y) {
  return x == 0 && !is_nan(y) ? T(0) : x * log1p(y);
}

template <class T> RA_DEVICE T entr(T x) {
  return x == 0 ? T(0) : x < 0 ? -infinity<T>() : -x * log(x);
}

// log(x / y) of positive numbers, whose ratio may be near 1 or out of range.
template <class T> RA_DEVICE T log_ratio(T x, T y) {
  const T ratio = x / y, least = power_of_two<T>(1 - EXPONENT_BIAS<T>);
  if (ratio > T(0.5) && ratio < 2) return log1p((x - y) / y);
  return ratio >= least && is_finite(ratio) ? log(ratio) : log(x) - log(y);
}

template <class T> RA_DEVICE T rel_entr(T x, T y) {
  if (is_nan(x) || is_nan(y)) return x + y;
  return x > 0 && y > 0 ? x * log_ratio(x, y) : x == 0 && y >= 0 ? T(0) : infinity<T>();
}

// x log(x / y) - x + y, for positive numbers, given x - y. Near x = y the terms would cancel, so
// there it is a series in (x - y) / (x + y).
template <class T> RA_DEVICE T deviance(T x, T y, T gap) {
  const T v = gap / (T(0.5) * x + T(0.5) * y) * T(0.5), square = v * v;
  // In halves, since the product overflows before the difference does.
  if (!(square < T(0.25))) return 2 * (x * (log_ratio(x, y) / 2) - gap / 2);
  constexpr int TERMS = FRACTION_BITS<T> / 2;
  T sum = 0;
  RA_UNROLL for (int k = TERMS; k > 0; --k) sum = fused(sum, square, T(1) / T(2 * k + 1));
  return v * (gap + x * (2 * square * sum));
}

template <class T> RA_DEVICE T kl_div(T x, T y) {
  if (is_nan(x) || is_nan(y)) return x + y;
  return x > 0 && y > 0 ? deviance(x, y, x - y) : x == 0 && y >= 0 ? y : infinity<T>();
}

// (exp(power * logarithm) - 1) / power, and its inverse.
template <class T> RA_DEVICE T box_cox(T logarithm, T power) {
  const T product = power * logarithm;
  return power == 0 || fabs(product) < STEP_AT_ONE<T> ? logarithm : expm1_over(product, power);
}

template <class T> RA_DEVICE T box_cox_logarithm(T y, T power) {
  const T product = power * y;
  if (product == infinity<T>()) return (log(fabs(y)) + log(fabs(power))) / power;
  return power == 0 || fabs(product) < STEP_AT_ONE<T> ? y : log1p(product) / power;
}

template <class T> RA_DEVICE bool is_pole(T x) { return x <= 0 && x == floor(x); }

template <class T> RA_DEVICE T gamma(T x) {
  return x < 0 && is_pole(x) ? not_a_number<T>() : tgamma(x);
}

template <class T> RA_DEVICE T gammaln(T x) { return is_finite(x) ? lgamma(x) : x; }

template <class T> RA_DEVICE T gammasgn(T x) {
  if (is_nan(x) || (x < 0 && is_pole(x))) return not_a_number<T>();
  return x >= 0 ? copysign(T(1), x) : floor(x) / 2 == floor(x / 2) ? T(1) : T(-1);
}

template <class T> RA_DEVICE T digamma(T given) {
  if (is_pole(given)) return given == 0 ? -1 / given : not_a_number<T>();
  T x = given < 0 ? 1 - given : given;
  T sum = given < 0 ? -PI<T> * cos_pi(given) / sin_pi(given) : T(0);
  if (!(x < 12)) {
    const T s = 1 / (x * x);
    const T series = polynomial(s, T(1 / 12.0), T(-691 / 32760.0), T(1 / 132.0), T(-1 / 240.0),
                                T(1 / 252.0), T(-1 / 120.0), T(1 / 12.0));
    return sum + (log(x) - T(0.5) / x - s * series);
  }
  if (x < 1) sum -= 1 / x, x += 1;
  RA_NO_UNROLL while (x > 2) x -= 1, sum += 1 / x;
  // The root, in three parts of which the first two are exact in float32.
  const T distance = x - T(0x1.762d86p+0) - T(0x1.ab5f2p-27) - T(-0x1.23cac6ef343ebp-53);
  return fused(distance, fit_digamma(x), sum);
}

// The derivative of digamma: reflected, moved up to 12, and then by its asymptotic series.
template <class T> RA_DEVICE T trigamma(T given) {
  T x = given < 0 ? 1 - given : given, sum = 0;
  RA_NO_UNROLL while (x < 12) sum += 1 / (x * x), x += 1;
  const T s = 1 / (x * x);
  const T series = polynomial(s, T(7 / 6.0), T(-691 / 2730.0), T(5 / 66.0), T(-1 / 30.0),
                              T(1 / 42.0), T(-1 / 30.0), T(1 / 6.0));
  sum += (1 + T(0.5) / x + s * series) / x;
  const T pole = PI<T> / sin_pi(given);
  return given < 0 ? pole * pole - sum : sum;
}

// The modified Bessel function of order 0 or 1, times exp(-|x|) if SCALED.
template <int ORDER, bool SCALED, class T> RA_DEVICE T bessel_i(T x) {
  const T size = fabs(x);
  T value;
  if (size < 2) {
    value = ORDER ? size * fit_i1(x * x) : x == 0 ? T(1) : fit_i0(x * x);
    if (SCALED) value *= exp(-size);
  } else {
    if (size < 10) value = ORDER ? fit_i1_middle(size) : fit_i0_middle(size);
    else value = (ORDER ? fit_i1_tail(8 / size) : fit_i0_tail(8 / size)) / sqrt(size);
    // In two halves, since exp overflows before the product does.
    if (!SCALED) value = is_inf(x) ? size : value * exp(size / 2) * exp(size / 2);
  }
  return ORDER ? copysign(value, x) : value;
}
}  // namespace ra
