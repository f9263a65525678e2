// sort_rows: stable sort and argsort of rows that fit one block, in one launch.
// Work:  rows of a few elements share a block, and each element counts those that precede it.
//        A longer row has a block to itself, which radix sorts its records in shared memory.
// Limit: instructions; memory is read and written once.
// `row_at(row)` gives a Row. `sorted` and `indices` are dense; the one that is not wanted is null.

#include "records.h"
#include "target/scheduling.h"

namespace ra {
template <int THREADS, int TILE, class Item, class RowAt>
RA_DEVICE void sort_tiny_rows(Item* sorted, i64* indices, RowAt row_at, Order<Item> order, i64 rows,
                              int length, u32 length_magic, u32 length_shift, i64 groups) {
  // Given narrower keys, AMD's compiler reads them in unaligned vectors, and spills.
  __shared__ Choose<sizeof(Item) < 4, u32, typename Order<Item>::Key> keys[TILE];
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  const int group_rows = quotient(TILE, length_magic, length_shift);
  for_each_block_item(groups, [&](i64 group) {
    const i64 first_row = group * group_rows;
    const int count = lesser<i64>(group_rows, rows - first_row) * length;
    constexpr int ITEMS = TILE / THREADS;
    Item items[ITEMS];
    RA_UNROLL for (int e = 0; e < ITEMS; ++e) {
      const int place = lesser(thread + e * THREADS, count - 1);
      const int row = quotient(place, length_magic, length_shift);
      items[e] = row_at(first_row + row)[place - row * length];
    }
    RA_UNROLL for (int e = 0; e < ITEMS; ++e) keys[thread + e * THREADS] = order.key(items[e]);
    sync_block<THREADS>();
    RA_UNROLL for (int e = 0; e < ITEMS; ++e) {
      const int place = thread + e * THREADS;
      if (place >= count) break;
      const int start = quotient(place, length_magic, length_shift) * length;
      const auto own = keys[place];
      int rank = start;
      RA_UNROLL_LITTLE for (int other = start; other < start + length; ++other)
        rank += (keys[other] < own) | ((keys[other] == own) & (other < place));
      if (sorted) sorted[first_row * length + rank] = items[e];
      else indices[first_row * length + rank] = place - start;
    }
    sync_block<THREADS>();
  });
}

template <int THREADS, int ITEMS, class Item, class RowAt>
RA_DEVICE void sort_short_rows(Item* sorted, i64* indices, RowAt row_at, Order<Item> order,
                               i64 rows, int length) {
  using Tile = RadixTile<u64, THREADS, ITEMS>;
  constexpr int INDEX_BITS = 16, WORD_BITS = 64 - INDEX_BITS, KEY_BITS = 8 * sizeof(Item);
  __shared__ Tile tile;
  const i64 row_number = block_number();
  if (row_number >= rows) return;
  const Row<Item> row = row_at(row_number);
  const int rounds = (length + THREADS - 1) / THREADS, held = THREADS == 1 ? length : ITEMS;
  const auto element = [&](u64 record) { return row[lesser<int>(u16(record), length - 1)]; };

  u64 records[ITEMS];
  RA_UNROLL for (int e = 0; e < held; ++e) records[e] = Tile::place(e, rounds);
  RA_NO_UNROLL for (int first_bit = 0; first_bit < KEY_BITS; first_bit += WORD_BITS) {
    RA_UNROLL for (int e = 0; e < held; ++e) {
      const int index = u16(records[e]);
      const u64 record = make_record(order, element(records[e]), first_bit, index, INDEX_BITS);
      // Padding has the last digits, so it stays past the row's end.
      records[e] = record | (index < length ? 0 : RecordDigit::padding());
    }
    const int end = INDEX_BITS + lesser(WORD_BITS, KEY_BITS - first_bit);
    RA_NO_UNROLL for (int shift = INDEX_BITS; shift < end; shift += DIGIT_BITS) {
      tile.sort(records, rounds, RecordDigit{shift}, [](int, u32) {});
      RA_UNROLL for (int e = 0; e < held; ++e)
        if (e < rounds) records[e] = tile.sorted[Tile::place(e, rounds)];
    }
  }

  const i64 first = row_number * length + Tile::place(0, rounds);
  const int left = lesser(length - Tile::place(0, rounds), rounds * Tile::LANES);
  if (sorted) {
    Item items[ITEMS];
    RA_UNROLL for (int e = 0; e < held; ++e) items[e] = element(records[e]);
    RA_UNROLL for (int e = 0; e < held; ++e)
      if (e * Tile::LANES < left) sorted[first + e * Tile::LANES] = items[e];
  } else {
    RA_UNROLL for (int e = 0; e < held; ++e)
      if (e * Tile::LANES < left) indices[first + e * Tile::LANES] = u16(records[e]);
  }
}
}  // namespace ra
