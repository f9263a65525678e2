// join: copies many small arrays, each to its own region of one result, in one launch.
// Work:  blockIdx.y is the piece. Its description comes in the kernel's arguments, so nothing is
//        uploaded and nothing waits. A piece has up to three axes, with any strides on both sides.
//        Pieces of one layout at even distances share one description.
// Limit: memory bandwidth, where pieces are aligned and items are 16 bytes.

#if RA_VENDOR_AMD && !RA_HOST
#include "target/amd_arguments.h"
#endif

namespace ra {
// primitives/join_plan.py packs these fields, two to an argument. Offsets and strides count items.
struct JoinRegion {
  i32 offset, size, middle, inner;
  i32 from_strides[3], to_strides[3];
};

constexpr int REGION_WORDS = sizeof(JoinRegion) / 8;

template <class In> struct JoinPiece {
  const In* from;
  Pack<u64, REGION_WORDS> region;
};

#if RA_INDEXED_ARGUMENTS
// The arguments are the result, CAPACITY addresses, and then the regions.
template <class In, int CAPACITY>
RA_DEVICE JoinPiece<In> piece_in_arguments(u32 slot, u32 region) {
  JoinPiece<In> piece{pointer_argument_at<In>(1 + slot)};
  RA_UNROLL for (int word = 0; word < REGION_WORDS; ++word)
    piece.region[word] = argument_at(1 + CAPACITY + region * REGION_WORDS + word);
  return piece;
}
#endif

template <int THREADS, int UNROLL, class Out, class In>
RA_DEVICE void copy_piece(Out* out, const JoinPiece<In>& piece) {
  const auto region = bit_cast<JoinRegion>(piece.region);
  const i32 thread = THREADS == 1 ? 0 : threadIdx.x;
  for_each_block_item((region.size - 1) / (THREADS * UNROLL) + 1, [&](i32 group) {
    const i32 first = group * (THREADS * UNROLL) + thread;
    if (first >= region.size) return;
    In found[UNROLL];
    i32 places[UNROLL];
    RA_UNROLL for (int u = 0; u < UNROLL; ++u) {
      const u32 item = lesser(first + u * THREADS, region.size - 1);
      // Most pieces have one axis or two, and skip a division.
      const u32 row = item < u32(region.inner) ? 0 : item / region.inner;
      const i32 outer = row < u32(region.middle) ? 0 : row / region.middle;
      const i32 middle = row - outer * region.middle, inner = item - row * region.inner;
      const auto offset = [&](const i32 (&strides)[3]) {
        return outer * strides[0] + middle * strides[1] + inner * strides[2];
      };
      found[u] = piece.from[offset(region.from_strides)];
      places[u] = region.offset + offset(region.to_strides);
    }
    RA_UNROLL for (int u = 0; u < UNROLL; ++u)
      if (first + u * THREADS < region.size) out[places[u]] = cast<Out>(found[u]);
  });
}
}  // namespace ra
