// quantized_rows: out = x * weight^T + bias, for a quantized weight and a few rows of x, with no
//                 matrix instructions. It takes any coding, and x of halves, float32 or int8.
// Work:  a block takes one band of the weight and ROWS rows of x. Each 64 threads take every
//        (THREADS / 64)-th chunk, a thread one hand of one row. On the plain cpu, one does it all.
// Sums:  float32, of the weight's float32 values.

#include "experts.h"
#include "quantized.h"
#include "quantized_problem.h"
#include "tile_scalar.h"

namespace ra {
template <int THREADS, int ROWS, class W, class Product>
RA_DEVICE void multiply_band(const W& weights, const Product& product, int first_m, int band) {
  constexpr bool ALONE = THREADS == 1;
  constexpr int TEAM = BAND * HANDS, TEAMS = ALONE ? 1 : THREADS / TEAM;
  // The host's compiler makes a vector of these.
  constexpr int LANES = ALONE ? OCTET : 1;
  using Sums = Pack<f32, ROWS>;
  const u32 thread = ALONE ? 0 : threadIdx.x;
  const typename Product::Input* x[ROWS];
  RA_UNROLL for (int m = 0; m < ROWS; ++m)
    x[m] = product.x + i64(product.x_row(first_m + m)) * product.pitch;

  for (u32 line = thread % TEAM / HANDS; line < BAND; line += ALONE ? 1 : BAND) {
    const int row = band * BAND + line;
    Pack<f32, LANES> lanes[ROWS] = {};
    const auto add_octet = [&](int column, const Pack<f32, OCTET>& values) {
      if (column >= product.pitch) return;
      RA_UNROLL_EVERYWHERE for (int m = 0; m < ROWS; ++m) {
        const auto inputs = load_vector<OCTET>(x[m] + column);
        RA_UNROLL for (int e = 0; e < OCTET; ++e)
          lanes[m][e % LANES] = add_product(lanes[m][e % LANES], values[e], cast<f32>(inputs[e]));
      }
    };
    for (int chunk = thread / TEAM; chunk < weights.chunks; chunk += TEAMS)
      for (u32 hand = thread % HANDS; hand < HANDS; hand += ALONE ? 1 : HANDS)
        weights.for_each_octet(row, chunk, hand, add_octet);

    Sums sums = {};
    RA_UNROLL for (int e = 0; e < ROWS * LANES; ++e)
      sums[e / LANES] += lanes[e / LANES][e % LANES];
    const auto merge = [](Sums a, const Sums& b) {
      RA_UNROLL for (int m = 0; m < ROWS; ++m) a[m] += b[m];
      return a;
    };
    sums = reduce_threads<THREADS>(sums, 1, HANDS, merge);
    sums = reduce_threads<THREADS>(sums, TEAM, THREADS, merge);
    if (thread >= TEAM || thread % HANDS) continue;
    RA_UNROLL for (int m = 0; m < ROWS; ++m)
      product.store(weights.rows, 0, first_m + m, row, sums[m]);
  }
}

template <int THREADS, int ROWS, class W, class T, class Out>
RA_DEVICE void quantized_rows(const W& weights, const LinearOperands<T, Out>& product, i64 blocks) {
  const int x_blocks = (product.count + ROWS - 1) / ROWS;
  for_each_block_item(blocks, [&](i64 item) {
    multiply_band<THREADS, ROWS>(weights, product, item % x_blocks * ROWS, item / x_blocks);
  });
}

// The same for a stack of experts of `rows` rows, whose weights `of_expert` gives.
template <int THREADS, int ROWS, class T, class OfExpert>
RA_DEVICE void expert_rows(OfExpert of_expert, RoutedOperands<T> product, u32 rows) {
  const u32 bands = (rows + BAND - 1) / BAND;
  for_each_block_item(product.routes.tile_count * bands, [&](u32 item) {
    product.tile = product.routes.tile(item / bands);
    if (product.tile.count)
      multiply_band<THREADS, ROWS>(of_expert(product.tile.expert), product, 0, item % bands);
  });
}
}  // namespace ra
