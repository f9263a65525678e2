// interpolation: each result is a weighted sum of a few neighbours along each axis, or the transpose.
// Work:  one thread for each element of the result, in the order of its memory; any strides.
//        The transpose gathers from the outputs that read a pixel, so nothing is atomic.
// Sums:  float32 for halves, the last axis first, rounded once.
// Limit: the cache, through which neighbouring threads share their taps.

namespace ra {
enum class Blend { NEAREST, LINEAR, CUBIC, AREA };

// One axis, where output i lies at (i + shift) * scale, and input j at j + shift.
// `stride` is that of the array which is read.
template <Blend BLEND, class Real, class Index> struct ResizedAxis {
  Index inputs, outputs, stride;
  Real scale, shift;

  // The pixels of one output. Those past an edge stand for the edge.
  struct Span { Index first, count; Real fraction; };

  RA_DEVICE Span span_of(Index i) const {
    if constexpr (BLEND == Blend::AREA) {
      const Index first = i * inputs / outputs;
      return {first, ((i + 1) * inputs + (outputs - 1)) / outputs - first, 0};
    } else if constexpr (BLEND == Blend::NEAREST) {
      return {Index((Real(i) + shift) * scale), 1, 0};
    } else {
      Real place = (Real(i) + shift) * scale - shift;
      if (BLEND == Blend::LINEAR) place = greater(place, Real(0));
      const Index whole = Index(place) - (place < 0);
      if constexpr (BLEND == Blend::LINEAR) return {whole, 2, place - Real(whole)};
      else return {whole - 1, 4, place - Real(whole)};
    }
  }

  RA_DEVICE Index pixel(const Span& span, Index tap) const {
    return greater<Index>(0, lesser(span.first + tap, inputs - 1));
  }

  template <class Sum> static RA_DEVICE Sum weight(const Span& span, Index tap) {
    const Sum t = Sum(span.fraction);
    if constexpr (BLEND == Blend::NEAREST) return 1;
    if constexpr (BLEND == Blend::AREA) return 1 / Sum(span.count);
    if constexpr (BLEND == Blend::LINEAR) return tap ? t : 1 - t;
    // Keys' cubic, with PyTorch's and OpenCV's constant.
    const Sum a = Sum(-0.75), d = tap < 2 ? t + Sum(1 - tap) : Sum(tap - 1) - t;
    if (tap == 1 || tap == 2) return ((a + 2) * d - (a + 3)) * d * d + 1;
    return ((a * d - 5 * a) * d + 8 * a) * d - 4 * a;
  }

  // Of an output's span, given read(offset of an input).
  template <class Read> RA_DEVICE auto resize(const Span& span, Read read) const {
    using Sum = decltype(read(stride));
    if constexpr (BLEND == Blend::NEAREST) {
      return read(pixel(span, 0) * stride);
    } else {
      Sum sum = 0;
      for (Index tap = 0; tap < span.count; ++tap)
        sum += weight<Sum>(span, tap) * read(pixel(span, tap) * stride);
      return sum;
    }
  }

  // The outputs from `first` up to `stop`, whose spans hold one input.
  struct Readers { Index input, first, stop; };

  RA_DEVICE Readers readers_of(Index j) const {
    if constexpr (BLEND == Blend::AREA)
      return {j, j * outputs / inputs, ((j + 1) * outputs + (inputs - 1)) / inputs};
    return {j, first_to_reach(j, span_of(0).count - 1), first_to_reach(j + 1, 0)};
  }

  // The first output whose `tap` is at input j or beyond.
  RA_DEVICE Index first_to_reach(Index j, Index tap) const {
    if (j == 0 || j == inputs) return j ? outputs : 0;
    const Real place = Real(j - tap + (BLEND == Blend::CUBIC));
    const Real guess = (place + (BLEND == Blend::NEAREST ? 0 : shift)) / scale - shift;
    Index i = scale > 0 && guess < Real(outputs) ? Index(greater(Real(0), guess)) : outputs;
    // Spans only move on, so stepping mends what was rounded.
    RA_NO_UNROLL for (Index step = 1; step; i += step)
      step = ((i < outputs) & (span_of(i).first + tap < j)) -
             ((i > 0) & (span_of(i - 1).first + tap >= j));
    return i;
  }

  // An input's gradient, given read(offset of an output).
  template <class Read> RA_DEVICE auto transpose(const Readers& readers, Read read) const {
    using Sum = decltype(read(stride));
    Sum sum = 0;
    RA_NO_UNROLL for (Index i = readers.first; i < readers.stop; ++i) {
      const Span span = span_of(i);
      Sum share = 0;
      if constexpr (BLEND == Blend::NEAREST || BLEND == Blend::AREA) {
        share = weight<Sum>(span, 0);
      } else {
        for (Index tap = 0; tap < span.count; ++tap)
          share += pixel(span, tap) == readers.input ? weight<Sum>(span, tap) : Sum(0);
      }
      sum += share * read(i * stride);
    }
    return sum;
  }
};
}  // namespace ra
