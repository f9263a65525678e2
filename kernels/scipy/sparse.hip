// sparse: out[r, c] = the sum of values[k] * x[indices[k], c], for k in [indptr[r], indptr[r + 1]).
//         With no x, it is the sum of the values.
// Work:  the entries and the ends of the rows, merged in order, are cut into tiles of equal length
//        (Merrill and Garland), so rows of any lengths share the work evenly. Tile t starts in row
//        starts[t]. It leaves what it has of its last row in carries[t], which `add_carries` adds.
// Sums:  in an order that only the rows' lengths fix, with no atomics.
// Limit: memory bandwidth, and the cache's hits in x.

#include "complex.h"

namespace ra::sparse {
// A long row is summed from the totals of runs of this many entries.
constexpr int RUN = 32;

template <class T, class Value, class Index>
RA_DEVICE T product(const Value* values, const T* x, const Index* indices, i64 k, i64 step) {
  const T value = cast<T>(values[k]);
  return x ? multiply(value, x[indices[k] * step]) : value;
}

// A block reads a tile's entries side by side, and then each thread sums whole rows. x is a vector.
template <int THREADS, int TILE, class T, class Value, class Index>
RA_DEVICE void by_blocks(T* out, T* carries, const Value* values, const T* x, const Index* indptr,
                         const Index* indices, const i64* starts, i64 rows, i64 count, i64 tiles) {
  // The gap after each run puts the runs' k-th entries in different banks.
  __shared__ T products[TILE + TILE / RUN], runs[TILE / RUN];
  const int thread = threadIdx.x;
  for_each_block_item(tiles, [&](i64 tile) {
    const i64 row = starts[tile], last = starts[tile + 1], first = tile * TILE - row;
    const int length = lesser((tile + 1) * TILE - last, count) - first, whole = last - row;
    T loaded[TILE / THREADS];
    if (length) {
      RA_UNROLL for (int e = 0; e < TILE / THREADS; ++e)
        loaded[e] = product(values, x, indices, first + lesser(thread + e * THREADS, length - 1), 1);
      RA_UNROLL for (int e = 0; e < TILE / THREADS; ++e) {
        const int at = thread + e * THREADS;
        products[at + at / RUN] = loaded[e];
      }
    }
    __syncthreads();
    if (thread < length / RUN) {
      T total = cast<T>(0);
      RA_UNROLL for (int k = 0; k < RUN; ++k) total = add(total, products[thread * (RUN + 1) + k]);
      runs[thread] = total;
    }
    __syncthreads();
    RA_NO_UNROLL for (int r = thread; r <= whole; r += THREADS) {
      const int end = r < whole ? indptr[row + r + 1] - first : length;
      T total = cast<T>(0);
      RA_NO_UNROLL for (int at = r ? indptr[row + r] - first : 0; at < end;) {
        const bool is_run = at % RUN == 0 && at + RUN <= end;
        total = add(total, is_run ? runs[at / RUN] : products[at + at / RUN]);
        at += is_run ? RUN : 1;
      }
      *(r < whole ? out + row + r : carries + tile) = total;
    }
    __syncthreads();
  });
}

// A thread walks a tile for one column of x, so adjacent threads read along x's rows.
template <int THREADS, int TILE, class T, class Value, class Index>
RA_DEVICE void by_threads(T* out, T* carries, const Value* values, const T* x, const Index* indptr,
                          const Index* indices, const i64* starts, i64 rows, i64 count, i64 tiles,
                          i64 columns) {
  for_each<THREADS>(tiles * columns, [&](i64 item) {
    const i64 tile = item / columns, column = item % columns, last = starts[tile + 1];
    const T* const own = x ? x + column : x;
    i64 k = tile * TILE - starts[tile];
    RA_NO_UNROLL for (i64 row = starts[tile]; row <= last; ++row) {
      const i64 end = row < last ? indptr[row + 1] : lesser((tile + 1) * TILE - last, count);
      T total = cast<T>(0);
      for (; k < end; ++k) total = add(total, product(values, own, indices, k, columns));
      *(row < last ? out + row * columns + column : carries + item) = total;
    }
  });
}

// The first tile that stops inside a row adds all of that row's carries.
template <int THREADS, class T, class Index>
RA_DEVICE void add_carries(T* out, const T* carries, const Index* indptr, const i64* starts,
                           i64 rows, i64 tiles, i64 columns, i64 length) {
  for_each<THREADS>(tiles * columns, [&](i64 item) {
    const i64 tile = item / columns, column = item % columns, row = starts[tile + 1];
    if (row == rows || (tile && starts[tile] == row)) return;
    const i64 end = (indptr[row + 1] + row) / length;
    T total = out[row * columns + column];
    const auto take = [&](i64 each) { total = add(total, carries[each * columns + column]); };
    i64 each = tile;
    // A run's loads overlap, or a long row would wait for memory once for each of its tiles.
    RA_NO_UNROLL for (; each + RUN <= end; each += RUN) {
      RA_UNROLL for (int k = 0; k < RUN; ++k) take(each + k);
    }
    for (; each < end; ++each) take(each);
    out[row * columns + column] = total;
  });
}
}  // namespace ra::sparse
