// What attention's inner loops need of each target, beyond tiles.

namespace ra::attention {
#if RA_HOST
RA_DEVICE f32 larger(f32 a, f32 b) { return greater(a, b); }
RA_DEVICE f32 quick_inverse(f32 x) { return 1 / x; }

// 2^x for x < 128, and 0 below 2^-126, as on a GPU. It has no call or branch, so loops vectorize.
RA_DEVICE f32 quick_exp2(f32 x) {
  // Adding this leaves the nearest integer, with the exponent's bias, at the end of the mantissa.
  constexpr f32 SHIFT = 0x1.8p23f + 127;
  const f32 shifted = x + SHIFT, rest = x - (shifted - SHIFT);
  // The Taylor series, whose next term is under 2^-27.
  f32 power = 1.52527338e-5f * rest + 1.54035304e-4f;
  power = (power * rest + 1.33335581e-3f) * rest + 9.61812911e-3f;
  power = (power * rest + 5.55041087e-2f) * rest + 2.40226507e-1f;
  power = (power * rest + 6.93147181e-1f) * rest + 1;
  const u32 bits = bit_cast<u32>(power * bit_cast<f32>(bit_cast<u32>(shifted) << 23));
  return bit_cast<f32>(bits & (u32(x < -126) - 1));
}
#else
RA_DEVICE f32 larger(f32 a, f32 b) { return ::fmaxf(a, b); }

RA_DEVICE f32 quick_exp2(f32 x) {
#if RA_VENDOR_NVIDIA
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return __builtin_amdgcn_exp2f(x);
#endif
}

RA_DEVICE f32 quick_inverse(f32 x) {
#if RA_VENDOR_NVIDIA
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return __builtin_amdgcn_rcpf(x);
#endif
}
#endif

constexpr f32 LOG2_E = 1.44269504f;
RA_DEVICE f32 quick_exp(f32 x) { return quick_exp2(x * LOG2_E); }

RA_DEVICE bool in_any_lane(bool vote) {
#if RA_SERIAL
  return vote;
#else
  return ballot(vote) != 0;
#endif
}

// Has a tile's sums computed by here. LLVM would put a Radeon's products off until after the next
// barrier, and keep all their operands in registers until then.
template <class F> RA_DEVICE void settle(const F& sums) {
#if RA_VENDOR_AMD && RA_WAVE == 32 && !RA_HOST
  RA_UNROLL for (int j = 0; j < F::COLUMNS; ++j) asm volatile("" : : "v"(sums(0, j)));
#endif
}
}  // namespace ra::attention
