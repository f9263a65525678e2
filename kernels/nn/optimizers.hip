// optimizers: a step of SGD or AdamW on a weight and its moments, which are floats or 8-bit codes.
// Work:  a team of threads to a block of elements, each with packs of 8. Coded moments wait in
//        registers for their block's new scale, so every array is read once and written once.
// Sums:  W, which is float32 for a half-precision weight.
// Limit: memory bandwidth.

#include "block_packs.h"
#include "dynamic_code.h"
#include "group_scales.h"

namespace ra::optimizers {
using blockwise::WIDTH;

// A rule's `apply` advances the moments and gives the new weight. `rest` is the share of the first
// moment that a step forgets, and `is_idle` says that the gradient adds far less to it.
template <class W, int COUNT> struct Sgd {
  static constexpr int MOMENTS = COUNT;
  W rate, momentum, rest, nesterov, weight_decay;

  RA_DEVICE Sgd(W rate, W, W momentum, W rest, W nesterov, W weight_decay)
      : rate(rate), momentum(momentum), rest(rest), nesterov(nesterov),
        weight_decay(weight_decay) {}

  RA_DEVICE W apply(W weight, W g, W& sum, W&, bool& is_idle) const {
    if (weight_decay != 0) g += weight_decay * weight;
    if constexpr (MOMENTS) {
      is_idle = 4 * fabs(g) <= rest * fabs(sum);
      sum = momentum * sum + g;
      g = nesterov != 0 ? g + momentum * sum : sum;
    }
    return weight - rate * g;
  }
};

// The rests are 1 - beta, and the logarithms are of the betas; float32 could make neither well.
template <class W, int COUNT> struct Adam {
  static constexpr int MOMENTS = COUNT;
  W rest, rest2, eps, stride, unbias, kept;

  RA_DEVICE Adam(W rate, W step, W rest1, W rest2, W log1, W log2, W eps, W weight_decay)
      : rest(rest1), rest2(rest2), eps(eps), stride(rate / -expm1(step * log1)),
        unbias(1 / sqrt(-expm1(step * log2))), kept(1 - rate * weight_decay) {}

  RA_DEVICE W apply(W weight, W g, W& mean, W& square, bool& is_idle) const {
    is_idle = 4 * fabs(g) <= fabs(mean);
    mean += rest * (g - mean);
    square += rest2 * (g * g - square);
    const W size = sqrt(square) * unbias + eps;
    if constexpr (sizeof(W) == 8) return weight * kept - stride * mean / size;
    else return weight * kept - stride * mean * quick_reciprocal(size);
  }
};

// `scales` is null unless S is u8.
template <class S> struct Moment {
  S* values;
  f32* scales;
};

template <class W, bool SIGNED, class S> RA_DEVICE W decoded(S stored, f32 scale) {
  if constexpr (sizeof(S) == 1) return DynamicCode<SIGNED>::value(stored) * scale;
  else return stored;
}

// `master` is null, or a half-precision weight's unrounded value.
template <int THREADS, int LANES, int BLOCK, class W, class Rule, class T, class Gradient, class S>
RA_DEVICE void update(T* weight, W* master, const Gradient* grad, Moment<S> first, Moment<S> second,
                      const Rule rule, i64 size) {
  using blockwise::load, blockwise::store;
  using Signed = DynamicCode<true>;
  constexpr int HELD = BLOCK / (LANES * WIDTH), MOMENTS = Rule::MOMENTS;
  constexpr bool CODED = sizeof(S) == 1;
  const bool has_master = sizeof(T) < sizeof(W) && master;

  for_each_team<THREADS, LANES>((size + BLOCK - 1) / BLOCK, [&](i64 block, int lane, bool writes) {
    const auto place = [&](int pack) { return block * BLOCK + (pack * LANES + lane) * WIDTH; };
    const f32 m_scale = CODED ? first.scales[block] : 0;
    const f32 v_scale = CODED && MOMENTS > 1 ? second.scales[block] : 0;
    Pack<W, WIDTH> m[HELD], v[HELD];
    Pack<bool, WIDTH> idle[HELD];
    u32 m_most = 0, v_most = 0;
    for (int pack = 0; pack < HELD; ++pack) {
      const i64 at = place(pack);
      const auto gradients = load(grad, at, size);
      auto weights = load<T>(weight, at, size);
      Pack<S, WIDTH> m_stored{}, v_stored{};
      Pack<W, WIDTH> exact{};
      if constexpr (MOMENTS > 0) m_stored = load<S>(first.values, at, size);
      if constexpr (MOMENTS > 1) v_stored = load<S>(second.values, at, size);
      if (has_master) exact = load<W>(master, at, size);
      RA_UNROLL for (int e = 0; e < WIDTH; ++e) {
        W mean = decoded<W, true>(m_stored[e], m_scale);
        W square = decoded<W, false>(v_stored[e], v_scale);
        W value = widen(weights[e]);
        // A weight that something else has written no longer equals its master, and wins.
        if (has_master && widen(cast<T>(exact[e])) == value) value = exact[e];
        exact[e] = rule.apply(value, cast<W>(gradients[e]), mean, square, idle[pack][e]);
        weights[e] = cast<T>(exact[e]);
        if constexpr (CODED) {
          // A NaN or infinite moment would take the whole block with it.
          if (!is_finite(MOMENTS > 1 ? square : mean)) mean = square = 0;
          m_most = greater(m_most, magnitude_bits(mean));
          v_most = greater(v_most, magnitude_bits(square));
        }
        m[pack][e] = mean, v[pack][e] = square;
      }
      if (!writes) continue;
      store(weight, at, size, weights);
      if (has_master) store(master, at, size, exact);
      if constexpr (!CODED && MOMENTS > 0) store(first.values, at, size, m[pack]);
      if constexpr (!CODED && MOMENTS > 1) store(second.values, at, size, v[pack]);
    }

    if constexpr (CODED) {
      const f32 m_next = invertible(greatest_in_team<LANES>(m_most));
      const f32 v_next = MOMENTS > 1 ? invertible(greatest_in_team<LANES>(v_most)) : 0;
      if (!writes) return;
      if (lane == 0) first.scales[block] = m_next;
      if (lane == 0 && MOMENTS > 1) second.scales[block] = v_next;
      const f32 m_inverse = reciprocal_or_zero(m_next), v_inverse = reciprocal_or_zero(v_next);
      for (int pack = 0; pack < HELD; ++pack) {
        Pack<u8, WIDTH> m_codes, v_codes;
        RA_UNROLL for (int e = 0; e < WIDTH; ++e) {
          const f32 share = m[pack][e] * m_inverse, square = v[pack][e];
          m_codes[e] = Signed::nearest(share);
          // Rounding must not undo a decay, or a weight with no gradient would move for ever.
          if (idle[pack][e] && fabs(Signed::value(m_codes[e])) * (1 - rule.rest / 2) > fabs(share))
            m_codes[e] += share < 0 ? 1 : -1;
          // A second moment that rounded to 0 would leave the next step dividing by eps alone.
          v_codes[e] = greater<u8>(DynamicCode<false>::nearest(square * v_inverse), square > 0);
        }
        store(first.values, place(pack), size, m_codes);
        if constexpr (MOMENTS > 1) store(second.values, place(pack), size, v_codes);
      }
    }
  });
}
}  // namespace ra::optimizers
