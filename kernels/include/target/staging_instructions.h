// What filling panels through registers needs of each target.

namespace ra {
// Whether a stager writes its panel only in `finish`. It may then start while the panel is still
// being read, and its loads stay in flight across barriers.
#if RA_VENDOR_AMD
constexpr bool STARTS_EARLY = true;
#else
constexpr bool STARTS_EARLY = false;
#endif

#if RA_VENDOR_AMD && !RA_HOST
static constexpr Words<16> ZEROS = {};
#endif

// N adjacent elements of global memory; zeros, with nothing read there, unless `wanted`.
template <int N, class T> RA_DEVICE void load_or_zero(Pack<T, N>& to, const T* from, bool wanted) {
#if RA_VENDOR_AMD && !RA_HOST
  // It chooses the address. Around a branch, the compiler cannot count the loads in flight, and
  // waits for them all.
  using Word = typename Words<N * sizeof(T)>::Word;
  typedef Word Vector __attribute__((ext_vector_type(N * sizeof(T) / sizeof(Word))));
  using Global = const __attribute__((address_space(1))) Vector*;
  const Vector words = *(wanted ? (Global)from : (Global)&ZEROS);
  to = bit_cast<Pack<T, N>>(words);
#else
  to = {};
  if (wanted) to = load_vector<N>(from);
#endif
}

// Has the loads before it issued by here. LLVM would move them down to their use, to save registers.
RA_DEVICE void issue_loads() {
#if RA_VENDOR_AMD && !RA_HOST
  __builtin_amdgcn_sched_barrier(0);
#endif
}
}  // namespace ra
