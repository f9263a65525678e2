// The types, constants and small functions that all CUDA source may use.

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef long intptr_t, ptrdiff_t, ssize_t;
typedef unsigned long uintptr_t, size_t;

// NVRTC has these two with no header.
namespace std {
template <class T> struct Unreferenced { using type = T; };
template <class T> struct Unreferenced<T&> : Unreferenced<T> {};
template <class T> struct Unreferenced<T&&> : Unreferenced<T> {};
template <class T> constexpr auto&& move(T&& x) { return static_cast<typename Unreferenced<T>::type&&>(x); }
template <class T> constexpr T&& forward(typename Unreferenced<T>::type& x) { return static_cast<T&&>(x); }
}  // namespace std

// CUDA's take any two numbers. HIP's would cut a size_t and an int down to two ints.
#define RA_EXTREME(name, real, better)                                                        \
  template <class A, class B, ra::cuda::If<ra::cuda::is_number<A> && ra::cuda::is_number<B>> = 0> \
  RA_DEVICE auto name(A a, B b) {                                                             \
    using T = decltype(a + b);                                                                \
    if constexpr (ra::is_real<T>) return T(real(T(a), T(b)));                                 \
    else return T(b) better T(a) ? T(b) : T(a);                                               \
  }
RA_EXTREME(min, fmin, <)
RA_EXTREME(max, fmax, >)

#if !RA_VENDOR_NVIDIA
#define __grid_constant__
#define __trap() RA_FAIL("it called __trap")
#define __nanosleep(nanoseconds) ((void)(nanoseconds))
#undef assert
#define assert(...) ((__VA_ARGS__) ? (void)0 : RA_FAIL("the assertion `" #__VA_ARGS__ "` failed"))

RA_DEVICE int __popc(unsigned x) { return __builtin_popcount(x); }
RA_DEVICE int __popcll(ra::u64 x) { return __builtin_popcountll(x); }
RA_DEVICE int __ffs(int x) { return __builtin_ffs(x); }
RA_DEVICE int __ffsll(ra::i64 x) { return __builtin_ffsll(x); }

// The dot product of four bytes with four bytes, plus `sum`.
template <class T> RA_DEVICE T __dp4a(T a, ra::cuda::Given<T> b, ra::cuda::Given<T> sum) {
  using Byte = ra::Choose<ra::is_signed<T>, ra::i8, ra::u8>;
  RA_UNROLL for (int shift = 0; shift < 32; shift += 8) sum += Byte(a >> shift) * Byte(b >> shift);
  return sum;
}
#endif

// Cache hints change no value. Those that bypass the first cache must still see others' writes.
#define RA_LOAD(name, fence) template <class T> RA_DEVICE T name(const T* at) { fence; return *at; }
#define RA_STORE(name) template <class T> RA_DEVICE void name(T* at, ra::cuda::Given<T> value) { *at = value; }
RA_LOAD(__ldg, ) RA_LOAD(__ldca, ) RA_LOAD(__ldcs, ) RA_LOAD(__ldlu, )
RA_LOAD(__ldcg, __threadfence()) RA_LOAD(__ldcv, __threadfence_system())
RA_STORE(__stwb) RA_STORE(__stcg) RA_STORE(__stcs) RA_STORE(__stwt)

#if RA_HOST || (RA_VENDOR_AMD && !RA_HIP_SOURCE)
// Plain structs, as CUDA's are. HIP's have operators, which clash with those that programs define.
#define RA_VECTORS(name, T)                                                                  \
  struct name##1 { T x; };                                                                   \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                         \
  struct name##3 { T x, y, z; };                                                             \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };              \
  RA_DEVICE name##1 make_##name##1(T x) { return {x}; }                                      \
  RA_DEVICE name##2 make_##name##2(T x, T y) { return {x, y}; }                              \
  RA_DEVICE name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                      \
  RA_DEVICE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
RA_VECTORS(char, signed char) RA_VECTORS(short, short) RA_VECTORS(int, int)
RA_VECTORS(uchar, ra::u8) RA_VECTORS(ushort, ra::u16) RA_VECTORS(uint, ra::u32)
RA_VECTORS(long, long) RA_VECTORS(longlong, ra::i64) RA_VECTORS(float, float)
RA_VECTORS(ulong, unsigned long) RA_VECTORS(ulonglong, ra::u64) RA_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  template <class Three, class = decltype(Three::z)>
  RA_DEVICE dim3(const Three& from) : x(from.x), y(from.y), z(from.z) {}
  RA_DEVICE operator uint3() const { return {x, y, z}; }
};
#endif

constexpr int warpSize = RA_HIP_SOURCE ? ra::WAVE : 32;
