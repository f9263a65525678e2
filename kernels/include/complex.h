// Complex arithmetic, and NumPy's order for complex numbers: by real part, then by imaginary.

#include "real.h"

#define RA_COMPLEX template <class T> RA_DEVICE

namespace ra {
RA_COMPLEX Complex<T> operator-(Complex<T> z) { return {-z.re, -z.im}; }
RA_COMPLEX Complex<T> operator+(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
RA_COMPLEX Complex<T> operator-(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }
RA_COMPLEX Complex<T> operator*(Complex<T> z, T scale) { return {z.re * scale, z.im * scale}; }
RA_COMPLEX Complex<T> operator/(Complex<T> z, T scale) { return {z.re / scale, z.im / scale}; }
RA_COMPLEX Complex<T> conj(Complex<T> z) { return {z.re, -z.im}; }

// a * b, rounded. GCC 12 fuses a product with a sum beside a difference, though contraction is off.
RA_COMPLEX T rounded_product(T a, T b) {
#if RA_SERIAL && !defined(__clang__) && __GNUC__ == 12
  return __builtin_assoc_barrier(a * b);
#else
  return a * b;
#endif
}

RA_COMPLEX Complex<T> operator*(Complex<T> a, Complex<T> b) {
  return {rounded_product(a.re, b.re) - rounded_product(a.im, b.im),
          rounded_product(a.re, b.im) + rounded_product(a.im, b.re)};
}

// Smith's method: dividing through by the larger part of b avoids squaring it.
RA_COMPLEX Complex<T> operator/(Complex<T> a, Complex<T> b) {
  if (b.re == 0 && b.im == 0) return a / T(0);
  if (fabs(b.re) >= fabs(b.im)) {
    const T ratio = b.im / b.re;
    return Complex<T>{a.re + rounded_product(a.im, ratio), a.im - rounded_product(a.re, ratio)} /
           (b.re + b.im * ratio);
  }
  const T ratio = b.re / b.im;
  return Complex<T>{rounded_product(a.re, ratio) + a.im, rounded_product(a.im, ratio) - a.re} /
         (b.re * ratio + b.im);
}

RA_COMPLEX bool operator==(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
RA_COMPLEX bool operator!=(Complex<T> a, Complex<T> b) { return !(a == b); }
RA_COMPLEX bool operator<(Complex<T> a, Complex<T> b) {
  return a.re == b.re ? a.im < b.im : a.re < b.re && !is_nan(a.im) && !is_nan(b.im);
}
RA_COMPLEX bool operator<=(Complex<T> a, Complex<T> b) { return a < b || a == b; }
RA_COMPLEX bool operator>(Complex<T> a, Complex<T> b) { return b < a; }
RA_COMPLEX bool operator>=(Complex<T> a, Complex<T> b) { return b <= a; }

RA_COMPLEX bool is_inf(Complex<T> z) { return is_inf(z.re) || is_inf(z.im); }
RA_COMPLEX bool is_finite(Complex<T> z) { return is_finite(z.re) && is_finite(z.im); }
RA_COMPLEX T magnitude(Complex<T> z) { return hypot(z.re, z.im); }
RA_COMPLEX Complex<T> rint(Complex<T> z) { return {rint(z.re), rint(z.im)}; }

// The real part of a * conj(b).
RA_COMPLEX T real_dot(T a, T b) { return a * b; }
RA_COMPLEX T real_dot(Complex<T> a, Complex<T> b) { return a.re * b.re + a.im * b.im; }
}  // namespace ra
