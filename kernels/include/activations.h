// The functions of rocarray/primitives/elementwise/activations.py.

#include "sigmoid.h"

RA_MATH_1(erfc)

namespace ra {
// erfc keeps the digits of the negative tail, which 1 + erf would cancel.
template <class T> RA_DEVICE T gelu(T x) {
  return T(0.5) * x * erfc(x * T(-0.707106781186547524401));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel either.
template <class T> RA_DEVICE T gelu_by_tanh(T x) {
  return sigmoid(T(1.595769121605730711760) * (x + T(0.044715) * x * x * x), x);
}
}  // namespace ra
