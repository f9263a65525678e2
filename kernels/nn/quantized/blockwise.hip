// blockwise: an array as 8-bit dynamic codes, with its largest magnitude as each block's scale;
//            and a step of Adam whose two moments are kept that way.
// Work:  a team of threads to a block, each with packs of 8. Adam holds its block in registers, so
//        the weight, the gradient and the moments are each read once and never stored wide.
// Limit: memory bandwidth. The code is arithmetic, because a table would cost eight loads to search.

#include "dynamic_code.h"
#include "group_scales.h"

namespace ra::blockwise {
constexpr int WIDTH = 8;

// The pack at `first` of an array of `size`. Past its end the last element repeats.
template <class T> RA_DEVICE Pack<T, WIDTH> load(const T* from, i64 first, i64 size) {
  if (first + WIDTH <= size) return load_vector<WIDTH>(from + first);
  first = lesser(first, size - 1);
  return load_run<false, WIDTH>(from + first, int(size - first));
}

template <class T> RA_DEVICE void store(T* to, i64 first, i64 size, const Pack<T, WIDTH>& pack) {
  if (first + WIDTH <= size) store_vector(to + first, pack);
  else if (first < size) store_strided(to + first, 1, int(size - first), pack);
}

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

struct Moment {
  u8* codes;
  f32* scales;
};

// The rests are 1 - beta, and the logarithms are of the betas; float32 could make neither well.
struct AdamSettings {
  f32 rate, rest1, rest2, log1, log2, eps, weight_decay, step;
};

template <int THREADS, int LANES, int BLOCK, class T, class Gradient>
RA_DEVICE void adam(T* weight, const Gradient* grad, Moment first, Moment second, AdamSettings set,
                    i64 size) {
  constexpr int HELD = BLOCK / (LANES * WIDTH);
  using Signed = DynamicCode<true>;
  using Unsigned = DynamicCode<false>;
  const f32 stride = set.rate / -expm1(set.step * set.log1);
  const f32 unbias = 1 / sqrt(-expm1(set.step * set.log2));
  const f32 kept = 1 - set.rate * set.weight_decay;

  for_each_team<THREADS, LANES>((size + BLOCK - 1) / BLOCK, [&](i64 block, int lane, bool writes) {
    const auto place = [&](int pack) { return block * BLOCK + (pack * LANES + lane) * WIDTH; };
    const f32 m_scale = first.scales[block], v_scale = second.scales[block];
    Pack<f32, WIDTH> m[HELD], v[HELD];
    u32 m_most = 0, v_most = 0;
    Pack<bool, WIDTH> idle[HELD];
    RA_UNROLL for (int pack = 0; pack < HELD; ++pack) {
      const auto gradients = load(grad, place(pack), size);
      const auto m_codes = load<u8>(first.codes, place(pack), size);
      const auto v_codes = load<u8>(second.codes, place(pack), size);
      auto weights = load<T>(weight, place(pack), size);
      RA_UNROLL for (int e = 0; e < WIDTH; ++e) {
        const f32 g = widen(gradients[e]);
        f32 mean = Signed::value(m_codes[e]) * m_scale;
        f32 square = Unsigned::value(v_codes[e]) * v_scale;
        idle[pack][e] = 4 * fabs(g) <= fabs(mean);
        mean += set.rest1 * (g - mean);
        square += set.rest2 * (g * g - square);
        const f32 change = stride * mean * quick_reciprocal(sqrt(square) * unbias + set.eps);
        weights[e] = cast<T>(widen(weights[e]) * kept - change);
        // A NaN or infinite moment would take the whole block with it.
        m[pack][e] = is_finite(square) ? mean : 0;
        v[pack][e] = is_finite(square) ? square : 0;
        m_most = greater(m_most, magnitude_bits(m[pack][e]));
        v_most = greater(v_most, magnitude_bits(v[pack][e]));
      }
      if (writes) store(weight, place(pack), size, weights);
    }

    const f32 m_next = invertible(greatest_in_team<LANES>(m_most));
    const f32 v_next = invertible(greatest_in_team<LANES>(v_most));
    if (!writes) return;
    if (lane == 0) first.scales[block] = m_next, second.scales[block] = v_next;
    const f32 m_inverse = reciprocal_or_zero(m_next), v_inverse = reciprocal_or_zero(v_next);
    RA_UNROLL for (int pack = 0; pack < HELD; ++pack) {
      Pack<u8, WIDTH> m_codes, v_codes;
      RA_UNROLL for (int e = 0; e < WIDTH; ++e) {
        const f32 share = m[pack][e] * m_inverse;
        m_codes[e] = Signed::nearest(share);
        // Rounding must not undo a decay, or a weight with next to no gradient would move for ever.
        if (idle[pack][e] && fabs(Signed::value(m_codes[e])) * (1 - set.rest1 / 2) > fabs(share))
          m_codes[e] += share < 0 ? 1 : -1;
        // A second moment that rounded to 0 would leave the next step dividing by eps alone.
        v_codes[e] = greater<u8>(Unsigned::nearest(v[pack][e] * v_inverse), v[pack][e] > 0);
      }
      store(first.codes, place(pack), size, m_codes);
      store(second.codes, place(pack), size, v_codes);
    }
  });
}
}  // namespace ra::blockwise
