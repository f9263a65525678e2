// AMD's matrix and dot-product instructions, as tile units. The cpu device compiles this file too,
// over target/host_matrix.h. Another chip's builtin can abort the compiler, so each has its branch.
//
// The builtins give a lane part of a column of their result. We pass the operands swapped, which
// transposes it: a lane then has part of a row, as it does of an operand.

#if RA_HOST
#include "target/host_matrix.h"
#else
namespace ra {
template <class T, int N> struct NativeVector {
  using Scalar = Choose<is_same<T, f16>, _Float16, Choose<is_same<T, bf16>, short, T>>;
  typedef Scalar type __attribute__((ext_vector_type(N)));
};
template <class T, int N> using Native = typename NativeVector<T, N>::type;
#if RA_HAS_DOUBLE_MFMA
typedef __bf16 EightBf16 __attribute__((ext_vector_type(8)));
#endif
}  // namespace ra
#endif

namespace ra {
// A fragment's registers as a builtin takes them, or as several pieces of that kind.
template <class F> RA_DEVICE auto native(const F& fragment) {
  return bit_cast<Native<typename F::Element, F::ROWS * F::COLUMNS>>(fragment);
}
template <class Piece, class F> RA_DEVICE auto pieces(const F& fragment) {
  return bit_cast<Pack<Piece, sizeof(F) / sizeof(Piece)>>(fragment);
}

using RowPerLane = Deal<TILE, 1, TILE>;

#if !RA_HOST
// Reads each chunk of narrow elements as one vector. LLVM would split some into narrower reads,
// which meet bank conflicts.
template <Role ROLE, class T, class Depths>
struct FragmentLoader<Fragment<ROLE, T, RowPerLane, Depths>, false,
                      Choose<(sizeof(T) < 4 && Depths::RUN * sizeof(T) >= 16), void, T>> {
  using F = Fragment<ROLE, T, RowPerLane, Depths>;

  template <class P> static RA_DEVICE F load(const P& panel, int row, int column) {
    static_assert(is_same<typename P::Element, T>, "the panel must hold the tile's type");
    F fragment;
    RA_UNROLL for (int chunk = 0; chunk < F::COLUMNS / P::CHUNK; ++chunk) {
      const Coords at = F::coords(0, chunk * P::CHUNK);
      const T* from = panel.at(row + at.row, column + at.column);
      const auto words = *reinterpret_cast<const Native<u32, 4>*>(from);
      RA_UNROLL for (int w = 0; w < 4; ++w) fragment.held[4 * chunk + w] = words[w];
    }
    return fragment;
  }
};
#endif

#if RA_MATRIX_CDNA1 || RA_MATRIX_CDNA2 || RA_MATRIX_CDNA3
// An operand is as many instructions' worth as it holds. The hardware numbers k otherwise, but any
// order that both operands share gives the same product. float32 keeps all its bits: it is not xf32.
template <class T> struct TileUnit<T, Choose<is_same<T, f32>, void, IfMatrixType<T>>> {
  static constexpr int DEPTH = is_same<T, f32> ? TILE : MATRIX_DEPTH<T>;
  using Depths = Deal<DEPTH, DEPTH / 4, 4, 16>;
  using Fragments = MatrixFragments<T, RowPerLane, Deal<TILE, 4, 4, 16>, Depths>;

  template <class D, class A, class B> static RA_DEVICE void run(D& sums, const A& a, const B& b) {
    auto d = native(sums);
#define RA_MFMA(name, ...)                                                            \
  RA_UNROLL for (u32 p = 0; p < sizeof(A) / sizeof(__VA_ARGS__); ++p)                 \
    d = __builtin_amdgcn_mfma_##name(pieces<__VA_ARGS__>(b)[p], pieces<__VA_ARGS__>(a)[p], d, 0, 0, 0)
    if constexpr (is_same<T, f32>) {
      RA_MFMA(f32_16x16x4f32, f32);
#if RA_HAS_DOUBLE_MFMA
    } else if constexpr (sizeof(A) == 16) {
      if constexpr (is_same<T, f16>) RA_MFMA(f32_16x16x32_f16, Native<f16, 8>);
      else if constexpr (is_same<T, bf16>) RA_MFMA(f32_16x16x32_bf16, EightBf16);
      else RA_MFMA(i32_16x16x64_i8, Native<i32, 4>);
#endif
    } else if constexpr (is_same<T, f16>) {
      RA_MFMA(f32_16x16x16f16, Native<f16, 4>);
    } else if constexpr (is_same<T, bf16>) {
#if RA_MATRIX_CDNA1
      RA_MFMA(f32_16x16x8bf16, Native<bf16, 2>);
#else
      RA_MFMA(f32_16x16x16bf16_1k, Native<bf16, 4>);
#endif
    } else {
#if RA_MATRIX_CDNA3
      RA_MFMA(i32_16x16x32_i8, i64);
#else
      RA_MFMA(i32_16x16x16i8, i32);
#endif
    }
#undef RA_MFMA
    sums = bit_cast<D>(d);
  }
};

#elif RA_MATRIX_RDNA3
// Both half-waves hold each operand whole, and the sum's columns alternate between them.
template <class T> struct TileUnit<T, IfMatrixType<T>> {
  using Fragments = MatrixFragments<T, RowPerLane, Deal<TILE, 1, 2, 16>, Deal<MATRIX_DEPTH<T>>>;

  template <class D, class A, class B> static RA_DEVICE void run(D& sums, const A& a, const B& b) {
    auto d = native(sums);
    if constexpr (is_same<T, f16>) {
      d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(native(b), native(a), d);
    } else if constexpr (is_same<T, bf16>) {
      d = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(native(b), native(a), d);
    } else {
      using Half = Native<i32, 4>;
      RA_UNROLL for (int half = 0; half < 2; ++half)
        d = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, pieces<Half>(b)[half], true,
                                                       pieces<Half>(a)[half], d, false);
    }
    sums = bit_cast<D>(d);
  }
};

#elif RA_MATRIX_RDNA4
// The hardware interleaves k between the half-waves. Any order that both operands share gives the
// same product, so we take the one that the sum's columns have.
template <class T> struct TileUnit<T, IfMatrixType<T>> {
  using Depths = Deal<MATRIX_DEPTH<T>, MATRIX_DEPTH<T> / 2, 2, 16>;
  using Fragments = MatrixFragments<T, RowPerLane, Deal<TILE, 8, 2, 16>, Depths>;

  template <class D, class A, class B> static RA_DEVICE void run(D& sums, const A& a, const B& b) {
    auto d = native(sums);
    if constexpr (is_same<T, f16>) {
      d = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(native(b), native(a), d);
    } else if constexpr (is_same<T, bf16>) {
      d = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(native(b), native(a), d);
    } else {
      using Half = Native<i32, 2>;
      RA_UNROLL for (int half = 0; half < 2; ++half)
        d = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, pieces<Half>(b)[half], true,
                                                             pieces<Half>(a)[half], d, false);
    }
    sums = bit_cast<D>(d);
  }
};

#elif RA_MATRIX_DOT
// One instruction takes a word of each operand. There is none for bfloat16.
template <class T> struct TileUnit<T, Choose<is_same<T, bf16>, T, IfMatrixType<T>>> {
  using Fragments = LaneFragments<SumOf<T>, T, 16 / sizeof(T)>;

  template <class D, class A, class B> static RA_DEVICE void run(D& sums, const A& a, const B& b) {
    using Word = Choose<is_same<T, f16>, Native<f16, 2>, i32>;
    const auto left = pieces<Word>(a);
    const auto right = pieces<Word>(b);
    RA_UNROLL for (int word = 0; word < 4; ++word) {
      RA_UNROLL for (int j = 0; j < D::COLUMNS; ++j) {
        if constexpr (is_same<T, f16>)
          sums(0, j) = __builtin_amdgcn_fdot2(left[word], right[4 * j + word], sums(0, j), false);
        else
          sums(0, j) = __builtin_amdgcn_sdot4(left[word], right[4 * j + word], sums(0, j), false);
      }
    }
  }
};
#endif
}  // namespace ra
