// NVIDIA's mma.sp as a sparse tile.
//
// Of the instruction's eight groups of four columns, hand h holds groups h and h + 4 of the left
// operand, which we fill with the two groups of its run. A group of the right operand is split
// between two hands, so `arranged` puts side by side the halves that one hand needs.

#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1205
#define RA_MMA_SP "mma.sp::ordered_metadata"
#else
#define RA_MMA_SP "mma.sp"
#endif

#define RA_SPARSE_MMA(type)                                                                      \
  asm(RA_MMA_SP ".sync.aligned.m16n8k32.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, "    \
                "{%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, 0;"                \
      : "+f"(sums(0, j)), "+f"(sums(0, j + 1)), "+f"(sums(1, j)), "+f"(sums(1, j + 1))           \
      : "r"(left[0]), "r"(left[2]), "r"(left[1]), "r"(left[3]), "r"(right[2 * j]),               \
        "r"(right[2 * j + 2]), "r"(right[2 * j + 1]), "r"(right[2 * j + 3]), "r"(metadata))

namespace ra {
template <class T> struct SparseTile {
  using Accumulator = typename Tile<T>::Accumulator;
  using Left = SparseLeft<T>;
  using Right = Fragment<Role::RIGHT, T, QuadRows, Deal<DEEP, 4, 4>>;

  static RA_DEVICE Pack<u32, 4> arranged(const Pack<u32, 4>& run) {
    return {{run[0], run[2], run[1], run[3]}};
  }

  static RA_DEVICE void multiply_add(Accumulator& sums, const Left& a, const Right& b) {
    // Hand 0 gives the positions in each run's first group, for both rows, and hand 1 the second's.
    const u32 skipped = threadIdx.x % 2 * 4;
    const u32 even = __byte_perm(a.positions[0], a.positions[1], 0x6420) >> skipped;
    const u32 odd = __byte_perm(a.positions[0], a.positions[1], 0x7531) * (16 >> skipped);
    u32 metadata;
    asm("lop3.b32 %0, %1, %2, 0x0f0f0f0f, 0xe4;" : "=r"(metadata) : "r"(even), "r"(odd));
    const auto& left = a.kept.held;
    const auto& right = b.held;
    RA_UNROLL for (int j = 0; j < 4; j += 2) {
      if constexpr (is_same<T, f16>) RA_SPARSE_MMA("f16");
      else RA_SPARSE_MMA("bf16");
    }
  }
};
}  // namespace ra
