// cooperative_groups.h within one block: the block, its tiles of up to 32 threads, and `reduce`.

namespace cooperative_groups {
struct thread_block {
  static RA_DEVICE void sync() { __syncthreads(); }
  static RA_DEVICE unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
  static RA_DEVICE unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  static RA_DEVICE unsigned num_threads() { return size(); }
  static RA_DEVICE dim3 group_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
  static RA_DEVICE dim3 thread_index() { return {threadIdx.x, threadIdx.y, threadIdx.z}; }
  static RA_DEVICE dim3 group_dim() { return {blockDim.x, blockDim.y, blockDim.z}; }
};

template <unsigned SIZE, class Parent = void> struct thread_block_tile {
  static_assert(SIZE <= 32 && (SIZE & (SIZE - 1)) == 0, "a tile is a power of two up to 32 threads");
  unsigned parent_rank, parent_size;

  template <class Other> RA_DEVICE operator thread_block_tile<SIZE, Other>() const { return {parent_rank, parent_size}; }
  static constexpr unsigned size() { return SIZE; }
  static constexpr unsigned num_threads() { return SIZE; }
  RA_DEVICE unsigned thread_rank() const { return parent_rank % SIZE; }
  RA_DEVICE unsigned meta_group_rank() const { return parent_rank / SIZE; }
  RA_DEVICE unsigned meta_group_size() const { return (parent_size + SIZE - 1) / SIZE; }

  RA_DEVICE void sync() const { __syncwarp(mask()); }
  RA_DEVICE unsigned ballot(int vote) const { return __ballot_sync(mask(), vote) >> first(); }
  RA_DEVICE int any(int vote) const { return __any_sync(mask(), vote); }
  RA_DEVICE int all(int vote) const { return __all_sync(mask(), vote); }
#define RA_TILE_SHUFFLE(name) \
  template <class T> RA_DEVICE T name(T value, int lane) const { return __##name##_sync(mask(), value, lane, SIZE); }
  RA_TILE_SHUFFLE(shfl) RA_TILE_SHUFFLE(shfl_up) RA_TILE_SHUFFLE(shfl_down) RA_TILE_SHUFFLE(shfl_xor)

  static RA_DEVICE unsigned first() { return ra::cuda::Warp<32>::lane() & -SIZE; }
  enum Mask : unsigned {};
  static RA_DEVICE Mask mask() { return Mask(~0u >> (32 - SIZE) << first()); }
};

RA_DEVICE thread_block this_thread_block() { return {}; }
template <class Group> RA_DEVICE void sync(const Group& group) { group.sync(); }

template <unsigned SIZE, class Group> RA_DEVICE thread_block_tile<SIZE> tiled_partition(const Group& parent) {
  return {parent.thread_rank(), parent.size()};
}

#define RA_MERGE(name, merged) template <class T> struct name { RA_DEVICE T operator()(T a, T b) const { return merged; } };
RA_MERGE(plus, a + b) RA_MERGE(less, b < a ? b : a) RA_MERGE(greater, a < b ? b : a)
RA_MERGE(bit_and, a & b) RA_MERGE(bit_or, a | b) RA_MERGE(bit_xor, a ^ b)

template <class Tile, class T, class Merge> RA_DEVICE T reduce(const Tile& tile, T value, Merge merge) {
  RA_UNROLL for (int bit = Tile::size() / 2; bit; bit /= 2) value = merge(value, tile.shfl_xor(value, bit));
  return value;
}
}  // namespace cooperative_groups
