// NVIDIA's mma.sp as a sparse tile.
//
// Of the instruction's eight groups of four columns, hand h holds groups h and h + 4 of the left
// operand, which we fill with the two groups of its run. A group of the right operand is split
// between two hands, so `store_run` puts side by side the four halves that one hand needs.

#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1205
#define RA_MMA_SP "mma.sp::ordered_metadata"
#else
#define RA_MMA_SP "mma.sp"
#endif

#define RA_SPARSE_MMA(type, selector)                                                           \
  asm(RA_MMA_SP ".sync.aligned.m16n8k32.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, "   \
                "{%4, %5, %6, %7}, {%8, %9, %10, %11}, {%0, %1, %2, %3}, %12, " #selector ";"   \
      : "+f"(sums(0, j)), "+f"(sums(0, j + 1)), "+f"(sums(1, j)), "+f"(sums(1, j + 1))          \
      : "r"(left[0]), "r"(left[2]), "r"(left[1]), "r"(left[3]), "r"(right[2 * j]),              \
        "r"(right[2 * j + 1]), "r"(right[2 * j + 2]), "r"(right[2 * j + 3]), "r"(metadata))

namespace ra {
template <class T> struct SparseTile<DeepTile<T>> {
  using Accumulator = typename Tile<T>::Accumulator;
  using Left = SparseLeft<DeepTile<T>>;
  using Right = typename DeepTile<T>::Right;

  // An instruction takes its positions from hands 0 and 1, or from hands 2 and 3.
  static constexpr int TURNS = 2;
  static RA_DEVICE int own_turn() { return threadIdx.x / 2 % 2; }

  static RA_DEVICE void store_run(T* row, int column, const Pack<u32, 4>& run) {
    const u32 number = u32(column) / 8;
    u32* to = reinterpret_cast<u32*>(row) + number / 4 * 16 + number % 2 * 8 + number / 2 % 2;
    RA_UNROLL for (int w = 0; w < 4; ++w) to[w % 2 * 4 + w / 2 * 2] = run[w];
  }

  static RA_DEVICE void multiply_add(Accumulator& sums, const Left& a, const Right& b) {
    // The even hand has the positions in each run's first group, of both rows; the odd, the second.
    const u32 skipped = threadIdx.x % 2 * 4;
    const u32 even = __byte_perm(a.positions[0], a.positions[1], 0x6420) >> skipped;
    const u32 odd = __byte_perm(a.positions[0], a.positions[1], 0x7531) * (16 >> skipped);
    u32 metadata;
    asm("lop3.b32 %0, %1, %2, 0x0f0f0f0f, 0xe4;" : "=r"(metadata) : "r"(even), "r"(odd));
    const auto& left = a.kept.held;
    const auto& right = b.held;
    RA_UNROLL for (int j = 0; j < 4; j += 2) {
      if (is_same<T, f16> && a.turn == 0) RA_SPARSE_MMA("f16", 0);
      else if (is_same<T, f16>) RA_SPARSE_MMA("f16", 1);
      else if (a.turn == 0) RA_SPARSE_MMA("bf16", 0);
      else RA_SPARSE_MMA("bf16", 1);
    }
  }
};
}  // namespace ra
