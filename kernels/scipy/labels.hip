// labels: numbers the connected sets of true elements from 1, in the order of their first elements.
// Work:  rows are packed into words of 32 elements, and a thread has one word. A run within a word
//        is one node of a union-find forest, named by its first element. Only the last stage works
//        on single elements.
// Order: a root is always linked under a lesser one, so whichever thread wins, each set ends with
//        its first element as the root, and every run gives the same numbers.
// Limit: memory bandwidth for large shapes; the latency of the links for noise.

#include "edges.h"
#if RA_HOST
#include "target/host_claims.h"
#endif

namespace ra {
enum class LabelStage { PACK, LINK, FIND_ROOTS, NUMBER, PAINT };

RA_DEVICE int count_bits(u32 bits) {
  bits -= bits >> 1 & 0x55555555u;
  bits = (bits & 0x33333333u) + (bits >> 2 & 0x33333333u);
  return ((bits + (bits >> 4)) & 0x0f0f0f0fu) * 0x01010101u >> 24;
}

template <class Visit> RA_DEVICE void for_each_bit(u32 bits, Visit visit) {
  RA_NO_UNROLL for (; bits; bits &= bits - 1) visit(count_bits(~bits & (bits - 1)));
}

template <class Index> struct Forest {
  using Node = Wrapping<Index>;
  // A root that has its number holds the complement of that, which is negative.
  volatile Index* parents;
  // All ones if neighbours along a row are connected.
  u32 along;

  RA_DEVICE u32 starts(u32 bits) const { return bits & ~(bits << 1 & along); }

  // Where the run that holds `bit` starts.
  RA_DEVICE int start_of(u32 bits, int bit) const {
    u32 below = starts(bits) & ~0u >> (31 - bit);
    RA_UNROLL for (int shift = 1; shift < 32; shift *= 2) below |= below >> shift;
    return count_bits(below) - 1;
  }

  // It halves the path. Whatever other threads write meanwhile is an ancestor too.
  RA_DEVICE Index root(Index node) const {
    for (Index parent = parents[node]; parent != node;) {
      const Index above = parents[parent];
      if (above != parent) parents[node] = above;
      node = parent, parent = above;
    }
    return node;
  }

  RA_DEVICE void link(Index a, Index b) const {
    for (a = root(a), b = root(b); a != b;) {
      const Index high = greater(a, b), low = lesser(a, b);
      const Index seen = atomicCAS((Node*)(parents + high), Node(high), Node(low));
      if (seen == high) return;
      a = root(seen), b = low;
    }
  }
};

// `table` holds the extents of the `axes` before the last, and then for each neighbour in an earlier
// row its step along every axis. `counts` has each word's roots; for NUMBER, their running sum.
template <int THREADS, class Index>
RA_DEVICE void labels(Index* out, Index* parents, u32* words, Index* counts, const b8* x, const Index* table,
                      LabelStage stage, Index rows, int axes, int neighbours, u32 along,
                      const Pack<Divisor<Index>, 2>& divisors) {
  const Forest<Index> forest{parents, along};
  const Index width = divisors[0].extent, row_words = divisors[1].extent;
  if (stage == LabelStage::PAINT) {
    return for_each<THREADS>(rows * width, [&](Index item) {
      Index row = item, label = ~Index(0);
      const Index column = divisors[0].split(row);
      const u32 bits = words[row * row_words + (column >> 5)];
      if (const int bit = column & 31; bits >> bit & 1)
        for (label = item - bit + forest.start_of(bits, bit); label >= 0;) label = parents[label];
      out[item] = ~label;
    });
  }
  for_each<THREADS>(rows * row_words, [&](Index word) {
    Index row = word;
    const Index column = 32 * divisors[1].split(row), first = row * width + column;
    if (stage == LabelStage::PACK) {
      const int last = lesser<Index>(31, width - column - 1);
      u32 bits = 0;
      RA_UNROLL for (int bit = 0; bit < 32; ++bit) bits |= u32(widen(x[first + lesser(bit, last)])) << bit;
      words[word] = bits &= ~0u >> (31 - last);
      return for_each_bit(forest.starts(bits), [&](int bit) { parents[first + bit] = first + bit; });
    }
    const u32 bits = words[word];
    if (stage == LabelStage::FIND_ROOTS) {
      Index count = 0;
      for_each_bit(forest.starts(bits), [&](int bit) {
        const Index root = forest.root(first + bit);
        if (root == first + bit) ++count;
        else forest.parents[first + bit] = root;
      });
      counts[word] = count;
    } else if (stage == LabelStage::NUMBER) {
      Index number = word ? counts[word - 1] : 0;
      for_each_bit(forest.starts(bits), [&](int bit) {
        if (parents[first + bit] == first + bit) parents[first + bit] = ~++number;
      });
    } else if (bits) {
      if (column && bits & along & words[word - 1] >> 31)
        forest.link(first, first - 32 + forest.start_of(words[word - 1], 31));
      RA_NO_UNROLL for (int n = 0; n < neighbours; ++n) {
        const Index* const steps = table + axes + n * (axes + 1);
        Index rest = row, stride = 1, other = row;
        bool exists = true;
        RA_NO_UNROLL for (int a = axes - 1; a >= 0; --a) {
          const Index place = rest % table[a] + steps[a];
          exists &= place >= 0 && place < table[a];
          other += steps[a] * stride, stride *= table[a], rest /= table[a];
        }
        if (!exists) continue;
        const int shift = steps[axes];
        const u32* const theirs = words + other * row_words + (column >> 5);
        u32 beside = theirs[0];
        if (shift < 0) beside = beside << 1 | (column ? theirs[-1] >> 31 : 0);
        if (shift > 0) beside = beside >> 1 | (column + 32 < width ? theirs[1] << 31 : 0);
        // Where two runs lie side by side, one link serves.
        for_each_bit(forest.starts(bits & beside), [&](int bit) {
          const int over = (bit + shift) >> 5;
          const Index start = 32 * over + forest.start_of(theirs[over], (bit + shift) & 31);
          forest.link(first + forest.start_of(bits, bit), other * width + column + start);
        });
      }
    }
  });
}
}  // namespace ra
