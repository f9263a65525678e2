// cupy/complex.cuh and thrust/complex.h: `complex<T>` over the library's own complex arithmetic.

namespace thrust {
template <class T> struct complex {
  using value_type = T;
  ra::Complex<T> z;

  complex() = default;
  RA_DEVICE complex(T re, T im = 0) : z{re, im} {}
  RA_DEVICE complex(ra::Complex<T> z) : z(z) {}
  template <class U> RA_DEVICE complex(complex<U> other) : z{T(other.z.re), T(other.z.im)} {}
  RA_DEVICE T real() const { return z.re; }
  RA_DEVICE T imag() const { return z.im; }
  RA_DEVICE void real(T re) { z.re = re; }
  RA_DEVICE void imag(T im) { z.im = im; }
  RA_DEVICE T real() const volatile { return z.re; }
  RA_DEVICE T imag() const volatile { return z.im; }
  RA_DEVICE void real(T re) volatile { z.re = re; }
  RA_DEVICE void imag(T im) volatile { z.im = im; }
};

#define RA_OF_COMPLEX template <class T> RA_DEVICE
#define RA_COMPLEX_ARITHMETIC(op, Right)                                                           \
  RA_OF_COMPLEX complex<T> operator op(complex<T> a, complex<T> b) { return a.z op b.z; }          \
  RA_OF_COMPLEX complex<T> operator op(complex<T> a, ra::cuda::Given<T> b) { return a.z op Right; } \
  RA_OF_COMPLEX complex<T> operator op(ra::cuda::Given<T> a, complex<T> b) { return complex<T>(a) op b; } \
  template <class T, class U> RA_DEVICE complex<T>& operator op##=(complex<T>& a, U b) { return a = a op b; }
RA_COMPLEX_ARITHMETIC(+, complex<T>(b).z) RA_COMPLEX_ARITHMETIC(-, complex<T>(b).z)
RA_COMPLEX_ARITHMETIC(*, b) RA_COMPLEX_ARITHMETIC(/, b)

#define RA_COMPLEX_ORDER(op)                                                                       \
  RA_OF_COMPLEX bool operator op(complex<T> a, ra::cuda::Given<complex<T>> b) { return a.z op b.z; } \
  template <class U, class T, ra::cuda::If<ra::cuda::is_number<U>> = 0>                            \
  RA_DEVICE bool operator op(U a, complex<T> b) { return complex<T>(a) op b; }
RA_COMPLEX_ORDER(==) RA_COMPLEX_ORDER(!=) RA_COMPLEX_ORDER(<) RA_COMPLEX_ORDER(<=) RA_COMPLEX_ORDER(>) RA_COMPLEX_ORDER(>=)

RA_OF_COMPLEX complex<T> operator+(complex<T> a) { return a; }
RA_OF_COMPLEX complex<T> operator-(complex<T> a) { return -a.z; }
RA_OF_COMPLEX T real(complex<T> a) { return a.z.re; }
RA_OF_COMPLEX T imag(complex<T> a) { return a.z.im; }
RA_OF_COMPLEX T abs(complex<T> a) { return ra::magnitude(a.z); }
RA_OF_COMPLEX T arg(complex<T> a) { return ::atan2(a.z.im, a.z.re); }
RA_OF_COMPLEX T norm(complex<T> a) { return ra::real_dot(a.z, a.z); }
RA_OF_COMPLEX bool isnan(complex<T> a) { return a != a; }
RA_OF_COMPLEX bool isinf(complex<T> a) { return ra::is_inf(a.z); }
RA_OF_COMPLEX bool isfinite(complex<T> a) { return ra::is_finite(a.z); }
RA_OF_COMPLEX complex<T> polar(T length, T angle = 0) { return {length * ::cos(angle), length * ::sin(angle)}; }
RA_OF_COMPLEX complex<T> proj(complex<T> a) { return isinf(a) ? complex<T>(INFINITY, ::copysign(T(0), a.z.im)) : a; }

// Part by part, since choosing between two structs would put both in memory.
RA_OF_COMPLEX complex<T> either(bool first, complex<T> a, complex<T> b) { return {first ? a.z.re : b.z.re, first ? a.z.im : b.z.im}; }
RA_OF_COMPLEX complex<T> min(complex<T> a, complex<T> b) { return either(isnan(a) || b < a, b, a); }
RA_OF_COMPLEX complex<T> max(complex<T> a, complex<T> b) { return either(isnan(a) || b > a, b, a); }

// Of two precisions the result has the higher. A real number takes that of the complex one.
template <class T, class U> RA_DEVICE auto pow(complex<T> a, complex<U> b) {
  using Both = complex<decltype(T() + U())>;
  return Both(ra::pow(Both(a).z, Both(b).z));
}
RA_OF_COMPLEX complex<T> pow(complex<T> a, ra::cuda::Given<T> b) { return pow(a, complex<T>(b)); }
RA_OF_COMPLEX complex<T> pow(ra::cuda::Given<T> a, complex<T> b) { return pow(complex<T>(a), b); }

#define RA_COMPLEX_MATH(name) RA_OF_COMPLEX complex<T> name(complex<T> a) { return ra::name(a.z); }
RA_COMPLEX_MATH(conj) RA_COMPLEX_MATH(sqrt) RA_COMPLEX_MATH(exp) RA_COMPLEX_MATH(log) RA_COMPLEX_MATH(log10)
RA_COMPLEX_MATH(sin) RA_COMPLEX_MATH(cos) RA_COMPLEX_MATH(tan) RA_COMPLEX_MATH(asin) RA_COMPLEX_MATH(acos)
RA_COMPLEX_MATH(sinh) RA_COMPLEX_MATH(cosh) RA_COMPLEX_MATH(tanh) RA_COMPLEX_MATH(atan)
RA_COMPLEX_MATH(asinh) RA_COMPLEX_MATH(acosh) RA_COMPLEX_MATH(atanh)
RA_COMPLEX_MATH(log1p) RA_COMPLEX_MATH(log2) RA_COMPLEX_MATH(expm1) RA_COMPLEX_MATH(rint)
}  // namespace thrust

using thrust::complex;

namespace ra::cuda {
template <class T> struct KindOf<complex<T>> { static constexpr char value = 'c'; };
}
