// paged: attention for one query a sequence, over keys and values that lie in pages of a cache;
//        and appending to those pages.
// Work:   a wave takes a stretch of one sequence for up to four query heads that share their keys.
//         Its teams each keep an online softmax over every few tokens. A second launch merges the
//         stretches in order. The grid depends on shapes alone, so a graph can replay it.
// Limit:  arithmetic. Halves go to paged_tiles.hip instead, where their layout allows.

#include "exponentials.h"
#include "pages.h"
#include "wave.h"

#if RA_HOST
extern "C" float fmaf(float, float, float) noexcept;
#endif

namespace ra::paged {
RA_DEVICE f32 multiply_add(f32 a, f32 b, f32 sum) { return ::fmaf(a, b, sum); }
RA_DEVICE f64 multiply_add(f64 a, f64 b, f64 sum) { return a * b + sum; }

// Records the faults that attention passes over, in a launch of its own. So the host can raise an
// error without waiting for the attention.
template <int THREADS, class Table>
RA_DEVICE void check(const Table& table, i64 batch, i32 window) {
  const i64 columns = greater(table.columns, 1);
  for_each<THREADS>(batch * columns, [&](i64 item) {
    const i32 first = item % columns * table.page_size;
    const i32 length = table.checked_length(item / columns, 0);
    if (first >= length || first + table.page_size <= before_window(length, window)) return;
    const Place place{table.numbers[item], 0};
    if (!table.holds(place)) table.record(0, place.page);
  });
}

// A stretch leaves, for each head, `dim` weighted sums, its greatest score and its sum of weights.
// The grid is (sequence and run of GROUP heads, stretch). LANES threads share a token.
// Blocks do not stride: keeping every argument for a next round spills CDNA's scalar registers.
// `sinks` is null, or has a score for each head. If CAPS, a score s becomes cap * tanh(s / cap).
template <int THREADS, int LANES, int WIDTH, int PACKS, int GROUP, int UNROLL, bool CAPS, class T,
          class Table>
RA_DEVICE void attend(Wide<T>* partials, const T* q, const Cache<const T>& keys,
                      const Cache<const T>& values, const Table& table, const Wide<T>* sinks,
                      Wide<T> scale, Wide<T> cap, i32 window, i32 kv_heads, i32 group, i32 dim) {
  using Real = Wide<T>;
  static_assert(THREADS == 1 || THREADS == WAVE, "a block is one wave");
  constexpr int TEAMS = THREADS / LANES, STEP = TEAMS * UNROLL, HELD = PACKS * WIDTH;
  const int thread = THREADS == 1 ? 0 : threadIdx.x, team = thread / LANES;
  const auto column = [&](int pack) { return (pack * LANES + thread % LANES) * WIDTH; };
  const auto load = [&](const T* row, i64 stride, bool wanted) {
    Pack<Pack<T, WIDTH>, PACKS> packs = {};
    RA_UNROLL for (int pack = 0; pack < PACKS; ++pack)
      if (wanted && column(pack) < dim)
        packs[pack] = load_vector<WIDTH>(row + column(pack) * (WIDTH == 1 ? stride : 1));
    return packs;
  };

  const i32 item = blockIdx.x;
  const i32 runs = (group + GROUP - 1) / GROUP, first_member = item % runs * GROUP;
  const i32 kv_head = item / runs % kv_heads, sequence = item / runs / kv_heads;
  const i64 first_head = i64(item / runs) * group + first_member;
  const i32 members = lesser(GROUP, group - first_member);
  const i32 length = greater(table.length(sequence, 0), 0);
  const i32 unseen = before_window(length, window);
  const i32 span = ((length - unseen) / i32(gridDim.y) / STEP + 1) * STEP;
  const i32 begin = unseen + blockIdx.y * span, end = lesser(begin + span, length);

  Real query[GROUP][HELD], sums[GROUP][HELD] = {}, most[GROUP], total[GROUP] = {};
  RA_UNROLL for (int g = 0; g < GROUP; ++g) {
    const auto packs = load(q + (first_head + lesser(g, members - 1)) * dim, 1, true);
    RA_UNROLL for (int i = 0; i < HELD; ++i) query[g][i] = widen(packs[i / WIDTH][i % WIDTH]);
    most[g] = lowest<Real>();
    if (sinks && blockIdx.y == 0 && team == 0)
      most[g] = sinks[kv_head * group + first_member + lesser(g, members - 1)], total[g] = 1;
  }

  RA_NO_UNROLL for (i32 first = begin; first < end; first += STEP) {
    Place places[UNROLL];
    RA_UNROLL for (int u = 0; u < UNROLL; ++u)
      places[u] = table.find(sequence, lesser(first + u * TEAMS + team, end - 1));
    bool live[UNROLL];
    Pack<Pack<T, WIDTH>, PACKS> key[UNROLL], value[UNROLL];
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
      live[u] = first + u * TEAMS + team < end && table.holds(places[u]);
      key[u] = load(keys.row(places[u], kv_head), keys.stride, live[u]);
      value[u] = load(values.row(places[u], kv_head), values.stride, live[u]);
    }

    RA_UNROLL for (int g = 0; g < GROUP; ++g) {
      Real scores[UNROLL], greatest = most[g];
      RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
        Real dot = 0;
        RA_UNROLL for (int i = 0; i < HELD; ++i)
          dot = multiply_add(query[g][i], widen(key[u][i / WIDTH][i % WIDTH]), dot);
        RA_UNROLL for (int distance = 1; distance < LANES; distance *= 2)
          dot += from_sibling(dot, distance);
        dot = from_merged(dot, LANES) * scale;
        if constexpr (CAPS) dot = cap * tanh(dot / cap);
        scores[u] = live[u] ? dot : lowest<Real>();
        greatest = greater(greatest, scores[u]);
      }
      if (greatest > most[g]) {
        const Real factor = exp(most[g] - greatest);
        RA_UNROLL for (int i = 0; i < HELD; ++i) sums[g][i] *= factor;
        total[g] *= factor;
        most[g] = greatest;
      }
      RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
        const Real weight = exp(scores[u] - shift_for(greatest));
        total[g] += weight;
        RA_UNROLL for (int i = 0; i < HELD; ++i)
          sums[g][i] = multiply_add(weight, widen(value[u][i / WIDTH][i % WIDTH]), sums[g][i]);
      }
    }
  }

  RA_UNROLL for (int g = 0; g < GROUP; ++g) {
    Real greatest = most[g];
    RA_UNROLL for (int distance = LANES; distance < THREADS; distance *= 2)
      greatest = greater(greatest, shuffle_xor(greatest, distance));
    const Real factor = rebase(most[g], greatest);
    const auto over_teams = [&](Real own) {
      Real sum = own * factor;
      RA_UNROLL for (int distance = LANES; distance < THREADS; distance *= 2)
        sum += shuffle_xor(sum, distance);
      return sum;
    };
    if (g >= members) break;
    Real* const to = partials + ((first_head + g) * gridDim.y + blockIdx.y) * (dim + 2);
    RA_UNROLL for (int i = 0; i < HELD; ++i) {
      const Real sum = over_teams(sums[g][i]);
      if (team == 0 && column(i / WIDTH) < dim)
        to[column(i / WIDTH) + i % WIDTH] = sum;
    }
    const Real weights = over_teams(total[g]);
    if (thread == 0) {
      to[dim] = greatest;
      to[dim + 1] = weights;
    }
  }
}

// An empty sequence gives zeros.
template <int THREADS, class T>
RA_DEVICE void merge_stretches(T* out, const Wide<T>* partials, i64 size, i32 stretches, i32 dim) {
  using Real = Wide<T>;
  for_each<THREADS>(size, [&](i64 item) {
    const Real* const from = partials + item / dim * stretches * (dim + 2);
    Real most = lowest<Real>(), sum = 0, total = 0;
    for (int s = 0; s < stretches; ++s) most = greater(most, from[s * (dim + 2) + dim]);
    for (int s = 0; s < stretches; ++s) {
      const Real* const stretch = from + s * (dim + 2);
      const Real factor = rebase(stretch[dim], most);
      sum += stretch[item % dim] * factor;
      total += stretch[dim + 1] * factor;
    }
    out[item] = cast<T>(total == 0 ? Real(0) : sum / total);
  });
}

// k and v are dense (batch, tokens, heads, dim). The first launch only looks for faults, so that
// the second can leave the caches as they were if there is any.
template <int THREADS, class Item, class Table>
RA_DEVICE void append(const Cache<Item>& keys, const Cache<Item>& values, const Item* k,
                      const Item* v, const Table& table, bool writes, i64 batch, i64 tokens,
                      i32 heads, i32 dim) {
  if (!writes) {
    return for_each<THREADS>(batch * tokens, [&](i64 item) {
      const i32 length = table.checked_length(item / tokens, tokens);
      if (length < 0) return;
      const Place place = table.find(item / tokens, length + item % tokens);
      if (!table.holds(place)) table.record(0, place.page);
    });
  }
  if (table.faults[0]) return;
  for_each<THREADS>(batch * tokens * heads * dim, [&](i64 item) {
    const i64 token = item / dim / heads, sequence = token / tokens;
    const i32 head = item / dim % heads, column = item % dim;
    const Place place = table.find(sequence, table.lengths[sequence] + token % tokens);
    keys.row(place, head)[column * keys.stride] = k[item];
    values.row(place, head)[column * values.stride] = v[item];
  });
}
}  // namespace ra::paged
