// AMD's instructions on two halves in a word, which turn codes into the operands of tiles.

namespace ra {
// Whether one instruction subtracts a pair.
template <class T> constexpr bool SUBTRACTS_PAIRS = is_same<T, f16>;

// Whether the matrix instructions take a subnormal half for zero. gfx908's are assumed to.
#if RA_MATRIX_CDNA1 || RA_MATRIX_CDNA2
constexpr bool FLUSHES_SUBNORMALS = true;
#else
constexpr bool FLUSHES_SUBNORMALS = false;
#endif

// A value that all lanes share, which the compiler may then keep in a scalar register.
RA_DEVICE int uniform(int value) {
#if RA_HOST
  return value;
#else
  return __builtin_amdgcn_readfirstlane(value);
#endif
}

// AMD's loads add a lane's part of an address themselves.
template <class T> RA_DEVICE const T* summed(const T* address) { return address; }

RA_DEVICE u32 masked_xor(u32 word, u32 mask, u32 flips) { return (word & mask) ^ flips; }

// Each byte of `choices` picks a byte of `low` (0 to 3) or of `high` (4 to 7).
RA_DEVICE u32 pick_bytes(u32 low, u32 high, u32 choices) {
#if RA_HOST
  u32 picked = 0;
  for (int bit = 0; bit < 32; bit += 8) {
    RA_ASSERT(u8(choices >> bit) < 8, "the cpu device's v_perm only picks bytes");
    picked |= u32(u8((u64(high) << 32 | low) >> 8 * u8(choices >> bit))) << bit;
  }
  return picked;
#else
  return __builtin_amdgcn_perm(high, low, choices);
#endif
}

// Two numbers that bfloat16 holds exactly.
RA_DEVICE u32 bf16_pair(f32 first, f32 second) {
  return pick_bytes(bit_cast<u32>(first), bit_cast<u32>(second), 0x07060302);
}

// The differences must be exact.
template <class T> RA_DEVICE u32 subtract_pairs(u32 a, u32 b) {
  const auto x = bit_cast<Pack<T, 2>>(a), y = bit_cast<Pack<T, 2>>(b);
  const f32 first = widen(x[0]) - widen(y[0]), second = widen(x[1]) - widen(y[1]);
  if constexpr (is_same<T, bf16>) return bf16_pair(first, second);
#if RA_HOST
  return bit_cast<u32>(Pack<T, 2>{{cast<T>(first), cast<T>(second)}});
#else
  return bit_cast<u32>(bit_cast<Native<f16, 2>>(a) - bit_cast<Native<f16, 2>>(b));
#endif
}

// The products must be exact.
template <class T> RA_DEVICE u32 scale_pair(u32 pair, f32 factor) {
  static_assert(is_same<T, f16>, "only float16 has an instruction for pairs");
#if RA_HOST
  const auto x = bit_cast<Pack<T, 2>>(pair);
  return bit_cast<u32>(Pack<T, 2>{{cast<T>(widen(x[0]) * factor), cast<T>(widen(x[1]) * factor)}});
#else
  return bit_cast<u32>(bit_cast<Native<T, 2>>(pair) * _Float16(factor));
#endif
}

// The four pairs that a word of float4 codes stands for. As float16 their low bytes are zero.
template <class T> RA_DEVICE Pack<u32, 4> float4_pairs(u32 word) {
  Pack<u32, 4> pairs;
  RA_UNROLL for (int p = 0; p < 2; ++p) {
    const u32 sizes = word >> 4 * p & 0x07070707;
    const auto bytes = [&](int which) {
      return pick_bytes(float4_bytes<T>(which, 0), float4_bytes<T>(which, 4), sizes);
    };
    const u32 high = (word << (4 - 4 * p) & 0x80808080) | bytes(1);
    const u32 low = is_same<T, f16> ? 0 : bytes(0);
    pairs[p] = pick_bytes(low, high, 0x06020400);
    pairs[p + 2] = pick_bytes(low, high, 0x07030501);
  }
  return pairs;
}

// 16 halves in registers.
template <class T> class PairTable {
  SplitTable<T> table;

 public:
  RA_DEVICE explicit PairTable(const f32* entries) : table(entries) {}

  // The four pairs that a word of 4-bit codes stands for.
  RA_DEVICE Pack<u32, 4> look_up(u32 word, int) const {
    Pack<u32, 4> pairs;
    RA_UNROLL for (int p = 0; p < 2; ++p) {
      const u32 within = word >> 4 * p & 0x07070707;
      const u32 halves = masked_xor(word >> (4 * p + 1), 0x04040404, 0x03020100);
      const auto bytes = [&](const Pack<u32, 4>& of) {
        return pick_bytes(pick_bytes(of[0], of[1], within), pick_bytes(of[2], of[3], within),
                          halves);
      };
      pairs[p] = pick_bytes(bytes(table.low), bytes(table.high), 0x06020400);
      pairs[p + 2] = pick_bytes(bytes(table.low), bytes(table.high), 0x07030501);
    }
    return pairs;
  }
};
}  // namespace ra
