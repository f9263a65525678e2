// paged_tiles: paged attention for halves, as attention.hip's loop over rows that lie in pages.
// Work:  a block is one wave. It takes a stretch of one sequence, with the query heads that share
//        its keys as the rows of one tile. attention.hip's join_spans merges the stretches.
// Limit: memory bandwidth. Most of a tile's rows are idle, yet it costs far fewer instructions than
//        widening each element would.

#include "../nn/attention/forward.hip"
#include "pages.h"

namespace ra::paged {
// One head of one sequence, in the role of attention's Matrix.
template <class T, class Table> struct Tokens {
  Cache<const T> cache;
  Table table;
  i32 sequence, head;
  int rows, columns;
  static constexpr bool IN_PAGES = true;

  // Null past the last token, and for a bad page.
  RA_DEVICE const T* at(int token) const {
    if (token >= rows) return nullptr;
    const Place place = table.find(sequence, token);
    return table.holds(place) ? cache.row(place, head) : nullptr;
  }

  struct From { const Tokens& tokens; int first; };
  friend RA_DEVICE From window(const Tokens& tokens, int row, int) { return {tokens, row}; }

  // As tile_staging.h's Stager. Each lane looks up one row, and tells the lanes that copy it.
  template <class P, int THREADS> class StagerOf {
    static_assert(THREADS == WAVE && P::ROWS <= WAVE, "a lane for each row");
    static constexpr int ACROSS = P::COLUMNS / P::CHUNK, DOWN = WAVE / ACROSS;
    static constexpr int PASSES = P::ROWS / DOWN;
    Pack<u32, 4> in_flight[PASSES];
    // Where stagers start early: the page and the slot of this lane's row in the next step.
    Pack<typename Table::Number, 1> page;
    i32 slot;

    static RA_DEVICE int row_of(int pass) { return lane_index() / ACROSS + pass * DOWN; }
    static RA_DEVICE int column() { return lane_index() % ACROSS * P::CHUNK; }

   public:
    // It comes a step before the rows are read, so that no load waits for another.
    RA_DEVICE void look_up(const From& from) {
      const Table& table = from.tokens.table;
      const i32 token = from.first + lane_index() % P::ROWS;
      const i32 column = quotient(token, table.magic, table.shift);
      const auto* const numbers = table.numbers + i64(from.tokens.sequence) * table.columns;
      load_or_zero(page, numbers + column, token < from.tokens.rows);
      slot = token - column * table.page_size;
    }

    RA_DEVICE void start(P& panel, const From& from, bool) {
      // Offsets, because a compiler loses sight of a shuffled pointer's address space.
      constexpr i64 MISSING = i64(u64(1) << 63);
      const T* const first = from.tokens.cache.first;
      i64 own_offset;
      if constexpr (STARTS_EARLY) {
        const Tokens& tokens = from.tokens;
        const bool exists = from.first + lane_index() % P::ROWS < tokens.rows;
        const bool found = exists & tokens.table.holds({i64(page[0]), slot});
        const i64 offset = tokens.cache.offset({found ? i64(page[0]) : 0, slot}, tokens.head);
        own_offset = found ? offset : MISSING;
        look_up({tokens, from.first + P::ROWS});
      } else {
        const T* const own = from.tokens.at(from.first + lane_index() % P::ROWS);
        own_offset = own ? own - first : MISSING;
      }
      RA_UNROLL for (int pass = 0; pass < PASSES; ++pass) {
        const i64 offset = shuffle(own_offset, row_of(pass));
        const bool inside = offset != MISSING && column() < from.tokens.columns;
        const T* const source = first + (inside ? offset + column() : 0);
#if RA_ASYNC_COPIES
        copy_async(panel.at(row_of(pass), column()), source, inside);
#else
        load_or_zero(in_flight[pass], reinterpret_cast<const u32*>(source), inside);
#endif
      }
    }

    RA_DEVICE void finish(P& panel) const {
#if !RA_ASYNC_COPIES
      RA_UNROLL for (int pass = 0; pass < PASSES; ++pass)
        store_vector(reinterpret_cast<u32*>(panel.at(row_of(pass), column())), in_flight[pass]);
#endif
    }
  };
};

// The grid is (sequence, head of keys and run of TILE heads; stretch). For each stretch, `parts`
// takes a float32 result for all `heads`, and after those come their references and totals.
template <class B, bool CAPS, class T, class Table>
RA_DEVICE void attend_tiles(f32* parts, const T* q, const Cache<const T>& keys,
                            const Cache<const T>& values, const Table& table, const f32* sinks,
                            f32 scale, f32 cap, i32 window, i32 kv_heads, i32 group, i32 dim,
                            i32 heads) {
  using namespace attention;
  const i32 item = blockIdx.x, runs = (group + TILE - 1) / TILE, member = item % runs * TILE;
  const i32 kv_head = item / runs % kv_heads, sequence = item / runs / kv_heads;
  const i32 head = item / runs * group + member, members = lesser(TILE, group - member);
  const i32 length = greater(table.length(sequence, 0), 0), stretches = gridDim.y;
  const i32 unseen = before_window(length, window);
  const i32 span = ((greater(length - unseen, 1) - 1) / stretches / B::STEP + 1) * B::STEP;
  const i32 row = blockIdx.y * heads + head;
  const auto tokens = [&](const Cache<const T>& cache) {
    return Tokens<T, Table>{cache, table, sequence, kv_head, length, dim};
  };
  f32* const references = parts + (stretches * heads * dim + row);
  attention::attend<B, f32, false, true>(
      {parts + row * dim, dim, members, dim}, references, references + stretches * heads,
      {q + head * dim, dim, members, dim}, tokens(keys), tokens(values),
      Sight<NoMask, i32, CAPS>{nullptr, 0, 0, members, length, -TILE, length, cap},
      {sinks && blockIdx.y == 0 ? sinks + (kv_head * group + member) : nullptr, 1}, scale, 0, 0,
      unseen + blockIdx.y * span, span);
}
}  // namespace ra::paged
