// Packs of 8 elements of a dense array of any size.

namespace ra::blockwise {
constexpr int WIDTH = 8;

// The pack at `first` of an array of `size`. Past its end the last element repeats.
template <class T> RA_DEVICE Pack<T, WIDTH> load(const T* from, i64 first, i64 size) {
  if (first + WIDTH <= size) return load_vector<WIDTH>(from + first);
  first = lesser(first, size - 1);
  return load_run<false, WIDTH>(from + first, int(size - first));
}

template <class T> RA_DEVICE void store(T* to, i64 first, i64 size, const Pack<T, WIDTH>& pack) {
  if (first + WIDTH <= size) store_vector(to + first, pack);
  else if (first < size) store_strided(to + first, 1, int(size - first), pack);
}
}  // namespace ra::blockwise
