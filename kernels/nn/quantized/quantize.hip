// quantize: a dense matrix of finite values as a byte of code for each, and a scale for each group.
// Work:  a team of threads measures a group and then reads it again, four elements at a time.
// Codes: each is the nearest under the scale as it is stored. The formats of bitsandbytes and GGUF
//        follow their own tools' arithmetic instead, so as to give the same bytes.

#include "group_scales.h"
#include "target/scheduling.h"

namespace ra::quantizing {
// A group's least and greatest values, with 0 among them, and the places where each first occurs.
struct Extent {
  f32 low, high;
  int low_at, high_at;

  RA_DEVICE f32 magnitude() const { return greater(high, 0 - low); }

  RA_DEVICE Extent with(const Extent& b) const {
    bool lower, higher;
    if constexpr (BRANCHES_STALL) {
      lower = (b.low < low) | ((b.low == low) & (b.low_at < low_at));
      higher = (b.high > high) | ((b.high == high) & (b.high_at < high_at));
    } else {
      lower = b.low < low || (b.low == low && b.low_at < low_at);
      higher = b.high > high || (b.high == high && b.high_at < high_at);
    }
    return {lower ? b.low : low, higher ? b.high : high, lower ? b.low_at : low_at,
            higher ? b.high_at : high_at};
  }
};

// Rounds away from zero, so that no element falls outside the codes.
template <class Scale> RA_DEVICE Scale covering(f32 exact) {
  Scale scale = cast<Scale>(copysign(invertible(fabs(exact)), exact));
  if constexpr (is_half<Scale>) scale.bits += fabs(widen(scale)) < fabs(exact);
  return scale;
}

// NaN, as from 0 times an infinite reciprocal, gives `low`.
RA_DEVICE u8 clamped(f32 code, f32 low, f32 high) {
  return u8(int(code > low ? lesser(code, high) : low));
}

// A scheme is made for each group. It has the group's `scale` and `zero`, and gives each `code`.
template <class Scale_> struct Scheme {
  using Scale = Scale_;
  Scale scale;
  f32 inverse, zero = 0;

  RA_DEVICE void cover(f32 step) {
    scale = covering<Scale>(step);
    inverse = reciprocal_or_zero(widen(scale));
  }
};

template <class Scale> struct Int8 : Scheme<Scale> {
  RA_DEVICE Int8(const Extent& extent, const f32*) { this->cover(extent.magnitude() / 127); }
  RA_DEVICE u8 code(f32 x) const { return clamped(rint(x * this->inverse), -127, 127); }
};

template <class Scale> struct LlmInt8 : Scheme<Scale> {
  RA_DEVICE LlmInt8(const Extent& extent, const f32*) { this->cover(extent.magnitude()); }
  RA_DEVICE u8 code(f32 x) const {
    const f32 factor = this->inverse * 127;
    return clamped(rint(is_finite(factor) ? x * factor : x * this->inverse * 127), -127, 127);
  }
};

template <class Scale> struct Fp8 : Scheme<Scale> {
  RA_DEVICE Fp8(const Extent& extent, const f32*) { this->cover(extent.magnitude() / 448); }
  RA_DEVICE u8 code(f32 x) const {
    const f32 size = lesser(fabs(x * this->inverse), 448.0f);
    const u32 bits = bit_cast<u32>(size) - (120u << 23);
    const u32 normal = (bits + 0x7ffff + (bits >> 20 & 1)) >> 20;
    return (size < 0x1p-6f ? u32(rint(size * 512)) : normal) | (x < 0) << 7;
  }
};

template <class Scale> struct Int4 : Scheme<Scale> {
  RA_DEVICE Int4(const Extent& extent, const f32*) {
    this->cover(extent.high / 15 - extent.low / 15);
    this->zero = rint(-extent.low * this->inverse);
  }
  RA_DEVICE u8 code(f32 x) const { return clamped(rint(x * this->inverse) + this->zero, 0, 15); }
};

// The codes reach 8 steps down and 7 up, so the scale's sign turns the longer side down.
template <class Scale> struct Int4Sparse : Scheme<Scale> {
  RA_DEVICE Int4Sparse(const Extent& extent, const f32*) {
    const f32 step = greater(extent.magnitude() / 8, lesser(extent.high, -extent.low) / 7);
    this->cover(extent.high > -extent.low ? -step : step);
  }
  RA_DEVICE u8 code(f32 x) const { return clamped(rint(x * this->inverse) + 8, 0, 15); }
};

// `ladder` holds the 15 midpoints of the table's sorted values, and then those values' codes.
template <class Scale> struct Table : Scheme<Scale> {
  const f32* ladder;
  RA_DEVICE Table(const Extent& extent, const f32* given) : ladder(given) {
    this->cover(extent.magnitude());
  }
  RA_DEVICE u8 code(f32 x) const {
    int rung = 0;
    RA_UNROLL for (int step = 8; step; step /= 2)
      rung += ladder[rung + step - 1] < x * this->inverse ? step : 0;
    return u8(ladder[15 + rung]);
  }
};

template <class Scale> struct Q4_0 : Scheme<Scale> {
  RA_DEVICE Q4_0(const Extent& extent, const f32*) {
    const f32 lead = extent.high + extent.low;
    const bool high = lead > 0 || (lead == 0 && extent.high_at <= extent.low_at);
    const f32 step = (high ? extent.high : extent.low) / -8;
    this->scale = cast<Scale>(step), this->inverse = reciprocal_or_zero(step);
  }
  RA_DEVICE u8 code(f32 x) const { return clamped(x * this->inverse + 8.5f, 0, 15); }
};

template <class Scale> struct Q8_0 : Scheme<Scale> {
  RA_DEVICE Q8_0(const Extent& extent, const f32*) {
    const f32 step = extent.magnitude() / 127;
    this->scale = cast<Scale>(step), this->inverse = reciprocal_or_zero(step);
  }
  RA_DEVICE u8 code(f32 x) const {
    const f32 steps = x * this->inverse, whole = trunc(steps);
    return clamped(whole + trunc(2 * (steps - whole)), -127, 127);  // halves round away from 0
  }
};

// `zeros` may be null. If SPARSE, each four columns give two codes and two positions: those of the
// two largest magnitudes, and of equal ones the first.
template <int THREADS, int LANES, class Chosen, bool SPARSE, class T>
RA_DEVICE void quantize(u8* codes, typename Chosen::Scale* scales, i8* zeros, u8* positions,
                        const T* x, const f32* ladder, i64 rows, i64 columns, int group_size) {
  const i64 across = (columns + group_size - 1) / group_size;
  for_each_team<THREADS, LANES>(rows * across, [&](i64 group, int lane, bool writes) {
    const i64 row = group / across, first = (group - row * across) * group_size;
    const int length = lesser<i64>(group_size, columns - first);
    const T* const from = x + row * columns + first;
    const auto quad = [&](int at) {
      const auto loaded = load_strided<4>(from + at, 1, length - at);
      Pack<f32, 4> values;
      RA_UNROLL for (int e = 0; e < 4; ++e) values[e] = at + e < length ? cast<f32>(loaded[e]) : 0;
      return values;
    };

    Extent extent = {};
    for (int at = 4 * lane; at < length; at += 4 * LANES) {
      const auto values = quad(at);
      RA_UNROLL for (int e = 0; e < 4; ++e)
        extent = extent.with({values[e], values[e], at + e, at + e});
    }
    const Chosen chosen(merge_team<LANES>(extent, [](auto a, auto b) { return a.with(b); }), ladder);
    if (!writes) return;
    if (lane == 0) scales[group] = chosen.scale;
    if (lane == 0 && zeros) zeros[group] = i8(chosen.zero);

    for (int at = 4 * lane; at < length; at += 4 * LANES) {
      const auto values = quad(at);
      i64 to = SPARSE ? 2 * (row * ((columns + 3) / 4) + (first + at) / 4) : from + at - x;
      RA_UNROLL for (int e = 0; e < 4; ++e) {
        int ahead = 0;
        RA_UNROLL for (int other = 0; other < 4; ++other)
          ahead += other < e ? fabs(values[other]) >= fabs(values[e])
                             : fabs(values[other]) > fabs(values[e]);
        if (SPARSE ? ahead >= 2 : at + e >= length) continue;
        if constexpr (SPARSE) positions[to] = e;
        codes[to++] = chosen.code(values[e]);
      }
    }
  });
}
}  // namespace ra::quantizing
