// A multiply and an add with one rounding, which contraction being off would otherwise forbid.

#if RA_HOST
extern "C" float fmaf(float, float, float) noexcept;
extern "C" double fma(double, double, double) noexcept;
#endif

namespace ra {
RA_DEVICE f32 fused(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
RA_DEVICE f64 fused(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }

// The highest power's coefficient comes first.
template <class T, class... Rest> RA_DEVICE T polynomial(T x, T sum, Rest... lower) {
  ((sum = fused(sum, x, lower)), ...);
  return sum;
}
}  // namespace ra
