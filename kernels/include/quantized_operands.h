// Decoder: a quantized weight's codes as the left operands of deep tiles.
//
// Codes become exact small numbers, and the scales multiply the float32 sums, so no weight is
// rounded, except that a table is rounded to T. An integer code goes into the mantissa of a
// constant, at one logic instruction for two codes. What that adds is taken away with the zero
// point: from each pair if CENTRED, else afterwards as a multiple of the sum of x. That sum costs a
// product with ones, but no arithmetic on pairs, which AMD chips lack for bfloat16.

#include "quantized.h"
#include "tile_deep.h"

#if RA_VENDOR_NVIDIA
#include "target/nvidia_pairs.h"
#else
#include "target/amd_pairs.h"
#endif

namespace ra {
template <class W, class T, bool CENTRED> class Decoder {
 public:
  using Tiles = Choose<W::SPARSE, SparseTile<Choose<W::SPARSE, T, f16>>, DeepTile<T>>;
  using Rows = typename DeepTile<T>::Rows;
  using Columns = typename DeepTile<T>::Left::Columns;
  // How many hands' shares of a row one lane decodes.
  static constexpr int SHARES = HANDS / Columns::HANDS;

 private:
  static constexpr bool F16 = is_same<T, f16>, SIGNED = W::NUMBER == Number::SIGNED;
  static constexpr bool INTEGERS = is_half<T> && (SIGNED || W::NUMBER == Number::UNSIGNED);
  static constexpr bool IN_MANTISSA = INTEGERS && (F16 || W::BITS < 8);
  // In float16 the code takes the top of the mantissa, so that less cancels afterwards.
  static constexpr int MANTISSA = F16 ? 10 : 7, LOWEST = F16 ? MANTISSA - W::BITS : 0;
  static constexpr int EXPONENT = MANTISSA - LOWEST;
  static constexpr u32 BOTH = 0x10001, CONSTANT = ((F16 ? 15 : 127) + EXPONENT) << MANTISSA;
  static constexpr f32 ADDED = IN_MANTISSA ? (1 << EXPONENT) + (SIGNED ? 128 : 0) : 0;
  static constexpr bool SUBTRACTS = IN_MANTISSA && (W::SPARSE || (CENTRED && SUBTRACTS_PAIRS<T>));

  Pack<u32, 4> low_bytes, high_bytes;

 public:
  static constexpr bool NEEDS_SUMS = W::HAS_OFFSETS || (!SUBTRACTS && (IN_MANTISSA || W::HAS_ZEROS));

  // What a lane loads of one band and chunk.
  struct Loaded {
    typename W::Share shares[Rows::COUNT][SHARES];
    typename W::Common common[Rows::COUNT];
  };

  // A span adds `scale` times its product, and `offset` times its sum of x.
  struct Factors {
    Pack<f32, Rows::COUNT> scale, offset;
    Pack<u32, Rows::COUNT> subtracted;
  };

  RA_DEVICE explicit Decoder(const W& weights) {
    if constexpr (W::NUMBER == Number::TABLE) {
      const auto entries = load_vector<16>(weights.table);
      low_bytes = high_bytes = {};
      RA_UNROLL for (int e = 0; e < 16; ++e) {
        const u32 bits = cast<T>(entries[e]).bits;
        low_bytes[e / 4] |= bits % 256 << e % 4 * 8, high_bytes[e / 4] |= bits / 256 << e % 4 * 8;
      }
    }
  }

  static RA_DEVICE W for_lane(const W& weights) {
    return weights.starting_at(Rows::hand(), Columns::hand());
  }

  // From `for_lane`'s weights, in which all of a lane's addresses differ by constants.
  static RA_DEVICE Loaded load(const W& own, u32 band, u32 chunk) {
    Loaded loaded;
    RA_UNROLL for (int i = 0; i < Rows::COUNT; ++i) {
      RA_UNROLL for (int s = 0; s < SHARES; ++s)
        loaded.shares[i][s] = own.load_share(band, i * Rows::HANDS, chunk, s * Columns::HANDS);
      loaded.common[i] = own.load_common(band, i * Rows::HANDS, chunk);
    }
    return loaded;
  }

  static RA_DEVICE Factors factors(const W& weights, const Loaded& loaded, int span) {
    constexpr f32 UNIT = W::INTEGER_PRODUCT ? 1.0f / 127 : W::NUMBER == Number::FLOAT8 ? 256 : 1;
    Factors found;
    RA_UNROLL for (int i = 0; i < Rows::COUNT; ++i) {
      const auto by = weights.affine(loaded.common[i], span);
      found.scale[i] = by.scale * UNIT;
      found.offset[i] = SUBTRACTS ? by.offset : ::fmaf(by.scale, -ADDED - by.zero, by.offset);
      if constexpr (SUBTRACTS) found.subtracted[i] = cast<T>(ADDED + by.zero).bits * BOTH;
    }
    return found;
  }

  // The chunk's columns [32 * piece, 32 * piece + 32).
  RA_DEVICE typename Tiles::Left operand(const Loaded& loaded, const Factors& by, int piece) const {
    constexpr int WORDS = OCTET * sizeof(T) / 4 / (W::SPARSE ? 2 : 1);
    Pack<u32, Rows::COUNT * SHARES * WORDS> words;
    RA_UNROLL for (int at = 0; at < Rows::COUNT * SHARES; ++at) {
      RA_UNROLL for (int w = 0; w < WORDS; ++w) {
        u32 word = word_of(loaded.shares[at / SHARES][at % SHARES], piece * WORDS + w);
        if constexpr (SUBTRACTS) word = subtract_pairs<T>(word, by.subtracted[at / SHARES]);
        words[at * WORDS + w] = word;
      }
    }
    if constexpr (W::SPARSE) {
      typename Tiles::Left left = {{words}};
      RA_UNROLL for (int i = 0; i < Rows::COUNT; ++i)
        left.positions[i] = loaded.common[i].positions[piece];
      return left;
    } else {
      return {words};
    }
  }

  // 16 bytes of a row of x, in the order that the operands have.
  static RA_DEVICE Pack<u32, 4> arranged(Pack<u32, 4> run) {
    if constexpr (W::SPARSE) return Tiles::arranged(run);
    if constexpr (is_same<T, i8>) {
      RA_UNROLL for (u32& word : run.at)
        word = (word & 0xff0000ff) | (word >> 8 & 0xff00) | (word << 8 & 0xff0000);
    }
    return run;
  }

 private:
  // The field of pair p in a plane, moved to bit `to` of each half, with other bits around it.
  template <int BITS, class Words> static RA_DEVICE u32 moved(const Words& words, int p, int to) {
    const u32 word = words[p * BITS / 16];
    const int from = bit_of_code<BITS>(2 * p);
    return from < to ? word << (to - from) : word >> (from - to);
  }

  // The share's pair p, or for int8 its word p.
  RA_DEVICE u32 word_of(const typename W::Share& share, int p) const {
    constexpr int LOW = W::LOW_BITS, HIGH = W::HIGH_BITS;
    if constexpr (is_same<T, i8>) {
      return share.low[p];
    } else if constexpr (W::NUMBER == Number::TABLE) {
      return look_up_pairs(share.low[p / 4], low_bytes, high_bytes)[p % 4];
    } else if constexpr (IN_MANTISSA) {
      u32 pair = (CONSTANT | (SIGNED ? 128 << LOWEST : 0)) * BOTH;
      pair = masked_xor(moved<LOW>(share.low, p, LOWEST), (((1 << LOW) - 1) << LOWEST) * BOTH, pair);
      if constexpr (HIGH > 0) {
        constexpr u32 MASK = (((1 << HIGH) - 1) << (LOWEST + LOW)) * BOTH;
        pair = masked_xor(moved<HIGH>(share.high, p, LOWEST + LOW), MASK, pair);
      }
      return pair;
    } else if constexpr (SIGNED && SUBTRACTS_PAIRS<T>) {
      // bfloat16 has 7 bits for a code. The sign makes 256 of the 128 that is taken away.
      const u32 codes = moved<8>(share.low, p, 0);
      return subtract_pairs<T>(masked_xor(codes, 0x7f * BOTH, CONSTANT * BOTH),
                               masked_xor(codes, 0x80 * BOTH, CONSTANT * BOTH));
    } else if constexpr (SIGNED) {
      return bf16_pair(i8(code_in<8>(share.low, 2 * p)), i8(code_in<8>(share.low, 2 * p + 1)));
    } else {
      // As float16, the bits of e4m3 stand for 1 / 256 of their value.
      const u32 signs = moved<8>(share.low, p, 8) & 0x8000 * BOTH;
      const u32 pair = masked_xor(moved<8>(share.low, p, 7), 0x3f80 * BOTH, signs);
      return F16 ? pair : bf16_pair(widen(f16{u16(pair)}), widen(f16{u16(pair >> 16)}));
    }
  }
};
}  // namespace ra
