// The product of an LU factorization's pivots, with no overflow or underflow on the way.

#include "magnitude.h"

namespace ra {
template <class T> RA_DEVICE T conjugate(T x) {
  if constexpr (is_complex<T>) return conj(x);
  else return x;
}

template <class T> RA_DEVICE RealOf<T> modulus(T x) {
  if constexpr (is_complex<T>) return magnitude(x);
  else return fabs(x);
}

// It is kept as product * STRETCH^stretches.
template <class T> struct Determinant {
  using Real = RealOf<T>;
  static constexpr int STRETCH_BITS = 32;
  static constexpr Real STRETCH = Real(1ULL << STRETCH_BITS), SHRINK = 1 / STRETCH;

  T product = cast<T>(1);
  int stretches = 0;
  bool singular = false;

  RA_DEVICE T rescaled(T x) {
    if (rough_size(x) == 0 || !is_finite(x)) return x;
    for (; rough_size(x) > STRETCH; ++stretches) x = x * SHRINK;
    for (; rough_size(x) < SHRINK; --stretches) x = x * STRETCH;
    return x;
  }

  RA_DEVICE void include(T pivot, bool swapped) {
    // What follows a zero pivot may be NaN.
    singular = singular || (rough_size(pivot) == 0 && is_finite(product));
    product = rescaled(product * rescaled(pivot * Real(swapped ? -1 : 1)));
  }

  // Stores the value unless `det` is null, and the sign and log|det| unless `sign` is.
  RA_DEVICE void store(T* det, T* sign, Real* logarithm, i64 place) {
    if (singular) product = cast<T>(0);
    if (sign) {
      const Real size = modulus(product);
      if constexpr (is_complex<T>) sign[place] = product / (singular ? Real(1) : size);
      else sign[place] = product > 0 ? 1 : product < 0 ? -1 : product;
      logarithm[place] = log(size) + Real(stretches) * (STRETCH_BITS * LN2<Real>);
    }
    for (; stretches > 0; --stretches) product = product * STRETCH;
    for (; stretches < 0; ++stretches) product = product * SHRINK;
    if (det) det[place] = product;
  }
};
}  // namespace ra
