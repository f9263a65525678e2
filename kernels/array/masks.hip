// masks: visits the true elements of a mask, each with its rank among them in row-major order.
// The mask is contiguous and aligned to 16 bytes, and any byte but 0 is true.
// Work:  one launch counts each tile, the counts are scanned, and a second launch lists a tile's
//        true elements in shared memory and then deals them out to its threads in order.
// Limit: memory bandwidth. Adjacent threads get adjacent ranks, and data under false is not read.

#include "prefix.h"

namespace ra {
constexpr int MASK_TILE = 4096, MASK_PACK = 16, FEW_MASK_TILES = 128;
using MaskWords = Pack<u32, MASK_PACK / 4>;

// The 16 bytes from `first` on, as 0 beyond the mask's end.
template <class Index> RA_DEVICE MaskWords load_mask(const u8* mask, Index first, Index size) {
  if (first + MASK_PACK <= size)
    return load_vector<MASK_PACK / 4>(reinterpret_cast<const u32*>(mask + first));
  MaskWords words = splat<MASK_PACK / 4>(0u);
  RA_UNROLL for (int e = 0; e < MASK_PACK; ++e)
    if (first + e < size) words[e / 4] |= u32(mask[first + e]) << e % 4 * 8;
  keep_loads_in_branch();
  return words;
}

// 1 in each byte that is not 0. The sum carries a byte's low bits into its top one.
RA_DEVICE u32 true_bytes(u32 word) { return (((word & 0x7f7f7f7fu) + 0x7f7f7f7fu) | word) >> 7 & 0x01010101u; }

// The multiplication adds the four bytes of a word into its highest one.
RA_DEVICE int count_true(const MaskWords& words) {
  u32 sums = 0;
  RA_UNROLL for (int w = 0; w < MASK_PACK / 4; ++w) sums += true_bytes(words[w]);
  return sums * 0x01010101u >> 24;
}

// A wave counts a tile, which needs no barrier and keeps several loads in flight.
template <int THREADS, class Index> RA_DEVICE int count_tile(const u8* mask, Index size, Index tile) {
  constexpr int LANES = THREADS == 1 ? 1 : WAVE, STEPS = MASK_TILE / MASK_PACK / LANES;
  const Index first = tile * MASK_TILE + (THREADS == 1 ? 0 : threadIdx.x % LANES) * MASK_PACK;
  int count = 0;
  if ((tile + 1) * MASK_TILE <= size) {
    const u32* words = reinterpret_cast<const u32*>(mask + first);
    RA_UNROLL for (int step = 0; step < STEPS; ++step)
      count += count_true(load_vector<MASK_PACK / 4>(words + step * LANES * (MASK_PACK / 4)));
  } else {
    RA_NO_UNROLL for (Index at = first; at < size; at += LANES * MASK_PACK)
      count += count_true(load_mask(mask, at, size));
  }
  return reduce_threads<THREADS>(count, 1, LANES, [](int a, int b) { return a + b; });
}

template <int THREADS, class Index>
RA_DEVICE void count_mask_tiles(i64* counts, const u8* mask, Index size, Index tiles) {
  constexpr int LANES = THREADS == 1 ? 1 : WAVE;
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item((tiles - 1) / (THREADS / LANES) + 1, [&](Index group) {
    const Index tile = group * (THREADS / LANES) + thread / LANES;
    const int count = count_tile<THREADS>(mask, size, tile);
    if (thread % LANES == 0 && tile < tiles) counts[tile] = count;
  });
}

// For at most FEW_MASK_TILES, one block both counts and scans.
template <int THREADS>
RA_DEVICE void count_short_mask(i64* ends, const u8* mask, int size, int tiles) {
  constexpr int LANES = THREADS == 1 ? 1 : WAVE;
  __shared__ int shared_counts[FEW_MASK_TILES];
  int* const counts = shared_counts;
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  RA_NO_UNROLL for (int first = 0; first < tiles; first += THREADS / LANES) {
    const int tile = first + thread / LANES, count = count_tile<THREADS>(mask, size, tile);
    if (thread % LANES == 0 && tile < tiles) counts[tile] = count;
  }
  if constexpr (THREADS > 1) __syncthreads();
  RA_NO_UNROLL for (int tile = thread; tile < tiles; tile += THREADS) {
    int end = 0;
    for (int earlier = 0; earlier <= tile; ++earlier) end += counts[earlier];
    ends[tile] = end;
  }
}

// Lists the places of a tile's true elements, and gives their number.
template <int THREADS, class Index>
RA_DEVICE int list_true(u16* places, const u8* mask, Index first, Index size) {
  if constexpr (THREADS == 1) {
    const int length = lesser<Index>(MASK_TILE, size - first);
    int count = 0;
    for (int place = 0; place < length; ++place) {
      places[count] = place;
      count += mask[first + place] != 0;
    }
    return count;
  } else {
    static_assert(THREADS * MASK_PACK == MASK_TILE, "a thread takes one pack of the tile");
    const auto sum = [](int a, int b) { return a + b; };
    const int place = threadIdx.x * MASK_PACK;
    const MaskWords words = load_mask(mask, first + place, size);
    const auto lanes = prefix_of_lanes(count_true(words), 0, WAVE, sum);
    // Its barriers also keep this tile's list from overwriting the last one while that is read.
    const auto waves = prefix_of_waves<THREADS>(lanes.total, 0, THREADS / WAVE, sum);
    int rank = waves.before + lanes.before;
    RA_UNROLL for (int e = 0; e < MASK_PACK; ++e)
      if (true_bytes(words[e / 4]) >> e % 4 * 8 & 1) places[rank++] = place + e;
    __syncthreads();
    return waves.total;
  }
}

// Calls put(rank, flat, fetch(rank, flat)) for each true element. `ends` is the scanned counts.
// Fetching is apart from putting so that several loads are in flight.
template <int THREADS, class Index, class Fetch, class Put>
RA_DEVICE void for_each_true(const u8* mask, const i64* ends, Index size, Fetch fetch, Put put) {
  constexpr int UNROLL = THREADS == 1 ? 1 : 4;
  __shared__ u16 shared_places[MASK_TILE];
  u16* const places = shared_places;
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item((size - 1) / MASK_TILE + 1, [&](Index tile) {
    const Index first = tile * MASK_TILE, start = tile ? ends[tile - 1] : 0;
    // The lesser count keeps a mask that was written in between from overrunning the result.
    const int counted = ends[tile] - start;
    const int count = lesser(counted, list_true<THREADS>(places, mask, first, size));
    RA_NO_UNROLL for (int next = thread; next < count; next += THREADS * UNROLL) {
      Index flats[UNROLL];
      decltype(fetch(first, first)) fetched[UNROLL];
      RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
        const int rank = lesser(next + u * THREADS, count - 1);
        flats[u] = first + places[rank];
        fetched[u] = fetch(start + rank, flats[u]);
      }
      RA_UNROLL for (int u = 0; u < UNROLL; ++u)
        if (next + u * THREADS < count) put(start + next + u * THREADS, flats[u], fetched[u]);
    }
  });
}

// out[axis * pitch + rank] = the element's coordinate on that axis.
template <int THREADS, class Walk, class Index>
RA_DEVICE void list_coordinates(i64* out, const u8* mask, const i64* ends, i64 pitch,
                                Index size, const Walk& walk) {
  const auto fetch = [&](Index, Index flat) { return walk.coordinates(flat); };
  for_each_true<THREADS>(mask, ends, size, fetch, [&](Index rank, Index, const auto& coordinates) {
    RA_UNROLL for (int axis = 0; axis < Walk::AXES; ++axis) out[axis * pitch + rank] = coordinates[axis];
  });
}

// out = x[mask]
template <int THREADS, class Item, class Walk, class Index>
RA_DEVICE void select_masked(Item* out, const Item* x, const u8* mask, const i64* ends,
                             Index size, const Walk& walk) {
  const auto fetch = [&](Index, Index flat) { return x[walk(flat).x]; };
  for_each_true<THREADS>(mask, ends, size, fetch, [&](Index rank, Index, Item item) { out[rank] = item; });
}

// x[mask] = values
template <int THREADS, class Item, class Walk, class Index>
RA_DEVICE void place_masked(Item* x, const Item* values, const u8* mask, const i64* ends,
                            Index size, const Walk& walk) {
  const auto fetch = [&](Index rank, Index) { return values[rank]; };
  for_each_true<THREADS>(mask, ends, size, fetch, [&](Index, Index flat, Item item) { x[walk(flat).x] = item; });
}
}  // namespace ra
