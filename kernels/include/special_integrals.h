// The incomplete gamma and beta functions, and the distributions that they give.
// Each computes the smaller tail, as a prefactor times a series or a continued fraction. The
// prefactor has Loader's saddle-point form, in which no large logarithms cancel.
// They are called rather than inlined, because a kernel repeats a formula for a whole pack.

#include "special.h"

#define RA_CALLED __device__ __attribute__((noinline))

namespace ra {
// A series or fraction that has not converged by then gives NaN.
constexpr int MAX_TERMS = 100000;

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

// y is 1 - x, which a caller may know more precisely than a subtraction would give it.
template <class T> RA_CALLED Tails<T> incomplete_beta(T a, T b, T x, T y) {
  if (!(a >= 0 && b >= 0 && x >= 0 && y >= 0) || (a == b && (a == 0 || is_inf(a))))
    return from_lower(not_a_number<T>());
  if (a == 0 || is_inf(b)) return from_lower(T(x > 0));
  if (b == 0 || is_inf(a)) return from_lower(T(y == 0));
  if (x == 0 || y == 0) return from_lower(T(y == 0));
  const T total = a + b;
  // a - (a + b) x, from whichever of x and y is smaller and so exact.
  const T small = lesser(x, y), own = x <= y ? a : b, other = x <= y ? b : a;
  const T product = other * small, rounded = own * small;
  T gap = (own - greater(product, rounded)) - lesser(product, rounded);
  gap -= fused(other, small, -product) + fused(own, small, -rounded);
  if (x > y) gap = -gap;
  const T exponent = deviance(a, total * x, gap) + deviance(b, total * y, -gap);
  const T prefactor = a / total * saddle(a) * (b * saddle(b) / saddle(total)) * exp(-exponent);

  const bool mirrored = gap < x - y;
  const T p = mirrored ? b : a, q = mirrored ? a : b, z = mirrored ? y : x;
  const T lead = (mirrored ? -gap : gap) + 1, growth = 1 + (mirrored ? x : y);
  // Didonato and Morris's even part of DLMF 8.17.22.
  const auto term = [=](T n) {
    const T below = p + (2 * n - 1), inner = n * (q - n) * z / below;
    const T numerator = (p + (n - 1)) / below * (total + (n - 1)) * z * inner;
    return Pack<T, 2>{{numerator, n + inner + (p + n) / (below + 2) * fused(n, growth, lead)}};
  };
  const T tail = prefactor == 0 ? T(0) : prefactor / continued_fraction(p / (p + 1) * lead, term);
  return mirrored ? from_upper(minimum(tail, T(1))) : from_lower(minimum(tail, T(1)));
}

// The two tails at x = part / (part + rest).
template <class T> RA_DEVICE Tails<T> beta_by_odds(T a, T b, T part, T rest) {
  return incomplete_beta(a, b, 1 / (1 + rest / part), 1 / (1 + part / rest));
}

template <class T> RA_DEVICE T student(T freedom, T t) {
  if (!(freedom > 0)) return not_a_number<T>();
  if (is_inf(freedom)) return ndtr(t);
  const T tail = beta_by_odds(freedom / 2, T(0.5), freedom, t * t).lower / 2;
  return t < 0 ? tail : 1 - tail;
}

template <class T> RA_DEVICE Tails<T> fisher(T above, T below, T x) {
  if (!(above > 0 && below > 0 && x >= 0)) return from_lower(not_a_number<T>());
  if (is_inf(x)) return from_lower(T(1));
  if (is_inf(above) || is_inf(below)) return from_lower(not_a_number<T>());
  return beta_by_odds(above / 2, below / 2, above * fabs(x), below);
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
  if (!is_finite(total)) return !is_finite(small) ? not_a_number<T>() : small > 0 ? -large : large;
  if (small > 0) return betaln_of_positives(a, b);
  // Reflect each gamma function of a negative number, as its logarithm may cancel another's.
  const T sine = log(fabs(sin_pi(small)));
  if (total > 0) return log(PI<T>) - log(-small) - sine - betaln_of_positives(total, -small);
  const T sines = log(fabs(sin_pi((a - rint(a)) + (b - rint(b))))) - sine;
  if (large > 0) return sines + betaln_of_positives(1 - total, large);
  return sines + log(PI<T> / (1 - total)) - log(fabs(sin_pi(large))) -
         betaln_of_positives(1 - a, 1 - b);
}
}  // namespace ra
