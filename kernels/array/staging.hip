// staging: copies several runs of bytes, or stores single words, in one launch.
// Work:  blockIdx.y is the run, which comes in the kernel's arguments. Its two ends lie equally far
//        from a multiple of 16 bytes, so all but its first and last few bytes move 16 at a time.
// Limit: the launch itself, since the runs are short.

#if RA_VENDOR_AMD && !RA_HOST
#include "target/amd_arguments.h"
#endif

namespace ra {
struct StagedRun {
  u8* to;
  const u8* from;
  // The number of bytes. If `from` is null, the word to store.
  u64 word;
};

#if RA_INDEXED_ARGUMENTS
RA_DEVICE StagedRun run_in_arguments(u32 slot) {
  return {const_cast<u8*>(pointer_argument_at<u8>(3 * slot)), pointer_argument_at<u8>(3 * slot + 1),
          argument_at(3 * slot + 2)};
}
#endif

template <int THREADS> RA_DEVICE void copy_run(const StagedRun& run) {
  if (!run.from) {
    for_each<THREADS>(1, [&](i32) { *reinterpret_cast<u64*>(run.to) = run.word; });
    return;
  }
  const i32 size = run.word, head = lesser<i32>(size, -reinterpret_cast<u64>(run.to) & 15);
  const i32 items = (size - head) / 16;
  auto* to = reinterpret_cast<Words<16>*>(run.to + head);
  const auto* from = reinterpret_cast<const Words<16>*>(run.from + head);
  for_each<THREADS>(items, [&](i32 item) { to[item] = from[item]; });
  for_each<THREADS>(size - 16 * items, [&](i32 loose) {
    const i32 at = loose < head ? loose : loose + 16 * items;
    run.to[at] = run.from[at];
  });
}
}  // namespace ra
