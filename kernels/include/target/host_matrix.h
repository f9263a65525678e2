// AMD's matrix and dot-product builtins for the cpu device. Each chip gets only its own.
//
// They follow the hardware's layout tables and share nothing with the tile layer's, so a wrong
// layout there gives a wrong answer here. In D = A * B + C, with r = lane % 16 and g = lane / 16,
// a lane's element e is A[r][k], B[k][r] and D[row][r]:
//
//   instruction              k                              row
//   MFMA 16x16xK             Kg / 4 + e                     4g + e
//   gfx11 WMMA               e, in both half-waves alike    2e + g
//   gfx12 WMMA, 16-bit       8(e / 4) + 4g + e % 4          8g + e
//   gfx12 WMMA, 8-bit        8g + e                         8g + e
//
// A and B always share their k, so the sum simply runs over every (g, e) that holds a distinct one.

namespace ra {
template <class T, int N> using Native = Pack<T, N>;
}

namespace ra::host {
// The first of a lane's rows is g * PER_GROUP, and the others follow at steps of PER_ELEMENT.
// GROUPS is the number of groups of 16 lanes that hold different k.
template <int GROUPS, int PER_GROUP, int PER_ELEMENT, class T, int N, class Sum, int SUMS>
__noinline__ Pack<Sum, SUMS> matrix_instruction(Pack<T, N> a, Pack<T, N> b, Pack<Sum, SUMS> c) {
  static_assert(SUMS * WAVE == 16 * 16, "this instruction is for the other wave size");
  using Exact = Choose<is_same<T, i8>, u32, f32>;
  struct Operands { Exact a[N], b[N]; } own;
  for (int e = 0; e < N; ++e) own.a[e] = Exact(widen(a[e])), own.b[e] = Exact(widen(b[e]));
  const auto lanes = post(own);
  if constexpr (GROUPS == 1) {
    RA_ASSERT(!__builtin_memcmp(&own, &lanes[lane() ^ 16], sizeof(own)),
              "the two half-waves of a gfx11 WMMA operand differ");
  }
  const int r = lane() % 16, g = lane() / 16;
  for (int e = 0; e < SUMS; ++e) {
    const int row = g * PER_GROUP + e * PER_ELEMENT;
    Exact sum = c[e];
    for (int group = 0; group < GROUPS; ++group) {
      const Exact *left = lanes[16 * group + row].a, *right = lanes[16 * group + r].b;
      for (int k = 0; k < N; ++k) sum += left[k] * right[k];
    }
    c[e] = sum;
  }
  return c;
}

template <class Words> Pack<i8, sizeof(Words)> bytes_of(Words words) {
  return bit_cast<Pack<i8, sizeof(Words)>>(words);
}

#if RA_MATRIX_CDNA1 || RA_MATRIX_CDNA2 || RA_MATRIX_CDNA3
template <class Operand, class Sums> Sums mfma(Operand a, Operand b, Sums c, int modifiers) {
  RA_ASSERT(!modifiers, "the cpu device has no MFMA broadcast or lane-pattern modifiers");
#if RA_MATRIX_CDNA2
  const auto flush = [](auto& x) {
    if constexpr (sizeof(x) == 2)
      if (!(x.bits & (is_same<decltype(x), f16&> ? 0x7c00 : 0x7f80))) x.bits &= 0x8000;
  };
  for (auto& x : a.at) flush(x);
  for (auto& x : b.at) flush(x);
#endif
  return matrix_instruction<4, 4, 1>(a, b, c);
}
#elif RA_MATRIX_RDNA3 || RA_MATRIX_RDNA4
template <class Operand, class Sums> Sums wmma(Operand a, Operand b, Sums c, bool plain = true) {
  RA_ASSERT(plain, "the cpu device has only the signed, wrapping form of integer WMMA");
#if RA_MATRIX_RDNA3
  return matrix_instruction<1, 1, 2>(a, b, c);
#else
  return matrix_instruction<2, 8, 1>(a, b, c);
#endif
}
#endif
}  // namespace ra::host

#define RA_HOST_MFMA(name, Operand, Sum, unpack)                                             \
  inline Pack<Sum, 4> __builtin_amdgcn_mfma_##name(Operand a, Operand b, Pack<Sum, 4> c,     \
                                                   int cbsz, int abid, int blgp) {           \
    return host::mfma(unpack(a), unpack(b), c, cbsz | abid | blgp);                          \
  }
#define RA_HOST_WMMA(name, T, N)                                                             \
  inline Pack<f32, 8> __builtin_amdgcn_wmma_##name(Pack<T, N> a, Pack<T, N> b,               \
                                                   Pack<f32, 8> c) {                         \
    return host::wmma(a, b, c);                                                              \
  }
#define RA_HOST_WMMA_BYTES(name, WORDS)                                                      \
  inline Pack<i32, 8> __builtin_amdgcn_wmma_##name(bool a_signed, Pack<i32, WORDS> a,        \
                                                   bool b_signed, Pack<i32, WORDS> b,        \
                                                   Pack<i32, 8> c, bool clamp) {             \
    return host::wmma(host::bytes_of(a), host::bytes_of(b), c, a_signed && b_signed && !clamp); \
  }

namespace ra {
#if RA_MATRIX_CDNA1 || RA_MATRIX_CDNA2 || RA_MATRIX_CDNA3
template <class T> using Two = Pack<T, 2>;
template <class T> using Four = Pack<T, 4>;
RA_HOST_MFMA(f32_16x16x4f32, f32, f32, splat<1>)
RA_HOST_MFMA(f32_16x16x16f16, Four<f16>, f32, )
#if RA_MATRIX_CDNA1
RA_HOST_MFMA(f32_16x16x8bf16, Two<bf16>, f32, )
#else
RA_HOST_MFMA(f32_16x16x16bf16_1k, Four<bf16>, f32, )
#endif
#if RA_MATRIX_CDNA3
RA_HOST_MFMA(i32_16x16x32_i8, i64, i32, host::bytes_of)
#else
RA_HOST_MFMA(i32_16x16x16i8, i32, i32, host::bytes_of)
#endif
#if RA_HAS_DOUBLE_MFMA
using EightF16 = Pack<f16, 8>;
using EightBf16 = Pack<bf16, 8>;
RA_HOST_MFMA(f32_16x16x32_f16, EightF16, f32, )
RA_HOST_MFMA(f32_16x16x32_bf16, EightBf16, f32, )
RA_HOST_MFMA(i32_16x16x64_i8, Four<i32>, i32, host::bytes_of)
#endif

#elif RA_MATRIX_RDNA3
RA_HOST_WMMA(f32_16x16x16_f16_w32, f16, 16)
RA_HOST_WMMA(f32_16x16x16_bf16_w32, bf16, 16)
RA_HOST_WMMA_BYTES(i32_16x16x16_iu8_w32, 4)

#elif RA_MATRIX_RDNA4
RA_HOST_WMMA(f32_16x16x16_f16_w32_gfx12, f16, 8)
RA_HOST_WMMA(f32_16x16x16_bf16_w32_gfx12, bf16, 8)
RA_HOST_WMMA_BYTES(i32_16x16x16_iu8_w32_gfx12, 2)

#elif RA_MATRIX_DOT
inline f32 __builtin_amdgcn_fdot2(Pack<f16, 2> a, Pack<f16, 2> b, f32 sum, bool clamp) {
  RA_ASSERT(!clamp, "the cpu device has no clamping dot product");
  return widen(a[0]) * widen(b[0]) + widen(a[1]) * widen(b[1]) + sum;
}

inline i32 __builtin_amdgcn_sdot4(i32 a, i32 b, i32 sum, bool clamp) {
  RA_ASSERT(!clamp, "the cpu device has no clamping dot product");
  u32 total = sum;
  for (int shift = 0; shift < 32; shift += 8) total += i8(a >> shift) * i8(b >> shift);
  return total;
}
#endif
}  // namespace ra
