// The element types, their limits, and conversions that give the same result on every device.

namespace ra {
// Half precision is storage only: widen, compute in f32, and round with cast.
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
// An array's bool, for which any byte but 0 is true, as in NumPy. C++ allows a bool only 0 and 1, so
// kernels write `bool` but read this, and widen it.
enum class b8 : u8 {};  // GCC would not vectorize loads of a struct

template <class T> struct alignas(2 * sizeof(T)) Complex { T re, im; };
using c64 = Complex<f32>;
using c128 = Complex<f64>;

template <class T> constexpr bool is_half = is_same<T, f16> || is_same<T, bf16>;
template <class T> constexpr bool is_real = is_same<T, f32> || is_same<T, f64>;
template <class T> constexpr bool is_complex = is_same<T, c64> || is_same<T, c128>;
template <class T> constexpr bool is_signed = T(-1) < T(0);

template <class T> using Wide = Choose<is_half<T>, f32, Choose<is_same<T, b8>, bool, T>>;
template <class T> using RealOf = Choose<is_same<T, c64>, f32, Choose<is_same<T, c128>, f64, T>>;
// The unsigned type in which integer arithmetic on T wraps instead of being undefined.
template <class T> using Wrapping = Choose<sizeof(T) == 8, u64, u32>;

template <class T> RA_DEVICE T infinity() { return T(bit_cast<f32>(0x7f800000u)); }
template <class T> RA_DEVICE T not_a_number() { return T(bit_cast<f32>(0x7fc00000u)); }

// The ends of T's order.
template <class T> RA_DEVICE T highest() {
  if constexpr (is_complex<T>) return {infinity<RealOf<T>>(), infinity<RealOf<T>>()};
  else if constexpr (is_real<T>) return infinity<T>();
  else return T(~u64(0) >> (64 - 8 * sizeof(T) + is_signed<T>));
}

template <class T> RA_DEVICE T lowest() {
  if constexpr (is_complex<T>) return {-infinity<RealOf<T>>(), -infinity<RealOf<T>>()};
  else if constexpr (is_real<T>) return -infinity<T>();
  else return is_signed<T> ? T(-highest<T>() - 1) : T(0);
}

template <class T> RA_DEVICE T widen(T x) { return x; }
RA_DEVICE bool widen(b8 x) { return u8(x) != 0; }
RA_DEVICE f32 widen(f16 x) { return f16_bits_to_f32(x.bits); }
RA_DEVICE f32 widen(bf16 x) { return bit_cast<f32>(u32(x.bits) << 16); }

// Rounds to odd, so that rounding the result to half precision is as good as rounding once.
template <class T> RA_DEVICE f32 sticky_f32(T x) {
  const f32 nearest = f32(x);
  if constexpr (is_same<T, f64>) {
    const u32 bits = bit_cast<u32>(nearest);
    if (f64(nearest) != x && x == x && bits % 2 == 0)
      return bit_cast<f32>((f64(nearest) > x) == (x > 0) ? bits - 1 : bits + 1);
  }
  return nearest;
}

// Truncates, with NaN as 0 and the ends of Integer for what lies beyond them.
template <class Integer, class T> RA_DEVICE Integer saturate(T x) {
  const bool inside = x > T(lowest<Integer>()) && x < T(highest<Integer>());
  const Integer outside = x > 0 ? highest<Integer>() : x < 0 ? lowest<Integer>() : 0;
  return inside ? Integer(x) : outside;
}

// NumPy's astype. A float goes to a narrow or unsigned integer through a signed one, and wraps.
template <class To, class From> RA_DEVICE To cast(From x) {
  if constexpr (is_same<To, From>) return x;
  else if constexpr (is_half<From> || is_same<From, b8>) return cast<To>(widen(x));
  else if constexpr (is_complex<From> && is_complex<To>) return {RealOf<To>(x.re), RealOf<To>(x.im)};
  else if constexpr (is_complex<From> && is_same<To, bool>) return x.re != 0 || x.im != 0;
  else if constexpr (is_complex<From>) return cast<To>(x.re);
  else if constexpr (is_complex<To>) return {RealOf<To>(x), 0};
  else if constexpr (is_same<To, f16>) return {f32_to_f16_bits(sticky_f32(x))};
  else if constexpr (is_same<To, bf16>) return {f32_to_bf16_bits(sticky_f32(x))};
  else if constexpr (!is_real<From> || is_real<To> || is_same<To, bool>) return To(x);
  else if constexpr (is_same<To, u64>) return x < 0 ? u64(saturate<i64>(x)) : saturate<u64>(x);
  else if constexpr (is_same<To, u32> || is_same<To, i64>) return To(saturate<i64>(x));
  else return To(saturate<i32>(x));
}
}  // namespace ra
