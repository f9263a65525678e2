// NVIDIA's primitives, under the names of target/amd.h.

#define RA_RESIDENT_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)

namespace ra {
using LaneMask = u32;
constexpr bool LOOPS_COST_REGISTERS = false;

RA_DEVICE LaneMask ballot(bool vote) { return __ballot_sync(~0u, vote); }
RA_DEVICE int count_lanes(LaneMask lanes) { return __popc(lanes); }
RA_DEVICE void sync_wave() { __syncwarp(); }
RA_DEVICE void increment_shared(u32& count) { atomicAdd(&count, 1u); }

// Spelled out for the fewest logic instructions, which limit a radix sort: one sets the predicates
// of all the bits, a subtraction can run in another pipe, and lop3 joins three masks.
RA_DEVICE LaneMask lanes_alike(u32 byte) {
  LaneMask votes[8];
  RA_UNROLL for (int bit = 0; bit < 8; ++bit) {
    asm volatile(
        "{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
        "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set sub.s32 %0, -1, %0; }"
        : "=r"(votes[bit])
        : "r"(byte), "r"(1u << bit));
  }
  RA_UNROLL for (int bit = 1; bit < 7; bit += 2)
    asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(votes[0]) : "r"(votes[bit]), "r"(votes[bit + 1]));
  return votes[0] & votes[7];
}

// Written in C++, a product with a constant gains an addition of zero.
RA_DEVICE u64 wide_product(u32 a, u32 b) {
  u64 product;
  asm("mul.wide.u32 %0, %1, %2;" : "=l"(product) : "r"(a), "r"(b));
  return product;
}

RA_DEVICE f32 quick_reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Only AMD's compiler needs this fence.
RA_DEVICE void keep_loads_in_branch() {}

RA_DEVICE u16 f32_to_bf16_bits(f32 x) {
#if __CUDA_ARCH__ >= 800
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
#else
  const u32 bits = bit_cast<u32>(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

RA_DEVICE f32 f16_bits_to_f32(u16 bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

RA_DEVICE u16 f32_to_f16_bits(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
}  // namespace ra
