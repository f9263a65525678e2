// Keeping loads in flight and work out of branches, which AMD's compiler needs help with.
//
// NVIDIA's compiler predicates a short branch, and waits for a load where its value is used. AMD's
// masks lanes around the branch, and waits for every load in flight before the lanes meet again.

namespace ra {
#if RA_VENDOR_AMD
constexpr bool BRANCHES_STALL = true;
#else
constexpr bool BRANCHES_STALL = false;
#endif

// The same value. All lanes have it from here on: AMD's compiler cannot move its load or its
// arithmetic down into the branch that uses it.
template <class T> RA_DEVICE T settled(T value) {
#if RA_VENDOR_AMD && !RA_HOST
  if constexpr (sizeof(T) < 4) {
    using Bits = Choose<sizeof(T) == 1, u8, u16>;
    return bit_cast<T>(Bits(settled<u32>(bit_cast<Bits>(value))));
  } else {
    auto words = bit_cast<Pack<u32, sizeof(T) / 4>>(value);
    RA_UNROLL for (u32& word : words.at) asm("" : "+v"(word));
    return bit_cast<T>(words);
  }
#else
  return value;
#endif
}

#if RA_VENDOR_AMD && !RA_HOST
// No instruction moves across this point. AMD's compiler would put off loads, to save registers.
RA_DEVICE void keep_order() { __builtin_amdgcn_sched_barrier(0); }

// No access to global memory moves across this point. Loads arrive in the order of their issue.
RA_DEVICE void keep_load_order() {
  constexpr int ARITHMETIC = 0xf, SHARED_MEMORY = 0x380;
  __builtin_amdgcn_sched_barrier(ARITHMETIC | SHARED_MEMORY);
}

// The same number, which all lanes must share. What is computed from it stays in the loop: AMD's
// compiler would keep each test of it as a lane mask, and spill those.
RA_DEVICE int unhoisted(int uniform) {
  asm volatile("" : "+s"(uniform));
  return uniform;
}

// A constant that is made only once `after` is known. AMD's compiler would hold it in two scalar
// registers from its first use to its last, or around a whole loop.
RA_DEVICE f64 unheld(f64 constant, f64 after) {
  auto words = bit_cast<Pack<u32, 2>>(constant);
  RA_UNROLL for (u32& word : words.at) asm("" : "+s"(word) : "v"(after));
  return bit_cast<f64>(words);
}

// For a loop that AMD's compiler would widen until its lane masks spill.
#define RA_UNROLL_LITTLE _Pragma("clang loop vectorize(disable) interleave(disable) unroll_count(4)")
#else
RA_DEVICE void keep_order() {}
RA_DEVICE void keep_load_order() {}
RA_DEVICE int unhoisted(int uniform) { return uniform; }
RA_DEVICE f64 unheld(f64 constant, f64) { return constant; }
#define RA_UNROLL_LITTLE
#endif
}  // namespace ra
