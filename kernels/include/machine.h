// What the interpreter kernels share: their one parameter, untyped registers, and strided offsets.

#if RA_VENDOR_AMD && !RA_HOST
#include "target/amd_arguments.h"
#endif

namespace ra::machine {
// The kernel's only parameter, read by run-time places: as 64-bit words, or as 32-bit fields.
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

// A value lies in the low bytes of a register.
template <int WORDS> using Register = Pack<u64, WORDS>;
template <class T> using Bits = Choose<sizeof(T) == 1, u8, Choose<sizeof(T) == 2, u16, Wrapping<T>>>;

// The same bytes, cut short or followed by zeros.
template <class To, class From> RA_DEVICE To resized(const From& value) {
  const auto from = bit_cast<Pack<u32, sizeof(From) / 4>>(value);
  Pack<u32, sizeof(To) / 4> to{};
  RA_UNROLL for (u32 part = 0; part < lesser(sizeof(To), sizeof(From)) / 4; ++part) to[part] = from[part];
  return bit_cast<To>(to);
}

template <class T, int WORDS> RA_DEVICE T get(const Register<WORDS>& from) {
  if constexpr (is_same<T, bool>) return from[0] & 1;
  else if constexpr (sizeof(T) <= 8) return bit_cast<T>(Bits<T>(from[0]));
  else return resized<T>(from);
}

template <int WORDS, class T> RA_DEVICE Register<WORDS> held(T value) {
  static_assert(sizeof(T) <= 8 * WORDS, "the value does not fit a register");
  Register<WORDS> words{};
  if constexpr (is_same<T, bool>) words[0] = value;
  else if constexpr (sizeof(T) <= 8) words[0] = bit_cast<Bits<T>>(value);
  else words = resized<Register<WORDS>>(value);
  return words;
}

// Loads or stores one element of the array whose address is the word at `place`.
template <bool STORES, class Code, int WORDS>
RA_DEVICE void move(const Code& program, u32 place, i32 offset, u32 bytes, Register<WORDS>& value) {
  const auto as = [&](auto item) {
    using Item = decltype(item);
    Item* const element = program.template pointer<Item>(place) + offset;
    if constexpr (STORES) *element = get<Item>(value);
    else value = held<WORDS>(*element);
  };
  if (bytes == 8) as(u64());
  else if (bytes == 4) as(u32());
  else if (bytes == 2) as(u16());
  else if (bytes == 1) as(u8());
  else as(Register<WORDS>());
}

// Some axes, fastest first. From the field `first` on come each one's extent, magic and shift, and
// then each operand's strides.
struct Axes {
  u32 first, count;
  template <class Code> RA_DEVICE i32 offset(const Code& program, u32 operand, i32 item) const {
    const u32 strides = first + (3 + operand) * count;
    i32 sum = 0;
    RA_NO_UNROLL for (u32 axis = 0; axis + 1 < count; ++axis) {
      const u32 at = first + 3 * axis;
      const i32 above = quotient(item, program.field(at + 1), program.field(at + 2));
      sum += (item - above * i32(program.field(at))) * i32(program.field(strides + axis));
      item = above;
    }
    return sum + item * i32(program.field(strides + count - 1));
  }
};
}  // namespace ra::machine
