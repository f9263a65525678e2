// cupy/atomics.cuh: what NVRTC lacks. atomics.h gives the other targets these for every number.

#if RA_VENDOR_NVIDIA
template <class T, ra::cuda::If<ra::is_same<T, long long>> = 0> RA_DEVICE T atomicAdd(T* at, ra::cuda::Given<T> value) {
  return atomicAdd(reinterpret_cast<ra::u64*>(at), ra::u64(value));
}

#define RA_REAL_EXTREME(name, better)                                                                  \
  template <class T, ra::cuda::If<ra::is_real<T>> = 0> RA_DEVICE T name(T* at, ra::cuda::Given<T> value) { \
    return ra::cuda::update(at, [=](T old) { return value better old ? value : old; });                \
  }
RA_REAL_EXTREME(atomicMin, <) RA_REAL_EXTREME(atomicMax, >)
#endif
