// What users' CUDA source rests on, for the host's compiler: the names of raw_amd.h, and the entry
// that runs a grid.

#include "../host/raw_abi.h"

#undef __global__
// The visibility tells kernels from other functions in the library's symbols.
#define __global__ __attribute__((visibility("protected")))
#if !RA_SANITIZE
#undef __shared__
#define __shared__ thread_local  // which a user's `static` may precede
#endif
#define __host__
#define __constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define RA_KEPT __attribute__((used, visibility("default")))
#define RA_FAIL(message) (ra::host::state.runtime->fail(message), ra::cuda::runtime().leave())
#define RA_ATOMIC(operation, address, value, scope) \
  __atomic_##operation(address, value, __ATOMIC_SEQ_CST)
#define __atomic_exchange __atomic_exchange_n

extern "C" void __asan_poison_memory_region(const volatile void*, __SIZE_TYPE__);
extern "C" void __asan_unpoison_memory_region(const volatile void*, __SIZE_TYPE__);

namespace ra::cuda {
constexpr int BLOCK_SCOPE = 0, DEVICE_SCOPE = 1, SYSTEM_SCOPE = 2;

inline const RaRawRuntime& runtime() { return *reinterpret_cast<const RaRawRuntime*>(host::state.runtime); }

inline int wave_lane() {
  return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % WAVE;
}

inline const RaMeeting& meet(u64 lanes, int line, u32 word) {
  const host::Dim3 self = threadIdx;
  const RaMeeting* meeting = runtime().meet(word, lanes, line);
  threadIdx = self;
  return *meeting;
}

inline u32 read_lane(u64 lanes, int line, u32 word, int lane) { return meet(lanes, line, word).words[lane % WAVE]; }
inline void join_lanes(u64 lanes) { meet(lanes, 0, 0); }

inline u64 wave_votes(u64 lanes, int line, bool vote) {
  const RaMeeting& meeting = meet(lanes, line, vote);
  u64 votes = 0;
  for (int lane = 0; lane < WAVE; ++lane) votes |= u64(meeting.words[lane] != 0) << lane;
  return votes;
}

template <int SCOPE, class Bits> inline Bits swap_if(Bits* at, Bits old, Bits value) {
  __atomic_compare_exchange_n(at, &old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  return old;
}

inline f16 round_to_f16(f32 x) { return cast<f16>(x); }

// Every `extern __shared__` array refers to this. A guard follows the bytes that a launch asks for.
constexpr u32 GUARD_BYTES = 256;
constexpr u8 GUARD = 0xa5;
alignas(64) RA_PER_BLOCK u8 dynamic_shared[RA_DYNAMIC_SHARED ? RA_SHARED_BYTES + GUARD_BYTES : 1];

// While it lives, the sanitizer refuses all of dynamic_shared past `used` bytes.
struct SharedLimit {
#if RA_SANITIZE && RA_DYNAMIC_SHARED
  SharedLimit(u32 used) { __asan_poison_memory_region(dynamic_shared + used, sizeof(dynamic_shared) - used); }
  ~SharedLimit() { __asan_unpoison_memory_region(dynamic_shared, sizeof(dynamic_shared)); }
#else
  SharedLimit(u32) {}
#endif
};

template <class T> inline T next_argument(const char* bytes, u64& end) {
  end = (end + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
  alignas(T) char copy[sizeof(T)];
  __builtin_memcpy(copy, bytes + end - sizeof(T), sizeof(T));
  return *reinterpret_cast<T*>(copy);
}

template <auto KERNEL> struct Entry;
template <class... Params, void (*KERNEL)(Params...)> struct Entry<KERNEL> {
  static bool one_by_one() { return RA_COOPERATIVE || host::state.runtime->is_shuffled(); }

  // One thread, or else all of the block's in turn.
  struct Run {
    Run(u32 thread, Params... arguments) {
      const host::Dim3 size = blockDim;
      if (one_by_one()) {
        threadIdx = {thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
        KERNEL(arguments...);
        return;
      }
      for (u32 z = 0; z < size.z; ++z)
        for (u32 y = 0; y < size.y; ++y)
          for (u32 x = 0; x < size.x; ++x) threadIdx = {x, y, z}, KERNEL(arguments...);
    }
  };

  static void body(const char* arguments, unsigned thread) {
    u64 end = 0;
    Run{thread, next_argument<Params>(arguments, end)...};  // braces evaluate left to right
  }

  static const char* run(const RaRawLaunch& launch, const char* arguments, u64 first, u64 last) {
    host::state.runtime = &launch.runtime->common;
    blockDim = {launch.block[0], launch.block[1], launch.block[2]};
    gridDim = {launch.grid[0], launch.grid[1], launch.grid[2]};
    const u32 threads = one_by_one() ? blockDim.x * blockDim.y * blockDim.z : 1;
    u8* const guard = dynamic_shared + launch.shared_bytes;
    if (RA_DYNAMIC_SHARED) __builtin_memset(guard, GUARD, GUARD_BYTES);
    const u64 blocks = u64(gridDim.x) * gridDim.y * gridDim.z;
    for (u64 turn = first; turn < last; ++turn) {
      const u64 block = launch.runtime->common.block_at(turn, blocks);
      const SharedLimit limit(launch.shared_bytes);
      const u64 row = block / gridDim.x;
      blockIdx = {u32(block % gridDim.x), u32(row % gridDim.y), u32(row / gridDim.y)};
      // NaN or -1, where a GPU has leftovers.
      if (RA_DYNAMIC_SHARED) __builtin_memset(dynamic_shared, 0xff, launch.shared_bytes);
      const auto run_block = launch.runtime->common.run_block;
      if (const char* failure = run_block(body, arguments, threads, WAVE, RA_COOPERATIVE, block))
        return failure;
    }
    for (u32 byte = 0; RA_DYNAMIC_SHARED && byte < GUARD_BYTES; ++byte)
      if (guard[byte] != GUARD) return "it wrote past its dynamic shared memory; pass a larger shared_mem";
    return nullptr;
  }
};
}  // namespace ra::cuda

// Exports ra_entry_<number>, which runs blocks [first, last) and returns null or what went wrong.
#define RA_RAW_ENTRY(number, ...)                                                       \
  extern "C" __attribute__((visibility("default"))) const char* ra_entry_##number(      \
      const RaRawLaunch* ra_launch, const char* ra_bytes, ra::u64 ra_first, ra::u64 ra_last) { \
    return ra::cuda::run_grid<&__VA_ARGS__>(ra_launch, ra_bytes, ra_first, ra_last);    \
  }

namespace ra::cuda {
template <auto KERNEL> const char* run_grid(const RaRawLaunch* launch, const char* bytes, u64 first, u64 last) {
  return Entry<KERNEL>::run(*launch, bytes, first, last);
}
}  // namespace ra::cuda
