// solve: solutions, inverses, determinants and Cholesky factors of small matrices, in one launch.
// Data:  inputs have any strides, and results are row-major. A null `b` is the identity.
// Work:  `*_by_threads` give each of many tiny matrices a thread, which keeps it in registers.
//        `*_by_blocks` give each of a few a block, which keeps it in shared memory.
// Math:  elimination with partial pivoting, as LAPACK's. Both ways round alike, to the bit.
//        A matrix that holds NaN or infinity gives NaN, except that Cholesky reports it.
// Limit: memory bandwidth for the threads; the barriers of each step for the blocks.

#include "determinant.h"
#include "wave.h"

namespace ra::small {
// What `info` says of a matrix that failed.
constexpr i32 FAILED = 1, NOT_FINITE = -1000;

template <class T> struct Stack {
  const T* first;
  i64 step, down, across;

  RA_DEVICE T operator()(i64 matrix, i32 row, i32 column) const {
    return first[matrix * step + row * down + column * across];
  }
  RA_DEVICE T or_identity(i64 matrix, i32 row, i32 column) const {
    T x = cast<T>(i32(row == column));
    if (first) x = (*this)(matrix, row, column);
    return x;
  }

  // Loads a matrix, or its LOWER triangle. False if that is not finite. It walks, and adds up NaNs:
  // an offset or a comparison for each element would spill AMD's scalar registers.
  template <bool LOWER, int N> RA_DEVICE bool load(T (&at)[N][N], i64 matrix) const {
    RealOf<T> zero = 0;
    const T* row = first + matrix * step;
    RA_UNROLL for (int i = 0; i < N; ++i, row += down) {
      const T* element = row;
      RA_UNROLL for (int j = 0; j < (LOWER ? i + 1 : N); ++j, element += across)
        zero += real_dot(at[i][j] = *element, T{});
    }
    return zero == 0;
  }
};

// Part by part: a choice between whole structs would take their addresses.
template <class T> RA_DEVICE T pick(bool first, T x, T y) {
  if constexpr (is_complex<T>) return {first ? x.re : y.re, first ? x.im : y.im};
  else return first ? x : y;
}

template <class T> RA_DEVICE void swap_if(bool wanted, T& x, T& y) {
  const T old = x;
  x = pick(wanted, y, x);
  y = pick(wanted, old, y);
}

template <class T> RA_DEVICE T unknown() { return cast<T>(1) * not_a_number<RealOf<T>>(); }

// How good a pivot x is. NaN, which only an overflow can have made, is the worst.
template <class T> RA_DEVICE RealOf<T> merit(T x) { return rough_size(x) > 0 ? rough_size(x) : 0; }

// L and U of the matrix whose row i is the given one's `rows[i]`.
template <int N, class T> struct Factors {
  T at[N][N];
  i32 rows[N], swaps = 0;
  bool finite, singular = false;

  RA_DEVICE Factors(const Stack<T>& a, i64 matrix) {
    finite = a.template load<false>(at, matrix);
    RA_UNROLL for (int i = 0; i < N; ++i) rows[i] = i;
    RA_UNROLL for (int k = 0; k < N; ++k) {
      RealOf<T> best = merit(at[k][k]);
      i32 pivot = k;
      RA_UNROLL for (int i = k + 1; i < N; ++i) {
        pivot = merit(at[i][k]) > best ? i : pivot;
        best = greater(best, merit(at[i][k]));
      }
      swaps |= lesser(pivot - k, 1) << k;
      RA_UNROLL for (int i = k + 1; i < N; ++i) {
        swap_if(pivot == i, rows[k], rows[i]);
        RA_UNROLL for (int j = 0; j < N; ++j) swap_if(pivot == i, at[k][j], at[i][j]);
      }
      singular |= rough_size(at[k][k]) == 0;
      RA_UNROLL for (int i = k + 1; i < N; ++i) {
        at[i][k] = at[i][k] / at[k][k];
        RA_UNROLL for (int j = k + 1; j < N; ++j) at[i][j] = at[i][j] - at[i][k] * at[k][j];
      }
    }
  }

  RA_DEVICE void solve(T (&x)[N]) const {
    RA_UNROLL for (int k = 0; k < N; ++k) {
      RA_UNROLL for (int i = k + 1; i < N; ++i) x[i] = x[i] - at[i][k] * x[k];
    }
    RA_UNROLL for (int k = N - 1; k >= 0; --k) {
      x[k] = x[k] / at[k][k];
      RA_UNROLL for (int i = 0; i < k; ++i) x[i] = x[i] - at[i][k] * x[k];
    }
  }
};

template <int THREADS, int N, class T>
RA_DEVICE void solve_by_threads(T* out, i32* info, Stack<T> a, Stack<T> b, i64 count, i32 columns) {
  for_each<THREADS>(count, [&](i64 matrix) {
    const Factors<N, T> factors(a, matrix);
    info[matrix] = factors.finite && factors.singular ? FAILED : 0;
    RA_NO_UNROLL for (i32 column = 0; column < columns; ++column) {
      T x[N];
      RA_UNROLL for (int i = 0; i < N; ++i) x[i] = b.or_identity(matrix, factors.rows[i], column);
      factors.solve(x);
      T* to = out + (matrix * N * columns + column);
      RA_UNROLL for (int i = 0; i < N; ++i, to += columns)
        *to = pick(factors.finite, x[i], unknown<T>());
    }
  });
}

template <int THREADS, int N, class T>
RA_DEVICE void det_by_threads(T* det, T* sign, RealOf<T>* logarithm, Stack<T> a, i64 count) {
  for_each<THREADS>(count, [&](i64 matrix) {
    const Factors<N, T> factors(a, matrix);
    Determinant<T> found = {pick(factors.finite, cast<T>(1), unknown<T>())};
    RA_UNROLL for (int k = 0; k < N; ++k) found.include(factors.at[k][k], factors.swaps >> k & 1);
    found.store(det, sign, logarithm, matrix);
  });
}

// It reads the lower triangle. With `transposed`, the factor is stored transposed.
template <int THREADS, int N, class T>
RA_DEVICE void cholesky_by_threads(T* out, i32* info, Stack<T> a, i64 count, i32 transposed) {
  for_each<THREADS>(count, [&](i64 matrix) {
    T at[N][N] = {};
    const bool finite = a.template load<true>(at, matrix);
    RA_UNROLL for (int k = 0; k < N; ++k) {
      const RealOf<T> root = sqrt(cast<RealOf<T>>(at[k][k]));
      at[k][k] = cast<T>(root);
      RA_UNROLL for (int i = k + 1; i < N; ++i) {
        at[i][k] = at[i][k] / root;
        RA_UNROLL for (int j = k + 1; j <= i; ++j)
          at[i][j] = at[i][j] - at[i][k] * conjugate(at[j][k]);
      }
    }
    // A pivot that is not positive makes every later one NaN.
    const bool positive = cast<RealOf<T>>(at[N - 1][N - 1]) > 0;
    info[matrix] = !finite ? NOT_FINITE : positive ? 0 : FAILED;
    RA_UNROLL for (int i = 0; i < N; ++i) {
      RA_UNROLL for (int j = 0; j < N; ++j)
        out[matrix * N * N + i * N + j] = pick(transposed, at[j][i], at[i][j]);
    }
  });
}

// A block's matrix, with some right-hand sides as further columns. primitives/solve.py sees to it
// that they fit.
template <class T, int ELEMENTS, int ROWS> struct Table {
  T at[ELEMENTS], multipliers[ROWS], diagonal[ROWS];
  bool swapped[ROWS], finite;
};

template <int THREADS> struct Block {
  static constexpr int ACROSS = THREADS == 1 ? 1 : 16;
  const i32 thread = THREADS == 1 ? 0 : threadIdx.x;

  RA_DEVICE void meet() const {
    if constexpr (THREADS > 1) __syncthreads();
  }

  template <class Body> RA_DEVICE void along(i32 first, i32 end, Body body) const {
    RA_NO_UNROLL for (i32 i = first + thread; i < end; i += THREADS) body(i);
  }

  template <class Body>
  RA_DEVICE void over(i32 top, i32 bottom, i32 left, i32 right, Body body) const {
    RA_NO_UNROLL for (i32 i = top + thread / ACROSS; i < bottom; i += THREADS / ACROSS) {
      RA_NO_UNROLL for (i32 j = left + thread % ACROSS; j < right; j += ACROSS) body(i, j);
    }
  }

  // Waits until the last matrix is done with, then loads one, or its lower triangle.
  template <class Table, class T>
  RA_DEVICE void load(Table& table, i32 pitch, const Stack<T>& a, i64 matrix, i32 n, bool lower) const {
    meet();
    if (thread == 0) table.finite = true;
    meet();
    over(0, n, 0, n, [&](i32 i, i32 j) {
      if (lower && j > i) return;
      if (!is_finite(table.at[i * pitch + j] = a(matrix, i, j))) table.finite = false;
    });
  }

  // The first of the best rows from k down. Each wave finds it for itself.
  template <class T> RA_DEVICE i32 pivot_row(const T* column, i32 pitch, i32 k, i32 n) const {
    constexpr int LANES = THREADS == 1 ? 1 : WAVE;
    RealOf<T> best = -1;
    i32 row = n;
    const auto offer = [&](RealOf<T> size, i32 i) {
      if (size > best || (size == best && i < row)) best = size, row = i;
    };
    for (i32 i = k + thread % LANES; i < n; i += LANES) offer(merit(column[i * pitch]), i);
    if constexpr (THREADS > 1) {
      RA_UNROLL for (int distance = 1; distance < LANES; distance *= 2)
        offer(from_sibling(best, distance), from_sibling(row, distance));
      row = from_merged(row, LANES);
    }
    return row;
  }

  // Leaves U, with its diagonal apart, beside the right-hand sides. True if a pivot was zero.
  template <class Table> RA_DEVICE bool eliminate(Table& table, i32 pitch, i32 n, i32 width) const {
    bool singular = false;
    meet();
    RA_NO_UNROLL for (i32 k = 0; k < n; ++k) {
      const i32 row = pivot_row(table.at + k, pitch, k, n);
      const auto pivot = table.at[row * pitch + k];
      singular |= rough_size(pivot) == 0;
      if (thread == 0) table.diagonal[k] = pivot, table.swapped[k] = row != k;
      along(k + 1, n, [&](i32 i) {
        table.multipliers[i] = table.at[(i == row ? k : i) * pitch + k] / pivot;
      });
      along(k + 1, width, [&](i32 j) {
        swap_if(true, table.at[k * pitch + j], table.at[row * pitch + j]);
      });
      meet();
      over(k + 1, n, k + 1, width, [&](i32 i, i32 j) {
        table.at[i * pitch + j] = table.at[i * pitch + j] - table.multipliers[i] * table.at[k * pitch + j];
      });
      meet();
    }
    return singular;
  }
};

// Each `share` of the columns has a block of its own, which factors the matrix again.
template <int THREADS, int ELEMENTS, int ROWS, class T>
RA_DEVICE void solve_by_blocks(T* out, i32* info, Stack<T> a, Stack<T> b, i32 count, i32 columns,
                               i32 n, i32 share) {
  __shared__ Table<T, ELEMENTS, ROWS> table;
  const Block<THREADS> block;
  const i32 shares = (columns + share - 1) / share, pitch = (n + share) | 1;
  for_each_block_item(count * shares, [&](i32 item) {
    const i32 matrix = item / shares, first = item % shares * share;
    const i32 own = lesser(share, columns - first);
    block.load(table, pitch, a, matrix, n, false);
    block.over(0, n, 0, own, [&](i32 i, i32 j) {
      table.at[i * pitch + n + j] = b.or_identity(matrix, i, first + j);
    });
    const bool singular = block.eliminate(table, pitch, n, n + own);
    if (block.thread == 0 && first == 0) info[matrix] = table.finite && singular ? FAILED : 0;
    RA_NO_UNROLL for (i32 k = n - 1; k >= 0; --k) {
      block.along(0, (k + 1) * own, [&](i32 place) {
        const i32 i = place / own, j = place % own;
        const T x = table.at[k * pitch + n + j] / table.diagonal[k];
        T& side = table.at[i * pitch + n + j];
        if (i < k) side = side - table.at[i * pitch + k] * x;
        else out[(i64(matrix) * n + k) * columns + first + j] = pick(table.finite, x, unknown<T>());
      });
      block.meet();
    }
  });
}

template <int THREADS, int ELEMENTS, int ROWS, class T>
RA_DEVICE void det_by_blocks(T* det, T* sign, RealOf<T>* logarithm, Stack<T> a, i32 count, i32 n) {
  __shared__ Table<T, ELEMENTS, ROWS> table;
  const Block<THREADS> block;
  for_each_block_item(count, [&](i32 matrix) {
    block.load(table, n | 1, a, matrix, n, false);
    block.eliminate(table, n | 1, n, n);
    if (block.thread) return;
    Determinant<T> found = {pick(table.finite, cast<T>(1), unknown<T>())};
    RA_NO_UNROLL for (i32 k = 0; k < n; ++k) found.include(table.diagonal[k], table.swapped[k]);
    found.store(det, sign, logarithm, matrix);
  });
}

template <int THREADS, int ELEMENTS, int ROWS, class T>
RA_DEVICE void cholesky_by_blocks(T* out, i32* info, Stack<T> a, i32 count, i32 transposed, i32 n) {
  __shared__ Table<T, ELEMENTS, ROWS> table;
  const Block<THREADS> block;
  const i32 pitch = n | 1, down = transposed ? 1 : n, across = transposed ? n : 1;
  for_each_block_item(count, [&](i32 matrix) {
    block.load(table, pitch, a, matrix, n, true);
    bool positive = true;
    RA_NO_UNROLL for (i32 k = 0; k < n; ++k) {
      block.meet();
      const RealOf<T> corner = cast<RealOf<T>>(table.at[k * pitch + k]), root = sqrt(corner);
      positive &= corner > 0;
      block.along(0, n, [&](i32 i) {
        T x = cast<T>(i == k ? root : 0);
        if (i > k) x = table.multipliers[i] = table.at[i * pitch + k] / root;
        out[i64(matrix) * n * n + i * down + k * across] = x;
      });
      block.meet();
      block.over(k + 1, n, k + 1, n, [&](i32 i, i32 j) {
        T& x = table.at[i * pitch + j];
        if (j <= i) x = x - table.multipliers[i] * conjugate(table.multipliers[j]);
      });
    }
    if (block.thread == 0) info[matrix] = !table.finite ? NOT_FINITE : positive ? 0 : FAILED;
  });
}
}  // namespace ra::small
