// multiply_directly: out = a @ b with any strides, for products that tiles would mostly leave
//        empty: small ones, stacks of tiny matrices, and a matrix times a vector.
// Work:  a team of threads sums each element of the row-major result, straight from the cache. Its
//        members are adjacent threads where memory runs along k, and lie far apart where it does not.
// Sums:  float32 for halves, in an order that the layouts fix.
// Limit: memory bandwidth. Every size is an argument, so two kernels serve a dtype.

#include "complex.h"
#include "wave.h"

namespace ra::direct {
// Along one operand: from matrix to matrix, from row to row of the result or column to column, and k.
struct Strides { i64 matrix, line, k; };

struct Divisor {
  i32 size;
  u32 magic, shift;

  // Divides `index`, and gives the remainder.
  RA_DEVICE i32 take(i32& index) const {
    const i32 above = quotient(index, magic, shift), rest = index - above * size;
    index = above;
    return rest;
  }
};

// The next COUNT products, of which only `left` exist unless they are FULL. All loads come first.
template <int COUNT, bool FULL, class T>
RA_DEVICE void add_products(Wide<T>& sum, const T*& a, i64 a_step, const T*& b, i64 b_step, i32 left) {
  T x[COUNT] = {}, y[COUNT] = {};
  RA_UNROLL for (int e = 0; e < COUNT; ++e, a += a_step, b += b_step)
    if (FULL || e < left) x[e] = *a, y[e] = *b;
  RA_UNROLL for (int e = 0; e < COUNT; ++e) sum = sum + widen(x[e]) * widen(y[e]);
}

// A team's threads differ in the bits of their index from `low` up to `high`. Adjacent teams take
// adjacent places along `inner`, which counts the result's rows if `by_columns`, else its columns.
// Without TEAMS each sum is short and one thread's, and fewer registers let more threads run.
template <int THREADS, bool TEAMS, class T>
RA_DEVICE void multiply_directly(T* out, const T* a, const T* b, Strides along_a, Strides along_b,
                                 Divisor inner, Divisor outer, i32 by_columns, i32 results, i32 k,
                                 i32 low, i32 high) {
  constexpr int AHEAD = sizeof(T) == 16 ? 4 : 8;
  if constexpr (!TEAMS) low = high = 0;
  const i32 thread = THREADS == 1 ? 0 : threadIdx.x, bits = high - low, teams = THREADS >> bits;
  const i32 member = (thread & ((1 << high) - 1)) >> low;
  const i32 team = (thread & ((1 << low) - 1)) | (thread >> high << low);
  for_each_block_item(i32(((i64(results) << bits) + (THREADS - 1)) / THREADS), [&](i32 group) {
    const bool present = group * teams + team < results;
    i32 matrix = present ? group * teams + team : 0;
    const i32 fast = inner.take(matrix), slow = outer.take(matrix);
    const i32 row = by_columns ? fast : slow, column = by_columns ? slow : fast;
    const T* x = a + (matrix * along_a.matrix + row * along_a.line + member * along_a.k);
    const T* y = b + (matrix * along_b.matrix + column * along_b.line + member * along_b.k);
    const i64 x_step = along_a.k * (1 << bits), y_step = along_b.k * (1 << bits);

    Wide<T> sum = {};
    i32 left = present ? (k - member + (1 << bits) - 1) >> bits : 0;
    RA_NO_UNROLL for (; TEAMS && left >= AHEAD; left -= AHEAD)
      add_products<AHEAD, true>(sum, x, x_step, y, y_step, left);
    RA_NO_UNROLL for (; left > 0; left -= 4) add_products<4, false>(sum, x, x_step, y, y_step, left);
    if (bits)
      sum = reduce_threads<THREADS>(sum, 1 << low, 1 << high, [](auto p, auto q) { return p + q; });

    const i32 columns = by_columns ? outer.size : inner.size;
    if (present && member == 0)
      out[matrix * inner.size * outer.size + row * columns + column] = cast<T>(sum);
  });
}
}  // namespace ra::direct
