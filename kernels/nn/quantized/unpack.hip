// unpack: the codes and scales of other tools' files, as row-major matrices with a byte a code.
// Work:  a thread for each code. One kernel serves every layout, because it runs once for a weight,
//        and the copy from the host that comes before it takes longer.

namespace ra::unpacking {
// ggml's numbers for its types.
enum Ggml { Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q4_K = 12, Q5_K = 13, Q6_K = 14 };

// Where a weight's parts go. Those that its type lacks are null.
struct Plain {
  u8* codes;
  f16 *scales, *offsets;
  i8 *subscales, *suboffsets;
};

RA_DEVICE f16 half_at(const u8* bytes) { return {u16(bytes[0] | bytes[1] << 8)}; }

// 32 elements: scale, [offset], [32 fifth bits], and codes. Byte j has nibbles j and j + 16.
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

template <int THREADS>
RA_DEVICE void from_ggml(const Plain& plain, const u8* blocks, i64 size, int type, int block_bytes) {
  const int shift = type >= Q4_K ? 8 : 5;
  for_each<THREADS>(size, [&](i64 item) {
    const i64 number = item >> shift;
    const u8* const block = blocks + number * block_bytes;
    const int e = item - (number << shift);
    if (type == Q6_K) plain.codes[item] = six_bit_block(plain, number, block, e);
    else if (type >= Q4_K) plain.codes[item] = k_block(plain, number, block, e, type == Q5_K);
    else plain.codes[item] = short_block(plain, number, block, e, type);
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
