// variates: fills a dense array with draws from a law whose parameters are numbers or arrays.
// Law:   `set(kind, a, b, c)` computes its constants, once a thread unless a parameter varies.
//        `attempt(kind, bits, draw)` makes one candidate, and says whether it is accepted.
// Bits:  attempt t at element e reads Philox at counters (first + e, 4t) to (first + e, 4t + 3).
//        So no draw depends on the grid, on another element, or on how its parameters were passed.
// Work:  a thread makes one attempt at each of up to 32 elements, and then returns to those that
//        failed. A wave so waits once for its unluckiest lane, and not once for each element.
// Limit: arithmetic.

#include "variates_counts.h"
#include "variates_reals.h"

namespace ra::random {
// Every law accepts a third of its attempts or more, so only invalid parameters get this far.
constexpr u32 LAST_ATTEMPT = 255;

// A number, a single element on the device, or with a step of 1 a dense array of the result's shape.
template <class T> struct Parameter {
  const T* array;
  T number;
  u32 step;
  RA_DEVICE T operator[](i64 element) const {
    return argument(u64(array)) ? T(array[argument(step) ? element : 0]) : T(number);
  }
};

template <class T> struct Reals {
  T* out;
  RA_DEVICE void store(i64 element, T draw) const { out[element] = draw; }
};

// One kernel serves every integer dtype. A count above `most`, the dtype's largest, becomes that.
struct Counts {
  u8* out;
  u32 itemsize;
  i64 most;
  RA_DEVICE void store(i64 element, i64 draw) const {
    const i64 count = lesser(draw, most);
    const u32 bytes = argument(itemsize);
    if (bytes == 8) reinterpret_cast<i64*>(out)[element] = count;
    else if (bytes == 4) reinterpret_cast<u32*>(out)[element] = u32(count);
    else if (bytes == 2) reinterpret_cast<u16*>(out)[element] = u16(count);
    else out[element] = u8(count);
  }
};

template <int THREADS, class Law, class Out, class... Given>
RA_DEVICE void variates(Out out, Stream stream, u32 kind, i32 run, i64 groups, i64 size,
                        Parameter<Given>... given) {
  const int thread = THREADS == 1 ? 0 : threadIdx.x;
  const bool varies = (given.step | ...);
  // These go to vector registers, as AMD has too few scalar ones here.
  size = settled(size), stream.first = settled(stream.first);
  ((given.number = settled(given.number)), ...);
  Law law = {};
  bool is_set = false;
  for_each_block_item(groups, [&](i64 group) {
    const i64 first = group * run * THREADS + thread;
    const int count = int(lesser<i64>(run, (size - first + (THREADS - 1)) / THREADS));
    int tried = 0;
    u32 failed = 0, retry = 1;
    RA_NO_UNROLL while (tried < count || failed) {
      const bool fresh = tried < count;
      const int turn = fresh ? tried++ : count_lanes(~failed & (failed - 1));
      const i64 element = first + turn * THREADS;
      if (!is_set) law.set(argument(kind), given[element]...);
      is_set = !varies;
      typename Law::Draw draw = {};
      const Attempt bits = {stream, element, fresh ? 0 : retry};
      const bool accepted = law.attempt(argument(kind), bits, draw);
      const bool done = accepted || retry == LAST_ATTEMPT;
      if (done) out.store(element, draw);
      if (!fresh) retry = done ? 1 : retry + 1;
      failed = done ? failed & ~(1u << turn) : failed | 1u << turn;
    }
  });
}
}  // namespace ra::random
