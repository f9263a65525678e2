// A window that slides over an image, for pooling and the direct convolution.

namespace ra {
// One window along one axis of the image: `taps` pixels, `step` apart from `first` on.
template <class Index> struct Taps {
  Index first, taps, step, extent, stride;
};

// Calls visit(offset in the image, tap down, tap across) for the taps that lie inside.
template <class Index, class Visit>
RA_DEVICE void for_each_tap(const Taps<Index>& down, const Taps<Index>& across, Visit visit) {
  RA_NO_UNROLL for (Index i = 0, y = down.first; i < down.taps; ++i, y += down.step) {
    if (y < 0 || y >= down.extent) continue;
    RA_NO_UNROLL for (Index j = 0, x = across.first; j < across.taps; ++j, x += across.step)
      if (x >= 0 && x < across.extent) visit(y * down.stride + x * across.stride, i, j);
  }
}
}  // namespace ra
