// Decoder: a quantized weight's codes as the left operands of deep tiles.
//
// Codes become exact small numbers, and the scales multiply the float32 sums, so no weight is
// rounded, except that a table is rounded to T. An integer code goes into the mantissa of a
// constant, at one logic instruction for two codes. What that adds is taken away with the zero
// point: from each pair if CENTRED, else afterwards as a multiple of the sum of x. That sum costs a
// product with ones, but no arithmetic on pairs, which AMD chips lack for bfloat16.

#include "quantized.h"
#include "tile_deep.h"

namespace ra {
// The low and the high bytes of 16 entries, rounded to T.
template <class T> struct SplitTable {
  Pack<u32, 4> low = {}, high = {};

  RA_DEVICE explicit SplitTable(const f32* table) {
    const auto entries = load_vector<16>(table);
    RA_UNROLL for (int e = 0; e < 16; ++e) {
      const u32 bits = cast<T>(entries[e]).bits;
      low[e / 4] |= bits % 256 << e % 4 * 8, high[e / 4] |= bits / 256 << e % 4 * 8;
    }
  }
};

// Byte `which` of float4 e2m1's magnitudes as T, for the codes from `first` to `first` + 3.
template <class T> RA_DEVICE constexpr u32 float4_bytes(int which, int first) {
  constexpr u32 MANTISSA = is_same<T, f16> ? 10 : 7, HALF = (is_same<T, f16> ? 14 : 126) << MANTISSA;
  u32 bytes = 0;
  for (int code = first; code < first + 4; ++code) {
    const u32 bits = code < 2 ? code * HALF : HALF + (code << (MANTISSA - 1));
    bytes |= (bits >> 8 * which & 255) << code % 4 * 8;
  }
  return bytes;
}

// A target may define this, as a PairTable in shared memory with an order of its own.
template <class T> class SharedTable;

struct NoTable {
  RA_DEVICE explicit NoTable(const f32*) {}
};
}  // namespace ra

#if RA_VENDOR_NVIDIA
#include "target/nvidia_pairs.h"
#else
#include "target/amd_pairs.h"
#endif

namespace ra {
template <class W, class Dense, bool CENTRED, bool SHARED_TABLE> class Decoder {
  using T = typename Dense::Element;

 public:
  using Tiles = Choose<W::SPARSE, SparseTile<Dense>, Dense>;
  using Rows = typename Dense::Rows;
  using Columns = typename Dense::Left::Columns;
  // How many hands' shares of a row one lane decodes.
  static constexpr int SHARES = HANDS / Columns::HANDS;

 private:
  static constexpr bool F16 = is_same<T, f16>, SIGNED = W::NUMBER == Number::SIGNED;
  static constexpr bool INTEGERS = is_half<T> && (SIGNED || W::NUMBER == Number::UNSIGNED);
  static constexpr bool IN_MANTISSA = INTEGERS && (F16 || W::BITS < 8);
  static constexpr bool SUBTRACTS = IN_MANTISSA && (W::SPARSE || (CENTRED && SUBTRACTS_PAIRS<T>));
  // As float16, the bits of e4m3 stand for 1 / 256 of their value, and the smallest are subnormal.
  static constexpr bool RESCALES = F16 && W::NUMBER == Number::FLOAT8 && FLUSHES_SUBNORMALS;
  static constexpr f32 FLOAT8_UNIT = RESCALES ? 1 : 256;
  static constexpr int MANTISSA = F16 ? 10 : 7;
  static constexpr u32 BOTH = 0x10001;
  static constexpr int POSITION_WORDS = OCTETS / SparseTile<Dense>::TURNS;

  // The mantissa's bit at which the codes of pair p begin. In float16 they take its top, so that
  // less cancels afterwards, or if nothing does, the place that needs the fewest shifts.
  static RA_DEVICE constexpr int lowest(int p) {
    return !F16 ? 0 : !SUBTRACTS ? MANTISSA - W::BITS : W::BITS < 8 ? p % 2 * 4 : 0;
  }
  // The power of two in which that bit counts 1, and what a code gains there.
  static RA_DEVICE constexpr u32 constant(int p) {
    return ((F16 ? 15 : 127) + MANTISSA - lowest(p)) << MANTISSA;
  }
  static RA_DEVICE constexpr f32 added(int p) {
    return IN_MANTISSA ? (1 << (MANTISSA - lowest(p))) + (SIGNED ? 128 : 0) : 0;
  }

  using Table = Choose<SHARED_TABLE, SharedTable<T>, PairTable<T>>;
  const Choose<W::NUMBER == Number::TABLE, Table, NoTable> table;
  const u32* const book;

 public:
  static constexpr bool NEEDS_SUMS =
      W::HAS_OFFSETS || (!SUBTRACTS && (IN_MANTISSA || W::HAS_ZEROS));

  // What a lane loads of one band and chunk.
  struct Loaded {
    typename W::Share shares[Rows::COUNT][SHARES];
    typename W::Common common[Rows::COUNT];
    Pack<u32, POSITION_WORDS> positions[Rows::COUNT];
  };

  // A span adds `scale` times its product, and `offset` times its sum of x.
  struct Factors {
    Pack<f32, Rows::COUNT> scale, offset;
    // From even and from odd pairs.
    Pack<u32, Rows::COUNT> subtracted[2];
  };

  RA_DEVICE explicit Decoder(const W& weights) : table(weights.table), book(weights.book) {}

  static RA_DEVICE W for_lane(const W& weights) {
    W own = weights.starting_at(Rows::hand(), Columns::hand());
    if constexpr (W::SPARSE) own.positions += Tiles::own_turn() * POSITION_WORDS;
    [](auto&... parts) { ((parts = summed(parts)), ...); }(
        own.codes, own.high_codes, own.scales, own.offsets, own.zeros, own.subscales,
        own.suboffsets);
    return own;
  }

  // From `for_lane`'s weights, in which all of a lane's addresses differ by constants.
  static RA_DEVICE Loaded load(const W& own, u32 band, u32 chunk) {
    Loaded loaded;
    RA_UNROLL for (int i = 0; i < Rows::COUNT; ++i) {
      RA_UNROLL for (int s = 0; s < SHARES; ++s)
        loaded.shares[i][s] = own.load_share(band, i * Rows::HANDS, chunk, s * Columns::HANDS);
      loaded.common[i] = own.load_common(band, i * Rows::HANDS, chunk);
      loaded.positions[i] =
          own.template load_positions<POSITION_WORDS>(band, i * Rows::HANDS, chunk);
    }
    return loaded;
  }

  // Of span `span + later`. Only subscales can be `later`, within their word, and by lane.
  static RA_DEVICE Factors factors(const W& weights, const Loaded& loaded, int span, int later) {
    constexpr f32 UNIT =
        W::INTEGER_PRODUCT ? 1.0f / 127 : W::NUMBER == Number::FLOAT8 ? FLOAT8_UNIT : 1;
    Factors found;
    RA_UNROLL for (int i = 0; i < Rows::COUNT; ++i) {
      auto common = loaded.common[i];
      if constexpr (W::HAS_SUBSCALES) common.subscales.words[span / 4] >>= 8 * later;
      if constexpr (W::HAS_SUBOFFSETS) common.suboffsets.words[span / 4] >>= 8 * later;
      const auto by = weights.affine(common, span);
      found.scale[i] = by.scale * UNIT;
      const f32 step = IN_MANTISSA ? found.scale[i] : by.scale;
      found.offset[i] = SUBTRACTS ? by.offset : ::fmaf(step, -added(0) - by.zero, by.offset);
      if constexpr (SUBTRACTS) {
        RA_UNROLL for (int p = 0; p < 2; ++p)
          found.subtracted[p][i] = cast<T>(added(p) + by.zero).bits * BOTH;
      }
    }
    return found;
  }

  // The chunk's columns [32 * piece, 32 * piece + 32).
  RA_DEVICE typename Tiles::Left operand(const Loaded& loaded, const Factors& by, int piece) const {
    constexpr int WORDS = OCTET * sizeof(T) / 4 / (W::SPARSE ? 2 : 1);
    Pack<u32, Rows::COUNT * SHARES * WORDS> words;
    RA_UNROLL for (int at = 0; at < Rows::COUNT * SHARES; ++at) {
      const auto& share = loaded.shares[at / SHARES][at % SHARES];
      Pack<u32, WORDS> run;
      if constexpr (W::NUMBER == Number::TABLE) {
        run = table.look_up(W::nibbles(book, share, piece), 2 * piece + at);
      } else if constexpr (W::NUMBER == Number::FLOAT4) {
        run = float4_pairs<T>(share.low[piece]);
      } else {
        RA_UNROLL for (int w = 0; w < WORDS; ++w) run[w] = word_of(share, piece * WORDS + w);
      }
      RA_UNROLL for (int w = 0; w < WORDS; ++w) {
        if constexpr (SUBTRACTS)
          run[w] = subtract_pairs<T>(run[w], by.subtracted[w % 2][at / SHARES]);
        words[at * WORDS + w] = run[w];
      }
    }
    if constexpr (W::SPARSE) {
      typename Tiles::Left left = {{words}, {}, piece / POSITION_WORDS};
      RA_UNROLL for (int i = 0; i < Rows::COUNT; ++i)
        left.positions[i] = loaded.positions[i][piece % POSITION_WORDS];
      return left;
    } else {
      return {words};
    }
  }

  // Stores 16 bytes in a row of x, in the order that the left operands have.
  static RA_DEVICE void store_run(T* row, int column, Pack<u32, 4> run) {
    if constexpr (is_same<T, i8>) {
      RA_UNROLL for (u32& word : run.at)
        word = (word & 0xff0000ff) | (word >> 8 & 0xff00) | (word << 8 & 0xff0000);
    }
    if constexpr (SHARED_TABLE) run = Table::in_order(run);
    if constexpr (W::SPARSE) Tiles::store_run(row, column, run);
    else store_vector(reinterpret_cast<u32*>(row + column), run);
  }

 private:
  // The field of pair p in a plane, moved to bit `to` of each half, with other bits around it.
  template <int BITS, class Words> static RA_DEVICE u32 moved(const Words& words, int p, int to) {
    const u32 word = words[p * BITS / 16];
    const int from = bit_of_code<BITS>(2 * p);
    return from < to ? word << (to - from) : word >> (from - to);
  }

  // The share's pair p, or for int8 its word p.
  static RA_DEVICE u32 word_of(const typename W::Share& share, int p) {
    constexpr int LOW = W::LOW_BITS, HIGH = W::HIGH_BITS;
    if constexpr (is_same<T, i8>) {
      return share.low[p];
    } else if constexpr (IN_MANTISSA) {
      const int at = lowest(p);
      u32 pair = (constant(p) | (SIGNED ? 128 << at : 0)) * BOTH;
      pair = masked_xor(moved<LOW>(share.low, p, at), (((1 << LOW) - 1) << at) * BOTH, pair);
      if constexpr (HIGH > 0) {
        const u32 mask = (((1 << HIGH) - 1) << (at + LOW)) * BOTH;
        pair = masked_xor(moved<HIGH>(share.high, p, at + LOW), mask, pair);
      }
      return pair;
    } else if constexpr (SIGNED && SUBTRACTS_PAIRS<T>) {
      // bfloat16 has 7 bits for a code. The sign makes 256 of the 128 that is taken away.
      const u32 codes = moved<8>(share.low, p, 0);
      return subtract_pairs<T>(masked_xor(codes, 0x7f * BOTH, constant(p) * BOTH),
                               masked_xor(codes, 0x80 * BOTH, constant(p) * BOTH));
    } else if constexpr (SIGNED) {
      return bf16_pair(i8(code_in<8>(share.low, 2 * p)), i8(code_in<8>(share.low, 2 * p + 1)));
    } else {
      const u32 signs = moved<8>(share.low, p, 8) & 0x8000 * BOTH;
      const u32 pair = masked_xor(moved<8>(share.low, p, 7), 0x3f80 * BOTH, signs);
      if constexpr (RESCALES) return scale_pair<T>(pair, 256);
      return F16 ? pair : bf16_pair(widen(f16{u16(pair)}), widen(f16{u16(pair >> 16)}));
    }
  }
};
}  // namespace ra
