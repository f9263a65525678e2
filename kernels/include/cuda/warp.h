// CUDA's warp operations. A warp is 32 lanes on every chip: a 64-wide wave holds two, and a mask, a
// lane number or a vote refers to the caller's own half. Only HIP source sees whole waves, through
// 64-bit masks and the functions without `_sync`.

namespace ra::cuda {
// The lanes that make one call together.
template <int SIZE> struct Warp {
  using Mask = Choose<SIZE == 64, u64, u32>;
  // With no mask, they are the lanes that are active on `line`.
  Mask mask;
  int line;

  static RA_DEVICE int first() { return SIZE == WAVE ? 0 : wave_lane() & SIZE; }
  static RA_DEVICE int lane() { return wave_lane() & (SIZE - 1); }
  RA_DEVICE u64 in_wave() const { return u64(mask) << first(); }

  RA_DEVICE Mask ballot(bool vote) const {
    const Mask votes = wave_votes(in_wave(), line, vote) >> first();
    return mask ? votes & mask : votes;
  }

  template <class T> RA_DEVICE T read(T value, int from) const {
    u32 words[(sizeof(T) + 3) / 4] = {};
    memcpy(words, &value, sizeof(T));
    RA_UNROLL for (u32& word : words) word = read_lane(in_wave(), line, word, first() + from);
    memcpy(&value, words, sizeof(T));
    return value;
  }

  // `width` cuts the warp into segments, and a lane whose source lies outside keeps its value.
  template <class T> RA_DEVICE T at(T value, int from, int width) const {
    return read(value, (lane() & -width) | (from & (width - 1)));
  }
  template <class T> RA_DEVICE T up(T value, int distance, int width) const {
    distance &= SIZE - 1;
    return read(value, (lane() & (width - 1)) >= distance ? lane() - distance : lane());
  }
  template <class T> RA_DEVICE T down(T value, int distance, int width) const {
    distance &= SIZE - 1;
    return read(value, (lane() & (width - 1)) + distance < width ? lane() + distance : lane());
  }
  template <class T> RA_DEVICE T across(T value, int bits, int width) const {
    const int from = lane() ^ (bits & (SIZE - 1));
    return read(value, from <= (lane() | (width - 1)) ? from : lane());
  }

  template <class T> RA_DEVICE Mask alike(T value) const {
    const auto bits = bit_cast<BitsOf<T>>(value);
    Mask own = 0;
    for (Mask left = ballot(true); left;) {
      const bool same = read(bits, __ffsll(left) - 1) == bits;
      const Mask group = ballot(same);
      own = same ? group : own;
      left &= ~group;
    }
    return own;
  }

  template <class T, class Merge> RA_DEVICE T reduce(T value, Merge merge) const {
    Mask left = ballot(true);
    if (left == Mask(~Mask(0))) {
      RA_UNROLL for (int bit = 1; bit < SIZE; bit *= 2) value = merge(value, read(value, lane() ^ bit));
      return value;
    }
    T total = read(value, __ffsll(left) - 1);
    while (left &= left - 1) total = merge(total, read(value, __ffsll(left) - 1));
    return total;
  }
};

using Votes = Choose<RA_HIP_SOURCE, u64, u32>;
template <class Mask> constexpr int LANES = RA_HIP_SOURCE && sizeof(Mask) == 8 ? WAVE : 32;
template <class Mask> RA_DEVICE Warp<LANES<Mask>> named(Mask mask) {
  static_assert(!RA_USES_WARP_SIZE || LANES<Mask> == warpSize || __is_enum(Mask),
                "in source that knows of HIP, warpSize is 64 on this chip, but a 32-bit mask names "
                "32 lanes; pass a 64-bit mask, or write 32 for warpSize");
  return {typename Warp<LANES<Mask>>::Mask(mask), 0};
}
RA_DEVICE Warp<warpSize> active(int line) { return {0, line}; }
}  // namespace ra::cuda

#if RA_HOST
#define RA_LINE int line = __builtin_LINE()
#else
#define RA_LINE int line = 0
#endif

#define RA_SHUFFLE(name, method)                                                                  \
  template <class M, class T>                                                                     \
  RA_DEVICE T name##_sync(M mask, T value, int lane, int width = ra::cuda::LANES<M>) {            \
    return ra::cuda::named(mask).method(value, lane, width);                                      \
  }                                                                                               \
  template <class T> RA_DEVICE T name(T value, int lane, int width = warpSize, RA_LINE) {         \
    return ra::cuda::active(line).method(value, lane, width);                                     \
  }
RA_SHUFFLE(__shfl, at) RA_SHUFFLE(__shfl_up, up) RA_SHUFFLE(__shfl_down, down) RA_SHUFFLE(__shfl_xor, across)

#define RA_VOTE(name, Result, result)                                                             \
  template <class M> RA_DEVICE auto name##_sync(M mask, int vote) {                               \
    const auto warp = ra::cuda::named(mask);                                                      \
    return result;                                                                                \
  }                                                                                               \
  RA_DEVICE Result name(int vote, RA_LINE) {                                                      \
    const auto warp = ra::cuda::active(line);                                                     \
    return result;                                                                                \
  }
RA_VOTE(__ballot, ra::cuda::Votes, warp.ballot(vote))
RA_VOTE(__any, int, int(warp.ballot(vote) != 0))
RA_VOTE(__all, int, int(warp.ballot(!vote) == 0))
RA_VOTE(__uni, int, int((warp.ballot(vote) == 0) | (warp.ballot(!vote) == 0)))

RA_DEVICE ra::cuda::Votes __activemask(RA_LINE) { return ra::cuda::active(line).ballot(true); }

template <class M = ra::u64> RA_DEVICE void __syncwarp(M mask = ~0ull) {
  ra::cuda::join_lanes(ra::cuda::named(mask).in_wave());
}

template <class M, class T> RA_DEVICE auto __match_any_sync(M mask, T value) {
  return ra::cuda::named(mask).alike(value);
}

template <class M, class T> RA_DEVICE M __match_all_sync(M mask, T value, int* all_alike) {
  const auto warp = ra::cuda::named(mask);
  *all_alike = warp.alike(value) == warp.ballot(true);
  return *all_alike ? mask : 0;
}

#define RA_WARP_REDUCE(name, merged)                                                \
  template <class M, class T> RA_DEVICE T __reduce##name##_sync(M mask, T value) { \
    return ra::cuda::named(mask).reduce(value, [](T a, T b) { return T(merged); }); \
  }
RA_WARP_REDUCE(_add, a + b) RA_WARP_REDUCE(_min, min(a, b)) RA_WARP_REDUCE(_max, max(a, b))
RA_WARP_REDUCE(_and, a & b) RA_WARP_REDUCE(_or, a | b) RA_WARP_REDUCE(_xor, a ^ b)
