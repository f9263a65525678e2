// DotTile: a deep tile of COUNT right rows on RDNA's dot products. For a row or two they cost far
// less than a WMMA, which on gfx11 also has every operand decoded twice.
//
// Each half-wave sums its own columns. `whole` joins the two, which can wait until the end.

#if RA_HOST && (RA_MATRIX_RDNA3 || RA_MATRIX_RDNA4)
#define RA_HOST_DOT(name, T)                                                                \
  inline f32 __builtin_amdgcn_##name(Pack<T, 2> a, Pack<T, 2> b, f32 sum, bool clamp) {     \
    RA_ASSERT(!clamp, "the cpu device has no clamping dot product");                        \
    return widen(a[0]) * widen(b[0]) + widen(a[1]) * widen(b[1]) + sum;                     \
  }
namespace ra {
RA_HOST_DOT(fdot2, f16)
RA_HOST_DOT(fdot2_f32_bf16, bf16)
}  // namespace ra
#endif

namespace ra {
template <class T, int COUNT> struct DotTile {
  using Element = T;
  using Rows = RowPerLane;
  template <int EXTENT, int RUN> using Dealt = Deal<EXTENT, RUN, WAVE / TILE, TILE>;
  using Accumulator = Fragment<Role::SUM, f32, Rows, Deal<COUNT>>;
  using Left = Fragment<Role::LEFT, T, Rows, Dealt<DEEP, 8>>;
  using Right = Fragment<Role::RIGHT, T, Deal<COUNT>, Dealt<DEEP, 8>>;
  static_assert(WAVE == 32 && is_half<T>, "a lane takes one run of halves from each 16 columns");

  static RA_DEVICE void multiply_add(Accumulator& sums, const Left& a, const Right& b) {
    RA_UNROLL for (int half = 0; half < 2; ++half) multiply_add_half(sums, a, b, half);
  }

  static RA_DEVICE void multiply_add_half(Accumulator& sums, const Left& a, const Right& b,
                                          int half) {
    RA_UNROLL for (int w = 4 * half; w < 4 * half + 4; ++w) {
      RA_UNROLL for (int j = 0; j < COUNT; ++j)
        sums(0, j) = add_dot(sums(0, j), a.held[w], b.held[8 * j + w]);
    }
  }

  static RA_DEVICE f32 whole(f32 sum) { return sum + shuffle_xor(sum, TILE); }

 private:
  static RA_DEVICE f32 add_dot(f32 sum, u32 a, u32 b) {
    const auto left = bit_cast<Native<T, 2>>(a), right = bit_cast<Native<T, 2>>(b);
    if constexpr (is_same<T, f16>) {
      return __builtin_amdgcn_fdot2(left, right, sum, false);
    } else {
#if RA_MATRIX_DOT
      const auto x = bit_cast<Pack<T, 2>>(a), y = bit_cast<Pack<T, 2>>(b);
      return add_product(add_product(sum, widen(x[0]), widen(y[0])), widen(x[1]), widen(y[1]));
#else
      return __builtin_amdgcn_fdot2_f32_bf16(left, right, sum, false);
#endif
    }
  }
};
}  // namespace ra
