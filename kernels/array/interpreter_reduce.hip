// interpreter_reduce: out[kept] = fold of x[kept, reduced], with the reducer, the dtypes and the
//        layout all chosen by the arguments. One compiled kernel thus serves every small reduction.
// Work:  as reduce.hip shares it out, so that elements meet in the same order and give the same bits.
// Limit: decoding. It stands in until a reduction's own kernel is worth compiling.
// `Machine` converts values and `Reducers` holds the reducers; compiler/interpreter_reduce.py
// generates both.

#include "machine.h"
#include "reducers.h"
#include "wave.h"

namespace ra::machine {
// A struct of reducers.h, on registers.
template <class Reducer, int STATE_WORDS, int WORDS> struct Untyped {
  using State = Register<STATE_WORDS>;
  using Value = Register<WORDS>;
  using Element = typename Reducer::Value;
  static RA_DEVICE auto typed(State state) { return get<typename Reducer::State>(state); }

  static RA_DEVICE State start() { return held<STATE_WORDS>(Reducer::start()); }
  static RA_DEVICE State absorb(State state, Value x, Value origin, i32 place) {
    Element element = get<Element>(x);
    if constexpr (Reducer::SHIFTED) element = element - get<Element>(origin);
    return held<STATE_WORDS>(Reducer::absorb(typed(state), element, place));
  }
  static RA_DEVICE State merge(State a, State b) {
    return held<STATE_WORDS>(Reducer::merge(typed(a), typed(b)));
  }
  static RA_DEVICE Value result(State state, f64 divisor) {
    using Divisor = Choose<is_same<RealOf<Element>, f64>, f64, f32>;
    return held<WORDS>(Reducer::result(typed(state), Divisor(divisor)));
  }
};

// The program starts with the words of one call, then has these fields, the kept axes with the
// strides of x and out, and the reduced axes with the strides of x and of an element's place.
enum Word : u32 { OUT, X, PARTIALS, DIVISOR, CALL_WORDS };
enum Field : u32 {
  REDUCER = 2 * CALL_WORDS, X_BYTES, X_CAST, OUT_BYTES, OUT_CAST,
  ARRANGEMENT, RESULTS, STEPS, SPAN, LANE_BITS, ROW_LENGTH, PACK_WIDTH,
  KEPT_AXES, REDUCED_AXES, FIRST_AXIS
};
// As reduce_rows, reduce_columns and merge_splits. A step is a pack, an element or a split.
enum Arrangement : u32 { ROWS, COLUMNS, SPLITS };

// Not inlined, like the merge of states: each copy of a long switch adds to the time to compile.
template <class Machine>
__device__ __noinline__ typename Machine::Value convert(typename Machine::Value x, u32 cast) {
  return Machine::apply(cast, x, x, x, x);
}

// The state of one lane's packs. The plain cpu keeps one for each element of a pack, and merges them.
template <class Machine, class Reducers, int THREADS, class Code>
RA_DEVICE auto absorb_share(const Code& program, u32 reducer, const Axes& reduced, i32 base,
                            i32 first, i32 last, i32 lanes) {
  constexpr int MAX_STATES = THREADS == 1 ? 64 : 1;
  const i32 row = program.field(ROW_LENGTH), width = program.field(PACK_WIDTH);
  const i32 packs = (row + width - 1) / width, count = THREADS == 1 ? width : 1;
  const auto element = [&](i32 offset) {
    typename Machine::Value x;
    move<false>(program, X, base + offset, program.field(X_BYTES), x);
    return convert<Machine>(x, program.field(X_CAST));
  };
  typename Reducers::State states[MAX_STATES];
  for (int s = 0; s < count; ++s) states[s] = Reducers::start(reducer);
  if (first >= last) return states[0];
  const auto origin = element(0);
  RA_NO_UNROLL for (i32 step = first; step < last; step += lanes) {
    const i32 above = step / packs, along = (step - above * packs) * width;
    RA_NO_UNROLL for (i32 e = 0; e < lesser(width, row - along); ++e) {
      const i32 item = above * row + along + e;
      auto& state = states[THREADS == 1 ? e : 0];
      state = Reducers::absorb(state, element(reduced.offset(program, 0, item)), origin,
                               reduced.offset(program, 1, item), reducer);
    }
  }
  for (int half = count / 2; half; half /= 2)
    for (int s = 0; s < half; ++s) states[s] = Reducers::merge(states[s], states[s + half], reducer);
  return states[0];
}

template <class Machine, class Reducers, int THREADS, int WORDS>
RA_DEVICE void reduce(const Pack<u64, WORDS>& words) {
  using State = typename Reducers::State;
  const Program<WORDS> program{words};
  const u32 reducer = program.field(REDUCER), arrangement = program.field(ARRANGEMENT);
  const i32 results = program.field(RESULTS), steps = program.field(STEPS);
  const Axes kept{FIRST_AXIS, program.field(KEPT_AXES)};
  const Axes reduced{FIRST_AXIS + 5 * kept.count, program.field(REDUCED_AXES)};
  State* const partials = program.template pointer<State>(PARTIALS);
  const auto merge = [=](State a, State b) { return Reducers::merge(a, b, reducer); };

  // Along rows a result's lanes are adjacent threads. Otherwise adjacent threads have adjacent results.
  const i32 thread = THREADS == 1 ? 0 : threadIdx.x, lanes = 1 << program.field(LANE_BITS);
  const i32 across = THREADS / lanes, low = arrangement == ROWS ? 1 : across;
  const i32 lane = thread / low % lanes, own = arrangement == ROWS ? thread / lanes : thread % across;
  const i32 split = blockIdx.y, span = program.field(SPAN);
  const i32 first = split * span + lane, last = lesser(steps, (split + 1) * span);

  for_own_block_item((results + across - 1) / across, [&](i32 group) {
    const i32 result = group * across + own;
    const bool active = result < results;
    const i32 place = active ? kept.offset(program, 1, result) : 0;
    State state = Reducers::start(reducer);
    if (active && arrangement == SPLITS) {
      constexpr int RUN = THREADS == 1 ? 128 : 8;
      RA_NO_UNROLL for (i32 from = first; from < last; from += RUN * lanes) {
        State run = Reducers::start(reducer);
        RA_NO_UNROLL for (i32 step = from; step < lesser(last, from + RUN * lanes); step += lanes)
          run = merge(run, partials[i64(step) * results + place]);
        state = merge(state, run);
      }
    } else if (active) {
      const i32 base = kept.offset(program, 0, result);
      state = absorb_share<Machine, Reducers, THREADS>(program, reducer, reduced, base, first, last, lanes);
    }
    state = reduce_threads<THREADS>(state, low, low * lanes, merge);
    if (!active || lane != 0) return;
    if (gridDim.y > 1) {
      partials[i64(split) * results + place] = state;
    } else {
      auto value = Reducers::result(state, bit_cast<f64>(program.word(DIVISOR)), reducer);
      value = convert<Machine>(value, program.field(OUT_CAST));
      move<true>(program, OUT, place, program.field(OUT_BYTES), value);
    }
  });
}
}  // namespace ra::machine
