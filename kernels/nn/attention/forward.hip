// attention: out = softmax(scale * q @ k^T + mask) @ v, and lse, the log of each row's sum of
//            exponentials. A row that sees no key gets zeros, and an lse of -inf.
// Work:  a block makes ROWS rows of one head, over one span of the keys. Weights are relative to
//        a reference near the row's largest score so far, so no score outlives its step. The sums
//        are rescaled only when a score leaves the reference well behind, which is seldom.
// Sums:  float32, in an order that the shapes fix. Weights are rounded to the inputs' type.
// Limit: arithmetic, so v is on its way while k is multiplied, and the next k while v is.
// nn/attention/plan.py chooses the blocking, and generates the code that finds a block's place.

#include "attention_parts.h"
#include "exponentials.h"

namespace ra::attention {
// For each row, the score of one more key, whose value is zero. Null if there is none.
template <class Index> struct Sinks {
  const f32* scores;
  Index stride;
};

// A score may pass its row's reference by this much before the row is rescaled. Weights then stay
// under 256, which float16 holds.
constexpr f32 SLACK = 5.5f;

RA_DEVICE f32 share_of(f32 total) { return total == 0 ? 0 : 1 / total; }

// The rows from `top` on and the slice at `column`, over `span` keys from `first` on. `span` is a
// multiple of STEP, and `first` counts from the first key that the block sees.
// If PRECISE, what rounding takes from the weights is weighed too, at half as much work again.
// With `totals`, lse stays in two parts for `join_spans`: the reference, and the sum relative to
// it. Added together, a huge reference would swallow the sum.
// If LATE, the scale is positive and nothing is added to the products, so it waits for the exponent.
template <class B, class Out, bool LATE, bool PRECISE = false, class Rows, class S>
RA_DEVICE void attend(Matrix<Out, typename B::Index> out, f32* lse, f32* totals, Input<B> q, Rows k,
                      Rows v, S sight, Sinks<typename B::Index> sinks, f32 scale, int top,
                      int column, int first, int span) {
  using Sums = typename B::Sums;
  using PerRow = Pack<f32, Sums::ROWS>;
  const f32 unit = LATE ? scale : 1, slack = SLACK / unit;
  const auto weight_of = [&](f32 excess) { return quick_exp2(excess * (unit * LOG2_E)); };
  const int row = top + B::wave_row();
  const int begin = sight.begin(top) + first, end = sight.end(top, B::ROWS);
  k.rows = v.rows = begin + lesser(end - begin, span);

  const Resident<B, 0> queries(q, top);
  Passing<B, 0, Rows> keys(k);
  Passing<B, 1, Rows> values(v);
  typename B::Result result = {};
  PerRow most[B::DOWN], total[B::DOWN] = {}, factor[B::DOWN];
  RA_UNROLL for (PerRow& each : most) each = splat<Sums::ROWS>(-infinity<f32>());
  if (sinks.scores) {
    RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
      RA_UNROLL for (int i = 0; i < Sums::ROWS; ++i) {
        const int own = lesser(row + down * TILE + Sums::Rows::index(i), q.rows - 1);
        most[down][i] = sinks.scores[own * sinks.stride];
        total[down][i] = Sums::Columns::hand() == 0;
      }
    }
  }
  const auto largest = [](f32 a, f32 b) { return larger(a, b); };
  const auto sum = [](f32 a, f32 b) { return a + b; };
  const auto rescale = [&] {
    for_elements(result, [&](int down, int across, int i, int j) {
      result[down][across](i, j) *= factor[down][i];
    });
  };

  keys.open(begin);
  values.open(begin);
  keys.fetch(begin);
  RA_NO_UNROLL for (int key = begin; key < k.rows; key += B::STEP) {
    keys.arrive(key);
    values.fetch(key);
    typename B::Scores scores = {};
    keys.score(scores, queries, key);
    values.arrive(key);
    keys.fetch(key + B::STEP);

    sight.apply(scores, LATE ? 1 : scale, row, key);
    PerRow here[B::DOWN];
    bool passed = false;
    RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
      here[down] = merge_own(scores[down], largest);
      RA_UNROLL for (int i = 0; i < Sums::ROWS; ++i) passed |= here[down][i] - most[down][i] > slack;
    }
    if (in_any_lane(passed)) {
      RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
        RA_UNROLL for (int i = 0; i < Sums::ROWS; ++i) {
          const f32 before = most[down][i], found = merge_lanes<Sums>(here[down][i], largest);
          most[down][i] = found - before > slack ? found : before;
          factor[down][i] = weight_of(before - shift_for(most[down][i]));
          total[down][i] *= factor[down][i];
        }
      }
      rescale();
    }
    for_elements(scores, [&](int down, int across, int i, int j) {
      f32& score = scores[down][across](i, j);
      score = weight_of(score - shift_for(most[down][i]));
    });
    RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
      const PerRow weights = merge_own(scores[down], sum);
      RA_UNROLL for (int i = 0; i < Sums::ROWS; ++i) total[down][i] += weights[i];
    }
    values.weigh(result, scores, key, column);
    if constexpr (PRECISE) {
      for_elements(scores, [&](int down, int across, int i, int j) {
        f32& score = scores[down][across](i, j);
        score -= widen(cast<typename B::T>(score));
      });
      values.weigh(result, scores, key, column);
    }
  }
  // The last fetch, which is empty, must land before the block ends.
  await_rounds<0>();

  RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
    RA_UNROLL for (int i = 0; i < Sums::ROWS; ++i) {
      total[down][i] = merge_lanes<Sums>(total[down][i], sum);
      factor[down][i] = share_of(total[down][i]);
      const int own = row + down * TILE + Sums::Rows::index(i);
      if (own < out.rows && column == 0 && Sums::Columns::hand() == 0) {
        lse[own] = most[down][i] * unit + (totals ? 0 : log(total[down][i]));
        if (totals) totals[own] = total[down][i];
      }
    }
  }
  rescale();
  store<B>(out, row, column, result);
}

// Joins the results of `splits` spans, each of `rows` x `columns`, by their shares of a row's sum.
// `references` holds those of all the spans, and then their totals.
template <int THREADS, class T>
RA_DEVICE void join_spans(T* out, f32* lse, const f32* parts, const f32* references, int splits,
                          int rows, int columns) {
  const f32* const totals = references + splits * rows;
  for_each<THREADS>(rows * columns, [&](int item) {
    const int row = item / columns;
    f32 most = -infinity<f32>(), total = 0, sum = 0;
    for (int split = 0; split < splits; ++split)
      most = larger(most, references[split * rows + row]);
    for (int split = 0; split < splits; ++split) {
      const int part = split * rows + row;
      const f32 weight = quick_exp(references[part] - shift_for(most)) * totals[part];
      total += weight;
      sum += weight * parts[split * rows * columns + item];
    }
    out[item] = cast<T>(sum * share_of(total));
    if (item == row * columns) lse[row] = most + log(total);
  });
}
}  // namespace ra::attention
