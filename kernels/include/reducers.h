// What a reduction keeps while it runs. Each reducer has:
//   Value                the type that elements are converted to
//   SHIFTED              whether the first element is to be subtracted from every one
//   start()              the state of no elements
//   absorb(state, x, i)  adds the element x, whose place in the reduced axes is i
//   merge(a, b)          joins two states
//   result(state, n)     the answer; n is the divisor of a mean or a variance

#include "complex.h"
#include "target/scheduling.h"

namespace ra {
// A reduction whose state is one value.
template <class T, class Derived> struct Fold {
  static constexpr bool SHIFTED = false;
  using Value = T;
  using State = T;
  template <class Index> static RA_DEVICE T absorb(T state, T x, Index) {
    return Derived::merge(state, x);
  }
  template <class Divisor> static RA_DEVICE T result(T state, Divisor) { return state; }
};

template <class T> struct Sum : Fold<T, Sum<T>> {
  static RA_DEVICE T start() { return cast<T>(0); }
  static RA_DEVICE T merge(T a, T b) { return add(a, b); }
};

template <class T> struct Mean : Sum<T> {
  static RA_DEVICE T result(T sum, RealOf<T> count) { return sum / count; }
};

template <class T> struct PlainProduct : Fold<T, PlainProduct<T>> {
  static RA_DEVICE T start() { return cast<T>(1); }
  static RA_DEVICE T merge(T a, T b) { return multiply(a, b); }
};

// fraction * 2^exponent. The product of some of the elements may overflow where that of all does
// not, and would then turn a 0 into NaN.
template <class T> struct Scaled { T fraction; i32 exponent; };

template <class T> struct ScaledProduct {
  static constexpr bool SHIFTED = false;
  using Value = T;
  using Real = RealOf<T>;
  using State = Scaled<T>;
  static constexpr int MANTISSA = sizeof(Real) == 4 ? 23 : 52, BIAS = sizeof(Real) == 4 ? 127 : 1023;
  static constexpr int MAX_EXPONENT = 1 << 29;

  static RA_DEVICE int within(int x, int most) { return greater(-most, lesser(x, most)); }
  static RA_DEVICE Real two_to(int power) {
    return bit_cast<Real>(Wrapping<Real>(power + BIAS) << MANTISSA);
  }
  static RA_DEVICE int exponent_of(Real x) {
    return within(int(bit_cast<Wrapping<Real>>(x) << 1 >> (MANTISSA + 1)) - BIAS, BIAS - 1);
  }
  static RA_DEVICE State scaled(T x, int exponent) {
    const int shift = exponent_of(x);
    return {x * two_to(-shift), within(exponent + shift, MAX_EXPONENT)};
  }

  static RA_DEVICE State start() { return {cast<T>(1), 0}; }
  static RA_DEVICE State merge(State a, State b) {
    return scaled(PlainProduct<T>::merge(a.fraction, b.fraction), a.exponent + b.exponent);
  }
  template <class Index> static RA_DEVICE State absorb(State state, T x, Index) {
    return merge(state, scaled(x, 0));
  }
  template <class Divisor> static RA_DEVICE T result(State state, Divisor) {
    const int power = within(state.exponent, 2 * (BIAS - 1)), half = power / 2;
    return state.fraction * two_to(half) * two_to(power - half);
  }
};

// Each part has its own exponent, because one may be any number of times smaller than the other.
template <class T> struct Scaled<Complex<T>> { Complex<T> fraction; i32 re_exponent, im_exponent; };

template <class T> struct ScaledProduct<Complex<T>> {
  static constexpr bool SHIFTED = false;
  using Value = Complex<T>;
  using State = Scaled<Value>;
  using Parts = ScaledProduct<T>;
  using Part = Scaled<T>;

  static RA_DEVICE Part re(State z) { return {z.fraction.re, z.re_exponent}; }
  static RA_DEVICE Part im(State z) { return {z.fraction.im, z.im_exponent}; }
  static RA_DEVICE State joined(Part re, Part im) {
    return {{re.fraction, im.fraction}, re.exponent, im.exponent};
  }
  // a * b + sign * c * d. The smaller term is scaled to the larger, and a zero is never that.
  static RA_DEVICE Part two_terms(Part a, Part b, T sign, Part c, Part d) {
    const T x = a.fraction * b.fraction, y = sign * c.fraction * d.fraction;
    const int x_power = Parts::within(a.exponent + b.exponent, Parts::MAX_EXPONENT);
    const int y_power = Parts::within(c.exponent + d.exponent, Parts::MAX_EXPONENT);
    const int power = x == 0 ? y_power : y == 0 ? x_power : greater(x_power, y_power);
    return Parts::scaled(x * Parts::two_to(Parts::within(x_power - power, Parts::BIAS - 1)) +
                         y * Parts::two_to(Parts::within(y_power - power, Parts::BIAS - 1)), power);
  }
  static RA_DEVICE State scaled(Value z, int exponent) {
    return joined(Parts::scaled(z.re, exponent), Parts::scaled(z.im, exponent));
  }

  static RA_DEVICE State start() { return {{1, 0}, 0, 0}; }
  static RA_DEVICE bool is_start(State z) { return z.fraction == start().fraction && !z.re_exponent; }
  static RA_DEVICE State merge(State a, State b) {
    // (1 + 0i) * inf has a NaN part, so the starting value must not take part.
    if (is_start(a)) return b;
    if (is_start(b)) return a;
    return joined(two_terms(re(a), re(b), -1, im(a), im(b)), two_terms(re(a), im(b), 1, im(a), re(b)));
  }
  template <class Index> static RA_DEVICE State absorb(State state, Value z, Index) {
    return merge(state, scaled(z, 0));
  }
  template <class Divisor> static RA_DEVICE Value result(State state, Divisor) {
    return {Parts::result(re(state), 1), Parts::result(im(state), 1)};
  }
};

template <class T>
using Product = Choose<is_real<T> || is_complex<T>, ScaledProduct<T>, PlainProduct<T>>;

// On bool these are `any` and `all`.
template <class T> struct Max : Fold<T, Max<T>> {
  static RA_DEVICE T start() { return lowest<T>(); }
  static RA_DEVICE T merge(T a, T b) { return maximum(a, b); }
};

template <class T> struct Min : Fold<T, Min<T>> {
  static RA_DEVICE T start() { return highest<T>(); }
  static RA_DEVICE T merge(T a, T b) { return minimum(a, b); }
};

// The place of the first NaN, or else of the first extreme.
template <class T, class Index, bool LARGEST> struct ArgExtreme {
  static constexpr bool SHIFTED = false;
  using Value = T;
  struct State { T value; Index index; };
  static RA_DEVICE State start() { return {LARGEST ? lowest<T>() : highest<T>(), highest<Index>()}; }
  static RA_DEVICE State absorb(State state, T x, Index index) { return merge(state, {x, index}); }
  static RA_DEVICE State merge(State a, State b) {
    const bool b_as_good = (LARGEST ? b.value >= a.value : b.value <= a.value) | is_nan(b.value);
    const bool a_as_good = (LARGEST ? a.value >= b.value : a.value <= b.value) | is_nan(a.value);
    const bool take_b = b_as_good & (!a_as_good | (b.index < a.index));
    return {take_b ? b.value : a.value, take_b ? b.index : a.index};
  }
  template <class Divisor> static RA_DEVICE Index result(State state, Divisor) { return state.index; }
};

template <class T, class Index> using ArgMax = ArgExtreme<T, Index, true>;
template <class T, class Index> using ArgMin = ArgExtreme<T, Index, false>;

RA_DEVICE f64 quick_reciprocal(f64 x) { return 1 / x; }

// Welford's update and Chan's merge: one pass, and no difference of two large sums.
// The shift keeps the running mean small, so that its rounding error does not depend on the offset.
template <class T> struct Variance {
  static constexpr bool SHIFTED = true;
  using Value = T;
  using Real = RealOf<T>;
  struct State { T mean; Real count, squares; };
  static RA_DEVICE State start() { return {cast<T>(0), 0, 0}; }

  template <class Index> static RA_DEVICE State absorb(State state, T x, Index) {
    const Real count = state.count + 1;
    const T offset = x - state.mean, mean = state.mean + offset * quick_reciprocal(count);
    return {mean, count, state.squares + real_dot(offset, x - mean)};
  }

  static RA_DEVICE State merge(State a, State b) {
    if (!BRANCHES_STALL && a.count == 0) return b;
    if (!BRANCHES_STALL && b.count == 0) return a;
    const Real count = a.count + b.count, share = b.count * quick_reciprocal(count);
    const T offset = b.mean - a.mean;
    State both = {a.mean + offset * share, count,
                  a.squares + b.squares + real_dot(offset, offset) * (a.count * share)};
    if constexpr (BRANCHES_STALL) {
      both = settled(both);
      if (b.count == 0) both = a;
      if (a.count == 0) both = b;
    }
    return both;
  }

  static RA_DEVICE Real result(State state, Real divisor) { return state.squares / divisor; }
};

template <class T> struct Deviation : Variance<T> {
  static RA_DEVICE RealOf<T> result(typename Variance<T>::State state, RealOf<T> divisor) {
    return sqrt(state.squares / divisor);
  }
};
}  // namespace ra
