// quantized_tiles: out = x * weight^T + bias, for a quantized weight and x of halves or int8.
// Work:  a block takes B::ROWS rows of x, WAVES_DOWN * BANDS bands of the weight, and one split of
//        the chunks. In each round it stages x for WAVES_ACROSS * SLOTS chunks in shared memory.
// Codes: they go from global memory to registers, with two STAGES a round ahead, and are decoded
//        there. The weight is the left operand, so that a lane's sums share few scales.
// Sums:  float32, in an order that depends on the shapes alone.
// Limit: memory bandwidth up to about 32 rows, then the matrix instructions.

#include "experts.h"
#include "quantized_operands.h"
#include "quantized_problem.h"
#include "target/barrier.h"
#include "target/scheduling.h"

namespace ra {
template <class B, class W, class Product> class QuantizedTiles {
  using T = typename Product::Input;
  using Dense = typename B::Dense;
  using Codes = Decoder<W, Dense, B::CENTRED, B::SHARED_TABLE>;
  using Tiles = typename Codes::Tiles;
  using Accumulator = typename Tiles::Accumulator;
  using Right = typename Tiles::Right;
  using Totals =
      Fragment<Role::SUM, f32, typename Accumulator::Rows, typename Accumulator::Columns>;

  static constexpr int THREADS = B::WAVES_DOWN * B::WAVES_ACROSS * WAVE;
  static constexpr int X_TILES = (B::ROWS + TILE - 1) / TILE, IN_TILE = B::ROWS / X_TILES;
  static constexpr int ROUND = B::WAVES_ACROSS * B::SLOTS, DOWN = B::WAVES_DOWN * B::BANDS * BAND;
  // With one row of x, a tile's other columns are free. So the sums of each hand can take a short
  // span of their own, and a lane then works out a quarter of the scales. For the other three
  // spans, its copy of x is a second row of the panel, which holds zeros.
  using SumColumns = typename Accumulator::Columns;
  static constexpr bool BY_HANDS =
      B::ROWS == 1 && W::SPAN <= DEEP && W::HAS_SUBSCALES && SumColumns::HANDS == HANDS;
  static constexpr int SPANS = BY_HANDS ? HANDS : 1, PIECES = (SPANS * W::SPAN + DEEP - 1) / DEEP;
  // x moves in vectors of 16 bytes. The padding spreads the rows that lanes read at once over the
  // banks: lanes that are adjacent hold either one row's hands, or one hand's rows.
  static constexpr int VECTOR = 16 / sizeof(T), ACROSS = ROUND * CHUNK / VECTOR;
  static constexpr int RUN = Right::Columns::RUN;
  static constexpr int PADDING = Right::Columns::APART == 1 ? HANDS * RUN : VECTOR;
  static constexpr int PASSES = (B::ROWS * ACROSS + THREADS - 1) / THREADS;

  using Panel = T[B::ROWS + BY_HANDS][ROUND * CHUNK + PADDING];
  using Staged = Pack<u32, 4>[PASSES];
  using Rows = int[PASSES];

 public:
  union alignas(16) Shared {
    Panel panels[2];
    f32 sums[B::WAVES_ACROSS][IN_TILE][DOWN + 4];
  };

  const W& weights;
  const Product& product;
  Shared& shared;
  const int first_m, first_band, split;

  RA_DEVICE void run(int first_chunk, int end) const {
    const int wave = uniform(wave_index());
    const int down = B::WAVES_DOWN > 1 ? wave % B::WAVES_DOWN : 0;
    const int across = B::WAVES_ACROSS > 1 ? wave / B::WAVES_DOWN : 0;
    const W own = Codes::for_lane(weights);
    using Slots = typename Codes::Loaded[B::SLOTS][B::BANDS];
    // Past the edges we load the last band or chunk again: its sums are dropped, or its x is zero.
    const auto load_round = [&](Slots& slots, int round) {
      RA_UNROLL for (int at = 0; at < B::SLOTS * B::BANDS; ++at) {
        const int slot = at / B::BANDS, b = at % B::BANDS;
        const int band = lesser(first_band + down * B::BANDS + b, (weights.rows - 1) / BAND);
        const int chunk = round + across * B::SLOTS + slot;
        slots[slot][b] = Codes::load(own, band, lesser(chunk, end - 1));
      }
    };

    Rows x_rows;
    RA_UNROLL for (int pass = 0; pass < PASSES; ++pass)
      x_rows[pass] = product.x_row(first_m + staged_at(pass).row);
    Staged staged;
    Slots slots[B::STAGES];
    if constexpr (B::COPIES_X) copy_x(shared.panels[0], x_rows, first_chunk);
    else load_x(staged, x_rows, first_chunk);
    load_round(slots[0], first_chunk);
    const Codes codes(weights);
    RA_UNROLL for (int pass = 0; pass < 2 * PASSES && BY_HANDS; ++pass)
      if (const Coords at = staged_at(pass / 2); at.row == 0)
        Codes::store_run(shared.panels[pass % 2][B::ROWS], at.column, {});
    Totals totals[B::BANDS][X_TILES] = {};
    const auto multiply = [&](const Slots& loaded, const Panel& panel) {
      sync_shared();
      RA_UNROLL for (int slot = 0; slot < B::SLOTS; ++slot)
        add_chunk(totals, codes, loaded[slot], panel, (across * B::SLOTS + slot) * CHUNK);
    };
    if constexpr (B::COPIES_X) {
      RA_NO_UNROLL for (int round = first_chunk; round < end;) {
        RA_UNROLL for (int stage = 0; stage < 2; ++stage) {
          await_rounds<0>();
          round += ROUND;
          if (round < end) {
            load_round(slots[1 - stage], round);
            copy_x(shared.panels[1 - stage], x_rows, round);
          }
          add_by_pieces(totals, codes, slots[stage][0], shared.panels[stage]);
          if (round >= end) break;
        }
      }
    } else if constexpr (BRANCHES_STALL && B::STAGES == 2) {
      // Any branch in this loop, even a way out, would make it wait for the codes just asked for.
      int round = first_chunk;
      RA_NO_UNROLL while (round + ROUND < end) {
        RA_UNROLL for (int stage = 0; stage < 2; ++stage) {
          store_x(shared.panels[stage], staged, round);
          round += ROUND;
          load_x(staged, x_rows, round);
          load_round(slots[1 - stage], round);
          keep_order();
          multiply(slots[stage], shared.panels[stage]);
          // Or the compiler finishes this stage's sums in the next, and holds its operands so long.
          RA_UNROLL for (auto& band : totals)
            RA_UNROLL for (Totals& tile : band) settle(tile);
          keep_order();
        }
      }
      if (round < end) {
        store_x(shared.panels[0], staged, round);
        multiply(slots[0], shared.panels[0]);
      }
    } else {
      RA_NO_UNROLL for (int round = first_chunk, turn = 0; round < end;) {
        RA_UNROLL for (int stage = 0; stage < B::STAGES; ++stage) {
          Panel& panel = shared.panels[B::STAGES == 2 ? stage : turn ^= 1];
          store_x(panel, staged, round);
          round += ROUND;
          if (round < end) {
            load_x(staged, x_rows, round);
            if constexpr (B::STAGES == 2) load_round(slots[1 - stage], round);
          }
          multiply(slots[stage], panel);
          if (round >= end) break;
          if constexpr (B::STAGES == 1) load_round(slots[0], round);
        }
      }
    }
    RA_UNROLL for (int t = 0; t < X_TILES; ++t) store_tile(totals, t, down, across);
  }

 private:
  // Spelled so that the passes differ by constants.
  static RA_DEVICE Coords staged_at(int pass) {
    static_assert(THREADS % ACROSS == 0 || ACROSS % THREADS == 0, "passes must be alike");
    const u32 thread = threadIdx.x % THREADS, before = pass * THREADS;
    const int vector = thread % ACROSS + before % ACROSS;
    return {int(thread / ACROSS + before / ACROSS), vector * VECTOR};
  }

  RA_DEVICE void load_x(Staged& staged, const Rows& x_rows, int chunk) const {
    RA_UNROLL for (int pass = 0; pass < PASSES; ++pass) {
      const Coords at = staged_at(pass);
      const int m = x_rows[pass], column = chunk * CHUNK + at.column;
      const auto load = [&](int from) {
        const T* const run = product.x + u64(u32(m)) * u32(product.pitch) + from;
        return load_vector<4>(reinterpret_cast<const u32*>(run));
      };
      staged[pass] = {};
      if constexpr (BRANCHES_STALL) staged[pass] = load(lesser(column, product.pitch - VECTOR));
      else if (at.row < B::ROWS && column < product.pitch) staged[pass] = load(column);
    }
    keep_load_order();  // x is used first, and waiting for it should not wait for the codes
  }

  // `load_x` and `store_x` with no registers between them. The panel must be free.
  RA_DEVICE void copy_x(Panel& panel, const Rows& x_rows, int chunk) const {
#if RA_ASYNC_COPIES
    RA_UNROLL for (int pass = 0; pass < PASSES; ++pass) {
      const Coords at = staged_at(pass);
      const int column = chunk * CHUNK + at.column;
      const T* const run = product.x + u64(u32(x_rows[pass])) * u32(product.pitch) + column;
      if (at.row < B::ROWS) copy_async(&panel[at.row][at.column], run, column < product.pitch);
    }
    close_round();
#else
    static_assert(!B::COPIES_X, "only some targets copy straight to shared memory");
#endif
  }

  // Where `load_x` may not branch, the columns past x's end become zeros only here.
  RA_DEVICE void store_x(Panel& panel, const Staged& staged, int chunk) const {
    RA_UNROLL for (int pass = 0; pass < PASSES; ++pass) {
      const Coords at = staged_at(pass);
      auto run = settled(staged[pass]);
      if (BRANCHES_STALL && chunk * CHUNK + at.column >= product.pitch) run = {};
      if (at.row < B::ROWS) Codes::store_run(panel[at.row], at.column, run);
    }
  }

  // Where the block has less than a tile of rows, they repeat.
  static RA_DEVICE Right x_operand(const Panel& panel, int tile, int column, int piece) {
    constexpr int WORDS = RUN * sizeof(T) / 4, RUNS = Right::COLUMNS / RUN;
    Right right;
    RA_UNROLL for (int at = 0; at < Right::ROWS * RUNS; ++at) {
      const Coords own = Right::coords(at / RUNS, at % RUNS * RUN);
      const int span = (piece * DEEP + own.column) / W::SPAN % HANDS;
      const int row = BY_HANDS ? SumColumns::hand_of(own.row) != span : u32(own.row) % IN_TILE;
      const T* from = &panel[tile * TILE + row][column + piece * DEEP + own.column];
      const auto words = load_vector<WORDS>(reinterpret_cast<const u32*>(from));
      RA_UNROLL for (int w = 0; w < WORDS; ++w) right.held[at * WORDS + w] = words[w];
    }
    return right;
  }

  // Whether any lane's sums in place j belong to a row of x. Compilers drop the work on the others.
  static RA_DEVICE constexpr bool is_used(int j) {
    using Columns = SumColumns;
    return j / Columns::RUN * Columns::HANDS * Columns::RUN + j % Columns::RUN < IN_TILE;
  }

  static RA_DEVICE void settle(Totals& totals) {
    RA_UNROLL for (int e = 0; e < Totals::ROWS * Totals::COLUMNS; ++e) {
      const int i = e / Totals::COLUMNS, j = e % Totals::COLUMNS;
      if (is_used(j)) totals(i, j) = settled(totals(i, j));
    }
  }

  static RA_DEVICE void multiply_add(Accumulator& sums, const typename Tiles::Left& a,
                                     const Right& b, int span) {
    if constexpr (W::SPAN < DEEP && !BY_HANDS) Tiles::multiply_add_half(sums, a, b, span % 2);
    else Tiles::multiply_add(sums, a, b);
  }

  RA_DEVICE void add_chunk(Totals (&totals)[B::BANDS][X_TILES], const Codes& codes,
                           const typename Codes::Loaded (&loaded)[B::BANDS], const Panel& panel,
                           int column) const {
    RA_UNROLL for (int span = 0; span < W::ACROSS; span += SPANS) {
      const int first = span * W::SPAN / DEEP;
      typename Codes::Factors factors[B::BANDS];
      typename Tiles::Left operands[B::BANDS][PIECES];
      RA_UNROLL for (int b = 0; b < B::BANDS; ++b) {
        factors[b] = Codes::factors(weights, loaded[b], span, BY_HANDS ? SumColumns::hand() : 0);
        RA_UNROLL for (int p = 0; p < PIECES; ++p)
          operands[b][p] = codes.operand(loaded[b], factors[b], first + p);
      }
      RA_UNROLL for (int t = 0; t < X_TILES; ++t) {
        Accumulator sums[B::BANDS] = {}, sums_of_x = {};
        RA_UNROLL for (int p = 0; p < PIECES; ++p) {
          const Right right = x_operand(panel, t, column, first + p);
          RA_UNROLL for (int b = 0; b < B::BANDS; ++b)
            multiply_add(sums[b], operands[b][p], right, span);
          if constexpr (Codes::NEEDS_SUMS) {
            const auto ones = make_fragment<typename Tiles::Left>([](int, int) { return 1.0f; });
            multiply_add(sums_of_x, ones, right, span);
          }
        }
        RA_UNROLL for (int b = 0; b < B::BANDS; ++b)
          add_scaled(totals[b][t], factors[b], sums[b], sums_of_x);
      }
    }
  }

  // `add_chunk` with the sums of all tiles held at once, so that decoding overlaps the products.
  RA_DEVICE void add_by_pieces(Totals (&totals)[B::BANDS][X_TILES], const Codes& codes,
                               const typename Codes::Loaded (&loaded)[B::BANDS],
                               const Panel& panel) const {
    static_assert(ROUND == 1 && W::SPAN == CHUNK && !W::SPARSE && !Codes::NEEDS_SUMS && is_half<T>,
                  "one plain product a round");
    typename Codes::Factors factors[B::BANDS];
    Accumulator sums[B::BANDS][X_TILES] = {};
    RA_UNROLL for (int b = 0; b < B::BANDS; ++b)
      factors[b] = Codes::factors(weights, loaded[b], 0, 0);
    RA_UNROLL for (int p = 0; p < PIECES; ++p) {
      typename Tiles::Left operands[B::BANDS];
      RA_UNROLL for (int b = 0; b < B::BANDS; ++b)
        operands[b] = codes.operand(loaded[b], factors[b], p);
      RA_UNROLL for (int t = 0; t < X_TILES; ++t) {
        const Right right = x_operand(panel, t, 0, p);
        RA_UNROLL for (int b = 0; b < B::BANDS; ++b)
          Tiles::multiply_add(sums[b][t], operands[b], right);
      }
    }
    RA_UNROLL for (int t = 0; t < X_TILES; ++t)
      RA_UNROLL for (int b = 0; b < B::BANDS; ++b)
        add_scaled(totals[b][t], factors[b], sums[b][t], {});
  }

  static RA_DEVICE void add_scaled(Totals& totals, const typename Codes::Factors& by,
                                   const Accumulator& sums, const Accumulator& sums_of_x) {
    RA_UNROLL for (int i = 0; i < Totals::ROWS; ++i) {
      // AMD's sparse instructions leave a lane with the sums of rows that other lanes decoded.
      constexpr bool OWN = is_same<typename Totals::Rows, typename Codes::Rows>;
      const f32 scale = OWN ? by.scale[i] : shuffle(by.scale[0], Totals::Rows::index(i));
      RA_UNROLL for (int j = 0; j < Totals::COLUMNS; ++j) {
        if (!is_used(j)) continue;
        totals(i, j) = ::fmaf(scale, f32(sums(i, j)), totals(i, j));
        if constexpr (Codes::NEEDS_SUMS)
          totals(i, j) = ::fmaf(by.offset[i], sums_of_x(i, j), totals(i, j));
      }
    }
  }

  // Through shared memory, which adds up the waves and turns the tile so that stores are adjacent.
  RA_DEVICE void store_tile(const Totals (&totals)[B::BANDS][X_TILES], int t, int down,
                            int across) const {
    sync_shared();
    RA_UNROLL for (int b = 0; b < B::BANDS; ++b) {
      RA_UNROLL for (int e = 0; e < Totals::ROWS * Totals::COLUMNS; ++e) {
        const int i = e / Totals::COLUMNS, j = e % Totals::COLUMNS;
        const Coords at = Totals::coords(i, j);
        if (!is_used(j)) continue;
        f32 sum = Dense::whole(totals[b][t](i, j));
        if constexpr (BY_HANDS) {
          sum += shuffle_xor(sum, SumColumns::APART);
          sum += shuffle_xor(sum, 2 * SumColumns::APART);
        }
        if (at.column < IN_TILE)
          shared.sums[across][at.column][(down * B::BANDS + b) * BAND + at.row] = sum;
      }
    }
    sync_shared();
    RA_NO_UNROLL for (u32 item = threadIdx.x; item < IN_TILE * DOWN; item += THREADS) {
      const int m = item / DOWN, row = item % DOWN;
      f32 sum = shared.sums[0][m][row];
      RA_UNROLL for (int wave = 1; wave < B::WAVES_ACROSS; ++wave) sum += shared.sums[wave][m][row];
      product.store(weights.rows, split, first_m + t * TILE + m, first_band * BAND + row, sum);
    }
  }
};

// Blocks that read the same codes are adjacent, so that all but one find them in the cache.
template <class B, class W, class T, class Out>
RA_DEVICE void quantized_tiles(const W& weights, const LinearOperands<T, Out>& product, int blocks,
                               int splits, int split_chunks) {
  using Block = QuantizedTiles<B, W, LinearOperands<T, Out>>;
  __shared__ typename Block::Shared shared;
  const u32 x_blocks = (product.count + B::ROWS - 1) / B::ROWS;
  const u32 item = blockIdx.y * gridDim.x + blockIdx.x;
  if (item >= blocks) return;
  const int x_block = item % x_blocks, split = item / x_blocks % splits;
  const int first_band = item / x_blocks / splits * (B::WAVES_DOWN * B::BANDS);
  const int first_chunk = split * split_chunks;
  const Block block = {weights, product, shared, x_block * B::ROWS, first_band, split};
  block.run(first_chunk, lesser(first_chunk + split_chunks, weights.chunks));
}

// The same for a stack of experts of `rows` rows, whose weights `of_expert` gives. A tile's blocks
// are adjacent, and so are an expert's tiles, so that the cache holds what they share.
template <class B, class T, class OfExpert>
RA_DEVICE void expert_tiles(OfExpert of_expert, RoutedOperands<T> product, u32 rows) {
  using Block = QuantizedTiles<B, decltype(of_expert(0)), RoutedOperands<T>>;
  __shared__ typename Block::Shared shared;
  constexpr int BANDS = B::WAVES_DOWN * B::BANDS;
  const u32 down = (rows + BANDS * BAND - 1) / (BANDS * BAND);
  const u32 item = blockIdx.y * gridDim.x + blockIdx.x;
  if (item / down >= product.routes.tile_count) return;
  product.tile = product.routes.tile(item / down);
  if (!product.tile.count) return;
  const auto weights = of_expert(product.tile.expert);
  const Block block = {weights, product, shared, 0, int(item % down * BANDS), 0};
  block.run(0, weights.chunks);
}
}  // namespace ra
