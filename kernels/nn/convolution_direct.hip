// convolution with groups too narrow for tiles, such as a depthwise one.
// Work:  one thread for each element of the result, in the order of its memory; any strides.
// Sums:  float32 for halves, tap by tap in row-major order. Padding is skipped, never read.
// Limit: the cache, through which neighbouring threads share their taps.

#include "tile_scalar.h"
#include "windows.h"

namespace ra {
// The weights of one output channel.
template <class T, class Index> struct Filter {
  const T* first;
  Index channels, channel_stride, down_stride, across_stride;
};

template <class T, class Index>
RA_DEVICE T window_product(const T* image, const Taps<Index>& down, const Taps<Index>& across,
                           Index channel_stride, const Filter<T, Index>& filter) {
  SumOf<T> sum = 0;
  for_each_tap(down, across, [&](Index offset, Index i, Index j) {
    const T* weights = filter.first + (i * filter.down_stride + j * filter.across_stride);
    RA_NO_UNROLL for (Index c = 0; c < filter.channels; ++c)
      sum = add_product(sum, widen(image[offset + c * channel_stride]),
                        widen(weights[c * filter.channel_stride]));
  });
  return cast<T>(sum);
}
}  // namespace ra
