// Pack: the few elements that one thread handles at a time, and the ways to move them.

namespace ra {
template <class T, int N> struct Pack {
  T at[N];
  RA_DEVICE T& operator[](int e) { return at[e]; }
  RA_DEVICE const T& operator[](int e) const { return at[e]; }
};

// What one load instruction moves. Copying whole words keeps compilers from splitting it.
template <int BYTES> struct alignas(BYTES < 16 ? BYTES : 16) Words {
  using Word = Choose<BYTES == 1, u8, Choose<BYTES == 2, u16, u32>>;
  Word word[BYTES / sizeof(Word)];
};

// N adjacent elements, aligned to their total size or to 16 bytes. The plain cpu needs neither.
template <int N, class T> RA_DEVICE Pack<T, N> load_vector(const T* from) {
#if RA_HOST
  RA_ASSERT(u64(from) % alignof(Words<N * sizeof(T)>) == 0, "a misaligned vector load");
  Pack<T, N> pack;
  for (int e = 0; e < N; ++e) pack[e] = from[e];
  return pack;
#else
  const auto words = *reinterpret_cast<const Words<N * sizeof(T)>*>(from);
  return bit_cast<Pack<T, N>>(words);
#endif
}

template <int N, class T> RA_DEVICE void store_vector(T* to, const Pack<T, N>& pack) {
#if RA_HOST
  RA_ASSERT(u64(to) % alignof(Words<N * sizeof(T)>) == 0, "a misaligned vector store");
  for (int e = 0; e < N; ++e) to[e] = pack[e];
#else
  *reinterpret_cast<Words<N * sizeof(T)>*>(to) = bit_cast<Words<N * sizeof(T)>>(pack);
#endif
}

// `count` >= 1 elements, `stride` apart. The last is repeated to fill the pack.
template <int N, class T, class Index>
RA_DEVICE Pack<T, N> load_strided(const T* from, Index stride, int count) {
  Pack<T, N> pack;
  RA_UNROLL for (int e = 0; e < N; ++e) pack[e] = from[lesser(e, count - 1) * stride];
  return pack;
}

template <int N, class T, class Index>
RA_DEVICE void store_strided(T* to, Index stride, int count, const Pack<T, N>& pack) {
  RA_UNROLL for (int e = 0; e < N; ++e)
    if (e < count) to[e * stride] = pack[e];
}

// Adjacent elements: one instruction if the pack is FULL.
template <bool FULL, int N, class T> RA_DEVICE Pack<T, N> load_run(const T* from, int count) {
  if constexpr (FULL) {
    return load_vector<N>(from);
  } else {
    const auto pack = load_strided<N>(from, 1, count);
    keep_loads_in_branch();
    return pack;
  }
}

template <bool FULL, int N, class T>
RA_DEVICE void store_run(T* to, int count, const Pack<T, N>& pack) {
  if constexpr (FULL) store_vector(to, pack);
  else store_strided(to, 1, count, pack);
}

template <int N> RA_DEVICE Pack<bool, N> truths(const Pack<b8, N>& stored) {
  Pack<bool, N> pack;
  RA_UNROLL for (int e = 0; e < N; ++e) pack[e] = widen(stored[e]);
  return pack;
}

template <int N, class T> RA_DEVICE Pack<T, N> splat(T value) {
  Pack<T, N> pack;
  RA_UNROLL for (int e = 0; e < N; ++e) pack[e] = value;
  return pack;
}

template <int N, class T, class Index>
RA_DEVICE Pack<T, N> count_from(Index first, Index stride, int count) {
  Pack<T, N> pack;
  RA_UNROLL for (int e = 0; e < N; ++e) pack[e] = T(first + lesser(e, count - 1) * stride);
  return pack;
}
}  // namespace ra
