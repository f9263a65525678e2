// The logistic function, for special.h and activations.h.

#include "real.h"

namespace ra {
// factor / (1 + exp(-x)). The exponential cannot overflow, so the negative tail keeps its digits.
template <class T> RA_DEVICE T sigmoid(T x, T factor = 1) {
  const T small = exp(-fabs(x));
  return (x < 0 ? factor * small : factor) / (1 + small);
}
}  // namespace ra
