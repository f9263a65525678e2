// cross: out = a x b, for vectors of 3 elements with any strides; `out` is row-major.
// Work:  a thread for each element of the result, so that a wave writes adjacent memory. The three
//        threads of a vector share their reads through the cache.
// Sums:  float32 for halves, and wrapping for integers.
// Limit: memory bandwidth.

#include "complex.h"

namespace ra {
template <class T, class A, class B, class Index>
RA_DEVICE T cross_component(int component, const A* a, Index a_step, const B* b, Index b_step) {
  const int next = component == 2 ? 0 : component + 1, last = component == 0 ? 2 : component - 1;
  const auto product = [&](int i, int j) {
    return multiply(cast<Wide<T>>(a[i * a_step]), cast<Wide<T>>(b[j * b_step]));
  };
  return cast<T>(subtract(product(next, last), product(last, next)));
}
}  // namespace ra
