// The part of HIP that kernels use, for the host's C++ compiler. With it, the cpu device compiles
// the same headers that hiprtc does, AMD's branch included.

#include "../host/abi.h"

#define __device__
#define __global__
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#if RA_SANITIZE
#define __forceinline__ inline
// Thread-local variables get no red zones, so a sanitized process runs one block at a time.
#define RA_PER_BLOCK static
// The sanitizer is loaded too late to intercept these.
extern "C" void* memcpy(void*, const void*, __SIZE_TYPE__) noexcept asm("__asan_memcpy");
extern "C" void* memmove(void*, const void*, __SIZE_TYPE__) noexcept asm("__asan_memmove");
extern "C" void* memset(void*, int, __SIZE_TYPE__) noexcept asm("__asan_memset");
#else
#define __forceinline__ inline __attribute__((always_inline))
// One operating-system thread runs one block at a time.
#define RA_PER_BLOCK static thread_local
#endif
#define __shared__ RA_PER_BLOCK
#define RA_UNROLL
#define RA_NO_UNROLL

namespace ra::host {
struct Dim3 { u32 x, y, z; };
struct State {
  Dim3 thread, block, block_size, grid;
  const RaHostRuntime* runtime;
};
static thread_local State state;

// Every lane of the wave posts a value; afterwards each can read any lane's.
template <class T> struct Posted {
  static_assert(sizeof(T) <= RA_HOST_SLOT_BYTES, "too large to pass between lanes");
  const unsigned char* slots;
  const T& operator[](int lane) const {
    return *reinterpret_cast<const T*>(slots + lane * RA_HOST_SLOT_BYTES);
  }
};

template <class T> inline Posted<T> post(const T& value) {
  const Dim3 self = state.thread;
  const unsigned char* slots = state.runtime->exchange(&value, sizeof(T));
  state.thread = self;
  return {slots};
}

inline int lane() { return state.thread.x % WAVE; }
}  // namespace ra::host

#define threadIdx (ra::host::state.thread)
#define blockIdx (ra::host::state.block)
#define blockDim (ra::host::state.block_size)
#define gridDim (ra::host::state.grid)

// Fails the launch where a GPU would fault or give garbage. Checked on emulated targets only.
#define RA_ASSERT(condition, message) \
  if (!RA_SERIAL && !(condition)) ra::host::state.runtime->fail(message)

inline void __syncthreads() {
  const ra::host::Dim3 self = threadIdx;
  ra::host::state.runtime->barrier();
  threadIdx = self;
}

inline int __shfl(int value, int lane) { return ra::host::post(value)[lane & (ra::WAVE - 1)]; }
inline int __shfl_xor(int value, int mask) { return __shfl(value, ra::host::lane() ^ mask); }

inline ra::u64 __ballot(int predicate) {
  const auto votes = ra::host::post(predicate);
  ra::u64 mask = 0;
  for (int lane = 0; lane < ra::WAVE; ++lane) mask |= ra::u64(votes[lane] != 0) << lane;
  return mask;
}

inline float __builtin_amdgcn_rcpf(float x) { return 1.0f / x; }

#define RA_HOST_MATH_1(name) extern "C" float name##f(float) noexcept; \
                             extern "C" double name(double) noexcept;
#define RA_HOST_MATH_2(name) extern "C" float name##f(float, float) noexcept; \
                             extern "C" double name(double, double) noexcept;

namespace ra::host {
// Reads a kernel's arguments by the C++ compiler's own alignment rules, not by the packer's.
struct ArgumentReader {
  const char* bytes;
  u64 end;
  template <class T> T next() {
    end = (end + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
    T value;
    __builtin_memcpy(&value, bytes + end - sizeof(T), sizeof(T));
    return value;
  }
};

template <class... Params> constexpr u64 packed_size() {
  u64 end = 0;
  ((end = (end + alignof(Params) - 1) / alignof(Params) * alignof(Params) + sizeof(Params)), ...);
  return end;
}

template <auto KERNEL> struct Entry;
template <class... Params, void (*KERNEL)(Params...)> struct Entry<KERNEL> {
  // A braced list is evaluated left to right; a call's arguments are not.
  struct Call { Call(Params... arguments) { KERNEL(arguments...); } };

  static void run_thread(const char* arguments, unsigned thread) {
    state.thread = {thread, 0, 0};
    ArgumentReader reader{arguments, 0};
    Call{reader.next<Params>()...};
  }

  static const char* run(const RaHostLaunch& launch, bool cooperative, const char* arguments,
                         u64 first, u64 last) {
    if (launch.argument_bytes != packed_size<Params...>())
      return "the packed arguments are not the size of the kernel's parameters";
    state.runtime = launch.runtime;
    state.block_size = {launch.threads, 1, 1};
    state.grid = {launch.grid[0], launch.grid[1], launch.grid[2]};
    const u64 blocks = u64(launch.grid[0]) * launch.grid[1] * launch.grid[2];
    for (u64 turn = first; turn < last; ++turn) {
      const u64 block = launch.runtime->block_at(turn, blocks);
      const u64 row = block / launch.grid[0];
      state.block = {u32(block % launch.grid[0]), u32(row % launch.grid[1]),
                     u32(row / launch.grid[1])};
      const char* failure = launch.runtime->run_block(run_thread, arguments, launch.threads, WAVE,
                                                      cooperative, block);
      if (failure) return failure;
    }
    return nullptr;
  }
};
}  // namespace ra::host

// Exports <kernel>_host, which runs blocks [first, last) and returns null or what went wrong.
#define RA_HOST_ENTRY(kernel, cooperative)                                                   \
  extern "C" __attribute__((visibility("default"))) const char* kernel##_host(               \
      const RaHostLaunch* launch, const char* arguments, ra::u64 first, ra::u64 last) {      \
    return ra::host::Entry<kernel>::run(*launch, cooperative, arguments, first, last);       \
  }
