// AMD's sparse matrix builtins for the cpu device, after the tables of AMD's Matrix Instruction
// Calculator. With r = lane % 16 and g = lane / 16, element e of a lane's B is B[k][r]. Its A holds
// two of each four of the same k, and bits 2e and 2e + 1 of its index say which for element e.
//
//   instruction         k                          row of D's element e
//   SMFMAC 16x16x32     8g + e                     4g + e
//   SWMMAC 16x16x32     16(e / 8) + 8g + e % 8     8g + e

namespace ra::host {
template <class T, int KEPT, int SUMS>
__noinline__ Pack<f32, SUMS> sparse_instruction(Pack<T, KEPT> a, Pack<T, 2 * KEPT> b,
                                                Pack<f32, SUMS> c, u32 index, int modifiers = 0) {
  static_assert(SUMS * WAVE == 16 * 16, "this instruction is for the other wave size");
  RA_ASSERT(!modifiers, "the cpu device takes a sparse instruction's first set of indices only");
  struct Operands { f32 a[KEPT], b[2 * KEPT]; u32 index; } own;
  for (int e = 0; e < KEPT; ++e) own.a[e] = widen(a[e]);
  for (int e = 0; e < 2 * KEPT; ++e) own.b[e] = widen(b[e]);
  own.index = index;
  for (int e = 0; e < KEPT; e += 2)
    RA_ASSERT((index >> 2 * e) % 4 < (index >> 2 * e) / 4 % 4, "sparse indices that do not ascend");
  const auto lanes = post(own);
  for (int e = 0; e < SUMS; ++e) {
    for (int group = 0; group < WAVE / 16; ++group) {
      const Operands& left = lanes[16 * group + lane() / 16 * SUMS + e];
      const Operands& right = lanes[16 * group + lane() % 16];
      for (int k = 0; k < KEPT; ++k)
        c[e] += left.a[k] * right.b[k / 2 * 4 + (left.index >> 2 * k) % 4];
    }
  }
  return c;
}
}  // namespace ra::host

#if RA_MATRIX_CDNA3
#define RA_HOST_SPARSE(T)                                                                     \
  inline Pack<f32, 4> __builtin_amdgcn_smfmac_f32_16x16x32_##T(                               \
      Pack<T, 4> a, Pack<T, 8> b, Pack<f32, 4> c, int index, int cbsz, int abid) {            \
    return host::sparse_instruction(a, b, c, index, cbsz | abid);                             \
  }
#else
#define RA_HOST_SPARSE(T)                                                                     \
  inline Pack<f32, 8> __builtin_amdgcn_swmmac_f32_16x16x32_##T##_w32(                         \
      Pack<T, 8> a, Pack<T, 16> b, Pack<f32, 8> c, short index) {                             \
    return host::sparse_instruction(a, b, c, u16(index));                                     \
  }
#endif

namespace ra {
RA_HOST_SPARSE(f16)
RA_HOST_SPARSE(bf16)
}  // namespace ra
