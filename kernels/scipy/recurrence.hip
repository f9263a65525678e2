// recurrence: recursive filters along the middle axis of x[o, i, c], in transposed direct form II.
// Work:  a signal is cut into chunks, one for each thread. A first launch finds the state in which
//        each chunk would end if it began at rest. Steps of doubling reach add to each what the
//        earlier ones leave in it, and a last launch filters each chunk from its true state.
//        Nothing flows backwards, and no block waits for another.
// Sums:  a narrow filter's powers have large entries that cancel, so the doubling steps work in
//        twice the precision. Each then rounds a state once, as a step of the filter does.
// Limit: memory bandwidth. A signal that is cut is read twice.

#include "complex.h"
#include "polynomial.h"
#include "target/scheduling.h"

namespace ra {
// SECTIONS filters in a row. Each has b[0], ..., b[ORDER] and a[1], ..., a[ORDER].
template <int SECTIONS, int ORDER, class T> struct Cascade {
  static constexpr int STATES = SECTIONS * ORDER;
  Pack<T, 2 * ORDER + 1> sections[SECTIONS];

  RA_DEVICE T step(Pack<T, STATES>& state, T x) const {
    RA_UNROLL for (int s = 0; s < SECTIONS; ++s) {
      const T y = sections[s][0] * x + state[s * ORDER];
      RA_UNROLL for (int j = 1; j <= ORDER; ++j) {
        const T change = sections[s][j] * x - sections[s][ORDER + j] * y;
        state[s * ORDER + j - 1] = j < ORDER ? change + state[s * ORDER + j] : change;
      }
      x = y;
    }
    return x;
  }
};

// With `out` null, it writes ends[o, chunk, c, state]. Otherwise a chunk begins where `ends` says
// that the one before it ends. `initial` and `last` are [o, c, state]; a null `initial` is zeros.
// Only the first `states` are in use: the rest belong to coefficients that change nothing.
template <int THREADS, int SECTIONS, int ORDER, class T>
RA_DEVICE void recurrence_chunks(T* out, T* last, T* ends, const T* x, const T* initial,
                                 const T* coefficients, i64 outer, i64 length, i64 inner,
                                 i64 outer_step, i64 step, i64 inner_step, i64 chunks, i64 span,
                                 int states) {
  using Filter = Cascade<SECTIONS, ORDER, T>;
  constexpr int RUN = sizeof(T) > 8 ? 8 : 16, BATCH = 8;
  // Samples pass through the tile so that lanes move neighbours. Its odd pitch spreads the banks.
  __shared__ T tile[THREADS][RUN + 1];
  __shared__ i64 sources[THREADS], targets[THREADS], counts[THREADS];
  // By way of shared memory the coefficients reach vector registers. AMD has too few scalar ones.
  __shared__ Filter shared_filter;
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  const i64 items = outer * chunks * inner;
  const auto wait = [] { if constexpr (THREADS > 1) __syncthreads(); };
  if (thread == 0) shared_filter = *reinterpret_cast<const Filter*>(coefficients);
  wait();
  const Filter filter = shared_filter;
  const bool across = inner >= RUN;
  const int first_row = across ? thread : thread / RUN, first_column = across ? 0 : thread % RUN;
  const int rows_apart = across ? 0 : THREADS / RUN, columns_apart = across || THREADS == 1;

  for_each_block_item((items + THREADS - 1) / THREADS, [&](i64 group) {
    const bool active = group * THREADS + thread < items;
    const i64 item = active ? group * THREADS + thread : 0, place = item / inner;
    const i64 c = item - place * inner, o = place / chunks, chunk = place - o * chunks;
    const i64 count = active ? lesser(span, length - chunk * span) : 0, own = (o * inner + c) * states;
    wait();
    sources[thread] = o * outer_step + chunk * span * step + c * inner_step;
    targets[thread] = (o * length + chunk * span) * inner + c;
    counts[thread] = count;
    auto state = splat<Filter::STATES>(cast<T>(0));
    if (chunk ? out != nullptr : initial != nullptr) {
      const T* from = chunk ? ends + (item - inner) * states : initial + own;
      RA_UNROLL for (int j = 0; j < Filter::STATES; ++j)
        if (j < unhoisted(states)) state[j] = from[j];
    }
    wait();

    RA_NO_UNROLL for (i64 done = 0; done < span; done += RUN) {
      RA_NO_UNROLL for (int first = 0; first < RUN; first += BATCH) {
        const int row = first_row + first * rows_apart, column = first_column + first * columns_apart;
        Pack<T, BATCH> loaded;
        RA_UNROLL for (int u = 0; u < BATCH; ++u) {
          const i64 at = done + column + u * columns_apart;
          loaded[u] = x[sources[row + u * rows_apart] + (at < counts[row + u * rows_apart] ? at : 0) * step];
        }
        RA_UNROLL for (int u = 0; u < BATCH; ++u) tile[row + u * rows_apart][column + u * columns_apart] = loaded[u];
      }
      wait();
      const int steps = greater<i64>(0, lesser<i64>(RUN, count - done));
      RA_NO_UNROLL for (int e = 0; e < steps; ++e) tile[thread][e] = filter.step(state, tile[thread][e]);
      wait();
      // A thread takes from the very places that it fills next, so it need not wait again.
      if (out) {
        RA_NO_UNROLL for (int u = 0; u < RUN; ++u) {
          const int row = first_row + u * rows_apart, column = first_column + u * columns_apart;
          if (done + column < counts[row]) out[targets[row] + (done + column) * inner] = tile[row][column];
        }
      }
    }
    if (active && (!out || chunk == chunks - 1)) {
      T* to = out ? last + own : ends + item * states;
      RA_UNROLL for (int j = 0; j < Filter::STATES; ++j)
        if (j < unhoisted(states)) to[j] = state[j];
    }
  });
}

// out[o, chunk, c] = ends[o, chunk, c] + power @ ends[o, chunk - reach, c], in real numbers. Each
// entry of `power` is a pair, whose sum it stands for. The sum is Ogita, Rump and Oishi's Dot2.
template <int THREADS, class T>
RA_DEVICE void recurrence_carries(T* out, const T* ends, const T* power, i64 items, i64 chunks,
                                  i64 inner, i64 reach, int states) {
  for_each<THREADS>(items * states, [&](i64 work) {
    const i64 item = work / states;
    T sum = ends[work], error = 0;
    if (item / inner % chunks >= reach) {
      const T* earlier = ends + (item - reach * inner) * states;
      const T* row = power + (work - item * states) * states * 2;
      for (int j = 0; j < states; ++j) {
        const T high = row[2 * j], value = earlier[j], product = high * value;
        const T next = sum + product, taken = next - sum;
        error += (sum - (next - taken)) + (product - taken) +
                 (fused(high, value, -product) + row[2 * j + 1] * value);
        sum = next;
      }
    }
    out[work] = sum + error;
  });
}

// One section of any order. A block takes a whole signal, and its threads share out the states,
// which lie in rings[o, c] of order + 1 places.
template <int THREADS, class T>
RA_DEVICE void recurrence_rings(T* out, T* last, T* rings, const T* x, const T* initial,
                                const T* coefficients, i64 outer, i64 length, i64 inner,
                                i64 outer_step, i64 step, i64 inner_step, i64 order) {
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item(outer * inner, [&](i64 signal) {
    const i64 o = signal / inner, c = signal - o * inner;
    T* ring = rings + signal * (order + 1);
    i64 head = 0;
    const auto ahead = [&](i64 j) { return head + j > order ? head + j - order - 1 : head + j; };
    for (i64 j = thread; j < order; j += THREADS)
      ring[j] = initial ? initial[signal * order + j] : cast<T>(0);
    if constexpr (THREADS > 1) __syncthreads();
    for (i64 i = 0; i < length; ++i, head = ahead(1)) {
      const T value = x[o * outer_step + i * step + c * inner_step];
      const T y = coefficients[0] * value + ring[head];
      if (thread == 0) out[(o * length + i) * inner + c] = y;
      for (i64 j = thread + 1; j <= order; j += THREADS) {
        const T change = coefficients[j] * value - coefficients[order + j] * y;
        ring[ahead(j)] = j < order ? change + ring[ahead(j)] : change;
      }
      if constexpr (THREADS > 1) __syncthreads();
    }
    for (i64 j = thread; j < order; j += THREADS) last[signal * order + j] = ring[ahead(j)];
  });
}
}  // namespace ra
