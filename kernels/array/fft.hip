// make_hermitian: gives half spectra, in place, the symmetry that a real signal's spectrum has.
// Data:  (signals, rows, columns, bins), row-major. Bin 0 is its own mirror image along the last
//        axis, and so is the last bin of an even length: `planes` is 1 or 2. In those planes,
//        x[r, c] becomes the mean of itself and conj(x[-r, -c]).
// Why:   a vendor's complex-to-real transform is undefined without the symmetry. With this mean it
//        gives NumPy's result, which drops the imaginary part that is left.
// Work:  a thread for each element of the planes; of a pair, the earlier one writes both.

namespace ra {
template <int THREADS, class T>
RA_DEVICE void make_hermitian(Complex<T>* x, i64 count, i64 rows, i64 columns, i64 bins,
                              i64 planes) {
  for_each<THREADS>(count, [&](i64 item) {
    const i64 line = item / planes, bin = item % planes * (bins - 1);
    const i64 column = line % columns, row = line / columns % rows;
    const i64 mirror = line + (row ? rows - 2 * row : 0) * columns
                       + (column ? columns - 2 * column : 0);
    Complex<T>&own = x[line * bins + bin], &other = x[mirror * bins + bin];
    if (mirror == line) {
      own.im = 0;
    } else if (mirror > line) {
      const T re = T(0.5) * own.re + T(0.5) * other.re, im = T(0.5) * own.im - T(0.5) * other.im;
      own = {re, im};
      other = {re, -im};
    }
  });
}
}  // namespace ra
