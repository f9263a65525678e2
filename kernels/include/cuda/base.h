// The start of users' CUDA source: the target's primitives, and kernels' signatures.
// The other headers of this folder follow a list of macros (rocarray/raw/dialect.py) that give
// CUDA's names a prefix, so that they cannot clash with what any release of hiprtc declares.

#include "prelude.h"

#if RA_HOST
#include "target/raw_host.h"
#elif RA_VENDOR_AMD
#include "target/raw_amd.h"
#else
#include "target/raw_nvidia.h"
#endif

namespace ra::cuda {
// NumPy's letter for a type; `g` is bfloat16, and `V` anything that is not a number.
template <class T> struct KindOf { static constexpr char value = __is_enum(T) ? 'i' : 'V'; };
template <class T> struct KindOf<const T> : KindOf<T> {};
template <class T> struct KindOf<volatile T> : KindOf<T> {};
template <class T> struct KindOf<const volatile T> : KindOf<T> {};
#define RA_KIND(T, letter) template <> struct KindOf<T> { static constexpr char value = letter; };
RA_KIND(bool, 'b') RA_KIND(char, 'i') RA_KIND(f32, 'f') RA_KIND(f64, 'f')
RA_KIND(i8, 'i') RA_KIND(i16, 'i') RA_KIND(i32, 'i') RA_KIND(long, 'i') RA_KIND(i64, 'i')
RA_KIND(u8, 'u') RA_KIND(u16, 'u') RA_KIND(u32, 'u') RA_KIND(unsigned long, 'u') RA_KIND(u64, 'u')

template <class T> constexpr char kind_of = KindOf<T>::value;
template <class T> constexpr bool is_integer = kind_of<T> == 'b' || kind_of<T> == 'i' || kind_of<T> == 'u';
template <class T> constexpr bool is_number = is_integer<T> || (kind_of<T> == 'f' && sizeof(Choose<kind_of<T> == 'f', T, char>) > 2);

template <bool TRUE, class T = int> struct Enable {};
template <class T> struct Enable<true, T> { using type = T; };
template <bool TRUE, class T = int> using If = typename Enable<TRUE, T>::type;
// T, in a parameter that takes no part in deducing it.
template <class T> using Given = If<true, T>;
template <class T> using BitsOf = Choose<sizeof(T) == 2, u16, Choose<sizeof(T) == 4, u32, u64>>;

// Replaces *at by change(*at), atomically. Returns what was there.
template <int SCOPE = DEVICE_SCOPE, class T, class Change> RA_DEVICE T update(T* at, Change change) {
  using Bits = BitsOf<T>;
  Bits* const bits = reinterpret_cast<Bits*>(at);
  for (Bits old = *static_cast<volatile Bits*>(bits);;) {
    const Bits found = swap_if<SCOPE>(bits, old, bit_cast<Bits>(T(change(bit_cast<T>(old)))));
    if (found == old) return bit_cast<T>(old);
    old = found;
  }
}

// A kernel's parameters, as constant data that rocarray/raw/signature.py finds in the binary.
// A pointer that is SHAPED is a CArray, whose rank stands in the place of its alignment.
enum Passing : u8 { BY_VALUE, CONST_POINTER, POINTER, SHAPED = 4, ROW_MAJOR = 8 };
struct Parameter { char kind; Passing passing; u16 alignment; u32 bytes; };
template <int COUNT> struct Signature { u64 mark; u32 number, count; Parameter parameters[COUNT + 1]; };

template <class T, class = int> struct SizeOf { static constexpr u32 value = 0; };
template <class T> struct SizeOf<T, If<(sizeof(T) > 0)>> { static constexpr u32 value = sizeof(T); };

template <class T> struct Described {
  static constexpr Parameter get() { return {kind_of<T>, BY_VALUE, alignof(T), sizeof(T)}; }
};
template <class T> struct Described<T*> {
  static constexpr Parameter get() {
    return {kind_of<T>, is_same<T, const T> ? CONST_POINTER : POINTER, 8, SizeOf<T>::value};
  }
};

template <class... Params>
constexpr Signature<sizeof...(Params)> describe(void (*)(Params...), u64 mark, u32 number) {
  return {mark, number, sizeof...(Params), {Described<Params>::get()...}};
}
}  // namespace ra::cuda
