// One stable pass of a radix sort over the items that a block holds in registers.

#include "prefix.h"
#include "target/barrier.h"

namespace ra {
constexpr int DIGIT_BITS = 8, RADIX = 1 << DIGIT_BITS;

// Each tile has a block, in a grid of two axes. Given a loop over tiles, compilers keep so much in
// registers that AMD's code spills and NVIDIA's fits half as many blocks.
RA_DEVICE i64 block_number() { return i64(blockIdx.y) * gridDim.x + blockIdx.x; }

// It orders shared memory alone.
template <int THREADS> RA_DEVICE void sync_block() {
  if constexpr (THREADS > WAVE) sync_shared();
  else if constexpr (THREADS > 1) sync_wave();
}

// The sum of `value` over the threads before this one. The whole block must call it.
template <int THREADS, class T> RA_DEVICE T sum_before(T value) {
  if constexpr (THREADS == 1) {
    return 0;
  } else {
    const auto plus = [](T a, T b) { return a + b; };
    const auto lanes = prefix_of_lanes(value, T(0), WAVE, plus);
    return lanes.before + prefix_of_waves<THREADS>(lanes.total, T(0), THREADS / WAVE, plus).before;
  }
}

// A thread holds up to ITEMS items, of which the first `rounds` are in use. Each wave has a
// contiguous part of the tile and deals it out to its lanes, one item to each in a round.
// It lives in shared memory.
template <class Item, int THREADS, int ITEMS> struct RadixTile {
  static constexpr int SIZE = THREADS * ITEMS;
  static constexpr int LANES = THREADS == 1 ? 1 : WAVE, WAVES = THREADS / LANES;
  // The adjacent digits whose counts one thread looks after.
  static constexpr int OWNED = RADIX / THREADS;
  static_assert(THREADS % LANES == 0 && RADIX % THREADS == 0, "whole waves share the digits evenly");

  Item sorted[SIZE];
  // How many of each digit a wave has, and later where its next one goes.
  alignas(16) u32 counts[WAVES][RADIX];

  static RA_DEVICE u32 thread() { return THREADS == 1 ? 0 : threadIdx.x % THREADS; }
  static RA_DEVICE int place(int round, int rounds = ITEMS) {
    return thread() / LANES * rounds * LANES + thread() % LANES + round * LANES;
  }

  // Fills `sorted`, and calls found(k, start) with the first place of this thread's k-th digit.
  // Both come after a barrier, so other threads may still be reading the last results.
  template <class DigitOf, class Found>
  RA_DEVICE void sort(const Item (&items)[ITEMS], int rounds, DigitOf digit_of, Found found) {
    u32* own = counts[thread() / LANES];
    RA_UNROLL for (int digit = 0; digit < RADIX; digit += 4 * LANES)
      store_vector(own + digit + thread() % LANES * 4, splat<4>(0u));
    sync_block<LANES>();
    // Unrolled loops that skip rounds keep the arrays in registers; `break` would index them.
    const int held = THREADS == 1 ? rounds : ITEMS;
    u32 digits[ITEMS];
    RA_UNROLL for (int round = 0; round < held; ++round) {
      if (round >= rounds) continue;
      digits[round] = digit_of(items[round]);
      increment_shared(own[digits[round]]);
    }
    sync_block<THREADS>();
    turn_counts_into_places(found);
    sync_block<THREADS>();
    RA_UNROLL for (int round = 0; round < held; ++round) {
      if (round >= rounds) continue;
      sorted[take_place(own[digits[round]], digits[round])] = items[round];
    }
    sync_block<THREADS>();
  }

 private:
  // The lanes that share a digit take its next places in their own order.
  static RA_DEVICE u32 take_place(u32& next, u32 digit) {
    if constexpr (LANES == 1) {
      return next++;
    } else {
      const LaneMask alike = lanes_alike(digit), self = LaneMask(1) << lane_index();
      const u32 place = next + count_lanes(alike & (self - 1));
      sync_wave();
      if (!(alike & ~(self | (self - 1)))) next = place + 1;
      sync_wave();
      return place;
    }
  }

  template <class Found> RA_DEVICE void turn_counts_into_places(Found found) {
    constexpr int RUN = OWNED < 4 ? OWNED : 4, RUNS = OWNED / RUN;
    const int first = thread() * OWNED;
    Pack<u32, RUN> held[WAVES][RUNS];
    u32 total = 0;
    RA_UNROLL for (int wave = 0; wave < WAVES; ++wave) {
      RA_UNROLL for (int run = 0; run < RUNS; ++run) {
        held[wave][run] = load_vector<RUN>(&counts[wave][first + run * RUN]);
        RA_UNROLL for (u32 count : held[wave][run].at) total += count;
      }
    }
    u32 next = sum_before<THREADS>(total);
    RA_UNROLL for (int k = 0; k < OWNED; ++k) {
      found(k, next);
      RA_UNROLL for (int wave = 0; wave < WAVES; ++wave) {
        u32& entry = held[wave][k / RUN][k % RUN];
        const u32 count = entry;
        entry = next;
        next += count;
      }
    }
    RA_UNROLL for (int wave = 0; wave < WAVES; ++wave)
      RA_UNROLL for (int run = 0; run < RUNS; ++run)
        store_vector(&counts[wave][first + run * RUN], held[wave][run]);
  }
};
}  // namespace ra
