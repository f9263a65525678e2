// The order of blocks, waves and lanes under ROCARRAY_SHUFFLE. It depends on the seed and on the
// place in the grid alone, so a seed repeats its run.

extern "C" {
// 0 keeps the usual order.
__attribute__((visibility("default"))) unsigned long long ra_shuffle_seed;
}

namespace {
using u64 = unsigned long long;

u64 scramble(u64 x) {
  x = (x + ra_shuffle_seed) * 0x9e3779b97f4a7c15ull;
  x = (x ^ x >> 32) * 0x9e3779b97f4a7c15ull;
  return x ^ x >> 29;
}

// Entry `turn` of the permutation of [0, count) that `key` picks. Each round permutes the numbers
// below a power of two, and a result outside the range goes through again.
u64 shuffled(u64 turn, u64 count, u64 key) {
  if (!ra_shuffle_seed || count < 2) return turn;
  const int bits = 64 - __builtin_clzll(count - 1);
  const u64 mask = ~0ull >> (64 - bits);
  do {
    u64 random = key;
    for (int round = 0; round < 3; ++round) {
      random = scramble(random);
      turn = (turn * (random >> 8 | 1) + (random >> 24)) & mask;
      turn ^= turn >> (bits + 1) / 2;
    }
  } while (turn >= count);
  return turn;
}

u64 block_at(u64 turn, u64 blocks) { return shuffled(turn, blocks, 0); }
bool is_shuffled() { return ra_shuffle_seed; }
}  // namespace
