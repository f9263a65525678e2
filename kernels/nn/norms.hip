// norms: softmax, the norms and their gradients. Each measures a dense row, then rewrites it.
// Work:  a team of threads holds a row in registers, so memory is read once and written once.
//        A LONG row is measured chunk by chunk and read again, and may be cut into parts, one to
//        a block: a first launch then measures the parts, and a second merges them and writes.
// Sums:  float32 or wider, in a fixed order. Variances are taken about local means and merged by
//        Chan's formula, so a large mean does not cancel them.
// Limit: memory bandwidth. A thread issues all its loads before it uses any.

#include "exponentials.h"
#include "target/scheduling.h"
#include "team.h"

namespace ra::norms {
// One thread's share of a chunk: HELD packs, a team apart. A row is a whole number of packs.
template <class T, class Index_, int LANES_, int WIDTH_, int HELD> struct Share {
  using Index = Index_;
  using Real = Wide<T>;
  static constexpr int LANES = LANES_, WIDTH = WIDTH_, CHUNK = LANES * WIDTH * HELD;
  using Values = Pack<Real, WIDTH * HELD>;
  using Reals = Pack<Real, WIDTH>;

  i64 row;
  Index length, first;
  bool writes;

  RA_DEVICE Index column(int pack) const { return first + pack * (LANES * WIDTH); }

  // Past the row's end its last pack is read again, which costs less than a branch.
  RA_DEVICE Index loaded_column(int pack) const { return lesser<Index>(column(pack), length - WIDTH); }

  template <class Load> RA_DEVICE Values load_packs(Load load_at) const {
    Values values;
    RA_UNROLL for (int pack = 0; pack < HELD; ++pack) {
      const auto loaded = load_at(loaded_column(pack));
      RA_UNROLL for (int e = 0; e < WIDTH; ++e) values[pack * WIDTH + e] = widen(loaded[e]);
    }
    return values;
  }

  RA_DEVICE Values load(const T* matrix) const {
    const T* const from = matrix + row * length;
    return load_packs([=](Index column) { return load_vector<WIDTH>(from + column); });
  }

  // Calls update(value, element) with the elements of load_at(column), all loaded first.
  template <class Load, class Update>
  RA_DEVICE void update_all(Values& values, Load load_at, Update update) const {
    decltype(load_at(first)) loaded[HELD];
    RA_UNROLL for (int pack = 0; pack < HELD; ++pack) loaded[pack] = load_at(loaded_column(pack));
    keep_order();
    RA_UNROLL for (int pack = 0; pack < HELD; ++pack) {
      const auto elements = settled(loaded[pack]);
      RA_UNROLL for (int e = 0; e < WIDTH; ++e) update(values[pack * WIDTH + e], widen(elements[e]));
      keep_order();
    }
  }

  // Calls body(i) for each of the values that lies inside the row.
  template <class Body> RA_DEVICE void each(Body body) const {
    RA_UNROLL for (int pack = 0; pack < HELD; ++pack)
      if (column(pack) < length) {
        RA_UNROLL for (int e = 0; e < WIDTH; ++e) body(pack * WIDTH + e);
      }
  }

  template <class Term> RA_DEVICE Real sum(Term term) const {
    Real total = 0;
    each([&](int i) { total += term(i); });
    return total;
  }

  RA_DEVICE Real count() const {
    int packs = 0;
    RA_UNROLL for (int pack = 0; pack < HELD; ++pack) packs += column(pack) < length;
    return Real(packs * WIDTH);
  }

  // Stores finish(column, pack of value(i)).
  template <class Value, class Finish>
  RA_DEVICE void store(T* matrix, Value value, Finish finish) const {
    RA_UNROLL for (int pack = 0; pack < HELD; ++pack)
      if (writes && column(pack) < length) {
        Reals reals;
        RA_UNROLL for (int e = 0; e < WIDTH; ++e) reals[e] = value(pack * WIDTH + e);
        finish(column(pack), reals);
        Pack<T, WIDTH> rounded;
        RA_UNROLL for (int e = 0; e < WIDTH; ++e) rounded[e] = cast<T>(reals[e]);
        store_vector(matrix + row * length + column(pack), rounded);
      }
  }

  template <class Value> RA_DEVICE void store(T* matrix, Value value) const {
    store(matrix, value, [](Index, Reals&) {});
  }
};

// What the operations work on. `other` is the residual or the result's gradient. `extra` takes the
// sum with the residual, or each row's mean and reciprocal deviation. Any but out and x may be null.
template <class T, class Weight> struct Arguments {
  T* out;
  void* extra;
  const T *x, *other;
  const Weight *weight, *bias;
  Wide<T> eps;
  // For group_norm: the rows of one sample, the channels of a row, and the elements of a channel.
  i64 groups, channels, extent;
};

// An operation has a State, of which `none` is the empty one, and Held, what stays in registers.
template <class Share, class Arguments, bool LOG> struct Softmax {
  using Real = typename Share::Real;
  using Held = typename Share::Values;
  struct State { Real most, sum; };
  Arguments given;

  static RA_DEVICE State none() { return {lowest<Real>(), 0}; }

  static RA_DEVICE State merge(State a, State b) {
    const Real most = greater(a.most, b.most);
    return {most, a.sum * rebase(a.most, most) + b.sum * rebase(b.most, most)};
  }

  // It keeps the exponentials, so each is computed once.
  RA_DEVICE State measure(const Share& share, Held& x) const {
    x = share.load(given.x);
    State own = none();
    share.each([&](int i) { own.most = greater(own.most, x[i]); });
    own.sum = share.sum([&](int i) {
      const Real power = exp(x[i] - shift_for(own.most));
      if constexpr (!LOG) x[i] = power;
      return power;
    });
    return own;
  }

  RA_DEVICE void write(const Share& share, const Held& x, State own, State all) const {
    if constexpr (LOG) {
      const Real log_sum = log(all.sum);
      share.store(given.out, [&](int i) { return x[i] - all.most - log_sum; });
    } else {
      const Real factor = rebase(own.most, all.most) / all.sum;
      share.store(given.out, [&](int i) { return x[i] * factor; });
    }
  }
};

// The sum of squares about the mean if CENTRED, else about 0.
template <class Real, bool CENTRED> struct Moments {
  Real count, mean, squares;

  template <class Share> static RA_DEVICE Moments of(const Share& share,
                                                     const typename Share::Values& x) {
    const Real count = share.count();
    const Real mean = CENTRED ? share.sum([&](int i) { return x[i]; }) / greater<Real>(count, 1) : 0;
    return {count, mean, share.sum([&](int i) { return (x[i] - mean) * (x[i] - mean); })};
  }

  // The part of the merged elements that are b's.
  RA_DEVICE Real part(Moments b) const { return b.count / greater<Real>(count + b.count, 1); }

  RA_DEVICE Moments merged(Moments b) const {
    if constexpr (!CENTRED) return {count + b.count, 0, squares + b.squares};
    const Real gap = b.mean - mean, step = gap * part(b);
    return {count + b.count, mean + step, squares + b.squares + gap * (step * count)};
  }

  RA_DEVICE Real centre() const { return CENTRED ? mean : 0; }
  RA_DEVICE Real scale(Real eps) const { return 1 / sqrt(squares / count + eps); }
};

enum class Kind { LAYER, RMS, ADD_RMS, GROUP };

// from(vector)(column) is what the weight or the bias holds for a pack of this row. In group_norm a
// pack lies within one channel.
template <Kind KIND, class Share, class Arguments>
RA_DEVICE auto vector_loader(const Share& share, const Arguments& given) {
  using Index = typename Share::Index;
  const i64 first_channel = KIND == Kind::GROUP ? share.row % given.groups * given.channels : 0;
  const Index extent = given.extent;
  return [=](auto vector) {
    return [=](Index column) {
      if constexpr (KIND != Kind::GROUP) return load_vector<Share::WIDTH>(vector + column);
      else return splat<Share::WIDTH>(vector[first_channel + column / extent]);
    };
  };
}

template <class Share, class Arguments, Kind KIND> struct Norm {
  using Real = typename Share::Real;
  using Index = typename Share::Index;
  using Held = typename Share::Values;
  using State = Moments<Real, KIND == Kind::LAYER || KIND == Kind::GROUP>;
  Arguments given;

  static RA_DEVICE State none() { return {}; }
  static RA_DEVICE State merge(State a, State b) { return a.merged(b); }

  template <class T> static RA_DEVICE Real rounded_like(const T*, Real x) {
    return widen(cast<T>(x));
  }

  RA_DEVICE State measure(const Share& share, Held& x) const {
    x = share.load(given.x);
    if constexpr (KIND == Kind::ADD_RMS) {
      const Held residual = share.load(given.other);
      share.each([&](int i) { x[i] = rounded_like(given.x, x[i] + residual[i]); });
    }
    return State::of(share, x);
  }

  RA_DEVICE void write(const Share& share, const Held& x, State, State all) const {
    if constexpr (KIND == Kind::ADD_RMS)
      share.store(static_cast<decltype(given.out)>(given.extra), [&](int i) { return x[i]; });
    const Real mean = all.centre(), scale = all.scale(given.eps);
    const auto from = vector_loader<KIND>(share, given);
    if constexpr (BRANCHES_STALL) {
      // In the stores' branches, each pack of the weight would be waited for by itself.
      Held y = x;
      RA_UNROLL for (Real& value : y.at) value = (value - mean) * scale;
      if (given.weight) share.update_all(y, from(given.weight), [](Real& a, auto b) { a *= b; });
      if (given.bias) share.update_all(y, from(given.bias), [](Real& a, auto b) { a += b; });
      return share.store(given.out, [&](int i) { return y[i]; });
    }
    const auto affine = [&](Index column, typename Share::Reals& y) {
      if (given.weight) {
        const auto weight = from(given.weight)(column);
        RA_UNROLL for (int e = 0; e < Share::WIDTH; ++e) y[e] *= widen(weight[e]);
      }
      if (given.bias) {
        const auto bias = from(given.bias)(column);
        RA_UNROLL for (int e = 0; e < Share::WIDTH; ++e) y[e] += widen(bias[e]);
      }
    };
    share.store(given.out, [&](int i) { return (x[i] - mean) * scale; }, affine);
  }
};

// With g the result's gradient times the weight, and n the normalized x, x's gradient is
// scale * (g - mean(g) - n * mean(g * n)). Without centring, mean(g) drops out.
template <class Share, class Arguments, Kind KIND> struct NormGradient {
  static constexpr bool CENTRED = KIND != Kind::RMS;
  using Real = typename Share::Real;
  struct Held { typename Share::Values x, g; };
  struct State {
    Moments<Real, CENTRED> x;
    // The mean of g, and the sum of the products of g and x about their means.
    Real mean, products;
  };
  Arguments given;

  static RA_DEVICE State none() { return {}; }

  static RA_DEVICE State merge(State a, State b) {
    if constexpr (!CENTRED) return {a.x.merged(b.x), 0, a.products + b.products};
    const Real step = (b.mean - a.mean) * a.x.part(b.x);
    const Real between = (b.x.mean - a.x.mean) * (step * a.x.count);
    return {a.x.merged(b.x), a.mean + step, a.products + b.products + between};
  }

  RA_DEVICE State measure(const Share& share, Held& held) const {
    held.x = share.load(given.x);
    held.g = share.load(given.other);
    if (given.weight) {
      const auto weight = share.load_packs(vector_loader<KIND>(share, given)(given.weight));
      share.each([&](int i) { held.g[i] *= weight[i]; });
    }
    const auto x = Moments<Real, CENTRED>::of(share, held.x);
    const Real mean = Moments<Real, CENTRED>::of(share, held.g).mean;
    return {x, mean, share.sum([&](int i) { return (held.g[i] - mean) * (held.x[i] - x.mean); })};
  }

  RA_DEVICE void write(const Share& share, const Held& held, State, State all) const {
    const Real mean = all.x.centre(), scale = all.x.scale(given.eps);
    const Real slope = all.products / all.x.count * scale * scale;
    share.store(given.out,
                [&](int i) { return scale * (held.g[i] - all.mean - (held.x[i] - mean) * slope); });
    if (share.writes && share.first == 0) {
      static_cast<Real*>(given.extra)[2 * share.row] = mean;
      static_cast<Real*>(given.extra)[2 * share.row + 1] = scale;
    }
  }
};

enum Phase { WHOLE, MEASURE_PARTS, WRITE_PARTS };
constexpr int STATE_REALS = 5;

// The grid's second axis counts the parts of a row, each of `span` elements: whole chunks.
template <int THREADS, bool LONG, class Share, class Operation>
RA_DEVICE void transform(const Operation& operation, void* scratch, int phase, i64 rows,
                         typename Share::Index length, typename Share::Index span) {
  using Index = typename Share::Index;
  using State = typename Operation::State;
  constexpr int LANES = Share::LANES, TEAMS = THREADS / LANES;
  static_assert(LANES <= WAVE || TEAMS == 1, "a team of several waves is the whole block");
  static_assert(sizeof(State) <= STATE_REALS * sizeof(typename Share::Real), "scratch is too small");
  const int thread = THREADS == 1 ? 0 : threadIdx.x, lane = thread % LANES;
  const auto merge = [](State a, State b) { return Operation::merge(a, b); };

  for_each_block_item((rows + TEAMS - 1) / TEAMS, [&](i64 item) {
    // A team beyond the last row repeats it, because all lanes must take part in shuffles.
    const i64 row = item * TEAMS + thread / LANES;
    const auto share_at = [&](Index chunk) {
      return Share{lesser(row, rows - 1), length, chunk + lane * Share::WIDTH, row < rows};
    };
    typename Operation::Held held;
    if constexpr (!LONG) {
      const State own = operation.measure(share_at(0), held);
      operation.write(share_at(0), held, own, merge_team<LANES>(own, merge));
    } else {
      static_assert(TEAMS == 1, "a long row has a block to itself");
      const Index begin = blockIdx.y * span, end = lesser(begin + span, length);
      State* const parts = static_cast<State*>(scratch) + row * gridDim.y;
      State all = Operation::none();
      if (phase == WRITE_PARTS) {
        RA_NO_UNROLL for (int part = lane; part < int(gridDim.y); part += LANES)
          all = merge(all, parts[part]);
      } else {
        RA_NO_UNROLL for (Index chunk = begin; chunk < end; chunk += Share::CHUNK)
          all = merge(all, operation.measure(share_at(chunk), held));
      }
      all = merge_team<LANES>(all, merge);
      if (phase == MEASURE_PARTS) {
        if (lane == 0) parts[blockIdx.y] = all;
        return;
      }
      RA_NO_UNROLL for (Index chunk = begin; chunk < end; chunk += Share::CHUNK) {
        const State own = operation.measure(share_at(chunk), held);
        operation.write(share_at(chunk), held, own, all);
      }
    }
  });
}
}  // namespace ra::norms
