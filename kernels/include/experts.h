// Routes: which rows of x a block multiplies by which expert. A *pair* is a token and one of its
// experts, and a *tile* is a few pairs of one expert. rocarray/nn/experts/routing.py plans them.

namespace ra {
// The pairs at the places [first, first + count). An unused tile has none.
struct alignas(16) ExpertTile { i32 expert, first, count; };

struct Routes {
  // As primitives/index_faults.py describes. It is null if the experts are known to be in range.
  i64* faults;
  const i64* experts;
  // The tiles, and then the pair at each place. If it is null, pair p is tile p and has place p.
  const ExpertTile* tiles;
  int stacked, pairs, tile_count;
  // They divide a pair into its row of x.
  u32 share_magic, share_shift;

  RA_DEVICE bool has(i64 expert) const { return u64(expert) < u64(stacked); }
  RA_DEVICE void report(i64 expert) const {
    if (faults) faults[0] = faults[1] = 1, faults[2] = expert;
  }
  RA_DEVICE int expert_or_first(int pair) const {
    const i64 expert = experts[pair];
    return has(expert) ? expert : 0;
  }

  // A pair whose expert is out of range gets no work.
  RA_DEVICE ExpertTile tile(int number) const {
    if (tiles) return tiles[number];
    const i64 expert = experts[number];
    if (has(expert)) return {i32(expert), number, 1};
    if (!threadIdx.x) report(expert);
    return {};
  }

  RA_DEVICE int pair_at(int place) const {
    return tiles ? reinterpret_cast<const i32*>(tiles + tile_count)[place] : place;
  }
  RA_DEVICE int x_row(int pair) const { return quotient(pair, share_magic, share_shift); }
};

// quantized_problem.h's `LinearOperands` for one tile, whose rows lie anywhere in x and in `out`.
template <class T> struct RoutedOperands {
  using Input = T;
  T* out;
  const T* x;
  // (experts, rows of an expert), or null.
  const T* bias;
  int pitch;
  Routes routes;
  ExpertTile tile;

  RA_DEVICE int x_row(int m) const {
    return routes.x_row(routes.pair_at(tile.first + lesser(m, tile.count - 1)));
  }

  RA_DEVICE void store(int rows, int, int m, int row, f32 sum) const {
    if (m >= tile.count || row >= rows) return;
    if (bias) sum += widen(bias[i64(tile.expert) * rows + row]);
    out[i64(routes.pair_at(tile.first + m)) * rows + row] = cast<T>(sum);
  }
};
}  // namespace ra
