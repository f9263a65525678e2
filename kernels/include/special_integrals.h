// The incomplete gamma and beta functions, and the distributions that they give.
// Each computes the smaller tail, as a prefactor times a series or a continued fraction. The
// prefactor has Loader's saddle-point form, in which no large logarithms cancel.
// They are called rather than inlined, because a kernel repeats a formula for a whole pack.

#include "special.h"

#define RA_CALLED __device__ __attribute__((noinline))

namespace ra {
// A series or fraction that has not converged by then gives NaN.
constexpr int MAX_TERMS = 100000;

template <class T> constexpr T LEAST_NORMAL = is_same<T, f32> ? 0x1p-126 : 0x1p-1022;

template <class T> struct Tails { T lower, upper; };

template <class T> RA_DEVICE Tails<T> from_lower(T lower) { return {lower, 1 - lower}; }
template <class T> RA_DEVICE Tails<T> from_upper(T upper) { return {1 - upper, upper}; }

// a^a e^-a / a!
template <class T> RA_DEVICE T saddle(T a) {
  if (a >= 4) return exp(-fit_stirling(1 / (a * a)) / a) / (sqrt(a) * T(2.506628274631000502416));
  T fraction = a, product = 1;
  RA_NO_UNROLL for (; fraction > 1; fraction -= 1) product *= fraction;
  return exp(a * (log(a) - 1) - fraction * fit_lgamma1p(fraction)) / product;
}

// first_denominator + a1 / (b1 + a2 / (b2 + ...)), by Lentz's method. `term(n)` gives {an, bn}.
template <class T, class Term> RA_DEVICE T continued_fraction(T first_denominator, Term term) {
  const auto not_zero = [](T x) { return x == 0 ? power_of_two<T>(-EXPONENT_BIAS<T> / 2) : x; };
  T value = not_zero(first_denominator), c = value, d = 0;
  RA_NO_UNROLL for (int n = 1; n < MAX_TERMS; ++n) {
    const Pack<T, 2> next = term(T(n));
    d = 1 / not_zero(fused(next[0], d, next[1]));
    c = not_zero(next[1] + next[0] / c);
    value *= c * d;
    if (!(fabs(fused(c, d, T(-1))) > STEP_AT_ONE<T>)) return value;
  }
  return not_a_number<T>();
}

template <class T> RA_CALLED Tails<T> incomplete_gamma(T a, T x) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || is_inf(a))))
    return from_lower(not_a_number<T>());
  if (x == 0 || is_inf(a)) return from_lower(T(0));
  if (a == 0 || is_inf(x)) return from_lower(T(1));
  const T exponent = deviance(a, x, a - x);
  if (a > 200 && fabs(x - a) < T(0.3) * a) {
    // Temme's uniform expansion, DLMF 8.12.3, where the others would take sqrt(a) terms.
    const T eta = copysign(sqrt(2 * exponent / a), x - a);
    const T series = polynomial(1 / a, fit_temme5(eta), fit_temme4(eta), fit_temme3(eta),
                                fit_temme2(eta), fit_temme1(eta), fit_temme0(eta));
    const T rest = series / (sqrt(a) * T(2.506628274631000502416));
    const T half = T(0.5) * erfcx_of_positive(sqrt(exponent));
    return x < a ? from_lower(exp(-exponent) * (half - rest))
                 : from_upper(exp(-exponent) * (half + rest));
  }
  const T poisson = saddle(a) * exp(-exponent);
  if (x > greater(a, T(1))) {
    const auto term = [=](T n) { return Pack<T, 2>{{n * (a - n), x - a + (2 * n + 1)}}; };
    return from_upper(poisson == 0 ? T(0) : a * poisson / continued_fraction(x - a + 1, term));
  }
  T term = 1, sum = 1;
  RA_NO_UNROLL for (T n = 1; term > STEP_AT_ONE<T> / 8 * sum; ++n) sum += term *= x / (a + n);
  if (a >= 1) return from_lower(poisson * sum);
  // For a small a the upper tail is the small one even here: DLMF 8.7.3.
  const T logarithm = a * (log(x) - fit_lgamma1p(a));
  T power = 1, alternating = 0;
  RA_NO_UNROLL for (T n = 1; n < 20; ++n) alternating += (power *= -x / n) / (a + n);
  return {lesser(poisson * sum, T(1)), -expm1(logarithm) - exp(logarithm) * a * alternating};
}

template <class T> RA_DEVICE Tails<T> chi_squared(T freedom, T x) {
  // Halving a subnormal x would round it. Down there the lower tail is a power of x.
  const bool tiny = x > 0 && x < 2 * LEAST_NORMAL<T> && is_finite(freedom);
  const Tails<T> tails = incomplete_gamma(freedom / 2, tiny ? x : x / 2);
  if (!tiny) return tails;
  const T logarithm = -freedom / 2 * LN2<T>;
  return {tails.lower * exp(logarithm), tails.upper - tails.lower * expm1(logarithm)};
}

// A place in the beta distribution. Large parameters would multiply the rounding error of x, and x
// may underflow where its power does not, so each caller makes every field from its own arguments.
template <class T> struct BetaPlace {
  // They add up to 1.
  T x, y;
  // a - (a + b) x, which is positive below the mean.
  T gap;
  // The logarithm of x over its mean if the gap is positive, else of y over its mean.
  T log_share;
};

// a * log(a / (a - gap)) - gap, given the logarithm of (a - gap) / a.
template <class T> RA_DEVICE T deviance_from_log(T a, T gap, T log_share) {
  return fabs(log_share) < 1 ? deviance(a, a - gap, gap) : -a * log_share - gap;
}

// The tails for a < 1/2 and b x below about 1, where the upper one may be the small one. The lower
// is x^a / (a B(a, b)) times the power series of DLMF 8.17.7.
template <class T> RA_DEVICE Tails<T> beta_of_small_parameter(T a, T b, T x, T log_share) {
  // log(gamma(a + b) / gamma(b)) must err by a multiple of a: shift b up to Stirling's series, and
  // take that series' divided difference.
  T logarithm = 0, shifted = b;
  RA_NO_UNROLL for (; shifted < 12; shifted += 1)
    logarithm -= a > shifted ? log_ratio(a + shifted, shifted) : log1p(a / shifted);
  const T near = 1 / shifted, far = 1 / (shifted + a), ratio = a * near;
  const T stirling[] = {T(1 / 156.0),   T(-691 / 360360.0), T(1 / 1188.0), T(-1 / 1680.0),
                        T(1 / 1260.0), T(-1 / 360.0),      T(1 / 12.0)};
  T value = 0, slope = 0;
  RA_UNROLL for (int k = 0; k < 7; ++k) {
    slope = slope * near * near + value * (near + far);
    value = value * far * far + stirling[k];
  }
  const T mean_log = ratio < STEP_AT_ONE<T> ? T(1) : log1p(ratio) / ratio;
  const T rest = (mean_log - 1) + mean_log * (a - T(0.5)) * near - near * far * (value + slope * near);
  const T log_product = x >= LEAST_NORMAL<T> ? log(shifted * x)
                                             : log_share + log(a) + log_ratio(shifted, a + b);
  logarithm += a * (log_product + rest - fit_lgamma1p(a));

  T power = 1, sum = 0;
  RA_NO_UNROLL for (T n = 1; fabs(power) > STEP_AT_ONE<T> / 8; ++n)
    sum += (power *= (n - b) * x / n) / (a + n);
  const T lead = exp(logarithm);
  return {lesser(lead * (1 + a * sum), T(1)), lesser(-expm1(logarithm) - lead * a * sum, T(1))};
}

// Within this many standard deviations of the mean, the fraction's terms grow with the parameters.
template <class T> constexpr T CORE = T(1.5);

// The integral of the density from `start` to CORE deviations below the mean, over the density at the
// mean. The density's differential equation gives each term of its Taylor series from the last two.
template <class T> RA_DEVICE T across_core(T a, T b, T deviation, T start) {
  const T skew = deviation / a - deviation / b, narrowing = 1 / (a + b);
  T before = 0, coefficient = 1, outer = CORE<T>, inner = start, sum = 0;
  RA_NO_UNROLL for (T n = 1; n < 16 + FRACTION_BITS<T> / 2; ++n) {
    sum += coefficient * (outer - inner) / n;
    const T next = skew * coefficient - (1 / n - narrowing) * before;
    before = coefficient, coefficient = next, outer *= CORE<T>, inner *= start;
  }
  return sum;
}

// For positive, finite parameters, and a place that is not an end.
template <class T> RA_CALLED Tails<T> beta_tails(T a, T b, BetaPlace<T> at) {
  const T total = a + b, small = lesser(a, b), large = greater(a, b);
  if (is_inf(total)) return from_lower(not_a_number<T>());
  // From here on the tail is the lower one, of the parameters p and q at z.
  const bool both_large = small > 100, mirrored = at.gap < (both_large ? T(0) : at.x - at.y);
  const T p = mirrored ? b : a, q = mirrored ? a : b;
  T z = mirrored ? at.y : at.x, gap = mirrored ? -at.gap : at.gap;
  const bool own_share = (at.gap > 0) != mirrored;
  const T other = own_share ? q : p, other_share = log_ratio(other + fabs(gap), other);
  T p_share = own_share ? at.log_share : other_share, q_share = own_share ? other_share : at.log_share;
  const auto oriented = [=](Tails<T> tails) { return mirrored ? Tails<T>{tails.upper, tails.lower} : tails; };
  if (p < T(0.5)) return oriented(beta_of_small_parameter(p, q, z, p_share));

  const T variance = small * (large / total), deviation = sqrt(variance);
  const T peak = saddle(large) / saddle(total) * saddle(small);
  T core = 0;
  if (both_large && gap < CORE<T> * deviation) {
    core = peak * deviation * across_core(p, q, deviation, gap / deviation);
    gap = CORE<T> * deviation, z = (p - gap) / total, p_share = q_share = 0;
  }
  const T fall = exp(-deviance_from_log(p, gap, p_share) - deviance_from_log(q, -gap, q_share));
  if (fall == 0) return oriented(from_lower(fall));
  // Didonato and Morris's even part of DLMF 8.17.22. A power of two keeps its terms in range.
  const T unit = power_of_two<T>(-binary_exponent(1 + deviation)), lead = gap + 1, growth = 2 - z;
  const auto term = [=](T n) {
    const T below = p + (2 * n - 1), inner = (q - n) * z / below * n;
    const T numerator = (p + (n - 1)) / below * ((total + (n - 1)) * z / below * unit) * ((q - n) * z * unit) * n;
    return Pack<T, 2>{{numerator, (n + inner + (p + n) / (below + 2) * fused(n, growth, lead)) * unit}};
  };
  const T fraction = continued_fraction(p / (p + 1) * lead * unit, term);
  return oriented(from_lower(minimum(variance * unit * peak / fraction * fall + core, T(1))));
}

template <class T> RA_DEVICE Tails<T> incomplete_beta(T a, T b, T x) {
  const T y = 1 - x, total = a + b;
  if (!(a >= 0 && b >= 0 && x >= 0 && y >= 0) || (a == b && (a == 0 || is_inf(a))))
    return from_lower(not_a_number<T>());
  if (a == 0 || is_inf(b)) return from_lower(T(x > 0));
  if (b == 0 || is_inf(a)) return from_lower(T(y == 0));
  if (x == 0 || y == 0) return from_lower(T(y == 0));
  // The gap, from whichever of x and y is smaller and so exact.
  const T small = lesser(x, y), own = x <= y ? a : b, other = x <= y ? b : a;
  const T product = other * small, rounded = own * small;
  T gap = (own - greater(product, rounded)) - lesser(product, rounded);
  gap -= fused(other, small, -product) + fused(own, small, -rounded);
  if (x > y) gap = -gap;
  const T z = gap > 0 ? x : y, p = gap > 0 ? a : b;
  const T log_share = total * z >= LEAST_NORMAL<T> ? log_ratio(total * z, p) : log(z) + log_ratio(total, p);
  return beta_tails(a, b, BetaPlace<T>{x, y, gap, log_share});
}

// The tails at x / y = odds = a f / b. Both `odds` and f may have left the range, but not log(f).
template <class T> RA_DEVICE Tails<T> beta_by_ratio(T a, T b, T odds, T f, T log_f) {
  const T larger = 1 / (1 + (odds <= 1 ? odds : 1 / odds));
  const T x = odds <= 1 ? odds * larger : larger;
  const T y = odds <= 1 ? larger : is_inf(odds) ? b / f / a : larger / odds;
  const T gap = odds <= 1 ? a * y * (1 - f) : f < 1 ? b / f * x * (1 - f)
                                                    : b * x * (is_inf(f) ? T(-1) : (1 - f) / f);
  const T share = gap > 0 ? x + f * y : y + x / f, other = gap > 0 ? b : a;
  const T log_share = share >= LEAST_NORMAL<T> / STEP_AT_ONE<T>
                          ? log(share) : log_ratio(other + fabs(gap), other) - fabs(log_f);
  return beta_tails(a, b, BetaPlace<T>{x, y, gap, log_share});
}

template <class T> RA_DEVICE T student(T freedom, T t) {
  if (!(freedom > 0) || is_nan(t)) return not_a_number<T>();
  if (is_inf(freedom) || is_inf(t)) return ndtr(t);
  if (t * t == 0 || freedom < LEAST_NORMAL<T>) return T(0.5);
  const T odds = is_inf(t * t) ? t / freedom * t : t * t / freedom;
  const T tail = beta_by_ratio(T(0.5), freedom / 2, odds, t * t, 2 * log(fabs(t))).upper / 2;
  return t < 0 ? tail : 1 - tail;
}

template <class T> RA_DEVICE Tails<T> fisher(T above, T below, T x) {
  if (!(above > 0 && below > 0 && x >= 0)) return from_lower(not_a_number<T>());
  if (is_inf(x)) return from_lower(T(1));
  // A subnormal number cannot be halved.
  if (is_inf(above) || is_inf(below) || lesser(above, below) < LEAST_NORMAL<T>)
    return from_lower(not_a_number<T>());
  if (x == 0) return from_lower(T(0));
  // In an order whose first step stays in range.
  const T product = above * x, ratio = above / below;
  const T odds = product >= LEAST_NORMAL<T> && is_finite(product) ? product / below
                 : is_finite(ratio) ? ratio * x : x / below * above;
  return beta_by_ratio(above / 2, below / 2, odds, x, log(x));
}

template <class T> RA_DEVICE T betaln_of_positives(T a, T b) {
  const T small = minimum(a, b), large = maximum(a, b), total = a + b;
  return log(saddle(total) / saddle(large) / saddle(small)) - log(small) +
         log1p(small / large) * (1 - large) + small * log_ratio(small, total);
}

template <class T> RA_CALLED T betaln(T a, T b) {
  const T small = minimum(a, b), large = maximum(a, b), total = a + b;
  // Two poles cancel where a + b is one too, and the other argument is a positive integer.
  // As in SciPy, that holds only for 32-bit integers.
  if (is_pole(small) && small >= T(-0x1p31) && large > 0 && is_pole(-large) && is_pole(total))
    return betaln_of_positives(1 - total, large);
  if (is_pole(small) || is_pole(large)) return is_nan(total) ? total : infinity<T>();
  // Where only the sum overflows, the first term of Stirling's series is all that shows.
  if (small > 0 && is_finite(large) && is_inf(total))
    return -small * log1p(large / small) - large * log1p(small / large);
  if (!is_finite(total)) return !is_finite(small) ? not_a_number<T>() : small > 0 ? -large : large;
  if (small > 0) return betaln_of_positives(a, b);
  // Reflect each gamma function of a negative number, as its logarithm may cancel another's.
  // A subnormal product with pi would be rounded.
  const auto log_sine = [](T x) {
    return fabs(x) < LEAST_NORMAL<T> ? log(PI<T>) + log(fabs(x)) : log(fabs(sin_pi(x)));
  };
  const T sine = log_sine(small);
  if (total > 0) return log(PI<T>) - log(-small) - sine - betaln_of_positives(total, -small);
  const T sines = log_sine((a - rint(a)) + (b - rint(b))) - sine;
  if (large > 0) return sines + betaln_of_positives(1 - total, large);
  return sines + log(PI<T> / (1 - total)) - log_sine(large) -
         betaln_of_positives(1 - a, 1 - b);
}
}  // namespace ra
