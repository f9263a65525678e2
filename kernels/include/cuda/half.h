// cuda_fp16.h and cuda_bf16.h, and the `float16` and `bfloat16` of elementwise kernels.
// Each operation computes in float32 and rounds to nearest, which for + - * / is exact rounding.

namespace ra::cuda {
// With f16 itself as a template argument, a call such as sqrt(x) would also find the functions of `ra`.
struct Binary16 { using Bits = f16; };
struct Brain16 { using Bits = bf16; };

// Bare bits, which convert to a value and back.
template <class Format> struct alignas(2) RawHalf { u16 x; };
template <class Format> struct alignas(4) RawHalf2 { u16 x, y; };

// With ROUNDS, arithmetic on two of them gives a third, as in CUDA. Otherwise they decay to float.
template <class Format, bool ROUNDS = true> struct Half {
  using Bits = typename Format::Bits;
  Bits stored;

  Half() = default;
  template <class T, If<is_number<T>> = 0> RA_DEVICE Half(T x) {
    if constexpr (is_same<Bits, f16> && !is_same<T, f64>) stored = round_to_f16(f32(x));
    else stored = cast<Bits>(Choose<is_same<T, f64>, f64, f32>(x));
  }
  template <class B, bool R> RA_DEVICE Half(Half<B, R> other) : Half(f32(other)) {}
  RA_DEVICE Half(RawHalf<Format> raw) : stored{raw.x} {}
  RA_DEVICE operator f32() const { return widen(stored); }
  template <class T, If<is_same<T, RawHalf<Format>>> = 0> RA_DEVICE operator T() const { return {stored.bits}; }

  // CuPy's members.
  RA_DEVICE u16 to_bits() const { return stored.bits; }
  static RA_DEVICE Half from_bits(u16 bits) { return RawHalf<Format>{bits}; }
  RA_DEVICE bool iszero() const { return !(stored.bits & 0x7fff); }
  RA_DEVICE bool signbit() const { return stored.bits >> 15; }
  RA_DEVICE bool isnan() const { return ::isnan(widen(stored)); }
  RA_DEVICE bool isinf() const { return ::isinf(widen(stored)); }
  RA_DEVICE bool isfinite() const { return ::isfinite(widen(stored)); }

  // Shared memory is often declared volatile.
  template <class T, If<is_same<T, Half>> = 0> RA_DEVICE Half(const volatile T& other) : stored{other.stored.bits} {}
  template <class T> RA_DEVICE void operator=(const T& x) volatile { stored.bits = Half(x).stored.bits; }
  template <class T> RA_DEVICE Half& operator=(const T& x) { return stored = Half(x).stored, *this; }
};

template <class Format> struct alignas(4) Half2 {
  Half<Format> x, y;
  Half2() = default;
  RA_DEVICE Half2(Half<Format> x, Half<Format> y) : x(x), y(y) {}
  RA_DEVICE Half2(RawHalf2<Format> raw) : x(RawHalf<Format>{raw.x}), y(RawHalf<Format>{raw.y}) {}
  RA_DEVICE operator RawHalf2<Format>() const { return {x.stored.bits, y.stored.bits}; }
};

template <class B, bool R> struct KindOf<Half<B, R>> { static constexpr char value = is_same<B, Binary16> ? 'f' : 'g'; };

#define RA_HALF template <class B> RA_DEVICE
#define RA_HALF_ARITHMETIC(op)                                                                  \
  RA_HALF Half<B> operator op(Half<B> a, Half<B> b) { return f32(a) op f32(b); }                \
  RA_HALF Half2<B> operator op(Half2<B> a, Half2<B> b) { return {a.x op b.x, a.y op b.y}; }     \
  RA_HALF Half2<B>& operator op##=(Half2<B>& a, Half2<B> b) { return a = a op b; }              \
  template <class B, bool R, class T> RA_DEVICE Half<B, R>& operator op##=(Half<B, R>& a, T b) { \
    return a = f32(a) op f32(Choose<R, Half<B>, f32>(b));                                       \
  }
RA_HALF_ARITHMETIC(+) RA_HALF_ARITHMETIC(-) RA_HALF_ARITHMETIC(*) RA_HALF_ARITHMETIC(/)
RA_HALF Half<B> operator-(Half<B> a) { return a.stored.bits ^= 0x8000, a; }
RA_HALF Half2<B> operator-(Half2<B> a) { return {-a.x, -a.y}; }
RA_HALF Half2<B> operator+(Half2<B> a) { return a; }

#define RA_HALF_STEP(twice, op)                                                                 \
  template <class B, bool R> RA_DEVICE Half<B, R>& operator twice(Half<B, R>& a) { return a op 1; } \
  template <class B, bool R> RA_DEVICE Half<B, R> operator twice(Half<B, R>& a, int) { const auto old = a; return a op 1, old; } \
  RA_HALF Half2<B>& operator twice(Half2<B>& a) { return a.x op 1, a.y op 1, a; }               \
  RA_HALF Half2<B> operator twice(Half2<B>& a, int) { const auto old = a; return twice a, old; }
RA_HALF_STEP(++, +=) RA_HALF_STEP(--, -=)

#define RA_PAIR_ORDER(op) RA_HALF bool operator op(Half2<B> a, Half2<B> b) { return a.x op b.x && a.y op b.y; }
RA_PAIR_ORDER(==) RA_PAIR_ORDER(<) RA_PAIR_ORDER(<=) RA_PAIR_ORDER(>) RA_PAIR_ORDER(>=)
RA_HALF bool operator!=(Half2<B> a, Half2<B> b) { return !(a == b); }

// The neighbour of the nearest value, if that lies on the wrong side of x.
RA_HALF Half<B> rounded_toward(f32 x, bool up) {
  Half<B> near = x;
  if (up ? f32(near) < x : f32(near) > x) near.stored.bits += (near.stored.bits >> 15) == up ? -1 : 1;
  return near;
}

// An integer rounded to odd, so that rounding the result to half precision is as good as rounding once.
template <class Integer> RA_DEVICE f32 odd_f32(Integer x) {
  const u64 size = x < 0 ? 0 - u64(x) : u64(x);
  const int lost = greater(0, 40 - __clzll(size));
  const f32 kept = f32(size >> lost | ((size & ((u64(1) << lost) - 1)) != 0)) * f32(u64(1) << lost);
  return x < 0 ? -kept : kept;
}
}  // namespace ra::cuda

using __half = ra::cuda::Half<ra::cuda::Binary16>;
using __half2 = ra::cuda::Half2<ra::cuda::Binary16>;
using __nv_bfloat16 = ra::cuda::Half<ra::cuda::Brain16>;
using __nv_bfloat162 = ra::cuda::Half2<ra::cuda::Brain16>;
using __hip_bfloat16 = __nv_bfloat16;
using __hip_bfloat162 = __nv_bfloat162;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;
using __half_raw = ra::cuda::RawHalf<ra::cuda::Binary16>;
using __half2_raw = ra::cuda::RawHalf2<ra::cuda::Binary16>;
using __nv_bfloat16_raw = ra::cuda::RawHalf<ra::cuda::Brain16>;
using __nv_bfloat162_raw = ra::cuda::RawHalf2<ra::cuda::Brain16>;
using __nv_half = __half;
using __nv_half2 = __half2;
using nv_half = __half;
using nv_half2 = __half2;
using half = __half;
using half2 = __half2;

#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
#define CUDART_MIN_DENORM_FP16 __ushort_as_half(0x0001)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define CUDART_ZERO_FP16 __ushort_as_half(0x0000)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7fff)
#define CUDART_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)

// Each of these defines a function of one value and its twin for pairs, in both formats.
#define RA_BOTH(define, ...) define(__half, __half2, __VA_ARGS__) define(__nv_bfloat16, __nv_bfloat162, __VA_ARGS__)
#define RA_UNARY(H, H2, one, two, value)                                   \
  RA_DEVICE H one(H h) { const float a = h; return value; }                \
  RA_DEVICE H2 two(H2 a) { return {one(a.x), one(a.y)}; }
#define RA_BINARY(H, H2, Result, one, two, value)                                              \
  RA_DEVICE auto one(H g, H h) { const float a = g, b = h; return ra::Choose<Result, H, bool>(value); } \
  RA_DEVICE H2 two(H2 a, H2 b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define RA_TERNARY(H, H2, one, two, value)                                                     \
  RA_DEVICE H one(H f, H g, H h) { const float sum = fmaf(f, g, h); return value; }            \
  RA_DEVICE H2 two(H2 a, H2 b, H2 c) { return {one(a.x, b.x, c.x), one(a.y, b.y, c.y)}; }
#define RA_COMPARE(H, H2, name, value)                                                         \
  RA_BINARY(H, H2, false, __h##name, __h##name##2, value)                                      \
  RA_DEVICE unsigned __h##name##2_mask(H2 a, H2 b) { return __h##name(a.x, b.x) * 0xffffu | __h##name(a.y, b.y) * 0xffff0000u; } \
  RA_DEVICE bool __hb##name##2(H2 a, H2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }

#define RA_MATH(name, value) RA_BOTH(RA_UNARY, h##name, h2##name, value)
RA_MATH(ceil, ceilf(a)) RA_MATH(cos, cosf(a)) RA_MATH(exp, expf(a)) RA_MATH(exp10, exp10f(a))
RA_MATH(exp2, exp2f(a)) RA_MATH(floor, floorf(a)) RA_MATH(log, logf(a)) RA_MATH(log10, log10f(a))
RA_MATH(log2, log2f(a)) RA_MATH(rcp, 1 / a) RA_MATH(rint, rintf(a)) RA_MATH(rsqrt, rsqrtf(a))
RA_MATH(sin, sinf(a)) RA_MATH(sqrt, sqrtf(a)) RA_MATH(tanh, tanhf(a)) RA_MATH(trunc, truncf(a))
RA_MATH(tanh_approx, tanhf(a))
RA_BOTH(RA_UNARY, __habs, __habs2, fabsf(a)) RA_BOTH(RA_UNARY, __hneg, __hneg2, -h)

#define RA_ARITHMETIC(name, op)                                                \
  RA_BOTH(RA_BINARY, true, __h##name, __h##name##2, a op b)                    \
  RA_BOTH(RA_BINARY, true, __h##name##_rn, __h##name##2_rn, a op b)            \
  RA_BOTH(RA_BINARY, true, __h##name##_sat, __h##name##2_sat, __saturatef(a op b))
RA_ARITHMETIC(add, +) RA_ARITHMETIC(sub, -) RA_ARITHMETIC(mul, *)
RA_BOTH(RA_BINARY, true, __hdiv, __h2div, a / b)
RA_BOTH(RA_BINARY, true, __hmax, __hmax2, fmaxf(a, b)) RA_BOTH(RA_BINARY, true, __hmin, __hmin2, fminf(a, b))
RA_BOTH(RA_BINARY, true, __hmax_nan, __hmax2_nan, a != a || a > b ? a : b)
RA_BOTH(RA_BINARY, true, __hmin_nan, __hmin2_nan, a != a || a < b ? a : b)
RA_BOTH(RA_TERNARY, __hfma, __hfma2, sum) RA_BOTH(RA_TERNARY, __hfma_sat, __hfma2_sat, __saturatef(sum))
RA_BOTH(RA_TERNARY, __hfma_relu, __hfma2_relu, sum < 0 ? 0 : sum)

#define RA_ORDER(name, op) RA_BOTH(RA_COMPARE, name, a op b && a == a && b == b) RA_BOTH(RA_COMPARE, name##u, a op b || a != a || b != b)
RA_ORDER(eq, ==) RA_ORDER(ne, !=) RA_ORDER(lt, <) RA_ORDER(le, <=) RA_ORDER(gt, >) RA_ORDER(ge, >=)

// `half` is itself a macro by now, so it can be passed on only as part of another word.
#define RA_INTEGERS(H, Kind, from, to, name, Integer)                                              \
  RA_DEVICE Integer from##name##_rn(H h) { return ra::saturate<Integer>(rintf(h)); }               \
  RA_DEVICE Integer from##name##_rz(H h) { return ra::saturate<Integer>(float(h)); }               \
  RA_DEVICE Integer from##name##_rd(H h) { return ra::saturate<Integer>(floorf(h)); }              \
  RA_DEVICE Integer from##name##_ru(H h) { return ra::saturate<Integer>(ceilf(h)); }               \
  RA_DEVICE H __##name##to##n(Integer x) { return ra::cuda::odd_f32(x); }                          \
  RA_DEVICE H __##name##to##z(Integer x) { return ra::cuda::rounded_toward<Kind>(ra::cuda::odd_f32(x), x < 0); } \
  RA_DEVICE H __##name##to##d(Integer x) { return ra::cuda::rounded_toward<Kind>(ra::cuda::odd_f32(x), false); } \
  RA_DEVICE H __##name##to##u(Integer x) { return ra::cuda::rounded_toward<Kind>(ra::cuda::odd_f32(x), true); }

#define RA_FORMAT(H, H2, Kind, word)                                                               \
  RA_DEVICE float __##word##2float(H h) { return h; }                                              \
  RA_DEVICE H __float2##word(float x) { return x; }                                                \
  RA_DEVICE H __float2##word##_rn(float x) { return x; }                                           \
  RA_DEVICE H __float2##word##_ru(float x) { return ra::cuda::rounded_toward<Kind>(x, true); }     \
  RA_DEVICE H __float2##word##_rd(float x) { return ra::cuda::rounded_toward<Kind>(x, false); }    \
  RA_DEVICE H __float2##word##_rz(float x) { return ra::cuda::rounded_toward<Kind>(x, x < 0); }    \
  RA_DEVICE H __double2##word(double x) { return x; }                                              \
  RA_DEVICE short __##word##_as_short(H h) { return h.stored.bits; }                               \
  RA_DEVICE ra::u16 __##word##_as_ushort(H h) { return h.stored.bits; }                            \
  RA_DEVICE H __ushort_as_##word(ra::u16 bits) { H h; return h.stored.bits = bits, h; }            \
  RA_DEVICE H __short_as_##word(short bits) { return __ushort_as_##word(bits); }                   \
  RA_INTEGERS(H, Kind, __##word##2, 2##word##_r, short, short)                                     \
  RA_INTEGERS(H, Kind, __##word##2, 2##word##_r, ushort, ra::u16)                                  \
  RA_INTEGERS(H, Kind, __##word##2, 2##word##_r, int, int)                                         \
  RA_INTEGERS(H, Kind, __##word##2, 2##word##_r, uint, unsigned)                                   \
  RA_INTEGERS(H, Kind, __##word##2, 2##word##_r, ll, ra::i64)                                      \
  RA_INTEGERS(H, Kind, __##word##2, 2##word##_r, ull, ra::u64)                                     \
  RA_DEVICE H2 make_##word##2(H x, H y) { return {x, y}; }                                         \
  RA_DEVICE H2 __halves2##word##2(H x, H y) { return {x, y}; }                                     \
  RA_DEVICE H2 __##word##2##word##2(H h) { return {h, h}; }                                        \
  RA_DEVICE H2 __float2##word##2_rn(float x) { return {x, x}; }                                    \
  RA_DEVICE H2 __floats2##word##2_rn(float x, float y) { return {x, y}; }                          \
  RA_DEVICE H2 __float22##word##2_rn(float2 pair) { return {float(pair.x), float(pair.y)}; }       \
  RA_DEVICE float2 __##word##22float2(H2 pair) { return make_float2(pair.x, pair.y); }             \
  RA_DEVICE H __low2##word(H2 pair) { return pair.x; }                                             \
  RA_DEVICE H __high2##word(H2 pair) { return pair.y; }                                            \
  RA_DEVICE H2 __low2##word##2(H2 pair) { return {pair.x, pair.x}; }                               \
  RA_DEVICE H2 __high2##word##2(H2 pair) { return {pair.y, pair.y}; }                              \
  RA_DEVICE H2 __lows2##word##2(H2 a, H2 b) { return {a.x, b.x}; }                                 \
  RA_DEVICE H2 __highs2##word##2(H2 a, H2 b) { return {a.y, b.y}; }                                \
  RA_DEVICE H2 __lowhigh2highlow(H2 pair) { return {pair.y, pair.x}; }                             \
  RA_DEVICE float __low2float(H2 pair) { return pair.x; }                                          \
  RA_DEVICE float __high2float(H2 pair) { return pair.y; }                                         \
  RA_DEVICE signed char __##word##2char_rz(H h) { return ra::saturate<signed char>(float(h)); }    \
  RA_DEVICE ra::u8 __##word##2uchar_rz(H h) { return ra::saturate<ra::u8>(float(h)); }             \
  RA_DEVICE H2 __hisnan2(H2 pair) { return {pair.x.isnan(), pair.y.isnan()}; }                     \
  RA_DEVICE H2 __hcmadd(H2 a, H2 b, H2 c) {                                                        \
    return {__hfma(-a.y, b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};    \
  }                                                                                                \
  RA_DEVICE bool __hisnan(H h) { return isnan(float(h)); }                                         \
  RA_DEVICE int __hisinf(H h) { return isinf(float(h)) ? (float(h) > 0 ? 1 : -1) : 0; }
RA_FORMAT(__half, __half2, ra::cuda::Binary16, half)
RA_FORMAT(__nv_bfloat16, __nv_bfloat162, ra::cuda::Brain16, bfloat16)

template <class B, bool R>
RA_DEVICE ra::cuda::Half<B, R> atomicAdd(ra::cuda::Half<B, R>* at, ra::cuda::Given<ra::cuda::Half<B, R>> value) {
  return ra::cuda::update(at, [=](auto old) { return old + value; });
}
RA_HALF ra::cuda::Half2<B> atomicAdd(ra::cuda::Half2<B>* at, ra::cuda::Half2<B> value) {
  return ra::cuda::update(at, [=](auto old) { return old + value; });
}

namespace ra::cuda {
template <class T> constexpr bool is_narrow = !is_number<T> && (kind_of<T> == 'f' || kind_of<T> == 'g');
}

#define RA_NARROW_EXTREME(name)                                                                    \
  template <class A, class B, ra::cuda::If<ra::cuda::is_narrow<A> || ra::cuda::is_narrow<B>, bool> = true> \
  RA_DEVICE auto name(A a, B b) {                                                                  \
    using T = decltype(name(+a, +b));                                                              \
    return ra::Choose<ra::is_same<A, B>, A, T>(name(+a, +b));                                      \
  }
RA_NARROW_EXTREME(min) RA_NARROW_EXTREME(max)
