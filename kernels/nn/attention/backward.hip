// attention_backward: with p = exp(scores - lse), delta = sum(grad_out * out) along each row and
//                     ds = p * (grad_out @ v^T - delta):
//                     grad_q = scale * ds @ k, grad_k = scale * ds^T @ q, grad_v = p^T @ grad_out.
//                     A cap's derivative multiplies ds. Sinks are part of lse, and need no more.
// Work:  one kernel has blocks of queries, and one blocks of keys. Each makes p and ds anew, which
//        is seven products in place of five, but no two blocks add to one element.
// Sums:  float32, in an order that the shapes fix; p and ds are rounded to the inputs' type.
// Edges: under a mask such as -1e9, a whole row's scores are so large that lse has rounded away the
//        log of the row's sum. The block of queries finds that rest again, and both kernels use it.
//        With no such mask that is rare, and the loops have no room for it. So `row_factors` runs
//        first, and its factors multiply grad_out, in which all three gradients are linear.
// Limit: arithmetic, so one panel is on its way while the other is multiplied.

#include "attention_parts.h"

namespace ra::attention {
// What the gradients need of one query. Only a mask that ADDS brings a rest.
template <bool ADDS> struct alignas(8) Summary { f32 lse, delta; };
template <> struct alignas(16) Summary<true> { f32 lse, delta, rest; };

// From 32 on, the rounding of an lse exceeds that of a row's sum. Where no mask adds, that of the
// scores is as large, and the extra pass waits for sizes that models do not reach.
template <bool ADDS> constexpr f32 COARSE = ADDS ? 32 : 1024;

// One head's queries, and what goes with them.
template <class B> struct Queries {
  Input<B> q, grad_out;
  const f32 *lse, *delta;
  // The kernel for queries writes these, and the one for keys reads them.
  f32* rests;

  // A row that saw no key must get weights of 0, and -inf less itself would be NaN.
  template <bool ADDS> RA_DEVICE Summary<ADDS> summary(int row) const {
    row = lesser(row, q.rows - 1);
    return {lse[row] == -infinity<f32>() ? infinity<f32>() : lse[row], delta[row]};
  }

  // Whether any of the block's rows has a coarse lse. All its waves get the same answer.
  template <bool ADDS> RA_DEVICE bool any_coarse(int top) const {
    bool found = false;
    for (int row = threadIdx.x % TILE_LANES; row < B::ROWS; row += TILE_LANES) {
      const f32 size = fabs(lse[lesser(top + row, q.rows - 1)]);
      found |= size >= COARSE<ADDS> && size < infinity<f32>();
    }
    return in_any_lane(found);
  }
};

// Turns a wave's products, whose corner is (top, left), into p, and its grad_out @ v^T into ds.
template <class Scores, class S, class SummaryOf>
RA_DEVICE void differentiate(Scores& scores, Scores& slopes, const S& sight, f32 scale, int top,
                             int left, SummaryOf summary_of) {
  sight.apply(scores, scale, top, left, [&](int down, int across, int i, int j, f32 steepness) {
    f32& slope = slopes[down][across](i, j);
    slope = (slope - summary_of(down, across, i, j).delta) * steepness;
  });
  for_elements(scores, [&](int down, int across, int i, int j) {
    f32 &score = scores[down][across](i, j), &slope = slopes[down][across](i, j);
    const Summary<S::ADDS> summary = summary_of(down, across, i, j);
    score -= summary.lse;
    if constexpr (S::ADDS) score -= summary.rest;
    score = quick_exp(score);
    slope = score * (S::CAPS ? slope : slope - summary.delta);
  });
}

template <class Result> RA_DEVICE void scale_by(Result& result, f32 scale) {
  for_elements(result, [&](int down, int across, int i, int j) {
    result[down][across](i, j) *= scale;
  });
}

template <class B> using Gradient = Matrix<typename B::T, typename B::Index>;

// Sets the rests of the wave's queries from `row` on, in a pass over the keys from `begin` on.
template <class B, class R, class S, int ROWS>
RA_DEVICE void find_rests(Summary<true> (&summaries)[B::DOWN][ROWS], const R& queries,
                          Passing<B, 0>& keys, S sight, f32 scale, int row, int begin, int end) {
  const auto sum = [](f32 a, f32 b) { return a + b; };
  f32 totals[B::DOWN][ROWS] = {};
  keys.open(begin);
  RA_NO_UNROLL for (int key = begin; key < end; key += B::STEP) {
    typename B::Scores scores = {};
    keys.fetch(key);
    keys.arrive(key);
    keys.score(scores, queries, key);
    await_rounds<0>();
    sight.apply(scores, scale, row, key);
    for_elements(scores, [&](int down, int across, int i, int j) {
      f32& score = scores[down][across](i, j);
      score = quick_exp(score - summaries[down][i].lse);
    });
    RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
      const auto own = merge_own(scores[down], sum);
      RA_UNROLL for (int i = 0; i < ROWS; ++i) totals[down][i] += own[i];
    }
  }
  RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
    RA_UNROLL for (int i = 0; i < ROWS; ++i) {
      const f32 rest = log(merge_lanes<typename B::Sums>(totals[down][i], sum));
      // Only what rounding can explain: an lse may also cover keys that this call is not given.
      if (fabs(rest) < fabs(summaries[down][i].lse) * 0x1p-22f) summaries[down][i].rest = rest;
    }
  }
}

// For each query from `top` on, what makes its weights add up to 1.
template <class B, class S>
RA_DEVICE void row_factors(f32* factors, Input<B> q, const f32* lse, Input<B> k, S sight, f32 scale,
                           int top) {
  using Sums = typename B::Sums;
  const Queries<B> head = {q, q, lse, lse};
  const int row = top + B::wave_row();
  Summary<true> summaries[B::DOWN][Sums::ROWS];
  const auto for_rows = [&](auto body) {
    RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
      RA_UNROLL for (int i = 0; i < Sums::ROWS; ++i)
        body(summaries[down][i], row + down * TILE + Sums::Rows::index(i));
    }
  };
  for_rows([&](auto& summary, int own) { summary = head.template summary<true>(own); });
  if (head.template any_coarse<false>(top)) {
    k.rows = sight.end(top, B::ROWS);
    Passing<B, 0> keys(k);
    find_rests<B>(summaries, Resident<B, 0>(q, top), keys, sight, scale, row, sight.begin(top), k.rows);
  }
  for_rows([&](const auto& summary, int own) {
    if (own < q.rows && Sums::Columns::hand() == 0) factors[own] = exp(-summary.rest);
  });
}

// The queries from `top` on, and the slice at `column`.
template <class B, class S>
RA_DEVICE void query_gradient(Gradient<B> grad_q, Queries<B> head, Input<B> k, Input<B> v, S sight,
                              f32 scale, int top, int column) {
  using Sums = typename B::Sums;
  const int row = top + B::wave_row(), begin = sight.begin(top);
  k.rows = v.rows = sight.end(top, B::ROWS);

  const Resident<B, 0> queries(head.q, top);
  const Resident<B, 1> grads(head.grad_out, top);
  Passing<B, 0> keys(k);
  Passing<B, 1> values(v);
  Summary<S::ADDS> summaries[B::DOWN][Sums::ROWS];
  RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
    RA_UNROLL for (int i = 0; i < Sums::ROWS; ++i)
      summaries[down][i] = head.template summary<S::ADDS>(row + down * TILE + Sums::Rows::index(i));
  }
  if constexpr (S::ADDS) {
    if (head.template any_coarse<true>(top))
      find_rests<B>(summaries, queries, keys, sight, scale, row, begin, k.rows);
    RA_UNROLL for (int down = 0; down < B::DOWN; ++down) {
      RA_UNROLL for (int i = 0; i < Sums::ROWS; ++i) {
        const int own = row + down * TILE + Sums::Rows::index(i);
        if (own < head.q.rows && column == 0 && Sums::Columns::hand() == 0)
          head.rests[own] = summaries[down][i].rest;
      }
    }
  }

  typename B::Result result = {};
  values.open(begin);
  keys.open(begin);
  values.fetch(begin);
  RA_NO_UNROLL for (int key = begin; key < k.rows; key += B::STEP) {
    typename B::Scores scores = {}, slopes = {};
    values.arrive(key);
    keys.fetch(key);
    values.score(slopes, grads, key);
    keys.arrive(key);
    values.fetch(key + B::STEP);
    keys.score(scores, queries, key);
    differentiate(scores, slopes, sight, scale, row, key,
                  [&](int down, int, int i, int) { return summaries[down][i]; });
    keys.weigh(result, slopes, key, column);
  }
  // The last fetch, which is empty, must land before the block ends.
  await_rounds<0>();
  scale_by(result, scale);
  store<B>(grad_q, row, column, result);
}

// The keys from `top` on, and the slice at `column`. `group` heads of queries share them:
// head_of(n) and sight_of(n) give the n-th. Here the scores are transposed, with a row for a key.
template <class B, class HeadOf, class SightOf>
RA_DEVICE void key_gradients(Gradient<B> grad_k, Gradient<B> grad_v, Input<B> k, Input<B> v,
                             int group, HeadOf head_of, SightOf sight_of, f32 scale, int top,
                             int column) {
  using Sums = typename B::Sums;
  constexpr int EACH = (B::STEP + B::THREADS - 1) / B::THREADS;
  constexpr bool ADDS = decltype(sight_of(0))::ADDS;
  // The two results take half of a lane's registers in a wave of 32.
  constexpr bool CROWDED = WAVE == 32 && B::HEAD >= 128;
  __shared__ Summary<ADDS> summaries[B::STEP];
  const int row = top + B::wave_row(), own = threadIdx.x % B::STEP;

  const Resident<B, 0> keys(k, top);
  const Resident<B, 1> values(v, top);
  typename B::Result key_result = {}, value_result = {};

  RA_NO_UNROLL for (int member = 0; member < group; ++member) {
    Queries<B> head = head_of(member);
    const auto sight = sight_of(member).transposed();
    const int begin = sight.begin(top), end = sight.end(top, B::ROWS);
    head.q.rows = head.grad_out.rows = end;
    Passing<B, 0, Input<B>, CROWDED> queries(head.q);
    Passing<B, 1, Input<B>, CROWDED> grads(head.grad_out);

    // Where stagers start early, these do too, and ahead of them: loads arrive in order, so a wait
    // for a later one would be a wait for all.
    Summary<ADDS> early;
    const auto load_early = [&](int query) {
      static_assert(!STARTS_EARLY || EACH == 1, "a thread for each query of a step");
      const int at = greater(0, lesser(query + own, end - 1));
      early.lse = head.lse[at], early.delta = head.delta[at];
      if constexpr (ADDS) early.rest = head.rests[at];
      issue_loads();
    };
    if constexpr (STARTS_EARLY) load_early(begin);
    queries.open(begin);
    grads.open(begin);
    queries.fetch(begin);
    RA_NO_UNROLL for (int query = begin; query < end; query += B::STEP) {
      typename B::Scores scores = {}, slopes = {};
      if constexpr (STARTS_EARLY) {
        if (early.lse == -infinity<f32>()) early.lse = infinity<f32>();  // as in `summary`
        summaries[own] = early;
        load_early(query + B::STEP);
      }
      queries.arrive(query);
      grads.fetch(query);
      Summary<ADDS> fetched[EACH];
      RA_UNROLL for (int e = 0; e < EACH && !STARTS_EARLY; ++e) {
        const int at = query + own + e * B::THREADS;
        fetched[e] = head.template summary<ADDS>(at);
        if constexpr (ADDS) fetched[e].rest = head.rests[lesser(at, end - 1)];
      }
      queries.score(scores, keys, query);
      if (!STARTS_EARLY && threadIdx.x < B::STEP) {
        RA_UNROLL for (int e = 0; e < EACH; ++e) summaries[own + e * B::THREADS] = fetched[e];
      }
      grads.arrive(query);
      grads.score(slopes, values, query);
      differentiate(scores, slopes, sight, scale, row, query, [&](int, int across, int, int j) {
        return summaries[across * TILE + Sums::Columns::index(j)];
      });
      queries.weigh(key_result, slopes, query, column);
      await_rounds<0>();
      queries.fetch(query + B::STEP);
      grads.weigh(value_result, scores, query, column);
    }
    await_rounds<0>();
  }
  scale_by(key_result, scale);
  store<B>(grad_k, row, column, key_result);
  store<B>(grad_v, row, column, value_result);
}
}  // namespace ra::attention
