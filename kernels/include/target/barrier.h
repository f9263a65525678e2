// A block's barrier that orders its accesses to shared memory, and no others.
//
// AMD's __syncthreads() orders global memory too. On RDNA it waits for every load in flight, which
// undoes a prefetch, and then empties the nearest cache. ROCm 6.3 waits at this one too.

namespace ra {
RA_DEVICE void sync_shared() {
#if RA_HOST || RA_VENDOR_NVIDIA
  __syncthreads();
#else
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
#endif
}
}  // namespace ra
