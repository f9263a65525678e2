// Elementary functions of a complex number, with the Array API's branch cuts and special cases.
// The inverse functions and tanh follow Kahan, "Branch Cuts for Complex Elementary Functions".

#include "complex.h"

// Not forced inline: these are long, and a pack would repeat them.
#define RA_COMPLEX_FUNCTION template <class T> __device__ inline Complex<T>

namespace ra {
template <class T> constexpr T EPSILON = T(is_same<T, f32> ? 0x1p-23 : 0x1p-52);
// Beyond these, a sum of two numbers may overflow or lose bits to underflow.
template <class T> constexpr T HUGE_PART = T(is_same<T, f32> ? 0x1p125 : 0x1p1021);
template <class T> constexpr T TINY_PART = T(is_same<T, f32> ? 0x1p-100 : 0x1p-968);
// exp(x) is finite up to here.
template <class T> constexpr T EXP_LIMIT = T(is_same<T, f32> ? 88 : 709);

// i * conj(z). It turns each circular function into its hyperbolic twin and keeps signed zeros.
RA_COMPLEX Complex<T> swapped(Complex<T> z) { return {z.im, z.re}; }
RA_COMPLEX T larger_part(Complex<T> z) { return greater(fabs(z.re), fabs(z.im)); }

RA_COMPLEX_FUNCTION direction(Complex<T> z) {
  if (z.re == 0 && z.im == 0) return {0, 0};
  if (is_nan(z)) return {not_a_number<T>(), not_a_number<T>()};
  const T larger = larger_part(z);
  if (larger > HUGE_PART<T>) z = z * T(0.25);
  if (larger < TINY_PART<T>) z = z * T(0x1p64);
  return z / magnitude(z);
}

RA_COMPLEX_FUNCTION sqrt(Complex<T> z) {
  if (is_inf(z.im)) return {infinity<T>(), z.im};
  if (is_inf(z.re)) {
    const T zero = is_nan(z.im) ? z.im : T(0);
    if (z.re > 0) return {z.re, copysign(zero, z.im)};
    return {zero, copysign(z.re, z.im)};
  }
  if (z.re == 0 && z.im == 0) return {0, z.im};
  const T larger = larger_part(z);
  const T scale = larger > HUGE_PART<T> ? T(0.5) : larger < TINY_PART<T> ? T(0x1p32) : T(1);
  const Complex<T> scaled = z * (scale * scale);
  const T major = sqrt((fabs(scaled.re) + magnitude(scaled)) * T(0.5)) / scale;
  const T minor = fabs(z.im) / (2 * major);
  if (z.re >= 0) return {major, copysign(minor, z.im)};
  return {minor, copysign(major, z.im)};
}

template <class T> __device__ inline T log_magnitude(Complex<T> z) {
  const T larger = larger_part(z), smaller = lesser(fabs(z.re), fabs(z.im));
  if (larger > T(0.7) && larger < T(1.5) && !is_nan(z))
    return log1p((larger - 1) * (larger + 1) + smaller * smaller) * T(0.5);
  const T doublings = larger > HUGE_PART<T> ? -2 : larger < TINY_PART<T> ? 64 : 0;
  const T scale = doublings < 0 ? T(0.25) : doublings > 0 ? T(0x1p64) : T(1);
  return log(magnitude(z * scale)) - doublings * LN2<T>;
}

RA_COMPLEX_FUNCTION log(Complex<T> z) { return {log_magnitude(z), atan2(z.im, z.re)}; }
RA_COMPLEX_FUNCTION log2(Complex<T> z) { return log(z) / LN2<T>; }
RA_COMPLEX_FUNCTION log10(Complex<T> z) { return log(z) / LN10<T>; }

RA_COMPLEX_FUNCTION log1p(Complex<T> z) {
  if (!(larger_part(z) < T(0.5))) return log(Complex<T>{1 + z.re, z.im});
  return {log1p(z.re * (2 + z.re) + z.im * z.im) * T(0.5), atan2(z.im, 1 + z.re)};
}

// unit * exp(x), where exp(x) alone may overflow.
RA_COMPLEX_FUNCTION times_exp(Complex<T> unit, T x) {
  if (!(x > EXP_LIMIT<T>)) return unit * exp(x);
  const T root = exp(x * T(0.5));
  return unit * root * root;
}

RA_COMPLEX_FUNCTION exp(Complex<T> z) {
  if (z.im == 0) return {exp(z.re), z.im};
  if (is_inf(z.re) && !is_finite(z.im))
    return z.re < 0 ? Complex<T>{0, 0} : Complex<T>{z.re, not_a_number<T>()};
  return times_exp(Complex<T>{cos(z.im), sin(z.im)}, z.re);
}

RA_COMPLEX_FUNCTION exp2(Complex<T> z) {
  if (z.im == 0) return {exp2(z.re), z.im};
  if (!(fabs(z.re) < EXP_LIMIT<T>)) return exp(z * LN2<T>);
  return Complex<T>{cos(z.im * LN2<T>), sin(z.im * LN2<T>)} * exp2(z.re);
}

RA_COMPLEX_FUNCTION expm1(Complex<T> z) {
  if (z.im == 0) return {z.re == 0 ? T(0) : expm1(z.re), z.im};
  if (z.re == -infinity<T>()) return {-1, is_nan(z.im) ? T(0) : copysign(T(0), z.im)};
  if (!(fabs(z.re) < 1)) return exp(z) - Complex<T>{1, 0};
  const T half_sine = sin(z.im * T(0.5));
  return {expm1(z.re) * cos(z.im) - 2 * half_sine * half_sine, exp(z.re) * sin(z.im)};
}

RA_COMPLEX_FUNCTION sinh(Complex<T> z) {
  if (z.im == 0) return {sinh(z.re), z.im};
  if (!is_finite(z.im) && (z.re == 0 || is_inf(z.re))) return {z.re, not_a_number<T>()};
  const T cosine = cos(z.im), sine = sin(z.im);
  if (fabs(z.re) > EXP_LIMIT<T>)
    return times_exp(Complex<T>{z.re < 0 ? -cosine : cosine, sine} * T(0.5), fabs(z.re));
  return {sinh(z.re) * cosine, cosh(z.re) * sine};
}

RA_COMPLEX_FUNCTION cosh(Complex<T> z) {
  if (z.im == 0) return {cosh(z.re), z.re == z.re && sign_bit(z.re) ? -z.im : z.im};
  if (!is_finite(z.im) && z.re == 0) return {not_a_number<T>(), 0};
  if (!is_finite(z.im) && is_inf(z.re)) return {infinity<T>(), not_a_number<T>()};
  const T cosine = cos(z.im), sine = sin(z.im);
  if (fabs(z.re) > EXP_LIMIT<T>)
    return times_exp(Complex<T>{cosine, z.re < 0 ? -sine : sine} * T(0.5), fabs(z.re));
  return {cosh(z.re) * cosine, sinh(z.re) * sine};
}

RA_COMPLEX_FUNCTION tanh(Complex<T> z) {
  if (z.im == 0) return {tanh(z.re), z.im};
  if (is_inf(z.re)) return {copysign(T(1), z.re), copysign(T(0), z.im)};
  if (!is_finite(z.im)) return {z.re == 0 ? z.re : not_a_number<T>(), not_a_number<T>()};
  if (fabs(z.re) > T(is_same<T, f32> ? 11 : 22))
    return {copysign(T(1), z.re), 4 * sin(z.im) * cos(z.im) * exp(-2 * fabs(z.re))};
  const T tangent = tan(z.im), secant2 = 1 + tangent * tangent, s = sinh(z.re);
  return Complex<T>{secant2 * sqrt(1 + s * s) * s, tangent} / (1 + secant2 * s * s);
}

RA_COMPLEX_FUNCTION sin(Complex<T> z) { return swapped(sinh(swapped(z))); }
RA_COMPLEX_FUNCTION cos(Complex<T> z) { return cosh(Complex<T>{-z.im, z.re}); }
RA_COMPLEX_FUNCTION tan(Complex<T> z) { return swapped(tanh(swapped(z))); }

// Whether 1 is negligible beside z, even if its other part is NaN.
RA_COMPLEX bool dwarfs_one(Complex<T> z) {
  return fabs(z.re) > 1 / EPSILON<T> || fabs(z.im) > 1 / EPSILON<T>;
}

RA_COMPLEX_FUNCTION asin(Complex<T> z) {
  if (dwarfs_one(z)) return {atan2(z.re, fabs(z.im)), copysign(log_magnitude(z) + LN2<T>, z.im)};
  if (z.re == 0) return {z.re, asinh(z.im)};
  const Complex<T> a = sqrt(Complex<T>{1 - z.re, -z.im}), b = sqrt(Complex<T>{1 + z.re, z.im});
  return {atan2(z.re, a.re * b.re - a.im * b.im), asinh(a.re * b.im - a.im * b.re)};
}

RA_COMPLEX_FUNCTION acos(Complex<T> z) {
  if (dwarfs_one(z)) return {atan2(fabs(z.im), z.re), -copysign(log_magnitude(z) + LN2<T>, z.im)};
  if (z.re == 0) return {HALF_PI<T>, -asinh(z.im)};
  const Complex<T> a = sqrt(Complex<T>{1 - z.re, -z.im}), b = sqrt(Complex<T>{1 + z.re, z.im});
  return {2 * atan2(a.re, b.re), asinh(b.re * a.im - b.im * a.re)};
}

RA_COMPLEX_FUNCTION acosh(Complex<T> z) {
  const Complex<T> angle = acos(z);
  return {fabs(angle.im), is_nan(z.im) ? angle.re : copysign(angle.re, z.im)};
}

RA_COMPLEX_FUNCTION atanh(Complex<T> z) {
  const T x = fabs(z.re), y = fabs(z.im);
  if (dwarfs_one(z)) {
    const T half = magnitude(z * T(0.5));
    const T re = is_inf(z) ? T(0) : x * T(0.25) / half / half;
    const T im = is_nan(y) || (is_nan(x) && !is_inf(y)) ? not_a_number<T>() : HALF_PI<T>;
    return {copysign(re, z.re), copysign(im, z.im)};
  }
  if (x == 0) return {z.re, atan(z.im)};
  const bool at_pole = x == 1 && y < EPSILON<T>;  // y * y may underflow there
  const T re = at_pole ? (LN2<T> - log(y)) * T(0.5)
                       : log1p(4 * x / ((1 - x) * (1 - x) + y * y)) * T(0.25);
  const T im = atan2(2 * y, (1 - x) * (1 + x) - y * y) * T(0.5);
  return {copysign(re, z.re), copysign(im, z.im)};
}

RA_COMPLEX_FUNCTION asinh(Complex<T> z) { return swapped(asin(swapped(z))); }
RA_COMPLEX_FUNCTION atan(Complex<T> z) { return swapped(atanh(swapped(z))); }

// Small whole exponents multiply, as in NumPy, so that (1 + 2j) ** 2 is exact.
RA_COMPLEX_FUNCTION pow(Complex<T> base, Complex<T> exponent) {
  const Complex<T> one{1, 0};
  if (exponent.re == 0 && exponent.im == 0) return one;
  if (base.re == 0 && base.im == 0)
    return exponent.re > 0 ? Complex<T>{0, 0} : Complex<T>{not_a_number<T>(), not_a_number<T>()};
  if (exponent.im != 0 || !(fabs(exponent.re) < 100) || exponent.re != trunc(exponent.re))
    return exp(exponent * log(base));
  int count = int(fabs(exponent.re));
  for (; count % 2 == 0; count /= 2) base = base * base;
  Complex<T> result = base;
  while (count /= 2) {
    base = base * base;
    if (count % 2) result = result * base;
  }
  return exponent.re < 0 ? one / result : result;
}
}  // namespace ra
