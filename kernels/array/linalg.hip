// linalg: what the vendors' solvers leave to us.
//   addresses     of the matrices of a stack, which the batched routines take as a list
//   determinants  det, sign and log|det| from column-major LU factors, with no overflow on the way
//   householder   QR of many small row-major matrices: no vendor forms Q for a batch
//   jacobi        their SVD by one-sided rotations. rocSOLVER's batched Jacobi SVD works on A^H A,
//                 which loses every singular value below sqrt(eps) times the largest
// Work:  a team of threads for each matrix, with a column or a pair of columns for each thread, so
//        that a team reads whole rows and needs no sums across threads. `team` divides THREADS.
// Limit: the latency of the cache, in which the matrices stay. One matrix has under 2^31 elements.

#include "determinant.h"

namespace ra::linalg {
template <int THREADS> RA_DEVICE void addresses(u64* list, const u8* stack, i64 count, i64 step) {
  for_each<THREADS>(count, [&](i64 matrix) { list[matrix] = u64(stack + matrix * step); });
}

template <int THREADS, class T>
RA_DEVICE void determinants(T* det, T* sign, RealOf<T>* logarithm, const T* lu, const i32* pivots,
                            i64 count, i32 n) {
  for_each<THREADS>(count, [&](i64 matrix) {
    Determinant<T> found;
    for (i32 i = 0; i < n; ++i)
      found.include(lu[(matrix * n + i) * n + i], pivots[matrix * n + i] != i + 1);
    found.store(det, sign, logarithm, matrix);
  });
}

template <int THREADS> RA_DEVICE void meet() {
  if constexpr (THREADS > 1) __syncthreads();
}

// Calls body(matrix, member, present) in every thread. A team past the end is not `present`: it
// must touch nothing, but still come to every barrier.
template <int THREADS, class Body> RA_DEVICE void for_each_team(i64 count, i32 team, Body body) {
  const i32 thread = THREADS == 1 ? 0 : threadIdx.x, teams = THREADS / team;
  for_each_block_item(i32((count + teams - 1) / teams), [&](i32 group) {
    const i64 matrix = i64(group) * teams + thread / team;
    body(matrix, thread % team, matrix < count);
  });
}

// x -= tau * v * (v^H x), where v has `length` elements and the first is taken to be 1.
template <class T>
RA_DEVICE void reflect(T* __restrict__ x, i32 x_step, const T* __restrict__ v, i32 v_step,
                       i32 length, T tau) {
  T dot = x[0];
  for (i32 i = 1; i < length; ++i) dot = dot + conjugate(v[i * v_step]) * x[i * x_step];
  const T share = tau * dot;
  x[0] = x[0] - share;
  for (i32 i = 1; i < length; ++i) x[i * x_step] = x[i * x_step] - share * v[i * v_step];
}

// The reflection that turns a column into (beta, 0, ...), with LAPACK's choice of signs.
template <class T> struct Reflector {
  T tau, beta;
  // The elements of its vector are those of the column, times `shrink`, times `normalize`.
  RealOf<T> shrink;
  T normalize;
};

template <class T> RA_DEVICE Reflector<T> reflector(const T* column, i32 step, i32 length) {
  using Real = RealOf<T>;
  Real below = 0, squares = 0;
  for (i32 i = 1; i < length; ++i) below = maximum(below, rough_size(column[i * step]));
  if (below == 0 && column[0] == conjugate(column[0])) return {cast<T>(0), column[0], 1, cast<T>(1)};
  const Real unit = binade(maximum(below, rough_size(column[0]))), shrink = 1 / unit;
  for (i32 i = 0; i < length; ++i) {
    const T x = column[i * step] * shrink;
    squares += real_dot(x, x);
  }
  const T head = column[0] * shrink;
  const Real beta = -copysign(sqrt(squares), cast<Real>(head));
  const T gap = cast<T>(beta) - head;
  return {gap / beta, cast<T>(beta * unit), shrink, cast<T>(-1) / gap};
}

// Leaves R on and above the diagonal of `a` (m x n), and the first `columns` of Q in `q`.
// With `positive`, Q is instead that of the factorization whose R has no negative diagonal element.
template <int THREADS, class T>
RA_DEVICE void householder(T* all_a, T* all_q, T* all_tau, i64 count, i32 m, i32 n, i32 columns,
                           i32 positive, i32 team) {
  const i32 steps = lesser(m, n);
  for_each_team<THREADS>(count, team, [&](i64 matrix, i32 member, bool present) {
    T *a = all_a + matrix * m * n, *q = all_q + matrix * m * columns, *tau = all_tau + matrix * steps;
    for (i32 k = 0; k < steps; ++k) {
      T* corner = a + k * n + k;
      const Reflector<T> h = present ? reflector(corner, n, m - k) : Reflector<T>{};
      meet<THREADS>();
      if (present) {
        if (member == 0) tau[k] = h.tau, *corner = h.beta;
        for (i32 i = 1 + member; i < m - k; i += team)
          corner[i * n] = corner[i * n] * h.shrink * h.normalize;
      }
      meet<THREADS>();
      for (i32 j = 1 + member; present && j < n - k; j += team)
        reflect(corner + j, n, corner, n, m - k, conjugate(h.tau));
      meet<THREADS>();
    }
    for (i32 j = member; present && j < columns; j += team) {
      const bool flip = positive && j < steps && cast<RealOf<T>>(a[j * n + j]) < 0;
      for (i32 i = 0; i < m; ++i) q[i * columns + j] = cast<T>(i != j ? 0 : flip ? -1 : 1);
      for (i32 k = steps - 1; k >= 0; --k)
        if (k <= j) reflect(q + k * columns + j, columns, a + k * n + k, n, m - k, tau[k]);
    }
  });
}

// Turns two columns by the angle whose sine is s, after giving the second the factor `phase`.
// Adding a small change to each element, with s / (1 + cosine), keeps their lengths from drifting.
template <class T>
RA_DEVICE void rotate(T* __restrict__ x, T* __restrict__ y, i32 step, i32 length, RealOf<T> s,
                      RealOf<T> half_tangent, T phase) {
  for (i32 i = 0; i < length; ++i) {
    const T p = x[i * step], q = y[i * step] * phase;
    x[i * step] = p - (q + p * half_tangent) * s;
    y[i * step] = q + (p - q * half_tangent) * s;
  }
}

// Makes columns p and q of `a` orthogonal, and turns those of `v` alike. False if they already are.
template <class T>
RA_DEVICE bool orthogonalize(T* a, T* v, i32 m, i32 n, i32 v_rows, i32 p, i32 q) {
  using Real = RealOf<T>;
  constexpr Real EPS = Real(is_same<Real, f32> ? 0x1p-23 : 0x1p-52);
  Real p_squares = 0, q_squares = 0;
  T dot = cast<T>(0);
  for (i32 i = 0; i < m; ++i) {
    const T x = a[i * n + p], y = a[i * n + q];
    p_squares += real_dot(x, x);
    q_squares += real_dot(y, y);
    dot = dot + conjugate(x) * y;
  }
  const Real overlap = modulus(dot), noise = EPS * (1 + sqrt(Real(m)));
  // A column that depends on the others shrinks for ever. Below eps^2 it counts as zero.
  if (lesser(p_squares, q_squares) < EPS * EPS * EPS * EPS ||
      overlap <= noise * sqrt(p_squares) * sqrt(q_squares))
    return false;
  const Real gap = (q_squares - p_squares) / 2;
  const Real tangent = overlap / (gap + copysign(hypot(gap, overlap), gap));
  const Real secant = sqrt(1 + tangent * tangent);
  const Real sine = tangent / secant, half_tangent = tangent / (1 + secant);
  const T phase = conjugate(dot) / overlap;
  rotate(a + p, a + q, n, m, sine, half_tangent, phase);
  rotate(v + p, v + q, n, v_rows, sine, half_tangent, phase);
  return true;
}

template <class T> RA_DEVICE RealOf<T> column_length(const T* column, i32 step, i32 length) {
  RealOf<T> squares = 0;
  for (i32 i = 0; i < length; ++i) squares += real_dot(column[i * step], column[i * step]);
  return sqrt(squares);
}

// For finite `a` (m x n, m >= n) whose largest element is near 1: the singular values in falling
// order and, unless `all_v` is null, U * diag(values) in `scaled_u` and V^H in `vh`. `a`, `v` and
// `lengths` are working memory. `info` is not 0 where the sweeps ran out.
template <int THREADS, class T>
RA_DEVICE void jacobi(T* all_a, T* all_v, RealOf<T>* all_lengths, RealOf<T>* values, T* scaled_u,
                      T* vh, i32* info, i64 count, i32 m, i32 n, i32 team) {
  constexpr int MAX_SWEEPS = 60;
  __shared__ int last_busy_sweep;
  // A round-robin tournament, in which an odd number of columns is joined by one that sits out.
  const i32 pairs = (n + 1) / 2, rounds = 2 * pairs - 1;
  // No rows, rather than a null `v`: choosing between pointers would make AMD's loads flat ones.
  const i32 v_rows = all_v ? n : 0;
  for_each_team<THREADS>(count, team, [&](i64 matrix, i32 member, bool present) {
    T *a = all_a + matrix * m * n, *v = all_v + matrix * v_rows * n;
    RealOf<T>* lengths = all_lengths + matrix * n;
    if (threadIdx.x == 0) last_busy_sweep = 0;
    if (present && member == 0) info[matrix] = 0;
    for (i32 j = member; present && j < n; j += team)
      for (i32 i = 0; i < v_rows; ++i) v[i * n + j] = cast<T>(i32(i == j));
    meet<THREADS>();

    for (int sweep = 1; sweep <= MAX_SWEEPS; ++sweep) {
      bool busy = false;
      for (i32 round = 0; round < rounds; ++round) {
        for (i32 pair = member; present && pair < pairs; pair += team) {
          const i32 p = (round + pair) % rounds, q = pair ? (round + rounds - pair) % rounds : rounds;
          if (q < n) busy |= orthogonalize(a, v, m, n, v_rows, p, q);
        }
        meet<THREADS>();
      }
      if (busy) last_busy_sweep = sweep;
      if (busy && sweep == MAX_SWEEPS) info[matrix] = 1;
      meet<THREADS>();
      if (last_busy_sweep < sweep) break;
    }

    for (i32 j = member; present && j < n; j += team) lengths[j] = column_length(a + j, n, m);
    meet<THREADS>();
    for (i32 j = member; present && j < n; j += team) {
      i32 place = 0;
      for (i32 other = 0; other < n; ++other)
        place += lengths[other] > lengths[j] || (lengths[other] == lengths[j] && other < j);
      values[matrix * n + place] = lengths[j];
      if (!v_rows) continue;
      for (i32 i = 0; i < m; ++i) scaled_u[(matrix * m + i) * n + place] = a[i * n + j];
      for (i32 i = 0; i < n; ++i) vh[(matrix * n + place) * n + i] = conjugate(v[i * n + j]);
    }
  });
}
}  // namespace ra::linalg
