// splines: out[o, p, i] = the B-spline with coefficients x[o, ..., i] at point p. The points are
//          given as an array, or as an affine map of p's own coordinates. Both have RANK axes.
// Work:  a thread finds one point's taps and weights, and uses them for several o or several i.
// Sums:  coordinates are float64, as in SciPy, since their rounding decides what is outside.
//        Weights and sums are of x's dtype.
// Limit: the cache, through which neighbouring points share their taps.

#include "edges.h"
#include "real.h"

namespace ra {
enum class SplineMode { CONSTANT, GRID_CONSTANT, NEAREST, REFLECT, MIRROR, WRAP, GRID_WRAP };

// Brings a coordinate to within a few taps of the axis. It gives the slope of that map, and leaves
// NaN where the result is the constant.
RA_DEVICE int bring_inside(f64& c, f64 extent, SplineMode mode) {
  const f64 last = extent - 1;
  if (c >= 0 && c <= last) return 1;
  if (mode == SplineMode::GRID_CONSTANT || mode == SplineMode::NEAREST) {
    c = c < -8 ? -8 : c > last + 8 ? last + 8 : c;
    return 1;
  }
  // From 2^52 on there is no fraction, and the remainder below would not be exact.
  if (mode == SplineMode::CONSTANT || !(c > -0x1p52 && c < 0x1p52)) return c = not_a_number<f64>(), 0;
  if (last == 0) return c = 0, 0;
  const bool turns = mode == SplineMode::REFLECT || mode == SplineMode::MIRROR, below = c < 0;
  const f64 gap = mode == SplineMode::REFLECT || mode == SplineMode::GRID_WRAP;
  const f64 period = (last + gap) * (turns ? 2 : 1);
  if (!turns && below) return c += period * (trunc((-gap - c) / period) + 1), 1;
  const f64 rest = c - period * trunc(c / period);
  if (below) {
    const bool twice = gap ? rest < -extent || rest == 0 : rest <= -last;
    return c = twice ? (rest == 0 ? 0 : rest + period) : -rest - gap, twice ? 1 : -1;
  }
  if (turns && rest >= extent) return c = period - rest - gap, -1;
  return c = rest, 1;
}

// The ORDER + 1 B-splines that are not zero at `t`, by de Boor's recurrence.
template <int ORDER, class T> RA_DEVICE Pack<T, ORDER + 1> spline_weights(T t) {
  auto weights = splat<ORDER + 1>(T(0));
  weights[0] = 1;
  int factorial = 1;
  RA_UNROLL for (int degree = 1; degree <= ORDER; ++degree) {
    RA_UNROLL for (int k = degree; k >= 0; --k)
      weights[k] = (T(k + 1) - t) * weights[k] + (k ? (t + T(degree - k)) * weights[k - 1] : T(0));
    factorial *= degree;
  }
  RA_UNROLL for (int k = 0; k <= ORDER; ++k) weights[k] *= T(1) / T(factorial);
  return weights;
}

// A coordinate's taps along one axis. A place of -1 stands for the constant.
template <int ORDER, class T, class Index> struct SplineTaps {
  Pack<Index, ORDER + 1> places;
  Pack<T, ORDER + 1> weights;
  T fraction;
  int slope;
  bool exists;

  static RA_DEVICE SplineTaps at(f64 c, const Edge<Index>& edge, SplineMode mode) {
    SplineTaps taps;
    taps.slope = bring_inside(c, edge.extent, mode);
    taps.exists = c == c;
    c = taps.exists ? c + (ORDER % 2 ? 0 : 0.5) : 0;
    const f64 cell = floor(c);
    taps.weights = spline_weights<ORDER>(taps.fraction = T(c - cell));
    RA_UNROLL for (int k = 0; k <= ORDER; ++k) {
      Index place = edge.fold(Index(cell) - ORDER / 2 + k);
      if (edge.sign) RA_NO_UNROLL while (!edge.holds(place)) place = edge.fold(place);
      taps.places[k] = place;
    }
    return taps;
  }
};

// `points` divides by the result's extent.
template <class Index> struct SplineAxis {
  Edge<Index> edge;
  Divisor<Index> points;
  Index stride;
};

template <int AXIS, int ORDER, int RANK, class T, class Index>
RA_DEVICE T spline_sum(const T* x, Index at, bool outside, T fill,
                       const Pack<SplineTaps<ORDER, T, Index>, RANK>& taps,
                       const Pack<SplineAxis<Index>, RANK>& axes) {
  if constexpr (AXIS == RANK) {
    const T value = x[at];
    return outside ? fill : value;
  } else {
    T sum = 0;
    const auto add_tap = [&](int k) {
      const Index place = taps[AXIS].places[k], next = at + greater<Index>(place, 0) * axes[AXIS].stride;
      sum += taps[AXIS].weights[k] * spline_sum<AXIS + 1>(x, next, outside | (place < 0), fill, taps, axes);
    };
    if constexpr (RANK - AXIS > 3) {
      RA_NO_UNROLL for (int k = 0; k <= ORDER; ++k) add_tap(k);
    } else {
      RA_UNROLL for (int k = 0; k <= ORDER; ++k) add_tap(k);
    }
    return sum;
  }
}

// A thread takes `outer_run` adjacent o, and every i that is `columns.extent` apart.
template <class Index> struct SplineBatch {
  Divisor<Index> columns, points;
  Index outer, inner, outer_run, outer_stride;
};

// A row of `affine` is an axis's row of the matrix, its offset, and what is first added to p's own
// coordinate. It is read if `coordinates` is null. x has a `margin` before coordinate 0.
template <int THREADS, int ORDER, int RANK, class T, class Coordinate, class Index>
RA_DEVICE void splines(T* __restrict__ out, const T* __restrict__ x, const Coordinate* __restrict__ coordinates,
                       const Pack<f64, RANK * (RANK + 2)>& affine, T fill, SplineMode mode, int margin,
                       Index size, const SplineBatch<Index>& batch, const Pack<SplineAxis<Index>, RANK>& axes) {
  for_each<THREADS, true>(size, [&](Index run) {
    const Index column = batch.columns.split(run), point = batch.points.split(run);
    const Index points = batch.points.extent;
    f64 own[RANK] = {};
    if (!coordinates) {
      Index rest = point;
      RA_UNROLL for (int a = RANK - 1; a >= 0; --a)
        own[a] = (a ? axes[a].points.split(rest) : rest) + affine[a * (RANK + 2) + RANK + 1];
    }
    Pack<SplineTaps<ORDER, T, Index>, RANK> taps;
    bool exists = true;
    RA_UNROLL for (int a = 0; a < RANK; ++a) {
      f64 c;
      if (coordinates) {
        c = coordinates[i64(a) * points + point];
      } else {
        c = affine[a * (RANK + 2) + RANK];
        RA_UNROLL for (int b = 0; b < RANK; ++b) c += own[b] * affine[a * (RANK + 2) + b];
      }
      taps[a] = SplineTaps<ORDER, T, Index>::at(c + margin, axes[a].edge, mode);
      exists &= taps[a].exists;
    }
    const Index first = run * batch.outer_run, end = lesser(first + batch.outer_run, batch.outer);
    const auto store_each = [&](auto result_at) {
      RA_NO_UNROLL for (Index o = first; o < end; ++o)
        RA_NO_UNROLL for (Index i = column; i < batch.inner; i += batch.columns.extent)
          out[(o * points + point) * batch.inner + i] = result_at(o * batch.outer_stride + i);
    };
    if (exists) store_each([&](Index at) { return spline_sum<0>(x, at, false, fill, taps, axes); });
    else store_each([&](Index) { return fill; });
  });
}

// `splines` along one axis, with taps that `spline_taps` has found. So a zoom's passes over the
// image hold no float64, which a Radeon is slow at. A point whose weights are all 0 is the constant.
template <int THREADS, int ORDER, class T, class Index>
RA_DEVICE void spline_line(T* __restrict__ out, const T* __restrict__ x, const i64* __restrict__ places,
                           const T* __restrict__ weights, T fill, Index size, const SplineBatch<Index>& batch) {
  for_each<THREADS, true>(size, [&](Index run) {
    const Index column = batch.columns.split(run), point = batch.points.split(run);
    const Index points = batch.points.extent;
    Index at[ORDER + 1];
    T shares[ORDER + 1];
    bool outside[ORDER + 1], exists = false;
    RA_UNROLL for (int k = 0; k <= ORDER; ++k) {
      const Index place = places[i64(k) * points + point];
      at[k] = greater<Index>(place, 0) * batch.inner, outside[k] = place < 0;
      shares[k] = weights[i64(k) * points + point], exists |= shares[k] != 0;
    }
    const Index first = run * batch.outer_run, end = lesser(first + batch.outer_run, batch.outer);
    RA_NO_UNROLL for (Index o = first; o < end; ++o)
      RA_NO_UNROLL for (Index i = column; i < batch.inner; i += batch.columns.extent) {
        T sum = 0;
        RA_UNROLL for (int k = 0; k <= ORDER; ++k) {
          const T value = x[o * batch.outer_stride + i + at[k]];
          sum += shares[k] * (outside[k] ? fill : value);
        }
        out[(o * points + point) * batch.inner + i] = exists ? sum : fill;
      }
  });
}

// Row k of each result has tap k of every coordinate, along one axis.
template <int THREADS, int ORDER>
RA_DEVICE void spline_taps(i64* places, f64* weights, f64* slopes, const f64* coordinates, SplineMode mode,
                           i64 size, const Edge<i64>& edge) {
  for_each<THREADS>(size, [&](i64 point) {
    const auto taps = SplineTaps<ORDER, f64, i64>::at(coordinates[point], edge, mode);
    const auto lower = spline_weights<ORDER ? ORDER - 1 : 0>(taps.fraction);
    RA_UNROLL for (int k = 0; k <= ORDER; ++k) {
      places[k * size + point] = taps.places[k];
      weights[k * size + point] = taps.exists ? taps.weights[k] : 0;
      const f64 slope = (k ? lower[k - 1] : 0) - (k < ORDER ? lower[k] : 0);
      slopes[k * size + point] = taps.exists ? slope * taps.slope : 0;
    }
  });
}
}  // namespace ra
