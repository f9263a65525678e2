// What comes before and after a product with a quantized weight. x is (count, columns), row-major.
//
// LLM.int8: a column of x with an element of magnitude OUTLIER or more, or a NaN, is multiplied as
// it is. The rest of each row is rounded to int8, in steps of 1 / 127 of its largest magnitude
// below OUTLIER. These are bitsandbytes' rules.

#include "quantized.h"
#include "wave.h"

namespace ra {
constexpr f32 OUTLIER = 6;

RA_DEVICE f32 magnitude_of(f32 x) { return bit_cast<f32>(bit_cast<u32>(x) & 0x7fffffff); }

// x with its columns in the weight's order, if that is not null, and with zeros up to `pitch`.
template <int THREADS, class Bits>
RA_DEVICE void arrange_input(Bits* out, const Bits* x, const i32* order, i64 size, int columns,
                             int pitch) {
  for_each<THREADS>(size, [&](i64 item) {
    const i64 m = item / pitch;
    u32 column = item - m * pitch;
    if (order && column < columns) column = order[column];
    out[item] = column < columns ? x[m * columns + column] : 0;
  });
}

template <int THREADS, class T>
RA_DEVICE void add_splits(T* out, const f32* partials, const T* bias, i64 size, int rows,
                          int splits) {
  for_each<THREADS>(size, [&](i64 item) {
    f32 sum = partials[item];
    for (int split = 1; split < splits; ++split) sum += partials[split * size + item];
    out[item] = cast<T>(bias ? sum + widen(bias[item % rows]) : sum);
  });
}

template <int THREADS, class T>
RA_DEVICE void mark_outliers(u8* marks, const T* x, int count, int columns) {
  for_each<THREADS>(columns, [&](int column) {
    bool ordinary = true;
    for (i64 m = 0; m < count; ++m)
      ordinary &= magnitude_of(widen(x[m * columns + column])) < OUTLIER;
    marks[column] = !ordinary;
  });
}

// The number of marked columns, and then those columns in order.
template <int THREADS> RA_DEVICE void list_outliers(i32* listed, const u8* marks, int columns) {
  __shared__ int counts[THREADS];
  const int thread = THREADS == 1 ? 0 : threadIdx.x, each = (columns + THREADS - 1) / THREADS;
  const int end = lesser(columns, (thread + 1) * each);
  int own = 0, place = 0;
  for (int column = thread * each; column < end; ++column) own += marks[column];
  counts[thread] = own;
  if constexpr (THREADS > 1) __syncthreads();
  for (int earlier = 0; earlier < thread; ++earlier) place += counts[earlier];
  for (int column = thread * each; own && column < end; ++column)
    if (marks[column]) listed[++place] = column;
  if (thread == THREADS - 1) listed[0] = place;
}

// A block for each row, and one more for the list. `steps` gets what 1 stands for in each row.
template <int THREADS, class T>
RA_DEVICE void round_input(i8* out, f32* steps, i32* listed, const u8* marks, const T* x, int count,
                           int columns, int pitch) {
  __shared__ f32 largest;
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item(count + 1, [&](i64 m) {
    if (m == count) return list_outliers<THREADS>(listed, marks, columns);
    const T* row = x + m * columns;
    f32 most = 0;
    for (int column = thread; column < columns; column += THREADS)
      if (const f32 size = magnitude_of(widen(row[column])); size < OUTLIER)
        most = greater(most, size);
    most = reduce_threads<THREADS>(most, 1, THREADS, [](f32 a, f32 b) { return greater(a, b); });
    if (!thread) largest = most, steps[m] = most / 127;
    if constexpr (THREADS > 1) __syncthreads();
    const f32 factor = 127 / greater(largest, 0x1p-120f);
    for (int column = thread; column < pitch; column += THREADS) {
      const f32 scaled = column < columns && !marks[column] ? widen(row[column]) * factor : 0;
      // Adding 1.5 * 2^23 leaves the nearest integer in the last bits.
      out[m * pitch + column] = i8(bit_cast<u32>(scaled + 0x1.8p23f));
    }
  });
}

// A thread takes one row of the weight and ROWS rows of x, which share its scattered reads.
template <int THREADS, int ROWS, class W, class T>
RA_DEVICE void add_outliers(const W& weights, T* out, const f32* partials, const T* bias,
                            const f32* steps, const i32* listed, const T* x, int count,
                            int splits) {
  const i64 rows = weights.rows;
  for_each<THREADS>((count + ROWS - 1) / ROWS * rows, [&](i64 item) {
    const i64 first = item / rows * ROWS;
    const u32 row = item % rows;
    f32 sums[ROWS] = {};
    for (int place = 1; place <= listed[0]; ++place) {
      const int column = listed[place];
      const f32 code = weights.byte_at(row, column);
      RA_UNROLL for (int m = 0; m < ROWS; ++m)
        if (first + m < count) sums[m] += code * widen(x[(first + m) * weights.columns + column]);
    }
    const f32 scale = weights.affine(weights.load_common(row / BAND, row % BAND, 0), 0).scale / 127;
    RA_UNROLL for (int m = 0; m < ROWS; ++m) {
      if (first + m >= count) continue;
      f32 sum = 0;
      for (i64 split = 0; split < splits; ++split)
        sum += partials[(split * count + first + m) * rows + row];
      sum = sum * steps[first + m] + sums[m] * scale;
      out[(first + m) * rows + row] = cast<T>(bias ? sum + widen(bias[row]) : sum);
    }
  });
}
}  // namespace ra
