// random: fills a dense array with draws from a distribution.
// Bits:  block b of the array, four 32-bit draws or two 64-bit ones, comes from Philox at counter
//        (first + b, attempt). So no draw depends on the grid or on another block.
// Limit: the rate of writing memory, with arithmetic close behind.

#include "draws.h"

namespace ra::random {
// A thread takes BATCH blocks at a time, which share the work of indexing and overlap in time.
template <int THREADS, int BATCH, bool SCALED, class Distribution, class T>
RA_DEVICE void reals(T* out, Stream stream, T scale, T shift, i64 size) {
  constexpr int N = DRAWS<T>, SPAN = THREADS * BATCH * N;
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item((size + (SPAN - 1)) / SPAN, [&](i64 group) {
    const i64 first = group * (THREADS * BATCH) + thread;
    // The elements from this thread's first to the end of the group; it may be negative.
    const int room = int(lesser<i64>(SPAN, size - group * SPAN)) - thread * N;
    Block<T> draws[BATCH];
    RA_UNROLL for (int i = 0; i < BATCH; ++i) {
      draws[i] = Distribution::from(stream.words<Wrapping<T>>(first + i * THREADS));
      if constexpr (SCALED)
        RA_UNROLL for (int e = 0; e < N; ++e) draws[i][e] = draws[i][e] * scale + shift;
    }
    T* const to = out + first * N;
    if (room >= SPAN - (THREADS - 1) * N) {
      RA_UNROLL for (int i = 0; i < BATCH; ++i) store_vector(to + i * THREADS * N, draws[i]);
    } else {
      RA_UNROLL for (int i = 0; i < BATCH; ++i)
        store_strided(to + i * THREADS * N, 1, room - i * THREADS * N, draws[i]);
    }
  });
}

// Stores draw(block, count) for each block, where `count` of its draws lie inside the array.
template <int THREADS, int N, class T, class Draw>
RA_DEVICE void fill(T* out, i64 size, Draw draw) {
  for_each<THREADS>((size + (N - 1)) / N, [&](i64 block) {
    const int count = lesser<i64>(N, size - block * N);
    const Pack<T, N> draws = draw(block, count);
    if (count == N) store_vector(out + block * N, draws);
    else store_strided(out + block * N, 1, count, draws);
  });
}

// Integers in [0, span], by Lemire's method: scale a word to the range, and try the next attempt's
// if it is one of the 2^bits mod range words that would make some results likelier than others.
template <class Word>
RA_DEVICE Block<Word> unbiased(Stream stream, i64 block, const Block<Word>& spans) {
  Block<Word> draws = {};
  u32 pending = (1 << DRAWS<Word>) - 1;
  RA_NO_UNROLL for (u32 attempt = 0; pending; ++attempt) {
    const auto words = stream.words<Word>(block, attempt);
    RA_UNROLL for (int e = 0; e < DRAWS<Word>; ++e) {
      const Word range = spans[e] + 1, fraction = words[e] * range;  // a full range wraps to 0
      if (!(pending >> e & 1) || (fraction < range && fraction < -range % range)) continue;
      draws[e] = range ? high_product(words[e], range) : words[e];
      pending ^= 1 << e;
    }
  }
  return draws;
}

// T is unsigned, so that one kernel serves every integer dtype of its size.
template <int THREADS, class Word, class T>
RA_DEVICE void integers(T* out, Stream stream, u64 low, u64 span, i64 size) {
  constexpr int N = DRAWS<Word>;
  fill<THREADS, N>(out, size, [&](i64 block, int) {
    const auto offsets = unbiased(stream, block, splat<N>(Word(span)));
    Pack<T, N> draws;
    RA_UNROLL for (int e = 0; e < N; ++e) draws[e] = T(low) + offsets[e];
    return draws;
  });
}

// Each element holds its own span, and is replaced by a draw from [0, span].
template <int THREADS> RA_DEVICE void integers_within(u64* spans, Stream stream, i64 size) {
  fill<THREADS, 2>(spans, size, [&](i64 block, int count) {
    return unbiased(stream, block, load_strided<2>(spans + 2 * block, 1, count));
  });
}
}  // namespace ra::random
