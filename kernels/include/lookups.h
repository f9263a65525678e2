// Coordinates in an axis of `n` elements, for lookups. `p` is at most `n` beyond either end.

namespace ra {
RA_DEVICE i32 wrap_place(i32 p, i32 n) { return p < 0 ? p + n : p < n ? p : p - n; }
RA_DEVICE i32 edge_place(i32 p, i32 n) { return greater(0, lesser(p, n - 1)); }
RA_DEVICE i32 reflect_place(i32 p, i32 n) { return p < 0 ? -p : p < n ? p : 2 * (n - 1) - p; }
RA_DEVICE i32 symmetric_place(i32 p, i32 n) { return p < 0 ? -1 - p : p < n ? p : 2 * n - 1 - p; }

// The index has been checked. One that a racing stream has changed since is still not followed.
template <class Integer> RA_DEVICE i32 indexed_place(Integer index, i32 n) {
  const i32 place = i32(index) + (i32(index) < 0 ? n : 0);
  return u32(place) < u32(n) ? place : 0;
}
}  // namespace ra
