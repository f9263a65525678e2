// Moving words between NVIDIA's lanes, under the names of target/amd_lanes.h. All are shuffles.

#define RA_FOR_DISTANCES(distance, low, high) \
  for (int distance = low; distance < high; distance *= 2)

namespace ra {
constexpr bool FIXED_LANE_PATTERNS = false;

RA_DEVICE u32 shuffle_word(u32 word, int lane) { return __shfl_sync(~0u, word, lane); }
RA_DEVICE int known_alike(int value) { return value; }
RA_DEVICE u32 shuffle_word_xor(u32 word, int mask) { return __shfl_xor_sync(~0u, word, mask); }
RA_DEVICE u32 word_from_above(u32 word, int distance) { return shuffle_word_xor(word, distance); }
RA_DEVICE u32 word_of_first(u32 word, int lanes) {
  return shuffle_word(word, int(threadIdx.x % WAVE) & -lanes);
}
RA_DEVICE u32 word_of_sibling(u32 word, int distance) { return shuffle_word_xor(word, distance); }
RA_DEVICE u32 word_of_merged(u32 word, int) { return word; }
}  // namespace ra
