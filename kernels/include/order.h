// The order of sorting, searching and the set functions, as unsigned keys.
// Elements are handled as their bits, so that one kernel serves every dtype of a size.

namespace ra {
struct Key128 {
  u64 high, low;
  RA_DEVICE bool operator==(Key128 other) const { return high == other.high && low == other.low; }
  RA_DEVICE bool operator<(Key128 other) const {
    return high == other.high ? low < other.low : high < other.high;
  }
  RA_DEVICE u64 operator>>(int bits) const {
    return bits >= 64 ? high >> (bits - 64) : low >> bits | high << 1 << (63 - bits);
  }
};

// Equal numbers get equal keys, the two zeros included. Every NaN gets the last key, in either
// direction. primitives/order.py sets the fields from the dtype.
template <class Bits> struct Order {
  using Key = Bits;
  static constexpr Key LAST = Key(~u64(0));
  // A float's sign bit, and none for an integer.
  Bits sign;
  // The key of zero, and the largest magnitude that is a number.
  Bits zero, largest;
  // All ones to descend.
  Bits flip;

  RA_DEVICE bool is_nan(Bits x) const { return Bits(x & ~sign) > largest; }
  RA_DEVICE bool equal(Bits a, Bits b) const { return ((a == b) | !((a | b) & ~sign)) & !is_nan(a); }
  // An element with the last key.
  RA_DEVICE Bits last() const { return sign ? LAST : Bits(~flip - zero); }

  RA_DEVICE Key key(Bits x) const {
#if RA_SERIAL
    // The host's compiler would branch on the sign, and mispredict.
    const Bits negative = -Bits((x & sign) != 0);
    const Bits ascending = zero + (((x & ~sign) ^ negative) - negative);
#else
    const Bits ascending = x & sign ? Bits(-x) : Bits(zero + x);
#endif
    return is_nan(x) ? LAST : Key(ascending ^ flip);
  }
};

// All true bytes are one value.
template <> struct Order<b8> {
  using Key = u8;
  Order<u8> bytes;

  RA_DEVICE bool equal(b8 a, b8 b) const { return widen(a) == widen(b); }
  RA_DEVICE b8 last() const { return b8(u8(~bytes.flip)); }
  RA_DEVICE Key key(b8 x) const { return u8(-int(widen(x))) ^ bytes.flip; }
};

// NumPy's order: by real part and then imaginary; after those r + nan j, nan + r j, nan + nan j.
template <class Bits> struct Order<Complex<Bits>> {
  using Key = Choose<sizeof(Bits) == 4, u64, Key128>;
  Order<Bits> part;

  RA_DEVICE bool is_nan(Complex<Bits> z) const { return part.is_nan(z.re) || part.is_nan(z.im); }
  RA_DEVICE bool equal(Complex<Bits> a, Complex<Bits> b) const {
    return part.equal(a.re, b.re) & part.equal(a.im, b.im);
  }
  RA_DEVICE Complex<Bits> last() const { return {part.last(), part.last()}; }

  RA_DEVICE Key key(Complex<Bits> z) const {
    Bits high = part.key(z.re), low = part.key(z.im);
    // No number's key comes this near the last.
    if (part.is_nan(z.im) && !part.is_nan(z.re)) low = high, high = Order<Bits>::LAST - 1;
    if constexpr (sizeof(Bits) == 4) return u64(high) << 32 | low;
    else return {high, low};
  }
};
}  // namespace ra
