// sample: out[r] is a token of row r, drawn by the weights exp((logit - greatest) * coldness) from
//         the `top_k` likeliest, and of those from the fewest whose weights reach top_p of the sum.
// Work:  in steps, each a pass over the row: the greatest logit; for each cut, a histogram for each
//        11 bits of the last key that it keeps; the weight that is kept; and the token at a random
//        place in that weight. Nothing is sorted. A row's only block takes all steps in one launch.
//        Where blocks share a row, a step is a launch, which first reads what earlier ones found.
// Sums:  weights are integers, with 2^39 for the likeliest token. So sums are exact, and neither
//        the order of atomic additions nor the number of blocks changes a draw.
// Edges: NaN counts as -inf, and has no weight. A row of only those gives 0.

#include "philox.h"
#include "prefix.h"
#include "real.h"
#include "target/tallies.h"
#include "team.h"

namespace ra::sample {
constexpr int DIGIT = 11, BINS = 1 << DIGIT, WIDTH = 8;
// Shared memory adds 32 bits at a time, so a weight goes there in two halves of HALF bits. The sums
// of a PIECE of tokens then fit.
constexpr int HALF = 20, PIECE = 1 << (32 - HALF);

template <int THREADS> RA_DEVICE int own_thread() { return THREADS == 1 ? 0 : threadIdx.x; }

template <int THREADS> RA_DEVICE void sync_block() {
  if constexpr (THREADS > 1) __syncthreads();
}

template <int THREADS> RA_DEVICE Prefix<u64> sum_block(u64 own) {
  if constexpr (THREADS == 1) {
    return {0, own};
  } else {
    const auto plus = [](u64 a, u64 b) { return a + b; };
    const auto lanes = prefix_of_lanes(own, u64(0), WAVE, plus);
    const auto waves = prefix_of_waves<THREADS>(lanes.total, u64(0), THREADS / WAVE, plus);
    return {waves.before + lanes.before, waves.total};
  }
}

// A block's tokens of one row: those from `first` to before `last`.
template <int THREADS, class T> struct Span {
  using Real = Wide<T>;
  using Key = Wrapping<Real>;
  // A half has at most 19 bits that can differ, once it is widened.
  static constexpr int BITS = 8 * sizeof(Key), LEVELS = sizeof(T) == 2 ? 2 : BITS / DIGIT + 1;
  const T* row;
  i64 stride;
  int first, last;
  Real coldness, greatest;
  // The last key that is kept so far.
  Key ceiling;

  // Likelier tokens have lower keys.
  static RA_DEVICE Key key(Real x) {
    const Key bits = bit_cast<Key>(x == 0 ? Real(0) : x);
    return x < 0 ? bits : bits ^ ~Key(0) >> 1;
  }

  RA_DEVICE u64 weight(Real x) const {
    const Real relative = x == greatest ? 1 : exp((x - greatest) * coldness);
    return key(x) <= ceiling ? u64(relative * Real(u64(1) << (2 * HALF - 1))) : 0;
  }

  // WIDTH logits from `at` on, with -inf past the last.
  RA_DEVICE Pack<Real, WIDTH> load(int at) const {
    Pack<Real, WIDTH> logits;
    RA_UNROLL for (int e = 0; e < WIDTH; ++e) {
      const Real x = widen(row[lesser(at + e, last - 1) * stride]);
      logits[e] = (at + e < last) & !is_nan(x) ? x : -infinity<Real>();
    }
    return logits;
  }

  template <class Body> RA_DEVICE void walk(int from, int to, Body body) const {
    from += own_thread<THREADS>() * WIDTH;
    RA_NO_UNROLL for (int at = from; at < to; at += THREADS * WIDTH) {
      const auto logits = load(at);
      RA_UNROLL for (int e = 0; e < WIDTH; ++e) body(logits[e]);
    }
  }

  RA_DEVICE u64 kept_weight() const {
    u64 sum = 0;
    walk(first, last, [&](Real x) { sum += weight(x); });
    return sum_block<THREADS>(sum).total;
  }

  // Writes the token whose weight covers `place`, counted from the span's start.
  RA_DEVICE void pick(i64* out, u64 place) const {
    RA_NO_UNROLL for (int start = first; start < last; start += THREADS * WIDTH) {
      const int at = start + own_thread<THREADS>() * WIDTH;
      const auto logits = load(at);
      u64 weights[WIDTH], sum = 0;
      RA_UNROLL for (int e = 0; e < WIDTH; ++e) sum += weights[e] = weight(logits[e]);
      const auto sums = sum_block<THREADS>(sum);
      if (place < sums.total) {
        // Once it has passed the place, this wraps around.
        u64 rest = place - sums.before;
        RA_UNROLL for (int e = 0; e < WIDTH; ++e) {
          if (rest < weights[e]) *out = at + e;
          rest -= weights[e];
        }
        return;
      }
      place -= sums.total;
    }
  }
};

// A thread's run of a histogram's bins.
template <int THREADS> using Bins = Pack<u64, BINS / THREADS>;

// The counts or the weights of the tokens whose keys start with the `known` bits of `start`, by
// their next digit.
template <int THREADS, class S, class Key>
RA_DEVICE Bins<THREADS> histogram(const S& span, Key start, int known, bool counts) {
  constexpr int EACH = BINS / THREADS;
  __shared__ u32 halves[2][BINS];
  const int own = own_thread<THREADS>() * EACH;
  const Key mask = ~(~Key(0) >> known);
  Bins<THREADS> bins = {};
  RA_NO_UNROLL for (int piece = span.first; piece < span.last; piece += PIECE) {
    RA_UNROLL for (int e = 0; e < EACH; ++e) halves[0][own + e] = halves[1][own + e] = 0;
    sync_block<THREADS>();
    span.walk(piece, lesser(piece + PIECE, span.last), [&](auto x) {
      const Key key = S::key(x);
      if ((key & mask) != start) return;
      const int digit = key << known >> (S::BITS - DIGIT);
      const u64 amount = counts ? 1 : span.weight(x);
      if (amount) tally_add<true>(&halves[0][digit], u32(amount % (1 << HALF)));
      if (amount >> HALF) tally_add<true>(&halves[1][digit], u32(amount >> HALF));
    });
    sync_block<THREADS>();
    RA_UNROLL for (int e = 0; e < EACH; ++e)
      bins[e] += halves[0][own + e] + (u64(halves[1][own + e]) << HALF);
  }
  return bins;
}

// The bin that covers a place in a histogram's total, and the place within that bin.
struct Found { u64 bin, place; };

template <int THREADS> RA_DEVICE Found find_bin(const Bins<THREADS>& bins, u64 place, u64 before) {
  constexpr int EACH = BINS / THREADS;
  __shared__ Found found;
  u64 rest = place - before;
  RA_UNROLL for (int e = 0; e < EACH; ++e) {
    if (rest < bins[e]) found = {u64(own_thread<THREADS>() * EACH + e), rest};
    rest -= bins[e];
  }
  sync_block<THREADS>();
  const Found result = found;
  sync_block<THREADS>();
  return result;
}

// The grid is (row, span of `length` tokens), with at most THREADS spans. `top_k` is 0 for no cut,
// and `tail` is (1 - top_p) * 2^64. With several spans, each row has `notes` for its blocks: the
// `tallies` bins of all histograms, then each span's weight, and then each span's greatest logit.
template <int THREADS, class T>
RA_DEVICE void draw(i64* out, u64* notes, const T* x, const u64* bits, int step, Wide<T> coldness,
                    int top_k, u64 tail, i64 row_stride, i64 stride, int tokens, int length,
                    int tallies) {
  using S = Span<THREADS, T>;
  using Real = typename S::Real;
  using Key = typename S::Key;
  constexpr int EACH = BINS / THREADS;
  const int thread = own_thread<THREADS>(), spans = gridDim.y, own = blockIdx.y;
  const bool alone = spans == 1;
  const i64 row = blockIdx.x;
  S span{x + row * row_stride, stride, own * length, lesser(tokens, (own + 1) * length), coldness};
  u64* const histograms = notes + (alone ? 0 : row * (tallies + 2 * spans));
  const auto weight_of = [&](int number) -> u64& { return histograms[tallies + number]; };
  const auto greatest_of = [&](int number) -> Real& {
    return *reinterpret_cast<Real*>(histograms + (tallies + spans + number));
  };

  Real greatest = -infinity<Real>();
  if (step == 0) span.walk(span.first, span.last, [&](Real x) { greatest = greater(greatest, x); });
  else if (thread < spans) greatest = greatest_of(thread);
  span.greatest = merge_team<THREADS>(greatest, [](Real a, Real b) { return greater(a, b); });
  span.ceiling = ~Key(0);
  if (!alone && step == 0) {
    if (thread == 0) greatest_of(own) = span.greatest;
    for (int at = own * THREADS + thread; at < tallies; at += spans * THREADS) histograms[at] = 0;
    return;
  }
  if (span.greatest == -infinity<Real>()) {
    if (own == 0 && thread == 0) out[row] = 0;
    return;
  }

  int done = 1;
  RA_NO_UNROLL for (int cut = !top_k; cut < 1 + (tail != 0); ++cut) {
    Key start = 0;
    u64 place = top_k - 1;
    RA_NO_UNROLL for (int known = 0; known < S::LEVELS * DIGIT; known += DIGIT, ++done) {
      const int first_bin = (done - 1) * BINS + thread * EACH;
      Bins<THREADS> bins;
      if (alone || step == done) {
        bins = histogram<THREADS>(span, start, known, cut == 0);
        if (!alone) {
          RA_UNROLL for (int e = 0; e < EACH; ++e)
            if (bins[e]) tally_add<false>(histograms + (first_bin + e), bins[e]);
          return;
        }
      } else {
        RA_UNROLL for (int e = 0; e < EACH; ++e) bins[e] = histograms[first_bin + e];
      }
      u64 sum = 0;
      RA_UNROLL for (int e = 0; e < EACH; ++e) sum += bins[e];
      const auto sums = sum_block<THREADS>(sum);
      if (cut == 1 && known == 0) place = sums.total - high_product(sums.total, tail) - 1;
      const Found found = find_bin<THREADS>(bins, place, sums.before);
      start |= Key(found.bin) << (S::BITS - DIGIT) >> known;
      place = found.place;
    }
    span.ceiling = start | Key(sizeof(T) == 2 ? ~0u >> 2 * DIGIT : 0);
  }

  u64 before = 0, here, total;
  if (alone || step == done) {
    total = here = span.kept_weight();
    if (!alone) {
      if (thread == 0) weight_of(own) = here;
      return;
    }
  } else {
    const u64 one = thread < spans ? weight_of(thread) : 0;
    here = weight_of(own);
    total = sum_block<THREADS>(one).total;
    before = sum_block<THREADS>(thread < own ? one : 0).total;
  }
  const u64 place = high_product(bits[row], total) - before;
  if (place < here) span.pick(out + row, place);
}
}  // namespace ra::sample
