// interpreter: outs = expression(inputs), where the expression arrives as a program in the kernel's
//        arguments. One compiled kernel thus serves every short statement, over any strides.
// Work:  a thread runs the whole program for WIDTH adjacent elements, an instruction at a time. Its
//        registers are a column of shared memory that no other thread touches, so it needs no
//        barrier, and indexing them takes no scratch memory.
// Limit: decoding instructions. It stands in until a statement's own kernel is worth compiling.
// `Machine` is generated, and compiler/interpreter.py writes the programs.

#include "real.h"

#if RA_VENDOR_AMD && !RA_HOST
#include "target/amd_arguments.h"
#endif

namespace ra::interpreter {
// The kernel's only parameter. It starts with the addresses and numbers of one call, and ends with
// four 32-bit fields: the size, the number of axes, and where the instructions start and end.
// After the instructions come each axis's (extent, magic, shift), fastest first, then the strides.
template <int WORDS> struct Program {
  const Pack<u64, WORDS>& words;
  RA_DEVICE u64 word(u32 place) const {
#if RA_INDEXED_ARGUMENTS
    return argument_at(place);
#else
    return words[place];
#endif
  }
  template <class T> RA_DEVICE T* pointer(u32 place) const {
#if RA_INDEXED_ARGUMENTS
    return const_cast<T*>(pointer_argument_at<T>(place));
#else
    return reinterpret_cast<T*>(words[place]);
#endif
  }
  RA_DEVICE u32 field(u32 place) const { return u32(word(place / 2) >> (place % 2 * 32)); }
};

// An instruction is a 12-bit opcode and five 4-bit registers, the result's first. Those below
// FIRST_FORMULA name one register, the place of a word in the program, and an operand's strides.
enum Opcode : u32 { NUMBER, POSITION, LOAD, STORE = LOAD + 5, FIRST_FORMULA = STORE + 5 };
constexpr int REGISTERS = 16;

// A value lies in the low bytes of a register.
template <class T> using Bits = Choose<sizeof(T) == 1, u8, Choose<sizeof(T) == 2, u16, Wrapping<T>>>;
template <int WORDS> using Register = Pack<u64, WORDS>;

template <class T, int WORDS> RA_DEVICE T get(const Register<WORDS>& from) {
  if constexpr (sizeof(T) == 16) return bit_cast<T>(from);
  else if constexpr (is_same<T, bool>) return from[0] & 1;
  else return bit_cast<T>(Bits<T>(from[0]));
}

template <int WORDS, class T> RA_DEVICE Register<WORDS> held(T value) {
  if constexpr (sizeof(T) == 16) return bit_cast<Register<WORDS>>(value);
  else if constexpr (is_same<T, bool>) return {value};
  else return {bit_cast<Bits<T>>(value)};
}

template <class T, class Code, int WORDS>
RA_DEVICE void move(bool stores, const Code& program, u32 place, i32 offset, Register<WORDS>& value) {
  T* const element = program.template pointer<T>(place) + offset;
  if (stores) *element = get<T>(value);
  else value = held<WORDS>(*element);
}

template <class Code> RA_DEVICE i32 offset_of(const Code& program, u32 axes, u32 axis_fields,
                                              u32 operand, i32 item) {
  const u32 strides = axis_fields + 3 * axes + operand * axes;
  i32 offset = 0;
  RA_NO_UNROLL for (u32 axis = 0; axis + 1 < axes; ++axis) {
    const u32 at = axis_fields + 3 * axis;
    const i32 above = quotient(item, program.field(at + 1), program.field(at + 2));
    offset += (item - above * i32(program.field(at))) * i32(program.field(strides + axis));
    item = above;
  }
  return offset + item * i32(program.field(strides + axes - 1));
}

template <class Machine, int THREADS, int WIDTH, int WORDS>
RA_DEVICE void run(const Pack<u64, WORDS>& words) {
  using Value = Register<Machine::WORDS>;
  __shared__ Value file[REGISTERS][THREADS][WIDTH];
  const Program<WORDS> program{words};
  const i32 size = program.field(2 * WORDS - 4), thread = THREADS == 1 ? 0 : threadIdx.x;
  const u32 axes = program.field(2 * WORDS - 3);
  const u32 start = program.field(2 * WORDS - 2), end = program.field(2 * WORDS - 1);

  for_each<THREADS>((size + (WIDTH - 1)) / WIDTH, [&](i32 pack) {
    const i32 first = pack * WIDTH, count = WIDTH == 1 ? 1 : lesser(WIDTH, size - first);
    RA_NO_UNROLL for (u32 next = start; next < end; ++next) {
      const u32 instruction = program.field(next), opcode = instruction >> 20;
      const auto named = [&](int slot) { return file[instruction >> 4 * slot & 15][thread]; };
      Value* const result = named(4);
      if (opcode >= FIRST_FORMULA) {
        const Value *a = named(3), *b = named(2), *c = named(1), *d = named(0);
        for (int e = 0; e < count; ++e)
          result[e] = Machine::apply(opcode - FIRST_FORMULA, a[e], b[e], c[e], d[e]);
        continue;
      }
      const u32 place = instruction >> 8 & 255;
      if (opcode == NUMBER) {
        Value number;
        RA_UNROLL for (int w = 0; w < Machine::WORDS; ++w) number[w] = program.word(place + w);
        for (int e = 0; e < count; ++e) result[e] = number;
        continue;
      }
      const bool stores = opcode >= STORE;
      const u32 bytes = opcode == POSITION ? 0 : 1 << (opcode - (stores ? STORE : LOAD));
      for (int e = 0; e < count; ++e) {
        const i32 offset = offset_of(program, axes, end, instruction & 255, first + e);
        if (bytes == 8) move<u64>(stores, program, place, offset, result[e]);
        else if (bytes == 4) move<u32>(stores, program, place, offset, result[e]);
        else if (bytes == 2) move<u16>(stores, program, place, offset, result[e]);
        else if (bytes == 1) move<u8>(stores, program, place, offset, result[e]);
        else if (bytes == 0) result[e] = held<Machine::WORDS>(i64(offset));
        else if constexpr (Machine::WORDS == 2) move<Value>(stores, program, place, offset, result[e]);
      }
    }
  });
}
}  // namespace ra::interpreter
