// Moving words between AMD's lanes. The cpu device compiles this file too, over host_lanes.h.
//
// A shuffle is ds_bpermute, a round trip through the shared memory's crossbar. A DPP move costs one
// vector instruction, or none where it merges with the next, but it has fixed patterns, most of
// them within a row of 16 lanes. So each function asks for no more than its callers need.
// Distances and counts of lanes are powers of two, and should be constants once loops are unrolled.

#if RA_HOST
#include "target/host_lanes.h"
// The host's loops stay rolled, so every call would hold every pattern.
#define RA_LANE_MOVE inline __noinline__
#else
#define RA_LANE_MOVE RA_DEVICE
#endif

// A loop over the powers of two in [low, high), where high <= WAVE. Each is a constant in its turn.
#define RA_FOR_DISTANCES(distance, low, high)                      \
  RA_UNROLL for (int distance = 1; distance < WAVE; distance *= 2) \
    if (distance >= (low) && distance < (high))

namespace ra {
// Whether some moves cost less than a shuffle.
constexpr bool FIXED_LANE_PATTERNS = true;

namespace dpp {
// Where lane n reads from.
constexpr int in_quad(int a, int b, int c, int d) { return a | b << 2 | c << 4 | d << 6; }
constexpr int above_in_row(int distance) { return 0x100 + distance; }
constexpr int below_in_row(int distance) { return 0x110 + distance; }
constexpr int ROW_TURNED_HALFWAY = 0x128, ROW_MIRRORED = 0x140, HALF_ROW_MIRRORED = 0x141;
// Only in waves of 64.
constexpr int NEXT_IN_WAVE = 0x130, END_OF_ROW_BELOW = 0x142, END_OF_LOWER_HALF = 0x143;
// Only in waves of 32.
constexpr int START_OF_ROW = 0x150;
constexpr int xor_in_row(int mask) { return 0x160 + mask; }

// A lane whose source does not exist gets nothing of use.
template <int PATTERN> RA_DEVICE u32 move(u32 word) {
  return __builtin_amdgcn_update_dpp(0u, word, PATTERN, 0xf, 0xf, true);
}

// Of each row's four quads, those outside the mask QUADS keep their words.
template <int PATTERN, int QUADS> RA_DEVICE u32 move_some(u32 word) {
  return __builtin_amdgcn_update_dpp(word, word, PATTERN, 0xf, QUADS, false);
}
}  // namespace dpp

// The plain shuffle, not the _sync form, whose mask rules changed in ROCm 7.
RA_DEVICE u32 shuffle_word(u32 word, int lane) { return __shfl(int(word), lane); }

// Tells the compiler that all lanes hold this value, so that a branch on it needs no mask.
RA_DEVICE int known_alike(int value) {
#if RA_HOST
  return value;
#else
  return __builtin_amdgcn_readfirstlane(value);
#endif
}

// From the lane whose index differs in the one bit `mask`.
RA_LANE_MOVE u32 shuffle_word_xor(u32 word, int mask) {
  using namespace dpp;
  if (mask == 1) return move<in_quad(1, 0, 3, 2)>(word);
  if (mask == 2) return move<in_quad(2, 3, 0, 1)>(word);
  if (mask == 8) return move<ROW_TURNED_HALFWAY>(word);
#if RA_WAVE == 32
  if (mask == 4) return move<xor_in_row(4)>(word);
  if (mask == 16) return __builtin_amdgcn_permlanex16(word, word, 0x76543210, 0xfedcba98, true, false);
#else
  if (mask == 4) return move<in_quad(3, 2, 1, 0)>(move<HALF_ROW_MIRRORED>(word));
#if RA_HAS_ROW_SWAPS
  // A swap of a word with itself gives every lane the lower partner's word, and the upper one's.
  if (mask == 16 || mask == 32) {
    const auto both = mask == 16 ? __builtin_amdgcn_permlane16_swap(word, word, false, false)
                                 : __builtin_amdgcn_permlane32_swap(word, word, false, false);
    return threadIdx.x & mask ? both[0] : both[1];
  }
#else
  // No DPP pattern trades whole rows. A swizzle at least needs no address.
  if (mask == 16) return __builtin_amdgcn_ds_swizzle(word, 16 << 10 | 0x1f);
#endif
#endif
  return __shfl_xor(int(word), mask);
}

// From the lane `distance` above. Only for the lanes at multiples of 2 * distance.
RA_LANE_MOVE u32 word_from_above(u32 word, int distance) {
  using namespace dpp;
#if RA_WAVE == 64
  if (distance == 4) return move<above_in_row(4)>(word);
  if (distance == 16) return move<ROW_MIRRORED>(move<NEXT_IN_WAVE>(word));
  if (distance == 32) return __builtin_amdgcn_readlane(word, 32);
#endif
  return shuffle_word_xor(word, distance);
}

// From the first of each `lanes` adjacent lanes.
RA_LANE_MOVE u32 word_of_first(u32 word, int lanes) {
  using namespace dpp;
  if (lanes == 1) return word;
  if (lanes == 2) return move<in_quad(0, 0, 2, 2)>(word);
  if (lanes == WAVE) return __builtin_amdgcn_readlane(word, 0);
#if RA_WAVE == 32
  if (lanes == 16) return move<START_OF_ROW>(word);
#else
  if (lanes == 32) {
    const u32 lower = __builtin_amdgcn_readlane(word, 0), upper = __builtin_amdgcn_readlane(word, 32);
    return threadIdx.x & 32 ? upper : lower;
  }
#endif
  word = move<in_quad(0, 0, 0, 0)>(word);
  if (lanes >= 8) word = move_some<below_in_row(4), 0b1010>(word);
  if (lanes >= 16) word = move_some<below_in_row(8), 0b1100>(word);
  return word;
}

// For merging groups of `distance` lanes in pairs, where all of a group's lanes hold one word: the
// other group's word. In a wave of 64, words pass between rows only upwards, from a group's last
// lane. The lower group then gets nothing of use, until `word_of_merged` tells it the outcome.
RA_LANE_MOVE u32 word_of_sibling(u32 word, int distance) {
#if RA_WAVE == 64
  using namespace dpp;
  if (distance == 4) return move<HALF_ROW_MIRRORED>(word);
  if (distance == 16) return move<END_OF_ROW_BELOW>(word);
  if (distance == 32) return move<END_OF_LOWER_HALF>(word);
#endif
  return shuffle_word_xor(word, distance);
}

// Ends such a merging, once the groups have `lanes` lanes.
RA_DEVICE u32 word_of_merged(u32 word, int lanes) {
#if RA_WAVE == 64
  if (lanes >= 32) {
    const u32 lower = __builtin_amdgcn_readlane(word, 31), upper = __builtin_amdgcn_readlane(word, 63);
    return threadIdx.x % WAVE < 32 && lanes == 32 ? lower : upper;
  }
#endif
  return word;
}
}  // namespace ra
