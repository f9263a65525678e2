// quantile: out[level, row] from rows that are sorted, with their NaNs last, and not empty.
//        Unless NaNs are skipped, only the ranks that it reads and the last need be in their places.
// Work:  one thread for each result. It reads two elements, after a binary search for the first NaN
//        if NaNs are to be skipped.
// Ranks: in float64 whatever the data, since float32 cannot count a long row.

#include "complex.h"

namespace ra {
// As primitives/quantile.py numbers them.
enum class Rank { LINEAR, LOWER, HIGHER, MIDPOINT, NEAREST, STEP, AVERAGED_STEP, CLOSEST, MEDIAN };

// The place in a sorted row, counted from 0. A fraction says how far it is toward the next element.
RA_DEVICE f64 rank_of(int rounding, f64 count, f64 level, f64 alpha, f64 beta) {
  const f64 even = (count - 1) * level, step = count * level - 1;
  switch (Rank(rounding)) {
    case Rank::LOWER: return floor(even);
    case Rank::HIGHER: return ceil(even);
    case Rank::NEAREST: return rint(even);
    case Rank::MIDPOINT: case Rank::MEDIAN: return (floor(even) + ceil(even)) / 2;
    case Rank::STEP: return ceil(step);
    case Rank::AVERAGED_STEP: return step == floor(step) ? step + 0.5 : ceil(step);
    case Rank::CLOSEST: return rint(count * level) - 1;
    case Rank::LINEAR: break;
  }
  return alpha == 1 ? even : count * level + (alpha + level * (1 - alpha - beta)) - 1;
}

template <int THREADS, class Out, class Item>
RA_DEVICE void quantiles(Out* out, const Item* sorted, const f64* levels, f64 only_level,
                         int rounding, f64 alpha, f64 beta, bool skips_nan, i64 rows, i64 length,
                         i64 results) {
  for_each<THREADS>(results, [&](i64 result) {
    const Item* row = sorted + result % rows * length;
    i64 count = length;
    if (is_nan(widen(row[length - 1]))) {
      count = 0;
      RA_NO_UNROLL for (i64 end = skips_nan ? length - 1 : 0; count < end;) {
        const i64 middle = (count + end) / 2;
        if (is_nan(widen(row[middle]))) end = middle;
        else count = middle + 1;
      }
    }
    if (!count) {
      out[result] = cast<Out>(row[length - 1]);
      return;
    }
    const f64 level = levels ? levels[result / rows] : only_level;
    const f64 wanted = rank_of(rounding, count, level, alpha, beta);
    const f64 rank = greater(0.0, lesser(wanted, count - 1.0));
    const i64 below = i64(rank);
    auto value = cast<Wide<Out>>(row[below]);
    using Real = RealOf<Wide<Out>>;
    if constexpr (is_real<Real>) {
      const Real share = Real(rank - below);
      const auto next = cast<Wide<Out>>(row[lesser(below + 1, count - 1)]), gap = next - value;
      if (share != 0 && next != value) {
        const bool halves = Rank(rounding) == Rank::MEDIAN && is_finite(value + next);
        if (!is_finite(gap)) value = value * (1 - share) + next * share;
        else if (halves) value = (value + next) * share;
        else value = share < Real(0.5) ? value + gap * share : next - gap * (1 - share);
      }
    }
    out[result] = cast<Out>(value);
  });
}
}  // namespace ra
