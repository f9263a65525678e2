// blockwise: an array as 8-bit dynamic codes, with its largest magnitude as each block's scale.
// Work:  a team of threads to a block, each with packs of 8.
// Limit: memory bandwidth. The code is arithmetic, because a table would cost eight loads to search.

#include "block_packs.h"
#include "dynamic_code.h"
#include "group_scales.h"

namespace ra::blockwise {
template <int THREADS, int LANES, bool SIGNED, class T>
RA_DEVICE void quantize(u8* codes, f32* scales, const T* x, i64 size, int shift) {
  for_each_team<THREADS, LANES>(((size - 1) >> shift) + 1, [&](i64 block, int lane, bool writes) {
    const i64 first = (block << shift) + lane * WIDTH, end = lesser(size, (block + 1) << shift);
    u32 most = 0;
    for (i64 at = first; at < end; at += LANES * WIDTH)
      for (const T element : load(x, at, size).at) {
        const f32 value = cast<f32>(element);
        most = greater(most, magnitude_bits(!SIGNED && value < 0 ? not_a_number<f32>() : value));
      }
    const f32 scale = invertible(greatest_in_team<LANES>(most));
    const f32 inverse = reciprocal_or_zero(scale);
    if (!writes) return;
    if (lane == 0) scales[block] = scale;
    if (!is_finite(scale)) return;
    for (i64 at = first; at < end; at += LANES * WIDTH) {
      const auto values = load(x, at, size);
      Pack<u8, WIDTH> pack;
      RA_UNROLL for (int e = 0; e < WIDTH; ++e)
        pack[e] = DynamicCode<SIGNED>::nearest(cast<f32>(values[e]) * inverse);
      store(codes, at, size, pack);
    }
  });
}

template <int THREADS, bool SIGNED, class T>
RA_DEVICE void dequantize(T* out, const u8* codes, const f32* scales, i64 size, int shift) {
  for_each<THREADS>((size + WIDTH - 1) / WIDTH, [&](i64 item) {
    const auto pack = load(codes, item * WIDTH, size);
    const f32 scale = scales[item * WIDTH >> shift];
    Pack<T, WIDTH> values;
    RA_UNROLL for (int e = 0; e < WIDTH; ++e)
      values[e] = cast<T>(DynamicCode<SIGNED>::value(pack[e]) * scale);
    store(out, item * WIDTH, size, values);
  });
}
}  // namespace ra::blockwise
