// cross: out = a x b, for vectors of 3 elements with any strides; `out` is row-major.
// Work:  a block takes THREADS vectors, and each thread three elements that lie a block apart, so
//        that a wave writes adjacent memory. Threads share their reads through the cache.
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

// `component(vector, place)` gives an element of the result.
template <int THREADS, class T, class Index, class Component>
RA_DEVICE void cross(T* out, Index count, Component component) {
  const Index thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item((count + (3 * THREADS - 1)) / (3 * THREADS), [&](Index group) {
    const Index first = group * (3 * THREADS) + thread;
    T found[3];
    RA_UNROLL for (int e = 0; e < 3; ++e) {
      const Index item = lesser<Index>(first + e * THREADS, count - 1);
      found[e] = component(item / 3, int(item % 3));
    }
    RA_UNROLL for (int e = 0; e < 3; ++e)
      if (first + e * THREADS < count) out[first + e * THREADS] = found[e];
  });
}
}  // namespace ra
