// interpreter: outs = expression(inputs), where the expression arrives as a program in the kernel's
//        arguments. One compiled kernel thus serves every short statement, over any strides.
// Work:  a thread runs the whole program for WIDTH adjacent elements, an instruction at a time. Its
//        registers are a column of shared memory that no other thread touches, so it needs no
//        barrier, and indexing them takes no scratch memory.
// Limit: decoding instructions. It stands in until a statement's own kernel is worth compiling.
// `Machine` is generated, and compiler/interpreter.py writes the programs.

#include "machine.h"
#include "real.h"

namespace ra::machine {
// An instruction is a 12-bit opcode and five 4-bit registers, the result's first. Those below
// FIRST_FORMULA name one register, the place of a word in the program, and an operand's strides.
// There is a LOAD and a STORE for each size from 1 byte to 16.
enum Opcode : u32 { NUMBER, POSITION, LOAD, STORE = LOAD + 5, FIRST_FORMULA = STORE + 5 };
constexpr int REGISTERS = 16;

// The program holds the addresses and numbers of one call, the instructions, and the axes. Its last
// four fields are the size, the number of axes, and where the instructions start and end.
template <class Machine, int THREADS, int WIDTH, int WORDS>
RA_DEVICE void interpret(const Pack<u64, WORDS>& words) {
  using Value = Register<Machine::WORDS>;
  __shared__ Value file[REGISTERS][THREADS][WIDTH];
  const Program<WORDS> program{words};
  const i32 size = program.field(2 * WORDS - 4), thread = THREADS == 1 ? 0 : threadIdx.x;
  const u32 start = program.field(2 * WORDS - 2), end = program.field(2 * WORDS - 1);
  const Axes axes{end, program.field(2 * WORDS - 3)};

  for_each<THREADS>((size + (WIDTH - 1)) / WIDTH, [&](i32 pack) {
    const i32 first = pack * WIDTH, count = WIDTH == 1 ? 1 : lesser(WIDTH, size - first);
    RA_NO_UNROLL for (u32 next = start; next < end; ++next) {
      const u32 instruction = program.field(next), opcode = instruction >> 20;
      const auto named = [&](int slot) { return file[instruction >> 4 * slot & 15][thread]; };
      Value* const result = named(4);
      const u32 place = instruction >> 8 & 255;
      if (opcode >= FIRST_FORMULA) {
        const Value *a = named(3), *b = named(2), *c = named(1), *d = named(0);
        for (int e = 0; e < count; ++e)
          result[e] = Machine::apply(opcode - FIRST_FORMULA, a[e], b[e], c[e], d[e]);
      } else if (opcode == NUMBER) {
        Value number;
        RA_UNROLL for (int w = 0; w < Machine::WORDS; ++w) number[w] = program.word(place + w);
        for (int e = 0; e < count; ++e) result[e] = number;
      } else {
        for (int e = 0; e < count; ++e) {
          const i32 offset = axes.offset(program, instruction & 255, first + e);
          if (opcode == POSITION) result[e] = held<Machine::WORDS>(i64(offset));
          else if (opcode < STORE) move<false>(program, place, offset, 1 << (opcode - LOAD), result[e]);
          else move<true>(program, place, offset, 1 << (opcode - STORE), result[e]);
        }
      }
    }
  });
}
}  // namespace ra::machine
