// AMD's primitives. The cpu device compiles this file too, over target/host.h.

// HIP's second bound means something else: waves on a SIMD.
#define RA_RESIDENT_BOUNDS(threads, blocks) __launch_bounds__(threads)

namespace ra {
using LaneMask = Choose<WAVE == 64, u64, u32>;

// Around a loop, the compiler holds each constant of a long expression in a register, and spills.
constexpr bool LOOPS_COST_REGISTERS = true;

RA_DEVICE LaneMask ballot(bool vote) { return LaneMask(__ballot(vote)); }
RA_DEVICE int count_lanes(LaneMask lanes) {
  return WAVE == 64 ? __builtin_popcountll(lanes) : __builtin_popcount(lanes);
}

// The lanes whose `byte` is the same as this lane's.
RA_DEVICE LaneMask lanes_alike(u32 byte) {
  LaneMask alike = ~LaneMask(0);
  RA_UNROLL for (int bit = 0; bit < 8; ++bit) {
    const i32 spread = i32(byte << (31 - bit)) >> 31;
    alike &= ~(ballot(spread) ^ LaneMask(i64(spread)));
  }
  return alike;
}

// Orders the wave's accesses to shared memory: a barrier for one wave.
RA_DEVICE void sync_wave() {
#if RA_HOST
  host::post(0);
#else
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
#endif
}

// Atomic within the block. The cpu device runs a block's threads one at a time.
RA_DEVICE void increment_shared(u32& count) {
#if RA_HOST
  ++count;
#else
  atomicAdd(&count, 1u);
#endif
}

RA_DEVICE u64 wide_product(u32 a, u32 b) { return u64(a) * b; }

// 1 / x to one unit in the last place.
RA_DEVICE f32 quick_reciprocal(f32 x) { return __builtin_amdgcn_rcpf(x); }

// Where a vector load and scalar loads are alternatives, LLVM would split the vector and move one
// shared set of scalar loads below both branches. This fence, after the scalar ones, stops it.
RA_DEVICE void keep_loads_in_branch() {
#if !RA_HOST
  asm volatile("");
#endif
}

// Not through __bf16 where there is no instruction: some releases of LLVM truncate.
RA_DEVICE u16 f32_to_bf16_bits(f32 x) {
#if RA_HAS_BF16_ROUNDING && !RA_HOST
  return bit_cast<u16>(__bf16(x));
#else
  // Both come first. Arithmetic inside the choice would become a branch on the lanes' mask.
  const u32 bits = bit_cast<u32>(x);
  const u32 rounded = bits + 0x7fff + (bits >> 16 & 1), quiet = bits | 0x00400000;
  return (x != x ? quiet : rounded) >> 16;
#endif
}

#if RA_HOST
// Without branches, so that loops over them vectorize.
RA_DEVICE f32 f16_bits_to_f32(u16 bits) {
  const u32 magnitude = u32(bits & 0x7fff) << 13;
  const u32 normal = magnitude + (magnitude >= 0x0f800000 ? 0x70000000 : 0x38000000);
  const u32 subnormal = bit_cast<u32>(f32(bits & 0x3ff) * 0x1p-24f);
  return bit_cast<f32>((magnitude < 0x00800000 ? subnormal : normal) | u32(bits & 0x8000) << 16);
}

RA_DEVICE u16 f32_to_f16_bits(f32 x) {
  const u32 bits = bit_cast<u32>(x), magnitude = bits & 0x7fffffff;
  // Adding 0.5 leaves a subnormal's bits, rounded to nearest even, at the end of the mantissa.
  const u32 subnormal = bit_cast<u32>(bit_cast<f32>(magnitude) + 0.5f) - 0x3f000000;
  const u32 normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const u32 finite = magnitude < 0x38800000 ? subnormal : normal;
  const u32 beyond = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  return (magnitude >= 0x47800000 ? beyond : finite) | (bits >> 16 & 0x8000);
}
#else
RA_DEVICE f32 f16_bits_to_f32(u16 bits) { return f32(bit_cast<_Float16>(bits)); }

RA_DEVICE u16 f32_to_f16_bits(f32 x) {
  // Without this fence a multiply and the rounding become one v_fma_mix, which loses -0.
  asm("" : "+v"(x));
  return bit_cast<u16>(_Float16(x));
}
#endif
}  // namespace ra
