// The part of `std` and `cuda::std` that kernels use most: integers, math, limits and traits.

namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::intptr_t, ::uintptr_t, ::size_t, ::ptrdiff_t;
using ::abs, ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::cbrt, ::ceil, ::copysign;
using ::cos, ::cosh, ::erf, ::erfc, ::exp, ::exp2, ::expm1, ::fabs, ::floor, ::fma, ::fmax, ::fmin;
using ::fmod, ::frexp, ::hypot, ::isfinite, ::isinf, ::isnan, ::ldexp, ::lgamma, ::log, ::log10;
using ::log1p, ::log2, ::nearbyint, ::pow, ::rint, ::round, ::signbit, ::sin, ::sinh, ::sqrt, ::tan;
using ::tanh, ::tgamma, ::trunc;

template <class T> constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> constexpr const T& clamp(const T& x, const T& low, const T& high) { return x < low ? low : high < x ? high : x; }
template <class T> RA_DEVICE void swap(T& a, T& b) { const T old = a; a = b, b = old; }

template <class T, T VALUE> struct integral_constant {
  static constexpr T value = VALUE;
  constexpr operator T() const { return VALUE; }
};
template <bool VALUE> using bool_constant = integral_constant<bool, VALUE>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <class A, class B> struct is_same : bool_constant<ra::is_same<A, B>> {};
template <class A, class B> constexpr bool is_same_v = ra::is_same<A, B>;
template <bool TRUE, class T = void> struct enable_if : ra::cuda::Enable<TRUE, T> {};
template <bool TRUE, class T = void> using enable_if_t = ra::cuda::If<TRUE, T>;
template <bool FIRST, class A, class B> struct conditional : ra::Choice<FIRST, A, B> {};
template <bool FIRST, class A, class B> using conditional_t = ra::Choose<FIRST, A, B>;

#define RA_TRAIT(name, ...)                                    \
  template <class T> constexpr bool name##_v = __VA_ARGS__;    \
  template <class T> struct name : bool_constant<name##_v<T>> {};
RA_TRAIT(is_arithmetic, ra::cuda::is_number<T> && !__is_enum(T))
RA_TRAIT(is_integral, is_arithmetic_v<T> && ra::cuda::is_integer<T>)
RA_TRAIT(is_floating_point, is_arithmetic_v<T> && !is_integral_v<T>)
RA_TRAIT(is_unsigned, is_integral_v<T> && ra::cuda::kind_of<T> != 'i')
RA_TRAIT(is_signed, is_arithmetic_v<T> && !is_unsigned_v<T>)

#define RA_REMOVE(name, Decorated)                                \
  template <class T> struct name { using type = T; };             \
  template <class T> struct name<Decorated> { using type = T; };  \
  template <class T> using name##_t = typename name<T>::type;
RA_REMOVE(remove_const, const T) RA_REMOVE(remove_pointer, T*) RA_REMOVE(remove_reference, T&)
template <class T> struct remove_reference<T&&> { using type = T; };

template <class T> struct numeric_limits {
  static_assert(is_arithmetic_v<T>, "numeric_limits is there for integers, float and double");
  static constexpr bool is_integer = is_integral_v<T>, is_signed = is_signed_v<T>, has_infinity = !is_integer;
  static constexpr T max() {
    if constexpr (is_integer) return T(~0ull >> (64 - 8 * sizeof(T) + is_signed));
    else return sizeof(T) == 4 ? 0x1.fffffep+127 : 0x1.fffffffffffffp+1023;
  }
  static constexpr T lowest() { return is_signed ? T(-max() - is_integer) : T(0); }
  static constexpr T min() { return is_integer ? lowest() : T(sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022); }
  static constexpr T epsilon() { return is_integer ? T(0) : T(sizeof(T) == 4 ? 0x1p-23 : 0x1p-52); }
  static constexpr T infinity() { return is_integer ? T(0) : T(INFINITY); }
  static constexpr T quiet_NaN() { return is_integer ? T(0) : T(NAN); }
};
}  // namespace std

namespace cuda { namespace std = ::std; }
