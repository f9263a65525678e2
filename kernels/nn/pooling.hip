// pooling: the largest or the mean of each window of an image, and their gradients.
// Work:  one thread for each element of the result, in the order of its memory; any strides.
//        A pixel's gradient is gathered from the windows that cover it, so nothing is atomic.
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

template <class Tap, class Index> RA_DEVICE Tap tap_number(Index i, Index j, Index row_length) {
  return Tap(i) * Tap(row_length) + Tap(j);
}

// The tap that gets the gradient. As in PyTorch, it is the last NaN, or else the first largest.
template <class Tap, class T, class Index>
RA_DEVICE Tap window_winner(const T* image, const Taps<Index>& down, const Taps<Index>& across) {
  auto most = lowest<decltype(widen(T{}))>();
  Tap winner = tap_number<Tap>(greater<Index>(-down.first, 0), greater<Index>(-across.first, 0),
                               across.taps);
  for_each_tap(down, across, [&](Index offset, Index i, Index j) {
    const auto value = widen(image[offset]);
    if (value > most || value != value) most = value, winner = tap_number<Tap>(i, j, across.taps);
  });
  return winner;
}

// The taps that a mean counts along one axis: those within `margin` of the image.
template <class Index> RA_DEVICE Index counted(Index first, Index taps, Index extent, Index margin) {
  return lesser(first + taps, extent + margin) - greater(first, -margin);
}

template <class T, class Index>
RA_DEVICE T window_mean(const T* image, const Taps<Index>& down, const Taps<Index>& across,
                        Index down_margin, Index across_margin) {
  using Sum = SumOf<T>;
  Sum sum = 0;
  for_each_tap(down, across, [&](Index offset, Index, Index) { sum += widen(image[offset]); });
  return cast<T>(sum / (Sum(counted(down.first, down.taps, down.extent, down_margin)) *
                        Sum(counted(across.first, across.taps, across.extent, across_margin))));
}

// The windows along one axis that cover `pixel`, of `extent`. The last is number `last`, if there
// are as many `windows`, and has the pixel as its tap `tap`. They are `stride` apart in memory.
template <class Index> struct Covers {
  Index pixel, extent, last, tap, taps, step, windows, stride;
};

// Calls visit(offset of the window, the pixel's tap down, and across).
template <class Index, class Visit>
RA_DEVICE void for_each_cover(const Covers<Index>& down, const Covers<Index>& across, Visit visit) {
  RA_NO_UNROLL for (Index y = down.last, i = down.tap; y >= 0 && i < down.taps; --y, i += down.step) {
    if (y >= down.windows) continue;
    Index x = across.last;
    RA_NO_UNROLL for (Index j = across.tap; x >= 0 && j < across.taps; --x, j += across.step)
      if (x < across.windows) visit(y * down.stride + x * across.stride, i, j);
  }
}

template <class T, class Tap, class Index>
RA_DEVICE T max_gradient(const T* grad, const Tap* winners, const Covers<Index>& down,
                         const Covers<Index>& across) {
  SumOf<T> sum = 0;
  for_each_cover(down, across, [&](Index offset, Index i, Index j) {
    // Both are loaded whatever the outcome, so that neither waits for the other.
    const SumOf<T> value = widen(grad[offset]);
    sum += winners[offset] == tap_number<Tap>(i, j, across.taps) ? value : SumOf<T>(0);
  });
  return cast<T>(sum);
}

template <class T, class Index>
RA_DEVICE T mean_gradient(const T* grad, const Covers<Index>& down, const Covers<Index>& across,
                          Index down_margin, Index across_margin) {
  using Sum = SumOf<T>;
  Sum sum = 0;
  for_each_cover(down, across, [&](Index offset, Index i, Index j) {
    sum += widen(grad[offset]) /
           (Sum(counted(down.pixel - i, down.taps, down.extent, down_margin)) *
            Sum(counted(across.pixel - j, across.taps, across.extent, across_margin)));
  });
  return cast<T>(sum);
}
}  // namespace ra
