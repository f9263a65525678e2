// distances: out[i] = the least of costs[j] + ((i - j) * spacing)^2, and nearest[i] = the first such
//            j, along the middle axis of (outer, length, inner). An infinite cost is never chosen.
// Work:  a thread has one line. It stacks the parabolas of the lower envelope and then reads them
//        off, in time proportional to the length.
// Limit: memory latency, so it needs many lines.

namespace ra {
template <int THREADS>
RA_DEVICE void distances(f64* out, i32* nearest, i32* stacks, const f64* costs, f64 spacing, i64 lines,
                         i32 length, i64 inner) {
  for_each<THREADS>(lines, [&](i64 line) {
    const i64 first = line / inner * inner * length + line % inner;
    const auto cost = [&](i32 j) { return costs[first + j * inner]; };
    const auto stack = [&](i32 level) -> i32& { return stacks[level * lines + line]; };
    i32 height = 0;
    RA_NO_UNROLL for (i32 w = 0; w < length; ++w) {
      const f64 own = cost(w);
      if (own == infinity<f64>()) continue;
      // The top one goes if the one below it and the new one cross beneath it.
      for (; height > 1; --height) {
        const i32 u = stack(height - 2), v = stack(height - 1);
        const f64 a = (v - u) * spacing, b = (w - v) * spacing, c = a + b;
        if (c * cost(v) - b * cost(u) - a * own - a * b * c <= 0) break;
      }
      stack(height++) = w;
    }
    i32 level = 0, best = height ? stack(0) : 0;
    RA_NO_UNROLL for (i32 i = 0; i < length; ++i) {
      const auto through = [&](i32 j) {
        const f64 step = (j - i) * spacing;
        return cost(j) + step * step;
      };
      while (level + 1 < height && through(stack(level + 1)) < through(best)) best = stack(++level);
      out[first + i * inner] = through(best), nearest[first + i * inner] = best;
    }
  });
}
}  // namespace ra
