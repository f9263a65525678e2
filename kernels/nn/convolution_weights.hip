// convolution_weights: out[o, tap, c] = sum over pixels of grad[pixel, o] * x[pixel + tap, c]
// Work:  array/matmul.hip's, with the pixels as k. The right matrix is convolution.hip's patches,
//        again never stored. On a GPU a group's channels, in and out, are multiples of 16 bytes.
// Sums:  float32 for halves. The pixels are split among blocks, in an order that the shapes fix.
// Limit: arithmetic, so a thread finds its tap once, and a few pixels for each panel.

#include "../nn/convolution.hip"

namespace ra {
// The right matrix of one block, whose panels have a patch in each row. `tap_of(column)` and
// `pixel_of(k)` count from the block's first.
template <class T, class Index, class Block, class TapOf, class PixelOf>
struct StackedPatches : Factor<T, Index, true, true> {
  Image<T, Index> image;
  TapOf tap_of;
  PixelOf pixel_of;

  // The pixels from k on, of which `depth` exist.
  struct Rows { const StackedPatches& of; int columns, k, depth; };
  RA_DEVICE Rows window(int columns, int k, int depth) const { return {*this, columns, k, depth}; }

#if RA_SERIAL
  template <class P, int> struct StagerOf {
    RA_DEVICE void start(P& panel, const Rows& from, bool) const {
      Spot<Index> pixels[P::ROWS];
      for (int row = 0; row < P::ROWS; ++row) pixels[row] = from.of.pixel_of(from.k + row);
      from.of.image.copy_patches(panel, pixels, from.depth, from.of.tap_of, from.columns);
    }
    RA_DEVICE void finish(P&) const {}
  };
#else
  // Each pass is a panel of its own to a Stager, and each thread shows it a different window.
  template <class P, int THREADS> struct StagerOf {
    static constexpr int ACROSS = P::COLUMNS / P::CHUNK, DOWN = THREADS / ACROSS;
    static constexpr int PASSES = P::ROWS / DOWN;
    static_assert(PASSES * DOWN == P::ROWS, "the threads share a panel's rows evenly");

    struct Band {
      using Element = T;
      static constexpr int ROWS = DOWN, COLUMNS = P::COLUMNS, CHUNK = P::CHUNK;
      P& whole;
      int top;
      RA_DEVICE T* at(int row, int column) const { return whole.at(top + row, column); }
    };
    Stager<const Band, THREADS, true> stagers[PASSES];

    RA_DEVICE void start(P& panel, const Rows& from, bool is_free) {
      const Image<T, Index>& image = from.of.image;
      const int column = threadIdx.x % ACROSS * P::CHUNK;
      const Spot<Index> tap = from.of.tap_of(column);
      RA_UNROLL for (int pass = 0; pass < PASSES; ++pass) {
        const int row = threadIdx.x / ACROSS + pass * DOWN;
        const Spot<Index> pixel = from.of.pixel_of(from.k + row);
        const T* corner = image.first + (pixel.offset + tap.offset - column);
        const int rows = (row < from.depth) & image.inside(pixel, tap) ? DOWN : 0;
        const Window<T, Index> window{corner, 0, 1, rows, from.columns};
        stagers[pass].start(Band{panel, pass * DOWN}, window, is_free);
      }
    }
    RA_DEVICE void finish(P& panel) const {
      RA_UNROLL for (int pass = 0; pass < PASSES; ++pass)
        stagers[pass].finish(Band{panel, pass * DOWN});
    }
  };
#endif
};
}  // namespace ra
