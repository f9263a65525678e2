// NVIDIA's instructions on two halves in a word, under the names of target/amd_pairs.h.

namespace ra {
// The matrix instructions keep subnormal halves, so no pair needs scaling.
constexpr bool FLUSHES_SUBNORMALS = false;
template <class T> __device__ u32 scale_pair(u32 pair, f32 factor);

template <class T> constexpr bool SUBTRACTS_PAIRS = true;

// A value that all lanes share, which the compiler may then keep once for the wave.
RA_DEVICE int uniform(int value) { return shuffle(value, 0); }

// The same address in global memory. The compiler would add its parts up again at each use.
template <class T> RA_DEVICE const T* summed(const T* address) {
  u64 global = __cvta_generic_to_global(address);
  asm("" : "+l"(global));
  return static_cast<const T*>(__cvta_global_to_generic(global));
}

// Given two constants, the compiler would use two instructions.
RA_DEVICE u32 masked_xor(u32 word, u32 mask, u32 flips) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(mask), "r"(flips));
  return word;
}

// As __byte_perm, without the mask that it puts on `choices`.
RA_DEVICE u32 pick_by_nibbles(u32 low, u32 high, u32 choices) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(choices));
  return low;
}

RA_DEVICE u32 bf16_pair(f32 first, f32 second) {
  return pick_by_nibbles(bit_cast<u32>(first), bit_cast<u32>(second), 0x7632);
}

template <class T> RA_DEVICE u32 subtract_pairs(u32 a, u32 b) {
  if constexpr (is_same<T, f16>) asm("sub.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  else asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(a) : "r"(b), "r"(0xbf80bf80));
  return a;
}

template <class T> RA_DEVICE Pack<u32, 4> float4_pairs(u32 word) {
  // Each half of the word then holds two whole pairs.
  word = pick_by_nibbles(word, 0, 0x3120);
  Pack<u32, 4> pairs;
  RA_UNROLL for (int h = 0; h < 2; ++h) {
    const u32 sizes = (word & 0x77777777) >> 16 * h;
    const auto bytes = [&](int which) {
      return pick_by_nibbles(float4_bytes<T>(which, 0), float4_bytes<T>(which, 4), sizes);
    };
    const u32 signs = pick_by_nibbles(word << 4, word, h ? 0x7362 : 0x5140);
    const u32 high = masked_xor(signs, 0x80808080, bytes(1)), low = is_same<T, f16> ? 0 : bytes(0);
    pairs[2 * h] = pick_by_nibbles(low, high, 0x6240);
    pairs[2 * h + 1] = pick_by_nibbles(low, high, 0x7351);
  }
  return pairs;
}

// Picking bytes alone would keep the logic unit busier than memory, so shuffles take every
// fourth word, by the `number` that the caller gives it.
template <class T> class PairTable {
  SplitTable<T> table;
  u32 own;

 public:
  RA_DEVICE explicit PairTable(const f32* entries)
      : table(entries), own(cast<T>(entries[lane_index() % 16]).bits) {}

  RA_DEVICE Pack<u32, 4> look_up(u32 word, int number) const {
    Pack<u32, 4> pairs;
    if (number % 4 == 0) {
      RA_UNROLL for (int p = 0; p < 4; ++p)
        pairs[p] = of_lane(word >> 4 * p) + of_lane(word >> (16 + 4 * p)) * 0x10000;
      return pairs;
    }
    // Each half of the word then holds two whole pairs.
    word = pick_by_nibbles(word, 0, 0x3120);
    const u32 within = word & 0x77777777, halves = masked_xor(word >> 1, 0x44444444, 0x32103210);
    RA_UNROLL for (int h = 0; h < 2; ++h) {
      const auto bytes = [&](const Pack<u32, 4>& of) {
        return pick_by_nibbles(pick_by_nibbles(of[0], of[1], within >> 16 * h),
                               pick_by_nibbles(of[2], of[3], within >> 16 * h), halves >> 16 * h);
      };
      pairs[2 * h] = pick_by_nibbles(bytes(table.low), bytes(table.high), 0x6240);
      pairs[2 * h + 1] = pick_by_nibbles(bytes(table.low), bytes(table.high), 0x7351);
    }
    return pairs;
  }

 private:
  // The instruction reads five bits of `lane`, and the table repeats after 16.
  RA_DEVICE u32 of_lane(u32 lane) const { return shuffle_word(own, lane); }
};

// The pair for each byte of codes, once in every bank. It is ready after the next barrier.
template <class T> class SharedTable {
  u32 own;

 public:
  RA_DEVICE explicit SharedTable(const f32* entries) {
    __shared__ alignas(16) u32 pairs[256 * WAVE];
    const u32 entry = cast<T>(entries[lane_index() % 16]).bits;
    for (u32 at = 4 * threadIdx.x; at < 256 * WAVE; at += 4 * blockDim.x) {
      const u32 pair = shuffle_word(entry, at / WAVE) | shuffle_word(entry, at / WAVE / 16) << 16;
      store_vector(pairs + at, splat<4>(pair));
    }
    own = __cvta_generic_to_shared(pairs + lane_index());
  }

  RA_DEVICE Pack<u32, 4> look_up(u32 word, int) const {
    Pack<u32, 4> pairs;
    RA_UNROLL for (int p = 0; p < 4; ++p) {
      const u32 address = __dp4a(word, u32(4 * WAVE) << 8 * p, own);
      pairs[p] = *static_cast<const u32*>(__cvta_shared_to_generic(address));
    }
    return pairs;
  }

  // A word's bytes hold the codes 0 and 2, 4 and 6, 1 and 3, and 5 and 7.
  static RA_DEVICE Pack<u32, 4> in_order(const Pack<u32, 4>& run) {
    Pack<u32, 4> moved;
    RA_UNROLL for (int p = 0; p < 4; ++p)
      moved[p] = pick_by_nibbles(run[p % 2 * 2], run[p % 2 * 2 + 1], p < 2 ? 0x5410 : 0x7632);
    return moved;
  }
};
}  // namespace ra
