// dropout: out[i] = x[i] * (word i < dropped ? 0 : scale), for dense and aligned arrays.
// Bits:  word i is word i % 4 of Philox at the counter i / 4, with *seed as its key. So the seed
//        alone gives the same mask again, on any device and for any dtype.
// Limit: memory bandwidth, with Philox's arithmetic close behind.

#include "philox.h"

namespace ra::dropout {
constexpr int WIDTH = 8;

template <int THREADS, class T>
RA_DEVICE void thin_out(T* out, const T* x, const u64* seed, u32 dropped, Wide<T> scale, i64 size) {
  const u64 key = *seed;
  for_each<THREADS>((size + (WIDTH - 1)) / WIDTH, [&](i64 pack) {
    const i64 first = pack * WIDTH;
    const int count = lesser<i64>(WIDTH, size - first);
    auto values = count == WIDTH ? load_run<true, WIDTH>(x + first, count)
                                 : load_run<false, WIDTH>(x + first, count);
    RA_UNROLL for (int e = 0; e < WIDTH; e += 4) {
      const auto words = philox(key, (first + e) / 4, 0);
      RA_UNROLL for (int w = 0; w < 4; ++w)
        values[e + w] = cast<T>(widen(values[e + w]) * (words[w] < dropped ? 0 : scale));
    }
    if (count == WIDTH) store_vector(out + first, values);
    else store_strided(out + first, 1, count, values);
  });
}
}  // namespace ra::dropout
