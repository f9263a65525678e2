// convolution: out[pixel, o] = sum over (tap, c) of x[pixel + tap, c] * weight[o, tap, c]
// Work:  array/matmul.hip's, where a row of the left matrix is the patch under one pixel's window.
//        That matrix is never stored: its panels are gathered from x, with zeros for the padding.
//        Channels are last in memory, and on a GPU a group's are a multiple of 16 bytes.
// Sums:  float32 for halves, in an order that the shapes fix.
// Limit: arithmetic, so a thread finds its pixels once, and one tap for each panel.

#include "../array/matmul.hip"

namespace ra {
// A pixel's window corner or a tap's distance from it: in the image, and as an offset in x.
template <class Index> struct Spot { Index y, x, offset; };

// One group's channels of x.
template <class T, class Index> struct Image {
  const T* first;
  Index height, width, channels;

  RA_DEVICE bool inside(const Spot<Index>& pixel, const Spot<Index>& tap) const {
    using Unsigned = Choose<sizeof(Index) == 4, u32, u64>;
    return (Unsigned(pixel.y + tap.y) < Unsigned(height)) &
           (Unsigned(pixel.x + tap.x) < Unsigned(width));
  }

#if RA_SERIAL
  // Fills a panel with a patch in each row, and with zeros past `rows` and `columns`.
  template <class P, class TapOf>
  RA_DEVICE void copy_patches(P& panel, const Spot<Index>* pixels, int rows, TapOf tap_of,
                              int columns) const {
    // A run is the part of one tap's channels that falls in this panel.
    for (int column = 0, run; column < P::COLUMNS; column += run) {
      const bool exists = column < columns;
      const Spot<Index> tap = tap_of(exists ? column : 0);
      run = P::COLUMNS - column;
      if (exists) run = lesser<Index>(lesser(run, columns - column), channels - tap.offset % channels);
      for (int row = 0; row < P::ROWS; ++row) {
        T* __restrict__ to = panel.at(row, column);
        if (exists && row < rows && inside(pixels[row], tap)) {
          const T* source = first + (pixels[row].offset + tap.offset);
          for (int e = 0; e < run; ++e) to[e] = source[e];
        } else {
          for (int e = 0; e < run; ++e) to[e] = T{};
        }
      }
    }
  }
#endif
};

// The left matrix of one block, in the role of matmul.hip's `Factor`.
// `tap_of(k)` is the Spot of a column, counted from the block's first.
template <class T, class Index, class Block, class TapOf> struct Patches {
  using Element = T;
  template <int> static constexpr int WEAVE = 1;
  template <int LINES, int DEPTH, int> using PanelOf = Panel<T, LINES, DEPTH>;
  using Whole = Panel<T, Block::ROWS, Block::DEPTH>;
  // A thread stages one chunk of every DOWN-th row.
  static constexpr int ACROSS = Block::DEPTH / Whole::CHUNK, DOWN = Block::THREADS / ACROSS;
  static constexpr int PASSES = Block::ROWS / DOWN;
  static_assert(PASSES * DOWN == Block::ROWS, "the threads share a panel's rows evenly");

  Image<T, Index> image;
  TapOf tap_of;
  Spot<Index> pixels[PASSES];

  // Rows past the last repeat it: their sums are not stored, and so they need no test later.
  template <class PixelOf> RA_DEVICE void locate(int rows, PixelOf pixel_of) {
    const int first = RA_SERIAL ? 0 : threadIdx.x / ACROSS;
    RA_UNROLL for (int pass = 0; pass < PASSES; ++pass)
      pixels[pass] = pixel_of(lesser(first + pass * DOWN, rows - 1));
  }

  // The columns from k on, of which `depth` exist.
  struct Columns { const Patches& of; int k, depth; };
  RA_DEVICE Columns window(int, int k, int depth) const { return {*this, k, depth}; }

  template <class F, class P> static RA_DEVICE F fragment(const P& panel, int line, int k) {
    return load_fragment<F>(panel, line, k);
  }

#if RA_SERIAL
  struct Gatherer {
    RA_DEVICE void start(Whole& panel, const Columns& from, bool) const {
      const auto tap_of = [&](int column) { return from.of.tap_of(from.k + column); };
      from.of.image.copy_patches(panel, from.of.pixels, Block::ROWS, tap_of, from.depth);
    }
    RA_DEVICE void finish(Whole&) const {}
  };
#else
  // Each pass is a panel of its own to a Stager, and each thread shows it a different window.
  struct Gatherer {
    using Band = Panel<T, DOWN, Block::DEPTH>;
    static_assert(DOWN % 16 == 0, "a panel's order repeats every 16 rows");
    Stager<Band, Block::THREADS, true> stagers[PASSES];

    static RA_DEVICE Band& band(Whole& panel, int pass) {
      return reinterpret_cast<Band*>(&panel)[pass];
    }
    RA_DEVICE void start(Whole& panel, const Columns& from, bool is_free) {
      const Patches& patches = from.of;
      const int column = threadIdx.x % ACROSS * Whole::CHUNK;
      const Spot<Index> tap = patches.tap_of(from.k + column);
      RA_UNROLL for (int pass = 0; pass < PASSES; ++pass) {
        const Spot<Index>& pixel = patches.pixels[pass];
        const T* corner = patches.image.first + (pixel.offset + tap.offset - column);
        const int rows = patches.image.inside(pixel, tap) ? DOWN : 0;
        const Window<T, Index> window{corner, 0, 1, rows, from.depth};
        stagers[pass].start(band(panel, pass), window, is_free);
      }
    }
    RA_DEVICE void finish(Whole& panel) const {
      RA_UNROLL for (int pass = 0; pass < PASSES; ++pass) stagers[pass].finish(band(panel, pass));
    }
  };
#endif
  template <class, int> using StagerOf = Gatherer;
};
}  // namespace ra
