// What the kernels that multiply by a quantized weight are given, beside the weight.

namespace ra {
template <class T, class Out> struct LinearOperands {
  using Input = T;
  // (count, rows of the weight). With `partials`, each split writes its own such matrix there.
  Out* out;
  f32* partials;
  // (count, pitch), aligned to 16 bytes, and zero from the weight's last column on.
  const T* x;
  // It may be null, and is not added to partials.
  const Out* bias;
  int count, pitch;

  // Past the end it is the last one again, whose sums `store` drops.
  RA_DEVICE int x_row(int m) const { return lesser(m, count - 1); }

  RA_DEVICE void store(int rows, int split, int m, int row, f32 sum) const {
    if (m >= count || row >= rows) return;
    if (partials) partials[(i64(split) * count + m) * rows + row] = sum;
    else out[i64(m) * rows + row] = cast<Out>(bias ? sum + widen(bias[row]) : sum);
  }
};
}  // namespace ra
