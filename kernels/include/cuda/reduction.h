// The loop of a ReductionKernel. rocarray/raw/reduction.py says how the work is cut.

namespace ra::cuda {
struct Cut {
  // Each result has `length` elements, and each block along y takes `share` of them.
  i64 results, length, share;
  // The threads of one result, a power of two; and whether they are neighbours in the block.
  i64 depth, along;
};

// With one block along y, calls finish(result, state). Otherwise leaves each block's in `states`.
// Unless NEUTRAL, `identity` is merged with no element, and every block must have one.
template <int THREADS, bool NEUTRAL, class State, class Select, class Element, class Merge, class Finish>
RA_DEVICE void reduce(const Cut& cut, State* states, const State identity, Select select,
                      Element element, Merge merge, Finish finish) {
  static_assert(THREADS * sizeof(State) <= 48 * 1024, "reduce_type can have at most 192 bytes");
  const int depth = THREADS == 1 ? 1 : cut.depth, width = THREADS / depth, thread = threadIdx.x;
  const int row = cut.along ? thread % depth : thread / width;
  const int column = cut.along ? thread / depth : thread % width;
  const i64 first = blockIdx.y * cut.share, last = lesser(cut.length, first + cut.share);
  for (i64 base = i64(blockIdx.x) * width; base < cut.results; base += i64(gridDim.x) * width) {
    const i64 result = base + column;
    State state = identity;
    if (result < cut.results) {
      select(result);
      i64 at = first + row;
      if (!NEUTRAL && at < last) state = element(result, at), at += depth;
      // Eight loads are under way at once.
      const auto pair = [&](int step) {
        return merge(element(result, at + step * depth), element(result, at + (step + 1) * depth));
      };
      RA_NO_UNROLL for (; at + 7 * depth < last; at += 8 * depth)
        state = merge(state, merge(merge(pair(0), pair(2)), merge(pair(4), pair(6))));
      RA_NO_UNROLL for (; at + depth < last; at += 2 * depth) state = merge(state, pair(0));
      if (at < last) state = merge(state, element(result, at));
    }
    if constexpr (THREADS > 1) {
      // Bytes, because a State may have a constructor.
      __shared__ __align__(16) char bytes[THREADS * sizeof(State)];
      State* const posted = reinterpret_cast<State*>(bytes);
      for (int distance = depth / 2; distance; distance /= 2) {
        if (row >= distance && row < 2 * distance) posted[thread] = state;
        __syncthreads();
        if (row < distance && (NEUTRAL || first + row + distance < last))
          state = merge(state, posted[thread + distance * (cut.along ? 1 : width)]);
      }
      __syncthreads();
    }
    if (row != 0 || result >= cut.results) continue;
    if (gridDim.y == 1) finish(result, state);
    else states[result * gridDim.y + blockIdx.y] = state;
  }
}
}  // namespace ra::cuda
