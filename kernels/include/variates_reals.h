// The continuous laws of array/variates.hip. Each test rejects by a comparison that NaN fails, so
// a NaN parameter gives NaN at the first attempt. primitives/variates.py lists the same kinds.

#include "variates_math.h"

namespace ra::random {
// Marsaglia and Tsang (2000): a gamma draw is d (1 + t)^3, with t a normal draw over 3 sqrt(d).
// For a shape under 1 it draws for shape + 1, and that is to be multiplied by exp(-E / shape).
template <class T> struct GammaCore {
  T shape, d, slope;

  RA_DEVICE void set(T given) {
    shape = fabs(given);  // of -0
    d = shape + (shape < 1 ? T(2.0 / 3) : T(-1.0 / 3));
    slope = 1 / (3 * sqrt(d));
  }

  RA_DEVICE bool is_boosted() const { return shape < 1; }

  RA_DEVICE bool attempt(T normal, u32 word, T& draw) const {
    const T t = slope * normal, base = 1 + t, product = t * normal;
    const T chance = fraction<T>(word);
    draw = d * (base * base * base);
    if (base <= 0) return false;
    // The chance of rejection is 1 - exp(-loss), with loss = 3d (t^4/4 - t^5/5 + ...). This bound
    // on it is so close that few waves go on.
    if (!(product * product > 12 * chance * lesser(base, T(1)))) return true;
    const T cubic = t * fused(t, fused(t, T(1.0 / 3), T(-0.5)), T(1));
    const T loss = 3 * d * (cubic + negative_log(base, -t));
    return chance >= -growth(-loss).expm1;
  }
};

// scale * G, or scale * log(G), which is finite where G would round to 0.
template <class T> struct Gamma {
  enum Kind : u32 { GAMMA, LOG_GAMMA };
  using Draw = T;
  GammaCore<T> core;
  T scale, decay;

  RA_DEVICE void set(u32 kind, T shape, T factor) {
    core.set(shape);
    scale = factor;
    if (core.is_boosted()) decay = (kind == LOG_GAMMA ? scale : 1) / core.shape;
  }

  RA_DEVICE bool attempt(u32 kind, Attempt bits, T& draw) const {
    const auto words = bits.words<Wrapping<T>>();
    if (core.shape == 1) {
      draw = fine_exponential<T>(words[0]);
    } else {
      const NormalAndSpare<T> first(words);
      if (!core.attempt(first.normal, first.spare, draw)) return false;
    }
    T drop = 0;
    if (core.is_boosted()) {
      if constexpr (sizeof(T) == 4) drop = decay * fine_exponential<T>(words[3]);
      else drop = decay * fine_exponential<T>(bits.words<u64>(1)[0]);
    }
    if (kind == LOG_GAMMA) draw = is_finite(draw) ? -scale * negative_log(draw) - drop : draw;
    else draw = scale * (core.is_boosted() ? draw * growth(-drop).exp : draw);
    return true;
  }
};

// Functions of the ratio of two gamma draws, of shapes a and b. It is found without forming either,
// since both may round to 0. F is (Ga / c) / (Gb / b), and STUDENT is its root with a random sign.
struct GammaRatio {
  enum Kind : u32 { BETA, F, STUDENT };
  using Draw = f64;
  GammaCore<f64> top, bottom;
  f64 factor;

  RA_DEVICE void set(u32 kind, f64 a, f64 b, f64 c) {
    top.set(a), bottom.set(b);
    factor = b / c;
  }

  RA_DEVICE bool attempt(u32 kind, Attempt bits, f64& draw) const {
    const auto normals = Normal<f64, true>::from(bits.words<u64>());
    const auto words = bits.words<u32>(1);
    f64 above, below;
    if (!top.attempt(normals[0], words[0], above)) return false;
    if (!bottom.attempt(normals[1], words[1], below)) return false;
    if (top.is_boosted() || bottom.is_boosted()) {
      // Each E / shape may overflow, so their difference is taken first.
      const auto boosts = bits.words<u64>(2);
      const f64 least = lesser(top.shape, bottom.shape);
      const auto drop = [&](const GammaCore<f64>& core, u64 word) {
        return core.is_boosted() ? exponential<f64, true>(word) * (least / core.shape) : 0;
      };
      const f64 gap = (drop(top, boosts[0]) - drop(bottom, boosts[1])) / least;
      (gap > 0 ? above : below) *= growth(-fabs(gap)).exp;
    }
    const f64 half = above > 1 ? 0.5 : 1;  // so that the sum of the largest shapes is finite
    if (kind == BETA) draw = half * above / (half * above + half * below);
    else draw = above / below * factor;
    if (kind == STUDENT) draw = words[2] & 1 ? -sqrt(draw) : sqrt(draw);
    return true;
  }
};

// The laws that take one block and a formula, in one kernel. Parameters are in NumPy's order.
template <class T> struct Elementary {
  enum Kind : u32 {
    CAUCHY, LOGNORMAL, WALD, VONMISES, TRIANGULAR,
    LAPLACE, LOGISTIC, GUMBEL, PARETO, POWER, RAYLEIGH, WEIBULL
  };
  using Draw = T;
  using Word = Wrapping<T>;
  using Signed = Choose<sizeof(T) == 4, i32, i64>;
  T a, b, c;

  RA_DEVICE void set(u32 kind, T first, T second, T third) {
    a = first, b = second, c = third;
    if (kind == VONMISES) a = fmod(a, in_place(2 * PI<T>, a)), c = HALF_PI<T> / sqrt(b);
  }

  RA_DEVICE bool attempt(u32 kind, Attempt bits, T& draw) const {
    const auto words = bits.words<Word>();
    if (kind >= LAPLACE) {
      draw = from_exponential(kind, words);
    } else if (kind == TRIANGULAR) {
      const T width = c - a, u = fraction<T>(words[0]);
      const bool rising = u * width <= b - a;
      const T area = rising ? u : fraction<T>(Word(~words[0]));
      const T distance = width * sqrt(area * ((rising ? b - a : c - b) / width));
      draw = rising ? lesser(a + distance, b) : greater(c - distance, b);
    } else if (kind == CAUCHY) {
      const T angle = T(Signed(words[0] | 1)) * (HALF_PI<T> * T(WORD_UNIT<T>));
      const T along = taylor<0>(angle * angle), across = angle * taylor<1>(angle * angle);
      draw = (words[1] & 1 ? along : across) / (words[1] & 1 ? across : along);
    } else {
      const NormalAndSpare<T> first(words);
      const T z = first.normal, chance = fraction<T>(first.spare);
      if (kind == VONMISES) return von_mises(z, words[0], chance, draw);
      draw = kind == WALD ? wald(z, chance) : growth(fused(b, z, a)).exp;
    }
    return true;
  }

  RA_DEVICE T from_exponential(u32 kind, const Block<Word>& words) const {
    const T e = fine_exponential<T>(words[0]);
    if (kind == LAPLACE) return a + b * (words[1] & 1 ? -e : e);
    if (kind == RAYLEIGH) return a * root(2 * e);
    T x = e;
    if (kind == LOGISTIC || kind == GUMBEL || kind == WEIBULL)
      x = negative_log(kind == LOGISTIC ? fraction<T>(Word(~words[0])) : e);
    if (kind == LOGISTIC) return a + b * (x - e);
    if (kind == GUMBEL) return a + b * x;
    const auto grown = growth((kind == PARETO ? x : -x) / a);
    return kind == PARETO ? grown.expm1 : a == 0 ? 0 : grown.exp;
  }

  // Michael, Schucany and Haas (1976). Their two roots are a / r and a * r, which do not cancel.
  RA_DEVICE T wald(T z, T chance) const {
    const T y = z * z * (a / b) / 2, r = 1 + y + sqrt(y) * sqrt(y + 2);
    return chance * (1 + r) < 1 ? a * r : a / r;
  }

  // The density, exp(-2b sin^2(angle / 2)), lies under 1 and under exp(-(angle / c)^2 / 2). The
  // smaller of the two accepts over 60%, for any concentration b.
  RA_DEVICE bool von_mises(T z, Word word, T chance, T& draw) const {
    const bool flat = b < T(0.4);
    const T angle = flat ? T(Signed(word)) * (2 * PI<T> * T(WORD_UNIT<T>)) : c * z;
    const T quarter = angle / 4, square = quarter * quarter;
    const T sine = 2 * quarter * taylor<1>(square) * taylor<0>(square);
    const T turned = a + angle, turns = rint(turned * (1 / (2 * PI<T>)));
    draw = lesser(greater(fused(-turns, 2 * PI<T>, turned), -PI<T>), PI<T>);
    if (fabs(angle) > PI<T>) return false;
    return !(chance > growth((flat ? 0 : z * z / 2) - 2 * (b * sine * sine)).exp);
  }
};
}  // namespace ra::random
