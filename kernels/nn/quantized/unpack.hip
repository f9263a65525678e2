// unpack: the codes and scales of other tools' files, as row-major matrices with a byte a code.
// Work:  a thread for each code. One kernel serves every layout, because it runs once for a weight,
//        and the copy from the host that comes before it takes longer.

namespace ra::unpacking {
// ggml's numbers for its types.
enum Ggml {
  Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q2_K = 10, Q3_K = 11, Q4_K = 12, Q5_K = 13,
  Q6_K = 14, IQ2_XXS = 16, IQ2_XS = 17, IQ3_XXS = 18, IQ1_S = 19, IQ3_S = 21, IQ2_S = 22,
  IQ4_XS = 23, IQ1_M = 29, TQ1_0 = 34, TQ2_0 = 35, MXFP4 = 39, NVFP4 = 40,
};

// Where a weight's parts go. Those that its type lacks are null. MXFP4's scales are bytes.
struct Plain {
  u8* codes;
  f16 *scales, *offsets;
  i8 *subscales, *suboffsets;
};

RA_DEVICE f16 half_at(const u8* bytes) { return {u16(bytes[0] | bytes[1] << 8)}; }

// 32 elements: scale, [offset], [32 fifth bits], and codes. Byte j has nibbles j and j + 16.
// IQ4_NL is laid out as Q4_0.
RA_DEVICE u8 short_block(const Plain& plain, i64 number, const u8* block, int e, int type) {
  const bool has_offset = type == Q4_1 || type == Q5_1;
  if (e == 0) plain.scales[number] = half_at(block);
  if (e == 0 && has_offset) plain.offsets[number] = half_at(block + 2);
  block += has_offset ? 4 : 2;
  if (type == Q8_0) return block[e];
  const bool five = type == Q5_0 || type == Q5_1;
  const int high = five ? block[e / 8] >> e % 8 & 1 : 0;
  return high << 4 | (block[(five ? 4 : 0) + e % 16] >> e / 16 * 4 & 15);
}

// 256 elements in 8 groups: scale, minimum, 12 bytes with 6 bits of each for every group,
// [32 bytes with a fifth bit for each group], and nibbles. Two groups share 32 bytes of those.
RA_DEVICE u8 k_block(const Plain& plain, i64 number, const u8* block, int e, bool five) {
  const int group = e / 32;
  if (e == 0) {
    plain.scales[number] = half_at(block);
    plain.offsets[number] = {u16(half_at(block + 2).bits ^ 0x8000)};
  }
  if (e % 32 == 0) {
    const u8* const six = block + 4 + group % 4;
    const int scale = group < 4 ? six[0] & 63 : (six[8] & 15) | six[0] >> 6 << 4;
    const int minimum = group < 4 ? six[4] & 63 : six[8] >> 4 | six[4] >> 6 << 4;
    plain.subscales[8 * number + group] = scale, plain.suboffsets[8 * number + group] = minimum;
  }
  const int high = five ? block[16 + e % 32] >> group & 1 : 0;
  return high << 4 | (block[(five ? 48 : 16) + group / 2 * 32 + e % 32] >> group % 2 * 4 & 15);
}

// 256 elements in 16 groups: 128 bytes of nibbles, 64 of top bits, a byte for each group, and the
// scale. Each half of the elements has its own half of the first two.
RA_DEVICE u8 six_bit_block(const Plain& plain, i64 number, const u8* block, int e) {
  if (e == 0) plain.scales[number] = half_at(block + 208);
  if (e % 16 == 0) plain.subscales[16 * number + e / 16] = block[192 + e / 16];
  const int half = e / 128, within = e % 128;
  const int high = block[128 + 32 * half + e % 32] >> within / 32 * 2 & 3;
  return high << 4 | (block[64 * half + e % 64] >> within / 64 * 4 & 15);
}

RA_DEVICE int nibble_at(const u8* bytes, int i) { return bytes[i / 2] >> i % 2 * 4 & 15; }

// Of 256 elements in 64 bytes. Each half has 32 bytes, whose fields are 32 elements apart.
RA_DEVICE int two_bits_at(const u8* bytes, int e) {
  return bytes[e / 128 * 32 + e % 32] >> e % 128 / 32 * 2 & 3;
}

// 256 elements in 16 groups: a byte of two nibbles for each, codes, scale and minimum.
RA_DEVICE u8 two_bit_block(const Plain& plain, i64 number, const u8* block, int e) {
  if (e == 0) {
    plain.scales[number] = half_at(block + 80);
    plain.offsets[number] = {u16(half_at(block + 82).bits ^ 0x8000)};
  }
  if (e % 16 == 0) plain.subscales[16 * number + e / 16] = block[e / 16];
  return two_bits_at(block + 16, e);
}

// 256 elements in 16 groups: 32 bytes of third bits, codes, 6 bits for each group, and the scale.
RA_DEVICE u8 three_bit_block(const Plain& plain, i64 number, const u8* block, int e) {
  if (e == 0) plain.scales[number] = half_at(block + 108);
  if (const int group = e / 16; e % 16 == 0) {
    const int low = block[96 + group % 8] >> group / 8 * 4 & 15;
    const int high = block[104 + group % 4] >> group / 4 * 2 & 3;
    plain.subscales[16 * number + group] = (high << 4 | low) - 32;
  }
  return (block[e % 32] >> e / 32 & 1) << 2 | two_bits_at(block + 32, e);
}

// 256 elements, and the scale. In TQ1_0 a byte is a fraction, whose digits in base 3 are codes:
// five in each of 32 and then 16 bytes, and four in each of the last 4.
RA_DEVICE u8 ternary_block(const Plain& plain, i64 number, const u8* block, int e, bool digits) {
  if (e == 0) plain.scales[number] = half_at(block + (digits ? 52 : 64));
  if (!digits) return two_bits_at(block, e);
  const int first = e < 160 ? 0 : e < 240 ? 32 : 48, shift = e < 160 ? 5 : e < 240 ? 4 : 2;
  const int within = e - 5 * first;
  u8 fraction = block[first + within % (1 << shift)];
  for (int digit = within >> shift; digit > 0; --digit) fraction *= 3;
  return fraction * 3 >> 8;
}

// MXFP4: an exponent and 32 codes. NVFP4: 4 float8 scales, and 16 codes for each. Both keep a
// group's first half in the low nibbles, and have no negative zero.
RA_DEVICE u8 float4_block(const Plain& plain, i64 number, const u8* block, int e, bool mx) {
  if (mx && e == 0) reinterpret_cast<u8*>(plain.scales)[number] = block[0];
  if (!mx && e % 16 == 0) {
    const u8 code = block[e / 16];
    const f32 scale = code == 0x7f ? 0 : 256 * widen(f16{u16((code & 0x7f) << 7)});
    plain.scales[4 * number + e / 16] = cast<f16>(scale);
  }
  const int code = mx ? block[1 + e % 16] >> e / 16 * 4
                      : block[4 + e / 16 * 8 + e % 8] >> e % 16 / 8 * 4;
  return code % 16 == 8 ? 0 : code % 16;
}

// 256 elements in 8 groups: the scale, 2 high and 4 low bits for each group, and nibbles.
RA_DEVICE u8 table_block(const Plain& plain, i64 number, const u8* block, int e) {
  const int group = e / 32;
  if (e == 0) plain.scales[number] = half_at(block);
  if (e % 32 == 0) {
    const int high = half_at(block + 2).bits >> 2 * group & 3;
    plain.subscales[8 * number + group] = (high << 4 | nibble_at(block + 4, group)) - 32;
  }
  return block[8 + group * 16 + e % 16] >> e % 32 / 16 * 4 & 15;
}

// Of a word that has 7 signs for each of four octets, and then a subscale.
RA_DEVICE u32 seven_signs(const u8* word, int octet) {
  return (half_at(word).bits | u32(half_at(word + 2).bits) << 16) >> octet % 4 * 7 & 127;
}

// 256 elements in 8 groups: the scale, and a row of `grid` for every four. IQ3_XXS then has words
// of signs, of which each octet has an even count. IQ3_S has the rows' ninth bits, every sign, and
// a nibble for each group. A code is the grid's level, with the sign above it.
RA_DEVICE u8 grid_block(const Plain& plain, i64 number, const u8* block, int e, const u8* grid,
                        bool xxs) {
  const int group = e / 32;
  if (e == 0) plain.scales[number] = half_at(block);
  if (e % 32 == 0) {
    const int step = xxs ? block[69 + 4 * group] >> 4 : nibble_at(block + 106, group);
    plain.subscales[8 * number + group] = 2 * step + 1;
  }
  const int row = block[2 + e / 4] | (xxs ? 0 : block[66 + group] >> e / 4 % 8 & 1) << 8;
  u32 signs = xxs ? seven_signs(block + 66 + 4 * group, e / 8) : block[74 + e / 8];
  if (xxs) signs |= (0x6996 >> (signs ^ signs >> 4) % 16 & 1) << 7;
  return (signs >> e % 8 & 1) << 3 | grid[4 * row + e % 4];
}

// An octet of a type that keeps its book: the key there, and its group's step s, for 2s + 1.
struct Octet { u32 key, step; };

// Octet j of 32. `rest` follows the scale, which IQ1_M has in pieces instead.
RA_DEVICE Octet book_octet(const u8* block, int j, int type) {
  const u8* const rest = block + 2;
  if (type == IQ2_XXS) {
    const u8* const group = rest + j / 4 * 8;
    return {u32(group[j % 4]) << 7 | seven_signs(group + 4, j), u32(group[7] >> 4)};
  }
  if (type == IQ2_XS) {
    const u32 both = half_at(rest + 2 * j).bits;
    return {both % 512 << 7 | both >> 9, u32(nibble_at(rest + 64, j / 2))};
  }
  if (type == IQ2_S) {
    const u32 entry = rest[j] | (rest[64 + j / 4] >> j % 4 * 2 & 3) << 8;
    return {entry << 8 | rest[32 + j], u32(nibble_at(rest + 72, j / 2))};
  }
  if (type == IQ1_S) {
    const u32 high = half_at(rest + 32 + j / 4 * 2).bits;
    return {(rest[j] | (high >> j % 4 * 3 & 7) << 8) << 1 | high >> 15, high >> 12 & 7};
  }
  const u32 high = nibble_at(block + 32, j), steps = half_at(block + 48 + j / 8 * 2).bits;
  return {(block[j] | high % 8 << 8) << 1 | high >> 3, steps >> j / 2 % 4 * 3 & 7};
}

// The element's bits of its octet's key.
RA_DEVICE u8 book_block(const Plain& plain, i64 number, const u8* block, int e, int type) {
  if (e == 0) {
    const u32 pieces = type != IQ1_M ? 0 : block[49] >> 4 | (block[51] & 0xf0) |
                                           block[53] >> 4 << 8 | block[55] >> 4 << 12;
    plain.scales[number] = type == IQ1_M ? f16{u16(pieces)} : half_at(block);
  }
  const Octet octet = book_octet(block, e / 8, type);
  const int shift = type == IQ1_S ? 5 : 4, pair = e % 8 / 2;
  if (e % (1 << shift) == 0) plain.subscales[(256 * number + e) >> shift] = 2 * octet.step + 1;
  const u32 third = e % 2 ? 0 : octet.key >> (16 + pair) & 1;
  return third << 2 | (octet.key >> (e % 2 * 8 + 2 * pair) & 3);
}

RA_DEVICE u8 ggml_code(const Plain& plain, i64 number, const u8* block, int e, const u8* grid,
                       int type) {
  switch (type) {
    case Q2_K: return two_bit_block(plain, number, block, e);
    case Q3_K: return three_bit_block(plain, number, block, e);
    case Q4_K: case Q5_K: return k_block(plain, number, block, e, type == Q5_K);
    case Q6_K: return six_bit_block(plain, number, block, e);
    case TQ1_0: case TQ2_0: return ternary_block(plain, number, block, e, type == TQ1_0);
    case MXFP4: case NVFP4: return float4_block(plain, number, block, e, type == MXFP4);
    case IQ4_XS: return table_block(plain, number, block, e);
    case IQ3_XXS: case IQ3_S: return grid_block(plain, number, block, e, grid, type == IQ3_XXS);
    case IQ1_S: case IQ1_M: case IQ2_XXS: case IQ2_XS: case IQ2_S:
      return book_block(plain, number, block, e, type);
    default: return short_block(plain, number, block, e, type);
  }
}

// A block has 2^shift elements.
template <int THREADS>
RA_DEVICE void from_ggml(const Plain& plain, const u8* blocks, const u8* grid, i64 size, int type,
                         int shift, int block_bytes) {
  for_each<THREADS>(size, [&](i64 item) {
    const i64 number = item >> shift;
    const int e = item - (number << shift);
    plain.codes[item] = ggml_code(plain, number, blocks + number * block_bytes, e, grid, type);
  });
}

enum Packing {
  // Bytes of two nibbles through the whole matrix, the first one high: bitsandbytes.
  NIBBLES,
  // Words of shape (columns / fields, rows), each with adjacent columns: GPTQ's codes.
  COLUMN_WORDS,
  // Words of shape (columns, rows / fields), each with adjacent rows: GPTQ's zero points.
  ROW_WORDS,
  // The same, with a word's even rows before its odd ones: AWQ.
  WOVEN_ROW_WORDS,
};

// Column c of `codes` is column order[c] of the source, if `order` is not null. `addend` is added
// to each whole word, and `centre` is taken from each field.
template <int THREADS>
RA_DEVICE void from_fields(u8* codes, const void* source, const i64* order, i64 rows, i64 columns,
                           int packing, int bits, u32 addend, int centre) {
  const u32* const words = static_cast<const u32*>(source);
  const u32 fields = 32 / bits;
  for_each<THREADS>(rows * columns, [&](i64 item) {
    if (packing == NIBBLES) {
      codes[item] = static_cast<const u8*>(source)[item / 2] >> (item % 2 ? 0 : 4) & 15;
      return;
    }
    const u32 row = item / columns, stored = item - row * columns;
    const u32 column = order ? order[stored] : stored;
    const bool across = packing == COLUMN_WORDS;
    const i64 word = across ? column / fields * rows + row
                            : i64(column) * (u32(rows) / fields) + row / fields;
    u32 field = (across ? column : row) % fields;
    if (packing == WOVEN_ROW_WORDS) field = field / 2 + field % 2 * 4;
    codes[item] = ((words[word] + addend) >> field * bits & ((1u << bits) - 1)) - centre;
  });
}
}  // namespace ra::unpacking
