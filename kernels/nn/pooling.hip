// pooling: the largest or the mean of each window of an image.
// Work:  one thread for each element of the result, in the order of its memory; any strides.
// Sums:  float32 for halves, tap by tap in row-major order. Padding is skipped, never read.
// Limit: the cache, through which neighbouring threads share their taps.

#include "tile_scalar.h"
#include "windows.h"

namespace ra {
// NaN if any tap is.
template <class T, class Index>
RA_DEVICE T window_max(const T* image, const Taps<Index>& down, const Taps<Index>& across) {
  auto most = lowest<decltype(widen(T{}))>();
  for_each_tap(down, across, [&](Index offset, Index, Index) {
    const auto value = widen(image[offset]);
    if (value > most || value != value) most = value;
  });
  return cast<T>(most);
}

template <class T, class Index>
RA_DEVICE T window_mean(const T* image, const Taps<Index>& down, const Taps<Index>& across,
                        bool counts_padding) {
  SumOf<T> sum = 0;
  Index count = 0;
  for_each_tap(down, across, [&](Index offset, Index, Index) {
    sum += widen(image[offset]);
    ++count;
  });
  return cast<T>(sum / SumOf<T>(counts_padding ? down.taps * across.taps : count));
}
}  // namespace ra
