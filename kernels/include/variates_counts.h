// The discrete laws of array/variates.hip. A large count is an integer near the mean plus an offset
// in floating point, so that its last digits are random up to 2^63.

#include "variates_math.h"

namespace ra::random {
// Under this mean, searching from 0 is faster than rejection, whose constants hold from 10 up.
constexpr f64 SEARCHED_MEAN = 20;
constexpr i32 SEARCH_END = 100;
constexpr f64 MAX_POISSON_MEAN = 9.223372006484771e18;

RA_DEVICE f64 line(f64 start, f64 slope, f64 x) {
  return fused(in_place(slope, x), x, in_place(start, x));
}

RA_DEVICE i64 offset_count(i64 base, f64 offset) { return add(base, saturate<i64>(offset)); }

// The highest power's coefficient comes first.
template <class... Lower> RA_DEVICE f64 series(f64 x, f64 highest, Lower... lower) {
  f64 sum = in_place(highest, x);
  return ((sum = horner<true>(x, sum, lower)), ...);
}

// log((x - 1)!) less Stirling's formula for it, to 1e-15, for a whole x from 1 up. The series in
// 1 / x is the one that is exact at 1 to 6, 8, 13 and 40.
RA_DEVICE f64 stirling_error(f64 x) {
  const f64 inverse = 1 / x, square = inverse * inverse;
  return inverse * series(square, 0.0035040914636317614, -0.006329649057989306,
                          0.004066240566596539, -0.001769699591984651, 0.0008364127582843571,
                          -0.0005951347375723801, 0.0007936498355286428, -0.0027777777744993396,
                          0.08333333333333164);
}

// A count with the mean `whole + part`. Binomial and hypergeometric probabilities are products of
// two and of four Poisson ones, so this serves all three.
struct Cell {
  f64 whole, part, inverse;

  RA_DEVICE void set(i64 base, f64 rest) {
    whole = f64(base), part = rest, inverse = 1 / (whole + part);
  }

  // log(sqrt(2 pi mean) * Poisson's probability of `whole + offset`). No term is much larger than
  // the offset, where log(count!) would leave no digit of the result.
  RA_DEVICE f64 log_weight(f64 offset) const {
    const f64 next = whole + offset + 1, excess = offset + 1 - part;
    const f64 log_ratio = negative_log(next * inverse, -excess * inverse);
    return fused(next - 0.5, log_ratio, excess) - stirling_error(next);
  }
};

// A search takes one word, and so two elements share a block. It lies in a part of its own.
constexpr u32 SEARCH_PART = 1;

RA_DEVICE Block<u64> count_words(Attempt bits, bool searches) {
  const bool second = searches && bits.element & 1;
  bits.element >>= searches;
  const auto words = bits.words<u64>(searches ? SEARCH_PART : 0);
  return {{second ? u64(words[1]) : u64(words[0]), words[1]}};
}

// Inversion, where P(k + 1) = P(k) * rate(k) / (k + 1). Both sides are times k!, to spare the
// division. It fails if rounding leaves u above all the probabilities.
template <class Rate> RA_DEVICE bool search(u64 word, f64 at_zero, Rate rate, i64& draw) {
  f64 u = f64(word >> 11) * 0x1p-53, weight = at_zero, k = 0;
  i32 count = 0;
  RA_NO_UNROLL for (; u >= weight && count < SEARCH_END; ++count) {
    const f64 next = k + 1;
    u = (u - weight) * next, weight *= rate(k), k = next;
  }
  draw = count;
  return count < SEARCH_END;
}

// Hormann's transformed rejection with a squeeze (1993), for Poisson's and the binomial law.
struct Hat {
  f64 a, b, center, sure, height;

  template <class LogWeight>
  RA_DEVICE bool attempt(const Block<u64>& words, f64 least, f64 most, LogWeight log_weight,
                         f64& offset) const {
    const f64 u = f64(i64(words[0]) >> 11 | 1) * 0x1p-53, v = fraction<f64>(words[1]);
    const f64 margin = 0.5 - fabs(u), inverse = 1 / margin;
    offset = floor(fused(fused(2 * a, inverse, b), u, center));
    if (margin >= 0.07 && v <= sure) return true;
    if (offset < least || offset > most) return false;
    return v * height <= growth(log_weight(offset)).exp * fused(a * inverse, inverse, b);
  }
};

struct Poisson {
  using Draw = i64;
  f64 mean, at_zero;
  i64 base;
  Cell cell;
  Hat hat;

  RA_DEVICE void set(u32, f64 given) {
    mean = given > 0 ? lesser(given, MAX_POISSON_MEAN) : 0;
    at_zero = settled(mean < SEARCHED_MEAN ? growth(-mean).exp : 0);
    if (mean < SEARCHED_MEAN) return;
    base = i64(mean);
    cell.set(base, mean - f64(base));
    const f64 deviation = sqrt(mean), b = line(0.931, 2.53, deviation);
    hat = {line(-0.059, 0.02483, b), b, cell.part + 0.43, line(0.9277, -3.6224, 1 / (b - 2)),
           line(1.1239, 1.1328, 1 / (b - 3.4)) * (2.5066282746310002 * deviation)};
  }

  RA_DEVICE bool attempt(u32, Attempt bits, i64& draw) const {
    const auto words = count_words(bits, mean < SEARCHED_MEAN);
    if (mean < SEARCHED_MEAN) return search(words[0], at_zero, [&](f64) { return mean; }, draw);
    f64 offset;
    const auto log_weight = [&](f64 at) { return cell.log_weight(at); };
    const bool accepted = hat.attempt(words, -cell.whole, 0x1p62, log_weight, offset);
    draw = offset_count(base, offset);
    return accepted;
  }
};

// It counts the rarer outcome.
struct Binomial {
  using Draw = i64;
  i64 trials, base;
  bool flipped;
  f64 mean, odds, at_zero, peak;
  Cell hits, misses;
  Hat hat;

  RA_DEVICE f64 log_weight(f64 offset) const {
    return hits.log_weight(offset) + misses.log_weight(-offset);
  }

  RA_DEVICE void set(u32, i64 n, f64 given) {
    trials = greater<i64>(n, 0), flipped = given > 0.5;
    const f64 rarer = flipped ? 1 - given : given, p = rarer > 0 ? rarer : 0, q = 1 - p;
    mean = f64(trials) * p;
    const bool searches = mean < SEARCHED_MEAN;
    odds = settled(searches ? p / q : 0);
    at_zero = settled(searches ? growth(-f64(trials) * negative_log(q, p)).exp : 0);
    if (searches) return;
    base = i64(mean);
    const f64 part = mean - f64(base), deviation = sqrt(mean * q), b = line(1.15, 2.53, deviation);
    hits.set(base, part), misses.set(trials - base, -part);
    peak = log_weight(floor(part + p));
    const f64 inverse = 1 / b;
    hat = {line(-0.0873, 0.0248, b) + 0.01 * p, b, part + 0.5, line(0.92, -4.2, inverse),
           line(2.83, 5.1, inverse) * deviation};
  }

  RA_DEVICE bool attempt(u32, Attempt bits, i64& draw) const {
    const auto words = count_words(bits, mean < SEARCHED_MEAN);
    bool accepted;
    if (mean < SEARCHED_MEAN) {
      const f64 n = f64(trials);
      accepted = search(words[0], at_zero, [&](f64 k) { return (n - k) * odds; }, draw);
    } else {
      f64 offset;
      const auto below_peak = [&](f64 at) { return log_weight(at) - peak; };
      accepted = hat.attempt(words, -hits.whole, misses.whole, below_peak, offset);
      draw = offset_count(base, offset);
    }
    if (flipped) draw = subtract(trials, draw);
    return accepted;
  }
};

// Stadlober's ratio of uniforms (1990). It counts the rarer kind of item, in the smaller of the
// sample and what the sample leaves.
struct Hypergeometric {
  using Draw = i64;
  i64 origin, sign, base;
  f64 width, most, peak;
  // Rare items taken and left, then common items taken and left.
  Cell cells[4];

  RA_DEVICE f64 log_weight(f64 offset) const {
    return cells[0].log_weight(offset) + cells[1].log_weight(-offset) +
           cells[2].log_weight(-offset) + cells[3].log_weight(offset);
  }

  RA_DEVICE void set(u32, i64 good, i64 bad, i64 sample) {
    constexpr i64 MOST = (i64(1) << 62) - 1;
    good = lesser(greater<i64>(good, 0), MOST), bad = lesser(greater<i64>(bad, 0), MOST);
    const i64 total = good + bad, wanted = lesser(greater<i64>(sample, 0), total);
    const i64 rare = lesser(good, bad), taken = lesser(wanted, total - wanted);
    origin = good > bad ? taken : 0, sign = good > bad ? -1 : 1;
    if (taken < wanted) origin = good - origin, sign = -sign;
    base = 0, most = 0;
    if (!rare || !taken) return;
    const f64 all = f64(total), share = f64(rare) / all, mean = f64(taken) * share;
    base = i64(mean);
    const f64 part = mean - f64(base);
    cells[0].set(base, part), cells[1].set(rare - base, -part);
    cells[2].set(taken - base, -part), cells[3].set(total - rare - taken + base, part);
    const f64 variance = mean * (1 - share) * (f64(total - taken) / (all - 1));
    width = line(0.8989161620588988, 1.7155277699214135, sqrt(variance + 0.5));
    most = f64(lesser(rare, taken) - base);
    peak = log_weight(floor((f64(taken) + 1) * (f64(rare) + 1) / (all + 2)) - f64(base));
  }

  RA_DEVICE bool attempt(u32, Attempt bits, i64& draw) const {
    draw = origin;
    if (!most) return true;
    const auto words = bits.words<u64>();
    const f64 u = fraction<f64>(words[0]), v = f64(i64(words[1])) * 0x1p-64;
    const f64 offset = floor(cells[0].part + 0.5 + width * v / u);
    if (offset < -cells[0].whole || offset > most) return false;
    draw += sign * (base + i64(offset));
    return u * u <= growth(log_weight(offset) - peak).exp;
  }
};

// Laws on 1, 2, 3, ... whose probabilities only fall, in one kernel.
struct Falling {
  enum Kind : u32 { GEOMETRIC, LOGSERIES, ZIPF };
  using Draw = i64;
  f64 rate, reach, first;

  RA_DEVICE void set(u32 kind, f64 given) {
    rate = kind == ZIPF ? given - 1 : negative_log(greater(1 - given, 0x1p-1000), given);
    if (kind != ZIPF) return;
    first = -growth(-LN2<f64> * rate).expm1, reach = -growth(-63 * LN2<f64> * rate).expm1;
  }

  RA_DEVICE bool attempt(u32 kind, Attempt bits, i64& draw) const {
    const auto words = bits.words<u64>();
    const f64 u = fraction<f64>(words[0]), rest = fraction<f64>(~words[0]);
    const f64 v = fraction<f64>(words[1]);
    // An exponential draw, which for Zipf's law stops where the count would pass 2^63.
    const f64 cut = kind == ZIPF ? reach : 1;
    const f64 e = negative_log(fused(u, cut, 1 - cut), rest * cut);
    if (kind == ZIPF) {
      // Devroye's rejection from Pareto's law (1986), in a form that neither overflows nor cancels.
      const f64 x = floor(growth(e / rate).exp), step = 1 / x;
      draw = saturate<i64>(x);
      return !(v * x * -growth(rate * negative_log(1 + step, -step)).expm1 > first);
    }
    f64 decay = rate;
    if (kind == LOGSERIES) {
      // Kemp (1981): a geometric draw whose chance of going on is 1 - (1 - p)^v.
      const auto stops = growth(-rate * v);
      decay = negative_log(greater(-stops.expm1, 0x1p-1000), stops.exp);
    }
    draw = saturate<i64>(floor(e / fabs(decay)) + 1);
    return true;
  }
};
}  // namespace ra::random
