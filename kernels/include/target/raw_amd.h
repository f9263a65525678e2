// What users' CUDA source rests on, for hiprtc. It precedes the renaming of HIP's own functions.

// HIP's second bound counts waves on a SIMD, where CUDA's counts blocks.
#undef __launch_bounds__
#define RA_FIRST(first, ...) first
#define __launch_bounds__(...) __attribute__((amdgpu_flat_work_group_size(1, RA_FIRST(__VA_ARGS__, 0))))
#define RA_KEPT __device__ __attribute__((used))
#define RA_FAIL(message) __assert_fail(message, __FILE__, __LINE__, "")
#define RA_ATOMIC(operation, address, value, scope) \
  __hip_atomic_##operation(address, value, __ATOMIC_RELAXED, scope)

namespace ra::cuda {
constexpr int BLOCK_SCOPE = __HIP_MEMORY_SCOPE_WORKGROUP, DEVICE_SCOPE = __HIP_MEMORY_SCOPE_AGENT,
              SYSTEM_SCOPE = __HIP_MEMORY_SCOPE_SYSTEM;

// A wave runs in step, so the lanes that take part are the active ones, whatever a mask says.
RA_DEVICE int wave_lane() { return __lane_id(); }
RA_DEVICE u32 read_lane(u64, int, u32 word, int lane) { return __builtin_amdgcn_ds_bpermute(lane << 2, word); }
RA_DEVICE u64 wave_votes(u64, int, bool vote) { return __ballot(vote); }
RA_DEVICE void join_lanes(u64) { sync_wave(); }

template <int SCOPE, class Bits> RA_DEVICE Bits swap_if(Bits* at, Bits old, Bits value) {
  __hip_atomic_compare_exchange_strong(at, &old, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, SCOPE);
  return old;
}

// Unlike `cast`, this lets the compiler do half-precision arithmetic in half precision.
RA_DEVICE f16 round_to_f16(f32 x) { return bit_cast<f16>(_Float16(x)); }
}  // namespace ra::cuda
