// Weights: reading and decoding a quantized weight. rocarray/nn/quantized/formats.py has the layout
// and the formula, and rocarray/nn/quantized/coding.py writes the struct that describes one coding.
//
// Loading is apart from decoding, so that a kernel can keep loads in flight. Any row of a band and
// any column of a chunk may be read: padding is finite.

// The plain cpu too needs these loops' indices as constants, to vectorize what lies inside.
#if RA_SERIAL
#define RA_UNROLL_EVERYWHERE _Pragma("GCC unroll 4")
#else
#define RA_UNROLL_EVERYWHERE RA_UNROLL
#endif

namespace ra {
constexpr int BAND = 16, CHUNK = 128;
// A row of a chunk is dealt to HANDS hands, each of which gets OCTETS runs of OCTET columns.
constexpr int HANDS = 4, OCTETS = 4, OCTET = 8;

enum class Number { UNSIGNED, SIGNED, FLOAT8, FLOAT4, TABLE };

// Where a hand's code i begins in its word.
template <int BITS> RA_DEVICE constexpr int bit_of_code(int i) {
  return BITS * (i / 2 % (16 / BITS)) + 16 * (i % 2);
}

template <int BITS, int WORDS> RA_DEVICE u32 code_in(const Pack<u32, WORDS>& words, int i) {
  return words[i * BITS / 32] >> bit_of_code<BITS>(i) & ((1u << BITS) - 1);
}

// N adjacent values as whole words, which compilers leave alone until they are used.
template <class T, int N> struct Held {
  static constexpr int BYTES = N * sizeof(T), IN_WORD = 4 / sizeof(T);
  Pack<u32, (BYTES + 3) / 4> words;

  static RA_DEVICE Held load(const T* from) {
    if constexpr (BYTES == 1) return {{{*reinterpret_cast<const u8*>(from)}}};
    else if constexpr (BYTES == 2) return {{{*reinterpret_cast<const u16*>(from)}}};
    else return {load_vector<BYTES / 4>(reinterpret_cast<const u32*>(from))};
  }

  RA_DEVICE T at(int i) const {
    using Bits = Choose<sizeof(T) == 1, u8, Choose<sizeof(T) == 2, u16, u32>>;
    return bit_cast<T>(Bits(words[i / IN_WORD] >> 8 * sizeof(T) * (i % IN_WORD)));
  }
  RA_DEVICE f32 operator[](int i) const { return cast<f32>(at(i)); }
};

template <class Coding> struct Weights : Coding {
  using C = Coding;
  using Scale = typename C::Scale;
  static constexpr bool SPARSE = C::HAS_POSITIONS, FLAT = C::FLAT;
  // Whether groups begin at any column, so that each element must look for its scale.
  static constexpr bool RAGGED = C::SPAN == 1;
  static constexpr int LOW_BITS = C::BITS == 8 ? 8 : C::BITS >= 4 ? 4 : 2;
  static constexpr int HIGH_BITS = C::BITS - LOW_BITS;
  static constexpr int WORDS = SPARSE ? 2 : LOW_BITS, ACROSS = RAGGED ? 1 : CHUNK / C::SPAN;
  static constexpr int ADJACENT = WORDS < 4 ? WORDS : 4;
  static constexpr int SCALES_ACROSS = C::HAS_SUBSCALES ? 1 : ACROSS;
  // If FLAT, the scales that one load can take.
  static constexpr int TOGETHER = C::GROUPS_FILL_CHUNKS ? ACROSS : 1;

  const u32 *codes, *high_codes, *positions, *book;
  const Scale* scales;
  const f16* offsets;
  const i8 *zeros, *subscales, *suboffsets;
  const f32 *table, *nested_table, *nested_scales, *nested_offset;
  const i32* order;
  int rows, columns, chunks, steps;
  // They divide a chunk's number into its step's, or if FLAT, a span's into its group's.
  u32 step_magic, step_shift;
  u32 last_group;
  // If FLAT, the span at which line 0 of band 0 begins.
  u32 first_span;

  // One hand's codes of one row and chunk.
  struct Share {
    Pack<u32, WORDS> low;
    Pack<u32, HIGH_BITS ? HIGH_BITS : 1> high;
  };

  // What the hands of one row and chunk have in common. Absent parts take no registers.
  struct Common {
    Held<Scale, SCALES_ACROSS> scales;
    Held<f16, SCALES_ACROSS> offsets;
    Held<i8, ACROSS> zeros, subscales, suboffsets;
    Held<Scale, TOGETHER> flat_scales[ACROSS / TOGETHER];
    f32 nested_scales[ACROSS / TOGETHER];
  };

  struct Affine { f32 scale, zero, offset; };

  // The same weights, with lines and hands counted from these.
  RA_DEVICE Weights starting_at(u32 line, u32 hand) const {
    Weights moved = *this;
    moved.codes += (line * HANDS + hand) * ADJACENT;
    if constexpr (HIGH_BITS > 0) moved.high_codes += (line * HANDS + hand) * HIGH_BITS;
    if constexpr (SPARSE) moved.positions += line * OCTETS;
    if constexpr (FLAT) moved.first_span += line * (u32(columns) / C::SPAN);
    else moved.scales += line * SCALES_ACROSS;
    if constexpr (C::HAS_OFFSETS) moved.offsets += line * SCALES_ACROSS;
    if constexpr (C::HAS_ZEROS) moved.zeros += line * ACROSS;
    if constexpr (C::HAS_SUBSCALES) moved.subscales += line * ACROSS;
    if constexpr (C::HAS_SUBOFFSETS) moved.suboffsets += line * ACROSS;
    return moved;
  }

  // A row is given as its band and its line there.
  RA_DEVICE Share load_share(u32 band, u32 line, u32 chunk, u32 hand) const {
    constexpr int SLAB = BAND * HANDS * ADJACENT;
    const u32 tile = band * chunks + chunk, place = line * HANDS + hand;
    Share share = {};
    RA_UNROLL for (int w = 0; w < WORDS; w += ADJACENT) {
      const u32* from = codes + place * ADJACENT + u64(tile) * (BAND * HANDS * WORDS);
      const auto words = load_vector<ADJACENT>(from + w / ADJACENT * SLAB);
      RA_UNROLL for (int e = 0; e < ADJACENT; ++e) share.low[w + e] = words[e];
    }
    if constexpr (HIGH_BITS > 0)
      share.high = load_vector<HIGH_BITS>(
          entry<HANDS * HIGH_BITS>(high_codes, tile, line) + hand * HIGH_BITS);
    return share;
  }

  RA_DEVICE Common load_common(u32 band, u32 line, u32 chunk) const {
    Common common = {};
    if constexpr (FLAT && !RAGGED) {
      const u32 first =
          first_span + (band * BAND + line) * (u32(columns) / C::SPAN) + chunk * ACROSS;
      const u32 shift = C::GROUPS_FILL_CHUNKS ? 0 : step_shift;
      RA_UNROLL for (int g = 0; g < ACROSS / TOGETHER; ++g)
        load_flat(common, g, lesser((first + g) >> shift, last_group + 1 - TOGETHER));
    } else if constexpr (!FLAT) {
      const u32 step = ACROSS > 1 ? chunk : quotient(chunk, step_magic, step_shift);
      const u32 at = band * steps + step;
      const u32 wide = C::HAS_SUBSCALES ? band * (u32(chunks + 1) / 2) + chunk / 2 : at;
      load(common.scales, scales, wide, line);
      if constexpr (C::HAS_OFFSETS) load(common.offsets, offsets, wide, line);
      if constexpr (C::HAS_ZEROS) load(common.zeros, zeros, at, line);
      if constexpr (C::HAS_SUBSCALES) load(common.subscales, subscales, at, line);
      if constexpr (C::HAS_SUBOFFSETS) load(common.suboffsets, suboffsets, at, line);
    }
    return common;
  }

  // A word for each 32 columns.
  template <int N> RA_DEVICE Pack<u32, N> load_positions(u32 band, u32 line, u32 chunk) const {
    if constexpr (!SPARSE) return {};
    return load_vector<N>(entry<OCTETS>(positions, band * chunks + chunk, line));
  }

  // Of the chunk's span g, which is a constant.
  RA_DEVICE Affine affine(const Common& common, int g) const {
    Affine found = {0, C::HAS_ZEROS ? common.zeros[g] : f32(C::CENTRE), 0};
    if constexpr (C::HAS_NESTED_SCALES) {
      const f32 fraction = nested_table[common.flat_scales[g / TOGETHER].at(g % TOGETHER)];
      found.scale = fraction * common.nested_scales[g / TOGETHER] + *nested_offset;
    } else if constexpr (FLAT) {
      found.scale = common.flat_scales[g / TOGETHER][g % TOGETHER];
    } else if constexpr (C::HAS_SUBSCALES && C::HAS_OFFSETS && !C::HAS_SUBOFFSETS) {
      // Masking a whole word leaves bytes, each of which one instruction makes a float.
      const u32 word = common.subscales.words[g / 4];
      const u32 low = word & 0x0f0f0f0f, high = word >> 4 & 0x0f0f0f0f;
      found.scale = common.scales[0] * f32(u8(low >> g % 4 * 8));
      found.offset = common.offsets[0] * f32(u8(high >> g % 4 * 8));
    } else if constexpr (is_same<Scale, u8>) {
      // The least power, 2^-127, is subnormal.
      found.scale = bit_cast<f32>(greater(u32(common.scales.at(g)) << 23, 1u << 22));
    } else if constexpr (C::HAS_SUBSCALES) {
      found.scale = common.scales[0] * common.subscales[g];
      found.offset = common.offsets[0] * common.suboffsets[g];
    } else {
      found.scale = common.scales[g];
      found.offset = common.offsets[g];
    }
    return found;
  }

  // Octet j as a word of 4-bit codes.
  static RA_DEVICE u32 nibbles(const u32* book, const Share& share, int j) {
    if constexpr (C::HAS_BOOK) {
      constexpr u32 FLIPS = 1 << C::FLIP_BITS, ENTRIES = 1 << C::ENTRY_BITS;
      const u32 low = share.low[j / 2] >> j % 2 * 8;
      u32 key = (low & 0xff) | (low >> 8 & 0xff00);
      if constexpr (HIGH_BITS > 0) key |= share.high[0] >> 4 * j << 16;
      return book[key % FLIPS] ^ book[FLIPS + key / FLIPS % ENTRIES];
    } else {
      return share.low[j];
    }
  }

  RA_DEVICE f32 number(const Share& share, int i) const {
    if constexpr (C::HAS_BOOK)
      return table[nibbles(book, share, i / OCTET) >> bit_of_code<4>(i) & 15];
    u32 code = code_in<LOW_BITS>(share.low, i);
    if constexpr (HIGH_BITS > 0) code |= code_in<HIGH_BITS>(share.high, i) << LOW_BITS;
    if constexpr (C::NUMBER == Number::TABLE) return table[code];
    else if constexpr (C::NUMBER == Number::SIGNED) return i8(code);
    else if constexpr (C::NUMBER == Number::UNSIGNED) return i32(code);
    else if constexpr (C::NUMBER == Number::FLOAT4)
      return 0x1p14f * widen(f16{u16((code & 8) << 12 | (code & 7) << 9)});
    else return 256 * widen(f16{u16((code & 0x80) << 8 | (code & 0x7f) << 7)});
  }

  // Calls body(column, values) for the hand's four octets, with each one's first stored column.
  template <class Body>
  RA_DEVICE void for_each_octet(u32 row, u32 chunk, u32 hand, Body body) const {
    const Share share = load_share(row / BAND, row % BAND, chunk, hand);
    const Common common = load_common(row / BAND, row % BAND, chunk);
    const auto kept_at = load_positions<OCTETS>(row / BAND, row % BAND, chunk);
    RA_UNROLL_EVERYWHERE for (int j = 0; j < OCTETS; ++j) {
      const int column = chunk * CHUNK + (j * HANDS + hand) * OCTET;
      Affine by = affine(common, RAGGED ? 0 : j * HANDS * OCTET / C::SPAN);
      if constexpr (C::SPAN == 16) {
        const Affine next = affine(common, 2 * j + 1);
        if (hand >= HANDS / 2) by = next;
      }
      Pack<f32, OCTET> values;
      RA_UNROLL for (int e = 0; e < OCTET; ++e) {
        if constexpr (RAGGED) by = ragged_affine(row, column + e);
        if constexpr (SPARSE) {
          const u32 places = kept_at[j] >> (8 * hand + e / 4 * 4);
          const f32 first = value(by, share, 4 * j + e / 4 * 2);
          const f32 second = value(by, share, 4 * j + e / 4 * 2 + 1);
          values[e] = places % 4 == e % 4 ? first : places / 4 % 4 == e % 4 ? second : 0;
        } else {
          values[e] = value(by, share, OCTET * j + e);
        }
      }
      body(column, values);
    }
  }

  // One code of 8 bits.
  RA_DEVICE i8 byte_at(u32 row, u32 column) const {
    const u32 i = column % CHUNK / (HANDS * OCTET) * OCTET + column % OCTET, word = i / 4;
    const u32 slab = (row / BAND * chunks + column / CHUNK) * 2 + word / 4;
    const u32* hands = entry<HANDS * 4>(codes, slab, row % BAND);
    return hands[column / OCTET % HANDS * 4 + word % 4] >> bit_of_code<8>(i);
  }

 private:
  // A line's N values in a part whose axes are (block, line, value).
  template <int N, class T> static RA_DEVICE const T* entry(const T* part, u32 block, u32 line) {
    return part + line * N + u64(block) * (BAND * N);
  }

  template <class T, int N>
  static RA_DEVICE void load(Held<T, N>& held, const T* part, u32 block, u32 line) {
    held = Held<T, N>::load(entry<N>(part, block, line));
  }

  RA_DEVICE void load_flat(Common& common, int g, u32 group) const {
    common.flat_scales[g] = Held<Scale, TOGETHER>::load(scales + group);
    if constexpr (C::HAS_NESTED_SCALES) common.nested_scales[g] = nested_scales[group / 256];
  }

  RA_DEVICE Affine ragged_affine(u32 row, u32 column) const {
    Common common = {};
    load_flat(common, 0, lesser<u64>((u64(row) * u32(columns) + column) >> step_shift, last_group));
    return affine(common, 0);
  }

  RA_DEVICE f32 value(const Affine& by, const Share& share, int i) const {
    const f32 scaled = by.scale * (number(share, i) - by.zero);
    if constexpr (C::INTEGER_PRODUCT) return scaled * (1.0f / 127);
    else return C::HAS_OFFSETS ? scaled + by.offset : scaled;
  }
};
}  // namespace ra
