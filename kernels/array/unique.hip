// unique: the runs of equal elements in a sorted, dense array, for the unique_* functions.
// Work:  a wave takes a stretch of SPAN elements. `count_runs` counts those that start a run; given
//        the running sums of these counts, `write_runs` describes each run. Each NaN is a run.
// Limit: memory bandwidth. There is no barrier, and no wave waits for another.

#include "order.h"
#include "target/scheduling.h"
#include "wave.h"

namespace ra {
template <int THREADS, int SPAN, class Item> struct Stretch {
  static constexpr int LANES = THREADS == 1 ? 1 : WAVE, WAVES = THREADS / LANES;
  static constexpr int BATCH = THREADS == 1 ? 1 : sizeof(Item) <= 4 ? 16 : 64 / sizeof(Item);
  static_assert(SPAN % (BATCH * LANES) == 0, "a stretch is made of whole batches");

  static RA_DEVICE int lane() { return THREADS == 1 ? 0 : lane_index(); }

  static RA_DEVICE LaneMask vote(bool yes) {
    if constexpr (LANES == 1) return yes;
    else return ballot(yes);
  }

  // Calls body(stretch) in each wave.
  template <bool BACKWARDS, class Body> static RA_DEVICE void for_each(i64 length, Body body) {
    const i64 stretches = (length + SPAN - 1) / SPAN;
    for_each_block_item((stretches + WAVES - 1) / WAVES, [&](i64 block) {
      const i64 turn = block * WAVES + (THREADS == 1 ? 0 : wave_index());
      if (turn < stretches) body(BACKWARDS ? stretches - 1 - turn : turn);
    });
  }

  // Calls body(place, item, inside, starts) in every lane for each round of the stretch.
  template <class Body>
  static RA_DEVICE void walk(const Item* sorted, i64 length, Order<Item> order, i64 stretch, Body body) {
    const i64 end = lesser(length, (stretch + 1) * SPAN);
    i64 first = stretch * SPAN;
    if (BATCH > 1 && stretch > 0) {
      RA_NO_UNROLL for (; first + BATCH * LANES <= end; first += BATCH * LANES) {
        const Item* own = sorted + first + lane();
        Item items[BATCH], before[BATCH];
        RA_UNROLL for (int e = 0; e < BATCH; ++e) items[e] = own[e * LANES];
        RA_UNROLL for (int e = 0; e < BATCH; ++e) before[e] = own[e * LANES - 1];
        RA_UNROLL for (int e = 0; e < BATCH; ++e) {
          // Each comparison holds lane masks, which gfx908 would spill if it made all at once.
          if (e % 8 == 0) keep_order();
          body(first + lane() + e * LANES, items[e], true, !order.equal(items[e], before[e]));
        }
      }
    }
    RA_NO_UNROLL for (; first < end; first += LANES) {
      const bool inside = first + lane() < end;
      const i64 place = lesser(first + lane(), end - 1);
      const Item item = sorted[place], before = sorted[greater<i64>(place - 1, 0)];
      body(place, item, inside, inside & ((place == 0) | !order.equal(item, before)));
    }
  }
};

template <int THREADS, int SPAN, class Item>
RA_DEVICE void count_runs(i64* counts, const Item* sorted, i64 length, Order<Item> order) {
  using Wave = Stretch<THREADS, SPAN, Item>;
  // Going backwards leaves in the cache what `write_runs` reads first.
  Wave::template for_each<!RA_SERIAL>(length, [&](i64 stretch) {
    int count = 0;
    Wave::walk(sorted, length, order, stretch,
               [&](i64, Item, bool, bool starts) { count += count_lanes(Wave::vote(starts)); });
    if (Wave::lane() == 0) counts[stretch] = count;
  });
}

// What the set functions want to know besides the values. Those that are not wanted are null.
struct RunDetails {
  // Where each run starts, and then the array's length.
  i64* bounds;
  // Where each run's first element came from, and the run of each element before sorting.
  i64 *firsts, *inverse;
  // Where each sorted element came from. Only `firsts` and `inverse` need it.
  const i64* origins;
};

template <int THREADS, int SPAN, bool DETAILED, class Item>
RA_DEVICE void write_runs(Item* values, RunDetails details, const i64* sums, const Item* sorted,
                          i64 length, Order<Item> order) {
  using Wave = Stretch<THREADS, SPAN, Item>;
  const LaneMask below = (LaneMask(1) << Wave::lane()) - 1;
  Wave::template for_each<false>(length, [&](i64 stretch) {
    const i64 earlier = stretch ? sums[stretch - 1] : 0;
    int passed = 0;
    Wave::walk(sorted, length, order, stretch, [&](i64 place, Item item, bool inside, bool starts) {
      const LaneMask starting = Wave::vote(starts);
      const i64 run = earlier + (passed + count_lanes(starting & below));
      passed += count_lanes(starting);
      if (starts) values[run] = item;
      if (DETAILED && inside) {
        if (details.bounds && starts) details.bounds[run] = place;
        if (details.bounds && place == length - 1) details.bounds[run + starts] = length;
        if (details.firsts && starts) details.firsts[run] = details.origins[place];
        if (details.inverse) details.inverse[details.origins[place]] = run + starts - 1;
      }
    });
  });
}
}  // namespace ra
