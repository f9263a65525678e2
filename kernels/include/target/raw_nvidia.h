// What users' CUDA source rests on, for NVRTC: the names of raw_amd.h. Shuffles and half precision
// go through the same code as on AMD's chips, so that it runs on a real GPU.

#define RA_KEPT __device__

namespace ra::cuda {
RA_DEVICE int wave_lane() {
  int lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

RA_DEVICE u32 or_active(u64 lanes) { return lanes ? u32(lanes) : __activemask(); }
RA_DEVICE u32 read_lane(u64 lanes, int, u32 word, int lane) { return __shfl_sync(or_active(lanes), word, lane); }
RA_DEVICE u64 wave_votes(u64 lanes, int, bool vote) { return __ballot_sync(or_active(lanes), vote); }
RA_DEVICE void join_lanes(u64 lanes) { __syncwarp(lanes); }

constexpr int DEVICE_SCOPE = 0;
template <int, class Bits> RA_DEVICE Bits swap_if(Bits* at, Bits old, Bits value) { return atomicCAS(at, old, value); }
RA_DEVICE f16 round_to_f16(f32 x) { return cast<f16>(x); }
}  // namespace ra::cuda
