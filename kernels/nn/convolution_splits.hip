// add_splits: out[i] = the sum over s of partials[s, i], for a convolution whose taps were split.
// Work:  one thread for each element of the result.
// Sums:  in the partial sums' type and in the order of the splits, rounded once.
// Limit: latency, since only a small result is split.

namespace ra {
template <int THREADS, class T, class Sum>
RA_DEVICE void add_splits(T* out, const Sum* partials, i64 size, int splits) {
  constexpr int AT_ONCE = 8;
  for_each<THREADS>(size, [&](i64 item) {
    Sum sum = 0;
    RA_NO_UNROLL for (int first = 0; first < splits; first += AT_ONCE) {
      Sum parts[AT_ONCE];
      RA_UNROLL for (int n = 0; n < AT_ONCE; ++n)
        parts[n] = first + n < splits ? partials[(first + n) * size + item] : Sum(0);
      RA_UNROLL for (int n = 0; n < AT_ONCE; ++n) sum += parts[n];
    }
    out[item] = cast<T>(sum);
  });
}
}  // namespace ra
