// What lies beyond the ends of an axis. primitives/edges.py makes the fields from a boundary mode.

namespace ra {
template <class Index> struct Edge {
  Index extent, low, high, sign;

  RA_DEVICE bool holds(Index place) const { return Wrapping<Index>(place) < Wrapping<Index>(extent); }
  // One reflection, wrap or clamp. It gives -1 where the constant lies.
  RA_DEVICE Index fold(Index place) const {
    return holds(place) ? place : (place < 0 ? low : high) + sign * place;
  }
};

// Division by an extent, with the `magic` and `shift` of `quotient` where indices have 32 bits.
template <class Index> struct Divisor {
  Index extent, magic, shift;

  // Leaves the quotient in n, and gives the remainder.
  RA_DEVICE Index split(Index& n) const {
    const Index whole = n;
    if constexpr (sizeof(Index) == 4) n = quotient(n, magic, shift);
    else n /= extent;
    return whole - n * extent;
  }
};

// A number that arrived in the low bytes of a word.
template <class T> RA_DEVICE T from_word(u64 word) { return bit_cast<Pack<T, 8 / sizeof(T)>>(word)[0]; }
}  // namespace ra
