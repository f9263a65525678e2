// cross_entropy: each row's loss, and what its gradient needs, from logits where they lie.
// Work:  a team of threads reads a row once, or twice with smoothing, and an ignored row not at all.
//        Vocabularies may have odd sizes, so a row's unaligned ends are read element by element.
// Sums:  float32 or wider, in a fixed order, and relative to the row's greatest logit.
// Edges: a target that is no class is recorded as primitives/index_faults.py describes, and ignored.
// Limit: memory bandwidth. In the first pass, a thread issues four loads before it uses any.

#include "exponentials.h"
#include "target/attention_instructions.h"
#include "team.h"

namespace ra::cross_entropy {
// Rows are counted through two axes, of which the second has `inner` places.
template <class T> struct Logits {
  const T* x;
  i64 rows, inner, outer_stride, inner_stride, class_stride;
  i32 classes;
};

// One for each row, whose softmax is exp(x - greatest - log_sum). An ignored row has the class -1,
// and its loss, its share and its softmax are 0.
template <class Real> struct Results {
  Real *losses, *shares, *greatest, *log_sums;
  i32* classes;
};

// COUNT runs of WIDTH adjacent logits. A run past the row's end repeats the last, and is not `inside`.
template <class Real, int COUNT, int WIDTH> struct Runs {
  Real logits[COUNT * WIDTH];
  int first_class[COUNT];
  bool inside[COUNT];

  // The sum of term(logit, class).
  template <class Term> RA_DEVICE Real sum(Term term) const {
    Real total = 0;
    RA_UNROLL for (int run = 0; run < COUNT; ++run) {
      Real added = 0;
      RA_UNROLL for (int e = 0; e < WIDTH; ++e)
        added += term(logits[run * WIDTH + e], first_class[run] + e);
      total += inside[run] ? added : 0;
    }
    return total;
  }
};

// Calls body(runs) with one thread's part of a row, HELD runs at a time. If WIDTH > 1, x is aligned
// and the class stride is 1.
template <int LANES, int WIDTH, int HELD, class T, class Body>
RA_DEVICE void read_row(const Logits<T>& given, i64 start, int count, int lane, Body body) {
  const T* const row = given.x + start;
  const i64 stride = WIDTH > 1 ? WIDTH : given.class_stride;
  const int head = RA_SERIAL ? 0 : lesser(int(-start & (WIDTH - 1)), count);
  const int packs = (count - head) / WIDTH;
  RA_NO_UNROLL for (int first = lane; first < packs; first += LANES * HELD) {
    Runs<Wide<T>, HELD, WIDTH> runs;
    RA_UNROLL for (int run = 0; run < HELD; ++run) {
      const int wanted = first + run * LANES, pack = lesser(wanted, packs - 1);
      const auto loaded = load_vector<WIDTH>(row + head + pack * stride);
      RA_UNROLL for (int e = 0; e < WIDTH; ++e) runs.logits[run * WIDTH + e] = widen(loaded[e]);
      runs.first_class[run] = head + pack * WIDTH, runs.inside[run] = pack == wanted;
    }
    body(runs);
  }
  RA_NO_UNROLL for (int end = lane; end < count - packs * WIDTH; end += LANES) {
    const int own = end < head ? end : end + packs * WIDTH;
    body(Runs<Wide<T>, 1, 1>{{widen(row[own])}, {own}, {true}});
  }
}

// e^x for x <= 0. The quick one's error grows with -x, where the terms are too small to matter.
RA_DEVICE f32 term_for(f32 x) { return attention::quick_exp(x); }
RA_DEVICE f64 term_for(f64 x) { return exp(x); }

template <class Real> struct Powers {
  Real most, sum;

  template <class Runs> RA_DEVICE void add(const Runs& runs) {
    const Real before = most;
    RA_UNROLL for (Real logit : runs.logits) most = greater(most, logit);
    const Real shift = shift_for(most);
    sum = sum * rebase(before, most) + runs.sum([=](Real x, int) { return term_for(x - shift); });
  }

  static RA_DEVICE Powers merge(Powers a, Powers b) {
    const Real most = greater(a.most, b.most);
    return {most, a.sum * rebase(a.most, most) + b.sum * rebase(b.most, most)};
  }
};

// `weight` has one value for each class, or is null for ones.
template <int THREADS, int LANES, int WIDTH, class T, class Real>
RA_DEVICE void measure_rows(Results<Real> results, i64* faults, Logits<T> given, const i64* targets,
                            const Real* weight, i64 ignored, Real smoothing) {
  constexpr int TEAMS = THREADS / LANES;
  static_assert(LANES <= WAVE || TEAMS == 1, "a team of several waves is the whole block");
  const int thread = THREADS == 1 ? 0 : threadIdx.x, lane = thread % LANES;

  for_each_block_item((given.rows + TEAMS - 1) / TEAMS, [&](i64 item) {
    // A team beyond the last row repeats it, because all lanes must take part in shuffles.
    const i64 place = item * TEAMS + thread / LANES, row = lesser(place, given.rows - 1);
    const i64 start = row / given.inner * given.outer_stride + row % given.inner * given.inner_stride;
    const i64 target = targets[row];
    const bool counts = target != ignored && u64(target) < u64(given.classes);
    const int count = counts ? given.classes : 0;

    Powers<Real> all = {lowest<Real>(), 0};
    read_row<LANES, WIDTH, 4>(given, start, count, lane, [&](const auto& runs) { all.add(runs); });
    all = merge_team<LANES>(all, [](auto a, auto b) { return Powers<Real>::merge(a, b); });
    const Real log_sum = log(all.sum);
    const auto surprise = [&](Real logit) { return all.most - logit + log_sum; };

    Real spread = 0;
    if (smoothing != 0) {
      read_row<LANES, WIDTH, 1>(given, start, count, lane, [&](const auto& runs) {
        if (weight) spread += runs.sum([&](Real x, int own) { return surprise(x) * weight[own]; });
        else spread += runs.sum([&](Real x, int) { return surprise(x); });
      });
      spread = merge_team<LANES>(spread, [](Real a, Real b) { return a + b; });
    }

    if (lane != 0 || place != row) return;
    Real loss = 0, share = 0;
    if (counts) {
      share = weight ? weight[target] : 1;
      loss = share * surprise(widen(given.x[start + target * given.class_stride]));
      loss = (1 - smoothing) * loss + smoothing / Real(given.classes) * spread;
    } else if (target != ignored) {
      faults[0] = faults[1] = 1, faults[2] = target;
    }
    results.losses[row] = loss, results.shares[row] = share;
    results.greatest[row] = counts ? all.most : infinity<Real>();
    results.log_sums[row] = counts ? log_sum : 0;
    results.classes[row] = counts ? i32(target) : -1;
  });
}
}  // namespace ra::cross_entropy
