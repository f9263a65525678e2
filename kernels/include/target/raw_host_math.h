// The math functions and intrinsics that hiprtc and NVRTC have built in, over the C library.

extern "C" int dprintf(int, const char*, ...);
extern "C" void* memcpy(void*, const void*, unsigned long) noexcept;
extern "C" void* memset(void*, int, unsigned long) noexcept;
typedef long clock_t;
extern "C" clock_t clock() noexcept;
inline long long clock64() { return clock(); }
#define printf(...) dprintf(1, __VA_ARGS__)

#define RA_INTEGER(T) ra::cuda::If<ra::cuda::is_integer<T>> = 0
#define RA_OVERLOADS_1(name)                        \
  inline float name(float x) { return name##f(x); } \
  template <class T, RA_INTEGER(T)> double name(T x) { return name(double(x)); }
#define RA_LIBM_1(name) RA_HOST_MATH_1(name) RA_OVERLOADS_1(name)
// Float with float or an integer gives float, as in CUDA; any other pair of numbers, double.
#define RA_LIBM_2(name)                                                                        \
  RA_HOST_MATH_2(name)                                                                         \
  inline float name(float x, float y) { return name##f(x, y); }                                \
  template <class A, class B, ra::cuda::If<ra::cuda::is_number<A> && ra::cuda::is_number<B>> = 0> \
  auto name(A x, B y) {                                                                        \
    using T = ra::Choose<ra::is_same<decltype(x + y), float>, float, double>;                  \
    return name(T(x), T(y));                                                                   \
  }
#define RA_DERIVED(name, ...)                           \
  inline double name(double x) { return __VA_ARGS__; }  \
  inline float name##f(float x) { return name(double(x)); } RA_OVERLOADS_1(name)
#define RA_TO_INTEGER(Result, name)                                                      \
  extern "C" Result name(double) noexcept; extern "C" Result name##f(float) noexcept;    \
  inline Result name(float x) { return name##f(x); }
#define RA_WITH(name, Second, SecondOfFloat)                                             \
  extern "C" double name(double, Second) noexcept;                                       \
  extern "C" float name##f(float, SecondOfFloat) noexcept;                               \
  inline float name(float x, SecondOfFloat y) { return name##f(x, y); }

RA_LIBM_1(acos) RA_LIBM_1(acosh) RA_LIBM_1(asin) RA_LIBM_1(asinh) RA_LIBM_1(atan) RA_LIBM_1(atanh)
RA_LIBM_1(cbrt) RA_LIBM_1(ceil) RA_LIBM_1(cos) RA_LIBM_1(cosh) RA_LIBM_1(erf) RA_LIBM_1(erfc)
RA_LIBM_1(exp) RA_LIBM_1(exp10) RA_LIBM_1(exp2) RA_LIBM_1(expm1) RA_LIBM_1(fabs) RA_LIBM_1(floor)
RA_LIBM_1(j0) RA_LIBM_1(j1) RA_LIBM_1(y0) RA_LIBM_1(y1) RA_LIBM_1(lgamma) RA_LIBM_1(log)
RA_LIBM_1(log10) RA_LIBM_1(log1p) RA_LIBM_1(log2) RA_LIBM_1(logb) RA_LIBM_1(nearbyint)
RA_LIBM_1(rint) RA_LIBM_1(round) RA_LIBM_1(sin) RA_LIBM_1(sinh) RA_LIBM_1(sqrt) RA_LIBM_1(tan)
RA_LIBM_1(tanh) RA_LIBM_1(tgamma) RA_LIBM_1(trunc)
RA_LIBM_2(atan2) RA_LIBM_2(copysign) RA_LIBM_2(fdim) RA_LIBM_2(fmax) RA_LIBM_2(fmin) RA_LIBM_2(fmod)
RA_LIBM_2(hypot) RA_LIBM_2(nextafter) RA_LIBM_2(pow) RA_LIBM_2(remainder)
RA_TO_INTEGER(int, ilogb) RA_TO_INTEGER(long, lrint) RA_TO_INTEGER(long, lround)
RA_TO_INTEGER(long long, llrint) RA_TO_INTEGER(long long, llround)
RA_WITH(ldexp, int, int) RA_WITH(scalbn, int, int) RA_WITH(frexp, int*, int*) RA_WITH(modf, double*, float*)

namespace ra::cuda {
// sin(pi * x), exact at the multiples of one half.
inline double half_turn_sine(double x) {
  const double turn = remainder(x, 2.0);
  return sin(0x1.921fb54442d18p+1 * (fabs(turn) > 0.5 ? copysign(1.0, turn) - turn : turn));
}

// The x in [0, 28) at which a falling function reaches `goal`, by halving the range of its bits.
template <class Falling> double where_it_reaches(Falling falling, double goal) {
  u64 low = 0, high = bit_cast<u64>(28.0);
  while (high - low > 1) {
    const u64 middle = low + (high - low) / 2;
    (falling(bit_cast<double>(middle)) >= goal ? low : high) = middle;
  }
  return bit_cast<double>(low);
}

// The x >= 0 with erf(x) = near and erfc(x) = far, found from whichever has all its digits.
inline double inverse_error(double near, double far) {
  if (!(far > 0)) return far == 0 ? infinity<double>() : not_a_number<double>();
  if (far < 0.5) return where_it_reaches([](double x) { return erfc(x); }, far);
  return where_it_reaches([](double x) { return -erf(x); }, -near);
}
}  // namespace ra::cuda

RA_DERIVED(erfinv, copysign(ra::cuda::inverse_error(fabs(x), 1 - fabs(x)), x))
RA_DERIVED(erfcinv, copysign(ra::cuda::inverse_error(fabs(1 - x), fmin(x, 2 - x)), 1 - x))
RA_DERIVED(normcdfinv, -0x1.6a09e667f3bcdp+0 * erfcinv(2 * x))
RA_DERIVED(rsqrt, 1 / sqrt(x)) RA_DERIVED(rcbrt, 1 / cbrt(x))
RA_DERIVED(normcdf, erfc(-x * 0x1.6a09e667f3bcdp-1) / 2)
RA_DERIVED(sinpi, ra::cuda::half_turn_sine(x))
RA_DERIVED(cospi, ra::cuda::half_turn_sine(0.5 - fabs(remainder(x, 2.0))))

inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline float fma(float a, float b, float c) { return fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float nanf(const char*) { return __builtin_nanf(""); }
inline double nan(const char*) { return __builtin_nan(""); }
template <class T> void sincos(ra::cuda::Given<T> x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
template <class T> void sincospi(ra::cuda::Given<T> x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
inline void sincosf(float x, float* sine, float* cosine) { sincos(x, sine, cosine); }
inline void sincospif(float x, float* sine, float* cosine) { sincospi(x, sine, cosine); }
inline float norm3df(float x, float y, float z) { return sqrt(double(x) * x + double(y) * y + double(z) * z); }
inline float rnorm3df(float x, float y, float z) { return 1 / norm3df(x, y, z); }
inline float rhypotf(float x, float y) { return 1 / hypotf(x, y); }
inline float fdividef(float x, float y) { return x / y; }

#define RA_TEST(name)                                            \
  inline bool name(float x) { return __builtin_##name(x); }      \
  inline bool name(double x) { return __builtin_##name(x); }     \
  template <class T, RA_INTEGER(T)> bool name(T x) { return name(double(x)); }
RA_TEST(isnan) RA_TEST(isinf) RA_TEST(isfinite) RA_TEST(signbit)

#define RA_ABS(name, T) inline T name(T x) { return x < 0 ? -x : x; }
RA_ABS(abs, int) RA_ABS(abs, long) RA_ABS(abs, long long) RA_ABS(labs, long) RA_ABS(llabs, long long)
inline float abs(float x) { return fabsf(x); }
inline double abs(double x) { return fabs(x); }

#define RA_FAST(name) inline float __##name(float x) { return name(x); }
RA_FAST(cosf) RA_FAST(exp10f) RA_FAST(expf) RA_FAST(log10f) RA_FAST(log2f) RA_FAST(logf) RA_FAST(sinf) RA_FAST(tanf)
inline float __powf(float x, float y) { return powf(x, y); }
inline float __fdividef(float x, float y) { return x / y; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __fmaf_rn(float a, float b, float c) { return fma(a, b, c); }
inline double __fma_rn(double a, double b, double c) { return fma(a, b, c); }
inline void __sincosf(float x, float* sine, float* cosine) { sincos(x, sine, cosine); }

#define RA_ROUNDED(letter, T)                                 \
  inline T __##letter##add_rn(T a, T b) { return a + b; }     \
  inline T __##letter##sub_rn(T a, T b) { return a - b; }     \
  inline T __##letter##mul_rn(T a, T b) { return a * b; }     \
  inline T __##letter##div_rn(T a, T b) { return a / b; }     \
  inline T __##letter##rcp_rn(T x) { return 1 / x; }          \
  inline T __##letter##sqrt_rn(T x) { return sqrt(x); }
RA_ROUNDED(f, float) RA_ROUNDED(d, double)

#define RA_CONVERSIONS(T, name, Integer)                                                     \
  inline Integer __##T##2##name##_rn(T x) { return ra::saturate<Integer>(rint(x)); }         \
  inline Integer __##T##2##name##_rz(T x) { return ra::saturate<Integer>(x); }               \
  inline Integer __##T##2##name##_rd(T x) { return ra::saturate<Integer>(floor(x)); }        \
  inline Integer __##T##2##name##_ru(T x) { return ra::saturate<Integer>(ceil(x)); }         \
  inline T __##name##2##T##_rn(Integer x) { return x; }
#define RA_ALL_CONVERSIONS(T)                                       \
  RA_CONVERSIONS(T, int, int) RA_CONVERSIONS(T, uint, unsigned)     \
  RA_CONVERSIONS(T, ll, ra::i64) RA_CONVERSIONS(T, ull, ra::u64)
RA_ALL_CONVERSIONS(float) RA_ALL_CONVERSIONS(double)
inline float __double2float_rn(double x) { return x; }

#define RA_REINTERPRET(T, name, Integer)                                        \
  inline Integer __##T##_as_##name(T x) { return ra::bit_cast<Integer>(x); }    \
  inline T __##name##_as_##T(Integer x) { return ra::bit_cast<T>(x); }
RA_REINTERPRET(float, int, int) RA_REINTERPRET(float, uint, unsigned) RA_REINTERPRET(double, longlong, ra::i64)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) { return __longlong_as_double(ra::u64(high) << 32 | unsigned(low)); }

inline unsigned __sad(int a, int b, unsigned sum) { return sum + (a > b ? unsigned(a) - b : unsigned(b) - a); }
inline unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + (a > b ? a - b : b - a); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(ra::i64 x) { return x ? __builtin_clzll(x) : 64; }
inline ra::u64 __brevll(ra::u64 x) {
  ra::u64 reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline int __mul24(int a, int b) { return ra::i64(int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8); }
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mulhi(int a, int b) { return ra::i64(a) * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return ra::u64(a) * b >> 32; }
inline ra::i64 __mul64hi(ra::i64 a, ra::i64 b) { return __int128(a) * b >> 64; }
inline ra::u64 __umul64hi(ra::u64 a, ra::u64 b) { return (unsigned __int128)a * b >> 64; }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) { return (ra::u64(high) << 32 | low) << (shift & 31) >> 32; }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) { return (ra::u64(high) << 32 | low) >> (shift & 31); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
  unsigned result = 0;
  for (int byte = 0; byte < 4; ++byte)
    result |= unsigned(ra::u8((ra::u64(high) << 32 | low) >> 8 * (choice >> 4 * byte & 7))) << 8 * byte;
  return result;
}

inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_system() { __threadfence(); }

inline int __syncthreads_count(int vote) {
  static thread_local unsigned votes;
  const unsigned before = votes;
  __syncthreads();
  votes += vote != 0;
  __syncthreads();
  const int count = votes - before;
  __syncthreads();
  return count;
}
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
inline int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }
