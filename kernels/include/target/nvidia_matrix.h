// NVIDIA's mma.sync as a tile unit, with its fragment loads and asynchronous copies (sm_80 on).

#define RA_ASYNC_COPIES 1

namespace ra {
// A lane holds rows lane / 4 and lane / 4 + 8, and of each two words, 16 bytes apart.
using QuadRows = Deal<TILE, 1, 8, 4>;
template <class T> using QuadDepths = Deal<MATRIX_DEPTH<T>, 4 / sizeof(T), 4>;

// An instruction makes 16 x 8 sums: columns j and j + 1 of both of a lane's rows.
#define RA_MMA(shape_and_types, kind)                                                         \
  asm("mma.sync.aligned." shape_and_types                                                     \
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                      \
      : kind(sums(0, j)), kind(sums(0, j + 1)), kind(sums(1, j)), kind(sums(1, j + 1))        \
      : "r"(left[0]), "r"(left[2]), "r"(left[1]), "r"(left[3]), "r"(right[j]), "r"(right[j + 1]))

template <class T> struct TileUnit<T, IfMatrixType<T>> {
  using Fragments = MatrixFragments<T, QuadRows, Deal<TILE, 2, 4>, QuadDepths<T>>;

  template <class D, class A, class B> static RA_DEVICE void run(D& sums, const A& a, const B& b) {
    const Pack<u32, 4> &left = a.held, &right = b.held;
    RA_UNROLL for (int j = 0; j < 4; j += 2) {
      if constexpr (is_same<T, f16>) RA_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
      else if constexpr (is_same<T, bf16>) RA_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
      else RA_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
    }
  }
};

RA_DEVICE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

#define RA_LDMATRIX(modifier)                                                            \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[LEFT ? 2 : 1]), "=r"(words[LEFT ? 1 : 2]),   \
                 "=r"(words[3])                                                          \
               : "r"(shared_address(from))                                               \
               : "memory")

// ldmatrix reads four quarters of 8 rows by 16 bytes; eight lanes give the addresses of each. We
// order them as mma.sync wants its registers. It can transpose 16-bit elements only.
template <Role ROLE, class T, bool TRANSPOSED>
struct FragmentLoader<Fragment<ROLE, T, QuadRows, QuadDepths<T>>, TRANSPOSED,
                      Choose<is_half<T> || (is_same<T, i8> && !TRANSPOSED), void, T>> {
  using F = Fragment<ROLE, T, QuadRows, QuadDepths<T>>;

  template <class P> static RA_DEVICE F load(const P& panel, int row, int column) {
    static_assert(is_same<typename P::Element, T>, "the panel must hold the tile's type");
    constexpr bool LEFT = ROLE == Role::LEFT, DOWN_FIRST = LEFT != TRANSPOSED;
    const u32 first = threadIdx.x / 8 % 2, second = threadIdx.x / 16 % 2;
    // The order repeats, which the compiler cannot see: it would work out each address anew.
    const u32 down = u32(row) / TILE * TILE, along = u32(column) / (8 * P::CHUNK) * (8 * P::CHUNK);
    const T* from = panel.at(row - down + threadIdx.x % 8 + 8 * (DOWN_FIRST ? first : second),
                             column - along + P::CHUNK * (DOWN_FIRST ? second : first));
    from += down * P::COLUMNS + along;
    Pack<u32, 4> words;
    if constexpr (TRANSPOSED) RA_LDMATRIX(".trans");
    else RA_LDMATRIX("");
    return {words};
  }
};

// Starts copying 16 bytes to shared memory; zeros, with nothing read, unless `wanted`.
RA_DEVICE void copy_async(void* to, const void* from, bool wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(shared_address(to)), "l"(from), "r"(wanted ? 16 : 0)
               : "memory");
}

RA_DEVICE void close_async_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> RA_DEVICE void wait_for_async_groups() {
  asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
}
}  // namespace ra
