// SMFMAC (gfx942, gfx950) and SWMMAC (gfx12) as sparse tiles. The cpu device compiles this file
// too, over target/host_sparse.h.
//
// Only the builtins' first operand can be sparse, so we cannot swap them as for dense tiles: here
// a lane has part of a column of the sums.

#if RA_HOST
#include "target/host_sparse.h"
#endif

namespace ra {
// SWMMAC takes vectors of _Float16 up to clang 22, and of __fp16 from 23 on. Unlike `native`'s
// kind of vector, this one converts to either.
template <class F> RA_DEVICE auto any_halves(const F& fragment) {
#if RA_HOST
  return native(fragment);
#else
  typedef _Float16 Halves __attribute__((vector_size(sizeof(F))));
  return bit_cast<Halves>(fragment);
#endif
}

template <class T> struct SparseTile<DeepTile<T>> : FilledTile<DeepTile<T>> {
  using Accumulator =
      Fragment<Role::SUM, f32, typename Tile<T>::Accumulator::Columns, RowPerLane>;

  static RA_DEVICE void multiply_add(Accumulator& sums, const SparseLeft<DeepTile<T>>& a,
                                     const typename DeepTile<T>::Right& b) {
    auto d = native(sums);
#if RA_MATRIX_CDNA3
    const int at = a.positions_of(0, 0);
    if constexpr (is_same<T, f16>)
      d = __builtin_amdgcn_smfmac_f32_16x16x32_f16(native(a.kept), native(b), d, at, 0, 0);
    else
      d = __builtin_amdgcn_smfmac_f32_16x16x32_bf16(native(a.kept), native(b), d, at, 0, 0);
#else
    const short at = a.positions_of(0, 0) % 256 | a.positions_of(0, 1) << 8;
    if constexpr (is_same<T, f16>)
      d = __builtin_amdgcn_swmmac_f32_16x16x32_f16_w32(any_halves(a.kept), any_halves(b), d, at);
    else
      d = __builtin_amdgcn_swmmac_f32_16x16x32_bf16_w32(native(a.kept), native(b), d, at);
#endif
    sums = bit_cast<Accumulator>(d);
  }
};
}  // namespace ra
