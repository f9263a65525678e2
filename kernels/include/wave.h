// Passing values between threads. Every lane of the wave must make these calls together.

#if RA_VENDOR_NVIDIA
#include "target/nvidia_lanes.h"
#else
#include "target/amd_lanes.h"
#endif

namespace ra {
RA_DEVICE int lane_index() { return threadIdx.x % WAVE; }
RA_DEVICE int wave_index() { return threadIdx.x / WAVE; }

// Applies `move` to each 32-bit word of a value of any type.
template <class T, class Move> RA_DEVICE T move_words(T value, Move move) {
  if constexpr (sizeof(T) < 4) {
    using Bits = Choose<sizeof(T) == 1, u8, u16>;
    return bit_cast<T>(Bits(move(bit_cast<Bits>(value))));
  } else {
    auto words = bit_cast<Pack<u32, sizeof(T) / 4>>(value);
    RA_UNROLL for (u32& word : words.at) word = move(word);
    return bit_cast<T>(words);
  }
}

template <class T> RA_DEVICE T shuffle(T value, int lane) {
  return move_words(value, [=](u32 word) { return shuffle_word(word, lane); });
}

// `mask` is one bit.
template <class T> RA_DEVICE T shuffle_xor(T value, int mask) {
  return move_words(value, [=](u32 word) { return shuffle_word_xor(word, mask); });
}

// The value of the lane `distance` above. Only for the lanes at multiples of 2 * distance.
template <class T> RA_DEVICE T from_above(T value, int distance) {
  return move_words(value, [=](u32 word) { return word_from_above(word, distance); });
}

// The value of the first of each `lanes` adjacent lanes, a power of two.
template <class T> RA_DEVICE T from_first(T value, int lanes) {
  return move_words(value, [=](u32 word) { return word_of_first(word, lanes); });
}

// For merging groups of `distance` lanes in pairs, where all of a group's lanes hold one value: the
// other group's. Only the upper group of a pair is sure to get it. The steps must double from 1,
// and end with `from_merged`, which gives every one of the `lanes` lanes the outcome.
template <class T> RA_DEVICE T from_sibling(T value, int distance) {
  return move_words(value, [=](u32 word) { return word_of_sibling(word, distance); });
}
template <class T> RA_DEVICE T from_merged(T value, int lanes) {
  return move_words(value, [=](u32 word) { return word_of_merged(word, lanes); });
}

// Merges, in a fixed order, the states of threads whose indices differ only in the bits from `low`
// up to but not including `high` (powers of two). The thread with those bits clear gets the result.
// The whole block must call it.
template <int THREADS, class State, class Merge>
RA_DEVICE State reduce_threads(State state, int low, int high, Merge merge) {
  if constexpr (THREADS > 1) {
    static_assert(THREADS % WAVE == 0, "a block is made of whole waves");
    RA_FOR_DISTANCES(distance, low, lesser(high, WAVE)) {
      if (FIXED_LANE_PATTERNS && low == 1) state = merge(state, from_above(state, distance));
      else state = merge(state, shuffle_xor(state, distance));
    }
    const int step = greater(low, WAVE);
    if (high > step) {
      __shared__ State states[THREADS];
      states[threadIdx.x] = state;
      __syncthreads();
      if (int(threadIdx.x & (high - 1)) < low) {
        RA_NO_UNROLL for (int distance = step; distance < high; distance += step)
          state = merge(state, states[threadIdx.x + distance]);
      }
      __syncthreads();
    }
  }
  return state;
}
}  // namespace ra
