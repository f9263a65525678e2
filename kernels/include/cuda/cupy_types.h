// cupy/float16.cuh and bfloat16.cuh: the half-precision types of CuPy's kernels, which compute in float.

typedef ra::cuda::Half<ra::cuda::Binary16, false> float16;
typedef ra::cuda::Half<ra::cuda::Brain16, false> bfloat16;

template <class B> RA_DEVICE bool iszero(ra::cuda::Half<B, false> x) { return x.iszero(); }

template <class B> RA_DEVICE ra::cuda::Half<B, false> nextafter(ra::cuda::Half<B, false> x, ra::cuda::Half<B, false> goal) {
  if (x.isnan() || goal.isnan()) return float(x) + float(goal);
  if (float(x) == float(goal)) return goal;
  if (x.iszero()) return x.from_bits(goal.signbit() << 15 | 1);
  return x.from_bits(x.to_bits() + ((float(goal) > float(x)) == x.signbit() ? -1 : 1));
}
