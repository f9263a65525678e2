// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits for each key and counter.

namespace ra {
// The counter's four words are the low and high halves of `low`, then those of `high`.
RA_DEVICE Pack<u32, 4> philox(u64 key, u64 low, u64 high) {
  Pack<u32, 4> x = {{u32(low), u32(low >> 32), u32(high), u32(high >> 32)}};
  u32 key0 = u32(key), key1 = u32(key >> 32);
  RA_UNROLL for (int round = 0; round < 10; ++round) {
    const u64 first = wide_product(x[0], 0xD2511F53u), second = wide_product(x[2], 0xCD9E8D57u);
    x = {{u32(second >> 32) ^ x[1] ^ key0, u32(second),
          u32(first >> 32) ^ x[3] ^ key1, u32(first)}};
    key0 += 0x9E3779B9u;
    key1 += 0xBB67AE85u;
  }
  return x;
}

// The upper half of a product, which scales random bits to a range.
RA_DEVICE u32 high_product(u32 a, u32 b) { return wide_product(a, b) >> 32; }

RA_DEVICE u64 high_product(u64 a, u64 b) {
  const u64 a_low = u32(a), b_low = u32(b), a_high = a >> 32, b_high = b >> 32;
  const u64 middle = a_high * b_low + (a_low * b_low >> 32);
  return a_high * b_high + (middle >> 32) + ((a_low * b_high + u32(middle)) >> 32);
}
}  // namespace ra
